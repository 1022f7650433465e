import math

import pytest

from sdk.webcam.governor import Governor

HD = (720, 1280)


def settle(governor, ms_at_480x270, frames=600):
    """The painting sizes of the last third of the frames, on a machine whose time follows the pixels."""
    sizes = []
    for _ in range(frames):
        governor.observe(ms_at_480x270 / 1000 * math.prod(governor.painting_size) / (480 * 270))
        sizes.append(governor.painting_size)
    return set(sizes[-frames // 3 :])


@pytest.mark.parametrize(
    ("ms", "size"), [(1, (530, 943)), (15, (360, 640)), (30, (270, 480)), (37, (270, 480)), (50, (225, 400))]
)
def test_it_settles_on_the_largest_size_that_holds_the_rate(ms, size):
    governor = Governor(HD, 1.0, 30)
    assert settle(governor, ms) == {size} and governor.lowered == (ms > 1)


def test_it_recovers_after_a_busy_spell():
    governor = Governor(HD, "native", 30)
    assert settle(governor, 500) == {(135, 240)}
    assert settle(governor, 1, frames=1000) == {HD} and not governor.lowered


def test_a_stray_slow_frame_changes_nothing():
    governor = Governor(HD, 1.0, 30)
    for index in range(200):
        governor.observe(0.2 if index % 20 == 10 else 0.01)
        assert not governor.lowered


def test_a_step_that_proves_too_slow_is_seldom_tried_again():
    governor, slow_frames = Governor(HD, 1.0, 30), 0
    for _ in range(3000):
        slow_frames += not governor.lowered
        governor.observe(0.015 if governor.lowered else 0.05)
    assert slow_frames < 60


@pytest.mark.parametrize(
    ("stroke", "floor", "frame"), [(1, 600 * 338, (338, 600)), (4, 640 * 360, (360, 640)), (1, 10**7, HD)]
)
def test_it_stops_at_its_floor(stroke, floor, frame):
    governor = Governor(HD, stroke, 30, floor)
    settle(governor, 500)
    assert governor.frame_size == frame


@pytest.mark.parametrize("compiles", [False, True])
def test_slow_frames_while_a_new_size_is_compiled_are_not_held_against_it(compiles):
    governor, size, age, sizes = Governor(HD, 1.0, 30, compiles=compiles), HD, 1.0, set()
    for _ in range(200):
        size, age = governor.frame_size, age * (size == governor.frame_size)
        age += (seconds := 0.015 * math.prod(governor.painting_size) / (480 * 270) * (3 if age < 0.5 else 1))
        governor.observe(seconds)
        sizes.add(governor.painting_size)
    assert (min(sizes) == (360, 640)) == compiles
