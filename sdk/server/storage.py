"""Users' files while the server holds them. On disk they have our names, and in messages their own."""

import re
import secrets
import shutil
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Generic, TypeVar

from fastapi import UploadFile
from filelock import FileLock

from runtime.errors import ImpastoError
from runtime.files import cache_folder, scratch_folder, write_errors
from sdk.server.limits import BusyError, Limits, NotFoundError

_LOCK = "server.lock"


def name_of(file: UploadFile) -> str:
    name = "".join(filter(str.isprintable, re.split(r"[/\\]", file.filename or "")[-1]))
    return (name if len(name) <= 200 else name[:190] + name[-10:]) or "upload"


@contextmanager
def server_folder() -> Iterator[Path]:
    """A temporary folder. Those of servers that were killed are removed first."""
    for lock in cache_folder().glob(f"scratch-*/{_LOCK}"):
        with suppress(OSError):
            with FileLock(lock, timeout=0):
                pass
            shutil.rmtree(lock.parent)
    with scratch_folder() as folder, FileLock(folder / _LOCK):
        yield folder


@dataclass(eq=False)
class Kept:
    """One file of a user's, in a folder of its own."""

    folder: Path
    name: str
    used: float = field(default_factory=time.monotonic, kw_only=True)

    @property
    def id(self) -> str:
        return self.folder.name

    @property
    def source(self) -> Path:
        """Only by their extension are TGA and camera raw files known."""
        return self.folder / "".join(["source", *re.findall(r"\.[a-zA-Z0-9]{1,4}\Z", self.name)])

    @property
    def is_busy(self) -> bool:
        return False

    def fill(self, file: UploadFile) -> None:
        with write_errors(self.name), self.source.open("wb") as target:
            shutil.copyfileobj(file.file, target, 1 << 20)

    def in_own_words(self, message: str) -> str:
        return message.replace(str(self.source), self.name)

    @contextmanager
    def own_errors(self) -> Iterator[None]:
        try:
            yield
        except ImpastoError as error:
            error.args = (self.in_own_words(str(error)),)
            raise

    def discard(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)


K = TypeVar("K", bound=Kept)


class Shelf(Generic[K]):
    """Things kept under ids that cannot be guessed, until they are deleted or have lain unused for too long."""

    def __init__(self, kind: type[K], root: Path, room: int, limits: Limits) -> None:
        self._kind, self._root, self._room, self._limits = kind, root, room, limits
        self._noun = kind.__name__.lower()
        self._kept: dict[str, K] = {}
        self._lock = threading.Lock()

    @contextmanager
    def adding(self, name: str, size: int, most_busy: int | None = None) -> Iterator[K]:
        """Yield a new one to fill, which stays only if the block succeeds."""
        kept = self._kind(self._root / secrets.token_hex(12), name)
        with self._lock:
            if most_busy is not None and sum(other.is_busy for other in self.all()) >= most_busy:
                raise BusyError(f"{most_busy} {self._noun}s are waiting already. Try again later, or cancel one.")
            if len(self._kept) >= self._room or _bytes_in(self._root) + size > self._limits.stored_bytes:
                raise BusyError(
                    f"The server has no room for another {self._noun}. Delete uploads or jobs that are done."
                )
            self._kept[kept.id] = kept
        try:
            with write_errors(name):
                kept.folder.mkdir(parents=True)
            with kept.own_errors():
                yield kept
        except BaseException:
            self.remove(kept)
            raise

    def all(self) -> list[K]:
        return list(self._kept.values())

    def get(self, key: str) -> K:
        if (kept := self._kept.get(key)) is None:
            raise NotFoundError(
                f"There is no such {self._noun}: it was deleted, or lay unused too long. Send it again."
            )
        kept.used = time.monotonic()
        return kept

    def remove(self, kept: K) -> None:
        self._kept.pop(kept.id, None)
        kept.discard()

    def sweep(self) -> None:
        for kept in self.all():
            if not kept.is_busy and time.monotonic() - kept.used > self._limits.kept_seconds:
                self.remove(kept)


def _bytes_in(root: Path) -> int:
    total = 0
    for folder in root.glob("*"):
        with suppress(OSError):  # it has just gone, or is the lock
            total += sum(file.stat().st_size for file in folder.iterdir())
    return total
