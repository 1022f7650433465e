"""AesPA-Net against arrays that the authors' own code computed, with weights that follow from their keys."""

import numpy as np
import pytest
import torch
from PIL import Image

from export import build_engine
from sdk import Stylizer
from tests.authors_files import write_aespa
from training.authors import load_authors
from training.losses.contextual import contextual_loss
from training.losses.features import content_loss, identity_loss, total_variation
from training.losses.gram import image_style_loss, patch_style_loss
from training.losses.histogram import histogram_loss
from training.models.attention import attention_weights
from training.models.autoencoder import denormalise, normalise, standardise, to_points
from training.models.base import to_pixels, to_rgb
from training.models.repeatability import grey, similarities
from training.models.statistics import Statistics

WHOLE = np.s_[:, :]
# Alpha, the parts of the content and of the style, and the step at which the result is stored.
IMAGES = {
    "image": (0.6, WHOLE, WHOLE, 1),
    "image_alpha0": (0.0, WHOLE, WHOLE, 2),
    "image_alpha1": (1.0, WHOLE, WHOLE, 2),
    "image_cropped": (0.6, np.s_[:122, :150], np.s_[:100, :118], 1),
}


@pytest.fixture(scope="module")
def golden(shared):
    return dict(np.load(shared / "data/aespa-parity/golden.npz"))


@pytest.fixture(scope="module")
def pictures(shared):
    return [np.array(Image.open(shared / f"data/aespa-parity/{name}.png"))[..., ::-1] for name in ("content", "style")]


@pytest.fixture(scope="module")
def folder(shared, tmp_path_factory):
    return write_aespa(tmp_path_factory.mktemp("authors"))


@pytest.fixture(scope="module")
def model(folder):
    return load_authors(folder).requires_grad_(False)


def pixels(bgr):
    return torch.from_numpy(bgr.copy())[None].float()


def picture(bgr):
    return normalise(to_rgb(pixels(bgr)))


def assert_close(actual, expected, tolerance=1e-3):
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance)


@pytest.mark.parametrize("name", IMAGES)
def test_images(model, golden, pictures, name):
    alpha, content_part, style_part, step = IMAGES[name]
    code, _ = model.encode_style(pixels(pictures[1][style_part]), torch.zeros(1, 0))
    painted = model.paint(pixels(pictures[0][content_part]), code | {"alpha": torch.tensor([[alpha]])}, Statistics())
    assert_close(normalise(to_rgb(painted))[0, :, ::step, ::step], golden[name])


def test_intermediates(model, golden, pictures):
    content, style = (model.encoder(picture(bgr)) for bgr in pictures)
    colorless = model.encoder(grey(picture(pictures[0])))[3]
    code = model.style_code(style, torch.tensor([[0.6]]))
    features = model.transform(content, colorless, code, Statistics())
    ours = {"gray_content.relu4_1": colorless, "attn4": features.attended[0], "attn5": features.attended[1]}
    ours |= {"merged": features.local, "wct": features.colored, "blend": features.mixed}
    for role, levels in (("content", content), ("style", style)):
        ours |= {f"{role}.relu{number}_1": level for number, level in enumerate(levels, 1)}

    assert {f"{name}.slice" for name in ours} == {name for name in golden if name.endswith(".slice")}
    for name, (x,) in ours.items():
        step = max(1, x.shape[1] // 16)
        assert list(x.shape) == list(golden[f"{name}.shape"])
        assert_close(x.mean((1, 2)), golden[f"{name}.mean"])
        assert_close(x.std((1, 2)), golden[f"{name}.std"])
        assert_close(x[:: len(x) // 8, ::step, ::step], golden[f"{name}.slice"])
    for level, step in ((4, 40), (5, 10)):
        weights = attention_weights(
            standardise(to_points(content[level - 1])), code[f"key{level}"], code[f"bias{level}"]
        )
        assert_close(weights[0, ::step], golden[f"softmax{level}.rows"], 1e-4)


@pytest.mark.parametrize(("name", "columns"), [("alpha", 160), ("alpha_square", 128)])
def test_alpha(model, golden, pictures, name, columns):
    style = picture(pictures[1][:, :columns])
    cases = torch.tensor([[similarities(level) for level in model.encoder(x, 3)] for x in (style, grey(style))])
    assert_close(cases[..., 0], golden[f"{name}.intra"], 1e-5)
    assert_close(cases[..., 1], golden[f"{name}.inter_all_pairs"], 1e-5)
    assert_close(model.measure_alpha(style, model.encoder(style, 3)).item(), golden[f"{name}.all_pairs"], 1e-5)


def test_losses(model, golden, pictures):
    result, style = (picture(bgr[:, :128]) for bgr in pictures)
    ours, theirs = model.encoder(result), model.encoder(style)
    losses = {
        "loss.content": content_loss(ours[3:], theirs[3:]),
        "loss.image": image_style_loss(ours[3:], theirs[3:]),
        "loss.identity": identity_loss(ours[1:], theirs[1:]),
        "loss.patch_alpha0.85": patch_style_loss(result, style, torch.tensor([0.85]), lambda x: model.encoder(x)[3:]),
        "loss.cx": contextual_loss(theirs[3], ours[3]),
        "loss.color": histogram_loss(result, style),
        "loss.tv": total_variation(result),
    }
    expected = {name: value.item() for name, value in golden.items() if name.startswith("loss.")}
    assert {name: value.item() for name, value in losses.items()} == pytest.approx(expected, rel=1e-4)


@pytest.mark.slow
def test_the_engine_built_from_the_authors_folder_paints_their_images(folder, golden, pictures, tmp_path):
    build_engine.main([str(folder), "-o", str(tmp_path / "authors.engine"), "--backend", "onnxruntime"])
    stylizer = Stylizer(tmp_path / "authors.engine", stroke="native", device="cpu")
    for name, (stylizer.alpha, content_part, style_part, step) in IMAGES.items():
        stylizer.set_style(pictures[1][style_part])
        expected = to_pixels(denormalise(torch.from_numpy(golden[name])[None]))[0].clamp(0, 255).round()
        assert_close(stylizer.run(pictures[0][content_part])[::step, ::step].astype(int), expected, 1)
