"""Plans: methods written as generators that yield the statistic they need and are sent its totals.

A plan reads as a plain loop, and any number of them can share each pass over the data.
"""

from collections.abc import Generator, Sequence
from typing import Any

from peakmeans.engine.dataset import Dataset
from peakmeans.engine.job import Statistic, Together

type Plan[T] = Generator[Statistic[Any], Any, T]


def run[T](data: Dataset, plan: Plan[T]) -> T:
    with data.session() as live:
        try:
            statistic = next(plan)
            while True:
                statistic = plan.send(live.reduce(statistic))
        except StopIteration as stop:
            return stop.value


def together[T](plans: Sequence[Plan[T]]) -> Plan[list[T]]:
    """Advance the plans side by side. A pass is made only once none can go on without one."""
    results: list[Any] = [None] * len(plans)
    waiting: dict[int, Statistic[Any]] = {}
    answers: dict[int, Any] = dict.fromkeys(range(len(plans)))
    while True:
        for i, answer in answers.items():
            try:
                waiting[i] = plans[i].send(answer)
            except StopIteration as stop:
                results[i] = stop.value
        if not waiting:
            return results
        ready = [i for i, statistic in waiting.items() if statistic.recallable] or list(waiting)
        answers = dict(zip(ready, (yield Together([waiting.pop(i) for i in ready])), strict=True))
