"""Rewrites the spellings that only mr-piply has into piply's own, before a single file is validated.

Nothing is changed in place, since aliases share their values. What is malformed is passed on as it is, for
validation to report.
"""

import re
from collections.abc import Callable, Mapping
from typing import Any

from piply.manifest.resource import Spec
from piply.manifest.scalars import is_false

_ROOT = {"jobs": "pipelines"}
_PIPELINE = {"name": "title", "pipeline_template": "template", "tenant_id": "tenant"}
_RETRY = {"count": "attempts", "delay": "delay_seconds"}
_TASK = {"name": "title", "script": "path", "callable": "call"}
_PYTHON_TASK = {**_TASK, "method": "function"}
_SENSOR = {
    "name": "title",
    "endpoint": "url",
    "database_url": "connection",
    "dsn": "connection",
    "connection_name": "connection_ref",
    "connection_id": "connection_ref",
}
_SQL_SENSOR = {**_SENSOR, "path": "database"}
_BACKEND = {"type": "backend", "file": "path"}
_BACKEND_NAMES = {"environment": "env", "dotenv": "file", "json": "file", "yaml": "file", "yml": "file"}
_UPSTREAM_FLAGS = {"fail_if_upstream_failed": "fail", "continue_if_upstream_failed": "continue"}
_OLD_TASK_KEYS = frozenset((*_PYTHON_TASK, *_UPSTREAM_FLAGS, "entities", "shell", "on_upstream_failure"))
_BLANK_IS_DEFAULT = ("type", "python", "cwd", "smtp_host", "ssh_binary", "pattern", "cursor_column")
_RHYTHMS = ("cron", "every", "interval_seconds")
_BUILT_IN = ("python", "python_call", "cli", "api", "webhook", "email", "ssh")
_HTTP_METHODS = ("GET", "POST", "PUT", "PATCH", "DELETE", "HEAD", "OPTIONS")

_SPELLINGS: dict[str | int, list[str]] = {
    "max_parallel_tasks": ["execution"],
    "tasks": ["entrypoint", "script"],
}
for _table in (_ROOT, _PIPELINE, _RETRY, _PYTHON_TASK, _SQL_SENSOR, _BACKEND):
    for _old, _new in _table.items():
        _SPELLINGS.setdefault(_new, []).append(_old)


def spellings(key: str | int) -> list[str]:
    """What a key may have been called in the file."""
    return _SPELLINGS.get(key, [])


def rewrite(root: Spec, *, has_references: bool) -> Spec:
    root = _renamed(root, _ROOT)
    if has_references:
        from piply.manifest.mr_piply_text import respelled

        root = respelled(root)
    root = _without_off(root, ("secrets", "connections", "entities"))
    return _updated(
        root,
        secrets=_secrets,
        connections=_connections,
        entities=_entities,
        pipelines=_each(_pipeline),
        pipeline_templates=_each(_pipeline),
        pipeline_deployments=_each(lambda each: _deployment(_pipeline(each), root.get("pipeline_templates"))),
    )


def _renamed(mapping: Spec, names: Mapping[str, str]) -> Spec:
    """An old name gives way where the new one is there too."""
    kept = {key: value for key, value in mapping.items() if names.get(key) not in mapping}
    return {names.get(key, key): value for key, value in kept.items()}


def _updated(mapping: Spec, **rewrites: Callable[[Any], Any]) -> Spec:
    return mapping | {key: change(mapping[key]) for key, change in rewrites.items() if mapping.get(key)}


def _each(change: Callable[[Spec], Spec]) -> Callable[[Any], Any]:
    def rewrite_values(mapping: Any) -> Any:
        if not isinstance(mapping, dict):
            return mapping
        return {key: change(value) if isinstance(value, dict) else value for key, value in mapping.items()}

    return rewrite_values


def _is_off(value: Any) -> bool:
    return isinstance(value, str) and (not value or is_false(value))


def _without_off(mapping: Spec, keys: tuple[str, ...]) -> Spec:
    """`false` and `""` stood for "none"."""
    return mapping | {key: None for key in keys if _is_off(mapping.get(key))}


