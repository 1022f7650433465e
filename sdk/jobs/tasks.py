"""A folder job's units of work: which file becomes which, and how one is painted wherever it runs."""

import errno
import os
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar

from runtime.errors import Cancel, Cancelled, DeviceError, ImpastoError, InputError, Progress, SettingError
from runtime.files import writing_to
from runtime.pictures.reading import CAMERA_RAW_SUFFIXES, check_input
from sdk.jobs.files import paint_file
from sdk.jobs.ledger import LEDGER_NAME, Ledger
from sdk.jobs.options import FileOptions
from sdk.media import containers
from sdk.media.picture_writer import PICTURE_FORMATS
from sdk.media.video_formats import VIDEO_FORMATS
from sdk.stylizer import Stylizer

# These are as often sound, or something else altogether, and count only if they hold a picture.
_DOUBTFUL = (".asf", ".dif", ".mod", ".ogg", ".ogx", ".rm")
# Kinds that are read but not written, and what they become. Raw files are listed so that they fail aloud.
_READ_ONLY = {
    ".jpg": ".hif .j2c .j2k .jfif .jp2 .jpc .jpe .jpf .jpx .jxl .mpo " + " ".join(CAMERA_RAW_SUFFIXES),
    ".png": ".apng .ico .pbm .pgm .pnm .ppm .psb .psd .qoi .tga",
    ".avif": ".avifs",
    ".mp4": ".264 .265 .3g2 .3gp .avc .divx .dv .f4v .flv .h264 .h265 .hevc .ivf .m1v .m2p .m2t .m2ts .m2v .mpe .mpeg "
    ".mpg .mpv .mts .mxf .nut .ogm .ogv .qt .rmvb .tod .vob .wmv .y4m " + " ".join(_DOUBTFUL),
}
_CONVERTED = {suffix: written for written, suffixes in _READ_ONLY.items() for suffix in suffixes.split()}
MEDIA_SUFFIXES = {*PICTURE_FORMATS, *VIDEO_FORMATS, *_CONVERTED}


@dataclass(frozen=True)
class Task:
    source: Path
    target: Path
    partial: Path  # where it is painted. The job gives it its name, once the ledger knows it
    options: FileOptions

    PATHS: ClassVar = ("source", "target", "partial")


@dataclass
class Listing:
    pairs: list[tuple[Path, Path]] = field(default_factory=list)  # source and target
    ignored: list[Path] = field(default_factory=list)
    unreadable: dict[Path, str] = field(default_factory=dict)


def is_video(path: Path) -> bool:
    suffix = path.suffix.lower()
    return _CONVERTED.get(suffix, suffix) in VIDEO_FORMATS


def list_folder(source: Path, target: Path, picture_format: str | None, video_format: str | None) -> Listing:
    """Pair each picture and video under `source` with its place under `target`.

    Hidden files are passed over, and so is what earlier jobs wrote into folders below `source`.
    """
    picture_suffix = _suffix(picture_format, list(PICTURE_FORMATS))
    video_suffix = _suffix(video_format, list(VIDEO_FORMATS))
    listing = Listing()
    ledgers: dict[Path, Ledger] = {}

    def unreadable(error: OSError) -> None:
        listing.unreadable[Path(error.filename)] = f"Cannot read {error.filename}: {error.strerror}."

    for folder, subfolders, names in os.walk(source, onerror=unreadable):
        here = Path(folder)
        visible = [here / name for name in sorted(subfolders) if not name.startswith(".")]
        listing.ignored += [path for path in visible if path.is_symlink()]  # a link may lead in a circle
        subfolders[:] = [path.name for path in visible if path.resolve() != target.resolve()]
        if LEDGER_NAME in names and here != source:
            with suppress(OSError):
                ledgers[here] = Ledger(here)
        above = [ledgers[parent] for parent in (here, *here.parents) if parent in ledgers]
        taken = {name.casefold() for name in names + subfolders}
        for path in (here / name for name in sorted(names) if not name.startswith(".")):
            suffix = path.suffix.lower()
            if not _is_media(path) or any(ledger.recipe_of(path) for ledger in above):
                listing.ignored.append(path)
                continue
            wanted = (video_suffix if is_video(path) else picture_suffix) or _CONVERTED.get(suffix, suffix)
            name = path.name if wanted == suffix else _free_name(path.name, wanted, taken)
            listing.pairs.append((path, target / here.relative_to(source) / name))
    return listing


def paint_task(
    stylizer: Stylizer, task: Task, progress: Progress = lambda done, total: None, cancel: Cancel | None = None
) -> str | None:
    """Return why the file failed, or None. Only what would fail every other file too is raised."""
    try:
        paint_file(
            stylizer,
            task.source,
            task.target,
            task.options,
            lambda name: writing_to(task.partial, name),
            progress,
            cancel,
        )
    except ImpastoError as error:
        full = getattr(error.__cause__, "errno", 0) in (errno.ENOSPC, errno.EDQUOT, errno.EROFS)
        if full or isinstance(error, DeviceError | Cancelled):
            raise
        return str(error) if isinstance(error, InputError) else f"{task.source}: {error}"
    except Exception as error:  # even a fault of ours in one file must not cost the rest of the night's work
        return f"{task.source}: {error!r}"
    return None


def _is_media(path: Path) -> bool:
    if path.suffix.lower() not in _DOUBTFUL:
        return path.suffix.lower() in MEDIA_SUFFIXES
    with suppress(InputError, OSError):
        check_input(path)
        with containers.open_container(path) as container:
            return bool(containers.moving_streams(container))
    return False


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
