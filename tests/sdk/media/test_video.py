import subprocess
import sys
from contextlib import closing
from fractions import Fraction

import av
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from runtime.errors import ImpastoWarning, InputError
from runtime.pictures.pixels import Picture
from sdk.media.clips import Span, TimedPicture, Timeline
from sdk.media.frame_converter import DecodedFrame, FrameConverter
from sdk.media.video_formats import VIDEO_FORMATS
from sdk.media.video_reader import VideoReader
from sdk.media.video_writer import write_video
from tests.media_files import card, corner_error, number_of, read_video, sound_onsets, sound_packets, write_clip

pytestmark = pytest.mark.filterwarnings("error::runtime.errors.ImpastoWarning")


def copy(source, target, span=Span(), gpu=None, **options):
    with (
        closing(VideoReader(source, span, gpu=gpu)) as clip,
        write_video(target, clip.width, clip.height, clip.rate, tracks_from=clip, gpu=gpu, **options) as writer,
    ):
        for frame in clip.frames():
            writer.write(frame)
    return read_video(target)


def shown(path):
    with closing(VideoReader(path)) as clip:
        return [frame.picture.bgr[..., ::-1] for frame in clip.frames()]


@pytest.mark.parametrize("suffix", VIDEO_FORMATS)
@pytest.mark.parametrize(("source", "sound"), [("a.mp4", "aac"), ("a.mov", "pcm_s16le"), ("a.ts", "aac")])
def test_every_format_keeps_frames_colors_and_sync(tmp_path, source, sound, suffix):
    source, target = write_clip(tmp_path / source, sound=sound), tmp_path / f"out{suffix}"
    video = copy(source, target)
    assert [number_of(frame) for frame in video.frames] == list(range(12))
    assert video.seconds == pytest.approx(0.5, abs=1 / 23)
    assert corner_error(video.frames[0]) <= 6
    assert sound_onsets(target) == pytest.approx([0.25], abs=0.042 if suffix == ".avi" else 0.01)


@pytest.mark.parametrize(
    ("name", "codec", "sound"),
    [
        ("a.avi", "libx264", "mp3"),
        ("a.avi", "mpeg4", "pcm_s16le"),
        ("a.flv", "libx264", "aac"),
        ("a.mpg", "mpeg2video", "mp2"),
        ("a.wmv", "wmv2", None),
        ("a.h264", "libx264", None),
        ("a.m2ts", "libx264", "ac3"),
        ("12:30 [é].mkv", "ffv1", "flac"),
    ],
)
def test_older_and_odder_sources_keep_an_even_pace(tmp_path, name, codec, sound):
    video = copy(write_clip(tmp_path / name, 20, 25, codec=codec, sound=sound), tmp_path / "out: 1.mp4")
    assert [number_of(frame) for frame in video.frames] == list(range(20))
    np.testing.assert_allclose(video.times, np.arange(20) / 25, atol=0.002)
    assert not sound or sound_onsets(tmp_path / "out: 1.mp4") == pytest.approx([0.25], abs=0.04)


@pytest.mark.parametrize("suffix", [".mp4", ".mov", ".mkv"])
def test_sound_is_copied_bit_for_bit(tmp_path, suffix):
    source = write_clip(tmp_path / "a.mp4")
    copy(source, tmp_path / f"out{suffix}")
    assert sound_packets(tmp_path / f"out{suffix}") == sound_packets(source)


@pytest.mark.parametrize(("source", "target"), [("a.mp4", "b.mp4"), ("a.mkv", "b.webm"), ("a.ts", "b.mkv")])
@pytest.mark.parametrize("start", [2.5, 17.5])
def test_a_span_takes_its_own_frames_and_sound(tmp_path, source, target, start):
    source = write_clip(tmp_path / source, 200, 10, beeps=(1, start + 0.5, start + 1.5))
    video = copy(source, tmp_path / target, Span(start, 1))
    assert [number_of(frame) for frame in video.frames] == [(int(start * 10) + step) % 25 for step in range(10)]
    assert sound_onsets(tmp_path / target) == pytest.approx([0.5], abs=0.02)


def remux(source, target, video_shift, sound_shift):
    with av.open(source) as before, av.open(target, "w") as after:
        streams = [after.add_stream_from_template(stream) for stream in before.streams]
        for packet in (packet for packet in before.demux() if packet.size):
            ticks = round((video_shift if packet.stream.type == "video" else sound_shift) / packet.time_base)
            packet.pts, packet.dts, packet.stream = packet.pts + ticks, packet.dts + ticks, streams[packet.stream.index]
            after.mux(packet)
    return target


