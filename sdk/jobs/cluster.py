"""Workers on a Ray cluster whose nodes all see the two folders."""

import logging
import socket
import sys
from collections.abc import Generator, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any
from urllib.parse import urlsplit

from runtime.errors import Cancel, SettingError, gist, needs_extra
from sdk.jobs.tasks import Task
from sdk.jobs.workers import Answer, Worker, plan_workers, share_out, worker_settings
from sdk.stylizer import Stylizer


def is_connected() -> bool:
    return "ray" in sys.modules and sys.modules["ray"].is_initialized()


def paint_on_cluster(
    stylizer: Stylizer, tasks: list[Task], output_folder: Path, address: str, device: str, cancel: Cancel
) -> Generator[tuple[Task, str | None]]:
    """Paint with a copy of `stylizer` on each GPU, or on shares of the CPUs."""
    with connected(address) as ray:
        count, resources = plan_workers([node["Resources"] for node in ray.nodes() if node["Alive"]], device)
        arguments = ray.put(worker_settings(stylizer, device, resources)), output_folder.absolute()
        actors = ray.remote(**resources)(Worker)
        yield from share_out(lambda place: _Actor(ray, actors.remote(*arguments)), count, tasks, cancel)


class _Actor:
    def __init__(self, ray: ModuleType, actor: Any) -> None:
        self._ray, self._actor = ray, actor

    def do(self, task: Task | None) -> Future[Answer]:
        self._answer = self._actor.do.remote(task)  # Ray drops an answer whose reference has gone
        return self._answer.future()

    def close(self) -> None:
        self._ray.kill(self._actor)


@contextmanager
def connected(address: str) -> Iterator[ModuleType]:
    """Yield Ray, connected. An open connection is used."""
    with needs_extra("ray", "Painting on a Ray cluster"):
        import ray
    if ray.is_initialized():
        yield ray
        return
    try:
        head = urlsplit(address if "://" in address else f"//{address}")
        if head.port:  # Ray itself would keep trying for many minutes
            socket.create_connection((head.hostname, head.port), timeout=10).close()
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
    except (OSError, ValueError, RuntimeError) as error:
        raise SettingError(f"Cannot use Ray at {address} ({gist(error)}). Check it with `ray status`.") from error
    try:
        yield ray
    finally:
        ray.shutdown()
