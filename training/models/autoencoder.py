"""What both papers' models are built around: a VGG, its mirror image, and mean-variance normalisation.

A "picture" here is [B, 3, H, W] RGB in ImageNet's normalised space, in which the papers compute everything.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import Annotated, Literal

import msgspec
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from training.config import Settings
from training.models.base import to_pixels, to_rgb
from training.models.statistics import Statistics, full_precision
from training.models.vgg import IMAGENET_DEVIATION, IMAGENET_MEAN, EncoderKind, Vgg

IMAGENET = tuple(zip(IMAGENET_MEAN, IMAGENET_DEVIATION, strict=True))
EPSILON = 1e-5
STYLES_AXIS = (1, 1, 8)  # how many styles one blend may hold: least, usual, greatest
FULL_HD = 1920 * 1088


class PaperConfig(Settings, frozen=True, kw_only=True):
    """The defaults are those of the authors' code."""

    encoder: EncoderKind = "vgg19"
    # The authors feed normalised pictures to a VGG that normalises them again. Their weights depend on it.
    normalise_twice: bool = True
    # Added to the content's variances. A larger one keeps the noise of a flat frame from being magnified.
    variance_floor: Annotated[float, msgspec.Meta(gt=0)] = EPSILON
    style_side: Annotated[int, msgspec.Meta(ge=128, le=1024)] = 512
    # Train the encoder too, after this level (0: all of it). The slim one needs it: distilling loses much.
    tune_after: Annotated[int, msgspec.Meta(ge=0, le=4)] | None = None
    match_colors: bool = False  # see `MatchedColours`
    start: Literal["random", "adain"] = "random"  # adain: begin as that method, which trains much sooner


def normalise(rgb: Tensor) -> Tensor:
    # A channel at a time: a tensor of constants could not be made while a CUDA graph records.
    return torch.stack([(c - mean) / spread for c, (mean, spread) in zip(rgb.unbind(1), IMAGENET, strict=True)], 1)


def denormalise(picture: Tensor) -> Tensor:
    channels = picture.float().unbind(1)
    return torch.stack([c * spread + mean for c, (mean, spread) in zip(channels, IMAGENET, strict=True)], 1)


def from_pixels(pixels: Tensor, least_side: int) -> Tensor:
    """A picture of at least `least_side` each way: reflection needs two positions at the deepest level."""
    below, beside = (torch.sym_max(least_side - side, 0) for side in pixels.shape[1:3])
    return F.pad(normalise(to_rgb(pixels)), (0, beside, 0, below), mode="replicate")


def crop(picture: Tensor, size: Sequence[int]) -> Tensor:
    """The top left corner. Unlike a slice, this tells the tracer the result's size."""
    return F.pad(picture, (0, size[1] - picture.shape[3], 0, size[0] - picture.shape[2]))


def pixels_like(picture: Tensor, pixels: Tensor) -> Tensor:
    """The inverse of `from_pixels`."""
    return to_pixels(denormalise(crop(picture, pixels.shape[1:3])))


class Encoder(Vgg):
    """A VGG that takes pictures."""

    def __init__(
        self, kind: EncoderKind, levels: int, pooling: Literal["max", "average"], twice: bool, reflect: bool
    ) -> None:
        super().__init__(kind, levels, pooling, reflect)
        self.twice = twice

    @classmethod
    def of(cls, config: PaperConfig, levels: int, pooling: Literal["max", "average"]) -> "Encoder":
        encoder = cls(config.encoder, levels, pooling, config.normalise_twice, reflect=True)
        if config.tune_after is not None:
            encoder.convs[(-1, *encoder.starts)[config.tune_after] + 1 :].requires_grad_()
        return encoder

    def forward(self, image: Tensor, levels: int | None = None) -> list[Tensor]:
        image = image if self.twice else denormalise(image)
        return super().forward(image.contiguous(memory_format=torch.channels_last) if image.is_cuda else image, levels)


class Linear(nn.Linear):
    """Transposes its input rather than its weight, of which the exporter would store a second, transposed copy."""

    def forward(self, points: Tensor) -> Tensor:
        product = (self.weight.expand(points.shape[0], -1, -1) @ points.mT).mT
        return product if self.bias is None else product + self.bias


