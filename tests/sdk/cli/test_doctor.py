import json
from functools import partial
from importlib import metadata

import av
import pytest
from typer.testing import CliRunner

import sdk
from runtime.backends.cuda import driver
from sdk import doctor
from sdk.cli import app
from tests.doubles.fixtures import cuda, tensorrt  # noqa: F401

PROVIDERS = metadata.packages_distributions()


@pytest.fixture(autouse=True)
def _plain_machine(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(driver, "gpu_present", lambda: False)
    monkeypatch.setattr(metadata, "packages_distributions", lambda: PROVIDERS)  # slow to list


def examine():
    result = CliRunner().invoke(app, ["doctor", "--json"])
    findings = {finding["subject"]: finding for finding in json.loads(result.stdout)}
    problems = {subject: each["detail"] for subject, each in findings.items() if each["status"] == "problem"}
    assert result.exit_code == bool(problems)
    return findings["device"]["detail"], problems


def test_a_machine_without_a_gpu_is_healthy():
    assert examine() == ("cpu, with onnxruntime", {})
    assert "No NVIDIA GPU" in CliRunner().invoke(app, ["doctor"]).stdout


@pytest.mark.usefixtures("tensorrt")
def test_a_working_gpu_is_named():
    assert examine() == ("cuda:0, with tensorrt", {})


def test_an_old_driver_comes_with_its_cure(request):
    request.getfixturevalue("cuda").version = 12020
    device, problems = examine()
    assert device.startswith("cpu")
    assert "driver 580" in problems["gpu"]


def test_onnxruntime_over_onnxruntime_gpu_is_noticed(monkeypatch):
    version = doctor._version
    monkeypatch.setattr(doctor, "_version", lambda name: "1.30" if name.startswith("onnxruntime") else version(name))
    assert "pip uninstall -y onnxruntime onnxruntime-gpu && pip install onnxruntime-gpu" in examine()[1]["onnxruntime"]


def test_a_users_own_modules_are_noticed_but_a_plain_folder_is_not(tmp_path):
    (tmp_path / "export.py").touch()
    (tmp_path / "runtime").mkdir()
    (tmp_path / "training").mkdir()
    (tmp_path / "training" / "__init__.py").touch()
    problems = examine()[1]
    assert problems.keys() == {"export", "training"}
    assert str(tmp_path / "export.py") in problems["export"]


def test_another_distribution_with_one_of_our_names_is_noticed(monkeypatch):
    monkeypatch.setitem(PROVIDERS, "training", ["impasto", "other-project"])
    assert "pip uninstall other-project" in examine()[1]["training"]


def test_a_cache_that_cannot_be_written_is_noticed(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("IMPASTO_CACHE", str(tmp_path / "file"))
    assert "IMPASTO_CACHE" in examine()[1]["cache"]


def test_video_that_cannot_be_read_is_noticed(monkeypatch):
    monkeypatch.setattr("av.open", partial(av.open, an_option_that_has_gone=1))
    assert "an_option_that_has_gone" in examine()[1]["video"]


def test_the_version_is_the_packages():
    assert CliRunner().invoke(app, ["--version"]).stdout == f"impasto {sdk.__version__}\n"
