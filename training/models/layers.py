"""Layers of the `live` network, each in the form that ONNX Runtime and TensorRT run fastest."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from training.models.statistics import full_precision


def conv(inputs: int, outputs: int, kernel: int = 3, stride: int = 1, gain: float = 1.0) -> nn.Conv2d:
    """Without padding: see `extend`."""
    layer = nn.Conv2d(inputs, outputs, kernel, stride)
    nn.init.normal_(layer.weight, std=gain * (2 / (inputs * kernel**2)) ** 0.5)
    nn.init.zeros_(layer.bias)  # type: ignore[arg-type]
    return layer


def extend(x: Tensor) -> Tensor:
    """Repeat the edge once on every side. From zero padding, a network learns to paint a frame."""
    return F.pad(x, (1, 1, 1, 1), "replicate")


def upsample(x: Tensor) -> Tensor:
    with torch.autocast(x.device.type, enabled=False):  # autocast would widen it to fp32 for nothing
        return F.interpolate(x, scale_factor=2.0, mode="bilinear")


def mix(x: Tensor, matrix: Tensor, bias: Tensor) -> Tensor:
    """A 1x1 convolution whose matrix [B, O, C] and bias [B, O, 1] are data."""
    if torch.onnx.is_in_onnx_export():  # one frame; ONNX Runtime fuses a Conv's bias and ReLU, but not a Gemm's
        return F.conv2d(x, matrix[0, :, :, None, None], bias.flatten())
    mixed = torch.baddbmm(bias.mT, x.permute(0, 2, 3, 1).flatten(1, 2), matrix.mT)
    return mixed.unflatten(1, x.shape[2:]).permute(0, 3, 1, 2)


@full_precision
def mix_pixels(pixels: Tensor, matrix: Tensor, bias: Tensor) -> Tensor:
    """`mix` from pixels [B, H, W, 3] to planes. bf16 could not hold their 255 levels after scaling."""
    if torch.onnx.is_in_onnx_export():  # ONNX Runtime transposes slowly, except as part of a product
        return torch.addmm(bias[0], matrix[0], pixels.reshape(-1, 3).T).reshape(1, 3, *pixels.shape[1:3])
    return mix(pixels.permute(0, 3, 1, 2), matrix, bias)


class PhaseConv(nn.Module):
    """Doubles the size, convolves and mixes colours, all computed at half size.

    A free convolution to four phases draws checks. Here the phases share one kernel applied after upsampling, so a
    flat input gives a flat output.
    """

    taps: Tensor

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        side = 5
        self.weight = nn.Parameter(torch.randn(outputs, inputs, side, side) * 0.3 / (side * inputs**0.5))
        self.bias = nn.Parameter(torch.zeros(outputs))
        # How the six upsampled pixels depend on three half-size ones; the two phases are pixels 2 and 3.
        spread = torch.eye(3).repeat_interleave(2, 0)
        taps = torch.stack([spread[phase - side // 2 : phase + side // 2 + 1] for phase in (2, 3)])
        self.register_buffer("taps", torch.einsum("pia,qjb->pqijab", taps, taps).reshape(4, 1, side**2, 9), False)

    def forward(self, x: Tensor, matrix: Tensor, bias: Tensor) -> Tensor:
        """[B, C, H + 2, W + 2] -> [B, 2H, 2W, O], mixed by matrix [B, O, O] and bias [B, O, 1]."""
        batch, channels, height, width = *x.shape[:2], x.shape[2] - 2, x.shape[3] - 2
        outputs = len(self.bias)
        weight = (self.weight.flatten(2) @ self.taps).reshape(-1, channels, 3, 3)
        phases = F.conv2d(x, weight, self.bias.repeat(4)).permute(0, 2, 3, 1).reshape(batch, -1, 4 * outputs)
        # One product for the even rows and one for the odd: several times faster than a pixel shuffle.
        rows = []
        for row in range(2):
            blocks = [
                F.pad(matrix.mT, (0, 0, phase * outputs, (3 - phase) * outputs)) for phase in (2 * row, 2 * row + 1)
            ]
            both, shift = torch.cat(blocks, 2), bias.mT.repeat(1, 1, 2)
            if torch.onnx.is_in_onnx_export():
                mixed = torch.addmm(shift[0], phases.flatten(0, 1), both[0])
            else:
                mixed = (phases @ both).float() + shift
            rows.append(mixed.reshape(batch, height, 1, 2 * width * outputs))
        return torch.cat(rows, 2).reshape(batch, 2 * height, 2 * width, outputs)
