"""Cutting training pictures, and making styles that collections of oil paintings lack."""

import random
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageEnhance, ImageFilter, ImageOps

from training.config import Crop


def cut(image: Image.Image, crop: Crop, chance: random.Random) -> Image.Image:
    side = min(image.size) * chance.uniform(crop.least, crop.most)
    left, top = chance.uniform(0, image.width - side), chance.uniform(0, image.height - side)
    box = None if crop.squash else (left, top, min(left + side, image.width), min(top + side, image.height))
    method = Image.Resampling.BILINEAR if crop.squash else Image.Resampling.LANCZOS
    image = image.resize((crop.size, crop.size), method, box)
    return ImageOps.mirror(image) if crop.flip and chance.random() < 0.5 else image


def restyle(image: Image.Image, crop: Crop, chance: random.Random) -> Image.Image:
    if crop.isolate and chance.random() < crop.isolate:
        image = _isolate(image, chance)
    if chance.random() < crop.vary:
        image = _recolor(image, chance)
    if chance.random() < crop.redraw:
        image = chance.choice((_sketch, _ink, _comic, _repeat))(image, chance)
    return image


def _isolate(image: Image.Image, chance: random.Random) -> Image.Image:
    """A head before a wall, and a moon in a sky: where a network is tempted to paint halos and diamonds."""
    side, tones = image.width, ImageOps.autocontrast(image.resize((4, 4)))

    def tone() -> Any:
        return tones.getpixel((chance.randrange(4), chance.randrange(4)))

    def oval(least: float, most: float, stretch: float) -> Image.Image:
        mask, (x, y) = Image.new("L", (2 * side,) * 2), chance.choices(range(2 * side), k=2)
        radius = chance.uniform(least, most) * side
        ImageDraw.Draw(mask).ellipse((x - radius, y - stretch * radius, x + radius, y + stretch * radius), 255)
        return mask.reduce(2)

    top = tone()
    slope = Image.linear_gradient("L").resize(image.size)
    plain = ImageOps.colorize(slope, top, tuple((2 * a + b) // 3 for a, b in zip(top, tone(), strict=True)))
    for _ in range(chance.randint(1, 2)):
        plain.paste(tone(), mask=oval(0.06, 0.3, 1))
    for _ in range(chance.randint(1, 3)):
        plain.paste(image, mask=oval(0.4, 0.8, 1.25))
    return plain


def _recolor(image: Image.Image, chance: random.Random) -> Image.Image:
    if chance.random() < 0.3:
        image = Image.merge("RGB", chance.sample(image.split(), 3))
    image = ImageEnhance.Color(image).enhance(chance.uniform(0.8, 1.8))
    image = ImageEnhance.Brightness(image).enhance(chance.uniform(0.9, 1.25))
    image = ImageEnhance.Contrast(image).enhance(chance.uniform(0.9, 1.4))
    return ImageEnhance.Sharpness(image).enhance(chance.uniform(1.0, 1.8))


def _lines(image: Image.Image, radius: float, gain: float) -> np.ndarray:
    """0 on dark lines, 1 elsewhere."""
    grey = image.convert("L")
    near, far = (np.asarray(grey.filter(ImageFilter.GaussianBlur(r)), np.float32) for r in (radius, 2 + 2 * radius))
    return np.clip(1 - (far - near - 2) * gain / 255, 0, 1)


def _on_paper(lightness: np.ndarray, chance: random.Random) -> Image.Image:
    paper = chance.randint(225, 255)
    ink = (chance.randint(0, 50), chance.randint(0, 30), chance.randint(0, 50))
    grey = Image.fromarray((255 * lightness).astype(np.uint8))
    return ImageOps.colorize(grey, ink, (paper, paper - chance.randint(0, 8), paper - chance.randint(0, 30)))


def _sketch(image: Image.Image, chance: random.Random) -> Image.Image:
    return _on_paper(_lines(image, chance.uniform(0, 0.7), chance.uniform(3, 8)), chance)


def _ink(image: Image.Image, chance: random.Random) -> Image.Image:
    grey = np.asarray(image.convert("L").filter(ImageFilter.GaussianBlur(chance.uniform(0.5, 1.5))), np.float32)
    wash = np.clip((grey - np.quantile(grey[::4, ::4], chance.uniform(0.05, 0.3))) / chance.uniform(4, 30) + 0.5, 0, 1)
    return _on_paper(wash * _lines(image, 1.0, 20), chance)


def _comic(image: Image.Image, chance: random.Random) -> Image.Image:
    smooth = ImageEnhance.Color(image.filter(ImageFilter.GaussianBlur(3))).enhance(1.7)
    planes = ImageOps.autocontrast(smooth, 1).quantize(chance.randint(4, 9), Image.Quantize.FASTOCTREE).convert("RGB")
    soft = np.asarray(planes.filter(ImageFilter.GaussianBlur(0.6)))
    return Image.fromarray((soft * _lines(image, chance.uniform(1, 2), 40)[..., None]).astype(np.uint8))


def _repeat(image: Image.Image, chance: random.Random) -> Image.Image:
    side = chance.randint(image.width // 8, image.width // 3)
    motif = np.asarray(image.resize((side, side), Image.Resampling.LANCZOS, (0, 0, 2 * side, 2 * side)))
    rest = (0, image.width - side)
    return Image.fromarray(np.pad(motif, (rest, rest, (0, 0)), "symmetric"))
