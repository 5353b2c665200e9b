"""Axes, and the views that rearrange them."""

import math
from typing import Any

import numpy as np
from numpy.exceptions import AxisError
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple
from numpy.lib.stride_tricks import sliding_window_view

from letrec.library.intrinsics import (
    as_index,
    broadcast_shape,
    expand,
    frozen,
    is_constant,
    pick,
    primitive,
    unrolled,
    view_of,
)
from letrec.library.numpy.arguments import ArrayLike, Axis, NewAxis, implements
from letrec.library.numpy.assignment import fitted
from letrec.library.numpy.creation import array, as_shape, asarray, is_fortran, unwrapped, with_rank
from letrec.library.python.sequences import each, with_item
from letrec.library.registry import compile_time
from letrec.primitives.array import (
    CAN_RESHAPE,
    CONTIGUOUS,
    OVERLAPS,
    READ_ONLY,
    RESHAPE,
    RESTRIDE,
    SPARES_A_COPY,
    TRANSPOSE,
)


@implements(normalize_axis_index)
@compile_time
def one_axis(axis: int, ndim: int, msg_prefix: Any = None, /) -> int:
    return normalize_axis_index(axis, ndim, msg_prefix)


@implements(normalize_axis_tuple)
@compile_time
def axis_tuple(axis: Any, ndim: int, argname: Any = None, /) -> tuple[int, ...]:
    return normalize_axis_tuple(axis, ndim, argname)


@compile_time
def listed_axes(axis: Any, rank: int) -> tuple[int, ...]:
    """The axes that an `axis` argument names, in its own order."""
    return normalize_axis_tuple(range(rank) if axis is None else axis, rank)


@compile_time
def some_axes(axis: Any, rank: int) -> tuple[int, ...]:
    """The same axes, ascending."""
    return tuple(sorted(listed_axes(axis, rank)))


@compile_time
def other_axes(axes: Any, rank: int) -> tuple[int, ...]:
    return tuple(axis for axis in range(rank) if axis not in axes)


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


@compile_time
def _rank_after_expanding(axis: Any, rank: int) -> int:
    return np.expand_dims(np.empty((0,) * rank), axis).ndim


@implements(np.shape, np.generic.shape)
def shape_of(a: ArrayLike) -> Any:
    return asarray(a).shape if isinstance(a, (np.ndarray, list, tuple, range)) else ()


@implements(np.ndim, np.generic.ndim)
def ndim(a: ArrayLike) -> int:
    return len(shape_of(a))


@implements(np.size, np.ndarray.size, np.generic.size)
def size(a: ArrayLike, axis: Axis = None) -> Any:
    shape = shape_of(a)
    if axis is None:
        return int(np.int64(math.prod(shape)))  # it fits, so no formula need be wider for it
    return math.prod(each(shape.__getitem__, some_axes(axis, len(shape))))


@implements(np.transpose)
def transpose(a: ArrayLike, axes: Any = None) -> Any:
    if isinstance(a, np.generic):
        return a
    a = asarray(a)
    if not is_constant(axes):
        return _transposed_at_run_time(a, axes)
    return primitive(TRANSPOSE, _permutation(axes, a.ndim), a)


def axis_at_run_time(axis: Any, rank: int) -> int:
    if not -rank <= as_index(axis) < rank:
        raise AxisError(f"axis {axis} is out of bounds for array of dimension {rank}")
    return as_index(axis) % rank


def _transposed_at_run_time(a: Any, axes: Any) -> Any:
    """Brings each axis forward in turn. Those still to come stay in their old order."""
    if len(axes) != a.ndim:
        raise ValueError("axes don't match array")
    placed: Any = ()
    for place in unrolled(a.ndim):
        axis, now = axis_at_run_time(axes[place], a.ndim), 0
        for earlier in placed:
            if earlier == axis:
                raise ValueError("repeated axis in transpose")
            now += earlier > axis
        for source in unrolled(a.ndim)[place + 1 :]:
            if axis + now == source:
                a = primitive(TRANSPOSE, _moved(source, place, a.ndim), a)
        placed += (axis,)
    return a


@implements(np.ndarray.transpose, np.generic.transpose, np.ndarray.T, np.generic.T)
def transpose_method(a: Any, first: Any = None, /, *others: Any) -> Any:
    return transpose(a, (first, *others) if others else first)


@implements(np.moveaxis)
def moveaxis(a: ArrayLike, source: Any, destination: Any) -> Any:
    if is_constant(source) and is_constant(destination):
        return transpose(a, _moved(source, destination, np.ndim(a)))
    sources = each(axis_at_run_time, as_shape(source), a.ndim)
    places = each(axis_at_run_time, as_shape(destination), a.ndim)
    order = [axis for axis in range(a.ndim) if axis not in sources]
    for place, axis in sorted(zip(places, sources, strict=True)):
        order.insert(place, axis)
    return transpose(a, order)


