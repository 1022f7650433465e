"""Batches. Each is a pure function of the seed, the step and the process, so a resumed run sees the same ones."""

import random
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.utils.data import Dataset

from runtime.errors import ImpastoError, TrainingError
from training.augment import cut, restyle
from training.config import Crop, Data
from training.pictures import Source, find_pictures

ATTEMPTS = 100
STYLE_POOL, PRESET_CROPS = 96, 6
FLAT_DEVIATION = 12  # levels of 255; a bare patch of canvas is no style


class RawBatch(NamedTuple):
    content: Tensor  # uint8 [B, H, W, 3] RGB
    style: Tensor
    preset: Tensor
    identities: list[int]  # equal for equal styles
    unreadable: list[str]


def draw(sources: Sequence[Source], crop: Crop, chance: random.Random, unreadable: list[str]) -> Image.Image:
    """A crop of a random picture. Those that cannot be read are passed over and added to `unreadable`."""
    for _ in range(ATTEMPTS):
        source = chance.choice(sources)
        try:
            return cut(source.open(round(crop.size / crop.least)), crop, chance)
        except (OSError, ValueError, SyntaxError, Image.DecompressionBombError, ImpastoError):
            unreadable.append(f"{source.path}: {source.name}" if source.offset else str(source.path))
    raise TrainingError(
        f"{ATTEMPTS} training pictures in a row could not be read, such as {unreadable[-1]}. Check them."
    )


class Batches(Dataset[RawBatch]):
    def __init__(self, data: Data, batch: int, seed: int, rank: int) -> None:
        if not (data.content and data.style):
            raise TrainingError("Training needs photos and paintings. Give both --content and --style.")
        self.data, self.batch, self.seed, self.rank = data, batch, seed, rank
        self.contents = find_pictures(data.content, "content")
        self.styles = find_pictures(data.style, "style")
        self.presets = find_pictures(data.presets, "preset")

    def __getitem__(self, step: int) -> RawBatch:
        chance = random.Random(f"{self.seed} {self.rank} {step}")
        unreadable: list[str] = []
        contents = [draw(self.contents, self.data.content_crop, chance, unreadable) for _ in range(self.batch)]
        contents = [restyle(content, self.data.content_crop, chance) for content in contents]
        identities = [self._identity(step * self.batch + place, chance) for place in range(self.batch)]
        styles, presets = zip(*(self._style(identity, unreadable) for identity in identities), strict=True)
        return RawBatch(stack_images(contents), stack_images(styles), torch.tensor(presets), identities, unreadable)

    def _identity(self, sample: int, chance: random.Random) -> int:
        """A style's number: negative for a preset. Those that are used again come from a pool that slides on."""
        uses = self.data.style_uses
        if self.presets and chance.random() < self.data.preset_share:
            return -1 - chance.randrange(len(self.presets) * PRESET_CROPS)
        return sample // uses + (chance.randrange(STYLE_POOL) if uses > 1 else 0)

    def _style(self, identity: int, unreadable: list[str]) -> tuple[Image.Image, int]:
        crop, chance = self.data.style_crop, random.Random(f"{self.seed} {self.rank} style {identity}")
        if identity < 0:
            index = identity % len(self.presets)
            return draw(self.presets[index : index + 1], crop, chance, unreadable), index + 1
        sources = self.contents if chance.random() < self.data.photo_share else self.styles
        for _ in range(3):
            style = restyle(draw(sources, crop, chance, unreadable), crop, chance)
            if np.asarray(style)[::4, ::4].std((0, 1)).mean() > FLAT_DEVIATION:
                break
        return style, 0


def stack_images(images: Sequence[Image.Image]) -> Tensor:
    return torch.from_numpy(np.stack([np.asarray(image) for image in images]))


def as_rgb(pictures: Tensor) -> Tensor:
    """uint8 [B, H, W, 3] to float [B, 3, H, W], channels last in memory."""
    return pictures.permute(0, 3, 1, 2) / 255
