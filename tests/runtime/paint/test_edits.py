"""Fades and bars survive the painting."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.painting import difference, noise, photo, stylizer


@pytest.fixture(scope="module")
def live():
    return stylizer("great-wave", "live")


@pytest.fixture(scope="module")
def toy():
    return stylizer()


def barred(picture, rows=0, columns=0, level=0):
    return np.pad(picture, ((rows, rows), (columns, columns), (0, 0)), constant_values=level)


@pytest.mark.parametrize("end", [0, 255])
@pytest.mark.parametrize("length", [8, 30])
def test_a_fade_follows_its_source_out_and_in(live, end, length):
    shares = np.linspace(1, 0, length)
    frames = [(photo() * share + end * (1 - share)).round().astype(np.uint8) for share in [*shares, *shares[::-1]]]
    left = np.array([abs(painted.mean() - end) for painted in live.stream(texture=1).map(frames)])
    left /= left[0]
    assert np.abs(left[:length] - shares).max() < 0.2
    assert (np.diff(left[:length]) < 0.02).all() and (np.diff(left[length:]) > -0.06).all()
    assert left[length - 1] == left[length] == 0
    assert left[-1] > 0.9


@pytest.mark.parametrize("engine", ["live", "aespa", "tfpac"])
def test_black_stays_black_and_white_stays_white(engine):
    painter, black = stylizer(photo(64, 64, "coffee"), engine, texture=1), np.zeros((48, 64, 3), np.uint8)
    for frame in (black, ~black):
        np.testing.assert_array_equal(painter.run(frame), frame)
    assert painter.run(noise(48, 64) // 64).max() < 8


def test_a_dim_scene_is_painted_and_stays_dim(live):
    dim, painted = live.run(photo() // 4), live.run(photo())
    assert np.corrcoef(dim.ravel(), painted.ravel())[0, 1] > 0.9
    assert 0.25 < dim.mean() / painted.mean() < 0.5


def test_fog_is_no_fade(toy):
    assert abs(toy.run(photo() // 3 + 85).mean() - toy.run(photo()).mean()) < 2


@settings(max_examples=25, deadline=None, derandomize=True)
@given(
    bars=st.sampled_from([(1, 0), (0, 1), (1, 1)]),
    thickness=st.integers(12, 60),
    level=st.sampled_from([0, 16, 255]),
    stroke=st.sampled_from(["native", 4]),
    keep_color=st.booleans(),
)
def test_bars_stay_exact_and_the_picture_is_painted_up_to_them(toy, bars, thickness, level, stroke, keep_color):
    picture, (rows, columns) = photo(180, 240, "chelsea") // 4 * 3 + 40, np.multiply(bars, thickness)
    frame = barred(picture, rows, columns, level)
    painted = toy.run(frame, stroke=stroke, keep_color=keep_color, texture=1)
    in_bars = barred(np.zeros_like(picture), rows, columns, 1) == 1
    np.testing.assert_array_equal(painted[in_bars], frame[in_bars])
    if not keep_color:
        inner = painted[~in_bars].reshape(picture.shape)
        edges = [difference(inner[edge], picture[edge]).mean() for edge in (0, -1, np.s_[:, 0], np.s_[:, -1])]
        assert min(edges) > 20


@pytest.mark.parametrize("bars", [(46, 0), (0, 60), (0, 250)])
def test_bars_do_not_count_in_the_statistics(live, bars):
    picture, (rows, columns) = photo(256, 320, "coffee"), bars
    inner = live.run(barred(picture, rows, columns))[rows : rows + 256, columns : columns + 320]
    assert np.abs(inner.mean((0, 1)) - live.run(picture).mean((0, 1))).max() < 5


def test_noisy_bars_and_their_subtitles_stay(toy):
    frame = np.maximum(barred(photo(180, 240, "chelsea"), 40), noise(260, 240) // 86)
    frame[232:244, 80:160:3] = 255
    painted = toy.run(frame)
    np.testing.assert_array_equal(painted[:40], frame[:40])
    np.testing.assert_array_equal(painted[220:], frame[220:])


def test_a_stream_keeps_the_bars_through_a_scene_that_is_black_at_its_edges(toy):
    spot = (np.hypot(*np.ogrid[-90:90, -120:120]) < 50)[..., None]
    bright, dark = barred(photo(180, 240, "chelsea"), 40), barred(photo(180, 240) * spot, 40)
    assert toy.run(dark)[:40].min(2).mean() + toy.run(dark)[:40].max(2).mean() > 20  # alone, it has no bars
    *_, painted = toy.stream().map([bright, dark, dark])
    assert not painted[:40].any() and painted[45:55].any()


def test_bars_are_found_in_a_picture_that_is_painted_in_tiles():
    painter, frame = stylizer(stroke="native"), barred(np.tile(photo(20, 20, "chelsea"), (15, 26, 1)), 110)
    graphs = painter._model.graphs
    graphs.stage_capacity = graphs.frame_capacity = replace(
        graphs.stage_capacity, pixels=200 * 200, greatest=(200, 200)
    )
    painted = painter.run(frame)
    assert not painted[:110].any() and not painted[-110:].any()
    assert difference(painted[110:-110].mean((0, 1)), stylizer().run(frame[110:-110]).mean((0, 1))).max() < 3
