"""Ctrl-C, and the SIGTERM with which a batch system ends a job. Either lets the command tidy up."""

import os
import signal
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any


@contextmanager
def _handled_by(handler: Callable[..., Any], *numbers: int) -> Iterator[None]:
    before = {number: signal.signal(number, handler) for number in numbers}
    try:
        yield
    finally:
        for number, former in before.items():
            signal.signal(number, former)


def termination_as_interrupt() -> AbstractContextManager[None]:
    return _handled_by(signal.default_int_handler, signal.SIGTERM)


@contextmanager
def starting_workers() -> Iterator[None]:
    """Hold interruptions back, since Dask cannot close a half-started cluster; and make the workers deaf to Ctrl-C.

    A terminal sends it to them too, and each would print a traceback. They inherit this thread's signal mask.
    """
    if os.name != "posix":
        yield
        return
    from multiprocessing import resource_tracker

    resource_tracker.ensure_running()  # Starting it later would clear the mask.
    received: list[int] = []
    with _handled_by(lambda number, _: received.append(number), signal.SIGINT, signal.SIGTERM):
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        try:
            yield
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    if received:
        raise KeyboardInterrupt
