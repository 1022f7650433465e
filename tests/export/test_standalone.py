"""The one file, on ONNX Runtime and TensorRT's builder, against the SDK."""

import json

import numpy as np
import onnx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import sdk
from export.build_engine import build_engine, main
from export.joining import join
from export.standalone import Standalone, write_standalone
from runtime.backends.cuda import driver
from runtime.backends.tensorrt.library import RTX, load_library
from runtime.errors import EngineError, ImpastoWarning, OutputError, SettingError, StyleError
from runtime.paint.choices import Choices
from runtime.paint.graphs import Graphs
from runtime.paint.painter import layout_for
from runtime.paint.recipe import Recipe
from runtime.styles import StyleEncoder, bake
from runtime.styles.masks import Masks
from runtime.styles.reading import resolve
from tests.doubles.fixtures import cuda, tensorrt  # noqa: F401
from tests.export.clips import edited_clip, least_psnr, painted_by_onnxruntime, painted_by_the_sdk
from tests.painting import BLUE, GREEN, RED, photo
from tests.rounding import rounded_session
from tests.toy_engine import toy_engine

RAMP = np.tile(np.linspace(0, 1, 128), (96, 1))
PAPERS = [pytest.param(name, marks=pytest.mark.slow) for name in ("aespa", "tfpac")]


def write_toy(folder, style=RED, name="toy.onnx", **fixed):
    return write_standalone(toy_engine(), folder / name, style, Standalone(**fixed))


def every_node(graph):
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            yield from every_node(attribute.g)


@pytest.mark.parametrize("name", ["live", *PAPERS])
@pytest.mark.parametrize("steady", [False, True])
def test_a_model_paints_as_the_sdk_does_through_bars_and_a_fade(name, steady, tmp_path):
    frames, controls = edited_clip(200, 120), {"style": "udnie", "stroke": 6.0, "texture": 0.6}
    path = build_engine(name, tmp_path / "a.onnx", size=(200, 120), steady=steady, **controls)
    painted = painted_by_onnxruntime(path, frames)
    assert least_psnr(painted, painted_by_the_sdk(name, frames, steady=steady, **controls)) > 55
    assert not painted[-1][:14].any() and painted[-1].mean() < 0.8 * painted[8].mean()
    model = onnx.load(path)
    onnx.checker.check_model(model, full_check=True)
    assert not model.functions and {node.domain for node in every_node(model.graph)} == {""}
    assert [x.name for x in model.graph.input] == ["frame", "state"][: 1 + steady]
    assert [x.name for x in model.graph.output] == ["painted", "next_state"][: 1 + steady]


@pytest.mark.parametrize("name", ["live", *PAPERS])
def test_without_a_size_it_takes_any(name, tmp_path):
    frames = [photo(1, 1), photo(37, 301), photo(131, 97), edited_clip(333, 200)[-1]]
    controls = {"style": "udnie", "strength": 0.8, "keep_color": True, "texture": 0.6}
    painted = painted_by_onnxruntime(build_engine(name, tmp_path / "a.onnx", **controls), frames)
    assert least_psnr(painted, painted_by_the_sdk(name, frames, stroke="native", **controls)) > 55


@settings(max_examples=12, deadline=None, derandomize=True)
@given(
    size=st.tuples(st.integers(1, 400), st.integers(8, 400)),
    fixed=st.fixed_dictionaries({"steady": st.booleans(), "for_gpu": st.booleans()}),
    controls=st.fixed_dictionaries(
        {"stroke": st.sampled_from(["native", 3.0, 40.0]), "keep_color": st.booleans()},
        optional=dict.fromkeys(("strength", "alpha", "texture"), st.sampled_from([0, 0.5, 1])),
    ),
)
def test_any_size_and_controls(tmp_path_factory, size, fixed, controls):
    path, frames = write_toy(tmp_path_factory.mktemp("toy"), size=size, **fixed, **controls), edited_clip(*size, 4)
    expected = painted_by_the_sdk(toy_engine(), frames, style=RED, steady=fixed["steady"], **controls)
    assert least_psnr(painted_by_onnxruntime(path, frames), expected) > 45


