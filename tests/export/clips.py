"""A short clip, painted by the SDK and by a file that was written with the same settings."""

import numpy as np

import sdk
from runtime.backends.check import psnr
from runtime.backends.cpu import cpu_session
from tests.painting import photo


def edited_clip(width, height, count=16):
    """A pan, which after a while gets bars, and then fades."""
    scene = photo(height, width + 2 * count, "coffee")
    frames = [scene[:, 2 * index : 2 * index + width].copy() for index in range(count)]
    for index in range(count // 3, count):
        frames[index] = (frames[index] * min(1, 0.82 ** (index - 2 * count // 3))).astype(np.uint8)
        frames[index][: height // 8] = frames[index][-(height // 8) :] = 0
    return frames


def painted_by_the_sdk(engine, frames, *, steady=False, **settings):
    with sdk.Stylizer(engine, device="cpu", threads=1, **settings) as stylizer:
        return list(map(stylizer.stream().run if steady else stylizer.run, frames))


def painted_by_onnxruntime(path, frames):
    session = cpu_session("exported", path.read_bytes(), 1)
    state, painted = [np.zeros(port.shape, np.float32) for port in session.get_inputs()[1:]], []
    for frame in frames:
        result, *state = session.run(None, dict(zip(("frame", "state"), (frame[None], *state), strict=False)))
        painted.append(result[0])
    return painted


def least_psnr(actual, expected):
    return min(psnr(*pair) for pair in zip(actual, expected, strict=True))
