import gc
import importlib.util
import os
import subprocess
import sys
import threading

import numpy as np
import pytest

import sdk
from runtime.backends import openvino_cpu
from runtime.backends.check import Probe, psnr
from runtime.backends.openvino_cpu import OpenVinoBackend
from runtime.errors import ImpastoWarning, MissingExtraError, SettingError
from tests.export.clips import edited_clip, least_psnr, painted_by_the_sdk
from tests.painting import RED, noise, photo
from tests.runtime.kernels.tools import ROOT
from tests.toy_engine import toy_engine

if not importlib.util.find_spec("openvino"):  # never imported plainly, which would send telemetry
    pytest.skip("needs openvino", allow_module_level=True)
pytestmark = pytest.mark.filterwarnings("error:.*OpenVINO")
needs_bf16 = pytest.mark.skipif(not OpenVinoBackend().has_bf16, reason="needs a CPU with bf16")


@pytest.fixture(autouse=True)
def _let_auto_choose(monkeypatch):
    monkeypatch.delenv("IMPASTO_OPENVINO")


@pytest.fixture
def compiled(monkeypatch):
    """The frame size of each model that is compiled after its check."""
    sizes, compile_model = [], OpenVinoBackend._compile

    def watched(backend, data, inputs):
        if threading.current_thread() is not threading.main_thread():
            sizes.append(inputs["frame"].shape[1:3])
        return compile_model(backend, data, inputs)

    monkeypatch.setattr(OpenVinoBackend, "_compile", watched)
    return sizes


def toy(**settings):
    return sdk.Stylizer(toy_engine(), **{"style": RED, "device": "cpu", "threads": 1} | settings)


def run_python(script, folder):
    bare = {"HOME": str(folder), "TMPDIR": str(folder), "IMPASTO_CACHE": str(folder / "cache")}
    bare["PYTHONPATH"] = os.pathsep.join([str(ROOT), os.environ.get("PYTHONPATH", "")])
    subprocess.run([sys.executable, "-c", script], check=True, cwd=folder, env=bare, timeout=120)


@pytest.mark.parametrize("name", ["live", *(pytest.param(name, marks=pytest.mark.slow) for name in ("aespa", "tfpac"))])
def test_pictures_and_a_stream_agree_with_onnxruntime_and_repeat_exactly(name, compiled):
    pictures = [photo(120, 200), noise(120, 200), np.full((120, 200, 3), 128, np.uint8), photo(1, 1), photo(120, 200)]
    for frames, steady in ((pictures, False), (edited_clip(208, 112), True)):
        ours, theirs = (
            painted_by_the_sdk(name, frames, style=photo(name="coffee"), steady=steady, backend=backend)
            for backend in ("openvino", "onnxruntime")
        )
        assert least_psnr(ours, theirs) > 42
        assert steady or np.array_equal(ours[0], ours[-1])
    assert compiled == [(120, 200), (1, 1), (112, 208)]


@needs_bf16
def test_auto_compiles_for_streams_and_large_pictures_alone(compiled):
    with toy() as stylizer:
        assert stylizer.backend == "openvino"
        stylizer.run(photo(720, 1280))
        assert compiled == []
        stylizer.run(photo(720, 1280), stroke="native")
        list(stylizer.stream().map([photo()] * 3))
    assert compiled == [(720, 1280), (96, 128)]


def test_auto_leaves_it_alone_if_told_to_or_without_bf16(monkeypatch):
    assert toy(backend="onnxruntime").backend == "onnxruntime"
    with monkeypatch.context() as patch:
        patch.setenv("IMPASTO_OPENVINO", "0")
        assert toy().backend == "onnxruntime"
    monkeypatch.setattr(openvino_cpu.load_openvino()[0].Core, "get_property", lambda *_: ["FP32"])
    assert toy().backend == "onnxruntime"
    assert psnr(toy(backend="openvino").run(photo()), toy().run(photo())) > 60


