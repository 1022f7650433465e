"""ONNX Runtime on the CPU."""

import ctypes
import os
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import numpy.typing as npt
import onnxruntime as ort

from runtime.backends.base import Call, Graph, Limits, Shape, run_each
from runtime.errors import DeviceError, EngineError, gist, is_out_of_memory, out_of_memory

_GPU_FRAME = "The frame is on a GPU, but this Stylizer runs on the CPU. Pass a NumPy array."
THREAD_OWNERS: weakref.WeakSet[Any] = weakref.WeakSet()


@contextmanager
def graph_errors(name: str) -> Iterator[None]:
    """Around ONNX Runtime, whose errors share no base class."""
    try:
        yield
    except Exception as error:
        if is_out_of_memory(error):
            raise out_of_memory(f"to run the {name} graph") from error
        raise EngineError(f"The engine's {name} graph cannot run ({gist(error)}). Build the engine again.") from error


def cpu_session(name: str, model: bytes, threads: int | None, *, keep_memory: bool = True) -> ort.InferenceSession:
    """`keep_memory` holds on to the working memory between runs, which suits a graph that runs often."""
    options = ort.SessionOptions()
    options.intra_op_num_threads = min(threads or 0, os.cpu_count() or 1)
    options.log_severity_level = 4  # failures come back as exceptions
    options.enable_cpu_mem_arena = keep_memory
    options.enable_mem_pattern = False  # a pattern is kept for every shape ever seen
    # Idle workers of one graph would otherwise spin against the next graph and the codecs.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    options.add_session_config_entry("session.intra_op.spin_duration_us", "25")
    with graph_errors(name):
        session = ort.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    THREAD_OWNERS.add(session)
    return session


def _abandon_thread_owners() -> None:
    """In a forked child, freeing a parent's session would wait for ever for threads that are not there."""
    for owner in THREAD_OWNERS:
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(owner))


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_abandon_thread_owners)


class CpuBackend:
    name = "onnxruntime"
    device = "cpu"
    limits = Limits(tile_side=384, cached_pixels=1_000_000, runs_at_once=True)

    def __init__(self, threads: int | None = None) -> None:
        self._threads = threads
        self._sessions: dict[bytes, ort.InferenceSession] = {}

    def allocate(self, shape: Shape, dtype: npt.DTypeLike) -> npt.NDArray[Any]:
        return np.zeros(shape, dtype)

    def write(self, buffer: Any, array: Any) -> None:
        if not isinstance(array, np.ndarray):
            raise DeviceError(_GPU_FRAME)
        np.copyto(buffer, array)

    def copy(self, target: Any, source: Any) -> None:
        np.copyto(target, source)

    def prepare(self, graph: Graph) -> None:
        """A session opens in milliseconds."""

    def bind(self, graph: Graph, inputs: Mapping[str, Any], outputs: Mapping[str, Any]) -> Callable[[], None]:
        if graph.onnx not in self._sessions:
            self._sessions[graph.onnx] = cpu_session(
                graph.name, graph.onnx, self._threads, keep_memory=graph.runs_often
            )
        session = self._sessions[graph.onnx]
        binding = session.io_binding()
        buffers = ((binding.bind_input, dict(inputs)), (binding.bind_output, dict(outputs)))
        with graph_errors(graph.name):
            for attach, arrays in buffers:
                for name, array in arrays.items():
                    attach(name, "cpu", 0, array.dtype, array.shape, array.ctypes.data)

        def run(_keep_alive: object = buffers) -> None:
            with graph_errors(graph.name):
                session.run_with_iobinding(binding)

        return run

    def bind_all(self, calls: Sequence[Call], *, lasting: bool, hurried: bool = False) -> Callable[[], None]:
        return partial(run_each, [self.bind(*call) for call in calls])

    def read(self, buffer: Any) -> Callable[[], npt.NDArray[Any]]:
        contents: npt.NDArray[Any] = buffer.copy()
        return lambda: contents

    def read_like(self, buffer: Any, like: Any) -> Any:
        raise DeviceError(_GPU_FRAME)

    def close(self) -> None:
        self._sessions.clear()
