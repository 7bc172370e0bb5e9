"""How the engine tells a caller what it is doing."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple


class Progress(NamedTuple):
    #: The job, or the stage of work on the sample.
    name: str
    #: Passes over all rows that were complete when this round began; None for work on the sample.
    passes: int | None
    #: The share of this round that is done, from 0 to 1.
    done: float


_listener: ContextVar[Callable[[Progress], None] | None] = ContextVar("progress", default=None)


@contextmanager
def watch(listener: Callable[[Progress], None]) -> Iterator[None]:
    """Call `listener` as work in this context advances.

    Parameters
    ----------
    listener : callable
        It takes a `Progress`, with `name`, `passes` and `done`. An exception that it raises cancels the work.

    Yields
    ------
    None
        The listener is active inside the `with` block.

    Examples
    --------
    >>> import peakmeans as pm
    >>> from peakmeans.engine.progress import watch
    >>> events = []
    >>> with watch(events.append):
    ...     model = pm.KMeans(2).fit([[0.0], [1.0], [8.0], [9.0]])
    >>> len(events) > 0
    True
    """
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


def report(name: str, passes: int | None, done: float) -> None:
    if (listener := _listener.get()) is not None:
        listener(Progress(name, passes, done))
