"""Opening a video file, and what its header says about the picture."""

import math
import struct
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
from av.codec.hwaccel import HWAccel
from av.container import InputContainer
from av.stream import Disposition, Stream
from av.video.stream import VideoStream

from runtime.errors import InputError, TooLargeError, is_out_of_memory
from runtime.files import StrPath
from sdk.media.fitting import MAX_VIDEO_SIDE

# FFmpeg would also open playlists, which name other files and hosts, and would draw a text file as a video.
# Sound formats are here so that they can be refused for the right reason.
_DEMUXERS = (
    "mov,matroska,avi,mpegts,mpeg,flv,asf,ogg,mxf,dv,rm,nut,ivf,yuv4mpegpipe,h264,hevc,mpegvideo,m4v,mp3,wav,flac,aac"
)

Crop = tuple[int, int, int, int]  # pixels off the left, right, top and bottom


def exact(rational: Any) -> Fraction:
    """PyAV's own rational as a Fraction. What is unknown becomes 0."""
    return Fraction(rational.numerator, rational.denominator) if rational else Fraction(0)


def stream_of(packet: av.Packet) -> Stream:
    assert packet.stream is not None  # only a packet that was made by hand has none
    return packet.stream


def local_url(path: StrPath) -> str:
    """A name that FFmpeg takes for a file, even if it has a colon in it."""
    return f"file:{Path(path).absolute()}"


def open_container(path: StrPath, hwaccel: HWAccel | None = None) -> InputContainer:
    options = {"format_whitelist": _DEMUXERS, "protocol_whitelist": "file"}
    try:
        return av.open(local_url(path), "r", container_options=options, hwaccel=hwaccel)
    except av.FFmpegError as error:
        if is_out_of_memory(error):
            raise MemoryError from error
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


def moving_streams(container: InputContainer) -> list[VideoStream]:
    """Cover art lists as video, and is none."""
    stills = Disposition.attached_pic | Disposition.timed_thumbnails
    return [stream for stream in container.streams.video if not stream.disposition & stills]


def video_stream(container: InputContainer, path: StrPath) -> VideoStream:
    """The largest moving picture in the file; among equals, the one that a player would choose."""
    if not (moving := moving_streams(container)):
        raise InputError(f"{path} has no video stream, so there is nothing to paint. Name a picture or a video.")
    decodable = [stream for stream in moving if stream.codec_context is not None]
    if not decodable:
        raise InputError(f"{path} uses a video codec that Impasto cannot decode. Convert it to H.264 first.")
    return max(decodable, key=lambda stream: (math.prod(coded_size(stream)), stream.disposition & Disposition.default))


def coded_size(stream: VideoStream) -> tuple[int, int]:
    return stream.codec_context.width, stream.codec_context.height


def check_sides(stream: VideoStream, name: object) -> None:
    width, height = coded_size(stream)
    if max(width, height) > MAX_VIDEO_SIDE:
        raise TooLargeError(
            f"{name} is too large: {width}x{height}, and the limit for video is "
            f"{MAX_VIDEO_SIDE} pixels a side. Scale it down."
        )


def frame_rate(stream: VideoStream) -> Fraction:
    rates = map(exact, (stream.guessed_rate, stream.average_rate))
    # A browser's recording claims 1000 frames a second, which is only its clock.
    return next((rate for rate in rates if 0 < rate < 1000), Fraction(30))


def start_time(container: InputContainer) -> Fraction:
    return Fraction(container.start_time or 0, av.time_base)


def stated_crop(stream: VideoStream) -> Crop:
    """QuickTime's clean aperture or Matroska's crop, which the decoder knows nothing of."""
    top, bottom, left, right = struct.unpack(
        "<4I", stream.codec_context.coded_side_data.get("frame_cropping", bytes(16))
    )
    width, height = coded_size(stream)
    return (left, right, top, bottom) if left + right < width and top + bottom < height else (0, 0, 0, 0)


def refuse_dolby_vision(stream: VideoStream, path: StrPath) -> None:
    """Its other profiles hold an ordinary HDR or SDR picture as well."""
    if record := stream.codec_context.coded_side_data.get("dovi_conf"):
        profile, compatible_with = record[2], record[7]
        if not compatible_with:
            raise InputError(
                f"{path} is Dolby Vision profile {profile}, whose colours Impasto cannot decode. "
                "Convert it to HDR10 or SDR first."
            )
