"""Benchmarks of `impasto serve`, run as a command, through HTTP and through its page in Chromium."""

import io
import os
import socket
import statistics
import subprocess
import time
from argparse import Namespace
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path
from typing import Any

import httpx2
import numpy as np
import psutil
from PIL import Image
from websockets.sync.client import connect

import sdk
from benchmarks.api import HD, Figures, stylizer
from benchmarks.browser import Page, open_page
from benchmarks.commands import python, write_clip, write_photo
from benchmarks.timing import median_seconds, photo
from runtime.files import cache_folder
from runtime.pictures.pixels import Picture
from runtime.pictures.reading import read_picture
from sdk.media.clips import TimedPicture
from sdk.media.picture_writer import picture_bytes
from sdk.media.video_writer import write_video
from tests.commands import virtual_display, wait_for

# From a move of the slider to the first frame that the browser draws with the new picture.
MOVE_SLIDER = """(value) => new Promise((resolve) => {
  const slider = document.getElementById("strength"), start = performance.now();
  new MutationObserver((_, observer) => {
    observer.disconnect();
    requestAnimationFrame(() => setTimeout(() => resolve(performance.now() - start)));
  }).observe(document.getElementById("after"), { childList: true });
  slider.value = value;
  slider.dispatchEvent(new Event("input", { bubbles: true }));
})"""
CLICK = "(control) => control.click()"
SHOWN_FRAMES = "(canvas) => [Number(canvas.dataset.frames), performance.now() / 1000, canvas.width]"


@contextmanager
def served(options: Namespace) -> Iterator[tuple[httpx2.Client, psutil.Process]]:
    """Its temporary files go to `temporary`."""
    Path("temporary").mkdir()
    command = python("-m", "sdk", "serve", "--port", 0, "--no-open", "--device", "cpu", "--threads", options.threads)
    environment = os.environ | {"TMPDIR": str(Path("temporary").absolute())}
    with subprocess.Popen(
        [*command, "--paintings", "paintings"], stdout=subprocess.PIPE, env=environment, text=True
    ) as server:
        try:
            with httpx2.Client(base_url=server.stdout.readline().split()[-1], timeout=120, trust_env=False) as client:
                client.get("/health")
                yield client, psutil.Process(server.pid)
        finally:
            server.terminate()


def await_thumbnails(page: Page) -> None:
    """They are the last thing that a new picture brings. The last is removed, so that the next can be awaited."""
    page.of(".tile:last-child img", "(thumbnail) => thumbnail.remove()")


def jpeg(name: str, width: int, height: int) -> bytes:
    return Path(write_photo(f"{name}-{width}.jpg", name, width, height)).read_bytes()


def pixels(data: bytes) -> np.ndarray:
    return np.asarray(Image.open(io.BytesIO(data)))[..., ::-1]


