"""What a run must be given, and whether what it was given will do."""

import json
import re
from collections.abc import Collection, Container, Iterator, Mapping
from typing import Any, NamedTuple

from piply.errors import InputError, did_you_mean
from piply.manifest.resource import KeyPath, Spec
from piply.manifest.scalars import BOOLEAN_WORDS
from piply.plan import usage
from piply.plan.definition import Definition, authored, tenant_values
from piply.plan.usage import BUILT_IN, TENANT

_FORMS = {
    "integer": (r"[+-]?[0-9]{1,1000}", "an integer"),
    "number": (r"[+-]?([0-9]{1,200}(\.[0-9]*)?|\.[0-9]+)([eE][+-]?[0-9]{1,2})?", "a number"),
    "boolean": (f"(?ai:{'|'.join(BOOLEAN_WORDS)})", "true or false"),
    "date": (r"[0-9]{4}-[0-9]{2}-[0-9]{2}", "a date like 2026-05-26"),
}


class Use(NamedTuple):
    """One place where a task uses a name that its entities do not give."""

    name: str
    task: str
    path: KeyPath
    needed: bool
    """Otherwise it is taken if it has a value, and left alone if not."""


def pasted(definition: Definition) -> dict[str, str]:
    """The variables that neither the tenant nor a parameter's default replaces."""
    variables = authored(definition)
    for name in (*defaults(definition), *tenant_values(definition, definition.get("tenant"))):
        variables.pop(name, None)
    return variables


def uses(definition: Definition, known: Container[str] = ()) -> Iterator[Use]:
    """Where the tasks use any name but those `known`."""
    variables = pasted(definition)
    tasks = connected(definition, "tasks")
    for task_id, texts, given in usage.survey(tasks, definition.get("entities", {})):
        if not tasks[task_id].get("enabled", True):
            continue
        visible = {name: variables[name] for name in variables.keys() - given} if given else variables
        for text in texts:
            for name, needed in usage.reached(text, visible, tasks).items():
                if name not in given and name not in known:
                    yield Use(name, task_id, text.path, needed)


def connected(definition: Definition, section: str) -> dict[str, Spec]:
    """The tasks or sensors, each with the URL that its `@name` stands for, since that may hold names too."""
    parts: dict[str, Spec] = definition[section]
    urls = {f"@{name}": url for name, url in definition.get("connections", {}).items() if "{" in url}
    if not urls:
        return parts
    return {
        name: part | {"connection": urls[wanted]} if (wanted := str(part.get("connection"))) in urls else part
        for name, part in parts.items()
    }


def names_used(definition: Definition) -> set[str]:
    """Every name that a task uses, or a variable of the pipeline's own, which a function may read."""
    variables = pasted(definition)
    names = {use.name for use in uses(definition)}
    for text in definition.get("variables", {}).values():
        names.update(usage.reached(usage.Text((), text, "text"), variables))
    return names


def defined(definition: Definition) -> frozenset[str]:
    """The names that have a value in every run, whatever it was given."""
    tenant = TENANT if "tenant" in definition else ()
    return BUILT_IN.union(authored(definition), defaults(definition), tenant)


def required(definition: Definition) -> set[str]:
    """The names that a run has to be given."""
    known = defined(definition)
    wanted = {use.name for use in uses(definition, known) if use.needed and not usage.is_output(use.name)}
    return wanted.union(definition.get("params", ())) - known


def defaults(definition: Definition) -> dict[str, str]:
    """Declared defaults, less the names that the pipeline sets: a deployment's variable beats a default."""
    if "params" not in definition:
        return {}
    taken = definition.get("variables", {}).keys() | (TENANT if "tenant" in definition else set())
    return {
        name: param["default"]
        for name, param in definition["params"].items()
        if "default" in param and name not in taken
    }


