"""Ctrl-C, and the SIGTERM with which a batch system ends a job. Either lets the command tidy up."""

import logging
import os
import signal
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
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
def ending_quietly(local_cluster: AbstractContextManager[Any]) -> Iterator[Any]:
    """Dask logs an error for each message that the closing of a cluster cuts short."""
    with ExitStack() as stack:
        stack.callback(logging.disable, logging.NOTSET)
        with _starting_workers():
            client = stack.enter_context(local_cluster)
            stack.callback(logging.disable, logging.ERROR)
            client.run(_ignore_missed_heartbeats)
        yield client


def _ignore_missed_heartbeats() -> None:
    logging.getLogger("distributed.worker").addFilter(lambda record: "during heartbeat" not in str(record.msg))


@contextmanager
def _starting_workers() -> Iterator[None]:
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
