import io
import socket

import numpy as np
from PIL import Image
from websockets.sync.client import connect

from tests.commands import wait_for


def encoded(bgr, kind="PNG", **options):
    Image.fromarray(bgr[..., ::-1]).save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def decoded(data):
    return np.asarray(Image.open(io.BytesIO(data)).convert("RGB"))[..., ::-1]


def distance(first, second):
    return np.abs(first.astype(int) - second).mean()


def upload(client, data, name="photo.png"):
    return client.post("/uploads", files={"file": (name, data)}).raise_for_status().json()


def finished(client, job):
    path = f"/jobs/{job.raise_for_status().json()['id']}"
    wait_for(lambda: client.get(path).json()["state"] in ("done", "failed"))
    return path, client.get(path).json()


def socket_to(client, path, **options):
    return connect(client.server.url.replace("http", "ws") + path, proxy=None, **options)


def begun_upload(client, length, path="/paint"):
    """A connection that has announced a form of this length, and sent the start of it."""
    connection = socket.create_connection((client.base_url.host, client.base_url.port), 30)
    head = f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {length}\r\n"
    part = '--b\r\nContent-Disposition: form-data; name="image"; filename="a.png"\r\n\r\n'
    connection.sendall(f"{head}Content-Type: multipart/form-data; boundary=b\r\n\r\n{part}".encode())
    return connection
