"""Checks of what starts a pipeline: can each schedule, sensor and parent give a run all that it needs?"""

from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from piply.errors import did_you_mean
from piply.manifest.resource import KeyPath, Spec
from piply.plan import entities, order, parameters, placeholders, usage
from piply.plan.checks.blame import Finding
from piply.plan.checks.tasks import near
from piply.plan.definition import Definition, authored
from piply.plan.parameters import Use
from piply.plan.usage import BUILT_IN, SENSOR_GIVES, TENANT


class Starter(NamedTuple):
    label: str
    gives: frozenset[str]
    task: str | None = None
    """The one task that it runs, with what that depends on."""


class Triggers:
    """The graph of `triggers_on_success`, and the names that are sure to flow along it."""

    def __init__(
        self, definitions: Mapping[str, Definition], uses: Callable[[Definition], list[Use]]
    ) -> None:
        self._uses = uses
        self.parents: dict[str, list[str]] = {}
        for name, definition in definitions.items():
            for child in definition.get("triggers_on_success", ()):
                self.parents.setdefault(child, []).append(name)
        ordered, self.cycles = order.walk(
            {name: [] for each in self.parents.values() for name in each} | self.parents
        )
        self._handed_down: dict[str, frozenset[str]] = {}
        for name in ordered:
            if definitions.get(name, {}).get("triggers_on_success"):
                self._handed_down[name] = self._sure_to_have(definitions[name])

    def starters(self, definition: Definition) -> list[Starter]:
        """All that starts a pipeline without a person."""
        if not definition.get("enabled", True):
            return []
        found = [Starter("its schedule", frozenset())] if "schedule" in definition else []
        for name, sensor in definition.get("sensors", {}).items():
            if sensor.get("enabled", True):
                gives = SENSOR_GIVES.get(sensor["type"]) or self._sensor_names(definition)
                found.append(Starter(f"sensor '{name}'", gives, sensor.get("task_id")))
        for parent in self.parents.get(definition["name"], ()):
            if parent in self._handed_down:
                found.append(Starter(f"pipeline '{parent}'", self._handed_down[parent]))
        return found

    def _sensor_names(self, definition: Definition) -> frozenset[str]:
        """Another package's sensor is trusted to give whichever `sensor_` names are used."""
        return frozenset(use.name for use in self._uses(definition) if use.name.startswith("sensor_"))

    def _sure_to_have(self, definition: Definition) -> frozenset[str]:
        needed = {use.name for use in self._uses(definition) if use.needed}
        names = frozenset(needed).union(definition.get("variables", ()), definition.get("params", ()))
        if "tenant" in definition or not TENANT.isdisjoint(needed):
            names |= TENANT
        gifts = [starter.gives for starter in self.starters(definition)]
        return names | frozenset.intersection(*gifts) if gifts else names


def targets(
    definition: Definition, pipelines: Mapping[str, object], templates: Iterable[str]
) -> Iterator[Finding]:
    for index, target in enumerate(definition.get("triggers_on_success", ())):
        if target not in pipelines:
            hint = " It is a template: name a deployment." if target in templates else near(target, pipelines)
            yield ("triggers_on_success", index), f"there is no pipeline named '{target}' to trigger.{hint}"


def sensors(definition: Definition) -> Iterator[Finding]:
    """A sensor is polled outside any run, so it can use only what the manifests define."""
    variables, tasks, known = authored(definition), definition["tasks"], _outside_runs(definition)
    for name, sensor in parameters.connected(definition, "sensors").items():
        if "task_id" in sensor and not order.declared_task(sensor["task_id"], tasks):
            message = f"sensor '{name}' starts unknown task '{sensor['task_id']}'."
            yield ("sensors", name, "task_id"), message + near(sensor["task_id"], tasks)
        for path, missing in _undefined(sensor, variables, known):
            hint = did_you_mean(missing, known) or " It is polled before any run: set it in `variables`."
            yield ("sensors", name, *path), f"sensor '{name}' has no value for {{{missing}}}.{hint}"


def alerts(definition: Definition) -> Iterator[Finding]:
    """An alert is sent outside any run too, and a failure then would go unheard."""
    known = _outside_runs(definition)
    for index, target in enumerate(definition["notify"]):
        for mistake in placeholders.mistakes(target["url"], "url", known):
            yield ("notify", index), mistake
        for _, missing in _undefined(target, authored(definition), known):
            hint = did_you_mean(missing, known) or " It is not part of a run: set it in `variables`."
            yield ("notify", index), f"`notify` has no value for {{{missing}}}.{hint}"


def _outside_runs(definition: Definition) -> set[str]:
    return {"project_root", *authored(definition), *(TENANT if "tenant" in definition else ())}


def _undefined(sensor: Spec, variables: Mapping[str, str], known: set[str]) -> Iterator[tuple[KeyPath, str]]:
    for text in usage.texts(sensor):
        if text.path[0] not in ("env", "env_file"):
            for name, needed in usage.reached(text, variables).items():
                if needed and name not in known:
                    yield text.path, name


