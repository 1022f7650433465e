"""ONNX Runtime's CUDA provider, bound to our buffers and queued on our stream."""

import io
from collections.abc import Callable, Iterator
from contextlib import redirect_stdout
from functools import cache, partial
from typing import Any

import onnxruntime as ort

from runtime.backends.base import Graph
from runtime.backends.cache import digest
from runtime.backends.cuda.device import Device
from runtime.backends.cuda.driver import Gpu, call
from runtime.backends.gpu import Buffers, GpuBackend, Program, UnusableProgramError
from runtime.backends.precision import gpu_model
from runtime.engine.manifest import Precision
from runtime.errors import DeviceError, EngineError, gist

PROVIDER = "CUDAExecutionProvider"
REINSTALL = 'Run `pip uninstall -y onnxruntime onnxruntime-gpu`, then `pip install "onnxruntime-gpu[cuda,cudnn]"`.'
_NO_LIBRARIES = 'ONNX Runtime cannot load CUDA and cuDNN. Run `pip install ".[cuda]"` in the Impasto checkout.'


class OnnxRuntimeCudaBackend(GpuBackend):
    name = "onnxruntime"

    def __init__(self, gpu: Gpu) -> None:
        if PROVIDER not in ort.get_available_providers():
            raise DeviceError(f"The installed ONNX Runtime is the one without CUDA. {REINSTALL}")
        _preload_libraries()
        super().__init__(gpu)

    def _candidates(self, graph: Graph, precision: Precision) -> Iterator[Callable[[], Program]]:
        yield partial(_Session, self._cuda, graph.name, gpu_model(graph.onnx, precision))

    def _records(self, lasting: bool) -> bool:
        return False  # it sends lengths to the GPU from host memory that it then reuses, and a replay would read that


@cache
def _preload_libraries() -> None:
    ort.set_default_logger_severity(3)  # or each session warns of a plugin provider that nobody asked for
    with redirect_stdout(io.StringIO()):  # it prints what it cannot find; opening a session reports that properly
        ort.preload_dlls()


class _Session:
    def __init__(self, device: Device, name: str, model: bytes) -> None:
        self.identity = f"onnxruntime {ort.__version__} {digest(model)}"
        self._device = device
        self._name = name
        self._session = device.hold(self, _open_session(device, model))
        self._options = ort.RunOptions()
        self._options.add_run_config_entry("disable_synchronize_execution_providers", "1")

    def bind(self, inputs: Buffers, outputs: Buffers, recorded: bool) -> Callable[[], None]:
        session, device = self._session(), self._device
        places = zip(session.get_inputs(), session.get_input_memory_infos(), strict=True)
        # An input that feeds only CPU nodes is copied at the moment it is bound, so it is bound before every run.
        on_host = {tensor.name: inputs[tensor.name] for tensor, place in places if place.name == "Cpu"}

        def enqueue() -> None:
            if on_host:
                call("cuStreamSynchronize", device.compute)
                self._attach(binding().bind_input, on_host)
            try:
                self._session().run_with_iobinding(binding(), self._options)
            except Exception as error:  # onnxruntime's errors share no base class
                if "cuDNN is unavailable" in str(error):  # it is loaded only by the first kernel that needs it
                    raise DeviceError(_NO_LIBRARIES) from error
                raise EngineError(
                    f"ONNX Runtime could not run the {self._name} graph on the GPU ({gist(error)}). "
                    "If memory ran out, paint at a smaller size. Otherwise run `impasto doctor`."
                ) from error

        binding = device.hold(enqueue, session.io_binding())
        self._attach(binding().bind_input, inputs)
        self._attach(binding().bind_output, outputs)
        return enqueue

    def _attach(self, attach: Callable[..., None], buffers: Buffers) -> None:
        for name, buffer in buffers.items():
            attach(name, "cuda", self._device.gpu.index, buffer.dtype, buffer.shape, buffer.pointer)


def _open_session(device: Device, model: bytes) -> Any:
    options = ort.SessionOptions()
    options.log_severity_level = 4  # failures come back as exceptions
    options.intra_op_num_threads = 1  # the CPU only works out shapes
    options.enable_mem_pattern = False  # a pattern is kept for every shape ever seen
    settings = {
        "device_id": str(device.gpu.index),
        "user_compute_stream": str(device.compute),
        "cudnn_conv_algo_search": "HEURISTIC",  # the default tries every algorithm again for each new size
        "use_tf32": "0",  # statistics need all of fp32
    }
    try:
        session = ort.InferenceSession(model, options, providers=[(PROVIDER, settings)], enable_fallback=False)
    except Exception as error:  # onnxruntime's errors share no base class
        raise UnusableProgramError(f"ONNX Runtime cannot load it ({gist(error)})") from error
    if session.get_providers()[0] != PROVIDER:  # it falls back to the CPU without raising
        raise DeviceError(_NO_LIBRARIES)
    return session
