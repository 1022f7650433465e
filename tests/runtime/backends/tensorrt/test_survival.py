"""An engine that meets another GPU, another TensorRT or a bad plan, on the doubles."""

import subprocess
import sys
import warnings
from contextlib import closing
from dataclasses import replace

import msgspec
import numpy as np
import onnx
import pytest

import sdk
from export.plans import with_plans
from runtime.backends.check import probe_for, psnr
from runtime.backends.choice import open_backend
from runtime.backends.tensorrt import library
from runtime.engine.signature import CodeField
from runtime.errors import DeviceError, EngineError, ImpastoWarning
from runtime.files import cache_folder
from runtime.paint.rehearsal import graphs_of
from runtime.pictures.probe import probe_picture
from tests.runtime.backends.helpers import Inverter
from tests.runtime.kernels.tools import ROOT
from tests.toy_engine import toy_engine

pytestmark = pytest.mark.filterwarnings("error::runtime.errors.ImpastoWarning")

FRAME, STYLE = probe_picture(40, 56, seed=2), probe_picture(64, 64, seed=3)


def check_paints(engine, frame=FRAME, **reference):
    """Paint on the pretend GPU, compare with the CPU, and return the notices."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", ImpastoWarning)
        with closing(sdk.Stylizer(engine, style=STYLE, device="cuda")) as stylizer:
            assert (stylizer.backend, stylizer.device) == ("tensorrt", "cuda:0")
            painted = stylizer.run(frame)
    assert psnr(painted, sdk.Stylizer(toy_engine(**reference), style=STYLE, device="cpu").run(frame)) > 45
    return "\n".join(str(each.message) for each in caught if each.category is ImpastoWarning)


def spoil_frames(tensorrt, change, *, only_fp16=False):
    def spoil(header, results):
        return results | change(results) if header["graph"] == "frame" and header["fp16"] >= only_fp16 else results

    tensorrt.spoil = spoil


def test_an_engine_without_plans_is_built_once(tensorrt):
    assert "no plan for this GPU" in check_paints(toy_engine())
    built = list(tensorrt.built)
    assert check_paints(toy_engine()) == ""
    assert tensorrt.built == built
    assert tensorrt.timings_given[:2] == [b"", b"timings"]


def test_an_engines_own_plans_are_used(tensorrt, tmp_path):
    path = with_plans(toy_engine()).save(tmp_path / "toy.engine")
    tensorrt.built.clear()
    assert check_paints(path) == ""
    assert tensorrt.built == ["trial"]


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"target": "sm89"}, "built for sm89, not sm86"),
        ({"library_version": "10.13.0"}, "built with tensorrt 10.13.0"),
        ({"library": "tensorrt_rtx"}, "built with tensorrt_rtx"),
        ({"graph_digest": "0"}, "another graph"),
        ({"shapes": {}}, "other sizes"),
        ({"needs_plugin": True}, "IMPASTO_PLUGIN"),
    ],
)
def test_a_plan_made_for_something_else_is_rebuilt(tensorrt, change, reason):
    engine = with_plans(toy_engine())
    plans = tuple(msgspec.structs.replace(plan, **change) for plan in engine.manifest.plans)
    assert reason in check_paints(replace(engine, manifest=msgspec.structs.replace(engine.manifest, plans=plans)))
    assert tensorrt.plugins == []


def test_a_plan_that_does_not_load_is_rebuilt(tensorrt, cuda):
    engine = with_plans(toy_engine())
    cuda.gpus[0] = ("Another card", 8, 6)
    assert "not compatible" in check_paints(engine)


def test_auto_passes_over_a_back_end_that_fails_on_one_real_graph(tensorrt, cuda, monkeypatch):
    monkeypatch.setattr("onnxruntime.get_available_providers", list)
    tensorrt.spoil = lambda header, results: {n: x * (header["graph"] != "blend_history") for n, x in results.items()}
    engine = with_plans(toy_engine())
    with pytest.warns(ImpastoWarning, match="on the CPU.*tensorrt: The blend_history graph"):
        assert sdk.Stylizer(engine, style=STYLE).device == "cpu"
    assert cuda.leftovers() == {}


def test_no_plan_is_built_once_a_stylizer_is_open(tensorrt):
    with pytest.warns(ImpastoWarning, match="Building"):
        stylizer = sdk.Stylizer(toy_engine(), style=STYLE)
    with stylizer, stylizer.stream() as stream:
        tensorrt.built.clear()
        stream.run(FRAME, strength=0.5, keep_color=True, texture=1, stroke=30, mask=FRAME[..., 0])
    assert tensorrt.built == []


def test_a_plan_that_paints_something_else_is_rebuilt(tensorrt):
    engine = with_plans(toy_engine())
    engine.members["frame.plan"] = with_plans(toy_engine(sharpening=4)).members["frame.plan"]
    assert "dB" in check_paints(engine)


def test_a_plan_that_belies_its_record_is_rebuilt(tensorrt):
    engine = with_plans(toy_engine())
    engine.members["frame.plan"] = with_plans(toy_engine(), max_size=(64, 64)).members["frame.plan"]
    assert "outside the profile" in check_paints(engine)


def test_building_again_replaces_a_strangers_plans(tensorrt):
    theirs = with_plans(toy_engine())
    theirs.members["frame.plan"] = b"theirs"
    mine = with_plans(theirs, precision="fp32")
    assert mine.members.keys() == theirs.members.keys()
    assert {plan.precision for plan in mine.manifest.plans} == {"fp32"}
    assert check_paints(mine) == ""


def test_a_damaged_cache_is_rebuilt(tensorrt):
    check_paints(toy_engine())
    for entry in cache_folder().glob("gpu-*/*/*"):
        entry.write_bytes(entry.read_bytes()[:-9])
    assert "Building" in check_paints(toy_engine())


def test_a_cache_that_cannot_be_written_only_costs_time(tensorrt, tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("IMPASTO_CACHE", str(tmp_path / "file" / "cache"))
    assert "IMPASTO_CACHE" in check_paints(toy_engine())


def test_a_frame_beyond_the_plans_range_is_tiled(tensorrt):
    engine = with_plans(toy_engine(), max_size=(96, 96))
    assert engine.manifest.plans[0].shapes["frame"][2] == (1, 96, 96, 3)
    assert "tiles" in check_paints(engine, probe_picture(150, 301), one_pass_pixels=96 * 96)
    assert tensorrt.built.count("frame") == 1


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda results: {"painted": results["painted"] * 0}, "black"),
        (lambda results: {"next.mean": results["next.mean"] * np.nan}, "NaN"),
        (lambda results: {"painted": results["painted"] ^ 4}, r"36\.1 dB"),
    ],
)
def test_wrong_output_is_an_error_and_never_a_result(tensorrt, change, message):
    spoil_frames(tensorrt, change)
    for _ in range(2):
        with pytest.raises(DeviceError, match=message):
            check_paints(toy_engine())


def test_fp16_gives_way_to_fp32_unless_it_was_asked_for(tensorrt):
    spoil_frames(tensorrt, lambda results: {"painted": results["painted"] * 0}, only_fp16=True)
    assert "in fp32" in check_paints(toy_engine())
    assert "in fp32" in check_paints(with_plans(toy_engine()))
    with pytest.raises(DeviceError, match="--precision fp32"):
        check_paints(with_plans(toy_engine(), precision="fp16"))


def test_the_trial_runs_even_if_it_has_passed_before(tensorrt):
    open_backend("cuda", "tensorrt").close()
    tensorrt.spoil = lambda header, results: {"sums": results["sums"] * 0}
    with pytest.raises(DeviceError, match="trial graph"):
        open_backend("cuda", "tensorrt")


def test_a_traceback_keeps_nothing_of_tensorrt_past_closing(tensorrt):
    backend = open_backend("cuda", "tensorrt")
    with pytest.raises(EngineError, match="outside the profile") as caught, closing(backend):
        Inverter(backend, (1, 2161, 1, 3))
    assert caught.tb
    assert not list(tensorrt.alive)


def stacking_engine():
    """The toy, with a code field that has a row for each style of a blend, as the papers' models have."""
    engine = toy_engine()
    for member, ends in (("style.onnx", "output"), ("frame.onnx", "input")):
        model = onnx.load_from_string(engine.members[member])
        value = onnx.helper.make_tensor_value_info("code.rows", onnx.TensorProto.FLOAT, ["styles"])
        getattr(model.graph, ends).append(value)
        if ends == "output":
            model.graph.node.append(onnx.helper.make_node("Identity", ["code.alpha"], ["code.rows"]))
        engine.members[member] = model.SerializeToString()
    signature = engine.manifest.signature
    signature.code["rows"], signature.axes["styles"] = CodeField(("styles",), "stack"), (1, 1, 8)
    return engine


