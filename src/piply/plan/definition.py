"""Resources to definitions: each pipeline with its template and its Workspace folded in."""

import json
import posixpath
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from piply.errors import InputError, did_you_mean
from piply.manifest.resource import Fault, Resource, Spec
from piply.manifest.scalars import function_keys
from piply.manifest.text import composed
from piply.plan.order import task_order
from piply.plan.overrides import DEFAULT_TASK_TYPE, deploy
from piply.plan.substitution.template import MAX_SIZE

Definition = dict[str, Any]
"""All that a run needs, as plain JSON. Definitions share their parts, so never change one."""

FOLDER_ANNOTATION = "piply/folder"
"""Stands in for the folder of a resource's file, so that an export means the same wherever it is saved."""

HOOKS = ("on_render", "on_finish", "on_failure")

_MOST_ADDED_TO_A_TITLE = 2000
_MOST_SUGGESTIONS = 100
_FOR_TASKS = ("python", "queue")
_FOR_FUNCTIONS = ("preload", "serializer", "unserializer")
_ROOTED = ("/", "~", "$", "{project_root}")


class Origin(NamedTuple):
    """What a definition was made from."""

    resource: Resource
    template: Resource | None
    spec: Spec
    """The two merged, before anything is inherited."""


class Resolved(NamedTuple):
    definitions: dict[str, Definition]
    workspace: Spec
    faults: list[Fault]
    origins: dict[str, Origin]
    templates: dict[str, Resource]
    surroundings: "Surroundings"


def resolve(resources: Iterable[Resource]) -> Resolved:
    """Define every pipeline and deployment. Whatever has a fault of naming is left out."""
    workspaces, templates, pipelines, faults = _by_name(resources)
    surroundings = Surroundings(workspaces.get(""))
    origins = {}
    for name, resource in pipelines.items():
        wanted = resource.spec.get("template", "")
        if resource.kind == "Pipeline":
            origins[name] = Origin(resource, None, resource.spec)
        elif template := templates.get(wanted):
            origins[name] = Origin(resource, template, deploy(template.spec, resource.spec))
        else:
            near = templates if len(faults) < _MOST_SUGGESTIONS else ()
            hint = " It is a pipeline." if wanted in pipelines else did_you_mean(wanted, near)
            faults.append(Fault(resource, ("template",), f"there is no template named '{wanted}'.{hint}"))
    definitions = {name: surroundings.define(origin) for name, origin in origins.items()}
    return Resolved(definitions, surroundings.spec, faults, origins, templates, surroundings)


def digest(definition: Definition) -> str:
    """Equal for definitions that run alike. Key order counts only if it decides ids or start order."""
    import hashlib

    tasks = definition["tasks"]
    entity_order = [
        [name, *entries]
        for holder in (definition, *(tasks[task] for task in sorted(tasks)))
        if isinstance(holder.get("entities"), dict)
        for name, entries in holder["entities"].items()
    ]
    text = json.dumps([definition, task_order(tasks), entity_order], sort_keys=True, check_circular=False)
    return hashlib.sha256(text.encode()).hexdigest()


def authored(definition: Definition) -> dict[str, str]:
    """Every variable that an author wrote for this pipeline, unresolved."""
    return {**definition.get("workspace_variables", {}), **definition.get("variables", {})}


def tenant_values(definition: Definition, tenant: str | None) -> dict[str, str]:
    """What a run's tenant sets. A deployment may spell its own another way, with a `tenant_id` variable."""
    if tenant is None:
        return {}
    own = definition.get("variables", {}) if tenant == definition.get("tenant") else {}
    return {name: tenant for name in ("tenant", "tenant_id") if name not in own}


def fill(text: str, definition: Definition, data: Mapping[str, str]) -> str:
    """Text that is needed before any run, like a title. Kept as written if a name in it has no value yet."""
    if "{" not in text:
        return text
    from piply.plan.values import Scope

    data = {**tenant_values(definition, definition.get("tenant")), **data}
    try:
        filled = Scope(authored(definition), data).text(text)
    except InputError:
        return text
    # One copy is kept for each instance of a task.
    return filled if len(filled) <= len(text) + _MOST_ADDED_TO_A_TITLE else text


