import pytest

from tests.supervisor.owner import Owner


@pytest.fixture
def owner(tmp_path):
    """A supervisor and its owner, in a folder whose path is too long for a socket's name."""
    with Owner(tmp_path / ("a long name " * 12)) as owner:
        yield owner
