"""`impasto serve`."""

import os
import sys
import threading
from pathlib import Path
from typing import Annotated

from typer import Option

from runtime.command import cancel_on_signal
from runtime.errors import needs_extra, notice
from sdk.cli import options

_M_ARENA_MAX = -8


def serve(
    host: Annotated[str, Option(metavar="ADDRESS", help="Where to listen. Any other needs a token.")] = "127.0.0.1",
    port: Annotated[int, Option(metavar="NUMBER", min=0, max=65535, help="0 takes a free one.")] = 7860,
    token: Annotated[
        str | None,
        Option(metavar="TEXT", envvar="IMPASTO_TOKEN", help="What callers must know. Made for you if one is needed."),
    ] = None,
    allow_host: Annotated[
        list[str] | None, Option(metavar="NAME", help="Another name to answer to, such as a proxy's.")
    ] = None,
    open_page: Annotated[bool, Option("--open/--no-open", help="Open the page in a browser.")] = True,
    paintings: Annotated[Path | None, Option(metavar="FOLDER", help="Where added paintings are remembered.")] = None,
    engine: options.EngineName = None,
    studio: Annotated[str, Option(metavar="ENGINE", help="A studio.engine, for a machine with no network.")] = "studio",
    mask_model: Annotated[Path | None, Option(metavar="FILE", help="The ONNX network that finds people.")] = None,
    device: options.Device = "auto",
    backend: options.BackendName = "auto",
    threads: options.Threads = None,
) -> None:
    """Open a page to paint in, with an HTTP API and a view for OBS."""
    import ctypes
    import platform
    import webbrowser

    with needs_extra("serve", "impasto serve"):
        from sdk.server.running import serving
    from sdk.server.easel import Engines

    if platform.libc_ver()[0] == "glibc":  # with a heap for each thread, memory creeps for thousands of requests
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)
    engines = Engines(engine, studio, mask_model, device, backend, threads)
    with serving(engines, host, port, token=token, names=allow_host or (), paintings=paintings) as server:
        if server.is_exposed:
            notice("Other machines can connect, with the token. Nothing is encrypted: use a network that you trust.")
        with cancel_on_signal() as cancel:
            for title, path in (("Paint at", "/"), ("For OBS ", "/obs"), ("The API ", "/docs")):
                print(title, server.link(path), flush=True)
            print("Press Ctrl-C to stop.", file=sys.stderr)
            # With no display, a text browser would take the terminal.
            if open_page and (sys.platform != "linux" or {"DISPLAY", "WAYLAND_DISPLAY", "BROWSER"} & {*os.environ}):
                threading.Thread(target=webbrowser.open, args=(server.link("/"),), daemon=True).start()
            server.wait(cancel)
