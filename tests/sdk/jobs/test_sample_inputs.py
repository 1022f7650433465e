"""Each row of the table in ../shared/inputs/README.md."""

from contextlib import closing, nullcontext
from fractions import Fraction

import av
import numpy as np
import pytest
from PIL import Image, ImageSequence

import sdk
from sdk.media.video_reader import VideoReader
from tests.media_files import corner_error, read_video, sound_onsets, sound_packets

pytestmark = pytest.mark.filterwarnings("error::sdk.ImpastoWarning")

IN_COLOR = [
    "upright.png", *(f"exif_{number}.jpg" for number in range(1, 9)), "rgb16.png", "rgb16.tif", "cmyk.jpg",
    "display_p3.jpg", "progressive.jpg", "lossy.webp", "photo.avif", "photo.heic", "png_named.jpg", "写真 été.jpg",
]  # fmt: skip
TRANSPARENT = ["rgba.png", "gray_alpha.png", "palette_transparent.png", "alpha.webp"]
PICTURES = {
    **dict.fromkeys([*IN_COLOR, *TRANSPARENT, "gray.jpg", "bilevel.png", "gray16.png"], (320, 240)),
    "phone_portrait.heic": (240, 320),
    "size_1x1.png": (1, 1),
    "size_7x1000.png": (7, 1000),
    "size_333x251.png": (333, 251),
    "flat_black.png": (256, 192),
    "flat_white.png": (256, 192),
}
VIDEOS = {  # size, frames, seconds, sound tracks
    "plain_2997_aac.mp4": ((320, 240), 30, 1.001, 1),
    "phone_portrait_aac.mp4": ((180, 320), 30, 1, 1),
    "phone_upside_down.mov": ((320, 240), 24, 1, 0),
    "vfr_aac.mp4": ((320, 240), 30, 2, 1),
    "odd_321x241_444.mp4": ((322, 242), 24, 1, 0),
    "odd_319x239_420.webm": ((319, 239), 24, 1, 0),
    "size_322x170.mp4": ((322, 170), 24, 1, 0),
    "hdr_hlg_10bit.mov": ((320, 240), 24, 1, 1),
    "bt709_limited.mp4": ((320, 240), 24, 1, 0),
    "bt709_full.mp4": ((320, 240), 24, 1, 0),
    "bt601_limited.mp4": ((320, 240), 24, 1, 0),
    "anamorphic.mp4": ((320, 180), 24, 1, 0),
    "interlaced_tff.ts": ((320, 240), 25, 1, 1),
    "vp9_opus.webm": ((320, 240), 24, 1, 1),
    "no_duration.webm": ((320, 240), 24, 1, 0),
    "prores_pcm.mov": ((320, 240), 12, 0.5, 1),
    "two_audio_subtitles.mkv": ((320, 240), 24, 1, 2),
    "audio_starts_late.mkv": ((320, 240), 24, 1, 1),
    "single_frame.mp4": ((320, 240), 1, 0.04, 0),
    "scene_cut.mp4": ((320, 240), 24, 1, 0),
    "fade_from_black.mp4": ((320, 240), 24, 1, 0),
    "static_noisy.mp4": ((320, 240), 24, 1, 0),
    "resolution_change.ts": ((320, 240), 24, 1, 0),
}
BROKEN = {
    "empty.jpg": "is empty",
    "empty.mp4": "is empty",
    "text.jpg": "not an image or a video",
    "web_page.mp4": "not an image or a video",
    "truncated.jpg": "cut short",
    "truncated.png": "cut short",
    "truncated_no_index.mp4": "incomplete and cannot be opened",
    "truncated_midway.mp4": "ended early, after 1[123] frames",
    "audio_only.mp4": "no video stream",
    "audio_with_cover.mp4": "no video stream",
    "claims_100000x100000.png": "too large",
    "claims_65000x65000.jpg": "too large",
}


@pytest.fixture
def ordinary(shared):
    return shared / "inputs" / "ordinary"


@pytest.fixture
def paint(ordinary, tmp_path):
    return lambda stylizer, name, suffix="": sdk.stylize_file(stylizer, ordinary / name, tmp_path / (name + suffix))


def pixels(path, mode="RGB"):
    with Image.open(path) as image:
        return np.asarray(image.convert(mode)).astype(int)


def test_no_sample_is_left_out(shared, ordinary):
    assert {path.name for path in ordinary.iterdir()} == {*PICTURES, *VIDEOS, "animated.gif", "size_6000x4000.jpg"}
    assert {path.name for path in (shared / "inputs" / "broken").iterdir()} == set(BROKEN)


