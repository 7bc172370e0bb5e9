"""The SLURM example on dask-jobqueue itself, with stand-ins for sbatch and scancel that run each job here."""

import os
import runpy
from pathlib import Path

import dask
import pytest
from distributed import Client
from engine.probes import eventually

EXAMPLE = Path(__file__).parents[2] / "examples" / "slurm.py"
COMMANDS = {
    "sbatch": 'setsid bash -c "$(cat "$1")" >/dev/null 2>&1 &\necho $! | tee -a "$(dirname "$0")/submitted"',
    "scancel": 'kill -- "-$1" 2>/dev/null\ntrue',
}


@pytest.mark.skipif(os.uname().sysname != "Linux", reason="the stand-ins need setsid")
def test_a_job_that_ends_is_replaced(tmp_path, monkeypatch):
    from dask_jobqueue import SLURMCluster

    for name, script in COMMANDS.items():
        (tmp_path / name).write_text(f"#!/bin/bash\n{script}\n")
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    example = runpy.run_path(str(EXAMPLE))
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    short_lived = ["--lifetime", "2s", "--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0"]
    job = example["JOB"] | {"worker_extra_args": short_lived, "local_directory": str(tmp_path)}
    with (
        dask.config.set({"distributed.deploy.lost-worker-timeout": "0.1s"}),
        SLURMCluster(**job, scheduler_options=loopback) as slurm,
        Client(slurm) as client,
    ):
        example["keep_running"](slurm, 1)
        client.wait_for_workers(1, timeout=60)
        first = set(client.nthreads())
        eventually(lambda: len((tmp_path / "submitted").read_text().split()) > 1)
        eventually(lambda: set(client.nthreads()) - first)
