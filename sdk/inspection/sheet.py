"""Drawing a `Reading` as one picture."""

import numpy as np
from PIL import Image, ImageDraw, ImageFont, ImageOps

from runtime.pictures.pixels import Picture, to_pil
from sdk.inspection.reading import Attention, Reading

PANEL, PATCH, GAP, CAPTION, COLUMNS = 384, 87, 12, 24, 3
PAPER, INK, MARK = "#f6f4ef", "#222222", "#ffd400"
MOST_OUTLINES = 12  # more would hide the painting

Captioned = tuple[str, Image.Image]


def draw_sheet(reading: Reading) -> Image.Image:
    style, photo, painted = (to_pil(Picture(bgr)) for bgr in (reading.style, reading.photo, reading.painted))
    title, patches = _patches(reading)
    alpha = "" if reading.alpha is None else f", alpha {reading.alpha:.2f}"
    panels = [(f"The style{alpha}", _outlined(style, patches)), ("The picture to paint", photo), ("Painted", painted)]
    for number, attention in enumerate(reading.attention, 1):
        caption = "Where attention falls" + (f", block {number}" if len(reading.attention) > 1 else "")
        panels.append((caption, _lit(photo if attention.on_photo else style, attention)))
    if reading.attention and not reading.attention[0].on_photo:
        panels.append(("The colour of what each part attends to", _sources(style, reading.attention[0], photo.size)))

    width = COLUMNS * (PANEL + GAP) + GAP
    fitted = [(caption, ImageOps.contain(image, (PANEL, PANEL))) for caption, image in panels]
    crops = [(str(n), style.resize((PATCH, PATCH), box=_in_pixels(box, style))) for n, box in patches.items()]
    rows = [*_rows(fitted, PANEL, width), *_rows([(title, Image.new("RGB", (1, 0)))], PANEL, width)]
    rows += _rows(crops, PATCH, width)
    sheet = Image.new("RGB", (width, sum(row.height for row in rows) + GAP), PAPER)
    for row, top in zip(rows, np.cumsum([0, *(row.height for row in rows)]), strict=False):
        sheet.paste(row, (0, int(top)))
    return sheet


def _patches(reading: Reading) -> tuple[str, dict[int, np.ndarray]]:
    """A title, and numbered boxes on the style with the most used first."""
    on_style = [attention for attention in reading.attention if not attention.on_photo]
    if reading.palette is not None:
        order = np.argsort(-on_style[0].shares) if on_style else range(len(reading.palette))
        title = "A typical patch of each palette entry, by its number" + (", most used first" if on_style else "")
        return title, {int(entry): reading.palette[entry] for entry in order}
    if not on_style:
        return "", {}
    boxes = on_style[0].boxes[np.argsort(-on_style[0].shares)[:MOST_OUTLINES]]
    margins = 2 * (boxes[:, 2:] - boxes[:, :2])  # a key sees far more than its own cell
    return "The patches that get the most attention", dict(enumerate(boxes + np.hstack([-margins, margins])))


def _in_pixels(box: np.ndarray, image: Image.Image) -> tuple[int, int, int, int]:
    """At least one pixel, inside the image."""
    size = np.array(image.size)
    left, top = near = (box[:2] * size).round().clip(0, size - 1).astype(int)
    right, bottom = (box[2:] * size).round().clip(near + 1, size).astype(int)
    return int(left), int(top), int(right), int(bottom)


def _write(image: Image.Image, place: tuple[int, int], text: str, color: str, outline: int = 0) -> None:
    font = ImageFont.load_default(15)
    ImageDraw.Draw(image).text(place, text, color, font, stroke_width=outline, stroke_fill=INK)


def _outlined(style: Image.Image, patches: dict[int, np.ndarray]) -> Image.Image:
    style = ImageOps.contain(style, (PANEL, PANEL))
    for number, box in list(patches.items())[:MOST_OUTLINES]:
        corners = _in_pixels(box, style)
        ImageDraw.Draw(style).rectangle(corners, outline=MARK, width=2)
        _write(style, (corners[0] + 4, corners[1] + 2), str(number), MARK, outline=2)
    return style


def _lit(image: Image.Image, attention: Attention) -> Image.Image:
    """The image, darkened where little attention falls."""
    light = np.zeros(image.size[::-1])
    for box, share in zip(attention.boxes, attention.shares, strict=True):
        left, top, right, bottom = _in_pixels(box, image)
        light[top:bottom, left:right] += share
    full = np.quantile(light[light > 0], 0.95)
    brightness = 0.12 + 0.88 * np.sqrt(light / full).clip(0, 1)
    return Image.fromarray((np.asarray(image) * brightness[..., None]).astype(np.uint8))


def _sources(style: Image.Image, attention: Attention, size: tuple[int, int]) -> Image.Image:
    colors = np.array([np.asarray(style.crop(_in_pixels(box, style))).mean((0, 1)) for box in attention.boxes])
    mixed = (attention.weights @ colors).round().clip(0, 255).astype(np.uint8)
    return Image.fromarray(mixed).resize(size, Image.Resampling.NEAREST)


def _rows(items: list[Captioned], cell: int, width: int) -> list[Image.Image]:
    across, rows = (width - GAP) // (cell + GAP), []
    for start in range(0, len(items), across):
        line = items[start : start + across]
        row = Image.new("RGB", (width, GAP + CAPTION + max(image.height for _, image in line)), PAPER)
        for column, (caption, image) in enumerate(line):
            left = GAP + column * (cell + GAP)
            _write(row, (left, GAP), caption, INK)
            row.paste(image, (left, GAP + CAPTION))
        rows.append(row)
    return rows
