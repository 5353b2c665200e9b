"""Reshaping, joining and splitting arrays."""

import math
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from letrec.library.creation import array, as_shape, asarray, widest_dtype
from letrec.library.intrinsics import (
    allocate,
    as_index,
    expand,
    fill,
    narrow,
    pick,
    primitive,
    refuse,
    unrolled,
    view_of,
)
from letrec.library.registry import compile_time, implements
from letrec.library.sequences import each, with_item
from letrec.primitives.array import CAN_RESHAPE, CONTIGUOUS, RESHAPE, TRANSPOSE


@compile_time
def one_axis(axis: int, rank: int) -> int:
    return normalize_axis_index(axis, rank)


@compile_time
def some_axes(axis: Any, rank: int) -> tuple[int, ...]:
    """The axes that an `axis` argument names, in order."""
    return tuple(sorted(normalize_axis_tuple(range(rank) if axis is None else axis, rank)))


@compile_time
def _permutation(axes: Any, rank: int) -> tuple[int, ...]:
    order = normalize_axis_tuple(range(rank)[::-1] if axes is None else axes, rank)
    if len(order) != rank:
        raise ValueError("axes don't match array")
    return tuple(order)


@compile_time
def _moved(source: Any, destination: Any, rank: int) -> tuple[int, ...]:
    return tuple(np.moveaxis(np.empty(range(rank)), source, destination).shape)


@compile_time
def _swapped(axis1: int, axis2: int, rank: int) -> tuple[int, ...]:
    return tuple(np.empty(range(rank)).swapaxes(axis1, axis2).shape)


@implements(np.shape, np.generic.shape)
def shape_of(a: Any) -> Any:
    return asarray(a).shape if isinstance(a, (np.ndarray, list, tuple, range)) else ()


@implements(np.ndim, np.generic.ndim)
def rank_of(a: Any) -> int:
    return len(shape_of(a))


@implements(np.size, np.ndarray.size, np.generic.size)
def size_of(a: Any) -> Any:
    return math.prod(shape_of(a))


@implements(np.transpose, np.ndarray.T)
def transpose(a: Any, axes: Any = None) -> Any:
    a = asarray(a)
    return primitive(TRANSPOSE, _permutation(axes, a.ndim), a)


@implements(np.ndarray.transpose)
def transpose_method(a: Any, *axes: Any) -> Any:
    return transpose(a, None if len(axes) == 0 else axes[0] if len(axes) == 1 else axes)


@implements(np.moveaxis)
def move_axis(a: Any, source: Any, destination: Any) -> Any:
    return transpose(a, _moved(source, destination, a.ndim))


@implements(np.swapaxes, np.ndarray.swapaxes)
def swap_axes(a: Any, axis1: int, axis2: int) -> Any:
    return transpose(a, _swapped(axis1, axis2, a.ndim))


