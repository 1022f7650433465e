"""What `impasto demo` leaves behind."""

from fractions import Fraction
from pathlib import Path

from runtime.errors import Progress
from runtime.pictures.pixels import Picture
from runtime.styles.storage import preset_names
from sdk.landscape import draw_landscape
from sdk.media.clips import TimedPicture
from sdk.media.picture_writer import write_picture
from sdk.media.video_writer import write_video
from sdk.sheets import style_sheet
from sdk.stylizer import Stylizer

HEIGHT, WIDTH, VIDEO_WIDTH = 540, 960, 720
RATE, FRAMES_A_STYLE = Fraction(24), 12
POSTER_STYLE = "starry-night"


def write_demo(stylizer: Stylizer, folder: Path, progress: Progress) -> list[Path]:
    scene, names = draw_landscape(HEIGHT, WIDTH), preset_names()
    poster, sheet, video = folder / f"{POSTER_STYLE}.jpg", folder / "presets.jpg", folder / "presets.mp4"
    write_picture(folder / "original.jpg", Picture(scene))
    stylizer.set_style(POSTER_STYLE)
    write_picture(poster, Picture(stylizer.run(scene)))
    write_picture(sheet, Picture(style_sheet(stylizer, scene, names)))

    total = len(names) * FRAMES_A_STYLE
    with write_video(video, VIDEO_WIDTH, HEIGHT, RATE) as writer, stylizer.stream() as stream:
        for index in range(total):
            if index % FRAMES_A_STYLE == 0:
                stylizer.set_style(names[index // FRAMES_A_STYLE])
            left = min(index, WIDTH - VIDEO_WIDTH)  # a slow pan
            writer.write(TimedPicture(Picture(stream.run(scene[:, left : left + VIDEO_WIDTH])), index / RATE, 1 / RATE))
            progress(index + 1, total)
    return [poster, sheet, video]