@pytest.mark.parametrize(("name", "size"), PICTURES.items())
def test_a_picture_keeps_its_size_and_serves_as_a_style(stylizer, paint, ordinary, name, size):
    with Image.open(paint(stylizer, name)) as image:
        assert image.size == size and image.getexif().get(0x0112, 1) == 1
        assert image.mode == ("RGBA" if name in TRANSPARENT else "RGB")
    if min(size) > 7:
        before = stylizer.fingerprint
        stylizer.set_style(ordinary / name)
        assert stylizer.fingerprint != before


@pytest.mark.parametrize("name", [*IN_COLOR, "phone_portrait.heic", "size_333x251.png", "size_6000x4000.jpg"])
def test_a_picture_is_upright_and_in_the_reference_colors(unchanged, paint, name):
    with Image.open(paint(unchanged, name, ".bmp")) as image:
        assert corner_error(np.asarray(image)) <= 5


@pytest.mark.parametrize("name", TRANSPARENT)
def test_transparency_is_identical(stylizer, paint, ordinary, name):
    np.testing.assert_array_equal(
        pixels(paint(stylizer, name), "RGBA")[..., 3], pixels(ordinary / name, "RGBA")[..., 3]
    )


def test_the_color_of_the_transparent_entry_cannot_show(stylizer, paint, ordinary, tmp_path):
    with Image.open(ordinary / "palette_transparent.png") as image:
        rgba = np.array(image.convert("RGBA"))
    rgba[rgba[..., 3] == 0, :3] = (0, 255, 0)
    Image.fromarray(rgba).save(tmp_path / "green.png")
    green = sdk.stylize_file(stylizer, tmp_path / "green.png", tmp_path / "out.png")
    np.testing.assert_array_equal(pixels(paint(stylizer, "palette_transparent.png")), pixels(green))


def test_deep_grey_decodes_like_ordinary_grey(unchanged, paint, ordinary):
    assert np.abs(pixels(paint(unchanged, "gray16.png")) - pixels(ordinary / "gray.jpg")).mean() < 2


@pytest.mark.parametrize("name", ["flat_black.png", "flat_white.png"])
def test_a_flat_picture_stays_calm(stylizer, paint, name):
    assert pixels(paint(stylizer, name)).std(axis=(0, 1)).max() < 2


def test_an_animation_keeps_its_frames_and_delays(stylizer, paint, ordinary):
    for suffix in ("", ".png", ".webp"):
        with Image.open(paint(stylizer, "animated.gif", suffix)) as image:
            delays = [frame.copy().info["duration"] for frame in ImageSequence.Iterator(image)]
            assert (image.size, image.info["loop"]) == ((160, 120), 0)
        assert delays == [100, 100, 100, 300, 100, 100, 100, 500]
    video = read_video(paint(stylizer, "animated.gif", ".mp4"))
    assert video.times == pytest.approx([0, 0.1, 0.2, 0.3, 0.6, 0.7, 0.8, 0.9])
    assert video.seconds == pytest.approx(1.4, abs=0.02)
    with pytest.warns(sdk.ImpastoWarning, match="only the first"):
        paint(stylizer, "animated.gif", ".jpg")
    with pytest.warns(sdk.ImpastoWarning, match="only the first"):
        stylizer.set_style(ordinary / "animated.gif")


@pytest.mark.parametrize("name", VIDEOS)
def test_a_video_keeps_its_size_frames_length_colors_and_sound(unchanged, paint, ordinary, name):
    size, frames, seconds, tracks = VIDEOS[name]
    with pytest.warns(sdk.ImpastoWarning, match="padded") if name == "odd_321x241_444.mp4" else nullcontext():
        result = paint(unchanged, name)
    video = read_video(result)
    assert {frame.shape[1::-1] for frame in video.frames} == {size} and len(video.frames) == frames
    assert video.seconds == pytest.approx(seconds, abs=0.02)
    if name != "scene_cut.mp4":
        still = np.mean(video.frames, axis=0) if name == "static_noisy.mp4" else video.frames[-1]
        assert corner_error(still) <= (25 if name == "hdr_hlg_10bit.mov" else 5)  # HDR colours depend on the curve
    with av.open(result) as container:
        stream = container.streams.video[0]
        assert (stream.colorspace, stream.color_trc, stream.color_primaries, stream.color_range) == (1, 1, 1, 1)
        assert len(container.streams.audio) == tracks
    for track in range(tracks):
        assert sound_packets(result, track) == sound_packets(ordinary / name, track)
        assert sound_onsets(result, track) == pytest.approx(sound_onsets(ordinary / name, track), abs=0.01)


