"""The options that commands share."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Option

from peakmeans.cli import interrupts, terminal, values
from peakmeans.errors import InputError
from peakmeans.estimators import METHODS, estimator_class
from peakmeans.outputs.formats import WRITERS

if TYPE_CHECKING:
    from peakmeans.engine.dataset import Dataset
    from peakmeans.estimators.base import Clusterer
    from peakmeans.sources.options import Selection
    from peakmeans.sources.storage.location import Location

Data = Annotated[str, Argument(metavar="DATA", help="A table, raster or array: a path, a quoted glob or a URL.")]
AsJson = Annotated[bool, Option("--json", help="Print one JSON object in place of the summary.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace an earlier output.")]
StorageOptions = Annotated[
    list[str] | None,
    Option("--storage-options", metavar="KEY=VALUE", help="For fsspec. Repeat it, or give a JSON object."),
]
Clusters = Annotated[int, Option("-k", "--n-clusters", metavar="K", help="How many clusters to find.")]
MethodName = Literal[*METHODS]  # type: ignore[valid-type]
FormatName = Literal[*WRITERS]  # type: ignore[valid-type]
START_NAMES = "auto, inofrep, elagha, al-daoud, k-means++, k-means||, random, subtractive, mountain, grid-block"
MATRICES = ("init", "metric", "weights_init", "means_init", "precisions_init")
PARSERS: dict[str, Callable[[Any], Any]] = {
    "init": values.start,
    "m": values.number_or_word,
    "n_init": values.number_or_word,
    "prepare": values.steps,
    "verbose": int,
}


def _text(metavar: str, help: str, *names: str) -> Any:
    return Option(*names, metavar=metavar, help=help)


@dataclass(frozen=True)
class Reading:
    """The arguments of `open_dataset`."""

    columns: Annotated[
        list[str] | None, _text("A,B", "The features. By default, the numeric columns that are not identifiers.")
    ] = None
    keep: Annotated[list[str] | None, _text("A,B", "More columns to carry to the output.")] = None
    weights: Annotated[str | None, _text("NAME", "The column or variable that weights the rows.")] = None
    variable: Annotated[str | None, _text("NAME", "The array to read in a group or file.")] = None
    feature_dim: Annotated[
        list[str] | None, _text("A,B", "The dimensions that hold the features; none for one value to a cell.")
    ] = None
    mask: Annotated[str | None, _text("NAME|FILE", "Skip the rows where this variable, column or file is 0.")] = None
    nodata: Annotated[float | None, _text("NUMBER", "A value that marks missing data.")] = None
    separator: Annotated[str | None, _text("TEXT", "Between the cells of a text file, such as ';' or ' '.")] = None
    header: Annotated[
        bool | None, Option("--header/--no-header", help="Whether a text file's first line names the columns.")
    ] = None
    cache: Annotated[str, _text("SIZE", "Memory in each process for blocks kept between passes; 0 for none.")] = "auto"
    storage_options: StorageOptions = None

    def open(self, data: str, remembered: Selection | None = None, categories: bool = False) -> Dataset:
        """`remembered` is how a model's data was read. `categories` also reads all of a table's text columns."""
        from peakmeans.engine.opening import cache_bytes, open_with
        from peakmeans.features.preparation import reading_options

        columns, dims = values.items(self.columns), values.items(self.feature_dim)
        options: dict[str, Any] = {
            "columns": None if columns is None else [values.name_or_position(column) for column in columns],
            "keep": values.items(self.keep),
            "weights": self.weights,
            "variable": self.variable,
            "feature_dim": () if dims == ["none"] else dims and [values.name_or_position(dim) for dim in dims],
            "mask": self.mask,
            "nodata": self.nodata,
            "separator": self.separator,
            "header": self.header,
            "storage_options": values.storage_options(self.storage_options),
        }
        return open_with(data, options | reading_options(remembered, categories), cache_bytes(self.cache))

    def open_if_given(self, data: str | None) -> Dataset | None:
        if data is None and self != Reading():
            raise InputError("The options for reading need DATA. Give it, or leave them out.")
        return None if data is None else self.open(data)

    def storage_for(self, path: str, data: str) -> dict[str, Any]:
        """The storage options are those of the data's service, and no other is shown them."""
        from peakmeans.sources.storage.services import may_share_options

        return values.storage_options(self.storage_options) if may_share_options(data, path) else {}

    def locate(self, path: str, data: str) -> Location:
        from peakmeans.sources.storage.location import Location

        return Location(path, self.storage_for(path, data))


