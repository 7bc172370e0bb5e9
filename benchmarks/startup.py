"""Time the command line from start to exit: help, small fits, and the compiling on first use.

python benchmarks/startup.py [--repeats 5] [--first-use]
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time

FIT = "fit small.csv -k 3 --seed 0"
#: Each command, and its target in seconds.
COMMANDS = {
    "--help": 0.3,
    "fit --help": 0.3,
    FIT: 2,
    f"{FIT} --method fcm --init inofrep": 2,
    f"{FIT} --out result --overwrite": 2,
    "fit small.zarr -k 3 --seed 0": 2,
}
COMPILING_TARGET = 10


def seconds(command, folder, **variables):
    # An installed package has its bytecode.
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"} | variables
    began = time.perf_counter()
    words = [sys.executable, "-m", "peakmeans", *command.split()]
    subprocess.run(words, cwd=folder, env=environment, check=True, capture_output=True)
    return time.perf_counter() - began


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--first-use", action="store_true", help="also time fits with no compiled kernels on disk")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        import pandas as pd

        import peakmeans as pm
        from peakmeans.experiments.synthetic import make

        pd.DataFrame(make("3p4c")[0], columns=["p1", "p2", "p3"]).to_csv(f"{folder}/small.csv", index=False)
        pm.generate(f"{folder}/small.zarr", 400, "3p4c")
        for command, target in COMMANDS.items():
            seconds(command, folder)
            warm = statistics.median(seconds(command, folder) for _ in range(arguments.repeats))
            print(f"{warm:6.2f} s (target {target:3})  peakmeans {command}", flush=True)
            if arguments.first_use and command in (FIT, f"{FIT} --method fcm --init inofrep"):
                cold = seconds(command, folder, NUMBA_CACHE_DIR=tempfile.mkdtemp(dir=folder))
                print(f"{cold - warm:6.2f} s (target {COMPILING_TARGET:3})    more on first use, compiling", flush=True)


if __name__ == "__main__":
    main()
