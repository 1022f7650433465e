"""Numbered picture files, named by a pattern such as `in/%04d.png`, read as a clip."""

import os
import re
from collections.abc import Generator, Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import groupby, pairwise
from pathlib import Path

from runtime.errors import Cancel, InputError, stop_if_cancelled
from runtime.files import StrPath, checked_path
from runtime.pictures.reading import open_picture, read_picture
from sdk.media.clips import Span, TimedPicture
from sdk.media.fitting import Box, fitted

USUAL_RATE = Fraction(24)
_PATTERN = re.compile(r"(.*)%0?([1-9]?)d(?![A-Za-z])(.*)", re.DOTALL)  # but not 100%done.png
_NUMBERED = re.compile(r"(.*?)([0-9]{1,9})(\.\w+)", re.DOTALL)
_CAMERA_NAME = re.compile(r"_?(img|dsc|dji|pxl|gopr|mg|p$)", re.IGNORECASE)
_FEWEST_FRAMES = 4


@dataclass(frozen=True)
class FramePattern:
    folder: Path
    before: str
    digits: int  # the fewest that a number is written with
    after: str

    def __str__(self) -> str:
        return str(self.folder / f"{self.before}%{f'0{self.digits}' * (self.digits > 1)}d{self.after}")

    def absolute(self) -> "FramePattern":
        return replace(self, folder=self.folder.absolute())

    def path(self, number: int) -> Path:
        return self.folder / f"{self.before}{number:0{self.digits}}{self.after}"

    def numbers(self) -> list[int]:
        """Of the files that are there, in order."""
        form = re.compile(f"{re.escape(self.before)}([0-9]+){re.escape(self.after)}")
        with suppress(OSError):
            found = (match[1] for name in os.listdir(self.folder) if (match := form.fullmatch(name)))  # noqa: PTH208
            return sorted(int(text) for text in found if text == f"{int(text):0{self.digits}}")
        return []


def frame_pattern(path: Path) -> FramePattern | None:
    match = _PATTERN.fullmatch(path.name)
    return FramePattern(path.parent, match[1], int(match[2] or 1), match[3]) if match else None


def named_source(name: StrPath) -> StrPath | FramePattern:
    """A file of that very name comes first."""
    path = checked_path(name, InputError)
    return name if os.path.lexists(path) else frame_pattern(path) or name


def files_named(source: object) -> list[Path]:
    if isinstance(source, FramePattern):
        return [*map(source.path, source.numbers())]
    return [Path(source)] if isinstance(source, str | os.PathLike) else []


def likely_sequences(pictures: Iterable[Path]) -> list[FramePattern]:
    """Runs of numbered pictures that are of one size, and not named as a camera names its photos."""
    matches = ((path.parent, _NUMBERED.fullmatch(path.name)) for path in pictures)
    numbered = sorted((folder, match[1], match[3], int(match[2]), len(match[2])) for folder, match in matches if match)
    found = []
    for (folder, before, after), series in groupby(numbered, lambda entry: entry[:3]):
        numbers, digits = zip(*(entry[3:] for entry in series), strict=True)
        pattern = FramePattern(folder, before, digits[0], after)
        if len(numbers) == numbers[-1] - numbers[0] + 1 >= _FEWEST_FRAMES and not _CAMERA_NAME.match(before):
            headers = {_header(pattern.path(number)) for number in numbers[:: len(numbers) // _FEWEST_FRAMES]}
            found += [pattern] * (len(headers) == 1 and None not in headers)
    return found


class SequenceReader:
    """A `Clip`. Gaps and changes of size are refused at once, not after hours of painting."""

    plays, constant_rate = 0, True

    def __init__(
        self, pattern: FramePattern, span: Span, box: Box | None, rate: Fraction, cancel: Cancel | None = None
    ) -> None:
        self.pattern, self.rate, self._box = pattern, rate, box
        numbers = _unbroken_numbers(pattern)
        wanted = span.frames_at(rate)
        self.numbers, self._before = numbers[wanted.start : wanted.stop], wanted.start
        if not self.numbers:
            raise InputError(f"{pattern} ends before {span.start:g} s. Choose an earlier start, or check --fps.")
        self.frame_count = len(self.numbers)
        first = read_picture(pattern.path(self.numbers[0]))
        self._size = first.bgr.shape[1::-1]
        self.width, self.height = box.fit(*self._size) if box else self._size
        self.transparent = first.alpha is not None
        for path in map(pattern.path, self.numbers):
            stop_if_cancelled(cancel)
            size, transparent = _header(path) or (self._size, False)
            self.transparent |= transparent
            if sorted(size) != sorted(self._size):  # which way up it goes is known only once it is read
                self._check_size(path, size)

    def frames(self, skipped: int = 0) -> Generator[TimedPicture]:
        for index in range(skipped, self.frame_count):
            picture = read_picture(path := self.pattern.path(self.numbers[index]))
            self._check_size(path, picture.bgr.shape[1::-1])
            place = self._before + index
            yield TimedPicture(fitted(picture, self._box), index / self.rate, 1 / self.rate, place / self.rate, place)

    def close(self) -> None:
        pass

    def _check_size(self, path: Path, size: tuple[int, ...]) -> None:
        if size != self._size:
            raise InputError(
                f"{path} is {size[0]}x{size[1]}, but the frames before it are {self._size[0]}x{self._size[1]}. "
                "A sequence has one size: export that frame again."
            )


def _unbroken_numbers(pattern: FramePattern) -> range:
    if not (numbers := pattern.numbers()):
        raise InputError(f"No file matches {pattern}, as {pattern.path(1).name} would. Check the path and the digits.")
    if gap := next((before + 1 for before, after in pairwise(numbers) if after > before + 1), None):
        missing = numbers[-1] - numbers[0] + 1 - len(numbers)
        others = f", as are {missing - 1} more" * (missing > 1)
        raise InputError(f"{pattern} has a gap: {pattern.path(gap).name} is missing{others}. Fill it, or renumber.")
    return range(numbers[0], numbers[-1] + 1)


def _header(path: Path) -> tuple[tuple[int, int], bool] | None:
    """The stored size, and whether there is transparency. None for a rare layout, or a fault that reading will name."""
    with suppress(InputError), open_picture(path) as image:
        return image.size, image.has_transparency_data
    return None
