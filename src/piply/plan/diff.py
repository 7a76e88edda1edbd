"""The effect of a change on each resource: what a reviewer needs to know before it is applied."""

from collections.abc import Callable, Iterator, Mapping
from datetime import datetime
from typing import Any, Generic, NamedTuple, TypeVar
from zoneinfo import ZoneInfo

from typing_extensions import TypedDict

from piply.manifest.resource import KeyPath, Resource, Spec
from piply.plan import cursors, graph, parameters, schedule
from piply.plan.definition import Definition, Resolved, authored, folder_of
from piply.plan.redact import redact

Item = TypeVar("Item")

_FIRE_TIMES = 3
_PLACES = ("folder", "dotenv")
_HANDED_DOWN = ("env", "env_file", "folder", "python", "queue", "preload", "serializer", "unserializer")


class Field(TypedDict):
    """`before` or `after` is null where the key is absent."""

    path: str
    before: Any
    after: Any


class Shift(TypedDict, Generic[Item]):
    before: Item
    after: Item


class Effect(TypedDict):
    resource: str
    action: str
    template: str | None
    through: list[str]
    """The template, Workspace and variables whose change reaches this pipeline."""
    fields: list[Field]
    variable_uses: dict[str, list[str]]
    """For each changed variable, the tasks that use it."""
    tasks_added: list[str]
    tasks_removed: list[str]
    edges_added: list[list[str]]
    edges_removed: list[list[str]]
    start_order: Shift[list[str]] | None
    next_runs: Shift[list[str]] | None
    paused: Shift[bool] | None
    sensors_reset: list[str]
    notes: list[str]


class Side(NamedTuple):
    """The state before a change, or after it."""

    resources: Mapping[str, Resource]
    resolved: Resolved


class _Change(NamedTuple):
    path: KeyPath
    before: Any
    after: Any


def effects(before: Side, after: Side, actions: Mapping[str, str], now: float) -> list[Effect]:
    """One for each key of `actions`, in that order."""
    found = []
    for key, action in actions.items():
        kind, _, name = key.partition("/")
        effect = _blank(key, action)
        if kind == "pipeline":
            old, new = (side.resolved.definitions.get(name, {}) for side in (before, after))
            _describe(effect, old, new, now)
            if old and new:
                effect["through"][:0] = _through(before, after, name)
        if action != "pruned" and not effect["fields"]:
            effect["fields"] = _shown(list(_changes(_as_written(before, key), _as_written(after, key))))
        found.append(effect)
    return found


def between(name: str, old: Definition, new: Definition, now: float) -> Effect:
    """How two definitions of one pipeline differ."""
    effect = _blank(f"pipeline/{name}", "configured")
    _describe(effect, old, new, now)
    return effect


def _blank(key: str, action: str) -> Effect:
    return Effect(
        resource=key,
        action=action,
        template=None,
        through=[],
        fields=[],
        variable_uses={},
        tasks_added=[],
        tasks_removed=[],
        edges_added=[],
        edges_removed=[],
        start_order=None,
        next_runs=None,
        paused=None,
        sensors_reset=[],
        notes=[],
    )


def _describe(effect: Effect, old: Definition, new: Definition, now: float) -> None:
    """`old` or `new` is empty for a pipeline that is created or pruned."""
    effect["template"] = (new or old).get("template")
    if _shape(old) != _shape(new):
        _describe_graph(effect, old, new)
    if _timing(old) != _timing(new):
        effect["next_runs"] = _shift(_fire_times(old, now), _fire_times(new, now))
    if not new:
        return
    changes = _without_echoes(list(_changes(_as_run(old), _as_run(new if old else _own(new)))))
    effect["fields"] = _shown(changes)
    effect["paused"] = _shift(old.get("paused", False), new.get("paused", False))
    if old:
        effect["sensors_reset"] = list(cursors.resets(old, new))
        variables = [str(change.path[1]) for change in changes if change.path[0] == "variables"]
        effect["variable_uses"] = _users(new, variables)
        effect["through"] = [f"variable/{name}" for name in variables]


def _through(before: Side, after: Side, name: str) -> list[str]:
    """The changed template and Workspace that a pipeline is made from."""
    old, new = before.resolved, after.resolved
    causes = []
    was, template = old.origins[name].template, new.origins[name].template
    if was and template and was.name == template.name and _essence(was) != _essence(template):
        causes.append(f"template/{template.name}")
    workspace = new.surroundings.resource or old.surroundings.resource
    is_same = (old.workspace, old.surroundings.base) == (new.workspace, new.surroundings.base)
    if workspace and not is_same and old.surroundings.define(new.origins[name]) != new.definitions[name]:
        causes.append(f"workspace/{workspace.name}")
    return causes


