"""Runs every check, doing the work that deployments of one template have in common only once."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from functools import cached_property
from typing import Any, TypeVar

from piply.errors import InputError
from piply.manifest.resource import Fault, KeyPath, Resource, Spec
from piply.plan import order, parameters, schedule, usage
from piply.plan.checks import paths, starts, tasks, values
from piply.plan.checks.blame import Blame, Finding, written
from piply.plan.definition import Definition, Origin, Resolved, authored
from piply.plan.parameters import Use
from piply.plan.usage import BUILT_IN, SENSOR_GIVES, TENANT

Item = TypeVar("Item")

_RUNNABLE = ("Pipeline", "PipelineDeployment")


def check(resources: Iterable[Resource], resolved: Resolved, names: Iterable[str]) -> list[Fault]:
    """The faults of the named pipelines, and those that span resources. Not `resolved.faults`."""
    review = _Review(resolved, {resource.name for resource in resources if resource.kind in _RUNNABLE})
    named = set(names)
    review.workspace()
    for name in resolved.definitions:
        review.pipeline(name, thoroughly=name in named)
    review.trigger_cycles()
    deployed = {origin.template.name for origin in resolved.origins.values() if origin.template}
    for name, template in resolved.templates.items():
        if name not in deployed:
            review.idle_template(template)
    return review.blame.faults()


def queries(resolved: Resolved, names: Iterable[str], read: Callable[[str], str]) -> list[Fault]:
    """The faults in the named pipelines' `.sql` files, which `read` gives by their recorded paths."""
    review = _Review(resolved, set())
    for name in filter(resolved.definitions.__contains__, names):
        review.queries(name, read)
    return review.blame.faults()


