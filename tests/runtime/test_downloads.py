import hashlib
import os
import subprocess
import sys
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer

import huggingface_hub
import pytest

from runtime.downloads import Download, fetch
from runtime.errors import DownloadError, ImpastoWarning

FILE = bytes(range(251)) * 1000
WANTED = FILE[10:100_000] + FILE[200_000:200_050]
PARTS = Download(
    "the parts", "a/b", "main", "c", ((10, 100_000), (200_000, 200_050)), hashlib.sha256(WANTED).hexdigest(), "Copy it."
)
pytestmark = pytest.mark.filterwarnings("ignore:Downloading")


@pytest.fixture
def hub(monkeypatch, tmp_path):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.requests.append(dict(self.headers))
            start, last = map(int, self.headers["Range"].removeprefix("bytes=").split("-"))
            self.send_response(server.status)
            self.end_headers()
            self.wfile.write(FILE[start : last + 1] if server.status == 206 else FILE)

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.status, server.url = [], 206, f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setattr(huggingface_hub, "hf_hub_url", lambda *_, **__: server.url)
        monkeypatch.setenv("IMPASTO_CACHE", str(tmp_path / "cache"))
        yield server
        server.shutdown()


def test_it_downloads_once_with_a_notice_and_again_if_the_copy_is_damaged(hub):
    with pytest.warns(ImpastoWarning, match="Downloading the parts"):
        assert fetch(PARTS) == WANTED
    assert (fetch(PARTS), len(hub.requests)) == (WANTED, 2)
    PARTS.path.write_bytes(WANTED[:-1])
    assert (fetch(PARTS), PARTS.path.read_bytes(), len(hub.requests)) == (WANTED, WANTED, 4)


@pytest.mark.parametrize(("status", "download"), [(404, PARTS), (200, PARTS), (206, replace(PARTS, sha256="0" * 64))])
def test_a_wrong_answer_names_the_cure_and_is_not_kept(hub, status, download):
    hub.status = status
    with pytest.raises(DownloadError, match=r"Cannot download the parts from a/b.*Copy it\."):
        fetch(download)
    assert not download.path.exists()


def test_a_cache_that_cannot_be_written_is_only_a_notice(hub, tmp_path):
    (tmp_path / "cache").touch()
    with pytest.warns(ImpastoWarning, match="repeated next time"):
        assert fetch(PARTS) == WANTED


def test_it_sends_no_token_and_writes_only_to_the_cache(hub, tmp_path):
    bare = {"HOME": str(tmp_path), "IMPASTO_CACHE": os.environ["IMPASTO_CACHE"], "HF_ENDPOINT": hub.url}
    bare |= {"HF_TOKEN": "made-up", "PYTHONPATH": os.pathsep.join(sys.path)}
    subprocess.run([sys.executable, "-c", f"from runtime.downloads import *; fetch({PARTS!r})"], check=True, env=bare)
    assert [path for path in tmp_path.rglob("*") if path.is_file()] == [PARTS.path]
    assert len(hub.requests) == 2
    assert "made-up" not in str(hub.requests)
