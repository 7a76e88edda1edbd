"""The history of applies, and the two changes that need no manifest: delete and rollback."""

from typing_extensions import TypedDict

from piply.errors import ConflictError, InputError, ManifestError, NotFoundError, did_you_mean
from piply.operations.apply import Applied
from piply.operations.applying import transition
from piply.operations.applying.landing import Cause, land
from piply.operations.applying.ownership import Watchers, is_in_git
from piply.operations.applying.snapshot import Commit
from piply.operations.applying.transition import Transition
from piply.operations.diff import effects_of
from piply.operations.project import Project
from piply.operations.times import iso
from piply.plan.diff import Effect
from piply.store import resources, revisions
from piply.store.resources import Records

_PREFIXES = {kind.lower(): prefix for kind, prefix in resources.PREFIXES.items()} | {
    "template": "template",
    "deployment": "pipeline",
}


class Revision(TypedDict):
    number: int
    time: str
    author: str
    source: str
    summary: str
    commit: str | None
    commit_author: str | None
    commit_subject: str | None


class RevisionDetail(Revision):
    changes: list[Effect]


def history(project: Project, limit: int = 50, before: int | None = None) -> list[Revision]:
    """List revisions, newest first."""
    return [_summary(revision) for revision in revisions.newest(project.db, limit=limit, before=before)]


def show(project: Project, number: int) -> RevisionDetail:
    """Show a revision and what it changed."""
    with project.db.snapshot():
        revision = revisions.get(project.db, number)
        before, after = (revisions.resources_at(project.db, each) for each in (number - 1, number))
    moved = [key for key in after.keys() & before.keys() if after[key].generation != before[key].generation]
    taken_over = [key for key in moved if before[key].source != after[key].source]
    step = Transition(transition.imagined(before), after, None, taken_over)
    return {**_summary(revision), "changes": effects_of(step, revision.time)}


def _summary(revision: revisions.Revision) -> Revision:
    return {
        "number": revision.number,
        "time": iso(revision.time),
        "author": revision.author,
        "source": revision.source,
        "summary": revision.summary,
        "commit": revision.commit_id,
        "commit_author": revision.commit_author,
        "commit_subject": revision.commit_subject,
    }


def delete(project: Project, resources: list[str], dry_run: bool = False) -> Applied:
    """Prune resources, each given as KIND/NAME."""
    with project.db.transaction():
        before = transition.recorded(project.db)
        keys = {_key(reference, before.records) for reference in resources}
        kept = {key: record for key, record in before.records.items() if key not in keys}
        step = Transition(before, kept, before.checkout)
        return _change(project, step, "delete", Cause(project.author, "delete"), dry_run)


def rollback(project: Project, revision: int | None = None, dry_run: bool = False) -> Applied:
    """Bring back the resources of an earlier revision, by default the one before, as a new revision."""
    with project.db.transaction():
        before = transition.recorded(project.db)
        if revision is None and before.revision < 2:
            raise ConflictError("there is no earlier revision to roll back to.")
        wanted = revisions.get(project.db, before.revision - 1 if revision is None else revision)
        if wanted.checkout:
            from piply.store import checkouts

            checkouts.ensure(project.folder, wanted.checkout)
        step = Transition(before, revisions.resources_at(project.db, wanted.number), wanted.checkout)
        commit = Commit(wanted.commit_id or "", wanted.commit_author or "", wanted.commit_subject or "")
        cause = Cause(project.author, f"rollback to {wanted.number}", commit if commit.id else None)
        return _change(project, step, "roll back", cause, dry_run)


def _change(project: Project, step: Transition, verb: str, cause: Cause, dry_run: bool) -> Applied:
    _refuse_if_watched(project, step, verb)
    try:
        transition.report(step.faults(project.folder), {})
    except ManifestError as error:
        raise ConflictError(f"cannot {verb}, because what is left would not be valid:\n{error}") from None
    revision = step.before.revision
    if step.is_revision and not dry_run:
        revision = land(project.db, step, cause, project.clock())
    return {
        "revision": revision,
        "changed": step.is_revision,
        "dry_run": dry_run,
        "resources": [{"resource": key, "action": action} for key, action in step.changes.items()],
    }


def _refuse_if_watched(project: Project, step: Transition, verb: str) -> None:
    watchers = Watchers(project.folder, step.before.roots)
    # A pipeline that changes only through another source's template or Workspace is not being edited.
    edited = {key for key in step.changes if key in step.touched or key not in step.after}
    is_other_commit = step.checkout != step.before.checkout
    for key, record in (*step.before.records.items(), *step.after.items()):
        if key in edited or (is_other_commit and is_in_git(record.file)):
            watchers.refuse(record, verb)


def prefix_of(kind: str) -> str | None:
    """How the keys of a kind begin, for any usual spelling of it."""
    return _PREFIXES.get(kind.lower().removesuffix("s"))


def _key(reference: str, records: Records) -> str:
    kind, _, name = reference.rpartition("/")
    prefix = prefix_of(kind or "pipeline")
    if not prefix:
        raise InputError(f"'{kind}' is not a kind: use pipeline, deployment, template or workspace.")
    key = f"{prefix}/{name}"
    if key not in records:
        raise NotFoundError(f"there is no {key}.{did_you_mean(key, records)}")
    return key
