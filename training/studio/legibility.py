"""A small head on relu4_1 that finds what must stay legible: eyes and mouths, and lettering.

`python -m training.studio.legibility PICTURES... --labels LABELS.json --fonts FOLDER` trains it. For the name of each
picture to use, LABELS.json holds what any two detectors found, each thing with a `score`: `faces`, with a `box` (left,
top, right, bottom) and `points` (the eyes, the nose and the mouth's corners), and `words`, with their `corners`.
"""

import argparse
import json
import random
import string
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image, ImageDraw, ImageFilter, ImageFont, ImageOps
from safetensors.torch import save_file
from torch import Tensor, nn

from runtime.downloads import fetch
from runtime.vgg_layers import VGG, WIDTHS, thin_layers
from training.pictures import Source, find_pictures
from training.studio.network import Network

WEIGHTS = Path(__file__).with_suffix(".safetensors")
_SIDE, _CELL, _WIDTH = 192, 8, 32
_SURE = 0.95  # a thing with a lower score is neither taught nor denied
_UNKNOWN = 128


class Legibility(nn.Sequential):
    """[B, 512, h, w] to the logits of faces and of lettering, [B, 2, h, w]."""

    def __init__(self) -> None:
        layers: list[nn.Module] = [nn.Conv2d(WIDTHS[-1], _WIDTH, 1)]
        for reach in (1, 2):
            layers += [nn.ReLU(), nn.Conv2d(_WIDTH, _WIDTH, 3, padding=reach, dilation=reach)]
        super().__init__(*layers, nn.ReLU(), nn.Conv2d(_WIDTH, 2, 1))

    def forward(self, input: Tensor) -> Tensor:
        return super().forward(input.sqrt())


def _example(source: Source, faces: list[Any], words: list[Any], fonts: list[Path]) -> tuple[Image.Image, np.ndarray]:
    picture = source.open(4096)
    face_map, letter_map = Image.new("L", picture.size), Image.new("L", picture.size)
    for face in sorted(faces, key=lambda face: face["score"]):
        width = face["box"][2] - face["box"][0]
        if face["score"] <= _SURE or width < 60:  # a large face's cheeks and brow may be painted freely
            ImageDraw.Draw(face_map).ellipse(face["box"], _UNKNOWN)
        for point in face["points"] if face["score"] > _SURE else []:
            ImageDraw.Draw(face_map).circle(point, 4 + 0.12 * width, 255)
    for word in words:
        ImageDraw.Draw(letter_map).polygon([*map(tuple, word["corners"])], 255 if word["score"] > _SURE else _UNKNOWN)
    if random.random() < 0.3:
        _write_on(picture, letter_map, random.choice(fonts))
    side = min(picture.size) * random.uniform(0.45, 1)
    things = [face["points"][2] for face in faces] + [np.mean(word["corners"], axis=0) for word in words]
    centre = random.choice(things) if things else [random.uniform(0, length) for length in picture.size]
    left, top = (
        min(max(at - side * random.uniform(0.2, 0.8), 0), length - side - 1e-3)
        for at, length in zip(centre, picture.size, strict=True)
    )
    turn, mirror = random.gauss(0, 14), random.random() < 0.3

    def cut(image: Image.Image) -> Image.Image:
        image = image.resize((_SIDE, _SIDE), box=(left, top, left + side, top + side))
        return (ImageOps.mirror(image) if mirror else image).rotate(turn, Image.Resampling.BICUBIC)

    maps = [np.array(cut(image))[_CELL // 2 :: _CELL, _CELL // 2 :: _CELL] for image in (face_map, letter_map)]
    return cut(picture.convert("L").convert("RGB") if random.random() < 0.1 else picture), np.stack(maps)


def _write_on(picture: Image.Image, letter_map: Image.Image, font_file: Path) -> None:
    ideographs = [chr(code) for code in range(0x4E00, 0x9FA0)]
    signs = random.choice([string.ascii_uppercase, string.ascii_lowercase, string.ascii_letters + string.digits])
    word = "".join(random.choices(ideographs if "Fallback" in font_file.name else signs, k=random.randint(3, 9)))
    text = "\n".join(word[line:] + word[:line] for line in range(random.choice((1, 1, 2, 3))))
    font = ImageFont.truetype(font_file, round(8 * 4.5 ** random.random()))
    place = (random.randrange(picture.width - 40), random.randrange(picture.height - 20))
    ink = Image.new("L", picture.size)
    ImageDraw.Draw(ink).text(place, text, random.randint(150, 255), font)
    if not (box := ink.getbbox()):
        return
    ground = np.array(picture.crop(box)).mean((0, 1))
    color = (
        ground * random.uniform(0.1, 0.6)
        + (0 if ground.mean() > 100 else 150)
        + np.array(random.choices(range(30), k=3))
    )
    picture.paste(tuple(color.astype(int)), mask=ink.filter(ImageFilter.GaussianBlur(random.uniform(0.4, 0.9))))
    ImageDraw.Draw(letter_map).rectangle((box[0] - 2, box[1] - 2, box[2] + 2, box[3] + 2), 255)


def train(sources: list[Source], found: dict[str, Any], fonts: list[Path], count: int, steps: int) -> Legibility:
    random.seed(0)
    torch.manual_seed(0)
    network, head = Network(thin_layers(fetch(VGG))), Legibility()
    sources = [source for source in sources if source.name in found]
    features, labels = [], []
    sure = [[any(x["score"] > _SURE for x in things) for things in found[source.name].values()] for source in sources]
    for source in random.choices(sources, [1 + 2 * sum(kinds) for kinds in sure], k=count):
        picture, maps = _example(source, **found[source.name], fonts=fonts)
        planes = torch.tensor(np.array(picture)).flip(2).permute(2, 0, 1)[None] / 255
        features.append(network(planes)[0][-1][0].half())
        labels.append(torch.tensor(maps))
    optimiser = torch.optim.AdamW(head.parameters(), weight_decay=0.1)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 3e-3, total_steps=steps)
    for _ in range(steps):
        batch = random.sample(range(count), min(12, count))
        wanted = torch.stack([labels[index] for index in batch])
        logits = head(F.dropout2d(torch.stack([features[index] for index in batch]).float(), 0.1))
        weights = (wanted < 32) + 3.0 * (wanted > 224)
        optimiser.zero_grad()
        F.binary_cross_entropy_with_logits(logits, (wanted > 224).float(), weights).backward()
        optimiser.step()
        schedule.step()
    return head


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pictures", nargs="+")
    parser.add_argument("--labels", type=Path, required=True)
    parser.add_argument("--fonts", type=Path, required=True)
    options = parser.parse_args()
    sources, fonts = find_pictures(options.pictures, "training"), sorted(options.fonts.rglob("*.[ot]tf"))
    head = train(sources, json.loads(options.labels.read_text()), fonts, count=4000, steps=4000)
    save_file({name: weights.half() for name, weights in head.state_dict().items()}, WEIGHTS)


if __name__ == "__main__":
    main()
