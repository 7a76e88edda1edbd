"""Compares what piply has on record with what the tasks wrote in their ledger."""

from collections import Counter, defaultdict
from datetime import datetime
from itertools import pairwise

from piply.operations import runs
from tests.recovery.workload import DOWNSTREAM, RETRIES, SCHEDULED


def seconds(moment):
    return datetime.fromisoformat(moment).timestamp()


def attempts(task):
    """A task that was kept from an earlier try, or skipped, has made none."""
    return [*task["earlier_attempts"], task] if task["attempt"] else []


class Audit:
    def __init__(self, piply, workload, dead_supervisors, reapers, scheduled_during):
        """`dead_supervisors` gives, by pid, the span of time in which each was killed.

        A task whose supervisor died as it began saw one of the `reapers` of orphans as its parent.
        """
        project = piply.project()
        self.runs = {run["id"]: runs.show(project, run["id"]) for run in runs.search(project, limit=10**6)}
        self.executions = workload.executions()
        self._piply = piply
        self._workload = workload
        self._dead_supervisors = dead_supervisors
        self._reapers = reapers
        self._scheduled_during = scheduled_during

    def violations(self):
        return [
            *self._versions(),
            *(found for name in SCHEDULED for found in self._slots(name)),
            *self._sensor_events(),
            *(found for run in self.runs.values() for found in self._run(run)),
            *self._pool(),
            *(
                f"{key} ran, but its run is not on record"
                for key in self.executions
                if key[0] not in self.runs
            ),
        ]

    def _first_try(self, run_id):
        earlier = self.runs[run_id]["retry_of"]
        return self._first_try(earlier) if earlier else run_id

    def _versions(self):
        """A revision is one whole, sound version of the manifests, and a run and its retries keep theirs."""
        seen = defaultdict(set)
        for (run_id, _), executions in self.executions.items():
            if run_id in self.runs:
                revision = self.runs[self._first_try(run_id)]["revision"]
                seen[revision].update(execution.version for execution in executions)
        for revision, versions in seen.items():
            if len(versions) > 1 or versions & self._workload.broken:
                yield f"runs that were queued at revision {revision} executed {sorted(versions)}"

    def _slots(self, name):
        """Each slot has one run, or one record of why not."""
        accounts = Counter(
            int(seconds(run["scheduled_for"]))
            for run in self.runs.values()
            if (run["pipeline_id"], run["trigger"]) == (name, "schedule") and run["status"] != "cancelled"
        )
        for missed in self._piply.json("missed", name, "--limit", 10_000):
            accounts.update(range(int(seconds(missed["first"])), int(seconds(missed["last"])) + 1))
        start, end = self._scheduled_during
        for slot in {*accounts, *range(int(start) + 1, int(end) + 1)}:
            if accounts[slot] != 1:
                yield f"the slot {slot} of {name} is accounted for {accounts[slot]} times"

    def _sensor_events(self):
        files = Counter(self._notes("drops"))
        for name in self._workload.files:
            if files[name] != 1:
                yield f"the file {name} made {files[name]} runs"
        rows = Counter()
        for last, count in (map(int, note.split("-")) for note in self._notes("orders")):
            rows.update(range(last - count + 1, last + 1))
        for row in range(1, self._workload.rows + 1):
            if rows[row] != 1:
                yield f"the row {row} made {rows[row]} runs"

    def _notes(self, name):
        """What the first task of each of a pipeline's runs was told, the same on every try."""
        told = {
            (self._first_try(run["id"]), execution.note)
            for run in self.runs.values()
            for execution in self.executions.get((run["id"], "a"), ())
            if run["pipeline_id"] == name
        }
        return [note for _, note in told]

    def _run(self, run):
        name = f"run {run['id']} of {run['pipeline_id']}"
        expected = {
            "success": ["pipeline"] * (run["pipeline_id"] in DOWNSTREAM),
            "failed": ["retry"] * (run["try_number"] <= RETRIES),
            "interrupted": ["retry"] * (run["try_number"] <= RETRIES),
            "cancelled": [],
        }
        followers = [follower["trigger"] for follower in run["followers"]]
        if followers != expected.get(run["status"]):
            yield f"{name} is {run['status']} ({run['reason']}), and was followed by {followers}"
        if run["status"] == "success" and {task["status"] for task in run["tasks"]} != {"success"}:
            yield f"{name} succeeded, but not all of its tasks did"
        for position, task in enumerate(run["tasks"]):
            for found in (*self._attempts(run, position, task), *self._inputs(run, task)):
                yield f"{name}, task {task['id']}: {found}"

    def _attempts(self, run, position, task):
        """Each attempt ran once, alone, and is on record with its true exit code and its log."""
        executions = self.executions.get((run["id"], task["id"]), [])
        unexplained = {f"{execution.pid}\n": execution for execution in executions}
        interrupted = [attempt for attempt in attempts(task) if attempt["status"] == "interrupted"]
        for attempt in attempts(task):
            log = self._piply.read(f".piply/runs/{run['id']}/{position}.{attempt['attempt']}.log")
            if attempt["status"] == "interrupted":
                if not self._lost_its_supervisor(attempt):
                    yield f"attempt {attempt['attempt']} was interrupted, but no supervisor was killed"
            elif not (execution := unexplained.pop(log, None)):
                yield f"attempt {attempt['attempt']} ({attempt['reason']}) has the log {log!r} of no process"
            elif (attempt["exit_code"], attempt["status"] == "success") != (
                execution.exit_code,
                execution.exit_code == 0,
            ):
                yield f"{execution} is on record as {attempt['status']} with {attempt['exit_code']}"
        if len(unexplained) > len(interrupted):
            yield f"{list(unexplained.values())} ran, but only {len(interrupted)} attempts were interrupted"
        for execution in unexplained.values():
            if execution.supervisor not in (0, *self._dead_supervisors, *self._reapers):
                yield f"{execution} was lost, though its supervisor was not killed"
        for earlier, later in pairwise(executions):
            if (earlier.ended or 0) > later.began:
                yield f"{earlier} ran beside {later}"

    def _lost_its_supervisor(self, attempt):
        # Times on record are those at which the owner's turn began, and are rounded.
        began, ended = seconds(attempt["started_at"]) - 1, seconds(attempt["ended_at"]) + 1
        return any(began <= end and start <= ended for start, end in self._dead_supervisors.values())

    def _inputs(self, run, task):
        """A task starts after what it needs, and gets its output from the try that made it."""
        for need in (each for each in run["tasks"] if each["id"] in task["depends_on"]):
            made = self.executions.get((need["kept_from"] or run["id"], need["id"]), [])
            for execution in self.executions.get((run["id"], task["id"]), []):
                if not any(
                    str(source.pid) == execution.note
                    and source.exit_code == 0
                    and source.ended < execution.began
                    for source in made[-1:]
                ):
                    yield f"{execution} does not follow from {made}"

    def _pool(self):
        narrow = sorted(
            (execution.began, execution.ended or execution.began)
            for run in self.runs.values()
            for execution in self.executions.get((run["id"], "a"), ())
            if run["pipeline_id"] == "after"
        )
        for (began, ended), (next_began, _) in pairwise(narrow):
            if ended > next_began:
                yield f"two tasks shared a pool of one, from the ledger's lines {began} and {next_began}"
