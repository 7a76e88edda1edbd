"""Where things are in the state folder."""

import os
from contextlib import suppress
from pathlib import Path

from piply.errors import StateError
from piply.manifest.resource import GIT_ROOT

FOLDER_NAME = ".piply"
_IGNORE_ALL = b"*\n"


class StateFolder:
    def __init__(self, path: Path) -> None:
        self.path = Path(os.path.abspath(path))
        self.project = self.path.parent
        self.database = self.path / "state.db"
        self.runs = self.path / "runs"
        self.checkouts = self.path / "checkouts"
        self.leftovers = self.path / "leftovers"

    def exists(self) -> bool:
        return self.database.exists()

    def create(self) -> None:
        try:
            self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
            if foreign := self._foreign_entry():
                raise StateError(
                    f"{self.path} is in use for something else (it holds {foreign}). "
                    f"Give the state a folder of its own, such as {self.path / FOLDER_NAME}."
                )
            self.path.chmod(0o700)
            (self.path / ".gitignore").write_bytes(_IGNORE_ALL)
        except OSError as error:
            raise StateError(f"cannot create the state folder {self.path}: {error.strerror}") from error

    def _foreign_entry(self) -> str | None:
        """A state folder is made private and hidden from git, and piply deletes folders in it."""
        if self.path.name.startswith(FOLDER_NAME):
            return None
        # Listed first: a piply that is creating it too writes .gitignore before any folder.
        folders = {entry.name for entry in os.scandir(self.path) if entry.is_dir()} - {"lost+found"}
        with suppress(FileNotFoundError):
            return None if _IGNORE_ALL.startswith((self.path / ".gitignore").read_bytes()) else ".gitignore"
        return None if self.exists() else min(folders, default=None)

    def ensure_same(self, path: Path, opened: os.stat_result) -> None:
        """Refuse to go on with one of the state's files once its name means another, or none."""
        with suppress(FileNotFoundError):
            if os.path.samestat(os.stat(path), opened):
                return
        raise StateError(f"the state in {self.path} was deleted or replaced while piply was using it")

    def log(self, attempt_key: str) -> Path:
        return self.runs / f"{attempt_key}.log"

    def artifacts(self, run_id: str) -> Path:
        return self.runs / run_id / "artifacts"

    def record(self, path: Path | str) -> str:
        """Spell a path so that it stays right when the project folder moves."""
        absolute, inside = os.path.abspath(path), os.path.join(self.project, "")
        if not f"{absolute}/".startswith(inside):
            inside = self._other_name_in(absolute) or inside
        return "." if f"{absolute}/" == inside else absolute.removeprefix(inside) or "."

    def _other_name_in(self, path: str) -> str | None:
        """The start of a path that is the project folder too, when a link leads to one of the two."""
        with suppress(OSError):
            project, start = os.stat(self.project), ""
            for name in path.split("/"):
                start += f"{name}/"
                if os.path.samestat(os.stat(start), project):
                    return start
        return None

    def locate(self, recorded: str, commit: str | None = None) -> Path:
        """The place on this machine of a recorded path."""
        root, _, rest = recorded.partition("/")
        if root == GIT_ROOT and commit:
            return self.checkouts / commit / rest
        return self.project / recorded


def nearest(*starts: Path) -> Path | None:
    """This user's closest state folder at or above each start in turn."""
    for start in starts:
        absolute = Path(os.path.abspath(start))
        for folder in (absolute, *absolute.parents):
            candidate = folder / FOLDER_NAME
            # Another user's folder, in /tmp say, would run their pipelines as us.
            if os.path.isdir(candidate) and candidate.stat().st_uid == os.geteuid():
                return candidate
    return None


def sync(path: Path | str) -> None:
    """Make a file's content, or a folder's names, survive a power cut."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
