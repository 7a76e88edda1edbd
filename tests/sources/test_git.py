"""A git source, against real repositories."""

import os
import shutil
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from piply.controller.git_source import GitSource
from piply.errors import InputError
from piply.operations import sources
from piply.store import checkouts
from tests.driver import eventually, is_alive, manifest, shell

INTERVAL = 30


def says(word, names="a"):
    return {f"manifests/{name}.yaml": manifest(name, tasks={"only": shell(word)}) for name in names}


@pytest.fixture
def origin(repository, tmp_path):
    origin = repository(tmp_path / "origin")
    origin.first = origin.commit(
        {**says("one"), "job.sh": "one", ".gitattributes": "* export-ignore"}, "Bégin"
    )
    return origin


@pytest.fixture
def track(follow, origin):
    def start(ref="main", url=None, **options):
        return follow(GitSource, url or str(origin.path), ref, "manifests", INTERVAL, **options)

    return start


def test_commits_land_whole_and_a_bad_one_changes_nothing(track, origin):
    source = track()
    assert source.revision()[5:8] == (origin.first, "Ada <ada@example.com>", "Bégin")

    bad = origin.commit({**says("two"), "manifests/b.yaml": manifest("b", taks={})})
    source.run_for(INTERVAL)
    assert source.commands() == {"a": "one"}
    assert "manifests/b.yaml:7: " in source.troubles()["RevisionRejected"]
    assert (source.status()["applied_commit"], source.status()["attempted_commit"]) == (origin.first, bad)

    origin("reset", "--hard", origin.first)
    source.run_for(INTERVAL)
    assert (source.troubles(), source.revision().number) == ({}, 1)


def test_a_commit_that_was_forced_away_can_be_checked_out_again(track, origin, piply):
    source = track()
    forced = origin.commit({"job.sh": "two"}, "Only a script", "--amend")
    source.run_for(INTERVAL)

    assert source.revision().checkout == forced
    assert [path.name for path in (piply.state / "checkouts").iterdir()] == [forced]
    shutil.rmtree(origin.path)
    subprocess.run(["git", "--git-dir", piply.state / "git", "gc", "--quiet", "--prune=now"], check=True)
    assert (checkouts.ensure(source.project.folder, origin.first) / "job.sh").read_text() == "one"


def test_what_tasks_wrote_in_a_checkout_outlives_it(track, origin, piply):
    source = track()
    second = origin.commit({"job.sh": "two", "ledger.csv": "1\n", ".gitignore": "*.db"})
    source.run_for(INTERVAL)
    assert list((piply.state / "leftovers").iterdir()) == []
    written = {"manifests/shop.db": "rows", "ledger.csv": "2\n"}
    for name, text in {**written, "manifests/__pycache__/a.pyc": ""}.items():
        piply.write(f".piply/checkouts/{second}/{name}", text)

    origin.commit({"job.sh": "three"})
    source.run_for(INTERVAL)

    (kept,) = (piply.state / "leftovers").iterdir()
    assert {str(f.relative_to(kept)): f.read_text() for f in kept.rglob("*") if f.is_file()} == written
    assert str(kept) in piply("events").stdout
    piply("cleanup", "--older-than", "1d")
    assert kept.exists()
    os.utime(kept, (0, 0))
    piply("cleanup", "--older-than", "1d")
    assert not kept.exists()


def test_it_fetches_when_due_or_asked_and_not_on_every_wake_up(track, origin):
    source = track()
    origin.commit(says("two"))

    source.step()
    assert source.commands() == {"a": "one"}
    sources.request_fetch(source.project)
    assert source.step() == pytest.approx(INTERVAL)
    assert source.commands() == {"a": "two"}


def test_a_ref_is_a_branch_a_tag_or_a_hash(track, origin):
    second = origin.commit(says("two"))
    origin("tag", "-a", "v1", "-m", "First", origin.first)
    origin("branch", "20270102", second)
    third = origin.commit(says("three"))
    refs = {
        origin.first: origin.first,
        second[:8]: second,
        "v1": origin.first,
        "20270102": second,
        "main": third,
    }

    for ref, commit in refs.items():
        source = track(ref)
        assert (source.revision().commit_id, source.troubles()) == (commit, {}), ref
        source.close()
    for missing in ("mian", "abcdef12"):
        source = track(missing)
        assert missing in source.troubles()["FetchFailed"]
        source.close()


def test_mistaken_settings_are_refused_at_once(piply):
    for settings in ({"ref": "a:b"}, {"ref": "--all"}, {"path": "../x"}, {"path": "/x"}, {"interval": 0}):
        with pytest.raises(InputError):
            GitSource(piply.project(), "origin", **settings)


