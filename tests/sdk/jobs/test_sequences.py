import shutil
import threading
import warnings
from fractions import Fraction

import numpy as np
import pytest
from PIL import Image

import sdk
from sdk.jobs import sequence_writer
from sdk.stream import Stream
from tests.media_files import STYLE, card, number_of, read_video, sound_onsets, write_card, write_clip
from tests.sdk.jobs.frames import read_frames, write_pan
from tests.segmenters import write_toy_segmenter

pytestmark = pytest.mark.filterwarnings("error::runtime.errors.ImpastoWarning")
OUT = "out/%04d.png"


@pytest.fixture(autouse=True)
def _workplace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def painted_count(monkeypatch):
    calls, start = [], Stream.start
    monkeypatch.setattr(Stream, "start", lambda *given, **named: calls.append(1) or start(*given, **named))
    return calls


def stop_after(count, stylizer, source, target, **more):
    cancel = threading.Event()
    with pytest.raises(sdk.Cancelled):
        sdk.stylize_file(
            stylizer, source, target, cancel=cancel, progress=lambda n, _: n < count or cancel.set(), **more
        )


def test_frames_are_steady_and_keep_their_numbers_and_alpha(stylizer, tmp_path):
    sdk.stylize_file(stylizer, write_pan(tmp_path / "in", first=1001, alpha=True), "out/shot.%d.png")
    given = read_frames(tmp_path / "in")
    found = np.array([Image.open(f"out/shot.{number}.png") for number in range(1001, 1009)])
    np.testing.assert_array_equal(found[..., 3], given[..., 3])
    np.testing.assert_array_equal(found[..., 2::-1], list(stylizer.stream().map(given[..., 2::-1])))
    assert (found[-1, ..., 2::-1] != stylizer.run(given[-1, ..., 2::-1])).any()


@pytest.mark.parametrize(
    ("fps", "rate"), [(None, 24), (12.5, 12.5), ("29.97", Fraction(30000, 1001)), ("50/3", 50 / 3)]
)
def test_a_sequence_plays_at_its_rate(unchanged, tmp_path, fps, rate):
    video = read_video(sdk.stylize_file(unchanged, write_pan(tmp_path / "in"), "out.mp4", fps=fps))
    assert video.times == pytest.approx([float(index / rate) for index in range(8)], abs=1e-5)


def test_parts_of_a_video_or_a_sequence_line_up(unchanged, tmp_path):
    clip = write_clip(tmp_path / "in.mp4")
    for part in ({"start": 0.25}, {"duration": 0.25}):
        sdk.stylize_file(unchanged, clip, OUT, **part)
    assert [*map(number_of, read_frames(tmp_path / "out"))] == [*range(12)]
    sdk.stylize_file(unchanged, OUT, "part/%04d.jpg", fps=10, start=0.3, duration=0.2)
    assert [(path.name, number_of(np.asarray(Image.open(path)))) for path in sorted(tmp_path.glob("part/0*"))] == [
        ("0004.jpg", 3),
        ("0005.jpg", 4),
    ]