@pytest.mark.parametrize("suffix", VIDEO_FORMATS)
def test_sound_that_starts_late_stays_late(tmp_path, suffix):
    source = remux(write_clip(tmp_path / "a.mp4", 48, sound="ac3"), tmp_path / "late.mkv", 0, 1.25)
    copy(source, tmp_path / f"out{suffix}")
    assert sound_onsets(tmp_path / f"out{suffix}") == pytest.approx([1.5], abs=0.05 if suffix == ".avi" else 0.01)


def test_what_a_trim_cut_off_stays_cut_off(tmp_path):
    source = remux(write_clip(tmp_path / "a.mp4", 24, beeps=(0.1, 0.75)), tmp_path / "trimmed.mp4", -0.5, -0.5)
    video = copy(source, tmp_path / "out.mkv")
    assert [number_of(frame) for frame in video.frames] == list(range(12, 24)) and video.times[0] < 0.05
    assert sound_onsets(tmp_path / "out.mkv") == pytest.approx([0.25], abs=0.01)


@pytest.mark.parametrize("seed", range(5))
def test_a_variable_rate_keeps_every_time_and_the_whole_length(tmp_path, seed):
    durations = [Fraction(int(ms), 1000) for ms in np.random.default_rng(seed).choice([20, 40, 700], 15)]
    times = np.cumsum([0, *durations])
    with write_video(tmp_path / "a.mp4", 64, 48, Fraction(50)) as writer:
        for time, duration in zip(times, durations, strict=False):
            writer.write(TimedPicture(Picture(card()), Fraction(time), duration))
    video = copy(tmp_path / "a.mp4", tmp_path / "b.mp4")
    assert [*video.times, video.seconds] == pytest.approx(times.astype(float))


def test_a_start_past_the_end_is_refused(tmp_path):
    with pytest.raises(InputError, match="ends before 9 s"):
        VideoReader(write_clip(tmp_path / "a.mp4"), Span(9))


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("turns", range(4))
def test_every_display_matrix_is_applied(tmp_path, turns, mirrored):
    stored = np.ascontiguousarray(np.rot90(card()[:, ::-1] if mirrored else card(), -turns))
    path = write_clip(
        tmp_path / "a.mp4",
        2,
        size=stored.shape[1::-1],
        draw=lambda index: stored,
        prepare=lambda stream: stream.set_display_rotation(90 * turns, hflip=mirrored),
    )
    assert [(frame.shape, corner_error(frame) <= 5) for frame in shown(path)] == [((48, 64, 3), True)] * 2


def test_joined_recordings_play_on_and_a_new_shape_gets_bars(tmp_path):
    parts = [write_clip(tmp_path / "a.ts", 24), write_clip(tmp_path / "b.ts", 24, size=(48, 64))]
    (tmp_path / "joined.ts").write_bytes(b"".join(part.read_bytes() for part in parts))
    video = copy(tmp_path / "joined.ts", tmp_path / "out.mp4")
    np.testing.assert_allclose(video.times, np.arange(48) / 24, atol=0.002)
    assert sound_onsets(tmp_path / "out.mp4") == pytest.approx([0.25, 1.25], abs=0.05)
    assert video.size == (64, 48) and video.frames[-1][:, :10].max() < 12 < video.frames[0][:, :10].mean()


@pytest.mark.parametrize(("suffix", "codec", "sound"), [(".ts", "libx264", "aac"), (".mpg", "mpeg2video", "mp2")])
def test_joins_add_up_to_no_drift_and_a_span_finds_its_recording(tmp_path, suffix, codec, sound):
    part = write_clip(tmp_path / f"a{suffix}", 50, 25, codec=codec, sound=sound, beeps=(1.25,))
    (joined := tmp_path / f"joined{suffix}").write_bytes(part.read_bytes() * 8)
    assert len(copy(joined, tmp_path / "all.mp4").frames) == 400
    assert sound_onsets(tmp_path / "all.mp4") == pytest.approx(np.arange(8) * 2 + 1.25, abs=0.02)
    video = copy(joined, tmp_path / "part.mp4", Span(11.21, 2.4))
    assert [number_of(frame) for frame in video.frames] == [(5 + step) % 25 for step in range(60)]
    assert sound_onsets(tmp_path / "part.mp4") == pytest.approx([0.05, 2.05], abs=0.02)


