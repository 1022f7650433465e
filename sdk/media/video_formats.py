"""The video files that Impasto writes, and how their encoders are set."""

from dataclasses import dataclass, field
from fractions import Fraction
from pathlib import Path

import av

from runtime.errors import OutputError
from runtime.files import StrPath

DEFAULT_QUALITY = 90


@dataclass(frozen=True)
class VideoFormat:
    muxer: str
    # The sound and subtitle codecs that players accept in it, which are fewer than FFmpeg would write. None is any.
    copies: tuple[str, ...] | None
    video_codec: str = "libx264"
    audio_codec: str = "aac"  # for sound that cannot be copied
    fixed_rate: bool = False  # it has no timestamps: frames and sound simply follow one another from zero
    sound_may_pause: bool = False  # its players go by the sound's timestamps, and do not close a gap
    options: dict[str, str] = field(default_factory=dict)
    live_options: dict[str, str] = field(default_factory=dict)  # instead, for a file that must play if it is cut off


_EVERYWHERE = ("aac", "mp3", "ac3", "eac3")
_PCM = ("pcm_s16le", "pcm_s16be", "pcm_s24le", "pcm_s24be", "pcm_s32le", "pcm_s32be", "pcm_f32le", "pcm_f32be")
_INDEX_FIRST = {"movflags": "+faststart"}  # so that the file plays while it downloads
# Each half second is indexed as it is written. A recording that ends well then becomes an ordinary file.
_FRAGMENTS = {"movflags": "+hybrid_fragmented+empty_moov", "frag_duration": "500000"}
_CLUSTERS = {"cluster_time_limit": "500"}
_MP4 = VideoFormat(
    "mp4", (*_EVERYWHERE, "alac", "opus", "flac", "mov_text"), options=_INDEX_FIRST, live_options=_FRAGMENTS
)
VIDEO_FORMATS = {
    ".mp4": _MP4,
    ".m4v": _MP4,
    ".mov": VideoFormat(
        "mov", (*_EVERYWHERE, *_PCM, "alac", "mov_text"), options=_INDEX_FIRST, live_options=_FRAGMENTS
    ),
    ".mkv": VideoFormat("matroska", None, sound_may_pause=True, live_options=_CLUSTERS),
    ".webm": VideoFormat("webm", ("opus", "vorbis", "webvtt"), "libvpx-vp9", "libopus", live_options=_CLUSTERS),
    ".ts": VideoFormat("mpegts", (*_EVERYWHERE, "mp2", "opus", "dvb_subtitle"), sound_may_pause=True),
    ".avi": VideoFormat(
        "avi",
        ("mp3", "mp2", "ac3", "pcm_s16le"),
        audio_codec="ac3",
        fixed_rate=True,
        options={"avoid_negative_ts": "disabled"},
    ),
}


def video_format(path: StrPath, *, suggest_animations: bool = True) -> VideoFormat:
    found = VIDEO_FORMATS.get(Path(path).suffix.lower())
    if found is None:
        animations = ", or in .gif or .webp" if suggest_animations else ""
        raise OutputError(
            f"Cannot write a video as {path}. End its name in one of {' '.join(VIDEO_FORMATS)}{animations}."
        )
    return found


def choose_encoder(
    kind: VideoFormat, width: int, height: int, *, quality: int | None, gpu: int | None, live: bool, constant_rate: bool
) -> tuple[str, dict[str, str]]:
    """An encoder's name and options. `live` spends the fewest cycles, and holds no frame back."""
    level = 12 + (100 - (quality or DEFAULT_QUALITY)) * 0.39  # H.264's scale: 16 is visually lossless, 51 the worst
    if kind.video_codec == "libvpx-vp9":
        speed = {"deadline": "realtime", "cpu-used": "7", "row-mt": "1"} | ({"lag-in-frames": "0"} if live else {})
        return kind.video_codec, {"crf": str(round(level * 1.2)), "b": "0", **speed}
    # MP4 takes its length from the decoding times, which is wrong once frames of unequal duration are reordered.
    reordering = {} if constant_rate and not kind.fixed_rate else {"bf": "0"}
    if gpu is not None:
        options = {"gpu": str(gpu), "preset": "p4", "rc": "vbr", "cq": f"{level:.1f}", "b": "0", **reordering}
        options |= {"delay": "0"} if live else {}
        if _opens("h264_nvenc", options, width, height):
            return "h264_nvenc", options
    # At one quality level, slower presets only make the file smaller, and they would take cores from the painter.
    speed = {"preset": "ultrafast", "tune": "zerolatency"} if live else {"preset": "superfast"}
    return kind.video_codec, {"crf": f"{level:.1f}", **speed, **reordering}


def _opens(codec: str, options: dict[str, str], width: int, height: int) -> bool:
    """Only trying tells: data-centre cards have no NVENC, and the others limit sizes and sessions."""
    try:
        trial = av.CodecContext.create(codec, "w")
        assert isinstance(trial, av.VideoCodecContext)
        trial.width, trial.height, trial.pix_fmt, trial.time_base = width, height, "yuv420p", Fraction(1, 30)
        trial.options = dict(options)
        trial.open()
    except (av.FFmpegError, ValueError):
        return False
    return True
