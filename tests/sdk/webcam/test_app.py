import queue
import resource
import signal
import subprocess
import sys
import threading
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from types import SimpleNamespace
from unittest.mock import MagicMock

import numpy as np
import pytest
from PIL import Image, ImageGrab

import sdk
from sdk.media.camera import Camera
from sdk.media.video_formats import VIDEO_FORMATS
from sdk.media.video_reader import VideoReader
from sdk.media.video_writer import VideoWriter
from sdk.webcam import app
from sdk.webcam.keys import KeyActions
from sdk.webcam.recorder import Recorder
from tests.commands import IMPASTO, running, wait_for
from tests.media_files import STYLE, card, read_video, write_card, write_clip
from tests.painting import WatchedBackend
from tests.toy_engine import toy_engine, write_toy_engine

SIZE = (320, 240)


@pytest.fixture
def stylizer():
    return sdk.Stylizer(toy_engine(), style=STYLE, device="cpu", threads=1)


@pytest.fixture
def clip(tmp_path):
    return write_clip(tmp_path / "camera.mp4", 5, 15, SIZE, sound=None, draw=lambda index: card(*SIZE))


def xdotool(*words):
    return subprocess.run(["xdotool", *words], capture_output=True, text=True, timeout=60).stdout.split()


def strike(key):
    xdotool("mousemove", "100", "100", "windowfocus", xdotool("search", "--name", "^Impasto$")[0], "key", key)


@pytest.fixture
def press(monkeypatch):
    """Strikes keys, each once the last was handled: OpenCV keeps only one, and a busy machine would lose some."""
    handled, handle = queue.Queue(), KeyActions.press
    monkeypatch.setattr(KeyActions, "press", lambda *args: handled.put(handle(*args)))

    def press(*keys):
        for key in keys:
            strike(key)
            handled.get(timeout=60)

    return press


def greys_on_screen():
    """Whether the left and the right of the window show the card's grey; None while they are neither grey nor blue."""
    screen = ImageGrab.grab()
    colors = [screen.getpixel((x, 120))[:3] for x in (110, 210)]
    return [
        True if np.ptp(rgb) < 6 and 120 < rgb[0] < 136 else False if rgb[2] > rgb[0] + 60 else None for rgb in colors
    ]


@pytest.mark.usefixtures("_display")
def test_every_key_works_in_a_real_window_with_pyav_loaded_first(stylizer, clip, press, tmp_path, monkeypatch):
    assert "av" in sys.modules
    monkeypatch.setattr("sdk.webcam.keys.preset_names", lambda: [str(tmp_path / "red.png")])
    Image.fromarray(STYLE).save(tmp_path / "red.png")
    blue = stylizer.fingerprint
    with ThreadPoolExecutor(1) as pool:
        session = pool.submit(sdk.run_webcam, stylizer, clip, loop=True, adapt=False, save_to=tmp_path / "kept")
        try:
            wait_for(lambda: greys_on_screen() == [False, False])
            press("r", "c")
            wait_for(lambda: greys_on_screen() == [True, False])
            press("s", "c", "n")
            wait_for(lambda: stylizer.fingerprint != blue)
            press("p")
            wait_for(lambda: stylizer.fingerprint == blue)
            press(*["minus"] * 10)
            wait_for(lambda: greys_on_screen() == [True, True])
            assert np.asarray(ImageGrab.grab((70, 2, 200, 12)))[..., 1].min() < 60  # the text's dark strip
            press("h")
            wait_for(lambda: np.asarray(ImageGrab.grab((70, 2, 200, 12)))[..., 1].min() > 100)
            press("r", "plus", "k")
            wait_for(lambda: stylizer.strength == 0.1 and stylizer.keep_color)
        finally:
            press("q")
    snapshot, recording = session.result().saved
    for rgb in (np.asarray(Image.open(snapshot)), read_video(recording).frames[0]):
        assert rgb.shape == (240, 320, 3) and rgb[120, 110, 2] > int(rgb[120, 110, 0]) + 60  # painted, not split


@pytest.mark.usefixtures("_display")
def test_the_command_shows_painted_frames_until_escape(clip, tmp_path):
    Image.fromarray(STYLE[..., ::-1]).save(tmp_path / "blue.png")
    toy = ["--engine", write_toy_engine(tmp_path / "toy.engine"), "--style", tmp_path / "blue.png", "--threads", "1"]
    with running([*IMPASTO, "webcam", "--camera", clip, "--loop", *toy]) as process:
        wait_for(lambda: greys_on_screen() == [False, False])
        strike("Escape")
        report, errors = process.communicate(timeout=60)
    assert (process.returncode, errors) == (0, "") and "painted at" in report


@pytest.mark.skipif(sys.platform != "linux", reason="X11")
@pytest.mark.parametrize("display", ["", "unix/:4321"])
def test_no_display_is_explained(stylizer, clip, monkeypatch, display):
    monkeypatch.setenv("DISPLAY", display)
    monkeypatch.delenv("WAYLAND_DISPLAY", raising=False)
    with pytest.raises(sdk.CameraError, match=r"Cannot open a window: .*display"):
        sdk.run_webcam(stylizer, clip)


