"""Sharing a folder job among worker processes, on this machine or on a Ray cluster."""

import warnings
from collections import Counter, deque
from collections.abc import Callable, Generator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Protocol

from runtime.errors import (
    Cancel,
    DeviceError,
    ImpastoError,
    ImpastoWarning,
    OutputError,
    SettingError,
    gist,
    notice,
    stop_if_cancelled,
)
from sdk.jobs.ledger import LEDGER_NAME
from sdk.jobs.tasks import Task, paint_task
from sdk.stylizer import Stylizer

_TRIES = 3  # a file that has killed this many workers is taken to be the cause
_MOST_THREADS = 4  # beyond this, more workers paint faster than more threads


@dataclass
class Answer:
    failure: str | None = None  # of this file alone
    fatal: ImpastoError | None = None
    notices: list[str] = field(default_factory=list)  # which would be lost in a worker's log


class Worker:
    """One engine, in a process of its own."""

    def __init__(self, settings: dict[str, Any], output_folder: Path) -> None:
        self._settings, self._output_folder = settings, output_folder

    def do(self, task: Task | None) -> Answer:
        """Paint a file; without one, load the engine."""
        answer = Answer()
        with warnings.catch_warnings(record=True, action="always", category=ImpastoWarning) as caught:
            try:
                if task:
                    answer.failure = paint_task(self._stylizer, task)
                elif (self._output_folder / LEDGER_NAME).exists():
                    self._stylizer: Stylizer = Stylizer(**self._settings)
                else:
                    raise OutputError(f"A Ray node cannot see {self._output_folder}. Use folders that all nodes share.")
            except ImpastoError as error:
                answer.fatal = error
        answer.notices = [str(warning.message) for warning in caught if warning.category is ImpastoWarning]
        return answer


class WorkerHandle(Protocol):
    def do(self, task: Task | None) -> Future[Answer]:
        """The future holds an exception if the worker has died."""

    def close(self) -> None: ...


def plan_workers(nodes: list[dict[str, float]], device: str) -> tuple[int, dict[str, int]]:
    """How many workers nodes with these resources hold, and what each one takes."""
    if device not in ("auto", "cpu", "cuda"):
        raise SettingError(f"With workers the device is auto, cpu or cuda, not {device!r}: each is handed its GPU.")
    gpus = sum(int(node.get("GPU", 0)) for node in nodes)
    if gpus and device != "cpu":
        return gpus, {"num_gpus": 1, "num_cpus": 0}
    cpus = [int(node["CPU"]) for node in nodes if node.get("CPU", 0) >= 1]
    if device == "cuda" or not cpus:
        raise DeviceError(f"The workers have no {'GPU' if cpus else 'CPU'} to paint on. Add a node that has one.")
    threads = max(1, min(_MOST_THREADS, min(cpus) // 2))
    return sum(count // threads for count in cpus), {"num_cpus": threads}


def worker_settings(stylizer: Stylizer, device: str, resources: dict[str, int]) -> dict[str, Any]:
    """The keywords that make a copy of `stylizer` on such resources."""
    where = {"device": device} if resources.get("num_gpus") else {"device": "cpu", "threads": resources["num_cpus"]}
    return {"engine": stylizer.engine, "backend": stylizer._asked_backend, **stylizer.settings, **where}


def share_out(
    hire: Callable[[int], WorkerHandle], count: int, tasks: list[Task], cancel: Cancel
) -> Generator[tuple[Task, str | None]]:
    """Yield each task with why it failed. `hire` is told which of the `count` places to fill.

    A worker gets a file only once it has started, and a dead one's file goes to whichever is free. So no file waits for
    a GPU that another job holds, or for a node that is gone.
    """
    waiting, unfinished, count = deque(tasks), len(tasks), min(count, len(tasks))
    workers: dict[int, WorkerHandle] = {}
    busy: dict[Future[Answer], tuple[int, Task | None]] = {}  # no task: starting up
    deaths: Counter[Task | None] = Counter()
    with ExitStack() as stack:
        while unfinished:
            for place in set(range(count)) - {place for place, _ in busy.values()}:
                if place not in workers:
                    workers[place] = hire(place)
                    stack.callback(workers[place].close)
                    busy[workers[place].do(None)] = place, None
                elif waiting:
                    given = waiting.popleft()
                    paths: dict[str, Any] = {name: getattr(given, name).absolute() for name in Task.PATHS}
                    busy[workers[place].do(replace(given, **paths))] = place, given
            stop_if_cancelled(cancel)
            for future in wait(busy, 0.1, FIRST_COMPLETED).done:
                place, task = busy.pop(future)
                if death := future.exception():
                    del workers[place]
                    deaths[task] += 1
                    if task is None and deaths[None] >= _TRIES * count:
                        raise SettingError(f"The workers cannot start ({gist(death)}). Install Impasto on every node.")
                    if task and deaths[task] < _TRIES:
                        waiting.append(task)
                        continue
                    answer = Answer(f"{task and task.source} stopped {_TRIES} workers. Check their free memory.")
                else:
                    answer = future.result()
                for message in answer.notices:
                    notice(message)
                if answer.fatal:
                    raise answer.fatal
                if task:
                    unfinished -= 1
                    yield task, answer.failure
