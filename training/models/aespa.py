"""AesPA-Net (Hong et al., ICCV 2023): attention and whitening-colouring, blended by the style's repeatability.

Where the paper and the authors' code differ this follows the code, so that their weights give their results.
"""

from typing import Literal, NamedTuple

import torch
from torch import Tensor, nn

from runtime.engine.signature import CodeField, Signature, StateField
from training.config import Width
from training.models import autoencoder as parts
from training.models.attention import attend
from training.models.base import Code, StyleModel
from training.models.colors import LearnedColors, MatchedColors
from training.models.repeatability import grey, repeatability
from training.models.statistics import Statistics, full_precision, moments
from training.models.whitening import coloring_matrix, whitening_matrix

LEVELS = (4, 5)  # attention works at relu4_1 and relu5_1
LEAST_SIDE = 32
NO_KEY = -1e9  # the bias of keys that only pad a blend's smaller styles


class AesPANetConfig(parts.PaperConfig, frozen=True, kw_only=True):
    pooling: Literal["max", "average"] = "average"
    global_branch: Literal["wct", "adain"] = "wct"
    # Default: as wide as all the levels that feed a key. The logits' rank is at most the query level's width.
    key_width: Width | None = None


class Pass(NamedTuple):
    """The features of one pass, a row to each style."""

    attended: list[Tensor]  # at relu4_1 and relu5_1
    local: Tensor  # those two, merged
    colored: Tensor  # the global branch
    mixed: Tensor  # what the decoder gets


def _shrink(features: Tensor, like: Tensor) -> Tensor:
    """A nearest resize in whole numbers: runtimes round a fractional scale in different ways."""
    for axis in (2, 3):
        index = torch.arange(like.shape[axis], device=features.device) * features.shape[axis]
        features = features.index_select(axis, index.div(like.shape[axis], rounding_mode="trunc"))
    return features


class LevelAttention(nn.Module):
    """Gives each content position the mean and deviation of the style positions that resemble it."""

    def __init__(self, widths: tuple[int, ...], key_width: int | None) -> None:
        super().__init__()
        key_width = key_width or sum(widths)
        self.f = parts.Linear(widths[-1], key_width)
        self.g = parts.Linear(sum(widths), key_width, bias=False)  # a bias would move all of a query's logits alike
        self.h = parts.Linear(widths[-1], widths[-1])

    @full_precision
    def encode(self, levels: list[Tensor]) -> tuple[Tensor, Tensor, Tensor]:
        """Keys, values and each key's bias. The query's layer `f` is folded into the keys, once a style."""
        stacked = torch.cat([*(_shrink(level, levels[-1]) for level in levels[:-1]), levels[-1]], 1)
        key = self.g(parts.standardise(parts.to_points(stacked)))
        return key @ self.f.weight, self.h(parts.to_points(levels[-1])), (key * self.f.bias).sum(2)

    def forward(self, query: Tensor, key: Tensor, value: Tensor, bias: Tensor) -> Tensor:
        mean, deviation = attend(query.expand(key.shape[0], -1, -1), key, value, bias).chunk(2, 2)
        return deviation * query + mean


