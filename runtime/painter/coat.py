"""A style on the device: the code of each layer, and how much of each shows where."""

from collections.abc import Sequence

import numpy as np
from PIL import Image

from runtime.errors import StyleError
from runtime.painter.easel import Easel
from runtime.painter.tiles import Window, window_size
from runtime.pictures.arrays import Size
from runtime.styles.encoder import Layer

_PROPORTION_TOLERANCE = 0.02


class Coat:
    """Where masks add up to more than 1 they share the pixel. Where to less, the background has the rest."""

    def __init__(self, easel: Easel, layers: Sequence[Layer], alpha: float | None = None) -> None:
        override = {} if alpha is None else {"alpha": alpha}
        self.codes = [
            {
                name: easel.upload(np.full_like(values, override[name]) if name in override else values)
                for name, values in layer.code.items()
            }
            for layer in layers
        ]
        self.covers_all = layers[0].mask is None
        self._masks = [Image.fromarray(layer.mask) for layer in layers if layer.mask is not None]

    def check_proportions(self, size: Size) -> None:
        height, width = size
        for mask in self._masks:
            # The allowance is for a mask, or a picture, whose sides were rounded when it was scaled.
            allowance = _PROPORTION_TOLERANCE * mask.width * height + max(height, width, *mask.size)
            if abs(mask.width * height - mask.height * width) > allowance:
                raise StyleError(
                    f"The mask is {mask.width}x{mask.height}, but the picture is {width}x{height}, and their "
                    "proportions differ. Crop the mask to the picture's shape."
                )

    def opacity(self, layer: int, size: Size, window: Window | None = None) -> np.ndarray:
        """The mask by which a layer goes over those before it, as a picture."""
        weights = self._weights(size, window)
        if self.covers_all:
            weights.insert(0, np.maximum(255 - np.sum(weights, axis=0), 0))
        return _as_picture(255 * weights[layer] / np.maximum(np.sum(weights[: layer + 1], axis=0), 1e-3))

    def coverage(self, size: Size, window: Window | None = None) -> np.ndarray:
        """The mask by which all layers together go over the unpainted picture."""
        return _as_picture(np.minimum(np.sum(self._weights(size, window), axis=0), 255))

    def _weights(self, size: Size, window: Window | None) -> list[np.ndarray]:
        rows, columns = window = window or (slice(0, size[0]), slice(0, size[1]))
        corners = np.array([columns.start, rows.start, columns.stop, rows.stop])
        weights = []
        for mask in self._masks:
            box = tuple(corners * (mask.size * 2) / (size[::-1] * 2))
            weights.append(np.asarray(mask.resize(window_size(window)[::-1], Image.Resampling.BILINEAR, box), "f4"))
        return weights


def _as_picture(levels: np.ndarray) -> np.ndarray:
    return np.repeat(levels.round().astype(np.uint8)[..., None], 3, axis=2)