def unmet(definition: Definition, uses: Sequence[Use], starters: Sequence[Starter]) -> Iterator[Finding]:
    """Required parameters that a starter would leave out."""
    defined = parameters.defined(definition)
    wanted = [use for use in uses if use.needed and not usage.is_output(use.name)]
    declared: dict[str, KeyPath] = {
        name: ("params", name) for name in definition.get("params", ()) if name not in defined
    }
    if not wanted and not declared:
        return
    culprits: dict[str, tuple[KeyPath, list[str]]] = {}
    for starter in starters:
        running = _running(definition["tasks"], starter.task)
        places = {use.name: ("tasks", use.task, *use.path) for use in reversed(wanted) if use.task in running}
        for name, path in (places | declared).items():
            if name not in starter.gives:
                culprits.setdefault(name, (path, []))[1].append(starter.label)
    for name, (path, labels) in culprits.items():
        who = " or ".join(labels[:3]) + (f" or {len(labels) - 3:,} more" if len(labels) > 3 else "")
        message = f"nothing defines {{{name}}}, and {who} could start the pipeline without it."
        yield path, message + _fix(name, definition)


def outputs(definition: Definition, uses: Sequence[Use], parents: Sequence[Definition]) -> Iterator[Finding]:
    """`{outputs.X}` where X will not have run."""
    wanted = [use for use in uses if usage.is_output(use.name)]
    if not wanted:
        return
    tasks = definition["tasks"]
    ancestry = _Ancestry(tasks, ((name, use.task) for use in wanted for name in _spans(use.name)))
    inherited = {name for parent in parents for name in parent["tasks"]}
    for use in wanted:
        spans = _spans(use.name)
        own = [name for name in spans if name in tasks]
        if not inherited.isdisjoint(spans):
            continue
        if any(ancestry.precedes(name, use.task) for name in own):
            if not (reason := _ambiguity(definition, use, own)):
                continue
        elif own and own[0] != use.task:
            reason = f"task '{use.task}' does not depend on '{own[0]}'. Add it to `depends_on`."
        elif own:
            reason = "a task cannot use its own output."
        else:
            hint = near(spans[0], tasks | dict.fromkeys(inherited))
            reason = f"there is no task '{spans[0]}' here or in a pipeline that triggers this one.{hint}"
        yield ("tasks", use.task, *use.path), f"{{{use.name}}} has no value: {reason}"


def _ambiguity(definition: Definition, use: Use, candidates: list[str]) -> str | None:
    """A mapped task's plain id means the user's own instance of it, so the user needs its entities."""
    source, *others = candidates
    if others or not f"{use.name}.".startswith(f"outputs.{source}."):
        return None
    shared, tasks = definition.get("entities", {}), definition["tasks"]
    theirs, own = (entities.dimensions(shared, tasks[name]) for name in (source, use.task))
    if not (lacking := [name for name in theirs if name not in own]):
        return None
    keys = (entities.slug(next(iter(entries), name)) for name, entries in theirs.items())
    return (
        f"'{source}' runs for each {lacking[0]}, and '{use.task}' does not. Name one instance, as in "
        f"{{outputs.{'.'.join(keys)}.{source}}}, or read them all from `mapped` in the task's context."
    )


def _spans(name: str) -> list[str]:
    """What may be the task in `outputs.payment.extract.rows`: entity keys come before it, and keys after."""
    parts = name.split(".")[1:17]
    return [
        ".".join(parts[start:end]) for start in range(len(parts)) for end in range(start + 1, len(parts) + 1)
    ]


class _Ancestry:
    """Answers whether one task runs before another, for pairs that are known beforehand."""

    def __init__(self, tasks: Mapping[str, Spec], pairs: Iterable[tuple[str, str]]) -> None:
        needs = order.task_needs(tasks)
        self._direct = {(need, name) for name in needs for need in needs[name]}
        distant = {pair[0] for pair in pairs if pair[0] in tasks and pair not in self._direct}
        # One bit for each distant task in question, so that a single pass answers every pair.
        self._bit = {name: index for index, name in enumerate(distant)}
        self._above = dict.fromkeys(tasks, 0)
        for name in order.walk(needs)[0] if distant else ():
            for need in needs[name]:
                self._above[name] |= self._above[need] | (1 << self._bit[need] if need in distant else 0)

    def precedes(self, earlier: str, task: str) -> bool:
        return (earlier, task) in self._direct or bool(self._above[task] >> self._bit[earlier] & 1)


def _running(tasks: Mapping[str, Spec], only: str | None) -> Container[str]:
    task = only and order.declared_task(only, tasks)
    return order.reach([task], order.task_needs(tasks).__getitem__) if task else tasks


def _fix(name: str, definition: Definition) -> str:
    if name in TENANT:
        return " Set `tenant` on a deployment, or set it in `variables`."
    if name in definition.get("params", ()):
        return " Give it a `default`."
    if name in definition.get("entities", ()):
        return " It is an entity, but this task is not repeated for it."
    known = BUILT_IN.union(
        authored(definition), definition.get("entities", ()), TENANT, *SENSOR_GIVES.values()
    )
    return did_you_mean(name, known - {name}) or (
        f" Set it in `variables`, give it a default in `params`, or write {{!{name}}} for the text itself."
    )
