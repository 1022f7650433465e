"""OpenVINO on the CPU, for networks. It is fast only when compiled for one size, and slower on the other graphs."""

import importlib
import os
import sys
import weakref
from collections.abc import Callable, Hashable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache, partial
from typing import Any

from runtime.backends import cache as stored
from runtime.backends.base import Arrays, Call, Graph, run_each
from runtime.backends.check import probe_for
from runtime.backends.cpu import THREAD_OWNERS, CpuBackend, graph_errors
from runtime.errors import DeviceError, gist, needs_extra, notice

_LARGE = 3 * 900_000  # values in an input, as in 1280x720. A smaller picture would not earn back its compiling
_CONVERTER = "openvino.tools.ovc"


@cache
def load_openvino() -> tuple[Any, Any, int]:
    """The module, its core, and the process whose threads they use."""
    held_back = sys.modules.setdefault(_CONVERTER, None) is None  # type: ignore[arg-type]
    try:  # importing it would import the converter, which stores an id and sends telemetry
        with needs_extra("openvino", "The back end openvino"):
            module = importlib.import_module("openvino")
        THREAD_OWNERS.add(core := module.Core())
        return module, core, os.getpid()
    except (ImportError, OSError, RuntimeError, AttributeError) as error:
        raise DeviceError(f'OpenVINO cannot be loaded ({gist(error)}). Run `pip install -U ".[openvino]"`.') from error
    finally:
        if held_back:
            del sys.modules[_CONVERTER]


def _is_forked() -> bool:
    return load_openvino()[2] != os.getpid()


class OpenVinoBackend(CpuBackend):
    """ONNX Runtime runs the rest: the stages, a forked child's work and, unless `any_size`, small single pictures."""

    name = "openvino"

    def __init__(self, threads: int | None = None, *, any_size: bool = False) -> None:
        super().__init__(threads)
        self._any_size, (self._ov, self._core, _) = any_size, load_openvino()
        self.has_bf16 = "BF16" in self._core.get_property("CPU", "OPTIMIZATION_CAPABILITIES")
        self._models: dict[bytes, bytes] = {}  # empty for a graph that failed its check
        self._compiled: weakref.WeakValueDictionary[Hashable, Future[Any]] = weakref.WeakValueDictionary()

    def _checked_model(self, graph: Graph) -> bytes:
        """The graph with its convolutions in bf16, or nothing if that does not agree with the original."""
        if graph.onnx not in self._models:
            precision = "bf16" if self.has_bf16 and graph.precision != "fp32" else "fp32"
            facts = self._ov.__version__, self._core.get_property("CPU", "FULL_DEVICE_NAME"), precision
            path = stored.path_for("openvino", stored.digest(graph.onnx), *facts)
            self._models[graph.onnx] = stored.read(path) or self._check(graph, precision, partial(stored.write, path))
        return self._models[graph.onnx]

    def bind_all(self, calls: Sequence[Call], *, lasting: bool, hurried: bool = False) -> Callable[[], None]:
        return partial(run_each, [self.bind(*call, lasting, hurried) for call in calls])

    def bind(
        self,
        graph: Graph,
        inputs: Mapping[str, Any],
        outputs: Mapping[str, Any],
        lasting: bool = False,
        hurried: bool = False,
    ) -> Callable[[], None]:
        plain = cache(partial(super().bind, graph, inputs, outputs))
        is_worth_it = lasting or self._any_size or max(array.size for array in inputs.values()) >= _LARGE
        if not (graph.is_network and is_worth_it and not _is_forked() and self._checked_model(graph)):
            return plain()
        key = graph.onnx, *((name, array.shape) for name, array in inputs.items())
        if (compiled := self._compiled.get(key)) is None:
            helper = ThreadPoolExecutor(1, "impasto-compile")
            compiled = self._compiled[key] = helper.submit(self._compile, self._checked_model(graph), inputs)
            helper.shutdown(wait=False)
            THREAD_OWNERS.add(compiled)
        request = cache(lambda: self._request(compiled.result(), {**inputs, **outputs}))

        def run() -> None:
            if _is_forked() or (hurried and not compiled.done()):
                plain()()
            else:
                with graph_errors(graph.name):
                    request().infer(share_outputs=True)

        return run

    def close(self) -> None:
        super().close()
        self._models.clear()

    def _check(self, graph: Graph, precision: Any, keep: Callable[[bytes], None]) -> bytes:
        from runtime.backends.precision import gpu_model  # slow to import

        model, probe = gpu_model(graph.onnx, precision), probe_for(graph)
        results = {name: self.allocate(array.shape, array.dtype) for name, array in probe.expected.items()}
        try:
            self._request(self._compile(model, probe.inputs), {**probe.inputs, **results}).infer()
            fault = probe.fault(results)
        except Exception as error:  # OpenVINO's errors share no base class
            fault = gist(error)
        if fault:
            notice(f"ONNX Runtime runs the {graph.name} graph of {graph.owner}, because on OpenVINO: {fault}.")
            return b""
        keep(model)
        return model

    def _compile(self, data: bytes, inputs: Arrays) -> Any:
        model = self._core.read_model(data)
        model.reshape({name: list(array.shape) for name, array in inputs.items()})
        # ACCURACY keeps to the graph's own types, and so the statistics to fp32.
        settings = {"EXECUTION_MODE_HINT": "ACCURACY", "ENABLE_CPU_PINNING": False}
        return self._core.compile_model(model, "CPU", settings | {"INFERENCE_NUM_THREADS": self._threads or 0})

    def _request(self, compiled: Any, arrays: Mapping[str, Any]) -> Any:
        request = compiled.create_infer_request()
        for port in (*compiled.inputs, *compiled.outputs):
            (name,) = port.names & arrays.keys()
            request.set_tensor(port, self._ov.Tensor(arrays[name], shared_memory=True))
        return request
