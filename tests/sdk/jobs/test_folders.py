import errno
import os
import shutil
import threading
from pathlib import Path

import pytest

import sdk
from sdk.jobs.ledger import LEDGER_NAME, open_ledger
from tests.media_files import read_video, write_card, write_clip


@pytest.fixture
def source(tmp_path):
    for name in ("a.jpg", "a.png", "trip/B.JPG", ".thumbnails/a.png"):
        write_card(tmp_path / "in" / name)
    write_clip(tmp_path / "in" / "trip" / "c.mp4")
    (tmp_path / "in" / "notes.txt").write_text("not a picture")
    return tmp_path / "in"


@pytest.fixture
def target(tmp_path):
    return tmp_path / "out"


def names(paths, folder):
    return sorted(path.relative_to(folder).as_posix() for path in paths)


def files(folder):
    return names(
        (path for path in folder.rglob("*") if path.is_file() and not path.name.startswith(".impasto")), folder
    )


def test_the_tree_is_mirrored_past_a_bad_file(stylizer, source, target):
    (source / "0.jpg").write_text("no picture")
    report = sdk.stylize_folder(stylizer, source, target)
    assert files(target) == names(report.painted, target) == ["a.jpg", "a.png", "trip/B.JPG", "trip/c.mp4"]
    assert list(report.failed) == [source / "0.jpg"] and "not an image" in report.failed[source / "0.jpg"]
    assert report.ignored == [source / "notes.txt"]


def test_a_second_run_paints_only_what_is_missing_or_changed(stylizer, source, target):
    def run(**options):
        return names(sdk.stylize_folder(stylizer, source, target, **options).painted, target)

    assert len(run()) == 4 and run() == []
    (target / "a.jpg").unlink()
    write_card(source / "a.png", 30, 20)
    assert run() == ["a.jpg", "a.png"]
    assert run(duration=0.25) == ["trip/c.mp4"] and len(read_video(target / "trip" / "c.mp4").frames) == 6
    assert len(run(quality=50)) == 4
    stylizer.strength = 0.5
    assert len(run(quality=50)) == 4 and run(quality=50) == []


def test_a_setting_holds_for_one_job_and_counts_as_a_change(stylizer, source, target):
    sdk.stylize_folder(stylizer, source, target)
    painted = (target / "a.png").read_bytes()
    assert len(sdk.stylize_folder(stylizer, source, target, strength=0.3).painted) == 4
    assert (target / "a.png").read_bytes() != painted
    assert not sdk.stylize_folder(stylizer, source, target, strength=0.3).painted
    sdk.stylize_folder(stylizer, source, target)
    assert (target / "a.png").read_bytes() == painted


def test_a_killed_job_is_taken_up_where_it_stopped(stylizer, source, target):
    def interrupt(done, total):
        if done == 3:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        sdk.stylize_folder(stylizer, source, target, progress=interrupt)
    with (target / LEDGER_NAME).open("ab") as ledger:
        ledger.write(b'{"version":1,"tar')
    (target / "trip" / ".c.mp4.0123abcd.part").write_bytes(b"half")
    report = sdk.stylize_folder(stylizer, source, target)
    assert names(report.painted, target) == ["trip/c.mp4"] and len(files(target)) == 4
    assert not sdk.stylize_folder(stylizer, source, target).painted


def test_names_never_collide_in_another_format(stylizer, source, target):
    write_card(source / "a.png.jpg"), write_card(source / os.fsdecode(b"caf\xe9.png"))
    report = sdk.stylize_folder(stylizer, source, target, picture_format="jpg", video_format=".mkv")
    assert not report.failed
    assert files(target) == [
        "a.jpg", "a.png.jpg", "a.png.jpg.jpg", os.fsdecode(b"caf\xe9.png.jpg"), "trip/B.JPG", "trip/c.mp4.mkv",
    ]  # fmt: skip


def test_an_output_folder_inside_the_input_is_not_painted_again(stylizer, source):
    sdk.stylize_folder(stylizer, source, source / "painted")
    report = sdk.stylize_folder(stylizer, source, source / "painted")
    assert (len(report.painted), len(report.up_to_date)) == (0, 4)


def test_no_input_is_ever_overwritten(stylizer, source):
    write_card(source / "in" / "a.png")
    for target in (source, source.parent):
        with pytest.raises(sdk.OutputError, match="would be lost"):
            sdk.stylize_folder(stylizer, source, target)


def test_two_jobs_do_not_share_a_folder(stylizer, source, target):
    with open_ledger(target), pytest.raises(sdk.OutputError, match="Another job"):
        sdk.stylize_folder(stylizer, source, target)


def test_a_full_disk_stops_the_whole_job(stylizer, source, target, monkeypatch):
    def no_space(*args, **kwargs):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr("PIL.Image.Image.save", no_space)
    with pytest.raises(sdk.OutputError, match="No space left"):
        sdk.stylize_folder(stylizer, source, target)
    assert files(target) == []


def test_a_folder_with_nothing_to_paint_is_an_error(stylizer, tmp_path, target):
    with pytest.raises(sdk.InputError, match="no pictures or videos"):
        sdk.stylize_folder(stylizer, tmp_path, target)


