"""Dense motion between two grey pictures: Lucas and Kanade's method, from coarse to fine."""

import numpy as np

from runtime.graph_builder import Tensor
from runtime.paint.stages.builder import blur, halve, stretch

_ROUNDS = (1, 1, 2, 2, 1)  # at each level of the pyramid, the finest first
_WINDOW = 7
_STIFFNESS = 2.0  # a squared slope: where the picture is flatter than this, the motion around it prevails


def slopes(plane: Tensor) -> tuple[Tensor, Tensor]:
    """Across and down."""

    def along(axis: int) -> Tensor:
        padded = plane.op("Pad", [int(side % 4 == axis) for side in range(8)], mode="edge")
        return (padded.slice(axis, 2, padded.length(axis)) - padded.slice(axis, 0, -2)) * 0.5

    return along(3), along(2)


class Grid:
    """Where a flow [1, 2, h, w] points in a picture of twice its size, from -1 to 1 between the picture's edges."""

    def __init__(self, flow: Tensor, picture: Tensor) -> None:
        def along(axis: int) -> Tensor:
            return flow.numbers(axis).reshape(*(-1 if n == axis else 1 for n in range(4))) + 0.5

        sides = picture.length(3).op("Concat", picture.length(2), axis=0).cast(np.float32).reshape(1, 2, 1, 1)
        self._quarters, self._last_pixel = sides * 0.25, (sides - 1.0) / sides
        across, down = np.eye(2).reshape(2, 1, 2, 1, 1)
        self._centres = along(3) * across + (along(2) * down - self._quarters)

    def destinations(self, flow: Tensor) -> Tensor:
        return (self._centres + flow) / self._quarters

    def in_view(self, places: Tensor) -> Tensor:
        """1 where a destination lies between the picture's pixels, and 0 for what has only just come into it."""
        inside = abs(places).below(self._last_pixel)
        return inside.slice(1, 0, 1) * inside.slice(1, 1, 2)


def sample(planes: Tensor, places: Tensor, outside: str = "border") -> Tensor:
    return planes.op("GridSample", places.transpose(0, 2, 3, 1), mode="bilinear", padding_mode=outside)


def estimate_flow(now: Tensor, before: Tensor) -> Tensor:
    """[1, 2, H / 2, W / 2]: how far across and down, in its own pixels, each part of `now` lies in `before`."""
    pyramid = []
    for _ in _ROUNDS:
        # `before` is sampled from the finer level, which interpolates far more truly.
        now, finer = halve(blur(now, 3)), blur(before, 3)
        before = halve(finer)
        pyramid.append((now, finer))
    flow = now * np.zeros((1, 2, 1, 1))
    for (now, finer), rounds in reversed(list(zip(pyramid, _ROUNDS, strict=True))):
        flow = _refine(stretch(flow * 2.0, now), now, finer, rounds)
    return flow


def _refine(flow: Tensor, now: Tensor, finer: Tensor, rounds: int) -> Tensor:
    """In each window, solve `slope . flow = slope . guess - error` by least squares, drawn towards the guess."""
    across, down = slopes(now)
    slope = _local(across.op("Concat", down, axis=1))
    across, down = slope.slice(1, 0, 1), slope.slice(1, 1, 2)
    squares = blur(slope * slope, _WINDOW) + _STIFFNESS
    cross = blur(across * down, _WINDOW)
    determinant = squares * _swapped(squares) - cross * cross
    grid = Grid(flow, finer)
    for _ in range(rounds):
        places = grid.destinations(flow)
        error = _local((sample(finer, places, "zeros") - now) * grid.in_view(places))  # faster than "border"
        weighted = slope * flow
        explained = weighted.slice(1, 0, 1) + weighted.slice(1, 1, 2) - error
        sums = blur(slope * explained + flow * _STIFFNESS, _WINDOW)
        flow = (_swapped(squares) * sums - cross * _swapped(sums)) / determinant
    return flow


def _local(planes: Tensor) -> Tensor:
    """Less its surroundings' mean, so that a change of light does not pass for motion."""
    return planes - blur(planes, _WINDOW)


def _swapped(pair: Tensor) -> Tensor:
    return pair.op("Gather", [1, 0], axis=1)
