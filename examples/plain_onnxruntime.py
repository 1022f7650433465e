"""Paint with ONNX Runtime alone, from the graphs that `impasto inspect --unpack` writes. Impasto is not imported.

python examples/plain_onnxruntime.py FOLDER PHOTO STYLE OUTPUT.png
"""

import json
import os
import sys
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read as ONNX Runtime is imported

import numpy as np
import onnxruntime as ort
from PIL import Image, ImageOps


def as_batch(picture: Image.Image) -> np.ndarray:
    """uint8 [1, H, W, 3], BGR."""
    return np.array(picture.convert("RGB"))[None, ..., ::-1].copy()


def run(graph: Path, available: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    session = ort.InferenceSession(graph, providers=["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs()]
    inputs = {needed.name: available[needed.name] for needed in session.get_inputs()}
    return dict(zip(names, session.run(names, inputs), strict=True))


folder, photo, style, output = map(Path, sys.argv[1:])
signature = json.loads((folder / "manifest.json").read_text())["signature"]

# Once a style. The draws choose where its palette is sampled.
picture = as_batch(ImageOps.cover(Image.open(style), (signature["style_side"],) * 2))
draws = np.random.default_rng(0).random((1, signature["draws"]), np.float32)
inputs = run(folder / "style.onnx", {"picture": picture, "draws": draws})

# Once a frame. For video, feed each `next.NAME` back as `state.NAME`, with a carry such as 0.9.
inputs |= {"frame": as_batch(Image.open(photo)), "carry": np.zeros(1, np.float32)}
for name, field in signature["state"].items():
    batch, length, *rest = field["shape"]
    inputs[f"state.{name}"] = np.zeros((batch, 1 if field["tiles_only"] else length, *rest), np.float32)
Image.fromarray(run(folder / "frame.onnx", inputs)["painted"][0, ..., ::-1]).save(output)
