"""How `live` lays a ground: where the photo leaves room for it, both before the network and over its painting."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from training.models.statistics import full_precision

CELL = 4
_FLAT, _BUSY = 0.11, 0.26  # fine contrast as a share of the photo's, between which a full ground fades out
_SKIN_ROOM = 0.45
_LEVELS = 32.0  # about the deviation of a bold painting's marks


class LaidGround(NamedTuple):
    marks: Tensor  # [B, H, W, 3]: levels around 0
    amount: Tensor  # [B]


def box(planes: Tensor, side: int) -> Tensor:
    return F.avg_pool2d(planes, side, 1, side // 2, count_include_pad=False)


class GroundLayers(nn.Module):
    """Pictures here are padded to a multiple of the cell."""

    waves: Tensor

    def __init__(self, widths: tuple[int, int], margin: int) -> None:
        super().__init__()
        self.margin = margin
        self.entry = nn.Conv2d(1, widths[0], 2 * CELL, CELL, bias=False)
        # These tell the network where to hold back its own marks.
        self.to_quarter, self.to_eighth = (nn.Conv2d(1, widths[n], n + 1, n + 1, bias=False) for n in (0, 1))
        for layer in (self.to_quarter, self.to_eighth):
            nn.init.zeros_(layer.weight)
        flat, step = torch.ones(CELL), torch.tensor([1.0, 1.0, -1.0, -1.0])
        waves = torch.stack([flat.outer(flat), flat.outer(step), step.outer(flat)]) / (3 * CELL**2)
        self.register_buffer("waves", waves[:, None].repeat(1, 3, 1, 1), persistent=False)

    def room(self, whitened: Tensor, colors: Tensor, amount: Tensor) -> Tensor:
        """[B, 1, H / 4, W / 4], from the photo's whitened planes, with the margin, and its BGR sample at that size."""
        cells = -(-self.margin // CELL)
        measured = F.conv2d(whitened, self.waves, stride=CELL, padding=cells * CELL - self.margin)
        tone, across, down = measured[:, :, cells:-cells, cells:-cells].float().split(1, 1)
        contrast = F.avg_pool2d((tone - box(tone, 3)).abs() + 0.5 * (across.abs() + down.abs()), 2)
        amount = amount[:, None, None, None]
        # Only a pattern that repeats throughout can lie over the photo's own detail without looking like a veil.
        contrast = (contrast + box(contrast, 3)) / (0.8 + 1.8 * amount * amount)
        room = ((_BUSY - contrast) / (_BUSY - _FLAT)).clamp(0, 1)
        room = room * (1 - (1 - _SKIN_ROOM) * box(_skin(F.avg_pool2d(colors, 2)), 3))  # where marks pass for dirt
        return F.interpolate(room * amount, scale_factor=2.0, mode="bilinear")

    def features(self, marks: Tensor, room: Tensor) -> Tensor:
        # Eight pixels to a line: a product that gives short rows is several times slower.
        means = torch.eye(8, dtype=marks.dtype, device=marks.device).repeat_interleave(3, 0) / (3 * _LEVELS)
        brightness = marks.reshape(-1, len(means)) @ means
        plane = _scaled(brightness.reshape(len(marks), -1, marks.shape[2]), room, 1)[:, None]
        features: Tensor = self.entry(F.pad(plane, (self.margin,) * 4))
        return features


def overlay(marks: Tensor, room: Tensor) -> Tensor:
    """The painting's own marks. Given a choice of their strength, training would only fade them."""
    return _scaled(marks.flatten(2), room, 3).reshape(marks.shape)


@full_precision
def _scaled(lines: Tensor, cells: Tensor, channels: int) -> Tensor:
    """[B, H, W * channels] times a factor for each cell. A product and whole rows are much faster than resizing."""
    batch, _, rows, _ = cells.shape
    factors = (cells.reshape(-1, 1) @ cells.new_ones(1, CELL * channels)).reshape(batch, rows, 1, -1)
    return (lines.reshape(batch, rows, CELL, -1) * factors).reshape(lines.shape)


def _skin(colors: Tensor) -> Tensor:
    """From 0 to 1, by hue and saturation alone, which light and dark skin share."""
    blue, green, red = colors.float().split(1, 1)
    level = green + 12
    redness, yellowness = ((red - green) / level - 0.3) / 0.22, ((green - blue) / level - 0.15) / 0.17
    return (-redness.square() - yellowness.square()).exp()
