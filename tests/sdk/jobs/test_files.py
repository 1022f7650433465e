import signal
import threading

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
@pytest.mark.parametrize("moment", ["start", "join"])
def test_ctrl_c_as_a_stage_starts_or_ends_waits_for_its_thread(stylizer, tmp_path, monkeypatch, moment):
    source, start, join = write_clip(tmp_path / "a.mp4", 60), threading.Thread.start, threading.Thread.join
    started, joined, frames = [], [], []

    def interrupt_at(now):
        if now == moment:
            signal.raise_signal(signal.SIGINT)

    monkeypatch.setattr(threading.Thread, "start", lambda it: (start(it), started.append(it), interrupt_at("start")))
    monkeypatch.setattr(threading.Thread, "join", lambda it: (interrupt_at("join"), join(it), joined.append(it)))
    with pytest.raises(KeyboardInterrupt):
        sdk.stylize_file(stylizer, source, tmp_path / "b.mp4", progress=lambda done, total: frames.append(done))
    assert set(started) == set(joined) and list(tmp_path.iterdir()) == [source]
    assert frames[-1] == (0 if moment == "start" else 60)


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
