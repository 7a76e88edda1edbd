"""The globs that a task's `artifacts` and `inputs` stand for."""

import glob
from collections.abc import Sequence

from piply.tasks.attempt import Attempt
from piply.tasks.host import Host
from piply.tasks.prepare import scope_of


def patterns(attempt: Attempt, host: Host, templates: Sequence[str]) -> list[str]:
    """A `*` or `[` in a parameter or a folder's name is not a wildcard."""
    if not any("{" in template for template in templates):
        return list(templates)
    data = {
        "project_root": str(host.folder.project),
        "artifacts_dir": host.artifacts(str(attempt.data["run_id"])),
        **attempt.data,
    }
    literal: dict[str, str | list[str]] = {
        name: glob.escape(value) if isinstance(value, str) else [*map(glob.escape, value)]
        for name, value in data.items()
    }
    scope = scope_of(attempt._replace(data=literal), host)
    return [pattern for template in templates for pattern in scope.words(template)]
