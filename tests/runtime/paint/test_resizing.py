from dataclasses import replace

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from PIL import Image

from runtime.backends.base import Limits
from runtime.backends.cpu import cpu_session
from runtime.paint.graphs import Graphs
from runtime.paint.resampling import shrink_steps
from runtime.paint.steps import Tiling, picture_spec
from runtime.paint.tiling import TiledStep
from runtime.pictures.arrays import LUMA
from tests.painting import WatchedBackend, difference, noise, photo, stylizer
from tests.toy_engine import toy_engine

SIZES = st.tuples(st.integers(1, 150), st.integers(1, 150))


def lanczos(picture, size):
    planes = [Image.fromarray(plane.astype(np.float32)) for plane in picture.transpose(2, 0, 1)]
    return np.dstack([plane.resize(size[::-1], Image.Resampling.LANCZOS) for plane in planes])


class Stages:
    """Single stages, in tiles of 90 pixels a side."""

    def __init__(self):
        graphs = Graphs(toy_engine())
        self.sessions = {name: cpu_session(name, graphs.stage(name).onnx, 1) for name in ("shrink", "enlarge")}

    def tiled(self, name, size, **inputs):
        def run(arrays, _):
            return {"result": self.sessions[name].run(None, arrays)[0]}

        return TiledStep(Tiling(), (90, 90), {"result": picture_spec(size)}, run).resampled(inputs)["result"][0]

    def shrink(self, picture, size):
        for target in shrink_steps(picture.shape[:2], size):
            picture = self.tiled("shrink", target, frame=picture[None])
        return picture

    def enlarge(self, painted, small, picture, detail):
        pictures = {"frame": picture[None], "small": small[None], "painted": painted[None]}
        return self.tiled("enlarge", picture.shape[:2], detail=detail, **pictures)


@pytest.fixture(scope="module")
def stages():
    return Stages()


@settings(max_examples=40, deadline=None, derandomize=True)
@given(size=SIZES, ratio=st.floats(1.05, 7.5))
def test_shrinking_in_tiles_matches_pillow(stages, size, ratio):
    picture, target = noise(*size), tuple(int(np.ceil(length / ratio)) for length in size)
    assert difference(stages.shrink(picture, target), lanczos(picture, target).clip(0, 255)).max() <= 0.51


@settings(max_examples=40, deadline=None, derandomize=True)
@given(size=SIZES, ratio=st.floats(1, 40))
def test_enlarging_in_tiles_adds_what_the_small_copy_lacks(stages, size, ratio):
    small_size = tuple(int(np.ceil(length / ratio)) for length in size)
    assume(small_size != size)  # then nothing is enlarged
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
    huge._model.graphs.stage_capacity = replace(huge._model.graphs.stage_capacity, pixels=200_000)
    first, second = plain.run(picture), huge.run(picture)
    assert difference(first, second).mean() > 1.5
    assert difference(lanczos(first, (30, 40)), lanczos(second, (30, 40))).mean() < 0.5


@pytest.mark.parametrize("size", [(1000, 1403), (2161, 3001)])
def test_a_large_still_keeps_its_edges_narrow_without_another_look_or_a_seam(size):
    picture = photo(*size, "coffee")
    soft, crisp = (stylizer(engine=toy_engine(crisp=crisp), stroke=2).run(picture) for crisp in (False, True))
    steps = [difference(x[:, 1:], x[:, :-1]).mean(2) for x in (soft, crisp)]
    assert np.percentile(steps[1], 99) > 1.25 * np.percentile(steps[0], 99)
    assert difference(lanczos(soft, (30, 40)), lanczos(crisp, (30, 40))).mean() < 1
    whole = stylizer(engine=toy_engine(crisp=True), stroke=2, backend=WatchedBackend(Limits(2048))).run(picture)
    assert difference(crisp, whole).max() <= 1
