"""What is slow to make and safe to lose: plans, timings, compiled kernels and passed checks."""

import hashlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from runtime.errors import OutputError, notice
from runtime.files import atomic_output, cache_folder, remove_partials

FORMAT_VERSION = 1
_CHECKSUM_BYTES = 32


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def path_for(kind: str, *key: object) -> Path:
    return cache_folder() / f"gpu-v{FORMAT_VERSION}" / kind / digest(repr(key).encode())[:40]


def read(path: Path) -> bytes | None:
    """The entry, or None if it is missing or damaged: TensorRT trusts what it is given, and may crash on it."""
    try:
        stored = path.read_bytes()
    except OSError:
        return None
    data = stored[_CHECKSUM_BYTES:]
    return data if hashlib.sha256(data).digest() == stored[:_CHECKSUM_BYTES] else None


def write(path: Path, data: bytes) -> None:
    try:
        with atomic_output(path) as partial:
            partial.write_bytes(hashlib.sha256(data).digest() + data)
    except OutputError:
        notice(f"Cannot write to {cache_folder()}, so every start will be slow. Set IMPASTO_CACHE to another folder.")


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Let one process at a time make an entry. The system drops the lock if its holder is killed."""
    with ExitStack() as stack:
        with suppress(OSError):  # a read-only cache is still worth reading
            path.parent.mkdir(parents=True, exist_ok=True)
            stack.enter_context(FileLock(path.with_suffix(".lock")))
            remove_partials([path])
        yield
