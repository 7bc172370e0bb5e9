"""A fit across three hosts, which are network namespaces of this machine. It needs Linux, root and iproute2.

    sudo python examples/multi_host.py

One host runs `dask scheduler`, a web server with the data, and the client. Each of the others runs `dask worker`.
They share a private bridge, and have no route to this machine's own network or beyond.
"""

import os
import subprocess
import sys
import tempfile
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

HUB, WORKERS = "10.77.0.1", ("10.77.0.2", "10.77.0.3")
SCHEDULER, DATA = f"tcp://{HUB}:8786", f"http://{HUB}:8000/rows.zarr"


def ip(command):
    subprocess.run(["ip", *command.split()], check=True)


def make_hosts(stack):
    names = {address: f"peakmeans-{os.getpid()}-{number}" for number, address in enumerate((HUB, *WORKERS))}
    for name in names.values():
        ip(f"netns add {name}")
        stack.callback(ip, f"netns delete {name}")
        ip(f"-n {name} link set lo up")
    ip(f"-n {names[HUB]} link add eth0 type bridge")
    for number, address in enumerate(WORKERS):
        ip(f"-n {names[HUB]} link add port{number} master eth0 up type veth peer name eth0 netns {names[address]}")
    for address, name in names.items():
        ip(f"-n {name} address add {address}/24 dev eth0")
        ip(f"-n {name} link set eth0 up")
    return names


def main(folder):
    """The addresses that fetched chunks of the data, with their counts."""
    with ExitStack() as stack:
        hosts = make_hosts(stack)

        def start(address, *arguments, log=None):
            command = ["ip", "netns", "exec", hosts[address], sys.executable, *map(str, arguments)]
            errors = log and stack.enter_context(open(folder / f"{log}.log", "w"))
            # These hosts can reach no proxy.
            process = subprocess.Popen(command, stderr=errors, env=os.environ | {"no_proxy": "*"})
            stack.enter_context(process)
            stack.callback(process.kill)
            return process

        start(HUB, "-m", "http.server", 8000, "--bind", HUB, "--directory", folder, log="store")
        start(HUB, "-m", "dask", "scheduler", "--host", HUB, "--no-dashboard", log="scheduler")
        for address in WORKERS:
            options = "--host", address, "--nthreads", 1, "--no-nanny", "--no-dashboard"
            start(address, "-m", "dask", "worker", SCHEDULER, *options, log=address)
        if start(HUB, __file__, folder).wait():
            raise SystemExit("The client failed.")
    return Counter(line.split()[0] for line in (folder / "store.log").read_text().splitlines() if "/c/" in line)


def client(folder):
    import peakmeans as pm
    from peakmeans.engine.connecting import connect

    pm.generate(folder / "rows.zarr", 2**18, chunk_rows=2**15, n_features=4)
    with connect(SCHEDULER) as cluster:
        cluster.wait_for_workers(len(WORKERS), timeout=60)
        model = pm.KMeans(4, random_state=0).fit(DATA)
        assert not cluster.run_on_scheduler(lambda: "peakmeans" in sys.modules), "The scheduler needs no peakmeans."
        print("workers:", *cluster.nthreads())
    print(model.cluster_centers_)
    model.save(folder / "model.pkm")


if __name__ == "__main__":
    if sys.argv[1:]:
        client(Path(sys.argv[1]))
    else:
        with tempfile.TemporaryDirectory() as scratch:
            print("chunks fetched by each host:", dict(main(Path(scratch))))
