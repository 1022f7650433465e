"""What `live` is trained for: the painting's marks and colours, on as much of the photo as is asked for."""

from collections import OrderedDict
from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from runtime.pictures.arrays import resized
from runtime.styles import ground as grounds
from training.config import Count, Settings, Share, Weight
from training.data import PRESET_CROPS, STYLE_POOL, as_rgb
from training.losses.balance import ContentBalance, fidelity
from training.losses.base import Batch, Objective, Outcome
from training.losses.calm import busyness, halo, inversion, rolled, speckle, twin, twin_differences
from training.losses.grid import grid_strength, random_offsets, window
from training.losses.marks import (
    MATCHED_LEVELS,
    Known,
    matching_distance,
    measure_painting,
    statistics_distance,
    subject_distance,
)
from training.losses.transport import color_distance
from training.models.base import Code, to_pixels, to_rgb
from training.models.ground import LaidGround
from training.models.live import STRIDE, Live
from training.models.statistics import Statistics
from training.models.vgg import EncoderKind, Vgg

MATCHED_POINTS = 768
# The style network sees a painting smaller than the losses do: it is faster, and the marks come out broader.
STYLE_SCALE = 2 / 3


class LiveLosses(Settings, frozen=True, kw_only=True):
    network: EncoderKind = "vgg16"
    pairings: Count = 1  # each photo is painted in this many of the batch's styles, which share its cost
    train_encoder: bool = False  # it then describes styles better, but each has to be described at every use
    style: tuple[Weight, ...] = (0.1, 0.15, 0.3, 0.35)  # from relu1_1 on
    points: Count = 1152  # of each level, on which the style is measured
    marks: Count = 1536  # of the painting's features, with which the result's are matched
    matching: Weight = 0.8
    color: Weight = 0.6
    content: Weight = 0.75  # with a `fidelity`, where this weight starts
    preset_content: Weight = 0.8  # a factor on it for the presets, which can afford to be bolder
    fidelity: Share = 0.0  # if set, the content weight adapts to hold this cosine between result and photo
    steady: Weight = 0.3
    border: Weight = 2.0
    speckle: Weight = 3.0
    tones: Weight = 0.0
    halo: Weight = 8.0
    grid: Weight = 3.0


