"""Painting and measuring every pair, and writing the report."""

import sys
from functools import partial
from pathlib import Path

import msgspec
import torch
from PIL import ImageOps
from skimage.data import data_dir

from runtime.engine.shipped import DEFAULT_ENGINE
from runtime.errors import SettingError
from runtime.files import atomic_output, scratch_folder
from training.encoders import Encoders
from training.evaluate.candidates import Candidate, FolderCandidate, ModelCandidate, make_pairs, read, read_square
from training.evaluate.depth import depth_errors, open_depth
from training.evaluate.judge import Judge
from training.evaluate.look import Look
from training.evaluate.measures import Measures
from training.evaluate.report import PairScores, Report, as_page, as_text, picture_name
from training.evaluate.statistics import summarise
from training.evaluate.steadiness import steadiness
from training.models.autoencoder import Encoder
from training.models.vgg import EncoderKind, Vgg
from training.pictures import Source, find_pictures

SIZES = range(32, 2049)
# The measuring VGG is rescaled on scikit-image's photos, so that a score does not depend on what else was measured.
CALIBRATION = ("astronaut.png", "chelsea.png", "coffee.png", "motorcycle_left.png", "rocket.jpg")


@torch.no_grad()
def evaluate(
    *,
    model: list[str],
    outputs: list[Path],
    content: list[str],
    style: list[str],
    all_pairs: bool,
    presets: bool,
    clips: bool,
    size: int,
    network: EncoderKind,
    encoders: Path,
    depth: str | None,
    output: Path,
) -> str:
    """Writes `report.json` and `index.html` in `output`, and returns the figures as a table."""
    if size not in SIZES:
        raise SettingError(f"--size is {size}. Choose one from {SIZES[0]} to {SIZES[-1]}.")
    for place in [*map(Path, content + style), *outputs]:
        if (output / picture_name(0, 0)).resolve().is_relative_to(place.resolve()):
            raise SettingError(f"The report's pictures would land among those of {place}. Choose another --output.")
    photos, styles = find_pictures(content, "content"), find_pictures(style, "style")
    pairs = make_pairs(photos, styles, all_pairs)
    folders = {f"{folder}/": FolderCandidate(folder, pairs) for folder in outputs}
    depth_of = open_depth(depth)
    rows = []
    with scratch_folder() as scratch:
        models = {name: ModelCandidate(name, presets, scratch) for name in model or [DEFAULT_ENGINE] * (not outputs)}
        candidates: dict[str, Candidate] = {**models, **folders}
        pretrained = Encoders(encoders, [Source(name, Path(data_dir) / name) for name in CALIBRATION])
        measures = Measures(Encoder(network, 5, "average", twice=True, reflect=True))
        look = Look(Judge(), pretrained(Vgg(pretrained(measures.encoder).kind, 4)))
        for row, pair in enumerate(pairs):
            print(f"{row + 1}/{len(pairs)}: {pair.photo.name} in the style {pair.style.name}", file=sys.stderr)
            photo, painting = read_square(pair.photo, size), read(pair.style, 2 * size)
            results = {name: paint(pair, photo) for name, paint in candidates.items()}
            seen = look.targets(photo, painting)
            targets = measures.features(photo), measures.marks(painting, measures.features(painting))
            scores = {name: look(result, seen) | measures(result, *targets) for name, result in results.items()}
            if depth_of:
                photo_depth = depth_of(photo)
                scores = {name: scores[name] | depth_errors(depth_of(x), photo_depth) for name, x in results.items()}
            if clips:
                scores |= {name: scores[name] | steadiness(photo, partial(x.paint, pair)) for name, x in models.items()}
            rows.append(PairScores(pair.photo.name, pair.style.name, scores))
            for column, picture in enumerate([photo, ImageOps.contain(painting, photo.size), *results.values()]):
                target = output / picture_name(row, column)
                with atomic_output(target, inputs=[pair.photo.path, pair.style.path]) as unfinished:
                    picture.save(unfinished, "JPEG", quality=92)

    summaries = summarise([row.scores for row in rows])
    means = {name: {measure: x.mean for measure, x in summary.items()} for name, summary in summaries.items()}
    depth_model = depth_of.name if depth_of else None
    report = Report(size=size, network=network, depth_model=depth_model, means=means, summaries=summaries, pairs=rows)
    files = {"report.json": msgspec.json.format(msgspec.json.encode(report)), "index.html": as_page(report).encode()}
    for name, data in files.items():
        with atomic_output(output / name) as unfinished:
            unfinished.write_bytes(data)
    return f"{as_text(report)}\n{output / 'index.html'}"
