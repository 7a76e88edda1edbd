"""The state folder's copy of the git source, driven through the system's `git`. It never holds the URL."""

import atexit
import os
import re
import selectors
import signal
import subprocess
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from piply.errors import InputError, PiplyError
from piply.store.folder import StateFolder

LONGEST_SILENCE = 60.0
"""Seconds. A fetch reports its progress, so a large one may take longer and a hanging one may not."""

_FETCHED = "refs/piply/fetched"
_CREDENTIALS = re.compile(r"(?<=://)(.*)@")  # to the last @: a password may hold a stray / or @
_NO_PROMPTS = {"GIT_TERMINAL_PROMPT": "0", "SSH_ASKPASS_REQUIRE": "never", "GCM_INTERACTIVE": "never"}
_OTHER_REPOSITORY = ("GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_COMMON_DIR")
_SETTINGS = (
    "core.hooksPath=/dev/null",
    "core.fsmonitor=false",
    "core.fsync=committed",
    "core.autocrlf=false",
)


class GitError(PiplyError):
    """git failed, or stopped answering."""


class Commit(NamedTuple):
    id: str
    author: str
    subject: str
    body: str


def without_credentials(url: str) -> str:
    return _CREDENTIALS.sub("", url)


def check_ref(ref: str) -> None:
    if not ref or re.search(r"^[-+]|[\s:*?\[\\^~]|\.\.", ref):
        raise InputError(f"'{ref}' is not the name of a branch or tag, or a commit's hash")


class Mirror:
    def __init__(self, folder: StateFolder, *, longest_silence: float = LONGEST_SILENCE) -> None:
        self.path = folder.path / "git"
        self._longest_silence = longest_silence

    def prepare(self) -> None:
        """Only one process fetches, so a lock that it finds here is left from a crash."""
        for lock in [*self.path.glob("*.lock"), *self.path.glob("refs/**/*.lock")]:
            lock.unlink()
        self._run("init", "--quiet", "--bare", "--template=")

    def fetch(self, url: str, ref: str) -> Commit:
        """The commit that a branch, a tag or a hash names now."""
        is_hash = re.fullmatch(r"[0-9a-f]{7,40}", ref)
        if is_hash and len(ref) == 40 and self.has(ref):
            return self.commit(ref)
        try:
            self._fetch(url, f"+{ref}:{_FETCHED}")
        except GitError as error:
            if not (is_hash and re.search("remote ref|unadvertised|not our ref", str(error))):
                raise
            # No server looks up a short hash, and not all look up a whole one.
            self._fetch(url, "+refs/heads/*:refs/remote/heads/*", "+refs/tags/*:refs/remote/tags/*")
            if not self.has(ref):
                raise GitError(f"no branch, tag or commit is named {ref}") from None
            return self.commit(ref)
        return self.commit(_FETCHED)

    def _fetch(self, url: str, *refspecs: str) -> None:
        given = _CREDENTIALS.search(url)
        # A helper would be told to remember a password that came in the URL.
        forgetful = ["-c", "credential.helper="] if given and ":" in given[1] else []
        # git would prune the target of a short name such as `main`, and then fail to update it.
        prune = "--prune" if "*" in refspecs[0] else "--no-prune"
        options = ("--progress", prune, "--no-tags", "--no-write-fetch-head", "--no-recurse-submodules")
        try:
            self._run(*forgetful, "fetch", *options, "--", url, *refspecs)
        except GitError as error:
            raise GitError(_redacted(str(error), url)) from None

    def has(self, name: str) -> bool:
        with suppress(GitError):
            return bool(self._run("rev-parse", "--verify", f"{name}^{{commit}}"))
        return False

    def commit(self, name: str) -> Commit:
        fields = "--format=%H%x00%an <%ae>%x00%s%x00%b"
        shown = self._run("log", "-1", "--no-show-signature", "--encoding=UTF-8", fields, name, "--")
        return Commit(*shown.split("\0", 3))

    def keep(self, commit: str) -> None:
        """Shield a commit from garbage collection, for when a force-push has dropped it."""
        self._run("update-ref", f"refs/piply/kept/{commit}", commit)

    def export(self, commit: str, tree: Path, index: Path) -> None:
        """Write a commit's files. `git archive` would leave out those marked `export-ignore`."""
        variables = {"GIT_INDEX_FILE": str(index), "GIT_WORK_TREE": str(tree), "GIT_LFS_SKIP_SMUDGE": "1"}
        self._run("read-tree", "--reset", "-u", commit, variables=variables)

    def untouched(self, commit: str, tree: Path, index: Path) -> set[str]:
        """The commit's files that are in `tree` as they were exported."""
        variables = {"GIT_INDEX_FILE": str(index), "GIT_WORK_TREE": str(tree)}
        self._run("read-tree", commit, variables=variables)
        every, changed = (
            self._run("ls-files", "-z", which, variables=variables).split("\0") for which in ("-c", "-m")
        )
        return set(every).difference(changed)

    def _run(self, *arguments: str, variables: Mapping[str, str] = {}) -> str:
        inherited = {name: value for name, value in os.environ.items() if name not in _OTHER_REPOSITORY}
        try:
            process = subprocess.Popen(
                ["git", *(word for setting in _SETTINGS for word in ("-c", setting)), *arguments],
                env={**inherited, **_NO_PROMPTS, "LC_ALL": "C", "GIT_DIR": str(self.path), **variables},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                start_new_session=True,  # with no terminal, ssh cannot ask either
            )
        except FileNotFoundError:
            raise GitError("git is not installed, or not on PATH") from None
        with process:
            output, errors = _listen(process, self._longest_silence)
        if process.returncode:
            raise GitError(_complaint(errors) or f"git exited with {process.returncode}")
        return output


