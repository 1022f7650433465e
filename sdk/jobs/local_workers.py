"""Workers on this machine. Ray would serve, but it has no public way to start without probing cloud hosts.

They are plain subprocesses, since multiprocessing would run the user's script again in each.
"""

import os
import pickle
import subprocess
import sys
from collections.abc import Generator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

from runtime.backends.cuda.driver import list_gpus
from runtime.errors import Cancel, DeviceError
from sdk.jobs.tasks import Task
from sdk.jobs.workers import Answer, Worker, plan_workers, share_out, worker_settings
from sdk.shield import OUT_OF_CTRL_C
from sdk.stylizer import Stylizer


def paint_on_local_workers(
    stylizer: Stylizer, tasks: list[Task], output_folder: Path, device: str, cancel: Cancel
) -> Generator[tuple[Task, str | None]]:
    gpus: list[str] = []
    with suppress(DeviceError):
        gpus = os.environ.get("CUDA_VISIBLE_DEVICES", ",".join(map(str, range(64)))).split(",")[: len(list_gpus())]
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    count, resources = plan_workers([{"CPU": cores, "GPU": len(gpus)}], device)
    worker = Worker(worker_settings(stylizer, device, resources), output_folder.absolute())
    on_gpus = "num_gpus" in resources
    yield from share_out(lambda place: _Subprocess(worker, gpus[place] if on_gpus else ""), count, tasks, cancel)


class _Subprocess:
    def __init__(self, worker: Worker, gpu: str) -> None:
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "CUDA_VISIBLE_DEVICES": gpu}
        pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self._process: Any = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__], env=environment, **pipes, **OUT_OF_CTRL_C
        )
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="impasto-worker")
        self._thread.submit(self._send, worker)

    def do(self, task: Task | None) -> Future[Answer]:
        return self._thread.submit(self._ask, task)

    def close(self) -> None:
        self._process.kill()
        self._thread.shutdown()
        with suppress(OSError), self._process:  # which closes its pipes
            pass

    def _send(self, message: object) -> None:
        pickle.dump(message, self._process.stdin)
        self._process.stdin.flush()

    def _ask(self, task: Task | None) -> Answer:
        self._send(task)
        return pickle.load(self._process.stdout)


def _serve() -> None:
    """This thread goes on listening, so that the worker ends with its parent even in the middle of a file."""
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # what a library prints must not pass for an answer
    worker: Worker = pickle.load(sys.stdin.buffer)

    def answer(task: Task | None) -> None:
        try:
            pickle.dump(worker.do(task), answers)
            answers.flush()
        except BaseException:
            os._exit(1)

    painting = ThreadPoolExecutor(1)
    with suppress(EOFError):
        while True:
            painting.submit(answer, pickle.load(sys.stdin.buffer))
    os._exit(0)


if __name__ == "__main__":
    _serve()
