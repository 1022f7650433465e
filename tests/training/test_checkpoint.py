import pickle
from dataclasses import replace

import pytest
import torch
from safetensors.torch import save_file

from runtime.engine.shipped import load_engine
from runtime.errors import CheckpointError
from training.checkpoint import MODEL_FILE, load_checkpoint, read_tensors, write_tensors


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda data: b"", "Cannot read"),
        (lambda data: data[: len(data) // 2], "Cannot read"),
        (lambda data: data[:-3] + b"\x01\x02\x03", "checksum"),
        (lambda data: data.replace(b'"format_version":"2"', b'"format_version":"9"'), "newer Impasto"),
        (lambda data: data.replace(b"half_size.bias", b"half_size.bios"), "whole Impasto model"),
    ],
)
def test_a_damaged_checkpoint_is_refused_by_name(tiny_run, tmp_path, damage, words):
    path = tmp_path / "hurt.safetensors"
    path.write_bytes(damage((tiny_run / MODEL_FILE).read_bytes()))
    with pytest.raises(CheckpointError, match=rf"(?=.*hurt\.safetensors).*{words}"):
        load_checkpoint(path)


@pytest.mark.parametrize("change", [{"blocks": [10**9] * 3}, {"widths": [2048] * 4}, {"palette": 10**9}])
def test_an_outsized_architecture_is_refused_before_it_is_built(tiny_run, tmp_path, change):
    tensors, facts = read_tensors(tiny_run / MODEL_FILE, "checkpoint")
    facts["architecture"] |= change
    write_tensors(tmp_path / "huge.safetensors", "checkpoint", tensors, facts)
    with pytest.raises(CheckpointError, match="whole Impasto model"):
        load_checkpoint(tmp_path / "huge.safetensors")


def test_an_engine_with_a_junk_graph_is_refused(tmp_path):
    engine = load_engine("live")
    junk = replace(engine, members=engine.members | {"frame.onnx": b"\xff" * 99}).save(tmp_path / "junk.engine")
    with pytest.raises(CheckpointError, match="damaged graph"):
        load_checkpoint(junk)


def test_other_safetensors_files_are_refused(tmp_path):
    save_file({"weight": torch.ones(2)}, tmp_path / "other.safetensors")
    with pytest.raises(CheckpointError, match="not an Impasto checkpoint"):
        load_checkpoint(tmp_path / "other.safetensors")


def test_a_pickle_is_never_run(tmp_path):
    class Payload:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    (tmp_path / "model.pth").write_bytes(pickle.dumps(Payload(), protocol=2))
    with pytest.raises(CheckpointError):
        load_checkpoint(tmp_path / "model.pth")
    assert not (tmp_path / "ran").exists()
