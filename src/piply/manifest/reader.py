"""Turns the bytes of a file into resources, or into problems that know their line."""

import gc
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from piply.errors import Problem, did_you_mean, nearest
from piply.manifest import syntax
from piply.manifest.limits import MAX_MISTAKES
from piply.manifest.models.kinds import KIND, MANIFESTS, SECTIONS, SINGLE_FILE
from piply.manifest.models.workspace import WORKSPACE
from piply.manifest.resource import API_VERSION, Document, Fault, KeyPath, Resource, Spec
from piply.manifest.shapes import Record
from piply.manifest.validation import Mistake, TooManyMistakesError, validate

_NO_MANIFEST = (
    f"this is not a piply manifest, which starts with `apiVersion: {API_VERSION}` and a `kind`. "
    "If the file is for something else, list it in .piplyignore."
)


def read(document: Document) -> tuple[list[Resource], list[Problem]]:
    """Every mistake in the file, and its resources as far as they can be made out in spite of them."""
    resources: list[Resource] = []
    mistakes: list[tuple[syntax.Root, Mistake]] = []
    with _collector_paused():
        roots, problems = syntax.parse(document)
        for root in roots:
            try:
                declared, wrong = _declarations(root, document)
                if len(mistakes) + len(wrong) > MAX_MISTAKES:
                    raise TooManyMistakesError
            except TooManyMistakesError as flood:
                problems.append(Problem(document.file, root.line, f"too many mistakes to read on.{flood}"))
                break
            resources += declared
            mistakes += ((root, mistake) for mistake in wrong)
    if mistakes:
        from piply.manifest.lines import Lines

        lines = Lines(document, roots)
        problems += (
            Problem(document.file, lines.of_key(root.line, path), _placed(path, message))
            for root, (path, message, _) in mistakes
        )
    return resources, problems


def locate(faults: Iterable[Fault], documents: Mapping[str, Document]) -> list[Problem]:
    """Each fault at the line of its key, or of its resource when the file is not at hand."""
    from piply.manifest.lines import Lines

    parsed: dict[str, Lines] = {}
    problems = []
    for resource, path, message in faults:
        line = resource.line
        if document := documents.get(resource.file):
            if resource.file not in parsed:
                parsed[resource.file] = Lines(document, syntax.parse(document)[0])
            line = parsed[resource.file].of_resource(resource, path)
        problems.append(Problem(resource.file, line, message))
    return problems


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Reading makes many containers and no cycles. Looking for cycles would double its time."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


def _placed(path: KeyPath, message: str) -> str:
    place = "".join(f"[{part}]" if isinstance(part, int) else f".{part[:60]}" for part in path)
    return f"{place[1:]}: {message}" if place else message


def _declarations(root: syntax.Root, document: Document) -> tuple[list[Resource], list[Mistake]]:
    raw = root.value
    if isinstance(raw, dict) and _is_manifest(raw):
        return _manifest(root, document.file)
    if isinstance(raw, dict) and _is_single_file(raw):
        return _single_file(root, document)
    return [], [Mistake((), _NO_MANIFEST)]


def _is_manifest(raw: Spec) -> bool:
    """A mistyped `apiVersion` is ours to correct. That of Kubernetes is not."""
    folded = {key.lower(): str(value).lower() for key, value in raw.items() if isinstance(value, str)}
    if "apiversion" in folded:
        return folded["apiversion"].startswith("pip") or folded.get("kind", "").startswith("pipeline")
    return "kind" in folded and ("spec" in raw or "metadata" in raw)


def _is_single_file(raw: Spec) -> bool:
    own = (*SECTIONS, "jobs", "include")
    keys = [key for key in raw if not key.startswith("x-")]
    return all(key in SINGLE_FILE.keys for key in keys) or any(
        key in own or did_you_mean(key, SECTIONS) for key in keys
    )


def _validated(shape: Record, raw: Spec) -> tuple[Spec | None, list[Mistake]]:
    value, mistakes = validate(shape, raw)
    if mistakes:
        from piply.manifest.salvage import salvage

        value = salvage(shape, raw, mistakes)
    return value, mistakes


def _manifest(root: syntax.Root, file: str) -> tuple[list[Resource], list[Mistake]]:
    written = next((key for key in root.value if key.lower() == "kind"), "kind")
    kind, mistakes = validate(KIND, root.value.get(written))
    if mistakes:
        return [], [mistakes[0]._replace(path=(written,))]
    manifest, mistakes = _validated(MANIFESTS[kind], root.value)
    if manifest is None:
        return [], mistakes
    metadata = manifest["metadata"]
    labels, annotations = metadata.get("labels", {}), metadata.get("annotations", {})
    spec = manifest.get("spec", {})
    return [Resource(kind, metadata["name"], labels, annotations, spec, file, root.line)], mistakes


def _single_file(root: syntax.Root, document: Document) -> tuple[list[Resource], list[Mistake]]:
    from piply.manifest import mr_piply

    raw = mr_piply.rewrite(root.value, has_references=b"$" in document.content or b"~" in document.content)
    # mr-piply needed no `x-` before a key that is there for its anchors.
    holders = {key for key in root.lenders - SINGLE_FILE.keys.keys() if not nearest(key, SINGLE_FILE.keys)}
    raw = {key: value for key, value in raw.items() if key not in holders}
    project, mistakes = _validated(SINGLE_FILE, raw)
    if project is None:
        return [], mistakes
    resources = []
    # A file that only includes others leaves the one Workspace to them.
    if workspace := {key: value for key, value in project.items() if key in WORKSPACE.keys}:
        resources.append(Resource("Workspace", "workspace", {}, {}, workspace, document.file, root.line))
    for section, kind in SECTIONS.items():
        written: Any = next(filter(None, map(root.value.get, (section, *mr_piply.spellings(section)))), None)
        lines = root.lines.get(id(written), {})
        resources += (
            Resource(kind, name, {}, {}, spec, document.file, lines.get(name, root.line))
            for name, spec in project.get(section, {}).items()
        )
    return resources, mistakes
