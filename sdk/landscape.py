"""A drawn landscape, so that the demo has something to paint without anybody's photo."""

import numpy as np
from PIL import Image, ImageDraw

HORIZON = 0.64  # as a share of the height
# From far to near: height, and the colours in shade and in the sun.
RANGES = (
    (0.44, (84, 98, 150), (255, 236, 222)),
    (0.27, (44, 62, 104), (186, 160, 150)),
    (0.13, (22, 56, 50), (140, 164, 70)),
)


def draw_landscape(height: int, width: int, seed: int = 3) -> np.ndarray:
    """Mountains and pines over a lake with boats, as BGR uint8."""
    random = np.random.default_rng(seed)
    shore = round(HORIZON * height)
    land = _sky(shore, width, random)
    for rise, shade, sun in RANGES:
        _add_range(land, rise * height, np.array(shade), np.array(sun), random)
    image = Image.fromarray(land.clip(0, 255).astype(np.uint8))
    _add_village(ImageDraw.Draw(image), shore, width, random)
    land = np.asarray(image)

    rows, columns = np.mgrid[: height - shore, :width]
    ripple = _noise(height - shore, width, 10, random, stretch=12)
    mirrored = land[
        (shore - 1 - 1.5 * rows + ripple * (2 + 0.12 * rows)).clip(0, shore - 1).astype(int),
        (columns + ripple * 0.06 * rows).clip(0, width - 1).astype(int),
    ]
    water = 0.62 * mirrored + (14, 40, 72) + 7 * ripple[..., None]
    image = Image.fromarray(np.vstack([land, water.clip(0, 255).astype(np.uint8)]))
    pen = ImageDraw.Draw(image)
    for across, down, size in ((0.3, 0.9, 0.36), (0.56, 0.75, 0.16), (0.8, 0.82, 0.24)):
        _add_boat(pen, across * width, down * height, size * height)
    return np.ascontiguousarray(np.asarray(image)[..., ::-1])


def _noise(height: int, width: int, cell: float, random: np.random.Generator, stretch: float = 1) -> np.ndarray:
    """Fractal noise with a deviation of about 1, whose largest features are `cell` pixels high."""
    total, weight = np.zeros((height, width), np.float32), 1.0
    while cell > 1.5:
        coarse = random.standard_normal((int(height / cell) + 2, int(width / cell / stretch) + 2), np.float32)
        total += weight * np.asarray(Image.fromarray(coarse).resize((width, height), Image.Resampling.BICUBIC))
        cell, weight = cell / 2, weight * 0.55
    return total


def _sky(height: int, width: int, random: np.random.Generator) -> np.ndarray:
    rows, columns = np.mgrid[:height, :width] / height
    sky = (40, 100, 200) + rows[..., None] * (190, 110, 10)
    distance = np.hypot(rows - 0.24, columns - 0.72 * width / height)
    sky += ((0.1 - distance) * 200).clip(0, 1)[..., None] * 255 + np.exp(-5 * distance)[..., None] * (150, 90, -10)
    density = _noise(height, width, height / 4, random, stretch=2.5)
    lit = 226 + 60 * (density - np.vstack([density[:5], density[:-5]])).clip(-1, 0.5)
    cover = (1.6 * (density - 0.35)).clip(0, 0.95)[..., None] * (6 * distance[..., None] - 0.5).clip(0, 1)
    blended: np.ndarray = sky.clip(0, 255) * (1 - cover) + cover * lit[..., None] * (1.03, 1, 1.02)
    return blended


def _add_range(land: np.ndarray, rise: float, shade: np.ndarray, sun: np.ndarray, random: np.random.Generator) -> None:
    height, width = land.shape[:2]
    ridge = height - rise * (1 - 0.4 * np.abs(_noise(1, width, height / 4, random, stretch=3.5)[0]))
    depth = np.arange(height)[:, None] - ridge
    relief = np.abs(_noise(height, width, rise / 1.5, random))
    light = (0.55 + 0.03 * rise * np.gradient(relief, axis=1) - 0.4 * depth / rise).clip(0, 1)[..., None]
    land += depth.clip(0, 1)[..., None] * (shade + light * (sun - shade) - land)


def _add_village(pen: ImageDraw.ImageDraw, shore: int, width: int, random: np.random.Generator) -> None:
    for x in random.uniform(0, width, width // 14):
        tall = shore * random.uniform(0.05, 0.12) * (1 + 5 * (x / width - 0.5) ** 2)
        green = tuple(random.integers((8, 36, 20), (50, 90, 50)).tolist())
        for tier in np.linspace(0, 0.7, 5):
            half, base = 0.26 * tall * (1 - tier), shore - tier * tall
            pen.polygon([(x - half, base), (x + half, base), (x, base - 0.35 * tall)], green)
    for x in np.linspace(0.38, 0.68, 7) * width:
        side, top = shore * random.uniform(0.035, 0.05), shore * random.uniform(0.92, 0.955)
        pen.rectangle((x - side, top, x + side, shore), tuple(random.integers((215, 170, 120), 256).tolist()))
        pen.polygon([(x - 1.25 * side, top), (x + 1.25 * side, top), (x, top - side)], (176, 52, 34))
        for window in (x - 0.6 * side, x + 0.25 * side):
            pen.rectangle((window, top + 0.25 * side, window + 0.35 * side, top + 0.7 * side), (40, 40, 64))


def _add_boat(pen: ImageDraw.ImageDraw, x: float, y: float, size: float) -> None:
    shapes = (
        ((22, 36, 60), ((-0.3, 0), (0.32, 0), (0.22, 0.08), (-0.2, 0.07))),
        ((130, 44, 26), ((-0.42, -0.1), (0.46, -0.13), (0.32, 0), (-0.32, 0))),
        ((252, 246, 228), ((-0.02, -1), (-0.02, -0.17), (-0.4, -0.17), (-0.27, -0.6))),
        ((240, 120, 40), ((0.02, -0.9), (0.24, -0.56), (0.42, -0.17), (0.02, -0.2))),
        ((40, 26, 20), ((-0.012, -1.04), (0.012, -1.04), (0.012, -0.1), (-0.012, -0.1))),
    )
    for color, corners in shapes:
        pen.polygon([(x + across * size, y + down * size) for across, down in corners], color)
