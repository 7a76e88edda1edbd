"""What a controller does about its sources before anything runs."""

from collections.abc import Sequence

from piply.controller.folder_source import FolderSource
from piply.controller.git_source import GitSource
from piply.operations.project import Project
from piply.store import syncs

Source = FolderSource | GitSource


def take_up(project: Project, sources: Sequence[Source]) -> None:
    """Replace an earlier controller's sources. Only a folder is waited for: a remote may never answer."""
    with project.db.transaction():
        syncs.keep_only(project.db, [source.report.source for source in sources])
    for source in sources:
        if isinstance(source, FolderSource):
            source.catch_up()
