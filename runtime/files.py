"""Writing files so that a failure or a kill never leaves one that passes for finished."""

import os
import re
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from runtime.errors import ImpastoError, OutputError

StrPath = str | os.PathLike[str]
_NAME_KEPT = 40  # characters of an output's name in its partial file's
_unfinished: set[Path] = set()


@contextmanager
def atomic_output(path: StrPath, *, inputs: Iterable[StrPath] = ()) -> Iterator[Path]:
    """Yield a hidden `.part` path that becomes `path` if the block succeeds. Refuses to replace any of `inputs`."""
    check_output(path, inputs=inputs)
    with temporary(partial_path(path)) as partial:
        with writing_to(partial, path):
            yield partial
        with write_errors(path):
            partial.replace(partial.with_name(Path(path).name))


@contextmanager
def writing_to(file: Path, target: StrPath) -> Iterator[Path]:
    """Yield `file`, new and empty, and put it on the disk afterwards. Errors speak of `target`."""
    with write_errors(target):
        file.parent.mkdir(parents=True, exist_ok=True)
        file.unlink(missing_ok=True)  # it may be a link
        file.touch()
        yield file
        with file.open("rb+") as written:
            os.fsync(written.fileno())


@contextmanager
def write_errors(target: StrPath) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise OutputError(
            f"Cannot write {target}: {error.strerror or error}. Check the folder's free space and permissions."
        ) from error


def partial_path(target: StrPath) -> Path:
    return Path(target).parent / f".{Path(target).name[:_NAME_KEPT]}.{os.urandom(4).hex()}.part"


@contextmanager
def temporary(path: Path) -> Iterator[Path]:
    """Remove a file or folder after the block, or at `remove_unfinished`."""
    _unfinished.add(path)
    try:
        yield path
    finally:
        _remove(path)


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """A temporary folder in the cache, or in the system's place for them if the cache cannot be written."""
    try:
        cache_folder().mkdir(parents=True, exist_ok=True)
        name = tempfile.mkdtemp(prefix="scratch-", dir=cache_folder().absolute())
    except OSError:
        name = tempfile.mkdtemp(prefix="impasto-")
    with temporary(Path(name)) as folder:
        yield folder


def remove_unfinished() -> None:
    """For a process that is about to end without unwinding."""
    for path in list(_unfinished):
        _remove(path)


def _remove(path: Path) -> None:
    with suppress(OSError):
        shutil.rmtree(path, ignore_errors=True) if path.is_dir() else path.unlink()
    _unfinished.discard(path)


def remove_partials(targets: Iterable[Path]) -> None:
    """Delete what killed writers of `targets` left. Call it only while nothing else may write them."""
    stems = {(target.parent, target.name[:_NAME_KEPT]) for target in targets}
    for folder in {folder for folder, _ in stems}:
        with suppress(OSError):
            for partial in folder.glob(".*.part"):
                match = re.fullmatch(r"\.(.+)\.[0-9a-f]{8}\.part", partial.name)
                if match and (folder, match[1]) in stems:
                    partial.unlink(missing_ok=True)


def check_output(path: StrPath, *, inputs: Iterable[StrPath] = ()) -> None:
    """Refuse a hopeless or destructive output path, so that a long job can fail before it starts."""
    # `new/../a.png` names nothing yet, but is `a.png` as soon as its folder has been made.
    target = Path(os.path.realpath(checked_path(path, OutputError)))
    if not os.path.exists(target):  # noqa: PTH110 - Path.exists raises on names that are too long
        return
    if not target.is_file():
        raise OutputError(f"{path} is a folder or a device. Name a file to write.")
    if any(os.path.exists(source) and target.samefile(source) for source in map(os.path.realpath, inputs)):  # noqa: PTH110
        raise OutputError(f"{path} is also an input, and would be lost. Choose another output name.")


def checked_path(path: StrPath, error: type[ImpastoError]) -> Path:
    """Raise `error` for what no file could be called."""
    with suppress(TypeError, UnicodeError):
        if b"\0" not in os.fsencode(path):
            return Path(path)
    given = repr(path) if isinstance(path, str | os.PathLike) else type(path).__name__
    raise error(f"A path is needed here, not {given}. Name a file or a folder.")


def cache_folder() -> Path:
    """Where plans and prepared encoders are kept: `$IMPASTO_CACHE`, or the user's cache folder."""
    from platformdirs import user_cache_path

    return Path(os.environ.get("IMPASTO_CACHE") or user_cache_path("impasto"))
