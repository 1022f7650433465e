import numpy as np
import pytest

import sdk
from sdk.studio import video
from tests.painting import BLUE, RED, difference, noise, photo

SCENE = photo(64, 160, "coffee")


def with_walker(left):
    frame = SCENE.copy()
    frame[20:44, left : left + 16] = (250, 60, 20)
    return frame


def test_only_the_walker_is_painted_again_and_leaves_no_trail(studio):
    with studio.stream() as stream:
        first = stream.run(SCENE)
        noisy = (SCENE * 0.95 + noise(64, 160) / 64).astype(np.uint8)
        assert np.array_equal(stream.run(noisy), first)
        for left in (10, 22, 34):
            painted = stream.run(with_walker(left))
            assert difference(painted, first)[20:44, left : left + 16].mean() > 10
            assert np.array_equal(painted[:, 90:], first[:, 90:])
        assert difference(stream.run(SCENE), first).max() <= 1


def test_the_painting_moves_with_a_pan_and_a_cut_starts_afresh(studio):
    scene, other = photo(96, 140), photo(96, 128, "rocket")
    with studio.stream() as stream, studio.stream() as fresh:
        first, second = stream.run(scene[:, :128]), stream.run(scene[:, 4:132])
        assert np.median(difference(second[:, :100], first[:, 4:104])) == 0
        assert difference(stream.run(other), fresh.run(other)).mean() < 1


def test_a_fade_reaches_the_new_style_in_a_still_scene(studio):
    with studio.stream() as stream:
        blends = (sdk.Blend([(RED, 1 - share), (BLUE, share)]) for share in (0, 0.25, 0.5, 0.75, *[1] * 6))
        first, *_, last = (stream.run(SCENE[:32, :32], style=blend).mean((0, 1)) for blend in blends)
    assert first[2] > first[0] + 80 and last[0] > last[2] + 80


def test_another_stream_goes_on_exactly_from_the_memory(studio):
    with studio.stream() as stream, studio.stream() as other:
        stream.run(SCENE), stream.run(with_walker(10)), other.run(with_walker(10))
        other.recall(stream.memory())
        assert np.array_equal(other.run(with_walker(22)), stream.run(with_walker(22)))


@pytest.mark.parametrize("seed", range(10))
def test_boxes_cover_each_cell_once(seed):
    cells, count = np.random.default_rng(seed).random((9, 13)) < 0.1, np.zeros((9 * 16, 13 * 16), int)
    for box in video._boxes(cells, (slice(0, 9 * 16), slice(0, 13 * 16))):
        count[box] += 1
    assert count.max() == 1 and count[::16, ::16][cells].all() and count.mean() < 0.9
