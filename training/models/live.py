"""`live`: AesPA-Net's blend of attention and colouring, over a TFP-AC palette, in a network made for speed.

The style side may be slow. It writes a small matrix for every block of the frame network, which is what makes the
marks differ from one painting to the next. Widths are multiples of 16 and runs of convolutions are padded once, so
ONNX Runtime keeps its blocked layout. There is no skip finer than 1/4, which would let the network settle
for a colour filter.
"""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from runtime.engine.signature import CodeField, Signature, StateField
from training.config import Few, Settings, Width
from training.models.attention import attend
from training.models.base import Code, StyleModel, to_rgb
from training.models.ground import GroundLayers, LaidGround, overlay
from training.models.kmeans import kmeans, pick
from training.models.layers import PhaseConv, conv, extend, mix, mix_pixels, upsample
from training.models.repeatability import grey, repeatability
from training.models.statistics import Statistics, full_precision, matrix_roots, moments
from training.models.vgg import Vgg

STRIDE = 16
MARGIN, SKIP_MARGIN = 18, 3  # what the convolutions down to 1/8 use up: in pixels, and after 1/4 in its positions
PALETTE_SAMPLES = 768
COLOR_FLOOR, FEATURE_FLOOR = 1e-3 * 255**2, 2e-2  # under each variance, so that flat frames stay calm


class LiveConfig(Settings, frozen=True, kw_only=True):
    widths: tuple[Width, Width, Width, Width] = (16, 32, 64, 96)  # at 1/2, 1/4, 1/8 and 1/16
    blocks: tuple[Few, Few, Few] = (2, 3, 3)  # at 1/4, 1/8 and 1/16
    palette: Width = 64
    experts: Width = 20
    ground: bool = False  # whether it takes one


class Mixers(nn.Module):
    """Writes every block's matrix and bias from a style's VGG statistics, as one flat vector."""

    def __init__(self, inputs: int, widths: list[int], experts: int) -> None:
        super().__init__()
        self.widths = widths
        self.sizes = [width * (width + 1) for width in widths]
        self.describe = nn.Sequential(
            nn.Linear(inputs, 256), nn.LayerNorm(256), nn.SiLU(), nn.Linear(256, 128), nn.LayerNorm(128)
        )
        self.choose = nn.Linear(128, experts)
        self.steer = nn.Linear(128, 2 * sum(widths))
        self.bank = nn.Parameter(torch.zeros(experts, sum(self.sizes)))
        self.base = nn.Parameter(torch.cat([torch.eye(width, width + 1).flatten() for width in widths]))
        nn.init.zeros_(self.steer.weight)

    @full_precision
    def forward(self, summary: Tensor) -> Tensor:
        description = self.describe(summary)
        # Both are bounded, or one odd style blows the run up.
        shares = torch.tanh(0.5 * self.choose(description))
        gains, shifts = (1.5 * torch.tanh(0.2 * self.steer(description))).split(sum(self.widths), 1)
        matrices = self.unpack(self.base + 0.5 * shares @ self.bank)
        steered = [
            torch.cat([matrix * (1 + gain[..., None]), bias + shift[..., None]], 2).flatten(1)
            for (matrix, bias), gain, shift in zip(
                matrices, gains.split(self.widths, 1), shifts.split(self.widths, 1), strict=True
            )
        ]
        return torch.cat(steered, 1)

    def unpack(self, flat: Tensor) -> list[tuple[Tensor, Tensor]]:
        parts = (part.unflatten(1, (w, w + 1)) for part, w in zip(flat.split(self.sizes, 1), self.widths, strict=True))
        return [(part[..., :-1], part[..., -1:]) for part in parts]


def whitening(mean: Tensor, covariance: Tensor, floor: float, steps: int) -> tuple[Tensor, Tensor]:
    """The matrix and bias that whiten."""
    inverse = matrix_roots(covariance, floor, steps)[1]
    return inverse, -(inverse * mean.mT).sum(2, keepdim=True)


