import sys
from contextlib import closing

import onnxruntime as ort
import pytest

from runtime.backends.choice import open_backend
from runtime.backends.cuda import driver
from runtime.errors import DeviceError, ImpastoWarning, SettingError

pytestmark = pytest.mark.filterwarnings("error::runtime.errors.ImpastoWarning")


def chosen(*arguments):
    with closing(open_backend(*arguments)) as backend:
        return backend.name, backend.device


@pytest.fixture
def cpu_only_onnxruntime(monkeypatch):
    monkeypatch.setattr(ort, "get_available_providers", lambda: ["CPUExecutionProvider"])


def test_without_a_gpu_auto_is_quiet_and_asking_is_an_error(monkeypatch):
    monkeypatch.setattr(driver, "gpu_present", lambda: False)
    assert chosen("auto") == chosen("cpu") == ("onnxruntime", "cpu")
    for arguments in [("cuda",), ("cuda:1",), ("auto", "tensorrt")]:
        with pytest.raises(DeviceError, match=r"No NVIDIA GPU.*nvidia-smi"):
            chosen(*arguments)


@pytest.mark.parametrize(
    "arguments", [("gpu",), ("cuda:",), ("cuda:-1",), ("cuda:²",), (None,), ("cpu", "tensorrt"), ("cuda", "openvino")]
)
def test_nonsense_is_refused_with_the_choices(arguments):
    with pytest.raises(SettingError, match="Choose"):
        chosen(*arguments)


def test_a_working_gpu_is_used(tensorrt, cuda):
    cuda.gpus *= 2
    assert chosen("auto") == ("tensorrt", "cuda:0")
    assert chosen("cuda:1") == ("tensorrt", "cuda:1")
    assert chosen("cpu") == ("onnxruntime", "cpu")
    with pytest.raises(DeviceError, match=r"no cuda:2.*cuda:1 \(Pretend RTX\)"):
        chosen("cuda:2")


def test_an_old_driver_is_named(cuda):
    cuda.version = 12040
    with pytest.warns(ImpastoWarning, match=r"on the CPU.*CUDA 12\.4.*driver 580"):
        assert chosen("auto") == ("onnxruntime", "cpu")


def test_missing_gpu_packages_are_named(monkeypatch):
    monkeypatch.setattr(driver, "gpu_present", lambda: True)
    monkeypatch.setattr(driver, "bindings", driver.bindings.__wrapped__)
    monkeypatch.setitem(sys.modules, "cuda.bindings", None)
    with pytest.warns(ImpastoWarning, match=r'pip install "\.\[tensorrt\]"'):
        assert chosen("auto") == ("onnxruntime", "cpu")


def test_a_card_that_computes_zeros_is_never_used(tensorrt, cuda, cpu_only_onnxruntime):
    tensorrt.spoil = lambda header, results: {name: array * 0 for name, array in results.items()}
    with pytest.warns(ImpastoWarning, match=r"on the CPU.*tensorrt: .* dB.*onnxruntime: .*pip uninstall"):
        assert chosen("auto") == ("onnxruntime", "cpu")
    with pytest.raises(DeviceError, match="dB"):
        chosen("cuda")
    assert cuda.leftovers() == {}


@pytest.mark.skipif(driver.gpu_present(), reason="needs a machine where ONNX Runtime cannot start CUDA")
def test_onnxruntimes_silent_fall_to_the_cpu_is_not_called_a_gpu(cuda):
    with pytest.raises(DeviceError, match="pip install"):
        chosen("cuda", "onnxruntime")
