"""Which library serves a connection URL."""

from importlib.util import find_spec
from typing import NamedTuple

from piply.tasks.launch import require


class Driver(NamedTuple):
    scheme: str
    """As SQLAlchemy spells it."""
    module: str
    package: str


_PSYCOPG = Driver("postgresql+psycopg", "psycopg", "psycopg[binary]")
_PSYCOPG2 = Driver("postgresql+psycopg2", "psycopg2", "psycopg2-binary")
_PYMYSQL = Driver("mysql+pymysql", "pymysql", "pymysql")
_MARIADB = Driver("mariadb+pymysql", "pymysql", "pymysql")
_PYODBC = Driver("mssql+pyodbc", "pyodbc", "pyodbc")
_CHOICES = {
    "postgres": [_PSYCOPG, _PSYCOPG2],
    "postgresql": [_PSYCOPG, _PSYCOPG2],
    "mysql": [_PYMYSQL, Driver("mysql+mysqldb", "MySQLdb", "mysqlclient")],
    "mariadb": [_MARIADB],
    "mssql": [_PYODBC],
    "sqlserver": [_PYODBC],
    "duckdb": [Driver("duckdb", "duckdb_engine", "duckdb-engine")],
    **{driver.scheme: [driver] for driver in (_PSYCOPG, _PSYCOPG2, _PYMYSQL, _MARIADB, _PYODBC)},
}


def is_sqlite(url: str) -> bool:
    """A plain path is an SQLite file too."""
    return "://" not in url or url.partition("://")[0] in ("sqlite", "sqlite3", "sqlite+pysqlite")


def for_sqlalchemy(url: str) -> tuple[str, tuple[str, ...]]:
    """The URL with an installed driver named in it, and the modules that connecting will import."""
    scheme, _, rest = url.partition("://")
    if scheme not in _CHOICES:
        require("This connection", {"sqlalchemy": "sqlalchemy"})
        return url, ("sqlalchemy",)
    choices = _CHOICES[scheme]
    driver = next((choice for choice in choices if find_spec(choice.module)), choices[0])
    require(f"A {scheme} connection", {"sqlalchemy": "sqlalchemy", driver.module: driver.package})
    dialect, bundled, _ = driver.scheme.partition("+")
    dialects = [f"sqlalchemy.dialects.{dialect.replace('mariadb', 'mysql')}"] if bundled else []
    return f"{driver.scheme}://{rest}", ("sqlalchemy", driver.module, *dialects)
