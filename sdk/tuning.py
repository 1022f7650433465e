"""An engine fine-tuned to one style."""

import math
import os
import time
from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from runtime.engine.shipped import load_engine
from runtime.errors import (
    Cancel,
    ImpastoError,
    InputError,
    Progress,
    SettingError,
    StyleError,
    needs_extra,
    stop_if_cancelled,
)
from runtime.files import StrPath, check_output, scratch_folder
from runtime.pictures.pixels import Picture, to_pil
from runtime.pictures.reading import NotAPictureError, picture_from_pil, read_picture
from runtime.styles import Source, StyleEncoder, StyleLike, bake
from runtime.styles.encoder import at_ground_scale
from runtime.styles.reading import files_of, resolve
from sdk import TUNING_MINUTES
from sdk.landscape import draw_landscape
from sdk.media.picture_writer import write_picture
from sdk.stylizer import Stylizer

VIDEO_FRAMES, FRAME_SIDE = 200, 768
_PREVIEW_SECONDS = 20
_MOST_TEXTURE = 0.7  # a tuned network makes more marks of its own, and with a full ground they bury the subject
# Photos that come inside scikit-image.
STOCK_PHOTOS = ("astronaut", "camera", "cat", "coffee", "rocket", "coins", "text", "grass", "brick")


def tune(
    style: StyleLike,
    output: StrPath,
    *,
    content: StrPath | None = None,
    engine: StrPath | None = None,
    minutes: float = TUNING_MINUTES,
    device: str = "auto",
    progress: Progress | None = None,
    cancel: Cancel | None = None,
) -> Path:
    """Train `live` further on one style, and write an engine that holds it. A preview is kept up beside `output`.

    `content` is a folder of photos, one photo or a video to learn on; stock photos are always mixed in.
    `progress` counts seconds of training.
    """
    if not 0 < minutes <= 24 * 60:
        raise SettingError(f"Tuning takes more than 0 minutes and at most a day, not {minutes}.")
    source, base = resolve(style), load_engine(engine)
    if not isinstance(source, Source):
        raise StyleError("Tuning needs one picture, and this style is made of several. Pass one of them.")
    if base.manifest.model != "live":
        raise SettingError(f"Only live can be tuned, and {base.name} holds {base.manifest.model}. Leave --engine out.")
    inputs = [*files_of(style), base.name, *([content] if content else [])]
    preview = preview_path(output)
    for path in (output, preview):
        check_output(path, inputs=inputs)
    with needs_extra("train", "Tuning"):
        from skimage import data

        from export.build_engine import export_model
        from training import checkpoint, pictures
        from training.config import load_config
        from training.tuning import Tuner

    layer = StyleEncoder(base).layers(source, grounded=True)[0]
    assert layer.ground
    ground = replace(layer.ground, amount=min(layer.ground.amount, _MOST_TEXTURE))
    with scratch_folder() as folder:
        for name in STOCK_PHOTOS:
            Image.fromarray(getattr(data, name)()).save(folder / f"{name}.bmp")
        Image.fromarray(data.stereo_motorcycle()[0]).save(folder / "motorcycle.bmp")
        to_pil(Picture(draw_landscape(512, 896))).save(folder / "landscape.bmp")
        stock = pictures.find_pictures([os.fspath(folder)], "stock")
        own = pictures.find_pictures([_as_pictures(content, folder / "frames")], "content") if content else []
        # The user's pictures get most of the draws, however few they are.
        photos = own * -(-3 * len(stock) // len(own)) + stock if own else stock
        photo = _preview_photo(own[len(own) // 2 :] + own + stock)
        model, config = checkpoint.model_of(base), load_config("tune", [("minutes", minutes), ("device", device)])
        tuner = Tuner(config, model, at_ground_scale(source.picture), layer.code, ground, stock, folder)  # type: ignore[arg-type]
        seconds, shown = math.ceil(minutes * 60), -math.inf
        for done in tuner.steps(photos):
            stop_if_cancelled(cancel)
            if progress:
                progress(int(done * seconds), seconds)
            if time.monotonic() - shown > _PREVIEW_SECONDS:
                shown = time.monotonic()
                _write_preview(preview, photo, tuner.paint(photo))
    code, ground = tuner.style()
    tuned = export_model(model.cpu())
    tuned = bake(
        tuned, Source(source.picture, source.seed, {tuned.manifest.weights_id: code}, source.is_swatch, ground)
    )
    with Stylizer(tuned, device="cpu") as stylizer:
        _write_preview(preview, photo, stylizer.run(photo))
    return tuned.save(output, inputs=inputs)


def _preview_photo(photos: list[Any]) -> np.ndarray:
    """The first that can be read."""
    for photo in photos:
        with suppress(OSError, ValueError, SyntaxError, ImpastoError):
            image = photo.open(FRAME_SIDE)
            image.thumbnail((FRAME_SIDE, FRAME_SIDE))
            return picture_from_pil(image).bgr.copy()
    raise InputError("None of the photos can be read. Check them.")


def _write_preview(path: Path, before: np.ndarray, after: np.ndarray) -> None:
    write_picture(path, Picture(np.hstack([before, after])))


def preview_path(output: StrPath) -> Path:
    return Path(output).parent / f"{Path(output).stem}.preview.jpg"


def _as_pictures(content: StrPath, frames: Path) -> str:
    """A place that holds the content as picture files: itself, or `frames`."""
    if os.path.isdir(content):  # noqa: PTH112 - Path.is_dir raises on names that are too long
        return os.fspath(content)
    try:
        arrays: Iterator[np.ndarray] = iter([read_picture(content).bgr])
    except NotAPictureError:
        arrays = _video_frames(content)
    frames.mkdir()
    for number, bgr in enumerate(arrays):
        image = to_pil(Picture(bgr))
        image.thumbnail((FRAME_SIDE, FRAME_SIDE))
        image.save(frames / f"{number}.jpg", quality=95)
    if not any(frames.iterdir()):
        raise InputError(f"{content} has no frames to learn on. Name another video, or a folder of photos.")
    return str(frames)


def _video_frames(path: StrPath) -> Iterator[np.ndarray]:
    from sdk.media.video_reader import VideoReader

    with closing(VideoReader(path)) as video:
        for frame in islice(video.frames(), 0, None, max(1, video.frame_count // VIDEO_FRAMES)):
            yield frame.picture.bgr
