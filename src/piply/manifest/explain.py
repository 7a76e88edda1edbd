"""The manual of one key, such as `pipeline.spec.tasks.retry`, from the models."""

from typing import Any

from piply.errors import NotFoundError, did_you_mean
from piply.manifest.models.kinds import MANIFESTS
from piply.manifest.shapes import Either, Key, Keys, ListOf, MapOf, Record, Shape, Typed

_KINDS = {kind.lower(): Key(shape, shape.keys["spec"].description) for kind, shape in MANIFESTS.items()}
_KINDS |= {"template": _KINDS["pipelinetemplate"], "deployment": _KINDS["pipelinedeployment"]}


def explain(field_path: str) -> dict[str, Any]:
    """The key's `path`, `type`, `description`, `default`, `required` and `fields`.

    Each of the `fields` has the same, with its `name` for a path. Task ids, `spec` and the kind
    `pipeline` need not be spelled.
    """
    kind, *names = field_path.split(".")
    if kind in _fields(_fields(_KINDS["pipeline"].shape)["spec"].shape):
        kind, names = "pipeline", [kind, *names]
    path = [kind.lower().removesuffix("s")]
    key = _child(_KINDS, path[0], "a kind, nor a key of a pipeline")
    if names and names[0] in _fields(_fields(key.shape)["spec"].shape):
        names.insert(0, "spec")
    for name in names:
        key = _child(_fields(key.shape), name, f"a key of {'.'.join(path)}")
        path.append(name)
    fields = [{"name": name, **_summary(field)} for name, field in _fields(key.shape).items()]
    return {"path": ".".join(path), **_summary(key), "fields": fields}


def _child(keys: Keys, name: str, role: str) -> Key:
    if name in keys:
        return keys[name]
    advice = did_you_mean(name, keys) or (f" Use one of {', '.join(keys)}." if keys else "")
    raise NotFoundError(f"'{name}' is not {role}.{advice}")


def _summary(key: Key) -> dict[str, Any]:
    return {
        "type": key.shape.label,
        "description": key.description,
        "default": key.default,
        "required": key.required,
    }


def _fields(shape: Shape) -> Keys:
    """The keys of a mapping, seen through lists, chosen names and shorthands."""
    match shape:
        case Record():
            return shape.keys
        case Typed():
            return {name: _with_owners(shape, name, key) for name, key in shape.every_key().items()}
        case ListOf():
            return _fields(shape.item)
        case MapOf():
            return _fields(shape.value)
        case Either() if dict in shape.forms:
            return _fields(shape.forms[dict])
    return {}


def _with_owners(shape: Typed, name: str, key: Key) -> Key:
    owners = shape.owners(name)
    return key._replace(description=f"({', '.join(owners)}) {key.description}") if owners else key
