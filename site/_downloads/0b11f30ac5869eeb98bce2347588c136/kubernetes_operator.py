"""A fit on Kubernetes, through the Dask operator (dask-kubernetes). It has not been run against Kubernetes.

    python examples/kubernetes_operator.py s3://bucket/rows.zarr s3://bucket/result --image my/peakmeans -k 12

The image needs the client's versions of Python, Dask and peakmeans, with the `s3` extra. Give the pods their own
access to the bucket, through a service account for instance. If the script is killed, run it again: it resumes.
"""

import argparse

from distributed import Client

import peakmeans as pm

if __name__ == "__main__":
    from dask_kubernetes.operator import KubeCluster

    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data")
    parser.add_argument("out")
    parser.add_argument("-k", type=int, default=8)
    parser.add_argument("--image", required=True)
    parser.add_argument("--workers", type=int, default=10)
    arguments = parser.parse_args()
    size = {"cpu": "4", "memory": "16Gi"}
    with (
        KubeCluster(
            name="peakmeans",
            image=arguments.image,
            n_workers=arguments.workers,
            resources={"requests": size, "limits": size},
        ) as pods,
        Client(pods),
    ):
        model = pm.KMeans(arguments.k, checkpoint=f"{arguments.out}/fit.checkpoint").fit(arguments.data)
        model.write(arguments.data, f"{arguments.out}/labels.zarr")
    print(model.cluster_centers_)
