"""The steps of the revenue pipeline: ordinary functions, which import nothing from piply."""

import csv
import sqlite3
from contextlib import closing
from decimal import Decimal
from pathlib import Path

SCHEMA = """
CREATE TABLE IF NOT EXISTS entries (
    ledger TEXT, id TEXT, day TEXT, product TEXT, cents INTEGER,
    PRIMARY KEY (ledger, id)
)
"""


def extract(source, sign):
    """Read one ledger. What a function returns is its output, which later tasks can use."""
    with open(source, newline="", encoding="utf-8") as file:
        rows = [
            (row["id"], row["date"], row["product"], int(sign) * int(Decimal(row["amount"]) * 100))
            for row in csv.DictReader(file)
        ]
    print(f"read {len(rows)} rows from {source}")
    return rows


def load(database, ledger, context):
    """Replace one ledger in one transaction, so that running twice does no harm."""
    rows = context["extract"]  # the output of this ledger's own extract
    Path(database).parent.mkdir(parents=True, exist_ok=True)
    with closing(sqlite3.connect(database, timeout=30)) as db, db:
        db.execute(SCHEMA)
        db.execute("DELETE FROM entries WHERE ledger = ?", [ledger])
        db.executemany("INSERT INTO entries VALUES (?, ?, ?, ?, ?)", [(ledger, *row) for row in rows])
    print(f"loaded {len(rows)} {ledger}")
    return ledger


def report(database, target, heading, context):
    """Write net revenue by product as a Markdown table."""
    ledgers = list(context["mapped"]["load"].values())  # a fan-in sees the output of every instance
    query = f"""
        SELECT product, sum(cents) FROM entries
        WHERE ledger IN ({", ".join("?" * len(ledgers))})
        GROUP BY product ORDER BY sum(cents) DESC
    """
    with closing(sqlite3.connect(database)) as db:
        totals = db.execute(query, ledgers).fetchall()
    net = money(sum(cents for _, cents in totals))
    lines = [f"# {heading}", "", "| Product | Net |", "|---|---:|"]
    lines += [f"| {product} | {money(cents)} |" for product, cents in totals]
    lines += [f"| **Total** | **{net}** |", "", f"From {', '.join(ledgers)}."]
    Path(target).write_text("\n".join(lines) + "\n", encoding="utf-8")
    return {"net": net, "path": target}


def money(cents):
    return f"{Decimal(cents) / 100:,.2f}"
