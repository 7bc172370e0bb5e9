"""From a block of an array, as stored, to rows of features."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from peakmeans.errors import InputError
from peakmeans.sources import flags
from peakmeans.sources.base import Region, Rows, working_dtype
from peakmeans.sources.layout import piece_rows, pieces
from peakmeans.sources.options import Options, Selection

# float32 keeps 24 bits, which leaves 6 below the step of a packed value up to this many steps from zero.
FLOAT32_STEPS = 2**18
PACKING_ATTRIBUTES = ("_FillValue", "missing_value", "nodata", "nodatavals", "scale_factor", "add_offset", "_Unsigned")


@dataclass(frozen=True)
class Packing:
    """How stored numbers stand for values: CF's sentinels, scale and offset."""

    missing: tuple[float, ...] = ()
    scale: float = 1.0
    offset: float = 0.0
    #: Whether stored integers stand for unsigned ones or for signed ones; None if they are what they seem.
    unsigned: bool | None = None
    #: Sentinels that are compared only after that change of sign, as xarray does with `missing_value`.
    missing_after_sign: tuple[float, ...] = ()

    def dtype(self, stored: np.dtype) -> np.dtype:
        if stored.kind != "f" and abs(self.offset) > FLOAT32_STEPS * abs(self.scale):
            return np.dtype(np.float64)
        return working_dtype(stored)

    def unpack(self, stored: NDArray, out: NDArray) -> None:
        numbers = stored
        if self.unsigned is not None and stored.dtype.kind in "iu":
            numbers = stored.view(f"{stored.dtype.byteorder}{'u' if self.unsigned else 'i'}{stored.itemsize}")
        np.copyto(out, numbers, casting="unsafe")
        if self.scale != 1:
            out *= self.scale
        if self.offset:
            out += self.offset
        checks = [(numbers, sentinel) for sentinel in (*self.missing, *self.missing_after_sign)]
        if numbers is not stored:
            checks += [(stored, sentinel) for sentinel in self.missing]
        for values, sentinel in checks:
            # A Python number is compared in the stored type, as it was rounded when stored.
            with np.errstate(over="ignore"):
                np.copyto(out, np.nan, where=values == sentinel)


PLAIN = Packing()


def sentinels(*values: Any) -> tuple[float, ...]:
    """The distinct numbers among declared missing values, each None, a number or several."""
    try:
        numbers = [number for value in values if value is not None for number in np.ravel(value).tolist()]
        numbers = [float(number) if isinstance(number, str) else number for number in numbers if number is not None]
        return tuple(
            {int(x) if float(x).is_integer() and abs(x) < 2**63 else x: None for x in numbers if not math.isnan(x)}
        )
    except TypeError, ValueError:
        raise InputError(f"nodata must be a number, not {[v for v in values if v is not None]}.") from None


def declared_packing(attrs: Mapping[str, Any], nodata: float | None) -> Packing:
    declared = (attrs.get(name) for name in ("_FillValue", "nodata", "nodatavals"))
    scale, offset = (np.asarray(attrs.get(*pair)).item() for pair in (("scale_factor", 1), ("add_offset", 0)))
    unsigned = {"true": True, "false": False}.get(str(attrs.get("_Unsigned")).lower())
    missing, late = sentinels(nodata, *declared), sentinels(attrs.get("missing_value"))
    if unsigned is None:
        missing, late = sentinels(missing, late), ()
    return Packing(missing, float(scale), float(offset), unsigned, late)


