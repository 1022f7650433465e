import numpy as np
import pytest

from runtime.backends.base import Graph
from runtime.backends.cpu import CpuBackend, cpu_session
from runtime.errors import EngineError, OutOfMemoryError
from runtime.graph_builder import GraphBuilder


def test_a_graph_that_runs_out_of_memory_is_told_from_a_damaged_one():
    graph = GraphBuilder("greedy")
    spread = graph.constant([1.0]).op("Expand", graph.input("length", np.int64, (1,)))
    graph.output("sum", spread.sum(0), np.float32, (1,))
    buffers = {"length": np.array([1 << 50])}, {"sum": np.zeros(1, np.float32)}
    with pytest.raises(OutOfMemoryError, match="greedy graph"):
        CpuBackend(1).bind(Graph("greedy", graph.build(), {}), *buffers)()
    with pytest.raises(EngineError, match="Build the engine again"):
        cpu_session("cut", graph.build()[:-20], 1)
