"""VGG-16 up to relu4_1 with thin layers, and its backward pass as plain convolutions."""

from collections.abc import Mapping, Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

TAPS = (0, 2, 4, 7)  # relu1_1 to relu4_1. A pooling comes before each but the first
_POOL_GAIN = 1.3  # brings a root mean square near the maximum, which VGG was trained with


class Network(nn.Module):
    """Takes [1, 3, H, W] BGR from 0 to 1, with sides that are multiples of 8.

    It pools by the root mean square, whose gradient is smooth and needs no record of a winner.
    """

    def __init__(self, layers: Mapping[str, np.ndarray]) -> None:
        super().__init__()
        for name, weights in layers.items():
            self.register_buffer(name, torch.tensor(weights))

    def forward(self, picture: Tensor) -> tuple[list[Tensor], dict[int, Tensor]]:
        """Every layer's output, and the pooled inputs by layer."""
        x, outputs, pooled = picture - self.get_buffer("mean"), [], {}
        for index in range(TAPS[-1] + 1):
            if index in TAPS[1:]:
                x = pooled[index] = (F.avg_pool2d(x * x, 2) + 1e-4).sqrt() * _POOL_GAIN
            bias = self.get_buffer(f"bias{index}")
            x = (
                self._conv(self._conv(x, f"down{index}"), f"across{index}", bias)
                if index
                else self._conv(x, "whole0", bias)
            )
            outputs.append(x := x.relu())
        return outputs, pooled

    def backward(self, outputs: Sequence[Tensor], pooled: Mapping[int, Tensor], pulls: Sequence[Tensor]) -> Tensor:
        """The picture's gradient, given that of each tap."""
        gradient = pulls[-1] * outputs[-1].sign()
        for index in range(TAPS[-1], 0, -1):
            gradient = self._conv(self._conv(gradient, f"across{index}_back"), f"down{index}_back")
            below = outputs[index - 1]
            if index in pooled:
                share = _blocked(gradient * (_POOL_GAIN**2 / 4) / pooled[index])
                gradient = F.interpolate(share, scale_factor=2.0) * below
            else:
                if index - 1 in TAPS:
                    gradient = gradient + _blocked(pulls[TAPS.index(index - 1)])
                gradient = gradient * below.sign()
        return self._conv(gradient, "whole0_back")

    def _conv(self, x: Tensor, name: str, bias: Tensor | None = None) -> Tensor:
        kernel = self.get_buffer(name)
        return F.conv2d(x, kernel, bias, padding=(kernel.shape[2] // 2, kernel.shape[3] // 2))


def _blocked(x: Tensor) -> Tensor:
    """Changes nothing, but brings ONNX Runtime back to its blocked layout, in which the larger tensors then stay."""
    return F.avg_pool2d(x, 1)