def provenance(resources: Iterable[Resource], name: str) -> dict[str, str]:
    """Where each variable of a pipeline gets its value, as `kind/name (file)`."""
    workspaces, templates, pipelines, _ = _by_name(resources)
    own = pipelines[name]
    sources: dict[str, str] = {}
    if workspace := workspaces.get(""):
        sources |= dict.fromkeys(_workspace_variables(workspace.spec), _source(workspace))
    template = templates.get(own.spec.get("template", ""))
    merged = deploy(template.spec, own.spec) if template else own.spec
    for key, names in (("params", _defaulted(merged)), ("variables", merged.get("variables", {}))):
        for variable in names:
            mine = variable in (own.spec.get(key) or ()) or (
                variable == "environment" and variable in own.spec
            )
            source = _source(own if mine or not template else template)
            sources[variable] = source if key == "variables" else f"default in {source}"
    return sources | dict.fromkeys(tenant_values(merged, merged.get("tenant")), _source(own))


def recorded(folder: str, path: str) -> str:
    """A path that an author wrote in `folder`, spelled from the project folder."""
    if path.startswith(_ROOTED):
        return path
    joined = posixpath.join(folder, path)
    return joined.removeprefix("./") if "{" in path else posixpath.normpath(joined)


class Surroundings:
    """What the Workspace, if there is one, gives to every pipeline."""

    def __init__(self, workspace: Resource | None) -> None:
        self.resource = workspace
        self.spec: Spec = workspace.spec if workspace else {}
        self._defaults: Spec = self.spec.get("defaults", {})
        self._runtime = {key: self.spec[key] for key in ("python", "preload") if key in self.spec}
        self._timezone = self.spec.get("timezone") or self._defaults.get("timezone", "UTC")
        home = folder_of(workspace) if workspace else "."
        self.base = recorded(home, posixpath.expanduser(self.spec.get("workspace", ".")))
        self.dotenv = [] if home == "." else [home]
        self.given = self._for_every_pipeline()
        self._settled: dict[tuple[int, str], tuple[Spec, Spec, dict[str, Spec]]] = {}

    def folder(self, resource: Resource) -> str:
        """Where the relative paths of a resource start."""
        return self.base if self.resource else folder_of(resource)

    def define(self, origin: Origin) -> Definition:
        resource, template, spec = origin
        definition = {
            "timezone": self._timezone,
            **self.given,
            **spec,
            "name": resource.name,
            "labels": template.labels | resource.labels if template else resource.labels,
            "folder": self.folder(template or resource),
        }
        if "schedule" in spec:
            definition["schedule"] = {"timezone": definition["timezone"], **spec["schedule"]}
        if "entities" in spec:
            nulled = {
                name for name, entries in (resource.spec.get("entities") or {}).items() if entries is None
            }
            named = self.given.get("entities", {}) | spec["entities"]
            definition["entities"] = {name: named[name] for name in named if name not in nulled}
        if "variables" in spec and "workspace_variables" in self.given:
            definition["variables"] = _build_on(self.given["workspace_variables"], spec["variables"])
        _fill_early(definition)
        inherited = self._handed_down(origin)
        definition["tasks"] = self._settle_all(origin, "tasks", inherited)
        if "sensors" in spec:
            definition["sensors"] = self._settle_all(origin, "sensors", inherited)
        if hooks := {name: self._hook(origin, name, inherited) for name in HOOKS if name in spec}:
            definition["hooks"] = hooks
        return definition

    def _hook(self, origin: Origin, name: str, inherited: Spec) -> Spec:
        """As a task, with all that the pipeline hands down to a function."""
        resource, template, spec = origin
        folder = self.folder(resource if name in resource.spec else template or resource)
        given = {key: value for key, value in inherited.items() if key != "serializer"}
        return self._settle(function_keys(spec[name]), "tasks", folder, given)

    def _for_every_pipeline(self) -> Spec:
        given = {key: self.spec[key] for key in ("entities", "connections", "notify") if self.spec.get(key)}
        if variables := _workspace_variables(self.spec):
            given["workspace_variables"] = variables
        if backends := self.spec.get("secrets"):
            given["secrets"] = [
                backend | {"path": recorded(self.base, backend["path"])} if "path" in backend else backend
                for backend in backends
            ]
        return given

    def _handed_down(self, origin: Origin) -> Spec:
        """What a pipeline hands down to its tasks."""
        resource, template, spec = origin
        offered = self._defaults | self._runtime | spec
        inherited = {key: offered[key] for key in (*_FOR_TASKS, *_FOR_FUNCTIONS) if key in offered}
        if env := self._defaults.get("env", {}) | spec.get("env", {}):
            inherited["env"] = env
        if files := spec.get("env_file"):
            folder = self.folder(resource if "env_file" in resource.spec else template or resource)
            inherited["env_file"] = [recorded(folder, file) for file in files]
        return inherited

    def _settle_all(self, origin: Origin, section: str, inherited: Spec) -> dict[str, Spec]:
        resource, template, spec = origin
        parts = spec.get(section, {})
        declared = template.spec.get(section, {}) if template else {}
        theirs = self.folder(template or resource)
        if parts is not declared:
            own = self.folder(resource)
            return {
                name: self._settle(part, section, theirs if name in declared else own, inherited)
                for name, part in parts.items()
            }
        # Most deployments leave the tasks alone, and can share one settled copy.
        known = self._settled.get((id(parts), theirs))
        if not known or known[1] != inherited:
            settled = {name: self._settle(part, section, theirs, inherited) for name, part in parts.items()}
            known = self._settled[id(parts), theirs] = (parts, inherited, settled)
        return known[2]

    def _settle(self, part: Spec, section: str, folder: str, inherited: Spec) -> Spec:
        """A task or sensor that stands on its own."""
        settled = {"type": DEFAULT_TASK_TYPE, **part, "folder": folder, "dotenv": self.dotenv}
        for key, value in inherited.items():
            if key == "env":
                settled[key] = value | settled.get(key, {})
            elif key == "env_file":
                settled[key] = value
            elif section == "tasks" and (key in _FOR_TASKS or "function" in part):
                settled.setdefault(key, value)
        return settled


