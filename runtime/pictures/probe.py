"""A drawn picture for checks and timings."""

import numpy as np
import numpy.typing as npt


def probe_picture(height: int, width: int, seed: int = 0) -> npt.NDArray[np.uint8]:
    """A picture with some of everything: smooth colour, hard edges and grain."""
    random = np.random.default_rng(seed)
    rows, columns = np.ogrid[:height, :width]
    rates = random.uniform(0.01, 0.09, (2, 3))
    waves = np.sin(rows[..., None] * rates[0] + columns[..., None] * rates[1])
    squares = ((rows // 23 + columns // 37) % 2)[..., None] * 50
    return (85 + 70 * waves + squares + random.integers(0, 30, (height, width, 1))).astype(np.uint8)
