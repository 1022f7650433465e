"""Animated GIF, PNG, WebP and AVIF, read and written as clips."""

from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, contextmanager
from fractions import Fraction
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from runtime.errors import InputError, OutputError
from runtime.files import StrPath, atomic_output
from runtime.pictures.arrays import check_size
from runtime.pictures.color import Tags
from runtime.pictures.pixels import Picture, to_pil
from runtime.pictures.reading import decoding, open_picture, picture_from_pil
from sdk.media.clips import Clip, Span, TimedPicture
from sdk.media.fitting import Box, fitted
from sdk.media.picture_writer import Output, PictureFormat, encoding, picture_format
from sdk.media.tags import picture_tag_options

ANIMATED_FORMATS = ("GIF", "PNG", "WEBP", "AVIF")
# Pillow holds all of an animation's frames until it is saved.
MAX_ANIMATION_PIXELS = 500_000_000
_GIF_TRANSPARENT = 255


class AnimationReader:
    """A `Clip`."""

    def __init__(self, path: StrPath, span: Span, box: Box | None = None) -> None:
        self._path, self._span, self._box = str(path), span, box
        with ExitStack() as stack:
            self._image = image = stack.enter_context(open_picture(path))
            with decoding(path):
                # A PNG may begin with a poster for programs that cannot animate it.
                self._indices = range(bool(image.info.get("default_image")), getattr(image, "n_frames", 1))
                check_size(self._path, *image.size)
                image.seek(self._indices[0])
            first = self._picture()
            (self.height, self.width), self.transparent = first.bgr.shape[:2], first.alpha is not None
            with open_picture(path) as scout:
                delays = [delay for *_, delay in self._seek_through_span(scout)]
            if not delays:
                raise InputError(f"{path} ends before {span.start:g} s. Choose an earlier start.")
            self._open = stack.pop_all()
        self.frame_count, self.rate, self.constant_rate = len(delays), 1 / min(delays), len(set(delays)) == 1
        self.seconds = float(sum(delays))
        # A GIF counts its repeats, and the others their plays.
        loop = image.info.get("loop", None if image.format == "GIF" else 0)
        self.plays: int = 1 if loop is None else loop + 1 if loop and image.format == "GIF" else loop

    def frames(self) -> Generator[TimedPicture]:
        origin = None
        for index, time, delay in self._seek_through_span(self._image):
            origin = time if origin is None else origin
            yield TimedPicture(self._picture(), time - origin, delay, time, index)

    def close(self) -> None:
        self._open.close()

    def _picture(self) -> Picture:
        return fitted(picture_from_pil(self._image, self._path), self._box)

    def _seek_through_span(self, image: Image.Image) -> Iterator[tuple[int, Fraction, Fraction]]:
        """Move `image` to each frame of the span, and give the frame's index, time and delay."""
        time = Fraction(0)
        for index in self._indices:
            if float(time) >= self._span.end:
                return
            with decoding(self._path):
                image.seek(index)
                image.load()  # WebP and AVIF tell a frame's delay only now
            delay = _delay(image)
            if float(time + delay) > self._span.start:
                yield index - self._indices.start, time, delay
            time += delay


def _delay(image: Image.Image) -> Fraction:
    milliseconds = round(image.info.get("duration") or 0)
    return Fraction(milliseconds if milliseconds > 10 else 100, 1000)  # as browsers show the shortest delays


class AnimationWriter:
    def __init__(self, kind: PictureFormat, check_length: Callable[[int], None]) -> None:
        self._check_length = check_length  # a pipe tells its length only by ending
        self._is_gif = kind.name == "GIF"
        self.images: list[Image.Image] = []
        self.delays: list[int] = []  # milliseconds
        self.transparent = False
        self.tags: Tags = {}

    def write(self, frame: TimedPicture) -> None:
        # Rounding the times, not the delays, keeps the errors from adding up.
        unit = 10 if self._is_gif else 1
        start, end = (round(time * 1000 / unit) * unit for time in (frame.time, frame.time + frame.duration))
        if self._is_gif and self.delays and self.delays[-1] < 20:  # browsers would stretch it to 100 ms
            self.delays[-1] += end - start
            return
        self._check_length(len(self.images))
        self.delays.append(end - start)
        self.tags = self.tags or frame.picture.tags
        self.transparent |= frame.picture.alpha is not None and not frame.picture.alpha.all()
        self.images.append(_gif_frame(frame.picture) if self._is_gif else to_pil(frame.picture))


@contextmanager
def write_animation(
    path: StrPath, like: Clip, *, quality: int | None = None, output: Output = atomic_output
) -> Iterator[AnimationWriter]:
    """Yield a writer for the frames of `like`."""
    kind = picture_format(path, like.width, like.height)
    _check_length(path, like, like.frame_count)
    writer = AnimationWriter(kind, partial(_check_length, path, like))
    with output(path) as file:
        yield writer
        options = kind.options(quality, like.width * like.height) | picture_tag_options(writer.tags, kind.name, path)
        options["duration"] = writer.delays if len(writer.delays) > 1 else writer.delays[0]
        if kind.name != "GIF":
            options["loop"] = like.plays
        elif like.plays != 1:
            options["loop"] = max(0, like.plays - 1)
        if kind.name == "GIF" and writer.transparent:
            options["disposal"] = 2  # clear each frame, or the one before would show through
        with encoding(path):
            writer.images[0].save(file, kind.name, save_all=True, append_images=writer.images[1:], **options)
        if kind.name == "WEBP" and writer.transparent:
            _declare_alpha(file)


def _check_length(path: StrPath, like: Clip, count: int) -> None:
    if count * like.width * like.height > MAX_ANIMATION_PIXELS:
        raise OutputError(
            f"Cannot write {path}: {count} frames of {like.width}x{like.height} are over the limit of "
            f"{MAX_ANIMATION_PIXELS // 10**6} megapixels for an animation. Use .mp4, or a shorter --duration."
        )


def _gif_frame(picture: Picture) -> Image.Image:
    image = to_pil(Picture(picture.bgr)).quantize(_GIF_TRANSPARENT)
    if picture.alpha is not None and not picture.alpha.all():
        palette = image.getpalette() or []
        image.putpalette(palette + [0] * (768 - len(palette)))
        image.paste(_GIF_TRANSPARENT, mask=Image.fromarray(np.less(picture.alpha, 128)))
        image.info["transparency"] = _GIF_TRANSPARENT
    return image


def _declare_alpha(webp: Path) -> None:
    """The encoder crops transparent margins off, and then says that there is no alpha: readers would show black."""
    with webp.open("rb+") as file:
        if (header := file.read(21))[12:16] == b"VP8X":
            file.seek(20)
            file.write(bytes([header[20] | 0x10]))