class LiveObjective(Objective):
    Config = LiveLosses

    def __init__(self, config: LiveLosses, model: Live, pretrained: Callable[[Vgg], Vgg], presets: list[str]) -> None:
        super().__init__(config, model, pretrained, presets)
        self.network = pretrained(Vgg(config.network, max(4, len(config.style))))
        self.balance = ContentBalance(config.fidelity, config.content)
        self.presets, self.draws = presets, model.signature.draws
        self.additions = nn.Parameter(torch.zeros(len(presets), sum(model.mixers.sizes)))
        model.encoder.convs[1:].requires_grad_(config.train_encoder)
        self._known: OrderedDict[int, Known] = OrderedDict()

    def extras(self) -> dict[str, Tensor]:
        additions = {f"preset.{name}": row for name, row in zip(self.presets, self.additions.data, strict=True)}
        return additions | {"subject_weight": self.balance.log_weight}

    def prepare(self, model: Live, styles: Tensor, identities: list[int]) -> Known:
        rows = []
        for style, identity in zip(styles, identities, strict=True):
            rows.append(self._known.pop(identity, {}) or self._study(model, style, identity))
            self._known[identity] = rows[-1]
        while len(self._known) > 2 * (STYLE_POOL + PRESET_CROPS * len(self.presets)):
            self._known.popitem(last=False)
        return {name: torch.cat([row[name] for row in rows]) for name in rows[0]}

    def _study(self, model: Live, style: Tensor, identity: int) -> Known:
        torch.manual_seed(identity)  # so that a resumed run knows just the same
        picture = as_rgb(style[None].to(self.additions.device))
        small = to_pixels(F.interpolate(picture, scale_factor=STYLE_SCALE, mode="bicubic", antialias=True).clamp(0, 1))
        ground = grounds.make_ground(
            resized(style.flip(2).numpy(), (max(grounds.SIDE // 2, len(style)),) * 2), abs(identity)
        )
        known = measure_painting(self.network, picture, self.config.marks) | ground_tensors(ground)
        return known | {"small": small} | ({} if self.config.train_encoder else model.describe(small))

    def forward(self, model: Live, batch: Batch) -> Outcome:
        assert batch.known
        small, described = batch.known["small"], None if self.config.train_encoder else batch.known
        code, _ = model.encode_style(small, torch.rand(len(small), self.draws, device=small.device), described)
        code = model.with_addition(code, F.pad(self.additions, (0, 0, 1, 0)).index_select(0, batch.preset))
        factors = torch.where(batch.preset > 0, self.config.preset_content, 1.0)
        factors = factors * (0.65 + 0.6 * batch.known["amount"])  # over a ground, the subject needs more help
        return self.judge(model, batch.content, code, batch.known, factors)

    def judge(self, model: Live, content: Tensor, code: Code, known: Known, content_factors: Tensor) -> Outcome:
        """Paint the content, with a code and a known painting for each picture, and measure every loss."""
        config, count = self.config, len(content)
        distinct = -(-count // config.pairings)

        def paired(x: Tensor) -> Tensor:
            return torch.cat([x] * config.pairings)[:count]

        photos = paired(content[:distinct])
        twins = -(-count // 6) if config.steady or config.border else 0
        shifts, offsets = random_offsets(STRIDE, content) + content.shape[2] // 2, random_offsets(STRIDE, content)
        inputs = to_pixels(torch.cat([photos, twin(photos[:twins], shifts)])).contiguous()
        busy, marks, amount = busyness(photos), ground_planes(known, photos), known["amount"]
        marks = torch.cat([marks, rolled(marks[:twins], shifts)]).permute(0, 2, 3, 1).contiguous()
        ground = LaidGround(marks, torch.cat([amount, amount[:twins]]))
        code = {name: torch.cat([x, x[:twins]]) for name, x in code.items()}
        whole, again = to_rgb(model.paint(inputs, code, Statistics(), ground)).split([count, twins])

        painted = window(whole, offsets, STRIDE)
        ours = self.network(painted)
        with torch.no_grad():
            first, *deeper = self.network(window(content[:distinct], offsets, STRIDE), 4)
            photo = [first, *map(paired, deeper)]  # relu1_1 is large, and never compared
        kept = fidelity(ours, photo)
        # The subject is where the photo has edges. Elsewhere the painting may have its way.
        subject = (0.45 + (busy / 8).clamp(max=1)) * content_factors[:, None, None, None]
        distances = [statistics_distance(x, known, level, config.points) for level, x in enumerate(ours)]
        matches = [matching_distance(ours[level], known, level, MATCHED_POINTS) for level in MATCHED_LEVELS]
        lost = 0.8 * subject_distance(ours[3], photo[3], subject)
        lost = lost + 0.2 * subject_distance(F.avg_pool2d(ours[2], 2), F.avg_pool2d(photo[2], 2), subject)
        terms = {
            "style": torch.stack([w * distance for w, distance in zip(config.style, distances, strict=True)]).sum(),
            "content": (self.balance(kept) if config.fidelity else config.content) * lost,
            "colour": config.color * color_distance(painted, known["colors"]).mean(),
            "matching": config.matching * torch.stack(matches).sum(),
            "speckle": config.speckle * speckle(whole, busy, known["grain"] * (0.3 + 0.8 * amount)),
            "halo": config.halo * halo(whole, photos),
            "tones": config.tones * inversion(whole, photos),
            "range": 2 * (whole - whole.clamp(0, 1)).abs().mean(),
            "grid": config.grid * grid_strength(whole, STRIDE),
        }
        if twins:
            unsteady, framed = twin_differences(whole[:twins], again, shifts)
            terms |= {"steady": config.steady * unsteady, "border": config.border * framed}
        measures = {"fidelity": kept, "content_weight": self.balance.log_weight.exp()}
        return Outcome(terms, whole, measures | {f"relu{i + 1}": d.detach() for i, d in enumerate(distances)})


def ground_tensors(ground: grounds.Ground) -> Known:
    marks = torch.tensor(ground.marks, dtype=torch.float32).permute(2, 0, 1)[None] - 128
    return {"ground": marks, "amount": torch.tensor([ground.amount])}


def ground_planes(known: Known, like: Tensor) -> Tensor:
    """A random part of each ground, as large as the planes `like`."""
    planes, starts = known["ground"], random_offsets(grounds.SIDE, like)
    for axis in (2, 3):
        lines = torch.arange(like.shape[axis], device=like.device) + starts[axis - 2]
        planes = planes.index_select(axis, lines % grounds.SIDE)
    return planes
