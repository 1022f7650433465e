import importlib
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from runtime.command import plain_errors
from runtime.interrupts import careful_interrupts, held_interrupts, stop_if_interrupted
from tests.commands import wait_for

pytestmark = pytest.mark.usefixtures("_ctrl_c")


def ctrl_c():
    signal.raise_signal(signal.SIGINT)


def test_a_command_finishes_an_import_and_then_stops(tmp_path, monkeypatch):
    (tmp_path / "fragile.py").write_text("import signal\nsignal.raise_signal(signal.SIGINT)\nloaded = True\n")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(SystemExit, match="130"), plain_errors():
        importlib.import_module("fragile")
        wait_for(lambda: False)
    assert sys.modules.pop("fragile").loaded


def test_a_held_interrupt_waits_for_the_outermost_block():
    steps = []
    with pytest.raises(KeyboardInterrupt), held_interrupts():
        with held_interrupts():
            ctrl_c()
        steps.append("inner block left")
    assert steps


def test_a_held_interrupt_is_raised_once_and_only_on_the_main_thread():
    with held_interrupts(), ThreadPoolExecutor(1) as pool:
        ctrl_c()
        assert pool.submit(stop_if_interrupted).exception() is None
        with pytest.raises(KeyboardInterrupt):
            stop_if_interrupted()
        ctrl_c()
        stop_if_interrupted()


def test_a_late_repeat_frees_a_stuck_program(monkeypatch):
    monkeypatch.setattr("runtime.interrupts.PATIENCE_SECONDS", -1)
    steps = []
    with pytest.raises(KeyboardInterrupt), held_interrupts():
        for press in range(3):
            ctrl_c()
            steps.append(press)
    assert steps == [0]


def test_a_late_repeat_ends_a_stuck_import(tmp_path, monkeypatch):
    monkeypatch.setattr("runtime.interrupts.PATIENCE_SECONDS", -1)
    (tmp_path / "stuck.py").write_text("import signal\nfor _ in range(9): signal.raise_signal(signal.SIGINT)\n")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(KeyboardInterrupt), careful_interrupts():
        importlib.import_module("stuck")
    assert "stuck" not in sys.modules


def test_an_interrupt_that_a_library_swallows_still_stops_this_job_and_no_later_one():
    with careful_interrupts():
        with suppress(KeyboardInterrupt):
            ctrl_c()
        with pytest.raises(KeyboardInterrupt):
            stop_if_interrupted()
    with pytest.raises(KeyboardInterrupt), careful_interrupts():
        ctrl_c()
    with held_interrupts():
        stop_if_interrupted()


def test_a_programs_own_handler_is_left_alone():
    heard = []
    signal.signal(signal.SIGINT, lambda *args: heard.append(True))
    with held_interrupts():
        ctrl_c()
    signal.signal(signal.SIGINT, signal.default_int_handler)
    assert heard
