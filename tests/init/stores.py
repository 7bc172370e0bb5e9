"""A Zarr store that counts the reads of its chunks, in any process."""

from collections import Counter

import zarr
from zarr.storage import LocalStore, WrapperStore

import peakmeans as pm


def counted(folder, X, rows):
    """`X` stored in chunks of `rows` and never cached, and a function that gives the reads since its last call."""
    log = folder / "reads.log"

    # A local class is pickled whole, so workers need not import the tests.
    class LoggingStore(WrapperStore):
        async def get(self, key, prototype, byte_range=None):
            if key.startswith("c/"):
                with log.open("a") as file:
                    file.write(key.split("/")[1] + "\n")
            return await self._store.get(key, prototype, byte_range)

    def reads():
        counts = Counter(map(int, log.read_text().split()))
        log.write_text("")
        return counts

    zarr.create_array(folder / "X.zarr", data=X, chunks=(rows, X.shape[1]))
    return pm.open_dataset(zarr.open_array(LoggingStore(LocalStore(folder / "X.zarr"))), cache=0), reads
