"""Gathers all that decides what an attempt would make: its settings, its code and its inputs."""

import json
import os
import re
import shutil
import sys
from collections.abc import Iterator
from functools import cached_property, lru_cache
from typing import Any

from piply.errors import InputError
from piply.fresh import editables, files
from piply.fresh.basis import Basis
from piply.fresh.code import Code, Entry, looks_like_code, survey
from piply.fresh.files import Digests
from piply.fresh.plain import plain_sql
from piply.fresh.products import File, Product
from piply.fresh.python import WHOLE
from piply.fresh.recipe import TRIGGER
from piply.fresh.work import Work
from piply.manifest.resource import Spec
from piply.plan.substitution.template import Placeholder, as_text, parse
from piply.tasks.attempt import Attempt
from piply.tasks.globs import patterns
from piply.tasks.host import Host, HostScope
from piply.tasks.launch import existing_file
from piply.tasks.prepare import WITHOUT_CONTEXT, scope_of, working_folder

# These decide whether, when and where a task runs, and never what it makes.
_INCIDENTAL = frozenset({
    "title", "description", "tags", "depends_on", "entities", "enabled", "pool", "priority", "retry",
    "timeout", "kill_grace_period", "on_upstream_failure", "run_if", "allow_failure", "artifacts", "group",
    "queue", "preload", "dotenv", "env_file",
})  # fmt: skip
_NEW_IN_EACH_RUN = frozenset({"run_id", "task_run_id", "ts", "ts_nodash", "artifacts_dir"})
_SHELL_STATE = frozenset({"_", "PWD", "OLDPWD", "SHLVL"})
_SHELL_VARIABLE = re.compile(r"\$(\w+)")
_PATHS_ARE_RECORDED = (
    "piply records the paths that decide whether a task is up to date. "
    "Use a variable, or a link with a plain name."
)