def test_a_missing_or_broken_install_is_named(monkeypatch):
    monkeypatch.setattr(openvino_cpu, "load_openvino", openvino_cpu.load_openvino.__wrapped__)
    with monkeypatch.context() as patch:
        patch.delattr(sys.modules["openvino"], "Core")
        with pytest.warns(ImpastoWarning, match="OpenVINO cannot be loaded"):
            assert toy().backend == "onnxruntime"
    monkeypatch.setitem(sys.modules, "openvino", None)
    with pytest.raises(MissingExtraError, match=r"\[openvino\]"):
        toy(backend="openvino")


def test_a_graph_that_fails_the_check_stays_on_onnxruntime(monkeypatch, tmp_path, compiled):
    monkeypatch.setenv("IMPASTO_CACHE", str(tmp_path))
    fault = Probe.fault
    monkeypatch.setattr(Probe, "fault", lambda probe, found: fault(probe, found | {"painted": found["painted"] ^ 4}))
    with pytest.warns(ImpastoWarning, match="ONNX Runtime runs the frame graph.* dB"):
        painted = toy(backend="openvino").run(photo())
    assert compiled == [] and np.array_equal(painted, toy(backend="onnxruntime").run(photo()))


def test_a_stream_that_changes_size_does_not_wait_for_the_compiler(monkeypatch):
    go_on, compile_model = threading.Event(), OpenVinoBackend._compile
    with toy(backend="openvino") as stylizer, stylizer.stream() as stream:
        stream.run(photo())
        monkeypatch.setattr(OpenVinoBackend, "_compile", lambda *given: go_on.wait(20) and compile_model(*given))
        expected = toy(backend="onnxruntime").stream()
        for _ in range(3):
            assert np.array_equal(stream.run(photo(64, 80)), expected.run(photo(64, 80)))
        go_on.set()
        assert all(future.result() for future in stylizer._model.backend._compiled.values())
        monkeypatch.setattr("onnxruntime.InferenceSession.run_with_iobinding", watch := Watch())
        assert psnr(stream.run(photo(64, 80)), expected.run(photo(64, 80))) > 42
        assert watch.networks == 1  # that of `expected`


class Watch:
    def __init__(self):
        self.networks, self._run = 0, sys.modules["onnxruntime"].InferenceSession.run_with_iobinding

    def __get__(self, session, kind):
        self.networks += session.get_modelmeta().graph_name == "frame"
        return lambda binding: self._run(session, binding)


def test_only_a_few_sizes_stay_compiled_and_closing_frees_them():
    stylizer = toy(backend="openvino")
    for width in range(10, 18):
        stylizer.run(photo(10, width))
    kept = stylizer._model.backend._compiled
    assert len(kept) == 4
    stylizer.close(), gc.collect()
    assert not kept
    with pytest.raises(SettingError, match="closed"):
        stylizer.run(photo())


def test_its_telemetry_is_never_loaded_and_nothing_is_written_outside_the_cache(tmp_path):
    script = """
import sys
sys.addaudithook(lambda event, _: event.startswith("socket.") and sys.exit(event))
import numpy, sdk
sdk.Stylizer(style="udnie", backend="openvino").run(numpy.zeros((40, 50, 3), "uint8"))
assert not [name for name in sys.modules if name.startswith(("openvino_telemetry", "openvino.tools"))]
"""
    run_python(script, tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["cache"]
    assert len(list(tmp_path.glob("cache/*/openvino/*"))) == 1


def test_a_forked_child_paints_closes_and_exits(tmp_path):
    script = """
import os, signal, sys, sdk
from runtime.backends.check import psnr
from runtime.pictures.probe import probe_picture
from tests.toy_engine import toy_engine
frame = probe_picture(400, 500)
make = lambda: sdk.Stylizer(toy_engine(), style=frame, backend="openvino", threads=2)
stylizer = make()
painted = stylizer.run(frame)
if not os.fork():
    signal.alarm(60)
    assert min(psnr(painter.run(frame), painted) for painter in (stylizer, make())) > 42
    stylizer.close(), sys.exit()
assert os.wait()[1] == 0 and (stylizer.run(frame) == painted).all()
"""
    run_python(script, tmp_path)
