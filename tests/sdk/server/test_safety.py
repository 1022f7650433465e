import io
import re
import signal
import socket
import subprocess
import sys
import zipfile

import httpx2
import numpy as np
import pytest
from websockets.exceptions import InvalidStatus

from sdk.server.app import PAGE
from sdk.server.running import access_for
from tests.commands import IMPASTO, running, wait_for
from tests.media_files import write_clip
from tests.painting import photo
from tests.sdk.server.helpers import begun_upload, encoded, socket_to, upload

PHOTO = encoded(photo())


def socket_status(client, path="/frames", **options):
    try:
        with socket_to(client, path, **options):
            return 101
    except InvalidStatus as refused:
        return refused.response.status_code


def test_other_sites_and_foreign_hosts_are_refused(client):
    own = client.server.url
    assert own.startswith("http://127.0.0.1:") and client.server.token is None
    for host in ("localhost", "LOCALHOST:1", "127.0.0.1:80", "[::1]:7860"):
        assert client.get("/health", headers={"host": host}).status_code == 200
    for host in (
        "site.test",
        "localhost.site.test",
        "127.0.0.1.site.test",
        "site.test@localhost",
        "192.0.2.1",
        "[",
        "",
    ):
        assert client.get("/health", headers={"host": host}).status_code == 403
    for origin in ("http://site.test", "null", "http://127.0.0.1:1", f"{own}.site.test"):
        assert client.post("/live?strength=0", headers={"origin": origin}).status_code == 403
        assert [socket_status(client, path, origin=origin) for path in ("/frames", "/live/frames")] == [403, 403]
    assert client.get("/live", headers={"origin": own}).json()["strength"] == 1
    assert socket_status(client, origin=own) == 101
    handshake = {"connection": "upgrade", "upgrade": "websocket", "sec-websocket-version": "13"}
    handshake |= {"sec-websocket-key": "A" * 22 + "==", "host": "site.test"}
    assert client.get("/frames", headers=handshake).status_code == 403
    for path, use, status in (("/", "document", 200), ("/obs", "iframe", 403), ("/styles", "document", 403)):
        assert client.get(path, headers={"sec-fetch-site": "cross-site", "sec-fetch-dest": use}).status_code == status


def test_what_others_can_reach_has_a_token(start):
    exposed = access_for("0.0.0.0", False, (), None)
    assert len(exposed.token) >= 24 and not exposed.accepts("")
    assert exposed.answers_to("192.0.2.1:7860") and not exposed.answers_to("site.test")
    client = start(names=["proxy.test"])
    token = client.server.token
    for path in ("/", "/health", "/page/setup", "/openapi.json", "/obs?token=wrong", "/?token=%C3%A9"):
        assert client.get(path).status_code == 401
    assert [socket_status(client, path) for path in ("/frames", f"/frames?token={token}")] == [401, 101]
    assert client.get("/health", headers={"authorization": f"Bearer {token}", "host": "proxy.test"}).status_code == 200
    assert client.get("/health").status_code == 401
    assert client.get(client.server.link("/")).status_code == 200
    assert client.get("/health").status_code == 200  # by the cookie


def test_no_request_or_upload_can_name_a_file_or_a_url(client, tmp_path):
    (secret := tmp_path / "secret.png").write_bytes(PHOTO)
    write_clip(clip := tmp_path / "secret.ts", 3)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/a.ts"
        for name in (str(secret), url, "-"):
            for field in ("style", "mask", "mask_model", "engine", "format", "image", "file"):
                for path, files in (("/paint", {"image": PHOTO}), ("/jobs", {"file": PHOTO})):
                    sent = {"unused": b""} if field in files else files
                    assert client.post(path, files=sent, data={field: name}).status_code == 400
            assert client.post("/jobs", data={"upload": name}).status_code == 404
            assert client.patch("/live", json={"mask": name}).status_code == 400
        for target in (clip, url):
            playlist = f"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{target}\n#EXT-X-ENDLIST\n"
            for file in (
                ("a.m3u8", playlist),
                ("a.mp4", playlist),
                ("a.txt", f"ffconcat version 1.0\nfile '{target}'"),
            ):
                assert client.post("/uploads", files={"file": (file[0], file[1].encode())}).status_code == 400
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()
    assert client.get("/page/%2e%2e/app.py").status_code == client.get("/styles/..%2Fsecret.png").status_code == 404


