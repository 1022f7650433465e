import pytest

from sdk.cli import progress


@pytest.mark.parametrize("terminal", ["0", "1"])
@pytest.mark.parametrize(("done", "total", "said"), [(0.79, 1, "79% done"), (3, 9, "3/9 frames"), (3, 0, "3/? frames")])
def test_a_picture_is_counted_as_a_share_and_a_clip_in_frames(monkeypatch, capsys, terminal, done, total, said):
    monkeypatch.setenv("TTY_COMPATIBLE", terminal)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(progress, "_LOG_EVERY_SECONDS", -1)
    with progress.progress_bar("frames") as update:
        update(done, total)
    shown = capsys.readouterr().err
    assert said in shown and ("frames" in shown) == (total != 1)
