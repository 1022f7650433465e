"""A progress bar with the time left, on standard error."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_LOG_EVERY_SECONDS = 10


@contextmanager
def progress_bar(unit: str) -> Iterator[Callable[[float, int], None]]:
    """Yield a function to call with how many `unit` are done, of how many or 0. Nothing shows until its first call."""
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeRemainingColumn

    console = Console(stderr=True)
    columns = (BarColumn(), TextColumn("{task.description},"), TimeRemainingColumn(), TextColumn("left"))
    bar = Progress(*columns, console=console, transient=True, refresh_per_second=4, redirect_stdout=False)
    task_id = bar.add_task("", total=None)
    task, logged = bar.tasks[0], time.monotonic()

    def update(done: float, total: int) -> None:
        nonlocal logged
        speed = f", {task.speed:.1f} a second" if task.speed else ""
        # A lone picture reports the share of it that is painted.
        reached = f"{done:.0%} done" if total == 1 else f"{int(done)}/{total or '?'} {unit}{speed}"
        bar.update(task_id, completed=done, total=total or None, description=reached)
        if console.is_terminal:
            bar.start()
        elif time.monotonic() - logged > _LOG_EVERY_SECONDS:  # a log file gets a line now and then
            logged = time.monotonic()
            left = f", {task.time_remaining or 0:.0f} s left" * bool(total)
            print(reached + left, file=sys.stderr)

    try:
        yield update
    finally:
        if console.is_terminal:
            bar.stop()
