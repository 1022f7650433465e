"""The papers' models at full size, with untrained weights, through the real TensorRT-RTX builder."""

import onnx
import pytest
import torch

from export.tracing import trace_engine
from runtime.backends.precision import gpu_model
from runtime.backends.tensorrt.builder import build_plan
from runtime.backends.tensorrt.library import RTX, load_library
from tests.runtime.backends.tensorrt.helpers import full_hd_graph
from training.models import build_model

pytest.importorskip(RTX)
pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("error::runtime.errors.ImpastoWarning")]


@pytest.fixture(scope="module", params=["aespa", "tfpac"])
def graph(request):
    torch.manual_seed(0)
    return full_hd_graph(trace_engine(build_model(request.param, {})))


@pytest.mark.parametrize("precision", ["fp16", "fp32"])
def test_1080p_needs_under_4_gb(graph, precision):
    assert 0 < build_plan(load_library(RTX), graph, precision, "sm86").activation_bytes < 4e9


def test_attention_is_bounded_in_the_graph(graph):
    """The builder's log understates a huge attention matrix, so look at what the builder is given."""
    nodes = onnx.load_from_string(gpu_model(graph.onnx, "fp16")).graph.node
    looped = [inner.op_type for node in nodes if node.op_type == "Loop" for inner in node.attribute[0].g.node]
    assert "Softmax" in looped
    assert "Softmax" not in [node.op_type for node in nodes]
