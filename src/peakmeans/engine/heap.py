"""Letting a worker use the same memory for one chunk after another.

Dask starts workers with MALLOC_TRIM_THRESHOLD_, under which glibc maps and unmaps every buffer above 128 KB. Faulting
those pages in anew costs about as much as decoding the chunk.
"""

import ctypes
import os
import platform

#: The parameters of mallopt(3).
TRIM_THRESHOLD, TOP_PAD, MMAP_THRESHOLD = -1, -2, -3
GLIBC_DEFAULT, KEPT_BYTES, LARGEST_KEPT_BUFFER = 2**17, 2**26, 2**25


def keep_freed_memory(keep: bool) -> None:
    """Keep some freed memory for reuse; or give it all back, and return to Dask's setting."""
    dasks = os.environ.get("MALLOC_TRIM_THRESHOLD_", "")
    if not dasks.isdigit() or "MALLOC_MMAP_THRESHOLD_" in os.environ or platform.libc_ver()[0] != "glibc":
        return
    libc = ctypes.CDLL(None)
    libc.mallopt(TRIM_THRESHOLD, KEPT_BYTES if keep else int(dasks))
    libc.mallopt(TOP_PAD, KEPT_BYTES if keep else GLIBC_DEFAULT)
    libc.mallopt(MMAP_THRESHOLD, LARGEST_KEPT_BUFFER if keep else GLIBC_DEFAULT)
    if not keep:
        libc.malloc_trim(0)
