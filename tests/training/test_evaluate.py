import json

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import save_file
from skimage import data

from runtime.errors import CheckpointError, ImpastoWarning, SettingError
from runtime.graph_builder import GraphBuilder
from tests.paper_models import lively, paper_model, pixels
from training.checkpoint import save_checkpoint
from training.evaluate import depth, judge, measures, run
from training.evaluate.__main__ import main
from training.evaluate.candidates import ModelCandidate, Pair
from training.evaluate.statistics import summarise
from training.evaluate.steadiness import steadiness
from training.models.autoencoder import Encoder
from training.models.vgg import Vgg
from training.pictures import Source

PHOTOS = ("<b>&a", "b")


def image(seed, size=(64, 64)):
    return Image.fromarray(pixels(*size, seed)[0].byte().numpy())


class TinyJudge:
    def squares(self, picture):
        return torch.tensor(np.array(picture.reduce(4))).flatten(0, 1).float()


@pytest.fixture
def work(tmp_path, monkeypatch):
    """Two photos, a style, and a depth network that takes a picture's red for its depth."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(run, "Encoder", lambda kind, *args, **options: Encoder("slim", *args, **options))  # for speed
    monkeypatch.setattr(run, "Judge", TinyJudge)
    torch.manual_seed(0)
    save_file(lively(Vgg("slim", 5)).state_dict(), "slim.safetensors")
    for folder in ("photos", "tool"):
        (tmp_path / folder).mkdir()
    for seed, name in enumerate(PHOTOS):
        Image.eval(image(seed), lambda level: level // 2).save(f"photos/{name}.png")
    image(5, (70, 90)).save("style.png")
    graph = GraphBuilder("depth")
    red = graph.input("picture", np.float32, (1, 3, "height", "width")).op("Gather", np.array(0), axis=1)
    graph.output("depth", red * (0.229 * 255), np.float32, (1, "height", "width"))
    (tmp_path / "depth.onnx").write_bytes(graph.build())
    return tmp_path


def evaluate(*arguments):
    main(["--content", "photos", "--style", "style.png", "--size", "64", "--encoders", ".", *arguments])


def test_a_model_and_a_folder_are_reported_side_by_side(work, capsys):
    Image.open(f"photos/{PHOTOS[0]}.png").save(f"tool/{PHOTOS[0]}.png")
    Image.eval(Image.open("photos/b.png"), lambda level: level + 10).save("tool/b_style.png")
    evaluate("--model", "live", "--outputs", "tool", "--depth", "depth.onnx")

    report = json.loads((work / "evaluation/report.json").read_text())
    untouched = report["pairs"][0]["scores"]["tool/"]
    assert (untouched["content_fidelity"], untouched["depth_mae"]) == pytest.approx((1, 0), abs=1e-5)
    tool, model = report["means"]["tool/"], report["means"]["live"]
    assert (tool["depth_mae"], tool["depth_rmse"]) == pytest.approx((5, 50**0.5), rel=0.01)
    assert model["content_fidelity"] < tool["content_fidelity"]
    assert (untouched["likeness"], untouched["subject"]) == pytest.approx((0, 1), abs=1e-5)
    assert model["color"] < tool["color"] and report["summaries"]["live"]["subject"]["wins"] == 0
    page = (work / "evaluation/index.html").read_text("utf-8")
    assert "&lt;b&gt;&amp;a" in page and "<b>" not in page
    pictures = list(work.glob("evaluation/pictures/*"))
    assert len(pictures) == 8 and all(f'src="pictures/{path.name}"' in page for path in pictures)
    assert "Depth RMSE" in capsys.readouterr().out


def test_a_style_is_at_no_distance_from_itself():
    take, style, other = (
        measures.Measures(lively(Encoder("slim", 5, "average", True, True))),
        image(0),
        image(1, (256, 256)),
    )
    targets = take.features(other), take.marks(style, take.features(style))
    same, different = take(style, *targets), take(other, *targets)
    assert same["style_loss"] == same["pattern_difference"] == 0
    assert min(different["style_loss"], different["pattern_difference"]) > 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--outputs", "photos", "--style", "style.png", "photos", "--all-pairs"], "has no result for"),
        (["--outputs", "photos", "-o", "photos/report"], "Choose another --output"),
        (["--outputs", "photos", "--size", "8"], "from 32 to 2048"),
        (["--outputs", "photos", "--depth", "style.png"], "Cannot use the depth model"),
        (["--model", "missing.safetensors"], "missing.safetensors"),
    ],
)
def test_mistakes_are_explained(work, arguments, message):
    with pytest.raises(SystemExit, match=message):
        evaluate(*arguments)


def test_only_the_default_depth_model_may_be_out_of_reach(monkeypatch):
    def offline(*_):
        raise OSError("offline")

    monkeypatch.setattr(depth, "hf_hub_download", offline)
    with pytest.warns(ImpastoWarning, match="left out"):
        assert depth.open_depth(None) is None
    with pytest.raises(CheckpointError, match="someone/depth"):
        depth.open_depth("someone/depth")


def test_ablations_change_the_picture(work):
    pair, photo = Pair(Source("photo", work), Source("style", work / "style.png")), image(0)
    for plain, changed in (("live:alpha=0", "live:alpha=1"), ("tfpac", "tfpac:entry=1")):
        assert ModelCandidate(plain, False, work)(pair, photo) != ModelCandidate(changed, False, work)(pair, photo)
    for wrong in ("aespa:alpha=2", "aespa:entry=0", "tfpac:alpha=1", "tfpac:entry=3"):
        with pytest.raises(SettingError, match="Cannot paint with"):
            ModelCandidate(wrong, False, work)(pair, photo)


def test_one_outlier_moves_the_mean_but_not_the_median_or_the_wins():
    ours, peer = [1, 1, 1, 13], [2, 2, 2, 2]
    pairs = [
        {"ours": {"likeness": a, "style": a}, "peer": {"likeness": b, "style": b}}
        for a, b in zip(ours, peer, strict=True)
    ]
    likeness, style = summarise(pairs)["ours"].values()
    assert (likeness.mean, likeness.error, likeness.median) == pytest.approx((4, 3, 1))
    assert (likeness.ratio, likeness.ratio_error, likeness.wins, style.wins) == pytest.approx((2, 1.5, 1, 3))


def test_flicker_is_a_share_of_that_of_stills():
    def paint(frames, as_clip):
        return [
            Image.eval(frame, lambda x, n=n: x // 2 + n % 2 * (10 if as_clip else 40)) for n, frame in enumerate(frames)
        ]

    scores = steadiness(image(0), paint)
    assert scores == pytest.approx({"still_flicker": 0.25, "pan_flicker": 0.25, "pan_detail": 1}, abs=0.01)


@pytest.mark.slow
def test_a_checkpoint_is_measured_on_clips(work):
    save_checkpoint("model.safetensors", paper_model("tfpac"))
    evaluate("--model", "model.safetensors", "--clips", "--depth", "none")
    assert (
        json.loads((work / "evaluation/report.json").read_text())["means"]["model.safetensors"]["still_flicker"] < 0.5
    )


@pytest.mark.slow
@torch.no_grad()
def test_the_judge_puts_the_photo_at_0_and_the_painting_at_1():
    photo, painting = (judge.Judge().squares(Image.fromarray(x[:140, 150:290])) for x in (data.cat(), data.coffee()))
    assert judge.verdict(photo, photo, painting) == pytest.approx({"likeness": 0, "subject": 1}, abs=1e-4)
    taken = judge.verdict(painting, photo, painting)
    assert taken["likeness"] == pytest.approx(1, abs=1e-4) and taken["subject"] < 0.4
