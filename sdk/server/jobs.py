"""Work that takes long: `studio` and video. Jobs run one at a time, and give way to requests."""

import logging
import os
import shutil
import threading
import time
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from fastapi import APIRouter, Form, Request, Response
from fastapi.responses import FileResponse
from pydantic import BaseModel

from runtime.errors import Cancel, ImpastoError, SettingError, collected_notices, stop_if_cancelled
from runtime.files import write_errors
from runtime.pictures.arrays import pixel_limit
from runtime.pictures.pixels import Picture
from sdk.jobs.files import stylize_file
from sdk.jobs.options import file_options
from sdk.media.opening import own_suffix
from sdk.media.picture_writer import picture_bytes
from sdk.server.easel import Easel
from sdk.server.fields import JobForm
from sdk.server.limits import NotReadyError
from sdk.server.pictures import A_PICTURE, PREVIEW_QUALITY, media_type
from sdk.server.storage import Kept, Shelf, name_of
from sdk.server.styles import Styles
from sdk.server.uploads import Upload, box_within_limit, examine

_PATIENCE, _LONGEST_PAUSE = 3, 2.0  # a job gives way for this many times as long as it has worked, up to these seconds


class JobState(BaseModel):
    id: str
    state: Literal["waiting", "painting", "done", "failed"] = "waiting"
    done: float = 0
    total: int = 0  # 0 while it is unknown
    previews: int = 0  # how often the preview has changed
    error: str | None = None
    notices: list[str] = []


@dataclass(eq=False)
class Job(Kept):
    suffix: str = ""
    preview: bytes | None = None
    future: Future[None] | None = None
    cancel: threading.Event = field(default_factory=threading.Event)

    def __post_init__(self) -> None:
        self.report = JobState(id=self.id)

    @property
    def is_busy(self) -> bool:
        return self.report.state in ("waiting", "painting")

    @property
    def result(self) -> Path:
        return self.folder / f"painted{self.suffix}"

    @property
    def painting(self) -> Path:
        """Studio keeps more of a painting than live does, so it reads the file for itself."""
        return self.folder / "painting"

    def in_own_words(self, message: str) -> str:
        return super().in_own_words(message.replace(str(self.result), self.result.name))

    def discard(self) -> None:
        self.cancel.set()
        if self.future and not self.future.cancel():
            self.future.add_done_callback(lambda _: Kept.discard(self))
        else:
            super().discard()


