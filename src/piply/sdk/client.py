"""A project's state from Python, in a folder here or behind a controller elsewhere."""

import os
from pathlib import Path
from typing import Self, Unpack, overload

from piply.errors import InputError
from piply.operations import apply, diff, launch, pipelines, plans, runs, status
from piply.operations.apply import Applied
from piply.operations.applying import proposal
from piply.operations.applying.snapshot import Snapshot, read_paths, read_text
from piply.operations.applying.upload import uploaded
from piply.operations.diff import Diff
from piply.operations.pipelines import PipelineDetail
from piply.operations.project import Project
from piply.operations.remote import Remote
from piply.operations.runs import RunSummary
from piply.operations.status import Status
from piply.sdk import isolated, request
from piply.sdk.blueprint import state_folder
from piply.sdk.keys import Location
from piply.sdk.pipeline import Pipeline
from piply.sdk.recorded import Records
from piply.sdk.report import Report, Step
from piply.sdk.request import Options
from piply.store.folder import FOLDER_NAME, StateFolder


class Client:
    """Without arguments it acts where the command line would."""

    def __init__(
        self, server: str | None = None, *, token: str | None = None, state: Location | None = None
    ) -> None:
        if server and state:
            raise InputError("a Client takes a `server` or a `state` folder, not both.")
        if server is not None and (not isinstance(server, str) or server.startswith((".", "/", "~"))):
            raise InputError(f"`server` is a URL. For a state folder, write Client(state='{server}').")
        server = server or (None if state else os.environ.get("PIPLY_SERVER"))
        token = token or os.environ.get("PIPLY_API_TOKEN") or os.environ.get("PIPLY_READ_TOKEN")
        self._records = Records(Remote(server, token) if server else Project(state_folder(state)))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._records.close()

    def apply(
        self,
        *manifests: Location | Pipeline,
        source: str | None = None,
        prune: bool = True,
        force: bool = False,
        take_over: bool = False,
        if_revision: int | None = None,
        dry_run: bool = False,
    ) -> Applied:
        """Apply files and folders, or Pipeline objects, as `piply apply` does."""
        options = proposal.Options(prune, force, take_over, if_revision)
        keeper, snapshot = self._records.keeper, self._read(manifests, source)
        if isinstance(keeper, Project):
            return apply.apply_snapshot(keeper, snapshot, options, dry_run=dry_run)
        with uploaded(snapshot) as body:
            return keeper.call(apply.apply, body, source, prune, force, take_over, if_revision, dry_run)

    def diff(
        self,
        *manifests: Location | Pipeline,
        source: str | None = None,
        prune: bool = True,
        take_over: bool = False,
    ) -> Diff:
        """What `apply` would do. Nothing is written."""
        keeper, snapshot = self._records.keeper, self._read(manifests, source)
        if isinstance(keeper, Project):
            return diff.diff_snapshot(keeper, snapshot, proposal.Options(prune, take_over=take_over))
        with uploaded(snapshot) as body:
            return keeper.call(diff.diff, body, source, prune, take_over)

    def run(self, pipeline: str | Pipeline, *, wait: bool = True, **options: Unpack[Options]) -> Report:
        """Run an applied pipeline, and wait for its retries and downstream runs too. Ctrl-C cancels."""
        select, exclude, force, params, tenant = request.read(options)

        def queue() -> str:
            return self._records.call(
                launch.run, _name(pipeline), params, tenant, None, select, exclude, force
            )["id"]

        return self.report(self._records.see_through(queue) if wait else queue())

    def plan(self, pipeline: str | Pipeline, **options: Unpack[Options]) -> list[Step]:
        """What `run` would do with each task, and why."""
        select, exclude, force, params, tenant = request.read(options)
        return isolated.steps(
            self._records.call(plans.plan, _name(pipeline), params, tenant, select, exclude, force)
        )

    def wait(self, run_id: str) -> Report:
        """The report of a run's last try, once that has ended."""
        return self.report(self._records.see_through(lambda: self.report(run_id).run_id))

    def report(self, run_id: str) -> Report:
        """A run as it is now. A pipeline's name means its newest run."""
        return self._records.report(run_id)

    def cancel(self, run_id: str) -> Report:
        """Cancel a run, and wait until its tasks have stopped."""
        return self.wait(self._records.call(launch.cancel, run_id)["id"])

    def runs(self, pipeline: str | Pipeline | None = None, *, limit: int = 50) -> list[RunSummary]:
        """Newest first."""
        return self._records.call(runs.search, None if pipeline is None else _name(pipeline), limit=limit)

    @overload
    def status(self) -> Status: ...
    @overload
    def status(self, pipeline: str | Pipeline) -> PipelineDetail: ...
    def status(self, pipeline: str | Pipeline | None = None) -> Status | PipelineDetail:
        """Whether all is well; or one pipeline's conditions, next fire time and last run."""
        if pipeline is None:
            return self._records.call(status.show)
        return self._records.call(pipelines.show, _name(pipeline))

    def _read(self, manifests: tuple[Location | Pipeline, ...], source: str | None) -> Snapshot:
        keeper = self._records.keeper
        folder = keeper.folder if isinstance(keeper, Project) else StateFolder(Path(FOLDER_NAME))
        objects = [each for each in manifests if isinstance(each, Pipeline)]
        paths = [each for each in manifests if isinstance(each, str | os.PathLike) and each != ""]
        if not manifests or len(manifests) not in (len(objects), len(paths)):
            raise InputError("name the manifests: either paths, or Pipeline objects.")
        if objects:
            return read_text("".join(each.to_manifest(folder.project) for each in objects).encode(), source)
        if source and isinstance(keeper, Project):
            raise InputError(
                "`source` goes with a server or with Pipeline objects. Here each path is a source."
            )
        return read_paths(folder, map(Path, paths))


def _name(pipeline: str | Pipeline) -> str:
    return pipeline.name if isinstance(pipeline, Pipeline) else pipeline