def test_what_is_too_large_is_refused(start, tmp_path, held):
    client = start(pixels=20_000, picture_bytes=200_000, uploads=1, paintings=1)
    large = encoded(np.zeros((150, 150, 3), np.uint8))
    write_clip(tmp_path / "large.mp4", 2, size=(160, 160))
    with zipfile.ZipFile(swollen := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("zeros", bytes(300_000))
    answers = [
        *(client.post("/paint", files={"image": PHOTO, field: large}) for field in ("image", "style", "mask")),
        *(client.post(path, files={"file": large}) for path in ("/uploads", "/jobs", "/styles")),
        client.post("/paint", files={"image": PHOTO}, data={"size": "9999x9999"}),
        client.post("/uploads", files={"file": (tmp_path / "large.mp4").read_bytes()}),
        client.post("/styles", files={"file": swollen.getvalue()}),
        client.patch("/live", content=iter([b" " * 9000] * 3)),  # which announces no length
    ]
    assert [answer.status_code for answer in answers] == [413] * len(answers)
    with begun_upload(client, 200_001) as connection:
        assert b" 413 " in connection.recv(99)
    assert held() == []
    for path in ("/uploads", "/styles"):
        assert [client.post(path, files={"file": encoded(photo(n, n))}).status_code for n in (40, 50)] == [201, 429]


def test_connections_are_limited_and_come_back_when_they_drop_or_stall(start):
    client = start(requests=1)
    with begun_upload(client, 9999):
        wait_for(lambda: client.get("/health").status_code == 429)
    wait_for(lambda: client.get("/health").status_code == 200)
    with begun_upload(start(stalled_seconds=0.1), 9999) as connection:
        assert b" 408 " in connection.recv(99)


def test_the_pages_load_nothing_from_elsewhere_and_openapi_has_the_form(client):
    for path in PAGE.glob("*.[hcj]*"):
        assert not re.search(r"https?://|innerHTML", path.read_text("utf-8")), path
    assert all("default-src 'self'" in client.get(path).headers["content-security-policy"] for path in ("/", "/docs"))
    api = client.get("/openapi.json").json()
    assert {"/paint", "/presets", "/health", "/jobs", "/live"} <= api["paths"].keys()
    assert "multipart/form-data" in api["paths"]["/paint"]["post"]["requestBody"]["content"]


def test_the_command_serves_connects_nowhere_and_tidies_up(tmp_path, monkeypatch):
    monkeypatch.setenv("IMPASTO_CACHE", str(cache := tmp_path / "cache"))
    (left := cache / "scratch-of-a-killed-server").mkdir(parents=True)
    (left / "server.lock").touch()
    watched = """import sys
sys.addaudithook(lambda event, what: event in ("socket.connect", "socket.sendto") and print(what, file=sys.stderr))
import sdk.cli; sdk.cli.main()"""
    with socket.create_server(("127.0.0.1", 0)) as collector:
        taken = collector.getsockname()[1]
        monkeypatch.setenv("FASTAPI_OTEL_AUTO_CONFIGURE", "true")
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", f"http://127.0.0.1:{taken}")
        options = ["--no-open", "--threads", "1", "--device", "cpu", "--paintings", tmp_path]
        with running([sys.executable, "-c", watched, "serve", "--port", "0", *options]) as server:
            with httpx2.Client(base_url=server.stdout.readline().split()[-1], trust_env=False, timeout=60) as client:
                upload(client, PHOTO)
            server.send_signal(signal.SIGTERM)
            assert (server.communicate(timeout=60)[1], server.returncode) == ("Press Ctrl-C to stop.\n", 0)
        assert list(cache.glob("scratch-*")) == []
        second = subprocess.run([*IMPASTO, "serve", "--port", str(taken)], capture_output=True, text=True)
    assert second.stderr.startswith("error: Cannot listen") and "--port" in second.stderr


def test_without_the_extra_the_command_names_it():
    script = "import sys; sys.modules['uvicorn'] = None; import sdk.cli; sdk.cli.main()"
    done = subprocess.run([sys.executable, "-c", script, "serve"], capture_output=True, text=True)
    assert done.stderr.startswith("error: impasto serve needs uvicorn") and '".[serve]"' in done.stderr
