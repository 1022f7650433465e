"""The VGG encoders, up to relu5_1, with every channel's mean activation scaled to 1."""

from itertools import pairwise
from typing import Literal

import torch.nn.functional as F
from torch import Tensor, nn

EncoderKind = Literal["vgg19", "vgg16", "slim"]
IMAGENET_MEAN, IMAGENET_DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)

_COLOR_LAYER = "colour"  # its name in every checkpoint

# Channels of each convolution, a tuple to each resolution.
LAYOUTS: dict[str, tuple[tuple[int, ...], ...]] = {
    "vgg19": ((64, 64), (128, 128), (256,) * 4, (512,) * 4, (512,)),
    "vgg16": ((64, 64), (128, 128), (256,) * 3, (512,) * 3, (512,)),
    "slim": ((32, 32), (64, 64), (128,) * 3, (256,) * 3, (256,)),
}


class Vgg(nn.Module):
    """Frozen. Pretrained weights expect [B, 3, H, W] RGB in [0, 1]; `color` is the papers' layer 0."""

    def __init__(
        self, kind: EncoderKind, levels: int, pooling: Literal["max", "average"] = "max", reflect: bool = False
    ) -> None:
        super().__init__()
        self.kind, self.pooling = kind, pooling
        blocks = [*LAYOUTS[kind][: levels - 1], LAYOUTS[kind][levels - 1][:1]]
        self.widths = tuple(block[0] for block in blocks)
        self.starts = tuple(sum(map(len, blocks[:level])) for level in range(levels))
        channels = [3, *(width for block in blocks for width in block)]
        self.add_module(_COLOR_LAYER, nn.Conv2d(3, 3, 1))
        self.convs = nn.ModuleList(
            nn.Conv2d(before, after, 3, padding=1, padding_mode="reflect" if reflect else "zeros")
            for before, after in pairwise(channels)
        )
        self.requires_grad_(False)

    @property
    def color(self) -> nn.Module:
        return self.get_submodule(_COLOR_LAYER)

    def pool(self, x: Tensor) -> Tensor:
        return F.max_pool2d(x, 2, ceil_mode=True) if self.pooling == "max" else F.avg_pool2d(x, 2)

    def forward(self, image: Tensor, levels: int | None = None) -> list[Tensor]:
        """relu1_1, relu2_1 and so on: the first `levels` of them, or all."""
        starts = self.starts[:levels]
        x, features = self.color(image), []
        for index, conv in enumerate(self.convs[: starts[-1] + 1]):
            x = conv(self.pool(x) if index in starts[1:] else x).relu_()
            if index in starts:
                features.append(x)
        return features
