"""Fixtures that put the doubles in place of the CUDA driver and TensorRT. Import the ones that a test file needs."""

import gc
import sys

import pytest

from runtime.backends.cuda import driver
from runtime.backends.tensorrt import library


@pytest.fixture
def cuda(monkeypatch, tmp_path):
    """A pretend GPU, and an empty cache."""
    pytest.importorskip("cuda.bindings")
    from tests.doubles.cuda import FakeDriver

    fake = FakeDriver()
    monkeypatch.setenv("IMPASTO_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(driver, "gpu_present", lambda: True)
    for name in ("driver", "device", "replay", "transfers"):
        monkeypatch.setattr(f"runtime.backends.cuda.{name}.bindings", lambda: fake)
    yield fake
    if fake.retained:
        gc.collect()  # a back end that was left open must close on this driver


@pytest.fixture
def tensorrt(cuda, monkeypatch):
    """A pretend TensorRT as the only one installed. Gives the double's `World`."""
    pytest.importorskip("tensorrt_lean")
    from tests.doubles.tensorrt import fake_tensorrt

    module = fake_tensorrt(cuda)
    monkeypatch.setitem(sys.modules, "tensorrt", module)
    monkeypatch.setitem(sys.modules, "tensorrt_rtx", None)
    library.load_library.cache_clear()
    yield module.world
    library.load_library.cache_clear()
