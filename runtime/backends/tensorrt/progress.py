"""A progress bar for TensorRT's builder."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskID, TextColumn, TimeElapsedColumn


@contextmanager
def progress_monitor(trt: Any, title: str) -> Iterator[Any]:
    """A monitor that draws the build's phases on a terminal."""
    console = Console(stderr=True)
    columns = TextColumn("{task.description}", markup=False), BarColumn(), TimeElapsedColumn()
    bar = Progress(*columns, console=console, transient=True, disable=not console.is_terminal)
    phases: dict[str, TaskID] = {}

    class Monitor(trt.IProgressMonitor):
        def phase_start(self, phase_name: str, parent_phase: str | None, num_steps: int) -> None:
            phases[phase_name] = bar.add_task(phase_name if parent_phase else title, total=num_steps)

        def step_complete(self, phase_name: str, step: int) -> bool:
            if phase_name in phases:
                bar.update(phases[phase_name], completed=step + 1)
            return True

        def phase_finish(self, phase_name: str) -> None:
            if phase_name in phases:
                bar.remove_task(phases.pop(phase_name))

    with nullcontext() if bar.disable else bar:
        yield Monitor()
