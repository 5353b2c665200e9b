"""Making arrays, and converting to and from them."""

from array import array as TypedArray
from typing import Any

import numpy as np

from letrec.library.intrinsics import (
    allocate,
    allocate_unset,
    are_none,
    as_index,
    convert,
    expand,
    fill,
    holds_scalars,
    in_fortran_order_if,
    in_order,
    is_complex,
    is_fixed,
    pick,
    primitive,
    promoted,
    refuse,
    require_depth,
    store,
    stored_as,
    unrolled,
    want_fixed,
)
from letrec.library.numpy.arguments import ArrayLike, implements
from letrec.library.numpy.dtypes import FLOAT, as_dtype, widest_dtype
from letrec.library.python.sequences import each
from letrec.library.registry import compile_time
from letrec.primitives.array import CONTIGUOUS, SPARES_A_COPY


def as_shape(shape: Any) -> Any:
    if is_fixed(shape):
        return each(as_index, shape)
    if is_listed(shape) or (isinstance(shape, np.ndarray) and shape.ndim > 0):
        want_fixed(shape)
        refuse("a shape whose number of axes is only known at run time")
    return (as_index(shape),)


@compile_time
def order_letter(order: Any, default: str) -> str:
    if order not in (None, *"CFAKcfak"):
        raise ValueError(f"order must be one of 'C', 'F', 'A', or 'K' (got {order!r})")
    return str(order or default).upper()


def is_fortran(order: Any) -> bool:
    return order_letter(order, "C") == "F"


def by_columns(new: Any) -> Any:
    """A new array, in Fortran order."""
    return in_order(new.T).T


def _ordered(new: Any, model: Any, order: Any) -> Any:
    """A new array in the order that an argument names. By default it is the model's."""
    letter = "K" if order is None else order_letter(order, "K")
    if letter == "F":
        return by_columns(new)
    if letter == "C" or new.ndim != model.ndim:
        return in_order(new)
    return in_order(new, model) if letter == "K" else in_fortran_order_if(new, model)


def checked_shape(shape: Any) -> Any:
    extents = as_shape(shape)
    for extent in extents:
        if extent < 0:
            raise ValueError("negative dimensions are not allowed")
    return extents


@implements(np.zeros, np.empty)
def zeros(shape: Any, dtype: Any = None, order: Any = None) -> Any:
    extents = checked_shape(shape)
    if order is not None and is_fortran(order):
        return allocate(extents[::-1], as_dtype(dtype)).T
    return allocate(extents, as_dtype(dtype))


@implements(np.ndarray)
def ndarray(shape: Any, dtype: Any = None, *, order: Any = None) -> Any:
    return zeros(shape, dtype, order)


@implements(np.full)
def full(shape: Any, fill_value: ArrayLike, dtype: Any = None, order: Any = None) -> Any:
    value = as_operand(fill_value)
    return _filled(zeros(shape, promoted(value) if dtype is None else dtype, order), value)


def _filled(result: Any, value: Any) -> Any:
    if isinstance(value, np.ndarray):
        result[...] = value
    else:
        fill(result, wrapped(value, result.dtype) if type(value) is float else value)
    return result


@implements(np.ones)
def ones(shape: Any, dtype: Any = None, order: Any = None) -> Any:
    return full(shape, 1, as_dtype(dtype), order)


@implements(np.zeros_like, np.empty_like)
def zeros_like(a: ArrayLike, /, dtype: Any = None, order: Any = None, *, shape: Any = None) -> Any:
    model = asarray(a)
    chosen = model.dtype if dtype is None else as_dtype(dtype)
    extents = model.shape if shape is None else checked_shape(shape)
    return _ordered(allocate(extents, chosen), model, order)


@implements(np.full_like)
def full_like(
    a: ArrayLike, fill_value: ArrayLike, dtype: Any = None, order: Any = None, *, shape: Any = None
) -> Any:
    return _filled(zeros_like(a, dtype, order, shape=shape), as_operand(fill_value))


@implements(np.ones_like)
def ones_like(a: ArrayLike, dtype: Any = None, order: Any = None, *, shape: Any = None) -> Any:
    return full_like(a, 1, dtype, order, shape=shape)


