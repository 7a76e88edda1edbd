"""Checks of a pipeline's graph: keys, dependencies, groups and entities."""

from collections.abc import Iterator, Mapping

from piply.errors import MOST_COMPARED, InputError, did_you_mean
from piply.manifest import keys, plugins
from piply.manifest.resource import KeyPath, Spec
from piply.plan import entities, graph, order
from piply.plan.checks.blame import Finding
from piply.plan.definition import Definition
from piply.plan.usage import BUILT_IN

_ONLY_FOR_FUNCTIONS = frozenset({"group", "ephemeral", "serializer", "unserializer"})
_NOT_FOR_EPHEMERALS = ("products", "artifacts", "timeout", "retry", "pool", "allow_failure")
_SUSPECT = _ONLY_FOR_FUNCTIONS.union(plugins.ADDED_BY_PLAN)


def structure(tasks: Mapping[str, Spec]) -> Iterator[Finding]:
    """Whatever is wrong with merged tasks, whichever entities they are given."""
    if not tasks:
        yield ("tasks",), "a pipeline needs at least one task. Add one under `tasks`."
    earlier: set[str] = set()
    in_order = True
    for name, task in tasks.items():
        yield from _keys(name, task)
        if not earlier.issuperset(task.get("depends_on", ())):
            in_order = False
            yield from _unknown_dependencies(name, tasks)
        earlier.add(name)
    cycles = [] if in_order else list(_cycles(tasks))
    yield from cycles
    if not cycles and any("group" in task for task in tasks.values()):
        yield from _group_cycles(tasks)
        yield from _group_runtimes(tasks)
    if any(task.get("ephemeral") for task in tasks.values()):
        yield from _ephemerals(tasks)


def misdirected(template: Spec, deployment: Spec, workspace: Spec) -> Iterator[Finding]:
    """A deployment's `null` for something that is not there, which is most likely misspelt."""
    for section in ("tasks", "sensors", "entities"):
        if changes := deployment.get(section):
            yield from _idle_nulls(
                (section,), workspace.get(section, {}) | template.get(section, {}), changes
            )
    for name, changes in (deployment.get("entities") or {}).items():
        if isinstance(changes, dict):
            entries = template.get("entities", {}).get(name, {})
            yield from _idle_nulls(("entities", name), entries if isinstance(entries, dict) else {}, changes)


def _idle_nulls(path: KeyPath, present: Spec, changes: Spec) -> Iterator[Finding]:
    for name, change in changes.items():
        if change is None and name not in present:
            yield (
                (*path, name),
                f"null removes nothing: the template has no key '{name}' here.{near(name, present)}",
            )


def sensor_keys(sensors: Mapping[str, Spec]) -> Iterator[Finding]:
    for name, sensor in sensors.items():
        for path, message in (*keys.sensor_faults(sensor), *_reserved(sensor)):
            yield ("sensors", name, *path), f"sensor '{name}': {message}"


def expansion(definition: Definition) -> Iterator[Finding]:
    """Whatever is wrong with the instances, and with the ids that name them."""
    shared, tasks = definition.get("entities", {}), definition["tasks"]
    yield from entity_values(("entities",), shared)
    size = 0
    for name, task in tasks.items():
        if "entities" in task:
            yield from _task_entities(name, task["entities"], shared)
        size += entities.count(entities.dimensions(shared, task))
    references = list(_instance_references(definition))
    dotted = [name for name in tasks if "." in name]
    if size * size <= graph.MAX_EDGES and not references and not dotted:
        return
    try:
        layout = graph.Layout(definition)
    except InputError as error:
        yield _largest(definition), str(error)
        return
    for path, reference in references:
        if not layout.has(reference):
            task_id = order.declared_task(reference, tasks)
            yield (
                path,
                f"task '{task_id}' has no instance '{reference}'. To mean all of them, write '{task_id}'.",
            )
    if dotted and shared:
        yield from _shared_ids(layout)


def entity_values(path: KeyPath, dimensions: entities.Dimensions) -> Iterator[Finding]:
    for name, entries in dimensions.items():
        for shadow in sorted(BUILT_IN & entities.names_given({name: entries})):
            yield (*path, name), f"'{shadow}' is built in, so an entity cannot set it. Choose another name."
        seen: dict[str, str] = {}
        for index, value in enumerate(entries):
            key = entities.slug(value)
            if key in seen:
                clash = f"lists '{value}' twice" if seen[key] == value else _same_id(seen[key], value, key)
                yield (
                    (*path, name, index if isinstance(entries, list) else value),
                    f"entity '{name}' {clash}.",
                )
            seen[key] = value


def _same_id(first: str, second: str, key: str) -> str:
    return (
        f"has '{first}' and '{second}', which both make the id '{key}'. "
        "Use a mapping, and give each a key of its own and its `value`"
    )


def _keys(name: str, task: Spec) -> Iterator[Finding]:
    faults = dict(keys.task_faults(task))
    if not _SUSPECT.isdisjoint(task):
        faults.update(_reserved(task))
        for key in sorted(_ONLY_FOR_FUNCTIONS.intersection(task) if "function" not in task else ()):
            faults[(key,)] = f"`{key}` works only on a Python function."
    for index, product in enumerate(task.get("products", ())):
        if isinstance(product, dict) and "connection" not in product and "connection" not in task:
            faults["products", index] = f"the product table {product['table']} needs a `connection`."
    for path, message in faults.items():
        yield ("tasks", name, *path), f"task '{name}': {message}"


