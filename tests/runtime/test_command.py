import os
import signal
import subprocess
import sys
import textwrap

import pytest

from runtime.command import plain_errors
from runtime.errors import OutputError
from runtime.files import atomic_output

PRELUDE = """
import signal, sys
from runtime import command, files
signal.signal(signal.SIGINT, signal.default_int_handler)
def ctrl_c(): signal.raise_signal(signal.SIGINT)
"""


def run(script, folder):
    done = subprocess.run(
        [sys.executable, "-uc", PRELUDE + textwrap.dedent(script)],
        capture_output=True,
        text=True,
        cwd=folder,
        env=os.environ | {"IMPASTO_CACHE": ".", "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
    )
    return done.returncode, done.stdout, done.stderr


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGHUP"])
def test_a_signal_ends_a_command_without_an_exception_or_a_stray_file(tmp_path, name):
    script = f"""
        signal.signal(signal.{name}, signal.SIG_DFL)
        with command.plain_errors(), files.atomic_output("a.txt"), files.scratch_folder() as folder:
            (folder / "b.txt").touch()
            try:
                signal.raise_signal(signal.{name})
            except BaseException:
                print("a library could have swallowed it, or crashed on it")
    """
    assert run(script, tmp_path) == (130, "", "Interrupted.\n") and not list(tmp_path.iterdir())


def test_a_job_is_asked_to_stop_and_only_a_late_repeat_breaks_in(tmp_path):
    script = """
        with command.plain_errors(), command.cancel_on_signal() as cancel:
            ctrl_c(), ctrl_c()
            print(cancel.is_set())
            command.PATIENCE_SECONDS = -1
            ctrl_c()
            print("still stuck")
    """
    assert run(script, tmp_path) == (130, "True\n", "Interrupted.\n")


def test_a_closed_terminal_is_ignored_under_nohup(tmp_path):
    script = """
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
        with command.plain_errors():
            signal.raise_signal(signal.SIGHUP)
    """
    assert run(script, tmp_path) == (0, "", "")


@pytest.mark.parametrize(
    "error",
    [
        MemoryError(),
        OSError(12, os.strerror(12)),
        RuntimeError("can't start new thread"),
        RuntimeError("DefaultCPUAllocator: can't allocate memory: you tried to allocate 8 bytes"),
        ImportError("libonnxruntime.so: failed to map segment from shared object"),
    ],
)
def test_running_out_of_memory_is_one_line(error):
    before = signal.getsignal(signal.SIGTERM)
    with pytest.raises(SystemExit, match=r"^error: There is not enough memory [^\n]*$"), plain_errors():
        raise error
    assert signal.getsignal(signal.SIGTERM) is before


@pytest.mark.parametrize(
    "name", ["new/../a.png", "new/deeper/../../a.png", "link/a.png", "twin.png", "new/../alias.png"]
)
def test_no_spelling_of_an_input_is_written_to(tmp_path, name):
    (source := tmp_path / "a.png").write_text("the original")
    (tmp_path / "link").symlink_to(tmp_path), (tmp_path / "alias.png").symlink_to(source)
    (tmp_path / "twin.png").hardlink_to(source)
    with pytest.raises(OutputError, match="also an input"), atomic_output(tmp_path / name, inputs=[source]):
        pass
    assert source.read_text() == "the original" and not (tmp_path / "new").exists()
