"""The command line. Its modules import NumPy and the rest inside functions, so that `--help` is quick."""

import gc
import sys


def main() -> None:
    # Imports make many objects and little garbage. Searching them, now and at exit, is a large part of a small fit.
    gc.set_threshold(100_000)
    # Local workers import the program that started them, and need none of this.
    from peakmeans.cli.app import run

    status = run(sys.argv[1:])
    gc.freeze()
    sys.exit(status)