def test_a_virtual_camera_gets_full_size_frames_while_the_resolution_is_lowered(stylizer, tmp_path, monkeypatch):
    driver = MagicMock()
    monkeypatch.setitem(sys.modules, "pyvirtualcam", driver)
    monkeypatch.setattr("sdk.webcam.governor.Governor._load", lambda *args: 2)
    clip = write_clip(tmp_path / "a.mp4", 3, 30, (640, 360), sound=None)
    sent = []

    def send(bgr):
        sent.append(bgr.shape)
        if len(sent) == 14:
            raise KeyboardInterrupt

    driver.Camera.return_value.send = send
    report = sdk.run_webcam(stylizer, clip, window=False, virtual=True, loop=True, record=tmp_path / "b.mp4")
    assert sent == [(360, 640, 3)] * 14 and report.painting_size == (135, 240)
    assert len(read_video(tmp_path / "b.mp4").frames) == 13  # Ctrl-C keeps the recording


@pytest.mark.usefixtures("_ctrl_c")
def test_a_second_ctrl_c_while_a_recording_is_finished_does_not_cost_it(stylizer, clip, tmp_path, monkeypatch):
    def after_ctrl_c(method):
        main = threading.main_thread().ident
        return lambda *args: (signal.pthread_kill(main, signal.SIGINT), time.sleep(0.3), method(*args))

    monkeypatch.setattr("sdk.webcam.governor.Governor.observe", after_ctrl_c(lambda *args: None))
    monkeypatch.setattr(VideoWriter, "finish", after_ctrl_c(VideoWriter.finish))
    report = sdk.run_webcam(stylizer, clip, window=False, loop=True, record=tmp_path / "b.mp4")
    assert report.saved == [tmp_path / "b.mp4"] and len(read_video(tmp_path / "b.mp4").frames) == 1


def test_cancelling_finishes_the_recording(stylizer, clip, tmp_path):
    path = tmp_path / "b.mp4"
    with pytest.raises(sdk.Cancelled) as caught:
        cancel = SimpleNamespace(is_set=path.exists)
        sdk.run_webcam(stylizer, clip, window=False, loop=True, record=path, cancel=cancel)
    assert caught.value.report.saved == [path] and len(read_video(path).frames) == caught.value.report.frames


@pytest.mark.parametrize("suffix", VIDEO_FORMATS)
def test_a_recording_plays_as_it_stands_at_any_moment(tmp_path, suffix):
    recorder = Recorder(tmp_path, 30, None)
    recorder.start(tmp_path / f"a{suffix}")
    for index in range(50):  # a slow model's five frames a second
        recorder.add(card(), index / 5)
    wait_for(lambda: playable_seconds(tmp_path / f"a{suffix}") > 8.5, 10)
    recorder.stop()
    assert len(read_video(tmp_path / f"a{suffix}").frames) == 50


def playable_seconds(path):
    with suppress(sdk.InputError), warnings.catch_warnings(action="ignore"), closing(VideoReader(path)) as video:
        return max(frame.time for frame in video.frames())
    return 0


@pytest.mark.parametrize("end", ["SIGKILL", "SIGHUP", "a full disk"])
def test_the_commands_recording_survives(tmp_path, end):
    noise = np.random.default_rng(0).integers(0, 255, (15, 48, 64, 3), np.uint8)
    clip, path = write_clip(tmp_path / "a.mp4", 15, 15, sound=None, draw=noise.__getitem__), tmp_path / "out" / "b.mp4"
    toy = ["--engine", write_toy_engine(tmp_path / "toy.engine"), "--style", write_card(tmp_path / "style.png")]
    command = [*IMPASTO, "webcam", "--camera", clip, "--loop", "--no-window", "--record", path, "--threads", "1", *toy]

    def prepare():
        signal.signal(signal.SIGHUP, signal.SIG_DFL)
        if end == "a full disk":
            resource.setrlimit(resource.RLIMIT_FSIZE, (60_000, 60_000))

    with running(command, preexec_fn=prepare) as process:
        if end != "a full disk":
            wait_for(lambda: playable_seconds(path) > 1)
            process.send_signal(getattr(signal, end))
        _, errors = process.communicate(timeout=60)
    assert playable_seconds(path) > 1 and list(path.parent.iterdir()) == [path]
    assert process.returncode == {"SIGKILL": -9, "SIGHUP": 0, "a full disk": 1}[end]
    assert errors.endswith("until then is kept.\n") and errors.count("\n") == 1 if end == "a full disk" else not errors


def test_a_missing_virtual_camera_driver_names_the_cure(stylizer, clip, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyvirtualcam", MagicMock(Camera=MagicMock(side_effect=RuntimeError("no device"))))
    with pytest.raises(sdk.CameraError, match="v4l2loopback"):
        sdk.run_webcam(stylizer, clip, window=False, virtual=True)


def test_a_back_end_that_compiles_has_painted_before_the_camera_opens(clip, tmp_path, monkeypatch):
    backend, events_at_opening = WatchedBackend(), []
    backend.name = "compiling"
    monkeypatch.setattr(app, "Camera", lambda *a, **k: events_at_opening.extend(backend.events) or Camera(*a, **k))
    stylizer = sdk.Stylizer(toy_engine(), style=STYLE, backend=backend)
    sdk.run_webcam(stylizer, clip, size=SIZE, window=False, record=tmp_path / "out.mp4")
    assert {"frame", "blend_history"} <= set(events_at_opening)
