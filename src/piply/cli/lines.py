"""A run's progress as plain lines on standard error."""

import click

from piply.cli.output import coloured, note, plain, span
from piply.cli.target import Target
from piply.operations.runs import AttemptSummary, RunProgress, RunSummary

_TAIL_LINES = 30
_TAIL_WIDTH = 2000
_TAILS = 5
"""How many failed tasks show their last lines. A thousand instances mostly fail alike."""


class Lines:
    """A line for each thing that happens."""

    def __init__(self, target: Target, *, logs: bool) -> None:
        self._target = target
        self._logs = logs
        self._run_lines: dict[str, str] = {}
        self._log_cursors: dict[str, str] = {}
        self._told: set[tuple[str, str, int]] = set()
        self._tails_left = 0 if logs else _TAILS

    def show(self, news: RunProgress) -> None:
        run = news["run"]
        self._tell_of_run(run)
        if self._logs and run["started_at"]:
            self._print_new_logs(run["id"])
        lines = []
        for task in news["changes"]:
            for attempt in (*task["earlier_attempts"], task):
                if (
                    attempt["ended_at"]
                    and (key := (run["id"], task["id"], attempt["attempt"])) not in self._told
                ):
                    self._told.add(key)
                    lines += self._about_attempt(run["id"], task["id"], attempt)
        if lines:
            self.print("\n".join(lines))

    def print(self, text: str) -> None:
        note(text)

    def close(self) -> None:
        return

    def _tell_of_run(self, run: RunSummary) -> None:
        cause = f" (try {run['try_number']})" if run["retry_of"] else ""
        cause += f" for {run['scheduled_for']}" if run["scheduled_for"] else ""
        line = f"Run {run['id']} of {click.style(plain(run['pipeline_id']), bold=True)}{cause}"
        if (run["reason"] or "").startswith("waiting") and not run["ended_at"]:
            line += f" is {plain(run['reason'])}"
        elif run["ended_at"] and run["id"] in self._run_lines:
            return
        if self._run_lines.get(run["id"]) != line:
            self._run_lines[run["id"]] = line
            self.print(line)

    def _about_attempt(self, run_id: str, task_id: str, attempt: AttemptSummary) -> list[str]:
        status = attempt["status"]
        facts = [span(attempt["duration_s"]), attempt["attempt"] > 1 and f"attempt {attempt['attempt']}"]
        line = f"  {coloured(status)}{' ' * (12 - len(status))}{plain(task_id)}"
        line += f" ({', '.join(fact for fact in facts if fact)})" if any(facts) else ""
        lines = [f"{line}: {plain(attempt['reason'])}" if attempt["reason"] else line]
        if status in ("failed", "interrupted") and attempt["started_at"] and self._tails_left:
            self._tails_left -= 1
            lines += [f"    | {line}" for line in self._last_lines(run_id, task_id, attempt["attempt"])]
        return lines

    def _last_lines(self, run_id: str, task_id: str, attempt: int) -> list[str]:
        """As a terminal would have left them: of a line that was redrawn, only its last state."""
        from piply.operations import logs

        page = self._target.call(
            logs.read, run_id, task_id, attempt, tail=_TAIL_LINES, tail_bytes=logs.PAGE_BYTES // 2
        )
        lines = [line for chunk in page["chunks"] for line in chunk["text"].removesuffix("\n").split("\n")]
        return [line.rstrip("\r").rpartition("\r")[2][:_TAIL_WIDTH] for line in lines]

    def _print_new_logs(self, run_id: str) -> None:
        from piply.cli.logs import labelled, pages

        for page in pages(self._target, run_id, cursor=self._log_cursors.get(run_id)):
            self._log_cursors[run_id] = page["cursor"]
            for chunk in page["chunks"]:
                self.print(labelled(chunk).removesuffix("\n"))
