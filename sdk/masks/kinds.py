"""The three kinds of mask: an array, a name for the people or the rest, and a clip."""

import os
from contextlib import closing
from dataclasses import dataclass, field
from fractions import Fraction
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from runtime.errors import InputError, StyleError, notice
from runtime.styles.description import Regions
from runtime.styles.masks import PEOPLE_MASKS, read_mask
from sdk.media.clips import Span
from sdk.media.opening import ClipSource, open_clip
from sdk.media.sequences import FramePattern, files_named, named_source


@dataclass(frozen=True)
class MovingMask:
    """A file job puts each of its frames in its place. Its repr tells it from other masks."""

    source: ClipSource = field(repr=False)
    versions: tuple[tuple[int, int], ...]  # each file's size and time
    rate: Fraction = field(repr=False)


AnyMask: TypeAlias = np.ndarray | str | MovingMask


def read_any_mask(given: Any) -> AnyMask:
    if isinstance(given, MovingMask) or (isinstance(given, str) and given in PEOPLE_MASKS):
        return given
    if not isinstance(given, str | os.PathLike):
        return _still_mask(given, "The mask")
    try:
        source = named_source(given)
        clip = open_clip(source, Span())
    except InputError as error:
        raise StyleError(f"Cannot use the mask. {error}") from error
    if clip is None:
        return _still_mask(given, f"The mask {given}")
    with closing(clip):
        source = source.absolute() if isinstance(source, FramePattern) else Path(source).absolute()
        versions = tuple((s.st_size, s.st_mtime_ns) for s in map(os.stat, files_named(source)))
        return MovingMask(source, versions, clip.rate)


def _still_mask(given: Any, name: str) -> np.ndarray:
    mask = read_mask(given)
    if not (isinstance(given, np.ndarray) or mask.any()):  # an array may be one frame of many
        notice(f"{name} is all black, so it paints nothing. White is where a style goes.")
    return mask


def masks_of(style: Any, mask: AnyMask | None) -> list[AnyMask]:
    regions = [region for _, region in style.parts] if isinstance(style, Regions) else []
    return [*regions, *([] if mask is None else [mask])]
