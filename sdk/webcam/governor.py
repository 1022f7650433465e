"""Choosing the painting resolution at which a live camera's rate can be held."""

import math
from statistics import median

from runtime.paint.sizes import Stroke, painting_size
from runtime.pictures.arrays import Size, scaled

# The steps down, as the heights of 16:9 pictures with as many pixels.
_STEPS = (1440, 1080, 900, 720, 630, 540, 450, 405, 360, 315, 270, 225, 180, 135)
# Below this size the picture suffers more than a few dropped frames would hurt, until the rate is that of film.
_FAIR_PIXELS = 480 * 270
_FAIR_RATE = 24
_WARM_UP = 2  # frames after a change, which pay for new buffers
_COMPILING = 0.6  # seconds after a change, in which a back end may still be compiling for the new size
_FRAMES_TO_LOWER, _FRAMES_TO_RAISE, _MOST_FRAMES_TO_RAISE = 9, 45, 1800


class Governor:
    """Steps down quickly when frames take too long, and back up slowly when there is clearly time to spare.

    A step shrinks the whole frame. Adding the camera's fine detail back would cost as much as the painting itself.
    """

    def __init__(self, size: Size, stroke: Stroke, rate: float, least_pixels: int = 0, compiles: bool = False) -> None:
        self.stroke, self._rate, self._compiling = stroke, rate, _COMPILING * compiles
        counts = [count for height in _STEPS if (count := height * height * 16 / 9) > 1.1 * least_pixels]
        counts += [least_pixels] * bool(least_pixels)
        smaller = [count for count in counts if count < 0.9 * math.prod(painting_size(size, stroke))]
        # A broad stroke may paint at less than any step already. The frame can still shrink to that.
        counts = smaller or [min(max(math.prod(painting_size(size, stroke)), least_pixels), math.prod(size))]
        self._sizes = list(dict.fromkeys([size, *(scaled(size, math.sqrt(n / math.prod(size))) for n in counts)]))
        self._index = 0
        self._seconds: list[float] = []
        self._frames_to_raise = _FRAMES_TO_RAISE
        self._just_raised = False
        self._excused = 0.0

    @property
    def frame_size(self) -> Size:
        """What to scale the camera's frame to before painting it."""
        return self._sizes[self._index]

    @property
    def painting_size(self) -> Size:
        return painting_size(self.frame_size, self.stroke)

    @property
    def lowered(self) -> bool:
        return self._index > 0

    def observe(self, seconds: float) -> None:
        """Take the time that the last frame cost."""
        self._excused -= seconds
        if self._excused > 0:
            return
        self._seconds.append(seconds)
        settled = self._seconds[_WARM_UP:]
        # A model that is far too slow need not prove it many times.
        if len(settled) >= _FRAMES_TO_LOWER or sum(settled) > 0.3:
            usual, index = median(settled[-_FRAMES_TO_LOWER:]), self._index
            while index + 1 < len(self._sizes) and self._load(usual, index) > 0.95:
                index += 1
            if index != self._index:
                if self._just_raised:  # in vain, so wait longer before trying again
                    self._frames_to_raise = min(4 * self._frames_to_raise, _MOST_FRAMES_TO_RAISE)
                self._index, self._seconds, self._just_raised = index, [], False
                self._excused = self._compiling
                return
        if len(settled) >= self._frames_to_raise:
            # Getting back to a fair size is worth a narrower margin.
            limit = 0.95 if self._pixels(self._index) < 0.9 * _FAIR_PIXELS else 0.85
            self._just_raised = self.lowered and self._load(median(settled), self._index - 1) < limit
            self._index -= self._just_raised
            self._seconds, self._excused = [], self._compiling * self._just_raised

    def _load(self, seconds: float, index: int) -> float:
        """The share of the time that a step would need, if a frame takes `seconds` at the present one."""
        rate = self._rate if self._pixels(index) > 1.1 * _FAIR_PIXELS else min(self._rate, _FAIR_RATE)
        return seconds * rate * self._pixels(index) / self._pixels(self._index)

    def _pixels(self, index: int) -> int:
        return math.prod(painting_size(self._sizes[index], self.stroke))
