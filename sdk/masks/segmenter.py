"""The network that tells people from their background: finding its file, and running it on a back end."""

import hashlib
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from runtime.backends.base import Backend, Graph, Shape
from runtime.backends.cpu import cpu_session
from runtime.downloads import Download, fetch
from runtime.errors import EngineError, InputError, SettingError, gist
from runtime.pictures.arrays import Size
from runtime.pictures.probe import probe_picture
from runtime.pictures.reading import check_input

SELFIE_SEGMENTER = Download(
    "MediaPipe's selfie segmenter",
    "onnx-community/mediapipe_selfie_segmentation",
    "be49485c8e027524be38591817fc5cd31bd9d00e",
    "onnx/model.onnx",
    ((0, 462_352),),
    "3241ac4ad8aa35bdaf33946776db29f7c283a413aa0b0dacb9483594b4531aad",
    "Or copy that repository's onnx/model.onnx here, and name it with --mask-model (mask_model=).",
)
_MOST_BYTES = 1 << 30
_FREE_SIDE = 512  # for a model that takes any size
_CONTRACT = "one float RGB picture, [1, 3, H, W] or [1, H, W, 3], and gives a map of the people in it"


@dataclass(frozen=True)
class MaskModel:
    """An ONNX file that has been read and tried."""

    onnx: bytes = field(repr=False)
    input: tuple[str, Shape]
    outputs: dict[str, tuple[Shape, np.dtype[Any]]]  # the first is the map
    gives_logits: bool

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(self.onnx).hexdigest()


def default_mask_model() -> MaskModel:
    return _tried(fetch(SELFIE_SEGMENTER), SELFIE_SEGMENTER.title)


def read_mask_model(given: Any) -> MaskModel:
    if isinstance(given, MaskModel):
        return given
    try:
        check_input(given)
    except InputError as error:
        raise SettingError(f"Cannot use the mask model. {error}") from error
    if Path(given).stat().st_size > _MOST_BYTES:
        raise SettingError(f"The mask model {given} is over the limit of 1 GiB. Choose a smaller one.")
    return _tried(Path(given).read_bytes(), str(given))


def _tried(onnx: bytes, name: str) -> MaskModel:
    try:
        session = cpu_session("person", onnx, 1, keep_memory=False)
        (picture,) = session.get_inputs()
        shape = (1, *(length if isinstance(length, int) and length > 0 else _FREE_SIDE for length in picture.shape[1:]))
        results = session.run(None, {picture.name: _example(shape)})
        scores = _classes_first(results[0])
    except Exception as error:  # ONNX Runtime's share no base class
        cause = gist(error.__cause__ if isinstance(error, EngineError) and error.__cause__ else error)
        raise SettingError(f"{name} is no mask model ({cause}). Name an ONNX file that takes {_CONTRACT}.") from error
    outputs = {
        port.name: (array.shape, array.dtype) for port, array in zip(session.get_outputs(), results, strict=True)
    }
    return MaskModel(onnx, (picture.name, shape), outputs, bool(scores.min() < -0.01 or scores.max() > 1.01))


def _example(shape: Shape) -> np.ndarray:
    picture = probe_picture(*_size_of(shape))[None] / np.float32(255)
    return np.ascontiguousarray(picture.transpose(0, 3, 1, 2) if shape[1] == 3 else picture)


def _size_of(shape: Shape) -> Size:
    return (shape[2], shape[3]) if shape[1] == 3 else (shape[1], shape[2])


def _classes_first(scores: np.ndarray) -> np.ndarray:
    scores = scores[0] if scores.ndim == 4 else scores
    scores = scores.transpose(2, 0, 1) if scores.shape[2] < scores.shape[0] else scores
    if min(scores.shape[1:]) < 8 or scores.dtype.kind != "f":
        raise ValueError(f"it gives {scores.dtype} {scores.shape}")
    return scores


def graph_of(model: MaskModel) -> Graph:
    name, shape = model.input
    return Graph("person", model.onnx, {name: (shape,) * 3}, "the mask model", example=lambda: {name: _example(shape)})


class Segmenter:
    def __init__(self, model: MaskModel, backend: Backend) -> None:
        name, shape = model.input
        self.size = _size_of(shape)
        self._backend, self._gives_logits = backend, model.gives_logits
        self._input = backend.allocate(shape, np.float32)
        outputs = {name: backend.allocate(*spec) for name, spec in model.outputs.items()}
        self._output = next(iter(outputs.values()))
        self._run = backend.bind(graph_of(model), {name: self._input}, outputs)

    def logits(self, view: np.ndarray) -> np.ndarray:
        """The log odds of a person at each place of a [3, *size] RGB view, whose levels run from 0 to 1."""
        self._backend.write(self._input, (view if self._input.shape[1] == 3 else view.transpose(1, 2, 0))[None])
        self._run()
        scores = _classes_first(self._backend.read(self._output)()).astype(np.float32, copy=False)
        if not self._gives_logits:
            chance = (scores[0] if len(scores) == 1 else 1 - scores[0]).clip(1e-4, 1 - 1e-4)
            return np.log(chance / (1 - chance))
        # Of several classes, the first is the background.
        return (scores[0] if len(scores) == 1 else scores[1:].max(0) - scores[0]).clip(-9, 9)
