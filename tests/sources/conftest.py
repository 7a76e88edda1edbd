import os
from contextlib import ExitStack

import pytest

from piply.controller import folder_source
from piply.operations import sources
from piply.store import events, pipelines, revisions
from tests.driver import eventually, git


class Followed:
    """A source with its real watcher or git, on a clock that jumps to whenever it asks to come back."""

    def __init__(self, project, source):
        self.project, self.source, self.clock = project, source, project.clock
        self.wakes = []
        source.open(lambda: self.wakes.append(True))
        self.is_open = True

    def step(self):
        """One pass. Returns how long it asks to sleep."""
        return self.source.reconcile(self.clock.now) - self.clock.now

    def run_for(self, seconds):
        end = self.clock.now + seconds
        while (again := self.source.reconcile(self.clock.now)) < end:
            self.clock.now = again
        self.clock.now = end

    def settle(self):
        """Time enough for any wait, and too little for a rescan."""
        self.run_for(folder_source.BEFORE_REMOVING + 1)

    def hears(self, change, expected):
        """Make a change, and see it through on wake-ups alone."""
        self.wakes.clear()
        change()

        def is_live():
            if self.wakes:
                self.wakes.clear()
                self.settle()
            return self.commands() == expected

        return eventually(is_live)

    def commands(self):
        """Each live pipeline's commands."""
        db = self.project.db
        tasks = {p.name: pipelines.definition(db, p.definition)["tasks"] for p in pipelines.current(db)}
        return {name: " ".join(task.get("command", "") for task in tasks[name].values()) for name in tasks}

    def revision(self):
        return revisions.latest(self.project.db)

    def troubles(self):
        return {trouble.reason: trouble.message for trouble in events.troubles(self.project.db)}

    def status(self):
        [status] = sources.search(self.project)
        return status

    def close(self):
        if self.is_open:
            self.source.close()
        self.is_open = False


@pytest.fixture
def follow(piply, clock):
    project = piply.project(clock=clock)
    project.create()
    with ExitStack() as stack:
        stack.callback(project.close)

        def start(kind, *arguments, **options):
            followed = Followed(project, kind(project, *arguments, **options))
            stack.callback(followed.close)
            followed.settle()
            return followed

        yield start


class Repository:
    def __init__(self, path):
        self.path = path
        path.mkdir(exist_ok=True)
        self("init", "-b", "main")

    def __call__(self, *arguments):
        return git(self.path, *arguments)

    def commit(self, files, message="Change", *options):
        """Write files (None deletes one), and return the new commit's hash."""
        for name, text in files.items():
            path = self.path / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.unlink() if text is None else path.write_text(text)
        self("add", "--all")
        self("commit", "-m", message, *options)
        return self("rev-parse", "HEAD")


@pytest.fixture
def repository(monkeypatch):
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    return Repository
