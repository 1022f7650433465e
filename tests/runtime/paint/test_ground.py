"""The ground: how it is made, where it is laid, and how it moves."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageDraw

from runtime.backends.cpu import CpuBackend
from runtime.styles.ground import SIDE, blend_grounds, make_ground
from tests.painting import difference, noise, photo, stylizer


def mosaic(height=384, width=480):
    """Pale tiles of uneven sizes, in dark grout."""
    random, image = np.random.default_rng(0), Image.new("RGB", (width, height), (50, 55, 60))
    for top in range(0, height, 13):
        left = -int(random.integers(13))
        while left < width:
            side, tone = int(random.integers(9, 15)), int(random.integers(170, 225))
            ImageDraw.Draw(image).rectangle((left, top + random.integers(2), left + side, top + 10), (tone,) * 3)
            left += side + 3
    return np.array(image)


def drawing():
    image = Image.new("RGB", (480, 384), "white")
    for line in np.random.default_rng(0).integers(100, 300, (40, 4)).tolist():
        ImageDraw.Draw(image).line(line, "grey")
    return np.array(image)


def sky(height=160, width=256):
    """Flat above, with the astronaut for a landscape."""
    return np.vstack([np.full((height, width, 3), (200, 150, 110), np.uint8), photo(96, width)])


def test_the_amount_follows_how_much_the_painting_repeats():
    smooth = np.asarray(Image.fromarray(photo(6, 8)).resize((480, 384), Image.Resampling.BICUBIC))
    assert [make_ground(picture).amount for picture in (mosaic(), drawing(), smooth)] == [1, 0, 0]


def test_a_ground_has_the_marks_and_no_seam_or_object():
    painting = mosaic()
    painting[150:210, 200:260] = (0, 0, 255)
    marks = make_ground(painting).marks.astype(float)
    assert marks.std() == pytest.approx(mosaic().std(), rel=0.15)
    assert np.ptp(marks, axis=2).max() < 50  # the red square would give 255
    for lines in (marks, marks.swapaxes(0, 1)):
        steps = np.abs(lines - np.roll(lines, 1, 0)).mean((1, 2))
        assert steps[0] < np.percentile(steps, 99)


@settings(max_examples=8, deadline=None, derandomize=True)
@given(size=st.tuples(st.integers(1, 900), st.integers(1, 900)), level=st.sampled_from([0, 1]))
def test_any_style_picture_gives_a_ground(size, level):
    assert stylizer(noise(*size) * np.uint8(level), texture=1).run(photo()).shape == photo().shape


def test_a_blend_of_grounds_is_as_strong_as_its_parts():
    first, second = make_ground(mosaic()), make_ground(mosaic(), seed=1)
    assert blend_grounds([first, second], [1, 1]).marks.std() == pytest.approx(first.marks.std(), rel=0.05)
    np.testing.assert_array_equal(blend_grounds([first, second], [3, 0]).marks, first.marks)


@pytest.mark.parametrize("engine", [None, "live"], ids=["a model with no input for it", "live"])
def test_texture_sets_how_much_a_flat_sky_gets(engine):
    painter = stylizer(mosaic(), engine)
    none, half, full = (painter.run(sky(), texture=share)[20:100].std((0, 1)).mean() for share in (0, 0.5, 1))
    assert none < 2 and 2 * none + 2 < half < 0.8 * full
    np.testing.assert_array_equal(painter.run(sky()), painter.run(sky(), texture=1 if engine else 0))


def test_tiles_lay_the_same_ground():
    whole, tiled = stylizer(mosaic(), texture=1), stylizer(mosaic(), texture=1)
    graphs = tiled._model.graphs
    graphs.stage_capacity = replace(graphs.stage_capacity, pixels=150 * 150)
    assert difference(whole.run(sky(300, 501)), tiled.run(sky(300, 501))).max() <= 1


class GroundWatcher(CpuBackend):
    def bind(self, graph, inputs, outputs):
        if graph.name == "lay_ground":
            self.ground = outputs["result"][0]
        return super().bind(graph, inputs, outputs)


def grounds_of(frames):
    stream = stylizer(mosaic(), texture=1, backend=(watcher := GroundWatcher(1))).stream()
    return [(stream.run(frame), watcher.ground.copy())[1] for frame in frames]


@pytest.mark.parametrize(("down", "across"), [(0, 0), (0, 3), (2, -5)])
def test_the_ground_moves_with_a_pan_even_far_into_a_flat_sky(down, across):
    scene = np.vstack([np.full((200, 700, 3), 180, np.uint8), photo(260, 700, "coffee")])
    frames = [
        scene[down * turn :, 150 + across * turn :][:320, :400] + noise(320, 400, turn) // 64 for turn in range(24)
    ]
    *_, before, after = grounds_of(frames)
    stuck = (np.roll(before, (-down, -across), (0, 1)) == after).all(2)
    assert stuck[16:120, 16:-16].mean() > 0.8 and stuck[200:-16, 16:-16].mean() > 0.8


def test_a_passer_by_carries_marks_of_their_own_and_leaves_the_wall_as_it_was():
    wall, walker = photo(200, 480, "chelsea") // 8 + 150, photo(120, 96)
    frames = [wall.copy() for _ in range(70)]
    for turn, frame in enumerate(frames):
        frame[40:160, 5 * turn : 5 * turn + 96] = walker
    first, *_, before, after = grounds_of(frames)
    assert (np.roll(before, 5, 1) == after)[60:140, 365:420].mean() > 0.7
    assert (first == after)[:, :280].mean() > 0.9


def test_a_ground_repeats_and_a_cut_starts_it_afresh():
    scene = photo(200, 2 * SIDE)
    *_, moved, cut = grounds_of([scene[:, 4 * turn :][:, : SIDE + 64] for turn in range(4)] + [noise(200, SIDE + 64)])
    np.testing.assert_array_equal(cut[:, :64], cut[:, SIDE:])
    np.testing.assert_array_equal(cut[:, :SIDE], make_ground(mosaic()).marks[:200])
    assert (moved != cut).mean() > 0.5
