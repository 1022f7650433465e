import threading
import time
from dataclasses import replace

import pytest

import sdk
from runtime.pictures.probe import probe_picture
from sdk.server import jobs
from tests.commands import wait_for
from tests.media_files import read_video, write_clip
from tests.painting import RED, photo, stylizer
from tests.sdk.server.helpers import decoded, distance, encoded, finished, upload
from tests.toy_studio import toy_studio

PHOTO = encoded(photo())


def test_a_video_job_gives_what_the_library_does_and_outlives_its_upload(client, tmp_path, held):
    write_clip(clip := tmp_path / "clip.mp4")
    facts = upload(client, clip.read_bytes(), "my %04d clip.mp4")
    job = client.post("/jobs", data={"upload": facts["id"], "strength": 0.8}, files={"style": encoded(RED)})
    client.delete(f"/uploads/{facts['id']}")
    path, report = finished(client, job)
    assert (report["state"], report["done"], report["total"], held()) == ("done", 12, 12, ["painted.mp4"])
    (tmp_path / "served.mp4").write_bytes(client.get(f"{path}/result").content)
    expected = read_video(sdk.stylize_file(stylizer(RED), clip, tmp_path / "own.mp4", strength=0.8)).frames
    assert max(map(distance, read_video(tmp_path / "served.mp4").frames, expected)) == 0
    assert client.get(f"{path}/result", headers={"range": "bytes=4-7"}).content == b"ftyp"
    client.delete(path)
    assert (client.get(path).status_code, held()) == (404, [])


def test_a_picture_job_and_jobs_that_fail(client, held):
    path, _ = finished(client, client.post("/jobs", files={"file": PHOTO, "style": encoded(RED)}))
    assert distance(decoded(client.get(f"{path}/result").content), stylizer(RED).run(photo())) == 0
    client.delete(path)
    for files, fields in (({"file": b"hello"}, {}), ({"file": PHOTO}, {"codec": "none"}), ({"style": PHOTO}, {})):
        assert client.post("/jobs", files=files, data=fields).status_code == 400
    path, report = finished(client, client.post("/jobs", files={"file": ("me.png", PHOTO)}, data={"start": 3}))
    assert report["state"] == "failed" and "and me.png is one picture" in report["error"]
    assert (client.get(f"{path}/result").status_code, held()) == (409, [])


def test_studio_gets_all_of_a_large_painting_as_it_does_in_the_library(start, engines, tmp_path, held):
    client = start(replace(engines, studio=str(toy_studio().save(tmp_path / "studio.engine"))))
    small, painting = photo()[:48, :64], encoded(probe_picture(1500, 1600))
    expected = sdk.Stylizer(toy_studio(), style=painting, threads=1).run(small)
    name = client.post("/styles", files={"file": painting}).json()["name"]
    for files, fields in (({"style": painting}, {}), ({}, {"style": name})):
        path, _ = finished(client, client.post("/jobs", files={"file": encoded(small), **files}, data=fields))
        assert distance(decoded(client.get(f"{path}/result").content), expected) == 0
    assert held() == ["painted.png"] * 2


@pytest.fixture
def endless(monkeypatch):
    """Jobs run until they are cancelled. Gives the event that tells so."""

    def paint(*_, progress, preview, cancel, **__):
        preview(RED)
        while not cancel.is_set():
            time.sleep(0.01)
            progress(1, 2)
        stopped.set()
        raise sdk.Cancelled

    monkeypatch.setattr(jobs, "stylize_file", paint)
    return (stopped := threading.Event())


def test_jobs_queue_up_to_a_limit_hold_up_no_preview_and_are_cancelled(start, held, endless):
    client = start(unfinished_jobs=2)
    answers = [client.post("/jobs", files={"file": PHOTO}) for _ in range(3)]
    assert [answer.status_code for answer in answers] == [202, 202, 429]
    running, queued = (f"/jobs/{answer.json()['id']}" for answer in answers[:2])
    wait_for(lambda: client.get(running).json()["done"])
    assert distance(decoded(client.get(f"{running}/preview").content), RED) < 10
    assert client.get(queued).json()["state"] == "waiting"
    assert client.post("/paint", files={"image": PHOTO}).status_code == 200
    client.delete(queued)
    assert len(held()) == 1 and not endless.is_set()
    client.delete(running)
    assert endless.wait(30)
    wait_for(lambda: not held())