def full_weight(like: Tensor) -> Tensor:
    """One style's weight in a blend, [B, 1]. It is computed because the exporter objects to a constant output."""
    return like[:, :1] * 0 + 1


def conv3(before: int, after: int) -> nn.Conv2d:
    return nn.Conv2d(before, after, 3, padding=1, padding_mode="reflect")


@full_precision  # autocast would widen a copy to fp32
def enlarge(features: Tensor, size: Sequence[int]) -> Tensor:
    return F.interpolate(features, size=tuple(size), mode="nearest")


class Decoder(nn.Module):
    """From relu4_1 back to a picture."""

    ENLARGE_BEFORE = (1, 5, 7)

    def __init__(self, widths: Sequence[int], start: str) -> None:
        super().__init__()
        one, two, three, four = widths[:4]
        channels = (four, three, three, three, three, two, two, one, one, 3)
        convs = [conv3(before, after) for before, after in pairwise(channels)]
        self.convs = nn.ModuleList(convs)
        if start == "adain":
            with torch.no_grad():
                for conv in convs:
                    nn.init.kaiming_normal_(conv.weight)
                    conv.get_parameter("bias").zero_()
                    if conv.in_channels == conv.out_channels:
                        conv.weight.mul_(0.3).add_(nn.init.dirac_(torch.empty_like(conv.weight)), alpha=0.9)
                convs[0].weight.mul_(0.5)
                convs[-1].weight.mul_(0.2)

    def forward(self, x: Tensor, sizes: Sequence[Sequence[int]]) -> Tensor:
        """`sizes` are the heights and widths of the three finer levels, coarsest first."""
        size_before = dict(zip(self.ENLARGE_BEFORE, sizes, strict=True))
        for index, conv in enumerate(self.convs):
            x = conv(enlarge(x, size_before[index]) if index in size_before else x)
            if index < len(self.convs) - 1:
                x = x.relu_()
        return x


def to_points(features: Tensor) -> Tensor:
    """[B, C, H, W] -> [B, H * W, C], in fp32."""
    return features.permute(0, 2, 3, 1).flatten(1, 2).float()


def to_map(points: Tensor, like: Tensor) -> Tensor:
    """[B, H * W, C] -> [B, C, H, W], at the size of `like`."""
    return points.reshape(points.shape[0], like.shape[2], like.shape[3], points.shape[2]).permute(0, 3, 1, 2)


def mean_and_variance(points: Tensor) -> tuple[Tensor, Tensor]:
    """Each [..., 1, C], of points [..., N, C]. The variance is the unbiased one, unlike InstanceNorm's."""
    mean = points.mean(-2, keepdim=True)
    return mean, (points - mean).square().sum(-2, keepdim=True) / (points.shape[-2] - 1)


def standardise(points: Tensor, floor: float = EPSILON) -> Tensor:
    """The papers' mean-variance normalisation."""
    mean, variance = mean_and_variance(points)
    return (points - mean) / (variance + floor).sqrt()


def standardise_frame(points: Tensor, floor: float, statistics: Statistics, level: int) -> tuple[Tensor, Tensor]:
    """`standardise` by statistics that may be carried. Also gives the variance of the result, just under 1."""
    mean, variance = mean_and_variance(points)
    mean, variance = statistics(f"mean{level}", mean), statistics(f"variance{level}", variance)
    return (points - mean) / (variance + floor).sqrt(), variance / (variance + floor)


def blend(features: Tensor, weight: Tensor, frames: int) -> Tensor:
    """Sum each frame's features over its styles: [frames * styles, C, H, W] and [frames * styles, 1]."""
    return (features * weight[..., None, None]).reshape(frames, -1, *features.shape[1:]).sum(1)


def start_as_identity(layer: nn.Linear, gain: float) -> None:
    """Pass the layer's last inputs through, times `gain`, with a little of the random start left."""
    width = min(layer.weight.shape)
    with torch.no_grad():
        layer.weight.mul_(0.2 * gain)
        layer.weight[-width:, -width:] += gain * torch.eye(width)
        if layer.bias is not None:
            layer.bias.zero_()
