"""Opening a video file, finding its picture stream, and checking that it is all there."""

import math
from fractions import Fraction
from pathlib import Path

import av
from av.codec.hwaccel import HWAccel
from av.container import InputContainer
from av.format import Flags
from av.stream import Disposition
from av.video.stream import VideoStream

from runtime.errors import InputError
from runtime.files import StrPath
from sdk.media.clips import Span

# FFmpeg would also open playlists, which name other files and hosts, and would draw a text file as a video.
# Sound formats are here so that they can be refused for the right reason.
_DEMUXERS = (
    "mov,matroska,avi,mpegts,mpeg,flv,asf,ogg,mxf,dv,rm,nut,ivf,yuv4mpegpipe,h264,hevc,mpegvideo,m4v,mp3,wav,flac,aac"
)
# These have no index, so a seek may land well after the key frame that is needed.
_UNINDEXED_SEEK_MARGIN = 15


def local_url(path: StrPath) -> str:
    """A name that FFmpeg takes for a file, even if it has a colon in it."""
    return f"file:{Path(path).absolute()}"


def open_container(path: StrPath, hwaccel: HWAccel | None = None) -> InputContainer:
    options = {"format_whitelist": _DEMUXERS, "protocol_whitelist": "file"}
    try:
        return av.open(local_url(path), "r", container_options=options, metadata_errors="replace", hwaccel=hwaccel)
    except av.FFmpegError as error:
        with Path(path).open("rb") as file:
            head = file.read(8)
        if head[4:] == b"ftyp" or head[:4] == b"\x1aE\xdf\xa3":  # MP4 and its kin; Matroska
            raise InputError(
                f"{path} is incomplete and cannot be opened: its index is missing, as after an interrupted "
                "recording or download. Copy or download it again."
            ) from error
        raise InputError(
            f"{path} is not an image or a video that Impasto can read. Check that it opens in another program."
        ) from error


def video_stream(container: InputContainer, path: StrPath) -> VideoStream:
    """The largest moving picture in the file. Cover art lists as video, and is none."""
    stills = Disposition.attached_pic | Disposition.timed_thumbnails
    moving = [stream for stream in container.streams.video if not stream.disposition & stills]
    if not moving:
        raise InputError(f"{path} has no video stream, so there is nothing to paint. Name a picture or a video.")
    decodable = [stream for stream in moving if stream.codec_context is not None]
    if not decodable:
        raise InputError(f"{path} uses a video codec that Impasto cannot decode. Convert it to H.264 first.")
    return max(decodable, key=lambda stream: stream.width * stream.height)


def frame_rate(stream: VideoStream) -> Fraction:
    rates = (stream.guessed_rate, stream.average_rate)
    # A browser's recording claims 1000 frames a second, which is only its clock.
    return next((rate for rate in rates if rate and rate < 1000), Fraction(30))


def clock_may_restart(container: InputContainer) -> bool:
    return bool(Flags(container.format.flags) & Flags.ts_discont)


def start_time(container: InputContainer) -> Fraction:
    return Fraction(container.start_time or 0, av.time_base)


def seek(container: InputContainer, path: StrPath, seconds: float) -> None:
    """Go to a key frame at or before `seconds` from the start, where the format allows; otherwise stay at the start."""
    seconds -= _UNINDEXED_SEEK_MARGIN if clock_may_restart(container) else 1
    if seconds > 0 and container.start_time is not None:
        stream = video_stream(container, path)
        container.seek(int((start_time(container) + Fraction(seconds)) / (stream.time_base or 1)), stream=stream)


def survey(path: StrPath, span: Span) -> tuple[int, bool]:
    """How many frames the span has, and whether they keep a constant rate.

    It decodes nothing, so a file that is cut short is refused at once, not after hours of painting.
    """
    with open_container(path) as container:
        video = video_stream(container, path)
        origin, step = float(start_time(container)), 1 / float(frame_rate(video))
        seek(container, path, span.start)
        seen, count, first, last = 0, 0, math.inf, 0.0
        video_end, end, cut = 0.0, 0.0, False
        for packet in container.demux():
            if not packet.size:
                continue
            stamp = packet.dts if packet.pts is None else packet.pts
            time = seen * step if stamp is None else float(stamp * packet.time_base)
            packet_end = time + float((packet.duration or 0) * packet.time_base)
            end, cut = max(end, packet_end), packet.is_corrupt
            if packet.stream is video and not cut:
                seen, video_end = seen + 1, max(video_end, packet_end)
                if time - origin > span.end + 1:
                    break
                if span.start <= time - origin < span.end and not packet.is_discard:
                    count, first, last = count + 1, min(first, time), max(last, packet_end)
        # Broadcast formats announce no length, and are cut anywhere as a matter of course.
        if not clock_may_restart(container) and video_end - origin < span.end:
            announced, found = _announced_end(container, video), video_end if video.duration else end
            if cut or found < announced - max(0.25, 3 * step, announced / 200) or _index_passes_end(container, video):
                raise InputError(
                    f"{path} ended early, after {count} frames ({max(0, video_end - origin):.2f} s of "
                    f"{announced:.2f} s). Copy or download it again, or paint the part that is there with --duration."
                )
        return count, abs(last - first - count * step) < step / 2


def _announced_end(container: InputContainer, video: VideoStream) -> float:
    # FFmpeg shortens an AVI's duration to suit the size of the file, but leaves its frame count.
    ticks = video.frames if container.format.name == "avi" else video.duration
    return float(ticks * (video.time_base or 0)) if ticks else (container.duration or 0) / av.time_base


def _index_passes_end(container: InputContainer, video: VideoStream) -> bool:
    entries = video.index_entries
    return bool(len(entries) and container.size and entries[-1].pos >= container.size)
