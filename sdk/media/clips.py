"""What readers and writers of moving pictures agree on."""

from collections.abc import Generator
from dataclasses import dataclass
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


class Clip(Protocol):
    """A video or an animation, open for reading."""

    width: int
    height: int
    rate: Fraction  # the usual frames a second; each frame has its own time
    frame_count: int  # may be off by a few
    plays: int  # how often an animation of it should play; 0 is for ever

    def frames(self) -> Generator[TimedPicture]:
        """Every frame of the span, upright and of one size. Call it once."""

    def close(self) -> None: ...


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
