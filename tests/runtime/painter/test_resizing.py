from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from runtime.backends.cpu import CpuBackend
from runtime.painter.easel import Easel
from runtime.painter.large import TiledStages
from runtime.pictures.arrays import LUMA
from tests.painting import difference, noise, photo, stylizer
from tests.toy_engine import toy_engine

SIZES = st.tuples(st.integers(1, 150), st.integers(1, 150))


def lanczos(picture, size):
    planes = [Image.fromarray(plane.astype(np.float32)) for plane in picture.transpose(2, 0, 1)]
    return np.dstack([plane.resize(size[::-1], Image.Resampling.LANCZOS) for plane in planes])


@pytest.fixture(scope="module")
def stages():
    easel = Easel(toy_engine(), CpuBackend(1))
    easel.stage_limit = replace(easel.stage_limit, pixels=90 * 90)
    return TiledStages(easel)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(size=SIZES, ratio=st.floats(1.05, 7.5))
def test_shrinking_in_tiles_matches_pillow(stages, size, ratio):
    picture, target = noise(*size), tuple(int(np.ceil(length / ratio)) for length in size)
    assert difference(stages.shrink(picture, target), lanczos(picture, target).clip(0, 255)).max() <= 0.51


@settings(max_examples=40, deadline=None, derandomize=True)
@given(size=SIZES, ratio=st.floats(1, 40))
def test_enlarging_in_tiles_adds_what_the_small_copy_lacks(stages, size, ratio):
    small_size = tuple(int(np.ceil(length / ratio)) for length in size)
    picture, small, painted = noise(*size), noise(*small_size, seed=1), noise(*small_size, seed=2)
    detail = np.outer(LUMA, [0.6, 0.8, 1]).astype(np.float32)
    expected = lanczos(painted, size) + (picture - lanczos(small, size)) @ detail
    assert difference(stages.enlarge(painted, small, picture, detail), expected.clip(0, 255)).max() <= 0.51


def test_a_great_reduction_takes_several_steps(stages):
    picture = photo(600, 800)
    assert difference(stages.shrink(picture, (6, 8)), lanczos(picture, (6, 8))).mean() < 1


def test_a_large_copy_looks_like_the_small_one_and_keeps_its_fine_lines():
    painter, large = stylizer(stroke=5), photo(480, 640) // 2 + 64
    large[:, ::4] += 40
    painted = painter.run(large)
    size = painter.painting_size(480, 640)
    small = painter.run(lanczos(large, size).round().astype(np.uint8))
    assert difference(lanczos(painted, size), small).mean() < 1.5
    assert painted[:, ::4].mean() - painted[:, 2::4].mean() > 15


def test_a_huge_picture_gets_finer_marks_without_another_look():
    picture = photo(480, 640)
    plain, huge = stylizer(stroke=8), stylizer(stroke=8)
    huge._easel.stage_limit = replace(huge._easel.stage_limit, pixels=200_000)
    first, second = plain.run(picture), huge.run(picture)
    assert difference(first, second).mean() > 1.5
    assert difference(lanczos(first, (30, 40)), lanczos(second, (30, 40))).mean() < 0.5
