"""What a style is made of. Descriptions are plain, picklable values that suit any engine."""

import hashlib
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from numbers import Integral, Real
from typing import Any, BinaryIO, TypeAlias

import numpy as np
from PIL import Image

from runtime.errors import StyleError
from runtime.files import StrPath
from runtime.styles.ground import Ground

Code = dict[str, np.ndarray]
PictureLike: TypeAlias = StrPath | bytes | BinaryIO | np.ndarray | Image.Image
StyleLike: TypeAlias = "PictureLike | Source | Style | Blend | Palette | Regions"


@dataclass(eq=False)
class Source:
    """One style picture that has been read, with the codes made from it so far."""

    picture: np.ndarray  # [H, W, 3] uint8 BGR
    seed: int = 0
    codes: dict[str, Code] = field(default_factory=dict)  # by the weights that made them
    is_swatch: bool = False  # the picture only stands in for the painting that the stored codes came from
    ground: Ground | None = None  # made when it is first needed

    @cached_property
    def identity(self) -> str:
        return f"{array_digest(self.picture)} {self.seed}"


@dataclass(eq=False)
class Style:
    """A picture, a preset or a saved style. Another `seed` draws another palette from the picture."""

    source: StyleLike
    seed: int = 0

    def __post_init__(self) -> None:
        if not _is_index(self.seed) or self.seed >= 2**63:
            raise StyleError(f"A style's seed is a whole number from 0 up, not {self.seed!r}.")


class Blend:
    """Several styles mixed in one pass: `Blend([(style, weight), ...])`. Only the weights' proportions matter."""

    def __init__(self, parts: Iterable[tuple[StyleLike, float]]) -> None:
        pairs = _pairs(parts, "Blend", "(style, weight)")
        weights = [weight for _, weight in pairs]
        if not all(isinstance(w, Real) and 0 <= float(w) < math.inf for w in weights) or not any(weights):
            raise StyleError(f"A Blend's weights are numbers from 0 up, and not all 0, but these are {weights}.")
        self.parts: list[tuple[Any, float]] = [(style, float(weight)) for style, weight in pairs]


class Palette:
    """A palette drawn from several styles: `Palette([style, (style, [entry, ...]), ...])`."""

    def __init__(self, parts: Iterable["StyleLike | tuple[StyleLike, Sequence[int] | None]"]) -> None:
        listed = [part if isinstance(part, tuple | list) else (part, None) for part in _listed(parts, "Palette")]
        self.parts: list[tuple[Any, list[int] | None]] = [
            (style, _entries(entries)) for style, entries in _pairs(listed, "Palette", "(style, entries)")
        ]


class Regions:
    """A style for each part of the picture: `Regions([(style, mask), ...])`.

    A mask is white (or 1) where its style applies, and may be soft. What no mask covers is painted in
    `background`, or left as it is.
    """

    def __init__(self, parts: Iterable[tuple[StyleLike, PictureLike]], background: "StyleLike | None" = None) -> None:
        self.parts = _pairs(parts, "Regions", "(style, mask)")
        self.background: Any = background


# What a description becomes once its files are read: every picture is a Source and every mask an array.
Resolved: TypeAlias = Source | Blend | Palette | Regions


def sources_of(style: Resolved) -> list[Source]:
    if isinstance(style, Source):
        return [style]
    parts = [part for part, _ in style.parts] + [getattr(style, "background", None)]
    return [source for part in parts if part is not None for source in sources_of(part)]


def array_digest(array: np.ndarray) -> str:
    return f"{hashlib.sha256(np.ascontiguousarray(array).data).hexdigest()} {array.shape} {array.dtype}"


def _listed(parts: Any, owner: str) -> list[Any]:
    listed = list(parts) if isinstance(parts, Iterable) and not isinstance(parts, str | np.ndarray) else []
    if not listed:
        raise StyleError(f"{owner} takes a list with at least one style in it.")
    return listed


def _pairs(parts: Any, owner: str, form: str) -> list[tuple[Any, Any]]:
    listed = _listed(parts, owner)
    if not all(isinstance(part, tuple | list) and len(part) == 2 for part in listed):
        raise StyleError(f"{owner} takes a list of {form} pairs.")
    return [(style, detail) for style, detail in listed]


def _entries(entries: Any) -> list[int] | None:
    if entries is None:
        return None
    listed = list(entries) if isinstance(entries, Iterable) else []
    if not listed or not all(map(_is_index, listed)):
        raise StyleError(f"Palette entries are a list of whole numbers from 0 up, not {entries!r}.")
    return [int(entry) for entry in listed]


def _is_index(value: Any) -> bool:
    return isinstance(value, Integral) and int(value) >= 0
