"""Listening, and running the application on a thread of its own."""

import ipaddress
import secrets
import socket
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlencode

import python_multipart  # noqa: F401 - these two are loaded late, and a missing one should be named now
import uvicorn
import websockets  # noqa: F401
from platformdirs import user_data_path

from runtime.errors import Cancel, ImpastoError, SettingError
from sdk.server.app import make_app
from sdk.server.easel import Easel, Engines
from sdk.server.guard import Access
from sdk.server.limits import Limits
from sdk.server.storage import server_folder


@dataclass(frozen=True)
class RunningServer:
    url: str
    token: str | None
    is_exposed: bool
    thread: threading.Thread

    def link(self, path: str) -> str:
        return self.url + path + (f"?{urlencode({'token': self.token})}" if self.token else "")

    def wait(self, cancel: Cancel) -> None:
        while not cancel.is_set():
            self.thread.join(0.1)
            if not self.thread.is_alive():
                raise ImpastoError("The server has stopped, for the reason above. Start it again.")


@contextmanager
def serving(
    engines: Engines,
    host: str = "127.0.0.1",
    port: int = 0,
    *,
    token: str | None = None,
    names: Sequence[str] = (),
    paintings: Path | None = None,
    limits: Limits | None = None,
) -> Iterator[RunningServer]:
    """`names` are further ones to answer to."""
    limits, paintings = limits or Limits(), paintings or user_data_path("impasto") / "paintings"
    with ExitStack() as stack:
        listener = stack.enter_context(_listener(host, port))
        address, port = ipaddress.ip_address(listener.getsockname()[0]), listener.getsockname()[1]
        access = access_for(host, address.is_loopback, names, token)
        easel = stack.enter_context(closing(Easel(engines, limits)))
        config = uvicorn.Config(
            make_app(easel, access, stack.enter_context(server_folder()), paintings),
            ws="websockets-sansio",
            ws_max_size=limits.frame_bytes,
            ws_per_message_deflate=False,  # JPEG does not deflate
            limit_concurrency=4 * limits.requests,  # idle connections count here
            timeout_graceful_shutdown=2,
            log_level="error",
            proxy_headers=False,
            server_header=False,
        )
        server = uvicorn.Server(config)
        thread = threading.Thread(target=server.run, args=([listener],), name="impasto-server")
        thread.start()
        stack.callback(thread.join)
        stack.callback(setattr, server, "should_exit", True)
        shown = "127.0.0.1" if address.is_unspecified and address.version == 4 else f"[{host}]" if ":" in host else host
        yield RunningServer(f"http://{shown}:{port}", access.token, not address.is_loopback or bool(names), thread)


def access_for(host: str, is_loopback: bool, names: Sequence[str], token: str | None) -> Access:
    """Whatever other machines can reach, directly or through a proxy, has a token."""
    if token and not (token.isascii() and token.isprintable() and " " not in token):
        raise SettingError("A token must fit in a header. Use ASCII letters, digits and punctuation.")
    own = [] if is_loopback else [machine := socket.gethostname(), f"{machine.split('.')[0]}.local"]
    made = secrets.token_urlsafe(18) if names or not is_loopback else None
    return Access({name.lower() for name in ("localhost", host, *own, *names)}, token or made)


def _listener(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, TypeError) as error:
        cause = str(getattr(error, "strerror", error)).partition(" (while")[0]
        raise SettingError(
            f"Cannot listen on {host}, port {port}: {cause}. Choose another --port, or check --host."
        ) from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or a small answer would wait 40 ms
    return listener
