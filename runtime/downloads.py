"""Weights that are not ours, fetched once from Hugging Face into Impasto's cache."""

import hashlib
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from runtime.errors import DownloadError, OutputError, gist, notice
from runtime.files import atomic_output, cache_folder


@dataclass(frozen=True)
class Download:
    """Stretches of one file in a repository, joined. A whole file is one stretch, from 0 to its size."""

    title: str  # for messages
    repository: str
    revision: str
    file: str
    stretches: tuple[tuple[int, int], ...]
    sha256: str
    cure: str  # how to do without a network, as a sentence

    @property
    def size(self) -> int:
        return sum(stop - start for start, stop in self.stretches)

    @property
    def path(self) -> Path:
        return cache_folder() / "downloads" / f"{self.repository.split('/')[-1]}-{self.sha256[:12]}"


def fetch(download: Download) -> bytes:
    """The contents, from the cache if they are there and whole."""
    with suppress(OSError):
        data = download.path.read_bytes()
        if hashlib.sha256(data).hexdigest() == download.sha256:
            return data
    from rich.console import Console
    from rich.progress import Progress

    source = f"{download.repository} on Hugging Face"
    notice(f"Downloading {download.title} ({download.size / 1e6:.2g} MB) from {source}, once, to {download.path}.")
    received, console = bytearray(), Console(file=sys.stderr)
    try:
        with Progress(console=console, transient=True, redirect_stdout=False, disable=not console.is_terminal) as bar:
            task = bar.add_task("Downloading", total=download.size)
            for piece in _pieces(download):
                received += piece
                bar.advance(task, len(piece))
                if len(received) > download.size:
                    break
        if hashlib.sha256(received).hexdigest() != download.sha256:
            raise ValueError("what came is not the file that was asked for")
    except Exception as error:  # the client's errors share no base class, and its library changes between releases
        status = getattr(getattr(error, "response", None), "status_code", None)
        cause = f"it answered {status}" if status else gist(error)
        raise DownloadError(
            f"Cannot download {download.title} from {source} ({cause}). Check the network. {download.cure}"
        ) from error
    try:
        with atomic_output(download.path) as partial:
            partial.write_bytes(received)
    except OutputError as error:
        notice(f"{error} The download will be repeated next time, unless IMPASTO_CACHE names another folder.")
    return bytes(received)


def _pieces(download: Download) -> Iterator[bytes]:
    # The bare client follows HF_ENDPOINT and HF_HUB_OFFLINE, but sends no token or telemetry, and writes nothing.
    from huggingface_hub import constants, get_session, hf_hub_url

    url = hf_hub_url(download.repository, download.file, revision=download.revision)
    for start, stop in download.stretches:
        headers = {"Range": f"bytes={start}-{stop - 1}", "Accept-Encoding": "identity"}
        with get_session().stream("GET", url, headers=headers, timeout=constants.HF_HUB_DOWNLOAD_TIMEOUT) as response:
            yield from response.raise_for_status().iter_bytes(1 << 16)
