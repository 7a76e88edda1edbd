"""Which files a path stands for."""

import os

import pytest

from piply.errors import ManifestError
from piply.manifest import files
from piply.manifest.files import collect
from tests.driver import as_ordinary_user, eventually, under


@pytest.fixture
def tree(tmp_path):
    def make(*empty, **written):
        for name, text in {**dict.fromkeys(empty, ""), **written}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())

    return make


@pytest.fixture
def found(tmp_path):
    return lambda path=".": [
        each.file for each in collect(tmp_path / path, lambda file: os.path.relpath(file, tmp_path))
    ]


def test_a_folder_is_read_without_what_is_hidden_or_ignored(tree, found):
    tree("b.yml", "a/z.yaml", "a/keep.skip.yaml", "c.skip.yaml", "data/x.yaml", "notes.txt", ".hidden/x.yaml")
    tree("env/pyvenv.cfg", "env/lib/x.yaml", "node_modules/x.yaml", ".x.yaml")
    tree(**{".piplyignore": "\ufeffdata/\r\n*.skip.yaml\r\n", "a/.piplyignore": "!keep.skip.yaml"})
    assert found() == ["a/keep.skip.yaml", "a/z.yaml", "b.yml"]


def test_an_ignore_file_holds_wherever_beneath_it_reading_starts(tree, found):
    tree("m/team/a.yaml", "m/team/x.data.yaml", "m/dbt/schema.yml", "local/sub/y.data.yaml")
    tree("clone/.git/HEAD", "clone/m/z.data.yaml", ".state/m/z.data.yaml")
    tree(**{".piplyignore": "/m/dbt\n*.data.yaml\nlocal/", "piply.yaml": "include: [m, 'm/*/*.yaml']"})
    assert found("m") == found("m/team") == found("piply.yaml")[1:] == ["m/team/a.yaml"]
    assert found("local/sub") == ["local/sub/y.data.yaml"]
    assert found("clone/m") + found(".state/m") == ["clone/m/z.data.yaml", ".state/m/z.data.yaml"]


def test_links_are_followed_once_and_never_upward(tmp_path, tree, found):
    tree("m/real.yaml", "elsewhere/more.yaml", "outside.yaml")
    links = {"again.yaml": "real.yaml", "here": ".", "up": "..", "loop": "loop", "team": "../elsewhere"}
    for name, target in links.items():
        (tmp_path / "m" / name).symlink_to(target)
    (tmp_path / "elsewhere/back").symlink_to("../m")
    assert found("m") == ["m/real.yaml", "m/team/more.yaml"]


def test_a_config_map_volume_is_read_once_by_its_stable_names(tmp_path, tree, found):
    tree("..2027_01_02/a.yaml", "..2027_01_02/sub/b.yaml")
    for name, target in {"..data": "..2027_01_02", "a.yaml": "..data/a.yaml", "sub": "..data/sub"}.items():
        (tmp_path / name).symlink_to(target)
    assert found() == ["a.yaml", "sub/b.yaml"]


def test_what_cannot_be_read_is_never_absent(tmp_path, found):
    os.mkfifo(tmp_path / "pipe.yaml")
    (tmp_path / "gone.yaml").symlink_to("nowhere")
    (tmp_path / "team").symlink_to("unmounted")
    (tmp_path / "latest.log").symlink_to("nowhere")
    with (tmp_path / "huge.yaml").open("wb") as file:
        file.truncate(2**30)
    with pytest.raises(ManifestError) as raised:
        found()
    assert [problem.file for problem in raised.value.problems] == [
        "gone.yaml",
        "huge.yaml",
        "pipe.yaml",
        "team",
    ]


def test_a_folder_without_permission_is_an_error(piply):
    locked = piply.write("locked/a.yaml", "").parent
    locked.chmod(0)
    refused = under(piply, as_ordinary_user(), "validate", "-f", ".")
    locked.chmod(0o700)
    assert refused.returncode == 1
    assert "locked: cannot be read: Permission denied" in refused.stderr


def test_include_takes_files_folders_and_globs_once(tmp_path, tree, found):
    tree("m/a.yaml", "jobs/x/deep.yml", "jobs/x/other.yaml", "top.yaml", "unnamed/b.yaml")
    tree(**{"piply.yaml": "include: [m, m/a.yaml, 'jobs/**/*.yml', '*.yaml']".encode("utf-16")})
    (tmp_path / "jobs/x/loop").symlink_to("..")
    assert found("piply.yaml") == ["piply.yaml", "m/a.yaml", "jobs/x/deep.yml", "top.yaml"]


@pytest.mark.parametrize("pattern", ["manifsts", "manifsts/*.yml"])
def test_an_include_that_names_nothing_is_an_error(tree, found, pattern):
    tree(**{"piply.yaml": f"version: 1\ninclude: '{pattern}'"})
    with pytest.raises(ManifestError, match=r"piply\.yaml:2: include: nothing matches"):
        found("piply.yaml")


def test_a_remembered_file_is_read_again_after_any_change(tmp_path, monkeypatch):
    file, memory = tmp_path / "a.yaml", files.Memory()
    monkeypatch.setattr(files, "_COARSEST_TIMESTAMP", -60)

    def read():
        memory.begin()
        return files.collect(tmp_path, str, memory=memory)[0]

    file.write_text("one")
    before = file.stat()
    assert read() is read()

    def rewritten_in_disguise():
        file.write_text("two")
        os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
        return file.stat().st_ctime_ns != before.st_ctime_ns

    eventually(rewritten_in_disguise)
    assert read().content == b"two"
