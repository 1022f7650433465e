import sys
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import sdk
from benchmarks.timing import command_peak_megabytes
from runtime.backends.cpu import cpu_session
from runtime.engine.shipped import engine_names
from runtime.paint.sizes import Capacity
from runtime.paint.tiles import box_size, sample_lines, tiles
from runtime.paint.tiling import TiledStep
from tests.painting import BLUE, RED, difference, photo, stylizer
from tests.toy_engine import toy_engine


@settings(max_examples=200, deadline=None, derandomize=True)
@given(
    size=st.tuples(st.integers(1, 300), st.integers(1, 300)),
    stride=st.sampled_from([1, 4, 16]),
    margin_strides=st.integers(0, 3),
    spare=st.integers(8, 100),
)
def test_tiles_cover_once_aligned_and_with_their_margins(size, stride, margin_strides, spare):
    margin = margin_strides * stride
    most = 2 * margin + stride + spare
    covered, cut = np.zeros(size, int), list(tiles(size, (most, most), stride, margin))
    for tile in cut:
        covered[tile.write] += 1
        for read, write, keep, length in zip(tile.read, tile.write, tile.keep, size, strict=True):
            assert read.start % stride == 0 and read.stop - read.start <= most
            assert read.start <= max(0, write.start - margin) and read.stop >= min(length, write.stop + margin)
            assert (read.start + keep.start, read.start + keep.stop) == (write.start, write.stop)
    assert (covered == 1).all()
    assert len({box_size(tile.read) for tile in cut}) <= 4


@settings(deadline=None, derandomize=True)
@given(length=st.integers(1, 20_000), most=st.integers(48, 2000))
def test_sampled_lines_fit_and_never_repeat(length, most):
    lines = sample_lines(length, most, 192, 16)
    assert 0 < len(lines) <= most and lines[0] >= 0 and lines[-1] < length and (np.diff(lines) > 0).all()


def test_tiles_show_no_seams():
    """The pattern repeats, so that a sample has the statistics of the whole."""
    picture = np.tile(photo(16, 16), (20, 30, 1))[:317, :475]
    tiled = stylizer(engine=toy_engine(one_pass_pixels=128 * 128), stroke="native").run(picture)
    assert difference(tiled, stylizer(stroke="native").run(picture)).max() <= 2


def test_tiles_share_the_statistics_of_the_whole_picture():
    ramp = np.linspace(0, 255, 1600).astype(np.uint8)[None, :, None] + np.zeros((150, 1, 3), np.uint8)
    tiled = stylizer(engine=toy_engine(one_pass_pixels=400 * 400), stroke="native").run(ramp)
    assert difference(tiled[:, 1:], tiled[:, :-1]).max() <= 2
    assert difference(tiled, stylizer(stroke="native").run(ramp)).mean() < 4


@pytest.mark.parametrize("stroke", ["native", 6])
@pytest.mark.parametrize("background", [None, BLUE], ids=["bare", "background"])
def test_stages_in_tiles_equal_stages_on_the_device(stroke, background, monkeypatch):
    mask = np.linspace(0, 1, 40)[None] * np.ones((30, 1))
    style = sdk.Regions([(RED, mask), (BLUE, mask[::-1, ::-1] / 2)], background)
    whole = stylizer(style, stroke=stroke, strength=0.8, keep_color=True)
    monkeypatch.setattr("runtime.paint.graphs.stage_capacity", lambda _: Capacity(150 * 150, (4096, 4096)))
    tiled = stylizer(style, stroke=stroke, strength=0.8, keep_color=True)
    assert difference(whole.run(photo(210, 280)), tiled.run(photo(210, 280))).max() <= 2


def test_tiles_smaller_than_the_networks_reach_are_refused():
    with pytest.raises(sdk.EngineError, match="tiles of at least"):
        stylizer(engine=toy_engine(one_pass_pixels=64)).run(photo())


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="ru_maxrss is in KiB on Linux only")
@pytest.mark.parametrize("stroke", ["1", "'native'"])
@pytest.mark.parametrize(("size", "gigabytes"), [((4000, 6000), 1.5), ((8200, 12200), 3)])
def test_huge_pictures_take_bounded_memory(size, gigabytes, stroke):
    script = f"""
import numpy as np, sdk
picture = np.random.default_rng(0).integers(0, 256, (*{size}, 3), np.uint8)
painter = sdk.Stylizer(style=picture[:256, :256], device="cpu", stroke={stroke}, strength=0.9)
assert painter.run(picture).shape == picture.shape
"""
    assert command_peak_megabytes([sys.executable, "-c", script]) < gigabytes * 1000


@pytest.mark.slow
@pytest.mark.parametrize("name", engine_names())
def test_a_shipped_models_tiles_equal_one_pass_on_the_same_statistics(name, monkeypatch):
    painter, picture = stylizer(photo(256, 256, "coffee"), name, stroke="native"), photo(701, 1003)
    graphs, statistics = painter._model.graphs, {}
    graphs.frame_capacity = replace(graphs.frame_capacity, pixels=640 * 640)
    local = TiledStep.local
    monkeypatch.setattr(TiledStep, "local", lambda step, inputs: (statistics.update(inputs), local(step, inputs))[1])
    painted = painter.run(picture)
    whole = cpu_session("frame", graphs.frame().onnx, 1).run(["painted"], statistics)[0]
    assert statistics["carry"] == 1
    assert difference(painted, whole[0]).max() <= 2
