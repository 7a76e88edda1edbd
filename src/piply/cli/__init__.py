"""The `piply` command. A subcommand's module is imported only when it is used."""

import gc
import importlib
import io
import os
import sys

import click

from piply import __version__
from piply.errors import did_you_mean

# name: (module.attribute, summary). The summaries are here so that --help imports no command.
COMMANDS = {
    "Deploy": {
        "init": ("init.init", "Write a small working project"),
        "validate": ("apply.validate", "Check manifests"),
        "diff": ("diff.diff", "Show what an apply would do"),
        "apply": ("apply.apply", "Make the recorded state equal to the manifests"),
        "delete": ("revisions.delete", "Prune resources by name"),
        "history": ("revisions.history", "List revisions, or show one"),
        "rollback": ("revisions.rollback", "Bring an earlier revision back"),
        "export": ("export.export", "Print what is recorded, as manifests"),
    },
    "Operate": {
        "start": ("controller.start", "Run the controller, the API and the status page"),
        "stop": ("controller.stop", "Stop the controller"),
        "worker": ("worker.worker", "Run a queue's tasks on this machine"),
        "pause": ("pauses.pause", "Stop a pipeline from starting by itself"),
        "resume": ("pauses.resume", "Lift a pause"),
        "wait": ("wait.wait", "Wait for a condition, a commit or a run"),
        "cleanup": ("upkeep.cleanup", "Remove old runs"),
        "backup": ("upkeep.backup", "Write the state to an archive"),
        "restore": ("upkeep.restore", "Replace the state with a backup"),
        "status": ("status.status", "Show whether all is well"),
    },
    "Run": {
        "run": ("launch.run", "Run a pipeline now"),
        "tasks": ("tasks.tasks", "List, run or retry a pipeline's tasks"),
        "backfill": ("schedules.backfill", "Run a pipeline for past slots"),
        "retry": ("launch.retry", "Try a finished run again"),
        "debug": ("debug.debug", "Open pdb at a saved failure"),
        "cancel": ("launch.cancel", "Cancel a run"),
    },
    "Inspect": {
        "get": ("get.get", "List resources of a kind"),
        "describe": ("describe.describe", "Show one resource in full"),
        "explain": ("describe.explain", "Document a manifest key"),
        "events": ("get.events", "List what has happened"),
        "list": ("pipelines.list_", "List pipelines"),
        "plan": ("plan.plan", "Show what a run would do, and why"),
        "report": ("plan.report", "Print a pipeline's graph, status and source"),
        "graph": ("graph.graph", "Draw a pipeline as Mermaid, SVG or DOT"),
        "runs": ("runs.runs", "List runs, newest first"),
        "upcoming": ("schedules.upcoming", "Print a schedule's next slots"),
        "missed": ("schedules.missed", "List the slots that did not run, and why"),
        "logs": ("logs.logs", "Print a run's logs"),
        "artifacts": ("artifacts.artifacts", "List the files kept with a run"),
    },
}
_PLACES = {name: place for section in COMMANDS.values() for name, (place, _) in section.items()}
_ELSEWHERE = {
    "help": "--help",
    "version": "--version",
    "ls": "list",
    "ui": "start",
    "serve": "start",
    "trigger": "run",
    "unpause": "resume",
    "suspend": "pause",
}
"""What other tools call it."""
_FLAGS = {"paths": "-f PATH", "params": "--param NAME=VALUE", "task_id": "--task TASK"}
"""Options that people give as arguments."""


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(_PLACES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _PLACES:
            if ctx.resilient_parsing:
                return None
            hint = did_you_mean(_ELSEWHERE.get(cmd_name, cmd_name), [*_PLACES, "--help", "--version"])
            ctx.fail(f"No such command '{cmd_name}'.{hint}")
        module, attribute = _PLACES[cmd_name].split(".")
        command: click.Command = getattr(importlib.import_module(f"piply.cli.{module}"), attribute)
        return command

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except click.UsageError as error:
            if not (error.ctx and error.message.startswith("Got unexpected extra")):
                raise
            options = (each.name for each in error.ctx.command.params if isinstance(each, click.Option))
            hint = "".join(f". Did you mean {_FLAGS[name]}?" for name in options if name in _FLAGS)
            raise click.UsageError(error.message + hint, error.ctx) from None

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, section in COMMANDS.items():
            with formatter.section(title):
                formatter.write_dl([(f"{name:<10}", summary) for name, (_, summary) in section.items()])


@click.group(
    cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100}
)
@click.version_option(__version__, "--version", "-V", message="piply %(version)s")
@click.option("--state", hidden=True)
@click.option("--config", "-c", hidden=True)
@click.option("--server", hidden=True)
def piply(**_: str | None) -> None:
    """Run data pipelines from a directory of manifests, and keep them as declared."""


def main() -> None:
    if sys.getfilesystemencoding() != "utf-8" and "utf8" not in sys._xoptions:
        # Manifests are Unicode, and their text goes into paths, arguments and the environment.
        os.execv(sys.executable, [sys.executable, "-X", "utf8", *sys.orig_argv[1:]])
    # Manifests and plans are many small objects without cycles: frequent collection only costs time.
    gc.set_threshold(50_000, 10, 10)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        piply(prog_name="piply")
    finally:
        gc.freeze()  # spares the interpreter a last walk over every module