def test_a_plan_covers_one_style_and_a_blend_gets_its_own(tensorrt):
    engine = with_plans(stacking_engine())
    assert engine.manifest.plans[0].shapes["code.rows"] == ((1,), (1,), (1,))
    assert check_paints(engine) == ""
    blend = sdk.Blend([(STYLE, 1), (FRAME, 1), (255 - STYLE, 1)])
    with closing(sdk.Stylizer(engine, style=STYLE, device="cuda")) as stylizer:
        with pytest.warns(ImpastoWarning, match="Building"):
            stylizer.set_style(blend)
        painted = stylizer.run(FRAME)
        stylizer.run(FRAME[1:])
    assert psnr(painted, sdk.Stylizer(engine, style=blend, device="cpu").run(FRAME)) > 45
    assert tensorrt.built.count("frame") == 2


def test_every_graph_is_probed_with_real_work():
    probes = {graph.name: probe_for(graph) for graph in graphs_of(toy_engine()).every()}
    assert probes["track_motion"].expected["hold"].mean() > 0.5
    assert probes["survey"].expected["has_bars"] and probes["survey"].expected["is_fading"]
    assert probes["lay_ground"].expected["result"].std() > 2


def test_builder_warnings_reach_the_user(tensorrt):
    tensorrt.warning = "Tactic skipped"
    with pytest.warns(ImpastoWarning, match="Tactic skipped"):
        with_plans(toy_engine())


