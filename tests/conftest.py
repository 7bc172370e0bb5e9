import os
import signal
from pathlib import Path

import pytest

# A shell's background job ignores Ctrl-C, and so would the commands that tests start and then interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def shared():
    if "PEAKMEANS_SHARED" not in os.environ:
        pytest.skip("PEAKMEANS_SHARED does not name the folder of public data and reference values")
    return Path(os.environ["PEAKMEANS_SHARED"])


@pytest.fixture(scope="session")
def two_workers():
    from distributed import LocalCluster

    with LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0") as local:
        yield local


@pytest.fixture
def cluster(two_workers):
    """A client of a real two-worker cluster, active for one test."""
    from distributed import Client

    with Client(two_workers) as client:
        yield client


@pytest.fixture
def forked_workers():
    """Workers start from a process that has made their imports, so that replacing one takes a moment."""
    import dask
    from distributed.utils import get_mp_context

    with dask.config.set({"distributed.worker.multiprocessing-method": "forkserver"}):
        get_mp_context().set_forkserver_preload(
            ["distributed", "engine.probes", "peakmeans.estimators.kmeans", "peakmeans.sources.arrays.zarr_array"]
        )
        yield
