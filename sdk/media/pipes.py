"""Standard input and output, which `-` names."""

import os
import select
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from runtime.errors import Cancel, InputError, OutputError, stop_if_cancelled
from runtime.files import StrPath, scratch_folder, write_errors

_Y4M_SIGNATURE = b"YUV4MPEG2"
_PIECE, _MOST_BYTES = 1 << 20, 4 << 30


def is_pipe(name: object) -> bool:
    """`./-` and `Path("-")` name a file."""
    return isinstance(name, str) and name == "-"


class InputPipe:
    """Standard input, as a file that cannot seek. It seems to end once `cancel` is set."""

    def __init__(self, cancel: Cancel | None) -> None:
        if sys.stdin is None or sys.stdin.isatty():
            raise InputError("Nothing is piped in. Pipe in a picture or YUV4MPEG video, or name a file instead of -.")
        self._number, self.cancel = sys.stdin.fileno(), cancel
        self.position = 0
        self._head = b""
        while len(self._head) < len(_Y4M_SIGNATURE) and (piece := self._receive(len(_Y4M_SIGNATURE))):
            self._head += piece
        stop_if_cancelled(cancel)
        if not self._head:
            raise InputError("Standard input is empty. Check the program that feeds it.")
        self.is_y4m = self._head.startswith(_Y4M_SIGNATURE)

    def __str__(self) -> str:
        return "Standard input"

    def read(self, count: int) -> bytes:
        piece, self._head = self._head[:count] or self._receive(count), self._head[count:]
        self.position += len(piece)
        return piece

    def _receive(self, count: int) -> bytes:
        # Windows cannot wait on a pipe for a time.
        while sys.platform != "win32" and not select.select([self._number], [], [], 0.1)[0]:
            if self.cancel and self.cancel.is_set():
                return b""
        return os.read(self._number, count)


@contextmanager
def piped_input(cancel: Cancel | None) -> Iterator[InputPipe | Path]:
    """Yield YUV4MPEG as it comes. Anything else needs to seek, and is first read to its end, into a file."""
    pipe = InputPipe(cancel)
    if pipe.is_y4m:
        yield pipe
        return
    with scratch_folder() as folder:
        with write_errors(path := folder / "input"), path.open("wb") as file:
            while piece := pipe.read(_PIECE):
                file.write(piece)
                stop_if_cancelled(cancel)
                if pipe.position > _MOST_BYTES:
                    raise InputError(f"{pipe} is over the limit of 4 GiB. Pipe video as YUV4MPEG, which has none.")
        stop_if_cancelled(cancel)
        try:
            yield path
        except InputError as error:
            raise InputError(str(error).replace(str(path), str(pipe))) from error


def check_output_pipe() -> None:
    if sys.stdout is None or sys.stdout.isatty():
        raise OutputError("Standard output is a terminal. Pipe it to a program or a file, or name a file instead of -.")


@contextmanager
def output_pipe() -> Iterator[int]:
    """Yield the number of standard output's file, and explain its errors."""
    sys.stdout.flush()
    with write_errors("standard output"):
        try:
            yield sys.stdout.fileno()
        except BrokenPipeError as error:
            raise OutputError("The program that reads standard output closed it early. See its message.") from error


@contextmanager
def piped_output(name: StrPath) -> Iterator[Path]:
    """An `Output` that is sent on only once it is whole."""
    with scratch_folder() as folder:
        with write_errors(path := folder / "output"):
            yield path
        with output_pipe() as number, path.open("rb") as file, open(number, "wb", closefd=False) as pipe:
            shutil.copyfileobj(file, pipe)
