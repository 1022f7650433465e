"""Preparing an fp32 ONNX graph for a GPU, in fp16 where that is safe; or for OpenVINO, in bf16.

Convolutions and Gemm become fp16, and so do the cheap nodes between them. Everything else keeps fp32: matrix
products, reductions, squares and softmax make statistics, which overflow or lose their small differences in fp16.
Inputs and outputs keep their types, and so does a layer that takes away a measured mean: on a flat picture,
rounding would be all that is left.
"""

import math
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, Literal

import numpy as np
import onnx
import onnx.inliner
from google.protobuf.message import DecodeError
from onnx import GraphProto, NodeProto, TensorProto, helper, numpy_helper

from runtime.backends.base import Graph
from runtime.engine.manifest import Precision
from runtime.errors import EngineError

HEAVY = frozenset({"Conv", "ConvTranspose", "Gemm"})
# These only move or select values, so rounding before them is the same as rounding after.
MOVING = frozenset(
    {"Concat", "DepthToSpace", "Expand", "Flatten", "Gather", "Identity", "MaxPool", "Pad", "Relu", "Reshape"}
    | {"Slice", "SpaceToDepth", "Split", "Squeeze", "Transpose", "Unsqueeze"}
)
CHEAP = MOVING | {"Add", "AveragePool", "Clip", "LeakyRelu", "PRelu", "Resize"}
_LEAST_WEIGHTS = 16
FP16_MAX = float(np.finfo(np.float16).max)


def precisions_for(graph: Graph) -> list[Precision]:
    """Those that it may run in, fastest first."""
    if not graph.is_network:
        return ["fp32"]
    return [graph.precision] if graph.precision else ["fp16", "fp32"]


def gpu_model(data: bytes, precision: Precision | Literal["bf16"], *, keep_functions: bool = False) -> bytes:
    """Without `keep_functions`, the attention op is replaced by its body, so that no loaded plugin can claim it."""
    try:
        model = onnx.load_from_string(data)
        if any(tensor.data_location == TensorProto.EXTERNAL for tensor in model.graph.initializer):
            raise ValueError("it refers to other files")
        _fold_weight_casts(model.graph)
        _cast_pictures_first(model.graph)
        _skip_output_copies(model.graph)
        _spell_out_steps(model.graph)
        drop_unused(model.graph)
        if precision != "fp32":
            _convert(model, TensorProto.FLOAT16 if precision == "fp16" else TensorProto.BFLOAT16)
            drop_unused(model.graph)
        if model.functions and not keep_functions:
            model = onnx.inliner.inline_local_functions(model)
    except (DecodeError, ValueError, RuntimeError, onnx.shape_inference.InferenceError) as error:
        raise EngineError(f"A graph in the engine is damaged ({error}). Copy or build the engine again.") from error
    return model.SerializeToString()


def _fold_weight_casts(graph: GraphProto) -> None:
    """Weights stored small, with a Cast to fp32, become the plain constants that a builder optimises."""
    weights = {tensor.name: tensor for tensor in graph.initializer}
    for node in list(graph.node):
        if node.op_type == "Cast" and node.input[0] in weights and node.attribute:
            target = helper.get_node_attr_value(node, "to")
            if target == TensorProto.FLOAT:
                values = numpy_helper.to_array(weights[node.input[0]]).astype(np.float32)
                graph.initializer.append(numpy_helper.from_array(values, node.output[0]))
                graph.node.remove(node)


def _cast_pictures_first(graph: GraphProto) -> None:
    """A CPU samples a picture before it casts it, but TensorRT can do nothing with uint8 except cast it."""
    for value in graph.input:
        readers = [node for node in graph.node if value.name in node.input[:1] and node.op_type in ("Gather", "Slice")]
        if readers and value.type.tensor_type.elem_type == TensorProto.UINT8:
            for node in readers:
                node.input[0] = f"{value.name}.float"
            graph.node.insert(0, helper.make_node("Cast", [value.name], [f"{value.name}.float"], to=TensorProto.FLOAT))


def _skip_output_copies(graph: GraphProto) -> None:
    """TensorRT allows uint8 only in inputs and outputs, so not even an Identity may follow the last Cast."""
    casts = {node.output[0]: node for node in graph.node if node.op_type == "Cast"}
    for node in graph.node:
        if node.op_type == "Identity" and (cast := casts.get(node.input[0])):
            node.op_type, node.input[0] = "Cast", cast.input[0]
            node.attribute.extend(cast.attribute)


def _spell_out_steps(graph: GraphProto) -> None:
    """OpenVINO takes a HardSigmoid's beta of 0 for 0.5. It also fuses these plain nodes, and not that one."""
    nodes = []
    for node in graph.node:
        settings = {attribute.name: attribute.f for attribute in node.attribute}
        if node.op_type != "HardSigmoid" or settings.get("beta") != 0:
            nodes.append(node)
            continue
        slope, low, high, scaled = (f"{node.output[0]}.{part}" for part in ("slope", "low", "high", "scaled"))
        for name, value in ((slope, settings.get("alpha", 0.2)), (low, 0), (high, 1)):
            graph.initializer.append(numpy_helper.from_array(np.array(value, np.float32), name))
        nodes.append(helper.make_node("Mul", [node.input[0], slope], [scaled]))
        nodes.append(helper.make_node("Clip", [scaled, low, high], node.output))
    _replace(graph.node, nodes)


