"""A job with large results, in a module that workers can import."""

import itertools
import os
import weakref

import numpy as np

from peakmeans.engine.job import Statistic

VALUES = 2**19
ALIVE = weakref.WeakSet()


class Subtotal:
    """Counts how many of its kind a process holds at once."""

    def __init__(self, values, most=0, jobs=frozenset()):
        ALIVE.add(self)
        self.values, self.most, self.jobs = values, max(most, len(ALIVE)), jobs

    def __reduce__(self):
        return Subtotal, (self.values, self.most, self.jobs)


class Wide(Statistic):
    name, cost, result_bytes = "wide step", 10**9, 8 * VALUES
    copies = itertools.count()

    def __init__(self):
        self.centers, self.copy = np.arange(float(VALUES)), None

    def __setstate__(self, state):
        self.__dict__ = state | {"copy": (os.getpid(), next(self.copies))}

    def summarize(self, block):
        return Subtotal(self.centers * block.values.sum(), jobs={self.copy})

    def merge(self, left, right):
        return Subtotal(left.values + right.values, max(left.most, right.most), left.jobs | right.jobs)
