import dask
import pytest
from distributed.utils import get_mp_context
from engine.probes import Probed

from peakmeans.engine.connecting import local_cluster


@pytest.fixture
def probed(tmp_path):
    return Probed(tmp_path)


@pytest.fixture
def forked_workers():
    """Workers start from a process that has made their imports, so that replacing one takes a moment."""
    with dask.config.set({"distributed.worker.multiprocessing-method": "forkserver"}):
        get_mp_context().set_forkserver_preload(
            ["distributed", "engine.probes", "peakmeans.estimators.kmeans", "peakmeans.sources.arrays.zarr_array"]
        )
        yield


@pytest.fixture
def expendable(forked_workers):
    """The client of two workers that a test may kill."""
    with local_cluster(2) as client:
        yield client
