"""Keeping a picture to the paintings' colours, in their own proportions. The descent alone would dull them."""

import numpy as np

from sdk.studio.study import Lessons

_SAMPLE = 8192
_QUANTILES = np.concatenate([[0.002], np.linspace(0.01, 0.99, 20), [0.998]])


class Colors:
    def __init__(self, lessons: Lessons) -> None:
        self._random = np.random.default_rng(0)
        colors = [(lesson.paintings[1].bgr.reshape(-1, 3), round(share * _SAMPLE)) for lesson, share in lessons]
        self._wanted = np.vstack([self._random.choice(each, count) for each, count in colors]).T / 255

    def matched(self, picture: np.ndarray, amount: float) -> np.ndarray:
        """Each call matches the quantiles along another set of axes (Pitié et al., 2005)."""
        axes = np.linalg.qr(self._random.standard_normal((3, 3)))[0].astype(np.float32)
        along = axes @ picture.reshape(3, -1)
        ours, theirs = (np.quantile(x, _QUANTILES, axis=1).T for x in (along[:, ::13], axes @ self._wanted))
        moves = [np.interp(x, old, (new - old) * amount) for x, old, new in zip(along, ours, theirs, strict=True)]
        return (picture + (axes.T @ np.array(moves, np.float32)).reshape(picture.shape)).clip(0, 1)
