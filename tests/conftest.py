import os
import shutil
import tempfile

import pytest

from edgeproof.db.connect import connect
from tests.servers import Postgres
from tests.support import make_dataset
from tests.trapping import Traps


@pytest.fixture(scope="session", autouse=True)
def _nothing_of_the_users(tmp_path_factory):
    """No test may reach the user's own home, database, bucket or Prefect server."""
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.startswith(("EDGEPROOF_", "AWS_", "PREFECT_API_")):
                patch.delenv(name)
        patch.setenv("EDGEPROOF_HOME", str(tmp_path_factory.mktemp("home")))
        patch.setenv("PREFECT_HOME", str(tmp_path_factory.mktemp("prefect")))
        # The machine's lock lives there, so a real timing and the tests do not wait for each other.
        patch.setenv("TMPDIR", str(tmp_path_factory.mktemp("tmp")))
        patch.setattr(tempfile, "tempdir", None)
        yield


@pytest.fixture(scope="module", autouse=True)
def _nothing_of_other_files(tmp_path_factory):
    """Which files share a process changes from run to run, so each file starts with an empty home."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("EDGEPROOF_HOME", str(tmp_path_factory.mktemp("home")))
        yield


@pytest.fixture
def home(tmp_path, monkeypatch):
    """A fresh EDGEPROOF_HOME."""
    monkeypatch.setenv("EDGEPROOF_HOME", str(tmp_path / "home"))
    return tmp_path / "home"


@pytest.fixture(scope="session")
def shared_dataset(tmp_path_factory):
    """Read it only."""
    return make_dataset(tmp_path_factory.mktemp("dataset"))


@pytest.fixture
def dataset(shared_dataset, tmp_path):
    """A copy to change."""
    return shutil.copytree(shared_dataset, tmp_path / "dataset")


@pytest.fixture(scope="session")
def postgres():
    server = Postgres()
    yield server
    server.remove()


@pytest.fixture(params=["sqlite", "postgresql"])
def database(request, home, monkeypatch):
    """A fresh home on each kind of database."""
    if request.param == "postgresql":
        monkeypatch.setenv("EDGEPROOF_DATABASE_URL", request.getfixturevalue("postgres").new_database())
    return connect()


@pytest.fixture
def traps(tmp_path_factory, monkeypatch):
    return Traps(tmp_path_factory.mktemp("traps"), monkeypatch)


@pytest.fixture(scope="session")
def colours(tmp_path_factory):
    """A folder of three classes that differ in colour, with its training and validation images."""
    from tests.training.helpers import write_split  # it imports torch

    root = tmp_path_factory.mktemp("colours")
    return root, write_split(root, "train", (8, 8, 8)), write_split(root, "val", (3, 3, 3))
