import os
import signal
import socket
import sys
import threading
import time
from collections import UserDict

import psutil
import pytest

import sdk
from runtime.errors import notice
from sdk.jobs.cluster import connected
from sdk.jobs.workers import plan_workers
from tests.media_files import read_video, write_card, write_clip


@pytest.mark.parametrize(
    ("nodes", "device", "plan"),
    [
        ([{"CPU": 8}, {"CPU": 16, "GPU": 4}, {"GPU": 1}], "auto", (5, {"num_gpus": 1, "num_cpus": 0})),
        ([{"CPU": 16, "GPU": 4}, {"CPU": 64}], "cpu", (20, {"num_cpus": 4})),
        ([{}, {"CPU": 2}], "auto", (2, {"num_cpus": 1})),
    ],
)
def test_there_is_one_worker_a_gpu_or_a_share_of_the_cpus(nodes, device, plan):
    assert plan_workers(nodes, device) == plan


def test_asking_for_gpus_that_are_not_there_is_an_error():
    with pytest.raises(sdk.DeviceError, match="no GPU"):
        plan_workers([{"CPU": 8}], "cuda")


def test_an_address_where_nothing_listens_is_refused_at_once():
    pytest.importorskip("ray")
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        with pytest.raises(sdk.SettingError, match="ray status"), connected(f"127.0.0.1:{silent.getsockname()[1]}"):
            pass


def kill_the_worker_that_writes_a_video(folder, killed):
    deadline = time.monotonic() + 300
    while not killed and time.monotonic() < deadline:
        time.sleep(0.05)
        for process in psutil.Process().children(recursive=True) if any(folder.glob(".*.mp4.*.part")) else ():
            try:
                if any(".mp4." in file.path for file in process.open_files()):
                    os.kill(process.pid, signal.SIGKILL)
                    killed.append(process.pid)
            except psutil.Error:
                continue


@pytest.fixture(scope="module")
def cluster():
    """A real cluster that only this machine can reach. Ray has no public way to keep one from probing cloud hosts."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RAY_USAGE_STATS_ENABLED", "0")
        patch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
        ray = pytest.importorskip("ray")
        patch.setattr("ray._private.node.Node.start_api_server", lambda *args, **kwargs: None)
        patch.setattr("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False)
        address = ray.init("local", num_cpus=2, log_to_driver=False).address_info["gcs_address"]
        assert address.startswith("127.0.0.1:")
        yield address
        ray.shutdown()


class LoudSettings(UserDict):
    """Gives a notice as a worker makes its Stylizer."""

    def keys(self):
        notice("Painting slowly")
        return super().keys()


def test_local_workers_need_no_ray_and_their_notices_and_errors_come_back(stylizer, tmp_path, monkeypatch):
    monkeypatch.setattr("sdk.jobs.folders.is_connected", lambda: False)
    monkeypatch.setitem(sys.modules, "ray", None)
    monkeypatch.setattr("sdk.jobs.local_workers.worker_settings", lambda *args: LoudSettings(device="abacus"))
    write_card(tmp_path / "in" / "a.png")
    with pytest.warns(sdk.ImpastoWarning, match="Painting slowly"), pytest.raises(sdk.ImpastoError, match="abacus"):
        sdk.stylize_folder(stylizer, tmp_path / "in", tmp_path / "out", ray="local")


@pytest.mark.parametrize("where", ["local", "cluster"])
def test_workers_finish_the_job_though_one_is_killed(stylizer, tmp_path, request, where):
    address = request.getfixturevalue("cluster") if where == "cluster" else "local"
    source, target = tmp_path / "in", tmp_path / "out"
    for index in range(4):
        write_card(source / f"{index}.png", 40 + index)
    write_clip(source / "2.mp4", 250)
    (source / "bad.png").write_text("no picture")
    killed = []
    killer = threading.Thread(target=kill_the_worker_that_writes_a_video, args=(target, killed), daemon=True)
    killer.start()
    report = sdk.stylize_folder(stylizer, source, target, ray=address)
    assert killed and len(report.painted) == 5 and list(report.failed) == [source / "bad.png"]
    assert len(read_video(target / "2.mp4").frames) == 250 and not list(target.glob(".*.part"))
    here = sdk.stylize_file(stylizer, source / "3.png", tmp_path / "here.png")
    assert here.read_bytes() == (target / "3.png").read_bytes()
    assert not sdk.stylize_folder(stylizer, source, target).painted