@dataclass(frozen=True)
class Modelling:
    """Parameters of the estimators, each named as there. None stands for the estimator's default."""

    method: Annotated[
        MethodName, Option(help="K-means; fuzzy or possibilistic c-means; Gustafson-Kessel; Gaussian mixture.")
    ] = "kmeans"
    metric: Annotated[
        str, _text("NAME|FILE", "euclidean, standardized, mahalanobis, cosine, weights or a matrix.", "--metric")
    ] = "euclidean"
    missing: Annotated[
        Literal["auto", "skip", "partial"] | None,
        Option(help="Skip rows with gaps, or use the values they have. auto skips up to a tenth of the rows."),
    ] = None
    prepare: Annotated[
        str | None,
        _text(
            "auto|A=STEP,B=STEP",
            "Scale, log, clip and encode the columns. Steps: raw, standardize, log, clip, onehot; the rest get auto.",
        ),
    ] = None
    m: Annotated[
        str | None, _text("M", "FCM's fuzziness, above 1. By default 2, or less if centres merge.", "-m", "--m")
    ] = None
    eta: Annotated[float | None, _text("NUMBER", "PFCM's exponent of typicalities, above 1; 2 by default.")] = None
    a: Annotated[
        float | None, _text("NUMBER", "PFCM's weight of memberships; 1 by default, 0 for pure PCM.", "-a", "--a")
    ] = None
    b: Annotated[float | None, _text("NUMBER", "PFCM's weight of typicalities; 1 by default.", "-b", "--b")] = None
    covariance_type: Annotated[
        Literal["full", "tied", "diag", "spherical"] | None, Option(help="Of a Gaussian mixture; full by default.")
    ] = None
    reg_covar: Annotated[float | None, _text("NUMBER", "Added to a mixture's variances; 1e-6 by default.")] = None
    random_state: Annotated[int | None, _text("N", "Makes the result repeatable.", "--seed", "--random-state")] = None

    def estimator(self, n_clusters: int, data: str, reading: Reading) -> Clusterer:
        from peakmeans.estimators.base import checked_method

        def parse(name: str, text: Any) -> Any:
            if name == "init" and (model := self.initial_model(reading, data)):
                return model
            if name in MATRICES and values.is_matrix(text):
                return values.matrix(text, reading.storage_for(text, data))
            if name == "checkpoint":
                return reading.locate(text, data)
            return PARSERS[name](text) if name in PARSERS else text

        given = {name: text for name, text in vars(self).items() if text is not None}
        model = estimator_class(given.pop("method"))(n_clusters)
        for name in given.keys() - model.get_params().keys():
            others = " or ".join(other for other in METHODS if name in estimator_class(other)().get_params())
            option = f"-{name}" if len(name) == 1 else f"--{name.replace('_', '-')}"
            raise InputError(f"{option} does not apply to {model.method.model.title}. Add --method {others}.")
        checked_method(model.set_params(**{name: parse(name, text) for name, text in given.items()}))
        return model

    def initial_model(self, reading: Reading, data: str) -> Location | None:
        """The model file or result folder that --init names, if it names one."""
        from peakmeans.outputs.model_file import model_file_at

        if (text := vars(self).get("init", "auto")).lower() in START_NAMES.split(", ") or text.startswith("["):
            return None
        place = model_file_at(reading.locate(text, data))
        with place.reading():
            # A model is a ZIP file of any name. Zipped centres are known by their suffix.
            unnamed = not place.basename.lower().endswith(".zip") and place.fs.isfile(place.path)
            is_model = place.basename.endswith(".pkm") or (unnamed and place.fs.head(place.path, 4) == b"PK\3\4")
        return place if is_model else None

    def open(self, reading: Reading, data: str) -> Dataset:
        """The data, read as that of the model which --init names was."""
        from peakmeans.outputs.model_file import read_model

        if model := self.initial_model(reading, data):
            return reading.open(data, read_model(model)[1].schema.selection)
        return reading.open(data, categories=self.prepare is not None)