def _without_blanks(mapping: Spec) -> Spec:
    """`""` stood for the default."""
    if "" not in mapping.values():
        return mapping
    return mapping | {key: None for key in _BLANK_IS_DEFAULT if mapping.get(key) == ""}


def _word(value: Any) -> str:
    return value.strip().lower() if isinstance(value, str) else ""


def _pipeline(pipeline: Spec) -> Spec:
    pipeline = _without_off(
        _renamed(pipeline, _PIPELINE), ("schedule", "retry", "sensors", "entities", "execution")
    )
    count = pipeline.get("max_parallel_tasks")
    if isinstance(count, dict) or _word(count) in ("sequential", "parallel"):
        pipeline["execution"] = pipeline.pop("max_parallel_tasks")
    if "execution" in pipeline:
        pipeline = _execution(pipeline)
    if pipeline.get("tasks") is None and (
        "script" in pipeline or isinstance(pipeline.get("entrypoint"), dict)
    ):
        pipeline = _entrypoint(pipeline)
    return _updated(pipeline, retry=_retry, entities=_entities, tasks=_each(_task), sensors=_sensors)


def _deployment(deployment: Spec, templates: Any) -> Spec:
    """A schedule written as a mapping keeps the template's time zone, and its rhythm if it has none."""
    try:
        own, inherited = deployment["schedule"], templates[deployment["template"]]["schedule"]
    except (KeyError, TypeError):
        return deployment
    if not (isinstance(own, dict) and isinstance(inherited, dict)):
        return deployment
    kept = ("timezone", *(_RHYTHMS if own.keys().isdisjoint(_RHYTHMS) else ()))
    return deployment | {"schedule": {key: inherited[key] for key in kept if key in inherited} | own}


def _retry(retry: Any) -> Any:
    return _renamed(retry, _RETRY) if isinstance(retry, dict) else retry


def _execution(pipeline: Spec) -> Spec:
    execution = pipeline["execution"]
    if not isinstance(execution, dict):
        execution = {"mode" if _word(execution).isalpha() else "workers": execution}
    mode = _word(execution.get("mode"))
    stray = execution.keys() - {"mode", "workers", "max_parallel_tasks"}
    if stray or mode not in ("", "sequential", "parallel"):
        return pipeline
    count = "1" if mode == "sequential" else execution.get("max_parallel_tasks") or execution.get("workers")
    return {"max_parallel_tasks": count} | {
        key: value for key, value in pipeline.items() if key != "execution"
    }


def _entrypoint(pipeline: Spec) -> Spec:
    """A pipeline of one script, which is the task `main`."""
    moved = {"script": "path", "args": "args", "working_dir": "cwd"}
    task = {new: pipeline[old] for old, new in moved.items() if old in pipeline}
    if isinstance(pipeline.get("entrypoint"), dict):
        task |= pipeline["entrypoint"]
    rest = {key: value for key, value in pipeline.items() if key not in moved and key != "entrypoint"}
    return rest | {"tasks": {"main": task}}


def _task(task: Spec) -> Spec:
    task = _without_blanks(task)
    kind = _word(task.get("type"))
    if kind == "python_call":
        task, kind = task | {"type": "python"}, "python"
    if _OLD_TASK_KEYS.isdisjoint(task) or (kind and kind not in _BUILT_IN):
        return task
    is_python = kind == "python" or (not kind and _word(task.get("method")).upper() not in _HTTP_METHODS)
    task = _without_off(
        _renamed(task, _PYTHON_TASK if is_python else _TASK), ("shell", "on_upstream_failure")
    )
    if _word(task.get("shell")) in ("true", "yes", "on"):
        task["shell"] = None
    if "entities" in task and task["entities"] in (None, "", {}):
        task["entities"] = "false"
    for flag, behaviour in _UPSTREAM_FLAGS.items():
        if (value := task.pop(flag, None)) and not _is_off(value):
            task["on_upstream_failure"] = behaviour
    return _updated(task, entities=_entities)


