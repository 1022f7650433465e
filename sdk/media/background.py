"""Stages that run side by side, joined by bounded queues. A failure in one stops the others.

Use them in a `shielded` job: a KeyboardInterrupt at the wrong moment would leave a thread running.
"""

import contextvars
import queue
import threading
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from typing import Any, TypeVar

T = TypeVar("T")

# Enough to ride out a slow key frame; more would only hold memory.
QUEUE_DEPTH = 4
_END: Any = object()


class _Link:
    """A bounded queue between the caller and one worker thread. No wait on it outlasts the other side."""

    def __init__(self) -> None:
        self._queue: queue.Queue[Any] = queue.Queue(QUEUE_DEPTH)
        self.broken = threading.Event()

    def put(self, item: Any) -> bool:
        while not self.broken.is_set():
            with suppress(queue.Full):
                self._queue.put(item, timeout=0.05)
                return True
        return False

    def __iter__(self) -> Iterator[Any]:
        while not self.broken.is_set():
            try:
                item = self._queue.get(timeout=0.05)
            except queue.Empty:
                continue
            if item is _END:
                return
            yield item


@contextmanager
def _worker(work: Callable[[_Link], None]) -> Iterator[tuple[_Link, Future[None]]]:
    link = _Link()

    def guarded() -> None:
        try:
            work(link)
        except BaseException:
            link.broken.set()
            raise

    # Leaving the pool joins the thread, so that the caller never closes a file that is still in use.
    with ThreadPoolExecutor(1, thread_name_prefix="impasto-stage") as pool:
        try:
            yield link, pool.submit(contextvars.copy_context().run, guarded)
        finally:
            link.broken.set()


@contextmanager
def read_ahead(items: Generator[T]) -> Iterator[Iterator[T]]:
    """Yield the same items, produced on another thread. Its error is raised by the iterator."""

    def produce(link: _Link) -> None:
        with closing(items):
            if all(map(link.put, items)):
                link.put(_END)

    with _worker(produce) as (link, outcome):

        def receive() -> Iterator[T]:
            yield from link
            outcome.result()

        yield receive()


@contextmanager
def write_behind(write: Callable[[T], None]) -> Iterator[Callable[[T], None]]:
    """Yield a function that queues items for `write` on another thread. A normal exit waits for them all."""

    def consume(link: _Link) -> None:
        for item in link:
            write(item)

    with _worker(consume) as (link, outcome):

        def send(item: T) -> None:
            if not link.put(item):
                outcome.result()

        yield send
        link.put(_END)
        outcome.result()
