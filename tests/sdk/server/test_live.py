import json
import sys

import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus

from tests.commands import wait_for
from tests.painting import GREEN, RED, noise, photo, stylizer
from tests.sdk.server.helpers import decoded, distance, encoded, socket_to
from tests.segmenters import portrait

FRAME = encoded(photo())


def add(client, style):
    return client.post("/styles", files={"file": encoded(style)}).json()["name"]


def painted(socket, frame=FRAME):
    """The painted frame, and what was said before it."""
    socket.send(frame)
    said = {}
    while isinstance(message := socket.recv(30), str):
        said |= json.loads(message)
    return decoded(message), said


def test_each_socket_is_a_steady_stream_with_settings_of_its_own(client):
    red, green = add(client, RED), add(client, GREEN)
    frames = [photo() // 8 * 7 + noise(96, 128, seed) // 24 for seed in range(4)]
    with socket_to(client, f"/frames?style={red}") as first, socket_to(client, f"/frames?style={green}") as second:
        for socket, style in ((first, RED), (second, GREEN)):
            *_, last = (painted(socket, encoded(frame))[0] for frame in frames)
            *_, steady = stylizer(style).stream().map(frames)
            assert distance(last, decoded(encoded(steady, "JPEG", quality=88))) == 0
        first.send('{"strength": 0}')
        first.send('{"style": "/etc/hostname"}')
        frame, said = painted(first)
        assert distance(frame, photo()) < 8 and "No style has that name" in said["refused"]
        first.send(b"hello")
        assert "not an image" in json.loads(first.recv(30))["error"]
    assert client.get("/live").json()["style"] == "starry-night"


def test_a_hasty_client_gets_one_answer_a_frame_and_the_newest_painted(client):
    with socket_to(client, "/frames?strength=0", max_queue=None) as socket:
        for index in range(40):
            socket.send(encoded(photo() * 0 + 5 * index))
        answers = [socket.recv(30) for _ in range(40)]
    assert {answer for answer in answers if isinstance(answer, str)} <= {'{"skipped":true}'}
    assert abs(decoded(answers[-1]).mean() - 195) < 1


def test_a_script_switches_the_style_on_air_and_watchers_see_it(client):
    red, green = add(client, RED), add(client, GREEN)
    with socket_to(client, "/live/frames") as watcher:
        with socket_to(client, "/frames?live=true") as camera:
            client.patch("/live", json={"style": red, "strength": 0.9})
            frame, said = painted(camera)
            assert said["look"]["style"] == red and frame.mean((0, 1)).argmax() == 2
            assert distance(decoded(watcher.recv(30)), frame) == 0
            assert client.post(f"/live?style={green}").json()["strength"] == 0.9
            assert client.patch("/live", json={"style": "nobody"}).status_code == 400
            painted(camera)
            assert decoded(watcher.recv(30)).mean((0, 1)).argmax() == 1
            with socket_to(client, "/frames?live=true") as newer:
                painted(newer)
                with pytest.raises(ConnectionClosed, match="Another camera"):
                    painted(camera)
                watcher.recv(30)
        assert watcher.recv(30) == b""


def test_the_limits_on_streams(start):
    client = start(streams=1, frame_pixels=10_000)

    def status(path):
        try:
            with socket_to(client, path):
                return 101
        except InvalidStatus as refused:
            return refused.response.status_code

    assert status("/frames?strength=2") == 400
    assert status("/frames?camera=200x200") == 413
    with socket_to(client, "/frames") as socket:
        assert status("/frames") == 429
        socket.send(FRAME)
        assert "too large" in json.loads(socket.recv(30))["error"]
    wait_for(lambda: status("/frames") == 101)


@pytest.mark.parametrize("mask", ["", "&mask=background"])
def test_a_camera_is_resized_on_a_host_where_opencv_does_not_load(client, monkeypatch, mask):
    monkeypatch.setitem(sys.modules, "cv2", None)
    frame = portrait(322, 242)[0]
    with socket_to(client, f"/frames?camera=161x121&strength=0{mask}") as socket:
        socket.send(encoded(frame))
        answer = socket.recv(30)
    assert isinstance(answer, bytes), answer
    assert distance(decoded(answer), frame) < 4
