"""Timing, and the table of ratios that the benchmarks print."""

import itertools
import statistics
import time
from dataclasses import dataclass

from peakmeans.engine import progress


def timed(function, seconds=1.0, most=5):
    """The least time of up to `most` calls, stopping once `seconds` have gone; and the last result."""
    time.sleep(0.05)  # OpenMP threads spin for a while after their work, and would slow the next library.
    times = []
    while len(times) < most and sum(times) < seconds:
        started = time.perf_counter()
        result = function()
        times.append(time.perf_counter() - started)
    return min(times), result


def iteration_seconds(model, X, **arguments):
    """The median time from one textbook iteration to the next, within `fit`."""
    starts = []

    def listen(event):
        if event.passes and event.done == 0:
            starts.append(time.perf_counter())

    with progress.watch(listen):
        model.fit(X, **arguments)
    return statistics.median(b - a for a, b in itertools.pairwise(starts))


@dataclass
class Ratio:
    work: str
    data: str
    ours: float
    other: str
    theirs: float
    #: The least ratio that meets the goal; None where the other figure is only a floor.
    target: float | None
    note: str = ""

    @property
    def ratio(self):
        return self.theirs / self.ours

    def __str__(self):
        goal = "" if self.target is None else f"{self.target:.3g}×{'' if self.ratio >= self.target else ' **missed**'}"
        cells = self.work, self.data, _time(self.ours), f"{self.other} {_time(self.theirs)}", f"{self.ratio:.3g}×"
        return f"| {' | '.join(cells)} | {goal} | {self.note} |"


def _time(seconds):
    return f"{seconds * 1e3:.3g} ms" if seconds < 0.9995 else f"{seconds:.3g} s"


def report(ratios):
    """Print each ratio as it comes, then all of them with the worst first."""
    found = []
    for ratio in ratios:
        print(ratio, flush=True)
        found.append(ratio)
    print("\n| Work | Data | peakmeans | Against | Ratio | Target | Note |\n|---|---|---|---|---|---|---|")
    for ratio in sorted(found, key=lambda r: (r.target is None, r.ratio / (r.target or 1))):
        print(ratio)
    return found
