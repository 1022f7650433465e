"""Writing small ONNX graphs as Python expressions.

The protobuf is written directly: importing the onnx package would double the time to a first picture.
"""

import struct
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import numpy.typing as npt

OPSET = 18
IR_VERSION = 10
_ELEMENT_TYPES = {"float32": 1, "uint8": 2, "int32": 6, "int64": 7, "bool": 9, "float16": 10}
_ATTRIBUTES = {float: (2, 1), int: (3, 2), str: (4, 3), tuple: (8, 7), list: (8, 7)}  # a value's field, and its type


def element_type(dtype: npt.DTypeLike) -> int:
    return _ELEMENT_TYPES[np.dtype(dtype).name]


@dataclass(frozen=True)
class Tensor:
    """A value in a graph. Operators and `op` add nodes; numbers and arrays become constants."""

    builder: "GraphBuilder"
    name: str

    def op(self, kind: str, *others: Any, **attributes: Any) -> "Tensor":
        return self.builder.op(kind, self, *others, **attributes)

    def cast(self, dtype: npt.DTypeLike) -> "Tensor":
        return self.op("Cast", to=element_type(dtype))

    def reshape(self, *lengths: Any) -> "Tensor":
        """A length is a number (0 keeps, -1 infers) or a tensor from `length`."""
        return self.op("Reshape", self.builder.shape(*lengths))

    def shaped_like(self, other: "Tensor") -> "Tensor":
        return self.op("Reshape", other.op("Shape"))

    def transpose(self, *order: int) -> "Tensor":
        return self.op("Transpose", perm=order)

    def length(self, axis: int) -> "Tensor":
        return self.op("Shape", start=axis, end=axis + 1)

    def slice(self, axis: int, start: Any, stop: Any, step: int = 1) -> "Tensor":
        return self.op("Slice", self.builder.shape(start), self.builder.shape(stop), [axis], [step])

    def mean(self, *axes: int) -> "Tensor":
        return self.op("ReduceMean", axes)

    def sum(self, *axes: int) -> "Tensor":
        return self.op("ReduceSum", axes)

    def above(self, bound: Any) -> "Tensor":
        """1 where it is, and otherwise 0."""
        return self.op("Greater", bound).cast(np.float32)

    def below(self, bound: Any) -> "Tensor":
        return self.op("Less", bound).cast(np.float32)

    def towards(self, other: "Tensor", share: Any) -> "Tensor":
        return self + (other - self) * share

    def numbers(self, axis: int) -> "Tensor":
        """0, 1, 2 and so on along an axis of this tensor, as a vector of floats."""
        return self.builder.op("Range", 0, self.length(axis).op("Squeeze"), 1).cast(np.float32)

    def clip(self, low: float, high: float) -> "Tensor":
        return self.op("Clip", float(low), float(high))

    def __abs__(self) -> "Tensor":
        return self.op("Abs")

    def __add__(self, other: Any) -> "Tensor":
        return self.op("Add", other)

    def __sub__(self, other: Any) -> "Tensor":
        return self.op("Sub", other)

    def __rsub__(self, other: Any) -> "Tensor":
        return self.builder.op("Sub", other, self)

    def __mul__(self, other: Any) -> "Tensor":
        return self.op("Mul", other)

    def __truediv__(self, other: Any) -> "Tensor":
        return self.op("Div", other)

    def __matmul__(self, other: Any) -> "Tensor":
        return self.op("MatMul", other)


class GraphBuilder:
    def __init__(self, name: str) -> None:
        self.name = name
        self._nodes: dict[str, tuple[str, list[str], dict[str, Any]]] = {}  # by their outputs
        self._constants: list[bytes] = []
        self._inputs: list[bytes] = []
        self._outputs: list[bytes] = []
        self._output_names: dict[str, str] = {}

    def input(self, name: str, dtype: npt.DTypeLike, shape: Sequence[int | str]) -> Tensor:
        """A string in `shape` names a dynamic axis."""
        self._inputs.append(_value_info(name, dtype, shape))
        return Tensor(self, name)

    def output(self, name: str, value: Tensor, dtype: npt.DTypeLike, shape: Sequence[int | str]) -> None:
        # Renamed where possible: TensorRT allows uint8 only on the graph's own inputs and outputs.
        if value.name in self._output_names or value.name not in self._nodes:
            value = value.op("Identity")
        self._output_names[value.name] = name
        self._outputs.append(_value_info(name, dtype, shape))

    def constant(self, value: npt.ArrayLike) -> Tensor:
        """Whole numbers become int64, and others float32."""
        array = np.asarray(value)
        name = f"constant{len(self._constants)}"
        array = array.astype("<i8" if array.dtype.kind == "i" else "<f4")
        self._constants.append(_tensor(name, array))
        return Tensor(self, name)

    def op(self, kind: str, *inputs: Any, **attributes: Any) -> Tensor:
        """Add a node with one output. `None` leaves an optional input out."""
        names = ["" if x is None else (x if isinstance(x, Tensor) else self.constant(x)).name for x in inputs]
        name = f"{kind}{len(self._nodes)}"
        self._nodes[name] = kind, names, attributes
        return Tensor(self, name)

    def shape(self, *lengths: Any) -> Tensor:
        """Join numbers and tensors from `Tensor.length` into a shape."""
        if not any(isinstance(length, Tensor) for length in lengths):
            return self.constant(lengths)
        return self.op("Concat", *(length if isinstance(length, Tensor) else [length] for length in lengths), axis=0)

    def build(self) -> bytes:
        nodes = []
        for name, (kind, inputs, attributes) in self._nodes.items():
            output, *inputs = (self._output_names.get(value, value) for value in [name, *inputs])
            nodes.append(_message({1: inputs, 2: output, 3: name, 4: kind, 5: [*map(_attribute, attributes.items())]}))
        graph = _message({1: nodes, 2: self.name, 5: self._constants, 11: self._inputs, 12: self._outputs})
        return _message({1: IR_VERSION, 7: graph, 8: _message({1: "", 2: OPSET})})


def with_weights(model: bytes, weights: Mapping[str, np.ndarray]) -> bytes:
    """Give a model the constants that it names but lacks. Protobuf merges messages that follow each other."""
    return model + _message({7: _message({5: [_tensor(*named) for named in weights.items()]})})


def _tensor(name: str, array: np.ndarray) -> bytes:
    return _message({1: array.shape, 2: element_type(array.dtype), 8: name, 9: array.tobytes()})


def _attribute(named: tuple[str, Any]) -> bytes:
    field, kind = _ATTRIBUTES[type(named[1])]
    return _message({1: named[0], field: named[1], 20: kind})


def _value_info(name: str, dtype: npt.DTypeLike, shape: Sequence[int | str]) -> bytes:
    axes = [_message({2 if isinstance(axis, str) else 1: axis}) for axis in shape]
    return _message({1: name, 2: _message({1: _message({1: element_type(dtype), 2: _message({1: axes})})})})


def _message(fields: dict[int, Any]) -> bytes:
    """A protobuf message, whose fields are numbered as in onnx.proto. A list or tuple repeats its field."""
    parts = []
    for number, values in fields.items():
        for value in values if isinstance(values, list | tuple) else [values]:
            if isinstance(value, str | bytes):
                data = value.encode() if isinstance(value, str) else value
                parts += [_varint(number << 3 | 2), _varint(len(data)), data]
            elif isinstance(value, float):
                parts += [_varint(number << 3 | 5), struct.pack("<f", value)]
            else:
                parts += [_varint(number << 3), _varint(int(value) % 2**64)]
    return b"".join(parts)


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)
