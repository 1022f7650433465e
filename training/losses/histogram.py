"""The Hellinger distance between log-chroma histograms (Afifi et al., HistoGAN, 2021)."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from training.models.statistics import full_precision

SIDE, BINS, BANDWIDTH = 64, 256, 0.02


def _histograms(image: Tensor) -> Tensor:
    """[B, 3, bins, bins]: a plane for each channel, against the other two."""
    image = image.float().clamp(0, 1)
    if max(image.shape[2:]) > SIDE:
        image = F.interpolate(image, size=(SIDE, SIDE), mode="bilinear")
    colors = image.flatten(2)
    intensity = (colors.square().sum(1) + 1e-6).sqrt()[:, None, :, None]
    red, green, blue = (colors + 1e-6).log().unbind(1)
    bins = torch.linspace(-3, 3, BINS, device=image.device)
    u, v = (
        1 / (1 + ((torch.stack(ratios, 1)[..., None] - bins) / BANDWIDTH).square())
        for ratios in ((red - green, green - red, blue - red), (red - blue, green - blue, blue - green))
    )
    planes = (intensity * u).mT @ v
    return planes / (planes.sum((1, 2, 3), keepdim=True) + 1e-6)


@full_precision
def histogram_loss(painted: Tensor, style: Tensor) -> Tensor:
    difference = _histograms(painted).sqrt() - _histograms(style).sqrt()
    return torch.linalg.vector_norm(difference) / (math.sqrt(2) * len(painted))
