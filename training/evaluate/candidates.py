"""The pairs to paint, and what paints them: a model, or a folder of finished results."""

import re
import subprocess
import sys
from collections import Counter
from collections.abc import Callable
from itertools import cycle, product
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp
from typing import NamedTuple

from PIL import Image, ImageOps

from runtime.engine.shipped import is_engine
from runtime.errors import InputError, SettingError
from runtime.pictures.reading import decoding
from training.pictures import Source, find_pictures


class Pair(NamedTuple):
    photo: Source
    style: Source


Candidate = Callable[[Pair, Image.Image], Image.Image]  # given the pair and its cropped photo


def make_pairs(photos: list[Source], styles: list[Source], every: bool) -> list[Pair]:
    return [Pair(*pair) for pair in (product(photos, styles) if every else zip(photos, cycle(styles)))]


def read(source: Source, least_side: int) -> Image.Image:
    with decoding(source.path):
        return source.open(least_side)


def read_square(source: Source, side: int) -> Image.Image:
    return ImageOps.fit(read(source, 2 * side), (side, side), Image.Resampling.LANCZOS)


class ModelCandidate:
    """Paints by the `impasto` command, so that the scores are of what users get.

    `description` is an engine or a checkpoint, and then perhaps `:alpha=X`, `:texture=X`, `:boldness=X` or `:entry=N`.
    With `presets`, a style stands for the preset of its name.
    """

    def __init__(self, description: str, presets: bool, scratch: Path) -> None:
        match = re.fullmatch(r"(.*?)(?::(alpha|texture|boldness|entry)=([\d.]+))?", description, re.DOTALL)
        assert match
        self._description, self._presets, self._scratch = description, presets, scratch
        engine, option, value = match.groups()
        if Path(engine).exists() and not is_engine(engine):
            checkpoint, engine = engine, str(Path(mkdtemp(dir=scratch), "model.engine"))
            self._run("export.build_engine", Path(checkpoint).resolve(), "--backend", "onnxruntime", "-o", engine)
        self._options = [f"--engine={engine}", *([f"--{option.replace('entry', 'entries')}={value}"] if option else [])]

    def __call__(self, pair: Pair, photo: Image.Image) -> Image.Image:
        return self.paint(pair, [photo], as_clip=False)[0]

    def paint(self, pair: Pair, frames: list[Image.Image], as_clip: bool) -> list[Image.Image]:
        with TemporaryDirectory(dir=self._scratch) as name:
            given, painted, style = (Path(name, part) for part in ("in", "out", "style"))
            given.mkdir()
            style.write_bytes(pair.style.read_bytes())
            for index, frame in enumerate(frames):
                frame.save(given / f"{index}.bmp")
            pattern, chosen = "%d.bmp" if as_clip else "", pair.style.name if self._presets else style
            self._run("sdk", "stylize", given / pattern, f"--style={chosen}", *self._options, "-o", painted / pattern)
            return [read(Source("", painted / f"{index}.bmp"), 1) for index in range(len(frames))]

    def _run(self, *command: object) -> None:
        done = subprocess.run([sys.executable, "-m", *map(str, command)], capture_output=True, text=True, check=False)
        if done.returncode:
            raise SettingError(f"Cannot paint with {self._description}. {done.stderr.strip()}")


class FolderCandidate:
    def __init__(self, folder: Path, pairs: list[Pair]) -> None:
        results = {source.name: source for source in find_pictures([str(folder)], "painted")}
        uses = Counter(pair.photo.name for pair in pairs)
        self.results = {}
        for pair in pairs:
            photo, style = pair.photo.name, pair.style.name
            names = [f"{photo}_{style}", f"{photo}_stylized_{style}", *[photo] * (uses[photo] == 1)]
            if not (found := [results[name] for name in names if name in results]):
                raise InputError(f"{folder} has no result for {photo} in the style {style}. Name it {names[0]}.png.")
            self.results[pair] = found[0]

    def __call__(self, pair: Pair, photo: Image.Image) -> Image.Image:
        return read_square(self.results[pair], photo.width)
