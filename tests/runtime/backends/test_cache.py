import subprocess
import sys

import pytest

from runtime.backends import cache

# Takes the lock, starts writing, says so, and finishes when a line arrives.
WRITER = """
import os, sys
from runtime.backends import cache

def pause(descriptor):
    print("writing", flush=True)
    sys.stdin.readline()

os.fsync = pause
path = cache.path_for("plans", "key")
print("waiting", flush=True)
with cache.locked(path):
    if cache.read(path) is None:
        cache.write(path, sys.argv[1].encode())
"""


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.setenv("IMPASTO_CACHE", str(tmp_path))
    return cache.path_for("plans", "key")


def start_writer(text):
    writer = subprocess.Popen([sys.executable, "-c", WRITER, text], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    assert writer.stdout.readline().strip() == b"waiting"
    return writer


def test_of_two_processes_only_one_builds(path):
    first = start_writer("first")
    assert first.stdout.readline().strip() == b"writing"
    second = start_writer("second")
    assert cache.read(path) is None
    first.communicate(b"\n")
    assert second.communicate(b"\n")[0] == b""
    assert cache.read(path) == b"first"


def test_a_killed_build_leaves_no_entry_and_no_lock(path):
    with start_writer("first") as killed:
        assert killed.stdout.readline().strip() == b"writing"
        killed.kill()
    assert cache.read(path) is None
    assert list(path.parent.glob("*.part"))
    start_writer("second").communicate(b"\n")
    assert cache.read(path) == b"second"
    assert not list(path.parent.glob("*.part"))
