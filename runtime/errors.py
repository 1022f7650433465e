"""Every failure that a user can cause. A message names the cause and the cure."""

import errno
import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, Protocol

_notices: ContextVar[list[str] | None] = ContextVar("notices", default=None)


class ImpastoError(Exception):
    """Base of all of Impasto's errors."""


class InputError(ImpastoError):
    """A picture, video or array cannot be read or painted."""


class TooLargeError(InputError):
    """A picture or a video has more pixels than the limit."""


class OutputError(ImpastoError):
    """A result cannot be written."""


class StyleError(ImpastoError):
    """A style is missing, unreadable or does not suit the engine."""


class SettingError(ImpastoError):
    """An option has a value that makes no sense."""


class EngineError(ImpastoError):
    """An engine is missing or damaged, or cannot be built or run."""


class DownloadError(ImpastoError):
    """Weights that are not shipped cannot be fetched."""


class CheckpointError(ImpastoError):
    """Model weights are missing, damaged or of an unknown kind."""


class DeviceError(ImpastoError):
    """The device that was asked for cannot be used."""


class CameraError(ImpastoError):
    """A camera or the window that shows it cannot be used."""


class TrainingError(ImpastoError):
    """A training run cannot start or go on."""


class MissingExtraError(ImpastoError):
    """A feature needs an optional package that is not installed."""


class OutOfMemoryError(ImpastoError, MemoryError):
    """The machine has too little free memory for the work."""


class Cancelled(ImpastoError):
    """The caller's `cancel` was set, and the work stopped."""

    report: Any = None  # of a folder job or a webcam session: what was finished by then


class ImpastoWarning(UserWarning):
    """A notice: the job goes on, but not quite as asked."""


Progress = Callable[[float, int], object]  # how much is done, of how much


class Cancel(Protocol):
    """A `threading.Event`, or anything like one."""

    def is_set(self) -> bool: ...


def stop_if_cancelled(cancel: Cancel | None) -> None:
    if cancel is not None and cancel.is_set():
        raise Cancelled("The work was cancelled.")


def notice(message: str) -> None:
    """Tell the user that the job goes on, but not quite as asked."""
    if (collected := _notices.get()) is None:
        warnings.warn(message, ImpastoWarning, stacklevel=3)
    elif message not in collected:
        collected.append(message)


@contextmanager
def collected_notices() -> Iterator[list[str]]:
    """Gather this thread's notices, and its jobs', in place of warnings, which all threads share."""
    token = _notices.set(collected := list[str]())
    try:
        yield collected
    finally:
        _notices.reset(token)


@contextmanager
def needs_extra(extra: str, purpose: str) -> Iterator[None]:
    """Around an optional import: turn a missing package into the command that installs it."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise MissingExtraError(
            f"{purpose} needs {error.name}, which is not installed. "
            f'Run `pip install ".[{extra}]"` in the Impasto checkout.'
        ) from error


def is_out_of_memory(error: BaseException) -> bool:
    """Each library has its own way to say so."""
    said = r"out of memory|(can.?t|cannot|failed to) (allocate|map segment|start new thread)|bad.alloc"
    known = isinstance(error, MemoryError) or getattr(error, "errno", None) == errno.ENOMEM
    return known or bool(re.search(said, str(error), re.IGNORECASE))


def out_of_memory(purpose: str) -> OutOfMemoryError:
    return OutOfMemoryError(f"There is not enough memory {purpose}. Close other programs, or use a smaller picture.")


@contextmanager
def memory_errors(purpose: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if isinstance(error, ImpastoError) or not is_out_of_memory(error):
            raise
        raise out_of_memory(purpose) from error


def gist(cause: BaseException) -> str:
    """A library's message as one short line. It may run to pages, or quote a damaged file's bytes."""
    line = " ".join(str(cause).split()) or type(cause).__name__
    return line if len(line) <= 300 else f"{line[:150]} ... {line[-145:]}"
