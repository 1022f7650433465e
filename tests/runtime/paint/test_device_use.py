"""How the painter uses a back end that, like TensorRT, works later and only within each graph's range."""

from dataclasses import replace

import msgspec
import numpy as np
import pytest

import sdk
from runtime.backends.base import Limits
from runtime.paint.graphs import Graphs
from tests.painting import BLUE, RED, WatchedBackend, difference, photo, stylizer
from tests.toy_engine import toy_engine


@pytest.fixture
def backend():
    return WatchedBackend(Limits(tile_side=2048, keeps_to_ranges=True))


def test_plain_painting_on_a_cpu_runs_the_survey_and_the_network_alone():
    painter = stylizer(backend=(backend := WatchedBackend()))
    painter.run(photo())
    backend.events.clear()
    painter.run(photo())
    assert [event for event in backend.events if event != "wait"] == ["write", "survey", "frame"]


def test_a_stream_with_every_control_waits_once_and_uses_only_announced_graphs(backend):
    regions = sdk.Regions([(RED, np.eye(3, 4)), (BLUE, 1 - np.eye(3, 4))])
    painter = stylizer(regions, backend=backend, stroke=10, strength=0.5, texture=0.5)
    stream = painter.stream()
    stream.run(photo(), keep_color=True, texture=0)
    stream.run(photo())
    backend.events.clear()
    stream.run(photo())
    assert backend.events[0] == "write" and backend.events[-1] == "wait"
    assert not {"allocate", "write", "wait"} & set(backend.events[1:-1])
    announced = {graph.name: (graph.onnx, graph.shapes) for graph in Graphs(painter.engine).every()}
    assert {name: (graph.onnx, graph.shapes) for name, graph in backend.graphs.items()} == announced


def test_map_starts_the_next_frame_before_it_waits(backend):
    list(stylizer(backend=backend).stream().map([photo()] * 3))
    order = [event for event in backend.events if event in ("frame", "wait")]
    assert order == ["frame", "frame", "wait", "frame", "wait", "wait"]


@pytest.mark.parametrize("stroke", ["native", 5, 9])
def test_a_frame_beyond_the_plans_goes_through_in_tiles_with_a_notice(backend, stroke):
    engine, picture = toy_engine(), np.tile(photo(16, 16), (10, 15, 1))
    expected = stylizer(stroke=stroke).run(picture)
    engine = replace(engine, manifest=msgspec.structs.replace(engine.manifest, max_size=(128, 96)))
    with pytest.warns(sdk.ImpastoWarning, match="max-size"):
        painted = stylizer(engine=engine, backend=backend, stroke=stroke).run(picture)
    assert difference(painted, expected).mean() < 1


def test_only_a_few_sizes_keep_their_buffers(backend):
    painter = stylizer(backend=backend)
    for width in range(10, 30):
        painter.run(photo(10, width))
    backend.events.clear()
    painter.run(photo(10, 28))
    assert "allocate" not in backend.events
    painter.run(photo(10, 10))
    assert "allocate" in backend.events