@implements(np.reshape)
def reshape(a: Any, shape: Any) -> Any:
    a, wanted = asarray(a), as_shape(shape)
    known, unknown = 1, 0
    for extent in wanted:
        known, unknown = (known, unknown + 1) if extent < 0 else (known * extent, unknown)
    fits = a.size == known if unknown == 0 else unknown == 1 and known > 0 and a.size % known == 0
    if not fits:
        raise ValueError(f"cannot reshape array of size {a.size} into shape {wanted}")
    extents: Any = ()
    for extent in wanted:
        extents += (a.size // known if extent < 0 else extent,)
    source = a if primitive(CAN_RESHAPE, None, a, *extents) else array(a)
    return primitive(RESHAPE, None, source, *extents)


@implements(np.ndarray.reshape)
def reshape_method(a: Any, *shape: Any) -> Any:
    return reshape(a, shape[0] if len(shape) == 1 else shape)


@implements(np.ndarray.flatten)
def flatten(a: Any) -> Any:
    return primitive(RESHAPE, None, array(a), a.size)


@implements(np.ravel, np.ndarray.ravel)
def ravel(a: Any) -> Any:
    a = np.ascontiguousarray(a)
    return primitive(RESHAPE, None, a, a.size)


@implements(np.ascontiguousarray)
def contiguous(a: Any, dtype: Any = None) -> Any:
    a = at_least_1d(asarray(a, dtype))
    return a if primitive(CONTIGUOUS, None, a) else array(a)


@implements(np.expand_dims)
def expand_dims(a: Any, axis: int) -> Any:
    a = asarray(a)
    return expand(a, one_axis(axis, a.ndim + 1))


def drop_axes(a: Any, axes: tuple[int, ...]) -> Any:
    """`a` without these axes, each of extent one."""
    for axis in axes[::-1]:
        a = pick(a, axis, 0)
    return a


@implements(np.squeeze, np.ndarray.squeeze)
def squeeze(a: Any, axis: Any = None) -> Any:
    a = asarray(a)
    if axis is None:
        for index in unrolled(a.ndim)[::-1]:
            a = _squeezed(a, index)
        return a
    for index in some_axes(axis, a.ndim):
        if a.shape[index] != 1:
            raise ValueError("cannot squeeze out an axis whose size is not one")
    return drop_axes(a, some_axes(axis, a.ndim))


def _squeezed(a: Any, axis: int) -> Any:
    return pick(a, axis, 0) if a.shape[axis] == 1 else a


@implements(np.atleast_1d)
def at_least_1d(a: Any, /) -> Any:
    a = asarray(a)
    return a if a.ndim > 0 else expand(a, 0)


@implements(np.atleast_2d)
def at_least_2d(a: Any, /) -> Any:
    a = at_least_1d(a)
    return a if a.ndim > 1 else expand(a, 0)


@implements(np.flip)
def flip(m: Any, axis: Any = None) -> Any:
    m = asarray(m)
    for index in some_axes(axis, m.ndim):
        m = view_of(m, *(slice(None),) * index, slice(None, None, -1))
    return m


@implements(np.concatenate)
def concatenate(arrays: Any, /, axis: Any = 0) -> Any:
    if len(arrays) == 0:
        raise ValueError("need at least one array to concatenate")
    if axis is None:
        refuse("`np.concatenate` with `axis=None`")
    parts = each(asarray, arrays)
    return _concatenate(parts, parts[0], widest_dtype(parts), axis)


def _concatenate(parts: Any, first: Any, dtype: Any, axis: int) -> Any:
    axis, total = one_axis(axis, first.ndim), 0
    for part in parts:
        total += _extent_beside(part, first, axis)
    result, start = allocate(with_item(first.shape, axis, total), dtype), 0
    for part in parts:
        start += _place(result, axis, start, part)
    return result


def _extent_beside(part: Any, first: Any, axis: int) -> Any:
    if part.ndim != first.ndim or with_item(part.shape, axis, 0) != with_item(first.shape, axis, 0):
        raise ValueError(f"arrays of shapes {first.shape} and {part.shape} do not join")
    return part.shape[axis]


def _place(result: Any, axis: int, start: int, part: Any) -> Any:
    fill(narrow(result, axis, start, part.shape[axis]), part)
    return part.shape[axis]


@implements(np.stack)
def stack(arrays: Any, axis: int = 0) -> Any:
    return concatenate(each(expand_dims, arrays, axis), axis)


@implements(np.vstack)
def stack_rows(tup: Any) -> Any:
    return concatenate(each(at_least_2d, tup))


@implements(np.hstack)
def stack_columns(tup: Any) -> Any:
    parts = each(at_least_1d, tup)
    if len(parts) == 0:
        raise ValueError("need at least one array to concatenate")
    return concatenate(parts) if parts[0].ndim == 1 else concatenate(parts, 1)


@implements(np.append)
def appended(arr: Any, values: Any, axis: Any = None) -> Any:
    return (
        concatenate((ravel(arr), ravel(values)))
        if axis is None
        else concatenate((arr, values), axis)
    )


@implements(np.split)
def split(ary: Any, indices_or_sections: Any, axis: int = 0) -> Any:
    axis = one_axis(axis, ary.ndim)
    extent = ary.shape[axis]
    if isinstance(indices_or_sections, (int, np.integer)):
        sections = as_index(indices_or_sections)
        if extent % sections:
            raise ValueError("array split does not result in an equal division")
        if sections < 0:
            raise ValueError("number sections must be larger than 0")
        size = extent // sections
        return [narrow(ary, axis, index * size, size) for index in range(sections)]
    before, pieces, start = (slice(None),) * axis, [], 0
    for stop in indices_or_sections:
        pieces.append(view_of(ary, *before, slice(start, stop)))
        start = as_index(stop)
    pieces.append(view_of(ary, *before, slice(start, None)))
    return pieces