def test_a_source_is_named_without_credentials(piply):
    for login in ("token", "ada:a/b@c"):
        source = GitSource(piply.project(), f"https://{login}@example.com/x.git")
        assert source.report.source == "git:https://example.com/x.git"


def test_pruning_most_pipelines_takes_a_line_in_the_message(track, origin):
    origin.commit(says("one", "bcdefg"))
    source = track()

    origin.commit(dict.fromkeys(says("", "bcdefg")))
    source.run_for(INTERVAL)
    assert len(source.commands()) == 7
    assert "Piply-Prune: force" in source.troubles()["RevisionRejected"]
    origin.commit({}, "Retire them\n\nPiply-Prune: force", "--allow-empty")
    source.run_for(INTERVAL)
    assert (source.commands(), source.troubles()) == ({"a": "one"}, {})


def test_the_last_good_commit_outlives_the_remote_and_a_crash(track, origin, piply):
    track().close()
    origin.commit(says("two"))
    away = origin.path.rename(origin.path.with_name("away"))
    (piply.state / "git/refs/piply/fetched.lock").touch()
    source = track()

    assert source.commands() == {"a": "one"}
    assert "does not appear to be a git repository" in source.troubles()["FetchFailed"]
    assert (piply.state / "checkouts" / origin.first).is_dir()
    away.rename(origin.path)
    source.run_for(INTERVAL)
    assert (source.commands(), source.troubles()) == ({"a": "two"}, {})


def test_a_silent_remote_is_given_up_and_leaves_no_process(track, piply, monkeypatch):
    ssh = piply.write("ssh", '#!/bin/sh\necho $$ > "$0.pid"\nexec sleep 600\n')
    ssh.chmod(0o755)
    monkeypatch.setenv("GIT_SSH", str(ssh))

    source = track(url="localhost:pipelines.git", longest_silence=2)

    assert "no answer for 2 seconds" in source.troubles()["FetchFailed"]
    assert eventually(lambda: not is_alive(int(piply.read("ssh.pid"))))


@pytest.fixture
def host(origin):
    """Serves the repository as plain files, to `ada:hunter2` only."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            path = origin.path / ".git" / self.path.partition("?")[0].lstrip("/")
            known = self.headers["Authorization"] == "Basic YWRhOmh1bnRlcjI="
            self.send_response(401 if not known else 200 if path.is_file() else 404)
            self.send_header("WWW-Authenticate", 'Basic realm="git"')
            self.end_headers()
            self.wfile.write(path.read_bytes() if known and path.is_file() else b"")

    origin("update-server-info")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.05]).start()
        yield f"127.0.0.1:{server.server_port}"
        server.shutdown()


def test_a_password_works_and_is_never_asked_for_stored_or_shown(track, host, piply, monkeypatch, caplog):
    config = piply.write("gitconfig", f"[credential]\nhelper = store --file '{piply.root}/remembered'\n")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(config))
    monkeypatch.setenv("no_proxy", "127.0.0.1")

    for login, trouble in (
        ("", "prompts disabled"),
        ("ada:hunter1@", "Authentication failed"),
        ("ada:hunter2@", ""),
    ):
        source = track(url=f"http://{login}{host}/")
        assert trouble in source.troubles().get("FetchFailed", "")
        source.close()

    assert source.commands() == {"a": "one"}
    assert "hunter" not in caplog.text
    assert [path for path in piply.root.rglob("*") if path.is_file() and b"hunter" in path.read_bytes()] == []


def test_wait_returns_once_a_commit_is_live_and_fails_once_it_is_rejected(piply, origin):
    controller = piply.start("--git", origin.path, "--path", "manifests", "--interval", "1s")
    afar = {"PIPLY_SERVER": controller.url, "PIPLY_API_TOKEN": controller.token}

    good = origin.commit(says("two"))
    piply("wait", "--for", f"commit={good[:8].upper()}", env=afar)
    assert "two" in piply("export").stdout

    bad = origin.commit({"manifests/b.yaml": manifest("b", taks={})})
    assert "manifests/b.yaml:7: " in piply("wait", "--for", f"commit={bad}", exit=1).stderr
    assert "has not been applied" in piply("wait", "--for", "commit=00000000", "--timeout", 0, exit=1).stderr


def test_a_rollback_brings_back_the_scripts_of_its_commit(track, origin, piply):
    job = {"manifests/a.yaml": manifest("a", tasks={"only": shell("cat ../job.sh")})}
    origin.commit(job)
    source = track()
    origin.commit({"job.sh": "two", **says("true", "b")})
    source.run_for(INTERVAL)
    assert "Push a `git revert`" in piply("rollback", exit=1).stderr
    assert piply.output(piply.run("a"), "only") == "two"
    source.close()
    assert "pipeline/b pruned" in piply("rollback").stdout
    assert piply.output(piply.run("a"), "only") == "one"
