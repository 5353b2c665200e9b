"""What a ufunc of two operands does besides being called."""

from typing import Any

import numpy as np

from letrec.library.intrinsics import (
    allocate,
    as_index,
    convert,
    fill,
    in_order_of_operands,
    load,
    narrow,
    pick,
    unrolled,
)
from letrec.library.numpy.arguments import ArrayLike, implements
from letrec.library.numpy.assignment import into, require_writable
from letrec.library.numpy.creation import asarray
from letrec.library.numpy.indexing import as_key, combine_at, integer_indices
from letrec.library.numpy.reductions import along, fold, reduced, scan
from letrec.library.numpy.shapes import expand_dims, one_axis, size
from letrec.library.python.sequences import each, with_item
from letrec.library.registry import compile_time


@compile_time
def _reduction_dtype(ufunc: Any, a: Any, dtype: Any, axis: Any, rank: int) -> Any:
    """Asking NumPy also checks that the ufunc can reduce over these axes."""
    with np.errstate(all="ignore"):
        return ufunc.reduce(np.ones((1,) * rank, a), axis, dtype).dtype


@compile_time
def _identity(ufunc: Any, dtype: Any) -> Any:
    return None if ufunc.identity is None else ufunc.reduce(np.ones(0, dtype), dtype=dtype)


def _fold_from_first(vector: Any, ufunc: Any) -> Any:
    return fold(narrow(vector, 0, 1, len(vector) - 1), ufunc, load(vector, 0))


@implements(np.ufunc.reduce)
def reduce(
    ufunc: Any,
    array: ArrayLike,
    /,
    axis: Any = 0,
    dtype: Any = None,
    out: Any = None,
    *,
    keepdims: bool = False,
    initial: Any = None,
) -> Any:
    return into(out, _reduce(ufunc, asarray(array), axis, dtype, keepdims, initial))


def _reduce(ufunc: Any, a: Any, axis: Any, dtype: Any, keepdims: bool, initial: Any) -> Any:
    if ufunc is np.add:
        return np.sum(a, axis, dtype, None, keepdims, initial)
    dtype = _reduction_dtype(ufunc, a.dtype, dtype, axis, a.ndim)
    a, start = asarray(a, dtype), _identity(ufunc, dtype) if initial is None else initial
    if initial is None and (ufunc is np.maximum or ufunc is np.minimum or a.ndim == 0):
        return reduced(ufunc, a, axis, keepdims)
    if start is not None:
        return along(fold, a, axis, dtype, keepdims, ufunc, convert(start, dtype))
    if size(a, axis) == 0:
        raise ValueError("zero-size array to a reduction that has no identity")
    return along(_fold_from_first, a, axis, dtype, keepdims, ufunc)


@implements(np.ufunc.reduceat)
def reduceat(
    ufunc: Any, array: ArrayLike, /, indices: Any, axis: int = 0, dtype: Any = None
) -> Any:
    a, starts = asarray(array), integer_indices(indices)
    axis = one_axis(axis, a.ndim)
    extent, dtype = a.shape[axis], _reduction_dtype(ufunc, a.dtype, dtype, axis, a.ndim)
    if np.any((starts < 0) | (starts >= extent)):
        raise IndexError(f"an index of `reduceat` is out of bounds for an axis of size {extent}")
    model = narrow(a, axis, 0, min(extent, 1))  # which has no say on that axis
    result = in_order_of_operands(allocate(with_item(a.shape, axis, len(starts)), dtype), model)
    for index in range(len(starts)):
        start = as_index(starts[index])
        stop = as_index(starts[index + 1]) if index + 1 < len(starts) else extent
        segment = narrow(a, axis, start, max(stop - start, 1))
        fill(pick(result, axis, index), _reduce(ufunc, segment, axis, dtype, False, None))
    return result


@implements(np.ufunc.accumulate)
def accumulate(
    ufunc: Any, array: ArrayLike, /, axis: int = 0, dtype: Any = None, out: Any = None
) -> Any:
    a = asarray(array)
    axis = one_axis(axis, a.ndim)
    return into(out, scan(ufunc, a, axis, _reduction_dtype(ufunc, a.dtype, dtype, axis, a.ndim)))


@implements(np.ufunc.outer)
def outer(ufunc: Any, A: ArrayLike, B: ArrayLike, /) -> Any:
    a, b = asarray(A), asarray(B)
    return ufunc(expand_dims(a, unrolled(a.ndim + b.ndim)[a.ndim :]), b)


@implements(np.ufunc.at)
def at(ufunc: Any, a: Any, indices: Any, b: ArrayLike, /) -> None:
    keys, picks = indices if isinstance(indices, tuple) else (indices,), False
    for key in keys:
        picks = picks or not (key is None or key is Ellipsis or isinstance(key, slice))
    require_writable(a)
    if picks:
        combine_at(ufunc, a, asarray(b), *each(as_key, keys))
    else:
        a[keys] = ufunc(a[keys], asarray(b))
