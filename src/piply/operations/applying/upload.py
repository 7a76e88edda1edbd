"""Local manifests as the body of one request."""

from bisect import bisect_right
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import accumulate

from piply.errors import ManifestError, Problem
from piply.manifest import files
from piply.manifest.writer import as_yaml
from piply.operations.applying import exported
from piply.operations.applying.snapshot import STREAM, Snapshot


@contextmanager
def uploaded(snapshot: Snapshot) -> Iterator[bytes]:
    """Give the body. Mistakes that the server finds in it are told by their local file and line."""
    documents = list(snapshot.documents.values())
    is_verbatim = len(documents) == 1 and not any(files.includes(documents[0]))
    parsed = [] if is_verbatim else [snapshot.parse(document.file) for document in documents]
    if problems := [problem for _, found in parsed for problem in found]:
        raise ManifestError(problems)
    resources = [resource for found, _ in parsed for resource in found]
    texts = [as_yaml(exported.manifest(resource)).encode() for resource in resources]
    starts = [0, *accumulate(text.count(b"\n") for text in texts)]

    def local(problem: Problem) -> Problem:
        if problem.file != STREAM or problem.line is None:
            return problem
        if is_verbatim:
            return problem._replace(file=documents[0].file)
        index = bisect_right(starts, problem.line - 1) - 1
        if index >= len(resources):
            return problem
        return problem._replace(file=resources[index].file, line=resources[index].line)

    try:
        yield documents[0].content if is_verbatim else b"".join(texts)
    except ManifestError as error:
        raise ManifestError(map(local, error.problems)) from None