@pytest.mark.parametrize("steady", [False, True])
def test_regions_blends_and_a_mask(steady, tmp_path):
    style = sdk.Regions([(sdk.Blend([(RED, 1), (GREEN, 2)]), RAMP)], background=BLUE)
    frames, controls = edited_clip(128, 96, 6), {"mask": RAMP[::-1, ::-1] ** 0.3, "stroke": 9.0}
    painted = painted_by_onnxruntime(write_toy(tmp_path, style, size=(128, 96), steady=steady, **controls), frames)
    assert least_psnr(painted, painted_by_the_sdk(toy_engine(), frames, style=style, steady=steady, **controls)) > 55


def test_a_mask_needs_a_size_of_its_proportions(tmp_path):
    for fixed in ({"mask": RAMP}, {"style": sdk.Regions([(RED, RAMP)], background=BLUE)}):
        with pytest.raises(SettingError, match="--size"):
            write_toy(tmp_path, **fixed)
        with pytest.raises(StyleError, match="proportions"):
            write_toy(tmp_path, size=(96, 128), **fixed)


@pytest.mark.parametrize("size", [None, (128, 96)])
@pytest.mark.parametrize(("rgb", "nchw"), [(True, False), (False, True), (True, True)])
def test_other_pixel_layouts_give_the_same_levels(size, rgb, nchw, tmp_path):
    def laid_out(bgr):
        pixels = bgr[..., ::-1] if rgb else bgr
        return np.ascontiguousarray(pixels.transpose(2, 0, 1) / np.float32(255) if nchw else pixels)

    (expected,) = painted_by_onnxruntime(write_toy(tmp_path, size=size), [photo()])
    (painted,) = painted_by_onnxruntime(write_toy(tmp_path, size=size, rgb=rgb, nchw=nchw), [laid_out(photo())])
    assert painted.dtype == laid_out(expected).dtype
    np.testing.assert_allclose(painted, laid_out(expected), atol=1e-6)


def test_the_style_may_come_from_the_engine_and_the_file_says_what_it_is(tmp_path):
    main([str(bake(toy_engine(), BLUE).save(tmp_path / "a.engine")), "--rgb", "-o", str(tmp_path / "a.ONNX")])
    (painted,) = painted_by_onnxruntime(tmp_path / "a.ONNX", [photo()])
    assert painted.mean((0, 1)).argmax() == 2
    facts = json.loads(onnx.load(tmp_path / "a.ONNX", "protobuf").metadata_props[0].value)
    assert (facts["model"], facts["channels"], facts["stroke"]) == ("toy", "RGB", "native")


def test_no_input_is_overwritten(tmp_path):
    (style := tmp_path / "style.onnx").write_bytes(b"mine")
    for given_as in ({"style": style}, {"style": sdk.Blend([(style, 1)])}, {"style": "udnie", "mask": style}):
        with pytest.raises(OutputError, match="also an input"):
            build_engine("live", style, **given_as)


def recipe_of(kind):
    engine = toy_engine()
    graphs, choices = Graphs(engine), Choices(StyleEncoder(engine).layers(resolve(RED)), Masks([None]))
    return kind(graphs, layout_for(graphs, (96, 128), choices, steady=False)), choices


def test_a_step_that_is_added_to_the_recipe_appears_in_the_file(tmp_path):
    class Dimmed(Recipe):
        def paint(self, *arguments):
            exposure = self.constant(np.array([0.5, 0], np.float32))
            return self.stage("fade", {"painted": super().paint(*arguments), "exposure": exposure})

    means = []
    for kind in (Recipe, Dimmed):
        onnx.save(join(*recipe_of(kind)), tmp_path / "a.onnx")
        means.append(painted_by_onnxruntime(tmp_path / "a.onnx", [photo()])[0].mean())
    assert means[1] == pytest.approx(means[0] / 2, abs=0.5)


def test_a_recipe_that_works_in_python_is_refused():
    class Scripted(Recipe):
        def paint(self, picture, layer, steady):
            return self.procedure(lambda arrays, _: {"result": arrays["frame"]}, self.specs[picture], frame=picture)

    with pytest.raises(SettingError, match="cannot be one file"):
        join(*recipe_of(Scripted))


