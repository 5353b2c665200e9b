"""What all interpolants do: find the interval of a point, and gather the values at many."""

from typing import Any

import numpy as np

from letrec.library.intrinsics import allocate, load, refuse, unrolled
from letrec.library.numpy.creation import asarray
from letrec.library.numpy.dtypes import FLOAT, promote_types
from letrec.library.registry import outlined


def real(x: Any) -> Any:
    if np.iscomplexobj(x):
        refuse("interpolation at complex points")
    return asarray(x, FLOAT)


def data(y: Any, axis: int = 0) -> Any:
    """A copy in double precision, with the axis of the points first."""
    y = asarray(y)
    return np.array(np.moveaxis(y, axis, 0), promote_types(y.dtype, FLOAT), order="C")


@outlined
def interval(knots: Any, x: Any, first: int, last: int) -> int:
    """The last index from `first` to `last` whose knot is not above `x`, or else `first`."""
    count = last - first + 1
    while count > 1:
        half = count >> 1
        first = first + half if load(knots, first + half) <= x else first
        count -= half
    return first


def wrapped(x: Any, low: Any, high: Any) -> Any:
    return low + (x - low) % (high - low)


def at_each(function: Any, x: Any, table: Any, axis: int = 0) -> Any:
    """Each value is like a row of `table`. The axes of the points go in at `axis` among its own."""
    x = real(x)
    if x.ndim == 0:
        return np.array(function(x[()]), table.dtype)
    points, values = x.ravel(), allocate((x.size, *table.shape[1:]), table.dtype)
    for index in range(len(points)):
        values[index] = function(load(points, index))
    values = values.reshape(x.shape + table.shape[1:])
    for at in unrolled(table.ndim)[1:]:
        if axis == at:
            return np.moveaxis(values, unrolled(x.ndim), unrolled(at + x.ndim)[at:])
    return values


def require_increasing(x: Any, y: Any) -> None:
    if x.ndim != 1 or len(x) < 2 or len(x) != len(y):
        raise ValueError("`x` must be a vector of at least two points, one for each value of `y`")
    if not (np.all(np.isfinite(x)) and np.all(np.isfinite(y))):
        raise ValueError("`x` and `y` must contain only finite values.")
    if np.any(x[1:] <= x[:-1]):
        raise ValueError("`x` must be strictly increasing sequence.")


NEVER, BY_THE_ENDS, PERIODICALLY = range(3)
"""The ways to extrapolate."""


def extrapolation(extrapolate: Any) -> int:
    if isinstance(extrapolate, str):
        return PERIODICALLY if extrapolate == "periodic" else BY_THE_ENDS
    return BY_THE_ENDS if extrapolate else NEVER


def as_scipys(way: int) -> Any:
    return (False, True, "periodic")[way]
