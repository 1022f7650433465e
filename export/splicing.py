"""Splicing ONNX graphs into one, and working out on the way whatever does not depend on its inputs."""

import hashlib
import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import onnx
from onnx import GraphProto, NodeProto, TensorProto, TypeProto, helper, numpy_helper

from runtime.backends.cpu import cpu_session
from runtime.backends.precision import drop_unused, reads
from runtime.graph_builder import IR_VERSION, OPSET, element_type

_MOST_FOLDED = 1 << 16  # values. A larger constant would swell the file, and runtimes fold it as they load
_MOST_IN_SHAPE = 16


class Splicer:
    """Inside, uint8 values are floats that hold whole numbers: TensorRT has uint8 only at a graph's ends."""

    def __init__(self) -> None:
        self._nodes: list[NodeProto] = []
        self._inputs: list[onnx.ValueInfoProto] = []
        self._types: dict[str, TypeProto] = {}
        self._constants: dict[str, np.ndarray] = {}
        self._by_contents: dict[object, str] = {}
        self._aliases: dict[str, str] = {}
        self._parts = 0

    def input(self, name: str, dtype: type, shape: Sequence[int | str]) -> None:
        self._inputs.append(helper.make_tensor_value_info(name, element_type(dtype), shape))
        self._types[name] = self._inputs[-1].type

    def constant(self, name: str, array: np.ndarray) -> None:
        if array.dtype == np.uint8:  # stored as it is, in a quarter of the bytes
            self._store(f"{name}.bytes", array)
            self.node("Cast", [f"{name}.bytes"], name, to=TensorProto.FLOAT)
        else:
            self._store(name, array)

    def known(self, name: str) -> np.ndarray | None:
        return self._constants.get(self._real(name))

    def alias(self, name: str, source: str) -> None:
        self._aliases[name] = self._real(source)

    def declare(self, name: str, shape: Sequence[int]) -> None:
        """State a value's shape, where inference may have lost track of it."""
        if known := self._types.get(self._real(name)):
            self._types[self._real(name)] = helper.make_tensor_type_proto(known.tensor_type.elem_type, shape)

    def node(self, kind: str, inputs: Sequence[str | list[int]], output: str, **attributes: Any) -> None:
        names = [x if isinstance(x, str) else f"{output}.{index}" for index, x in enumerate(inputs)]
        for name, given in zip(names, inputs, strict=True):
            if not isinstance(given, str):
                self._store(name, np.array(given, np.int64))
        self._add(helper.make_node(kind, names, [output], **attributes))

    def splice(self, model: bytes, ends: Mapping[str, str], *, keep_bytes: bool = False) -> None:
        """Add a graph without functions. `ends` gives the value that each of its inputs and outputs stands for."""
        graph, self._parts = onnx.load_from_string(model).graph, self._parts + 1
        prefix = f"{graph.name}{self._parts}/"
        _rename(graph, lambda name: ends.get(name, prefix + name))
        for tensor in graph.initializer:
            self._store(tensor.name, numpy_helper.to_array(tensor))
        for node in graph.node:
            if node.op_type == "Cast" and _target(node) == TensorProto.UINT8 and not keep_bytes:
                unrounded = f"{node.output[0]}.unrounded"
                self.node("Cast", node.input, unrounded, to=TensorProto.FLOAT)
                node = helper.make_node("Floor", [unrounded], node.output)
            self._add(node)

    def splice_if(self, flag: str, model: bytes, ends: Mapping[str, str], result: str, otherwise: str) -> None:
        """The same for a graph that runs only while `flag` is not 0. Of its outputs, only `result` is left."""
        self.node("Cast", [flag], f"{result}.needed", to=TensorProto.BOOL)
        outside, source = self._nodes, self._real(otherwise)
        kind, branches = self._types[source], {}
        # A branch has to copy what it passes on, so a pass that is no more than a copy moves into both.
        copies = (node for node in outside if node.output[0] == source and node.op_type in ("Concat", "Floor"))
        copy = next(copies, helper.make_node("Identity", [source], []))
        for key in ("then_branch", "else_branch"):
            last = f"{result}.{key}"
            self._nodes, self._types[last] = [helper.make_node(copy.op_type, copy.input, [last])], kind
            self._nodes[0].attribute.extend(copy.attribute)
            if key == "then_branch":
                inner = {otherwise: last, result: (last := f"{result}.worked")}
                self.splice(model, {port: inner.get(name, name) for port, name in ends.items()})
            branches[key] = helper.make_graph(self._nodes, key, [], [helper.make_value_info(self._real(last), kind)])
            drop_unused(branches[key])
        self._nodes = [*outside, helper.make_node("If", [self._real(f"{result}.needed")], [result], **branches)]
        self._types[result] = kind

    def model(self, outputs: Mapping[str, tuple[type, Sequence[int | str]]]) -> onnx.ModelProto:
        ends = [helper.make_tensor_value_info(name, element_type(x), shape) for name, (x, shape) in outputs.items()]
        constants = [numpy_helper.from_array(array, name) for name, array in self._constants.items()]
        model = _model(helper.make_graph(self._nodes, "impasto", self._inputs, ends, constants))
        drop_unused(model.graph)
        return model

    def _real(self, name: str) -> str:
        return self._aliases.get(name, name)

    def _store(self, name: str, array: np.ndarray) -> None:
        """Once, however many layers use it."""
        first = self._by_contents.setdefault((array.dtype, array.shape, hashlib.sha256(array.tobytes()).digest()), name)
        self._aliases[name], self._constants[first] = first, array
        self._types[first] = helper.make_tensor_type_proto(element_type(array.dtype), array.shape)

    def _add(self, node: NodeProto) -> None:
        _rename_node(node, self._real)
        node.name, kinds = node.output[0], {name: self._types[name] for name in reads(node) if name in self._types}
        first = kinds[node.input[0]].tensor_type if node.input and node.input[0] in kinds else TypeProto.Tensor()
        if self._changes_nothing(node, first):
            self.alias(node.output[0], node.input[0])
            return
        self._infer(node, kinds)
        values = _lengths_asked(node, first) if node.op_type == "Shape" else self._folded(node)
        for name, array in zip(node.output, values, strict=False):
            self._store(name, array)
        self._nodes += [] if values else [node]

    def _changes_nothing(self, node: NodeProto, first: TypeProto.Tensor) -> bool:
        if (
            node.op_type == "Gather"
            and (lengths := _lengths(first))
            and (index := self.known(node.input[1])) is not None
        ):
            return np.array_equal(index, np.arange(lengths[node.attribute[0].i if node.attribute else 0]))
        return node.op_type == "Identity" or (node.op_type == "Cast" and _target(node) == first.elem_type)

    def _infer(self, node: NodeProto, kinds: dict[str, TypeProto]) -> None:
        small = (name for name in kinds.keys() & self._constants.keys() if self._constants[name].size <= _MOST_IN_SHAPE)
        data = {name: numpy_helper.from_array(self._constants[name]) for name in small}
        schema = onnx.defs.get_schema(node.op_type, OPSET)
        with suppress(KeyError):  # an input of unknown type
            self._types |= onnx.shape_inference.infer_node_outputs(schema, node, kinds, data, opset_imports=_OPSETS)

    def _folded(self, node: NodeProto) -> list[np.ndarray]:
        """The node's outputs, if they are constant and small."""
        names = set(filter(None, reads(node)))
        shapes = [_lengths(self._types.get(name, TypeProto()).tensor_type) for name in node.output]
        is_small = all(shape is not None and -1 not in shape and math.prod(shape) <= _MOST_FOLDED for shape in shapes)
        if not (is_small and names <= self._constants.keys()):
            return []
        constants = [numpy_helper.from_array(self._constants[name], name) for name in names]
        outputs = [helper.make_value_info(name, self._types[name]) for name in node.output]
        alone = _model(helper.make_graph([node], "constant", [], outputs, constants))
        return [array.copy() for array in cpu_session(node.name, alone.SerializeToString(), 1).run(None, {})]