def with_pause(source, target, kind, start, end):
    with av.open(source) as before, av.open(target, "w") as after:
        streams = [after.add_stream_from_template(stream) for stream in before.streams]
        for packet in (packet for packet in before.demux() if packet.size):
            if packet.stream.type != kind or not start <= packet.pts * packet.time_base < end:
                packet.stream = streams[packet.stream.index]
                after.mux(packet)
    return target


@pytest.mark.parametrize(
    ("kind", "name"), [("audio", "b.ts"), ("audio", "b.mp4"), ("audio", "b.mkv"), ("video", "b.ts")]
)
def test_a_pause_in_one_track_moves_no_other(tmp_path, kind, name):
    source = write_clip(tmp_path / "a.mp4", 128, 8, beeps=(1, 15.5))
    video = copy(with_pause(source, tmp_path / name, kind, 3, 15), tmp_path / "out.mp4")
    assert video.seconds == pytest.approx(16, abs=0.01)
    assert sound_onsets(tmp_path / "out.mp4") == pytest.approx([1, 15.5], abs=0.03)
    with av.open(tmp_path / "out.mp4") as container:  # for players that put one sample after another
        assert sum(frame.samples for frame in container.decode(audio=0)) / 48000 == pytest.approx(16, abs=0.1)


@pytest.mark.parametrize("suffix", [".mp4", ".webm"])
@pytest.mark.parametrize(("layout", "count"), [("3.0", 3), ("quad", 4), ("5.1", 6), ("7.1", 8)])
def test_converted_sound_keeps_each_channel_apart(tmp_path, layout, count, suffix):
    samples = np.zeros((24000, count), np.int16)
    samples[:, -1] = 10000 * np.sin(np.arange(24000) * 0.1)
    with av.open(write_clip(tmp_path / "a.mp4", sound=None)) as before, av.open(tmp_path / "b.mov", "w") as after:
        picture, sound = (
            after.add_stream_from_template(before.streams[0]),
            after.add_stream("pcm_s16le", 48000, layout=layout),
        )
        for packet in (packet for packet in before.demux() if packet.size):
            packet.stream = picture
            after.mux(packet)
        frame = av.AudioFrame.from_ndarray(samples.reshape(1, -1), "s16", layout)
        frame.sample_rate, frame.pts = 48000, 0
        after.mux(sound.encode(frame) + sound.encode())
    copy(tmp_path / "b.mov", tmp_path / f"out{suffix}")
    with av.open(tmp_path / f"out{suffix}") as container:
        packed = av.AudioResampler("flt")
        parts = [part.to_ndarray() for frame in container.decode(audio=0) for part in packed.resample(frame)]
    assert (np.hstack(parts).reshape(-1, count).std(axis=0) > 0.05).tolist() == [False] * (count - 1) + [True]


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.avi", "a.flv"])
def test_a_cut_file_is_refused_up_front_but_its_start_can_be_painted(tmp_path, name):
    noise = np.random.default_rng(0).integers(0, 255, (96, 48, 64, 3), np.uint8)
    options = {"movflags": "+faststart"} if name == "a.mp4" else {}
    path = write_clip(tmp_path / name, 96, sound="mp3", draw=noise.__getitem__, container_options=options)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 4])
    with pytest.raises(InputError, match=r"ended early, after [67]\d frames"):
        VideoReader(path)
    assert len(copy(path, tmp_path / "out.mp4", Span(0, 2)).frames) == 48


def test_a_playlist_under_a_video_name_is_not_followed(tmp_path):
    write_clip(tmp_path / "private.mp4")
    (tmp_path / "a.mp4").write_text("ffconcat version 1.0\nfile private.mp4\n")
    with pytest.raises(InputError, match="not an image or a video"):
        VideoReader(tmp_path / "a.mp4")


@pytest.mark.parametrize(("transfer", "white"), [(16, 148), (18, 191)], ids=["pq", "hlg"])
def test_hdr_reference_white_is_near_white_and_highlights_stay_above_it(tmp_path, transfer, white):
    def tag(stream):
        stream.color_trc, stream.color_primaries = transfer, 9

    levels = [0, white, white + 40]
    path = write_clip(tmp_path / "a.mp4", 3, draw=lambda index: card(level=levels[index]), prepare=tag)
    black, paper, highlight = (int(frame[24, 32, 1]) for frame in shown(path))
    assert black < 3 and 230 < paper < highlight


