import shutil
import signal
from pathlib import Path

import pytest

import runtime  # noqa: F401 - turns off ONNX Runtime's telemetry before a test can import it
from tests.commands import virtual_display

SHARED = Path(__file__).resolve().parents[2] / "shared"


@pytest.fixture(scope="session")
def shared():
    """The folder of sample pictures and clips beside the checkout."""
    if not SHARED.is_dir():
        pytest.skip("needs the sample data in ../shared")
    return SHARED


@pytest.fixture(scope="session", autouse=True)
def _private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("IMPASTO_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("IMPASTO_OPENVINO", "0")  # so that `auto` rounds alike everywhere; its own tests name it
        yield


@pytest.fixture
def _display(monkeypatch):
    if not (shutil.which("Xvfb") and shutil.which("xdotool")):
        pytest.skip("needs Xvfb and xdotool")
    with virtual_display() as name:
        monkeypatch.setenv("DISPLAY", name)
        yield


@pytest.fixture
def _ctrl_c():
    """Python's own handling of Ctrl-C, which a test run in the background lacks. It must be back afterwards."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    assert signal.signal(signal.SIGINT, before) is signal.default_int_handler


@pytest.fixture(scope="session")
def training_set(tmp_path_factory):
    from tests.tiny_training import write_training_set

    return write_training_set(tmp_path_factory.mktemp("training_set"))


@pytest.fixture(scope="session")
def tiny_run(training_set, tmp_path_factory):
    """The folder of a small `live` model that has been trained for four steps."""
    from tests.tiny_training import tiny_config
    from training.loop import train

    return train(tiny_config(training_set), tmp_path_factory.mktemp("tiny_run")).parent
