"""A PyTorch model to an engine of ONNX graphs."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import msgspec
import onnx
import torch
from torch import Tensor
from torch.export import Dim

from export.attention import define_attention
from export.graphs import FrameGraph, StyleGraph
from export.weights import keep_all_weights
from runtime.engine import Engine
from runtime.engine.manifest import Manifest
from runtime.graph_builder import OPSET
from training.checkpoint import weights_id
from training.models.base import StyleModel

# No two traced lengths are equal and none is 0 or 1, or the tracer would tie or fix them.
FRAME_SIZE, STYLE_SIZE = (200, 296), (232, 328)


def trace_engine(model: StyleModel) -> Engine:
    """The style and frame graphs, with dynamic heights, widths and code lengths."""
    model = model.eval()
    style = trace(StyleGraph(model), _style_examples(model))
    frame = trace(FrameGraph(model), _frame_examples(model))
    define_attention(frame, bounded=model.large_attention)
    keep_all_weights(model.state_dict(), style, frame)
    manifest = Manifest(
        model=model.name,
        encoder=model.encoder.kind,
        architecture=msgspec.to_builtins(model.config),
        weights_id=weights_id(model),
        signature=model.signature,
    )
    return Engine(manifest, {"style.onnx": style.SerializeToString(), "frame.onnx": frame.SerializeToString()})


Example = tuple[Tensor, dict[int, str]]  # a tensor, and the names of its dynamic axes


def _picture(size: tuple[int, int]) -> Example:
    return torch.zeros((1, *size, 3), dtype=torch.uint8), {1: "height", 2: "width"}


def _style_examples(model: StyleModel) -> list[Example]:
    draws = model.signature.draws
    return [_picture(STYLE_SIZE), (torch.zeros(1, draws), {})] if draws else [_picture(STYLE_SIZE)]


def _frame_examples(model: StyleModel) -> list[Example]:
    signature = model.signature
    lengths = dict(zip([*signature.axes, "carried"], (5, 7, 11, 13, 17, 19, 23), strict=False))
    shapes = [field.shape for field in signature.code.values()]
    shapes += [(f.shape[0], "carried", *f.shape[2:]) if f.tiles_only else f.shape for f in signature.state.values()]
    examples = [_picture(FRAME_SIZE), (torch.zeros(1), {})]
    for shape in shapes:
        tensor = torch.zeros([lengths[axis] if isinstance(axis, str) else axis for axis in shape])
        examples.append((tensor, {index: axis for index, axis in enumerate(shape) if isinstance(axis, str)}))
    return [*examples, _picture(FRAME_SIZE), (torch.zeros(1), {})] if signature.takes_ground else examples


def trace(graph: Any, examples: list[Example]) -> onnx.ModelProto:
    dynamic = tuple(dict.fromkeys(axes, Dim.DYNAMIC) for _, axes in examples)
    with _quiet_exporter(), torch.no_grad():
        program: Any = torch.onnx.export(
            graph.eval(),
            tuple(tensor for tensor, _ in examples),
            dynamic_shapes=(dynamic,),
            input_names=graph.input_names,
            output_names=graph.output_names,
            opset_version=OPSET,
            dynamo=True,
            verbose=False,
        )
    proto: onnx.ModelProto = program.model_proto
    for value, (_, axes) in zip(proto.graph.input, examples, strict=True):
        for index, name in axes.items():
            value.type.tensor_type.shape.dim[index].dim_param = name
    for value in proto.graph.output:
        for index, dim in enumerate(value.type.tensor_type.shape.dim):
            if dim.dim_param:
                dim.dim_param = f"{value.name.replace('.', '_')}_{index}"
    # The tracer's notes hold stack traces, with this machine's paths; its shapes hold for the example's range only.
    del proto.graph.value_info[:]
    body = proto.graph
    parts: list[Any] = [proto, body, *body.node, *body.input, *body.output, *body.initializer]
    for part in parts:
        del part.metadata_props[:]
    return proto


@contextmanager
def _quiet_exporter() -> Iterator[None]:
    """Hide torch's remarks about its own deprecations and about torchvision; tracing warnings still show."""
    logger = logging.getLogger("torch.onnx._internal.exporter._registration")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", FutureWarning)
            yield
    finally:
        logger.setLevel(level)
