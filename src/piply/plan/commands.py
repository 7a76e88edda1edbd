"""What a task would do, in words that are safe to show."""

import json
from collections.abc import Iterable, Mapping
from contextlib import suppress
from shlex import join
from typing import Any

from piply.errors import InputError
from piply.manifest.resource import Spec
from piply.plan.redact import redact
from piply.plan.substitution.template import Placeholder
from piply.plan.values import Scope


class _Preview(Scope):
    """Secrets, the environment and outputs stay as they were written."""

    def value(self, hole: Placeholder) -> Any:
        with suppress(InputError):
            found = super().value(hole)
            return redact(found, (hole.name,)) if isinstance(found, str) else found
        return hole.written


def describe(task: Spec, authored: Mapping[str, str], data: Mapping[str, str | list[str]]) -> str:
    """A task's command, call or request, with its variables and parameters filled in."""
    scope = _Preview(redact(dict(authored)), data)
    own = {key: value for key, value in redact(task).items() if key not in ("env", "description")}
    with suppress(InputError):  # the task will fail with the reason
        own = scope.tree(own)
    shown: str = redact(_spelled(own))
    return shown.strip()


def _spelled(task: Spec) -> str:
    match task["type"]:
        case "python" if "function" in task:
            arguments = [*map(_json, task.get("args", ())), *_keywords(task.get("kwargs", {}))]
            return f"{task.get('module') or task['path']}:{task['function']}({', '.join(arguments)})"
        case "python":
            return join(["python", task["path"], *_flat(task.get("args", ()))])
        case "cli":
            return task.get("command") or join([task["path"], *_flat(task.get("args", ()))])
        case "ssh":
            target = "@".join(task[key] for key in ("user", "host") if key in task)
            return f"ssh {target} {task.get('command', '')}"
        case "api" | "webhook":
            return f"{task.get('method', 'GET' if task['type'] == 'api' else 'POST')} {task['url']}"
        case "email":
            return f"mail to {', '.join(_flat(task['to']))}: {task.get('subject', '')}"
        case "sql":
            return f"{task['connection']}: {task.get('query') or task['path']}"
        case "notebook":
            return f"{task['path']}({', '.join(_keywords(task.get('parameters', {})))})"
    return str(task["type"])


def _keywords(values: Mapping[str, Any]) -> list[str]:
    return [f"{name}={_json(value)}" for name, value in values.items()]


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def _flat(words: Iterable[str | list[str]]) -> list[str]:
    return [word for each in words for word in (each if isinstance(each, list) else [each])]
