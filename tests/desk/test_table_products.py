"""Tables as products."""

import sqlite3
from contextlib import closing

import psycopg
import pytest

from piply.errors import InputError
from tests.driver import manifest, shell


def test_tables(piply, ran, stale):
    query = "DROP TABLE IF EXISTS t; CREATE TABLE t AS SELECT {tenant} AS who"
    make = {"type": "sql", "connection": "sqlite:///data.db", "query": query, "products": [{"table": "t"}]}
    piply.apply(
        manifest("p", tasks={"make": make, "dump": shell("touch {tenant}", "make", products=["{tenant}"])})
    )
    assert [ran("--tenant", "a"), ran("--tenant", "a")] == [{"make", "dump"}, set()]
    assert ran("--tenant", "b") == {"make", "dump"}
    assert stale(tenant_id="a").keys() == {"make", "dump"}
    with pytest.raises(InputError, match="has rewritten its product"):
        stale(tenant_id="a", select=["dump"])
    blocked = piply.root / "b"
    blocked.unlink()
    blocked.symlink_to("nowhere/b")
    piply.run("p", "--tenant", "b", "--force", exit=1)
    assert "a table is no longer as make made it" in stale(tenant_id="b", select=["dump"])["dump"]
    blocked.unlink()

    def after(statement):
        with closing(sqlite3.connect(piply.root / "data.db", isolation_level=None)) as database:
            database.execute(statement)
        return stale(tenant_id="b").get("make")

    assert after("CREATE TABLE other AS SELECT zeroblob(2000000)") is None
    assert ran("--tenant", "b") == {"dump"}  # a large file's rows are remembered from now on
    assert after("UPDATE t SET who = CAST(x'ff' AS TEXT)") == "the table t was changed after it was made"
    assert after("UPDATE t SET who = 'b'") is None
    assert "does not exist" in after("DROP TABLE t")

    homeless = manifest("p", tasks={"a": shell("true", products=[{"table": "t"}])})
    assert "needs a `connection`" in piply("validate", "-f", "-", input=homeless, exit=1).stderr


def test_a_postgresql_table_that_is_changed_in_place_is_stale(piply, ran, stale, postgres):
    query = (
        "DROP TABLE IF EXISTS made; CREATE TABLE made AS SELECT generate_series(1, 3) piply, '1'::json doc"
    )
    make = {"type": "sql", "connection": postgres.url, "query": query, "products": [{"table": "public.made"}]}
    piply.apply(manifest("p", tasks={"make": make}))
    assert ran() == {"make"}
    postgres.query("UPDATE made SET piply = 4 - piply")
    assert stale() == {}
    postgres.query("UPDATE made SET doc = '2' WHERE piply = 2")
    assert stale() == {"make": "the table public.made was changed after it was made"}


def test_a_server_that_cannot_hash_rows_has_them_fetched(piply, ran, stale, postgres):
    postgres.query("CREATE DATABASE limited")
    postgres.query("CREATE ROLE modest LOGIN PASSWORD 'plain-words'")
    owner = postgres.url.removesuffix("postgres") + "limited"
    with psycopg.connect(owner, autocommit=True) as database:
        database.execute("REVOKE EXECUTE ON FUNCTION hashtextextended FROM PUBLIC")
        database.execute("CREATE TABLE t AS SELECT generate_series(1, 120000) x; GRANT SELECT ON t TO modest")
        product = {
            "table": "t",
            "connection": owner.replace(f"piply:{postgres.password}", "modest:plain-words"),
        }
        piply.apply(manifest("p", tasks={"a": shell("true", products=[product])}))
        assert ran() == {"a"}
        database.execute("UPDATE t SET x = 120001 - x")
        assert stale() == {}
        database.execute("UPDATE t SET x = 1 WHERE x = 2")
        assert "was changed" in stale()["a"]