@pytest.mark.parametrize(("fps", "numbers"), [(12, [0, 2, 4, 6, 8, 10]), (48, [n // 2 for n in range(24)])])
def test_a_clip_takes_a_new_rate_and_keeps_its_length_and_sound(unchanged, tmp_path, fps, numbers):
    video = read_video(sdk.stylize_file(unchanged, write_clip(tmp_path / "in.mp4"), "out.mp4", fps=fps))
    assert [*map(number_of, video.frames)] == numbers and video.seconds == pytest.approx(0.5)
    assert sound_onsets("out.mp4") == pytest.approx([0.25], abs=0.01)


@pytest.mark.parametrize("bookmark", ["kept", "none", "damaged"])
def test_a_rerun_goes_on_and_gives_the_frames_of_one_run(tmp_path, monkeypatch, painted_count, bookmark):
    source, model = write_pan(tmp_path / "in", 24), write_toy_segmenter("toy.onnx")
    stylizer = sdk.Stylizer(style=STYLE, device="cpu", threads=1, texture=1, mask="background", mask_model=model)
    sdk.stylize_file(stylizer, source, "whole/%04d.png")
    monkeypatch.setattr(sequence_writer, "BOOKMARK_SECONDS", 1e9 if bookmark == "none" else 0)
    stop_after(18, stylizer, source, OUT)
    if bookmark == "damaged":
        next(tmp_path.glob("out/*.bookmark")).write_bytes(b"PK\3\4 cut")
    done = {path: path.stat().st_mtime_ns for path in tmp_path.glob("out/0*")}
    painted_count.clear()
    with pytest.warns(sdk.ImpastoWarning, match=f"{len(done)} frames .* are done already"):
        sdk.stylize_file(stylizer, source, OUT)
    assert 8 < len(done) < 24 and all(path.stat().st_mtime_ns == time for path, time in done.items())
    assert len(painted_count) <= 24 - len(done) + 2 if bookmark == "kept" else len(painted_count) == 24
    np.testing.assert_array_equal(read_frames(tmp_path / "out"), read_frames(tmp_path / "whole"))
    assert not [*tmp_path.glob("out/*.bookmark"), *tmp_path.glob("out/*.part")]


def test_a_rerun_repaints_only_what_a_change_reaches(stylizer, tmp_path, painted_count):
    source = write_pan(tmp_path / "in")

    def rewritten(**more):
        before = {path: path.stat().st_ino for path in tmp_path.glob("out/0*")}
        with warnings.catch_warnings(action="ignore"):
            sdk.stylize_file(stylizer, source, OUT, **more)
        return [int(path.stem) for path in sorted(tmp_path.glob("out/0*")) if before.get(path) != path.stat().st_ino]

    assert len(rewritten()) == 8 and rewritten() == [] and len(painted_count) == 8
    (tmp_path / "out/0003.png").unlink()
    assert rewritten() == [3]
    write_card(tmp_path / "in/0006.png")
    assert rewritten() == [6, 7, 8]
    assert len(rewritten(strength=0.5)) == 8


def test_nothing_but_a_jobs_own_frames_is_replaced(stylizer, tmp_path):
    source, _ = write_pan(tmp_path / "in"), write_pan(tmp_path / "out", 3, first=7)
    before = read_frames(tmp_path / "out")
    for target, cause in ((OUT, "0007.png exists.*--overwrite"), ("new/../in/%04d.png", "also an input")):
        with pytest.raises(sdk.OutputError, match=cause):
            sdk.stylize_file(stylizer, source, target)
    with pytest.raises(sdk.OutputError, match="also an input"):
        sdk.stylize_file(stylizer, source, "in/0002.png", start=0)
    np.testing.assert_array_equal(read_frames(tmp_path / "out"), before)
    with pytest.warns(sdk.ImpastoWarning, match="also match .*0009.png"):
        sdk.stylize_file(stylizer, source, OUT, overwrite=True)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda folder: (folder / "0004.png").unlink(), "gap: 0004.png is missing"),
        (lambda folder: write_card(folder / "0005.png", 32, 24), "0005.png is 32x24, but .* 64x48"),
        (shutil.rmtree, "No file matches"),
    ],
)
def test_a_broken_sequence_is_refused_before_painting(stylizer, tmp_path, spoil, cause):
    source = write_pan(tmp_path / "in")
    spoil(tmp_path / "in")
    with pytest.raises(sdk.InputError, match=cause):
        sdk.stylize_file(stylizer, source, OUT)
    assert not (tmp_path / "out").exists()


def test_percent_signs_in_ordinary_names_stay(unchanged, tmp_path):
    (tmp_path / "in").mkdir(), write_card(tmp_path / "%d.png"), write_clip(tmp_path / "in/a%d.mp4", 2)
    Image.fromarray(card()).save("in/b%d.gif", append_images=[Image.fromarray(card(level=9))])
    assert sdk.stylize_file(unchanged, "%d.png", "100%done.png").exists()
    assert [path.name for path in sdk.stylize_folder(unchanged, "in", "out").painted] == ["a%d.mp4", "b%d.gif"]


def test_a_folder_of_frames_gets_a_notice_and_one_of_photos_none(unchanged, tmp_path):
    write_pan(tmp_path / "in")
    with pytest.warns(sdk.ImpastoWarning, match="name 'in/%04d.png' as the input"):
        sdk.stylize_folder(unchanged, "in", "out")
    for number in range(5):
        write_card(tmp_path / f"photos/IMG_{number:04}.jpg"), write_card(tmp_path / f"photos/{number}.png", 9 + number)
    assert len(sdk.stylize_folder(unchanged, "photos", "painted").painted) == 10
