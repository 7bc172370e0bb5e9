"""The folder that `--out` names. It appears complete or not at all."""

import contextlib
import posixpath
from collections.abc import Collection, Iterable
from typing import TYPE_CHECKING, Any

from peakmeans.cli.options import Labelling
from peakmeans.cli.terminal import to_json
from peakmeans.errors import OutputExistsError

if TYPE_CHECKING:
    from peakmeans.engine.dataset import Dataset
    from peakmeans.sources.location import Location

MODEL, SUMMARY = "model.pkm", "summary.json"
RESULT_NAMES = ("labels.zarr", "labels.parquet", MODEL, SUMMARY)


class _OnlyTrying(Exception):
    pass


def check_writable(target: "Location", overwrite: bool, inputs: Iterable["Location"]) -> None:
    """Try the place now, so that hours of work are not lost to it."""
    from peakmeans.outputs.staging import staged

    with contextlib.suppress(_OnlyTrying), staged(target, overwrite=overwrite, inputs=inputs) as stage:
        with stage.writing():
            stage.fs.pipe_file(stage.path, b"")
        raise _OnlyTrying


def check_replaceable(folder: "Location", own_names: Collection[str], mark: str) -> None:
    """A slip in the path must not cost the user other files. `mark` is a name that such a folder always holds."""
    with folder.writing():
        if not folder.fs.exists(folder.path):
            return
        paths = folder.fs.ls(folder.path, detail=False)
    names = {posixpath.basename(path.rstrip("/")) for path in paths}
    if names and (mark not in names or names - set(own_names)):
        stray = min(names - set(own_names) or names)
        raise OutputExistsError(
            f"{folder.name} is not just an earlier result: it has {stray}. Choose another --out, or remove it yourself."
        )


def fill(
    stage: "Location", model: Any, data: "Dataset", labelling: Labelling, result: dict[str, Any]
) -> dict[str, str]:
    """Write the labels, the model and the summary into a staged folder. Returns where they will be."""
    format = labelling.format or ("parquet" if data.source.tabular or labelling.partition_by_label else "zarr")
    files = {"labels": stage / f"labels.{format}", "model": stage / MODEL, "summary": stage / SUMMARY}
    model.write(data, files["labels"], **vars(labelling))
    model.save(files["model"])
    with stage.writing():
        stage.fs.pipe_file(files["summary"].path, to_json(result).encode() + b"\n")
    return {name: file.name for name, file in files.items()}
