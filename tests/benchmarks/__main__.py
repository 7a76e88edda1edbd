"""The benchmark's command line."""

import os
import platform
import signal
import sys
import time

import click

from tests.benchmarks import rows, table
from tests.benchmarks.bench import Bench

ROWS = rows.discover()


@click.command(epilog=f"Rows: {', '.join(ROWS)}. `scale` stands for each scale-* row.")
@click.argument("names", nargs=-1, metavar="[ROW]...")
@click.option("--repeat", type=click.IntRange(1), default=3, show_default=True, help="Samples for a median.")
@click.option("--peers/--no-peers", default=True, help="Without peers only piply is timed, for tuning.")
def main(names, repeat, peers):
    """Time piply beside its peers. Exits 1 if a target is missed or could not be measured.

    A slow peer, and the scale-* and memory rows, give fewer samples than --repeat; the table says so.
    """
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # unwinds, which stops the servers
    chosen = [row for name in names for row in _matching(name)] or list(ROWS)
    machine = f"{os.cpu_count()} cores, {platform.machine()}, load {os.getloadavg()[0]:.1f} at the start"
    bench, lines = Bench(repeat, peers), []
    for name in chosen:
        click.echo(f"{name} ...", err=True, nl=False)
        started = time.monotonic()
        lines.extend(ROWS[name](bench))
        click.echo(f" {time.monotonic() - started:.0f} s", err=True)
    click.echo(f"Python {platform.python_version()}, {machine}; medians of {repeat}, or of n where shown\n")
    click.echo(table.render(lines, repeat))
    sys.exit(any(line.verdict in ("MISSED", "FAILED") for line in lines))


def _matching(name):
    if found := [row for row in ROWS if name in (row, row.partition("-")[0])]:
        return found
    raise click.BadParameter(f"there is no row '{name}'. Choose from: {', '.join(ROWS)}.")


main(prog_name="python -m tests.benchmarks")
