"""Running plans."""

import weakref
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from runtime.backends import cache
from runtime.backends.base import Graph
from runtime.backends.cuda.device import Device, DeviceBuffer
from runtime.backends.cuda.driver import Gpu
from runtime.backends.gpu import Buffers, GpuBackend, Program, UnusableProgramError
from runtime.backends.tensorrt.library import TensorRT
from runtime.backends.tensorrt.store import plan_sources
from runtime.engine.manifest import Precision
from runtime.errors import EngineError


class TensorRTBackend(GpuBackend):
    name = "tensorrt"
    limits = replace(GpuBackend.limits, keeps_to_ranges=True)

    def __init__(self, gpu: Gpu, library: TensorRT) -> None:
        library.check_target(gpu.target)
        super().__init__(gpu)
        self._library = library
        self._scratch = _Scratch(self._cuda)

    def _candidates(self, graph: Graph, precision: Precision) -> Iterator[Callable[[], Program]]:
        for source in plan_sources(graph, precision, self._library, self._cuda.gpu):
            yield partial(_Plan, self._cuda, self._library, self._scratch, graph.name, source)

    def check_plan(self, plan: bytes, original: Graph) -> None:
        """For a plan that will run elsewhere, with no check around it."""
        with self._cuda.current():
            self._check(original, _Plan(self._cuda, self._library, self._scratch, original.name, lambda: plan), True)

    def _records(self, lasting: bool) -> bool:
        # RTX compiles kernels for each new size. A stream waits for them. A picture runs on slower ones meanwhile,
        # which a recording of ours would keep for ever, so RTX makes its own.
        return lasting or not self._library.is_rtx


class _Scratch:
    """Activation memory. Runs follow each other on one stream, so they can all use the same."""

    def __init__(self, device: Device) -> None:
        self._device = device
        self._buffers: weakref.WeakSet[DeviceBuffer] = weakref.WeakSet()

    def at_least(self, nbytes: int) -> DeviceBuffer:
        self._device.sweep()  # or a large buffer that is no longer needed would be kept for a small run
        fitting = [buffer for buffer in self._buffers if buffer.nbytes >= nbytes]
        buffer = min(fitting, key=lambda each: each.nbytes) if fitting else DeviceBuffer(self._device, (nbytes,))
        self._buffers.add(buffer)
        return buffer


class _Plan:
    def __init__(
        self, device: Device, library: TensorRT, scratch: _Scratch, name: str, source: Callable[[], bytes]
    ) -> None:
        plan = source()
        self.identity = f"{library} {cache.digest(plan)}"
        self._device, self._library, self._scratch, self._name = device, library, scratch, name
        library.log.take()
        runtime = library.module.Runtime(library.logger)
        runtime.engine_host_code_allowed = False  # a plan may hold a shared library; never run it
        self._runtime = device.hold(self, runtime)
        engine = runtime.deserialize_cuda_engine(plan)
        if engine is None:
            raise UnusableProgramError(f"{library} cannot load its plan ({library.log.explain()})")
        self._engine = device.hold(self, engine)
        configs = {recorded: self._configure(engine, recorded) for recorded in (False, True)}
        self._configs = device.hold(self, configs)
        if library.is_rtx:
            self._share_kernels([*configs.values()])

    def _configure(self, engine: Any, recorded: bool) -> Any:
        trt = self._library.module
        config = engine.create_runtime_config()
        # By default every context would reserve enough for the largest frame in the plan's range.
        config.set_execution_context_allocation_strategy(trt.ExecutionContextAllocationStrategy.USER_MANAGED)
        if self._library.is_rtx and recorded:
            config.dynamic_shapes_kernel_specialization_strategy = trt.DynamicShapesKernelSpecializationStrategy.EAGER
        elif self._library.is_rtx:
            config.cuda_graph_strategy = trt.CudaGraphStrategy.WHOLE_GRAPH_CAPTURE
        return config

    def _share_kernels(self, configs: list[Any]) -> None:
        """With earlier and later processes. They are stored on closing, or at exit if nobody closes."""
        path = cache.path_for("kernels", self.identity, self._device.gpu.name, self._device.gpu.driver)
        kernels = configs[0].create_runtime_cache()
        if compiled := cache.read(path):
            kernels.deserialize(compiled)
        for config in configs:
            config.set_runtime_cache(kernels)
        self._device.own(self, weakref.finalize(self._device, lambda: cache.write(path, bytes(kernels.serialize()))))

    def bind(self, inputs: Buffers, outputs: Buffers, recorded: bool) -> Callable[[], None]:
        def enqueue() -> None:
            self._require(context().execute_async_v3(self._device.compute), "run")

        self._library.log.take()
        # A context a call: a recorded graph breaks if its context's shapes or addresses change.
        # It is never put in a variable, where a traceback would keep it until after its GPU has been closed.
        context = self._device.hold(enqueue, self._engine().create_execution_context(self._configs()[recorded]))
        self._require(context() is not None, "start")
        self._attach(context, inputs, outputs)
        scratch = self._scratch.at_least(context().update_device_memory_size_for_shapes())
        self._device.hold(enqueue, scratch)
        context().set_device_memory(scratch.pointer, scratch.nbytes)
        return enqueue

    def _attach(self, context: Callable[[], Any], inputs: Buffers, outputs: Buffers) -> None:
        """Hand over the buffers. TensorRT takes bare addresses, and would write past one that is too small."""
        engine, buffers = self._engine, {**inputs, **outputs}
        names = [engine().get_tensor_name(index) for index in range(engine().num_io_tensors)]
        if strangers := (set(names) - set(buffers)) | (set(outputs) - set(names)):
            raise UnusableProgramError(f"its plan and its graph disagree about {', '.join(sorted(strangers))}")
        for name in inputs.keys() & names:
            shape = inputs[name].shape
            self._require(context().set_input_shape(name, shape), f"take {name} as {shape} in")
        for name in names:
            buffer, shape = buffers[name], context().get_tensor_shape(name)
            dtype = self._library.module.nptype(engine().get_tensor_dtype(name))
            if shape != buffer.shape or dtype != buffer.dtype:
                raise UnusableProgramError(
                    f"its plan has {name} as {dtype.__name__} {shape}, not {buffer.dtype} {buffer.shape}"
                )
            self._require(context().set_tensor_address(name, buffer.pointer), f"place {name} in")

    def _require(self, succeeded: bool, action: str) -> None:
        if not succeeded:
            raise EngineError(
                f"{self._library} could not {action} the {self._name} graph ({self._library.log.explain()}). "
                "If memory ran out, paint at a smaller size. Otherwise run `impasto doctor`."
            )
