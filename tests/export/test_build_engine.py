import subprocess
import sys
import zipfile
from dataclasses import replace

import numpy as np
import onnx
import pytest
import torch

import sdk
from export.build_engine import build_engine, main
from export.check import check_engine
from runtime.engine import Engine
from runtime.engine.shipped import load_engine
from runtime.errors import EngineError
from runtime.pictures.probe import probe_picture
from tests.tiny_training import same_weights
from training.checkpoint import load_checkpoint, model_of

FRAME = probe_picture(70, 93)


@pytest.fixture(scope="module")
def fresh_engine(tiny_run, tmp_path_factory):
    path = tmp_path_factory.mktemp("engines") / "fresh.engine"
    main([str(tiny_run / "model.safetensors"), "--style", "starry-night", "-o", str(path)])
    return path


def test_a_fresh_checkpoint_paints_with_a_preset_inside(fresh_engine):
    painted = sdk.Stylizer(fresh_engine).run(FRAME)
    assert painted.shape == FRAME.shape
    assert painted.std() > 5
    assert np.abs(painted.astype(int) - FRAME).mean() > 5


def test_an_engine_restores_its_checkpoint(fresh_engine, tiny_run):
    assert same_weights(load_checkpoint(fresh_engine).model, load_checkpoint(tiny_run).model)


def test_the_graphs_are_standard_onnx_with_the_custom_op_and_no_paths(fresh_engine):
    with zipfile.ZipFile(fresh_engine) as archive:
        graphs = [archive.read(name) for name in ("style.onnx", "frame.onnx")]
    for graph in graphs:
        onnx.checker.check_model(graph)
        assert b"site-packages" not in graph
        assert b"live.py" not in graph
    assert "ImpastoAttention" in [node.op_type for node in onnx.load_from_string(graphs[1]).graph.node]


def test_the_check_catches_a_graph_that_differs(fresh_engine, tiny_run):
    model = load_checkpoint(tiny_run).model
    with torch.no_grad():
        model.head.bias += 0.1
    with pytest.raises(EngineError, match="differ from PyTorch"):
        check_engine(Engine.load(fresh_engine), model)


def test_compacting_an_engine_changes_no_result(fresh_engine, tmp_path):
    engine = Engine.load(fresh_engine)
    smaller = Engine.load(build_engine(fresh_engine, tmp_path / "small.engine", compact=True))
    assert sum(map(len, smaller.members.values())) < sum(map(len, engine.members.values()))
    assert np.array_equal(sdk.Stylizer(smaller).run(FRAME), sdk.Stylizer(engine).run(FRAME))


@pytest.mark.parametrize("name", ["live", "aespa", "tfpac"])
def test_shipped_engines_agree_with_pytorch(name):
    engine = load_engine(name)
    assert check_engine(engine, model_of(engine), [(1, 1), (17, 300), (131, 97)]) <= 1


def test_a_shipped_model_builds_without_torch(tmp_path):
    script = "import sys; sys.modules['torch'] = None; from export.build_engine import main; main()"
    command = [sys.executable, "-c", script, "live", "--style", "starry-night", "-o", tmp_path / "s.engine"]
    subprocess.run(command, check=True)
    assert np.array_equal(sdk.Stylizer(tmp_path / "s.engine").run(FRAME), sdk.Stylizer(style="starry-night").run(FRAME))
    onnx.checker.check_model(zipfile.ZipFile(tmp_path / "s.engine").read("frame.onnx"))


def test_rebuilding_keeps_the_style_and_replaces_the_plans(fresh_engine, tmp_path):
    pytest.importorskip("tensorrt_rtx")
    planned = Engine.load(build_engine(fresh_engine, tmp_path / "a.engine", target="sm86"))
    assert {plan.target for plan in planned.manifest.plans} == {"sm86"}
    strange = replace(planned, members=planned.members | {plan.member: b"?" for plan in planned.manifest.plans})
    rebuilt = Engine.load(build_engine(strange.save(tmp_path / "b.engine"), tmp_path / "c.engine", target="sm89"))
    assert {plan.target for plan in rebuilt.manifest.plans} == {"sm89"}
    assert b"?" not in rebuilt.members.values()
    assert np.array_equal(sdk.Stylizer(rebuilt).run(FRAME), sdk.Stylizer(fresh_engine).run(FRAME))


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["missing.safetensors"], "missing.safetensors"),
        (["empty.engine"], "empty.engine is damaged"),
        (["notes.txt"], "notes.txt"),
        (["live", "--style", "notes.txt"], "notes.txt"),
        (["live", "--backend", "onnxruntime", "--target", "sm86"], "for TensorRT"),
        (["live", "--steady"], "--steady is for a file that ends in .onnx"),
        (["live", "--strength", "0"], "--strength is for a file"),
        (["live", "-o", "a.onnx"], "Add --style"),
        (["studio", "--style", "udnie", "-o", "a.onnx"], "studio .* cannot be one file"),
        (["live", "--style", "udnie", "--steady", "-o", "a.onnx"], "--steady needs .* --size"),
        (["live", "--style", "udnie", "--stroke", "2", "-o", "a.onnx"], "--stroke needs .* --size"),
        (["live", "--style", "udnie", "--stroke", "wide", "-o", "a.onnx"], "stroke must be"),
        (["live", "--style", "udnie", "--strength", "nan", "-o", "a.onnx"], "from 0 to 1"),
        (["live", "--style", "udnie", "--target", "sm86", "-o", "a.onnx"], "--target has no effect"),
        (["live", "--style", "udnie", "--mask", "notes.txt", "-o", "a.onnx"], "mask"),
        (["live", "--style", "udnie", "--mask", "person", "-o", "a.onnx"], "still pictures"),
        (["live", "--style", "udnie", "--size", "0x5", "-o", "a.onnx"], "1280x720"),
        (["live", "--style", "udnie", "--size=5000x5000", "--stroke=native", "--steady", "-o", "a.onnx"], "too large"),
        (["empty.engine", "-o", "empty.engine"], "also an input"),
    ],
)
def test_bad_input_gets_one_error_and_no_output(tmp_path, monkeypatch, arguments, words):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "empty.engine").touch()
    (tmp_path / "notes.txt").write_text("hello")
    with pytest.raises(SystemExit, match=f"^error: .*{words}"):
        main(["-o", "out.engine", *arguments])
    assert sorted(path.name for path in tmp_path.iterdir()) == ["empty.engine", "notes.txt"]