def _sensors(sensors: Any) -> Any:
    if isinstance(sensors, list) and all(isinstance(sensor, dict) for sensor in sensors):
        ids = [
            str(sensor.get("id") or sensor.get("name") or f"sensor_{n}")
            for n, sensor in enumerate(sensors, 1)
        ]
        if len(set(ids)) == len(ids):
            unnamed = ({key: value for key, value in sensor.items() if key != "id"} for sensor in sensors)
            sensors = dict(zip(ids, unnamed, strict=True))
    return _each(_sensor)(sensors)


def _sensor(sensor: Spec) -> Spec:
    kind = _word(sensor.get("type"))
    if kind not in ("", "file_sensor", "sql_sensor", "api_sensor"):
        return sensor
    return _renamed(_without_blanks(sensor), _SQL_SENSOR if kind == "sql_sensor" else _SENSOR)


def _entities(entities: Any) -> Any:
    if not isinstance(entities, dict):
        return entities
    return {name: _entity_values(name, values) for name, values in entities.items()}


def _entity_values(name: str, values: Any) -> Any:
    if isinstance(values, dict) and "values" in values:
        values = values["values"]
    if isinstance(values, list) and any(isinstance(item, dict) for item in values):
        keys = [
            _first(item, ("id", "name", "value", name)) if isinstance(item, dict) else item for item in values
        ]
        if all(isinstance(key, str) for key in keys) and len(set(keys)) == len(keys):
            values = dict(zip(map(str, keys), values, strict=True))
    if not isinstance(values, dict):
        return values
    return {key: _entity_entry(name, entry) for key, entry in values.items()}


def _entity_entry(name: str, entry: Any) -> Any:
    """An entry's value can differ from its key."""
    if isinstance(entry, str):
        return {name: entry}
    if isinstance(entry, dict) and (value := _first(entry, (name, "value", "name", "id"))):
        return entry | {name: value}
    return entry


def _first(mapping: Spec, keys: tuple[str, ...]) -> Any:
    return next((mapping[key] for key in keys if mapping.get(key)), None)


def _connections(connections: Any) -> Any:
    if not isinstance(connections, dict):
        return connections
    urls: Spec = {}
    for name, written in connections.items():
        url = _connection(written) if isinstance(written, dict) else written
        urls[name] = urls.get(url[1:], url) if isinstance(url, str) and url.startswith("@") else url
    return urls


def _connection(written: Spec) -> Any:
    forms = dict.fromkeys(("connection", "url", "database_url", "dsn"), "{}")
    forms |= {"env": "${{{}}}", "secret": "${{secret:{}}}", "ref": "@{}"}
    urls = (form.format(written[key]) for key, form in forms.items() if isinstance(written.get(key), str))
    return next(urls, written)


def _secrets(secrets: Any) -> Any:
    if isinstance(secrets, dict) and secrets.keys().isdisjoint(
        ("backend", "prefix", "keys", "values", "path", *_BACKEND)
    ):
        secrets = {"values": secrets}
    listed = secrets if isinstance(secrets, list) else [secrets]
    return [backend for item in listed for backend in (_backends(item) if isinstance(item, dict) else [item])]


def _backends(written: Spec) -> list[Spec]:
    """One mapping could hold several backends, each implied by its keys."""
    kind = _word(written.get("backend") or written.get("type"))
    kind = _BACKEND_NAMES.get(kind, kind)
    if kind not in ("", "env", "file", "inline", "values"):
        return [written]
    rest = {key: value for key, value in _renamed(written, _BACKEND).items() if key != "backend"}
    backends = [
        {"backend": backend, **own}
        for backend, keys in (("env", ("prefix", "keys")), ("file", ("path",)))
        if (own := {key: rest.pop(key) for key in keys if key in rest})
    ]
    if "values" in rest:
        backends.append(_inline(rest.pop("values")))
    first = backends[0] if backends else {"backend": kind or None}
    return [first | rest, *backends[1:]]


def _inline(values: Any) -> Spec:
    """Values that only name environment variables can stay. Literal ones would end up in the state."""
    if isinstance(values, dict):
        found = {name: re.fullmatch(r"\$\{?(\w+)\}?", str(value)) for name, value in values.items()}
        if all(found.values()):
            return {"backend": "env", "keys": {name: match[1] for name, match in found.items() if match}}
    return {"backend": "inline"}
