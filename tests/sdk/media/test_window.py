import re

import numpy as np
import pytest
from PIL import ImageGrab

from sdk.media.window import PreviewWindow
from tests.commands import wait_for

pytestmark = pytest.mark.usefixtures("_display")


def show_a_frame(red):
    def appears():
        window.show(np.full((240, 320, 3), (200, 0, red), np.uint8), [], [], 0)
        return ImageGrab.grab().getpixel((160, 120))[:3] == (red, 0, 200)

    with PreviewWindow("Impasto", lambda stamp: None) as window:
        wait_for(appears)


def test_qt_talks_to_xlib_through_the_systems_own_bridge(tmp_path, monkeypatch):
    """The bundled one loses events only now and then, so ask the loader which was called."""
    monkeypatch.setenv("LD_DEBUG", "bindings")
    monkeypatch.setenv("LD_DEBUG_OUTPUT", str(tmp_path / "loader"))
    show_a_frame(0)
    log = "".join(path.read_text() for path in tmp_path.glob("loader.*"))
    assert set(re.findall(r" to \S*/(\S+) .*`XSetEventQueueOwner'", log)) == {"libX11-xcb.so.1"}


@pytest.mark.slow
def test_every_start_shows_its_frames():
    for start in range(100):
        show_a_frame(start)
