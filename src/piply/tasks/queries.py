"""The parameters that only a pipeline's `.sql` files name. The files are read as they are now."""

from collections.abc import Callable, Iterator
from pathlib import Path

from piply.errors import InputError
from piply.plan import parameters
from piply.plan.definition import Definition, fill, recorded
from piply.store.folder import StateFolder


def texts(definition: Definition, locate: Callable[[str], str | Path]) -> Iterator[tuple[str, str | None]]:
    """Each task that runs a `.sql` file, and the file's text if it can be read."""
    for name, task in definition["tasks"].items():
        if task["type"] == "sql" and "path" in task:
            from piply.tasks.sql import read

            path = Path(locate(recorded(task["folder"], fill(task["path"], definition, {}))))
            try:
                yield name, read(path, str(path))
            except (OSError, InputError):
                yield name, None  # The task says why, when it starts.


def required(folder: StateFolder, definition: Definition, commit: str | None) -> list[str]:
    inlined = {
        name: definition["tasks"][name] | {"query": text}
        for name, text in texts(definition, lambda path: folder.locate(path, commit))
        if text and "{" in text
    }
    return sorted(parameters.required(definition | {"tasks": inlined})) if inlined else []
