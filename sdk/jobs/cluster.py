"""Running a folder job on a Ray cluster whose nodes all see the two folders."""

import logging
import os
import socket
from collections import Counter, deque
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any
from unittest.mock import patch
from urllib.parse import urlsplit

from runtime.errors import DeviceError, ImpastoError, OutputError, SettingError, needs_extra, notice
from sdk.jobs.ledger import LEDGER_NAME
from sdk.jobs.tasks import Task, paint_task_remotely
from sdk.stylizer import Stylizer

_TRIES = 3  # a file that has killed this many workers is taken to be the cause
_MOST_THREADS = 4  # beyond this, more workers paint faster than more threads


class Worker:
    """One engine, in a process of Ray's."""

    def __init__(self, make_stylizer: Callable[[], Stylizer], output_folder: Path) -> None:
        self._make_stylizer, self._output_folder = make_stylizer, output_folder
        self._stylizer: Stylizer | None = None

    def paint(self, task: Task) -> tuple[str | None, list[str]]:
        # Not in the constructor, whose errors Ray would report as a death.
        if self._stylizer is None:
            if not (self._output_folder / LEDGER_NAME).exists():
                raise OutputError(f"A Ray node cannot see {self._output_folder}. Use folders that all nodes share.")
            self._stylizer = self._make_stylizer()
        return paint_task_remotely(self._stylizer, task)


def paint_on_cluster(
    stylizer: Stylizer, tasks: list[Task], output_folder: Path, address: str, device: str
) -> Generator[tuple[Task, str | None]]:
    """Paint with a copy of `stylizer` on each GPU, or on shares of the CPUs. Yields each task with why it failed."""
    with connected(address) as ray:
        count, resources = plan_workers([node["Resources"] for node in ray.nodes() if node["Alive"]], device)
        settings = {name: getattr(stylizer, name) for name in ("style", "strength", "stroke", "keep_color", "alpha")}
        where: dict[str, Any] = {"device": device}
        if not resources.get("num_gpus"):
            where = {"device": "cpu", "threads": resources["num_cpus"]}
        recipe = ray.put(partial(Stylizer, stylizer.engine, **settings, **where))
        hire = partial(ray.remote(**resources)(Worker).remote, recipe, output_folder.absolute())
        yield from _share_out(ray, hire, min(count, len(tasks)), tasks)


def plan_workers(nodes: list[dict[str, float]], device: str) -> tuple[int, dict[str, int]]:
    """How many workers nodes with these resources hold, and what each one takes."""
    if device not in ("auto", "cpu", "cuda"):
        raise SettingError(f"On Ray the device is auto, cpu or cuda, not {device!r}: Ray hands out the GPUs.")
    gpus = sum(int(node.get("GPU", 0)) for node in nodes)
    if gpus and device != "cpu":
        return gpus, {"num_gpus": 1, "num_cpus": 0}
    cpus = [int(node["CPU"]) for node in nodes if node.get("CPU", 0) >= 1]
    if device == "cuda" or not cpus:
        raise DeviceError(f"The Ray cluster has no {'GPU' if cpus else 'CPU'} to paint on. Add a node that has one.")
    threads = max(1, min(_MOST_THREADS, min(cpus) // 2))
    return sum(count // threads for count in cpus), {"num_cpus": threads}


@contextmanager
def connected(address: str) -> Iterator[ModuleType]:
    """Yield Ray, connected. "local" starts a cluster that only this machine can reach. An open connection is used."""
    private = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}  # the second binds loopback
    with patch.dict(os.environ, private if address == "local" else {}):
        with needs_extra("ray", "Painting on a Ray cluster"):
            import ray
        if ray.is_initialized():
            yield ray
            return
        try:
            _check_reachable(address)
            with ExitStack() as patches:
                if address == "local":
                    # Even with the dashboard and usage statistics off, their server would probe cloud metadata hosts.
                    patches.enter_context(patch("ray._private.node.Node.start_api_server"))
                    # Ray read the loopback setting when it was imported, which may have been earlier.
                    patches.enter_context(patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False))
                ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
        except (OSError, ValueError, RuntimeError) as error:
            raise SettingError(f"Cannot use Ray at {address} ({error}). Check it with `ray status`.") from error
        try:
            yield ray
        finally:
            ray.shutdown()


def _check_reachable(address: str) -> None:
    """Ray itself would keep trying for many minutes."""
    head = urlsplit(address if "://" in address else f"//{address}")
    if head.port:
        socket.create_connection((head.hostname, head.port), timeout=10).close()


def _share_out(
    ray: ModuleType, hire: Callable[[], Any], count: int, tasks: list[Task]
) -> Iterator[tuple[Task, str | None]]:
    """A worker gets a file only once it has started, and a dead one's file goes to whichever is free.

    So no file waits for a GPU that another job holds, or for a node that is gone. Ray ends a worker with its handle.
    """
    waiting, unfinished = deque(tasks), len(tasks)
    idle: list[Any] = []
    busy: dict[Any, tuple[Any, Task | None]] = {}  # no task: starting up
    deaths: Counter[Task | None] = Counter()
    while unfinished:
        while len(idle) + len(busy) < count:
            worker = hire()
            busy[worker.__ray_ready__.remote()] = worker, None
        while idle and waiting:
            worker, given = idle.pop(), waiting.popleft()
            anywhere = replace(given, source=given.source.absolute(), target=given.target.absolute())
            busy[worker.paint.remote(anywhere)] = worker, given
        (reference,), _ = ray.wait(list(busy))
        worker, task = busy.pop(reference)
        try:
            outcome = ray.get(reference)
            idle.append(worker)
        except ray.exceptions.RayError as error:
            if isinstance(cause := getattr(error, "cause", None), ImpastoError):
                raise cause from None
            deaths[task] += 1
            reason = str(error).strip().splitlines()[-1]
            if task is None and deaths[None] >= _TRIES * count:
                raise SettingError(f"Ray's workers cannot start ({reason}). Install Impasto on every node.") from error
            if task and deaths[task] < _TRIES:
                waiting.append(task)
                continue
            outcome = f"{task and task.source} stopped {_TRIES} Ray workers ({reason}). Check their free memory.", []
        if task:
            failure, notices = outcome
            for message in notices:
                notice(message)
            unfinished -= 1
            yield task, failure
