"""Target Feature Palette and Attention Coloring (Ha et al., 2021).

Each entry of a k-means palette restyles the content's features by AdaIN, and an attention block of its own
spreads the result over the positions that resemble each other.
"""

from typing import Annotated, Literal

import msgspec
import torch
from torch import Tensor, nn

from runtime.engine.signature import CodeField, Signature, StateField
from training.config import Few, Width
from training.models import autoencoder as parts
from training.models.attention import attend
from training.models.base import Code, StyleModel
from training.models.colors import LearnedColors, MatchedColors
from training.models.palette import STARTS, cluster, cut_patches
from training.models.statistics import Statistics, full_precision

STRIDE = 8
LEAST_SIDE = 16
TILE_KEYS = 4096  # the size of the whole picture's sample, to which every tile attends


class TfpAcConfig(parts.PaperConfig, frozen=True, kw_only=True):
    entries: Few = 3  # k: there is an attention block for each
    patch_side: Annotated[int, msgspec.Meta(ge=2, le=64)] = 8  # in positions of relu4_1
    patches: Width = 100
    entry: Literal["centroid", "nearest"] = "centroid"  # the paper prefers the first; its code uses the second
    train_attention: bool = True  # the authors' code trains the decoder alone


class AttentionColoring(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.f = parts.Linear(width, width)
        self.g = parts.Linear(width, width, bias=False)  # a bias would move all of a query's logits alike
        self.h = parts.Linear(width, width)
        self.out = parts.Linear(width, width)

    @full_precision
    def forward(self, query: Tensor, standardised: Tensor, restyled: Tensor) -> Tensor:
        """Content [B or 1, N, C] attends to `restyled` [B, M, C], by the likeness of its standardised form."""
        query = self.f(query).expand(restyled.shape[0], -1, -1)
        no_bias = torch.zeros_like(restyled[..., 0])
        return self.out(attend(query, self.g(standardised), self.h(restyled), no_bias, mean_only=True))


def _keys(points: Tensor, statistics: Statistics) -> Tensor:
    """The positions to attend to: the frame's own or, for a tile, the carried sample of the whole picture's."""
    if statistics.carry is not None:
        carried, own = statistics.carried["keys"], points.shape[1]
        is_tile = torch.sym_min(carried.shape[1] - 1, 1)  # arithmetic on sizes, since a graph cannot branch
        index = torch.arange(own + is_tile * (carried.shape[1] - own), device=points.device) + is_tile * own
        points = torch.cat([points, carried], 1).index_select(1, index)
    evenly = (torch.arange(TILE_KEYS, device=points.device) * points.shape[1]).div(TILE_KEYS, rounding_mode="trunc")
    statistics.used["keys"] = points.index_select(1, evenly)
    return points


class TfpAc(StyleModel):
    name = "tfpac"
    Config = TfpAcConfig
    large_attention = True

    def __init__(self, config: TfpAcConfig) -> None:
        super().__init__(config)
        self.colors = MatchedColors() if config.match_colors else LearnedColors()
        self.encoder = parts.Encoder.of(config, 4, "max")
        width = self.encoder.widths[3]
        blocks = [AttentionColoring(width) for _ in range(config.entries)]
        self.blocks = nn.ModuleList(blocks)
        self.merge = parts.conv3(width, width)
        self.decoder = parts.Decoder(self.encoder.widths, config.start)
        if config.start == "adain":
            for block in blocks:
                for layer, gain in ((block.f, 0.25), (block.g, 0.25), (block.h, 1.0), (block.out, 2.0)):
                    parts.start_as_identity(layer, gain)
            nn.init.dirac_(self.merge.weight).data.div_(2 * config.entries)
        for module in (self.blocks, self.merge):
            module.requires_grad_(config.train_attention)

    @property
    def signature(self) -> Signature:
        config, width = self.config, self.encoder.widths[3]
        entries = CodeField(("styles", config.entries, width), "stack", palette=True)
        code, state = self.colors.fields()
        state |= dict.fromkeys(("mean4", "variance4"), StateField((1, 1, width)))
        return Signature(
            code=code | {"mean": entries, "deviation": entries, "weight": CodeField(("styles", 1), "weight")},
            state=state | {"keys": StateField((1, TILE_KEYS, width), tiles_only=True)},
            axes={"styles": parts.STYLES_AXIS},
            draws=self.draws(config.patches),
            stride=STRIDE,
            reach=88,
            one_pass_pixels=parts.FULL_HD,
            style_side=config.style_side,
            min_style_side=STRIDE * config.patch_side,
        )

    def draws(self, patches: int) -> int:
        """How many random numbers a palette from this many patches takes."""
        return 2 * patches + STARTS * len(self.blocks)

    @full_precision
    def palette(self, features: Tensor, draws: Tensor) -> tuple[Code, Code]:
        """The code and views of a style's relu4_1. The number of draws sets the number of patches."""
        places, starts = draws[:, : -STARTS * self.config.entries], draws[:, -STARTS * self.config.entries :]
        patches, boxes = cut_patches(features, places.unflatten(1, (-1, 2)), self.config.patch_side)
        weights, nearest = cluster(patches.flatten(2), starts.unflatten(1, (STARTS, -1)))
        chosen = (nearest[..., None] == torch.arange(patches.shape[1], device=nearest.device)).float()
        entries = (weights if self.config.entry == "centroid" else chosen) @ patches.flatten(2)
        mean, variance = parts.mean_and_variance(entries.unflatten(2, patches.shape[2:]))
        code = {
            "mean": mean[:, :, 0],
            "deviation": (variance[:, :, 0] + parts.EPSILON).sqrt(),
            "weight": parts.full_weight(draws),
        }
        return code, {"palette_boxes": chosen @ boxes}

    def transform(self, features: Tensor, code: Code, statistics: Statistics) -> Tensor:
        """The sum of the attention blocks' results on the content's relu4_1, a row to each style."""
        content, floor = parts.to_points(features), self.config.variance_floor
        query, variance = parts.standardise_frame(content, floor, statistics, 4)
        keys = _keys(query, statistics)
        total = len(self.blocks) * content
        for entry, block in enumerate(self.blocks):
            mean, deviation = code["mean"][:, entry, None], code["deviation"][:, entry, None]
            # Standardising the restyled features would measure a tile; their variance is known without that.
            standardised = keys * (deviation / (deviation.square() * variance + floor).sqrt())
            total = total + block(query, standardised, keys * deviation + mean)
        return parts.to_map(total, features)

    def style_code(self, picture: Tensor, draws: Tensor) -> tuple[Code, Code]:
        code, views = self.palette(self.encoder(self.colors.enter(picture, Statistics()))[3], draws)
        return code | self.colors.code(picture), views

    def stylise(self, picture: Tensor, code: Code, statistics: Statistics) -> Tensor:
        entered = self.colors.enter(picture, statistics)
        features = self.transform(self.encoder(entered)[3], code, statistics)
        merged = self.merge(parts.blend(features, code["weight"], picture.shape[0]))
        decoded = self.decoder(merged, [(merged.shape[2] * times, merged.shape[3] * times) for times in (2, 4, 8)])
        return self.colors.leave(parts.crop(decoded, picture.shape[2:]), entered, code)

    def encode_style(self, pixels: Tensor, draws: Tensor) -> tuple[Code, Code]:
        return self.style_code(parts.from_pixels(pixels, self.signature.min_style_side), draws)

    def paint(self, pixels: Tensor, code: Code, statistics: Statistics) -> Tensor:
        return parts.pixels_like(self.stylise(parts.from_pixels(pixels, LEAST_SIDE), code, statistics), pixels)
