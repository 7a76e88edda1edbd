"""Apply manifests, or say what applying them would do."""

from pathlib import Path

from typing_extensions import TypedDict

from piply.errors import ConflictError
from piply.operations.applying import transition
from piply.operations.applying.landing import Cause, land
from piply.operations.applying.proposal import Options, Proposal
from piply.operations.applying.snapshot import Commit, Snapshot, read_text, work_tree_around
from piply.operations.project import Project
from piply.store import sources


class Outcome(TypedDict):
    resource: str
    action: str


class Applied(TypedDict):
    revision: int
    changed: bool
    dry_run: bool
    resources: list[Outcome]


def apply(
    project: Project,
    manifests: bytes,
    source: str | None = None,
    prune: bool = True,
    force: bool = False,
    take_over: bool = False,
    if_revision: int | None = None,
    dry_run: bool = False,
) -> Applied:
    """Apply the YAML in the body. Without a `source` name nothing is pruned."""
    options = Options(prune, force, take_over, if_revision)
    return apply_snapshot(project, read_text(manifests, source), options, dry_run=dry_run)


def plan(project: Project, snapshot: Snapshot, options: Options | None = None) -> Proposal:
    """Work out and check what a snapshot would change. It writes nothing and takes no lock."""
    return Proposal(project.folder, transition.recorded(project.db), snapshot, options or Options())


def apply_snapshot(
    project: Project, snapshot: Snapshot, options: Options | None = None, *, dry_run: bool = False
) -> Applied:
    """Make the recorded state of the snapshot's sources equal to it, in one transaction."""
    return apply_proposal(project, plan(project, snapshot, options), dry_run=dry_run)


def apply_proposal(project: Project, proposal: Proposal, *, dry_run: bool = False) -> Applied:
    """Carry out a plan. If another apply got in first, it is made again on top of that one."""
    _heed_guard(proposal)
    revision = proposal.transition.before.revision
    if not dry_run and not _is_recorded(proposal):
        cause = _cause(project, proposal)
        project.create()
        with project.db.transaction():
            if transition.writes(project.db) != proposal.transition.before.writes:
                proposal = plan(project, proposal.snapshot, proposal.options)
                _heed_guard(proposal)
            sources.put(project.db, proposal.roots())
            revision = land(project.db, proposal.transition, cause, project.clock(), proposal.parsed_files)
    return {
        "revision": revision,
        "changed": proposal.transition.is_revision,
        "dry_run": dry_run,
        "resources": [{"resource": key, "action": action} for key, action in proposal.actions.items()],
    }


def _heed_guard(proposal: Proposal) -> None:
    if proposal.refusal:
        raise ConflictError(proposal.refusal)


def _is_recorded(proposal: Proposal) -> bool:
    step = proposal.transition
    is_parsed = proposal.parsed_files.items() <= step.before.parsed_files.items()
    return is_parsed and not (step.rewritten or step.is_revision or proposal.roots())


def _cause(project: Project, proposal: Proposal) -> Cause:
    snapshot = proposal.snapshot
    commit = snapshot.commit
    if not commit and proposal.transition.is_revision and (roots := snapshot.parts[0].roots):
        commit = _head(project.folder.locate(roots[0]))
    return Cause(project.author, snapshot.label, commit)


def _head(path: Path) -> Commit | None:
    """What the work tree around a path has checked out, if there is one."""
    if not (top := work_tree_around(path)):
        return None
    from piply.operations.applying import worktree

    return worktree.head(top)
