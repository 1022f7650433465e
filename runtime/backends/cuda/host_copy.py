"""Copying large arrays on several cores. On one, moving a frame in and out can take longer than painting it."""

import os
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import numpy.typing as npt

BAND_BYTES = 1 << 20  # less is not worth waking a thread for
MOST_BANDS = min(4, os.cpu_count() or 1)


class HostCopier:
    def __init__(self) -> None:
        self._helpers = ThreadPoolExecutor(MOST_BANDS, "impasto-copy")

    def copy(self, target: npt.NDArray[Any], source: npt.ArrayLike) -> None:
        """Like `np.copyto`."""
        count = min(target.nbytes // BAND_BYTES, MOST_BANDS)
        if count < 2:
            np.copyto(target, source)
            return
        whole = target.squeeze(), np.broadcast_to(source, target.shape).squeeze()
        first, *rest = zip(*(np.array_split(array, count) for array in whole), strict=True)
        try:
            pending = [self._helpers.submit(np.copyto, *band) for band in rest]
        except RuntimeError:  # once the main thread has ended, pools take no more work
            pending, first = [], whole
        np.copyto(*first)
        for band in pending:
            band.result()

    def close(self) -> None:
        self._helpers.shutdown(wait=False)
