import numpy as np
import pytest

import sdk
from tests.painting import BLUE, difference, noise, photo, stylizer

HEIGHT, WIDTH = 128, 192
SCENE = photo(200, 300)
STILL = SCENE[:HEIGHT, :WIDTH]


def noisy(frames):
    random = np.random.default_rng(0)
    return [(frame + random.normal(0, 3, frame.shape)).clip(0, 255).round().astype(np.uint8) for frame in frames]


def play(painter, frames):
    with painter.stream() as stream:
        return [stream.run(frame) for frame in frames]


@pytest.mark.parametrize(("down", "across"), [(0, 0), (1, 3), (-2, 0), (3, -7)])
def test_the_painting_sticks_to_a_moving_scene(down, across):
    painter = stylizer()
    corners = [(30 + down * turn, 60 + across * turn) for turn in range(8)]
    frames = noisy(SCENE[top : top + HEIGHT, left : left + WIDTH] for top, left in corners)

    def flicker(painted):
        return difference(np.roll(painted[-2], (-down, -across), (0, 1)), painted[-1])[16:-16, 16:-16].mean()

    def roughness(picture):
        return difference(picture[:, 1:], picture[:, :-1]).mean()

    steadied, alone = play(painter, frames), [painter.run(frame) for frame in frames[-2:]]
    assert flicker(steadied) < flicker(alone) / 2
    assert 0.9 < roughness(steadied[-1]) / roughness(alone[-1]) < 1.1


@pytest.mark.parametrize("change", [(90, 90, 90), (0, -40, 79)], ids=["brighter", "as bright"])
def test_a_vanished_thing_leaves_no_trail(change):
    painter, ground = stylizer(), STILL // 4 + 60
    covered, spot = ground.copy(), np.s_[50:80, 80:110]
    covered[spot] = ground[spot] + np.array(change)
    *_, shown, gone = play(painter, [ground] * 3 + [covered] * 2 + [ground])
    clean = painter.run(ground)
    assert difference(gone, clean)[spot].mean() < 0.2 * difference(shown, clean)[spot].mean()


@pytest.mark.parametrize("dimming", [1, 4])
@pytest.mark.parametrize("other", ["coffee", "chelsea", "rocket"])
def test_a_cut_leaves_nothing(other, dimming):
    painter, after = stylizer(), photo(HEIGHT, WIDTH, other) // dimming
    np.testing.assert_array_equal(play(painter, [STILL // dimming] * 3 + [after])[-1], painter.run(after))


def test_flickering_light_is_not_taken_for_motion():
    """Brightening a ramp looks just like sliding it."""
    ramp = np.linspace(60, 190, WIDTH)[None, :, None] + noise(HEIGHT, WIDTH) / 32
    frames = noisy(ramp + 3 * (turn % 2) for turn in range(8))
    painter = stylizer()
    assert difference(*play(painter, frames)[-2:]).mean() < difference(*map(painter.run, frames[-2:])).mean() / 2


@pytest.mark.parametrize("length", [8, 40])
def test_a_stream_keeps_up_with_a_fade(length):
    painter = stylizer()
    frames = [(STILL * share).astype(np.uint8) for share in np.linspace(0, 1, length)]
    assert difference(play(painter, frames)[-1], painter.run(STILL)).mean() < 5


def test_statistics_are_carried_so_a_newcomer_does_not_recolor_the_scene():
    painter, entered = stylizer(), STILL.copy()
    entered[:24, :24] = (255, 0, 0)
    before, alone = painter.run(STILL), painter.run(entered)
    far = np.s_[64:, 96:]
    steadied = play(painter, [STILL, entered])[-1]
    assert difference(steadied, before)[far].mean() < 0.1 * difference(alone, before)[far].mean()


def test_a_stream_follows_changes_of_style_settings_and_size():
    painter = stylizer()
    with painter.stream() as stream:
        stream.run(STILL)
        painter.set_style(BLUE)
        np.testing.assert_array_equal(stream.run(STILL), painter.run(STILL))
        for name, value in [("strength", 0.5), ("stroke", 9), ("keep_color", True), ("strength", 0)]:
            setattr(painter, name, value)
            assert difference(stream.run(STILL), painter.run(STILL)).max() <= 1
        painter.strength = 1
        np.testing.assert_array_equal(stream.run(SCENE), painter.run(SCENE))


def test_streams_and_run_do_not_disturb_each_other():
    painter, frames, others = stylizer(), noisy([STILL] * 3), noisy([STILL[::-1]] * 3)
    first, second = painter.stream(), painter.stream()
    for frame, other, expected in zip(frames, others, play(painter, frames), strict=True):
        second.run(other)
        painter.run(other)
        np.testing.assert_array_equal(first.run(frame), expected)


def test_map_equals_run_even_when_the_source_reuses_its_array():
    painter, frames = stylizer(), noisy([STILL] * 4)

    def refilled(array):
        for frame in frames:
            array[:] = frame
            yield array

    np.testing.assert_array_equal(list(painter.stream().map(refilled(STILL.copy()))), play(painter, frames))
    assert list(painter.stream().map([])) == []


def test_reset_forgets_and_close_refuses():
    painter, frames = stylizer(), noisy([STILL] * 2)
    with painter.stream() as stream:
        stream.run(frames[0])
        stream.reset()
        np.testing.assert_array_equal(stream.run(frames[1]), painter.run(frames[1]))
    with pytest.raises(sdk.SettingError, match="closed"):
        stream.run(STILL)