_Index = dict[str, Resource]


def _by_name(resources: Iterable[Resource]) -> tuple[_Index, _Index, _Index, list[Fault]]:
    """The Workspace (under no name), the templates, the pipelines, and a fault for each repeat."""
    workspaces: _Index = {}
    templates: _Index = {}
    pipelines: _Index = {}
    faults = []
    for resource in resources:
        if resource.kind == "Workspace":
            first = workspaces.setdefault("", resource)
        else:
            index = templates if resource.kind == "PipelineTemplate" else pipelines
            first = index.setdefault(resource.name, resource)
        if first is not resource:
            faults.append(Fault(resource, (), _repeat(first)))
    return workspaces, templates, pipelines, faults


def _repeat(first: Resource) -> str:
    place = f"{first.file}:{first.line}"
    if first.kind == "Workspace":
        return f"there can be only one Workspace, and {place} already declares one. Merge the two."
    return f"duplicate name '{first.name}': {place} already declares a {first.kind} with it. Rename one."


def _fill_early(definition: Definition) -> None:
    """So that one template can say `triggers_on_success: ["{tenant}_report"]`."""
    for key in ("title", "description", "timezone"):
        if key in definition:
            definition[key] = fill(definition[key], definition, {})
    for key in ("tags", "triggers_on_success"):
        if key in definition:
            definition[key] = [fill(text, definition, {}) for text in definition[key]]
    if "triggers_on_success" in definition:
        definition["triggers_on_success"] = list(map(composed, definition["triggers_on_success"]))
    if schedule := definition.get("schedule"):
        schedule["timezone"] = fill(schedule["timezone"], definition, {})


def folder_of(resource: Resource) -> str:
    if FOLDER_ANNOTATION in resource.annotations:
        return posixpath.normpath(resource.annotations[FOLDER_ANNOTATION])
    return resource.file.rpartition("/")[0] or ("/" if resource.file.startswith("/") else ".")


def _workspace_variables(workspace: Spec) -> dict[str, str]:
    return {**workspace.get("defaults", {}).get("variables", {}), **workspace.get("variables", {})}


def _build_on(lower: dict[str, str], variables: dict[str, str]) -> dict[str, str]:
    """Let `out: "{out}/daily"` extend the Workspace's `out` instead of being a cycle."""
    return {
        name: _extended(name, lower[name], text) if name in lower else text
        for name, text in variables.items()
    }


def _extended(name: str, lower: str, text: str) -> str:
    # Further copies would only be further past the limit, which the checks report.
    enough = MAX_SIZE // (len(lower) or 1) + 1
    first, *rest = text.replace(f"${{{name}}}", f"{{{name}}}").split(f"{{{name}}}")
    return lower.join([first, *rest[:enough]])


def _defaulted(spec: Spec) -> list[str]:
    return [name for name, param in spec.get("params", {}).items() if "default" in param]


def _source(resource: Resource) -> str:
    return f"{resource.kind.lower().removeprefix('pipeline') or 'pipeline'}/{resource.name} ({resource.file})"
