"""A small cache, so that memory stays flat over changing sizes and styles."""

import threading
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

T = TypeVar("T")


class RecentCache(Generic[T]):
    """The few things that were used last. Threads may share it, and none waits while another makes a thing."""

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._kept: dict[Hashable, T] = {}
        self._lock = threading.Lock()

    def get(self, key: Hashable, make: Callable[[], T]) -> T:
        with self._lock:
            if key in self._kept:
                self._kept[key] = self._kept.pop(key)
                return self._kept[key]
            self._make_room()  # first, so that its memory is free for the new one
        made = make()
        with self._lock:
            self._make_room()
            return self._kept.setdefault(key, made)

    def clear(self) -> None:
        with self._lock:
            self._kept.clear()

    def _make_room(self) -> None:
        while len(self._kept) >= self._capacity:
            del self._kept[next(iter(self._kept))]
