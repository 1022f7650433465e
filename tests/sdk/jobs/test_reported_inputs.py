"""Each row of the table in ../shared/inputs/reported/README.md."""

import av
import numpy as np
import pytest
from PIL import Image

import sdk
from sdk.media.video_formats import VIDEO_FORMATS
from tests.media_files import CORNERS, read_video, sound_onsets

pytestmark = pytest.mark.filterwarnings("error::sdk.ImpastoWarning")


@pytest.fixture
def paint(shared, unchanged, tmp_path):
    folder = shared / "inputs" / "reported"
    return lambda name, suffix: sdk.stylize_file(unchanged, folder / name, tmp_path / (name + suffix))


def card_error(path):
    rgb = np.asarray(Image.open(path).convert("RGB"), int)
    assert rgb.shape == (120, 160, 3)
    return np.abs(rgb[[20, 20, 100, 100, 60], [20, 140, 20, 140, 80]] - [*CORNERS, (128, 128, 128)]).max()


def flashes(video):
    lit = [frame[60, 80, 1] > 200 for frame in video.frames]
    return [
        time - video.times[0] for time, now, before in zip(video.times[1:], lit[1:], lit, strict=False) if now > before
    ]


@pytest.mark.parametrize(
    "name",
    [
        "card.png", "hdr_pq.avif", "hdr_pq_cicp.png", "p3_nclx.avif", "linear_profile_named_srgb.png", "planar16.tif",
        "float32_rgb.tif", "rgb16.psd", "photo.jxl", "no_eoi.jpg", "big_xmp.png", "bad_iccp_crc.png",
    ],
)  # fmt: skip
def test_a_still_gives_the_card(paint, name):
    if name == "photo.jxl":
        pytest.importorskip("pillow_jxl")
    assert card_error(paint(name, ".png")) <= 5


def test_the_other_stills(paint):
    with pytest.warns(sdk.ImpastoWarning, match="damaged EXIF"):
        assert card_error(paint("exif_garbage.png", ".png")) == 0
    assert Image.open(paint("gray12.tif", ".png")).getpixel((80, 60)) == (128, 128, 128)
    assert np.count_nonzero(np.asarray(Image.open(paint("gray16_key.png", ".png")))[..., 3] == 0) == 9600
    assert Image.open(paint("apng_default_image.png", ".png")).n_frames == 5


@pytest.mark.parametrize("suffix", VIDEO_FORMATS)
@pytest.mark.parametrize(
    ("name", "frames", "seconds", "tones"),
    [
        ("joined_6_clips.ts", 180, 6, range(6)),
        ("sound_overlaps_at_join.ts", 60, 2, range(2)),
        ("sound_gap_12s.ts", 180, 18, [0, 1, 2, 15, 16, 17]),
        ("sound_gap_1s_aac.mkv", 50, 5, [0, 2, 3, 4]),
        ("theora.ogv", 90, 3, range(3)),
    ],
)
def test_all_tracks_keep_one_clock(paint, name, frames, seconds, tones, suffix):
    video = read_video(result := paint(name, suffix))
    assert len(video.frames) == frames and video.seconds == pytest.approx(seconds, abs=0.03)
    assert flashes(video) == pytest.approx(np.arange(seconds) + 0.5, abs=0.02)
    late = video.times[0] if suffix == ".avi" else 0  # AVI has no times, and FFmpeg makes up late ones for the frames
    assert np.add(sound_onsets(result), late) == pytest.approx(np.add(tones, 0.5), abs=0.03)


def test_a_clip_is_what_a_player_would_show(paint):
    cropped = read_video(paint("clean_aperture.mov", ".mp4"))
    red, green, blue = np.moveaxis(cropped.frames[0].astype(int), 2, 0)
    assert cropped.size == (160, 120) and (np.minimum(red, blue) - green).max() < 80  # no magenta
    tops = [frame[5].max() for frame in read_video(paint("aspect_change.ts", ".mp4")).frames]
    assert min(tops[:30]) > 150 and max(tops[30:]) < 10
    with pytest.warns(sdk.ImpastoWarning, match="laid on white"):
        assert np.array(read_video(paint("vp9_alpha.webm", ".mp4")).frames)[:, :, 90:].min() > 245
    alpha = np.asarray(Image.open(paint("vp9_alpha.webm", ".webp")).convert("RGBA"))[..., 3]
    assert alpha[:, :70].min() > 250 and alpha[:, 90:].max() < 5
    with pytest.raises(sdk.InputError, match="Dolby Vision profile 5"):
        paint("dolby_vision_p5.mp4", ".mp4")


def test_nothing_is_lost_or_leaked(paint):
    with pytest.warns(sdk.ImpastoWarning, match="give a place"):
        data = paint("drone_gps_subtitle.mp4", ".mp4").read_bytes()
    assert b"20.0000" not in data and b"loci" not in data
    with av.open(paint("pcm_71.mov", ".mp4")) as container:
        assert container.streams.audio[0].layout.name == "7.1"
    with pytest.warns(sdk.ImpastoWarning, match="video track 1 .* left out"):
        paint("two_cameras.mp4", ".mp4")
    with pytest.warns(sdk.ImpastoWarning, match="89 whole frames"):
        assert len(read_video(paint("obs_fragmented_crash.mp4", ".mp4")).frames) == 89
