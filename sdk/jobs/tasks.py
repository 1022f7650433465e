"""A folder job's units of work: which file becomes which, and how one is painted wherever it runs."""

import errno
import os
import warnings
from dataclasses import dataclass, field
from pathlib import Path

from runtime.errors import DeviceError, ImpastoError, ImpastoWarning, InputError, SettingError
from runtime.pictures.reading import CAMERA_RAW_SUFFIXES
from sdk.jobs.files import Progress, stylize_file
from sdk.media.picture_writer import PICTURE_FORMATS
from sdk.media.video_formats import VIDEO_FORMATS
from sdk.stylizer import Stylizer

# Kinds that are read but not written, and what they become. Raw files are listed so that they fail aloud.
_CONVERTED = {
    **dict.fromkeys((".jpe", ".jfif", ".jp2", ".hif", *CAMERA_RAW_SUFFIXES), ".jpg"),
    **dict.fromkeys((".apng", ".pbm", ".pgm", ".ppm", ".psd", ".qoi", ".tga"), ".png"),
    **dict.fromkeys((".3gp", ".dv", ".flv", ".m2ts", ".mpeg", ".mpg", ".mts", ".mxf", ".ogv", ".vob", ".wmv"), ".mp4"),
}


@dataclass(frozen=True)
class Task:
    source: Path
    target: Path
    quality: int | None
    start: float
    duration: float | None


@dataclass
class Listing:
    pairs: list[tuple[Path, Path]] = field(default_factory=list)  # source and target
    ignored: list[Path] = field(default_factory=list)
    unreadable: dict[Path, str] = field(default_factory=dict)


def is_video(path: Path) -> bool:
    suffix = path.suffix.lower()
    return _CONVERTED.get(suffix, suffix) in VIDEO_FORMATS


def list_folder(source: Path, target: Path, picture_format: str | None, video_format: str | None) -> Listing:
    """Pair each picture and video under `source` with its place under `target`. Hidden files are passed over."""
    picture_suffix = _suffix(picture_format, list(PICTURE_FORMATS))
    video_suffix = _suffix(video_format, list(VIDEO_FORMATS))
    listing = Listing()

    def unreadable(error: OSError) -> None:
        listing.unreadable[Path(error.filename)] = f"Cannot read {error.filename}: {error.strerror}."

    for folder, subfolders, names in os.walk(source, onerror=unreadable):
        here = Path(folder)
        visible = [here / name for name in sorted(subfolders) if not name.startswith(".")]
        listing.ignored += [path for path in visible if path.is_symlink()]  # a link may lead in a circle
        subfolders[:] = [path.name for path in visible if path.resolve() != target.resolve()]
        taken = {name.casefold() for name in names + subfolders}
        for path in (here / name for name in sorted(names) if not name.startswith(".")):
            suffix = path.suffix.lower()
            if suffix not in PICTURE_FORMATS | VIDEO_FORMATS | _CONVERTED:
                listing.ignored.append(path)
                continue
            wanted = (video_suffix if is_video(path) else picture_suffix) or _CONVERTED.get(suffix, suffix)
            name = path.name if wanted == suffix else _free_name(path.name, wanted, taken)
            listing.pairs.append((path, target / here.relative_to(source) / name))
    return listing


def paint_task(stylizer: Stylizer, task: Task, progress: Progress | None = None) -> str | None:
    """Return why the file failed, or None. Only what would fail every other file too is raised."""
    try:
        stylize_file(
            stylizer,
            task.source,
            task.target,
            quality=task.quality,
            start=task.start,
            duration=task.duration,
            progress=progress,
        )
    except ImpastoError as error:
        if isinstance(error, DeviceError) or getattr(error.__cause__, "errno", 0) in (errno.ENOSPC, errno.EROFS):
            raise
        return str(error) if isinstance(error, InputError) else f"{task.source}: {error}"
    except Exception as error:  # even a fault of ours in one file must not cost the rest of the night's work
        return f"{task.source}: {error!r}"
    return None


def paint_task_remotely(stylizer: Stylizer, task: Task) -> tuple[str | None, list[str]]:
    """As `paint_task`, and the notices, which would be lost in a worker's log."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", ImpastoWarning)
        failure = paint_task(stylizer, task)
    return failure, [str(warning.message) for warning in caught if warning.category is ImpastoWarning]


def _suffix(name: str | None, known: list[str]) -> str | None:
    suffix = name and "." + name.lower().lstrip(".")
    if suffix and suffix not in known:
        raise SettingError(f"Impasto cannot write {name!r} files here. Choose one of {' '.join(known)}.")
    return suffix


def _free_name(name: str, suffix: str, taken: set[str]) -> str:
    """The old extension stays in the name, so `a.jpg` and `a.png` remain two files in any format."""
    name += suffix
    while name.casefold() in taken:
        name += suffix
    taken.add(name.casefold())
    return name