def timed(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def throughput(options: Namespace) -> Figures:
    """POST /paint, against reading, painting and writing the same JPEG in a loop."""
    figures, painter = {}, stylizer(options)
    with served(options) as (client, server), ThreadPoolExecutor(4) as pool:
        for (width, height), count in (((640, 480), 16), ((1920, 1080), 8)):
            data = jpeg("coffee", width, height)

            def alone(_: int, data: bytes = data) -> None:
                picture_bytes("a.jpg", Picture(painter.run(read_picture(data).bgr)))

            def post(_: int, data: bytes = data) -> None:
                client.post("/paint", files={"image": data}, data={"style": "starry-night"}).raise_for_status()

            turns = range(count)
            calls = {
                "alone": lambda turns=turns, alone=alone: [*map(alone, turns)],
                "one_client": lambda turns=turns, post=post: [*map(post, turns)],
                "four_clients": lambda turns=turns, post=post: [*pool.map(post, turns)],
            }
            seconds = median_seconds(calls, 3)
            figures[f"{height}p_alone_per_second"] = count / (allowed := seconds.pop("alone"))
            figures |= {f"{height}p_{name}_share": allowed / taken for name, taken in seconds.items()}
            cpu = median_seconds(calls, 1, lambda: time.process_time() + sum(server.cpu_times()[:2]))
            figures[f"{height}p_share_by_cpu_time"] = cpu["alone"] / cpu["four_clients"]
    return figures


def clients(options: Namespace) -> Figures:
    """Sixteen at once, each with a painting of its own, three times over."""
    frame, painter = photo("coffee", 320, 240), stylizer(options)
    data = picture_bytes("a.png", Picture(frame))
    paintings = [np.roll(photo(("cat", "rocket")[n % 2], 200 + n, 200), n, 2) // (1 + n // 8) for n in range(16)]
    styles = [picture_bytes("a.png", Picture(painting)) for painting in paintings]
    with served(options) as (client, _), ThreadPoolExecutor(16) as pool:
        answers = [*pool.map(lambda style: client.post("/paint", files={"image": data, "style": style}), styles * 3)]
    expected = [painter.run(frame, style=style) for style in styles]
    right = sum(np.array_equal(pixels(got.content), own) for got, own in zip(answers, expected * 3, strict=True))
    return {"requests": len(answers), "exactly_their_own": right, "styles": len({own.tobytes() for own in expected})}


def previews_during_jobs(options: Namespace) -> Figures:
    """Previews that follow each other, as from a slider, and single ones that find the job at work."""
    figures, data = {}, jpeg("coffee", 1500, 1000)
    with served(options) as (client, _):
        path = f"/uploads/{client.post('/uploads', files={'file': data}).json()['id']}/paint?preview=true"

        def previews(pause: float) -> list[float]:
            return [time.sleep(pause) or timed(lambda: client.get(path).raise_for_status()) for _ in range(8)]

        previews(0)
        figures["idle_ms"] = 1000 * (idle := statistics.median(previews(0)))
        for name, file in (("video", write_clip(options, 180).read_bytes()), ("studio", data)):
            job = f"/jobs/{client.post('/jobs', files={'file': file}).raise_for_status().json()['id']}"
            wait_for(lambda job=job: (state := client.get(job).json())["done"] or state["error"], 300)
            dragged, single = previews(0), previews(0.25)
            if (report := client.get(job).json())["state"] != "painting":
                raise RuntimeError(f"The {name} job did not last: {report}")
            client.delete(job)
            times = {"dragged": statistics.median(dragged), "single": statistics.median(single)}
            figures |= {f"{name}_{how}_over_idle": seconds / idle for how, seconds in times.items()}
            figures[f"{name}_worst_over_idle"] = max(dragged + single) / idle
    return figures


def endurance(options: Namespace) -> Figures:
    """2,000 requests of ten kinds from four clients, after 500 that fill the caches. Four kinds in ten go wrong."""
    pictures = [jpeg("cat", 96 + 4 * index, 80) for index in range(9)]
    styles, folders = [jpeg("rocket", 100 + index, 90) for index in range(3)], {*cache_folder().glob("scratch-*")}
    with write_video("short.mp4", 64, 48, Fraction(24)) as writer:
        for index in range(3):
            writer.write(TimedPicture(Picture(photo("cat", 64, 48)), Fraction(index, 24), Fraction(1, 24)))
    clip, presets = Path("short.mp4").read_bytes(), sdk.presets()

    def ask(status: int, method: str, path: str, **content: Any) -> httpx2.Response:
        if (answer := client.request(method, path, **content)).status_code != status:
            raise RuntimeError(f"{method} {path}: {answer.status_code} {answer.text[:200]}")
        return answer

    def hang_up(path: str, files: dict[str, bytes], share: float) -> None:
        request = client.build_request("POST", path, files=files)
        head, body = "".join(f"{name}: {value}\r\n" for name, value in request.headers.items()), request.read()
        with socket.create_connection((request.url.host, request.url.port)) as connection:
            connection.sendall(f"POST {path} HTTP/1.1\r\n{head}\r\n".encode() + body[: int(share * len(body))])

    def turn(index: int) -> None:
        """Ten requests."""
        data, style = pictures[index % len(pictures)], presets[index % len(presets)]
        ask(200, "POST", "/paint", files={"image": data, **({} if index % 2 else {"style": styles[index % 3]})})
        ask(400, "POST", "/paint", files={"image": data[: len(data) // 2]})
        ask(400, "POST", "/uploads", files={"file": clip[: len(clip) // 3]})
        hang_up("/uploads", {"file": bytes(2_500_000)}, 0.6)
        hang_up("/paint", {"image": data}, 1)
        upload = ask(201, "POST", "/uploads", files={"file": data if index % 4 else clip}).json()["id"]
        job = ask(202, "POST", "/jobs", data={"upload": upload, "engine": "live", "style": style}).json()["id"]
        with connect(f"ws://{client.base_url.netloc.decode()}/frames?style={style}", proxy=None) as frames:
            frames.send(data), frames.recv(), frames.send(data)
        ask(204, "DELETE", f"/uploads/{upload}")
        ask(204, "DELETE", f"/jobs/{job}")

    with served(options) as (client, server), ThreadPoolExecutor(4) as pool:
        megabytes, open_files = [], []
        for block in range(5):
            list(pool.map(turn, range(50 * block, 50 * block + 50)))
            time.sleep(0.3)
            megabytes.append(server.memory_info().rss / 1e6), open_files.append(server.num_fds())
        places = [Path("temporary"), *({*cache_folder().glob("scratch-*")} - folders)]
        left = [path for place in places for path in place.rglob("*") if path.name != "server.lock"]
    figures = {f"mb_after_{500 * block}": value for block, value in enumerate(megabytes)}
    return figures | {"more_open_files": open_files[-1] - open_files[0], "files_left": len(left)}


def slider(options: Namespace) -> Figures:
    """Against `run` at the size that the page shows: all of a small picture, and a megapixel of a large one."""
    figures, painter = {}, stylizer(options)
    with served(options) as (client, _), open_page(str(client.base_url)) as page:
        await_thumbnails(page)
        for width, height in ((640, 480), (4000, 3000)):
            page.choose_file("#file", write_photo(f"{width}.jpg", "coffee", width, height))
            await_thumbnails(page)
            frame = photo("coffee", *page.of("#after img", "(i) => [i.naturalWidth, i.naturalHeight]"))
            moves, runs = [], []
            for step in range(12):
                moves.append(page.value(f"({MOVE_SLIDER})({0.5 + step / 50})"))
                time.sleep(0.05)
                runs.append(1000 * timed(lambda frame=frame: painter.run(frame, strength=0.6)))
            move, run = statistics.median(moves[1:]), statistics.median(runs[1:])
            figures |= {f"{width}x{height}_ms": move, f"{width}x{height}_over_run": move / run}
    return figures


def camera(options: Namespace) -> Figures:
    """The same 720p clip as the camera of the page and of `impasto webcam`: at full size, and lowered to keep up."""
    figures, scene, painter = {}, photo("coffee", HD[0] + 30, HD[1]), stylizer(options)
    for name, count in (("camera.y4m", 60), ("camera.mp4", 180)):
        with write_video(name, *HD, Fraction(30), quality=75) as writer:
            for index in range(count):
                left = abs(index % 60 - 30)
                writer.write(TimedPicture(Picture(scene[:, left : left + HD[0]]), Fraction(index, 30), Fraction(1, 30)))
    fake = [f"--use-fake-{what}-for-media-stream" for what in ("device", "ui")]
    fake += ["--use-file-for-fake-video-capture=camera.y4m"]
    with served(options) as (client, _), open_page(str(client.base_url), *fake) as page:
        await_thumbnails(page)
        page.of("#camera", CLICK)
        await_thumbnails(page)
        for name in ("full", "lowered"):
            page.of("#adapt", CLICK)
            time.sleep(2)
            before = page.of("#after canvas", SHOWN_FRAMES)
            time.sleep(4)
            frames, seconds, width = page.of("#after canvas", SHOWN_FRAMES)
            figures |= {f"{name}_fps": (frames - before[0]) / (seconds - before[1]), f"{name}_width": width}
    with virtual_display() as os.environ["DISPLAY"]:
        for name, adapt in (("full", False), ("lowered", True)):
            report = sdk.run_webcam(painter, "camera.mp4", adapt=adapt)
            figures |= {f"{name}_webcam_fps": report.fps, f"{name}_share": figures[f"{name}_fps"] / report.fps}
    return figures | {"lowered_webcam_width": report.painting_size[1]}
