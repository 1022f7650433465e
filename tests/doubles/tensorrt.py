"""TensorRT with no GPU behind it: a plan is its ONNX graph, run on the CPU as work queued on the fake driver.

Enumerations, `Dims` and the logger are the real ones, from `tensorrt_lean`. A test holds the methods here to the
signatures of the real packages.
"""

import json
import math
import types
import weakref

import numpy as np
import onnx
import tensorrt_lean as lean
import tensorrt_rtx as rtx

from tests.doubles.cuda import Misuse
from tests.rounding import rounded_session

DATA_TYPES = {"tensor(float)": lean.float32, "tensor(uint8)": lean.uint8, "tensor(int32)": lean.int32}
ERROR = lean.ILogger.Severity.ERROR


def fake_tensorrt(cuda, version="11.4.0.106"):
    """A module to put in `sys.modules`. Its `world` lets a test watch it, and make it misbehave."""
    module = types.ModuleType("tensorrt")
    module.__version__ = version
    module.__spec__ = types.SimpleNamespace(name="tensorrt")
    module.world = world = World(cuda, version)
    for name in ("ILogger", "IProgressMonitor", "ExecutionContextAllocationStrategy", "nptype"):
        setattr(module, name, getattr(lean, name))
    for name in ("BuilderFlag", "NetworkDefinitionCreationFlag", "ComputeCapability", "CudaGraphStrategy"):
        setattr(module, name, getattr(rtx, name))
    module.DynamicShapesKernelSpecializationStrategy = rtx.DynamicShapesKernelSpecializationStrategy
    module.Runtime = lambda logger: Runtime(world, logger)
    module.Builder = lambda logger: Builder(world, logger)
    module.OnnxParser = OnnxParser
    module.get_plugin_registry = lambda: IPluginRegistry(world)
    return module


class World:
    def __init__(self, cuda, version):
        self.cuda, self.version = cuda, version
        self.built = []  # graph names
        self.timings_given = []
        self.kernels_given = []
        self.configs = []
        self.plugins = []
        self.warning = None
        self.capturable = True
        self.spoil = lambda header, results: results
        self.alive = weakref.WeakSet()


class Strict:
    """As with the real classes, an unknown attribute cannot be set."""

    def __setattr__(self, name, value):
        if not name.startswith("_") and not hasattr(type(self), name):
            raise AttributeError(name)
        super().__setattr__(name, value)


class IPluginRegistry(Strict):
    def __init__(self, world):
        self._world = world

    def load_library(self, plugin_path):
        self._world.plugins.append(plugin_path)
        return object()


class Builder(Strict):
    def __init__(self, world, logger):
        world.cuda.require_context()
        self._world, self._logger = world, logger

    def create_network(self, flags):
        return INetworkDefinition()

    def create_builder_config(self):
        return IBuilderConfig(self._world)

    def create_optimization_profile(self):
        return IOptimizationProfile()

    def build_serialized_network(self, network, config):
        world, model = self._world, network._model
        world.built.append(model.graph.name)
        config.progress_monitor.phase_start("build", None, 1)
        config.progress_monitor.step_complete("build", 0)
        config.progress_monitor.phase_finish("build")
        if world.warning:
            self._logger.log(lean.ILogger.Severity.WARNING, world.warning)
        header = {
            "graph": model.graph.name,
            "fp16": any(name.endswith(".fp16") for node in model.graph.node for name in node.output),
            "made_with": [world.version, world.cuda.gpus[0][0]],
            "ranges": config._profile._ranges,
        }
        return json.dumps(header).encode() + b"\n" + model.SerializeToString()


class OnnxParser(Strict):
    def __init__(self, network, logger):
        self._network = network

    def parse(self, model):
        self._network._model = onnx.load_from_string(model)
        return True


class INetworkDefinition(Strict):
    @property
    def num_inputs(self):
        return len(self._model.graph.input)

    def get_input(self, index):
        value = self._model.graph.input[index]
        shape = lean.Dims([axis.dim_value or -1 for axis in value.type.tensor_type.shape.dim])
        return types.SimpleNamespace(name=value.name, shape=shape)


class IOptimizationProfile(Strict):
    def __init__(self):
        self._ranges = {}

    def set_shape(self, input, min, opt, max):
        self._ranges[input] = min, max


class IBuilderConfig(Strict):
    progress_monitor = num_compute_capabilities = None

    def __init__(self, world):
        self._world = world

    def set_flag(self, flag):
        pass

    clear_flag = set_flag

    def set_compute_capability(self, compute_capability, index):
        return True

    def add_optimization_profile(self, profile):
        self._profile = profile

    def create_timing_cache(self, serialized_timing_cache):
        self._world.timings_given.append(serialized_timing_cache)
        return ITimingCache()

    def set_timing_cache(self, cache, ignore_mismatch):
        return True


class ITimingCache(Strict):
    def serialize(self):
        return b"timings"


class IRuntimeCache(Strict):
    def __init__(self, world):
        self._world = world

    def serialize(self):
        return b"kernels"

    def deserialize(self, blob):
        self._world.kernels_given.append(blob)
        return True


