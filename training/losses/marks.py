"""What is known of a painting's marks, and how far a result's are from them."""

import torch
import torch.nn.functional as F
from torch import Tensor

from training.losses.calm import grain
from training.losses.transport import Gaussian, fit_gaussian, gaussian_distance, points
from training.models.vgg import Vgg

Known = dict[str, Tensor]  # each tensor has a row for each painting
MATCHED_LEVELS = (2, 3)
_FITTED_POINTS, _COLOR_SIDE = 8192, 128


@torch.no_grad()
def measure_painting(network: Vgg, picture: Tensor, marks: int) -> Known:
    """Of RGB pictures [B, 3, H, W] of one painting. `marks` of its features are kept at each matched level."""
    known = {
        "colors": F.interpolate(picture[:1], (_COLOR_SIDE, _COLOR_SIDE)),
        "grain": grain(picture).mean()[None],
    }
    for level, features in enumerate(network(picture)):
        samples = points(features, _FITTED_POINTS).flatten(0, 1)[None].float()
        known |= {f"{name}{level}": value for name, value in fit_gaussian(samples)._asdict().items()}
        if level in MATCHED_LEVELS:
            mean, scale = samples.mean(1, keepdim=True), _scale(samples)
            chosen = torch.randperm(max(marks, samples.shape[1]), device=samples.device)[:marks] % samples.shape[1]
            known[f"scale{level}"] = scale
            known[f"marks{level}"] = F.normalize((samples[:, chosen] - mean) * scale, dim=2).to(features.dtype)
    return known


def statistics_distance(features: Tensor, known: Known, level: int, count: int) -> Tensor:
    target = Gaussian(*(known[f"{name}{level}"] for name in Gaussian._fields))
    return gaussian_distance(points(features, count), target).mean()


def matching_distance(features: Tensor, known: Known, level: int, count: int) -> Tensor:
    """Every mark should be one of the painting's, and each of those should turn up. Much-matched marks count less."""
    ours = (points(features, count) - known[f"mean{level}"].to(features.dtype)) * known[f"scale{level}"]
    theirs = known[f"marks{level}"]
    with torch.no_grad():  # all that pulls on one of our marks is summed first, which leaves little to differentiate
        cosines = (ours / _lengths(ours)[..., None]).to(theirs.dtype) @ theirs.mT
        best, finders = cosines.max(1)
        nearest = cosines.sub_(0.5 * best[:, None]).max(2).indices
        rows = torch.arange(len(ours), device=ours.device)[:, None]
        goals = theirs.flatten(0, 1).index_select(0, (nearest + rows * theirs.shape[1]).flatten()).float()
        share = 0.5 * ours.shape[1] / theirs.shape[1]
        goals.index_add_(0, (finders + rows * ours.shape[1]).flatten(), theirs.flatten(0, 1).float(), alpha=share)
    return 1.5 - ((ours * goals.view(ours.shape)).sum(2) / _lengths(ours)).mean()


def subject_distance(ours: Tensor, photo: Tensor, weights: Tensor) -> Tensor:
    """Between two feature maps, less each channel's mean and deviation, which belong to the style."""
    weights = F.adaptive_avg_pool2d(weights, (ours.shape[2], ours.shape[3])).flatten(1)
    maps = [x.permute(0, 2, 3, 1).flatten(1, 2).float() for x in (ours, photo)]
    ours, photo = ((x - x.mean(1, keepdim=True)) * _scale(x.detach()) for x in maps)
    return ((1 - (ours * photo).sum(2) / (_lengths(ours) * _lengths(photo))) * weights).mean()


def _lengths(samples: Tensor) -> Tensor:
    return (samples.square().sum(2) + 1e-6).sqrt()


def _scale(samples: Tensor) -> Tensor:
    deviation = (samples - samples.mean(1, keepdim=True)).square().mean(1, keepdim=True).sqrt()
    return 1 / (deviation + 0.2 * deviation.mean(2, keepdim=True) + 1e-3)
