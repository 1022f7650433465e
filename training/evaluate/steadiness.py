"""How much less a model flickers in a clip than when each frame is painted as a still."""

from collections.abc import Callable

import numpy as np
from PIL import Image

FRAMES, SETTLED, STEP, NOISE = 8, 4, 3, 2.5  # of a shot; the first that counts; pixels a frame; levels of 255
Frames = list[Image.Image]


def steadiness(photo: Image.Image, paint: Callable[[Frames, bool], Frames]) -> dict[str, float]:
    """`paint` is told whether its frames are a clip. One shot is still and noisy, and the other pans."""
    scene, random, width = np.asarray(photo), np.random.default_rng(0), photo.width - STEP * FRAMES
    shots = {
        "still": (0, [scene + random.normal(0, NOISE, scene.shape) for _ in range(FRAMES)]),
        "pan": (STEP, [scene[:, STEP * index :][:, :width] for index in range(FRAMES)]),
    }
    scores = {}
    for name, (step, arrays) in shots.items():
        frames = [Image.fromarray(array.round().clip(0, 255).astype(np.uint8)) for array in arrays]
        clip, stills = (np.array(paint(frames, as_clip)[SETTLED:], np.float32) for as_clip in (True, False))
        scores[f"{name}_flicker"] = _flicker(clip, step) / max(_flicker(stills, step), 1e-6)
        if step:
            scores["pan_detail"] = _detail(clip) / max(_detail(stills), 1e-6)
    return scores


def _flicker(frames: np.ndarray, step: int) -> float:
    """The change between frames that are lined up."""
    return float(np.abs(frames[1:, :, : frames.shape[2] - step] - frames[:-1, :, step:]).mean())


def _detail(frames: np.ndarray) -> float:
    return float(np.abs(np.diff(frames, axis=2)).mean())
