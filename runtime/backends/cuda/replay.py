"""CUDA graphs: a run's many kernel launches, recorded once and then replayed as one."""

from collections.abc import Callable

from runtime.backends.cuda.device import Device
from runtime.backends.cuda.driver import bindings, call


class Replay:
    """Calls `enqueue` the first time, and replays a recording of it from then on.

    The first run lets a library finish setting up, which it may not do while being recorded, and a picture that
    is painted only once never pays for a recording. Work that cannot be recorded is simply queued every time.
    """

    def __init__(self, device: Device, enqueue: Callable[[], None]) -> None:
        self._device = device
        self._enqueue = enqueue
        self._runs = 0
        self._recording: int | None = None

    def __call__(self) -> None:
        if self._runs == 1:
            self._recording = self._record()
        if self._recording is None:
            self._enqueue()
        else:
            call("cuGraphLaunch", self._recording, self._device.compute)
        self._runs += 1

    def _record(self) -> int | None:
        stream = self._device.compute
        # Relaxed, so that other threads and the garbage collector may go on using CUDA.
        call("cuStreamBeginCapture", stream, bindings().CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED)
        try:
            self._enqueue()
            complete = True
        except Exception:  # a fault that is not the recording's comes back when the work is queued plainly
            complete = False
        finally:
            status, graph = bindings().cuStreamEndCapture(stream)
        if int(status):
            return None
        try:
            return self._device.create(self, "cuGraphInstantiate", "cuGraphExecDestroy", graph, 0) if complete else None
        finally:
            call("cuGraphDestroy", graph)
