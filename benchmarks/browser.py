"""A page in Chromium, over its bare debugging protocol. Playwright would copy every frame that a WebSocket carries."""

import json
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import httpx2
from websockets.sync.client import ClientConnection, connect

from tests.commands import wait_for

_OFFLINE = ("--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")


class Page:
    def __init__(self, connection: ClientConnection) -> None:
        self._connection = connection

    def ask(self, method: str, **parameters: Any) -> Any:
        self._connection.send(json.dumps({"id": 1, "method": method, "params": parameters}))
        while "id" not in (answer := json.loads(self._connection.recv(60))):
            pass
        if "error" in answer or "exceptionDetails" in answer["result"]:
            raise RuntimeError(answer)
        return answer["result"]

    def value(self, script: str) -> Any:
        return self.ask("Runtime.evaluate", expression=script, awaitPromise=True, returnByValue=True)["result"].get(
            "value"
        )

    def of(self, selector: str, function: str) -> Any:
        """What a function gives for an element, once that is there."""
        found = f"document.querySelector({selector!r})"
        wait_for(lambda: self.value(f"Boolean({found})"))
        return self.value(f"({function})({found})")

    def choose_file(self, selector: str, path: str) -> None:
        field = self.ask("Runtime.evaluate", expression=f"document.querySelector({selector!r})")["result"]
        self.ask("DOM.setFileInputFiles", files=[str(Path(path).absolute())], objectId=field["objectId"])


@contextmanager
def open_page(url: str, *flags: str) -> Iterator[Page]:
    command = ["chromium", "--headless", "--no-sandbox", "--user-data-dir=profile", "--remote-debugging-port=0"]
    command += ["--window-size=1440,1000", "--disable-gpu", *_OFFLINE, *flags]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as browser:
        try:
            announced = Path("profile", "DevToolsActivePort")
            port = wait_for(lambda: announced.exists() and announced.read_text()).split()[0]
            tab = httpx2.put(f"http://127.0.0.1:{port}/json/new", trust_env=False, timeout=60).json()
            with connect(tab["webSocketDebuggerUrl"], proxy=None) as connection:
                (page := Page(connection)).ask("Page.navigate", url=url)
                yield page
        finally:
            browser.terminate()
    time.sleep(0.5)  # for its helpers to leave the profile
