"""Letting a worker use the same memory for one chunk after another.

Dask starts workers with MALLOC_TRIM_THRESHOLD_, under which glibc maps and unmaps every buffer above 128 KB. Faulting
those pages in anew costs about as much as decoding the chunk.
"""

import ctypes
import platform
from functools import cache

import psutil

#: The parameters of mallopt(3).
TRIM_THRESHOLD, TOP_PAD, MMAP_THRESHOLD = -1, -2, -3
GLIBC_DEFAULT, KEPT_BYTES, LARGEST_KEPT_BUFFER = 2**17, 2**26, 2**25


def keep_freed_memory(keep: bool) -> None:
    """Keep some freed memory for reuse; or give it all back, and return to Dask's setting."""
    if (dasks := _dasks_threshold()) is None:
        return
    libc = ctypes.CDLL(None)
    libc.mallopt(TRIM_THRESHOLD, KEPT_BYTES if keep else dasks)
    libc.mallopt(TOP_PAD, KEPT_BYTES if keep else GLIBC_DEFAULT)
    libc.mallopt(MMAP_THRESHOLD, LARGEST_KEPT_BUFFER if keep else GLIBC_DEFAULT)
    if not keep:
        return_freed_memory()


def return_freed_memory() -> None:
    """Give back what is free now, even between buffers that are still in use."""
    if _dasks_threshold() is not None:
        ctypes.CDLL(None).malloc_trim(0)


@cache
def _dasks_threshold() -> int | None:
    """The trim threshold that this process started with, if that is the allocator's only setting.

    Only then can a change be undone: glibc does not tell its settings, and never goes back to tuning them itself.
    """
    if platform.libc_ver()[0] != "glibc":
        return None
    at_start = psutil.Process().environ()  # Unlike os.environ, this is what glibc read.
    others = {"MALLOC_MMAP_THRESHOLD_", "MALLOC_TOP_PAD_", "GLIBC_TUNABLES"}
    threshold = at_start.get("MALLOC_TRIM_THRESHOLD_", "")
    return int(threshold) if threshold.isdigit() and others.isdisjoint(at_start) else None
