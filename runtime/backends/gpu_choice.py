"""The ways to use an NVIDIA GPU, tried in turn."""

from collections.abc import Callable, Container
from functools import partial

from runtime.backends.base import Backend
from runtime.backends.cuda import driver
from runtime.backends.gpu import GpuBackend
from runtime.backends.onnxruntime_cuda import OnnxRuntimeCudaBackend
from runtime.backends.tensorrt.backend import TensorRTBackend
from runtime.backends.tensorrt.library import installed_libraries, load_library
from runtime.errors import DeviceError, ImpastoError, notice


def gpu_backends(
    gpu: driver.Gpu, backend: str = "auto", built_with: Container[str] = ()
) -> dict[str, Callable[[], GpuBackend]]:
    """The installed ways to use a GPU, by name and best first. Each call opens one that works, or raises."""

    def with_tensorrt(name: str) -> GpuBackend:
        return TensorRTBackend(gpu, load_library(name))

    makers: dict[str, Callable[[], GpuBackend]] = {}
    if backend != "onnxruntime":
        for name in sorted(installed_libraries(), key=lambda name: name not in built_with):
            makers[name] = partial(with_tensorrt, name)
    if backend != "tensorrt":
        makers["onnxruntime"] = partial(OnnxRuntimeCudaBackend, gpu)
    return {name: partial(_tried_out, make) for name, make in makers.items()}


def _tried_out(make: Callable[[], GpuBackend]) -> GpuBackend:
    backend = make()
    try:
        backend.try_out()
    except BaseException:
        backend.close()
        raise
    return backend


def open_gpu(index: int, backend: str, built_with: Container[str]) -> Backend:
    reasons = []
    for name, open_one in gpu_backends(driver.find_gpu(index), backend, built_with).items():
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