class Ingredients:
    def __init__(self, attempt: Attempt, host: Host, scope: HostScope) -> None:
        self._attempt, self._task, self._host, self._scope = attempt, attempt.task, host, scope

    def work(self, digests: Digests) -> Work:
        self._refuse_secret_paths()
        inputs, doubt = self._inputs()
        work = Work(
            self.products(digests),
            self._settings(),
            self.code.sources,
            inputs,
            self._scope.base,
            self.maker(digests),
            Basis(*self._attempt.basis),
            self.code.doubt or doubt or self._shared_table(),
        )
        self._refuse_secret_sources()
        for name, inner in self._ephemerals() if work.products else ():
            work = work.including(name, inner.work(digests))
            self._scope.hidden.update(inner._scope.hidden)
        return work

    def products(self, digests: Digests) -> list[Product]:
        return [self._product(written, digests) for written in self._task.get("products", ())]

    def maker(self, digests: Digests) -> str:
        names = "pipeline_id", "runtime_task_id", "tenant_id", "params", "sensor"
        return digests.of_value(json.dumps([*map(self._attempt.context.get, names)], sort_keys=True))

    @cached_property
    def code(self) -> Code:
        task, scope = self._task, self._scope
        cwd = working_folder(task, scope)
        beside = [os.path.dirname(self._file(task["path"]))] if "function" in task and "path" in task else []
        listed = filter(None, self._environment.get("PYTHONPATH", "").split(":"))
        folders = [*beside, cwd, scope.base, *(os.path.join(cwd, folder) for folder in listed)]
        python = self._filled(task["python"]) if isinstance(task.get("python"), str) else None
        folders += _editable_folders(self._attempt.run_id, scope.base, python, self._environment["PATH"])
        return survey(list(self._entries()), folders, self._made())

    def _refuse_secret_paths(self) -> None:
        """Stamps and runs record these paths, to look at the files again."""
        for key in ("products", "inputs", "path", "cwd"):
            written = self._task.get(key, [])
            for template in written if isinstance(written, list) else [written]:
                if isinstance(template, str) and (secrets := self._scope.secrets_in(template)):
                    raise InputError(f"`{key}` cannot use the secret {min(secrets)}: {_PATHS_ARE_RECORDED}")

    def _refuse_secret_sources(self) -> None:
        """A script's path may spell a short secret by chance. Then it is found without the secret too."""
        suspects = {path for path in self.code.sources if self._scope.mask(path) != path}
        if suspects and (
            found := suspects - _Blind(self._attempt, self._host, self._scope).code.sources.keys()
        ):
            raise InputError(f"the path of {min(found)} cannot use the secret in it: {_PATHS_ARE_RECORDED}")

    def _made(self) -> list[str]:
        """The products that could be taken for its code."""
        written = (self._filled(each) for each in self._task.get("products", ()) if isinstance(each, str))
        return [File(each, self._scope.base).path for each in written if looks_like_code(each)]

    @cached_property
    def _environment(self) -> dict[str, str]:
        environment = self._scope.process_environment()
        own = {name: self._filled(text) for name, text in self._task.get("env", {}).items()}
        ids = {"PIPLY_RUN_ID": self._attempt.run_id, "PIPLY_TASK_ID": str(self._attempt.data["task_id"])}
        return environment | own | ids

    def _ephemerals(self) -> Iterator[tuple[str, "Ingredients"]]:
        inner = {str(each.data["task_id"]): each for each in self._attempt.inner}
        for name in sorted(self._attempt.ephemerals):
            yield name, Ingredients(inner[name], self._host, scope_of(inner[name], self._host))

    def _settings(self) -> dict[str, object]:
        settings = {**self._definition(), **self._variables()}
        settings["the tenant"] = self._attempt.context["tenant_id"]
        if self._reads("params") or _is_handed_its_context(self._task):
            settings |= {f"the parameter {name}": value for name, value in self._parameters().items()}
        if self.code.context:
            settings |= self._context()
        if self._is_prompted_by_trigger(settings):
            settings[TRIGGER] = self._attempt.run_id
        return settings

    def _entries(self) -> Iterator[Entry]:
        task, scope = self._task, self._scope
        function = scope.text(task["function"]) if task["type"] == "python" and "function" in task else None
        if function and "module" in task:
            yield Entry("module", scope.text(task["module"]), function)
        elif "path" in task and task["type"] in ("python", "cli", "sql", "notebook"):
            yield Entry("file", self._file(task["path"]), function)
        if task["type"] in ("python", "cli") and not function:
            text = self._filled(task.get("command") or " ".join(task.get("args", ())))
            expanded = _SHELL_VARIABLE.sub(lambda found: self._environment.get(found[1], ""), text)
            yield from (Entry("command", text), Entry("command", expanded))
        if function:
            arguments = map(self._filled, _strings([task.get("args"), task.get("kwargs")]))
            yield from (Entry("command", f"'{each}'") for each in arguments if looks_like_code(each))
        for key in ("serializer", "unserializer"):
            if key in task:
                from piply.tasks.python import function_named

                name, module, file, _ = function_named(task[key], scope, [])
                yield Entry("file" if file else "module", os.path.normpath(file) if file else module, name)

    def _file(self, template: str) -> str:
        return os.path.normpath(existing_file(self._scope, template))

    def _product(self, written: str | dict[str, str], digests: Digests) -> Product:
        task, scope = self._task, self._scope
        if isinstance(written, str):
            return File(scope.text(written), scope.base)
        from piply.tasks.tables import Table

        name = scope.text(written["table"])
        connection = written.get("connection") or task["connection"]
        base = working_folder(task, scope) if task["type"] == "sql" else scope.base
        return Table(name, scope.connection(connection), base, digests)

    def _inputs(self) -> tuple[set[str], str | None]:
        """The files, and a doubt if a glob finds none: it may be misspelt."""
        templates = list(self._task.get("inputs", ()))
        python = self._task.get("python")
        if isinstance(python, dict) and isinstance(python.get("requirements"), str):
            templates.append(python["requirements"])
        base = self._scope.base
        found = {
            each: files.matching([each], base) for each in patterns(self._attempt, self._host, templates)
        }
        doubts = (f"its input {pattern} matches no file" for pattern in found if not found[pattern])
        return set().union(*found.values()), next(map(self._scope.mask, doubts), None)

    def _shared_table(self) -> str | None:
        """Each worker has stamps of its own, and a large table's size would not betray another's writing."""
        products = self._task.get("products", ())
        is_shared = "queue" in self._task and any(isinstance(each, dict) for each in products)
        return "another worker may have written to its table" if is_shared else None

    def _parameters(self) -> dict[str, str]:
        given = self._attempt.context["params"]
        return {name: json.dumps(given[name], sort_keys=True) for name in given}

    def _definition(self) -> dict[str, object]:
        """Its keys as they were written, and the value of each placeholder in them or in its SQL."""
        keys = {key: value for key, value in self._task.items() if key not in _INCIDENTAL}
        texts = list(_strings(keys))
        if keys["type"] == "sql":
            texts += (source.text.decode(errors="replace") for source in self.code.sources.values())
            keys |= {
                "query": plain_sql(keys.get("query", "")),
                "connection": self._scope.connection(keys["connection"]),
            }
        holes = {hole for text in texts if "{" in text for hole in parse(text).holes}
        return {
            **{f"`{key}`": json.dumps(value, sort_keys=True) for key, value in keys.items()},
            **{hole.written: self._value(hole) for hole in sorted(holes)},
        }

    def _variables(self) -> dict[str, object]:
        """The environment variables that a file declares, or that its code names."""
        names = (self._environment.keys() & self.code.words.union(*self._scope.env_files)) - _SHELL_STATE
        return {f"the variable {name}": self._environment[name] for name in sorted(names)}

    def _context(self) -> dict[str, object]:
        attempt = self._attempt
        unused = _NEW_IN_EACH_RUN - self.code.words
        visible = {**self._scope.variables(), **attempt.context}
        # A variable that is made of a run's own values is new in each run too.
        passing = [str(attempt.data[name]) for name in unused & attempt.data.keys()]

        def is_passing(name: str, value: Any) -> bool:
            return name in attempt.authored and any(each in str(value) for each in passing)

        settings: dict[str, object] = {
            f"{name} in its context": json.dumps(value, sort_keys=True)
            for name, value in visible.items()
            if name not in ("params", "tenant_id")
            and self._reads(name)
            and (name in self.code.words or not (name in unused or is_passing(name, value)))
        }
        if attempt.upstream is not None:
            settings[TRIGGER] = attempt.run_id
        return settings

    def _reads(self, key: str) -> bool:
        return key in self.code.context or self.code.context >= WHOLE

    def _is_prompted_by_trigger(self, settings: dict[str, object]) -> bool:
        """A sensor or a parent run says that something has changed, and only `inputs` can say otherwise."""
        context, data = self._attempt.context, self._attempt.data
        if "sensor" not in context and "parent" not in context:
            return False
        is_about_files = "sensor" not in context or "sensor_files" in data
        if not (Basis(*self._attempt.basis).needs or ("inputs" in self._task and is_about_files)):
            return True
        # A file that is dropped again keeps its name.
        values = repr(settings)
        return any(repr(os.path.basename(file))[1:-1] in values for file in data.get("sensor_files", ()))

    def _value(self, hole: Placeholder, inside: tuple[str, ...] = ()) -> Any:
        try:
            return None if hole.kind == "escape" else self._scope.value(hole)
        except InputError:  # it is the shell's, or the task will fail with the reason
            # A variable that holds such a name still counts, with all the rest of its text.
            text = None if hole.name in inside else self._attempt.authored.get(hole.name)
            return text and self._filled(text, (*inside, hole.name))

    def _filled(self, text: str, inside: tuple[str, ...] = ()) -> str:
        template = parse(text)
        values = ((hole, self._value(hole, inside)) for hole in template.holes)
        return template.fill(hole.written if value is None else as_text(value) for hole, value in values)


