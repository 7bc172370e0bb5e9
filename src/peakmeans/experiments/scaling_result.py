"""What a scaling experiment found: its tables, figure and files."""

from __future__ import annotations

import os
from dataclasses import dataclass
from typing import TYPE_CHECKING

import pandas as pd

from peakmeans.experiments.projection import PARTS
from peakmeans.experiments.report import csv_bytes, write_file
from peakmeans.outputs.staging import check_target
from peakmeans.sources.storage.location import Location

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FILES = ("runs.csv", "table.csv", "projection.csv", "scaling.png")


@dataclass(frozen=True, eq=False)
class Scaling:
    """What `scale` measured. All seconds are wall time for one pass; reading, computing and scheduling add up to it."""

    #: A row for each timed pass: experiment, workers, threads, rows, repeat, seconds and its three parts.
    runs: pd.DataFrame
    #: Not measured: the same columns for 1,000 workers, worked out from the measured costs, with `limit` and `why`.
    projection: pd.DataFrame
    #: What a whole fit spent on the client alone, loading its kernels included. More workers do not shorten it.
    serial_seconds: float

    @property
    def table(self) -> pd.DataFrame:
        """A row for each point, with means. Speed-up is rows per second over those of the experiment's first point."""
        means = {name: (name, "mean") for name in ("seconds", *PARTS)}
        points = self.runs.groupby(["experiment", "workers", "threads", "rows"], sort=False, as_index=False)
        table = points.agg(**means, fastest=("seconds", "min"), slowest=("seconds", "max"))
        first = table.groupby("experiment").transform("first")
        table["speed_up"] = (table["rows"] / table["seconds"]) / (first["rows"] / first["seconds"])
        table["efficiency"] = table["speed_up"] * first["threads"] / table["threads"]
        return table

    @property
    def remarks(self) -> list[str]:
        """The projection, in words."""
        return [
            *(
                f"Projection (not measured), {row['experiment']} scaling to {row['workers']:,} workers: "
                f"{row['rows']:,} rows in {row['seconds']:.3g} s a pass, at {row['efficiency']:.1%} efficiency. "
                f"Limit: {row['limit']}. {row['why']}"
                for row in self.projection.to_dict("records")
            ),
            f"A fit also spends {self.serial_seconds:.2g} s on the client, whatever the number of workers.",
        ]

    def figure(self) -> Figure:
        from peakmeans.plots.scaling import scaling

        return scaling(self)

    def save(self, folder: str | os.PathLike[str], overwrite: bool = False) -> None:
        """Write `FILES` into the folder."""
        from peakmeans.plots.style import png

        targets = [check_target(Location(folder) / name, "scaling", overwrite=overwrite) for name in FILES]
        contents = [*map(csv_bytes, (self.runs, self.table, self.projection)), png(self.figure(), 150)]
        for content, target in zip(contents, targets, strict=True):
            write_file(content, target, "scaling", overwrite)

    def __repr__(self) -> str:
        return "\n".join([self.table.to_string(index=False, float_format="{:.3g}".format), *self.remarks])
