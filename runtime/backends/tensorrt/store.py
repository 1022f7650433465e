"""Where a plan comes from: the engine, else the user's cache, else the builder."""

import os
from collections.abc import Callable, Iterator
from functools import partial

from runtime.backends import cache
from runtime.backends.base import Graph
from runtime.backends.cuda.driver import Gpu
from runtime.backends.tensorrt.builder import build_plan
from runtime.backends.tensorrt.library import TensorRT
from runtime.engine.manifest import PlanRecord, Precision
from runtime.errors import notice

PLUGIN_VARIABLE = "IMPASTO_PLUGIN"


def plan_sources(graph: Graph, precision: Precision, library: TensorRT, gpu: Gpu) -> Iterator[Callable[[], bytes]]:
    """Ways to get the graph's plan, cheapest first. The caller asks for the next only if the last was no good."""
    reason = "has no plan for this GPU"
    for record, ready in graph.plans:
        if record.precision != precision:
            continue
        if mismatch := _mismatch(record, graph, library, gpu):
            reason = f"has a plan that {mismatch}"
            continue
        if record.needs_plugin:
            library.load_plugin(os.environ[PLUGIN_VARIABLE])
        yield partial(bytes, ready)
        reason = "needs a new plan"

    key = cache.digest(graph.onnx), sorted(graph.shapes.items()), precision, str(library), gpu.name
    path = cache.path_for("plans", *key)
    known = cache.read(path)
    if known is not None:
        yield partial(bytes, known)

    def build() -> bytes:
        with cache.locked(path):
            plan = cache.read(path)
            if plan is None or plan == known:  # otherwise another process has just made it
                if graph.is_network:
                    notice(
                        f"{graph.owner} {reason}. Building one for the {gpu.name} with {library}. "
                        f"That can take minutes, once: it is kept in {path.parent}."
                    )
                plan = build_plan(library, graph, precision, gpu).plan
                cache.write(path, plan)
        return plan

    yield build


def _mismatch(record: PlanRecord, graph: Graph, library: TensorRT, gpu: Gpu) -> str | None:
    if (record.library, record.library_version) != (library.name, library.version):
        return f"was built with {record.library} {record.library_version}"
    if record.target != gpu.target:
        return f"was built for {record.target}, not {gpu.target}"
    if record.graph_digest != cache.digest(graph.onnx):
        return "was built from another graph"
    if record.shapes != dict(graph.shapes):
        return "was built for other sizes"
    if record.needs_plugin and not os.environ.get(PLUGIN_VARIABLE):
        return f"needs the attention plugin, and {PLUGIN_VARIABLE} does not name it"
    return None
