"""Finding the people in a frame: two looks by the segmenter, tidied, held steady, and fitted to the frame's edges."""

from typing import Any

import numpy as np

from runtime.errors import notice
from runtime.pictures.arrays import Size
from sdk.masks.matte import matte
from sdk.masks.planes import blurred, coarse, grown, resized_plane
from sdk.masks.segmenter import Segmenter

Window = tuple[float, float, float, float]  # top, left, height and width, as shares of the frame
_WHOLE: Window = (0, 0, 1, 1)
_USUAL_LEVEL, _MOST_GAIN = 0.3, 4  # the network misses people in the dark
_MARGIN = 1.4  # of the second look, which shrinks a close-up and enlarges a distant figure
_SECOND_SHARE = 0.6
_SURE = 0.9
_STILL, _MOVED = 0.015, 0.06  # changes of level, between which the earlier mask is let go
_HOLD = 0.85


class PersonFinder:
    """Takes consecutive frames."""

    def __init__(self) -> None:
        self.memory: dict[str, np.ndarray] = {}
        self._seen: set[bool] = set()  # True for a person, and False for background

    def tell_if_empty(self, where: str) -> None:
        if self._seen == {False}:
            notice(f"No person was found in {where}, so all of it counts as background.")
        elif self._seen == {True}:
            notice(f"No background was found in {where}, so all of it counts as a person.")
        self._seen = set()

    def find(self, segmenter: Segmenter, bgr: np.ndarray) -> np.ndarray:
        """A mask of the frame's size, white on people."""
        bgr = np.ascontiguousarray(bgr)
        view = _view(bgr, _WHOLE, segmenter.size)
        small = coarse(view)
        gain = float(np.clip(_USUAL_LEVEL / max(small.mean(), 1e-3), 1, _MOST_GAIN))

        def look(view: np.ndarray) -> np.ndarray:
            return segmenter.logits(np.minimum(view * gain, 1) if gain > 1 else view)

        logits = look(view)
        if window := _around(coarse(logits) > 0, bgr.shape[1] / bgr.shape[0]):
            # Mirrored, so that the two looks make different mistakes.
            logits = _merged(logits, look(_view(bgr, window, segmenter.size)[..., ::-1])[:, ::-1], window)
        chance = self._held(_tidied(1 / (1 + np.exp(-logits))), small * gain)
        self._seen |= {bool(chance.max() > 0.5), bool(chance.min() > 0.5)}
        return matte(bgr, small[::-1] * 255, chance)

    def _held(self, chance: np.ndarray, view: np.ndarray) -> np.ndarray:
        """Where the picture stands still, the network's changes of mind are noise."""
        if self.memory and self.memory["chance"].shape == chance.shape:
            change = np.abs(view - self.memory["view"]).max(0)
            hold = _HOLD * ((_MOVED - grown(change)) / (_MOVED - _STILL)).clip(0, 1)
            chance = chance + (self.memory["chance"] - chance) * resized_plane(hold, chance.shape)
        self.memory = {"view": view, "chance": chance}
        return chance


def _view(bgr: np.ndarray, window: Window, size: Size) -> np.ndarray:
    """[3, *size] RGB from 0 to 1, each the mean of a few pixels. Beyond the frame, its edge goes on."""

    def samples(axis: int) -> np.ndarray:
        length, start, extent = bgr.shape[axis], window[axis], window[axis + 2]
        count = int(np.clip(round(length * extent / size[axis] / 2), 2, 6))
        places = start + extent * (np.arange(size[axis] * count) + 0.5) / (size[axis] * count)
        inset = 0.01 * (start < 0 or start + extent > 1)  # the last line may be a border
        return (places.clip(inset, 0.9999 - inset) * length).astype(int).reshape(-1, count).T

    rows, columns = samples(0), samples(1)
    lines = bgr[rows[0]].astype(np.uint16).reshape(size[0], -1)
    for taken in rows[1:]:
        lines += bgr[taken].reshape(size[0], -1)
    sums: Any = sum(lines.take(3 * taken + [[2], [1], [0]], axis=1) for taken in columns)
    return np.multiply(np.moveaxis(sums, 1, 0), 1 / (255 * len(rows) * len(columns)), dtype=np.float32, order="C")


def _around(found: np.ndarray, aspect: float) -> Window | None:
    """A window in a webcam's proportions, more or less, with room around what was found."""
    if not found.any():
        return None
    (top, bottom), (left, right) = (
        (np.flatnonzero(found.any(axis))[[0, -1]] + np.array([0, 1])) / found.shape[1 - axis] for axis in (1, 0)
    )
    height, width = max((bottom - top) * _MARGIN, 0.3), max((right - left) * _MARGIN, 0.25)
    height, width = max(height, width * aspect * 9 / 16), max(width, height / aspect * 3 / 4)
    # People stand on the frame's lower edge, and the network expects them to.
    return min((top + bottom - height) / 2, 1 - height), (left + right - width) / 2, height, width


def _merged(logits: np.ndarray, closer: np.ndarray, window: Window) -> np.ndarray:
    parts, sources, shares = [], [], []
    for axis, length in enumerate(logits.shape):
        start, extent = window[axis], window[axis + 2]
        places = ((np.arange(length) + 0.5) / length - start) / extent
        inside = np.flatnonzero((places > 0.5 / length / extent) & (places < 1 - 0.5 / length / extent))
        if not inside.size:
            return logits
        parts.append(slice(inside[0], inside[-1] + 1))
        ends = (np.array([inside[0], inside[-1] + 1]) / length - start) / extent
        sources.append(ends.clip(0, 1) * closer.shape[axis])
        # The second look fades out towards those of its edges that lie inside the frame.
        room = np.minimum(places + (start <= 0), 1 - places + (start + extent >= 0.999))[inside]
        shares.append((room / 0.08).clip(0, 1).astype(np.float32))
    (top, bottom), (left, right), part = *sources, logits[*parts]
    logits = logits.copy()
    change = resized_plane(closer, part.shape, (left, top, right, bottom)) - part
    logits[*parts] += change * (_SECOND_SHARE * np.outer(*shares))
    return logits


def _tidied(chance: np.ndarray) -> np.ndarray:
    """Drop what is joined to no sure part of a person, and fill doubtful holes that no sure background reaches."""
    small = coarse(chance)
    people = grown(_reached(blurred(small, 0.7) > _SURE, small > 0.3))
    background = grown(_reached(small < 1 - _SURE, small < 0.7))
    if (stray := ~people & (small > 0.1)).any():
        chance = np.minimum(chance, resized_plane(np.float32(1) - (grown(stray) & ~people), chance.shape))
    if (holes := people & ~background & (small < _SURE)).any():
        chance = np.maximum(chance, resized_plane((grown(holes) & ~background).astype(np.float32), chance.shape))
    return chance


def _reached(seeds: np.ndarray, allowed: np.ndarray) -> np.ndarray:
    seeds = seeds & allowed
    while not np.array_equal(seeds, further := grown(seeds) & allowed):
        seeds = further
    return seeds