@implements(np.array)
def new_array(
    object: Any, dtype: Any = None, *, copy: Any = True, order: Any = None, ndmin: Any = None
) -> Any:
    if dtype is None and ndmin is None and are_none(object):
        return _placeholder(len((*object,)))
    result = _copied(object, dtype, order) if copy else as_array(object, dtype, order, copy=copy)
    return result if ndmin is None else with_rank(result, ndmin)


@compile_time
def _placeholder(count: int) -> Any:
    """An array of objects can be kept and replaced, but not used. All calls share this one."""
    return np.broadcast_to(np.array(None), count)


def _copied(object: Any, dtype: Any, order: Any) -> Any:
    result = array(object, dtype)
    if not is_fixed(object) and isinstance(object, np.ndarray):
        return _ordered(result, object, order)
    return by_columns(result) if order is not None and is_fortran(order) else result


def array(object: Any, dtype: Any = None) -> Any:
    """A new array in C order."""
    if not is_fixed(object) and isinstance(object, np.ndarray):
        return in_order(copy_as(object, object.dtype if dtype is None else as_dtype(dtype)))
    if has_array_method(object):
        return array(object.__array__(), dtype)
    if not is_listed(object):
        return full((), object, dtype)
    items = (*object,) if is_fixed(object) else object
    return zeros(0, dtype) if len(items) == 0 else from_items(items, dtype)


def with_rank(a: Any, rank: int) -> Any:
    """`a` with leading axes of extent one until it has at least this rank."""
    for _ in unrolled(rank - a.ndim):
        a = expand(a, 0)
    return a


def is_listed(value: Any) -> bool:
    """Whether this is a sequence of Python's. Asking `is_fixed` first spares a literal its list."""
    return is_fixed(value) or isinstance(value, (list, tuple, range))


def has_array_method(value: Any) -> bool:
    """Whether this is an object that converts itself, such as `a.flat`."""
    plain = is_fixed(value) or isinstance(value, (np.ndarray, np.generic, int, float, complex))
    return not plain and hasattr(value, "__array__")


def from_items(items: Any, dtype: Any) -> Any:
    """The array for a sequence that is not empty."""
    if holds_scalars(items):
        if dtype is None:
            return _from_scalars(items, widest_dtype(items), True)
        return _from_scalars(items, as_dtype(dtype), False)
    require_depth(items)
    rows = each(asarray, items, dtype)
    return _from_rows(rows, rows[0], widest_dtype(rows))


def can_widen(value: Any, dtype: Any) -> bool:
    """Whether a value can be among those whose widest dtype this is.

    For a list of real and complex values, inference tries each value with each dtype. A complex one
    with a real dtype never happens, and must not be refused.
    """
    return dtype.kind == "c" or not is_complex(value)


def _from_scalars(items: Any, dtype: Any, is_widest: bool) -> Any:
    result = allocate((len(items),), dtype)
    for index, item in enumerate(items):
        _store_item(result, index, item, is_widest)
    return result


def _store_item(result: Any, index: int, item: Any, is_widest: bool) -> None:
    if not is_widest or can_widen(item, result.dtype):
        store(result, index, stored_as(item, result.dtype))


def _from_rows(rows: Any, first: Any, dtype: Any) -> Any:
    result = allocate_unset((len(rows), *first.shape), dtype)
    for index, row in enumerate(rows):
        _copy_row(pick(result, 0, index), row)
    return result


def _copy_row(target: Any, row: Any) -> None:
    if row.shape != target.shape:
        raise ValueError(f"arrays of shapes {target.shape} and {row.shape} do not stack")
    if can_widen(row, target.dtype):
        fill(target, row)


def copy_as(a: Any, dtype: Any) -> Any:
    """A new array in the order of `a`."""
    if a.ndim > 0:
        return in_order(convert(a, dtype), a)
    result = allocate((), dtype)
    fill(result, a)
    return result


def asarray(a: Any, dtype: Any = None) -> Any:
    if not isinstance(a, np.ndarray):
        return array(a, dtype)
    return a if dtype is None or a.dtype is as_dtype(dtype) else copy_as(a, as_dtype(dtype))


