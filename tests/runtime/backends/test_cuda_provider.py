"""Graphs under the real CUDA provider of ONNX Runtime, on libraries that compute nothing."""

import json
import os
import pickle
import subprocess
import sys

import numpy as np
import onnx
import pytest

from export.build_engine import build_engine
from runtime.backends.check import probe_for
from runtime.backends.cpu import cpu_session
from runtime.backends.precision import gpu_model, precisions_for
from runtime.engine.shipped import load_engine
from runtime.graph_builder import GraphBuilder
from runtime.paint.rehearsal import graphs_of
from runtime.paint.studio_graphs import NAMES
from tests.doubles.idle_cuda import CUDNN, build_idle_cuda
from tests.runtime.kernels.tools import ROOT
from tests.toy_studio import toy_studio

# For each model: run it, and leave it as the provider has rewritten it, and a profile that has each node's shapes.
RUN_MODELS = """
import ctypes, pickle, sys, runtime, onnxruntime as ort
copies = ctypes.c_long.in_dll(ctypes.CDLL("libcudart.so.13"), "copies_to_host")
found = {}
for name, (model, inputs) in pickle.load(sys.stdin.buffer).items():
    options = ort.SessionOptions()
    options.optimized_model_filepath, options.enable_profiling = f"{name}.onnx", True
    session = ort.InferenceSession(model, options, ["CUDAExecutionProvider"], enable_fallback=False)
    assert session.get_providers()[0] == "CUDAExecutionProvider"
    copies.value = 0
    shapes = [result.shape for result in session.run(None, inputs)]
    on_host = [place for place in session.get_input_memory_infos() if place.name == "Cpu"]
    found[name] = shapes, copies.value - len(shapes) + len(on_host), session.end_profiling()
pickle.dump(found, sys.stdout.buffer)
"""
OPEN_BACKEND = """
from runtime.backends.cuda import driver
from tests.doubles.cuda import FakeDriver
cuda, driver.gpu_present = FakeDriver(), lambda: True
driver.bindings = lambda: cuda
import sdk
print(sdk.Stylizer(backend="onnxruntime").device)
"""


@pytest.fixture(scope="module")
def libraries(tmp_path_factory):
    return build_idle_cuda(tmp_path_factory.mktemp("cuda"))


def run_python(script, libraries, folder, given=b""):
    environment = os.environ | {"LD_LIBRARY_PATH": str(libraries), "PYTHONPATH": str(ROOT)}
    done = subprocess.run([sys.executable, "-c", script], input=given, capture_output=True, cwd=folder, env=environment)
    assert done.returncode == 0, done.stderr.decode()[-3000:]
    return done


def faults_under_cuda(models, libraries, folder):
    """`models` has an ONNX model and its inputs, by name."""
    found = pickle.loads(run_python(RUN_MODELS, libraries, folder, pickle.dumps(models)).stdout)
    faults = []
    for name, (model, inputs) in models.items():
        shapes, trips, profile = found[name]
        expected = cpu_session(name, model, 1).run(None, inputs)
        faults += [f"{name} hands values to the CPU"] * bool(trips)
        faults += [f"{name} gives other shapes"] * (shapes != [result.shape for result in expected])
        events = [event["args"] for event in json.loads((folder / profile).read_text())]
        faults += [f"{name} {fault}" for fault in known_faults(onnx.load(folder / f"{name}.onnx"), events)]
    return faults


def known_faults(model, events):
    """What the provider accepts, and then computes wrongly."""
    for event in (event for event in events if event.get("op_name") == "Resize" and "input_type_shape" in event):
        ((before,), (after,)) = (event[f"{end}_type_shape"][0].values() for end in ("input", "output"))
        if before[:2] != after[:2]:
            yield "resizes with the channels last"
    for node in (node for node in model.graph.node if node.op_type == "AveragePool"):
        settings = {attribute.name: onnx.helper.get_attribute_value(attribute) for attribute in node.attribute}
        pads = settings.get("pads", [0] * 4)
        if pads[:2] != pads[2:] or settings.get("ceil_mode"):
            yield "pools with padding on one side"


@pytest.mark.parametrize("name", ["live", *(pytest.param(name, marks=pytest.mark.slow) for name in ("aespa", "tfpac"))])
def test_no_graph_holds_what_the_provider_runs_wrongly_or_hands_to_the_cpu(name, libraries, tmp_path):
    models = {
        graph.name: (gpu_model(graph.onnx, precisions_for(graph)[0]), probe_for(graph).inputs)
        for graph in graphs_of(load_engine(name)).every()
    }
    assert faults_under_cuda(models, libraries, tmp_path) == []


def test_nor_do_studios_graphs(libraries, tmp_path):
    graphs = map(graphs_of(toy_studio()).studio, NAMES)
    models = {graph.name: (gpu_model(graph.onnx, precisions_for(graph)[0]), graph.example()) for graph in graphs}
    assert faults_under_cuda(models, libraries, tmp_path) == []


def test_an_exported_file_runs_wholly_on_the_gpu_and_as_a_cuda_graph(libraries, tmp_path):
    path = build_engine(
        "live", tmp_path / "a.onnx", style="udnie", size=(200, 120), stroke=6, steady=True, for_gpu=True
    )
    ports = cpu_session("file", path.read_bytes(), 1).get_inputs()
    inputs = {port.name: np.zeros(port.shape, dtype) for port, dtype in zip(ports, ("u1", "f4"), strict=True)}
    assert faults_under_cuda({"file": (path.read_bytes(), inputs)}, libraries, tmp_path) == []
    assert not [node for node in onnx.load(tmp_path / "file.onnx").graph.node if node.op_type.startswith("Memcpy")]
    run_python(
        "import benchmarks.gpu as b; b.measure_exported('a.onnx', b.moving_frames(200, 120), 0)", libraries, tmp_path
    )


def test_each_kind_of_fault_is_found(libraries, tmp_path):
    def model(work):
        graph = GraphBuilder("odd")
        graph.output("y", work(graph.input("x", np.float32, (1, 8, 8, 3)) * 2.0) * 2.0, np.float32, "abcd")
        return graph.build(), {"x": np.ones((1, 8, 8, 3), np.float32)}

    models = {
        "resize": model(lambda x: x.op("Resize", None, None, [1, 4, 4, 3], mode="linear")),
        "pool": model(lambda x: x.op("AveragePool", kernel_shape=(2, 2), strides=(2, 2), pads=(0, 0, 1, 1))),
        "unknown": model(lambda x: x.slice(2, 0, 3).op("Det").reshape(1, 1, 1, -1)),
    }
    assert faults_under_cuda(models, libraries, tmp_path) == [
        "resize resizes with the channels last",
        "pool pools with padding on one side",
        "unknown hands values to the CPU",
    ]


def test_missing_cudnn_is_named_and_nothing_false_is_printed(libraries, tmp_path):
    pytest.importorskip("cuda.bindings")
    for library in set(libraries.glob("lib*")) - {libraries / name for name in CUDNN}:
        (tmp_path / library.name).symlink_to(library)
    done = run_python(OPEN_BACKEND, tmp_path, tmp_path)
    if b"test picture" in done.stderr:
        pytest.skip("needs a machine without cuDNN")
    assert done.stdout.split() == [b"cpu"]
    assert b'cannot load CUDA and cuDNN. Run `pip install ".[cuda]"`' in done.stderr
    assert b"memory" not in done.stderr and b"plugin" not in done.stderr
