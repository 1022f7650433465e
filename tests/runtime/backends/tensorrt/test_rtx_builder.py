"""The real TensorRT-RTX builder, which needs no GPU."""

import sys

import pytest

from export.plans import can_build_plans, with_plans
from runtime.backends.base import Graph
from runtime.backends.cuda import driver
from runtime.backends.precision import precisions_for
from runtime.backends.tensorrt.builder import build_plan
from runtime.backends.tensorrt.library import CLASSIC, RTX, load_library
from runtime.engine import Engine
from runtime.engine.shipped import engine_names, load_engine
from runtime.errors import DeviceError, EngineError, ImpastoWarning, MissingExtraError, SettingError
from runtime.graph_builder import GraphBuilder
from runtime.paint.graphs import Graphs
from runtime.paint.studio_graphs import NAMES, StudioGraphs
from tests.runtime.backends.tensorrt.helpers import full_hd_graph
from tests.toy_engine import toy_engine
from tests.toy_studio import toy_studio

pytest.importorskip(RTX)
pytestmark = pytest.mark.filterwarnings("error::runtime.errors.ImpastoWarning")


@pytest.fixture(autouse=True)
def _no_gpu(monkeypatch):
    monkeypatch.setattr(driver, "gpu_present", lambda: False)


def one_node_graph(kind, shapes, **attributes):
    graph = GraphBuilder("odd")
    graph.output("y", graph.input("x", "float32", (1, 4, "h", "w")).op(kind, **attributes), "float32", "nchw")
    return Graph("odd", graph.build(), shapes)


def test_every_graph_gets_a_plan(tmp_path):
    engine = Engine.load(with_plans(toy_engine(), target="sm_86").save(tmp_path / "toy.engine"))
    records = engine.manifest.plans
    assert [record.graph for record in records] == [graph.name for graph in Graphs(engine).every()]
    assert [record.graph for record in records if record.precision == "fp16"] == ["frame"]
    assert {(record.library, record.target) for record in records} == {(RTX, "sm86")}


@pytest.mark.parametrize("precision", ["fp16", "fp32"])
@pytest.mark.parametrize("name", engine_names())
def test_shipped_models_build_without_a_warning(name, precision):
    assert build_plan(load_library(RTX), Graphs(load_engine(name)).frame(), precision, "sm86").plan


@pytest.mark.parametrize("name", NAMES)
def test_studios_graphs_build_without_a_warning(name):
    graph = StudioGraphs(toy_studio()).studio(name)
    assert build_plan(load_library(RTX), graph, precisions_for(graph)[0], "sm86").plan


@pytest.mark.parametrize("name", ["live", *(pytest.param(name, marks=pytest.mark.slow) for name in ("aespa", "tfpac"))])
def test_1080p_fits_in_its_memory_bar(name):
    graph, bar = full_hd_graph(load_engine(name)), 256e6 if name == "live" else 4e9
    assert 0 < build_plan(load_library(RTX), graph, "fp16", "sm86").activation_bytes < bar


def test_a_real_warning_becomes_a_notice():
    graph = one_node_graph("SpaceToDepth", {"x": ((1, 4, 8, 8), (1, 4, 8, 8), (1, 4, 20, 20))}, blocksize=8)
    with pytest.warns(ImpastoWarning, match="building the odd plan"):
        build_plan(load_library(RTX), graph, "fp32", "sm86")


@pytest.mark.parametrize(
    ("graph", "message"),
    [
        (one_node_graph("Unheard", {}), "cannot read the odd graph"),
        (one_node_graph("Relu", {}), "no usable size range for x"),
        (one_node_graph("Relu", {"x": ((1, 4, 9, 9), (1, 4, 8, 8), (1, 4, 7, 7))}), "odd graph"),
        (Graph("odd", b"not a graph", {}), "damaged"),
    ],
)
def test_a_bad_graph_is_explained(graph, message):
    with pytest.raises(EngineError, match=message):
        build_plan(load_library(RTX), graph, "fp32", "sm86")


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"target": "sm86", "plugin": "plugin.so"}, EngineError, "RTX cannot use plugins"),
        ({"target": "sm75"}, DeviceError, "RTX 20"),
        ({"target": "sm90"}, SettingError, "Choose from .*sm86"),
        ({"target": "sm86", "precision": "int8"}, SettingError, "fp16 or fp32"),
        ({"target": "sm86", "max_size": (0, 5)}, SettingError, "1920x1080"),
        ({}, DeviceError, "--target sm86"),
    ],
)
def test_refusals_name_the_cure(options, error, message):
    with pytest.raises(error, match=message):
        with_plans(toy_engine(), **options)


def test_building_needs_a_builder_and_a_target(monkeypatch):
    assert can_build_plans("sm86")
    assert not can_build_plans()
    monkeypatch.setitem(sys.modules, RTX, None)
    monkeypatch.setitem(sys.modules, CLASSIC, None)
    assert not can_build_plans("sm86")
    with pytest.raises(MissingExtraError, match=r"\[rtx\]"):
        with_plans(toy_engine(), target="sm86")
