"""Where a command acts: a state folder here, or a controller elsewhere."""

import functools
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar

import click

from piply.errors import ManifestError, PiplyError
from piply.operations.project import Project
from piply.store import pipelines
from piply.store.folder import FOLDER_NAME, StateFolder, nearest

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

DEFAULT_CONFIG = Path("piply.yaml")


class Target:
    def __init__(
        self, state: str | None, config: str | None, server: str | None, paths: Sequence[str]
    ) -> None:
        self.server = server
        self.paths = paths
        self._state = state
        self.config = Path(config) if config else None
        self.config_is_named = bool(config)
        if not (config or paths) and DEFAULT_CONFIG.is_file():
            self.config = DEFAULT_CONFIG

    @functools.cached_property
    def project(self) -> Project:
        """The local project, for what cannot be done from afar."""
        if self.server:
            raise click.UsageError("This works only on the controller's own machine, not with --server.")
        return Project(StateFolder(self._state_path()))

    def _state_path(self) -> Path:
        if self._state:
            return Path(self._state)
        if self.config:
            return self.config.parent / FOLDER_NAME
        return nearest(*(Path(path) for path in self.paths if path != "-"), Path()) or Path(FOLDER_NAME)

    def call(
        self,
        operation: Callable[Concatenate[Project, Arguments], Result],
        *args: Arguments.args,
        **kwargs: Arguments.kwargs,
    ) -> Result:
        if not self.server:
            return operation(self.project, *args, **kwargs)
        from piply.operations import remote

        return remote.connect(self.server).call(operation, *args, **kwargs)

    def apply_config(self, *, only_if_empty: bool = False) -> None:
        """Apply the single-file workspace, as the commands that start things do first."""
        if self.config_is_named and self.server and not only_if_empty:
            raise click.UsageError("--config is not sent to a server. Use `piply apply --server` first.")
        if self.config and not self.server and not (only_if_empty and pipelines.names(self.project.db)):
            from piply.cli.apply import apply_quietly

            apply_quietly(self.project, self.config)

    def preview_config(self) -> None:
        """Let a reading command see the single-file workspace before anything is recorded."""
        if self.config and not self.server and not pipelines.names(self.project.db):
            from piply.cli.apply import apply_quietly

            self.project = self.project.rehearsal()
            apply_quietly(self.project, self.config, silent=True)


def with_target(*, error_exit: int = 1) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Add the options that every command has, pass them on as a `Target`, and report errors plainly."""

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @click.option("--state", metavar="DIR", help="The state folder.  [env: PIPLY_STATE]")
        @click.option(
            "--config", "-c", metavar="FILE", help="A single-file workspace.  [default: piply.yaml]"
        )
        @click.option("--server", metavar="URL", help="A remote controller.  [env: PIPLY_SERVER]")
        @functools.wraps(command)
        def run(**options: Any) -> None:
            with plain_errors(error_exit):
                command(_target_of(click.get_current_context()), **_without_target(options))

        return run

    return decorate


@contextmanager
def plain_errors(error_exit: int = 1) -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise  # click ends quietly
    except (PiplyError, OSError) as error:
        click.echo(f"{click.style('error:', fg='red', bold=True)} {_words(error)}", err=True)
        raise SystemExit(error_exit) from None


def _target_of(context: click.Context) -> Target:
    def given(name: str) -> str | None:
        return context.params.get(name) or context.find_root().params.get(name)

    state = given("state") or os.environ.get("PIPLY_STATE")
    server = given("server") or (None if given("state") else os.environ.get("PIPLY_SERVER"))
    return Target(state, given("config"), server, context.params.get("paths") or ())


def _without_target(options: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if name not in ("state", "config", "server")}


def _words(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    text = str(error)
    # Several problems start on a line of their own, so that each reads `file:line: ...`.
    return f"the manifests are not valid\n{text}" if isinstance(error, ManifestError) else text


def _complete_pipeline(context: click.Context, _: click.Parameter, start: str) -> list[str]:
    from piply.operations.pipelines import search

    try:
        found = _target_of(context).call(search)
    except PiplyError:
        return []
    return [pipeline["id"] for pipeline in found if pipeline["id"].startswith(start)]


def selection_options(command: Callable[..., Any]) -> Callable[..., Any]:
    helps = {"--exclude": "Leave these out.", "--select": "Only these: load, *load, load*, tag:NAME, a glob."}
    for flag, text in helps.items():
        as_list = click.option(
            flag, multiple=True, metavar="TASKS", callback=_listed, help=f"{text} Repeatable."
        )
        command = as_list(command)
    return command


def _listed(_context: click.Context, _option: click.Parameter, given: tuple[str, ...]) -> list[str]:
    return list(given)


def _without(prefix: str) -> Callable[[click.Context, click.Parameter, str], str]:
    """What `-o name` prints can be passed back."""
    return lambda _context, _argument, given: given.removeprefix(prefix)


pipeline_argument = click.argument("name", shell_complete=_complete_pipeline, callback=_without("pipeline/"))
run_argument = click.argument("run_id", metavar="RUN", callback=_without("run/"))

paths_option = click.option(
    "-f", "--filename", "paths", multiple=True, metavar="PATH", help="A file, a directory or -. Repeatable."
)