class IRuntimeConfig(Strict):
    cuda_graph_strategy = dynamic_shapes_kernel_specialization_strategy = None

    def __init__(self, world):
        self._world = world

    def set_execution_context_allocation_strategy(self, strategy):
        assert strategy == lean.ExecutionContextAllocationStrategy.USER_MANAGED

    def create_runtime_cache(self):
        return IRuntimeCache(self._world)

    def set_runtime_cache(self, cache):
        return True


class Runtime(Strict):
    engine_host_code_allowed = False

    def __init__(self, world, logger):
        world.cuda.require_context()
        self._world, self._logger = world, logger

    def deserialize_cuda_engine(self, serialized_engine):
        assert not self.engine_host_code_allowed
        text, _, model = serialized_engine.partition(b"\n")
        header = json.loads(text) if text.startswith(b"{") else {}
        if header.get("made_with") != [self._world.version, self._world.cuda.gpus[0][0]]:
            self._logger.log(ERROR, "The engine plan file is not compatible")
            return None
        return ICudaEngine(self._world, self._logger, header, model)


class ICudaEngine(Strict):
    def __init__(self, world, logger, header, model):
        self._world, self._logger, self._header = world, logger, header
        self._session = rounded_session(model)
        self._inputs = {tensor.name: tensor for tensor in self._session.get_inputs()}
        self._tensors = self._inputs | {tensor.name: tensor for tensor in self._session.get_outputs()}
        world.alive.add(self)

    @property
    def num_io_tensors(self):
        return len(self._tensors)

    def get_tensor_name(self, index):
        return list(self._tensors)[index]

    def get_tensor_dtype(self, name):
        return DATA_TYPES[self._tensors[name].type]

    def create_runtime_config(self):
        return IRuntimeConfig(self._world)

    def create_execution_context(self, runtime_config):
        self._world.cuda.require_context()
        self._world.configs.append(runtime_config)
        return IExecutionContext(self)

    def _dtype(self, name):
        return np.dtype(lean.nptype(self.get_tensor_dtype(name)))

    def _run(self, inputs):
        names = [tensor.name for tensor in self._session.get_outputs()]
        return dict(zip(names, self._session.run(None, inputs), strict=True))


class IExecutionContext(Strict):
    def __init__(self, engine):
        self._engine = engine
        self._shapes, self._addresses = {}, {}
        self._scratch = None
        self._changes = self._warm_at = 0
        engine._world.alive.add(self)

    def set_input_shape(self, name, shape):
        engine = self._engine
        least, greatest = engine._header["ranges"].get(name, [engine._inputs[name].shape] * 2)
        if not all(low <= length <= high for low, length, high in zip(least, shape, greatest, strict=True)):
            engine._logger.log(ERROR, "Set dimensions are outside the profile")
            return False
        self._shapes = {key: value for key, value in self._shapes.items() if key in engine._inputs} | {name: shape}
        self._changes += 1
        return True

    def get_tensor_shape(self, name):
        if name not in self._shapes:
            inputs = {key: np.zeros(self._shapes[key], self._engine._dtype(key)) for key in self._engine._inputs}
            self._shapes |= {key: array.shape for key, array in self._engine._run(inputs).items()}
        return lean.Dims(self._shapes[name])

    def set_tensor_address(self, name, memory):
        self._addresses[name] = memory
        self._changes += 1
        return True

    def update_device_memory_size_for_shapes(self):
        return sum(math.prod(self._shapes[name]) for name in self._engine._inputs)

    def set_device_memory(self, memory, size):
        self._scratch = memory

    def execute_async_v3(self, stream_handle):
        engine, world = self._engine, self._engine._world
        if self._addresses.keys() != engine._tensors.keys() or self._scratch is None:
            engine._logger.log(ERROR, "An address is missing")
            return False
        capture = world.cuda.streams[stream_handle].capture
        if capture is not None and (not world.capturable or self._warm_at != self._changes):
            capture.append(None)  # spoils the recording
            return False
        self._warm_at = changes = self._changes
        reference = weakref.ref(self)

        def work():
            context = reference()
            if context is None:
                raise Misuse("use after free: the context is gone")
            if context._changes != changes:
                raise Misuse("the context was changed while its work was queued or recorded")
            context._execute()

        world.cuda.enqueue(stream_handle, work)
        return True

    def _execute(self):
        engine, world = self._engine, self._engine._world
        world.cuda.memory(self._scratch, self.update_device_memory_size_for_shapes()).fill(0xAB)
        results = engine._run({name: self._tensor(name, self._shapes[name]) for name in engine._inputs})
        for name, array in world.spoil(engine._header, results).items():
            self._tensor(name, array.shape)[...] = array

    def _tensor(self, name, shape):
        dtype = self._engine._dtype(name)
        memory = self._engine._world.cuda.memory(self._addresses[name], math.prod(shape) * dtype.itemsize)
        return memory.view(dtype).reshape(shape)
