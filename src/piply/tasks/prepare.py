"""Turns an attempt into a job for this machine's supervisor."""

import os
from functools import cache
from importlib import import_module
from types import ModuleType
from typing import NamedTuple

from piply.errors import InputError, PiplyError
from piply.manifest.resource import Spec
from piply.supervisor.protocol import Context, Exit, Job, Output
from piply.tasks.attempt import Attempt
from piply.tasks.context import build_context
from piply.tasks.host import Host, HostScope
from piply.tasks.launch import GRACE_SECONDS, Launch, existing_file
from piply.tasks.secrets import LISTED_BACKENDS

_MODULES = {
    "python": "python",
    "cli": "cli",
    "api": "api",
    "webhook": "api",
    "email": "email",
    "ssh": "ssh",
    "sql": "sql",
    "notebook": "notebook",
}
WITHOUT_CONTEXT = frozenset({"api", "webhook", "email", "ssh", "sql"})


class Skip(NamedTuple):
    reason: str


def is_slow(attempt: Attempt) -> bool:
    """Whether `prepare` may block: on a secrets manager, an environment's build or a plugin."""
    return (
        isinstance(attempt.task.get("python"), dict)
        or attempt.task["type"] not in _MODULES
        or any(backend["backend"] not in LISTED_BACKENDS for backend in attempt.secrets)
        or any(map(is_slow, attempt.inner))
    )


def scope_of(attempt: Attempt, host: Host) -> HostScope:
    artifacts = host.artifacts(str(attempt.data["run_id"]))
    return host.scope(
        attempt.task,
        attempt.authored,
        {"artifacts_dir": artifacts, **attempt.data},
        secrets=attempt.secrets,
        connections=attempt.connections,
        commit=attempt.commit,
        outputs=attempt.outputs,
    )


def working_folder(task: Spec, scope: HostScope) -> str:
    if "cwd" in task:
        return str(scope.path(task["cwd"]))
    is_script = task["type"] in ("python", "cli", "notebook") and "path" in task and "function" not in task
    return str(existing_file(scope, task["path"]).parent) if is_script else scope.base


def prepare(attempt: Attempt, host: Host) -> Job | Skip | Exit:
    """Raises PiplyError, with a masked message, if the task cannot start."""
    scope = scope_of(attempt, host)
    try:
        return unmet_condition(attempt.task, scope) or _deferred(attempt) or _job(attempt, host, scope)
    except (PiplyError, OSError) as error:
        raise InputError(scope.mask(str(error))) from None


def unmet_condition(task: Spec, scope: HostScope) -> Skip | None:
    if "run_if" not in task:
        return None
    from piply.plan.conditions import holds

    return None if holds(task["run_if"], scope) else Skip(f"run_if is false: {task['run_if']}")


def _deferred(attempt: Attempt) -> Exit | None:
    if not attempt.deferred:
        return None
    reason = "ephemeral: it runs inside each task that needs it"
    return Exit(attempt.key, "success", reason, output=Output(shown="<ephemeral>"))


def _inner_job(attempt: Attempt, host: Host) -> Job:
    scope = scope_of(attempt, host)
    try:
        return _job(attempt, host, scope)
    except (PiplyError, OSError) as error:
        raise InputError(scope.mask(f"in {attempt.data['task_id']}: {error}")) from None


def _job(attempt: Attempt, host: Host, scope: HostScope) -> Job:
    task = attempt.task
    artifacts = host.artifacts(str(attempt.data["run_id"]))
    if not os.path.isdir(artifacts):
        os.makedirs(artifacts, exist_ok=True)
    cwd = working_folder(task, scope)
    if not os.path.isdir(cwd):
        raise InputError(f"the working folder {cwd} does not exist.")
    env = scope.process_environment(task.get("env", {}))
    env.update(PIPLY_RUN_ID=attempt.run_id, PIPLY_TASK_ID=str(attempt.data["task_id"]), PWD=cwd)
    action = _module(task["type"]).action(Launch(attempt, host, scope, cwd, env))
    context = Context() if task["type"] in WITHOUT_CONTEXT else build_context(attempt, scope)
    limits = task.get("timeout"), task.get("kill_grace_period", GRACE_SECONDS)
    inner = [_inner_job(each, host) for each in attempt.inner]
    secrets = sorted(scope.hidden.union(*(job.secrets for job in inner)))
    return Job(attempt.key, action, cwd, env, context, secrets, *limits, inner)


@cache
def _module(kind: str) -> ModuleType:
    """Each type's module has `action(launch) -> Command | Call`."""
    return import_module(f"piply.tasks.{_MODULES.get(kind, 'plugins')}")
