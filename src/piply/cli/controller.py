"""`start` and `stop`."""

import gc
import logging
import os
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from typing import TYPE_CHECKING

import click
from click.core import ParameterSource

from piply.cli.output import note
from piply.cli.target import Target, paths_option, with_target
from piply.errors import PiplyError
from piply.manifest.units import parse_duration
from piply.operations import control, status
from piply.operations.project import Project
from piply.operations.sources import SourceStatus
from piply.operations.sources import search as search_sources

if TYPE_CHECKING:
    from piply.api.server import Server
    from piply.controller.sources import Source

_DETACHED = "PIPLY_DETACHED"


@click.command()
@paths_option
@click.option("--git", "url", metavar="URL", help="A repository to deploy from.")
@click.option("--ref", metavar="REF", default="main", show_default=True, help="Its branch, tag or commit.")
@click.option("--path", metavar="PATH", default=".", show_default=True, help="Where its manifests are.")
@click.option("--interval", metavar="TIME", default="30s", show_default=True, help="How often to fetch.")
@click.option(
    "--host", metavar="HOST", default="127.0.0.1", show_default=True, help="The address to listen on."
)
@click.option(
    "--port", default=8000, show_default=True, type=click.IntRange(0, 65535), help="0 picks a free one."
)
@click.option(
    "--only", type=click.Choice(["controller", "api"]), help="Run one part. The other may run beside it."
)
@click.option("-d", "--detach", is_flag=True, help="Go into the background.")
@click.option("--reload", is_flag=True, hidden=True, expose_value=False)  # mr-piply's; always on here
@with_target()
def start(
    target: Target,
    paths: tuple[str, ...],
    url: str | None,
    ref: str,
    path: str,
    interval: str,
    host: str,
    port: int,
    only: str | None,
    detach: bool,
) -> None:
    """Run the controller: watch the manifests, fire schedules and sensors, and serve the status page."""
    from piply.api.server import Server
    from piply.controller import concerns
    from piply.controller.controller import Controller
    from piply.controller.sources import take_up

    project = target.project
    if only == "api" and (given := _given("paths", "url", "ref", "path", "interval", "detach")):
        raise click.UsageError(f"{given} goes with the controller, not with --only api.")
    if only == "controller" and (given := _given("host", "port")):
        raise click.UsageError(f"{given} goes with the API, not with --only controller.")
    followed = search_sources(project)
    if detach and not os.environ.pop(_DETACHED, None):
        _detach(project)
        _tell_of_sources(project, followed, errors=True)
        return
    log_to_stderr()
    if only == "api":
        _serve_alone(project, host, port)
        return
    sources = _sources(target, url, ref, path, interval)
    with closing(Controller(project)) as controller:
        controller.add([*sources, *concerns.standing(project)])
        server = None if only else Server(project, host, port, loops=controller.loops)
        controller.url = server.url if server else None
        take_up(project, sources)
        _tell_of_sources(project, followed)
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: controller.stop())
        gc.set_threshold(5_000, 10, 10)
        with _serving(project, server):
            controller.run()
    if left := _left_running(control.tasks_running(project)):
        note(left)


def _tell_of_sources(project: Project, before: list[SourceStatus], *, errors: bool = False) -> None:
    """A controller that runs, yet deploys nothing, is easy to take for one that works."""
    now = {source["name"]: source for source in search_sources(project)}
    has_git = any(source["kind"] == "git" for source in now.values())  # it takes an earlier one's place
    dropped = [each["name"] for each in before if not (has_git and each["kind"] == "git")]
    for name in (name for name in dropped if name not in now):
        note(f"No longer following {name}: what it declared still runs, and changes to it are not applied.")
    if not (now or before):
        note("Nothing is watched: give -f or --git, or use `piply apply`.")
    earlier = {each["attempted_at"] for each in before}  # a git source may not have been fetched yet
    for name, source in now.items():
        if errors and source["error"] and source["attempted_at"] not in earlier:
            note(f"The last attempt to apply {name} failed:\n{source['error']}")


