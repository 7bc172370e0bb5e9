"""Counting the bytes that fits keep in this process, and the memos that statistics keep within that count."""

import os
import threading
from collections.abc import Hashable
from typing import Any


class ByteCounter:
    """Bytes held in this process, by every fit together."""

    def __init__(self) -> None:
        self.used = 0
        self.renew_lock()

    def renew_lock(self) -> None:
        self._lock = threading.RLock()  # A finalizer may give bytes back at any moment.

    def take(self, nbytes: int, limit: float) -> bool:
        """Count the bytes if the total stays within `limit`, and say whether it did. Negative bytes are given back."""
        with self._lock:
            fits = nbytes <= 0 or self.used + nbytes <= limit
            self.used += nbytes * fits
            return fits


BLOCKS, MEMOS = ByteCounter(), ByteCounter()
if hasattr(os, "register_at_fork"):  # The thread that holds a lock does not follow into a forked child.
    os.register_at_fork(after_in_child=BLOCKS.renew_lock)
    os.register_at_fork(after_in_child=MEMOS.renew_lock)


class Memo:
    """What statistics keep about one block between passes, such as distance bounds. Each uses a slot of its own."""

    def __init__(self, limit: float) -> None:
        self._limit = limit
        self._entries: dict[Hashable, tuple[Any, int]] = {}

    def get(self, slot: Hashable) -> Any:
        return self._entries.get(slot, (None, 0))[0]

    def put(self, slot: Hashable, value: Any, nbytes: int) -> None:
        """Replace the slot's value. It is left empty if the new one does not fit."""
        self.drop(slot)
        if MEMOS.take(nbytes, self._limit):
            self._entries[slot] = value, nbytes

    def drop(self, slot: Hashable) -> None:
        MEMOS.take(-self._entries.pop(slot, (None, 0))[1], 0)

    def clear(self) -> None:
        for slot in list(self._entries):
            self.drop(slot)

    __del__ = clear
