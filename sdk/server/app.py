"""The application: its routes, its page, and tidying up."""

import asyncio
import mimetypes
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import cache
from pathlib import Path
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles
from pydantic import BaseModel

from runtime.engine.shipped import STUDIO
from runtime.errors import ImpastoError
from runtime.pictures.pixels import Picture
from runtime.vgg_layers import VGG
from sdk import __version__
from sdk.landscape import draw_landscape
from sdk.masks.segmenter import SELFIE_SEGMENTER
from sdk.media.picture_writer import picture_bytes
from sdk.server.easel import Easel
from sdk.server.guard import PAGES, Access, Guard
from sdk.server.jobs import Jobs, job_routes
from sdk.server.limits import Limits, in_words, refusal, status_of
from sdk.server.live import live_routes
from sdk.server.pictures import picture_routes
from sdk.server.storage import Shelf
from sdk.server.styles import Styles, style_routes
from sdk.server.uploads import Frames, Upload

PAGE = Path(__file__).with_name("page")
_DESCRIPTION = """Repaint photos, video and a live camera in the style of any picture.

If the server has a token, send it as `Authorization: Bearer TOKEN`, or as `?token=TOKEN`.

The WebSocket `/frames` paints the consecutive frames of a camera, steadily. Its query takes the fields of `/live`. \
Send a frame as a binary message, in any picture format, or changed settings as JSON text. Each frame gets one answer: \
a JPEG, `{"skipped": true}` if a newer frame came before its turn, or `{"error": "..."}`. With `live=true` it follows \
`/live`, and is relayed to the WebSocket `/live/frames`, which the view for OBS shows."""


class Refusal(BaseModel):
    detail: str


class Health(BaseModel):
    status: str = "ok"
    version: str = __version__
    model: str
    device: str
    backend: str
    limits: Limits


def make_app(easel: Easel, access: Access, folder: Path, paintings: Path) -> FastAPI:
    """`folder` is for temporary files."""
    limits, styles, frames = easel.limits, Styles(easel, paintings), Frames()
    uploads = Shelf(Upload, folder, limits.uploads, limits)
    jobs = Jobs(easel, styles, uploads, folder)

    def sweep() -> None:
        uploads.sweep()
        jobs.shelf.sweep()
        if not uploads.all():
            frames.clear()

    async def keep_sweeping() -> None:
        while True:
            await asyncio.sleep(limits.kept_seconds / 60)
            await asyncio.to_thread(sweep)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        sweeper = asyncio.create_task(keep_sweeping())
        yield
        sweeper.cancel()
        jobs.close()

    app = FastAPI(
        title="Impasto",
        version=__version__,
        description=_DESCRIPTION,
        lifespan=lifespan,
        docs_url=None,  # FastAPI's own pages come from a CDN
        redoc_url=None,
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
        form_limits={"max_files": 3, "max_fields": 32, "max_part_size": limits.text_bytes},
        responses={"4XX": {"model": Refusal, "description": "The cause and the cure."}},
    )
    app.add_middleware(Guard, access=access, limits=limits)
    app.exception_handler(ImpastoError)(_refuse)
    app.exception_handler(RequestValidationError)(_refuse)
    app.include_router(picture_routes(easel, styles, uploads, frames))
    app.include_router(style_routes(easel, styles))
    app.include_router(job_routes(easel, jobs))
    app.include_router(live_routes(easel, styles))

    @app.get("/health", tags=["Server"])
    async def health() -> Health:
        """That the server is up, what it paints with, and its limits."""
        stylizer = easel.quick
        return Health(
            model=stylizer.engine.manifest.model, device=stylizer.device, backend=stylizer.backend, limits=limits
        )

    _add_page(app, easel, access, styles)
    return app


async def _refuse(_: Request, error: Any) -> Response:
    return refusal(status_of(error), str(error) if isinstance(error, ImpastoError) else in_words(error))


def _add_page(app: FastAPI, easel: Easel, access: Access, styles: Styles) -> None:
    mimetypes.add_type("text/javascript", ".js")  # Windows' registry may say otherwise, and modules would not load

    async def page(request: Request) -> FileResponse:
        return FileResponse(PAGE / PAGES[request.scope["path"]])

    async def setup() -> dict[str, Any]:
        engines = easel.engines
        return {
            "style": styles.default,
            "token": access.token,
            "windows": sys.platform == "win32",
            "engine": engines.live,
            "studio": engines.studio,
            "mask_model": engines.mask_model,
            "people_download": 0 if engines.mask_model or SELFIE_SEGMENTER.path.exists() else SELFIE_SEGMENTER.size,
            "studio_download": 0 if engines.studio != STUDIO or VGG.path.exists() else VGG.size,
            "limits": easel.limits,
        }

    def lake() -> Response:
        return Response(_drawn_lake(), media_type="image/jpeg")

    for path, endpoint in {**dict.fromkeys(PAGES, page), "/page/setup": setup, "/page/samples/lake.jpg": lake}.items():
        app.add_api_route(path, endpoint, include_in_schema=False)  # type: ignore[arg-type]
    app.mount("/page", StaticFiles(directory=PAGE))


@cache
def _drawn_lake() -> bytes:
    return picture_bytes("lake.jpg", Picture(draw_landscape(800, 1200)))
