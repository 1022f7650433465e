"""Decoded frames as a player shows them: deinterlaced, cropped, upright, with square pixels, in sRGB, at one size."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from functools import cache

import av
import numpy as np
from av.filter import Graph
from av.video.reformatter import ColorRange, Colorspace, ColorTrc, Interpolation, VideoReformatter
from PIL import Image, ImageFilter

from runtime.pictures.color import coded_space
from runtime.pictures.pixels import Picture, fill_hidden_colors
from sdk.media.clips import TimedPicture
from sdk.media.containers import Crop
from sdk.media.fitting import Box

# The scaler's quick paths round down, which darkens a round trip by up to 3 levels, and leave chroma in blocks.
_EXACT = Interpolation.ACCURATE_RND | Interpolation.FULL_CHR_H_INT
EXACT_SCALING = Interpolation.BILINEAR | _EXACT
_UNSPECIFIED_MATRIX = 2
_TABLE_SIDE = 52  # steps of exactly 5 levels

Filters = list[tuple[str, str | None]]


@dataclass(frozen=True)
class DecodedFrame:
    frame: av.VideoFrame
    time: Fraction
    duration: Fraction
    pixel_aspect: Fraction


class FrameConverter:
    """Takes its size and orientation from a stream's first frame."""

    def __init__(self, first: DecodedFrame, crop: Crop, box: Box | None, *, quick: bool = False) -> None:
        left, right, top, bottom = crop
        turns = _turns(first.frame)
        self._turned = ("transpose", "cclock_flip") in turns
        cropping: Filters = [("crop", f"iw-{left + right}:ih-{top + bottom}:{left}:{top}:exact=1")]
        self._reshaping = cropping * any(crop) + turns
        self._scaling = Interpolation.BILINEAR if quick else EXACT_SCALING
        width, height = first.frame.width - left - right, first.frame.height - top - bottom
        if abs(first.pixel_aspect - 1) > 0.01:
            width = max(2, round(width * first.pixel_aspect / 2) * 2)
        self.width, self.height = (height, width) if self._turned else (width, height)
        if box and (size := box.fit(self.width, self.height)) != (self.width, self.height):
            (self.width, self.height), self._scaling = size, Interpolation.LANCZOS | _EXACT
        self.transparent = _has_alpha(first.frame)
        self._reformatter, self._interleaver = VideoReformatter(), VideoReformatter()
        self._interlaced = False
        self._layout: tuple[int, int, str, bool] | None = None
        self._graph: Graph | None = None
        self._filtering: deque[DecodedFrame] = deque()  # the deinterlacer holds a frame back

    def convert(self, decoded: DecodedFrame) -> Iterator[TimedPicture]:
        frame = decoded.frame
        self._interlaced |= frame.interlaced_frame and min(frame.width, frame.height) >= 16
        layout = (frame.width, frame.height, frame.format.name, self._interlaced)
        if layout != self._layout:
            yield from self.flush()
            self._layout, self._graph = layout, self._build_graph(frame)
        if self._graph is None:
            yield self._to_picture(frame, decoded)
        else:
            self._filtering.append(decoded)
            yield from self._filter(self._graph, frame)

    def flush(self) -> Iterator[TimedPicture]:
        graph, self._graph = self._graph, None
        if graph is not None:
            yield from self._filter(graph, None)

    def _build_graph(self, frame: av.VideoFrame) -> Graph | None:
        deinterlace: Filters = [("bwdif", "mode=send_frame:deint=interlaced")] if self._interlaced else []
        if not deinterlace + self._reshaping:
            return None
        graph = Graph()
        source = graph.add(
            "buffer",
            f"video_size={frame.width}x{frame.height}:pix_fmt={frame.format.name}:time_base=1/1000"
            f":colorspace={frame.colorspace}:range={frame.color_range}",
        )
        steps = [graph.add(name, arguments) for name, arguments in deinterlace + self._reshaping]
        graph.link_nodes(source, *steps, graph.add("buffersink")).configure()
        return graph

    def _filter(self, graph: Graph, frame: av.VideoFrame | None) -> Iterator[TimedPicture]:
        graph.push(frame)
        while self._filtering:
            try:
                filtered = graph.pull()
            except (BlockingIOError, EOFError):
                return
            assert isinstance(filtered, av.VideoFrame)
            yield self._to_picture(filtered, self._filtering.popleft())

    def _to_picture(self, frame: av.VideoFrame, decoded: DecodedFrame) -> TimedPicture:
        width, height = self._fitted_size(frame, decoded.pixel_aspect)
        table = _srgb_table(frame.color_primaries, frame.color_trc)
        transparent = _has_alpha(frame)
        untagged_hd = frame.colorspace == _UNSPECIFIED_MATRIX and is_high_definition(frame.width, frame.height)
        is_yuv = frame.format.name.startswith(("yuv4", "yuva", "nv", "p0", "p2", "p4", "uyvy", "yuyv"))
        rgb = self._reformatter.reformat(
            frame,
            width,
            height,
            # The scaler has vector code for planes only: by way of them, the same pixels come in half the time.
            "bgra" if transparent else "gbrp" if is_yuv and self._scaling & _EXACT else "bgr24",
            src_colorspace=Colorspace.ITU709 if untagged_hd and is_yuv else None,
            dst_color_range=ColorRange.JPEG,
            interpolation=self._scaling,
            threads=scaler_threads(frame),
        )
        rgb = rgb if transparent else self._interleaver.reformat(rgb, format="bgr24", threads=1)
        pixels: np.ndarray = rgb.to_ndarray()
        if table:
            pixels = np.array(Image.fromarray(pixels).filter(table))
        if (width, height) != (self.width, self.height):
            top, left = (self.height - height) // 2, (self.width - width) // 2
            pixels = np.pad(pixels, ((top, self.height - height - top), (left, self.width - width - left), (0, 0)))
        picture = Picture(np.ascontiguousarray(pixels[..., :3]) if transparent else pixels)
        if transparent and pixels[..., 3].min() < 255:
            picture = Picture(picture.bgr, pixels[..., 3].copy())
            fill_hidden_colors(picture.bgr, pixels[..., 3])
        return TimedPicture(picture, decoded.time, decoded.duration)

    def _fitted_size(self, frame: av.VideoFrame, pixel_aspect: Fraction) -> tuple[int, int]:
        """A stream that changes its proportions midway gets black bars, not a stretch."""
        aspect = Fraction(frame.width, frame.height) * pixel_aspect ** (-1 if self._turned else 1)
        if abs(aspect * self.height / self.width - 1) < 0.03:
            return self.width, self.height
        width, height = round(self.height * aspect), round(self.width / aspect)
        return max(1, min(self.width, width)), max(1, min(self.height, height))


