"""Optimal-transport distances between sets of points [B, N, C]. Unlike Gram losses they do not reward dullness."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from training.models.statistics import full_precision, matrix_roots, moments
from training.polar import polar


def points(features: Tensor, count: int) -> Tensor:
    """The positions of [B, C, H, W] as points: all of them, or `count` spread evenly at random."""
    flat = features.permute(0, 2, 3, 1).flatten(1, 2)
    step = flat.shape[1] // count
    if step <= 1:
        return flat
    index = torch.arange(count, device=flat.device) * step + torch.randint(step, (count,), device=flat.device)
    return flat.index_select(1, index)


class Gaussian(NamedTuple):
    mean: Tensor  # [B, 1, C]
    root: Tensor  # [B, C, C], the covariance's square root
    spread: Tensor  # [B], its trace


def _centre(samples: Tensor) -> tuple[Tensor, Tensor]:
    samples = samples.float()
    mean = samples.mean(1, keepdim=True)
    return mean, (samples - mean) * samples.shape[1] ** -0.5


@torch.no_grad()
@full_precision
def fit_gaussian(samples: Tensor) -> Gaussian:
    mean, centred = _centre(samples)
    return Gaussian(mean, centred.mT @ polar(centred, 5, 3), centred.square().sum((1, 2)))


@full_precision
def gaussian_distance(samples: Tensor, target: Gaussian) -> Tensor:
    """Wasserstein distance of the samples' Gaussian from the target, relative to the target's spread. [B]

    The cross term is a nuclear norm, whose gradient is the polar factor: no matrix root is differentiated.
    """
    mean, centred = _centre(samples)
    with torch.no_grad():
        goal = polar(centred @ target.root, 6, 3) @ target.root
    cross = (centred * goal).sum((1, 2))
    squared = (mean - target.mean).square().sum((1, 2)) + centred.square().sum((1, 2)) + target.spread - 2 * cross
    return (squared.clamp(min=0) / (target.spread + 0.05 * samples.shape[2]) + 1e-4).sqrt()


@full_precision
def color_distance(painted: Tensor, style: Tensor) -> Tensor:
    """Sorted distance between the colours of two batches of pictures, along random axes. [B]

    Half of the axes are drawn in the style's whitened colours, or brightness drowns out hue.
    """
    ours, theirs = (points(x, max(1024, x.shape[2] * x.shape[3] // 32)).float() for x in (painted, style))
    axes = F.normalize(torch.randn(3, 32, device=ours.device), dim=0)
    whiten = matrix_roots(moments(theirs.mT)[1], 1e-3, 10)[1]
    axes = torch.cat([whiten @ axes[:, :16], 7 * axes[:, 16:].expand(len(whiten), -1, -1)], 2)
    ours, theirs = ((x @ axes).mT.sort().values for x in (ours, theirs))
    ranks = ((torch.arange(ours.shape[2], device=ours.device) + 0.5) * (theirs.shape[2] / ours.shape[2])).long()
    return (ours - theirs[:, :, ranks]).abs().mean((1, 2))
