"""Building one plan. Networks are strongly typed: the precision is whatever the ONNX graph says."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from runtime.backends import cache
from runtime.backends.base import Graph
from runtime.backends.cuda.driver import Gpu
from runtime.backends.precision import gpu_model
from runtime.backends.tensorrt.library import TensorRT
from runtime.backends.tensorrt.progress import progress_monitor
from runtime.engine.manifest import Precision
from runtime.errors import EngineError, SettingError, notice
from runtime.files import StrPath


@dataclass(frozen=True)
class BuiltPlan:
    plan: bytes
    activation_bytes: int  # for the greatest shapes, by the builder's log


def build_plan(
    library: TensorRT, graph: Graph, precision: Precision, target: Gpu | str, *, plugin: StrPath | None = None
) -> BuiltPlan:
    """Build for a GPU, whose context must be current, or with TensorRT-RTX for an architecture such as "sm86"."""
    trt = library.module
    library.check_target(target.target if isinstance(target, Gpu) else target)
    library.log.take()
    library.log.activation_bytes = 0
    builder = trt.Builder(library.logger)
    if plugin is not None:
        library.load_plugin(plugin)
    network = builder.create_network(1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
    parser = trt.OnnxParser(network, library.logger)  # it owns the weights until the build ends
    model = gpu_model(graph.onnx, precision, keep_functions=plugin is not None)
    if not parser.parse(model):
        reasons = "; ".join(parser.get_error(index).desc() for index in range(parser.num_errors))
        raise EngineError(
            f"{library} cannot read the {graph.name} graph ({reasons}). "
            "Build the engine again, or use the back end onnxruntime."
        )

    config = builder.create_builder_config()
    config.clear_flag(trt.BuilderFlag.TF32)  # statistics need all of fp32
    _add_size_ranges(builder, network, config, graph)
    if library.is_rtx:
        config.set_flag(trt.BuilderFlag.REQUIRE_USER_ALLOCATION)  # or its runs cannot become CUDA graphs
        config.num_compute_capabilities = 1
        config.set_compute_capability(_compute_capability(library, target), 0)
    title = f"Building the {graph.name} plan"
    with _timing_cache(library, config, target), progress_monitor(trt, title) as monitor:
        config.progress_monitor = monitor
        plan = builder.build_serialized_network(network, config)
    if plan is None:
        raise EngineError(
            f"{library} cannot build the {graph.name} graph ({library.log.explain()}). "
            "If memory ran out, blend fewer styles, or build the engine with a smaller `--max-size`. "
            "Otherwise use the back end onnxruntime."
        )
    for warning in library.log.take():
        notice(f"{library}, building the {graph.name} plan: {warning}")
    return BuiltPlan(bytes(plan), library.log.activation_bytes)


def _add_size_ranges(builder: Any, network: Any, config: Any, graph: Graph) -> None:
    inputs = [network.get_input(index) for index in range(network.num_inputs)]
    profile = builder.create_optimization_profile()
    for tensor in inputs:
        if -1 in tuple(tensor.shape):
            try:
                profile.set_shape(tensor.name, *graph.shapes[tensor.name])
            except (KeyError, RuntimeError, ValueError) as error:
                raise EngineError(
                    f"The {graph.name} graph has no usable size range for {tensor.name}. Build the engine again."
                ) from error
    config.add_optimization_profile(profile)


def _compute_capability(library: TensorRT, target: Gpu | str) -> Any:
    capabilities = library.module.ComputeCapability
    if isinstance(target, Gpu):
        return capabilities.CURRENT
    known = {name.lower(): value for name, value in capabilities.__members__.items() if name.startswith("SM")}
    known.pop("sm75", None)
    if target not in known:
        raise SettingError(
            f"{library} cannot build for {target!r}. Choose from {', '.join(known)}, or build on the GPU itself."
        )
    return known[target]


@contextmanager
def _timing_cache(library: TensorRT, config: Any, target: Gpu | str) -> Iterator[None]:
    """Reuse the kernel timings of earlier builds. TensorRT-RTX times nothing while it builds."""
    if library.is_rtx or not isinstance(target, Gpu):
        yield
        return
    path = cache.path_for("timings", str(library), target.name, target.driver)
    timings = config.create_timing_cache(cache.read(path) or b"")
    config.set_timing_cache(timings, False)
    yield
    cache.write(path, bytes(timings.serialize()))