@implements(np.asarray, np.asanyarray)
def as_array(a: Any, dtype: Any = None, order: Any = None, *, copy: Any = None) -> Any:
    if not copy and not is_fixed(a) and isinstance(a, TypedArray):
        refuse("sharing the memory of an `array.array`, rather than copying it with `np.array`,")
    fits = isinstance(a, np.ndarray) and (dtype is None or a.dtype is as_dtype(dtype))
    if fits and not copy:
        if order is None or order_letter(order, "K") in ("K", "A"):
            return a
        if primitive(
            CONTIGUOUS, SPARES_A_COPY if copy is None else None, a.T if is_fortran(order) else a
        ):
            return a
    if copy is not None and not copy:
        raise ValueError("unable to avoid a copy while making this array")
    return _copied(a, dtype, order)


@implements(np.asfortranarray)
def asfortranarray(a: ArrayLike, dtype: Any = None) -> Any:
    return with_rank(as_array(a, dtype, "F"), 1)


@implements(np.ndarray.view, np.from_dlpack)
def from_dlpack(a: Any, /) -> Any:
    return a[...]


def as_operand(value: Any) -> Any:
    """A scalar or array: what a ufunc takes."""
    return array(value) if is_listed(value) or has_array_method(value) else value


def wrapped(value: Any, dtype: Any) -> Any:
    """An operand, for a function in which Python's numbers need not fit a dtype of integers."""
    if dtype.kind in ("i", "u") and (type(value) is int or type(value) is float):
        return convert(np.int64(value) if type(value) is int else np.float64(value), dtype)
    return value


def scalar_like(value: Any, number: int) -> Any:
    """`number` as a scalar that is promoted as the operand `value` is."""
    is_numpy = isinstance(value, (np.ndarray, np.generic))
    return convert(number, value.dtype) if is_numpy else type(value)(number)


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


@compile_time
def result_class(function: Any) -> type:
    """The named tuple that a function of NumPy's returns. It has no public name."""
    return type(function(np.eye(1)))


@implements(np.fromiter)
def fromiter(iter: Any, dtype: Any, count: Any = -1) -> Any:
    items = []
    if count != 0:
        for item in iter:
            items.append(item)
            if len(items) == count:
                break
    if len(items) < count:
        raise ValueError(f"the iterator has {len(items)} items, not {count}")
    return _from_scalars(items, as_dtype(dtype), False)


@implements(np.copy)
def copy(a: ArrayLike, order: Any = None) -> Any:
    return new_array(a, order=order)


@implements(np.ndarray.copy, np.generic.copy)
def copy_method(a: Any, /, order: Any = None) -> Any:
    return _copied(a, None, order_letter(order, "C")) if isinstance(a, np.ndarray) else a


@implements(np.astype)
def converted(x: Any, dtype: Any, /, *, copy: bool = True) -> Any:
    return astype(x, dtype, copy=copy)


@implements(np.ndarray.astype, np.generic.astype)
def astype(a: Any, /, dtype: Any, order: Any = None, *, copy: bool = True) -> Any:
    if isinstance(a, np.generic):
        return convert(a, as_dtype(dtype))
    if not isinstance(a, np.ndarray):
        raise TypeError("`astype` needs an array or a NumPy scalar")
    return new_array(a, as_dtype(dtype), copy=True if copy else None, order=order)


@implements(np.ndarray.item, np.generic.item)
def item(a: Any, /, *index: Any) -> Any:
    if len(index) > 0:
        key = index[0] if len(index) == 1 else index
        value = a[key] if isinstance(key, tuple) else a.flat[as_index(key)]
        if isinstance(value, np.ndarray):
            raise ValueError("incorrect number of indices for array")
    elif a.size != 1:
        raise ValueError("can only convert an array of size 1 to a Python scalar")
    else:
        value = a[(0,) * a.ndim] if isinstance(a, np.ndarray) else a
    if a.dtype.kind == "c":
        return complex(value)
    return (
        float(value) if a.dtype.kind == "f" else bool(value) if a.dtype.kind == "b" else int(value)
    )


@implements(np.ndarray.tolist, np.generic.tolist)
def tolist(a: Any, /) -> Any:
    return item(a) if a.ndim == 0 else [tolist(row) for row in a]
