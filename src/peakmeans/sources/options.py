"""Choices of what to read: those that the user gives, and those that a fitted model remembers."""

import math
import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from peakmeans.errors import InputError

#: What tells the features apart: text, a frame's numbered columns, or only their places.
Naming = Literal["names", "numbers", "positions"]
#: The end of a name such as "embedding[3]", which is one element of a column of vectors.
ELEMENT = re.compile(r"\[\d+\]$")


@dataclass(frozen=True)
class Selection:
    """Which values of a source are its features, and how they were found. A model reads later inputs by it."""

    n_features: int = 0
    naming: Naming = "positions"
    #: What the source calls each feature, in order. None for all the columns of a plain array.
    labels: tuple[str, ...] | None = None
    #: For an array: its number of dimensions, the axis that holds the features, and that axis' stored length.
    ndim: int | None = None
    axis: int | None = None
    width: int | None = None
    variable: str | None = None
    feature_dim: str | None = None
    nodata: tuple[float, ...] = ()
    keep: tuple[str, ...] = ()
    separator: str | None = None
    header: bool | None = None
    #: In place of `axis` and `feature_dim`, where the features lie along no dimension or along several.
    axes: tuple[int, ...] | None = None
    feature_dims: tuple[str, ...] | None = None
    #: Which cells of several feature dimensions are features, as `flags.encode` gives it.
    feature_cells: str | None = field(default=None, repr=False)
    #: The name of the mask's column or variable; or the mask itself, from `flags.encode`; or a large mask's path.
    mask: str | None = None
    mask_cells: str | None = field(default=None, repr=False)
    mask_path: str | None = None
    #: Tells the data that a mask of the last two kinds belongs to: see `masks.py`.
    mask_owner: str | None = None

    @property
    def names(self) -> tuple[str, ...] | None:
        """As in scikit-learn, only text counts as a name."""
        return self.labels if self.naming == "names" else None

    @property
    def keys(self) -> tuple[str, ...]:
        """The labels, or else the column numbers."""
        return self.labels or tuple(map(str, range(self.n_features)))

    def mention(self, feature: int) -> str:
        """One feature as a message names it."""
        return repr(self.labels[feature]) if self.labels and self.naming != "positions" else f"feature {feature}"

    @property
    def titles(self) -> list[str]:
        """The features' names for messages and figures. The command line takes each of them in `columns`."""
        if self.naming == "positions" and self.labels and self.labels[0].startswith("column_"):
            return list(self.labels)
        is_numbered = all(map(str.isdecimal, self.keys))
        return list(self.names or (f"feature {key}" for key in (self.keys if is_numbered else range(self.n_features))))


@dataclass(frozen=True, repr=False)
class Options:
    """A given option must apply to the input. A remembered one is used only where it does, and where none is given."""

    columns: Sequence[Any] | None = None
    keep: Sequence[Any] | None = None
    #: The name of a column or variable. Weights given as an array are attached after opening.
    weights: str | None = None
    variable: str | None = None
    #: One dimension, or a tuple of any other number of them.
    feature_dim: str | int | tuple[str | int, ...] | None = None
    nodata: Any = None
    #: For text files: what lies between cells, and whether the first line names the columns.
    separator: str | None = None
    header: bool | None = None
    #: Text and categorical columns of a table to read as `Rows.categories`: their names, or True for all but keys.
    categories: Sequence[str] | bool = False
    #: How a model's training data was read.
    remembered: Selection | None = None
    #: The model's features, once they are known to go by name in this input. They stand in for `columns`.
    expected: Sequence[str] | None = None
    #: A column or variable of this name, if there is one, is the mask and no feature.
    mask: str | None = None

    def refuse(self, what: str, *names: str) -> None:
        """An option that would have no effect is more likely a mistake than a wish."""
        for name in names:
            if getattr(self, name) is not None:
                raise InputError(f"{name}={getattr(self, name)!r} does not apply to {what}. Leave it out.")

    def for_table(self, columns: Collection[str], naming: Naming = "names") -> Options:
        """With what is remembered applied to a table that has these columns."""
        if self.mask is not None and self.mask in columns:
            # The mask is read as a carried column.
            plain = replace(self, mask=None).for_table(columns, naming)
            return replace(plain, keep=tuple(dict.fromkeys([*map(str, plain.keep or ()), self.mask])))
        if (known := self.remembered) is None:
            return self
        keep = [name for name in known.keep if name in columns] if self.keep is None else self.keep
        alike = known.naming == naming != "positions"
        # A model of a plain array takes a frame's numbered columns in their numbers' order.
        present = set(known.keys) <= set(columns) and (known.labels or len(columns) == known.n_features)
        return replace(self.expecting(known.keys if alike or present else None), keep=keep, remembered=None)

    def expecting(self, names: Sequence[str] | None) -> Options:
        """Given columns that are the model's own, in any order, are put in the model's order."""
        if names is None:
            return self
        own = set(map(str, self.columns or ())) in (set(names), {ELEMENT.sub("", name) for name in names})
        return replace(self, columns=None if own else self.columns, expected=names)

    def with_variable(self, is_variable: Callable[[str], bool]) -> Options:
        """With the remembered variable, if the group has it and no other is asked for."""
        name = self.remembered and self.remembered.variable
        asked = self.variable is not None or (self.columns and all(is_variable(str(c)) for c in self.columns))
        return replace(self, variable=name) if name and not asked and is_variable(name) else self

    def feature_dim_among(self, dims: Sequence[Any]) -> Any:
        """The given feature dimension, or else the remembered one if it is among these."""
        known = self.remembered
        if self.feature_dim is not None or known is None:
            return self.feature_dim
        if known.feature_dims is not None and set(known.feature_dims) <= set(dims):
            return known.feature_dims
        return known.feature_dim if known.feature_dim in dims else None

    def feature_axis_of(self, shape: Sequence[int]) -> Any:
        """The given feature axes, or else the remembered ones if an array of this shape can have them."""
        known = self.remembered
        if self.feature_dim is not None or known is None:
            return self.feature_dim
        if known.axes == () and known.n_features == 1:
            return None if tuple(shape[1:]) == (1,) else ()
        axes = known.axes if known.axis is None else (known.axis,)
        if not axes or known.ndim != len(shape):
            return None
        return axes if math.prod(shape[axis] for axis in axes) in (known.width, known.n_features) else None

    def columns_of(self, width: int) -> Sequence[Any] | None:
        """The given columns, or else the remembered column numbers if they were chosen among as many."""
        known = self.remembered
        applies = known is not None and known.naming == "positions" and known.width == width
        return known.labels if known and applies and self.columns is None else self.columns


DEFAULTS = Options()


def listed(names: Sequence[Any], most: int = 12) -> str:
    """Names for a message."""
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(repr(name) for name in list(names)[:most]) + rest
