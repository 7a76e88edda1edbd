"""The `sql` type: statements in one transaction."""

from pathlib import Path

from piply.errors import InputError
from piply.manifest.text import decode, line_at, lookalike
from piply.plan.substitution import lookalikes
from piply.supervisor.protocol import Call
from piply.tasks.drivers import for_sqlalchemy, is_sqlite
from piply.tasks.launch import Launch


def action(launch: Launch) -> Call:
    task, scope = launch.task, launch.scope
    url = scope.connection(task["connection"])
    dialect = url.partition(":")[0].partition("+")[0]
    query = task["query"] if "query" in task else read(file := launch.file(), str(file))
    statements = scope.sql(query, dialect)
    preload = () if is_sqlite(url) else for_sqlalchemy(url)[1]
    return launch.client_call("statements", preload, url=url, base=launch.cwd, statements=statements)


def read(path: Path, shown: str) -> str:
    """The text of a `.sql` file, which messages call `shown`."""
    text = decode(path.read_bytes(), shown)
    if odd := lookalikes.in_sql(text):
        raise InputError(f"{shown}:{line_at(text, odd.start())}: {lookalike(odd[0])}.")
    return text
