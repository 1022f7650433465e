"""What the GPU back ends share: buffers and transfers, and the rule that nothing runs until it has been checked."""

import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, Protocol

import numpy.typing as npt

from runtime.backends import cache
from runtime.backends.base import Call, Graph, Limits, Shape, run_each
from runtime.backends.check import Probe, probe_for, trial_graph
from runtime.backends.cuda.arrays import is_device_array
from runtime.backends.cuda.device import Device, DeviceBuffer
from runtime.backends.cuda.driver import Gpu, call
from runtime.backends.cuda.replay import Replay
from runtime.backends.cuda.transfers import Transfers
from runtime.backends.precision import precisions_for
from runtime.engine.manifest import Precision
from runtime.errors import EngineError, notice

Buffers = Mapping[str, DeviceBuffer]


class Program(Protocol):
    """One graph, compiled for the GPU."""

    identity: str  # changes with anything that could change its results

    def bind(self, inputs: Buffers, outputs: Buffers, recorded: bool) -> Callable[[], None]:
        """Return a call that queues one run on the compute stream. If `recorded`, it becomes part of a CUDA graph."""


class UnusableProgramError(EngineError):
    """This way of running a graph does not work here, but another may. The message is the reason alone."""


class GpuBackend(ABC):
    name: str
    limits = Limits(tile_side=2048)

    def __init__(self, gpu: Gpu) -> None:
        self.device = f"cuda:{gpu.index}"
        self._cuda = Device(gpu)
        self._close = weakref.finalize(self, self._cuda.close)
        self._close.atexit = False  # the driver may have gone by then
        self._transfers = Transfers(self._cuda)
        self._programs: dict[Graph, Program] = {}

    @abstractmethod
    def _candidates(self, graph: Graph, precision: Precision) -> Iterator[Callable[[], Program]]:
        """Ways to load the graph, best first."""

    def _records(self, lasting: bool) -> bool:
        """Whether such runs may be recorded as a CUDA graph."""
        return True

    def try_out(self, graphs: Sequence[Graph]) -> None:
        """Missing libraries, unsupported cards and slow builds all show here, before the first frame."""
        with self._cuda.current():
            self._load(trial_graph(), recheck=True)  # libraries may have gone since the others passed
        for graph in graphs:
            self.prepare(graph)

    def allocate(self, shape: Shape, dtype: npt.DTypeLike) -> DeviceBuffer:
        with self._cuda.current():
            buffer = DeviceBuffer(self._cuda, shape, dtype)
            self._clear(buffer)
        return buffer

    def write(self, buffer: Any, array: Any) -> None:
        if is_device_array(array):
            self._transfers.copy_from(buffer, array)
        else:
            self._transfers.upload(buffer, array)

    def copy(self, target: Any, source: Any) -> None:
        if (target.shape, target.dtype) != (source.shape, source.dtype):
            raise ValueError(f"Cannot copy {source.dtype} {source.shape} into {target.dtype} {target.shape}.")
        with self._cuda.current():
            self._transfers.copy(target.pointer, source.pointer, source.nbytes)

    def prepare(self, graph: Graph) -> None:
        if graph not in self._programs:
            with self._cuda.current():
                self._programs[graph] = self._load(graph)

    def bind(self, graph: Graph, inputs: Mapping[str, Any], outputs: Mapping[str, Any]) -> Callable[[], None]:
        return self.bind_all([(graph, inputs, outputs)], lasting=False)

    def bind_all(self, calls: Sequence[Call], *, lasting: bool, hurried: bool = False) -> Callable[[], None]:
        for graph, _, _ in calls:
            self.prepare(graph)
        return self._bind([(self._programs[graph], x, y) for graph, x, y in calls], self._records(lasting))

    def read(self, buffer: Any) -> Callable[[], npt.NDArray[Any]]:
        return self._transfers.download(buffer)

    def read_like(self, buffer: Any, like: Any) -> Any:
        return self._transfers.copy_like(buffer, like)

    def close(self) -> None:
        self._close()
        self._programs.clear()

    def _bind(self, calls: Sequence[tuple[Program, Buffers, Buffers]], recorded: bool) -> Callable[[], None]:
        cuda = self._cuda
        with cuda.current():
            plain = partial(run_each, [program.bind(inputs, outputs, recorded) for program, inputs, outputs in calls])
        enqueue = Replay(cuda, plain) if recorded else plain

        def run(_keep_alive: object = (self, [(*x.values(), *y.values()) for _, x, y in calls])) -> None:
            with cuda.current():
                enqueue()

        return run

    def _load(self, graph: Graph, *, recheck: bool = False) -> Program:
        precisions = precisions_for(graph)
        subject = f"The {graph.name} graph of {graph.owner}"
        failure = ""
        for precision in precisions:
            for load in self._candidates(graph, precision):
                if failure and graph.is_network:
                    notice(f"{subject} {failure}. Preparing it afresh, in {precision}.")
                try:
                    program = load()
                    self._check(graph, program, recheck)
                except UnusableProgramError as error:
                    failure = f"is unusable on the {self._cuda.gpu.name}: {error}"
                else:
                    return program
        cure = "Build the engine with `--precision fp32`" if precisions[-1] == "fp16" else "Run `impasto doctor`"
        raise EngineError(f"{subject} {failure}. {cure}, or use the CPU.")

    def _check(self, graph: Graph, program: Program, recheck: bool) -> None:
        gpu = self._cuda.gpu
        passed = cache.path_for("checked", cache.digest(graph.onnx), program.identity, gpu.name, gpu.driver)
        known = cache.read(passed) is not None
        if known and not recheck:
            return
        probe = probe_for(graph)
        try:
            fault = self._fault_of(program, probe)
        except EngineError as error:
            fault = str(error).removesuffix(".")
        if fault:
            raise UnusableProgramError(fault)
        if not known:
            cache.write(passed, b"")

    def _fault_of(self, program: Program, probe: Probe) -> str | None:
        inputs = {name: self.allocate(array.shape, array.dtype) for name, array in probe.inputs.items()}
        outputs = {name: self.allocate(array.shape, array.dtype) for name, array in probe.expected.items()}
        for name, array in probe.inputs.items():
            self.write(inputs[name], array)
        runs = [self._bind([(program, inputs, outputs)], way) for way in {self._records(False), self._records(True)}]
        for run in runs * 2:  # a recording replays only from the second run on
            for buffer in outputs.values():
                self._clear(buffer)
            run()
            if fault := probe.fault({name: self.read(buffer)() for name, buffer in outputs.items()}):
                return fault
        return None

    def _clear(self, buffer: DeviceBuffer) -> None:
        call("cuMemsetD8Async", buffer.pointer, 0, buffer.nbytes, self._cuda.compute)
