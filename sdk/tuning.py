"""An engine fine-tuned to one style."""

import os
from collections.abc import Iterator
from contextlib import closing
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from PIL import Image

from runtime.errors import InputError, SettingError, StyleError, needs_extra
from runtime.files import StrPath, check_output
from runtime.pictures.pixels import Picture, to_pil
from runtime.pictures.reading import NotAPictureError, read_picture
from runtime.shipped import load_engine
from runtime.styles import Source, StyleEncoder, StyleLike, bake
from runtime.styles.reading import files_of, resolve
from sdk.landscape import draw_landscape

VIDEO_FRAMES, FRAME_SIDE = 200, 768
# Photos that come inside scikit-image.
STOCK_PHOTOS = ("astronaut", "camera", "cat", "coffee", "rocket", "coins", "text", "grass", "brick")


def tune(
    style: StyleLike,
    output: StrPath,
    *,
    content: StrPath | None = None,
    engine: StrPath | None = None,
    minutes: float = 4.5,
    device: str = "auto",
) -> Path:
    """Train `live` further on one style, and write an engine that holds it. A preview is kept up beside `output`.

    `content` is a folder of photos, one photo or a video to learn on; stock photos are always mixed in.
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
        from training import checkpoint, pictures, tuning

    encoder = StyleEncoder(base)
    painting = to_pil(Picture(encoder.view(source, native=True)[0]))
    with TemporaryDirectory() as temporary:
        folder = Path(temporary)
        for name in STOCK_PHOTOS:
            Image.fromarray(getattr(data, name)()).save(folder / f"{name}.bmp")
        Image.fromarray(data.stereo_motorcycle()[0]).save(folder / "motorcycle.bmp")
        to_pil(Picture(draw_landscape(512, 896))).save(folder / "landscape.bmp")
        painting.save(folder / "style.bmp")
        calibration = pictures.find_pictures([temporary], "stock")
        stock = [photo for photo in calibration if photo.name != "style"]
        own = pictures.find_pictures([_as_pictures(content, folder / "frames")], "content") if content else []
        # The user's pictures get most of the draws, however few they are.
        photos = own * -(-3 * len(stock) // len(own)) + stock if own else stock
        model, code = tuning.tune(
            checkpoint.model_of(base),  # type: ignore[arg-type]
            painting,
            encoder.encode(source),
            photos,
            calibration,
            folder,
            minutes=minutes,
            device=device,
            preview=preview,
        )
    tuned = export_model(model)
    codes = {tuned.manifest.weights_id: code}
    return bake(tuned, Source(source.picture, source.seed, codes, source.is_swatch)).save(output, inputs=inputs)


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
