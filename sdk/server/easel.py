"""The server's Stylizers, and the threads on which requests paint."""

import asyncio
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import numpy as np
from starlette.requests import Request

from runtime.engine.shipped import STUDIO
from runtime.errors import Cancel, SettingError, collected_notices, memory_errors, stop_if_cancelled
from runtime.pictures.arrays import pixel_limit
from sdk.server.limits import Limits
from sdk.stylizer import Stylizer

T = TypeVar("T")
_QUICK_PIXELS = 4_000_000
_LULL = 0.05  # seconds after a request, in which the next move of a slider is likely


@dataclass(frozen=True)
class Engines:
    """As the command line chose them. No request can."""

    live: str | None = None
    studio: str = STUDIO
    mask_model: Path | None = None
    device: str = "auto"
    backend: str = "auto"
    threads: int | None = None

    def open(self, engine: str | None) -> Stylizer:
        return Stylizer(
            engine, device=self.device, backend=self.backend, threads=self.threads, mask_model=self.mask_model
        )


class Easel:
    """A Stylizer paints one frame at a time, so what takes long has one of its own."""

    def __init__(self, engines: Engines, limits: Limits) -> None:
        self.engines, self.limits = engines, limits
        self.quick, self.slow = engines.open(engines.live), engines.open(engines.live)
        self._studio = None if engines.studio == STUDIO else engines.open(engines.studio)
        if self.quick.engine.is_studio:
            raise SettingError("Studio is too slow for previews, and has a button of its own. Leave --engine out.")
        # Some decode and encode while one paints. A camera does not queue behind uploads.
        self._for_requests = ThreadPoolExecutor(4, "impasto-request")
        self._for_frames = ThreadPoolExecutor(2, "impasto-frame")
        self._in_hand, self._last_done = 0, 0.0
        # Once glibc has seen a large block freed, it reuses those of a picture's size. Until then it maps each afresh.
        np.empty(32_000_000, np.uint8)

    def stylizer_for(self, pixels: int) -> Stylizer:
        return self.quick if pixels <= _QUICK_PIXELS else self.slow

    def studio(self) -> Stylizer:
        """For the jobs' thread. Opening it may download its weights."""
        self._studio = self._studio or self.engines.open(self.engines.studio)
        return self._studio

    async def answer(self, request: Request, work: Callable[[Cancel], T]) -> tuple[T, list[str]]:
        """The result of `work` and its notices. It is cancelled if the caller hangs up."""

        async def watch() -> None:
            while (await request.receive())["type"] != "http.disconnect":
                pass
            cancel.set()

        def wanted() -> T:
            stop_if_cancelled(cancel)
            return work(cancel)

        cancel, watcher = threading.Event(), asyncio.create_task(watch())
        try:
            return await self._run(self._for_requests, self.limits.pixels, wanted)
        finally:
            watcher.cancel()
            cancel.set()

    async def for_frame(self, work: Callable[[], T]) -> tuple[T, list[str]]:
        return await self._run(self._for_frames, self.limits.frame_pixels, work)

    def give_way(self, seconds: float) -> None:
        """Hold a job up while somebody is waiting for a picture, but for no longer than this."""
        deadline = time.monotonic() + seconds
        while (now := time.monotonic()) < deadline and (self._in_hand or now < self._last_done + _LULL):
            time.sleep(0.01)

    def close(self) -> None:
        for pool in (self._for_requests, self._for_frames):
            pool.shutdown(cancel_futures=True)
        for stylizer in filter(None, (self.quick, self.slow, self._studio)):
            stylizer.close()

    async def _run(self, pool: ThreadPoolExecutor, pixels: int, work: Callable[[], T]) -> tuple[T, list[str]]:
        def within_limits() -> tuple[T, list[str]]:
            with pixel_limit(pixels), collected_notices() as notices, memory_errors("for this request"):
                return work(), notices

        self._in_hand += 1
        try:
            return await asyncio.get_running_loop().run_in_executor(pool, within_limits)
        finally:
            self._in_hand, self._last_done = self._in_hand - 1, time.monotonic()
