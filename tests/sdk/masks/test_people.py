import hashlib
import pickle
import shutil
import warnings
from contextlib import closing
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from skimage import data

import sdk
from runtime.backends.cpu import CpuBackend
from runtime.backends.tensorrt.builder import build_plan
from runtime.backends.tensorrt.library import RTX, load_library
from sdk.masks import segmenter
from sdk.masks.people import PersonFinder
from sdk.media.clips import Span
from sdk.media.video_reader import VideoReader
from tests.doubles.fixtures import cuda, tensorrt  # noqa: F401
from tests.media_files import STYLE
from tests.segmenters import SKIN, WALL, portrait, write_selfie_segmenter, write_toy_segmenter
from tests.toy_engine import toy_engine

pytestmark = pytest.mark.filterwarnings("error::runtime.errors.ImpastoWarning")
OTHER = STYLE[..., ::-1].copy()
FRAME, DISC = portrait()
FAR_IN, FAR_OUT = (np.hypot(*np.ogrid[-60:60, -80:80]) * sign < limit for sign, limit in ((1, 32), (-1, -52)))


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return write_toy_segmenter(tmp_path_factory.mktemp("model") / "toy.onnx")


@pytest.fixture
def stylizer(model):
    with sdk.Stylizer(toy_engine(), style=STYLE, device="cpu", threads=1, mask_model=model) as stylizer:
        yield stylizer


def on_cpu(path):
    return segmenter.Segmenter(segmenter.read_mask_model(path), CpuBackend(1))


@pytest.mark.parametrize(("mask", "painted", "kept"), [("person", FAR_IN, FAR_OUT), ("background", FAR_OUT, FAR_IN)])
def test_every_door_paints_one_part_and_leaves_the_other_exactly(stylizer, model, mask, painted, kept):
    whole = stylizer.run(FRAME)
    own = sdk.Stylizer(toy_engine(), style=STYLE, device="cpu", threads=1, mask=mask, mask_model=model)
    for result in (
        own.run(FRAME),
        stylizer.run(FRAME, mask=mask),
        stylizer.stream(mask=mask).run(FRAME),
        stylizer.stream().run(FRAME, mask=mask),
        stylizer.run(FRAME, style=sdk.Regions([(STYLE, mask)])),
    ):
        np.testing.assert_array_equal(result[kept], FRAME[kept])
        np.testing.assert_allclose(result[painted], whole[painted], atol=1)


def test_two_styles_share_the_picture_and_can_be_saved_and_sent(stylizer, model, tmp_path):
    person, rest = stylizer.run(FRAME), stylizer.run(FRAME, style=OTHER)
    stylizer.set_style(sdk.Regions([(STYLE, "person")], background=OTHER))
    both = stylizer.run(FRAME)
    np.testing.assert_array_equal(both[FAR_IN], person[FAR_IN])
    np.testing.assert_array_equal(both[FAR_OUT], rest[FAR_OUT])
    saved = {"style": stylizer.save_style(tmp_path / "two.style"), "mask_model": model}
    for given_settings in (saved, pickle.loads(pickle.dumps(stylizer.settings))):
        copy = sdk.Stylizer(toy_engine(), device="cpu", threads=1, **given_settings)
        assert copy.fingerprint == stylizer.fingerprint
        np.testing.assert_array_equal(copy.run(FRAME), both)


def test_the_fingerprint_follows_the_mask_and_its_model(stylizer, model, tmp_path):
    seen = {stylizer.fingerprint}
    for name, value in (
        ("mask", "person"),
        ("mask", "background"),
        ("mask_model", write_toy_segmenter(tmp_path / "b", 32)),
    ):
        setattr(stylizer, name, value)
        seen.add(stylizer.fingerprint)
    assert len(seen) == 4 and tmp_path / "b" in stylizer.files


