"""How every command reads a size, reports and ends. Only commands import this: library calls never touch signals.

Results go to standard output; progress, notices and errors go to standard error.

A signal is never turned into an exception. One raised between any two instructions can crash a native module as it
loads, or be swallowed by a library. It cancels the work that can be cancelled, and otherwise ends the process there.
"""

import logging
import os
import re
import signal
import sys
import threading
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, NoReturn

from runtime.errors import Cancelled, ImpastoError, ImpastoWarning, SettingError, memory_errors
from runtime.files import remove_unfinished

# A repeat within this time would only break the tidying up. A later one means that the program is stuck.
PATIENCE_SECONDS = 3.0
_INTERRUPTED = 130
_cancels: list[threading.Event] = []


@contextmanager
def plain_errors() -> Iterator[None]:
    """Around a command: notices and errors become single lines, with no traceback."""
    show_other = warnings.showwarning

    def show(message: Warning | str, category: type[Warning], *args: Any, **kwargs: Any) -> None:
        if issubclass(category, ImpastoWarning):
            print(f"notice: {message}", file=sys.stderr)
        else:
            show_other(message, category, *args, **kwargs)

    replaced = take_signals()
    for reader in ("tifffile", "psd_tools", "imagecodecs"):  # our own messages replace theirs
        logging.getLogger(reader).setLevel(logging.CRITICAL)
    try:
        with warnings.catch_warnings(), memory_errors("for this command"):
            warnings.showwarning = show
            warnings.filterwarnings("ignore", module=r"PIL\.")
            yield
    except (Cancelled, KeyboardInterrupt):
        print("Interrupted.", file=sys.stderr)
        sys.exit(_INTERRUPTED)
    except ImpastoError as error:
        sys.exit(f"error: {error}")
    finally:
        for number, handler in replaced.items():
            signal.signal(number, handler)


@contextmanager
def cancel_on_signal() -> Iterator[threading.Event]:
    """Yield the `cancel` for a job. Inside, Ctrl-C sets it, and leaves the job to end by itself."""
    _cancels.append(threading.Event())
    try:
        yield _cancels[-1]
    finally:
        _cancels.pop()


def take_signals() -> dict[int, Any]:
    """Answer Ctrl-C, a polite kill and a closed terminal, unless they are ignored, as under nohup, or taken."""
    process, asked_at = os.getpid(), list[float]()

    def on_signal(number: int, frame: object) -> None:
        if os.getpid() != process:  # a forked helper ends with its parent
            return
        asked_at.append(now := time.monotonic())
        if len(asked_at) == 1 and _cancels:
            _cancels[-1].set()
        elif len(asked_at) == 1 or now - asked_at[0] > PATIENCE_SECONDS:
            _end_now()

    names = ("SIGINT", "SIGTERM", "SIGHUP") if threading.current_thread() is threading.main_thread() else ()
    numbers = [getattr(signal, name) for name in names if hasattr(signal, name)]
    untouched = (signal.SIG_DFL, signal.default_int_handler)
    return {number: signal.signal(number, on_signal) for number in numbers if signal.getsignal(number) in untouched}


def parse_size(text: str, longest: int = 9999) -> tuple[int, int]:
    """Width and height, from text such as 1280x720."""
    match = re.fullmatch(r"([1-9]\d{0,8})x([1-9]\d{0,8})", text.strip().lower())
    if not match or max(map(int, match.groups())) > longest:
        raise SettingError(f"A size is written as 1280x720, with sides from 1 to {longest}, not {text!r}.")
    return int(match[1]), int(match[2])


def _end_now() -> NoReturn:
    with suppress(OSError, RuntimeError, ValueError):  # the terminal has gone, or the signal came during a print
        os.write(2, b"\x1b[?25h\n" * os.isatty(2) + b"Interrupted.\n")  # a progress bar hides the cursor
        sys.stdout.flush()
    remove_unfinished()
    os._exit(_INTERRUPTED)
