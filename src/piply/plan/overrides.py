"""How a deployment changes its template: mappings merge, lists replace, `null` removes."""

import json
from typing import Any

from piply.manifest.resource import KeyPath, Spec

DEFAULT_TASK_TYPE = "python"

# What a task or sensor keeps when a deployment gives it another type: its place, not its work.
_KEPT_ACROSS_TYPES = frozenset(
    {
        *("title", "description", "tags", "depends_on", "env", "cwd", "entities", "enabled"),
        *("pool", "queue", "priority", "on_upstream_failure", "retry", "timeout", "kill_grace_period"),
        *("run_if", "allow_failure", "artifacts", "products", "inputs"),
        *("interval", "ignore_existing", "task_id"),
    }
)
_JSON_KEYS = ("kwargs", "body", "parameters")
_CONNECTION_KEYS = ("connection", "connection_ref", "connection_env", "database")

# Keys that say the same thing in different ways, so that setting one takes the others away.
_RIVALS = {
    "command": ("path", "args"),
    "path": ("command", "shell", "module", "query"),
    "module": ("path",),
    "query": ("path",),
    **dict.fromkeys(_CONNECTION_KEYS, _CONNECTION_KEYS),
}


def deploy(template: Spec, deployment: Spec) -> Spec:
    """The template as the deployment wants it. What it leaves alone is shared, not copied."""
    base = _without(template, {"schedule"} & deployment.keys())
    if deployment.get("tenant") and "variables" in base:
        base["variables"] = _without(base["variables"], {"tenant", "tenant_id"})
    for section in ("tasks", "sensors"):
        if (changes := deployment.get(section)) and section in base:
            base[section] = {
                name: _make_room(part, changes.get(name)) for name, part in base[section].items()
            }
    merged: Spec = _merge(base, deployment)
    for name in deployment.get("tasks") or ():
        if (task := merged["tasks"].get(name)) and "args" in task and _takes_words(task):
            merged["tasks"][name] = task | {"args": [_word(argument) for argument in task["args"]]}
    if "environment" in merged:
        shorthand = {"environment": merged["environment"]}
        merged["variables"] = _merge(
            merged.get("variables", {}) | shorthand, deployment.get("variables") or {}
        )
    return merged


def _merge(base: Any, override: Any, path: KeyPath = ()) -> Any:
    if not isinstance(override, dict):
        return override
    merged = dict(base) if isinstance(base, dict) else {}
    # In a task's own data, a null with nothing to remove is JSON's null.
    is_data = len(path) > 2 and path[0] in ("tasks", "sensors") and path[2] in _JSON_KEYS
    for key, value in override.items():
        if value is None and (key in merged or not is_data):
            merged.pop(key, None)
        else:
            merged[key] = _merge(merged.get(key), value, (*path, key))
    return merged


def _takes_words(task: Spec) -> bool:
    return task.get("type", DEFAULT_TASK_TYPE) in ("python", "cli") and "function" not in task


def _word(argument: Any) -> str:
    """An override's `args` are read as JSON, because only the template knows whether they are a script's."""
    return argument if isinstance(argument, str) else json.dumps(argument)


def _make_room(part: Spec, change: Spec | None) -> Spec:
    """A template's task or sensor, without the keys that the change makes meaningless."""
    if not change:
        return part
    before = part.get("type", DEFAULT_TASK_TYPE)
    after = change.get("type", before) or DEFAULT_TASK_TYPE
    if before != after and {before, after} != {"api", "webhook"}:
        return _without(part, part.keys() - _KEPT_ACROSS_TYPES)
    rivals = {rival for key, value in change.items() if value is not None for rival in _RIVALS.get(key, ())}
    if after == "python":
        # `command` is a mistake here. It should be reported as that, not as a missing script.
        rivals -= {"args"} if change.get("module") else {"path", "args"}
    return _without(part, rivals)


def _without(spec: Spec, keys: set[str]) -> Spec:
    return {key: value for key, value in spec.items() if key not in keys}
