"""Medians and quantiles, read from sorted vectors, in which NaN comes last."""

import math
from typing import Any

import numpy as np

from letrec.library.intrinsics import (
    allocate,
    convert,
    expand,
    in_order,
    in_order_of_operands,
    known,
    load,
    pick,
    promoted,
    refuse,
    store,
)
from letrec.library.numpy.arguments import ArrayLike, Axis, implements
from letrec.library.numpy.creation import as_floats, as_operand, asarray, unwrapped
from letrec.library.numpy.dtypes import FLOAT
from letrec.library.numpy.shapes import (
    as_vector,
    axes_last,
    drop_axes,
    moveaxis,
    reshaped,
    size,
    some_axes,
)
from letrec.library.numpy.sorting import sort
from letrec.library.registry import compile_time

_PLOTTING_POSITIONS = {
    "linear": (1.0, 1.0),
    "interpolated_inverted_cdf": (0.0, 1.0),
    "hazen": (0.5, 0.5),
    "weibull": (0.0, 0.0),
    "median_unbiased": (1 / 3, 1 / 3),
    "normal_unbiased": (3 / 8, 3 / 8),
}
"""The two parameters of each continuous method in Hyndman and Fan (1996)."""
_CHOOSING = ("lower", "higher", "nearest", "inverted_cdf")
"""The methods whose result is one of the elements."""


@compile_time
def _parameters(method: str) -> tuple[float, float]:
    np.quantile([0.0], 0.5, method=method)  # type: ignore[call-overload]
    if method not in (*_PLOTTING_POSITIONS, *_CHOOSING, "midpoint"):
        raise NotImplementedError(f"a quantile by the method {method!r} is not supported")
    return _PLOTTING_POSITIONS.get(method, (1.0, 1.0))


def _position(count: int, level: Any, method: str) -> Any:
    """Where among `count` sorted values a quantile lies."""
    alpha, beta = _parameters(method)
    if method == "inverted_cdf":
        return np.ceil(count * level - 1)
    if alpha != 1:
        return count * level + (alpha + level * (1 - alpha - beta)) - 1
    position = (count - 1) * level
    if method == "midpoint":
        return (np.floor(position) + np.ceil(position)) / 2
    if method == "lower" or method == "higher":
        return np.floor(position) if method == "lower" else np.ceil(position)
    return np.rint(position) if method == "nearest" else position


def _quantile_of(ordered: Any, count: int, level: Any, dtype: Any, method: str) -> Any:
    position = np.minimum(np.maximum(_position(count, level, method), -1), count)
    below = int(np.floor(position))
    low = load(ordered, min(max(below, 0), count - 1))
    if method in _CHOOSING:
        return low
    high, part = load(ordered, min(below + 1, count - 1)), convert(position - below, dtype)
    # From the nearer end, as NumPy does, so that the result stays between the two.
    return low + (high - low) * part if part < 0.5 else high - (high - low) * (1 - part)


def _median_of(ordered: Any, count: int, level: Any, dtype: Any, method: None) -> Any:
    upper = load(ordered, count // 2)
    return upper if count % 2 else (load(ordered, count // 2 - 1) + upper) / 2


def _order_statistics(
    read: Any,
    a: Any,
    levels: Any,
    axis: Any,
    keepdims: bool,
    skips_nan: bool,
    dtype: Any,
    method: Any,
) -> Any:
    ordered, wanted = sort(axes_last(a, axis)), as_vector(asarray(levels, FLOAT))
    outer, length = ordered.shape[:-1], ordered.shape[-1]
    rows = reshaped(ordered, math.prod(outer), length)
    found = allocate((len(wanted), len(rows)), dtype)
    for index in range(len(rows)):
        row, count = pick(rows, 0, index), length
        while count > 0 and np.isnan(load(row, count - 1)):
            count -= 1
        for at in range(len(wanted)):
            if count > 0 and (skips_nan or count == length):
                value = read(row, count, load(wanted, at), dtype, method)
                store(found, at, index, convert(value, dtype))
            else:
                store(found, at, index, convert(np.float64(math.nan), dtype))
    result = reshaped(found, *np.shape(levels), *outer)
    if skips_nan and np.ndim(levels) == 1:  # NumPy then works vector by vector
        result = moveaxis(in_order(moveaxis(result, 0, -1)), -1, 0)
    for index in some_axes(axis, a.ndim) if known(keepdims) else ():
        result = expand(result, np.ndim(levels) + index)
    return unwrapped(result)


@implements(np.median, skips_nan=False)
@implements(np.nanmedian, skips_nan=True)
def median(skips_nan: bool, a: ArrayLike, axis: Axis = None, *, keepdims: bool = False) -> Any:
    a = as_floats(a)
    found = _order_statistics(_median_of, a, 0.5, axis, True, skips_nan, a.dtype, None)
    if known(keepdims) or a.ndim == 0:
        return in_order_of_operands(found, a)
    return unwrapped(drop_axes(in_order_of_operands(found, a), some_axes(axis, a.ndim)))


@implements(np.quantile, in_percent=False, skips_nan=False)
@implements(np.nanquantile, in_percent=False, skips_nan=True)
@implements(np.percentile, in_percent=True, skips_nan=False)
@implements(np.nanpercentile, in_percent=True, skips_nan=True)
def quantile(
    in_percent: bool,
    skips_nan: bool,
    a: ArrayLike,
    q: ArrayLike,
    axis: Axis = None,
    *,
    method: str = "linear",
    keepdims: bool = False,
) -> Any:
    a, q, method = asarray(a), as_operand(q / 100 if in_percent else q), known(method)
    dtype = a.dtype if method in _CHOOSING else promoted(a, q)
    if a.dtype.kind == "c" or (
        method not in _CHOOSING and (a.dtype.kind == "b" or dtype.kind != "f")
    ):
        refuse("a quantile of complex numbers, of booleans, or of integers at an integer")
    if not np.all((q >= 0) & (q <= 1)):
        raise ValueError("Quantiles must be in the range [0, 1]")
    if size(a, axis) == 0 and not skips_nan:
        raise IndexError("there is no quantile of an empty sequence")
    return _order_statistics(_quantile_of, a, q, axis, keepdims, skips_nan, dtype, method)