_OPSETS = [helper.make_opsetid("", OPSET)]


def _model(graph: GraphProto) -> onnx.ModelProto:
    return helper.make_model(graph, opset_imports=_OPSETS, ir_version=IR_VERSION, producer_name="Impasto")


def _target(cast: NodeProto) -> int:
    return helper.get_node_attr_value(cast, "to")


def _lengths(kind: TypeProto.Tensor) -> list[int] | None:
    """-1 stands for a length that is not known."""
    return [x.dim_value if x.HasField("dim_value") else -1 for x in kind.shape.dim] if kind.HasField("shape") else None


def _lengths_asked(node: NodeProto, kind: TypeProto.Tensor) -> list[np.ndarray]:
    bounds, lengths = {attribute.name: attribute.i for attribute in node.attribute}, _lengths(kind)
    asked = [-1] if lengths is None else lengths[bounds.get("start") : bounds.get("end")]
    return [] if -1 in asked else [np.array(asked, np.int64)]


def _rename(graph: GraphProto, new_name: Callable[[str], str]) -> None:
    for value in (*graph.input, *graph.output, *graph.initializer, *graph.value_info):
        value.name = new_name(value.name)
    for node in graph.node:
        _rename_node(node, new_name)


def _rename_node(node: NodeProto, new_name: Callable[[str], str]) -> None:
    for names in (node.input, node.output):
        names[:] = [name and new_name(name) for name in names]
    for attribute in node.attribute:
        if attribute.HasField("g"):
            _rename(attribute.g, new_name)
