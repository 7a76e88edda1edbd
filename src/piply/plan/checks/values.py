"""Checks of names and values: placeholders, conditions, variables, parameters and connections."""

from collections.abc import Iterator, Mapping
from functools import lru_cache

from piply.errors import InputError, did_you_mean
from piply.manifest.resource import Spec
from piply.plan import parameters, placeholders, usage
from piply.plan.checks.blame import Finding
from piply.plan.definition import Definition
from piply.plan.substitution.template import MAX_SIZE
from piply.plan.substitution.variables import Variables
from piply.plan.usage import BUILT_IN


def in_parts(definition: Definition, section: str, known: frozenset[str]) -> Iterator[Finding]:
    """Mistakes in the placeholders and conditions of the tasks, or of the sensors."""
    shared = definition.get("entities", {}) if section == "tasks" else {}
    for name, texts, given in usage.survey(definition.get(section, {}), shared):
        names = known | given if given else known
        for text in texts:
            for message in _mistakes(text.template, text.mode, names):
                yield (section, name, *text.path), message


@lru_cache(maxsize=4096)
def _mistakes(template: str, mode: str, known: frozenset[str]) -> list[str]:
    if mode == usage.CONDITION:
        from piply.plan import conditions

        return conditions.mistakes(template)
    return placeholders.mistakes(template, mode, known)


def variables(authored: Mapping[str, str], known: frozenset[str]) -> Iterator[Finding]:
    for name in sorted(BUILT_IN.intersection(authored)):
        yield ("variables", name), f"'{name}' is built in, so a variable cannot set it. Choose another name."
    for name, text in authored.items():
        for message in _mistakes(text, "text", known) if "{" in text else ():
            yield ("variables", name), message
    resolver = Variables(authored)
    for name in (name for name, text in authored.items() if "{" in text or len(text) > MAX_SIZE):
        try:
            resolver.resolve(name)
        except InputError as error:
            # Every variable that uses this one would repeat its cycle or its size.
            yield ("variables", name), str(error)
            return


def params(declared: Mapping[str, Spec]) -> Iterator[Finding]:
    for name, param in declared.items():
        if name in BUILT_IN:
            yield ("params", name), f"'{name}' is built in and cannot be a parameter. Choose another name."
        typed = {"type": param.get("type", "string")}
        for index, choice in enumerate(param.get("choices", ())):
            if reason := parameters.objection(typed, choice):
                yield ("params", name, "choices", index), f"a choice of parameter '{name}' {reason}"
        if "default" in param and (reason := parameters.objection(param, param["default"])):
            yield ("params", name, "default"), f"the default of parameter '{name}' {reason}"


def preset_params(definition: Definition) -> Iterator[Finding]:
    """A variable or tenant that stands in for a declared parameter has to suit it too."""
    own = definition.get("variables", {})
    for name, param in definition.get("params", {}).items():
        if name in usage.TENANT and "tenant" in definition:
            if reason := parameters.objection(param, definition["tenant"]):
                yield ("tenant",), f"parameter '{name}' {reason}"
        elif name in own and "{" not in own[name] and (reason := parameters.objection(param, own[name])):
            yield ("variables", name), f"parameter '{name}' {reason}"


def timezones(definition: Definition) -> Iterator[Finding]:
    zone = definition["timezone"]
    if mistake := _unknown_zone(zone):
        yield ("timezone",), mistake
    own = definition.get("schedule", {}).get("timezone", zone)
    if own != zone and (mistake := _unknown_zone(own)):
        yield ("schedule", "timezone"), mistake


@lru_cache(maxsize=256)
def _unknown_zone(name: str) -> str | None:
    if name == "UTC":
        return None
    from zoneinfo import ZoneInfo, available_timezones

    try:
        ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        hint = did_you_mean(name, sorted(available_timezones())) or " Write an IANA name, like Europe/Berlin."
        return f"unknown timezone '{name}'.{hint}"
    return None


def references(definition: Definition, section: str, workspace: Spec) -> Iterator[Finding]:
    """Pools and connections that the Workspace does not declare."""
    for name, part in definition.get(section, {}).items():
        if "pool" in part:
            yield from _undeclared((section, name, "pool"), part["pool"], "pool", workspace)
        if "connection_ref" in part:
            wanted = part["connection_ref"].removeprefix("@")
            yield from _undeclared((section, name, "connection_ref"), wanted, "connection", workspace)
        if "connection" in part and str(part["connection"]).startswith("@"):
            yield from _undeclared(
                (section, name, "connection"), part["connection"][1:], "connection", workspace
            )


def _undeclared(path: tuple[str, ...], wanted: str, kind: str, workspace: Spec) -> Iterator[Finding]:
    declared = workspace.get(f"{kind}s", {})
    if wanted not in declared and (kind == "pool" or "{" not in wanted):
        hint = did_you_mean(wanted, declared) or f" Declare it under `{kind}s` in the Workspace."
        yield path, f"there is no {kind} named '{wanted}'.{hint}"
