"""Building plans ahead: those of an engine, or one for a joined recipe."""

import re
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import replace

import msgspec

from runtime.backends.base import Graph
from runtime.backends.cache import digest
from runtime.backends.cuda import driver
from runtime.backends.cuda.device import Device
from runtime.backends.gpu import UnusableProgramError
from runtime.backends.precision import precisions_for
from runtime.backends.tensorrt.backend import TensorRTBackend
from runtime.backends.tensorrt.builder import build_plan
from runtime.backends.tensorrt.library import RTX, TensorRT, installed_libraries, load_library
from runtime.engine import Engine
from runtime.engine.manifest import PlanRecord, Precision
from runtime.errors import DeviceError, EngineError, MissingExtraError, SettingError, notice
from runtime.files import StrPath
from runtime.paint.rehearsal import graphs_of


def can_build_plans(target: str | None = None) -> bool:
    """Whether a builder is installed and has something to build for."""
    try:
        _choose_builder(target)
    except (DeviceError, MissingExtraError):
        return False
    return True


def with_plans(
    engine: Engine,
    *,
    precision: Precision | None = None,
    target: str | None = None,
    plugin: StrPath | None = None,
    max_size: tuple[int, int] | None = None,
) -> Engine:
    """The engine with fresh plans in place of any it had.

    `target` is an architecture such as "sm86"; by default, this machine's GPU. Frames beyond `max_size` (width,
    height) will be painted in tiles. `plugin` is the attention plugin's shared library. With no `precision` the plans
    are fp16, and may give way to fp32 on a card where they fail their check.
    """
    if precision not in (None, "fp16", "fp32"):
        raise SettingError(f"A TensorRT plan cannot be {precision}. Choose fp16 or fp32.")
    if max_size is not None and min(max_size) < 1:
        raise SettingError(f"{max_size[0]}x{max_size[1]} is not a frame size. Give one such as 1920x1080.")
    library, destination = _choose_builder(target)
    members = dict(engine.without_plans().members)
    manifest = msgspec.structs.replace(engine.manifest, precision=precision, max_size=max_size, plans=())

    records = []
    with ExitStack() as stack:
        if isinstance(destination, driver.Gpu):
            stack.enter_context(stack.enter_context(closing(Device(destination))).current())
        for graph in graphs_of(replace(engine, manifest=manifest)).every():
            graph_plugin = plugin if graph.name == "frame" else None
            record = PlanRecord(
                member=f"{graph.name}.plan",
                graph=graph.name,
                graph_digest=digest(graph.onnx),
                precision=precisions_for(graph)[0],
                library=library.name,
                library_version=library.version,
                target=destination if isinstance(destination, str) else destination.target,
                shapes=dict(graph.shapes),
                needs_plugin=graph_plugin is not None,
            )
            built = build_plan(library, graph, record.precision, destination, plugin=graph_plugin)
            members[record.member] = built.plan
            records.append(record)
    return replace(engine, manifest=msgspec.structs.replace(manifest, plans=tuple(records)), members=members)


def lone_plan(graph: Graph, original: Callable[[], Graph], target: str | None) -> bytes:
    """A plan in the graph's own precision. On this machine's GPU, it must agree with the fp32 `original`."""
    library, destination = _choose_builder(target)
    if library.is_rtx:
        notice(
            f"Only {library} loads this plan. For trtexec, Triton or DeepStream, "
            "give them an .onnx file written with --for-gpu, or build the plan with their TensorRT installed."
        )
    if not isinstance(destination, driver.Gpu):
        return build_plan(library, graph, "fp32", destination).plan
    with closing(Device(destination)) as device, device.current():
        plan = build_plan(library, graph, "fp32", destination).plan
    with closing(TensorRTBackend(destination, library)) as backend:
        try:
            backend.check_plan(plan, original())
        except UnusableProgramError as error:
            raise EngineError(
                f"The plan is unusable on the {destination.name}: {error}. Try --precision fp32."
            ) from error
    return plan


def _choose_builder(target: str | None) -> tuple[TensorRT, driver.Gpu | str]:
    installed = installed_libraries()
    if not installed:
        raise MissingExtraError(
            'Building plans needs TensorRT. Run `pip install ".[tensorrt]"` in the Impasto checkout, '
            'or `pip install ".[rtx]"` to build without a GPU.'
        )
    target = target and re.sub(r"[_.]", "", target.lower())
    try:
        gpu = driver.find_gpu(0)
    except DeviceError as error:
        if not target:
            raise DeviceError(f"{error} To build for another machine, name its GPU, as in `--target sm86`.") from error
    else:
        if not target or target == gpu.target:
            return load_library(installed[0]), gpu
    if RTX not in installed:
        raise MissingExtraError(
            f"Only TensorRT-RTX builds for a GPU that is not in this machine ({target}). "
            'Run `pip install ".[rtx]"` in the Impasto checkout.'
        )
    return load_library(RTX), target
