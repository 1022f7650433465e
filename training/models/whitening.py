"""AesPA-Net's global branch: a deliberately rough whitening of the content, coloured by the style."""

import torch
from torch import Tensor

from training.models.statistics import full_precision, identity_like

# Five steps whiten only the few strongest directions. A sixth, or an eigendecomposition, is a different model.
WHITENING_STEPS = 5
INVERSE_STEPS = 6


@full_precision
def _rough_inverse_root(covariance: Tensor, floor: float) -> tuple[Tensor, Tensor]:
    """Newton's steps towards the inverse root of the covariance over its trace, and the root of that trace."""
    identity = identity_like(covariance)
    covariance = covariance + floor * identity
    trace = (covariance * identity).sum((1, 2), keepdim=True)
    covariance = covariance / trace
    estimate = 1.5 * identity - 0.5 * covariance
    for _ in range(WHITENING_STEPS - 1):
        estimate = 1.5 * estimate - 0.5 * (estimate @ estimate) @ (estimate @ covariance)
    return estimate, trace.sqrt()


def whitening_matrix(covariance: Tensor, floor: float) -> Tensor:
    estimate, scale = _rough_inverse_root(covariance, floor)
    return estimate / scale


@full_precision
def coloring_matrix(covariance: Tensor, floor: float) -> Tensor:
    """The inverse of `whitening_matrix`. ONNX cannot invert, but the eigenvalues' range is known, so Newton can."""
    estimate, scale = _rough_inverse_root(covariance, floor)
    twice_identity = 2 * identity_like(covariance)
    inverse = twice_identity / (1 + 1.5**WHITENING_STEPS)
    for _ in range(INVERSE_STEPS):
        inverse = torch.matmul(inverse, twice_identity - estimate @ inverse)
    return inverse * scale
