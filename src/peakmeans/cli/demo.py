"""`peakmeans demo`: the main job, from start to finish, on a photograph that scikit-learn ships."""

import io
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from peakmeans.cli import results, summary, terminal
from peakmeans.cli.options import AsJson, Clusters, Labelling, Running

if TYPE_CHECKING:
    from peakmeans.sources.storage.location import Location

CREDIT = "china.jpg, by danielbuechele (CC BY 2.0), from scikit-learn"
TILE = 128


def demo(
    n_clusters: Clusters = 5,
    out: Annotated[
        str, Option("--out", "-o", metavar="DIR", help="A new folder, or that of an earlier demo.")
    ] = "peakmeans-demo",
    workers: Annotated[int, Option(metavar="N", help="How many local worker processes.")] = 2,
    as_json: AsJson = False,
) -> None:
    """Cluster a photograph's pixels on a local Dask cluster."""
    from peakmeans.engine.opening import open_dataset
    from peakmeans.estimators.fuzzy import FuzzyCMeans
    from peakmeans.outputs.ownership import PHOTO, PICTURE
    from peakmeans.sources.storage.location import Location

    model, result = FuzzyCMeans(n_clusters, init="inofrep", random_state=0), dict[str, Any](credit=CREDIT)
    with results.Outputs(Location(out), None, True, "demo").filling(result) as stage:
        terminal.note(f"Storing a photograph as Zarr, in tiles of {TILE} × {TILE} pixels.")
        _store_photo(photo := stage.place / PHOTO)
        terminal.note(f"Clustering its pixels with InoFrep and fuzzy c-means on {summary.counted(workers, 'worker')}.")
        with Running(workers=workers).working():
            data, began = open_dataset(photo.fs.unstrip_protocol(photo.path)), time.perf_counter()
            model.fit(data)
            result |= summary.of_fit(model, data.source) | {"seconds": time.perf_counter() - began, "data": photo.name}
            stage.put_model(model, data, Labelling(memberships=True))
        stage.put("picture", PICTURE, _painted(stage.place / "labels.zarr", model.cluster_centers_))
    terminal.show(result, as_json, _lines)


def _store_photo(place: Location) -> None:
    import numpy as np
    import xarray as xr
    from sklearn.datasets import load_sample_image

    from peakmeans.sources.storage.zarr_location import store_at

    photo = xr.Dataset({"photo": (("y", "x", "band"), load_sample_image("china.jpg"))}, attrs={"credit": CREDIT})
    photo["band"] = "band", np.array(["red", "green", "blue"], object)
    encoding = {"photo": {"chunks": (TILE, TILE, 3)}}
    photo.to_zarr(store_at(place, read_only=False), encoding=encoding, consolidated=False)


def _painted(labels: Location, colours: Any) -> bytes:
    """Each pixel in the colour of its centre."""
    import zarr
    from PIL import Image

    from peakmeans.sources.storage.zarr_location import store_at

    label_map = zarr.open_array(store_at(labels), path="label", mode="r")[:]
    Image.fromarray(colours.round().astype("uint8")[label_map]).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def _lines(result: dict[str, Any]) -> Iterator[str]:
    yield summary.field("Photograph", result["credit"])
    yield from summary.fit_lines(result)
