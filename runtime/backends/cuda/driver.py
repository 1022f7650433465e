"""Checked calls to the CUDA driver, and what it says about this machine's GPUs."""

import ctypes
import sys
from dataclasses import dataclass
from functools import cache
from typing import Any

from runtime.errors import DeviceError

LEAST_DRIVER = 13000  # CUDA 13.0, as the driver counts
UPDATE_DRIVER = "Install NVIDIA driver 580 or later from https://www.nvidia.com/drivers, then restart."
INSTALL_GPU_SUPPORT = 'Run `pip install ".[tensorrt]"` (or ".[rtx]", or ".[cuda]") in the Impasto checkout.'

_NOTHING_TO_DRIVE = (34, 100)  # CUDA_ERROR_STUB_LIBRARY and CUDA_ERROR_NO_DEVICE
_CURES = {
    "CUDA_ERROR_OUT_OF_MEMORY": "Close other programs that use the GPU, paint at a smaller size, or use the CPU.",
    "CUDA_ERROR_SYSTEM_DRIVER_MISMATCH": "The driver was updated while in use: restart the machine.",
    "CUDA_ERROR_NOT_INITIALIZED": "CUDA does not survive a fork: start worker processes with the 'spawn' method.",
}


@dataclass(frozen=True)
class Gpu:
    index: int
    name: str
    target: str  # its architecture, such as "sm86"
    memory: int
    driver: int  # the newest CUDA that its driver runs


@cache
def bindings() -> Any:
    try:
        from cuda.bindings import driver
    except ModuleNotFoundError as error:
        raise DeviceError(f"Impasto's GPU packages are not installed. {INSTALL_GPU_SUPPORT}") from error
    return driver


def call(function: str, *arguments: Any) -> Any:
    """Call the driver and return the result, if the function has one. A bad status is a `DeviceError`."""
    status, *results = getattr(bindings(), function)(*arguments)
    if int(status):
        cure = _CURES.get(status.name, "Run `impasto doctor`, or use the CPU.")
        raise DeviceError(f"The GPU failed in {function} ({status.name}). {cure}")
    return results[0] if results else None


def gpu_present() -> bool:
    """Whether there is an NVIDIA GPU, usable or not. Asks the driver itself, so that it needs no package."""
    try:
        library = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return False
    return library.cuInit(0) not in _NOTHING_TO_DRIVE


def list_gpus() -> list[Gpu]:
    """At least one GPU, or a `DeviceError` that says why there is none."""
    if not gpu_present():
        raise DeviceError(
            "No NVIDIA GPU was found. If this machine has one, check that `nvidia-smi` lists it, that "
            "CUDA_VISIBLE_DEVICES does not hide it, and that a container was started with `--gpus all`."
        )
    call("cuInit", 0)
    version = call("cuDriverGetVersion")
    if version < LEAST_DRIVER:
        raise DeviceError(f"The NVIDIA driver runs CUDA {cuda_version(version)}, and Impasto needs 13. {UPDATE_DRIVER}")
    return [_describe_gpu(index, version) for index in range(call("cuDeviceGetCount"))]


def find_gpu(index: int) -> Gpu:
    gpus = list_gpus()
    if index >= len(gpus):
        choices = ", ".join(f"cuda:{gpu.index} ({gpu.name})" for gpu in gpus)
        raise DeviceError(f"There is no cuda:{index}. Choose from {choices}.")
    return gpus[index]


def cuda_version(number: int) -> str:
    return f"{number // 1000}.{number % 1000 // 10}"


def _describe_gpu(index: int, driver_version: int) -> Gpu:
    handle = call("cuDeviceGet", index)
    attributes = bindings().CUdevice_attribute
    major = call("cuDeviceGetAttribute", attributes.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, handle)
    minor = call("cuDeviceGetAttribute", attributes.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, handle)
    name = call("cuDeviceGetName", 256, handle).partition(b"\0")[0].decode()
    return Gpu(index, name, f"sm{major}{minor}", call("cuDeviceTotalMem", handle), driver_version)
