"""Frame sequences for tests."""

import numpy as np
from PIL import Image
from skimage import data


def write_pan(folder, count=8, first=1, alpha=False, size=(64, 48)):
    """A noisy pan over a photo, so that a stream's history shows in every frame."""
    folder.mkdir(parents=True, exist_ok=True)
    scene, noise = data.cat()[::3, ::3], np.random.default_rng(0)
    for index in range(count):
        part = scene[: size[1], index : index + size[0]]
        rgb = (part + noise.normal(0, 2, part.shape)).clip(0, 255).astype(np.uint8)
        ramp = np.broadcast_to(np.linspace(1, 255, size[0]).astype(np.uint8), rgb.shape[:2])
        Image.fromarray(np.dstack([rgb, ramp]) if alpha else rgb).save(folder / f"{first + index:04}.png")
    return folder / "%04d.png"


def read_frames(folder):
    return np.array([np.asarray(Image.open(path)) for path in sorted(folder.glob("[0-9]*"))])
