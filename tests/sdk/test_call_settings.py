"""Settings that belong to one call or one stream."""

import io
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

import sdk
from runtime.styles.encoder import StyleEncoder
from tests.painting import BLUE, GREEN, RED, WatchedBackend, difference, noise, painting, photo, stylizer

RAMP = np.linspace(0, 1, 128)[None] * np.ones((96, 1))
CHOICES = {
    "style": st.sampled_from([GREEN, sdk.Blend([(RED, 1), (BLUE, 2)]), sdk.Regions([(BLUE, RAMP)])]),
    "strength": st.sampled_from([0, 0.3, 1]),
    "stroke": st.sampled_from(["native", 9]),
    "keep_color": st.booleans(),
    "alpha": st.sampled_from([None, 0.9]),
    "texture": st.sampled_from([None, 0, 0.7]),
    "mask": st.sampled_from([None, RAMP[::2, ::2]]),
}


@pytest.fixture(scope="module")
def reused():
    return stylizer(alpha=0.2, strength=0.9)


def encoded(pixels):
    Image.fromarray(pixels[..., ::-1]).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.fixed_dictionaries({}, optional=CHOICES))
def test_a_setting_is_the_same_wherever_it_is_given_and_stays_there(reused, chosen):
    before, expected = reused.run(photo()), stylizer(**{"alpha": 0.2, "strength": 0.9} | chosen).run(photo())
    np.testing.assert_array_equal(reused.run(photo(), **chosen), expected)
    np.testing.assert_array_equal(reused.stream(**chosen).run(photo()), expected)
    np.testing.assert_array_equal(reused.stream().run(photo(), **chosen), expected)
    np.testing.assert_array_equal(reused.run(photo()), before)


def test_a_stream_follows_its_stylizer_only_where_it_has_no_setting():
    painter = stylizer()
    stream = painter.stream(style=GREEN)
    painter.set_style(BLUE)
    painter.strength = 0.5
    np.testing.assert_array_equal(stream.run(photo()), stylizer(GREEN, strength=0.5).run(photo()))


def test_eight_threads_each_get_what_they_would_get_alone():
    styles = [painting(30 * number, 255 - 30 * number, 100) for number in range(8)]
    alone = [stylizer(style, strength=1 - number / 10).run(photo()) for number, style in enumerate(styles)]
    painter, together = stylizer(None), threading.Barrier(8)

    def work(number):
        together.wait()
        for _ in range(10):
            painted = painter.run(photo(), style=styles[number], strength=1 - number / 10)
            np.testing.assert_array_equal(painted, alone[number])

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(8)))


def test_a_mask_limits_regions_and_leaves_the_rest_exact():
    left = np.arange(128)[None] < np.full((96, 1), 64)
    top = np.arange(96)[:, None] < np.full((1, 128), 48)
    for stroke in ("native", 9):
        painted = stylizer(sdk.Regions([(RED, left)]), stroke=stroke).run(photo(), mask=top)
        np.testing.assert_array_equal(painted[~(left & top)], photo()[~(left & top)])
        np.testing.assert_array_equal(painted[left & top], stylizer(stroke=stroke).run(photo())[left & top])


def test_recent_styles_stay_encoded_and_old_ones_go(monkeypatch, tmp_path):
    encodings, view = [], StyleEncoder.view
    monkeypatch.setattr(StyleEncoder, "view", lambda *given, **more: (encodings.append(1), view(*given, **more))[1])
    painter, path = stylizer(None), tmp_path / "style.png"
    path.write_bytes(encoded(GREEN))
    for _ in range(3):
        for style in (RED.copy(), encoded(BLUE), path, sdk.Style(RED, seed=3), sdk.Blend([(RED, 1), (path, 1)])):
            painter.run(photo(), style=style)
    assert len(encodings) == 4
    for seed in range(40):
        painter.run(photo(8, 8), style=noise(16, 16, seed))
    painter.run(photo(), style=RED)
    assert len(encodings) == 45


def test_a_style_that_has_changed_is_read_again(tmp_path):
    painter, path, array = stylizer(None), tmp_path / "style.png", RED.copy()
    for style in (RED, BLUE):
        path.write_bytes(encoded(style))
        array[:] = style
        for holder in (path, array):
            np.testing.assert_array_equal(painter.run(photo(), style=holder), stylizer(style).run(photo()))