def test_real_clips_have_neither_gaps_nor_overlaps_that_would_cost_a_new_encoding(shared):
    for name in ("tears-of-steel.webm", "flower.mp4", "people-walk-up.mp4"):
        with closing(VideoReader(shared / "data" / "samples" / name)) as clip:
            assert not clip.survey.pausing | clip.survey.overlapping


def test_rates_are_neither_rounded_nor_evened_out(unchanged, paint):
    with av.open(paint(unchanged, "plain_2997_aac.mp4")) as container:
        assert container.streams.video[0].average_rate == Fraction(30000, 1001)
    assert read_video(paint(unchanged, "vfr_aac.mp4")).times[10::10] == pytest.approx([0.2, 1.8])


def test_interlaced_video_loses_its_combing_and_its_leading_gap(unchanged, paint, ordinary):
    def combing(video):
        rows = np.array(video.frames[2:-2], int)[..., 1]
        return np.count_nonzero((rows[:, 1:-1] - rows[:, :-2]) * (rows[:, 1:-1] - rows[:, 2:]) > 900)

    video = read_video(paint(unchanged, "interlaced_tff.ts", ".mp4"))
    assert combing(video) < combing(read_video(ordinary / "interlaced_tff.ts")) / 5
    assert video.times[0] == 0


@pytest.mark.parametrize("name", ["vp9_opus.webm", "prores_pcm.mov", "audio_starts_late.mkv", "interlaced_tff.ts"])
@pytest.mark.parametrize("suffix", [".mp4", ".webm"])
def test_sound_stays_in_sync_in_another_container(unchanged, paint, ordinary, name, suffix):
    expected = sound_onsets(ordinary / name)
    assert expected and sound_onsets(paint(unchanged, name, suffix)) == pytest.approx(expected, abs=0.02)


def test_languages_and_subtitles_are_kept_or_their_loss_announced(unchanged, paint, ordinary):
    def subtitles(path):
        with av.open(path) as container:
            return [(bytes(packet), packet.duration) for packet in container.demux(subtitles=0) if packet.size]

    name = "two_audio_subtitles.mkv"
    assert subtitles(paint(unchanged, name)) == subtitles(ordinary / name) != []
    with pytest.warns(sdk.ImpastoWarning, match="subtitle track"):
        converted = paint(unchanged, name, ".mp4")
    for path in (converted, converted.with_suffix("")):
        with av.open(path) as container:
            assert [stream.language for stream in container.streams.audio] == ["eng", "fra"]


def test_a_cut_leaves_no_ghost(stylizer, paint, ordinary):
    night = read_video(ordinary / "scene_cut.mp4").frames[12]
    painted = read_video(paint(stylizer, "scene_cut.mp4")).frames
    fresh = stylizer.run(night[..., ::-1])[..., ::-1].astype(int)
    assert np.abs(painted[12] - fresh).mean() < np.abs(painted[11] - fresh).mean() / 3


def test_a_fade_from_black_starts_calm_and_ends_unharmed(stylizer, paint, ordinary):
    painted = np.array(read_video(paint(stylizer, "fade_from_black.mp4")).frames, int)
    assert painted[:4].std(axis=(0, 1, 2)).max() < 2
    # Compared before encoding, whose own error varies with the number of cores.
    frames = [rgb[..., ::-1] for rgb in read_video(ordinary / "fade_from_black.mp4").frames]
    with stylizer.stream() as stream:
        *_, last = stream.map(frames)
    assert np.abs(last.astype(int) - stylizer.run(frames[-1])).mean() < 8


def test_a_noisy_still_scene_shimmers_less_than_frames_painted_alone(stylizer, paint, ordinary):
    def shimmer(frames):
        return np.abs(np.diff(np.array(frames[8:], int), axis=0)).mean()

    alone = [stylizer.run(frame[..., ::-1]) for frame in read_video(ordinary / "static_noisy.mp4").frames]
    assert shimmer(read_video(paint(stylizer, "static_noisy.mp4")).frames) < shimmer(alone) / 2


@pytest.mark.parametrize(("name", "cause"), BROKEN.items())
def test_a_broken_file_is_refused_by_name_and_cause(unchanged, shared, tmp_path, name, cause):
    with pytest.raises(sdk.InputError, match=f"{name} .*{cause}"):
        sdk.stylize_file(unchanged, shared / "inputs" / "broken" / name, tmp_path / name)
    assert not list(tmp_path.iterdir())
