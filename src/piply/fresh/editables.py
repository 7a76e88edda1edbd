"""Local code that an interpreter finds through `pip install -e`, without any import path to say so."""

import glob
import json
import os
from collections.abc import Iterator
from contextlib import suppress
from urllib.parse import unquote


def folders(prefix: str) -> Iterator[str]:
    """Where the editable packages of the environment at `prefix` may lie."""
    packages = f"{glob.escape(prefix)}/lib/python*/site-packages"
    for path in sorted(glob.glob(f"{packages}/*.pth")):
        with suppress(OSError, ValueError), open(path, encoding="utf-8") as file:
            yield from filter(os.path.isabs, file.read().splitlines())
    # setuptools may install an import hook instead of a path.
    for path in sorted(glob.glob(f"{packages}/*.dist-info/direct_url.json")):
        with suppress(OSError, ValueError, LookupError), open(path, "rb") as file:
            if (origin := json.load(file))["dir_info"]["editable"]:
                project = unquote(origin["url"].removeprefix("file://"))
                yield from (project, f"{project}/src")