@pytest.mark.parametrize("hold", [bytes, bytearray, io.BytesIO])
def test_a_files_contents_are_a_picture_a_style_and_a_mask(hold, tmp_path):
    mask = np.dstack([(RAMP * 255).astype(np.uint8)] * 3)
    expected = stylizer(BLUE).run(photo(), mask=mask)
    saved = stylizer(BLUE).save_style(tmp_path / "blue.style").read_bytes()
    for style in (encoded(BLUE), saved):
        painted = stylizer().run(hold(encoded(photo())), style=hold(style), mask=hold(encoded(mask)))
        np.testing.assert_array_equal(np.asarray(painted)[..., ::-1], expected)
    with pytest.raises(sdk.InputError, match="not an image"):
        stylizer().run(hold(b"hello"))
    with pytest.raises(sdk.StyleError, match="not an image"):
        stylizer(hold(b"hello"))


def test_a_misspelt_setting_is_an_error_everywhere():
    painter = stylizer()
    with pytest.raises(sdk.SettingError, match="Did you mean keep_color"):
        painter.keep_colour = True
    for call in (painter.stream, lambda **given: painter.run(photo(), **given)):
        with pytest.raises(sdk.SettingError, match="Did you mean keep_color"):
            call(keep_colour=True)
    with pytest.raises(AttributeError):
        painter.stream().strength = 0.5


def test_too_many_styles_are_refused_by_their_number():
    styles = [(noise(32, 32, seed), 1) for seed in range(9)]
    with pytest.raises(sdk.StyleError, match=r"These 9 styles.*8 at most"):
        stylizer(sdk.Blend(styles), "live")
    assert stylizer(sdk.Blend([*styles[:8], (RED, 0)]), "live").style


def test_running_out_of_memory_is_one_of_our_errors_and_is_survived(monkeypatch):
    painter = stylizer(backend=(backend := WatchedBackend()))
    with monkeypatch.context() as patch, pytest.raises(sdk.OutOfMemoryError):
        patch.setattr(backend, "allocate", lambda *_: np.empty(1 << 60, np.uint8))
        painter.run(photo())
    np.testing.assert_array_equal(painter.run(photo()), stylizer().run(photo()))


def test_a_call_can_be_cancelled():
    (cancel := threading.Event()).set()
    with pytest.raises(sdk.Cancelled):
        stylizer().run(photo(), cancel=cancel)


def noisy_frames(count, size=(96, 128)):
    random, still = np.random.default_rng(0), photo(*size)
    return [(still + random.normal(0, 3, still.shape)).clip(0, 255).astype(np.uint8) for _ in range(count)]


CHANGES = {
    "strength": lambda turn: {"strength": 1 - turn / 1000},
    "alpha": lambda turn: {"alpha": 0.3 + turn / 1000},
    "mask": lambda turn: {"mask": np.full((3, 4), 255 - turn % 2, np.uint8)},
    "weights": lambda turn: {"style": sdk.Blend([(RED, 1000), (BLUE, turn)])},
    "fade": lambda turn: {"style": sdk.Blend([(RED, 1000), (BLUE, 1)]) if turn % 3 else RED},
    "regions": lambda turn: {"style": sdk.Regions([(RED, 0.5 + turn / 1e4 < RAMP)], BLUE)},
}


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_a_stream_keeps_its_history_through(change):
    def flicker(settings):
        stream = painter.stream()
        painted = [stream.run(frame, **settings(turn)) for turn, frame in enumerate(frames)]
        return np.mean([difference(painted[turn], painted[turn - 1]).mean() for turn in range(6, 12)])

    painter, frames = stylizer(), noisy_frames(12)
    assert flicker(change) < 1.5 * flicker(lambda _: change(0))
    assert flicker(change) < difference(*(painter.run(frame, **change(0)) for frame in frames[:2])).mean() / 2


def test_a_switch_of_style_starts_a_stream_afresh():
    painter, frames = stylizer(), noisy_frames(3)
    stream = painter.stream()
    stream.run(frames[0]), stream.run(frames[1])
    np.testing.assert_array_equal(stream.run(frames[2], style=BLUE), painter.run(frames[2], style=BLUE))


@pytest.mark.parametrize("size", [(96, 128), (1080, 1920)])
def test_changing_weights_masks_and_strength_allocate_and_bind_nothing(size):
    backend, frame = WatchedBackend(), photo(*size)
    stream = stylizer(backend=backend).stream()
    for turn in range(6):
        backend.events.clear()
        given = frame // 4 if turn == 4 else frame  # a fade, whose stage has had no work so far
        settings = {"style": sdk.Blend([(RED, 5 - turn), (BLUE, turn)]), "strength": 1 if turn < 3 else 0.5}
        stream.run(given, mask=noise(*size, turn)[..., 0], **settings)
        assert turn < 2 or not {"allocate", "bind"} & set(backend.events)
