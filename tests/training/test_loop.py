import os
import shutil
import subprocess
import sys
import time

import pytest
import torch
from filelock import FileLock
from PIL import Image
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from runtime.errors import CheckpointError, DeviceError, SettingError, TrainingError
from tests.tiny_training import same_weights, tiny_arguments, tiny_config
from training.checkpoint import load_checkpoint, read_tensors
from training.config import CONFIGS, load_config
from training.loop import STATE_FILE, train
from training.losses.live import LiveObjective
from training.train import main

ONE_THREAD = os.environ | {"OMP_NUM_THREADS": "1"}


def curve(run, name):
    return [event.value for event in EventAccumulator(str(run / "curves")).Reload().Scalars(name)]


def test_a_run_leaves_a_checkpoint_curves_and_a_sheet(tiny_run):
    checkpoint = load_checkpoint(tiny_run)
    assert checkpoint.model.name == "live"
    assert {"preset.p0", "preset.p1"} <= checkpoint.extras.keys()
    assert len(curve(tiny_run, "style")) == 4
    assert Image.open(tiny_run / "samples.jpg").size == (160, 240)


def test_training_lowers_the_loss(training_set, tmp_path):
    train(tiny_config(training_set, steps=30, save_every=30, **{"optimiser.rate": 5e-3}), tmp_path)
    color = curve(tmp_path, "colour")
    assert sum(color[-8:]) / 8 < 0.8 * sum(color[:3]) / 3


def test_a_killed_run_resumes_exactly(training_set, tmp_path):
    def command(name):
        return [sys.executable, "-m", "training.train", "-o", tmp_path / name, *tiny_arguments(training_set, steps=12)]

    subprocess.run(command("whole"), check=True, env=ONE_THREAD)
    with subprocess.Popen(command("killed"), env=ONE_THREAD) as process:
        while process.poll() is None and not (tmp_path / "killed" / STATE_FILE).exists():
            time.sleep(0.005)
        process.kill()
    assert 0 < read_tensors(tmp_path / "killed" / STATE_FILE, "run")[1]["progress"]["step"] < 12
    subprocess.run(command("killed"), check=True, env=ONE_THREAD)
    assert same_weights(*(load_checkpoint(tmp_path / name).model for name in ("whole", "killed")))


def test_two_processes_share_their_gradients(training_set, tmp_path):
    script = tmp_path / "worker.py"
    script.write_text(
        "import os, sys, training.loop as loop, training.train\n"
        "from training.checkpoint import weights_id\n"
        "run = loop.run\n"
        "def run_and_tell(trainer, *rest):\n"
        "    run(trainer, *rest)\n"
        "    open(sys.argv[0] + os.environ['RANK'], 'w').write(weights_id(trainer.model))\n"
        "loop.run = run_and_tell\n"
        "training.train.main()\n"
    )
    arguments = tiny_arguments(training_set, steps=2, **{"optimiser.average": 0.0})
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--local-addr=127.0.0.1"]
    rendezvous = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0"]
    subprocess.run([*torchrun, *rendezvous, script, "-o", tmp_path / "two", *arguments], check=True, env=ONE_THREAD)
    main(["-o", str(tmp_path / "one"), *arguments])

    assert (tmp_path / "worker.py0").read_text() == (tmp_path / "worker.py1").read_text()
    one, two = (load_checkpoint(tmp_path / name).model.half_size.weight for name in ("one", "two"))
    assert (one - two).abs().max() > 1e-4  # the second process saw other pictures


def test_unreadable_pictures_are_skipped_and_counted(training_set, tmp_path):
    photos = shutil.copytree(training_set / "photos", tmp_path / "photos")
    (photos / "p0.jpg").write_bytes(b"")
    (photos / "p1.jpg").write_text("<html>")
    (photos / "p2.jpg").write_bytes((photos / "p2.jpg").read_bytes()[:1500])
    train(tiny_config(training_set, steps=6, **{"data.content": [str(photos)]}), tmp_path / "run")
    assert (tmp_path / "run/unreadable.txt").read_text().splitlines() == [str(photos / f"p{n}.jpg") for n in range(3)]
    assert curve(tmp_path / "run", "unreadable")[-1] == 3


def test_a_step_with_a_nan_loss_leaves_the_weights_finite(training_set, tmp_path, monkeypatch):
    forward = LiveObjective.forward

    def poisoned(*arguments):
        outcome = forward(*arguments)
        return outcome._replace(terms={"style": outcome.terms["style"] * torch.nan})

    monkeypatch.setattr(LiveObjective, "forward", poisoned)
    model = load_checkpoint(train(tiny_config(training_set, steps=1), tmp_path)).model
    assert all(parameter.isfinite().all() for parameter in model.parameters())
    assert curve(tmp_path, "skipped") == [1]


def test_mixed_precision_and_a_warm_start(training_set, tiny_run, tmp_path):
    config = tiny_config(training_set, steps=1, precision="bf16", init=str(tiny_run), **{"optimiser.rate": 0.0})
    assert same_weights(load_checkpoint(train(config, tmp_path)).model, load_checkpoint(tiny_run).model)
    assert curve(tmp_path, "skipped") == [0]


def test_minutes_end_a_run(training_set, tmp_path):
    train(tiny_config(training_set, steps=10**6, minutes=1e-6), tmp_path)
    assert len(curve(tmp_path, "style")) == 2


def test_another_architecture_never_replaces_a_run(training_set, tiny_run, tmp_path):
    run = shutil.copytree(tiny_run, tmp_path / "run")
    with pytest.raises(CheckpointError, match="another architecture"):
        train(tiny_config(training_set, architecture={"palette": 3}), run)
    assert same_weights(load_checkpoint(run).model, load_checkpoint(tiny_run).model)


def test_one_folder_takes_one_run_at_a_time(training_set, tmp_path):
    with FileLock(tmp_path / "run.lock"), pytest.raises(TrainingError, match="Another run"):
        train(tiny_config(training_set), tmp_path)


@pytest.mark.parametrize(
    ("change", "error", "words"),
    [
        ({"data.content": ["nowhere"]}, TrainingError, "no content pictures in nowhere"),
        ({"data.style": []}, TrainingError, "--style"),
        ({"stepz": 3}, SettingError, "stepz"),
        ({"batch": 0}, SettingError, "batch"),
        ({"losses.colur": 1}, SettingError, "colur"),
        ({"device": "cuda:99"}, DeviceError, "cuda:99"),
        ({"init": "gone.safetensors"}, CheckpointError, "gone.safetensors"),
    ],
)
def test_wrong_settings_are_named(training_set, tmp_path, change, error, words):
    with pytest.raises(error, match=words):
        train(tiny_config(training_set, **change), tmp_path)


@pytest.mark.parametrize("path", sorted(CONFIGS.glob("*.toml")), ids=lambda path: path.stem)
def test_shipped_configs_load_by_name_and_by_path(path):
    assert load_config(path.stem) == load_config(str(path))
