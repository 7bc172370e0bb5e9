import pytest
from engine.probes import Probed

from peakmeans.engine.connecting import local_cluster


@pytest.fixture
def probed(tmp_path):
    return Probed(tmp_path)


@pytest.fixture
def expendable(forked_workers):
    """The client of two workers that a test may kill."""
    with local_cluster(2) as client:
        yield client