class Live(StyleModel):
    name = "live"
    Config = LiveConfig
    large_attention = False

    def __init__(self, config: LiveConfig) -> None:
        super().__init__(config)
        c2, c4, c8, c16 = config.widths
        n4, n8, n16 = config.blocks
        self.encoder = Vgg("slim", 4)
        self.encoder.convs[1:].requires_grad_()  # it learns to describe styles better than VGG does
        self.to_quarter = nn.Sequential(conv(3, c4, 8, 4), nn.ReLU(), conv(c4, c4), nn.ReLU())
        self.to_eighth = nn.Sequential(conv(c4, c8, 4, 2), nn.ReLU(), conv(c8, c8))
        self.key = nn.Linear(c8, c8, bias=False)
        self.value = nn.Linear(c8 + self.encoder.widths[3], c8)
        self.mixers = Mixers(2 * sum(self.encoder.widths), [c16] * n16 + [c8] * n8 + [c4] * (n4 + 1), config.experts)
        self.to_sixteenth = conv(c8, c16, 4, 2)
        self.sixteenth, self.eighth, self.quarter = (
            nn.ModuleList(conv(width, width, gain=0.4) for _ in range(count))
            for width, count in ((c16, n16), (c8, n8), (c4, n4))
        )
        self.from_sixteenth, self.from_eighth = conv(c16, c8, 1, gain=0.4), conv(c8, c4, 1, gain=0.6)
        self.from_quarter, self.half_size = conv(c4, c2, 1, gain=0.6), conv(c2, c2)
        self.head = PhaseConv(c2, 3)
        self.ground = GroundLayers((c4, c8), MARGIN) if config.ground else None

    def start_from(self, other: StyleModel) -> None:
        """Weights that knew no ground first take it for faint shading in the photo."""
        weights = other.state_dict()
        if self.ground and "to_quarter.0.weight" in weights:
            new = self.ground.state_dict(prefix="ground.")
            weights = (
                new | {"ground.entry.weight": 0.03 * weights["to_quarter.0.weight"].sum(1, keepdim=True)} | weights
            )
        self.load_state_dict(weights)

    @property
    def signature(self) -> Signature:
        width, entries = self.config.widths[2], self.config.palette
        n4, n8, n16 = self.config.blocks
        return Signature(
            code={
                "colour_mean": CodeField((1, 3, 1), "average"),
                "colour_root": CodeField((1, 3, 3), "average"),
                "feature_mean": CodeField((1, width, 1), "average"),
                "feature_root": CodeField((1, width, width), "average"),
                "mixers": CodeField((1, sum(self.mixers.sizes)), "average"),
                "alpha": CodeField((1, 1), "average"),
                "keys": CodeField((1, "entries", width), "join", palette=True),
                "values": CodeField((1, "entries", width), "join", palette=True),
                "key_bias": CodeField((1, "entries"), "bias", palette=True),
            },
            state={
                "colour_mean": StateField((1, 3, 1)),
                "colour_covariance": StateField((1, 3, 3)),
                "feature_mean": StateField((1, width, 1)),
                "feature_covariance": StateField((1, width, width)),
            },
            axes={"entries": (1, entries, 8 * entries)},
            draws=PALETTE_SAMPLES + entries,
            stride=STRIDE,
            reach=16 * n16 + 8 * n8 + 4 * n4 + 64,
            one_pass_pixels=3840 * 2160,
            style_side=256,
            native_styles=False,
            takes_ground=self.config.ground,
            crisp_enlarging=self.config.ground,
            min_style_side=32,
        )

    def _whitened(self, pixels: Tensor, statistics: Statistics) -> tuple[Tensor, Tensor]:
        """Padded planes in standard colours, and a sample of the colours as they were, at 1/4."""
        sample = pixels
        for axis in (1, 2):
            lines = torch.arange(_whole(pixels.shape[axis]) // 4, device=pixels.device) * 4
            sample = sample.index_select(axis, lines.clamp(max=pixels.shape[axis] - 1))
        sample = sample.permute(0, 3, 1, 2)
        mean, covariance = moments(sample.flatten(2))
        mean, covariance = statistics("colour_mean", mean), statistics("colour_covariance", covariance)
        planes = mix_pixels(pixels, *whitening(mean, covariance, COLOR_FLOOR, 8))
        right, bottom = (_whole(side) - side for side in (pixels.shape[2], pixels.shape[1]))
        padded = F.pad(planes, (MARGIN, MARGIN + right, MARGIN, MARGIN + bottom), "replicate")
        if torch.onnx.is_in_onnx_export():  # stating the padded size, without which TensorRT-RTX cannot build
            padded = padded.reshape(3, -1).reshape(1, 3, *(_whole(side) + 2 * MARGIN for side in pixels.shape[1:3]))
        return padded, sample

    def _features(self, entered: Tensor, statistics: Statistics) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """From the first layer's output: features at 1/4, whitened ones at 1/8, and their mean and covariance."""
        quarter = self.to_quarter[1:](entered)
        eighth = self.to_eighth(quarter)
        mean, covariance = moments(eighth.flatten(2))
        mean, covariance = statistics("feature_mean", mean), statistics("feature_covariance", covariance)
        skip = quarter[:, :, SKIP_MARGIN:-SKIP_MARGIN, SKIP_MARGIN:-SKIP_MARGIN]
        return skip, mix(eighth, *whitening(mean, covariance, FEATURE_FLOOR, 6)), mean, covariance

    @staticmethod
    def with_addition(code: dict[str, Any], addition: Any) -> dict[str, Any]:
        """A code, with what training has learned of its painting."""
        return code | {"mixers": code["mixers"] + addition}

    def describe(self, pixels: Tensor) -> Code:
        """What the encoder sees in a style."""
        rgb = to_rgb(pixels)
        levels = self.encoder(rgb)
        with torch.no_grad():
            grey_levels = self.encoder(grey(rgb), 3)
        summary = [(v + 0.1).log() for f in levels for v in _mean_and_deviation(f)]
        alpha = repeatability([*levels[:3], *grey_levels])[:, None]
        return {"summary": torch.cat(summary, 1), "deep": levels[3], "alpha": alpha}

    def encode_style(self, pixels: Tensor, draws: Tensor, described: Code | None = None) -> tuple[Code, Code]:
        described = described or self.describe(pixels)
        color_mean, color_covariance = moments(pixels.flatten(1, 2).mT)
        entered = self.to_quarter[0](self._whitened(pixels, Statistics())[0])
        _, white, feature_mean, feature_covariance = self._features(entered, Statistics())
        palette, boxes = self._palette(white, described["deep"], draws)
        code = {
            "colour_mean": color_mean,
            "colour_root": matrix_roots(color_covariance, 4.0, 16)[0],
            "feature_mean": feature_mean,
            "feature_root": matrix_roots(feature_covariance, FEATURE_FLOOR, 6)[0],
            "mixers": self.mixers(described["summary"]),
            "alpha": described["alpha"],
        }
        return code | palette, {"palette_boxes": boxes}

    @full_precision
    def _palette(self, white: Tensor, deep: Tensor, draws: Tensor) -> tuple[Code, Tensor]:
        """k-means of the style's features: keys, values and log sizes, and a typical patch of each entry."""
        height, width = deep.shape[2:]
        rows, columns = ((torch.arange(n, device=deep.device) + 0.5) / n for n in (height, width))
        places = torch.stack([columns.expand(height, -1), rows[:, None].expand(-1, width)]).expand(
            len(deep), -1, -1, -1
        )
        maps = torch.cat([white[:, :, :height, :width].float(), deep.float(), places], 1)
        samples = pick(maps.flatten(2).mT, draws[:, :PALETTE_SAMPLES])
        points = samples[..., : white.shape[1]]
        centres, members = kmeans(points, pick(points, draws[:, PALETTE_SAMPLES:]), rounds=5)
        counts = members.sum(2)
        entries = members @ samples[..., :-2] / counts[..., None].clamp(min=1)
        palette = {
            "keys": self.key(entries[..., : white.shape[1]]) * white.shape[1] ** -0.25,
            "values": self.value(entries),
            "key_bias": ((counts + 1e-6) / PALETTE_SAMPLES).log(),
        }
        nearest = (2 * centres @ points.mT - points.square().sum(2)[:, None]).argmax(2)
        middles = samples[..., -2:].gather(1, nearest[..., None].expand(-1, -1, 2))
        half_box = 4 * torch.stack([columns[0], rows[0]])
        return palette, torch.cat([middles - half_box, middles + half_box], 2).clamp(0, 1)

    def paint(self, pixels: Tensor, code: Code, statistics: Statistics, ground: LaidGround | None = None) -> Tensor:
        height, width = pixels.shape[1:3]
        whitened, colors = self._whitened(pixels, statistics)
        entered = self.to_quarter[0](whitened)
        if self.ground and ground:
            marks = F.pad(ground.marks, (0, 0, 0, _whole(width) - width, 0, _whole(height) - height))
            room = self.ground.room(whitened, colors, ground.amount)
            entered = entered + self.ground.features(marks, room)
        skip, white, _, _ = self._features(entered, statistics)
        mixers = iter(self.mixers.unpack(code["mixers"]))

        def refine(x: Tensor, convs: nn.ModuleList) -> Tensor:
            for layer in convs:
                x = x + layer(extend(mix(x, *next(mixers)).relu()))
            return x

        x = self._transfer(white, code)
        if self.ground and ground:
            x, skip = x + self.ground.to_eighth(room), skip + self.ground.to_quarter(room)
        x = x + upsample(self.from_sixteenth(refine(self.to_sixteenth(extend(x)), self.sixteenth)))
        x = upsample(self.from_eighth(refine(x, self.eighth))) + mix(skip, *next(mixers))
        x = self.half_size(upsample(self.from_quarter(extend(refine(x, self.quarter))))).relu()
        # The network paints in whitened colours; the style's own make the palette right from the first step.
        painted = self.head(x, code["colour_root"], code["colour_mean"])
        if self.ground and ground:
            painted = painted + overlay(marks, room)
        return painted[:, :height, :width]

    def _transfer(self, white: Tensor, code: Code) -> Tensor:
        """Attention over the palette, and whitening-colouring, blended by alpha."""
        alpha = code["alpha"][..., None]
        attended = attend(white.flatten(2).mT.float(), code["keys"], alpha * code["values"], code["key_bias"])
        mean, deviation = attended.mT.unflatten(2, white.shape[2:]).to(white.dtype).chunk(2, 1)
        colored = mix(white, (1 - alpha) * code["feature_root"], (1 - alpha) * code["feature_mean"])
        return deviation * white + mean + colored


def _whole(length: int) -> int:
    return (length + STRIDE - 1) // STRIDE * STRIDE


def _mean_and_deviation(features: Tensor) -> tuple[Tensor, Tensor]:
    features = features.float()
    mean = features.mean((2, 3))
    return mean, (features.square().mean((2, 3)) - mean.square()).clamp(min=1e-4).sqrt()
