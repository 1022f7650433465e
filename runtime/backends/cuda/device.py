"""One user's share of a GPU: three streams, and the memory, events and graphs that it owns."""

import ctypes
import math
import weakref
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import numpy as np
import numpy.typing as npt

from runtime.backends.cuda.driver import Gpu, bindings, call
from runtime.errors import DeviceError

_NON_BLOCKING = 1  # a stream that does not wait for the default stream
_NO_TIMING = 2  # the cheapest kind of event

T = TypeVar("T")


class Device:
    """Everything but `current` and `close` must be called inside `with device.current()`.

    The garbage collector may drop an object on any thread, even during a graph capture, when freeing is forbidden.
    So it only marks what the object held, and `sweep` frees that once the GPU is done with it.
    """

    def __init__(self, gpu: Gpu) -> None:
        self.gpu = gpu
        self.closed = False
        self._owned: dict[object, Callable[[], object]] = {}
        self._dropped: deque[object] = deque()
        self._handle = call("cuDeviceGet", gpu.index)
        # The primary context is the one that torch, CuPy, TensorRT and ONNX Runtime use.
        self._context = call("cuDevicePrimaryCtxRetain", self._handle)
        with self.current():
            self._streams = [int(call("cuStreamCreate", _NON_BLOCKING)) for _ in range(3)]
        self.upload, self.compute, self.download = self._streams

    @contextmanager
    def current(self) -> Iterator[None]:
        """Make this GPU the thread's own for a while, then give back the caller's context, which may be pycuda's."""
        if self.closed:
            raise DeviceError("This Stylizer has been closed. Make a new one.")
        call("cuCtxPushCurrent", self._context)
        try:
            yield
        finally:
            call("cuCtxPopCurrent")

    def own(self, holder: object, release: Callable[[], object]) -> None:
        """Call `release` after `holder` has gone, or on closing. It must not refer to `holder`."""
        key = object()
        self._owned[key] = release
        weakref.finalize(holder, self._dropped.append, key)

    def create(self, holder: object, make: str, destroy: str, *arguments: Any) -> int:
        """Call the driver's `make`, and return a handle that lives as long as `holder`."""
        handle = int(call(make, *arguments))
        self.own(holder, lambda: call(destroy, handle))
        return handle

    def hold(self, holder: object, resource: T) -> Callable[[], T]:
        """Keep the only reference to a library's object, whose destructor frees GPU memory. Returns its getter."""
        box = [resource]
        self.own(holder, box.clear)
        return lambda: box[0]

    def sweep(self) -> None:
        while self._dropped:
            keys = [self._dropped.popleft() for _ in range(len(self._dropped))]
            self.synchronize()
            for key in keys:
                self._owned.pop(key)()

    def synchronize(self) -> None:
        for stream in self._streams:
            call("cuStreamSynchronize", stream)

    def close(self) -> None:
        if self.closed:
            return
        try:
            with self.current():
                self.synchronize()
                while self._owned:
                    self._owned.popitem()[1]()  # newest first, as later things are built on earlier ones
                for stream in self._streams:
                    call("cuStreamDestroy", stream)
        finally:
            self.closed = True
            call("cuDevicePrimaryCtxRelease", self._handle)


class DeviceBuffer:
    """A contiguous tensor in GPU memory, not yet filled."""

    def __init__(self, device: Device, shape: tuple[int, ...], dtype: npt.DTypeLike = np.uint8) -> None:
        self.shape = tuple(shape)
        self.dtype = np.dtype(dtype)
        self.nbytes = math.prod(shape) * self.dtype.itemsize
        device.sweep()
        # TensorRT wants an address even for an empty tensor.
        self.pointer = device.create(self, "cuMemAlloc", "cuMemFree", max(self.nbytes, 1))


class PinnedBuffer:
    """Host memory that the GPU can copy to and from while it computes."""

    def __init__(self, device: Device, nbytes: int) -> None:
        self.pointer = device.create(self, "cuMemHostAlloc", "cuMemFreeHost", nbytes, 0)
        self._memory = (ctypes.c_ubyte * nbytes).from_address(self.pointer)

    def view(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> npt.NDArray[Any]:
        """Valid only while this buffer lives."""
        return np.frombuffer(memoryview(self._memory), dtype, math.prod(shape)).reshape(shape)


class Event:
    """A point in a stream's work."""

    def __init__(self, device: Device) -> None:
        self._handle = device.create(self, "cuEventCreate", "cuEventDestroy", _NO_TIMING)

    def record(self, stream: int) -> None:
        call("cuEventRecord", self._handle, stream)

    def order(self, first: int, then: int) -> None:
        """Make later work on stream `then` wait for what is now queued on stream `first`. The host does not wait."""
        self.record(first)
        call("cuStreamWaitEvent", then, self._handle, 0)

    def reached(self) -> bool:
        return not int(bindings().cuEventQuery(self._handle)[0])

    def wait(self) -> None:
        call("cuEventSynchronize", self._handle)
