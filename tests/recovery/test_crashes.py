"""Kills piply at random instants under a full workload, then audits the record.

`SOAK_KILLS` says how often at least, and `SOAK_SEED` picks the victims and the instants.
"""

import os
import random
import re
import signal
import subprocess
import time
from collections import Counter
from contextlib import suppress

from piply.operations import status
from tests.driver import eventually, is_alive, ps
from tests.recovery.audit import Audit, attempts
from tests.recovery.workload import Workload

KILLS = int(os.environ.get("SOAK_KILLS", "8"))
SEED = int(os.environ.get("SOAK_SEED", "1"))


class Saboteur:
    def __init__(self, piply, workload):
        self.kills = Counter()
        self.dead_supervisors = {}
        self.reapers = set()
        self.violations = []
        self._piply = piply
        self._workload = workload
        self._random = random.Random(SEED)
        self._log = piply.root.parent / "victims.log"

    def rampage(self):
        strikes = [self._run, self._apply, self._supervisor, self._relay, *[self._controller] * 4]
        while self.kills.total() < KILLS:
            for strike in self._random.sample(strikes, len(strikes)):
                self._workload.feed()
                strike()

    def _controller(self, meanwhile=None):
        watching = self._random.choice([[], ["-f", "pipelines.yaml"]])
        controller = self._spawn("start", "--port", "0", *watching)
        if meanwhile or self._random.random() < 0.85:  # else it dies as it starts up
            eventually(lambda: self._is_up(controller))
        if meanwhile:
            meanwhile()
        elif watching:
            self._workload.edit(broken=self._random.random() < 0.2)
        self._workload.feed()
        if self._random.random() < 0.2:  # it dies as it shuts down, or just after
            time.sleep(self._random.random())
            controller.terminate()
        self._kill(controller, "controller", within=self._random.choice([0.05, 1, 2]))

    def _run(self):
        """As the owner of its run, and of earlier ones that block it."""
        size = self._workload.ledger_size()
        command = self._spawn("run", "by_hand")
        eventually(lambda: self._workload.ledger_size() > size or command.poll() is not None)
        self._kill(command, "run", within=0.25)

    def _relay(self):
        """A waiting command takes over from one controller, and owns runs beside the next."""
        commands = []
        self._controller(lambda: commands.append(self._spawn("run", "by_hand")))
        self._controller(lambda: self._kill(commands[0], "run", within=0.5))

    def _apply(self):
        def apply_twice():
            # The first shows how long it takes on this machine. The second dies near its commit.
            self._workload.edit()
            began = time.monotonic()
            self._piply("apply", "-f", "pipelines.yaml")
            took = time.monotonic() - began
            self._workload.edit()
            command = self._spawn("apply", "-f", "pipelines.yaml")
            time.sleep(took * 0.5)
            self._kill(command, "apply", within=took * 0.4)
            if len(versions := set(re.findall(r"\bv\d+ ", self._piply("export").stdout))) != 1:
                self.violations.append(f"a killed apply left a mix of {versions}")

        self._controller(apply_twice)

    def _supervisor(self):
        def kill_the_busy_one():
            size = self._workload.ledger_size()
            pid = eventually(lambda: self._live_supervisor(size))
            self.reapers.update(map(int, ps(pid, "ppid").split()))
            began = time.time()
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
            eventually(lambda: not is_alive(pid))
            self.dead_supervisors[pid] = began, time.time()
            self.kills["supervisor"] += 1

        self._controller(kill_the_busy_one)

    def _live_supervisor(self, ledger_offset):
        parents = re.findall(r"start \S+ \S+ \d+ ([1-9]\d*) ", self._piply.read("ledger")[ledger_offset:])
        for pid in parents[-1:]:
            command = ps(pid, "args")
            if "piply.supervisor.server" in command and str(self._piply.state) in command:
                return int(pid)
        return None

    def _is_up(self, controller):
        assert controller.poll() is None, self._log.read_text()
        found = status.controller(self._piply.project())
        return found["pid"] == controller.pid and found["url"]

    def _spawn(self, *arguments):
        with self._log.open("a") as log:
            return self._piply.spawn(*arguments, stdout=log, stderr=log)

    def _kill(self, process, kind, within):
        with suppress(subprocess.TimeoutExpired):
            process.wait(self._random.uniform(0, within))
        process.kill()
        if process.wait() == -signal.SIGKILL:
            self.kills[kind] += 1
        if "Traceback" in (said := self._log.read_text()) or "error:" in said:
            self.violations.append(f"{kind} said: {said}")
        self._log.write_text("")


def settle(piply, workload):
    """Let one last controller finish all that is owed."""
    workload.edit(scheduled=False)
    piply("apply", "-f", "pipelines.yaml")
    piply.start()
    project = piply.project()

    def is_quiet():
        told = {execution.note for executions in workload.executions().values() for execution in executions}
        heard = told.issuperset(workload.files) and any(note.startswith(f"{workload.rows}-") for note in told)
        found = status.show(project)
        return heard and not (found["queued"] or found["running"])

    with suppress(AssertionError):  # the audit names what is missing
        eventually(is_quiet, timeout=60 + KILLS / 5)
    piply("stop")


def test_kills_at_random_instants_lose_nothing_and_double_nothing(piply):
    workload = Workload(piply)
    workload.edit()
    piply("apply", "-f", "pipelines.yaml")
    saboteur = Saboteur(piply, workload)

    began = time.time()
    saboteur.rampage()
    scheduled_during = began, time.time()
    settle(piply, workload)

    audit = Audit(piply, workload, saboteur.dead_supervisors, saboteur.reapers, scheduled_during)
    violations = saboteur.violations + audit.violations()
    made = [attempt for run in audit.runs.values() for task in run["tasks"] for attempt in attempts(task)]
    victims = ", ".join(f"{count} {kind}" for kind, count in saboteur.kills.most_common())
    print(
        f"\nseed {SEED}: {saboteur.kills.total()} kills ({victims}), {len(audit.runs)} runs, "
        f"{len(made)} attempts, {len(violations)} violations"
    )
    assert not violations, "\n".join(violations[:20])
    assert {run["trigger"] for run in audit.runs.values()} >= {"schedule", "sensor", "retry", "pipeline"}
