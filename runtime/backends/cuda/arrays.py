"""Other libraries' GPU arrays: torch, CuPy, pycuda, and whatever has the CUDA array interface or DLPack."""

import math
import sys
from dataclasses import dataclass
from typing import Any

import numpy as np

from runtime.errors import InputError

CUDA_DEVICE_TYPES = (2, 13)  # in DLPack: device memory and managed memory
LEGACY_STREAM = 1  # CUDA's handle for the default stream


@dataclass(frozen=True)
class DeviceView:
    """Contiguous memory that belongs to another library."""

    pointer: int
    nbytes: int
    dtype: np.dtype[Any]
    stream: int | None  # where its owner works on it, if the owner says
    keep_alive: object


def is_device_array(array: object) -> bool:
    if isinstance(array, np.ndarray):
        return False
    if hasattr(array, "__dlpack_device__"):
        return array.__dlpack_device__()[0] in CUDA_DEVICE_TYPES
    return hasattr(array, "__cuda_array_interface__")


def describe(array: Any) -> tuple[tuple[int, ...], np.dtype[Any]]:
    """The shape and element type of a GPU array."""
    interface = _interface(array, LEGACY_STREAM)
    return tuple(interface["shape"]), np.dtype(interface["typestr"])


def view_of(array: Any, consumer_stream: int) -> DeviceView:
    """The array's memory. A strided array is first packed on the GPU, by its own library."""
    if _is_tensor(array):
        array = array.contiguous()
    interface = _interface(array, consumer_stream)
    if not _is_packed(interface) and hasattr(array, "copy"):
        array = array.copy()
        interface = _interface(array, consumer_stream)
    if not _is_packed(interface):
        raise InputError("The GPU array has gaps or reordered axes. Pass a C-contiguous copy.")
    dtype = np.dtype(interface["typestr"])
    nbytes = math.prod(interface["shape"]) * dtype.itemsize
    return DeviceView(int(interface["data"][0]), nbytes, dtype, interface.get("stream"), (array, interface))


def empty_like(like: Any, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Any:
    """A new array from the same library, and on the same GPU, as `like`."""
    if _is_tensor(like):
        return like.new_empty(shape, dtype=getattr(sys.modules["torch"], dtype.name))
    library = type(like).__module__.partition(".")[0]
    if library == "cupy":
        with like.device:
            return type(like)(shape, dtype)
    if library == "pycuda":
        return type(like)(shape, dtype, allocator=like.allocator)
    if hasattr(like, "__array_namespace__"):
        return like.__array_namespace__().empty(shape, dtype=dtype, device=like.device)
    raise InputError(
        f"A {type(like).__name__} can be read, but Impasto cannot make one for the result. "
        "Wrap it, with no copy, by `torch.as_tensor` or `cupy.asarray`."
    )


def _is_tensor(array: object) -> bool:
    return "torch" in sys.modules and isinstance(array, sys.modules["torch"].Tensor)


def _interface(array: Any, consumer_stream: int) -> dict[str, Any]:
    if _is_tensor(array):
        # torch's own description leaves the stream out.
        stream = sys.modules["torch"].cuda.current_stream(array.device).cuda_stream
        return {**array.detach().__cuda_array_interface__, "stream": stream or LEGACY_STREAM}
    if hasattr(array, "__cuda_array_interface__"):
        return dict(array.__cuda_array_interface__)
    from cuda.core.utils import StridedMemoryView

    view = StridedMemoryView.from_dlpack(array, stream_ptr=consumer_stream)
    strides = [step * view.dtype.itemsize for step in view.strides or ()]
    return {
        "data": (view.ptr, False),
        "shape": view.shape,
        "strides": strides,
        "typestr": view.dtype.str,
        "owner": view,
    }


def _is_packed(interface: dict[str, Any]) -> bool:
    shape, item_size = interface["shape"], np.dtype(interface["typestr"]).itemsize
    return all(
        shape[axis] == 1 or stride == math.prod(shape[axis + 1 :]) * item_size
        for axis, stride in enumerate(interface.get("strides") or ())
    )