def test_another_jobs_unfinished_file_is_left_alone(stylizer, source, target):
    (target / "trip").mkdir(parents=True)
    theirs, ours = target / "trip" / ".other.mp4.0123abcd.part", target / "trip" / ".c.mp4.0123abcd.part"
    theirs.touch(), ours.touch()
    sdk.stylize_folder(stylizer, source, target)
    assert theirs.exists() and not ours.exists()


def test_files_that_no_job_wrote_are_left_and_listed_until_overwrite(stylizer, source, target):
    mine = write_card(target / "a.jpg", 9, 9).read_bytes()
    assert sdk.stylize_folder(stylizer, source, target).left_alone == [target / "a.jpg"]
    retouched = write_card(target / "a.png", 9, 9).read_bytes()
    stylizer.strength = 0.5
    report = sdk.stylize_folder(stylizer, source, target)
    assert [path.read_bytes() for path in report.left_alone] == [mine, retouched] and len(report.painted) == 2
    assert names(sdk.stylize_folder(stylizer, source, target, overwrite=True).painted, target) == ["a.jpg", "a.png"]


def test_a_file_that_appears_during_the_job_is_left_too(stylizer, source, target):
    def intrude(done, total):
        if done == 1:
            (target / "trip").mkdir(exist_ok=True)
            (target / "trip" / "c.mp4").write_text("mine")

    assert [path.read_text() for path in sdk.stylize_folder(stylizer, source, target, progress=intrude).left_alone] == [
        "mine"
    ]


@pytest.mark.parametrize("renamed", [False, True])
def test_outputs_stay_a_jobs_own_wherever_a_rerun_is_killed(stylizer, source, target, monkeypatch, renamed):
    def die(partial, name, replace=Path.replace):
        if renamed or name.name != "a.png":
            replace(partial, name)
        if name.name == "a.png":
            raise SystemExit

    sdk.stylize_folder(stylizer, source, target)
    stylizer.strength = 0.5
    for _ in range(5):
        with monkeypatch.context() as patch, pytest.raises(SystemExit):
            patch.setattr(Path, "replace", die)
            sdk.stylize_folder(stylizer, source, target)
        stylizer.strength -= 0.05
    assert len(sdk.stylize_folder(stylizer, source, target).painted) == 4


def test_a_copy_of_an_output_folder_is_still_the_jobs_own(stylizer, source, target, tmp_path):
    sdk.stylize_folder(stylizer, source, target)
    shutil.copytree(target, tmp_path / "copy", copy_function=shutil.copyfile)
    assert len(sdk.stylize_folder(stylizer, source, tmp_path / "copy").up_to_date) == 4


def test_the_first_ledger_format_still_vouches_for_files_not_changed_since(stylizer, source, target):
    write_card(target / "a.jpg"), os.utime(write_card(target / "a.png"), (4e9, 4e9))
    lines = [f'{{"version":1,"target":"/{name}","recipe":"0"}}\n' for name in ("a.jpg", "a.png")]
    (target / LEDGER_NAME).write_text("".join(lines))
    report = sdk.stylize_folder(stylizer, source, target)
    assert target / "a.jpg" in report.painted and report.left_alone == [target / "a.png"]


def test_earlier_outputs_inside_the_input_are_painted_only_when_named(stylizer, source, target, tmp_path):
    sdk.stylize_folder(stylizer, source, source / "first")
    write_card(source / "first" / "mine.png")
    report = sdk.stylize_folder(stylizer, source, target)
    assert names(report.painted, target) == ["a.jpg", "a.png", "first/mine.png", "trip/B.JPG", "trip/c.mp4"]
    assert len(sdk.stylize_folder(stylizer, source / "first", tmp_path / "again").painted) == 5


def test_every_format_that_is_read_is_found(stylizer, tmp_path, target):
    folder = tmp_path / "in"
    for suffix in ("ico", "j2k", "jpx", "pnm", "qoi", "tga"):
        write_card(folder / f"a.{suffix}")
    for suffix, codec in [
        ("h264", "libx264"),
        ("hevc", "libx265"),
        ("y4m", "rawvideo"),
        ("asf", "wmv2"),
        ("ogg", "libvpx"),
    ]:
        write_clip(folder / f"a.{suffix}", 3, sound=None, codec=codec)
    (folder / "go.mod").write_text("module a")
    report = sdk.stylize_folder(stylizer, folder, target)
    assert (len(report.painted), report.failed, report.ignored) == (11, {}, [folder / "go.mod"])


@pytest.mark.parametrize("name", ["out.mp4", "out.JPG", "out.gif"])
def test_a_folder_is_not_painted_into_a_files_name(stylizer, source, tmp_path, name):
    with pytest.raises(sdk.OutputError, match="Name a folder"):
        sdk.stylize_folder(stylizer, source, tmp_path / name)
    assert not (tmp_path / name).exists()


def test_a_cancelled_job_keeps_what_it_finished_and_nothing_else(stylizer, source, target):
    cancel = threading.Event()
    with pytest.raises(sdk.Cancelled) as caught:
        sdk.stylize_folder(stylizer, source, target, cancel=cancel, progress=lambda done, _: done > 3 and cancel.set())
    assert files(target) == names(caught.value.report.painted, target) == ["a.jpg", "a.png", "trip/B.JPG"]
