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
_BAND_PIXELS = 1 << 22
# By the softened map. The network errs outwards, where a colour must be clearer to count.
_LEVELS = np.linspace(0, 1, 256)
_BY_MAP = np.interp(_LEVELS, [0.3, 0.8], [0, 1]).astype(np.float32)
_DOUBT = np.interp(_LEVELS, [0.04, 0.4, 0.8, 1], [0, 1, 1, 0]).astype(np.float32)


def matte(bgr: np.ndarray, view: np.ndarray, chance: np.ndarray) -> np.ndarray:
    """`bgr` is contiguous, and `view` is its planes at the coarse size. `chance` is that of a person at each place."""
    height, width = bgr.shape[:2]
    mask = np.zeros((height, width), np.uint8)
    decided = Image.fromarray(((chance - 0.5) * 510 + 128).clip(0, 255).astype(np.uint8))
    soft = decided.filter(ImageFilter.GaussianBlur(_SOFTENING))
    if not (box := soft.getbbox()):
        return mask
    down, across = chance.shape[0] / height, chance.shape[1] / width
    left, right = (int(np.clip(edge / across, 0, width)) for edge in (box[0] - 1, box[2] + 1 + across))
    top, bottom = (int(np.clip(edge / down, 0, height)) for edge in (box[1] - 1, box[3] + 1 + down))
    cells = tuple(min(-(-length // _CELL), _MOST_CELLS) for length in (height, width))
    opinions = np.stack([resized_plane(plane, cells).ravel() for plane in _color_opinions(view, np.asarray(soft))])
    cell_rows, cell_columns = np.arange(height) * cells[0] // height, np.arange(width) * cells[1] // width
    for start in range(top, bottom, step := max(1, _BAND_PIXELS // width)):
        stop = min(start + step, bottom)
        source = left * across, start * down, min(right * across, soft.width), min(stop * down, soft.height)
        band = np.array(soft.resize((right - left, stop - start), Image.Resampling.BILINEAR, source))
        places = np.flatnonzero(band - np.uint8(1) < 254)
        rows, columns = np.divmod(places, right - left)
        rows, columns = rows + start, columns + left
        *weights, offset, trust = opinions.take(cell_rows[rows] * cells[1] + cell_columns[columns], axis=1)
        pixels = bgr.reshape(-1, 3).take(rows * width + columns, axis=0)
        by_color = sum((weight * pixels[:, channel] for channel, weight in enumerate(weights)), offset).clip(0, 1)
        levels = band.take(places)
        by_map = _BY_MAP.take(levels)
        band.put(places, (by_map + (by_color - by_map) * trust * _DOUBT.take(levels)) * 255 + 0.5)
        mask[start:stop, left:right] = band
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
