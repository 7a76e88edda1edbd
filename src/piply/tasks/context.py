"""A task's `context`, joined from the JSON that its ancestors already wrote."""

import json
from collections.abc import Mapping
from json.encoder import encode_basestring_ascii as quoted

from piply.supervisor.protocol import Context, Output
from piply.tasks.attempt import Attempt
from piply.tasks.host import HostScope


def build_context(attempt: Attempt, scope: HostScope) -> Context:
    variables = scope.variables()
    withheld = {name: why for name, why in scope.withheld.items() if name not in attempt.outputs}
    if "function" not in attempt.task and scope.hidden:
        variables = {
            name: text for name, text in variables.items() if not _is_private(name, text, attempt, scope)
        }
    members = _Members({tuple(path) for path, _ in attempt.live})
    groups = []
    if attempt.mapped:
        tasks = [
            f"{quoted(task)}:{members.object(outputs, 'mapped', task)}"
            for task, outputs in attempt.mapped.items()
            if members.has_all(outputs, "mapped", task)
        ]
        groups.append(("mapped", "{" + ",".join(tasks) + "}"))
    if attempt.upstream is not None:
        groups.append(("upstream", members.object(attempt.upstream, "upstream")))
    fragments = members.of(attempt.outputs)
    # A group that lacks one member would pass for whole, so a cut output withholds all of it.
    whole = [(name, text) for name, text in groups if name not in members.withheld]
    fragments += [f'"{name}":{text}' for name, text in whole if name not in attempt.outputs]

    plain = {**variables, "variables": variables, **attempt.context}
    taken = dict(groups)
    plain = {
        name: value for name, value in plain.items() if name not in attempt.outputs and name not in taken
    }
    if plain:
        fragments.append(json.dumps(plain)[1:-1])
    pickled = [(path, output) for path, output in members.pickled if path[0] not in members.withheld]
    return Context("{" + ",".join(fragments) + "}", pickled, withheld | members.withheld)


def _is_private(name: str, text: str, attempt: Attempt, scope: HostScope) -> bool:
    """A process may get its context in a file, where no password from the environment may go."""
    return text != attempt.authored.get(name, text) and name not in attempt.data and scope.mask(text) != text


class _Members:
    """Writes outputs as members of JSON objects, and notes those that JSON cannot carry."""

    def __init__(self, live: set[tuple[str, ...]]) -> None:
        self._live = live
        self.pickled: list[tuple[tuple[str, ...], Output]] = []
        self.withheld: dict[str, str] = {}

    def has_all(self, outputs: Mapping[str, Output], *parent: str) -> bool:
        """Whether each is stored, or will come from memory."""
        if all(output.is_stored or (*parent, name) in self._live for name, output in outputs.items()):
            return True
        self.withheld[parent[-1]] = _never_stored(parent[-1])
        return False

    def object(self, outputs: Mapping[str, Output], *parent: str) -> str:
        return "{" + ",".join(self.of(outputs, *parent)) + "}"

    def of(self, outputs: Mapping[str, Output], *parent: str) -> list[str]:
        members = []
        for name, output in outputs.items():
            if output.cut:
                path = (*parent, name)
                self.withheld[path[0]] = (
                    f"the output of {'.'.join(path)} was too large and was cut. Pass it in a file instead."
                )
                continue
            if output.json is not None:
                members.append(f"{quoted(name)}:{output.json}")
            if output.pickle is not None or output.file is not None:
                self.pickled.append(((*parent, name), output))
            elif output.json is None and (*parent, name) not in self._live:
                self.withheld[name] = _never_stored(name)
        return members


def _never_stored(name: str) -> str:
    return f"the value of {name} was only in memory. It reaches the tasks that name it in `depends_on`."