class AesPANet(StyleModel):
    name = "aespa"
    Config = AesPANetConfig
    large_attention = True

    def __init__(self, config: AesPANetConfig) -> None:
        super().__init__(config)
        self.colors = MatchedColors() if config.match_colors else LearnedColors()
        self.encoder = parts.Encoder.of(config, 5, config.pooling)
        widths = self.encoder.widths
        self.attention4, self.attention5 = (LevelAttention(widths[:level], config.key_width) for level in LEVELS)
        self.merge = parts.conv3(widths[3], widths[3])
        self.decoder = parts.Decoder(widths, config.start)
        self._initialise()

    @property
    def attentions(self) -> tuple[LevelAttention, LevelAttention]:
        return self.attention4, self.attention5

    def _initialise(self) -> None:
        if self.config.start == "random":
            for name, parameter in self.decoder.named_parameters():
                nn.init.normal_(parameter, std=0.02 if name.endswith("weight") else 0.0)
            return
        # Soft attention to like features, whose result lies in the same space as the global branch's.
        for attention, gain in zip(self.attentions, (1.0, 0.05), strict=True):
            parts.start_as_identity(attention.f, 0.15)
            parts.start_as_identity(attention.g, 0.15)
            parts.start_as_identity(attention.h, gain)
        nn.init.dirac_(self.merge.weight)

    @property
    def signature(self) -> Signature:
        width, side = self.encoder.widths[3], self.config.style_side
        code, state = self.colors.fields()
        code |= {
            "alpha": CodeField(("styles", 1), "stack"),
            "weight": CodeField(("styles", 1), "weight"),
            "mean": CodeField(("styles", 1, width), "stack"),
            "colouring": CodeField(("styles", width if self.config.global_branch == "wct" else 1, width), "stack"),
        }
        state |= {"grey_mean": StateField((1, 1, width))}
        if self.config.global_branch == "wct":
            state |= {"grey_covariance": StateField((1, width, width))}
            state |= {"grey_least": StateField((1, 1, 1)), "grey_greatest": StateField((1, 1, 1))}
        else:
            state |= {"grey_variance": StateField((1, 1, width))}
        axes = {"styles": parts.STYLES_AXIS}
        for level in LEVELS:
            keys, cell = f"keys{level}", 2 ** (level - 1)
            code[f"key{level}"] = code[f"value{level}"] = CodeField(("styles", keys, width), "stack")
            code[f"bias{level}"] = CodeField(("styles", keys), "stack", fill=NO_KEY)
            state[f"mean{level}"] = state[f"variance{level}"] = StateField((1, 1, width))
            axes[keys] = (4, (side // cell) ** 2 * 4 // 3, (1024 // cell) ** 2)
        return Signature(
            code=code,
            state=state,
            axes=axes,
            draws=0,
            stride=16,
            reach=160,
            one_pass_pixels=parts.FULL_HD,
            style_side=side,
            min_style_side=LEAST_SIDE,
        )

    @torch.no_grad()
    def measure_alpha(self, picture: Tensor, features: list[Tensor]) -> Tensor:
        """[B, 1], given the picture's own features."""
        return repeatability([*features[:3], *self.encoder(grey(picture), 3)])[:, None]

    def style_code(self, features: list[Tensor], alpha: Tensor) -> Code:
        points = parts.to_points(features[3])
        if self.config.global_branch == "wct":
            mean, covariance = moments(points.mT)
            mean, coloring = mean.mT, coloring_matrix(covariance, parts.EPSILON)
        else:
            mean, variance = parts.mean_and_variance(points)
            coloring = (variance + parts.EPSILON).sqrt()
        code = {"alpha": alpha, "weight": parts.full_weight(alpha), "mean": mean, "colouring": coloring}
        for level, attention in zip(LEVELS, self.attentions, strict=True):
            code[f"key{level}"], code[f"value{level}"], code[f"bias{level}"] = attention.encode(features[:level])
        return code

    @full_precision
    def _color(self, points: Tensor, code: Code, statistics: Statistics) -> Tensor:
        """The global branch, on the grey content's relu4_1."""
        floor = self.config.variance_floor
        if self.config.global_branch == "adain":
            mean, variance = parts.mean_and_variance(points)
            spread = (statistics("grey_variance", variance) + floor).sqrt()
            return (points - statistics("grey_mean", mean)) / spread * code["colouring"] + code["mean"]
        mean, covariance = moments(points.mT)
        transform = code["colouring"] @ whitening_matrix(statistics("grey_covariance", covariance), floor)
        colored = (points - statistics("grey_mean", mean.mT)) @ transform.mT + code["mean"]
        least = statistics("grey_least", points.amin((1, 2), keepdim=True))
        greatest = statistics("grey_greatest", points.amax((1, 2), keepdim=True))
        return colored.maximum(least).minimum(greatest)

    def transform(self, features: list[Tensor], grey_features: Tensor, code: Code, statistics: Statistics) -> Pass:
        """`features` are the content's five levels, and `grey_features` its grey version's relu4_1."""
        attended = []
        for level, attention in zip(LEVELS, self.attentions, strict=True):
            points = parts.to_points(features[level - 1])
            query, _ = parts.standardise_frame(points, self.config.variance_floor, statistics, level)
            result = attention(query, code[f"key{level}"], code[f"value{level}"], code[f"bias{level}"])
            attended.append(parts.to_map(result, features[level - 1]))
        local = self.merge(attended[0] + parts.enlarge(attended[1], grey_features.shape[2:]))
        colored = parts.to_map(self._color(parts.to_points(grey_features), code, statistics), grey_features)
        alpha = code["alpha"][..., None, None]
        return Pass(attended, local, colored, alpha * local + (1 - alpha) * colored)

    def decode(self, mixed: Tensor, features: list[Tensor]) -> Tensor:
        return self.decoder(mixed, [level.shape[2:] for level in features[2::-1]])

    def encode_style(self, pixels: Tensor, draws: Tensor) -> tuple[Code, Code]:
        picture = parts.from_pixels(pixels, LEAST_SIDE)
        entered = self.colors.enter(picture, Statistics())
        features = self.encoder(entered)
        return self.style_code(features, self.measure_alpha(entered, features)) | self.colors.code(picture), {}

    def paint(self, pixels: Tensor, code: Code, statistics: Statistics) -> Tensor:
        picture = self.colors.enter(parts.from_pixels(pixels, LEAST_SIDE), statistics)
        features = self.encoder(picture)
        mixed = self.transform(features, self.encoder(grey(picture), 4)[3], code, statistics).mixed
        decoded = self.decode(parts.blend(mixed, code["weight"], pixels.shape[0]), features)
        return parts.pixels_like(self.colors.leave(decoded, picture, code), pixels)
