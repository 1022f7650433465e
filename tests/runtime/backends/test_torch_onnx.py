"""The GPU tests and the benchmark may run graphs with torch, so that must agree with ONNX Runtime."""

import pytest
import torch

from benchmarks.torch_onnx import TorchGraph
from runtime.backends.check import probe_for
from runtime.backends.precision import gpu_model
from runtime.engine.shipped import engine_names, load_engine
from runtime.paint.rehearsal import graphs_of
from tests.toy_engine import toy_engine


@pytest.mark.parametrize("name", ["toy", *engine_names()])
def test_torch_passes_every_probe(name):
    engine = toy_engine() if name == "toy" else load_engine(name)
    for graph in graphs_of(engine).every():
        probe = probe_for(graph)
        inputs = {key: torch.from_numpy(array) for key, array in probe.inputs.items()}
        results = TorchGraph(gpu_model(graph.onnx, "fp32"), "cpu")(inputs)
        assert probe.fault({key: tensor.numpy() for key, tensor in results.items()}) is None, graph.name