class _Blind(Ingredients):
    """Leaves secrets as they are written."""

    def _value(self, hole: Placeholder, inside: tuple[str, ...] = ()) -> Any:
        if (value := super()._value(hole, inside)) is None or self._scope.mask(str(value)) == str(value):
            return value
        text = None if hole.name in inside else self._attempt.authored.get(hole.name)
        if text:
            return self._filled(text, (*inside, hole.name))
        return value if hole.kind == "name" else None


@lru_cache(maxsize=64)
def _editable_folders(_run_id: str, base: str, python: str | None, search_path: str) -> list[str]:
    """Of each environment that a task may use. They are looked up once in each run."""
    programs = [sys.executable, f"{base}/.venv/bin/python", shutil.which("python", path=search_path)]
    if python:
        named = os.path.join(base, os.path.expanduser(python))
        programs += [named, f"{named}/bin/python", shutil.which(python, path=search_path)]
    prefixes = dict.fromkeys(os.path.dirname(os.path.dirname(each)) for each in programs if each)
    return [f"{base}/src", *(folder for prefix in prefixes for folder in editables.folders(prefix))]


def _is_handed_its_context(task: Spec) -> bool:
    """A process gets it in its environment, where a program that piply cannot read may look."""
    return "function" not in task and task["type"] not in WITHOUT_CONTEXT


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _strings(item)
