"""Studio's four graphs. An output `next_NAME` replaces the input NAME."""

import math
from typing import Any, ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from runtime.paint.studio_graphs import KEYS
from training.studio import loss
from training.studio.legibility import Legibility
from training.studio.network import TAPS, Network

Shape = tuple[int | str, ...]


def planes(channels: int, cell: int = 1) -> Shape:
    return (1, channels, "height", "width") if cell == 1 else (1, channels, f"height_by_{cell}", f"width_by_{cell}")


def moments(channels: int) -> Shape:
    return channels, channels + 2


class Look(nn.Module):
    """A picture's features, the finer ones only at every fourth pixel, and where it has faces and lettering."""

    inputs: ClassVar = {"picture": planes(3)}
    outputs: ClassVar = {"features1": planes(64, 4), "features2": planes(128, 4), "features3": planes(256, 4)}
    outputs |= {"features4": planes(512, 8), "legible": planes(2, 8)}

    def __init__(self, vgg: Network, legibility: Legibility) -> None:
        super().__init__()
        self.vgg, self.legibility = vgg, legibility

    def forward(self, *tensors: Tensor) -> tuple[Tensor, ...]:
        first, second, third, fourth = (layer for index, layer in enumerate(self.vgg(*tensors)[0]) if index in TAPS)
        return F.max_pool2d(first, 1, 4), F.max_pool2d(second, 1, 2), third, fourth, self.legibility(fourth).sigmoid()


class Descend(nn.Module):
    """One step of Adam, taken at four scales at once and along the painting's own `colors`.

    `care` says for each place how far the search for a key leans towards the photo, the weight of the key that it
    finds, those of the photo's relu3_1 and relu4_1, and the length of the step. `pace` holds the shares of this step in
    the momentum and the variances, the rate, and how far the whole picture is brought to the painting's statistics.
    """

    state: ClassVar = {"picture": planes(3), "momentum": planes(3), "prices3": (KEYS,), "prices4": (KEYS,)}
    state |= {f"variance{level}": planes(3, 2**level) for level in range(4)}
    inputs: ClassVar = state | {f"moments{level + 1}": moments(64 << level) for level in range(4)}
    inputs |= {"keys3": (KEYS, 256), "keys4": (KEYS, 512), "photo3": planes(256, 4), "photo4": planes(512, 8)}
    inputs |= {"care": planes(5, 4), "colors": (3, 3), "pace": (4,)}
    outputs: ClassVar = {f"next_{name}": shape for name, shape in state.items()}

    MOMENT_WEIGHTS = (0.25, 0.35, 0.5, 0.5)
    _GAINS = (0.6, 0.7, 0.5, 0.3)  # of the four scales, the finest first
    _USUAL_CONTRAST = 0.025

    def __init__(self, vgg: Network) -> None:
        super().__init__()
        self.vgg = vgg

    def forward(self, *tensors: Tensor) -> tuple[Tensor, ...]:
        given = dict(zip(self.inputs, tensors, strict=True))
        picture, colors, (newest, share, rate, evenness) = given["picture"], given["colors"], given["pace"].split(1)
        gradient, _, rises = self.gradient(given)
        gradient = (colors.T @ gradient.flatten(2)).view_as(picture)
        momentum = given["momentum"] + (gradient - given["momentum"]) * newest
        variances, moves, mean = [], [], momentum
        for level, gain in enumerate(self._GAINS):
            if level:
                gradient, mean = _halved(gradient), _halved(mean)
            variance = given[f"variance{level}"]
            variances.append(variance + (gradient * gradient - variance) * share)
            moves.append(mean * gain * variances[-1].clamp(min=1e-6).rsqrt())  # OpenVINO drops a tiny addend
        move = moves.pop()
        while moves:
            move = moves.pop() + _grown(move, 2)
        # Where the picture is calm, a long step would leave grain.
        grey = picture.mean(1, keepdim=True)
        contrast = _blurred(F.avg_pool2d((grey - _grown(F.avg_pool2d(grey, 4), 4)).abs(), 4))
        length = (contrast / self._USUAL_CONTRAST).clamp(0.25, 1.5) * given["care"][:, 4:] * rate
        picture = (picture - (colors @ (move * _grown(length, 4)).flatten(2)).view_as(picture)).clamp(0, 1)
        prices = (given[name] + rise * evenness for name, rise in zip(("prices3", "prices4"), rises, strict=True))
        return picture, momentum, *prices, *variances

    def gradient(self, given: dict[str, Tensor]) -> tuple[Tensor, list[Tensor], list[Tensor]]:
        """The gradient of `loss`, the targets that it used, and the rises of the prices."""
        layers, pooled = self.vgg(given["picture"])
        pulls, targets, rises = [], [], []
        for level, tap in enumerate(TAPS):
            features, statistics, area = layers[tap].flatten(0, 1).flatten(1), given[f"moments{level + 1}"], 4**level
            pull = loss.moment_gradient(features, statistics, given["pace"][3:] * (self.MOMENT_WEIGHTS[level] * area))
            if level >= 2:
                care = (given["care"] if level == 2 else F.avg_pool2d(given["care"], 2)).flatten(0, 1).flatten(1)
                photo = given[f"photo{level + 1}"].view_as(features)
                unit, shortness = loss.directions(features, statistics)
                keys, prices = given[f"keys{level + 1}"], given[f"prices{level + 1}"]
                nearest, rise = loss.nearest_keys(unit + photo * care[:1], keys, prices)
                targets.append(nearest * care[1:2] + photo * care[level : level + 1])
                rises.append(rise)
                pull = pull + loss.target_gradient(unit, shortness * area, statistics, targets[-1])
            pulls.append(pull.view_as(layers[tap]))
        return self.vgg.backward(layers, pooled, pulls), targets, rises

    def loss(self, given: dict[str, Tensor], targets: list[Tensor]) -> Tensor:
        layers, total = self.vgg(given["picture"])[0], torch.zeros(())
        for level, tap in enumerate(TAPS):
            features, statistics = layers[tap][0].flatten(1), given[f"moments{level + 1}"]
            total = total + given["pace"][3] * self.MOMENT_WEIGHTS[level] * loss.moment_loss(features, statistics)
            total = total + (loss.target_loss(features, statistics, targets[level - 2]) if level >= 2 else 0)
        return total * given["picture"][0, 0].numel()