def _listen(process: "subprocess.Popen[bytes]", longest_silence: float) -> tuple[str, str]:
    """Standard output and error, for as long as the process keeps talking."""

    def end() -> None:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGTERM)

    output, errors = bytearray(), bytearray()
    atexit.register(end)
    try:
        with selectors.DefaultSelector() as selector:
            for stream, heard in ((process.stdout, output), (process.stderr, errors)):
                assert stream
                selector.register(stream, selectors.EVENT_READ, heard)
            # An ssh master connection can outlive git, and keep its pipes open.
            while selector.get_map() and (ready := selector.select(_patience(process, longest_silence))):
                for key, _ in ready:
                    if chunk := os.read(key.fd, 1 << 16):
                        key.data.extend(chunk)
                    else:
                        selector.unregister(key.fd)
            if selector.get_map() and process.poll() is None:
                end()
                raise GitError(f"there was no answer for {longest_silence:g} seconds")
    finally:
        atexit.unregister(end)
    return output.decode(errors="replace"), errors.decode(errors="replace")


def _patience(process: "subprocess.Popen[bytes]", longest_silence: float) -> float:
    return longest_silence if process.poll() is None else 0


def _complaint(errors: str) -> str:
    """What git said up to its first fatal line, without the progress before it or the advice after."""
    lines = [line.strip() for line in errors.splitlines()]
    lines = [line for line in lines if line and not re.search(r"\d+% \(|objects: \d|^remote: Total", line)]
    end = next((number + 1 for number, line in enumerate(lines) if line.startswith("fatal: ")), len(lines))
    return " ".join(line.removeprefix("fatal: ") for line in lines[:end][-4:])[:1000]


def _redacted(text: str, url: str) -> str:
    text = re.sub(r"(?<=://)[^/\s]*@", "", text)
    if given := _CREDENTIALS.search(url):
        user, _, password = given[1].partition(":")
        # A token often stands where the user's name would.
        for secret in filter(None, (password, user if len(user) > 15 else "")):
            text = text.replace(secret, "***").replace(unquote(secret), "***")
    return text
