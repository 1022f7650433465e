import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import msgspec
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

import sdk
from runtime.pictures.arrays import LUMA
from tests.painting import BLUE, GREEN, RED, difference, noise, photo, stylizer
from tests.toy_engine import toy_engine, write_toy_engine


@pytest.fixture(scope="module")
def reused():
    return stylizer()


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    size=st.tuples(st.integers(1, 70), st.integers(1, 70)),
    channels=st.sampled_from([(), (1,), (3,), (4,)]),
    stroke=st.sampled_from(["native", 1, 20, 150, 1e9]),
    strength=st.sampled_from([0, 0.4, 1]),
    keep_color=st.booleans(),
)
def test_any_array_comes_back_in_its_own_shape(reused, size, channels, stroke, strength, keep_color):
    reused.stroke, reused.strength, reused.keep_color = stroke, strength, keep_color
    frame = np.random.default_rng(0).integers(0, 256, size + channels, np.uint8)
    before = frame.copy()
    painted = reused.run(frame)
    assert (painted.shape, painted.dtype) == (frame.shape, np.uint8)
    assert painted.flags.c_contiguous and painted.flags.writeable and not np.shares_memory(painted, frame)
    np.testing.assert_array_equal(frame, before)
    if strength == 0:
        np.testing.assert_array_equal(painted, frame)
    with reused.stream() as stream:
        np.testing.assert_array_equal(stream.run(frame), painted)
        assert difference(stream.run(frame), painted).max() <= 1


def test_run_depends_on_nothing_earlier_and_keeps_no_hold_on_its_result():
    painter = stylizer()
    first = painter.run(photo())
    kept = first.copy()
    assert first[..., 2].mean() > first[..., 0].mean() + 100
    painter.run(noise(96, 128))
    np.testing.assert_array_equal(first, kept)
    np.testing.assert_array_equal(painter.run(photo()), kept)


def test_strides_do_not_matter():
    painter, frame = stylizer(), photo()
    for view in (frame[::-1, ::2, ::-1], frame.swapaxes(0, 1), np.asfortranarray(frame)):
        np.testing.assert_array_equal(painter.run(view), painter.run(view.copy(order="C")))


