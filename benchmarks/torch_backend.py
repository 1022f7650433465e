"""A GPU back end whose kernels are torch's. Its buffers, copies, streams, CUDA graphs and checks are the product's."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import nullcontext
from functools import partial
from types import SimpleNamespace

import onnxruntime as ort
import torch

from benchmarks.torch_onnx import TorchGraph
from runtime.backends.base import Graph
from runtime.backends.cache import digest
from runtime.backends.cuda.device import Device, DeviceBuffer
from runtime.backends.cuda.driver import Gpu
from runtime.backends.gpu import Buffers, GpuBackend, Program
from runtime.backends.gpu_choice import gpu_backends
from runtime.backends.onnxruntime_cuda import PROVIDER
from runtime.backends.precision import gpu_model
from runtime.engine.manifest import Precision

Tensors = Mapping[str, torch.Tensor]


class TorchBackend(GpuBackend):
    name = "torch"

    def _candidates(self, graph: Graph, precision: Precision) -> Iterator[Callable[[], Program]]:
        model = gpu_model(graph.onnx, precision)
        yield partial(TorchProgram, self._cuda, TorchGraph(model, self.device), digest(model))

    def bind_function(
        self, function: Callable[[Tensors], Tensors], inputs: Buffers, outputs: Buffers
    ) -> Callable[[], None]:
        """Like `bind`, for any torch code."""
        return self._bind([(TorchProgram(self._cuda, function, ""), inputs, outputs)], recorded=True)


class TorchProgram:
    def __init__(self, device: Device, function: Callable[[Tensors], Tensors], model_digest: str) -> None:
        self.identity = f"torch {torch.__version__} {model_digest}"
        self._device = device
        self._function = function
        torch.cuda.synchronize()  # the weights were uploaded on another stream

    def bind(self, inputs: Buffers, outputs: Buffers, recorded: bool) -> Callable[[], None]:
        stream = torch.cuda.ExternalStream(self._device.compute, self._device.gpu.index)
        sources = {name: _as_tensor(buffer) for name, buffer in inputs.items()}
        targets = {name: _as_tensor(buffer) for name, buffer in outputs.items()}

        def enqueue() -> None:
            with torch.cuda.stream(stream), torch.inference_mode():
                # A recording keeps the addresses of its intermediates, so torch must never lend them out again.
                recording = torch.cuda.is_current_stream_capturing()
                with torch.cuda.use_mem_pool(pool()) if recording else nullcontext():
                    for name, result in self._function(sources).items():
                        targets[name].copy_(result)

        pool = self._device.hold(enqueue, torch.cuda.MemPool())
        return enqueue


def usable_backends(gpu: Gpu) -> dict[str, Callable[[], GpuBackend]]:
    """The product's GPU back ends that are installed, best first, and then torch's."""
    backends = gpu_backends(gpu, "auto" if PROVIDER in ort.get_available_providers() else "tensorrt")
    return backends | {"torch": partial(TorchBackend, gpu)}


def _as_tensor(buffer: DeviceBuffer) -> torch.Tensor:
    interface = {"version": 2, "data": (buffer.pointer, False), "shape": buffer.shape, "typestr": buffer.dtype.str}
    return torch.as_tensor(SimpleNamespace(__cuda_array_interface__=interface), device="cuda")