def _convert(model: onnx.ModelProto, half: int) -> None:
    """Every tensor keeps its name and type. An fp16 node works on twins; the casts that nothing uses are dropped."""
    graph = model.graph
    weights = {tensor.name: tensor for tensor in graph.initializer}
    floats = _float_tensors(model)
    chosen = _choose_nodes(graph, floats)
    twins: set[str] = set()
    nodes: list[NodeProto] = []
    for index, node in enumerate(graph.node):
        if index not in chosen:
            nodes.append(node)
            continue
        for position, name in _operands(node, floats):
            twin = node.input[position] = f"{name}.fp16"
            if twin not in twins and name in weights:
                values = numpy_helper.to_array(weights[name]).clip(-FP16_MAX, FP16_MAX)
                graph.initializer.append(
                    numpy_helper.from_array(values.astype(helper.tensor_dtype_to_np_dtype(half)), twin)
                )
            elif twin not in twins:
                nodes.append(helper.make_node("Cast", [name], [twin], to=half))
            twins.add(twin)
        nodes.append(node)
        for position, name in enumerate(node.output):
            if name in floats:
                twin = node.output[position] = f"{name}.fp16"
                nodes.append(helper.make_node("Cast", [twin], [name], to=TensorProto.FLOAT))
                twins.add(twin)
    _replace(graph.node, nodes)


def _float_tensors(model: onnx.ModelProto) -> set[str]:
    graph = onnx.shape_inference.infer_shapes(model).graph
    values = [*graph.input, *graph.value_info, *graph.output]
    floats = {value.name for value in values if value.type.tensor_type.elem_type == TensorProto.FLOAT}
    floats |= {tensor.name for tensor in graph.initializer if tensor.data_type == TensorProto.FLOAT}
    # A convolution's operands are floats even where inference lost track of them.
    return floats | {
        name for node in graph.node if node.op_type in HEAVY for name in (*node.input, *node.output) if name
    }


def _operands(node: NodeProto, floats: set[str]) -> list[tuple[int, str]]:
    """The inputs that share the node's precision: Resize's scales do not."""
    inputs = node.input[:1] if node.op_type == "Resize" else node.input
    return [(position, name) for position, name in enumerate(inputs) if name in floats]


def _choose_nodes(graph: GraphProto, floats: set[str]) -> set[int]:
    constants = {tensor.name for tensor in graph.initializer}
    constants |= {node.output[0] for node in graph.node if node.op_type == "Constant"}
    # Half precision gains nothing on so few weights, and such a layer may centre values, which rounding would spoil.
    tiny = {tensor.name for tensor in graph.initializer if math.prod(tensor.dims) < _LEAST_WEIGHTS}
    chosen: set[int] = set()
    halves: set[str] = set()
    measured: set[str] = set()
    readers: dict[str, set[int]] = defaultdict(set, {output.name: {-1} for output in graph.output})
    for index, node in enumerate(graph.node):
        varying = {name for _, name in _operands(node, floats)} - constants
        follows = node.op_type in CHEAP and varying and varying <= halves and node.output[0] in floats
        centres = measured.intersection(node.input[2:])
        if node.op_type == "ReduceMean" or (node.op_type not in HEAVY and measured.intersection(node.input)):
            measured.update(node.output)
        if (node.op_type in HEAVY and node.input[1] not in tiny and not centres) or follows:
            chosen.add(index)
            halves.update(node.output)
        shared = {name for _, name in _operands(node, floats)}
        for name in reads(node):
            readers[name].add(index if name in shared else -1)
    # What is only on its way into a convolution may as well travel at half the size.
    for index, node in reversed(list(enumerate(graph.node))):
        moves_floats = node.op_type in MOVING and {node.input[0], *node.output} <= floats
        if moves_floats and all(readers[name] <= chosen for name in node.output):
            chosen.add(index)
    return chosen


def reads(node: NodeProto) -> Iterator[str]:
    """Its inputs, and whatever the bodies of a Loop or an If read."""
    yield from node.input
    for attribute in node.attribute:
        for inner in attribute.g.node:
            yield from reads(inner)


def drop_unused(graph: GraphProto) -> None:
    needed = {output.name for output in graph.output}
    nodes = []
    for node in reversed(graph.node):
        if needed.intersection(filter(None, node.output)):
            needed.update(reads(node))
            nodes.append(node)
    _replace(graph.node, nodes[::-1])
    _replace(graph.initializer, [tensor for tensor in graph.initializer if tensor.name in needed])
    _replace(graph.value_info, [value for value in graph.value_info if value.name in needed])


def _replace(field: Any, items: list[Any]) -> None:
    del field[:]
    field.extend(items)
