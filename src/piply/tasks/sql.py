"""The `sql` type: statements in one transaction."""

from piply.errors import InputError
from piply.supervisor.protocol import Call
from piply.tasks.drivers import for_sqlalchemy, is_sqlite
from piply.tasks.launch import Launch


def action(launch: Launch) -> Call:
    task, scope = launch.task, launch.scope
    url = scope.connection(task["connection"])
    dialect = url.partition(":")[0].partition("+")[0]
    statements = scope.sql(task["query"] if "query" in task else _read(launch), dialect)
    preload = () if is_sqlite(url) else for_sqlalchemy(url)[1]
    return launch.client_call("statements", preload, url=url, base=launch.cwd, statements=statements)


def _read(launch: Launch) -> str:
    try:
        return launch.file().read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{launch.file()} is not UTF-8 text. Save it as UTF-8.") from None
