"""A watched folder converges, whatever way its files are changed."""

import errno
import shutil
import sys

import pytest
from watchdog.observers.api import BaseObserver

from piply.controller.folder_source import RESCAN, FolderSource
from tests.driver import eventually, manifest, shell


def says(name, *words):
    return manifest(name, tasks={word: shell(word) for word in words})


def fill(folder, word, names="ab"):
    folder.mkdir(parents=True, exist_ok=True)
    for name in names:
        (folder / f"{name}.yaml").write_text(manifest(name, tasks={"only": shell(word)}))


def relink(link, target):
    link.with_name("..next").symlink_to(target)
    link.with_name("..next").replace(link)


def both(word):
    return {"a": word, "b": word}


@pytest.fixture
def folder(piply):
    fill(piply.root / "manifests", "one")
    return piply.root / "manifests"


def test_saves_of_every_style_are_heard(follow, folder):
    def save_by_rename():
        fill(folder.parent / "staging", "three", "a")
        (folder.parent / "staging/a.yaml").replace(folder / "a.yaml")

    source = follow(FolderSource, [folder])

    assert source.hears(lambda: fill(folder, "two"), both("two"))
    assert source.hears(save_by_rename, {"a": "three", "b": "two"})
    assert source.hears(lambda: fill(folder / "x/y", "new", "c"), {"a": "three", "b": "two", "c": "new"})
    assert source.hears(lambda: (folder / "x").rename(folder.parent / "x"), {"a": "three", "b": "two"})
    assert source.hears(lambda: (folder / ".piplyignore").write_text("b.yaml"), {"a": "three"})
    assert source.status()["applied_revision"] == 6


def test_an_edit_is_quick_and_a_removal_waits_for_two_seconds_of_agreement(follow, folder):
    (folder / "a.yaml").write_text(says("a", "x", "y"))
    source = follow(FolderSource, [folder])

    def edit(text):
        (folder / ".new").write_text(text)
        (folder / ".new").replace(folder / "a.yaml")

    edit(says("a", "x", "y", "z"))
    source.run_for(0.2)
    assert source.commands()["a"] == "x y z"
    for half_written in ("", "apiVersion: pip", says("a", "x")):
        edit(half_written)
        source.run_for(0.4 if half_written.endswith("pip") else 1.9)
        assert (source.commands()["a"], source.troubles()) == ("x y z", {})
    source.run_for(0.2)
    assert source.commands()["a"] == "x"
    assert source.revision().number == 3


@pytest.mark.skipif(sys.platform != "linux", reason="only inotify tells when a file is closed")
def test_a_file_that_is_still_open_is_not_applied(follow, folder):
    source = follow(FolderSource, [folder])
    text = manifest("a", tasks={"only": shell("clean /data/tmp")})
    source.wakes.clear()

    with (folder / "a.yaml").open("w") as file:
        print(text[:-5], end="", file=file, flush=True)
        eventually(lambda: source.wakes)
        source.run_for(5)
        assert source.commands() == both("one")
        file.write(text[-5:])

    assert source.hears(lambda: source.wakes.append(True), {"a": "clean /data/tmp", "b": "one"})
    assert source.revision().number == 2


def test_git_is_left_to_finish_and_a_branch_lands_whole(follow, folder, repository):
    git = repository(folder)
    git.commit({})
    git("switch", "-c", "other")
    fill(folder, "two", "ac")
    git.commit({"b.yaml": None})
    git("switch", "main")
    source = follow(FolderSource, [folder])

    assert source.hears(lambda: git("switch", "other"), {"a": "two", "c": "two"})
    (folder / ".git/index.lock").touch()
    fill(folder, "three", "a")
    source.run_for(5)
    assert source.revision().number == 2
    source.run_for(6)
    assert source.commands() == {"a": "three", "c": "two"}, "a stale lock must not hold it for good"


def test_git_sync_swaps_a_link_and_deletes_the_old_tree(follow, piply):
    trees, link = piply.root.parent / "git/.worktrees", piply.root.parent / "git/current"

    def swap(old, new):
        fill(trees / new / "manifests", new)
        relink(link, f".worktrees/{new}")
        shutil.rmtree(trees / old, ignore_errors=True)

    swap("none", "one")
    source = follow(FolderSource, [link / "manifests"])

    assert source.hears(lambda: swap("one", "two"), both("two"))
    assert source.hears(lambda: swap("none", "three"), both("three"))
    assert source.revision().number == 3