def log_to_stderr() -> None:
    logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%Y-%m-%d %H:%M:%S")
    logging.getLogger("piply").setLevel(logging.INFO)


def _serve_alone(project: Project, host: str, port: int) -> None:
    """What it writes reaches the controller through the store, like what any other command writes."""
    from piply.api.server import Server

    project.create()
    stops = {signal.SIGINT, signal.SIGTERM}
    signal.pthread_sigmask(signal.SIG_BLOCK, stops)  # before there are other threads to take them
    with _serving(project, Server(project, host, port)):
        signal.sigwait(stops)


@contextmanager
def _serving(project: Project, server: "Server | None") -> Iterator[None]:
    with ExitStack() as stack:
        if server:
            server.start()
            stack.callback(server.stop)
        address = f": {server.url}" if server else ""
        note(f"piply is running as pid {os.getpid()}, with its state in {project.folder.path}{address}")
        yield


def _given(*names: str) -> str | None:
    """The first of these options that is on the command line."""
    context = click.get_current_context()
    typed = {name for name in names if context.get_parameter_source(name) is ParameterSource.COMMANDLINE}
    return next((option.opts[0] for option in context.command.params if option.name in typed), None)


def _sources(target: Target, url: str | None, ref: str, path: str, interval: str) -> "list[Source]":
    from piply.controller.folder_source import FolderSource
    from piply.controller.git_source import GitSource

    sources: list[Source] = []
    # Beside --git, a piply.yaml that merely lies here is not wanted.
    config = target.config if not url or target.config_is_named else None
    if target.paths or config:
        sources.append(FolderSource(target.project, target.paths, config))
    if url:
        try:
            sources.append(GitSource(target.project, url, ref, path, parse_duration(interval)))
        except ValueError as error:
            raise click.BadParameter(str(error), param_hint="--interval") from None
    elif _given("ref", "path", "interval"):
        raise click.UsageError("--ref, --path and --interval go with --git. To watch a folder, give -f.")
    return sources


def _detach(project: Project) -> None:
    import subprocess

    project.create()
    log = project.folder.path / "controller.log"
    with log.open("a+", encoding="utf-8", errors="replace") as file:
        start_of_ours = file.tell()
        child = subprocess.Popen(
            [sys.executable, "-P", "-m", "piply", *sys.argv[1:]],
            env={**os.environ, _DETACHED: "1"},
            stdin=subprocess.DEVNULL,
            stdout=file,
            stderr=file,
            start_new_session=True,
        )
        while (up := status.controller(project))["pid"] != child.pid or not up["started_at"]:
            if child.poll() is not None:
                file.seek(start_of_ours)
                raise PiplyError(file.read().strip().removeprefix("error: "))
            time.sleep(0.02)
    address = f": {up['url']}" if up["url"] else ""
    click.echo(f"piply is running as pid {child.pid}, with its log in {log}{address}")


@click.command()
@click.option("--drain", is_flag=True, help="Start no more runs, and wait for the running ones.")
@click.option("--cancel", is_flag=True, help="Cancel the running runs first.")
@with_target()
def stop(target: Target, drain: bool, cancel: bool) -> None:
    """Stop the controller. Running tasks carry on, and the next controller adopts them."""
    if drain and cancel:
        raise click.UsageError("Give --drain or --cancel, not both.")
    stopped = control.stop(target.project, "drain" if drain else "cancel" if cancel else "leave")
    click.echo(
        f"Stopped the controller (pid {stopped['pid']})." if stopped["pid"] else "No controller is running."
    )
    if left := _left_running(stopped["tasks_running"]):
        click.echo(left)


def _left_running(count: int) -> str | None:
    tasks = "1 task is" if count == 1 else f"{count} tasks are"
    return f"{tasks} still running, for the next `piply start` to adopt." if count else None
