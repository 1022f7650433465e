"""A window that shows frames and reports keys.

It lives in a process of its own. PyAV and OpenCV bundle X libraries of the same names, and a window hangs if PyAV's
were loaded first; and Qt aborts its whole process when it finds no display.
"""

import json
import mmap
import os
import queue
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Self

import numpy as np

from runtime.errors import CameraError
from runtime.files import scratch_folder
from sdk.shield import OUT_OF_CTRL_C

CLOSED = "\x1b"  # closing the window reads as Escape


class PreviewWindow:
    """`on_shown` is told, on another thread, the `stamp` of each frame as it reaches the screen."""

    def __init__(self, title: str, on_shown: Callable[[float], None]) -> None:
        if sys.platform == "linux" and not (os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")):
            raise _no_window("there is no display")
        self._on_shown = on_shown
        self._keys: queue.SimpleQueue[str] = queue.SimpleQueue()
        self._idle = threading.Event()
        self._pixels: np.ndarray | None = None
        self._pixels_path = Path()
        with ExitStack() as stack:
            self._folder = stack.enter_context(scratch_folder())
            log = stack.enter_context((self._folder / "log").open("w+", errors="replace"))
            # Run by its path, so that it is found wherever this file was.
            command = [sys.executable, "-P", str(Path(__file__).with_name("window_process.py")), title]
            self._process = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log, text=True, **OUT_OF_CTRL_C
            )
            stack.callback(self._stop)
            assert self._process.stdout
            if self._process.stdout.readline() != "ready\n":
                log.seek(0)
                complaints = log.read().strip().splitlines() or ["it gave no reason"]
                raise _no_window(complaints[-1 if "Traceback" in complaints[0] else 0].strip())
            self._idle.set()
            threading.Thread(target=self._listen, name="impasto-window", daemon=True).start()
            self._cleanup = stack.pop_all()

    def show(self, bgr: np.ndarray, top: list[str], bottom: list[str], stamp: float) -> None:
        """Show `bgr` with lines of text over it. While the last frame is still being drawn, this one is dropped."""
        if not self._idle.wait(0.02):
            return
        self._idle.clear()
        if self._pixels is None or self._pixels.shape != bgr.shape:
            self._pixels_path = self._folder / f"{time.monotonic_ns()}.pixels"
            with self._pixels_path.open("w+b") as file:
                file.truncate(bgr.size)
                self._pixels = np.ndarray(bgr.shape, np.uint8, mmap.mmap(file.fileno(), bgr.size))
        self._pixels[:] = bgr
        message = {"path": str(self._pixels_path), "shape": bgr.shape, "top": top, "bottom": bottom, "stamp": stamp}
        with suppress(OSError):  # the listener reports a window that has gone
            print(json.dumps(message), file=self._process.stdin, flush=True)

    def pressed_keys(self) -> list[str]:
        if self._process.poll():
            raise CameraError("The window was lost. Check that the display is still running.")
        return [self._keys.get() for _ in range(self._keys.qsize())]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._idle.wait(0.2)
        self._pixels = None
        self._cleanup.close()

    def _listen(self) -> None:
        assert self._process.stdout
        with self._process.stdout as events:
            for line in events:
                event, _, value = line.partition(" ")
                if event == "shown":
                    self._on_shown(float(value))
                    self._idle.set()
                elif event == "key":
                    self._keys.put(chr(int(value)))

    def _stop(self) -> None:
        self._process.kill()
        self._process.wait()
        assert self._process.stdin
        with suppress(OSError):
            self._process.stdin.close()


def _no_window(reason: str) -> CameraError:
    return CameraError(
        f"Cannot open a window: {reason}. Run this on a desktop, with opencv-python (not its headless build), "
        "or use --no-window with --virtual or --record."
    )
