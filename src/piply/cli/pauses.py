"""`pause` and `resume`."""

import click

from piply.cli.output import data_option, note, plain, print_data
from piply.cli.target import Target, pipeline_argument, with_target
from piply.operations import pauses


@click.command()
@pipeline_argument
@click.option("--reason", metavar="TEXT", help="Shown wherever the pause is.")
@click.option("--for", "duration", metavar="DURATION", help="Resume by itself after 30m, 2h, 1d...")
@data_option
@with_target()
def pause(target: Target, name: str, reason: str | None, duration: str | None, output: str | None) -> None:
    """Stop a pipeline from starting by itself.

    Its slots are skipped for good. Sensor events and downstream triggers wait. Manual runs still start,
    and running runs finish.
    """
    target.apply_config(only_if_empty=True)
    state = target.call(pauses.pause, name, reason=reason, duration=duration)
    if not print_data(state, output):
        until = f" until {state['until'][:19]}Z" if state["until"] else ""
        click.echo(f"pipeline/{name} {'paused' if state['changed'] else 'is already paused'}{until}")


@click.command()
@pipeline_argument
@data_option
@with_target()
def resume(target: Target, name: str, output: str | None) -> None:
    """Lift the pause that `piply pause` set."""
    target.apply_config(only_if_empty=True)
    state = target.call(pauses.resume, name)
    if not print_data(state, output):
        click.echo(f"pipeline/{name} {'resumed' if state['changed'] else 'had no operator pause to lift'}")
    if state["held_by"]:
        word = "paused" if state["paused"] else "parked"
        note(f"It is still {word}: {plain(state['held_by'])}. Change that and apply it.")
