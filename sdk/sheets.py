"""Pictures side by side, each under a caption."""

from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from runtime.pictures.arrays import resized, scaled
from runtime.styles.storage import preset_names
from sdk.stylizer import Stylizer

CAPTION_HEIGHT, GAP = 26, 6
CELL_PIXELS = 640 * 420


def contact_sheet(cells: Sequence[tuple[str, np.ndarray]], columns: int) -> np.ndarray:
    """BGR pictures of one size, in rows."""
    height, width = cells[0][1].shape[:2]
    across, down = max(width, 150) + GAP, height + CAPTION_HEIGHT + GAP
    sheet = Image.new("RGB", (columns * across + GAP, -(-len(cells) // columns) * down + GAP), "white")
    pen, font = ImageDraw.Draw(sheet), ImageFont.load_default(16)
    for index, (caption, bgr) in enumerate(cells):
        left, top = GAP + index % columns * across, GAP + index // columns * down
        sheet.paste(Image.fromarray(bgr), (left, top))
        pen.text((left + 2, top + height + 3), caption, "black", font)
    return np.asarray(sheet)


def preset_sheet(stylizer: Stylizer, bgr: np.ndarray) -> np.ndarray:
    """A picture, and the same in every preset."""
    small = resized(bgr, scaled(bgr.shape[:2], min(1, (CELL_PIXELS / (bgr.shape[0] * bgr.shape[1])) ** 0.5)))
    cells = [("original", small)]
    for name in preset_names():
        stylizer.set_style(name)
        cells.append((name, stylizer.run(small)))
    return contact_sheet(cells, columns=4)
