"""Dense motion between two grey pictures: Lucas and Kanade's method, from coarse to fine."""

import numpy as np

from runtime.graph_builder import Tensor
from runtime.paint.stages.builder import END, blur, halve, neighbours, stretch

_ROUNDS = (1, 1, 2, 2, 1)  # at each level of the pyramid, the finest first
_WINDOW = 7
_LEAST_DETAIL, _FULL_DETAIL = 1.5, 4.0  # levels a pixel
_LEAST_GAIN = 0.25  # levels by which a motion of its own must fit better than the camera's
_STIFFNESS = 2.0  # a squared slope: where the picture is flatter than this, the motion around it prevails


def slopes(plane: Tensor) -> tuple[Tensor, Tensor]:
    """Across and down."""
    (left, right), (above, below) = neighbours(plane, 3), neighbours(plane, 2)
    return (right - left) * 0.5, (below - above) * 0.5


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


def anchor_flow(flow: Tensor, now: Tensor, finer: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The flow, but the camera's wherever that fits as well; where it does not; and where the picture is bare.

    Otherwise a bare wall, and any marks on it, would be dragged along by whoever walks past.
    """
    across, down = slopes(now)
    detail = blur(abs(across) + abs(down), _WINDOW)
    few = flow.op("Concat", detail.clip(0.1, _FULL_DETAIL), axis=1).op("Slice", [0, 0], [END] * 2, [2, 3], [4, 4])
    camera = _commonest(few.slice(1, 0, 2), few.slice(1, 2, 3))
    grid = Grid(flow, finer)
    guesses = halve(finer), *(sample(finer, grid.destinations(guess)) for guess in (flow * 0.0 + camera, flow))
    still, panned, own = (blur(abs(_local(guess - now)), 5) for guess in guesses)
    # Most cameras stand still, so one is believed to move only if much more of the scene says so than not.
    pans = (
        (still - panned)
        .above(_LEAST_GAIN / 2)
        .mean(2, 3)
        .above((panned - still).above(_LEAST_GAIN / 2).mean(2, 3) * 3.0)
    )
    moving = (still.towards(panned, pans) - own * 1.25).above(_LEAST_GAIN)
    return (camera * pans).towards(flow, moving), moving, detail.below(_LEAST_DETAIL)


def _commonest(flow: Tensor, weights: Tensor) -> Tensor:
    """The centre of the cluster that no motion at all is drawn to."""
    centre = flow.builder.constant(0.0)
    for spread in (0.25, 0.15, 0.1, 0.06):
        distances = abs(flow - centre).sum(1) + spread
        pulls = weights / (distances * distances)
        centre = (flow * pulls).sum(2, 3) / pulls.sum(2, 3)
    return centre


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
