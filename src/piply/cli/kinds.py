"""`KIND`, `KIND NAME` and `KIND/NAME`, as kubectl reads them."""

from collections.abc import Collection

import click

from piply.errors import did_you_mean

_LONG_NAMES = {"pipelinetemplate": "template", "pipelinedeployment": "deployment", "deploy": "deployment"}


def kind_and_name(first: str, second: str | None, kinds: Collection[str]) -> tuple[str, str | None]:
    word, slash, name = first.partition("/")
    if slash and (second or not name):
        raise click.UsageError("Write KIND/NAME or KIND NAME.")
    singular = word.lower().removesuffix("s")
    kind = _LONG_NAMES.get(singular, singular)
    if kind not in kinds:
        hint = did_you_mean(word, kinds) or f" For a pipeline of that name, write pipeline/{word}."
        raise click.UsageError(f"'{word}' is not one of the kinds: {', '.join(kinds)}.{hint}")
    return kind, name or second
