"""What readers and writers of moving pictures agree on."""

import math
from collections.abc import Generator
from contextlib import closing
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Protocol

from runtime.errors import SettingError
from runtime.pictures.pixels import Picture

_FOR_EVER = 10**9  # seconds


@dataclass(frozen=True)
class TimedPicture:
    picture: Picture
    time: Fraction  # seconds from the start of the output
    duration: Fraction
    # Its place in the whole source, whatever the span and the output's rate.
    source_time: Fraction = Fraction(0)
    source_index: int = 0


@dataclass(frozen=True)
class Span:
    """The part of a clip to paint, in seconds from its start."""

    start: float = 0.0
    duration: float | None = None

    def __post_init__(self) -> None:
        if not 0 <= self.start < _FOR_EVER:
            raise SettingError(f"The start must be 0 or more seconds, not {self.start}.")
        if self.duration is not None and not 0 < self.duration < _FOR_EVER:
            raise SettingError(f"The duration must be more than 0 seconds, not {self.duration}.")

    @property
    def length(self) -> Fraction:
        return Fraction(self.duration or _FOR_EVER).limit_denominator(10**6)

    @property
    def end(self) -> float:
        return self.start + self.length

    @property
    def is_whole(self) -> bool:
        return self == Span()

    def frames_at(self, rate: Fraction) -> range:
        """The frames of a clip at a constant rate, counted from 0. There is always one."""
        first = math.floor(self.start * rate + 0.5)
        return range(first, first + max(1, math.ceil(self.length * rate - 0.5)))


class Clip(Protocol):
    """A video, an animation, a frame sequence or a pipe, open for reading."""

    width: int
    height: int
    frame_count: int  # may be off by a few; 0 is unknown
    plays: int  # how often an animation of it should play; 0 is for ever
    transparent: bool  # whether its frames may have alpha

    @property
    def rate(self) -> Fraction:
        """The usual frames a second. Each frame has its own time."""

    @property
    def constant_rate(self) -> bool: ...

    def frames(self) -> Generator[TimedPicture]:
        """Every frame of the span, upright and of one size. Call it once."""

    def close(self) -> None: ...


class Retimed:
    """A `Clip` at another rate, or at a constant one. Frames are dropped and repeated, so that its length stays."""

    constant_rate = True

    def __init__(self, clip: Clip, rate: Fraction) -> None:
        self.width, self.height, self.plays, self.transparent = clip.width, clip.height, clip.plays, clip.transparent
        self.rate, self.frame_count = rate, round(clip.frame_count * rate / clip.rate)
        self._clip, self.close = clip, clip.close

    def frames(self) -> Generator[TimedPicture]:
        count, leeway = 0, 1 / max(self.rate, self._clip.rate) / 2
        with closing(self._clip.frames()) as frames:
            for frame in frames:
                while not count or count / self.rate + leeway < frame.time + frame.duration:
                    time, origin = count / self.rate, frame.source_time - frame.time
                    yield replace(frame, time=time, duration=1 / self.rate, source_time=origin + time)
                    count += 1


class ClipWriter(Protocol):
    def write(self, frame: TimedPicture) -> None: ...


class Timeline:
    """Turns one stream's timestamps, which may be missing or repeated, into times that only advance."""

    def __init__(self) -> None:
        self._last: Fraction | None = None
        self._expected = Fraction(0)

    def place(self, stamp: Fraction | None, duration: Fraction) -> Fraction:
        time = self._expected if stamp is None else stamp
        if self._last is not None:
            time = max(time, self._last + Fraction(1, 1000))
        self._last, self._expected = time, time + duration
        return time
