"""The video files that Impasto writes."""

from dataclasses import dataclass, field
from pathlib import Path

from runtime.errors import OutputError
from runtime.files import StrPath
from sdk.media.codecs import CODECS, UNCOMPRESSED, Codec
from sdk.media.pipes import is_pipe


@dataclass(frozen=True)
class VideoFormat:
    muxer: str
    # The sound and subtitle codecs that players accept in it, which are fewer than FFmpeg would write. None is any.
    copies: tuple[str, ...] | None
    codecs: tuple[str, ...] = ("h264", "hevc")  # for the picture; the first is the default
    audio_codec: str = "aac"  # for sound that cannot be copied
    fixed_rate: bool = False  # it has no timestamps: frames and sound simply follow one another from zero
    sound_may_pause: bool = False  # its players go by the sound's timestamps, and do not close a gap
    options: dict[str, str] = field(default_factory=dict)
    live_options: dict[str, str] = field(default_factory=dict)  # instead, for a file that must play if it is cut off

    def checked_codec(self, codec: Codec | None, name: StrPath) -> Codec:
        if codec is None:
            return CODECS[self.codecs[0]] if self.codecs else UNCOMPRESSED
        if codec.name not in self.codecs:
            holders = " or ".join(suffix for suffix, kind in VIDEO_FORMATS.items() if codec.name in kind.codecs)
            raise OutputError(f"Cannot write {codec.title} to {name}. Write it to a file that ends in {holders}.")
        return codec


_EVERYWHERE = ("aac", "mp3", "ac3", "eac3")
_PCM = ("pcm_s16le", "pcm_s16be", "pcm_s24le", "pcm_s24be", "pcm_s32le", "pcm_s32be", "pcm_f32le", "pcm_f32be")
_INDEX_FIRST = {"movflags": "+faststart"}  # so that the file plays while it downloads
# Each half second is indexed as it is written. A recording that ends well then becomes an ordinary file.
_FRAGMENTS = {"movflags": "+hybrid_fragmented+empty_moov", "frag_duration": "500000"}
_CLUSTERS = {"cluster_time_limit": "500"}
_MP4 = VideoFormat(
    "mp4",
    (*_EVERYWHERE, "alac", "opus", "flac", "mov_text"),
    ("h264", "hevc", "vp9"),
    options=_INDEX_FIRST,
    live_options=_FRAGMENTS,
)
Y4M = VideoFormat("yuv4mpegpipe", (), (), fixed_rate=True, options={"flush_packets": "1"})
VIDEO_FORMATS = {
    ".mp4": _MP4,
    ".m4v": _MP4,
    ".mov": VideoFormat(
        "mov",
        (*_EVERYWHERE, *_PCM, "alac", "mov_text"),
        ("h264", "hevc", "prores", "prores4444"),
        options=_INDEX_FIRST,
        live_options=_FRAGMENTS,
    ),
    ".mkv": VideoFormat("matroska", None, tuple(CODECS), sound_may_pause=True, live_options=_CLUSTERS),
    ".webm": VideoFormat("webm", ("opus", "vorbis", "webvtt"), ("vp9",), "libopus", live_options=_CLUSTERS),
    ".ts": VideoFormat("mpegts", (*_EVERYWHERE, "mp2", "opus", "dvb_subtitle"), sound_may_pause=True),
    ".avi": VideoFormat(
        "avi",
        ("mp3", "mp2", "ac3", "pcm_s16le"),
        ("h264", "ffv1"),
        audio_codec="ac3",
        fixed_rate=True,
        options={"avoid_negative_ts": "disabled"},
    ),
}


def is_y4m(path: StrPath) -> bool:
    return is_pipe(path) or Path(path).suffix.lower() == ".y4m"


def video_format(path: StrPath, *, suggest_animations: bool = True) -> VideoFormat:
    found = VIDEO_FORMATS.get(Path(path).suffix.lower())
    if found is None:
        animations = ", or in .gif or .webp" if suggest_animations else ""
        raise OutputError(
            f"Cannot write a video as {path}. End its name in one of {' '.join(VIDEO_FORMATS)}{animations}."
        )
    return found
