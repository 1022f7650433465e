"""Decoded video frames as a player shows them: deinterlaced, upright, with square pixels, in sRGB, at one size."""

from collections import deque
from collections.abc import Iterator
from fractions import Fraction

import av
import numpy as np
from av.filter import Graph
from av.video.reformatter import ColorRange, Colorspace, Interpolation, VideoReformatter

from runtime.pictures.pixels import Picture
from runtime.pictures.reading import picture_from_pil
from sdk.media.clips import TimedPicture
from sdk.media.tone import srgb_table

# The scaler's quick paths round down, which darkens a round trip by up to 3 levels, and leave chroma in blocks.
EXACT_SCALING = Interpolation.BILINEAR | Interpolation.ACCURATE_RND | Interpolation.FULL_CHR_H_INT
_UNSPECIFIED_MATRIX = 2

Filters = list[tuple[str, str | None]]


class FrameConverter:
    """Takes its size and orientation from a stream's first frame."""

    def __init__(self, first: av.VideoFrame, pixel_aspect: Fraction, *, quick: bool = False) -> None:
        self._turns = _turns(first)
        self._turned = ("transpose", "cclock_flip") in self._turns
        self._pixel_aspect = pixel_aspect
        self._scaling = Interpolation.BILINEAR if quick else EXACT_SCALING
        width, height = first.width, first.height
        if abs(pixel_aspect - 1) > 0.01:
            width = max(2, round(width * pixel_aspect / 2) * 2)
        self.width, self.height = (height, width) if self._turned else (width, height)
        self._reformatter = VideoReformatter()
        self._interlaced = False
        self._layout: tuple[int, int, str, bool] | None = None
        self._graph: Graph | None = None
        self._timings: deque[tuple[Fraction, Fraction]] = deque()  # the deinterlacer holds a frame back

    def convert(self, frame: av.VideoFrame, time: Fraction, duration: Fraction) -> Iterator[TimedPicture]:
        self._interlaced |= frame.interlaced_frame and min(frame.width, frame.height) >= 16
        layout = (frame.width, frame.height, frame.format.name, self._interlaced)
        if layout != self._layout:
            yield from self.flush()
            self._layout, self._graph = layout, self._build_graph(frame)
        if self._graph is None:
            yield TimedPicture(self._to_picture(frame), time, duration)
        else:
            self._timings.append((time, duration))
            yield from self._filter(self._graph, frame)

    def flush(self) -> Iterator[TimedPicture]:
        graph, self._graph = self._graph, None
        if graph is not None:
            yield from self._filter(graph, None)

    def _build_graph(self, frame: av.VideoFrame) -> Graph | None:
        deinterlace: Filters = [("bwdif", "mode=send_frame:deint=interlaced")] if self._interlaced else []
        if not deinterlace + self._turns:
            return None
        graph = Graph()
        source = graph.add(
            "buffer",
            f"video_size={frame.width}x{frame.height}:pix_fmt={frame.format.name}:time_base=1/1000"
            f":colorspace={frame.colorspace}:range={frame.color_range}",
        )
        steps = [graph.add(name, arguments) for name, arguments in deinterlace + self._turns]
        graph.link_nodes(source, *steps, graph.add("buffersink")).configure()
        return graph

    def _filter(self, graph: Graph, frame: av.VideoFrame | None) -> Iterator[TimedPicture]:
        graph.push(frame)
        while self._timings:
            try:
                filtered = graph.pull()
            except (BlockingIOError, EOFError):
                return
            assert isinstance(filtered, av.VideoFrame)
            yield TimedPicture(self._to_picture(filtered), *self._timings.popleft())

    def _to_picture(self, frame: av.VideoFrame) -> Picture:
        width, height = self._fitted_size(frame)
        table = srgb_table(frame.color_trc, frame.color_primaries)
        # Players take untagged high definition for BT.709, and the scaler would take it for BT.601.
        untagged_hd = frame.colorspace == _UNSPECIFIED_MATRIX and max(frame.width, frame.height) >= 1280
        converted = self._reformatter.reformat(
            frame,
            width,
            height,
            "rgb24" if table else "bgr24",
            src_colorspace=Colorspace.ITU709 if untagged_hd and frame.format.name.startswith(("yuv4", "nv")) else None,
            dst_color_range=ColorRange.JPEG,
            interpolation=self._scaling,
            threads=scaler_threads(frame),
        )
        bgr = picture_from_pil(converted.to_image().filter(table)).bgr if table else converted.to_ndarray()
        if (width, height) != (self.width, self.height):
            top, left = (self.height - height) // 2, (self.width - width) // 2
            bgr = np.pad(bgr, ((top, self.height - height - top), (left, self.width - width - left), (0, 0)))
        return Picture(bgr)

    def _fitted_size(self, frame: av.VideoFrame) -> tuple[int, int]:
        """A stream that changes its proportions midway gets black bars, not a stretch."""
        aspect = Fraction(frame.width, frame.height) * self._pixel_aspect ** (-1 if self._turned else 1)
        if abs(aspect * self.height / self.width - 1) < 0.03:
            return self.width, self.height
        width, height = round(self.height * aspect), round(self.width / aspect)
        return max(1, min(self.width, width)), max(1, min(self.height, height))


def scaler_threads(frame: av.VideoFrame) -> int:
    return 1 + min(7, frame.width * frame.height // 1_000_000)


def _turns(frame: av.VideoFrame) -> Filters:
    """The filters that apply a frame's display matrix, mirrored ones included."""
    matrix = frame.side_data.get("DISPLAYMATRIX")
    if matrix is None:
        return []
    (a, b, _), (c, d, _), _ = (
        np.frombuffer(bytes(matrix), np.int32).reshape(3, 3).tolist()
    )  # x' = ax + cy, y' = bx + dy
    turned = abs(b) > abs(a)
    across, down = (c, b) if turned else (a, d)
    wanted = {("transpose", "cclock_flip"): turned, ("hflip", None): across < 0, ("vflip", None): down < 0}
    return [step for step, needed in wanted.items() if needed]
