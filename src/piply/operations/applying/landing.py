"""Writes a transition. The caller holds the transaction, so it lands whole or not at all."""

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from piply.operations.applying.ownership import is_in_git
from piply.operations.applying.snapshot import Commit
from piply.operations.applying.transition import WRITES, Transition, pipeline_names
from piply.plan import entities
from piply.plan.definition import Definition
from piply.runner import results, slots
from piply.store import definitions, events, resources, revisions, runs, settings
from piply.store.database import Database


class Cause(NamedTuple):
    """Who made a revision, and from what."""

    author: str
    source: str
    commit: Commit | None = None


def land(
    db: Database, step: Transition, cause: Cause, now: float, parsed_files: Mapping[str, str] | None = None
) -> int:
    """Make the desired state the recorded one, and return the revision that it is at."""
    number = step.before.revision + 1
    generations = _generations(db, step)
    revisions.keep_replaced(db, number, {*step.touched, *step.changes})
    _write_resources(db, step, generations)
    _write_parsed_files(db, step, parsed_files or {})
    settings.put(db, WRITES, {"count": step.before.writes + 1})
    db.announce("pipelines")
    if not step.is_revision:
        return step.before.revision
    _write_pipelines(db, step, generations, number, now)
    settings.put(db, settings.WORKSPACE, step.resolved.workspace)
    _write_history(db, step, cause, number, now)
    return number


def _generations(db: Database, step: Transition) -> dict[str, int]:
    generations = Counter({f"pipeline/{name}": count for name, count in definitions.generations(db).items()})
    generations |= {key: record.generation for key, record in step.before.records.items()}
    generations.update(step.changes.keys())
    return generations


def _write_resources(db: Database, step: Transition, generations: Mapping[str, int]) -> None:
    keys = {*(record.key for record in step.rewritten), *step.changes} & step.after.keys()
    resources.remove(db, step.pruned)
    resources.put(db, (step.after[key] for key in sorted(keys)), generations)
    moved = pipeline_names(step.touched - step.changes.keys())
    definitions.move(db, ((name, step.after[f"pipeline/{name}"].file) for name in moved))


def _write_parsed_files(db: Database, step: Transition, parsed: Mapping[str, str]) -> None:
    keys = [*step.pruned, *(record.key for record in step.rewritten)]
    stale = {side[key].file for side in (step.before.records, step.after) for key in keys if key in side}
    known = step.before.parsed_files
    resources.forget_files(db, stale - parsed.keys())
    resources.remember_files(
        db, {file: digest for file, digest in parsed.items() if known.get(file) != digest}
    )


def _write_pipelines(
    db: Database, step: Transition, generations: Mapping[str, int], number: int, now: float
) -> None:
    names, pruned = pipeline_names(step.changes), pipeline_names(step.pruned)
    runnables = [
        definitions.Runnable(
            step.resolved.origins[name].resource,
            step.resolved.definitions[name],
            step.digests.get(name) or step.before.digests[name],
            generations[f"pipeline/{name}"],
            _task_count(step.resolved.definitions[name]),
        )
        for name in names
        if name in step.resolved.definitions
    ]
    slots.before_change(db, names, now)
    definitions.put(db, runnables, number, now)
    definitions.prune(db, pruned, number, now)
    slots.after_change(db, names, now)
    for name in pruned:
        for run in runs.active(db, name, "queued"):
            results.cancel(db, run, now, f"its pipeline was pruned in revision {number}")
    if step.checkout or step.before.checkout:
        _point_at_checkout(db, step, number)


def _point_at_checkout(db: Database, step: Transition, number: int) -> None:
    workspace = step.resolved.surroundings.resource
    from_git = {
        name
        for name, origin in step.resolved.origins.items()
        if any(part and is_in_git(part.file) for part in (origin.resource, origin.template, workspace))
    }
    definitions.use_checkout(db, from_git, step.checkout, number)
    definitions.use_checkout(db, step.resolved.origins.keys() - from_git, None, number)


def _task_count(definition: Definition) -> int:
    shared, tasks = definition.get("entities", {}), definition["tasks"].values()
    if not shared and not any("entities" in task for task in tasks):
        return len(tasks)
    return sum(entities.count(entities.dimensions(shared, task)) for task in tasks)


def _write_history(db: Database, step: Transition, cause: Cause, number: int, now: float) -> None:
    counts = Counter(step.changes.values())
    summary = ", ".join(f"{count} {action}" for action, count in counts.items()) or "no manifest changed"
    commit_id, author, subject = map(events.storable, cause.commit) if cause.commit else (None, None, None)
    revision = revisions.Revision(
        number, now, cause.author, cause.source, summary, commit_id, author, subject, step.checkout
    )
    revisions.add(db, revision)
    for key, action in step.changes.items():
        message = f"{action} in revision {number} by {cause.author} ({cause.source})"
        if key in step.taken_over:
            message += f", taken over from {step.before.records[key].source}"
        events.record(db, now, key, action.capitalize(), message)
