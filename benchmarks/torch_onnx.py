"""Running an ONNX graph node by node with torch, to test and measure on a GPU that has nothing else to run one."""

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import onnx
import torch
from onnx import helper, numpy_helper
from torch import Tensor
from torch.nn import functional

# Inputs that are settings, such as shapes and axes, rather than data: they become lists, and never go to the GPU.
_ONE_OPERAND = "Clip Expand Pad ReduceL2 ReduceMax ReduceMean ReduceMin ReduceSum Reshape Resize Slice Split Tile"
_SETTINGS_FROM = dict.fromkeys(_ONE_OPERAND.split(), 1) | {
    "Squeeze": 1,
    "Unsqueeze": 1,
    "ConstantOfShape": 0,
    "Range": 0,
}
_AS_IN_TORCH = "Abs Add Ceil Exp Floor Greater Less Log Mul Neg Pow Reciprocal Relu Round Sqrt Sub Tile Where"


class TorchGraph:
    """Shapes and constants are worked out on the host, so that a run can be recorded as a CUDA graph."""

    def __init__(self, model: bytes, device: str) -> None:
        self._graph = onnx.load_from_string(model).graph
        self._device = device
        self._uploaded: dict[object, Tensor] = {}
        self._weights = {tensor.name: self._constant(tensor) for tensor in self._graph.initializer}

    def __call__(self, inputs: Mapping[str, Tensor]) -> dict[str, Tensor]:
        with torch.inference_mode():
            results = self._run(self._graph, {**self._weights, **inputs})
            return {value.name: self._upload(result) for value, result in zip(self._graph.output, results, strict=True)}

    def _constant(self, proto: onnx.TensorProto) -> Tensor:
        tensor = torch.from_numpy(numpy_helper.to_array(proto).copy())
        return _channels_last(tensor.to(self._device)) if tensor.numel() > 64 else tensor

    def _upload(self, tensor: Tensor) -> Tensor:
        if tensor.device == torch.device(self._device):
            return tensor
        key = tensor.dtype, tensor.shape, tensor.numpy().tobytes()
        if key not in self._uploaded:
            self._uploaded[key] = tensor.to(self._device)
        return self._uploaded[key]

    def _run(self, graph: onnx.GraphProto, values: dict[str, Tensor]) -> list[Tensor]:
        for node in graph.node:
            results = self._run_node(node, values)
            values.update(zip(node.output, [results] if isinstance(results, Tensor) else results, strict=False))
        return [values[value.name] for value in graph.output]

    def _run_node(self, node: onnx.NodeProto, values: dict[str, Tensor]) -> Any:
        attributes = {each.name: _attribute(each) for each in node.attribute}
        inputs: list[Any] = [values[name] if name else None for name in node.input]
        if node.op_type == "Loop":  # a counted loop that stacks its results
            body = attributes["body"]
            steps = ({body.input[0].name: torch.tensor(step), **values} for step in range(int(inputs[0])))
            return torch.stack([self._run(body, step)[1] for step in steps])
        if node.op_type == "Gather" and inputs[1].is_cpu and inputs[1].ndim == 0:
            return inputs[0].select(attributes.get("axis", 0), int(inputs[1]))
        split = _SETTINGS_FROM.get(node.op_type, len(inputs))
        data, settings = inputs[:split], [None if each is None else each.tolist() for each in inputs[split:]]
        if any(each is not None and not each.is_cpu for each in data):
            data = [None if each is None else self._upload(each) for each in data]
        return _OPS[node.op_type](*data, *settings, **attributes)


def _attribute(attribute: onnx.AttributeProto) -> Any:
    value = helper.get_attribute_value(attribute)
    if isinstance(value, onnx.TensorProto):
        return torch.from_numpy(numpy_helper.to_array(value).copy())
    return value.decode() if isinstance(value, bytes) else value


def _channels_last(x: Tensor) -> Tensor:
    return x.contiguous(memory_format=torch.channels_last) if x.ndim == 4 else x


def _conv(x: Tensor, weight: Tensor, bias: Tensor | None = None, **options: Any) -> Tensor:
    pads = options.get("pads", [0] * 4)
    if pads[:2] != pads[2:]:
        x, pads = _pad(x, [0, 0, *pads[:2], 0, 0, *pads[2:]]), [0] * 4
    layout = options.get("strides", 1), pads[:2], options.get("dilations", 1), options.get("group", 1)
    return functional.conv2d(_channels_last(x), weight, bias, *layout)