def _reserved(part: Spec) -> Iterator[Finding]:
    """An override without a `type` is read leniently, so it may hold a key that only piply may set."""
    for key in plugins.ADDED_BY_PLAN:
        if key in part:
            yield (key,), f"unknown key '{key}'." + (" Set it on the pipeline." if key == "env_file" else "")


def _unknown_dependencies(name: str, tasks: Mapping[str, Spec]) -> Iterator[Finding]:
    for index, need in enumerate(tasks[name]["depends_on"]):
        if not order.declared_task(need, tasks):
            message = f"task '{name}' depends on unknown task '{need}'.{near(need, tasks)}"
            yield ("tasks", name, "depends_on", index), message


def near(word: str, names: Mapping[str, object]) -> str:
    """A suggestion, unless there are so many names that making one for each mistake would take minutes."""
    return did_you_mean(word, names) if len(names) <= MOST_COMPARED else ""


def _cycles(tasks: Mapping[str, Spec]) -> Iterator[Finding]:
    for cycle in order.walk(order.task_needs(tasks))[1]:
        message = f"these tasks depend on each other in a cycle: {order.spell(cycle)}."
        yield ("tasks", cycle[-2], "depends_on"), message


def _group_cycles(tasks: Mapping[str, Spec]) -> Iterator[Finding]:
    unit = {name: f"group '{task['group']}'" if "group" in task else name for name, task in tasks.items()}
    edges: dict[str, list[str]] = {}
    for name, needs in order.task_needs(tasks).items():
        edges.setdefault(unit[name], []).extend(unit[need] for need in needs if unit[need] != unit[name])
    members = {unit[name]: name for name, task in tasks.items() if "group" in task}
    for cycle in order.walk(edges)[1]:
        member = next(members[each] for each in cycle if each in members)
        yield (
            ("tasks", member, "group"),
            f"a group runs as one unit, which makes a cycle: {order.spell(cycle)}. "
            "Put the tasks in between into the group too, or split it.",
        )


def _group_runtimes(tasks: Mapping[str, Spec]) -> Iterator[Finding]:
    firsts: dict[str, str] = {}
    for name, task in tasks.items():
        first = firsts.setdefault(task["group"], name) if "group" in task else name
        for key in ("python", "preload", "queue"):
            if task.get(key) != tasks[first].get(key):
                yield (
                    ("tasks", name, "group"),
                    f"'{first}' and '{name}' run in one process, so they need the same `{key}`.",
                )


def _ephemerals(tasks: Mapping[str, Spec]) -> Iterator[Finding]:
    for name, needs in order.task_needs(tasks).items():
        for need in (need for need in needs if tasks[need].get("ephemeral")):
            if "function" not in tasks[name]:
                yield (
                    ("tasks", name, "depends_on"),
                    f"'{need}' is ephemeral and runs only inside a Python function, which '{name}' is not.",
                )
            for key in filter(tasks[need].get, _NOT_FOR_EPHEMERALS):
                yield (
                    ("tasks", need, key),
                    f"'{need}' is ephemeral and runs inside other tasks, so it cannot have its own `{key}`.",
                )


def _task_entities(name: str, own: object, shared: entities.Dimensions) -> Iterator[Finding]:
    if isinstance(own, dict):
        yield from entity_values(("tasks", name, "entities"), own)
    elif isinstance(own, list):
        for index, entity in enumerate(own):
            if entity not in shared:
                hint = did_you_mean(entity, shared) or " A list here picks from the pipeline's `entities`."
                yield ("tasks", name, "entities", index), f"there is no entity named '{entity}'.{hint}"


def _instance_references(definition: Definition) -> Iterator[tuple[KeyPath, str]]:
    tasks = definition["tasks"]
    for name, task in tasks.items():
        for index, need in enumerate(task.get("depends_on", ())):
            if need not in tasks and order.declared_task(need, tasks):
                yield ("tasks", name, "depends_on", index), need
    for name, sensor in definition.get("sensors", {}).items():
        target = sensor.get("task_id", "")
        if target not in tasks and order.declared_task(target, tasks):
            yield ("sensors", name, "task_id"), target


def _largest(definition: Definition) -> KeyPath:
    """The entity with the most values, which is the first place to cut."""
    sizes: dict[KeyPath, int] = {("tasks",): 0}
    sizes |= {("entities", name): len(entries) for name, entries in definition.get("entities", {}).items()}
    for task_id, task in definition["tasks"].items():
        if isinstance(own := task.get("entities"), dict):
            sizes |= {("tasks", task_id, "entities", name): len(entries) for name, entries in own.items()}
    return max(sizes, key=sizes.__getitem__)


def _shared_ids(layout: graph.Layout) -> Iterator[Finding]:
    owners: dict[str, str] = {}
    for node in layout.nodes():
        if (other := owners.setdefault(node.id, node.template_id)) != node.template_id:
            message = f"tasks '{other}' and '{node.template_id}' both make the id '{node.id}'. Rename one."
            yield ("tasks", node.template_id), message
            return
