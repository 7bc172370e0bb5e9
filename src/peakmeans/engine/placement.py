"""Which worker takes which partitions, and in which tasks. None of this affects a result."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

#: Short enough that progress, cancelling and new workers act soon; long enough to hide the scheduler.
TASK_SECONDS = 0.75


def place(
    sizes: Mapping[int, int], threads: Mapping[str, int], homes: Mapping[int, str], rebalance: bool
) -> dict[str, list[int]]:
    """Share partitions out by thread count. Each stays at its home, unless that has more than its share."""
    per_thread = sum(sizes.values()) / sum(threads.values())
    room = {worker: per_thread * count for worker, count in threads.items()}
    shares: dict[str, list[int]] = {worker: [] for worker in threads}
    homeless = []
    for number, size in sizes.items():
        home = homes.get(number, "")
        if home in room and (not rebalance or room[home] >= size / 2):
            shares[home].append(number)
            room[home] -= size
        else:
            homeless.append(number)
    # Runs of neighbours go to one worker, which can then merge them itself.
    worker = max(room, key=room.__getitem__)
    for number in homeless:
        if room[worker] < sizes[number] / 2:
            worker = max(room, key=room.__getitem__)
        shares[worker].append(number)
        room[worker] -= sizes[number]
    return {worker: sorted(share) for worker, share in shares.items() if share}


def cut(numbers: Sequence[int], seconds: Sequence[float], threads: int) -> list[list[int]]:
    """Cut a worker's share into runs of about equal time, the same number of them for each thread."""
    whole = sum(seconds)
    count = threads * math.ceil(whole / threads / TASK_SECONDS)
    runs: dict[int, list[int]] = {}
    elapsed = 0.0
    for number, own in zip(numbers, seconds, strict=True):
        runs.setdefault(int((elapsed + own / 2) / whole * count), []).append(number)
        elapsed += own
    return list(runs.values())
