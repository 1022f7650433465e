import os
import sys
import threading
import time
from unittest.mock import Mock

import pytest

from runtime.errors import CameraError, Cancelled, InputError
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


def test_cancelling_ends_the_wait_for_a_camera_that_has_stalled(device):
    camera_gone, cancel = threading.Event(), threading.Event()
    device.read.side_effect = lambda: (not camera_gone.wait(), None)
    with Camera("/dev/null") as camera:
        cancel.set()
        with pytest.raises(Cancelled):
            camera.newest(cancel)
        camera_gone.set()


@pytest.mark.parametrize("system", ["darwin", "win32"])
@pytest.mark.filterwarnings("ignore:Waiting up to")
def test_a_device_opens_as_its_system_needs(device, monkeypatch, system):
    cv2, calls = import_opencv(), []
    monkeypatch.setattr(cv2, "VideoCapture", lambda *args: calls.append((threading.current_thread(), args)) or device)
    monkeypatch.setattr("sdk.media.camera.sys", Mock(platform=system))
    device.isOpened.return_value, device.open.side_effect = False, [False, True]  # until the user allows it
    device.read.return_value = True, card()
    with Camera(0, size=(640, 480)) as camera:
        assert camera.newest()
    ((thread, arguments),) = calls
    assert thread is threading.current_thread() and os.environ["OPENCV_VIDEOIO_MSMF_ENABLE_HW_TRANSFORMS"] == "0"
    if system == "darwin":
        assert device.open.call_count == 2
    else:
        assert arguments[2] == [cv2.CAP_PROP_FRAME_WIDTH, 640, cv2.CAP_PROP_FRAME_HEIGHT, 480] and not device.set.called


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