def test_a_config_map_swaps_its_data_link(follow, piply):
    mount = piply.root / "mount"

    def swap(old, new):
        fill(mount / f"..{new}", new)
        relink(mount / "..data", f"..{new}")
        shutil.rmtree(mount / f"..{old}", ignore_errors=True)

    swap("none", "one")
    for name in ("a.yaml", "b.yaml"):
        (mount / name).symlink_to(f"..data/{name}")
    source = follow(FolderSource, [mount])

    assert source.hears(lambda: swap("one", "two"), both("two"))
    assert source.hears(lambda: swap("two", "three"), both("three"))
    assert source.revision().number == 3


def test_a_folder_that_goes_prunes_nothing_and_is_watched_again(follow, folder):
    source = follow(FolderSource, [folder])

    shutil.rmtree(folder)
    source.settle()
    assert "No such file" in source.troubles()["RevisionRejected"]
    folder.mkdir()
    source.settle()
    assert "is empty" in source.troubles()["RevisionRejected"]
    assert source.commands() == both("one")

    assert source.hears(lambda: fill(folder, "two"), both("two"))
    assert source.hears(lambda: (shutil.rmtree(folder), fill(folder, "three")), both("three"))
    assert source.hears(lambda: fill(folder, "four"), both("four"))
    assert source.troubles() == {}


def test_a_single_file_workspace_is_watched_with_what_it_includes(follow, folder, piply):
    config = piply.write("piply.conf", "version: '1'\ninclude: [manifests]\n")
    source = follow(FolderSource, [], config)
    more = "version: '1'\ninclude: [manifests]\npipelines: {d: {tasks: {t: {type: cli, command: own}}}}"

    assert source.hears(lambda: fill(folder / "sub", "one", "c"), {**both("one"), "c": "one"})
    assert source.hears(lambda: config.write_text(more), {**both("one"), "c": "one", "d": "own"})


def test_reads_data_files_and_the_state_wake_nothing(follow, folder, piply):
    piply.write("manifests/.piplyignore", "out.yaml")
    piply.write("manifests/out.yaml", "data")
    source = follow(FolderSource, [piply.root])
    source.wakes.clear()

    (folder / "a.yaml").read_text()
    (folder / "out.yaml").write_text("more data")
    for name in ("manifests/out.csv", "manifests/day/1.csv", "report.txt", ".piply/runs/x/artifact.yaml"):
        piply.write(name, "data")
    piply.write("manifests/.c", says("c", "one")).rename(folder / "c.yaml")

    eventually(lambda: source.wakes)
    source.settle()
    assert len(source.wakes) == 1
    assert source.hears(lambda: fill(piply.root / "new", "one", "d"), dict.fromkeys("abcd", "one"))
    assert source.hears(
        lambda: fill(piply.root / "new", "two", "d"), {**dict.fromkeys("abc", "one"), "d": "two"}
    )


def test_a_rescan_covers_lost_events_and_polling_covers_a_lack_of_watches(follow, folder, monkeypatch):
    def refuse(*_, **__):
        raise OSError(errno.ENOSPC, "inotify watch limit reached")

    source = follow(FolderSource, [folder])
    assert source.step() == pytest.approx(RESCAN, abs=1)
    source.close()

    with monkeypatch.context() as patch:
        patch.setattr(BaseObserver, "schedule", refuse)
        source = follow(FolderSource, [folder])
        fill(folder, "two")
        source.run_for(0.2)
        assert source.commands() == both("two")
        assert source.step() == pytest.approx(1)
        assert "watch limit" in source.troubles()["WatchFailed"]
    source.run_for(RESCAN + 1)
    assert source.troubles() == {}


def test_a_rejection_is_told_once_outlives_a_restart_and_ends_when_the_script_appears(follow, folder, piply):
    source = follow(FolderSource, [folder])
    fill(folder, "two", "a")
    piply.write("manifests/c.yaml", manifest("c", tasks={"t": {"path": "../scripts/job.py"}}))
    source.settle()
    source.close()
    source = follow(FolderSource, [folder])

    assert source.commands() == both("one")
    assert source.troubles()["RevisionRejected"].startswith("manifests/c.yaml:9: ")
    assert (source.status()["applied_revision"], "job.py" in source.status()["error"]) == (1, True)
    assert source.project.db.value("SELECT count(*) FROM events WHERE reason = 'RevisionRejected'") == 1

    piply.write("scripts/job.py", "")
    source.settle()
    assert source.commands() == {"a": "two", "b": "one", "c": ""}
    assert (source.troubles(), source.status()["error"]) == ({}, None)
