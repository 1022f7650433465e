"""`python -m export.presets`: the presets' style files, each tuned to its painting with the network held still."""

import argparse
import sys
import tomllib
from dataclasses import replace
from pathlib import Path

import msgspec
import numpy as np

from runtime.command import plain_errors
from runtime.engine.shipped import load_engine
from runtime.errors import StyleError, needs_extra
from runtime.files import scratch_folder
from runtime.pictures.arrays import LUMA, resized, scaled
from runtime.pictures.reading import read_picture
from runtime.styles import Source, StyleEncoder, make_preset
from runtime.styles.encoder import at_ground_scale
from runtime.styles.ground import make_ground
from runtime.styles.reading import resolve
from runtime.styles.storage import PRESETS, load_style

Box = tuple[float, float, float, float]
MAX_BYTES, _QUALITIES = 450_000, range(88, 40, -4)


class Preset(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """An entry of presets.toml."""

    work: str = ""
    part: Box = (0, 0, 1, 1)
    ground: Box | None = None
    zoom: float = 1.0
    texture: float = 1.0
    content: float = 0.6
    tones: float = 0.1
    contrast: float = 1.0


def make_presets(
    checkpoint: str,
    paintings: Path,
    engines: list[str],
    content: list[str],
    swatches: Path | None,
    steps: int,
    folder: Path,
) -> list[Path]:
    """A preset holds a code for each engine, a ground, and a swatch from which other weights take the style.

    The first engine has the checkpoint's weights. Its code starts from the preset in `folder`, if that has one for
    them, and otherwise from the painting and what the checkpoint has learned of it. That preset's other codes stay
    as they are, so that released engines go on painting as they did.
    """
    with needs_extra("train", "Making presets"):
        from training.checkpoint import load_checkpoint, model_of
        from training.config import load_config
        from training.pictures import find_pictures
        from training.tuning import Tuner

    listed = msgspec.convert(tomllib.loads((PRESETS / "presets.toml").read_text("utf-8")), dict[str, Preset])
    additions, photos = load_checkpoint(checkpoint).extras, find_pictures(content, "content")
    encoders = {engine.manifest.weights_id: StyleEncoder(engine) for engine in map(load_engine, engines)}
    model, tuned_id, written = model_of(load_engine(engines[0])).requires_grad_(False), next(iter(encoders)), []
    with scratch_folder() as scratch:
        for path in sorted(paintings.iterdir()):
            print(f"Tuning {path.stem}.", file=sys.stderr)
            preset, target = listed.get(path.stem, Preset()), folder / f"{path.stem}.style"
            painting = _with_contrast(at_ground_scale(read_picture(path).bgr), preset.contrast)
            part = _cut(painting, preset.part)
            codes = {weights: encoder.encode(part) for weights, encoder in encoders.items()}
            if (addition := additions.get(f"preset.{path.stem}")) is not None:
                codes[tuned_id] = model.with_addition(codes[tuned_id], addition.float().numpy())  # type: ignore[operator]
            ground = make_ground(part)
            if preset.ground:
                pattern = _cut(painting, preset.ground)
                ground = make_ground(resized(pattern, scaled(pattern.shape[:2], preset.zoom)), amount=1.0)
            earlier = load_style(target) if target.exists() else None
            if isinstance(earlier, Source):
                ground = (tuned_id in earlier.codes and earlier.ground) or ground
                codes |= earlier.codes
            swatch = resolve(next(swatches.glob(f"{path.stem}.*"), "")) if swatches else earlier
            if not isinstance(swatch, Source):
                raise StyleError(f"There is no swatch for {path.stem}. Name a folder that has one, with --swatches.")
            ground = replace(ground, amount=preset.texture)
            if steps:
                config = load_config(
                    "tune", [("steps", steps), ("losses.content", preset.content), ("losses.tones", preset.tones)]
                )
                tuner = Tuner(config, model, part, codes[tuned_id], ground, photos, scratch)  # type: ignore[arg-type]
                list(tuner.steps(photos))
                codes[tuned_id], ground = tuner.style()
            # Rounded to fp16, they compress to half the size.
            codes = {key: {n: x.astype("f2").astype("f4") for n, x in code.items()} for key, code in codes.items()}
            # The largest part does with 8 bits, and loses a third again.
            codes[tuned_id]["mixers"] = ((codes[tuned_id]["mixers"].view("u4") + 0x8000) & 0xFFFF0000).view("f4")
            for quality in _QUALITIES:
                if make_preset(target, swatch.picture, codes, ground, quality).stat().st_size < MAX_BYTES:
                    break
            written.append(target)
    return written


def _cut(picture: np.ndarray, box: Box) -> np.ndarray:
    left, top, right, bottom = np.multiply(box, picture.shape[1::-1] * 2).round().astype(int)
    return np.ascontiguousarray(picture[top:bottom, left:right])


def _with_contrast(picture: np.ndarray, factor: float) -> np.ndarray:
    brightness = (picture @ LUMA)[..., None]
    return (picture + (brightness - brightness.mean()) * (factor - 1)).round().clip(0, 255).astype(np.uint8)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m export.presets", description=__doc__)
    parser.add_argument("checkpoint", help="a live run that was trained with --presets, or live")
    parser.add_argument("paintings", type=Path, help="a folder of paintings, named after their presets")
    parser.add_argument("--content", nargs="+", required=True, metavar="PATH", help="photos: folders or tar shards")
    parser.add_argument("--engines", nargs="+", default=["live", "tfpac"], help="the checkpoint's engine comes first")
    parser.add_argument("--swatches", type=Path, metavar="FOLDER", help="named likewise; default: the present ones")
    parser.add_argument("--steps", type=int, default=1200, help="of tuning, for each preset")
    parser.add_argument("-o", "--output", dest="folder", type=Path, required=True, metavar="FOLDER")
    with plain_errors():
        print(*make_presets(**vars(parser.parse_args())), sep="\n")


if __name__ == "__main__":
    main()
