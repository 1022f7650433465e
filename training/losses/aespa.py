"""AesPA-Net's objective: stylising, and the self-supervised task of giving a grey picture its colours back."""

from collections.abc import Callable
from typing import Literal

import torch
from torch import Tensor

from runtime.errors import SettingError
from training.config import Count, Weight
from training.losses.adversarial import Discriminator
from training.losses.base import Batch, Outcome
from training.losses.contextual import contextual_loss
from training.losses.features import content_loss, identity_loss, total_variation
from training.losses.gram import feature_patch_style_loss, image_style_loss, local_feature_loss, patch_style_loss
from training.losses.histogram import histogram_loss
from training.losses.papers import PaperLosses, PaperObjective, Seen
from training.models.aespa import AesPANet
from training.models.autoencoder import denormalise, normalise
from training.models.repeatability import grey
from training.models.statistics import Statistics
from training.models.vgg import Vgg


class AesPANetLosses(PaperLosses, frozen=True, kw_only=True):
    """The default weights are those of the authors' code."""

    identity: Weight = 1.0
    contextual: Weight = 1.0
    content: Weight = 1.0
    image_style: Weight = 10.0
    local_feature: Weight = 100.0
    patch_style: Weight = 0.2
    histogram: Weight = 1.5
    total_variation: Weight = 1e-6
    adversarial: Weight = 0.0
    weigh_by_alpha: bool = True  # image style by 1 - alpha and local features by alpha, as the code does
    true_colors: bool = False  # the code takes histograms of the normalised picture, which blacks out its dark half
    tiles: Literal["pictures", "features"] = "pictures"  # what the patch loss cuts up; a CUDA graph needs "features"
    # Gram losses grow with the features' fourth power, so one odd picture can wreck a run at a high rate. If this is
    # set, every term but the content's grows only logarithmically beyond it.
    soft_limit: Weight = 0.0
    side_pairs: Count | None = None  # how many pairs get the grey-to-colour task and the local loss; default: all


class AesPANetObjective(PaperObjective):
    Config = AesPANetLosses

    def __init__(
        self, config: AesPANetLosses, model: AesPANet, pretrained: Callable[[Vgg], Vgg], presets: list[str]
    ) -> None:
        super().__init__(config, model, pretrained, presets)
        self.discriminator = Discriminator() if config.adversarial else None

    def weight_decay(self) -> float:
        return 1e-5

    def forward(self, model: AesPANet, batch: Batch) -> Outcome:
        if batch.content.shape != batch.style.shape:
            raise SettingError("AesPA-Net's losses need crops of one size. Give content_crop and style_crop the same.")
        config, count = self.config, len(batch.content)
        side = min(config.side_pairs or count, count)

        def sides(x: Tensor) -> Tensor:
            return torch.cat([x[:side], x[count : count + side]])

        def queries(x: Tensor, colorless: Tensor) -> Tensor:
            return torch.cat([x[:count], sides(colorless)])

        def sources(x: Tensor) -> Tensor:
            return torch.cat([x[count:], sides(x)])

        # One pass of three parts: photos in their styles, then grey photos and grey paintings in their own colours.
        pictures = normalise(torch.cat([batch.content, batch.style]))
        entered = model.colors.enter(pictures, Statistics())
        greyed = grey(entered[: count + side])
        color, colorless = model.encoder(entered), model.encoder(greyed)
        alpha = model.measure_alpha(entered[count:], [level[count:] for level in color[:3]])
        alphas = torch.cat([alpha, torch.ones_like(alpha[:side]), alpha[:side]])
        code = model.style_code(list(map(sources, color)), alphas) | model.colors.code(sources(pictures))
        levels = list(map(queries, color, colorless))
        features = model.transform(levels, queries(colorless[3], colorless[3]), code, Statistics())
        decoded = model.colors.leave(model.decode(features.mixed, levels), queries(entered, greyed), code)
        painted, recolored = decoded.split([count, 2 * side])

        result, content, style = self.see(model.encoder, painted, *pictures.chunk(2))
        scale, measures = self.content_scale(result, content)
        own = model.encoder(model.colors.enter(painted[:side], Statistics()))
        local = local_feature_loss(own[3:], [level[:side] for level in features.attended])
        terms = {"local_feature": config.local_feature * self._share(alpha[:side]) * local}
        terms |= self._style_terms(model, result, style, alpha)
        terms |= self._recoloring_terms(*self.see(model.encoder, recolored, sides(pictures)))
        if config.soft_limit:
            terms = {name: config.soft_limit * (term / config.soft_limit).log1p() for name, term in terms.items()}
        terms["content"] = scale * config.content * content_loss(result.levels[3:], content.levels[3:])
        terms |= self.added_terms(painted, result, style)
        return Outcome(terms, denormalise(painted), measures | {"alpha": alpha.mean()})

    def _share(self, share: Tensor) -> Tensor | float:
        return share.mean() if self.config.weigh_by_alpha else 1.0

    def _style_terms(self, model: AesPANet, result: Seen, style: Seen, alpha: Tensor) -> dict[str, Tensor]:
        config, ours, theirs = self.config, result.levels[3:], style.levels[3:]
        if config.tiles == "pictures":
            patches = patch_style_loss(
                result.picture, style.picture, alpha, lambda x: self.features(model.encoder, x)[3:]
            )
        else:
            patches = feature_patch_style_loss(ours, theirs, alpha)
        colors = [denormalise(seen.picture) if config.true_colors else seen.picture for seen in (result, style)]
        terms = {
            "image_style": config.image_style * self._share(1 - alpha) * image_style_loss(ours, theirs),
            "patch_style": config.patch_style * patches,
            "histogram": config.histogram * histogram_loss(*colors),
        }
        if self.discriminator:
            fooled, terms["discriminator"] = self.discriminator.losses(result.picture, style.picture)
            terms["adversarial"] = config.adversarial * fooled
        return terms

    def _recoloring_terms(self, recolored: Seen, originals: Seen) -> dict[str, Tensor]:
        """The first half of the rows are photos and the second paintings. The halves' losses are added."""
        halves = zip(originals.levels[3].chunk(2), recolored.levels[3].chunk(2), strict=True)
        return {
            "identity": self.config.identity * 2 * identity_loss(recolored.levels[1:], originals.levels[1:]),
            "contextual": self.config.contextual * torch.stack([contextual_loss(*pair) for pair in halves]).sum(),
            "total_variation": self.config.total_variation * 2 * total_variation(recolored.picture),
        }
