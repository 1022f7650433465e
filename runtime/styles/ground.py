"""The ground: a seamless texture of a painting's typical marks, for the parts of a photo that have none to grow from.

It is a quilt (Efros and Freeman, 2001) of patches that resemble much of the painting, which no face or tree does.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view as windows

from runtime.pictures.arrays import LUMA

SIDE = 384  # of the ground, and the short side at which a painting is read for it
RUN = 8
_OVERLAP = 16
_LEAST_CONTRAST = 8.0  # levels
_CELL, _CELL_STEP = 16, 4
_CANDIDATES, _TYPICAL_SHARE = 800, 0.17
_BARE, _COVERED = 3.3, 12.0  # levels of fine contrast in a painting's calmest parts


@dataclass(frozen=True, eq=False)
class Ground:
    marks: np.ndarray  # [SIDE, SIDE, 3] uint8: BGR around 128, which repeats both ways
    amount: float  # how much of it suits the painting: 1 if marks cover it all, 0 if it has bare or smooth parts

    @cached_property
    def runs(self) -> np.ndarray:
        """[(SIDE + RUN) * SIDE, RUN * 3]: the marks from each place on. Runs copy far faster than pixels."""
        lines = np.pad(self.marks, ((0, RUN), (0, RUN - 1), (0, 0)), "wrap").reshape(SIDE + RUN, -1)
        return windows(lines, RUN * 3, 1)[:, ::3].reshape(-1, RUN * 3)


def blend_grounds(grounds: Sequence[Ground], weights: Sequence[float]) -> Ground:
    shares, amounts = np.divide(weights, max(weights)), np.array([ground.amount for ground in grounds])
    shares /= shares.sum()
    marks = np.array([ground.marks for ground in grounds], np.float32) - 128
    pulls = np.float32(shares * (amounts + 0.05))
    # Not a matrix product: a fade does this every frame, and BLAS's threads would go on spinning against the painter's.
    mixed = np.einsum("i,i...", pulls, marks)
    contrast = np.average(marks[:, ::3, ::3].std((1, 2, 3)), weights=pulls)
    mixed *= contrast / (mixed[::3, ::3].std() + 1e-6)  # as a mean would be fainter
    return Ground((mixed + 128.5).clip(0, 255).astype(np.uint8), float(shares @ amounts))


def make_ground(painting: np.ndarray, seed: int = 0, amount: float | None = None) -> Ground:
    """Of a BGR painting at the scale of its marks, a third of SIDE a side or more. By default it sets the amount."""
    trim = min(painting.shape[:2]) // 25  # a scan's edge, a frame or a signature
    colors = painting[trim:-trim, trim:-trim].astype(np.float32)
    brightness = colors @ LUMA
    fine, medium, broad = (_blur(brightness, deviation) for deviation in (1, 3, 8))
    contrast = _cell_means(abs(np.dstack([brightness - fine, fine - medium, medium - broad])))
    if amount is None:
        calmest = np.percentile(contrast[..., :2].sum(2), 15)
        amount = float(np.clip((calmest - _BARE) / (_COVERED - _BARE), 0, 1))
    # In a painting that does not repeat, the pieces must be small and calm, or its objects would show.
    step, breadth, calm, close_enough = (48, 12, 1.0, 0.0) if amount >= 0.84 else (24, 8, 3.0, 0.45)
    random = np.random.default_rng(seed)
    corners = _typical_corners(contrast, _cell_means(colors), step + _OVERLAP, calm, random)
    planes = np.moveaxis(colors, 2, 0)
    marks = windows(planes - _blur(planes, breadth), (step + _OVERLAP,) * 2, (1, 2))
    chosen = corners[_arrange(marks[1], corners, close_enough, random)]
    rows = _join(marks[:, chosen[..., 0], chosen[..., 1]])
    quilt = _join(rows.swapaxes(2, 3)[:, None])[:, 0].T
    levels = 128 + (quilt - quilt.mean((0, 1))) * max(1, _LEAST_CONTRAST / (quilt.std() + 1))
    return Ground(np.ascontiguousarray(levels.round().clip(0, 255), np.uint8), round(amount, 2))


def _blur(planes: np.ndarray, deviation: float) -> np.ndarray:
    def along(length: int) -> np.ndarray:
        distance = np.subtract.outer(*[np.arange(length, dtype=np.float32)] * 2) / deviation
        weights = np.exp(-0.5 * np.minimum(distance**2, 30))  # bounded, as denormal numbers are slow
        return weights / weights.sum(1, keepdims=True)

    return along(planes.shape[-2]) @ planes @ along(planes.shape[-1]).T


def _cell_means(values: np.ndarray) -> np.ndarray:
    for axis in (0, 1):
        steps = np.add.reduceat(values, np.arange(0, values.shape[axis], _CELL_STEP), axis)
        values = windows(steps, _CELL // _CELL_STEP, axis).sum(-1).take(range(steps.shape[axis] - 4), axis) / _CELL
    return values


def _typical_corners(
    contrast: np.ndarray, colors: np.ndarray, side: int, calm: float, random: np.random.Generator
) -> np.ndarray:
    """[N, 2]: patches whose every part is of a common kind, not among the busiest, and like the commonest patch."""
    tint = (colors - colors.mean((0, 1))) / (0.6 * np.sqrt(colors.var((0, 1)).sum()) + 5)
    kinds = np.dstack([np.log(contrast + 0.7) / 0.3, tint])
    others = random.choice(kinds.reshape(-1, 6), 256)
    distances = np.square(kinds).sum(2, keepdims=True) + np.square(others).sum(1) - 2 * kinds @ others.T
    span = (side - _CELL) // _CELL_STEP + 1

    def parts(values: np.ndarray) -> np.ndarray:
        return windows(values, (span, span))[..., :: span // 4, :: span // 4]

    common = parts(np.log(np.exp(-np.minimum(distances / 3, 30)).mean(2) + 1e-4))
    busy = parts(kinds[..., :3].mean(2)).max((2, 3))
    score = (common.mean((2, 3)) + common.min((2, 3))) / 2 - calm * np.maximum(
        busy - np.quantile(busy, 0.6 - 0.1 * calm), 0
    )
    top, left = np.unravel_index(score.argmax(), score.shape)
    commonest = kinds[top : top + span, left : left + span].mean((0, 1))
    unlike = parts(np.linalg.norm((kinds - commonest) * np.array([1, 1, 1, 0.5, 0.5, 0.5], "f4"), axis=2))
    score -= 0.5 * unlike.mean((2, 3)) + 0.3 * unlike.max((2, 3))
    best = np.argwhere(score >= np.quantile(score, 1 - _TYPICAL_SHARE))
    return random.choice(best, _CANDIDATES) * _CELL_STEP + random.integers(0, 2, (_CANDIDATES, 2))


def _arrange(
    everywhere: np.ndarray, corners: np.ndarray, close_enough: float, random: np.random.Generator
) -> np.ndarray:
    """A square of numbers of `corners`, whose patches agree where they overlap, around the edges too."""
    patches, step = everywhere[..., ::2, ::2][*corners.T], everywhere.shape[2] - _OVERLAP

    def mismatch(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        first, second = (strip.reshape(len(strip), -1) for strip in (first, second))
        agreement = 2 * first @ second.T / (np.square(first).sum(1)[:, None] + np.square(second).sum(1) + 1)
        # A patch's own neighbour in the painting fits perfectly, and a run of those would rebuild an object.
        return abs(1 - agreement - close_enough)

    across = mismatch(patches[:, :, step // 2 :], patches[:, :, : _OVERLAP // 2])
    down = mismatch(patches[:, step // 2 :], patches[:, : _OVERLAP // 2])
    count = SIDE // step
    chosen, price = np.full((count, count), -1), np.zeros(len(patches))
    for row, column in np.ndindex(count, count):
        beside = chosen[[row, row - 1, row, (row + 1) % count], [column - 1, column, (column + 1) % count, column]]
        costs = [table[n] for n, table in zip(beside, (across, down, across.T, down.T), strict=True) if n >= 0]
        best = chosen[row, column] = np.argmin(sum(costs) + price + 0.15 * random.random(len(patches)))
        price += 0.12 * np.exp(-np.square(corners - corners[best]).sum(1) / 288)  # so that all are used
    return chosen


def _join(pieces: np.ndarray) -> np.ndarray:
    """[3, rows, count, length, side] to [3, rows, length, SIDE]: each overlap is cut where its sides agree best."""
    before, joined = np.roll(pieces[..., -_OVERLAP:], 1, 2), pieces[..., :-_OVERLAP].copy()
    cost = np.moveaxis(np.square(before - joined[..., :_OVERLAP]).sum(0), 2, 0).copy()
    cost[..., [0, -1]] = np.inf
    for last, line in pairwise(cost):
        line[..., 1:-1] += np.minimum(np.minimum(last[..., :-2], last[..., 2:]), last[..., 1:-1])
    places, cuts = np.arange(_OVERLAP), [cost[-1].argmin(-1)[..., None]]
    for line in cost[-2::-1]:
        cuts.append(np.where(abs(places - cuts[-1]) <= 1, line, np.inf).argmin(-1)[..., None])
    share = ((places - np.stack(cuts[::-1], 2)) / 2 + 0.5).clip(0, 1)
    joined[..., :_OVERLAP] = before + (joined[..., :_OVERLAP] - before) * share
    return joined.swapaxes(2, 3).reshape(*joined.shape[:2], -1, SIDE)
