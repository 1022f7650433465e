"""The loss on one tap's [C, N] features. Each term has its gradient beside it, times N.

`moments` is [C, C + 2]: the painting's mean, the scale that standardises it, and its standardised covariance.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

_MEAN_WEIGHT = 0.3
_PRICE_STEP = 0.03
_CENSUS_STRIDE = 5
_GROUP = 64  # the number of keys is a multiple of this


def standardised(features: Tensor, moments: Tensor) -> Tensor:
    return (features - moments[:, :1]) * moments[:, 1:2]


def moment_loss(features: Tensor, moments: Tensor) -> Tensor:
    """How far the features' mean and spread are from the painting's."""
    z, wanted = standardised(features, moments), moments[:, 2:]
    spread = _length(z @ z.T / z.shape[1] - wanted) / _length(wanted)
    return spread / 2 + _MEAN_WEIGHT * _length(z.mean(1)) / len(z) ** 0.5


def moment_gradient(features: Tensor, moments: Tensor, weight: Tensor) -> Tensor:
    # All but two products are done on small matrices.
    centre, scale, wanted = moments[:, :1], moments[:, 1:2], moments[:, 2:]
    mean, scales = features.mean(1, keepdim=True), scale * scale.T
    offset = (mean - centre) * scale
    error = (features @ features.T / features.shape[1] - mean * mean.T) * scales + offset * offset.T - wanted
    mixing = error * scales * (weight / (_length(error) * _length(wanted)))
    shift = offset * scale * (weight * _MEAN_WEIGHT / len(mean) ** 0.5 / _length(offset))
    return torch.addmm(shift - mixing @ centre, mixing, features)


def target_loss(features: Tensor, moments: Tensor, target: Tensor) -> Tensor:
    """Turns each feature towards its target, as strongly as that is long."""
    return -(F.normalize(standardised(features, moments), dim=0) * target).sum(0).mean()


def directions(features: Tensor, moments: Tensor) -> tuple[Tensor, Tensor]:
    """The standardised features at unit length, and one over the length that they had."""
    z = standardised(features, moments)
    shortness = ((z * z).sum(0, keepdim=True) + 1e-6).rsqrt()
    return z * shortness, shortness


def target_gradient(unit: Tensor, shortness: Tensor, moments: Tensor, target: Tensor) -> Tensor:
    return (unit * (unit * target).sum(0, keepdim=True) - target) * shortness * moments[:, 1:2]


def nearest_keys(queries: Tensor, keys: Tensor, prices: Tensor) -> tuple[Tensor, Tensor]:
    """For [C, N] queries, the nearest of the painting's [K, C] features, and by how much each key's price should rise.

    A key that is taken often grows dear, so the picture comes to use the painting's marks in their own proportions.
    """
    nearest = _greatest(torch.addmm(-prices, queries.T, keys.T))
    census = nearest[::_CENSUS_STRIDE, None].float() - torch.arange(keys.shape[0], dtype=torch.float32)
    use = (1 - census.abs()).relu().mean(0) * keys.shape[0]
    return keys.index_select(0, nearest).T, _PRICE_STEP * ((use + 0.5) / 1.5).log()


def _greatest(scores: Tensor) -> Tensor:
    """`argmax(1)`, by groups: OpenVINO is slow to find where a maximum is, and quick to find its value."""
    groups = scores.unflatten(1, (-1, _GROUP))
    best = groups.amax(2).argmax(1)
    return best * _GROUP + groups.gather(1, best[:, None, None].expand(-1, 1, _GROUP))[:, 0].argmax(1)


def _length(x: Tensor) -> Tensor:
    return (x * x).sum().clamp(min=1e-6).sqrt()
