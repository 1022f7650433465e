import ast
import os
import subprocess
import sys
import venv
import zipfile
from graphlib import TopologicalSorter
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import sdk
from tests.media_files import read_video, write_card, write_clip

ROOT = Path(__file__).resolve().parents[1]
LAYERS = ["runtime", "training", "export", "sdk"]  # each may import only those before it


@pytest.mark.parametrize("package", LAYERS[:-1])
def test_imports_point_one_way(package):
    imported = set()
    for path in (ROOT / package).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Import | ast.ImportFrom):
                modules = [node.module] if isinstance(node, ast.ImportFrom) else [alias.name for alias in node.names]
                imported |= {(module or "").split(".")[0] for module in modules}
    assert "runtime" in imported
    assert not imported & set(LAYERS[LAYERS.index(package) + 1 :])


RUNTIME_LAYERS = ["errors", "files", "recent", "command", "downloads", "vgg_layers", "graph_builder", "pictures"]
RUNTIME_LAYERS += ["engine", "kernels", "backends", "styles", "paint"]


def test_the_runtime_is_in_layers_and_no_modules_import_each_other_in_a_circle():
    """Imports inside functions count too."""
    paths = [path.relative_to(ROOT) for package in LAYERS for path in (ROOT / package).rglob("*.py")]
    modules = {".".join(path.with_suffix("").parts).removesuffix(".__init__"): path for path in paths}
    needs = {name: set() for name in modules}
    for name, path in modules.items():
        for node in ast.walk(ast.parse((ROOT / path).read_text("utf-8"))):
            if isinstance(node, ast.ImportFrom):
                parts = [f"{node.module}.{alias.name}" for alias in node.names]
                needs[name] |= {part if part in modules else node.module for part in parts} & modules.keys()
    del needs["sdk"]  # which only names what it loads on first use
    list(TopologicalSorter(needs).static_order())
    for name, imported in needs.items():
        if name.startswith("runtime."):
            layers = [RUNTIME_LAYERS.index(module.split(".")[1]) for module in (name, *imported) if "." in module]
            assert layers[0] == max(layers), name


@pytest.mark.parametrize("engine", ["live", "aespa", "tfpac"])
def test_painting_loads_neither_torch_nor_the_network(engine):
    script = f"""
import sys
events = []
sys.addaudithook(lambda event, _: events.append(event) if event.startswith("socket.") else None)
import numpy, sdk
sdk.Stylizer({engine!r}, style="udnie").run(numpy.zeros((40, 50, 3), "uint8"))
print(events, sorted({{"torch", "cv2", "huggingface_hub", "training", "export", "onnx"}} & sys.modules.keys()))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[] []"


def test_a_job_leaves_no_trace_and_a_forked_child_that_painted_can_exit(tmp_path):
    script = """
import os, signal, sys, numpy, sdk
assert os.environ["ORT_DISABLE_TELEMETRY"] == "1" and "onnxruntime" not in sys.modules
sdk.stylize_file(stylizer := sdk.Stylizer(style="udnie", device="cpu"), "in.mp4", "out.mp4")
if not os.fork():
    signal.alarm(60)
    stylizer.run(numpy.zeros((40, 50, 3), "uint8")), stylizer.close(), sys.exit()
sys.exit(os.wait()[1])
"""
    write_clip(tmp_path / "in.mp4", 2)
    bare = {
        "HOME": str(tmp_path),
        "TMPDIR": str(tmp_path),
        "PYTHONPATH": str(ROOT),
        "IMPASTO_CACHE": os.environ["IMPASTO_CACHE"],
    }
    subprocess.run([sys.executable, "-c", script], check=True, cwd=tmp_path, env=bare)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in.mp4", "out.mp4"]


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    subprocess.run([sys.executable, "-m", "build", "--wheel", "--no-isolation", "-o", folder, ROOT], check=True)
    return next(folder.glob("*.whl"))


def test_the_wheel_holds_the_models_and_is_under_30_mb(wheel):
    names = zipfile.ZipFile(wheel).namelist()
    assert {f"runtime/engine/models/{name}.engine" for name in ("live", "aespa", "tfpac")} <= set(names)
    assert sum(name.endswith(".style") for name in names) == 15
    assert wheel.name.startswith(f"impasto-{sdk.__version__}-")
    assert "training/configs/live.toml" in names
    assert "runtime/engine/models/studio.graphs" in names
    page = [path.relative_to(ROOT).as_posix() for path in (ROOT / "sdk/server/page").rglob("*.*")]
    assert "sdk/server/page/index.html" in page and set(page) <= set(names)
    assert wheel.stat().st_size < 30e6


@pytest.mark.slow
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_a_bare_install_paints_a_photo_and_a_video(wheel, tmp_path, source):
    venv.create(tmp_path / "env", with_pip=True)
    programs = tmp_path / "env/bin"
    subprocess.run(
        [programs / "pip", "install", "-q", wheel if source == "wheel" else f"git+file://{ROOT}"], check=True
    )
    write_card(tmp_path / "in.png"), write_clip(tmp_path / "in.mp4")
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    for suffix in ("png", "mp4"):
        command = [programs / "impasto", "stylize", f"in.{suffix}", "--style", "udnie", "-o", f"out.{suffix}"]
        subprocess.run(command, check=True, cwd=tmp_path, env=environment)
    before, after = (np.asarray(Image.open(tmp_path / name), int) for name in ("in.png", "out.png"))
    assert np.abs(after - before).mean() > 10
    assert len(read_video(tmp_path / "out.mp4").frames) == 12
    assert not list((tmp_path / "env").glob("lib/*/site-packages/torch"))
