"""Back ends, and the choice between them."""

import re
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from runtime.backends.base import Backend
from runtime.cuda import driver
from runtime.engine import Engine
from runtime.errors import DeviceError, ImpastoError, SettingError, notice

if TYPE_CHECKING:
    from runtime.backends.gpu import GpuBackend

BACKENDS = ("auto", "tensorrt", "onnxruntime")


def open_backend(engine: Engine, device: str = "auto", backend: str = "auto", threads: int | None = None) -> Backend:
    """Asking for a GPU or for TensorRT and not getting it is an error. "auto" says why not, and uses the CPU."""
    from runtime.backends.cpu import CpuBackend

    choice = re.fullmatch(r"auto|cpu|cuda(?::([0-9]{1,4}))?", str(device))
    if choice is None:
        raise SettingError(f"There is no device {device!r}. Choose auto, cpu, cuda, or a numbered GPU such as cuda:1.")
    if backend not in BACKENDS:
        raise SettingError(f"There is no back end {backend!r}. Choose from {', '.join(BACKENDS)}.")
    if choice[0] == "cpu" and backend == "tensorrt":
        raise SettingError("TensorRT does not run on the CPU. Choose the device cuda, or the back end onnxruntime.")

    if choice[0].startswith("cuda") or backend == "tensorrt":
        return _open_gpu(engine, int(choice[1] or 0), backend)
    if choice[0] == "auto" and driver.gpu_present():
        try:
            return _open_gpu(engine, 0, backend)
        except DeviceError as error:
            notice(f"Painting on the CPU, because the NVIDIA GPU cannot be used. {error}")
    return CpuBackend(threads)


def gpu_backends(engine: Engine, gpu: driver.Gpu, backend: str = "auto") -> dict[str, Callable[[], "GpuBackend"]]:
    """The installed ways to use a GPU, by name and best first. Each call opens one that works, or raises."""
    from runtime.backends.onnxruntime_cuda import OnnxRuntimeCudaBackend
    from runtime.backends.tensorrt import TensorRTBackend
    from runtime.plans.library import installed_libraries, load_library

    def with_tensorrt(name: str) -> "GpuBackend":
        return TensorRTBackend(engine, gpu, load_library(name))

    makers: dict[str, Callable[[], GpuBackend]] = {}
    if backend != "onnxruntime":
        built_with = {plan.library for plan in engine.manifest.plans}
        for name in sorted(installed_libraries(), key=lambda name: name not in built_with):
            makers[name] = partial(with_tensorrt, name)
    if backend != "tensorrt":
        makers["onnxruntime"] = partial(OnnxRuntimeCudaBackend, engine, gpu)
    return {name: partial(_tried_out, make) for name, make in makers.items()}


def _tried_out(make: Callable[[], "GpuBackend"]) -> "GpuBackend":
    backend = make()
    try:
        backend.try_out()
    except BaseException:
        backend.close()
        raise
    return backend


def _open_gpu(engine: Engine, index: int, backend: str) -> Backend:
    reasons = []
    for name, open_one in gpu_backends(engine, driver.find_gpu(index), backend).items():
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
