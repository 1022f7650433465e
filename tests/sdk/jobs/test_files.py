import itertools
import signal
import threading
import time
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image, ImageSequence

import sdk
from sdk.media import animation
from tests.media_files import card, number_of, read_video, write_card, write_clip


def test_a_picture_file_is_what_run_paints(stylizer, tmp_path):
    result = sdk.stylize_file(stylizer, write_card(tmp_path / "a.png"), tmp_path / "new" / "b.png")
    np.testing.assert_array_equal(np.asarray(Image.open(result))[..., ::-1], stylizer.run(card()[..., ::-1]))


def test_a_video_is_painted_and_reports_its_progress(stylizer, tmp_path):
    reports = []
    source = write_clip(tmp_path / "a.mkv", draw=lambda index: card())
    result = sdk.stylize_file(stylizer, source, tmp_path / "b.mp4", progress=lambda *report: reports.append(report))
    expected = stylizer.run(card()[..., ::-1])[..., ::-1].astype(int)
    assert np.abs(np.array(read_video(result).frames) - expected).mean() < 5 < np.abs(card() - expected).mean() / 5
    assert reports == [(done, 12) for done in range(13)]


def test_a_video_becomes_a_gif_of_the_same_length(unchanged, tmp_path):
    source = write_clip(tmp_path / "a.mp4", 24, 60)
    with Image.open(sdk.stylize_file(unchanged, source, tmp_path / "b.gif")) as image:
        delays = [frame.info["duration"] for frame in ImageSequence.Iterator(image)]
    assert sum(delays) == 400 and min(delays) >= 20


def test_an_animation_too_large_to_hold_is_refused_at_once(unchanged, tmp_path, monkeypatch):
    monkeypatch.setattr(animation, "MAX_ANIMATION_PIXELS", 10_000)
    with pytest.raises(sdk.OutputError, match="shorter --duration"):
        sdk.stylize_file(unchanged, write_clip(tmp_path / "a.mp4"), tmp_path / "b.gif")


@pytest.mark.parametrize("suffix", [".gif", ".png", ".webp"])
def test_only_the_chosen_part_of_an_animation_counts(unchanged, tmp_path, monkeypatch, suffix):
    monkeypatch.setattr(animation, "MAX_ANIMATION_PIXELS", 3 * 8 * 8)
    first, *rest = (Image.new("RGB", (8, 8), (40 * n, 0, 0)) for n in range(6))
    source, told = tmp_path / f"a{suffix}", []
    first.save(source, append_images=rest, duration=[400, 100, 100, 100, 100, 100])
    sdk.stylize_file(
        unchanged, source, tmp_path / "b.gif", start=0.45, duration=0.1, progress=lambda *n: told.append(n)
    )
    assert told == [(0, 2), (1, 2), (2, 2)]


@pytest.mark.parametrize("suffix", [".gif", ".png", ".webp"])
@pytest.mark.parametrize("loop", [{}, {"loop": 3}])
def test_an_animation_keeps_its_moving_transparency_and_its_repeats(stylizer, tmp_path, suffix, loop):
    frames = np.tile(np.dstack([card(), np.full((48, 64), 255, np.uint8)]), (3, 1, 1, 1))
    for index, frame in enumerate(frames):
        frame[10:30, 16 * index : 16 * index + 16] = 0
    first, *rest = map(Image.fromarray, frames)
    source = tmp_path / f"a{suffix}"
    first.save(source, append_images=rest, duration=50, **loop, **({"disposal": 2} if suffix == ".gif" else {}))
    with Image.open(source) as before, Image.open(sdk.stylize_file(stylizer, source, tmp_path / f"b{suffix}")) as after:
        assert after.info.get("loop") == before.info.get("loop")
        alphas = [np.asarray(frame.convert("RGBA"))[..., 3] for frame in ImageSequence.Iterator(after)]
    np.testing.assert_array_equal(alphas, frames[..., 3])


def test_a_damaged_stretch_is_skipped_with_a_notice(unchanged, tmp_path):
    import av

    source = write_clip(tmp_path / "a.mp4", 48)
    with av.open(source) as container:
        place = [packet.pos for packet in container.demux(video=0)][10]
    with source.open("r+b") as file:
        file.seek(place)
        file.write(b"\xff" * 8)
    with pytest.warns(sdk.ImpastoWarning, match="is damaged"):
        video = read_video(sdk.stylize_file(unchanged, source, tmp_path / "b.mp4"))
    assert number_of(video.frames[-1]) == 47 % 25 and video.seconds == pytest.approx(2, abs=0.05)


