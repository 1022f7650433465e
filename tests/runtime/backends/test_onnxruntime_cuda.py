"""The real ONNX Runtime, with its CPU provider standing in for the CUDA one, and its runs queued on the double."""

import types
from contextlib import closing

import onnxruntime as ort
import pytest

from runtime.backends import onnxruntime_cuda
from runtime.backends.choice import open_backend
from tests.runtime.backends.helpers import Inverter


@pytest.fixture(params=["Cuda", "Cpu"])
def backend(request, cuda, monkeypatch):
    """The parameter is where ONNX Runtime wants the inputs. For "Cpu" it copies them when they are bound."""

    class Binding(ort.IOBinding):
        def bind_input(self, name, device_type, device_id, element_type, shape, buffer_ptr):
            assert (device_type, device_id) == ("cuda", 0)
            if request.param == "Cpu":
                self.copied = cuda.blocks[buffer_ptr][0].copy()
                buffer_ptr = self.copied.ctypes.data
            super().bind_input(name, "cpu", 0, element_type, shape, buffer_ptr)

        def bind_output(self, name, device_type, *rest):
            super().bind_output(name, "cpu", *rest)

    class Session(ort.InferenceSession):
        def __init__(self, model, options, providers, enable_fallback):
            super().__init__(model, options, ["CPUExecutionProvider"], enable_fallback=enable_fallback)
            self.stream = int(providers[0][1]["user_compute_stream"])

        def get_providers(self):
            return [onnxruntime_cuda.PROVIDER]

        def get_input_memory_infos(self):
            return [types.SimpleNamespace(name=request.param) for _ in super().get_input_memory_infos()]

        def io_binding(self):
            return Binding(self)

        def run_with_iobinding(self, iobinding, run_options):
            assert run_options.get_run_config_entry("disable_synchronize_execution_providers") == "1"
            cuda.enqueue(self.stream, lambda: ort.InferenceSession.run_with_iobinding(self, iobinding))

    stand_in = {"InferenceSession": Session, "get_available_providers": lambda: [onnxruntime_cuda.PROVIDER]}
    monkeypatch.setattr(onnxruntime_cuda, "ort", types.SimpleNamespace(**vars(ort) | stand_in))
    with closing(open_backend("cuda", "onnxruntime")) as opened:
        yield opened


def test_overlapped_frames_come_back_as_themselves(backend, cuda):
    assert (backend.name, backend.device) == ("onnxruntime", "cuda:0")
    Inverter(backend).check_overlapped(8, 2)
    backend.close()
    assert cuda.leftovers() == {}
