import json
import os
import socket

import dask
import psutil
import pytest
from distributed import Security
from engine.probes import RowsByProcess

import peakmeans as pm
from peakmeans.engine.connecting import connect, local_cluster
from peakmeans.errors import ClusterError, InputError


def sockets():
    processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
    return {link.laddr for process in processes if process.status() != "zombie" for link in process.net_connections()}


def test_no_option_connects_nothing():
    with connect() as client:
        assert client is None


def test_a_local_cluster_stays_on_loopback_and_keeps_the_environment(forked_workers, monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    environment, before = dict(os.environ), sockets()
    with connect(workers=2, memory_limit="1GB") as client:
        assert dict(os.environ) == environment
        assert {address.ip for address in sockets() - before} == {"127.0.0.1"}
        assert set(client.run(lambda dask_worker: dask_worker.memory_manager.memory_limit).values()) == {10**9}
        client.restart()
    assert dict(os.environ) == environment


def test_an_address_or_a_file_reaches_the_scheduler(two_workers, tmp_path):
    (file := tmp_path / "scheduler.json").write_text(json.dumps({"address": two_workers.scheduler_address}))
    for options in ({"scheduler": two_workers.scheduler_address}, {"scheduler_file": file}):
        with connect(**options) as client:
            assert len(client.nthreads()) == 2


def test_tls_follows_dasks_configuration(forked_workers, probed):
    made = Security.temporary()
    (cert := probed.folder / "cert.pem").write_text(made.tls_ca_file)
    (key := probed.folder / "key.pem").write_text(made.tls_client_key)
    pair = {"cert": str(cert), "key": str(key)}
    tls = {"ca-file": str(cert), "scheduler": pair, "worker": pair, "client": pair}
    settings = {"distributed.comm.require-encryption": True, **{f"distributed.comm.tls.{k}": v for k, v in tls.items()}}
    with dask.config.set(settings), local_cluster(1) as owner, connect(owner.scheduler.address) as client:
        assert client.scheduler.address.startswith("tls://127.0.0.1:")
        assert pm.open_dataset(probed.path).reduce(RowsByProcess()) == {
            pid: len(probed.rows) for pid in client.run(os.getpid).values()
        }


def test_an_absent_scheduler_is_a_clear_error(tmp_path):
    with socket.socket() as unheard, dask.config.set({"distributed.comm.timeouts.connect": "0.2s"}):
        unheard.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{unheard.getsockname()[1]}"
        with pytest.raises(ClusterError, match=f"Cannot reach a Dask scheduler at {address}"), connect(address):
            pass
        with pytest.raises(ClusterError, match=r"No scheduler wrote .*none\.json"):
            connect(scheduler_file=tmp_path / "none.json")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"scheduler": "tcp://127.0.0.1:1", "workers": 2}, "only one of"),
        ({"memory_limit": "1GB"}, "number of workers"),
        ({"workers": 0}, "from 1 to"),
        ({"workers": 1, "memory_limit": "plenty"}, "not a size"),
        ({"workers": 1, "memory_limit": "2"}, "too low"),
        ({"scheduler": "tcp://me:hunter22@127.0.0.1:1"}, "no user, password"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(InputError, match=message) as caught, connect(**options):
        pass
    assert "hunter22" not in str(caught.value)
