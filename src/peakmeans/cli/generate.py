"""`peakmeans generate`."""

from collections.abc import Iterator
from typing import Annotated, Any

from typer import Argument, Option

from peakmeans.cli import summary, terminal, values
from peakmeans.cli.options import AsJson, Overwrite, Running, StorageOptions


def generate(
    path: Annotated[str, Argument(metavar="PATH", help="A path or URL that ends in .zarr or .parquet.")],
    n_rows: Annotated[str, Option("-n", "--rows", metavar="N", help="How many rows, such as 400, 5e6 or 10M.")],
    *,
    kind: Annotated[str, Option(metavar="NAME", help="blobs, or 3p4c: like the InoFrep paper's 3P_4C.")] = "blobs",
    n_features: Annotated[int | None, Option("-d", "--features", metavar="N", help="Of blobs; 2 by default.")] = None,
    n_clusters: Annotated[int | None, Option("-k", "--n-clusters", metavar="K", help="Of blobs; 4 by default.")] = None,
    spread: Annotated[
        float | None, Option(metavar="NUMBER", help="The deviation of the centres over that of a blob; 8 by default.")
    ] = None,
    dtype: Annotated[str | None, Option(metavar="NAME", help="Such as float32, float64 or uint8.")] = None,
    classes: Annotated[bool, Option("--classes", help="Also store each row's class, as class_id.")] = False,
    chunk_rows: Annotated[int | None, Option(metavar="N", help="Rows in a chunk or file; by default 8 MB's.")] = None,
    seed: Annotated[int, Option(metavar="N", help="The same seed gives the same rows.")] = 0,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
    storage_options: StorageOptions = None,
    running: Running,
) -> None:
    """Write synthetic data of any size to Zarr or Parquet."""
    from peakmeans.experiments import synthetic

    given = {"n_features": n_features, "n_clusters": n_clusters, "spread": spread, "dtype": dtype}
    settings: dict[str, Any] = {name: value for name, value in given.items() if value is not None}
    settings |= {"seed": seed, "classes": classes, "chunk_rows": chunk_rows, "overwrite": overwrite}
    count, storage = values.row_count(n_rows, "--rows"), values.storage_options(storage_options)
    with running.working():
        made = synthetic.generate(path, count, kind, storage_options=storage, **settings)
    terminal.show(vars(made), as_json, _lines)


def _lines(result: dict[str, Any]) -> Iterator[str]:
    k, d = result["centers"].shape
    size = f"{summary.counted(result['n_rows'], 'row')} of {summary.counted(d, 'feature')}"
    yield f"Wrote {size} in {summary.counted(k, 'cluster')} to {result['path']}."
