"""The attention that all three models share. It is exported as one custom ONNX op."""

import torch
from torch import Tensor

from runtime.engine.signature import ATTENTION_DOMAIN, ATTENTION_OP
from training.models.statistics import full_precision

SCORES_AT_ONCE = 1 << 25  # per picture


@full_precision
def attention_weights(query: Tensor, key: Tensor, bias: Tensor) -> Tensor:
    return torch.baddbmm(bias.float()[:, None], query.float(), key.float().mT).softmax(2)


@full_precision
def attend(query: Tensor, key: Tensor, value: Tensor, bias: Tensor, *, mean_only: bool = False) -> Tensor:
    """Weighted mean of the values, followed on the last axis by their weighted deviation. Logits are unscaled.

    query [B, N, D], key [B, M, D], value [B, M, C], bias [B, M] -> [B, N, C] or [B, N, 2C]
    """
    if torch.onnx.is_in_onnx_export():
        shape = (query.shape[0], query.shape[1], value.shape[2] * (1 if mean_only else 2))
        return torch.onnx.ops.symbolic(
            f"{ATTENTION_DOMAIN}::{ATTENTION_OP}",
            (query, key, value, bias),
            {"mean_only": int(mean_only)},
            dtype=torch.float32,
            shape=shape,
            version=1,
        )
    value = value.float()
    powers = value if mean_only else torch.cat([value, value.square()], 2)
    chunks = query.split(max(1, SCORES_AT_ONCE // key.shape[1]), 1)
    averages = torch.cat([attention_weights(chunk, key, bias) @ powers for chunk in chunks], 1)
    if mean_only:
        return averages
    mean, mean_square = averages.chunk(2, 2)
    # The root's slope is infinite at zero, which matters only to gradients.
    floor = 1e-6 if averages.requires_grad else 0.0
    return torch.cat([mean, ((mean_square - mean.square()).relu() + floor).sqrt()], 2)
