"""Moving arrays in and out of buffers while the GPU computes.

Only the compute stream ever touches a buffer. The slow trip over the bus is made by another stream, to or from a
staging slot, so the next frame can arrive and the last result can leave while the network runs:

    array -> pinned -(upload)-> slot -(compute)-> buffer ... buffer -(compute)-> slot -(download)-> pinned -> array
"""

from collections import OrderedDict, deque
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
import numpy.typing as npt

from runtime.backends.cuda.arrays import DeviceView, empty_like, view_of
from runtime.backends.cuda.device import Device, DeviceBuffer, Event, PinnedBuffer
from runtime.backends.cuda.driver import bindings, call
from runtime.backends.cuda.host_copy import HostCopier
from runtime.errors import InputError

LEAST_SLOT_BYTES = 4096
MOST_SLOTS = 32  # of one size
QUEUED_BYTES = 32 << 20  # how far the host may run ahead, in slots of one size; it may always fill two
MOST_SIZES = 4


class Slot:
    def __init__(self, device: Device, capacity: int) -> None:
        self.capacity = capacity
        self.on_device = DeviceBuffer(device, (capacity,))
        self.on_host = PinnedBuffer(device, capacity)
        self.done = Event(device)


class SlotPool:
    """Reuses slots, oldest first. Sizes are powers of two, so that pictures of many sizes share a few."""

    def __init__(self, device: Device) -> None:
        self._device = device
        self._queues: OrderedDict[int, deque[Slot]] = OrderedDict()

    def take(self, nbytes: int) -> Slot:
        capacity = max(LEAST_SLOT_BYTES, 1 << (nbytes - 1).bit_length())
        queue = self._queue(capacity)
        if queue and (len(queue) >= _depth(capacity) or queue[0].done.reached()):
            queue[0].done.wait()
            return queue.popleft()
        return Slot(self._device, capacity)

    def give_back(self, slot: Slot) -> None:
        queue = self._queue(slot.capacity)
        if len(queue) < _depth(slot.capacity):
            queue.append(slot)

    def _queue(self, capacity: int) -> deque[Slot]:
        queue = self._queues[capacity] = self._queues.pop(capacity, deque())
        if len(self._queues) > MOST_SIZES:
            self._queues.popitem(last=False)
        return queue


def _depth(capacity: int) -> int:
    return min(max(QUEUED_BYTES // capacity, 2), MOST_SLOTS)


class Transfers:
    def __init__(self, device: Device) -> None:
        self._device = device
        self._inbound = SlotPool(device)
        self._outbound = SlotPool(device)
        self._host = HostCopier()
        device.own(self, self._host.close)
        with device.current():
            self._handover = Event(device)

    def upload(self, buffer: DeviceBuffer, array: npt.ArrayLike) -> None:
        device = self._device
        with device.current():
            slot = self._inbound.take(buffer.nbytes)
            self._host.copy(slot.on_host.view(buffer.shape, buffer.dtype), array)
            call("cuMemcpyHtoDAsync", slot.on_device.pointer, slot.on_host.pointer, buffer.nbytes, device.upload)
            self._handover.order(device.upload, then=device.compute)
            self.copy(buffer.pointer, slot.on_device.pointer, buffer.nbytes)
            slot.done.record(device.compute)
            self._inbound.give_back(slot)

    def download(self, buffer: DeviceBuffer) -> Callable[[], npt.NDArray[Any]]:
        device, shape, dtype = self._device, buffer.shape, buffer.dtype
        with device.current():
            slot = self._outbound.take(buffer.nbytes)
            self.copy(slot.on_device.pointer, buffer.pointer, buffer.nbytes)
            self._handover.order(device.compute, then=device.download)
            call("cuMemcpyDtoHAsync", slot.on_host.pointer, slot.on_device.pointer, buffer.nbytes, device.download)
            slot.done.record(device.download)

        @cache  # the slot may be given back only once
        def finish() -> npt.NDArray[Any]:
            with device.current():
                slot.done.wait()
            array = np.empty(shape, dtype)
            self._host.copy(array, slot.on_host.view(shape, dtype))
            self._outbound.give_back(slot)
            return array

        return finish

    def copy_from(self, buffer: DeviceBuffer, array: Any) -> None:
        view = view_of(array, self._device.compute)
        if (view.nbytes, view.dtype) != (buffer.nbytes, buffer.dtype):
            raise InputError(
                f"The GPU array holds {view.nbytes} bytes of {view.dtype}. Pass {buffer.dtype} of shape {buffer.shape}."
            )
        self._exchange(view, buffer.pointer, view.pointer)

    def copy_like(self, buffer: DeviceBuffer, like: Any) -> Any:
        result = empty_like(like, tuple(like.shape), buffer.dtype)
        view = view_of(result, self._device.compute)
        self._exchange(view, view.pointer, buffer.pointer)
        return result

    def copy(self, target: int, source: int, nbytes: int) -> None:
        call("cuMemcpyDtoDAsync", target, source, nbytes, self._device.compute)

    def _exchange(self, view: DeviceView, target: int, source: int) -> None:
        """Copy after the work that the array's owner has queued, and before any that it queues next."""
        device = self._device
        if view.stream is None and int(call("cuCtxGetCurrent")):
            call("cuCtxSynchronize")  # its owner names no stream, and may have a context of its own
        with device.current():
            self._check_gpu(view)
            if view.stream is None:
                self.copy(target, source, view.nbytes)
                call("cuStreamSynchronize", device.compute)
            else:
                self._handover.order(view.stream, then=device.compute)
                self.copy(target, source, view.nbytes)
                self._handover.order(device.compute, then=view.stream)

    def _check_gpu(self, view: DeviceView) -> None:
        ordinal = bindings().CUpointer_attribute.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL
        index = int(call("cuPointerGetAttribute", ordinal, view.pointer))
        if index != self._device.gpu.index:
            raise InputError(
                f"The array is on cuda:{index}, but this Stylizer runs on cuda:{self._device.gpu.index}. "
                f"Move the array, or pass device='cuda:{index}'."
            )
