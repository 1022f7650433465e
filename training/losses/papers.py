"""What both papers' objectives share: the network that measures a result, and the terms our short recipes add."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from runtime.errors import SettingError
from training.config import Settings, Share, Weight
from training.losses.balance import ContentBalance, fidelity
from training.losses.base import Objective
from training.losses.grid import grid_strength, random_offsets, window
from training.losses.transport import color_distance, fit_gaussian, gaussian_distance, points
from training.models.autoencoder import Encoder, denormalise
from training.models.base import StyleModel
from training.models.vgg import EncoderKind, Vgg

MARGIN = 16
STYLE_POINTS = 4096


class PaperLosses(Settings, frozen=True, kw_only=True):
    """None of these is in either paper, and all are off by default."""

    network: EncoderKind | None = None  # measure with this VGG instead of the model's own encoder
    shift: bool = False  # measure a randomly placed window, so that a grid cannot line up with the pooling
    transport: tuple[Weight, ...] = ()  # Wasserstein style distance, from relu1_1 on
    sorted_color: Weight = 0.0
    grid: Weight = 0.0
    out_of_range: Weight = 0.0
    fidelity: Share = 0.0  # if set, the content weight adapts to hold this cosine between result and photo


class Seen(NamedTuple):
    """A picture and the measuring network's features of it."""

    picture: Tensor
    levels: list[Tensor]


class PaperObjective(Objective):
    def __init__(
        self, config: PaperLosses, model: StyleModel, pretrained: Callable[[Vgg], Vgg], presets: list[str]
    ) -> None:
        super().__init__(config, model, pretrained, presets)
        if model.config.tune_after is not None and not config.network:
            raise SettingError("An encoder that learns cannot measure its own results. Set losses.network to vgg16.")
        levels = len(model.encoder.widths)
        self.network = config.network and pretrained(Encoder(config.network, levels, "max", twice=False, reflect=False))
        self.balance = ContentBalance(config.fidelity, start=1.0)

    def features(self, encoder: Vgg, picture: Tensor) -> list[Tensor]:
        levels: list[Tensor] = (self.network or encoder)(picture)
        return levels

    def see(self, encoder: Vgg, *pictures: Tensor) -> list[Seen]:
        """The pictures as they are to be measured."""
        if self.config.shift:
            offsets = random_offsets(MARGIN, pictures[0])
            pictures = tuple(window(picture, offsets, MARGIN) for picture in pictures)
        return [Seen(picture, self.features(encoder, picture)) for picture in pictures]

    def content_scale(self, result: Seen, content: Seen) -> tuple[Tensor | float, dict[str, Tensor]]:
        """A factor for the content weight, and the measures to log."""
        kept = fidelity(result.levels, content.levels)
        if not self.config.fidelity:
            return 1.0, {"fidelity": kept}
        scale = self.balance(kept)
        return scale, {"fidelity": kept, "content_scale": scale}

    def added_terms(self, painted: Tensor, result: Seen, style: Seen) -> dict[str, Tensor]:
        config, rgb, terms = self.config, denormalise(painted), {}
        for level, (weight, ours, theirs) in enumerate(
            zip(config.transport, result.levels, style.levels, strict=False)
        ):
            target = fit_gaussian(points(theirs, STYLE_POINTS))
            terms[f"transport{level + 1}"] = weight * gaussian_distance(points(ours, STYLE_POINTS), target).mean()
        if config.sorted_color:
            terms["sorted_colour"] = config.sorted_color * color_distance(rgb, denormalise(style.picture)).mean()
        if config.grid:
            terms["grid"] = config.grid * grid_strength(rgb)
        if config.out_of_range:
            terms["out_of_range"] = config.out_of_range * (rgb - torch.clamp(rgb, 0, 1)).abs().mean()
        return terms

    def extras(self) -> dict[str, Tensor]:
        return {"content_scale": self.balance.log_weight}
