"""How a worker learns of a run's artifacts: from a file that gains a line for each new version of one.

An order gives only that file's length, and a worker reads on from where it was. So orders stay small.
"""

import json
import os
from collections.abc import Collection
from contextlib import suppress

from piply.runner.remote import files
from piply.runner.remote.changes import Changes
from piply.store.folder import StateFolder
from piply.tasks.attempt import Attempt


class Listings:
    def __init__(self, folder: StateFolder) -> None:
        self._folder = folder
        self._changes = Changes()
        self._listings: dict[str, _Listing] = {}  # by run

    def lengths(self, attempt: Attempt) -> dict[str, int]:
        """Of the listings that an attempt needs, brought up to date."""
        listings = map(self._updated, files.runs_of(attempt) if _may_expect_artifacts(attempt) else ())
        return {listing.path: listing.length for listing in listings if listing.length}

    def keep_only(self, run_ids: Collection[str]) -> None:
        for run_id in self._listings.keys() - run_ids:
            self._changes.forget(str(self._folder.artifacts(run_id)))
            with suppress(OSError):
                os.unlink(self._folder.path / self._listings.pop(run_id).path)

    def _updated(self, run_id: str) -> "_Listing":
        listing = self._listings[run_id] = self._listings.get(run_id) or _Listing(run_id)
        found = files.versions(self._folder, files.changed_artifacts(self._folder, self._changes, run_id))
        listing.unwritten |= {path: each for path, each in found.items() if listing.written.get(path) != each}
        if listing.unwritten:
            with open(
                os.open(self._folder.path / listing.path, os.O_WRONLY | os.O_CREAT, 0o666), "wb"
            ) as file:
                file.seek(listing.length)
                length = file.write(f"{json.dumps(listing.unwritten)}\n".encode())
            listing.length += length
            listing.written |= listing.unwritten
            listing.unwritten = {}
        return listing


class _Listing:
    def __init__(self, run_id: str) -> None:
        self.path = f"runs/{run_id}/{os.urandom(8).hex()}.listing"  # an earlier owner's may still be read
        self.length = 0
        self.written: dict[str, list[int]] = {}
        self.unwritten: dict[str, list[int]] = {}


def _may_expect_artifacts(attempt: Attempt) -> bool:
    is_again = not attempt.key.endswith(".1") or len(files.runs_of(attempt)) > 1
    follows = bool(attempt.task.get("depends_on")) or attempt.offered is not None
    return is_again or follows or "artifacts_dir" in json.dumps([attempt.task, attempt.authored])
