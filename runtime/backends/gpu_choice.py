"""The ways to use an NVIDIA GPU, tried in turn."""

from collections.abc import Callable, Sequence
from functools import partial

from runtime.backends.base import Backend, Graph
from runtime.backends.cuda import driver
from runtime.backends.gpu import GpuBackend
from runtime.backends.onnxruntime_cuda import OnnxRuntimeCudaBackend
from runtime.backends.tensorrt.backend import TensorRTBackend
from runtime.backends.tensorrt.library import installed_libraries, load_library
from runtime.errors import DeviceError, ImpastoError, notice


def gpu_backends(
    gpu: driver.Gpu, backend: str = "auto", graphs: Sequence[Graph] = ()
) -> dict[str, Callable[[], GpuBackend]]:
    """The installed ways to use a GPU, by name and best first. Each call opens one that runs `graphs`, or raises."""

    def tried_out(name: str) -> GpuBackend:
        opened = OnnxRuntimeCudaBackend(gpu) if name == "onnxruntime" else TensorRTBackend(gpu, load_library(name))
        try:
            opened.try_out(graphs)
        except BaseException:
            opened.close()
            raise
        return opened

    built_with = {record.library for graph in graphs for record, _ in graph.plans}
    names = sorted(installed_libraries(), key=lambda name: name not in built_with) if backend != "onnxruntime" else []
    return {name: partial(tried_out, name) for name in names + ["onnxruntime"] * (backend != "tensorrt")}


def open_gpu(index: int, backend: str, graphs: Sequence[Graph]) -> Backend:
    reasons = []
    for name, open_one in gpu_backends(driver.find_gpu(index), backend, graphs).items():
        try:
            opened = open_one()
        except ImpastoError as error:
            reasons.append(f"{name}: {error}")
            continue
        if reasons:
            notice(f"Using {name}, the next best choice. {' '.join(reasons)}")
        return opened
    raise DeviceError(
        " ".join(reasons) or 'TensorRT is not installed. Run `pip install ".[tensorrt]"` in the checkout.'
    )
