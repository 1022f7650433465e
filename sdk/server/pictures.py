"""The routes that answer with a painted picture."""

import json
from collections.abc import Callable
from dataclasses import replace
from io import BytesIO
from typing import Annotated, Any

from fastapi import APIRouter, File, Form, Query, Request, Response, UploadFile

from runtime.errors import Cancel, InputError, stop_if_cancelled
from runtime.pictures.pixels import Picture
from runtime.pictures.reading import NotAPictureError, read_picture
from sdk.media.fitting import fitted
from sdk.media.opening import own_suffix
from sdk.media.picture_writer import PICTURE_FORMATS, picture_bytes
from sdk.server.easel import Easel
from sdk.server.fields import PaintForm, ViewQuery
from sdk.server.storage import Shelf, name_of
from sdk.server.styles import Styles
from sdk.server.uploads import Facts, Frames, Upload, box_within_limit, examine, preview_box

PREVIEW_QUALITY = 90
A_PICTURE: dict[str, Any] = {
    "response_class": Response,
    "responses": {200: {"description": "The picture.", "content": {"image/*": {}}}},
}


def media_type(suffix: str) -> str:
    if suffix in PICTURE_FORMATS:
        return f"image/{PICTURE_FORMATS[suffix].name.lower()}"
    return "video/" + {".mov": "quicktime", ".mkv": "x-matroska"}.get(suffix, suffix[1:])


def picture_routes(easel: Easel, styles: Styles, uploads: Shelf[Upload], frames: Frames) -> APIRouter:
    router = APIRouter(tags=["Pictures"])

    def painted(picture: Picture, asked: PaintForm | ViewQuery, suffix: str, cancel: Cancel) -> Response:
        stylizer = easel.stylizer_for(picture.bgr.size // 3)
        bgr = stylizer.run(picture.bgr, cancel=cancel, **styles.settings(asked))
        picture = replace(picture, bgr=bgr, tags=picture.tags if asked.metadata else {})
        quality = asked.quality or (PREVIEW_QUALITY if isinstance(asked, ViewQuery) and asked.preview else None)
        return Response(picture_bytes(f"painted{suffix}", picture, quality), media_type=media_type(suffix))

    async def with_notices(request: Request, work: Callable[[Cancel], Response], reword: Any = str) -> Response:
        response, notices = await easel.answer(request, work)
        if notices:
            response.headers["Impasto-Notices"] = json.dumps([*map(reword, notices[:8])])
        return response

    @router.post("/paint", **A_PICTURE)
    async def paint(request: Request, form: Annotated[PaintForm, Form(media_type="multipart/form-data")]) -> Response:
        """Paint one picture. Any notices are in the header Impasto-Notices, as a JSON list."""

        def work(cancel: Cancel) -> Response:
            file = BytesIO(data := form.image.file.read())
            file.name = name_of(form.image)
            try:
                picture = read_picture(file)
            except NotAPictureError as error:
                raise InputError(f"{error} For a video, use POST /jobs.") from None
            picture = fitted(picture, box_within_limit(form.size, *picture.bgr.shape[1::-1]))
            return painted(picture, form, f".{form.format}" if form.format else own_suffix(data) or ".png", cancel)

        return await with_notices(request, work)

    @router.post("/uploads", status_code=201)
    async def upload(request: Request, file: Annotated[UploadFile, File(description="A picture or a video.")]) -> Facts:
        """Keep a file, to paint it many times. It goes after an hour without use."""

        def work(cancel: Cancel) -> Upload:
            with uploads.adding(name_of(file), file.size or 0) as upload:
                upload.fill(file)
                upload.facts, picture = examine(upload, cancel)
                if picture:
                    frames.keep(upload, picture)
                stop_if_cancelled(cancel)  # nobody would learn its id
                return upload

        upload, notices = await easel.answer(request, work)
        return upload.facts.model_copy(update={"notices": [*map(upload.in_own_words, notices)]})

    @router.get("/uploads/{id}/paint", **A_PICTURE)
    async def paint_upload(request: Request, id: str, query: Annotated[ViewQuery, Query()]) -> Response:
        """Paint an uploaded picture, or one frame of an uploaded video. A strength of 0 gives the original."""
        upload = uploads.get(id)

        def work(cancel: Cancel) -> Response:
            box = box_within_limit(query.size, upload.facts.width, upload.facts.height)
            if query.preview:
                picture = frames.preview(upload, query.start, box or preview_box(upload.facts, query.stroke), cancel)
            else:
                picture = fitted(frames.whole(upload, query.start, cancel), box)
            return painted(picture, query, f".{query.format}", cancel)

        return await with_notices(request, work, upload.in_own_words)

    @router.delete("/uploads/{id}", status_code=204)
    def delete_upload(id: str) -> None:
        """Remove an upload. Jobs that were made from it go on."""
        uploads.remove(uploads.get(id))
        if not uploads.all():
            frames.clear()

    return router
