"""`python -m export.presets`: the presets' style files, from their paintings and a trained `live` checkpoint."""

import argparse
from pathlib import Path

import numpy as np

from runtime.command import plain_errors
from runtime.engine.shipped import load_engine
from runtime.errors import needs_extra
from runtime.pictures.arrays import resized
from runtime.pictures.reading import read_picture
from runtime.styles import StyleEncoder, make_preset

SWATCH_SIDE = 256


def make_presets(checkpoint: Path, paintings: Path, engines: list[str], folder: Path) -> list[Path]:
    """A preset holds a code for each engine. The first is the checkpoint's, and gets its learned addition.

    It also holds a swatch, painted by that model, from which any other weights take the style.
    """
    with needs_extra("train", "Making presets"):
        import torch
        from skimage import data

        from export.graphs import FrameGraph, frame_inputs
        from training.checkpoint import load_checkpoint

    additions, model = load_checkpoint(checkpoint).extras, load_checkpoint(engines[0]).model
    loaded = [load_engine(engine) for engine in engines]
    # Busy photos, so that the swatch has all of a style's marks and few bare patches.
    photos = [data.coffee()[:, 100:500], data.astronaut(), data.cat()[:, 80:380], np.dstack([data.camera()] * 3)]
    quarters = [resized(photo[..., ::-1], (SWATCH_SIDE // 2 + 16,) * 2) for photo in photos]
    canvas = torch.from_numpy(np.vstack([np.hstack(quarters[:2]), np.hstack(quarters[2:])]))[None]
    written = []
    for painting in sorted(paintings.iterdir()):
        picture = read_picture(painting).bgr
        codes = {engine.manifest.weights_id: StyleEncoder(engine).encode(picture) for engine in loaded}
        code = next(iter(codes.values()))
        if (addition := additions.get(f"preset.{painting.stem}")) is not None:
            code["mixers"] = code["mixers"] + addition.float().numpy()
        for arrays in codes.values():  # rounded to fp16, they compress to half the size
            arrays.update({name: array.astype(np.float16).astype(np.float32) for name, array in arrays.items()})
        with torch.no_grad():
            inputs = frame_inputs(model, canvas, {name: torch.tensor(array) for name, array in code.items()})
            swatch = FrameGraph(model)(*inputs)[0][0, 16:-16, 16:-16].contiguous().numpy()
        written.append(make_preset(folder / f"{painting.stem}.style", swatch, codes))
    return written


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m export.presets", description=__doc__)
    parser.add_argument("checkpoint", type=Path, help="a live run that was trained with --presets")
    parser.add_argument("paintings", type=Path, help="the folder that --presets named")
    parser.add_argument("--engines", nargs="+", default=["live", "tfpac"], help="the checkpoint's engine comes first")
    parser.add_argument("-o", "--output", dest="folder", type=Path, required=True, metavar="FOLDER")
    with plain_errors():
        print(*make_presets(**vars(parser.parse_args())), sep="\n")


if __name__ == "__main__":
    main()
