"""Remake the pictures of the README and the gallery: `python docs/gallery.py`. Needs scikit-image, for its photos."""

from pathlib import Path

import numpy as np
from PIL import Image
from skimage import data

import sdk
from runtime.pictures.arrays import resized
from sdk.sheets import contact_sheet, style_sheet

FOLDER = Path(__file__).parent / "pictures"
CAT, COFFEE, ROCKET = (photo[..., ::-1] for photo in (data.cat(), data.coffee(), data.rocket()))
ASTRONAUT = data.astronaut()[:384, 32:416, ::-1]


def save(name: str, bgr: np.ndarray) -> None:
    Image.fromarray(bgr[..., ::-1]).save(FOLDER / name, quality=84)


def paint(photo: np.ndarray, style: object, engine: str = "live", **settings: object) -> np.ndarray:
    return sdk.Stylizer(engine, style=style, **settings).run(photo)


def animation() -> None:
    """A pan through four presets, as a stream paints it."""
    stylizer, scene, frames = sdk.Stylizer(), resized(COFFEE, (420, 630)), []
    with stylizer.stream() as stream:
        for index in range(48):
            if index % 12 == 0:
                stylizer.set_style(("starry-night", "udnie", "great-wave", "blue-horses")[index // 12])
            left = 3 * min(index, 47 - index) + 40
            frames.append(Image.fromarray(stream.run(scene[20:350, left : left + 480])[..., ::-1]))
    frames[0].save(FOLDER / "pan.webp", save_all=True, append_images=frames[1:], duration=90, loop=0, quality=48)


def controls() -> list[tuple[str, np.ndarray]]:
    fade = np.tile(np.linspace(-3, 4, CAT.shape[1]).clip(0, 1), (CAT.shape[0], 1))
    return [
        ("starry-night", paint(CAT, "starry-night")),
        ("strength 0.5", paint(CAT, "starry-night", strength=0.5)),
        ("keep_color", paint(CAT, "starry-night", keep_color=True)),
        ("stroke 3", paint(CAT, "starry-night", stroke=3)),
        ("texture 0", paint(CAT, "starry-night", texture=0)),
        ("alpha 0", paint(CAT, "starry-night", alpha=0)),
        ("udnie", paint(CAT, "udnie")),
        ("Blend of the two", paint(CAT, sdk.Blend([("starry-night", 1), ("udnie", 1)]))),
        ("Regions", paint(CAT, sdk.Regions([("udnie", fade)], background="starry-night"))),
    ]


def main() -> None:
    FOLDER.mkdir(exist_ok=True)
    hero = [(engine, paint(ROCKET, "starry-night", engine)) for engine in ("live", "studio")]
    save("hero.jpg", contact_sheet([("The photo", ROCKET), *hero], 3))
    save("presets.jpg", style_sheet(sdk.Stylizer(), CAT, sdk.presets()))
    styles, engines = ("starry-night", "woman-with-a-hat"), ("live", "studio", "aespa", "tfpac")
    save("models.jpg", contact_sheet([(f"{e}, {s}", paint(ASTRONAUT, s, e)) for s in styles for e in engines], 4))
    save("controls.jpg", contact_sheet(controls(), 3))
    animation()


if __name__ == "__main__":
    main()