def test_a_fourth_channel_passes_through():
    painter, alpha = stylizer(), noise(96, 128)[..., 0] // 128
    np.testing.assert_array_equal(painter.run(np.dstack([photo(), alpha])), np.dstack([painter.run(photo()), alpha]))


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "L", "P", "CMYK"])
def test_no_strength_returns_a_copy_of_a_pil_image(mode):
    image = Image.fromarray(np.dstack([photo(), noise(96, 128)[..., 0] // 128])).convert(mode)
    result = stylizer(strength=0).run(image)
    assert result is not image and (result.mode, result.tobytes()) == (mode, image.tobytes())


def test_a_pil_image_gives_the_same_painting_in_rgb():
    painter = stylizer()
    painted = painter.run(Image.fromarray(photo()[..., ::-1]))
    np.testing.assert_array_equal(np.asarray(painted)[..., ::-1], painter.run(photo()))
    assert painter.run(Image.new("RGBA", (5, 4), (1, 2, 3, 4))).getpixel((0, 0))[3] == 4


@pytest.mark.parametrize(
    "frame",
    [None, "a.jpg", [[1]], np.zeros((4, 4, 3)), *(np.zeros(s, np.uint8) for s in [(4,), (3, 8, 8), (0, 4, 3)])],
)
def test_a_bad_frame_is_refused(frame):
    with pytest.raises(sdk.InputError):
        stylizer().run(frame)


def test_a_picture_past_the_limit_is_refused():
    with pytest.raises(sdk.InputError, match="megapixels"):
        stylizer().run(np.broadcast_to(np.uint8(0), (30000, 30000, 3)))


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *(("strength", value) for value in (-0.1, 1.1, float("nan"), "1", None)),
        *(("stroke", value) for value in (0, -1, float("inf"), "big", None)),
        ("keep_color", "no"),
        ("alpha", 2),
        ("texture", -1),
    ],
)
def test_a_bad_setting_is_refused_and_changes_nothing(name, value):
    with pytest.raises(sdk.SettingError, match=name):
        stylizer(**{name: value})
    painter = stylizer()
    before = painter.fingerprint
    with pytest.raises(sdk.SettingError, match=name):
        setattr(painter, name, value)
    assert painter.fingerprint == before


def test_strength_mixes_the_painting_with_the_frame():
    painter, frame = stylizer(), photo()
    full = painter.run(frame)
    for strength in (0.25, 0.75):
        painter.strength = strength
        assert difference(painter.run(frame), frame * (1 - strength) + full * strength).max() <= 0.51


@pytest.mark.parametrize("stroke", ["native", 3])
@pytest.mark.parametrize("style", ["starry-night", "great-wave"])
def test_kept_colors_keep_hues_and_broad_tones_and_take_the_marks(style, stroke):
    frame = photo(320, 320) // 2 + 90
    kept = stylizer(style, "live", keep_color=True, stroke=stroke).run(frame)
    unclipped = ((kept > 0) & (kept < 255)).all(axis=2)
    assert unclipped.mean() > 0.9
    assert np.percentile(np.ptp(kept.astype(int) - frame, axis=2)[unclipped], 100 if stroke == "native" else 99) <= 1
    assert abs((kept @ LUMA).mean() - (frame @ LUMA).mean()) < 2
    assert difference(*(np.asarray(Image.fromarray(x).reduce(32)) for x in (kept, frame))).mean() < 5
    assert difference(kept, frame).mean() > 5


def test_alpha_can_be_overridden_and_restored():
    painter = stylizer()
    own = painter.run(photo())
    painter.alpha = 1
    assert difference(painter.run(photo()), own).mean() > 2
    painter.alpha = None
    np.testing.assert_array_equal(painter.run(photo()), own)


def test_alpha_is_refused_for_a_model_without_one():
    engine = toy_engine()
    signature = msgspec.structs.replace(engine.manifest.signature, code={})
    engine = replace(engine, manifest=msgspec.structs.replace(engine.manifest, signature=signature))
    with pytest.raises(sdk.SettingError, match="no alpha"):
        stylizer(None, engine, alpha=0.5)


def test_painting_size_follows_the_stroke_but_never_exceeds_the_picture():
    painter = stylizer()
    assert painter.painting_size(4000, 6000) == painter.painting_size(800, 1200) == (577, 866)
    assert painter.painting_size(300, 400) == (300, 400)
    painter.stroke = 2
    assert painter.painting_size(4000, 6000) == (289, 433)
    painter.stroke = "native"
    assert painter.painting_size(4000, 6000) == (4000, 6000)


def test_the_fingerprint_tells_every_difference_and_nothing_else():
    changes = [{}, {"strength": 0.5}, {"stroke": 2}, {"keep_color": True}, {"alpha": 0.5}, {"style": BLUE}]
    changes += [{"texture": 0.5}, {"mask": np.eye(2)}, {"mask": 1 - np.eye(2)}]
    changes += [{"style": sdk.Style(RED, seed=1)}, {"engine": toy_engine(weights_id="other")}]
    assert len({stylizer(**change).fingerprint for change in changes}) == len(changes)
    copied = pickle.loads(pickle.dumps(stylizer().style))
    assert stylizer(copied, strength=1).fingerprint == stylizer().fingerprint


def test_the_fingerprint_tells_a_preset_from_its_retuned_self():
    with sdk.Stylizer(style="udnie") as painter:
        before, preset = painter.fingerprint, painter.style
        assert sdk.Stylizer(style=replace(preset)).fingerprint == before
        retuned = replace(preset, ground=replace(preset.ground, marks=preset.ground.marks[::-1].copy()))
        assert sdk.Stylizer(style=retuned).fingerprint != before


def test_the_fingerprint_changes_with_any_stage(monkeypatch):
    before = stylizer().fingerprint
    for name, constant in [("steady", "_HOLD"), ("controls", "_TONE_EDGE"), ("ground", "_TEAR")]:
        with monkeypatch.context() as patch:
            patch.setattr(f"runtime.paint.stages.{name}.{constant}", 0.5)
            assert stylizer().fingerprint != before


def test_threads_share_one_stylizer_while_the_style_changes():
    painter, frames = stylizer(), [noise(20 + n, 30, n) for n in range(8)]
    allowed = [[stylizer(style).run(frame).tobytes() for style in (RED, GREEN)] for frame in frames]

    def work(number):
        for turn in range(20):
            if turn % 8 == number:
                painter.set_style((RED, GREEN)[turn % 2])
            assert painter.run(frames[number]).tobytes() in allowed[number]

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(8)))


def test_a_missing_style_or_engine_is_explained(tmp_path):
    with pytest.raises(sdk.StyleError, match="set_style"):
        stylizer(None).run(photo())
    with pytest.raises(sdk.EngineError, match="no engine"):
        sdk.Stylizer(tmp_path / "absent.engine")


def test_a_damaged_graph_is_an_engine_error():
    engine = toy_engine()
    with pytest.raises(sdk.EngineError, match="frame graph"):
        stylizer(engine=replace(engine, members=engine.members | {"frame.onnx": b"nonsense"})).run(photo())


def test_a_closed_stylizer_and_its_streams_refuse_work():
    with stylizer() as painter:
        stream = painter.stream()
        stream.run(photo())
    painter.close()
    for action in (painter.run, painter.set_style, stream.run):
        with pytest.raises(sdk.SettingError, match="closed"):
            action(photo())


def test_every_public_name_exists():
    assert all(getattr(sdk, name) for name in sdk.__all__)


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_memory_is_flat_over_changing_sizes_and_styles(tmp_path):
    script = """
import sys, numpy as np, sdk
random = np.random.default_rng(0)
picture = lambda: random.integers(0, 256, (*random.integers(1, 160, 2), 3), np.uint8)
painter = sdk.Stylizer(sys.argv[1], device="cpu", threads=1, strength=0.9)
stream = painter.stream()
for number in range(10_000):
    if number % 20 == 0:
        painter.set_style(picture())
        painter.stroke = random.choice([1, 10])
    (stream if number % 3 == 0 else painter).run(picture())
    if number in (1_999, 9_999):
        print(open("/proc/self/statm").read().split()[1])
"""
    command = [sys.executable, "-c", script, write_toy_engine(tmp_path / "toy.engine")]
    early, late = map(int, subprocess.check_output(command).split())
    assert late < early * 1.05
