"""Finding training pictures in folders and tar shards, and reading them at random."""

import glob
import io
import tarfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from PIL import Image

from runtime.errors import TrainingError
from runtime.pictures.pixels import on_white, to_pil
from runtime.pictures.reading import READABLE, picture_from_pil

SUFFIXES = {".jpg", ".jpeg", ".png", ".webp", ".bmp", ".tif", ".tiff", ".avif", ".heic", ".heif", ".gif"}


class Source(NamedTuple):
    """A picture file, or a stretch of a tar shard."""

    name: str
    path: Path
    offset: int = 0
    size: int = -1

    def read_bytes(self) -> bytes:
        with self.path.open("rb") as file:
            file.seek(self.offset)
            return file.read(self.size)

    def open(self, least_side: int) -> Image.Image:
        """Upright sRGB. A large JPEG is decoded at a reduced size, no smaller than `least_side`."""
        image = Image.open(io.BytesIO(self.read_bytes()), formats=READABLE)
        image.draft(None, (least_side, least_side))
        return to_pil(on_white(picture_from_pil(image)))


def find_pictures(places: Iterable[str], role: str) -> list[Source]:
    """Every picture in the given files, folders, shards and patterns, in a stable order."""
    sources: list[Source] = []
    for place in places:
        matches = [place] if Path(place).exists() else sorted(glob.glob(place))  # noqa: PTH207 - may be absolute
        files = [
            file for match in map(Path, matches) for file in (sorted(match.rglob("*")) if match.is_dir() else [match])
        ]
        found = [source for file in files if file.is_file() for source in _sources(file)]
        if not found:
            raise TrainingError(f"There are no {role} pictures in {place}. Name a folder of pictures or of tar shards.")
        sources += found
    return sources


def _is_picture(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES and not path.name.startswith(".")


def _sources(file: Path) -> Iterator[Source]:
    if _is_picture(file):
        yield Source(file.stem, file)
    elif file.suffix == ".tar":
        try:
            with tarfile.open(file, "r:") as shard:
                for member in shard:
                    if member.isfile() and _is_picture(Path(member.name)):
                        yield Source(Path(member.name).stem, file, member.offset_data, member.size)
        except (tarfile.TarError, OSError) as error:
            raise TrainingError(f"{file} is not a whole, uncompressed tar file ({error}). Pack it again.") from error
