import json
import shutil
import subprocess
from contextlib import nullcontext

import numpy as np
import pytest
from PIL import Image

import sdk
from sdk.media.video_formats import VIDEO_FORMATS
from tests.media_files import STYLE, card, corner_error, number_of, sound_onsets, write_clip
from tests.sdk.jobs.frames import read_frames, write_pan
from tests.toy_engine import toy_engine

pytestmark = [
    pytest.mark.skipif(not shutil.which("ffmpeg"), reason="needs ffmpeg"),
    pytest.mark.filterwarnings("error::runtime.errors.ImpastoWarning"),
]


@pytest.fixture(scope="module")
def unchanged():
    return sdk.Stylizer(toy_engine(), style=STYLE, device="cpu", threads=1, strength=0)


def as_ffmpeg_reads(path, *decoder):
    probe = ["ffprobe", "-v", "error", "-select_streams", "v", "-show_streams", "-show_frames", "-of", "json", path]
    facts = json.loads(subprocess.check_output(probe))
    command = ["ffmpeg", "-v", "error", *decoder, "-i", path, "-fps_mode", "passthrough", "-f", "rawvideo"]
    pixels = subprocess.check_output([*command, "-sws_flags", "accurate_rnd+full_chroma_int", "-pix_fmt", "rgba", "-"])
    stream, times = (
        facts["streams"][0],
        [float(frame.get("best_effort_timestamp_time", "nan")) for frame in facts["frames"]],
    )
    return stream, times, np.frombuffer(pixels, np.uint8).reshape(-1, stream["height"], stream["width"], 4)


@pytest.mark.parametrize(
    ("suffix", "codec"), [(s, c) for s, kind in VIDEO_FORMATS.items() for c in kind.codecs if s != ".m4v"]
)
def test_ffmpeg_reads_the_frames_times_and_colors(unchanged, tmp_path, suffix, codec, capfd):
    target = sdk.stylize_file(unchanged, write_clip(tmp_path / "in.mp4"), tmp_path / f"out{suffix}", codec=codec)
    assert capfd.readouterr() == ("", "")
    stream, times, frames = as_ffmpeg_reads(target)
    assert stream["codec_name"] == codec.removesuffix("4444") and stream["r_frame_rate"] == "24/1"
    assert codec != "hevc" or suffix in (".mkv", ".ts") or stream["codec_tag_string"] == "hvc1"
    assert [*map(number_of, frames)] == [*range(12)] and max(map(corner_error, frames)) <= 6
    assert np.subtract(times, times[0]) == pytest.approx(np.arange(12) / 24, abs=0.001)
    assert sound_onsets(target) == pytest.approx([0.25], abs=0.042)


@pytest.mark.parametrize(
    ("name", "codec"), [("a.mov", "ProRes 4444"), ("a.mkv", "ffv1"), ("a.webm", None), ("a.mkv", "vp9")]
)
def test_alpha_goes_in_and_comes_back(unchanged, tmp_path, name, codec):
    target = sdk.stylize_file(unchanged, write_pan(tmp_path / "in", 3, alpha=True), tmp_path / name, codec=codec)
    sdk.stylize_file(unchanged, target, tmp_path / "back/%04d.png")
    decoder = ["-c:v", "libvpx-vp9"] if codec in (None, "vp9") else []
    for frames in (as_ffmpeg_reads(target, *decoder)[2], read_frames(tmp_path / "back")):
        error = np.abs(frames - read_frames(tmp_path / "in").astype(int))
        assert error.max() == 0 if codec == "ffv1" else error[..., 3].max() <= 4 and error.mean() < 3


@pytest.mark.parametrize(("name", "codec"), [("a.mov", "prores"), ("a.mp4", "vp9"), ("a.mp4", "h265")])
def test_other_codecs_lay_it_on_white_and_say_so_once(unchanged, tmp_path, name, codec):
    with pytest.warns(sdk.ImpastoWarning, match="laid on white.*prores4444") as told:
        sdk.stylize_file(unchanged, write_pan(tmp_path / "in", 3, alpha=True), tmp_path / name, codec=codec)
    assert len(told) == 1 and as_ffmpeg_reads(tmp_path / name)[2][:, :, 0].min() > 240


@pytest.mark.parametrize(
    ("codec", "size"), [("hevc", (66, 50)), ("prores", (66, 49)), ("prores4444", (66, 49)), ("ffv1", (65, 49))]
)
def test_odd_sides_and_uneven_times(unchanged, tmp_path, codec, size):
    first, *others = (Image.fromarray(card(65, 49, 8 + 10 * index)) for index in range(4))
    first.save(tmp_path / "in.png", save_all=True, append_images=others, duration=[40, 200, 40, 120])
    target = tmp_path / ("out.mkv" if codec == "ffv1" else "out.mov")
    with nullcontext() if codec == "ffv1" else pytest.warns(sdk.ImpastoWarning, match="padded by one pixel"):
        sdk.stylize_file(unchanged, tmp_path / "in.png", target, codec=codec)
    _, times, frames = as_ffmpeg_reads(target)
    assert frames.shape[2:0:-1] == size and times == pytest.approx([0, 0.04, 0.24, 0.28], abs=0.001)


@pytest.mark.parametrize(
    ("name", "codec", "cause"),
    [("a.mp4", "prores", "ends in .mov or .mkv"), ("a.mp4", "av1", "Choose from h264"), ("a.gif", "vp9", "for video")],
)
def test_a_codec_that_cannot_go_there_is_refused(unchanged, tmp_path, name, codec, cause):
    with pytest.raises(sdk.ImpastoError, match=cause):
        sdk.stylize_file(unchanged, write_clip(tmp_path / "in.mp4", 2), tmp_path / name, codec=codec)
    assert not (tmp_path / name).exists()


def test_large_frames_keep_their_colors_in_the_quick_h264(unchanged, tmp_path):
    target = sdk.stylize_file(unchanged, write_clip(tmp_path / "in.mp4", 4), tmp_path / "a.mp4", size=(1920, 1080))
    _, times, frames = as_ffmpeg_reads(target)
    assert b"cabac=0" in target.read_bytes() and times == pytest.approx(np.arange(4) / 24, abs=0.001)
    assert [*map(number_of, frames)] == [0, 1, 2, 3] and max(map(corner_error, frames)) <= 6
