"""What the window's keys do."""

import time
from typing import Any

import numpy as np

from runtime.errors import OutputError, StyleError
from runtime.styles.storage import preset_names
from sdk.media.window import CLOSED
from sdk.stylizer import Stylizer
from sdk.webcam.recorder import Recorder

_HELP = "N/P style   +/- strength   K keep colours   C compare   S snapshot   R record   H hide text   Q quit"
_MESSAGE_SECONDS = 3


class KeyActions:
    def __init__(self, stylizer: Stylizer, recorder: Recorder) -> None:
        self._stylizer, self._recorder = stylizer, recorder
        self._styles: list[tuple[str, Any]] = [("your style", stylizer.style)]
        self._styles += [(name, name) for name in preset_names()]
        self._chosen = 0
        self._message, self._message_time = "", 0.0
        self.comparing = False
        self.text_hidden = False
        self.quitting = False

    def press(self, key: str, painted: np.ndarray) -> None:
        try:
            self._act(key.lower(), painted)
        except (StyleError, OutputError) as error:  # no reason to end a call
            self._say(str(error))

    def status(self) -> str:
        parts = [self._styles[self._chosen][0], f"strength {self._stylizer.strength:.0%}"]
        parts += ["colours kept"] * self._stylizer.keep_color + ["RECORDING"] * bool(self._recorder.path)
        return "   ".join(parts)

    def footer(self) -> str:
        return self._message if time.monotonic() - self._message_time < _MESSAGE_SECONDS else _HELP

    def _act(self, key: str, painted: np.ndarray) -> None:
        stylizer = self._stylizer
        if key in ("n", " ", "p"):
            chosen = (self._chosen + (-1 if key == "p" else 1)) % len(self._styles)
            stylizer.set_style(self._styles[chosen][1])
            self._chosen = chosen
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

    def _say(self, message: str) -> None:
        self._message, self._message_time = message, time.monotonic()
