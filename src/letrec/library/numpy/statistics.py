"""Spread, averages and covariance."""

from typing import Any

import numpy as np

from letrec.library.intrinsics import (
    as_index,
    convert,
    expand,
    fill,
    known,
    parts,
    promoted,
    select,
)
from letrec.library.numpy.arguments import ArrayLike, Axis, implements
from letrec.library.numpy.assignment import into
from letrec.library.numpy.complex_parts import conj, squared_size
from letrec.library.numpy.creation import as_inexact, asarray
from letrec.library.numpy.dtypes import FLOAT, finfo, promote_types
from letrec.library.numpy.reductions import (
    averaging_dtype,
    count_of,
    mean,
)
from letrec.library.numpy.shapes import (
    at_least_2d,
    expand_dims,
    one_axis,
    other_axes,
    size,
    some_axes,
    squeeze,
)


@implements(np.var, np.ndarray.var, np.generic.var, takes_root=False)
@implements(np.std, np.ndarray.std, np.generic.std, takes_root=True)
def var(
    takes_root: bool,
    a: ArrayLike,
    /,
    axis: Axis = None,
    dtype: Any = None,
    out: Any = None,
    ddof: Any = 0,
    keepdims: bool = False,
    *,
    where: ArrayLike = None,
    correction: Any = None,
) -> Any:
    if correction is not None and ddof != 0:
        raise ValueError("ddof and correction can't be provided simultaneously.")
    a = asarray(a)
    dtype = averaging_dtype(dtype, a.dtype)
    gaps, dtype = a - mean(a, axis, dtype, None, True, where=where), finfo(dtype).dtype
    squares = np.sum(squared_size(gaps), axis, dtype, None, keepdims, where=where)
    freedom = count_of(a, axis, keepdims, where) - (ddof if correction is None else correction)
    spread = squares / convert(np.maximum(freedom, 0), dtype)
    return into(out, flat_root(spread) if takes_root else spread)


def flat_root(spread: Any) -> Any:
    """A square root whose slope at zero is zero, as that of `abs` is."""
    return select(spread == 0, 0, np.sqrt(spread))


@implements(np.ptp)
def ptp(a: ArrayLike, axis: Axis = None, out: Any = None, keepdims: bool = False) -> Any:
    return into(out, np.max(a, axis, None, keepdims) - np.min(a, axis, None, keepdims))


@implements(np.average)
def average(
    a: ArrayLike,
    axis: Axis = None,
    weights: ArrayLike = None,
    returned: bool = False,
    *,
    keepdims: bool = False,
) -> Any:
    if weights is None:
        result, scale = mean(a, axis, keepdims=keepdims), size(a, axis)
    else:
        result, scale = _weighted_mean(a, axis, weights, keepdims)
    return (result, np.full_like(result, scale)[()]) if known(returned) else result


def _weighted_mean(a: Any, axis: Any, weights: Any, keepdims: bool) -> Any:
    a, weights = as_inexact(a), asarray(weights)
    if weights.ndim != a.ndim or weights.shape != a.shape:
        if axis is None:
            raise TypeError("Axis must be specified when shapes of a and weights differ.")
        if weights.ndim == a.ndim or weights.shape != (a.shape[one_axis(axis, a.ndim)],):
            raise ValueError(f"weights of shape {weights.shape} do not fit the shape {a.shape}")
        weights = expand_dims(weights, other_axes(some_axes(axis, a.ndim), a.ndim))
    scale = np.sum(weights, axis, promoted(a, weights), None, keepdims)
    if np.any(scale == 0):
        raise ZeroDivisionError("Weights sum to zero, can't be normalized")
    return np.sum(a * weights, axis, keepdims=keepdims) / scale, scale


def _variables(m: Any, rowvar: Any) -> Any:
    m = asarray(m, promote_types(promoted(m), FLOAT))
    if m.ndim > 2:
        raise ValueError("the observations have more than 2 dimensions")
    return m.T if m.ndim == 2 and not rowvar else at_least_2d(m)


def _observations(m: Any, y: Any, rowvar: Any) -> Any:
    rows = _variables(m, rowvar)
    return rows if y is None else np.concatenate((rows, _variables(y, rowvar)))


def _covariances(rows: Any, ddof: Any) -> Any:
    centred = rows - mean(rows, 1, keepdims=True)
    return centred @ conj(centred.T) / max(rows.shape[1] - as_index(ddof), 0)


def _observation_weights(given: Any, count: int) -> Any:
    weights = np.ones(count) if given is None else asarray(given, FLOAT)
    if weights.shape != (count,):
        raise RuntimeError("there must be one weight for each observation")
    if np.any(weights < 0):
        raise ValueError("weights cannot be negative")
    return weights


def _weighted_covariances(rows: Any, ddof: Any, fweights: Any, aweights: Any) -> Any:
    counts = _observation_weights(fweights, rows.shape[1])
    reliabilities = _observation_weights(aweights, rows.shape[1])
    if np.any(counts != np.rint(counts)):
        raise TypeError("fweights must be integer")
    weights = counts * reliabilities
    centred = rows - _weighted_mean(rows, 1, weights, True)[0]
    freedom = np.sum(weights) - as_index(ddof) * np.sum(weights * reliabilities) / np.sum(weights)
    return centred @ conj((centred * weights).T) / np.maximum(freedom, 0)


@implements(np.cov)
def cov(
    m: ArrayLike,
    y: ArrayLike = None,
    rowvar: Any = True,
    bias: Any = False,
    ddof: Any = None,
    fweights: ArrayLike = None,
    aweights: ArrayLike = None,
) -> Any:
    rows, ddof = _observations(m, y, rowvar), int(not bias) if ddof is None else ddof
    if fweights is None and aweights is None:
        matrix = _covariances(rows, ddof)
    else:
        matrix = _weighted_covariances(rows, ddof, fweights, aweights)
    single = y is None and (np.ndim(m) < 2 or len(matrix) == 1)
    return squeeze(matrix, (0, 1)) if single else matrix


@implements(np.corrcoef)
def corrcoef(x: ArrayLike, y: ArrayLike = None, rowvar: Any = True) -> Any:
    matrix = _covariances(_observations(x, y, rowvar), 1)
    scale = np.sqrt(np.diagonal(matrix).real)
    matrix = matrix / expand(scale, 1) / scale
    for part in parts(matrix):
        fill(part, np.clip(part, -1, 1))
    return matrix[0, 0] if y is None and (np.ndim(x) < 2 or len(matrix) == 1) else matrix
