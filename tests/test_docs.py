"""Every Python block of the manual is run, and every Impasto command in its shell blocks."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from skimage import data

from tests.commands import IMPASTO
from tests.media_files import write_clip

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# These pages train, download VGG-16 or run the larger models.
SLOW_PAGES = {"training.md", "models.md", "studio.md"}


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.MULTILINE | re.DOTALL)


def commands(page):
    lines = "\n".join(blocks(page, "sh")).replace("\\\n", " ").splitlines()
    for words in (shlex.split(part, comments=True) for line in lines for part in line.split("&&")):
        if words[:1] == ["impasto"] and words[1] != "serve":  # that never ends, and has tests of its own
            yield [*IMPASTO, *words[1:]]
        elif words[:2] == ["python", "-m"] and words[2].startswith(("export.", "training.")):
            yield [sys.executable, *words[1:]]


@pytest.fixture
def users_folder(tmp_path):
    photo, painting, other = (Image.fromarray(x).resize((128, 96)) for x in (data.cat(), data.coffee(), data.rocket()))
    for folder in ("photos", "paintings"):
        (tmp_path / folder).mkdir()
    for image, names in (
        (photo, ("photo.jpg", "photos/a.jpg", "photos/b.png")),
        (painting, ("painting.jpg", "paintings/a.jpg")),
        (other, ("other.jpg", "paintings/b.jpg")),
        (Image.fromarray(np.tile(np.arange(0, 256, 2, np.uint8), (96, 1))), ("mask.png",)),
    ):
        for name in names:
            image.save(tmp_path / name)
    write_clip(tmp_path / "clip.mp4", frames=18)
    write_clip(tmp_path / "mask.mp4", frames=18, sound=None)
    return tmp_path


@pytest.mark.parametrize(
    "page",
    [
        pytest.param(page, id=page.name, marks=[pytest.mark.slow] if page.name in SLOW_PAGES else [])
        for page in PAGES
        if blocks(page, "python") or any(commands(page))
    ],
)
def test_a_page_runs_as_written(page, users_folder):
    for command in [*commands(page), [sys.executable, "-c", "\n".join(blocks(page, "python"))]]:
        done = subprocess.run(command, cwd=users_folder, capture_output=True, text=True)
        assert done.returncode == 0, f"{shlex.join(command)}\n{done.stderr}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