def _gemm(a: Tensor, b: Tensor, c: Tensor | None = None, alpha: float = 1, beta: float = 1, **options: Any) -> Tensor:
    a, b = a.T if options.get("transA") else a, b.T if options.get("transB") else b
    if c is not None and c.shape == (len(a), 1) and b.T.is_contiguous() and alpha == beta == 1:
        return functional.linear(b.T, a.contiguous(), c[:, 0].contiguous()).T  # keeps the channels last
    return a @ b if c is None else torch.addmm(c, a, b, alpha=alpha, beta=beta)


def _matmul(a: Tensor, b: Tensor) -> Tensor:
    if a.ndim < 2 or b.ndim < 2 or a.shape[-1] < 64 * max(a.shape[-2], b.shape[-1], 64):
        return a @ b
    # A covariance has few outputs and long sums, which would leave most of the GPU idle.
    parts = math.gcd(a.shape[-1], 240)
    return (a.unflatten(-1, (parts, -1)).transpose(-2, -3) @ b.unflatten(-2, (parts, -1))).sum(-3)


def _pad(x: Tensor, pads: list[int], value: Any = None, axes: Any = None, mode: str = "constant") -> Tensor:
    axes = [axis % x.ndim for axis in axes or range(x.ndim)]
    widths = {axis: (pads[index], pads[index + len(axes)]) for index, axis in enumerate(axes)}
    padded = [axis for axis, pair in widths.items() if any(pair)]
    if not padded:
        return x
    first = min(padded) if mode == "constant" else min(*padded, x.ndim - 2)
    flat = [width for axis in reversed(range(first, x.ndim)) for width in widths.get(axis, (0, 0))]
    return functional.pad(x, flat, "replicate" if mode == "edge" else mode, value)


def _resize(x: Tensor, _roi: Any = None, scales: Any = None, sizes: Any = None, **options: Any) -> Tensor:
    sizes = sizes or [int(length * scale) for length, scale in zip(x.shape, scales, strict=True)]
    size = sizes[2:]
    grid = options.get("coordinate_transformation_mode", "half_pixel")
    if options.get("mode", "nearest") == "nearest":
        return functional.interpolate(x, size, mode="nearest" if grid == "asymmetric" else "nearest-exact")
    return functional.interpolate(x, size, mode=f"bi{options['mode']}", align_corners=grid == "align_corners")


def _slice(x: Tensor, starts: list[int], ends: list[int], axes: Any = None, steps: Any = None) -> Tensor:
    for start, end, axis, step in zip(starts, ends, axes or range(x.ndim), steps or [1] * x.ndim, strict=False):
        kept = range(x.shape[axis])[start:end:step]
        ascending = kept if step > 0 else kept[::-1]
        x = x[(slice(None),) * (axis % x.ndim) + (slice(ascending.start, ascending.stop, ascending.step),)]
        x = x if step > 0 else x.flip(axis)
    return x


def _gather(x: Tensor, indices: Tensor, axis: int = 0) -> Tensor:
    return x[(slice(None),) * (axis % x.ndim) + (indices.long(),)]


def _unsqueeze(x: Tensor, axes: Any) -> Tensor:
    axes = axes if isinstance(axes, list) else [axes]
    return functools.reduce(Tensor.unsqueeze, sorted(axis % (x.ndim + len(axes)) for axis in axes), x)


def _depth_to_space(x: Tensor, blocksize: int, mode: str = "DCR") -> Tensor:
    batch, _, height, width = x.shape
    if mode == "CRD":
        blocks = x.unflatten(1, (-1, blocksize, blocksize)).permute(0, 4, 2, 5, 3, 1)
    else:
        blocks = x.unflatten(1, (blocksize, blocksize, -1)).permute(0, 4, 1, 5, 2, 3)
    return blocks.reshape(batch, height * blocksize, width * blocksize, -1).permute(0, 3, 1, 2)


def _space_to_depth(x: Tensor, blocksize: int) -> Tensor:
    blocks = x.unflatten(3, (-1, blocksize)).unflatten(2, (-1, blocksize))
    return blocks.permute(0, 2, 4, 3, 5, 1).flatten(3).permute(0, 3, 1, 2)


