"""`python -m sdk.studio.swatches`: for each painting, a picture by studio that can stand in for it in a preset."""

import argparse
from pathlib import Path

import numpy as np

from runtime.command import plain_errors
from runtime.pictures.arrays import resized, scaled
from runtime.pictures.pixels import Picture
from runtime.pictures.reading import read_picture
from sdk.media.picture_writer import write_picture
from sdk.studio.painting import unframed
from sdk.stylizer import Stylizer

SIDE = 512
_PIECES, _BLUR = 3, 2  # along each side, and the factor by which they are softened
_QUALITY = 88


def paint_swatch(stylizer: Stylizer, painting: np.ndarray) -> np.ndarray:
    """BGR in and out. Its subject is a jumble of the painting's broad forms, so it calls for every kind of mark."""
    return stylizer.run(_jumble(unframed(painting)), style=painting)


def _jumble(painting: np.ndarray) -> np.ndarray:
    side, random = SIDE // _BLUR, np.random.default_rng(0)
    small = resized(painting, scaled(painting.shape[:2], side / min(painting.shape[:2])))[:, ::-1]
    grid = (np.indices((_PIECES, _PIECES)).reshape(2, -1).T + 0.5) / _PIECES
    centres, origins = (grid + random.uniform(-0.1, 0.1, grid.shape)) * side, random.permutation(grid) * small.shape[:2]
    places = np.moveaxis(np.indices((side, side)), 0, 2)
    offsets = (places + side / 60 * np.sin(places[..., ::-1] * 14 / side))[:, :, None] - centres
    distances = np.linalg.norm(offsets, axis=3)
    weights = np.exp(distances.min(2, keepdims=True) - distances)[..., None]
    rows, columns = np.moveaxis((origins + offsets.clip(1 - side, side - 1) + side).round().astype(int), 3, 0)
    pieces = np.pad(small, ((side, side), (side, side), (0, 0)), "symmetric")[rows, columns]
    return resized(((pieces * weights).sum(2) / weights.sum(2)).astype(np.uint8), (SIDE, SIDE))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m sdk.studio.swatches", description=__doc__)
    parser.add_argument("paintings", type=Path, help="a folder of paintings, named after their presets")
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="FOLDER", help="for export.presets")
    options = parser.parse_args()
    with plain_errors(), Stylizer("studio") as stylizer:
        for path in sorted(options.paintings.iterdir()):
            swatch, target = paint_swatch(stylizer, read_picture(path).bgr), options.output / f"{path.stem}.webp"
            write_picture(target, Picture(swatch), quality=_QUALITY, inputs=[path])
            print(target)


if __name__ == "__main__":
    main()
