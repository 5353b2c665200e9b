"""Spread, order statistics and counts."""

import math
from typing import Any

import numpy as np

from letrec.library.arrays.arguments import ArrayLike, implements
from letrec.library.arrays.complex_parts import conjugated, squared_size
from letrec.library.arrays.creation import (
    as_floats,
    as_inexact,
    as_operand,
    asarray,
    unwrapped,
    zeros,
)
from letrec.library.arrays.dtypes import FLOAT, INT, common_dtype, float_limits
from letrec.library.arrays.indexing import integer_indices, take
from letrec.library.arrays.reductions import (
    along,
    averaging_dtype,
    largest,
    mean,
    smallest,
    total,
)
from letrec.library.arrays.shapes import (
    as_vector,
    at_least_2d,
    axes_last,
    expand_dims,
    move_axis,
    one_axis,
    other_axes,
    size_of,
    some_axes,
    squeeze,
)
from letrec.library.arrays.sorting import sort
from letrec.library.arrays.ufunc_methods import reduce
from letrec.library.intrinsics import (
    as_index,
    convert,
    expand,
    fill,
    known,
    load,
    parts,
    promoted,
    refuse,
    select,
    store,
    unrolled,
)


@implements(np.var, np.ndarray.var)
def variance(
    a: ArrayLike,
    /,
    axis: Any = None,
    dtype: Any = None,
    *,
    ddof: Any = 0,
    keepdims: bool = False,
    correction: Any = None,
) -> Any:
    if correction is not None and ddof != 0:
        raise ValueError("ddof and correction can't be provided simultaneously.")
    a = asarray(a)
    dtype = averaging_dtype(dtype, a.dtype)
    gaps, dtype = a - mean(a, axis, dtype, None, True), float_limits(dtype).dtype
    squares = total(squared_size(gaps), axis, dtype, None, keepdims)
    freedom = size_of(a, axis) - (ddof if correction is None else correction)
    return squares / convert(np.maximum(freedom, 0), dtype)


@implements(np.std, np.ndarray.std)
def deviation(
    a: ArrayLike,
    /,
    axis: Any = None,
    dtype: Any = None,
    *,
    ddof: Any = 0,
    keepdims: bool = False,
    correction: Any = None,
) -> Any:
    return np.sqrt(variance(a, axis, dtype, ddof=ddof, keepdims=keepdims, correction=correction))


@implements(np.ptp)
def peak_to_peak(a: ArrayLike, axis: Any = None, *, keepdims: bool = False) -> Any:
    return largest(a, axis, keepdims=keepdims) - smallest(a, axis, keepdims=keepdims)


@implements(np.average)
def average(
    a: ArrayLike, axis: Any = None, weights: ArrayLike = None, *, keepdims: bool = False
) -> Any:
    if weights is None:
        return mean(a, axis, keepdims=keepdims)
    a, weights = as_inexact(a), asarray(weights)
    if weights.ndim != a.ndim:
        if axis is None:
            raise TypeError("Axis must be specified when shapes of a and weights differ.")
        if weights.shape != (a.shape[one_axis(axis, a.ndim)],):
            raise ValueError(f"weights of shape {weights.shape} do not fit the shape {a.shape}")
        weights = expand_dims(weights, other_axes(some_axes(axis, a.ndim), a.ndim))
    elif weights.shape != a.shape:
        if axis is None:
            raise TypeError("Axis must be specified when shapes of a and weights differ.")
        raise ValueError(f"weights of shape {weights.shape} do not fit the shape {a.shape}")
    scale = total(weights, axis, promoted(a, weights), None, keepdims)
    if np.any(scale == 0):
        raise ZeroDivisionError("Weights sum to zero, can't be normalized")
    return total(a * weights, axis, keepdims=keepdims) / scale