def _pool(pool: Callable[..., Tensor], x: Tensor, kernel_shape: list[int], **options: Any) -> Tensor:
    pads = options.get("pads", [0] * 4)
    rounds_up = bool(options.get("ceil_mode")) or pads[:2] != pads[2:]  # torch cannot pad only the far sides
    extra = {"count_include_pad": bool(options.get("count_include_pad"))} if pool is functional.avg_pool2d else {}
    return pool(x, kernel_shape, options.get("strides", 1), pads[:2], ceil_mode=rounds_up, **extra)


def _grid_sample(x: Tensor, grid: Tensor, align_corners: int = 0, **options: Any) -> Tensor:
    return functional.grid_sample(x, grid, align_corners=bool(align_corners), **options)


def _reduce(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def reduce(x: Tensor, axes: Sequence[int] | None = None, keepdims: int = 1, **_: Any) -> Tensor:
        return function(x, dim=tuple(axes or range(x.ndim)), keepdim=bool(keepdims))

    return reduce


def _dtype(element_type: int) -> torch.dtype:
    return getattr(torch, helper.tensor_dtype_to_np_dtype(element_type).name)


_OPS: dict[str, Callable[..., Any]] = {
    **{name: getattr(torch, name.lower()) for name in _AS_IN_TORCH.split()},
    "And": torch.logical_and,
    "ArgMax": lambda x, axis=0, keepdims=1, **_: x.argmax(axis, bool(keepdims)),
    "ArgMin": lambda x, axis=0, keepdims=1, **_: x.argmin(axis, bool(keepdims)),
    "AveragePool": functools.partial(_pool, functional.avg_pool2d),
    "Cast": lambda x, to, **_: x.to(_dtype(to)),
    "Clip": lambda x, low=None, high=None: x.clamp(low, high),
    "Concat": lambda *parts, axis: torch.cat(parts, axis),
    "Constant": lambda **value: torch.as_tensor(*value.values()),
    "ConstantOfShape": lambda shape, value=None: (torch.zeros(1) if value is None else value)[0].expand(shape),
    "Conv": _conv,
    "DepthToSpace": _depth_to_space,
    "Div": lambda a, b: torch.div(a, b, rounding_mode=None if a.is_floating_point() else "trunc"),
    "Equal": torch.eq,
    "Expand": lambda x, shape: x.expand(torch.broadcast_shapes(x.shape, shape)),
    "Flatten": lambda x, axis=1: x.reshape(math.prod(x.shape[:axis]), -1),
    "Gather": _gather,
    "GatherElements": lambda x, indices, axis=0: x.gather(axis, indices.long()),
    "Gemm": _gemm,
    "GlobalAveragePool": lambda x: x.mean((2, 3), keepdim=True),
    "GreaterOrEqual": torch.ge,
    "GridSample": _grid_sample,
    "Identity": lambda x: x,
    "LeakyRelu": lambda x, alpha=0.01: functional.leaky_relu(x, alpha),
    "LessOrEqual": torch.le,
    "MatMul": _matmul,
    "Max": lambda *parts: functools.reduce(torch.maximum, parts),
    "MaxPool": functools.partial(_pool, functional.max_pool2d),
    "Min": lambda *parts: functools.reduce(torch.minimum, parts),
    "Mod": lambda a, b, fmod=0: a.fmod(b) if fmod else a % b,
    "Not": torch.logical_not,
    "Or": torch.logical_or,
    "Pad": _pad,
    "Range": torch.arange,
    "ReduceL2": _reduce(torch.linalg.vector_norm),
    "ReduceMax": _reduce(torch.amax),
    "ReduceMean": _reduce(torch.mean),
    "ReduceMin": _reduce(torch.amin),
    "ReduceSum": _reduce(torch.sum),
    "Reshape": lambda x, shape, **_: x.reshape([length or x.shape[axis] for axis, length in enumerate(shape)]),
    "Resize": _resize,
    "Shape": lambda x, start=0, end=None: torch.tensor(x.shape[start:end]),
    "Sign": torch.sign,
    "Slice": _slice,
    "Softmax": lambda x, axis=-1: x.softmax(axis),
    "SpaceToDepth": _space_to_depth,
    "Split": lambda x, split=None, axis=0, num_outputs=0: x.split(split, axis) if split else x.chunk(num_outputs, axis),
    "Squeeze": lambda x, axes=None: x.squeeze() if axes is None else x.squeeze(axes),
    "Transpose": lambda x, perm: x.permute(perm),
    "Unsqueeze": _unsqueeze,
}