def test_quality_trades_size_for_fidelity(tmp_path):
    from skimage.data import astronaut

    photo = astronaut()
    source = write_clip(tmp_path / "a.mp4", 6, size=(256, 256), draw=lambda i: photo[i : i + 256, 128:384].copy())
    errors = {
        name: np.std(np.array(copy(source, tmp_path / name, quality=quality).frames, float) - read_video(source).frames)
        for name, quality in [("default.mp4", None), ("low.mp4", 30)]
    }
    assert errors["default.mp4"] < 3 < errors["low.mp4"]
    assert (tmp_path / "low.mp4").stat().st_size < (tmp_path / "default.mp4").stat().st_size / 2


def test_odd_sides_are_padded_for_h264_with_a_notice(tmp_path):
    source = write_clip(tmp_path / "a.mkv", 2, size=(33, 17), codec="ffv1", sound=None)
    assert copy(source, tmp_path / "out.webm").size == (33, 17)
    with pytest.warns(ImpastoWarning, match="padded by one pixel"):
        assert copy(source, tmp_path / "out.mp4").size == (34, 18)


def test_a_gpu_without_video_engines_falls_back_to_software(tmp_path):
    video = copy(write_clip(tmp_path / "a.mp4"), tmp_path / "out.mp4", gpu=63)
    assert [number_of(frame) for frame in video.frames] == list(range(12))


@pytest.mark.gpu
def test_nvdec_and_nvenc_agree_with_software(tmp_path):
    source = write_clip(tmp_path / "a.mp4", size=(640, 480), prepare=lambda stream: stream.set_display_rotation(90))
    with closing(VideoReader(source, gpu=0)) as clip:
        print("NVDEC:", clip._stream.codec_context.is_hwaccel)
    on_gpu, on_cpu = copy(source, tmp_path / "gpu.mp4", gpu=0), copy(source, tmp_path / "cpu.mp4")
    print("NVENC:", b"x264" not in (tmp_path / "gpu.mp4").read_bytes())
    assert on_gpu.times == on_cpu.times
    assert np.abs(np.array(on_gpu.frames, float) - on_cpu.frames).mean() < 1


def test_the_place_of_recording_is_not_carried_over(tmp_path):
    def tag(stream):
        stream.container.metadata.update(title="Harbour", location="+48.8577+002.2950/")

    copy(write_clip(tmp_path / "a.mp4", prepare=tag), tmp_path / "out.mp4")
    with av.open(tmp_path / "a.mp4") as before, av.open(tmp_path / "out.mp4") as after:
        assert "location" in before.metadata and "location" not in after.metadata
        assert after.metadata["title"] == "Harbour"


@settings(derandomize=True, deadline=None, database=None, max_examples=50)
@given(st.lists(st.none() | st.fractions(-100, 100, max_denominator=50), max_size=20))
def test_times_only_advance_whatever_the_stamps(stamps):
    timeline = Timeline()
    times = [timeline.place(stamp, Fraction(1, 25)) for stamp in stamps]
    assert times == sorted(set(times))


@pytest.mark.parametrize("layout", ["yuv420p", "nv12", "p010le", "p016le", "yuv444p16le"])
def test_untagged_hd_is_bt709_in_every_layout_that_a_gpu_decodes_to(layout):
    frame = av.VideoFrame.from_ndarray(card(1280, 720)).reformat(format=layout, dst_colorspace="ITU709")
    frame.colorspace = 2  # unspecified
    decoded = DecodedFrame(frame, Fraction(0), Fraction(1, 24), Fraction(1))
    (shown,) = FrameConverter(decoded, (0, 0, 0, 0), None).convert(decoded)
    assert corner_error(shown.picture.bgr[..., ::-1]) <= 4


def test_threads_open_whole_and_broken_clips_at_once(tmp_path):
    """In a process of its own, as FFmpeg's log is shared by all threads, and a race for it is fatal."""
    whole = write_clip(tmp_path / "whole.mp4", options={"movflags": "faststart"}).read_bytes()
    (tmp_path / "cut.mp4").write_bytes(whole[: whole.index(b"mdat") + 300])
    program = """if True:
        import sys
        from concurrent.futures import ThreadPoolExecutor
        import sdk
        from sdk.media.clips import Span
        from sdk.media.video_reader import VideoReader

        def opens(name):
            try:
                VideoReader(name, Span()).close()
            except sdk.InputError:
                return False
            return True

        sys.setswitchinterval(1e-5)
        with ThreadPoolExecutor(4) as pool:
            print(sum(pool.map(opens, sys.argv[1:] * 300)))
    """
    clips = [tmp_path / "whole.mp4", tmp_path / "cut.mp4"]
    done = subprocess.run([sys.executable, "-c", program, *clips], capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, "300\n", "")
