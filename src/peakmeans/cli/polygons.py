"""`peakmeans polygons`."""

from collections.abc import Iterator
from typing import Annotated, Any

from typer import Option

from peakmeans.cli import summary, terminal, values
from peakmeans.cli.options import AsJson, Data, Reading, Running

BARS = " ▁▂▃▄▅▆▇█"
WIDEST_SHAPE, MOST_PEAKS, MOST_POLYGONS = 40, 6, 50


def polygons(
    data: Data,
    *,
    bins: Annotated[str, Option(metavar="N|RULE", help="About how many bins; or sqrt, sturges, scott or fd.")] = "20",
    threshold: Annotated[
        float, Option(metavar="N", help="Bins with fewer rows are dropped before peaks are sought.")
    ] = 1,
    as_json: AsJson = False,
    reading: Reading,
    running: Running,
) -> None:
    """Show each feature's frequency polygon and peaks, from one pass."""
    from peakmeans.init.peaks import check_threshold
    from peakmeans.init.polygons import frequency_polygons

    check_threshold(threshold)
    dataset = reading.open(data)
    hint: Any = values.number_or_word(bins)
    with running.working():
        found = frequency_polygons(dataset, hint)
    result = summary.of_data(dataset.source)
    result["polygons"] = [vars(polygon) | {"peaks": polygon.peaks(threshold)._asdict()} for polygon in found]
    terminal.show(result | {"selected": found.selected(threshold)._asdict()}, as_json, _lines)


def _lines(result: dict[str, Any]) -> Iterator[str]:
    found, selected = result["polygons"], result["selected"]
    yield from summary.data_lines(result)
    yield ""
    header = ["feature", "bins", "from", "shape", "to", "peaks", "at"]
    yield from terminal.table(header, map(_row, found[:MOST_POLYGONS]), left=(0, 3, 6))
    if len(found) > MOST_POLYGONS:
        yield f"These are {MOST_POLYGONS} of {len(found):,} features; --json gives them all."
    yield ""
    yield f"InoFrep would start from {selected['name']}, which has {summary.counted(selected['n_peaks'], 'peak')}."


def _row(polygon: dict[str, Any]) -> list[Any]:
    import numpy as np

    counts, edges, peaks = polygon["counts"], polygon["edges"], polygon["peaks"]["values"]
    heights = np.array([group.max() for group in np.array_split(counts, min(len(counts), WIDEST_SHAPE))])
    shape = "".join(BARS[level] for level in np.ceil(heights / heights.max() * (len(BARS) - 1)).astype(int))
    places = " ".join(map(terminal.figure, peaks[:MOST_PEAKS])) + " …" * (len(peaks) > MOST_PEAKS)
    return [polygon["name"], len(counts), edges[0], shape, edges[-1], len(peaks), places]
