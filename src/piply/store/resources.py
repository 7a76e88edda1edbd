"""The recorded resources, by keys such as `pipeline/NAME`, and which files need no parsing."""

import json
from collections.abc import Iterable, Mapping
from functools import cached_property

from piply.manifest.resource import Kind, Resource
from piply.store.database import Database

PREFIXES: dict[Kind, str] = {
    "Workspace": "workspace",
    "PipelineTemplate": "template",
    "Pipeline": "pipeline",
    "PipelineDeployment": "pipeline",
}


def key_of(resource: Resource) -> str:
    return f"{PREFIXES[resource.kind]}/{resource.name}"


class Record:
    """A resource and its owner. The body is decoded only if someone looks inside."""

    def __init__(self, key: str, source: str, file: str, line: int, generation: int, body: str) -> None:
        self.key = key
        self.source = source
        self.file = file
        self.line = line
        self.generation = generation
        self.body = body

    @classmethod
    def of(cls, resource: Resource, source: str) -> "Record":
        body = [resource.kind, resource.labels, resource.annotations, resource.spec]
        text = json.dumps(body, separators=(",", ":"), check_circular=False)
        record = cls(key_of(resource), source, resource.file, resource.line, 0, text)
        record.resource = resource
        return record

    @property
    def name(self) -> str:
        return self.key.partition("/")[2]

    @cached_property
    def resource(self) -> Resource:
        kind, labels, annotations, spec = json.loads(self.body)
        return Resource(kind, self.name, labels, annotations, spec, self.file, self.line)

    def owned_by(self, source: str) -> "Record":
        if source == self.source:
            return self
        return Record(self.key, source, self.file, self.line, self.generation, self.body)


Records = dict[str, Record]


def file_of(db: Database, key: str) -> str | None:
    file: str | None = db.value("SELECT file FROM resources WHERE key = ?", [key])
    return file


def current(db: Database) -> Records:
    return {row[0]: Record(*row) for row in db.rows("SELECT * FROM resources ORDER BY key")}


def of_kind(db: Database, prefix: str) -> list[Record]:
    rows = db.rows("SELECT * FROM resources WHERE key > ?1 || '/' AND key < ?1 || '0' ORDER BY key", [prefix])
    return [Record(*row) for row in rows]


def find(db: Database, key: str) -> Record | None:
    row = db.row("SELECT * FROM resources WHERE key = ?", [key])
    return Record(*row) if row else None


def put(db: Database, records: Iterable[Record], generations: Mapping[str, int]) -> None:
    db.execute_many(
        "INSERT OR REPLACE INTO resources VALUES (?, ?, ?, ?, ?, ?)",
        ([each.key, each.source, each.file, each.line, generations[each.key], each.body] for each in records),
    )


def remove(db: Database, keys: Iterable[str]) -> None:
    db.execute_many("DELETE FROM resources WHERE key = ?", ([key] for key in keys))


def parsed_files(db: Database) -> dict[str, str]:
    return dict(db.rows("SELECT file, digest FROM parsed_files"))


def remember_files(db: Database, digests: Mapping[str, str]) -> None:
    db.execute_many("INSERT OR REPLACE INTO parsed_files VALUES (?, ?)", digests.items())


def forget_files(db: Database, files: Iterable[str]) -> None:
    db.execute_many("DELETE FROM parsed_files WHERE file = ?", ([file] for file in files))
