"""Fits under random kills, restarts and read errors must give the bits of undisturbed ones.

    python benchmarks/faults.py --fits 50 --seed 0

The seed fixes each fit's settings, its faults, and the rounds in which they strike. It exits with 1 on any difference.
"""

import argparse
import os
import random
import signal
import sys
import tempfile
import threading
from collections import Counter
from contextlib import suppress
from pathlib import Path

import dask
import zarr
from distributed.utils import get_mp_context
from zarr.storage import LocalStore, WrapperStore

import peakmeans as pm
from peakmeans.engine import progress
from peakmeans.engine.connecting import local_cluster

CHUNKS = 16


class Flaky(WrapperStore):
    """A chunk's read fails once for each file that names it in `traps`."""

    def __init__(self, store, traps):
        super().__init__(store)
        self.traps = traps

    async def get(self, key, prototype, byte_range=None):
        for trap in self.traps.glob(f"{key.replace('/', '-')}.*"):
            trap.unlink(missing_ok=True)
            raise ConnectionResetError("a planned fault")
        return await self._store.get(key, prototype, byte_range)


def drawn_fit(rng):
    settings = {"n_clusters": rng.randint(3, 8), "random_state": rng.randrange(1000), "max_iter": 12}
    settings["init"] = rng.choice(["auto", "auto", "inofrep", "k-means++", "k-means||"])
    settings["metric"] = rng.choice(["euclidean", "standardized"])
    kind, textbook = rng.choice([(pm.KMeans, "lloyd"), (pm.FuzzyCMeans, "bezdek")])
    return kind(algorithm=rng.choice(["auto", "auto", textbook]), **settings), rng.choice([0, "1MB", "auto"])


def fit(model, data, at_round):
    """The result's bits, and the number of rounds. `at_round` is called with each one's number as it begins."""
    begun = set()
    with data.session() as live:

        def listener(step):
            if step.passes is not None and live.costs.rounds not in begun:
                begun.add(live.costs.rounds)
                at_round(live.costs.rounds)

        with progress.watch(listener):
            model.fit(live)
        return (model.cluster_centers_.tobytes(), model.inertia_, model.n_iter_), live.costs.rounds


def strike(client, fault, victim, lock):
    with lock:
        client.wait_for_workers(2)
        if fault == "restarts":
            client.restart()
        elif pid := list(client.cluster.workers.values())[victim].pid:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)


def disturbed(client, model, data, rounds, rng, traps, counts):
    timers, lock = {}, threading.Lock()
    for number in rng.sample(range(rounds), min(rounds, rng.randint(1, 2))):
        counts[fault := rng.choice(["kills", "kills", "restarts"])] += 1
        timers[number] = threading.Timer(rng.uniform(0, 0.02), strike, (client, fault, rng.randrange(2), lock))
    for number in range(rng.randint(1, 5)):
        (traps / f"c-{rng.randrange(CHUNKS)}-0.{number}").touch()
        counts["read errors"] += 1
    # The client lingers, so that even a short round has its fault before the fit is over.
    result, _ = fit(
        model, data, lambda number: number in timers and (timers[number].start(), timers[number].join(0.01))
    )
    for timer in timers.values():
        if timer.ident:
            timer.join()
    assert not any(traps.iterdir())
    return result


def main(fits, seed):
    counts = Counter()
    # Forked workers come back in a moment.
    with (
        tempfile.TemporaryDirectory() as scratch,
        dask.config.set({"distributed.worker.multiprocessing-method": "forkserver"}),
        # This long after a worker goes, a local cluster closes its nanny if it is absent, even if only absent again.
        dask.config.set({"distributed.deploy.lost-worker-timeout": "1h"}),
    ):
        get_mp_context().set_forkserver_preload(["distributed", "peakmeans.estimators.fuzzy", "zarr"])
        path, traps = Path(scratch, "rows.zarr"), Path(scratch, "traps")
        traps.mkdir()
        pm.generate(path, CHUNKS * 2**14, chunk_rows=2**14, n_features=4, n_clusters=6, spread=2.0)
        array = zarr.open_array(Flaky(LocalStore(path, read_only=True), traps), mode="r")
        rngs = [random.Random(seed + number) for number in range(fits)]
        cases = [drawn_fit(rng) for rng in rngs]
        expected = [fit(model, pm.open_dataset(path), lambda _: None) for model, _ in cases]
        with local_cluster(2) as client:
            for rng, (model, cache), (bits, rounds) in zip(rngs, cases, expected, strict=True):
                found = disturbed(client, model, pm.open_dataset(array, cache=cache), rounds, rng, traps, counts)
                counts["identical"] += found == bits
                if found != bits:
                    print(f"{model} with cache={cache} differs")
    print(f"{fits} fits:", ", ".join(f"{count} {name}" for name, count in sorted(counts.items())))
    return counts["identical"] == fits


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--fits", type=int, default=50)
    parser.add_argument("--seed", type=int, default=0, help="of the first fit; each further one takes the next")
    sys.exit(not main(**vars(parser.parse_args())))
