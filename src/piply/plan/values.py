"""Resolves placeholders for one task, sensor or alert.

Authored variables are pasted first. Whatever is left is data, and goes into the text once, in the
way that its language keeps it data.
"""

from collections.abc import Callable, Mapping
from typing import Any

from piply.errors import InputError, did_you_mean
from piply.plan.substitution.outputs import read_output
from piply.plan.substitution.template import (
    HOLE,
    MAX_SIZE,
    Lookup,
    Placeholder,
    Template,
    as_text,
    is_plain,
    too_large,
)
from piply.plan.substitution.variables import MAX_TOTAL, PAST_TOTAL, Variables
from piply.supervisor.protocol import Output

_MAX_FILLED = 4 * MAX_TOTAL


class Scope:
    """The names that one task can use. Nothing is read until a template asks for it."""

    def __init__(
        self,
        authored: Mapping[str, str],
        data: Mapping[str, str | list[str]],
        outputs: Mapping[str, Output] = {},
        environment: Callable[[str], str | None] | None = None,
        secret: Callable[[str], str] | None = None,
    ) -> None:
        self._authored = authored
        self._data = data
        self._outputs = outputs
        self._environment = environment
        self._secret = secret
        self._variables = Variables(authored, data)
        self._room = _MAX_FILLED
        self.withheld: dict[str, str] = {}
        """Why `variables()` left each name out."""

    def text(self, template: str) -> str:
        return template if is_plain(template) else self._fill(self._paste(template))

    def words(self, template: str) -> list[str]:
        """One argument, or one for each item when the template is a list's placeholder alone."""
        value = self.tree(template)
        return value if isinstance(value, list) else [value]

    def tree(self, value: Any) -> Any:
        """A JSON value with every string resolved. A list's placeholder alone gives the list."""
        if isinstance(value, dict):
            return {key: self.tree(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.tree(item) for item in value]
        if not isinstance(value, str) or is_plain(value):
            return value
        template = self._paste(value)
        if template.text != HOLE:
            return self._fill(template)
        found = self._lookup()(template.holes[0])
        return list(found) if isinstance(found, tuple) else self._counted(as_text(found))

    def shell(self, template: str, shell: str = "sh") -> tuple[str, dict[str, str]]:
        """A script for `shell -c`, and the environment variables that carry its data."""
        if is_plain(template):
            return template, {}
        from piply.plan.substitution.shell import MAX_ARGUMENT

        script, variables = self._script(template, shell)
        if len(script.encode(errors="replace")) > MAX_ARGUMENT:
            raise InputError(
                "The command is longer than the system's limit of 128 KB. Move it into a script, "
                "or let a function read a long list from its context."
            )
        return script, variables

    def remote_shell(self, template: str) -> str:
        """A script for `sh` that sets its own data, to be sent on standard input."""
        from shlex import quote

        script, variables = self._script(template, "sh")
        return "".join(f"{name}={quote(value)}\n" for name, value in variables.items()) + script

    def url(self, template: str) -> str:
        if is_plain(template):
            return template
        from piply.plan.substitution import url

        pasted = self._paste(template)
        holes = tuple(map(self._classify, pasted.holes))
        return url.render(Template(pasted.text, holes), self._lookup())

    def body(self, template: str, media_type: str = "application/json") -> str:
        from piply.plan.substitution import body

        return body.render(self._paste(template), self._lookup(), media_type)

    def sql(self, template: str, dialect: str = "") -> list[tuple[list[str], list[Any]]]:
        """Each statement's literal pieces, and the values to bind between them."""
        from piply.plan.substitution import sql

        return sql.render(self._paste(template), self._lookup(), dialect)

    def variables(self) -> dict[str, str]:
        """Every variable for a task's context, but for those that hold a secret or do not resolve."""
        resolved = {}
        room = MAX_TOTAL
        for name, text in self._authored.items():
            if name in self._data:
                continue
            try:
                resolved[name] = text if is_plain(text) else self._storable(name, room)
                room -= len(resolved[name])
            except InputError as error:
                self.withheld[name] = str(error)
        for name, value in self._data.items():
            resolved[name] = value if isinstance(value, str) else " ".join(value)
        return resolved

    def outside(self, template: str) -> list[Placeholder]:
        """The secrets and environment variables that a template uses, also through variables."""
        holes = map(self._classify, self._paste(template).holes)
        return [hole for hole in holes if hole.kind in ("secret", "environment")]

    def defines(self, name: str) -> bool:
        return name in self._data or name in self._authored

    def has_output(self, task: str) -> bool:
        return task in self._outputs

    def value(self, hole: Placeholder) -> Any:
        """What one placeholder stands for: text, a tuple of words, or an output's JSON value."""
        kind, name = hole.kind, hole.name
        if kind == "secret":
            if self._secret is None:
                raise InputError(f"{hole.written} cannot be used here: secrets are read when a task starts.")
            return self._secret(name)
        if name in self._data:
            value = self._data[name]
            return value if isinstance(value, str) else tuple(value)
        if kind != "environment" and name in self._authored:
            return self._fill(self._variables.resolve(name))
        if kind != "name":
            return self._from_environment(name)
        if name.startswith("outputs."):
            return read_output(self._outputs, name.removeprefix("outputs."))
        raise InputError(
            f"Nothing defines {{{name}}}.{did_you_mean(name, [*self._authored, *self._data])} "
            f"Pass --param {name}=VALUE, set it in `variables`, or write {{!{name}}} for the text itself."
        )

    def _from_environment(self, name: str) -> str:
        value = self._environment(name) if self._environment else None
        if value is None:
            raise InputError(f"${{{name}}} is not set. Set {name} in `variables`, the environment or .env.")
        return value

    def _classify(self, hole: Placeholder) -> Placeholder:
        """Whether a `${NAME}` that is no authored variable is a run's data or the machine's setting."""
        if hole.kind in ("dollar", "environment"):
            return hole._replace(kind="name" if hole.name in self._data else "environment")
        return hole

    def _paste(self, template: str) -> Template:
        return _unescaped(self._variables.paste(template))

    def _script(self, template: str, shell: str) -> tuple[str, dict[str, str]]:
        from piply.plan.substitution.shell import render

        # Not unescaped: in a command, `${!name}` is bash's.
        return render(self._variables.paste(template), shell, self._lookup(), self._data.__contains__)

    def _fill(self, template: Template) -> str:
        template = _unescaped(template)
        return self._counted(template.fill(map(as_text, map(self._lookup(), template.holes))))

    def _counted(self, text: str) -> str:
        self._room -= len(text)
        if self._room < 0:
            raise InputError("The task's values together resolve to more than the limit of 128 MB.")
        return text

    def _storable(self, name: str, room: int) -> str:
        template = self._variables.resolve(name)
        if any(hole.kind == "secret" for hole in template.holes):
            raise InputError(f"Variable '{name}' holds a secret. Pass it to the task in `env` or `kwargs`.")
        if room < 0:
            raise InputError(PAST_TOTAL)
        return self._fill(template)

    def _lookup(self) -> Lookup:
        """Reads the holes of one template, each once, and stops when they add up to too much."""
        seen: dict[Placeholder, tuple[Any, int]] = {}
        room = MAX_SIZE

        def lookup(hole: Placeholder) -> Any:
            nonlocal room
            if hole not in seen:
                value = self.value(hole)
                seen[hole] = value, len(as_text(value).encode(errors="replace"))
            value, size = seen[hole]
            room -= size
            if room < 0:
                raise too_large(f"The text with {hole.written}")
            return value

        return lookup


def _unescaped(template: Template) -> Template:
    """`${!NAME}` writes `${NAME}`."""
    if all(hole.kind != "escape" for hole in template.holes):
        return template
    fillings = (
        hole.written.replace("!", "", 1) if hole.kind == "escape" else HOLE for hole in template.holes
    )
    return Template(template.fill(fillings), tuple(hole for hole in template.holes if hole.kind != "escape"))
