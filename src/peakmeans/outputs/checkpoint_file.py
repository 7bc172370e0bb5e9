"""A checkpoint's file, in each version of its format."""

from contextlib import AbstractContextManager
from typing import Any

from numpy.typing import NDArray

from peakmeans.errors import PathNotFoundError
from peakmeans.outputs.archive import Place, parsing, read_archive, write_archive
from peakmeans.outputs.staging import check_target
from peakmeans.sources.base import Source

KIND, VERSION = "checkpoint", 2


class CheckpointFile:
    """The storage of `fitting.checkpoint.Checkpoint`."""

    def __init__(self, path: Place, source: Source) -> None:
        self._target = check_target(path, overwrite=True, inputs=source.locations)
        self.name = self._target.name

    def read(self) -> dict[str, Any] | None:
        try:
            tree = read_archive(self._target, KIND, VERSION)
        except PathNotFoundError:
            return None
        with self.parsing():
            return tree if "initial_centers" in tree else _from_version_1(tree)

    def write(self, tree: dict[str, Any]) -> None:
        write_archive(self._target, KIND, VERSION, tree, overwrite=True)

    def parsing(self) -> AbstractContextManager[None]:
        return parsing(self.name, KIND)


def _from_version_1(tree: dict[str, Any]) -> dict[str, Any]:
    """Version 1 has no checksum, never renumbers clusters, and keeps totals as padded tables."""
    for entry in (entry for stage in tree["stages"] for entry in stage if entry):
        entry["chosen"], state = {}, entry["run"]
        for totals in filter(None, (state["totals"], state["hard_totals"])):
            totals |= _fields(totals["centers"], totals.pop("table"))
        if gaps := state["notes"].get("gaps"):
            state["notes"]["gaps"] = [_fields(centers, table) | {"objective": 0.0} for centers, table in gaps]
    return tree | {
        "moments": tree["survey"],
        "initial_centers": tree["openings"],
        "checksum": None,
        "orders_clusters": False,
    }


def _fields(centers: NDArray, table: NDArray) -> dict[str, Any]:
    residuals = table[:, : centers.shape[1]]
    return {"centers": centers, "residuals": residuals, "weights": table[:, -4], "counts": table[:, -3]}
