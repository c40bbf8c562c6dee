import pytest

from edgeproof.scheduler.machine import Machine
from tests.trapping import Traps


@pytest.fixture(scope="module")
def bench(tmp_path_factory):
    """One home, one set of traps and one warm child for a whole module, so that torch is imported once."""
    with pytest.MonkeyPatch.context() as patch, Machine() as machine:
        yield machine, Traps(tmp_path_factory.mktemp("traps"), patch)


@pytest.fixture
def machine(bench):
    return bench[0]


@pytest.fixture
def traps(bench):
    yield bench[1]
    bench[1].clear()