@dataclass(frozen=True)
class Decoder:
    """Where an array's features lie, which of them are wanted, and how they are packed."""

    #: None for an array that is a single feature. The cells of several axes are numbered in C order.
    axis: int | tuple[int, ...] | None
    n_features: int
    dtype: np.dtype
    columns: tuple[int, ...] | None = None
    packing: Packing = PLAIN
    #: The stored array's shape.
    shape: tuple[int, ...] = ()

    @property
    def axes(self) -> tuple[int, ...]:
        return () if self.axis is None else self.axis if isinstance(self.axis, tuple) else (self.axis,)

    @property
    def features(self) -> Selection:
        labels, axes = tuple(map(str, self.columns or ())), self.axes
        lengths = [self.shape[axis] for axis in axes] if self.shape else []
        found = Selection(self.n_features, "positions", labels or None, len(self.shape))
        found = replace(found, width=math.prod(lengths) if lengths else None)
        if len(lengths) > 1:
            found = replace(found, feature_cells=flags.of_positions(lengths, self.columns))
        return replace(found, axis=axes[0]) if len(axes) == 1 else replace(found, axes=axes)

    def row_axes(self, per_axis: Sequence[Any]) -> tuple[Any, ...]:
        return tuple(value for axis, value in enumerate(per_axis) if axis not in self.axes)

    def selection(self, region: Region, features: Any = None) -> tuple[Any, ...]:
        """The region, with `features` along each feature axis: by default, all of it."""
        indices = list(region)
        for axis in sorted(self.axes):
            whole = slice(0, self.shape[axis] if self.shape else None)
            indices.insert(axis, whole if features is None else features)
        return tuple(indices)

    def flatten(self, block: NDArray, order: Sequence[int] | None = None) -> NDArray:
        """Rows by stored features, as a view where the memory order allows one. `order` permutes the row axes."""
        axes, rows = self.axes, self.row_axes(range(block.ndim))
        rows = rows if order is None else tuple(rows[axis] for axis in order)
        width = math.prod(block.shape[axis] for axis in axes)
        if not axes or block.ndim - 1 in axes:
            return block.transpose(*rows, *axes).reshape(-1, width)
        return block.transpose(*axes, *rows).reshape(width, -1).T

    def rows(self, block: NDArray) -> Iterator[Rows]:
        stored = self.flatten(block)
        for piece in pieces(len(stored), piece_rows(self.n_features, self.dtype, converted=self.converts(stored))):
            yield Rows(self.decode(stored[piece]))

    def converts(self, stored: NDArray) -> bool:
        """Whether these rows need a copy, here or in the engine, before a kernel can take them."""
        return self.packing != PLAIN or stored.dtype != self.dtype or self.axes[:1] in ((), (0,))

    def decode(self, stored: NDArray) -> NDArray:
        if self.columns is not None:
            stored = stored[:, self.columns]
        masked = type(stored) is not np.ndarray and hasattr(stored, "mask")
        if self.packing == PLAIN and not masked and stored.dtype.isnative:
            return stored
        values = np.empty_like(stored, self.dtype, subok=False)
        self.packing.unpack(np.asarray(stored), values)
        if masked:
            values[np.ma.getmaskarray(stored)] = np.nan
        return values


def check_real(dtype: np.dtype, name: str) -> None:
    if dtype.kind == "c":
        raise InputError(f"Complex data not supported: {name} is {dtype}. Pass its parts as two features.")
    if dtype.kind not in "biuf":
        raise InputError(f"Only numbers can be clustered, and {name} holds {dtype}.")


def check_not_empty(shape: tuple[int, ...], n_features: int, name: str) -> None:
    if 0 in shape:
        missing = "sample" if n_features else "feature"
        raise InputError(f"Found {name} with 0 {missing}(s) (shape={shape}) while a minimum of 1 is required.")


def plain_decoder(name: str, shape: tuple[int, ...], dtype: np.dtype, options: Options) -> Decoder:
    """For an array whose axes have no names."""
    options.refuse(f"{name}, which has no named columns", "keep", "weights", "variable")
    check_real(dtype, name)
    axes = _feature_axes(name, shape, options.feature_axis_of(shape))
    width = math.prod(shape[axis] for axis in axes)
    check_not_empty(shape, width, name)
    chosen = options.columns_of(width)
    columns = None if chosen is None else column_numbers(chosen, width, name)
    packing = PLAIN if options.nodata is None else Packing(sentinels(options.nodata))
    n_features = len(columns) if columns else width
    return Decoder(as_axis(axes), n_features, working_dtype(dtype), columns if axes else None, packing, tuple(shape))


def as_axis(axes: tuple[int, ...]) -> int | tuple[int, ...] | None:
    """Feature axes as `Decoder.axis` takes them."""
    return axes[0] if len(axes) == 1 else axes or None


def column_numbers(columns: Sequence[Any], width: int, name: str) -> tuple[int, ...]:
    for column in columns:
        if not _is_index(column, width):
            raise InputError(f"There is no column {column!r} in {name}: they are numbered 0 to {width - 1}.")
    return tuple(int(column) % width for column in columns)


def _feature_axes(name: str, shape: tuple[int, ...], feature_dim: Any) -> tuple[int, ...]:
    if feature_dim == () and shape:
        return ()
    if len(shape) < 2:
        raise InputError(
            f"Expected 2D array, got {len(shape)}D array instead ({name}, shape {shape}). Reshape your data "
            "with reshape(-1, 1) if it is one feature, or reshape(1, -1) if it is one row."
        )
    if feature_dim is None and len(shape) == 2:
        return (1,)
    given = feature_dim if isinstance(feature_dim, tuple) else (feature_dim,)
    axes = tuple(int(axis) % len(shape) for axis in given if _is_index(axis, len(shape)))
    if not len(given) == len(set(axes)) < len(shape):
        raise InputError(
            f"Found {name} with dim {len(shape)} (shape {shape}). "
            f"Give the number of the axis that holds the features as feature_dim, from 0 to {len(shape) - 1}, "
            "or several that leave one for the rows; or `feature_dim=()` if each cell is one value."
        )
    return axes


def _is_index(value: Any, length: int) -> bool:
    """Digits count too, since the command line gives text."""
    return str(value).removeprefix("-").isdecimal() and -length <= int(value) < length
