"""What an apply would do, in full, without doing it."""

from collections.abc import Sequence

from typing_extensions import TypedDict

from piply.errors import ConflictError
from piply.operations.apply import plan
from piply.operations.applying import transition, worktree
from piply.operations.applying.ownership import spoken
from piply.operations.applying.proposal import Options, Proposal
from piply.operations.applying.snapshot import Snapshot, read_text
from piply.operations.applying.transition import Recorded, Transition
from piply.operations.project import Project
from piply.plan import checks
from piply.plan.definition import resolve
from piply.plan.diff import Effect, Side, effects
from piply.store import pipelines, runs
from piply.store.resources import Record, Records, key_of


class Diff(TypedDict):
    revision: int
    """What it was compared with: pass it to `--if-revision`."""
    changed: bool
    changes: list[Effect]
    warnings: list[str]


def diff(
    project: Project, manifests: bytes, source: str | None = None, prune: bool = True, take_over: bool = False
) -> Diff:
    """Show the effect of applying the YAML in the body. Nothing is written."""
    return diff_snapshot(project, read_text(manifests, source), Options(prune, take_over=take_over))


def diff_snapshot(project: Project, snapshot: Snapshot, options: Options) -> Diff:
    found = _described(plan(project, snapshot, options), project.clock())
    for effect in found["changes"]:
        effect["notes"] += _consequences(project, effect)
    return found


def diff_against(project: Project, snapshot: Snapshot, ref: str, options: Options) -> Diff:
    """Compare with the same paths at a git ref, not with the state."""
    earlier = worktree.read_at(project.folder, snapshot, ref)
    before, warnings = _as_if_applied(earlier)
    found = _described(Proposal(project.folder, before, snapshot, options), project.clock())
    found["warnings"] += (f"at {ref}, {warning}" for warning in warnings)
    return found


def effects_of(step: Transition, now: float) -> list[Effect]:
    if not step.changes:
        return []
    old = {key: record.resource for key, record in step.before.records.items()}
    new = {key: record.resource for key, record in step.after.items()}
    found = effects(Side(old, resolve(old.values())), Side(new, step.resolved), step.changes, now)
    for effect in found:
        if (key := effect["resource"]) in step.taken_over:
            effect["notes"].append(f"taken over from {spoken(step.before.records[key].source)}")
    return found


def _described(proposal: Proposal, now: float) -> Diff:
    step, refusal = proposal.transition, proposal.refusal
    if refusal and not step.changes:
        raise ConflictError(refusal)
    return {
        "revision": step.before.revision,
        "changed": step.is_revision,
        "changes": effects_of(step, now),
        "warnings": [f"apply will refuse: {refusal}"] if refusal else [],
    }


def _consequences(project: Project, effect: Effect) -> Sequence[str]:
    """What follows from the present state, not from the manifests."""
    kind, _, name = effect["resource"].partition("/")
    pipeline = pipelines.find(project.db, name) if kind == "pipeline" else None
    if pipeline and effect["action"] == "pruned":
        queued = runs.count_active(project.db, "queued", name)
        return [f"queued runs to cancel: {queued}"] if queued else []
    if pipeline and pipeline.operator_paused(project.clock()):
        return [f"stays paused by {pipeline.paused_by} until `piply resume`"]
    return []


def _as_if_applied(snapshot: Snapshot) -> tuple[Recorded, list[str]]:
    """The state that a snapshot would give. What is broken is left out, so that its repair can be diffed."""
    records: Records = {}
    broken: set[str] = set()
    for source, _, documents in snapshot.parts:
        for document in documents:
            resources, problems = snapshot.parse(document.file)
            records |= {key_of(resource): Record.of(resource, source) for resource in resources}
            broken |= {problem.file for problem in problems}
    while True:
        resources = [record.resource for record in records.values()]
        resolved = resolve(resources)
        faults = resolved.faults or checks.check(resources, resolved, resolved.definitions)
        if not faults:
            break
        for fault in faults:
            records.pop(key_of(fault.resource), None)
            broken.add(fault.resource.file)
    roots = {part.source: part.roots for part in snapshot.parts}
    warnings = [f"{file} has mistakes, so what they spoil counts as absent" for file in sorted(broken)]
    return transition.imagined(records)._replace(roots=roots), warnings
