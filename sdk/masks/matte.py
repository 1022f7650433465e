"""From a coarse map of a person to a mask at the frame's own size.

Near the outline, a pixel is taken for a mixture of the person's colour there and the background's. Where those two are
alike it tells nothing, and the map decides. Only the outline's pixels are worked on, a few in a hundred.
"""

import numpy as np
from PIL import Image, ImageFilter

from sdk.masks.planes import blurred, coarse, grown, resized_plane

_SOFTENING = 1.5  # places of the map: how far off its outline may be
_CLEAR_CONTRAST = 30.0  # levels between person and background, at which colours and map count alike
_CELL, _MOST_CELLS = 8, 512  # pixels that share their pair of colours, and how many such a side
_BAND_PIXELS = 1 << 18  # at a time, so that the work stays in the cache
_WITHOUT_TAILS = np.interp(np.arange(256), [12, 249], [0, 255]).round().astype(int).tolist()
# By the softened map. The network errs outwards, where a colour must be clearer to count.
_LEVELS = np.linspace(0, 1, 256)
_BY_MAP = np.interp(_LEVELS, [0.27, 0.8], [0, 1]).astype(np.float32)
_DOUBT = np.interp(_LEVELS, [0, 0.38, 0.8, 1], [0, 1, 1, 0]).astype(np.float32)


def matte(bgr: np.ndarray, view: np.ndarray, chance: np.ndarray) -> np.ndarray:
    """`bgr` is contiguous, and `view` is its planes at the coarse size. `chance` is that of a person at each place."""
    height, width = bgr.shape[:2]
    decided = Image.fromarray((chance * 510 - 127).clip(0, 255).astype(np.uint8))
    soft = np.asarray(decided.filter(ImageFilter.GaussianBlur(_SOFTENING)).point(_WITHOUT_TAILS))
    cells = tuple(min(-(-length // _CELL), _MOST_CELLS) for length in (height, width))
    opinions = np.stack([resized_plane(plane, cells).ravel() for plane in _color_opinions(view, soft)])
    cell_rows, cell_columns = np.arange(height) * cells[0] // height * cells[1], np.arange(width) * cells[1] // width
    # The map is stretched across in full. Down, its rows are repeated, and blended only along the outline.
    wide = resized_plane(soft, (len(soft), width))
    depth = ((np.arange(height, dtype=np.float32) + 0.5) * len(soft) / height - 0.5).clip(0, len(soft) - 1)
    upper = depth.astype(np.int32)
    mask, lower_share = wide.take(depth.round().astype(int), axis=0), depth - upper.astype(np.float32)
    for top in range(0, height, step := max(1, _BAND_PIXELS // width)):
        places = np.flatnonzero(mask[top : top + step] - np.uint8(1) < 254) + top * width
        rows = places // width
        columns = places - rows * width
        above = upper.take(rows) * width + columns
        first, second = wide.take(above).astype(np.float32), wide.take(above + width, mode="clip")
        levels = (first + (second - first) * lower_share.take(rows)).astype(np.intp)
        *weights, offset, trust = opinions.take(cell_rows.take(rows) + cell_columns.take(columns), axis=1)
        pixels = (bgr.take(3 * places + channel) for channel in range(3))
        by_color, by_map = sum(map(np.multiply, weights, pixels), offset).clip(0, 1), _BY_MAP.take(levels)
        mask.put(places, (by_map + (by_color - by_map) * trust * _DOUBT.take(levels)) * 255 + 0.5)
    return mask


def _color_opinions(view: np.ndarray, soft: np.ndarray) -> list[np.ndarray]:
    """For each place: three weights and an offset that turn a colour into the person's share of it, and their trust."""
    colors, people = np.concatenate([view, np.ones_like(view[:1])]), coarse(soft)
    sureness = ((people - 170) / 85).clip(1e-4, 1) ** 2, (1 - grown(people) / 170).clip(1e-4, 1) ** 2
    sums = [blurred(colors * sure, 1.0) for sure in sureness]
    person, background = (total[:3] / total[3] for total in sums)
    step = person - background
    contrast = np.square(step).sum(0)
    weights = step * (1.4 / (contrast + 1))  # a little steep, since neither side is of just one colour
    offset = 0.5 - (weights * (person + background)).sum(0) / 2
    return [*weights, offset, contrast / (contrast + _CLEAR_CONTRAST**2)]
