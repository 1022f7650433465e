"""The pairs to paint, and what paints them: a model, or a folder of finished results."""

import re
from collections import Counter
from collections.abc import Callable
from itertools import cycle, product
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image, ImageOps
from torch import Tensor

from runtime.errors import InputError, SettingError
from runtime.pictures.reading import decoding
from runtime.styles.encoder import as_read
from training.checkpoint import load_checkpoint
from training.models.base import Code
from training.models.statistics import Statistics
from training.pictures import Source, find_pictures


class Pair(NamedTuple):
    photo: Source
    style: Source


Candidate = Callable[[Pair, Image.Image], Image.Image]  # given the pair and its cropped photo


def make_pairs(photos: list[Source], styles: list[Source], every: bool) -> list[Pair]:
    return [Pair(*pair) for pair in (product(photos, styles) if every else zip(photos, cycle(styles)))]


def read(source: Source, least_side: int) -> Image.Image:
    with decoding(source.path):
        return source.open(least_side)


def read_square(source: Source, side: int) -> Image.Image:
    return ImageOps.fit(read(source, 2 * side), (side, side), Image.Resampling.LANCZOS)


def _pixels(image: Image.Image) -> Tensor:
    return torch.from_numpy(np.array(image)).flip(2)[None].float()


class ModelCandidate:
    """`description` is what `load_checkpoint` takes, and then perhaps `:alpha=X` or `:entry=N`."""

    def __init__(self, description: str) -> None:
        match = re.fullmatch(r"(.*?)(?::alpha=(\d*\.?\d+)|:entry=(\d+))?", description, re.DOTALL)
        assert match
        self.description, self.model = description, load_checkpoint(match[1]).model
        self.alpha = float(match[2]) if match[2] else None
        self.entry = int(match[3]) if match[3] else None
        self.palette = [name for name, field in self.model.signature.code.items() if field.palette]
        if self.alpha is not None and ("alpha" not in self.model.signature.code or self.alpha > 1):
            raise SettingError(f"Cannot paint with {description}. Alpha runs from 0 to 1, in aespa and live.")
        if self.entry is not None and not self.palette:
            raise SettingError(f"Cannot paint with {description}: the model has no palette. Leave the entry out.")

    def __call__(self, pair: Pair, photo: Image.Image) -> Image.Image:
        painted = self.model.paint(_pixels(photo), self.code(pair.style), Statistics())
        return Image.fromarray(painted[0].flip(2).round().clamp(0, 255).byte().numpy())

    def code(self, style: Source) -> Code:
        signature = self.model.signature
        picture = as_read(signature, np.array(read(style, 2 * signature.style_side))[..., ::-1].copy())
        draws = torch.from_numpy(np.random.default_rng(0).random((1, signature.draws), np.float32))
        code, _ = self.model.encode_style(torch.tensor(picture)[None].float(), draws)
        if self.alpha is not None:
            code["alpha"] = torch.full_like(code["alpha"], self.alpha)
        if self.entry is not None:
            if self.entry >= (count := code[self.palette[0]].shape[1]):
                raise SettingError(f"Cannot paint with {self.description}. The entries run from 0 to {count - 1}.")
            code |= {name: code[name][:, [self.entry] * count] for name in self.palette}
        return code


class FolderCandidate:
    def __init__(self, folder: Path, pairs: list[Pair]) -> None:
        results = {source.name: source for source in find_pictures([str(folder)], "painted")}
        uses = Counter(pair.photo.name for pair in pairs)
        self.results = {}
        for pair in pairs:
            photo, style = pair.photo.name, pair.style.name
            names = [f"{photo}_{style}", f"{photo}_stylized_{style}", *[photo] * (uses[photo] == 1)]
            if not (found := [results[name] for name in names if name in results]):
                raise InputError(f"{folder} has no result for {photo} in the style {style}. Name it {names[0]}.png.")
            self.results[pair] = found[0]

    def __call__(self, pair: Pair, photo: Image.Image) -> Image.Image:
        return read_square(self.results[pair], photo.width)