def test_only_the_user_names_the_plugin_to_load(tensorrt, monkeypatch, tmp_path):
    engine = with_plans(toy_engine(), plugin=tmp_path / "built.so")
    assert [plan.graph for plan in engine.manifest.plans if plan.needs_plugin] == ["frame"]
    assert b"built.so" not in msgspec.json.encode(engine.manifest)
    monkeypatch.setenv("IMPASTO_PLUGIN", str(tmp_path / "mine.so"))
    assert check_paints(engine) == ""
    assert tensorrt.plugins == [str(tmp_path / "built.so"), str(tmp_path / "mine.so")]


@pytest.fixture
def _as_rtx(tensorrt, monkeypatch):
    monkeypatch.setitem(sys.modules, library.RTX, sys.modules[library.CLASSIC])
    monkeypatch.setitem(sys.modules, library.CLASSIC, None)


@pytest.mark.usefixtures("_as_rtx")
def test_rtx_is_recorded_only_once_it_has_its_kernels(tensorrt, cuda):
    def strategies():
        configs = [tensorrt.configs.pop() for _ in tensorrt.configs.copy()]
        used = [(c.cuda_graph_strategy, c.dynamic_shapes_kernel_specialization_strategy) for c in configs]
        return {strategy.name for pair in used for strategy in pair if strategy is not None}

    with sdk.Stylizer(with_plans(toy_engine()), style=STYLE) as stylizer, stylizer.stream() as stream:
        strategies(), cuda.calls.clear()
        list(map(stylizer.run, [FRAME] * 4))
        assert (strategies(), cuda.calls["cuGraphLaunch"]) == ({"WHOLE_GRAPH_CAPTURE"}, 0)
        list(stream.map([FRAME] * 4))
        assert (strategies(), cuda.calls["cuGraphLaunch"]) == ({"EAGER"}, 2)


@pytest.mark.usefixtures("_as_rtx")
def test_rtx_keeps_its_kernels_on_closing(tensorrt):
    open_backend("cuda").close()
    assert tensorrt.kernels_given == []
    open_backend("cuda").close()
    assert tensorrt.kernels_given == [b"kernels"]


@pytest.mark.usefixtures("_as_rtx")
def test_rtx_keeps_its_kernels_if_nobody_closes():
    script = """
import sys
from runtime.backends.cuda import driver
from tests.doubles.cuda import FakeDriver
from tests.doubles.tensorrt import fake_tensorrt
cuda, driver.gpu_present = FakeDriver(), lambda: True
driver.bindings = lambda: cuda
sys.modules |= {"tensorrt_rtx": fake_tensorrt(cuda), "tensorrt": None}
import sdk, tests.toy_engine
stylizer = sdk.Stylizer(tests.toy_engine.toy_engine(), device="cuda")
"""
    subprocess.run([sys.executable, "-c", script], check=True, cwd=ROOT)
    assert len(list(cache_folder().glob("*/kernels/*"))) > len(graphs_of(toy_engine()).every())


@pytest.mark.usefixtures("_as_rtx")
def test_rtx_is_not_tried_on_turing(tensorrt, cuda):
    cuda.gpus[0] = ("Pretend RTX 2060", 7, 5)
    with pytest.raises(DeviceError, match=r"RTX 20.*\[tensorrt\]"):
        open_backend("cuda", "tensorrt")
    assert tensorrt.built == []


def test_a_steady_frame_is_one_launch_and_matches_the_cpus(tensorrt, cuda):
    scene, engine = probe_picture(96, 160), with_plans(toy_engine())
    calls = [(scene[:, 2 * n : 2 * n + 128], {"strength": 1 - n % 3 / 4}) for n in range(8)]
    settings = {"style": STYLE, "stroke": 9, "texture": 0.5, "keep_color": True}
    with sdk.Stylizer(engine, device="cpu", **settings).stream() as stream:
        expected = [stream.run(frame, **changes) for frame, changes in calls]
    with closing(sdk.Stylizer(engine, device="cuda", **settings)) as stylizer, stylizer.stream() as stream:
        for (frame, changes), wanted in zip(calls, expected, strict=True):
            assert psnr(stream.run(frame, **changes), wanted) > 45
        stream.run(frame), cuda.calls.clear(), stream.run(frame)
        # The two copies on the GPU take the frame out of its staging slot, and the result into one.
        counted = ("cuGraphLaunch", "cuMemcpyHtoDAsync", "cuMemcpyDtoDAsync", "cuMemcpyDtoHAsync", "cuMemAlloc")
        assert [cuda.calls[name] for name in counted] == [1, 1, 2, 1, 0]
    assert cuda.leftovers() == {}


def test_working_memory_is_sized_for_the_frame_and_not_for_the_plans_range(tensorrt, cuda):
    cuda.memory_limit = 32 << 20  # less than one frame at the top of the range
    with sdk.Stylizer(with_plans(toy_engine()), style=STYLE, device="cuda", stroke=30) as stylizer:
        assert stylizer.run(FRAME).any()