@dataclass(frozen=True)
class Iterating(Modelling):
    """With those that say when to stop."""

    stop: Annotated[Literal["centers", "memberships"] | None, Option(help="What FCM's --tol applies to.")] = None
    tol: Annotated[
        float | None, _text("NUMBER", "The stopping tolerance: 1e-4 for kmeans, 1e-3 for gmm, else 1e-8.")
    ] = None
    max_iter: Annotated[int | None, _text("N", "The most centre updates; 300, or 100 for gmm.")] = None


@dataclass(frozen=True)
class Estimating(Iterating):
    """All of the estimators' parameters but `n_clusters`."""

    init: Annotated[
        str, _text("NAME|FILE", f"The start: {START_NAMES}, centres or a model. With settings: inofrep:bins=30.")
    ] = "auto"
    init_params: Annotated[str | None, _text("NAME", "A mixture's start, by scikit-learn's name for it.")] = None
    weights_init: Annotated[str | None, _text("JSON", "A mixture's first weights.")] = None
    means_init: Annotated[str | None, _text("JSON|FILE", "A mixture's first means.")] = None
    precisions_init: Annotated[str | None, _text("JSON", "A mixture's first inverse covariances.")] = None
    n_init: Annotated[str, _text("N", "Restarts. auto is 10 for random and elagha, and otherwise 1.")] = "auto"
    algorithm: Annotated[str, _text("NAME", "One pass an iteration: lloyd, bezdek, textbook (gk) or em (gmm).")] = (
        "auto"
    )
    checkpoint: Annotated[str | None, _text("FILE", "Keep the fit's progress here, and resume from it.")] = None
    verbose: Annotated[bool, Option("--verbose", "-v", help="Print each iteration.")] = False


Scheduler = Annotated[str | None, _text("ADDRESS", "Run on this Dask cluster, rather than on threads.")]
SchedulerFile = Annotated[str | None, _text("FILE", "Run on the Dask cluster that this file names.")]
MemoryLimit = Annotated[str | None, _text("SIZE", "The memory of each local worker, such as 2GB.")]


@dataclass(frozen=True)
class Running:
    """Where the work runs."""

    scheduler: Scheduler = None
    scheduler_file: SchedulerFile = None
    workers: Annotated[int | None, _text("N", "Run on this many local worker processes.")] = None
    memory_limit: MemoryLimit = None

    def connected(self) -> AbstractContextManager[Any]:
        """Gives the client, or None for threads."""
        from peakmeans.engine.connecting import connect

        cluster = connect(**vars(self))
        return cluster if self.workers is None else interrupts.ending_quietly(cluster)

    @contextmanager
    def working(self) -> Iterator[Any]:
        """Connected, with progress shown."""
        with terminal.showing_progress(), self.connected() as client:
            yield client


@dataclass(frozen=True)
class Labelling:
    """What is written for each row."""

    memberships: Annotated[bool, Option("--memberships", help="Also write each row's k memberships.")] = False
    typicalities: Annotated[
        bool, Option("--typicalities", help="With --method pfcm, also write how typical each row is of each cluster.")
    ] = False
    distances: Annotated[bool, Option("--distances", help="Also write each row's distance to its centre.")] = False
    nearest: Annotated[int | None, _text("N", "Also write each row's N nearest centres, and the distances.")] = None
    format: Annotated[
        FormatName | None, Option(help="Of the labels. By default the input's own kind; Parquet for any table.")
    ] = None
    partition_by_label: Annotated[
        bool, Option("--partition-by-label", help="Write a Parquet folder for each label.")
    ] = False
    smooth: Annotated[int, _text("R", "On a grid, weigh each cell by its neighbours within R cells.")] = 0

    def __post_init__(self) -> None:
        if self.partition_by_label and self.format not in (None, "parquet"):
            raise InputError("--partition-by-label needs --format parquet.")

    def check_for(self, estimator: Clusterer) -> None:
        """Call it before the fit, which would otherwise be lost."""
        if self.typicalities and not estimator.method.model.has_typicalities:
            raise InputError(f"--typicalities does not apply to {estimator.method.model.title}. Add --method pfcm.")
