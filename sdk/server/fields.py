"""What requests may hold. No field is ever taken for a path: files come as uploads, and names are looked up."""

from typing import Annotated, Any, Literal

from fastapi import UploadFile
from pydantic import BaseModel, ConfigDict, Field

Share = Annotated[float, Field(ge=0, le=1)]
People = Literal["person", "background"]
Dimensions = Annotated[str, Field(pattern=r"^[1-9][0-9]{0,5}x[1-9][0-9]{0,5}$")]
PictureFormat = Literal["jpg", "jpeg", "png", "webp", "avif", "heic", "tif", "tiff", "bmp", "gif"]
VideoFormat = Literal["mp4", "mov", "mkv", "webm"]
Seconds = Annotated[float, Field(ge=0, lt=1e6)]


def described(text: str, default: Any = None) -> Any:
    return Field(default, description=text)


class Fields(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class Controls(Fields):
    strength: Share = described("From 0, the original, to 1, the full style.", 1.0)
    stroke: Annotated[float, Field(gt=0)] | Literal["native"] = described("Brush size relative to the picture.", 1.0)
    keep_color: bool = described("Keep the original's colours and tones.", False)
    texture: Share | None = described("The painting's marks in flat areas. By default, as suits the style.")
    alpha: Share | None = described("Override the style's pattern repeatability.")


class Look(Controls):
    style: str | None = described("A name from /styles.")
    mask: People | None = described("Paint only this part.")


class LookWithFiles(Controls):
    style: UploadFile | str | None = described("A name from /styles, a picture or a .style file.")
    mask: People | UploadFile | None = described("Paint only this part, or where this picture is white.")


class Output(Fields):
    size: Dimensions | None = described("Fit the result inside this box, such as 1920x1080.")
    quality: Annotated[int, Field(ge=1, le=100)] | None = described("Visually lossless by default.")
    metadata: bool = described("Keep the date, author and the like. The place is never kept.", True)


class Query(Fields):
    token: str | None = described("The server's token, if it has one and no header carries it.")


class PaintForm(Output, LookWithFiles):
    image: UploadFile = Field(description="The picture to paint.")
    format: PictureFormat | None = described("By default, that of the picture.")


class ViewQuery(Query, Output, Look):
    start: Seconds = described("Which frame of a video, in seconds.", 0.0)
    format: PictureFormat = described("Of the answer.", "jpg")
    preview: bool = described("Reduce a large picture to about a megapixel, keeping the look. On white.", False)


class JobForm(Output, LookWithFiles):
    file: UploadFile | None = described("The picture or video to paint.")
    upload: str | None = described("In place of a file, an id from /uploads.")
    engine: Literal["studio", "live"] | None = described("By default, studio for a picture and live for a video.")
    boldness: Share | None = described("For studio: from 0, faithful, to 1, bold. By default 0.5.")
    format: PictureFormat | VideoFormat | None = described("By default, a picture's own, or mp4.")
    codec: str | None = described("For video: h264, hevc, prores, prores4444, ffv1 or vp9.")
    fps: str | None = described("A new rate for a video, such as 24 or 30000/1001.")
    start: Seconds | None = described("Where in a video to begin, in seconds.")
    duration: Seconds | None = described("How much of a video to paint, in seconds.")


class LiveQuery(Query, Look):
    pass


class FramesQuery(Query, Look):
    live: bool = False
    camera: Dimensions | None = None
    fps: Annotated[float, Field(ge=1, le=240)] = 30


def width_and_height(text: str) -> tuple[int, int]:
    width, height = map(int, text.split("x"))
    return width, height
