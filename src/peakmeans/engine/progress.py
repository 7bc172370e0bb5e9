"""How the engine tells a caller what it is doing."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import NamedTuple


class Progress(NamedTuple):
    #: The job, or the stage of work on the sample.
    name: str
    #: Passes over all rows that were complete when this round began; None for work on the sample.
    passes: int | None
    #: The share of this round that is done, from 0 to 1.
    done: float
    #: An estimate of the share of the whole fit that is done, which never falls. Outside a fit it is `done`.
    overall: float


#: A fit cannot know how many rounds it will take, so each is taken for this share of what remains: a round over all
#: the rows, and one on the sample.
ROUND_SHARE, SAMPLE_ROUND_SHARE = 0.1, 0.01


@dataclass
class _Estimate:
    """How much of a fit is done."""

    #: Before the present round, and that round's share of the rest.
    before: float = 0.0
    share: float = 0.0
    #: The share of the next round over all the rows.
    expected: float = ROUND_SHARE
    last: tuple[str, int | None, float] | None = None

    def after(self, name: str, passes: int | None, done: float) -> float:
        if self.last is None or (name, passes) != self.last[:2] or done < self.last[2]:
            self.before += (1 - self.before) * self.share
            self.share = SAMPLE_ROUND_SHARE if passes is None else self.expected
        self.last = name, passes, done
        return self.before + (1 - self.before) * self.share * done


_estimate: ContextVar[_Estimate | None] = ContextVar("estimate", default=None)
_listener: ContextVar[Callable[[Progress], None] | None] = ContextVar("progress", default=None)


@contextmanager
def watch(listener: Callable[[Progress], None]) -> Iterator[None]:
    """Call `listener` as work in this context advances.

    Parameters
    ----------
    listener : callable
        It takes a `Progress`, with `name`, `passes`, `done` (the share of this round) and `overall` (of the whole
        fit, which never falls). An exception that it raises cancels the work.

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


@contextmanager
def as_one() -> Iterator[None]:
    """Report the rounds within as parts of one piece of work."""
    token = _estimate.set(_estimate.get() or _Estimate())
    try:
        yield
    finally:
        _estimate.reset(token)


def expect(share: float) -> None:
    """Say what share of the remaining work each round over all the rows will now take."""
    if (estimate := _estimate.get()) is not None:
        estimate.expected = share


def report(name: str, passes: int | None, done: float) -> None:
    if (listener := _listener.get()) is not None:
        estimate = _estimate.get()
        listener(Progress(name, passes, done, done if estimate is None else estimate.after(name, passes, done)))
