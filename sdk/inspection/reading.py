"""What a model makes of a style: alpha, the palette, and the attention inside the frame graph."""

import math
from dataclasses import dataclass
from itertools import product

import numpy as np

from runtime.backends.cpu import cpu_session, graph_errors
from runtime.engine import Engine
from runtime.engine.signature import ATTENTION_OP
from runtime.errors import notice
from runtime.pictures.arrays import Size, resized, scaled
from runtime.styles import Source, StyleEncoder, StyleLike
from runtime.styles.description import Code
from runtime.styles.reading import resolve

PHOTO_SIDE = 384  # the long side at which attention is measured
_CELL_SIDES = (4, 8, 16, 32)


@dataclass(frozen=True)
class Attention:
    weights: np.ndarray  # [rows, columns, keys]: how each position of the photo shares out its attention
    boxes: np.ndarray  # [keys, 4]: left, top, right and bottom of each key, as shares of the picture it lies on
    on_photo: bool  # the keys are the photo's own positions, not parts of the style

    @property
    def shares(self) -> np.ndarray:
        """Each key's share of all the attention."""
        return self.weights.mean((0, 1))


@dataclass(frozen=True)
class Reading:
    style: np.ndarray  # BGR, as the model reads it
    photo: np.ndarray
    painted: np.ndarray
    alpha: float | None
    palette: np.ndarray | None  # [entries, 4]: a typical patch of each entry
    attention: list[Attention]


def read_style(engine: Engine, style: StyleLike, photo: np.ndarray | None = None) -> Reading:
    """Attention needs a picture to paint: the BGR `photo`, or else the style's own."""
    encoder, source, signature = StyleEncoder(engine), resolve(style), engine.manifest.signature
    picture, outputs = encoder.view(source)
    code = {name: outputs[f"code.{name}"] for name in signature.code}
    alpha = code.get("alpha")
    if isinstance(source, Source) and source.is_swatch:
        notice("A preset keeps a small stand-in for its painting, so the patches and attention are the stand-in's.")
        alpha = encoder.encode(source).get("alpha")
    palette = outputs["view.palette_boxes"][0] if "view.palette_boxes" in outputs else None

    photo = picture if photo is None else photo
    cells = scaled(photo.shape[:2], PHOTO_SIDE / max(photo.shape[:2]) / _CELL_SIDES[-1])
    photo = resized(photo, (cells[0] * _CELL_SIDES[-1], cells[1] * _CELL_SIDES[-1]))
    painted, all_weights = _run_frame(engine, code, photo)

    on_photo = any(field.tiles_only for field in signature.state.values())  # only such a model carries keys
    attention = []
    for weights in all_weights:
        queries, keys = weights.shape
        keyed = photo if on_photo else picture
        boxes = palette if palette is not None and not on_photo else _cell_boxes(_grid(keyed.shape[:2], keys))
        attention.append(Attention(weights.reshape(*_grid(photo.shape[:2], queries), keys), boxes, on_photo))
    return Reading(picture, photo, painted, None if alpha is None else alpha.item(), palette, attention)


def _run_frame(engine: Engine, code: Code, photo: np.ndarray) -> tuple[np.ndarray, list[np.ndarray]]:
    """The painted photo, and each attention node's weights [queries, keys], worked out from the node's inputs."""
    import onnx

    with graph_errors("frame"):
        model = onnx.load_from_string(engine.graph("frame"))
    feeds = engine.manifest.signature.lone_inputs(photo[None], code)
    nodes = [list(node.input) for node in model.graph.node if node.op_type == ATTENTION_OP]
    tapped = sorted({name for inputs in nodes for name in inputs} - feeds.keys())
    model.graph.output.extend(onnx.helper.make_empty_tensor_value_info(name) for name in tapped)
    session = cpu_session("frame", model.SerializeToString(), None)
    with graph_errors("frame"):
        painted, *values = session.run(["painted", *tapped], feeds)
    tensors = feeds | dict(zip(tapped, values, strict=True))
    logits = (tensors[query][0] @ tensors[key][0].T + tensors[bias][0] for query, key, _, bias in nodes)
    return painted[0], list(map(_softmax, logits))


def _softmax(logits: np.ndarray) -> np.ndarray:
    odds = np.exp(logits - logits.max(1, keepdims=True))
    return odds / odds.sum(1, keepdims=True)


def _grid(size: Size, count: int) -> Size:
    """The rows and columns of the feature map that has `count` positions. Pooling rounds down or up."""
    grids = [(fit(size[0] / side), fit(size[1] / side)) for side, fit in product(_CELL_SIDES, (math.floor, math.ceil))]
    return next((grid for grid in grids if math.prod(grid) == count), (1, count))


def _cell_boxes(grid: Size) -> np.ndarray:
    top, left = np.indices(grid).reshape(2, -1)
    return np.stack([left, top, left + 1, top + 1], 1) / np.tile(grid[::-1], 2)