@pytest.mark.usefixtures("_ctrl_c")
@pytest.mark.parametrize("moment", range(4))
def test_ctrl_c_as_a_thread_starts_or_ends_leaves_nothing_running(stylizer, tmp_path, monkeypatch, moment):
    source, start, join = write_clip(tmp_path / "a.mp4", 60), threading.Thread.start, threading.Thread.join
    threads, moments, swapped = [], itertools.count(), []

    def step(thread):
        threads.append(thread)
        if next(moments) == moment:
            swapped.append(signal.getsignal(signal.SIGINT) is not signal.default_int_handler)
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            time.sleep(0.2)

    monkeypatch.setattr(threading.Thread, "start", lambda it: (start(it), step(it)))
    monkeypatch.setattr(threading.Thread, "join", lambda it: (step(it), join(it)))
    with pytest.raises(KeyboardInterrupt):
        sdk.stylize_file(stylizer, source, tmp_path / "b.mp4")
    assert swapped == [False] and list(tmp_path.iterdir()) == [source]
    assert not any(thread.is_alive() for thread in threads if thread.name != "impasto-job")


@pytest.mark.parametrize("frame", [0, 30, 60])
def test_a_cancelled_job_leaves_no_file_and_tells_its_progress_on_the_callers_thread(stylizer, tmp_path, frame):
    source, cancel, told = write_clip(tmp_path / "a.mp4", 60), threading.Event(), []

    def progress(done, total):
        told.append(threading.current_thread())
        if done == frame:
            cancel.set()

    with pytest.raises(sdk.Cancelled):
        sdk.stylize_file(stylizer, source, tmp_path / "b.mp4", progress=progress, cancel=cancel)
    assert told == [threading.current_thread()] * (frame + 1) and list(tmp_path.iterdir()) == [source]


def test_a_picture_cancelled_while_it_is_encoded_leaves_no_file(stylizer, tmp_path):
    source, cancel = write_card(tmp_path / "a.png"), SimpleNamespace(is_set=lambda: any(tmp_path.glob(".*.part")))
    with pytest.raises(sdk.Cancelled):
        sdk.stylize_file(stylizer, source, tmp_path / "b.png", cancel=cancel)
    assert list(tmp_path.iterdir()) == [source]


@pytest.mark.parametrize("step", ["PIL.ImageFile.ImageFile.load", "PIL.Image.Image.save"])
def test_running_out_of_memory_names_the_file(stylizer, tmp_path, monkeypatch, step):
    source = write_card(tmp_path / "a.png")
    monkeypatch.setattr(step, lambda *args, **kwargs: np.empty(2**60, np.uint8))
    with pytest.raises(sdk.OutOfMemoryError, match=r"not enough memory to paint .*a\.png"):
        sdk.stylize_file(stylizer, source, tmp_path / "b.png")
    assert list(tmp_path.iterdir()) == [source]


def test_an_interruption_keeps_the_earlier_output_and_leaves_nothing_else(stylizer, tmp_path):
    def interrupt(done, total):
        if done == 30:
            raise KeyboardInterrupt

    source, target = write_clip(tmp_path / "a.mp4", 60), tmp_path / "b.mp4"
    target.write_bytes(b"earlier")
    with pytest.raises(KeyboardInterrupt):
        sdk.stylize_file(stylizer, source, target, progress=interrupt)
    assert target.read_bytes() == b"earlier" and set(tmp_path.iterdir()) == {source, target}


@pytest.mark.parametrize(
    ("source", "target", "options", "error", "cause"),
    [
        ("a.png", "a.png", {}, sdk.OutputError, "also an input"),
        ("a.png", "new/../a.png", {}, sdk.OutputError, "also an input"),
        ("a.png", "a.mp4", {"overwrite": False}, sdk.OutputError, "exists already"),
        ("a.png", "style.png", {}, sdk.OutputError, "also an input"),
        ("a.png", "b.mp4", {}, sdk.OutputError, "Cannot write a picture as"),
        ("a.mp4", "b.jpg", {}, sdk.OutputError, "Cannot write a video as"),
        ("a.mp4", "a.png/b.mp4", {}, sdk.OutputError, "Cannot write"),
        ("missing.png", "b.png", {}, sdk.InputError, "does not exist"),
        ("a.png", "b.jpg", {"quality": 0}, sdk.SettingError, "1 to 100"),
        ("a.png", "b.png", {"start": 1}, sdk.SettingError, "needs a clip"),
        ("a.mp4", "b.mp4", {"duration": float("nan")}, sdk.SettingError, "more than 0"),
    ],
)
def test_a_hopeless_job_changes_nothing(stylizer, tmp_path, source, target, options, error, cause):
    write_card(tmp_path / "a.png"), write_clip(tmp_path / "a.mp4", 2)
    stylizer.set_style(write_card(tmp_path / "style.png"))
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(error, match=cause):
        sdk.stylize_file(stylizer, tmp_path / source, tmp_path / target, **options)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
