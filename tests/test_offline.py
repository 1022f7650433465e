"""Carrying packages to a GPU machine in parts."""

import os
import zipfile

import pytest

from benchmarks import offline
from runtime.backends.cuda import driver


@pytest.fixture
def parts(tmp_path):
    with zipfile.ZipFile(wheel := tmp_path / "carried-1-py3-none-any.whl", "w") as archive:
        archive.writestr("carried/data", os.urandom(25_000))
        archive.writestr("carried-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: carried\nVersion: 1\n")
        archive.writestr("carried-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        archive.writestr("carried-1.dist-info/RECORD", "")
    return offline.split([wheel], tmp_path / "kit", 12_000)


def test_parts_may_arrive_one_at_a_time_in_any_order(parts, tmp_path):
    assert len(parts) == 3 and max(part.stat().st_size for part in parts) == 12_000
    for number, part in enumerate(reversed(parts)):
        (brought := tmp_path / f"trip{number}").mkdir()
        part.rename(brought / part.name)
        if number < 2:
            with pytest.raises(SystemExit, match=str(offline.PARTS_MISSING)):
                offline.install(brought, tmp_path / "work")
    assert (offline.install(brought, tmp_path / "work") / "carried/data").stat().st_size == 25_000


def test_a_damaged_part_is_noticed_and_can_be_brought_again(parts, tmp_path):
    sound = parts[1].read_bytes()
    parts[1].write_bytes(sound[:-1])
    with pytest.raises(SystemExit, match="damaged"):
        offline.install(parts[1].parent, tmp_path / "work")
    parts[1].write_bytes(sound)
    assert (offline.install(parts[1].parent, tmp_path / "work") / "carried").is_dir()


@pytest.mark.skipif(driver.gpu_present(), reason="needs a machine without a GPU")
def test_without_a_gpu_the_run_fails_rather_than_skips(tmp_path, capfd):
    assert offline.run_checks(tmp_path / "site", tmp_path / "out", ["benchmark", "tests"]) == 1
    assert "onnxruntime opens: NO" in capfd.readouterr().out
    assert "No NVIDIA GPU" in (tmp_path / "out/log.txt").read_text()


@pytest.mark.parametrize(
    "text", ["onnxruntime-gpu[cuda]>=1; x", "onnxruntime_gpu-1.32.0-cp312.whl", "ONNXRuntime_GPU==1"]
)
def test_a_package_has_one_name(text):
    assert offline.package_name(text) == "onnxruntime-gpu"
