"""Diagonals and triangles."""

from typing import Any

import numpy as np

from letrec.library.intrinsics import (
    allocate,
    as_index,
    convert,
    expand,
    fill,
    known,
    load,
    narrow,
    pick,
    primitive,
    refuse,
    select,
    store,
)
from letrec.library.numpy.arguments import ArrayLike, implements
from letrec.library.numpy.assignment import as_source, require_writable
from letrec.library.numpy.creation import array, asarray, zeros
from letrec.library.numpy.indexing import nonzero
from letrec.library.numpy.shapes import as_vector, moveaxis, read_only, sliced
from letrec.library.registry import compile_time
from letrec.primitives.array import RESTRIDE


@implements(np.eye)
def eye(N: Any, M: Any = None, k: Any = 0, dtype: Any = None, order: Any = None) -> Any:
    result, offset = zeros((N, N if M is None else M), dtype, order), as_index(k)
    for row in range(max(-offset, 0), min(result.shape[0], result.shape[1] - offset)):
        store(result, row, row + offset, convert(1, result.dtype))
    return result


@implements(np.identity)
def identity(n: Any, dtype: Any = None) -> Any:
    return eye(n, dtype=dtype)


@compile_time
def _diagonal_sources(rank: int) -> tuple[tuple[int, ...], ...]:
    return (*((axis,) for axis in range(rank - 2)), (rank - 2, rank - 1))


def diagonal_view(a: Any, offset: Any, axis1: int, axis2: int) -> Any:
    """A diagonal that can be written through."""
    stack, offset = moveaxis(asarray(a), (axis1, axis2), (-2, -1)), as_index(offset)
    outer, (rows, columns) = stack.shape[:-2], stack.shape[-2:]
    row, column = max(-offset, 0), max(offset, 0)
    count = max(min(rows - row, columns - column), 0)
    square = narrow(narrow(stack, len(outer), row, count), len(outer) + 1, column, count)
    return primitive(RESTRIDE, _diagonal_sources(stack.ndim), square, *outer, count)


@implements(np.diagonal, np.ndarray.diagonal)
def diagonal(a: ArrayLike, /, offset: Any = 0, axis1: int = 0, axis2: int = 1) -> Any:
    return read_only(diagonal_view(a, offset, axis1, axis2))


@implements(np.linalg.diagonal)
def last_diagonal(x: ArrayLike, /, *, offset: Any = 0) -> Any:
    return diagonal(x, offset, -2, -1)


@implements(np.trace, np.ndarray.trace)
def trace(
    a: ArrayLike, /, offset: Any = 0, axis1: int = 0, axis2: int = 1, dtype: Any = None
) -> Any:
    return np.sum(diagonal_view(a, offset, axis1, axis2), -1, dtype)


@implements(np.linalg.trace)
def last_trace(x: ArrayLike, /, *, offset: Any = 0, dtype: Any = None) -> Any:
    return trace(x, offset, -2, -1, dtype)


@implements(np.diag)
def diag(v: ArrayLike, k: Any = 0) -> Any:
    v, offset = asarray(v), as_index(k)
    if v.ndim == 2:
        return diagonal(v, offset)
    if v.ndim != 1:
        raise ValueError("Input must be 1- or 2-d.")
    size, row, column = len(v) + abs(offset), max(-offset, 0), max(offset, 0)
    result = allocate((size, size), v.dtype)
    for index in range(len(v)):
        store(result, row + index, column + index, load(v, index))
    return result


@implements(np.diagflat)
def diagflat(v: ArrayLike, k: Any = 0) -> Any:
    return diag(as_vector(v), k)


@implements(np.fill_diagonal)
def fill_diagonal(a: Any, val: ArrayLike) -> None:
    if a.ndim != 2:
        refuse("`np.fill_diagonal` of anything but a matrix")
    require_writable(a)
    values = array(as_vector(as_source(val, a.dtype)), a.dtype)
    for index in range(min(a.shape) if len(values) else 0):
        store(a, index, index, load(values, index % len(values)))


@implements(np.diag_indices)
def diag_indices(n: Any, ndim: int = 2) -> Any:
    return (np.arange(n),) * known(ndim)


@implements(np.diag_indices_from)
def diag_indices_from(arr: Any) -> Any:
    if arr.ndim < 2 or min(arr.shape) != max(arr.shape):
        raise ValueError("the array must have at least two axes, all of one length")
    return diag_indices(len(arr), arr.ndim)


def _below(rows: Any, columns: Any, offset: Any) -> Any:
    """Whether each place is on or below the diagonal at this offset."""
    return expand(np.arange(rows), 1) + offset >= np.arange(rows if columns is None else columns)


@implements(np.tri)
def tri(N: Any, M: Any = None, k: Any = 0, dtype: Any = float) -> Any:
    return asarray(_below(N, M, k), dtype)


@implements(np.tril)
def tril(m: ArrayLike, k: Any = 0) -> Any:
    m = asarray(m)
    return select(_below(m.shape[-2:][0], m.shape[-1], k), m, False)


@implements(np.triu)
def triu(m: ArrayLike, k: Any = 0) -> Any:
    m = asarray(m)
    return select(_below(m.shape[-2:][0], m.shape[-1], k - 1), False, m)


@implements(np.tril_indices)
def tril_indices(n: Any, k: Any = 0, m: Any = None) -> Any:
    return nonzero(_below(n, m, k))


@implements(np.triu_indices)
def triu_indices(n: Any, k: Any = 0, m: Any = None) -> Any:
    return nonzero(~_below(n, m, k - 1))


@implements(np.tril_indices_from, indices=tril_indices)
@implements(np.triu_indices_from, indices=triu_indices)
def tril_indices_from(indices: Any, arr: Any, k: Any = 0) -> Any:
    rows, columns = arr.shape
    return indices(rows, k, columns)


@implements(np.vander)
def vander(x: ArrayLike, N: Any = None, increasing: bool = False) -> Any:
    x = asarray(x)
    if x.ndim != 1:
        raise ValueError("x must be a one-dimensional array or sequence.")
    result = zeros((len(x), len(x) if N is None else N), np.promote_types(x.dtype, int))
    powers = result if increasing else sliced(result, 1, None, None, -1)
    fill(sliced(powers, 1, None, 1), 1)
    for degree in range(1, result.shape[1]):
        fill(pick(powers, 1, degree), pick(powers, 1, degree - 1) * x)
    return result
