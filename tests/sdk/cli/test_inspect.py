import subprocess
import sys

import numpy as np
import onnxruntime as ort
import pytest
from PIL import Image
from skimage import data
from typer.testing import CliRunner

from runtime.engine.shipped import engine_names, load_engine
from runtime.errors import OutputError, SettingError
from runtime.styles import StyleEncoder, bake
from sdk.cli import app
from sdk.inspection.reading import read_style
from sdk.inspection.sheet import draw_sheet
from tests.toy_engine import toy_engine, write_toy_engine


@pytest.fixture(autouse=True)
def work(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Image.fromarray(data.coffee()[::3, ::3]).save("painting.png")
    write_toy_engine("toy.engine")
    return tmp_path


def inspect(*arguments):
    return CliRunner().invoke(app, ["inspect", *arguments], catch_exceptions=False).stdout


def test_alpha_is_printed_and_a_picture_drawn():
    lines = inspect("painting.png", "--engine", "toy.engine").splitlines()
    alpha = StyleEncoder(toy_engine()).encode("painting.png")["alpha"].item()
    assert [line.split()[1] for line in lines] == [f"{alpha:.3f}", "4", "painting-inspect.png"]
    assert np.asarray(Image.open("painting-inspect.png")).std() > 20


@pytest.mark.parametrize("name", engine_names())
def test_attention_is_read_from_a_shipped_models_graph(name):
    reading = read_style(load_engine(name), data.coffee()[:, :517], data.astronaut()[:100])
    assert reading.attention
    for attention in reading.attention:
        rows, columns, keys = attention.weights.shape
        assert rows / columns == reading.photo.shape[0] / reading.photo.shape[1]
        assert attention.on_photo == (name == "tfpac")
        assert attention.boxes.shape == (keys, 4)
        assert (attention.boxes[:, 2:] - attention.boxes[:, :2]).max() < 0.5
        np.testing.assert_allclose(attention.weights.sum(2), 1, rtol=1e-4)
    assert draw_sheet(reading).height > 600


def test_it_needs_no_torch():
    script = "import sys; sys.modules['torch'] = None; from sdk.cli import main; main()"
    result = subprocess.run([sys.executable, "-c", script, "inspect", "painting.png"], capture_output=True, text=True)
    assert result.stdout.startswith("alpha"), result.stderr


def test_an_engine_unpacks_into_files_that_other_tools_open(work):
    engine = bake(toy_engine(), "painting.png")
    engine.save("baked.engine")
    assert "style      inside" in inspect("baked.engine")
    written = inspect("baked.engine", "--unpack", "plain").splitlines()
    assert len(written) == len(list(work.glob("plain/*")))
    assert ort.InferenceSession("plain/frame.onnx", providers=["CPUExecutionProvider"]).get_outputs()
    colors = StyleEncoder(engine).encode("painting.png")["colors"]
    np.testing.assert_array_equal(np.fromfile("plain/code.colors.1x4x3.bin", "<f4"), colors.ravel())


@pytest.mark.parametrize(
    ("arguments", "error"),
    [
        (["painting.png", "--engine", "toy.engine", "-o", "painting.png"], OutputError),
        (["painting.png", "--unpack", "plain"], SettingError),
        (["toy.engine", "--photo", "painting.png"], SettingError),
    ],
)
def test_mistakes_are_refused(arguments, error):
    with pytest.raises(error):
        inspect(*arguments)
