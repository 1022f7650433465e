"""The choice between back ends."""

import importlib.util
import os
import re
from collections.abc import Callable, Sequence

from runtime.backends.base import Backend, Graph
from runtime.backends.cpu import CpuBackend
from runtime.backends.cuda import driver
from runtime.backends.openvino_cpu import OpenVinoBackend
from runtime.errors import DeviceError, ImpastoError, SettingError, notice

BACKENDS = ("auto", "tensorrt", "onnxruntime", "openvino")


def open_backend(
    device: str = "auto",
    backend: str = "auto",
    threads: int | None = None,
    graphs: Callable[[], Sequence[Graph]] = list,
) -> Backend:
    """Asking for a GPU or for TensorRT and not getting it is an error. "auto" says why not, and uses the CPU.

    A GPU's back end is chosen only once it has built and checked all `graphs`.
    """
    choice = re.fullmatch(r"auto|cpu|cuda(?::([0-9]{1,4}))?", str(device))
    if choice is None:
        raise SettingError(f"There is no device {device!r}. Choose auto, cpu, cuda, or a numbered GPU such as cuda:1.")
    if backend not in BACKENDS:
        raise SettingError(f"There is no back end {backend!r}. Choose from {', '.join(BACKENDS)}.")
    if choice[0] == "cpu" and backend == "tensorrt":
        raise SettingError("TensorRT does not run on the CPU. Choose the device cuda, or the back end onnxruntime.")
    if choice[0].startswith("cuda") and backend == "openvino":
        raise SettingError("OpenVINO does not run on an NVIDIA GPU. Choose the device cpu, or another back end.")

    if backend == "openvino":
        return OpenVinoBackend(threads, any_size=True)
    if choice[0].startswith("cuda") or backend == "tensorrt":
        return _open_gpu(int(choice[1] or 0), backend, graphs())
    if choice[0] == "auto" and driver.gpu_present():
        try:
            return _open_gpu(0, backend, graphs())
        except DeviceError as error:
            notice(f"Painting on the CPU, because the NVIDIA GPU cannot be used. {error}")
    if backend == "auto" and os.environ.get("IMPASTO_OPENVINO") != "0" and importlib.util.find_spec("openvino"):
        try:
            if (opened := OpenVinoBackend(threads)).has_bf16:  # in fp32 it gains too little to pay for compiling
                return opened
        except ImpastoError as error:
            notice(f"Painting with ONNX Runtime. {error}")
    return CpuBackend(threads)


def _open_gpu(index: int, backend: str, graphs: Sequence[Graph]) -> Backend:
    from runtime.backends.gpu_choice import open_gpu  # slow to import

    return open_gpu(index, backend, graphs)
