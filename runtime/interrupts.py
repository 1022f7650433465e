"""Holding Ctrl-C while TensorRT builds a plan: its callbacks would swallow a KeyboardInterrupt."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_pressed: list[object] = []


@contextmanager
def held_interrupts() -> Iterator[None]:
    """A program's own handler, a command's too, is left alone."""
    if not _on_main_thread() or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield
        return
    signal.signal(signal.SIGINT, lambda *args: _pressed.append(args))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        stop_if_interrupted()


def interrupted() -> bool:
    return bool(_pressed) and _on_main_thread()


def stop_if_interrupted() -> None:
    if interrupted():
        _pressed.clear()
        raise KeyboardInterrupt


def _on_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()
