"""The record, kept in an output folder, of what each file there was made from."""

import hashlib
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import filelock
import msgspec

from runtime.errors import OutputError
from runtime.files import atomic_output, remove_partials, write_errors

LEDGER_NAME = ".impasto-done.jsonl"
_FORMAT_VERSION = 2
_ENTRIES_KEPT = 3  # for each name: a kill can leave any of the last few files standing


class _Entry(msgspec.Struct):
    version: int
    target: str  # a URI, which can spell any file name, less the folder's own
    recipe: str
    # Version 1 did not know its files. It stands for one that is no newer than the ledger was when first read.
    modified: int = 0
    size: int = 0
    sha256: str = ""


class Ledger:
    """One line a file, written just before the file gets its name: a kill never makes a job's output a stranger's."""

    def __init__(self, folder: Path) -> None:
        self._path = folder / LEDGER_NAME
        self._prefix = folder.absolute().as_uri()
        self._entries: defaultdict[str, list[_Entry]] = defaultdict(list)
        for line in self._path.read_bytes().splitlines() if self._path.exists() else ():
            with suppress(ValueError, msgspec.DecodeError):  # a line cut by a kill, whose file never got its name
                entry = msgspec.json.decode(line, type=_Entry)
                entry.modified = entry.modified or self._path.stat().st_mtime_ns
                self._entries[entry.target].append(entry)

    def recipe_of(self, target: Path) -> str | None:
        """None if the file is missing, or is not as a job wrote it."""
        with suppress(OSError):
            status, entries = target.stat(), self._entries.get(self._key(target), [])[::-1]
            alike = [entry for entry in entries if entry.size == status.st_size]
            found = next((entry for entry in alike if entry.modified == status.st_mtime_ns), None)
            if alike and not found:  # a copy of a folder has new times
                digest = _sha256(target)
                found = next((entry for entry in alike if entry.sha256 == digest), None)
            old = (entry for entry in entries if entry.version == 1 and status.st_mtime_ns <= entry.modified)
            if status.st_size and (found := found or next(old, None)):
                found.modified = status.st_mtime_ns
                self._entries[self._key(target)] = [found]  # the others are of files that are gone
                return found.recipe
        return None

    def is_foreign(self, target: Path) -> bool:
        """Whether writing `target` would replace something that no job wrote."""
        with suppress(OSError):
            return os.lstat(target).st_size > 0 and self.recipe_of(target) is None
        return False

    def rewrite(self) -> None:
        """Drop old and broken lines."""
        with atomic_output(self._path) as partial:
            kept = (entry for entries in self._entries.values() for entry in entries[-_ENTRIES_KEPT:])
            partial.write_bytes(b"".join(map(_line, kept)))

    def publish(self, painted: Path, target: Path, recipe: str) -> None:
        with write_errors(target):
            status = painted.stat()
            facts = status.st_mtime_ns, status.st_size, _sha256(painted)
            with self._path.open("ab") as file:
                file.write(_line(_Entry(_FORMAT_VERSION, self._key(target), recipe, *facts)))
            painted.replace(target)

    def _key(self, target: Path) -> str:
        return target.absolute().as_uri().removeprefix(self._prefix)


@contextmanager
def open_ledger(folder: Path, targets: Iterable[Path] = ()) -> Iterator[Ledger]:
    """Hold `folder` for one job. What a killed job or worker left of `targets` is removed at the end."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(folder / ".impasto.lock", blocking=False):
            try:
                yield Ledger(folder)
            finally:
                remove_partials([folder / LEDGER_NAME, *targets])
    except filelock.Timeout:
        raise OutputError(f"Another job is writing to {folder}. Wait for it, or choose another folder.") from None
    except OSError as error:
        raise OutputError(
            f"Cannot write to the folder {folder}: {error.strerror}. Check its name, free space and permissions."
        ) from error


def file_version(path: Path) -> tuple[int, int] | None:
    with suppress(OSError):  # painting it will say what is wrong
        status = path.stat()
        return status.st_size, status.st_mtime_ns
    return None


def _line(entry: _Entry) -> bytes:
    return msgspec.json.encode(entry) + b"\n"


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
