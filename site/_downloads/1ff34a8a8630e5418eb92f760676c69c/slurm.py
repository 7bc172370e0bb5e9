"""A fit on a SLURM cluster, through dask-jobqueue. It has not been run against SLURM.

    python examples/slurm.py /shared/rows.zarr /shared/result --queue normal -k 12

Both paths must be on a file system that the compute nodes share, and the jobs use this Python environment.
If the script is killed, run it again: it resumes from the checkpoint.
"""

import argparse
from pathlib import Path

import dask
from distributed import Client

import peakmeans as pm

JOB = {
    "cores": 8,
    # dask-jobqueue replaces an ended job only if it held one worker. The kernels use all of that worker's threads.
    "processes": 1,
    "memory": "32GB",
    "walltime": "01:00:00",
    # Workers retire in turn before SLURM ends their job.
    "worker_extra_args": ["--lifetime", "54m", "--lifetime-stagger", "4m"],
}


def keep_running(cluster, jobs):
    """Submit the jobs, and another for each that ends."""
    cluster.adapt(minimum_jobs=jobs, maximum_jobs=jobs)


def fit_and_label(cluster, data, out, k):
    # Jobs may sit in the queue for long, at the start and whenever their time runs out.
    with Client(cluster), dask.config.set({"peakmeans.worker-wait": "6 hours"}):
        model = pm.KMeans(k, checkpoint=out / "fit.checkpoint").fit(data)
        model.write(data, out / "labels.zarr")
    return model


if __name__ == "__main__":
    from dask_jobqueue import SLURMCluster

    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data")
    parser.add_argument("out", type=Path)
    parser.add_argument("-k", type=int, default=8)
    parser.add_argument("--queue")
    parser.add_argument("--jobs", type=int, default=10)
    arguments = parser.parse_args()
    with SLURMCluster(
        queue=arguments.queue,
        **JOB,
        # The scheduler itself must listen where the compute nodes reach it. Its dashboard need not.
        scheduler_options={"dashboard_address": "127.0.0.1:8787"},
    ) as slurm:
        keep_running(slurm, arguments.jobs)
        print(fit_and_label(slurm, arguments.data, arguments.out, arguments.k).cluster_centers_)