@implements(np.nansum)
def nan_sum(a: ArrayLike, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Any:
    a = asarray(a)
    return total(select(a != a, False, a), axis, dtype, None, keepdims)


@implements(np.nanmean)
def nan_mean(a: ArrayLike, axis: Any = None, *, keepdims: bool = False) -> Any:
    a = as_inexact(a)
    return nan_sum(a, axis, keepdims=keepdims) / total(a == a, axis, a.dtype, None, keepdims)


@implements(np.nanvar)
def nan_variance(a: ArrayLike, axis: Any = None, *, ddof: Any = 0, keepdims: bool = False) -> Any:
    a = as_floats(a)
    gaps = select(a != a, 0, a - nan_mean(a, axis, keepdims=True))
    freedom = total(a == a, axis, a.dtype, None, keepdims) - convert(ddof, a.dtype)
    return select(freedom > 0, total(gaps * gaps, axis, keepdims=keepdims) / freedom, math.nan)


@implements(np.nanstd)
def nan_deviation(a: ArrayLike, axis: Any = None, *, ddof: Any = 0, keepdims: bool = False) -> Any:
    return np.sqrt(nan_variance(a, axis, ddof=ddof, keepdims=keepdims))


@implements(np.nanmax)
def nan_max(a: ArrayLike, axis: Any = None, *, keepdims: bool = False) -> Any:
    return reduce(np.fmax, a, axis, keepdims=keepdims)


@implements(np.nanmin)
def nan_min(a: ArrayLike, axis: Any = None, *, keepdims: bool = False) -> Any:
    return reduce(np.fmin, a, axis, keepdims=keepdims)


def _median_of(vector: Any) -> Any:
    ordered, count = sort(vector), len(vector)
    if count == 0 or np.isnan(load(ordered, count - 1)):
        return convert(math.nan, vector.dtype)
    upper = load(ordered, count // 2)
    return upper if count % 2 else (load(ordered, count // 2 - 1) + upper) / 2


@implements(np.median)
def median(a: ArrayLike, axis: Any = None, *, keepdims: bool = False) -> Any:
    a = as_floats(a)
    return along(_median_of, a, axis, a.dtype, keepdims)


@implements(np.quantile)
def quantile(a: ArrayLike, q: ArrayLike, axis: Any = None, *, keepdims: bool = False) -> Any:
    a, q = asarray(a), as_operand(q)
    if a.dtype.kind == "b" or promoted(a, q).kind != "f":
        refuse("a quantile of booleans, or of integers at an integer")
    if not np.all((q >= 0) & (q <= 1)):
        raise ValueError("Quantiles must be in the range [0, 1]")
    ordered = move_axis(sort(axes_last(a, axis)), -1, 0)
    position = (len(ordered) - 1) * as_floats(q)
    below = convert(np.floor(position), INT)
    low, high = take(ordered, below, 0), take(ordered, np.minimum(below + 1, len(ordered) - 1), 0)
    spare = unrolled(np.ndim(q) + ordered.ndim - 1)[np.ndim(q) :]
    part = convert(expand_dims(position - np.floor(position), spare), promoted(a, q))
    # From the nearer end, as NumPy does, so that the result stays between the two.
    value = select(part < 0.5, low + (high - low) * part, high - (high - low) * (1 - part))
    value = value if promoted(q).kind == "f" else low
    result = asarray(select(np.isnan(ordered[-1]), math.nan, value))
    if known(keepdims):
        for index in some_axes(axis, a.ndim):
            result = expand(result, np.ndim(q) + index)
    return unwrapped(result)


@implements(np.percentile)
def percentile(a: ArrayLike, q: ArrayLike, axis: Any = None, *, keepdims: bool = False) -> Any:
    return quantile(a, as_operand(q) / 100, axis, keepdims=keepdims)


def _variables(m: Any, rowvar: Any) -> Any:
    m = asarray(m, common_dtype(promoted(m), FLOAT))
    if m.ndim > 2:
        raise ValueError("the observations have more than 2 dimensions")
    return m.T if m.ndim == 2 and not rowvar else at_least_2d(m)


def _covariances(m: Any, y: Any, rowvar: Any, ddof: Any) -> Any:
    rows = _variables(m, rowvar)
    if y is not None:
        rows = np.concatenate((rows, _variables(y, rowvar)))
    centred = rows - mean(rows, 1, keepdims=True)
    return centred @ conjugated(centred.T) / max(rows.shape[1] - as_index(ddof), 0)


@implements(np.cov)
def covariance(
    m: ArrayLike, y: ArrayLike = None, rowvar: Any = True, bias: Any = False, ddof: Any = None
) -> Any:
    matrix = _covariances(m, y, rowvar, int(not bias) if ddof is None else ddof)
    single = y is None and (np.ndim(m) < 2 or len(matrix) == 1)
    return squeeze(matrix, (0, 1)) if single else matrix


@implements(np.corrcoef)
def correlation(x: ArrayLike, y: ArrayLike = None, rowvar: Any = True) -> Any:
    matrix = _covariances(x, y, rowvar, 1)
    scale = np.sqrt(np.diagonal(matrix).real)
    matrix = matrix / expand(scale, 1) / scale
    for part in parts(matrix):
        fill(part, np.clip(part, -1, 1))
    return matrix[0, 0] if y is None and (np.ndim(x) < 2 or len(matrix) == 1) else matrix


@implements(np.bincount)
def bincount(x: Any, /, weights: ArrayLike = None, minlength: Any = 0) -> Any:
    bins = integer_indices(x)
    if bins.ndim != 1 or minlength < 0 or (len(bins) > 0 and smallest(bins) < 0):
        raise ValueError("`bincount` needs a vector and a `minlength` that are not negative")
    count = max(as_index(largest(bins)) + 1 if len(bins) else 0, as_index(minlength))
    if weights is not None:
        weights = asarray(weights, FLOAT)
        if weights.shape != bins.shape:
            raise ValueError("The weights and list don't have the same length.")
    result = zeros(count, INT if weights is None else FLOAT)
    for index in range(len(bins)):
        chosen = load(bins, index)
        store(
            result, chosen, load(result, chosen) + (1 if weights is None else load(weights, index))
        )
    return result


@implements(np.histogram)
def histogram(
    a: ArrayLike,
    bins: ArrayLike = 10,
    range: Any = None,
    density: Any = None,
    weights: ArrayLike = None,
) -> Any:
    if weights is not None and weights.shape != np.shape(a):
        raise ValueError("weights should have the same shape as a.")
    values = as_vector(a)
    edges = bins if np.ndim(bins) > 0 else _even_edges(values, as_index(bins), range)
    if edges.ndim != 1 or np.any(edges[:-1] > edges[1:]):
        raise ValueError("`bins` must be a vector that increases monotonically")
    count = len(edges) - 1
    inside = np.flatnonzero((values >= edges[0]) & (values <= edges[-1]))
    chosen = np.minimum(np.searchsorted(edges, values[inside], "right"), count) - 1
    if weights is None:
        counts = bincount(chosen, None, count)
    else:
        counts = zeros(count, weights.dtype)
        np.add.at(counts, chosen, as_vector(weights)[inside])
    if known(density):
        return counts / asarray(np.diff(edges), FLOAT) / total(counts), edges
    return counts, edges


def _even_edges(values: Any, count: int, ends: Any) -> Any:
    values = as_floats(values)
    if ends is not None:
        low, high = ends
    elif len(values) == 0:
        low, high = convert(0, values.dtype), convert(1, values.dtype)
    else:
        low, high = smallest(values), largest(values)
    if count < 1 or not -math.inf < low <= high < math.inf:
        raise ValueError("a histogram needs at least one bin, and a finite range that is in order")
    margin = 0.5 if low == high else 0.0
    edges = np.linspace(low - margin, high + margin, count + 1, dtype=promoted(values, low, high))
    if np.any(edges[:-1] >= edges[1:]):
        raise ValueError(f"the range of the data is too small for {count} bins")
    return edges
