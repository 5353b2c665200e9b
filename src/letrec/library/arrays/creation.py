"""Making arrays, and converting to and from them."""

from typing import Any

import numpy as np

from letrec.library.arrays.arguments import ArrayLike, implements
from letrec.library.arrays.dtypes import FLOAT, as_dtype, widest_dtype
from letrec.library.intrinsics import (
    allocate,
    as_index,
    convert,
    fill,
    holds_scalars,
    is_fixed,
    pick,
    promoted,
    refuse,
    store,
    stored_as,
)
from letrec.library.sequences import each


def as_shape(shape: Any) -> Any:
    if is_fixed(shape):
        return each(as_index, shape)
    if is_listed(shape) or (isinstance(shape, np.ndarray) and shape.ndim > 0):
        refuse("a shape whose number of axes is only known at run time")
    return (as_index(shape),)


@implements(np.zeros, np.empty)
def zeros(shape: Any, dtype: Any = None) -> Any:
    extents = as_shape(shape)
    for extent in extents:
        if extent < 0:
            raise ValueError("negative dimensions are not allowed")
    return allocate(extents, as_dtype(dtype))


@implements(np.full)
def full(shape: Any, fill_value: ArrayLike, dtype: Any = None) -> Any:
    value = as_operand(fill_value)
    result = zeros(shape, promoted(value) if dtype is None else dtype)
    if isinstance(value, np.ndarray):
        result[...] = value
    else:
        fill(result, value)
    return result


@implements(np.ones)
def ones(shape: Any, dtype: Any = None) -> Any:
    return full(shape, 1, as_dtype(dtype))


@implements(np.zeros_like, np.empty_like)
def zeros_like(a: ArrayLike, /, dtype: Any = None, *, shape: Any = None) -> Any:
    model = asarray(a)
    chosen = model.dtype if dtype is None else as_dtype(dtype)
    return allocate(model.shape, chosen) if shape is None else zeros(shape, chosen)


@implements(np.full_like)
def full_like(a: ArrayLike, fill_value: ArrayLike, dtype: Any = None, *, shape: Any = None) -> Any:
    model = asarray(a)
    extents = model.shape if shape is None else shape
    return full(extents, fill_value, model.dtype if dtype is None else dtype)


@implements(np.ones_like)
def ones_like(a: ArrayLike, dtype: Any = None, *, shape: Any = None) -> Any:
    return full_like(a, 1, dtype, shape=shape)


@implements(np.array)
def array(object: Any, dtype: Any = None, *, copy: Any = True) -> Any:
    if not copy:
        return asarray(object, dtype, copy=copy)
    if not is_fixed(object) and isinstance(object, np.ndarray):
        return copy_as(object, object.dtype if dtype is None else as_dtype(dtype))
    if not is_listed(object):
        return full((), object, dtype)
    items = (*object,) if is_fixed(object) else object
    return zeros(0, dtype) if len(items) == 0 else from_items(items, dtype)


def is_listed(value: Any) -> bool:
    """Whether this is a sequence of Python's. Asking `is_fixed` first spares a literal its list."""
    return is_fixed(value) or isinstance(value, (list, tuple, range))


def from_items(items: Any, dtype: Any) -> Any:
    """The array for a sequence that is not empty."""
    if holds_scalars(items):
        return _from_scalars(items, widest_dtype(items) if dtype is None else as_dtype(dtype))
    rows = each(asarray, items, dtype)
    return _from_rows(rows, rows[0], widest_dtype(rows))


def _from_scalars(items: Any, dtype: Any) -> Any:
    result = allocate((len(items),), dtype)
    for index, item in enumerate(items):
        store(result, index, stored_as(item, dtype))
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


@implements(np.asarray, np.asanyarray)
def asarray(a: Any, dtype: Any = None, *, copy: Any = None) -> Any:
    if isinstance(a, np.ndarray) and not copy and (dtype is None or a.dtype is as_dtype(dtype)):
        return a
    if copy is not None and not copy:
        raise ValueError("unable to avoid a copy while making this array")
    return array(a, dtype)


def as_operand(value: Any) -> Any:
    """A scalar or array: what a ufunc takes."""
    return array(value) if is_listed(value) else value


def as_floats(a: Any) -> Any:
    """An array of floats, in double precision unless it has a precision of its own."""
    a = asarray(a)
    return a if a.dtype.kind == "f" else copy_as(a, FLOAT)


def as_inexact(a: Any) -> Any:
    """Like `as_floats`, for a function that takes complex numbers too."""
    a = asarray(a)
    return a if a.dtype.kind == "c" else as_floats(a)


def unwrapped(a: Any) -> Any:
    """A scalar for an array without axes, which is what most of NumPy returns."""
    return a[()] if a.ndim == 0 else a


@implements(np.fromiter)
def from_iterable(iter: Any, dtype: Any, count: Any = -1) -> Any:
    items = []
    if count != 0:
        for item in iter:
            items.append(item)
            if len(items) == count:
                break
    if len(items) < count:
        raise ValueError(f"the iterator has {len(items)} items, not {count}")
    return _from_scalars(items, as_dtype(dtype))


@implements(np.copy)
def copy(a: ArrayLike) -> Any:
    return array(a)


@implements(np.ndarray.copy, np.generic.copy)
def copy_method(a: Any, /) -> Any:
    return array(a) if isinstance(a, np.ndarray) else a


@implements(np.astype, np.ndarray.astype, np.generic.astype)
def astype(a: Any, /, dtype: Any, *, copy: bool = True) -> Any:
    if isinstance(a, np.generic):
        return convert(a, as_dtype(dtype))
    if not isinstance(a, np.ndarray):
        raise TypeError("`astype` needs an array or a NumPy scalar")
    return array(a, as_dtype(dtype)) if copy else asarray(a, as_dtype(dtype))


@implements(np.ndarray.item, np.generic.item)
def item(a: Any, /) -> Any:
    if a.size != 1:
        raise ValueError("can only convert an array of size 1 to a Python scalar")
    value = a[(0,) * a.ndim] if isinstance(a, np.ndarray) else a
    if a.dtype.kind == "c":
        return complex(value)
    return (
        float(value) if a.dtype.kind == "f" else bool(value) if a.dtype.kind == "b" else int(value)
    )


@implements(np.ndarray.tolist, np.generic.tolist)
def to_list(a: Any, /) -> Any:
    return item(a) if a.ndim == 0 else [to_list(row) for row in a]