class Jobs:
    def __init__(self, easel: Easel, styles: Styles, uploads: Shelf[Upload], folder: Path) -> None:
        self._easel, self._styles, self._uploads = easel, styles, uploads
        self.shelf = Shelf(Job, folder, easel.limits.jobs, easel.limits)
        self._worker = ThreadPoolExecutor(1, "impasto-jobs")

    def add(self, form: JobForm, cancel: Cancel) -> Job:
        """What can be refused now is."""
        if (form.file is None) == (form.upload is None):
            raise SettingError("A job takes either a `file` or the id of an `upload`. Send one of them.")
        upload = self._uploads.get(form.upload or "") if form.file is None else None
        name, size = (name_of(form.file), form.file.size or 0) if form.file else (upload.name if upload else "", 0)
        with self.shelf.adding(name, size, self._easel.limits.unfinished_jobs) as job:
            if form.file:
                job.fill(form.file)
            elif upload:
                _share(upload, job)
            facts = upload.facts if upload else examine(job, cancel)[0]
            is_picture = facts.kind == "picture"
            in_studio = form.engine == "studio" if form.engine else is_picture
            if form.boldness is not None and not in_studio:
                raise SettingError("Only studio has a boldness. Leave it out, or add engine=studio.")
            usual = (own_suffix(job.source) or ".png") if is_picture else ".mp4"
            job.suffix = f".{form.format}" if form.format else usual
            box = box_within_limit(form.size, facts.width, facts.height)
            options = form.model_dump(include={"quality", "metadata", "codec", "fps", "start", "duration"})
            options["size"] = box and (box.width, box.height)
            options |= file_options(self._easel.quick, **options, settings=self._styles.settings(form)).settings
            options |= form.model_dump(include={"boldness"}, exclude_none=True)
            if in_studio and (painting := self._styles.as_sent(form.style)):
                with write_errors(job.name):
                    job.painting.write_bytes(painting)
            stop_if_cancelled(cancel)  # nobody would learn its id
            job.future = self._worker.submit(self._run, job, in_studio, options)
        return job

    def close(self) -> None:
        for job in self.shelf.all():
            self.shelf.remove(job)
        self._worker.shutdown()

    def _run(self, job: Job, in_studio: bool, options: dict[str, Any]) -> None:
        report, resumed = job.report, time.monotonic()

        def progress(done: float, total: int) -> None:
            nonlocal resumed
            report.done, report.total, report.notices = done, total, [*map(job.in_own_words, notices)]
            self._easel.give_way(min(_PATIENCE * (time.monotonic() - resumed), _LONGEST_PAUSE))
            resumed = time.monotonic()

        def preview(bgr: np.ndarray) -> None:
            job.preview = picture_bytes("preview.jpg", Picture(bgr), PREVIEW_QUALITY)
            report.previews += 1

        report.state = "painting"
        options |= {"progress": progress, "preview": preview, "cancel": job.cancel}
        with pixel_limit(self._easel.limits.pixels), collected_notices() as notices:
            try:
                stylizer = self._easel.studio() if in_studio else self._easel.slow
                if job.painting.exists():
                    options["style"] = job.painting.read_bytes()
                stylize_file(stylizer, job.source, job.result, **options)
            except ImpastoError as error:
                report.error = job.in_own_words(str(error))
            except Exception:
                logging.getLogger(__name__).exception("A job failed")
                report.error = "The job met a fault in Impasto. The server's terminal has the details."
        for given in (job.source, job.painting):
            with suppress(OSError):
                given.unlink()
        job.used, report.notices = time.monotonic(), [*map(job.in_own_words, notices)]
        report.state = "failed" if report.error else "done"


def _share(upload: Upload, job: Job) -> None:
    """So that either can go without the other."""
    with write_errors(job.name):
        try:
            os.link(upload.source, job.source)
        except OSError:
            shutil.copyfile(upload.source, job.source)


def job_routes(easel: Easel, jobs: Jobs) -> APIRouter:
    router = APIRouter(prefix="/jobs", tags=["Jobs"])

    @router.post("", status_code=202)
    async def start_job(request: Request, form: Annotated[JobForm, Form(media_type="multipart/form-data")]) -> JobState:
        """Queue a picture for studio, or a video."""
        return (await easel.answer(request, lambda cancel: jobs.add(form, cancel)))[0].report

    @router.get("/{id}")
    async def get_job(id: str) -> JobState:
        """How far a job has come. A finished job goes an hour after it was last asked about."""
        return jobs.shelf.get(id).report

    @router.get("/{id}/preview", **A_PICTURE)
    async def get_preview(id: str) -> Response:
        """A studio picture as it forms, as JPEG."""
        if (preview := jobs.shelf.get(id).preview) is None:
            raise NotReadyError("The job has nothing to show. Ask again once `previews` is above 0.")
        return Response(preview, media_type="image/jpeg")

    @router.get("/{id}/result", response_class=FileResponse)
    async def get_result(id: str) -> FileResponse:
        """The painted file. Ranges are served, so a video can be played from here."""
        job = jobs.shelf.get(id)
        if job.report.state != "done":
            raise NotReadyError(job.report.error or "The job is not finished. Ask again once its state is done.")
        return FileResponse(job.result, media_type=media_type(job.suffix))

    @router.delete("/{id}", status_code=204)
    def delete_job(id: str) -> None:
        """Cancel a job if it is still going, and remove its files."""
        jobs.shelf.remove(jobs.shelf.get(id))

    return router
