"""A tiny hand-built engine that follows runtime/engine/signature.py, for tests that need no trained weights.

It sharpens the frame, normalises it by whole-picture statistics, and blends (by alpha) the style's mean and spread
with the nearest of a few colours sampled from the style.
"""

import numpy as np

from runtime.engine import Engine, Manifest
from runtime.engine.signature import CodeField, Signature, StateField
from runtime.graph_builder import GraphBuilder

PICTURE = (1, "height", "width", 3)
COLOR = (1, 3, 1, 1)
ENTRIES = 4


def toy_engine(*, weights_id="toy", one_pass_pixels=1 << 21, sharpening=1.0, crisp=False):
    signature = Signature(
        code={
            "mean": CodeField(COLOR, "average"),
            "spread": CodeField(COLOR, "average"),
            "alpha": CodeField((1,), "average"),
            "colors": CodeField((1, "entries", 3), "join", palette=True),
            "bias": CodeField((1, "entries"), "bias", palette=True),
        },
        state={"mean": StateField(COLOR), "variance": StateField(COLOR)},
        axes={"entries": (1, ENTRIES, 4 * ENTRIES)},
        draws=ENTRIES,
        stride=4,
        reach=1,
        one_pass_pixels=one_pass_pixels,
        style_side=64,
        min_style_side=16,
        crisp_enlarging=crisp,
    )
    manifest = Manifest(model="toy", encoder="none", architecture={}, weights_id=weights_id, signature=signature)
    members = {"style.onnx": _style_graph(signature), "frame.onnx": _frame_graph(signature, sharpening)}
    return Engine(manifest, members)


def write_toy_engine(path, **options):
    return toy_engine(**options).save(path)


def _planes(picture):
    return picture.cast(np.float32).transpose(0, 3, 1, 2) / 255.0


def _style_graph(signature):
    graph = GraphBuilder("style")
    picture = _planes(graph.input("picture", np.uint8, PICTURE))
    draws = graph.input("draws", np.float32, (1, ENTRIES))
    mean = picture.mean(2, 3)
    spread = ((picture - mean) * (picture - mean)).mean(2, 3).op("Sqrt")
    pixels = picture.reshape(1, 3, -1).transpose(0, 2, 1)
    places = (draws.reshape(-1) * pixels.length(1).cast(np.float32)).cast(np.int64)
    code = {
        "mean": mean,
        "spread": spread,
        "alpha": spread.mean(1).reshape(1) + 0.1,
        "colors": pixels.op("Gather", places, axis=1),
        "bias": draws * 0.0,
    }
    for name, value in code.items():
        graph.output(f"code.{name}", value, np.float32, signature.code[name].shape)
    corners = draws.reshape(1, ENTRIES, 1) * np.full(4, 0.5) + np.array([0, 0, 0.5, 0.5])
    graph.output("view.palette_boxes", corners, np.float32, (1, ENTRIES, 4))
    return graph.build()


def _frame_graph(signature, sharpening):
    graph = GraphBuilder("frame")
    frame = graph.input("frame", np.uint8, PICTURE)
    code = {name: graph.input(f"code.{name}", np.float32, field.shape) for name, field in signature.code.items()}
    carry = graph.input("carry", np.float32, (1,)).reshape(1, 1, 1, 1)

    def carried(name, measured):
        used = measured + (graph.input(f"state.{name}", np.float32, COLOR) - measured) * carry
        graph.output(f"next.{name}", used, np.float32, COLOR)
        return used

    kernel = np.array([[0, -1, 0], [-1, 4, -1], [0, -1, 0]]) * sharpening / 4 + np.pad([[1.0]], 1)
    padded = _planes(frame).op("Pad", [0, 0, 1, 1, 0, 0, 1, 1], mode="edge")
    sharp = padded.op("Conv", np.tile(kernel, (3, 1, 1, 1)), group=3)
    centred = sharp - carried("mean", sharp.mean(2, 3))
    normal = centred / (carried("variance", (centred * centred).mean(2, 3)) + 0.002).op("Sqrt")
    colored = (normal * code["spread"] + code["mean"]).transpose(0, 2, 3, 1).reshape(1, -1, 3)

    colors = code["colors"].transpose(0, 2, 1)
    nearness = (colored @ colors) * 8.0 - (colors * colors).mean(1) * 12.0 + code["bias"].reshape(1, 1, -1)
    attended = nearness.op("Softmax", axis=-1) @ code["colors"]
    mixed = (colored + (attended - colored) * code["alpha"].reshape(1, 1, 1)).op("Reshape", frame.op("Shape"))
    graph.output("painted", (mixed * 255.0 + 0.5).clip(0, 255).cast(np.uint8), np.uint8, PICTURE)
    return graph.build()