def _essence(template: Resource) -> tuple[object, ...]:
    return template.spec, list(template.spec.get("tasks", ())), template.labels, folder_of(template)


def _users(definition: Definition, variables: list[str]) -> dict[str, list[str]]:
    users: dict[str, dict[str, None]] = {name: {} for name in variables}
    for use in parameters.uses(definition) if variables else ():
        if use.name in users:
            users[use.name][use.task] = None
    return {name: list(tasks) for name, tasks in users.items() if tasks}


def _as_run(definition: Definition) -> Spec:
    derived = ("name", "workspace_variables", "hooks")
    spec = {key: value for key, value in definition.items() if key not in derived}
    return spec | {"variables": authored(definition)} if spec else {}


def _own(definition: Definition) -> Definition:
    """What every pipeline gets from the Workspace is no news about a new one."""
    return definition | {"workspace_variables": {}}


def _as_written(side: Side, key: str) -> Spec:
    resource = side.resources.get(key)
    return (
        {**resource.spec, "labels": resource.labels, "annotations": resource.annotations} if resource else {}
    )


def _changes(before: Any, after: Any, path: KeyPath = ()) -> Iterator[_Change]:
    if before is after:
        return
    if isinstance(before, dict | None) and isinstance(after, dict | None) and (before or after):
        old, new = before or {}, after or {}
        for key in {**new, **old}:
            if type(value := old.get(key)) is str and value == new.get(key):
                continue
            # Where the paths of a new or removed pipeline, task or sensor start is no news.
            is_place = key in _PLACES and (not path or (len(path) == 2 and path[0] in ("tasks", "sensors")))
            if (old and new) or not is_place:
                yield from _changes(old.get(key), new.get(key), (*path, key))
    elif repr(before) != repr(after) and (len(path) > 1 or {} not in (before, after)):
        yield _Change(path, before, after)


def _without_echoes(changes: list[_Change]) -> list[_Change]:
    """Leave out, for each task and sensor, what it only inherits from a change of the pipeline."""
    inherited = {change.path: change[1:] for change in changes if change.path[0] in _HANDED_DOWN}
    return [
        change
        for change in changes
        if change.path[0] not in ("tasks", "sensors") or inherited.get(change.path[2:]) != change[1:]
    ]


def _shown(changes: list[_Change]) -> list[Field]:
    return [
        Field(path=".".join(map(str, path)), before=redact(before, path), after=redact(after, path))
        for path, before, after in changes
    ]


def _shape(definition: Definition) -> str:
    """All that decides which tasks there are after expansion, and their order."""
    tasks = [
        (name, task.get("depends_on"), task.get("entities"), task.get("priority"))
        for name, task in definition.get("tasks", {}).items()
    ]
    return repr([tasks, definition.get("entities")])


def _describe_graph(effect: Effect, old: Definition, new: Definition) -> None:
    before, after = (graph.expand(definition) if definition else [] for definition in (old, new))
    effect["tasks_added"], effect["tasks_removed"] = _gained_and_lost(_ids, before, after)
    added, removed = _gained_and_lost(_edges, before, after)
    effect["edges_added"], effect["edges_removed"] = list(map(list, added)), list(map(list, removed))
    if old and new:
        common = set(_ids(before)).intersection(_ids(after))
        effect["start_order"] = _shift(_start_order(before, common), _start_order(after, common))


def _gained_and_lost(
    parts: Callable[[list[graph.Node]], list[Item]], before: list[graph.Node], after: list[graph.Node]
) -> tuple[list[Item], list[Item]]:
    old, new = dict.fromkeys(parts(before)), dict.fromkeys(parts(after))
    return [each for each in new if each not in old], [each for each in old if each not in new]


def _ids(nodes: list[graph.Node]) -> list[str]:
    return [node.id for node in nodes]


def _edges(nodes: list[graph.Node]) -> list[tuple[str, str]]:
    return [(nodes[need].id, node.id) for node in nodes for need in node.needs]


def _start_order(nodes: list[graph.Node], wanted: set[str]) -> list[str]:
    return [nodes[position].id for position in graph.start_order(nodes) if nodes[position].id in wanted]


def _timing(definition: Definition) -> Spec | None:
    """The schedule, if it fires."""
    fires = definition.get("enabled", True) and not definition.get("paused", False)
    return definition.get("schedule") if fires else None


def _fire_times(definition: Definition, now: float) -> list[str]:
    if not (spec := _timing(definition)):
        return []
    zone = ZoneInfo(spec["timezone"])
    return [
        datetime.fromtimestamp(slot, zone).isoformat() for slot in schedule.upcoming(spec, now, _FIRE_TIMES)
    ]


def _shift(before: Item, after: Item) -> Shift[Item] | None:
    return None if before == after else {"before": before, "after": after}
