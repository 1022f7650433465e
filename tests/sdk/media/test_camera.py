import signal
import sys
import threading
import time
from unittest.mock import Mock

import pytest

from runtime.errors import CameraError, InputError
from runtime.interrupts import held_interrupts
from sdk.media.camera import Camera, import_opencv
from tests.commands import wait_for
from tests.media_files import card, number_of, write_clip


@pytest.fixture
def device(monkeypatch):
    """Stands in for the capture device behind /dev/null."""
    capture = Mock(get=lambda name: 30.0)
    monkeypatch.setattr(import_opencv(), "VideoCapture", lambda *args: capture)
    return capture


def test_a_slow_reader_gets_the_newest_frame_of_a_file_played_at_its_own_rate(tmp_path):
    path, started = write_clip(tmp_path / "a.mp4", 12), time.perf_counter()
    with Camera(path) as camera:
        wait_for(lambda: camera._ended)
        shot = camera.newest()
        assert number_of(shot.bgr) == 11 and shot.taken - started >= 11 / 24
        assert camera.rate == 24 and camera.newest() is None


@pytest.mark.skipif(sys.platform != "linux", reason="looks in /dev")
@pytest.mark.parametrize(
    ("source", "error", "cause"), [(97, CameraError, "no camera at /dev/video97"), ("no.mp4", InputError, "not exist")]
)
def test_a_missing_source_is_named(source, error, cause):
    with pytest.raises(error, match=cause), Camera(source) as camera:
        camera.newest()


def test_a_busy_camera_is_explained(device):
    device.read.return_value = False, None
    with pytest.raises(CameraError, match="Close other programs"), Camera("/dev/null") as camera:
        camera.newest()


@pytest.mark.usefixtures("_ctrl_c")
def test_ctrl_c_ends_the_wait_for_a_camera_that_has_stalled(device):
    camera_gone = threading.Event()
    device.read.side_effect = lambda: (not camera_gone.wait(), None)
    with held_interrupts(), Camera("/dev/null") as camera:
        signal.raise_signal(signal.SIGINT)
        with pytest.raises(KeyboardInterrupt):
            camera.newest()
        camera_gone.set()


def test_an_unplugged_camera_is_explained_and_released(device):
    device.read.side_effect = [(True, card()), (False, None)]
    with Camera("/dev/null") as camera:
        assert camera.newest().bgr.shape == (48, 64, 3)
        with pytest.raises(CameraError, match="unplugged"):
            camera.newest()
    device.release.assert_called_once()


def test_a_streams_password_is_never_shown(device):
    device.read.return_value = False, None
    with pytest.raises(CameraError) as caught, Camera("rtsp://me:secret@127.0.0.1:1/live?token=secret") as camera:
        camera.newest()
    assert "rtsp://127.0.0.1:1" in str(caught.value) and "secret" not in str(caught.value)