def test_a_path_names_a_file(stylizer, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Image.fromarray(~DISC).save("person", "PNG")
    np.testing.assert_array_equal(stylizer.run(FRAME, mask="./person")[DISC], FRAME[DISC])
    assert (stylizer.run(FRAME, mask="person")[FAR_IN] != FRAME[FAR_IN]).any()


def test_people_are_found_on_a_gpus_back_end_and_in_its_arrays(stylizer, model, tensorrt, cuda):  # noqa: F811
    expected = stylizer.run(FRAME, mask="person")
    with pytest.warns(sdk.ImpastoWarning, match="has no plan"):
        on_gpu = sdk.Stylizer(toy_engine(), style=STYLE, device="cuda", mask="person", mask_model=model)
    with on_gpu:
        np.testing.assert_allclose(on_gpu.run(FRAME), expected, atol=3)
        array = pytest.importorskip("tests.doubles.cuda").FakeGpuArray(cuda, FRAME, stream=1)
        np.testing.assert_allclose(on_gpu.run(array).get(), expected, atol=3)


def test_workers_find_people_too(stylizer, tmp_path):
    (tmp_path / "in").mkdir()
    Image.fromarray(FRAME[..., ::-1]).save(tmp_path / "in/a.png")
    stylizer.mask = "person"
    assert sdk.stylize_folder(stylizer, tmp_path / "in", tmp_path / "out", ray="local", ray_device="cpu").painted
    np.testing.assert_array_equal(np.asarray(Image.open(tmp_path / "out/a.png"))[..., ::-1], stylizer.run(FRAME))


def test_the_edge_follows_the_frame_not_the_networks_coarse_map(model):
    frame, disc = portrait(1280, 720)
    mask = PersonFinder().find(on_cpu(model), frame)
    assert np.abs(mask / 255 - disc).sum() / (2 * np.pi * 240) < 1.5  # pixels of error along the outline; a place is 20


def test_a_stream_holds_a_noisy_edge_still_but_follows_a_move(model):
    network, noise = on_cpu(model), np.random.default_rng(0)
    exact, frames, finder = network.logits, [FRAME] * 12, PersonFinder()
    network.logits = lambda view: np.roll(exact(view), noise.integers(-2, 3, 2), (0, 1))

    def flicker(masks):
        return np.mean([np.abs(a - b.astype(int)).mean() for a, b in pairwise(masks)])

    held, fresh = [finder.find(network, f) for f in frames], [PersonFinder().find(network, f) for f in frames]
    assert flicker(held) < 0.6 * flicker(fresh)
    network.logits = exact
    for shift in (-30, 0, 30):
        frame, disc = portrait(shift=shift)
        assert ((finder.find(network, frame) > 127) != disc).mean() < 0.01


def test_specks_are_dropped(model):
    frame = FRAME.copy()
    frame[10:13, 10:13] = SKIN
    assert not PersonFinder().find(on_cpu(model), frame)[:20, :20].any()


@pytest.mark.parametrize("layout", [{"channels_last": True}, {"logits": True}, {"classes": 2}, {"side": "any"}])
def test_other_models_layouts(tmp_path, layout):
    mask = PersonFinder().find(on_cpu(write_toy_segmenter(tmp_path / "m.onnx", **layout)), FRAME)
    assert ((mask > 127) != DISC).mean() < 0.01


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.integers(1, 300), st.integers(1, 300), st.integers(-100, 100))
def test_any_size_gets_a_mask_of_its_own(model, width, height, shift):
    assert PersonFinder().find(on_cpu(model), portrait(width, height, shift)[0][:, ::-1]).shape == (height, width)


def test_an_empty_mask_gets_one_notice(stylizer, tmp_path):
    wall = np.full_like(FRAME, WALL)
    with pytest.warns(sdk.ImpastoWarning, match="No person was found in the picture"):
        np.testing.assert_array_equal(stylizer.run(wall, mask="person"), wall)
    with pytest.warns(sdk.ImpastoWarning, match="in the clip") as told, stylizer.stream(mask="background") as stream:
        stream.run(wall), stream.run(wall)
    assert len(told) == 1
    with stylizer.stream(mask="person") as stream:  # someone comes in later
        stream.run(wall), stream.run(FRAME)
    Image.new("L", (4, 3)).save(tmp_path / "black.png")
    with pytest.warns(sdk.ImpastoWarning, match="all black"):
        stylizer.mask = tmp_path / "black.png"


def test_the_default_model_comes_from_the_cache(model, monkeypatch, tmp_path):
    monkeypatch.setenv("IMPASTO_CACHE", str(tmp_path))
    download = replace(segmenter.SELFIE_SEGMENTER, sha256=hashlib.sha256(model.read_bytes()).hexdigest())
    monkeypatch.setattr(segmenter, "SELFIE_SEGMENTER", download)
    download.path.parent.mkdir()
    shutil.copy(model, download.path)
    painted = sdk.Stylizer(toy_engine(), style=STYLE, device="cpu", mask="person").run(FRAME)
    assert (painted != FRAME).any(2)[FAR_IN].all() and (painted == FRAME)[FAR_OUT].all()


def test_what_is_no_mask_model_is_refused(stylizer, tmp_path):
    (tmp_path / "text.onnx").write_text("hello")
    (tmp_path / "frame.onnx").write_bytes(toy_engine().graph("frame"))
    for name, cause in (("none", "does not exist"), ("text", "no mask model"), ("frame", "no mask model")):
        with pytest.raises(sdk.SettingError, match=cause):
            stylizer.mask_model = tmp_path / f"{name}.onnx"


@pytest.fixture(scope="module")
def selfie(tmp_path_factory):
    if not shutil.which("npm"):
        pytest.skip("needs npm")
    return write_selfie_segmenter(tmp_path_factory.mktemp("selfie") / "selfie.onnx")


@pytest.mark.slow
@pytest.mark.parametrize("light", [1, 0.15])
def test_the_real_network_finds_an_astronaut(selfie, light):
    mask = PersonFinder().find(on_cpu(selfie), (data.astronaut()[..., ::-1] * light).astype(np.uint8))
    assert mask[60:140, 195:255].min() == mask[280:380, 150:280].min() == 255
    assert not mask[:150, :100].any() and not mask[:150, 360:].any()


@pytest.mark.slow
def test_the_real_network_on_a_walker_and_an_empty_room(selfie, shared):
    def masks(start):
        finder, network = PersonFinder(), on_cpu(selfie)
        with closing(VideoReader(shared / "data/samples/people-walk-up.mp4", Span(start, 3))) as clip:
            return np.array([finder.find(network, frame.picture.bgr) / 255 for frame in clip.frames()])

    assert not masks(1).any()
    standing = masks(11)
    assert all(0.08 < mask.mean() < 0.12 for mask in standing)
    assert np.abs(np.diff(standing, axis=0)).mean() < 0.002


@pytest.mark.slow
def test_the_real_network_builds_in_tensorrt_rtx(selfie):
    pytest.importorskip(RTX)
    with warnings.catch_warnings(action="ignore"):
        assert build_plan(load_library(RTX), segmenter.graph_of(segmenter.read_mask_model(selfie)), "fp32", "sm86").plan
