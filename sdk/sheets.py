"""Pictures side by side, each under a caption."""

import math
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from runtime.errors import Cancel, Progress, SettingError, StyleError, notice
from runtime.files import StrPath
from runtime.paint.sizes import painting_size
from runtime.pictures.arrays import resized, scaled
from runtime.pictures.pixels import on_white
from runtime.pictures.reading import read_picture
from sdk.media.clips import Span
from sdk.media.opening import first_frame, open_clip
from sdk.media.sequences import named_source
from sdk.style_lists import style_name
from sdk.stylizer import Stylizer

CAPTION_HEIGHT, GAP = 26, 6
CELL_PIXELS, MOST_CELLS = 640 * 420, 200


def contact_sheet(cells: Sequence[tuple[str, np.ndarray]], columns: int) -> np.ndarray:
    """BGR pictures of one size, in rows."""
    height, width = cells[0][1].shape[:2]
    across, down = max(width, 150) + GAP, height + CAPTION_HEIGHT + GAP
    sheet = Image.new("RGB", (columns * across + GAP, -(-len(cells) // columns) * down + GAP), "white")
    pen, font = ImageDraw.Draw(sheet), ImageFont.load_default(16)
    for index, (caption, bgr) in enumerate(cells):
        left, top = GAP + index % columns * across, GAP + index // columns * down
        sheet.paste(Image.fromarray(bgr), (left, top))
        pen.text((left + 2, top + height + 3), caption, "black", font)
    return np.asarray(sheet)


def style_sheet(
    stylizer: Stylizer,
    bgr: np.ndarray,
    styles: Sequence[Any],
    vary: tuple[str, Sequence[Any]] | None = None,
    *,
    progress: Progress = lambda done, total: None,
    cancel: Cancel | None = None,
) -> np.ndarray:
    """A picture, and the same in each style. With `vary`, a setting and its values, each style gets a row."""
    variants = [{vary[0]: value} for value in vary[1]] if vary else [{}]
    if (total := len(styles) * len(variants)) > MOST_CELLS:
        raise SettingError(f"A sheet holds {MOST_CELLS} paintings, and this would be {total}. Give fewer styles.")
    strokes = [stylizer.checked(**variant).get("stroke", stylizer.stroke) for variant in variants]
    size = bgr.shape[:2]
    cell = scaled(size, min(1, (CELL_PIXELS / math.prod(size)) ** 0.5))
    # Painted at the size that a job would paint at, or the marks would look too broad.
    frames = [resized(bgr, max(cell, painting_size(size, stroke))) for stroke in strokes]
    original, cells = ("original", resized(bgr, cell)), list[tuple[str, np.ndarray]]()
    for turn, style in enumerate(styles):
        try:
            settings = stylizer.checked(style=style)
        except StyleError as error:
            if not isinstance(style, Path) or len(styles) == 1:  # a Path came out of a folder
                raise
            notice(f"{style} is left off the sheet. {error}")
            continue
        cells += [original] * bool(vary or not cells)
        for index, (variant, frame) in enumerate(zip(variants, frames, strict=True)):
            progress(turn * len(variants) + index, total)
            painted = stylizer.run(frame, cancel=cancel, **settings, **variant)
            values = (f"{name} {value}".removesuffix(".0") for name, value in variant.items())
            cells.append((", ".join([style_name(style), *values]), resized(painted, cell)))
    if not cells:
        raise StyleError("None of the styles can be read. Check the folder.")
    return contact_sheet(cells, columns=len(variants) + 1 if vary else min(4, len(cells)))


def sample_of(source: StrPath, start: float | None) -> np.ndarray:
    """A picture, or a clip's frame at `start` seconds. By default its middle, since many begin in black."""
    named = named_source(source)
    clip = open_clip(named, Span(start or 0))
    if clip is None:
        if start:
            raise SettingError(f"A start needs a clip, and {source} is one picture.")
        return on_white(read_picture(source)).bgr
    with closing(clip):
        middle = float(clip.frame_count // 2 / clip.rate)
        return on_white(first_frame(clip).picture).bgr if start is not None else sample_of(source, middle)
