"""The container of engines and saved styles: a zip of a versioned JSON manifest and plain members."""

import os
import zipfile
import zlib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import BinaryIO, TypeVar

import msgspec

from runtime.errors import ImpastoError, gist
from runtime.files import StrPath, atomic_output

MANIFEST = "manifest.json"
MAX_UNPACKED_BYTES = 1 << 30
MAX_MANIFEST_BYTES = 1 << 24
MAX_MEMBERS = 4096


class Versioned(msgspec.Struct, frozen=True, kw_only=True):
    """What every manifest starts with."""

    format: str
    format_version: int


M = TypeVar("M", bound=Versioned)


def name_of(source: StrPath | BinaryIO, kind: str) -> str:
    return os.fspath(source) if isinstance(source, str | os.PathLike) else f"The {kind}'s data"


def read_archive(
    source: StrPath | BinaryIO, schema: type[M], kind: str, version: int, error: type[ImpastoError]
) -> tuple[M, dict[str, bytes]]:
    """Read the manifest and members of an `impasto-<kind>` file, or raise `error`."""
    path = name_of(source, kind)
    try:
        if isinstance(source, str | os.PathLike) and Path(source).is_fifo():  # opening it would wait for a writer
            raise error(f"{path} is a pipe. Save the {kind} to a file first.")
        with zipfile.ZipFile(source) as archive:
            entries = archive.infolist()
            if len(entries) > MAX_MEMBERS or sum(entry.file_size for entry in entries) > MAX_UNPACKED_BYTES:
                raise error(f"{path} unpacks to more than 1 GiB or {MAX_MEMBERS} files, which no {kind} does.")
            # The manifest comes first, so that somebody else's zip is refused without being unpacked.
            text = _read_member(archive, archive.getinfo(MANIFEST), MAX_MANIFEST_BYTES)
            header = msgspec.json.decode(text, type=Versioned)
            if header.format != f"impasto-{kind}":
                raise error(f"{path} is not an Impasto {kind}: it holds {header.format[:40]!r}. Choose another file.")
            if header.format_version > version:
                raise error(
                    f"{path} has {kind} format {header.format_version}, and this Impasto reads up to {version}. "
                    "Upgrade Impasto."
                )
            manifest = msgspec.json.decode(text, type=schema)
            others = [entry for entry in entries if entry.filename != MANIFEST]
            return manifest, {entry.filename: _read_member(archive, entry, MAX_UNPACKED_BYTES) for entry in others}
    except OSError as cause:
        raise error(f"Cannot read the {kind} {path}: {cause.strerror or cause}. Check the path.") from cause
    except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, RuntimeError, ValueError, msgspec.DecodeError) as cause:
        raise error(f"{path} is damaged or is not an Impasto {kind} ({gist(cause)}). Copy or make it again.") from cause


def write_archive(
    path: StrPath, manifest: Versioned, members: Mapping[str, bytes], *, inputs: Iterable[StrPath] = ()
) -> Path:
    """Write atomically. The same content always gives the same bytes."""
    with atomic_output(path, inputs=inputs) as partial, zipfile.ZipFile(partial, "w") as archive:
        for name, data in {MANIFEST: msgspec.json.format(msgspec.json.encode(manifest)), **members}.items():
            entry = zipfile.ZipInfo(name)
            entry.external_attr = 0o644 << 16
            archive.writestr(entry, data, zipfile.ZIP_DEFLATED, compresslevel=6)
    return Path(path)


def _read_member(archive: zipfile.ZipFile, entry: zipfile.ZipInfo, max_bytes: int) -> bytes:
    if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise ValueError("unexpected compression")
    if entry.file_size > max_bytes:
        raise ValueError(f"{entry.filename} is too large")
    with archive.open(entry) as member:
        # A bounded read keeps a member that lies about its size from filling memory. The extra byte reaches the
        # end, where the checksum is tested, even if the size given is 0.
        return member.read(entry.file_size + 1)
