"""What the server takes on, and how it says no."""

from dataclasses import dataclass

from fastapi.responses import JSONResponse
from pydantic import ValidationError

from runtime.errors import (
    DeviceError,
    DownloadError,
    EngineError,
    ImpastoError,
    OutOfMemoryError,
    TooLargeError,
)


@dataclass(frozen=True)
class Limits:
    pixels: int = 120_000_000
    frame_pixels: int = 4096 * 2304  # on a WebSocket
    picture_bytes: int = 250_000_000  # a request with pictures, and a saved style once it is unpacked
    video_bytes: int = 4_000_000_000  # a request to /uploads or /jobs
    frame_bytes: int = 16_000_000
    text_bytes: int = 16_000
    stored_bytes: int = 20_000_000_000  # uploads and results together, and likewise what is on its way in
    uploads: int = 100
    paintings: int = 200
    unfinished_jobs: int = 16
    jobs: int = 200
    requests: int = 128  # at once, WebSockets included
    streams: int = 32
    kept_seconds: float = 3600  # an upload or a result, after its last use
    stalled_seconds: float = 60


class BusyError(ImpastoError):
    """A limit on how much the server does or keeps at once has been reached."""


class NotFoundError(ImpastoError):
    """No upload, job or painting has this name."""


class NotReadyError(ImpastoError):
    """A job has no result yet."""


_STATUS: dict[type[Exception], int] = {
    NotFoundError: 404,
    NotReadyError: 409,
    TooLargeError: 413,
    BusyError: 429,
    EngineError: 500,
    DeviceError: 500,
    DownloadError: 503,
    OutOfMemoryError: 503,
}
_PLAINER = {
    "extra_forbidden": "there is no such field here",
    "string_pattern_mismatch": "give a width and a height, such as 1920x1080",  # only sizes have a pattern
}


def refusal(status: int, message: str) -> JSONResponse:
    headers = {429: {"Retry-After": "2"}, 401: {"WWW-Authenticate": "Bearer"}}.get(status)
    return JSONResponse({"detail": message.encode(errors="replace").decode()}, status, headers)


def status_of(error: Exception) -> int:
    """A style or a mask passes on its picture's error as a cause."""
    return _STATUS.get(type(error), 413 if isinstance(error.__cause__, TooLargeError) else 400)


def in_words(error: ValidationError) -> str:
    """The first fault of each field. Also for FastAPI's kind, whose places begin with the part of the request."""
    faults: dict[str, str] = {}
    for fault in error.errors():
        field = next((str(part) for part in fault["loc"] if part not in ("body", "query", "path")), "request")
        said = _PLAINER.get(fault["type"], fault["msg"])
        if "Expected UploadFile" in said:
            said = f"send the file itself, not its name. In curl, that is -F {field}=@FILE"
        faults.setdefault(field[:40], said.removeprefix("Value error, ").rstrip("."))
    return " ".join(f"{field}: {said}." for field, said in faults.items()) + " See /docs."