@implements(np.swapaxes, np.ndarray.swapaxes)
def swapaxes(a: ArrayLike, /, axis1: int, axis2: int) -> Any:
    if is_constant((axis1, axis2)):
        return transpose(a, _swapped(axis1, axis2, np.ndim(a)))
    first, second = axis_at_run_time(axis1, a.ndim), axis_at_run_time(axis2, a.ndim)
    order: Any = ()
    for axis in unrolled(a.ndim):
        order += (second if axis == first else first if axis == second else axis,)
    return transpose(a, order)


@implements(np.matrix_transpose, np.linalg.matrix_transpose, np.ndarray.mT)
def matrix_transpose(x: ArrayLike, /) -> Any:
    return swapaxes(x, -1, -2)


def reshaped(a: Any, *extents: Any) -> Any:
    """`a` at extents that are known to have its size: a view if possible, else a copy."""
    source = a if primitive(CAN_RESHAPE, SPARES_A_COPY, a, *extents) else array(a)
    return primitive(RESHAPE, None, source, *extents)


@compile_time
def _reads_by_columns(order: Any) -> bool:
    if order in (*"AKak",):
        raise NotImplementedError(f"reading elements in the order {order!r} is not supported")
    return is_fortran(order)


@implements(np.reshape)
def reshape(a: ArrayLike, /, shape: Any, order: Any = None, *, copy: Any = None) -> Any:
    a, wanted = asarray(a), as_shape(shape)
    if order is not None and _reads_by_columns(order):
        return reshape(a.T, wanted[::-1], copy=copy).T
    known, unknown = 1, 0
    for extent in wanted:
        known, unknown = (known, unknown + 1) if extent < 0 else (known * extent, unknown)
    fits = a.size == known if unknown == 0 else unknown == 1 and known > 0 and a.size % known == 0
    if not fits:
        raise ValueError(f"cannot reshape array of size {a.size} into shape {wanted}")
    extents: Any = ()
    for extent in wanted:
        extents += (a.size // known if extent < 0 else extent,)
    if copy is not None and not copy and not primitive(CAN_RESHAPE, None, a, *extents):
        raise ValueError("Unable to avoid creating a copy while reshaping.")
    return reshaped(array(a) if copy else a, *extents)


@implements(np.ndarray.reshape, np.generic.reshape)
def reshape_method(a: Any, first: Any, /, *others: Any, order: Any = None, copy: Any = None) -> Any:
    return reshape(a, (first, *others) if others else first, order, copy=copy)


@implements(np.ndarray.flatten, np.generic.flatten)
def flatten(a: Any, /, order: Any = None) -> Any:
    return primitive(RESHAPE, None, array(a.T if _reads_by_columns(order) else a), a.size)


@implements(np.ravel, np.ndarray.ravel, np.generic.ravel)
def ravel(a: ArrayLike, /, order: Any = None) -> Any:
    a = ascontiguousarray(transpose(a) if _reads_by_columns(order) else a)
    return primitive(RESHAPE, None, a, a.size)


def as_vector(a: Any) -> Any:
    """The elements in order, for a reader that does not care whether they are a view."""
    a = asarray(a)
    return a if a.ndim == 1 else reshaped(a, a.size)


@implements(np.ascontiguousarray)
def ascontiguousarray(a: ArrayLike, dtype: Any = None) -> Any:
    a = at_least_1d(asarray(a, dtype))
    return a if primitive(CONTIGUOUS, SPARES_A_COPY, a) else array(a)


@implements(np.expand_dims)
def expand_dims(a: ArrayLike, axis: NewAxis) -> Any:
    a = asarray(a)
    for index in some_axes(axis, _rank_after_expanding(axis, a.ndim)):
        a = expand(a, index)
    return a


def drop_axes(a: Any, axes: tuple[int, ...]) -> Any:
    """`a` without these axes, each of extent one."""
    for axis in axes[::-1]:
        a = pick(a, axis, 0)
    return a


@implements(np.squeeze, np.ndarray.squeeze, np.generic.squeeze)
def squeeze(a: ArrayLike, /, axis: Axis = None) -> Any:
    if isinstance(a, np.generic) and axis is None:
        return a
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


def at_least_1d(a: ArrayLike, /) -> Any:
    return with_rank(asarray(a), 1)


def at_least_2d(a: ArrayLike, /) -> Any:
    return with_rank(asarray(a), 2)


def at_least_3d(a: ArrayLike, /) -> Any:
    a = at_least_2d(a)
    return a if a.ndim > 2 else expand(a, 2)


@implements(np.atleast_1d, shaped=at_least_1d)
@implements(np.atleast_2d, shaped=at_least_2d)
@implements(np.atleast_3d, shaped=at_least_3d)
def _at_least(shaped: Any, *arys: ArrayLike) -> Any:
    return shaped(arys[0]) if len(arys) == 1 else each(shaped, arys)


def sliced(a: Any, axis: int, start: Any, stop: Any, step: Any = None) -> Any:
    """`a[start:stop:step]` along an axis."""
    return view_of(a, *(slice(None),) * axis, slice(start, stop, step))


@implements(np.flip)
def flip(m: ArrayLike, axis: Axis = None) -> Any:
    m = asarray(m)
    for index in some_axes(axis, m.ndim):
        m = sliced(m, index, None, None, -1)
    return unwrapped(m)


@implements(np.flipud, axis=0)
@implements(np.fliplr, axis=1)
def flipud(axis: int, m: ArrayLike) -> Any:
    return flip(m, axis)


@implements(np.rot90)
def rot90(m: ArrayLike, k: Any = 1, axes: Any = (0, 1)) -> Any:
    m, (first, second) = asarray(m), axes
    turned = flip(m, (first, second))
    if k % 2 == 0:
        return turned if k % 4 else m[...]
    return swapaxes(flip(m, second) if k % 4 == 1 else flip(m, first), first, second)


@implements(np.may_share_memory)
def may_share_memory(a: ArrayLike, b: ArrayLike, /) -> bool:
    return primitive(OVERLAPS, None, asarray(a), asarray(b))


def read_only(a: Any) -> Any:
    return primitive(READ_ONLY, None, a)


@compile_time
def _broadcast_sources(given: int, rank: int) -> tuple[tuple[int, ...], ...]:
    return ((),) * (rank - given) + tuple((axis,) for axis in range(given))


def stretched(a: Any, shape: Any) -> Any:
    """`a` broadcast to a shape: a view that may show a place many times, so only for reading."""
    source, extents = asarray(a), as_shape(shape)
    if source.ndim > len(extents):
        raise ValueError(f"cannot broadcast shape {source.shape} to {extents}")
    for extent in extents:
        if extent < 0:
            raise ValueError("all elements of broadcast shape must be non-negative")
    sources = _broadcast_sources(source.ndim, len(extents))
    return primitive(RESTRIDE, sources, fitted(source, extents), *extents)


@implements(np.broadcast_to)
def broadcast_to(array: ArrayLike, shape: Any) -> Any:
    return read_only(stretched(array, shape))


@compile_time
def _window_axes(axis: Any, rank: int) -> tuple[int, ...]:
    return normalize_axis_tuple(range(rank) if axis is None else axis, rank, allow_duplicate=True)


@compile_time
def _window_sources(axes: tuple[int, ...], rank: int) -> tuple[tuple[int, ...], ...]:
    return tuple((axis,) for axis in (*range(rank), *axes))


@implements(sliding_window_view)
def windows(x: ArrayLike, window_shape: Any, axis: Axis = None) -> Any:
    x, widths = asarray(x), as_shape(window_shape)
    axes, counts = _window_axes(axis, x.ndim), x.shape
    if len(widths) != len(axes):
        raise ValueError("`window_shape` must have one extent for each axis that it slides along")
    for at in unrolled(len(axes)):
        if not 0 <= widths[at] <= counts[axes[at]]:
            raise ValueError(f"a window of shape {widths} does not fit into the shape {x.shape}")
        counts = with_item(counts, axes[at], counts[axes[at]] - widths[at] + 1)
    return read_only(primitive(RESTRIDE, _window_sources(axes, x.ndim), x, *counts, *widths))


@implements(np.broadcast_arrays)
def broadcast_arrays(*args: ArrayLike) -> Any:
    arrays = each(asarray, args)
    return each(_at_shape, arrays, broadcast_shape(*arrays))


def _at_shape(a: Any, shape: Any) -> Any:
    if a.ndim == len(shape) and a.shape == shape:
        return a
    return frozen(stretched(a, shape))


@implements(np.broadcast_shapes)
def broadcast_shapes(*args: Any) -> Any:
    common: Any = ()
    for shape in args:
        common = _common_shape(common, as_shape(shape))
    return common


def _common_shape(a: Any, b: Any) -> Any:
    a, b = (1,) * (len(b) - len(a)) + a, (1,) * (len(a) - len(b)) + b
    common: Any = ()
    for axis in unrolled(len(a)):
        if b[axis] < 0 or (a[axis] != b[axis] and a[axis] != 1 and b[axis] != 1):
            raise ValueError(f"shapes {a} and {b} do not broadcast")
        common += (b[axis] if a[axis] == 1 else a[axis],)
    return common


def over_stacks(rank: int, function: Any, first: Any, *others: Any, **options: Any) -> None:
    """Call `function` on each part of `first` that has this rank, and the others' at that place."""
    if first.ndim == rank:
        function(first, *others, **options)
    else:
        for index in range(len(first)):
            over_stacks(
                rank, function, pick(first, 0, index), *each(pick, others, 0, index), **options
            )


def axes_last(a: Any, axis: Any) -> Any:
    """`a` with the axes that `axis` names merged into one, which comes last."""
    axes = some_axes(axis, a.ndim)
    kept = other_axes(axes, a.ndim)
    moved = transpose(a, (*kept, *axes))
    return moved if len(axes) == 1 else reshaped(moved, *moved.shape[: len(kept)], size(a, axes))
