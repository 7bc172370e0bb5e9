"""What to open and how: as arguments, and as the text in the page's boxes."""

import csv
import inspect
import io
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

import peakmeans as pm
from peakmeans.engine.dataset import Dataset
from peakmeans.errors import InputError
from peakmeans.sources.storage.secrets import without_credentials

#: The boxes under Options. All but "classes" are arguments of `open_dataset`.
OPTIONS = {
    "columns": "Features",
    "classes": "Class column",
    "weights": "Weights",
    "nodata": "No-data value",
    "variable": "Variable",
    "feature_dim": "Feature axis",
    "mask": "Mask",
    "separator": "Separator",
}
#: The arguments that take several names.
LISTS = ("columns", "keep", "feature_dim")


@dataclass(frozen=True, eq=False)
class Input:
    source: Any = None
    #: Those that were given: arguments of `open_dataset`, "classes" and "prepare".
    options: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, data: Dataset) -> Input:
        """How it was opened."""
        source, options = data.opened_as or (data, {})
        public = inspect.signature(pm.open_dataset).parameters
        options = {name: value for name, value in options.items() if value is not None and name in public}
        options |= {name: np.ravel(np.array(options[name], object)).tolist() for name in LISTS if name in options}
        return cls(source, options | ({} if data.cache is None else {"cache": data.cache}))

    @property
    def path(self) -> str | None:
        """Free of credentials; None if the rows are in memory."""
        return stored_name(self.source) if isinstance(self.source, str | os.PathLike) else None

    @property
    def texts(self) -> dict[str, str]:
        """What the boxes show for it."""
        texts = {name: _as_text(self.options.get(name)) for name in (*OPTIONS, "prepare")}
        return texts | {"path": "" if self.path is None else _as_text(os.fspath(self.source))}

    def edited(self, texts: Mapping[str, str]) -> Input:
        """What the boxes ask for. Options that have no box, such as credentials, never go to another path."""
        own, path = self.texts, texts["path"].strip()
        base = self if path == own["path"] else Input(path or None)
        if base.source is None:
            raise InputError("Type the path or URL of a table, an array or a raster.")
        shown = base.texts
        changes = {name: _parsed(name, texts[name]) for name in (*OPTIONS, "prepare") if texts[name] != shown[name]}
        options = {**base.options, **changes}
        return Input(base.source, {name: value for name, value in options.items() if value is not None})

    def open(self) -> Dataset:
        if isinstance(self.source, Dataset):
            return self.source
        reading = {name: value for name, value in self.options.items() if name not in ("classes", "prepare")}
        return pm.open_dataset(self.source, **reading)


def in_words(texts: Mapping[str, str]) -> str:
    """The options that are set."""
    return "; ".join(f"{title}: {texts[name]}" for name, title in OPTIONS.items() if texts[name])


def stored_name(path: str | os.PathLike[str]) -> str:
    """A name that finds the same data from any folder."""
    name = os.fspath(path)
    return without_credentials(name) if "://" in name else os.path.abspath(os.path.expanduser(name))


def _as_text(value: Any) -> str:
    if isinstance(value, str):
        return without_credentials(value) if "://" in value else value
    if isinstance(value, list):
        line = io.StringIO()
        csv.writer(line, lineterminator="").writerow(value or ["none"])
        return line.getvalue()
    return "" if value is None else str(value).removesuffix(".0") if np.isscalar(value) else "(in memory)"


def _parsed(name: str, text: str) -> Any:
    if not (text := text if name == "separator" else text.strip()):
        return None
    if name in LISTS:
        [items] = csv.reader([text], skipinitialspace=True)
        if name == "feature_dim" and items == ["none"]:
            return []
        # Tables take 2020 as the name "2020", and arrays as a position.
        return [int(item) if item.removeprefix("-").isdecimal() and str(int(item)) == item else item for item in items]
    try:
        return float(text) if name == "nodata" else text
    except ValueError:
        raise InputError(f"The no-data value must be a number, not {text!r}.") from None
