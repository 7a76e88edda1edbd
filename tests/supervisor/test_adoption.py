import os
import pickle
import signal
import subprocess
import sys

from piply.supervisor.client import Supervisor, sweep
from tests.driver import eventually, is_alive
from tests.supervisor.owner import WAIT_FOR_GO, collect, pid_of, sh, value

DOOMED_OWNER = """
import os, pickle, resource, sys
from piply.supervisor.client import Supervisor
state, jobs, descriptors = pickle.load(sys.stdin.buffer)
resource.setrlimit(resource.RLIMIT_NOFILE, descriptors)
os.set_inheritable(os.dup(1), True)
supervisor = Supervisor.spawn(state)
print(supervisor.id, flush=True)
for job in jobs:
    supervisor.start(job)
supervisor.flush()
os.killpg(0, 9)
"""


def orphan(owner, *jobs, descriptors=(256, 256)):
    """Send jobs from a process that is then killed. Hangs if the supervisor holds one of its pipes."""
    sent = pickle.dumps((owner.state, jobs, descriptors))
    command = [sys.executable, "-c", DOOMED_OWNER]
    killed = subprocess.run(command, input=sent, capture_output=True, start_new_session=True)
    assert killed.returncode == -signal.SIGKILL, killed.stderr
    return killed.stdout.decode().strip()


def adopt(owner, supervisor_id, *keys):
    adopter = Supervisor.adopt(owner.state, supervisor_id, keys)
    exits = collect(adopter, {}, keys)
    assert (adopter.alive, adopter.poll()) == (False, [])
    adopter.acknowledge(keys)
    adopter.close()
    return exits


def test_tasks_outlive_a_killed_owner_and_each_adopter_gets_their_true_exits(owner):
    call = owner.script("def f(): print('called'); return 7")
    waiting, function, cancelled, late, unsent = (
        owner.job(sh(f"{WAIT_FOR_GO}; echo done; exit 3")),
        owner.job(call("f")),
        owner.job(sh("sleep 120")),
        owner.job(sh("sleep 120"), timeout=0.1),
        owner.job(sh("true")),
    )
    supervisor_id = orphan(owner, waiting, function, cancelled, late)

    returned, timed_out = adopt(owner, supervisor_id, function.key, late.key)
    assert (value(returned), owner.log(function.key)) == (7, "called\n")
    assert timed_out.reason == "timed out after 100ms"
    canceller = Supervisor.adopt(owner.state, supervisor_id, [cancelled.key])
    canceller.cancel(cancelled.key)
    assert collect(canceller, {}, [cancelled.key])[0].status == "cancelled"

    sweep(owner.state, in_use=[])
    (owner.root / "go").touch()
    eventually(lambda: not pid_of(supervisor_id))
    sweep(owner.state, in_use=[supervisor_id])
    assert adopt(owner, supervisor_id, waiting.key)[0][1:4] == ("failed", "exited with code 3", 3)
    assert adopt(owner, supervisor_id, unsent.key)[0].status == "unstarted"
    sweep(owner.state, in_use=[])
    assert os.listdir(owner.state / "supervisors") == [owner.supervisor.id]


def test_an_owner_killed_before_it_sent_anything_leaves_proof_of_that(owner):
    assert adopt(owner, orphan(owner), "run/0.1")[0].status == "unstarted"


def test_the_supervisor_is_not_held_to_its_owners_soft_descriptor_limit(owner):
    jobs = [owner.job(sh("ulimit -n")) for _ in range(30)]
    exits = adopt(owner, orphan(owner, *jobs, descriptors=(24, 256)), *owner.keys)
    assert {value(ended) for ended in exits} == {"24"}


def test_running_out_of_descriptors_fails_only_the_tasks_that_do_not_fit(owner):
    jobs = [owner.job(sh(WAIT_FOR_GO)) for _ in range(20)] + [owner.job(owner.script("f = int")("f"))]
    supervisor_id = orphan(owner, *jobs, descriptors=(32, 32))
    for ended in adopt(owner, supervisor_id, *owner.keys[-2:]):
        assert "too many open files" in ended.reason
    (owner.root / "go").touch()
    assert adopt(owner, supervisor_id, owner.keys[0])[0].status == "success"


def test_an_adopter_of_a_dead_supervisor_kills_what_is_left_and_keeps_what_had_ended(owner):
    done, running = owner.job(sh("echo kept")), owner.job(sh("trap '' TERM; sleep 120 & echo $! >pid; wait"))
    supervisor_id = orphan(owner, done, running)
    adopt(owner, supervisor_id, done.key)
    child = owner.pid("pid")
    os.kill(pid_of(supervisor_id), signal.SIGKILL)
    with (owner.state / "supervisors" / supervisor_id / "journal").open("ab") as journal:
        journal.write(bytes(100))

    kept, lost = adopt(owner, supervisor_id, done.key, running.key)
    assert (value(kept), lost.status) == ("kept", "interrupted")
    eventually(lambda: not is_alive(child))


def test_an_owner_hears_of_its_supervisors_death_and_nothing_is_called_unstarted_without_proof(owner):
    call = owner.script(
        "import os, time\ndef f(): print(os.getpid(), file=open('call', 'w')); time.sleep(120)"
    )
    keys = [owner.start(sh("echo $$ >command; sleep 120")), owner.start(call("f"))]
    pids = [owner.pid("command"), owner.pid("call")]
    os.kill(pid_of(owner.supervisor.id), signal.SIGKILL)

    assert [ended.status for ended in owner.wait(*keys)] == ["interrupted"] * 2
    assert not owner.supervisor.alive
    eventually(lambda: not any(map(is_alive, pids)))
    assert adopt(owner, owner.supervisor.id, "run/9.1")[0].status == "interrupted"
    assert adopt(owner, "swept", "run/9.1")[0].status == "interrupted"


def test_a_project_can_be_moved_under_a_running_task(owner):
    key = owner.start(sh(f"echo $$ >pid; {WAIT_FOR_GO}; echo moved"))
    owner.pid("pid")
    owner.supervisor.close()
    owner.root = owner.root.rename(owner.root.with_name("elsewhere"))
    owner.state = owner.root / ".piply"
    (owner.root / "go").touch()
    assert (value(adopt(owner, owner.supervisor.id, key)[0]), owner.log(key)) == ("moved", "moved\n")