def accept(
    definition: Definition, given: Mapping[str, str], known: Collection[str] = (), also: Collection[str] = ()
) -> dict[str, str]:
    """A run's parameters with their defaults.

    `known` names what it inherits or a sensor gives, and `also` what its `.sql` files require.
    """
    needed = required(definition).union(also)
    refusals = [refusal for name in given if (refusal := _refusal(definition, name, given[name], needed))]
    if missing := sorted(needed.difference(given, known)):
        refusals.append(_ask_for(definition, missing, given))
    if refusals:
        raise InputError("\n".join(refusals))
    return {name: text for name, text in defaults(definition).items() if name not in known} | dict(given)


def decode(definition: Definition, params: Mapping[str, str]) -> dict[str, Any]:
    """Parameters as a function sees them: by their declared type, else as JSON where nothing is lost."""
    kinds = dict.fromkeys(TENANT, "string")
    kinds |= {name: param.get("type", "string") for name, param in definition.get("params", {}).items()}
    return {name: _decode(kinds.get(name), text) for name, text in params.items()}


def objection(param: Spec, text: str) -> str | None:
    """Why a value does not suit a declared parameter, as the end of a sentence about the parameter."""
    kind = param.get("type", "string")
    if not _is_a(kind, text):
        return f"must be {_FORMS[kind][1]}, not '{text}'."
    choices = param.get("choices", ())
    if choices and _decode(kind, text) not in [_decode(kind, choice) for choice in choices]:
        return f"must be one of {', '.join(choices)}, not '{text}'.{did_you_mean(text, choices)}"
    return None


def _refusal(definition: Definition, name: str, text: str, needed: set[str]) -> str | None:
    declared = definition.get("params")
    if name in BUILT_IN:
        hint = " To run for a past date, use `piply backfill`." if name in ("ds", "ts", "ts_nodash") else ""
        return f"'{name}' is built in and cannot be a parameter.{hint}"
    if declared is None:
        return None
    if name in declared:
        reason = objection(declared[name], text)
        return reason and f"parameter '{name}' {reason}"
    if name in TENANT or name in needed:
        return None
    hint = did_you_mean(name, declared) or f" It takes: {', '.join(declared) or 'none'}."
    return f"pipeline '{definition['name']}' has no parameter '{name}'.{hint}"


def _ask_for(definition: Definition, missing: list[str], given: Collection[str]) -> str:
    declared = definition.get("params", {})
    flags = dict.fromkeys(_flag(name, declared.get(name, {})) for name in missing)
    names = ", ".join(f"'{name}'" for name in missing)
    message = f"pipeline '{definition['name']}' needs a value for {names}. Pass {' '.join(flags)}."
    for name in missing[:10]:
        if name not in declared and (hint := did_you_mean(name, defined(definition).union(given))):
            message += f"\n'{name}' may be a typo in the manifest or on the command line.{hint}"
    return message


def _flag(name: str, param: Spec) -> str:
    if name in TENANT:
        return "--tenant TENANT"
    value = "|".join(param.get("choices", ())) or param.get("type", "value").upper()
    return f"--param {name}={value}"


def _is_a(kind: str, text: str) -> bool:
    if kind not in _FORMS:
        return True
    if not re.fullmatch(_FORMS[kind][0], text):
        return False
    if kind == "date":
        from datetime import date

        try:
            date.fromisoformat(text)
        except ValueError:
            return False
    return True


def _decode(kind: str | None, text: str) -> Any:
    if kind is None:
        return _from_json(text)
    if kind in ("string", "date") or not _is_a(kind, text):
        return text
    if kind == "boolean":
        return BOOLEAN_WORDS[text.lower()]
    return int(text) if _is_a("integer", text) else float(text)


def _from_json(text: str) -> Any:
    if text != text.strip() or text.startswith('"'):
        return text
    try:
        return json.loads(
            text,
            parse_int=lambda digits: _exactly(int(digits), digits),
            parse_float=lambda digits: _exactly(float(digits), digits),
            parse_constant=lambda word: _exactly(None, word),
            object_pairs_hook=_without_repeats,
        )
    except (ValueError, RecursionError):
        return text


def _exactly(value: float | None, written: str) -> float | None:
    if repr(value) != written:
        raise ValueError(written)
    return value


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(mapping := dict(pairs)) != len(pairs):
        raise ValueError("a key is repeated")
    return mapping