def test_a_cpu_can_skip_what_is_idle_and_a_gpu_never_waits(tmp_path):
    for for_gpu, branches in ((False, 3), (True, 0)):
        path = build_engine("live", tmp_path / "a.onnx", style="udnie", size=(128, 96), for_gpu=for_gpu)
        graph = onnx.load(path).graph
        kinds, constants = [node.op_type for node in every_node(graph)], {x.name for x in graph.initializer}
        assert (kinds.count("If"), kinds.count("Shape")) == (branches, 0)
        assert not any(node.name.startswith("weaken") for node in every_node(graph))
        # Only the whitening of features depends on the frame; the style's mixers have become weights.
        assert sum(node.op_type == "Conv" and node.input[1] not in constants for node in graph.node) == 1


def test_for_a_gpu_only_the_network_is_in_half_precision(tmp_path):
    frames = edited_clip(200, 120, 8)
    path = build_engine("live", tmp_path / "a.onnx", style="udnie", size=(200, 120), steady=True, for_gpu=True)
    halves = [node.name for node in onnx.load(path).graph.node if node.name.endswith(".fp16")]
    assert len(halves) > 30 and len({name.split("/")[0] for name in halves}) == 1
    session = rounded_session(path.read_bytes())
    state, painted = np.zeros(session.get_inputs()[1].shape, np.float32), []
    for frame in frames:
        result, state = session.run(None, {"frame": frame[None], "state": state})
        painted.append(result[0])
    assert least_psnr(painted, painted_by_the_sdk("live", frames, style="udnie", steady=True)) > 45


KINDS = [{"size": (1920, 1080), "steady": True, "texture": 0.5, "mask": np.eye(9, 16)}, {"rgb": True, "nchw": True}]
BUILDS = [("live", KINDS[0]), pytest.param("live", KINDS[1], marks=pytest.mark.slow)]
BUILDS += [pytest.param(name, kind, marks=pytest.mark.slow) for name in ("aespa", "tfpac") for kind in KINDS]


@pytest.mark.parametrize(("name", "fixed"), BUILDS)
def test_tensorrt_builds_the_file_just_as_it_is(name, fixed, tmp_path):
    """As trtexec would, with none of Impasto's own preparation."""
    trt, library = pytest.importorskip(RTX), load_library(RTX)
    path, builder = build_engine(name, tmp_path / "a.onnx", style="udnie", **fixed), trt.Builder(library.logger)
    network, config = builder.create_network(0), builder.create_builder_config()
    library.log.take()
    parser = trt.OnnxParser(network, library.logger)
    assert parser.parse_from_file(str(path)), library.log.explain()
    if "size" not in fixed:
        profile = builder.create_optimization_profile()
        profile.set_shape("frame", (1, 3, 64, 64), (1, 3, 720, 1280), (1, 3, 1080, 1920))
        config.add_optimization_profile(profile)
    assert builder.build_serialized_network(network, config) is not None, library.log.explain()
    assert [line for line in library.log.take() if "is being converted to INT32" not in line] == []


@pytest.mark.parametrize(("name", "fixed"), BUILDS)
def test_a_plan_is_built_for_another_machine(name, fixed, tmp_path, monkeypatch):
    pytest.importorskip(RTX)
    monkeypatch.setattr(driver, "gpu_present", lambda: False)
    with pytest.warns(ImpastoWarning) as caught:
        path = build_engine(name, tmp_path / "a.plan", style=photo(), target="sm86", **fixed)
    assert [str(each.message)[:17] for each in caught] == ["Only TensorRT-RTX"]
    assert path.stat().st_size > 1e6


@pytest.mark.parametrize("fixed", [{"size": (128, 96), "steady": True}, {"nchw": True}])
def test_a_plan_for_this_gpu_is_written_only_if_it_passes_the_check(fixed, tmp_path, tensorrt):  # noqa: F811
    assert json.loads(write_toy(tmp_path, name="good.plan", **fixed).read_bytes().split(b"\n")[0])["fp16"]
    tensorrt.spoil = lambda header, results: results | {"painted": results["painted"] // 2}
    with pytest.raises(EngineError, match=r"dB.*--precision fp32"):
        write_toy(tmp_path, name="bad.plan", **fixed)
    assert not (tmp_path / "bad.plan").exists()