class _Review:
    def __init__(self, resolved: Resolved, pipelines: set[str]) -> None:
        self.blame = Blame(resolved)
        self._resolved = resolved
        self._pipelines = dict.fromkeys(pipelines)
        self._memory: dict[Hashable, tuple[object, list[Any]]] = {}

    @cached_property
    def _triggers(self) -> starts.Triggers:
        return starts.Triggers(self._resolved.definitions, self._uses)

    @cached_property
    def _workspace_findings(self) -> set[Finding]:
        return set(_shared_findings(self._resolved.surroundings.given))

    def workspace(self) -> None:
        if resource := self._resolved.surroundings.resource:
            self.blame.add(Origin(resource, None, resource.spec), sorted(self._workspace_findings, key=str))

    def pipeline(self, name: str, *, thoroughly: bool) -> None:
        """A pipeline that did not change is still checked against the rest of the set, which may have."""
        origin, definition = self._resolved.origins[name], self._resolved.definitions[name]
        findings = list(self._connected(definition))
        if thoroughly:
            self._structure(origin)
            findings += self._alone(definition)
        if thoroughly or name in self._triggers.parents or _mentions_outputs(definition):
            findings += self._startable(definition)
        self.blame.add(origin, (each for each in findings if each not in self._workspace_findings))

    def queries(self, name: str, read: Callable[[str], str]) -> None:
        """Each file is checked as if it were its task's `query`."""
        definition = self._resolved.definitions[name]
        declared = definition["tasks"]
        files = dict(self._once("files", declared, lambda: paths.query_files(declared)))
        if not files:
            return
        findings: list[Finding] = []
        inlined = dict(declared)
        for task, file in files.items():
            try:
                inlined[task] = declared[task] | {"query": read(file)}
            except InputError as error:
                findings.append((("tasks", task, "path"), str(error)))
        whole = definition | {"tasks": self._once("inlined", declared, lambda: [inlined])[0]}
        findings += (
            (("tasks", path[1], "path"), f"in {files[str(path[1])]}: {message}")
            for path, message in (*self._placeholders(whole), *self._startable(whole))
            if path[0] == "tasks" and path[1] in files and path[2:] == ("query",)
        )
        self.blame.add(self._resolved.origins[name], findings)

    def trigger_cycles(self) -> None:
        for parents_first in self._triggers.cycles:
            cycle = parents_first[::-1]
            message = f"these pipelines trigger each other in a cycle: {order.spell(cycle)}."
            self.blame.add(self._resolved.origins[cycle[0]], [(("triggers_on_success",), message)])

    def idle_template(self, template: Resource) -> None:
        """Nobody deploys it yet, so what it lacks may be for a deployment to add."""
        origin = Origin(template, None, template.spec)
        definition = self._resolved.surroundings.define(origin)
        findings = [*self._merged(template.spec), *self._alone(definition), *self._declared(definition)]
        self.blame.add(origin, (each for each in findings if self._is_final(template.spec, each)))

    def _is_final(self, spec: Spec, finding: Finding) -> bool:
        path = finding[0]
        is_lack = written(spec, path) < len(path) or (path[0] in ("tasks", "sensors") and len(path) <= 2)
        picks_entity = path[2:3] == ("entities",) and isinstance(path[-1], int) and "entities" not in spec
        return not (is_lack or picks_entity or finding in self._workspace_findings)

    def _structure(self, origin: Origin) -> None:
        resource, template, spec = origin
        if not template:
            self.blame.add(origin, self._merged(spec))
            return
        self.blame.add(origin, tasks.misdirected(template.spec, resource.spec, self._resolved.workspace))
        for path, message in self._merged(spec):
            if (path, message) in self._merged(template.spec):
                # A deployment that touches a broken task is not the one who broke it.
                self.blame.charge(template, path, message, resource.name)
            else:
                self.blame.add(origin, [(path, message + _meant_to_override(template.spec, path))])

    def _merged(self, spec: Spec) -> list[Finding]:
        declared = spec.get("tasks", {})
        findings = self._once("structure", declared, lambda: tasks.structure(declared))
        return [*findings, *tasks.sensor_keys(spec["sensors"])] if "sensors" in spec else findings

    def _alone(self, definition: Definition) -> Iterator[Finding]:
        """The checks that need no other pipeline."""
        known = _known(definition)
        declared = definition["tasks"]
        if "sensors" in definition:
            yield from tasks.expansion(definition)
            yield from values.in_parts(definition, "sensors", known)
        else:
            yield from self._once(
                ("expansion", _shape(definition)), declared, lambda: tasks.expansion(definition)
            )
        yield from self._placeholders(definition)
        variables = parameters.pasted(definition)
        yield from self._once(
            ("variables", known, tuple(variables.items())), None, lambda: values.variables(variables, known)
        )
        if "params" in definition:
            yield from values.params(definition["params"])
            yield from values.preset_params(definition)
        yield from values.timezones(definition)
        if "schedule" in definition:
            yield from ((("schedule",), message) for message in schedule.mistakes(definition["schedule"]))

    def _placeholders(self, definition: Definition) -> list[Finding]:
        known = _known(definition)
        key = ("placeholders", known, _shape(definition))
        return self._once(key, definition["tasks"], lambda: values.in_parts(definition, "tasks", known))

    def _declared(self, definition: Definition) -> Iterator[Finding]:
        workspace = self._resolved.workspace
        yield from self._once(
            "references", definition["tasks"], lambda: values.references(definition, "tasks", workspace)
        )
        yield from values.references(definition, "sensors", workspace)

    def _connected(self, definition: Definition) -> Iterator[Finding]:
        yield from self._declared(definition)
        yield from starts.targets(definition, self._pipelines, self._resolved.templates)

    def _startable(self, definition: Definition) -> Iterator[Finding]:
        uses = self._uses(definition)
        if "sensors" in definition:
            yield from starts.sensors(definition)
        if "notify" in definition:
            yield from starts.alerts(definition)
        if starters := self._triggers.starters(definition):
            yield from starts.unmet(definition, uses, starters)
        parents = self._triggers.parents.get(definition["name"], ())
        yield from starts.outputs(definition, uses, [self._resolved.definitions[name] for name in parents])

    def _uses(self, definition: Definition) -> list[Use]:
        """Where the tasks use names that the definition leaves open."""
        defined = parameters.defined(definition)
        linked = tuple(pair for pair in parameters.pasted(definition).items() if "{" in pair[1])
        key = ("uses", defined, linked, _shape(definition))
        return self._once(key, definition["tasks"], lambda: parameters.uses(definition, defined))

    def _once(self, key: Hashable, subject: object, work: Callable[[], Iterable[Item]]) -> list[Item]:
        """The subject is kept with the result, so that nothing else can come to have its id."""
        entry = (key, id(subject))
        if entry not in self._memory:
            self._memory[entry] = (subject, list(work()))
        return self._memory[entry][1]


def _shared_findings(given: Spec) -> Iterator[Finding]:
    variables = given.get("workspace_variables", {})
    yield from values.variables(variables, BUILT_IN.union(variables, TENANT))
    yield from tasks.entity_values(("entities",), given.get("entities", {}))


def _mentions_outputs(definition: Definition) -> bool:
    """It may read those of a parent that has just stopped triggering it."""
    every = map(usage.texts, definition["tasks"].values())
    return any("outputs." in text for text in authored(definition).values()) or any(
        "outputs." in text.template or text.mode == usage.CONDITION for texts in every for text in texts
    )


def _shape(definition: Definition) -> Hashable:
    return tuple((name, id(entries)) for name, entries in definition.get("entities", {}).items())


def _meant_to_override(template: Spec, path: KeyPath) -> str:
    """A new task that lacks its keys is usually an override under a misspelt id."""
    if len(path) != 2 or written(template, path) == 2:
        return ""
    hint = tasks.near(str(path[1]), template.get(str(path[0]), {}))
    return f". The template has no '{path[1]}' to override.{hint}"


def _known(definition: Definition) -> frozenset[str]:
    """The names that a placeholder could plainly have meant."""
    sensed = (SENSOR_GIVES.get(sensor["type"], ()) for sensor in definition.get("sensors", {}).values())
    return parameters.defined(definition).union(definition.get("params", ()), TENANT, *sensed)
