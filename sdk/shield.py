"""Keeping a KeyboardInterrupt out of a job, without touching the program's signal handlers.

Python raises it between any two instructions of the main thread. Inside a job, that could close a file under a thread
that is still writing it. So the job runs on another thread, and the main one only waits and passes on its progress.
"""

import contextvars
import queue
import subprocess
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

from runtime.errors import Cancel, Progress, stop_if_cancelled

T = TypeVar("T")

# For Popen. A terminal sends Ctrl-C to a whole process group, and our helpers end when their parent does.
OUT_OF_CTRL_C: dict[str, Any] = {
    "start_new_session": True,
    "creationflags": getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
}
_PATIENCE_SECONDS = 3.0  # with a job or a callback that may be stuck


class _Stop:
    """No Event, whose lock an interrupt could leave taken."""

    def __init__(self, cancel: Cancel | None) -> None:
        self._cancel, self.asked = cancel, False

    def is_set(self) -> bool:
        return self.asked or (self._cancel is not None and self._cancel.is_set())


def shielded(job: Callable[[Progress, Cancel], T], progress: Progress | None, cancel: Cancel | None) -> T:
    """Run `job(progress, cancel)`. Ctrl-C, or an error from `progress`, cancels it, and is raised once it has ended."""
    stop, running = _Stop(cancel), threading.Lock()
    reports: queue.SimpleQueue[tuple[float, int] | None] = queue.SimpleQueue()
    heard: queue.SimpleQueue[None] = queue.SimpleQueue()
    results: list[Any] = []
    errors: list[BaseException] = []
    unheard = 0

    def report(done: float, total: int) -> None:
        nonlocal unheard
        if progress and not stop.asked:
            reports.put((done, total))
            unheard += 1
            # A single picture reports from inside its Stylizer's lock, for which the callback may be waiting.
            with suppress(queue.Empty):
                while unheard and not stop.asked:
                    heard.get(timeout=_PATIENCE_SECONDS * (unheard == 1) if total == 1 else None)
                    unheard -= 1
        stop_if_cancelled(stop)

    def run() -> None:
        with running:
            try:
                stop_if_cancelled(stop)
                results.append(job(report, stop))
            except BaseException as error:
                errors.append(error)
        reports.put(None)

    try:
        threading.Thread(target=contextvars.copy_context().run, args=(run,), name="impasto-job").start()
        while True:
            try:
                message = reports.get(timeout=0.1)  # on Windows, Ctrl-C cannot end a wait
            except queue.Empty:
                continue
            if message is None or progress is None:
                break
            progress(*message)
            heard.put(None)
    finally:
        stop.asked = True
        heard.put(None)
        _wait_for(running)
    if errors:
        raise errors.pop()
    return results.pop()


def _wait_for(running: "threading.Lock") -> None:
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while running.locked():
        try:
            time.sleep(0.005)
        except KeyboardInterrupt:
            if time.monotonic() > deadline:
                raise