PATCH, STRIDE, CODE = 8, 4, 32


class Describe(nn.Module):
    """The code of the 8x8 patch at each pixel of a picture: its lowest frequencies, and its contrast.

    A `barred` patch is put far from all others.
    """

    inputs: ClassVar = {"picture": planes(3), "barred": planes(1)}
    outputs: ClassVar = {"codes": ("places", CODE)}

    def __init__(self) -> None:
        super().__init__()
        places = torch.arange(PATCH)
        waves = F.normalize(torch.cos(places[:, None] * (places + 0.5) * math.pi / PATCH))
        order = sorted(torch.cartesian_prod(places, places).tolist(), key=lambda pair: math.hypot(*pair))
        tints = F.normalize(torch.tensor([[1.0, 1, 1], [1, 0, -1], [1, -2, 1]]))
        parts = [(tint, *pair) for tint, count in zip(tints, (25, 3, 3), strict=True) for pair in order[:count]]
        varying = torch.tensor([float(down + across > 0) for _, down, across in parts] + [0])
        basis = [tint[:, None, None] * waves[down, :, None] * waves[across] for tint, down, across in parts]
        self.basis = nn.Buffer(torch.stack([*basis, basis[0] * 0]) * (0.7 + 0.3 * varying[:, None, None, None]))
        self.varying = nn.Buffer(varying[:, None] * (torch.arange(CODE) == CODE - 1))

    def forward(self, *tensors: Tensor) -> tuple[Tensor]:
        picture, barred = tensors
        return (
            self.codes(F.pad(picture, (0, PATCH - 1, 0, PATCH - 1), "replicate"), 1).flatten(0, 2)
            + barred.reshape(-1, 1) * 10,
        )

    def codes(self, padded: Tensor, stride: int) -> Tensor:
        codes = F.conv2d(padded, self.basis, stride=stride).permute(0, 2, 3, 1)
        return codes + ((codes * codes) @ self.varying).sqrt()


