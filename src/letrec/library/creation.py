"""Making arrays."""

import math
from typing import Any

import numpy as np

from letrec.library.intrinsics import (
    allocate,
    as_index,
    convert,
    fill,
    holds_scalars,
    is_fixed,
    pick,
    primitive,
    promoted,
    refuse,
)
from letrec.library.registry import compile_time, implements
from letrec.library.sequences import each
from letrec.primitives.array import STORE


@implements(np.dtype)
@compile_time
def as_dtype(dtype: Any) -> Any:
    return np.dtype(dtype)


@compile_time
def common_dtype(a: Any, b: Any) -> Any:
    return b if a is None else np.promote_types(a, b)


def as_shape(shape: Any) -> Any:
    if not isinstance(shape, (tuple, list)):
        return (as_index(shape),)
    if not is_fixed(shape):
        refuse("a shape whose number of axes is only known at run time")
    return each(as_index, shape)


@implements(np.zeros, np.empty)
def zeros(shape: Any, dtype: Any = None) -> Any:
    extents = as_shape(shape)
    for extent in extents:
        if extent < 0:
            raise ValueError("negative dimensions are not allowed")
    return allocate(extents, as_dtype(dtype))


@implements(np.full)
def full(shape: Any, fill_value: Any, dtype: Any = None) -> Any:
    value = as_operand(fill_value)
    result = zeros(shape, promoted(value) if dtype is None else dtype)
    result[...] = value
    return result


@implements(np.ones)
def ones(shape: Any, dtype: Any = None) -> Any:
    return full(shape, 1, as_dtype(dtype))


@implements(np.zeros_like, np.empty_like)
def zeros_like(a: Any, dtype: Any = None) -> Any:
    model = asarray(a)
    return allocate(model.shape, model.dtype if dtype is None else as_dtype(dtype))


@implements(np.full_like)
def full_like(a: Any, fill_value: Any, dtype: Any = None) -> Any:
    result = zeros_like(a, dtype)
    result[...] = fill_value
    return result


@implements(np.ones_like)
def ones_like(a: Any, dtype: Any = None) -> Any:
    return full_like(a, 1, dtype)


@implements(np.eye)
def eye(N: Any, M: Any = None, k: Any = 0, dtype: Any = None) -> Any:
    result = zeros((N, N if M is None else M), dtype)
    for row in range(max(-k, 0), min(result.shape[0], result.shape[1] - k)):
        result[row, row + k] = 1
    return result


@implements(np.identity)
def identity(n: Any, dtype: Any = None) -> Any:
    return eye(n, dtype=dtype)


@implements(np.arange)
def arange(start: Any, stop: Any = None, step: Any = 1, dtype: Any = None) -> Any:
    if stop is None:
        start, stop = 0, start
    natural = common_dtype(promoted(0), promoted(start, stop, step))
    if natural.kind == "f":
        count = max(math.ceil((float(stop) - float(start)) / float(step)), 0)
    else:
        count = max(-((int(start) - int(stop)) // int(step)), 0)
    result = allocate((count,), natural if dtype is None else as_dtype(dtype))
    first = convert(start, result.dtype)
    # NumPy takes the step from the first two elements, after rounding them.
    stride = convert(start + step, result.dtype) - first
    for index in range(count):
        primitive(STORE, None, result, index, first + convert(index, result.dtype) * stride)
    return result


@implements(np.linspace)
def linspace(start: Any, stop: Any, num: Any = 50, endpoint: bool = True) -> Any:
    if not holds_scalars((start, stop)):
        refuse("`np.linspace` between arrays")
    if num < 0:
        raise ValueError(f"number of samples, {num}, must be non-negative")
    steps = max(num - 1 if endpoint else num, 1)
    result = arange(num, dtype=promoted(start, stop, 1.0)) * ((stop - start) / int(steps)) + start
    if endpoint and num > 1:
        result[-1] = stop
    return result


@implements(np.array)
def array(object: Any, dtype: Any = None) -> Any:
    if isinstance(object, np.ndarray):
        return copy_as(object, object.dtype if dtype is None else as_dtype(dtype))
    if not isinstance(object, (list, tuple, range)):
        return full((), object, dtype)
    if len(object) == 0:
        return zeros(0, dtype)
    if holds_scalars(object):
        return _from_scalars(object, widest_dtype(object) if dtype is None else as_dtype(dtype))
    rows = each(asarray, object)
    return _from_rows(rows, rows[0], widest_dtype(rows) if dtype is None else as_dtype(dtype))


def widest_dtype(items: Any) -> Any:
    dtype = promoted(items[0])
    for item in items:
        dtype = common_dtype(dtype, promoted(item))
    return dtype


def _from_scalars(items: Any, dtype: Any) -> Any:
    result = allocate((len(items),), dtype)
    for index, item in enumerate(items):
        primitive(STORE, None, result, index, convert(item, dtype))
    return result


def _from_rows(rows: Any, first: Any, dtype: Any) -> Any:
    result = allocate((len(rows), *first.shape), dtype)
    for index, row in enumerate(rows):
        _copy_row(pick(result, 0, index), row)
    return result


def _copy_row(target: Any, row: Any) -> None:
    if row.shape != target.shape:
        raise ValueError(f"arrays of shapes {target.shape} and {row.shape} do not stack")
    fill(target, row)


def copy_as(a: Any, dtype: Any) -> Any:
    if a.ndim > 0:
        return convert(a, dtype)
    result = allocate((), dtype)
    fill(result, a)
    return result


@implements(np.asarray)
def asarray(a: Any, dtype: Any = None) -> Any:
    if isinstance(a, np.ndarray) and (dtype is None or a.dtype is as_dtype(dtype)):
        return a
    return array(a, dtype)


def as_operand(value: Any) -> Any:
    """A scalar or array: what a ufunc takes."""
    return array(value) if isinstance(value, (list, tuple, range)) else value


@implements(np.copy, np.ndarray.copy)
def copy(a: Any) -> Any:
    return array(a)


@implements(np.astype, np.ndarray.astype, np.generic.astype)
def astype(a: Any, dtype: Any) -> Any:
    return array(a, dtype) if isinstance(a, np.ndarray) else convert(a, as_dtype(dtype))


@implements(np.ndarray.fill)
def fill_with(a: Any, value: Any, /) -> None:
    a[...] = value


@implements(np.ndarray.item, np.generic.item)
def item(a: Any, /) -> Any:
    if a.size != 1:
        raise ValueError("can only convert an array of size 1 to a Python scalar")
    value = a[(0,) * a.ndim] if isinstance(a, np.ndarray) else a
    return (
        float(value) if a.dtype.kind == "f" else bool(value) if a.dtype.kind == "b" else int(value)
    )


@implements(np.ndarray.tolist)
def to_list(a: Any, /) -> Any:
    return item(a) if a.ndim == 0 else [to_list(row) for row in a]