def is_high_definition(width: int, height: int) -> bool:
    """Players take such video for BT.709 if it is untagged. The scaler would take it for BT.601."""
    return max(width, height) >= 1280


def _has_alpha(frame: av.VideoFrame) -> bool:
    return frame.format.has_palette or any(part.is_alpha for part in frame.format.components)


def scaler_threads(frame: av.VideoFrame) -> int:
    return 1 + min(7, frame.width * frame.height // 1_000_000)


@cache
def _srgb_table(primaries: int, transfer: int) -> ImageFilter.Color3DLUT | None:
    """A filter for BGR frames with these tags, or None if they can be shown as they are."""
    # PAL's nominal gamma of 2.8 is written by many encoders, and applied by no player.
    space = coded_space(primaries, ColorTrc.BT709 if transfer == ColorTrc.GAMMA28 else transfer)
    if space is None:
        return None
    steps = np.linspace(0, 1, _TABLE_SIDE, dtype=np.float32)
    rgb = np.stack(np.meshgrid(steps, steps, steps, indexing="ij"), axis=-1)  # a table's first channel runs fastest
    return ImageFilter.Color3DLUT(_TABLE_SIDE, np.ascontiguousarray(space.to_srgb(rgb)[..., ::-1], np.float32))


def _turns(frame: av.VideoFrame) -> Filters:
    """The filters that apply a frame's display matrix, mirrored ones included."""
    matrix = frame.side_data.get("DISPLAYMATRIX")
    if matrix is None:
        return []
    # x' = ax + cy, y' = bx + dy
    (a, b, _), (c, d, _), _ = np.frombuffer(bytes(matrix), np.int32).reshape(3, 3).tolist()
    turned = abs(b) > abs(a)
    across, down = (c, b) if turned else (a, d)
    wanted = {("transpose", "cclock_flip"): turned, ("hflip", None): across < 0, ("vflip", None): down < 0}
    return [step for step, needed in wanted.items() if needed]
