"""A run's progress on a terminal: the plain lines, above a bar for each run that is under way."""

from collections import Counter

from rich.console import Console
from rich.progress import (
    BarColumn,
    MofNCompleteColumn,
    Progress,
    SpinnerColumn,
    TaskID,
    TextColumn,
    TimeElapsedColumn,
)
from rich.table import Column
from rich.text import Text

from piply.cli.lines import Lines
from piply.cli.output import plain
from piply.cli.target import Target
from piply.operations.runs import RunProgress


class Live(Lines):
    def __init__(self, target: Target, *, logs: bool) -> None:
        super().__init__(target, logs=logs)
        self._bars: dict[str, tuple[TaskID, dict[str, str]]] = {}
        self._progress = Progress(
            SpinnerColumn(),
            TextColumn("{task.description}", markup=False),
            BarColumn(bar_width=20),
            MofNCompleteColumn(),
            TimeElapsedColumn(),
            TextColumn(
                "{task.fields[running]}",
                style="dim",
                markup=False,
                table_column=Column(no_wrap=True, ratio=1),
            ),
            console=Console(stderr=True),
            expand=True,
            transient=True,
            redirect_stdout=False,
        )
        self._progress.start()

    def show(self, news: RunProgress) -> None:
        super().show(news)
        run = news["run"]
        if run["status"] == "running":
            self._update_bar(news)
        elif run["id"] in self._bars:
            self._progress.remove_task(self._bars.pop(run["id"])[0])

    def print(self, text: str) -> None:
        self._progress.console.print(Text.from_ansi(text), soft_wrap=True)

    def close(self) -> None:
        self._progress.stop()

    def _update_bar(self, news: RunProgress) -> None:
        run = news["run"]
        if run["id"] not in self._bars:
            self._bars[run["id"]] = self._progress.add_task(plain(run["pipeline_id"]), running=""), {}
        bar, statuses = self._bars[run["id"]]
        statuses.update((task["id"], task["status"]) for task in news["changes"])
        counts = Counter(statuses.values())
        self._progress.update(
            bar,
            total=len(statuses),
            completed=len(statuses) - counts["pending"] - counts["queued"] - counts["running"],
            running=plain(
                run["reason"] or ", ".join(name for name in statuses if statuses[name] == "running")
            ),
        )