class Lay(nn.Module):
    """One round of PatchMatch (Barnes et al., 2009), and then the overlapping patches vote.

    The painting is a run of `paint` and its `codes`, `pitch` pixels to a row. `field` holds the place in it of every
    fourth patch. Each tries the best of the `pool`, its neighbours' places, and the `jumps` from its own. The vote
    counts by `amount`, and only where it is within about `tolerance` of the picture, so it washes nothing out.
    """

    inputs: ClassVar = {"picture": planes(3), "field": planes(1, 4), "amount": planes(1, 4), "tolerance": (1,)}
    inputs |= {"paint": ("places", 3), "codes": ("places", CODE), "pitch": (1,), "pool": ("pool",), "jumps": (3,)}
    outputs: ClassVar = {"next_picture": planes(3), "next_field": planes(1, 4)}

    def __init__(self) -> None:
        super().__init__()
        self.describe = Describe()
        self.window = nn.Buffer(torch.sin((torch.arange(PATCH) + 0.5) * math.pi / PATCH) ** 2)

    def forward(self, *tensors: Tensor) -> tuple[Tensor, Tensor]:
        picture, field, amount, tolerance, paint, codes, pitch, pool, jumps = tensors
        edge = (PATCH - STRIDE) // 2
        queries = self.describe.codes(F.pad(picture, (edge,) * 4, "replicate"), STRIDE)[0]
        offered = F.embedding(pool, codes)
        found = torch.addmm((offered * offered).sum(1), queries.flatten(0, 1), offered.T * -2).argmin(1)
        field, last = field[0, 0], (paint.shape[0] - PATCH * (pitch + 1)).float()
        # Places are padded and clamped as floats, which hold them exactly: CUDA has no such ops for whole numbers.
        for reach, own in (
            (2, [pool.index_select(0, found).view_as(field), field + jumps[0]]),
            (1, [field + jumps[1], field + jumps[2]]),
        ):
            padded, step = F.pad(field[None].float(), (reach,) * 4, "replicate")[0].to(field.dtype), STRIDE * reach
            rows, columns = padded[:, reach:-reach], padded[reach:-reach]
            beside = [rows[: -2 * reach] + pitch * step, rows[2 * reach :] - pitch * step]
            beside += [columns[:, : -2 * reach] + step, columns[:, 2 * reach :] - step]
            tries = torch.stack([field, *own, *beside], 2).float().minimum(last).relu().to(field.dtype)
            misses = F.embedding(tries, codes) - queries[:, :, None]
            # A patch that continues its neighbour may be a little worse: strokes then come whole.
            costs = (misses * misses).sum(3) * torch.tensor([1, 1.1, 1.05, 0.92, 0.92, 0.92, 0.92])
            field = tries.gather(2, costs.argmin(2, keepdim=True))[..., 0]
        change = F.pad(self._vote(field, paint, pitch), (edge,) * 4, "replicate") - picture
        distance = _blurred(F.avg_pool2d((change * change).mean(1, keepdim=True), 2))
        return picture + change * _grown(_grown(amount, 2) / (1 + distance / tolerance**2), 2), field[None, None]

    def _vote(self, field: Tensor, paint: Tensor, pitch: Tensor) -> Tensor:
        total: Any = 0
        halves = ((slice(0, -1), slice(STRIDE, PATCH)), (slice(1, None), slice(0, STRIDE)))
        within = torch.arange(PATCH, dtype=field.dtype)
        for rows, down in halves:
            for columns, across in halves:
                offsets = within[down, None, None] * pitch + within[across]
                colors = F.embedding(field[rows, None, columns, None] + offsets, paint).flatten(3)
                total = total + colors * (self.window[down, None, None] * self.window[across].repeat_interleave(3))
        return total.flatten(0, 1).unflatten(2, (STRIDE, 3)).flatten(1, 2).permute(2, 0, 1)[None]


def _halved(x: Tensor) -> Tensor:
    return F.avg_pool2d(x, 2)


def _blurred(x: Tensor) -> Tensor:
    return F.avg_pool2d(x, 3, 1, 1, count_include_pad=False)


def _grown(x: Tensor, factor: float) -> Tensor:
    return F.interpolate(x, scale_factor=float(factor), mode="bilinear")
