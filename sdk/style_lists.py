"""Styles to go through in turn, on a sheet or at the webcam's keys."""

import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from runtime.errors import StyleError
from runtime.styles.description import Style
from runtime.styles.storage import preset_names
from sdk.jobs.tasks import MEDIA_SUFFIXES, is_video


def is_style_folder(style: Any) -> bool:
    return isinstance(style, str | os.PathLike) and os.path.isdir(style) and style not in preset_names()  # noqa: PTH112


def listed_styles(styles: Any) -> list[Any]:
    """One style or a list of them, with each folder replaced by its pictures and saved styles."""
    given = styles if isinstance(styles, list | tuple) else [styles]
    return [listed for style in given for listed in (_styles_in(Path(style)) if is_style_folder(style) else [style])]


def style_name(style: Any) -> str:
    style = style.source if isinstance(style, Style) else style
    return Path(style).stem if isinstance(style, str | os.PathLike) else "your style"


def _styles_in(folder: Path) -> Iterable[Path]:
    try:
        files = [path for path in folder.iterdir() if path.is_file() and not path.name.startswith(".")]
    except OSError as error:
        raise StyleError(f"Cannot read {folder}: {error.strerror}. Check its permissions.") from error
    found = [path for path in files if path.suffix.lower() in {*MEDIA_SUFFIXES, ".style"} and not is_video(path)]
    if not found:
        raise StyleError(f"{folder} holds no pictures or .style files. Check the path.")
    # As a file manager sorts them: 2 comes before 10.
    return sorted(found, key=lambda path: re.sub(r"\d+", lambda digits: digits[0].zfill(12), path.name.casefold()))
