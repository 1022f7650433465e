"""`python -m training.pack`: fit pictures and encoder weights into small parts, for a GPU machine with no network.

Copy the parts into one folder there; it then serves as `--content FOLDER/content-*.tar`, `--style FOLDER/style-*.tar`
and `--encoders FOLDER`. Each part holds a random share of the pictures.
"""

import argparse
import io
import random
import shutil
import tarfile
from collections.abc import Iterator
from itertools import zip_longest
from pathlib import Path

from runtime.command import plain_errors
from runtime.errors import ImpastoError, OutputError, needs_extra


def pack(content: list[str], style: list[str], encoders: Path, folder: Path, megabytes: list[float]) -> None:
    from training.encoders import Encoders
    from training.models.vgg import Vgg
    from training.pictures import Source, find_pictures

    photos, paintings = find_pictures(content, "content"), find_pictures(style, "style")
    Encoders(encoders, photos + paintings)(Vgg("slim", 5))

    def shrunk(role: str, sources: list[Source], side: int, quality: int) -> Iterator[tuple[str, str, bytes]]:
        for source in random.Random(0).sample(sources, len(sources)):
            try:
                image, data = source.open(side), io.BytesIO()
            except (OSError, ValueError, ImpastoError):
                continue
            image.thumbnail((max(image.size) * side // min(image.size),) * 2)
            image.save(data, "WEBP", quality=quality, method=2)
            yield role, f"{source.name}.webp", data.getvalue()

    # Paintings keep more: their texture is what the model learns.
    pairs = zip_longest(shrunk("content", photos, 256, 72), shrunk("style", paintings, 320, 84))
    queue = (item for pair in pairs for item in pair if item)
    for number, size in enumerate(megabytes):
        part = folder / f"part{number}"
        if part.exists():
            raise OutputError(f"{part} exists already. Delete it, or choose another folder.")
        part.mkdir(parents=True)
        if number == 0:
            for weights in encoders.glob("*.safetensors"):
                shutil.copy(weights, part)
        room = size * 2**20 - sum(file.stat().st_size for file in part.iterdir())
        with (
            tarfile.open(part / f"content-{number}.tar", "w") as a,
            tarfile.open(part / f"style-{number}.tar", "w") as b,
        ):
            while a.offset + b.offset < room - 2**18 and (item := next(queue, None)):
                role, name, data = item
                member = tarfile.TarInfo(name)
                member.size = len(data)
                (a if role == "content" else b).addfile(member, io.BytesIO(data))
        print(part)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m training.pack", description=__doc__)
    parser.add_argument("--content", nargs="+", required=True, metavar="PATH")
    parser.add_argument("--style", nargs="+", required=True, metavar="PATH")
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="FOLDER")
    parser.add_argument(
        "--megabytes", type=float, nargs="+", default=[40, 40, 40], help="the size of each part, in MiB"
    )
    options = parser.parse_args()
    with plain_errors(), needs_extra("train", "Packing"):
        pack(options.content, options.style, options.output / "encoders", options.output, options.megabytes)


if __name__ == "__main__":
    main()
