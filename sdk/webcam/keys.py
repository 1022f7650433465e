"""What the window's keys do."""

import time
from typing import Any

import numpy as np

from runtime.errors import DownloadError, OutputError, StyleError
from runtime.styles.masks import PEOPLE_MASKS
from runtime.styles.storage import preset_names
from sdk.media.window import CLOSED
from sdk.style_lists import style_name
from sdk.stylizer import Stylizer
from sdk.webcam.recorder import Recorder

_HELP = (
    "N/P/1-9 style   +/- strength   [/] stroke   M person/background   K colours   C compare   S snapshot   "
    "R record   H hide   Q quit"
)
_STROKES = (0.5, 0.7, 1.0, 1.4, 2.0, 2.8, 4.0)
_MESSAGE_SECONDS = 3


class KeyActions:
    def __init__(self, stylizer: Stylizer, recorder: Recorder, styles: list[Any] | None = None) -> None:
        self._stylizer, self._recorder = stylizer, recorder
        self._styles = styles or [stylizer.style, *preset_names()]
        self._masks: list[Any] = [None, *PEOPLE_MASKS, *[stylizer.mask] * isinstance(stylizer.mask, np.ndarray)]
        self._chosen = 0
        self._message, self._message_time = "", 0.0
        self.comparing = False
        self.text_hidden = False
        self.quitting = False

    def press(self, key: str, painted: np.ndarray) -> None:
        try:
            self._act(key.lower(), painted)
        except (StyleError, OutputError, DownloadError) as error:  # no reason to end a call
            self._say(str(error))

    def status(self) -> str:
        stylizer, place = self._stylizer, f"{self._chosen + 1}/{len(self._styles)}"
        parts = [f"{place} {style_name(self._styles[self._chosen])}", f"strength {stylizer.strength:.0%}"]
        parts += [f"stroke {stylizer.stroke}".removesuffix(".0")]
        parts += [f"{stylizer.mask} only"] if isinstance(stylizer.mask, str) else []
        parts += ["colours kept"] * self._stylizer.keep_color + ["RECORDING"] * bool(self._recorder.path)
        return "   ".join(parts)

    def footer(self) -> str:
        return self._message if time.monotonic() - self._message_time < _MESSAGE_SECONDS else _HELP

    def _act(self, key: str, painted: np.ndarray) -> None:
        stylizer = self._stylizer
        if key in ("n", " ", "p"):
            self._choose((self._chosen + (-1 if key == "p" else 1)) % len(self._styles))
        elif key.isdecimal() and (int(key) - 1) % 10 < len(self._styles):
            self._choose((int(key) - 1) % 10)
        elif key in ("[", "]"):
            now = 0 if stylizer.stroke == "native" else stylizer.stroke
            further = [step for step in _STROKES if (step > now if key == "]" else step < now)]
            stylizer.stroke = min(further, key=lambda step: abs(step - now), default=stylizer.stroke)
        elif key == "m":
            now = 3 if isinstance(stylizer.mask, np.ndarray) else self._masks[:3].index(stylizer.mask)
            stylizer.mask = self._masks[(now + 1) % len(self._masks)]
        elif key in ("+", "=", "-"):
            stylizer.strength = min(1.0, max(0.0, round(stylizer.strength + (-0.1 if key == "-" else 0.1), 2)))
        elif key == "k":
            stylizer.keep_color = not stylizer.keep_color
        elif key == "c":
            self.comparing = not self.comparing
        elif key == "h":
            self.text_hidden = not self.text_hidden
        elif key == "s":
            self._say(f"Saved {self._recorder.snapshot(painted)}")
        elif key == "r" and (path := self._recorder.path):
            self._recorder.stop()
            self._say(f"Saved {path}")
        elif key == "r":
            self._recorder.start()
        elif key in ("q", CLOSED):
            self.quitting = True

    def _choose(self, index: int) -> None:
        self._chosen = index  # even if it cannot be read, so that the next press gets past it
        self._stylizer.set_style(self._styles[index])

    def _say(self, message: str) -> None:
        self._message, self._message_time = message, time.monotonic()
