"""Joining, splitting and repeating arrays."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from letrec.library.intrinsics import (
    allocate_unset,
    as_index,
    expand,
    fill,
    in_fortran_order_if,
    in_order,
    load,
    narrow,
    select,
    unrolled,
)
from letrec.library.numpy.arguments import ArrayLike, Axis, NewAxis, implements
from letrec.library.numpy.assignment import into
from letrec.library.numpy.creation import (
    array,
    as_shape,
    asarray,
    can_widen,
    checked_shape,
    is_listed,
    with_rank,
    zeros,
)
from letrec.library.numpy.dtypes import BOOL, as_dtype, require_castable, widest_dtype
from letrec.library.numpy.indexing import as_key, integer_indices
from letrec.library.numpy.shapes import (
    as_vector,
    at_least_1d,
    at_least_2d,
    at_least_3d,
    expand_dims,
    moveaxis,
    one_axis,
    reshaped,
    sliced,
    stretched,
)
from letrec.library.python.sequences import each, with_item
from letrec.library.registry import compile_time


@implements(np.concatenate)
def concatenate(arrays: Any, /, axis: Axis = 0, out: Any = None, *, dtype: Any = None) -> Any:
    parts = each(as_vector if axis is None else asarray, arrays)
    if len(parts) == 0:
        raise ValueError("need at least one array to concatenate")
    natural = widest_dtype(parts)
    if dtype is not None:
        require_castable(natural, dtype)
    chosen = natural if dtype is None else as_dtype(dtype)
    return into(out, _concatenate(parts, parts[0], chosen, 0 if axis is None else axis))


def _concatenate(parts: Any, first: Any, dtype: Any, axis: int) -> Any:
    axis, total = one_axis(axis, first.ndim), 0
    for part in parts:
        total += _extent_beside(part, first, axis)
    result, start = in_order(allocate_unset(with_item(first.shape, axis, total), dtype), parts), 0
    for part in parts:
        start += place_along(result, axis, start, part)
    return result


def _extent_beside(part: Any, first: Any, axis: int) -> Any:
    fits = part.ndim == first.ndim
    for other in unrolled(first.ndim):
        fits = fits and (other == axis or part.shape[other] == first.shape[other])
    if not fits:
        raise ValueError(f"arrays of shapes {first.shape} and {part.shape} do not join")
    return part.shape[axis]


def place_along(result: Any, axis: int, start: int, part: Any) -> Any:
    if can_widen(part, result.dtype):
        fill(narrow(result, axis, start, part.shape[axis]), part)
    return part.shape[axis]


@implements(np.stack)
def stack(arrays: Any, axis: NewAxis = 0, out: Any = None, *, dtype: Any = None) -> Any:
    return concatenate(each(expand_dims, arrays, axis), axis, out, dtype=dtype)


@implements(np.vstack)
def vstack(tup: Any, *, dtype: Any = None) -> Any:
    return concatenate(each(at_least_2d, tup), dtype=dtype)


@implements(np.hstack)
def hstack(tup: Any, *, dtype: Any = None) -> Any:
    parts = each(at_least_1d, tup)
    if len(parts) == 0:
        raise ValueError("need at least one array to concatenate")
    if parts[0].ndim == 1:
        return concatenate(parts, dtype=dtype)
    return concatenate(parts, 1, dtype=dtype)


def _depth(blocks: Any) -> int:
    return 1 + _depth(blocks[0]) if is_listed(blocks) else 0


def _blocks_joined(blocks: Any, depth: int, rank: int) -> Any:
    if is_listed(blocks) != (depth > 0):
        raise ValueError("the lists given to `block` must all have one depth")
    if depth == 0:
        return with_rank(asarray(blocks), rank)
    return concatenate(each(_blocks_joined, blocks, depth - 1, rank), -depth)


def _highest_rank(blocks: Any) -> int:
    if not is_listed(blocks):
        return np.ndim(blocks)
    rank = _highest_rank(blocks[0])
    for block in blocks:
        rank = _larger(rank, _highest_rank(block))
    return rank


@compile_time
def _larger(rank: int, other: int) -> int:
    return max(rank, other)


@implements(np.block)
def block(arrays: Any) -> Any:
    if not is_listed(arrays):
        return array(arrays)
    return _blocks_joined(arrays, _depth(arrays), _larger(_depth(arrays), _highest_rank(arrays)))


def _as_columns(a: Any) -> Any:
    a = at_least_1d(a)
    return a if a.ndim > 1 else expand(a, 1)


@implements(np.column_stack, shaped=_as_columns, axis=1)
@implements(np.dstack, shaped=at_least_3d, axis=2)
def column_stack(shaped: Any, axis: int, tup: Any) -> Any:
    return concatenate(each(shaped, tup), axis)


@implements(np.append)
def append(arr: ArrayLike, values: ArrayLike, axis: Axis = None) -> Any:
    return concatenate((arr, values), axis)


@implements(np.split)
def split(ary: ArrayLike, indices_or_sections: Any, axis: Axis = 0) -> Any:
    if not isinstance(indices_or_sections, (int, np.integer)):
        return array_split(ary, indices_or_sections, axis)
    axis, sections = one_axis(axis, ary.ndim), as_index(indices_or_sections)
    if ary.shape[axis] % sections:
        raise ValueError("array split does not result in an equal division")
    if sections < 0:
        raise ValueError("number sections must be larger than 0")
    size = ary.shape[axis] // sections
    return [narrow(ary, axis, index * size, size) for index in range(sections)]


@implements(np.array_split)
def array_split(ary: ArrayLike, indices_or_sections: Any, axis: Axis = 0) -> Any:
    ary = asarray(ary)
    axis = one_axis(axis, ary.ndim)
    if isinstance(indices_or_sections, (int, np.integer)):
        sections = as_index(indices_or_sections)
        if sections <= 0:
            raise ValueError("number sections must be larger than 0")
        size, longer = divmod(ary.shape[axis], sections)
        return [
            narrow(ary, axis, index * size + min(index, longer), size + (index < longer))
            for index in range(sections)
        ]
    pieces, start = [], 0
    for stop in indices_or_sections:
        pieces.append(sliced(ary, axis, start, stop))
        start = as_index(stop)
    pieces.append(sliced(ary, axis, start, None))
    return pieces


@implements(np.vsplit)
def vsplit(ary: ArrayLike, indices_or_sections: Any) -> Any:
    if ary.ndim < 2:
        raise ValueError("vsplit only works on arrays of 2 or more dimensions")
    return split(ary, indices_or_sections)


@implements(np.hsplit)
def hsplit(ary: ArrayLike, indices_or_sections: Any) -> Any:
    return split(ary, indices_or_sections, 1 if ary.ndim > 1 else 0)


@implements(np.dsplit)
def dsplit(ary: ArrayLike, indices_or_sections: Any) -> Any:
    return split(ary, indices_or_sections, 2)


@implements(np.resize)
def resize(a: ArrayLike, new_shape: Any) -> Any:
    vector, shape = as_vector(a), checked_shape(new_shape)
    size = math.prod(shape)
    if len(vector) == 0 or size == 0:
        return zeros(shape, vector.dtype)
    return reshaped(tile(vector[:size], -(-size // len(vector)))[:size], *shape)


@implements(np.unstack)
def unstack(x: Any, /, *, axis: Axis = 0) -> Any:
    return tuple(moveaxis(x, axis, 0))


@implements(np.tile)
def tile(A: ArrayLike, reps: Any) -> Any:
    counts = as_shape(reps)
    source = with_rank(asarray(A), len(counts))
    counts, extents = (1,) * (source.ndim - len(counts)) + counts, source.shape
    spread: Any = ()
    merged: Any = ()
    for axis in unrolled(len(counts)):
        source = expand(source, 2 * axis)
        spread += (counts[axis], extents[axis])
        merged += (counts[axis] * extents[axis],)
    return reshaped(array(stretched(source, spread)), *merged)


@implements(np.repeat, np.ndarray.repeat)
def repeat(a: ArrayLike, /, repeats: Any, axis: Axis = None) -> Any:
    if axis is None:
        return repeat(as_vector(a), repeats, 0)
    a = asarray(a)
    axis = one_axis(axis, a.ndim)
    before, extent, after = a.shape[:axis], a.shape[axis], a.shape[axis + 1 :]
    if isinstance(repeats, (int, np.integer)):
        shape = (*before, extent, repeats if extent else 0, *after)
        copies = array(stretched(expand(a, axis + 1), shape))
        return reshaped(copies, *before, extent * as_index(repeats), *after)
    counts = array(stretched(integer_indices(repeats), extent))  # which no thread can change
    if np.any(counts < 0):
        raise ValueError("repeats may not contain negative values")
    result, start = allocate_unset((*before, as_index(np.sum(counts)), *after), a.dtype), 0
    for index in range(extent):
        count = int(load(counts, index))
        fill(narrow(result, axis, start, count), narrow(a, axis, index, 1))
        start += count
    return result


@implements(np.roll)
def roll(a: ArrayLike, shift: Any, axis: Axis = None) -> Any:
    a = asarray(a)
    if axis is None:
        return reshaped(roll(as_vector(a), shift, 0), *a.shape)
    shifts, axes = as_shape(shift), as_shape(axis)
    if len(shifts) != len(axes) and len(shifts) != 1 and len(axes) != 1:
        raise ValueError("`shift` and `axis` must have the same length")
    for index in unrolled(max(len(shifts), len(axes))):
        a = _rolled(a, shifts[index % len(shifts)], one_axis(axes[index % len(axes)], a.ndim))
    return a


def _rolled(a: Any, shift: int, axis: int) -> Any:
    extent, result = a.shape[axis], in_order(allocate_unset(a.shape, a.dtype), a)
    wrapped = shift % extent if extent else 0
    place_along(result, axis, wrapped, narrow(a, axis, 0, extent - wrapped))
    place_along(result, axis, 0, narrow(a, axis, extent - wrapped, wrapped))
    return result


@implements(np.delete)
def delete(arr: ArrayLike, obj: Any, axis: Axis = None) -> Any:
    if axis is None:
        return delete(as_vector(arr), obj, 0)
    arr = asarray(arr)
    axis = one_axis(axis, arr.ndim)
    if isinstance(obj, (int, np.integer)) and not isinstance(obj, bool):
        if not -arr.shape[axis] <= obj < arr.shape[axis]:
            raise IndexError(f"index {obj} is out of bounds for an axis of size {arr.shape[axis]}")
        place = as_index(obj) % arr.shape[axis]
        pieces = sliced(arr, axis, None, place), sliced(arr, axis, place + 1, None)
        return in_fortran_order_if(concatenate(pieces, axis), arr)
    is_dropped = zeros(arr.shape[axis], BOOL)
    is_dropped[obj] = True
    if arr.ndim > 1 and not isinstance(obj, slice):  # it has the order that indexing gives
        return arr[(*(slice(None),) * axis, ~is_dropped)]
    gaps = np.flatnonzero(is_dropped)
    shape = with_item(arr.shape, axis, len(is_dropped) - len(gaps))
    result = in_fortran_order_if(allocate_unset(shape, arr.dtype), arr)
    for long, short in _runs(arr, result, axis, gaps):
        fill(short, long)
    return result


def _runs(long: Any, short: Any, axis: int, gaps: Any) -> Iterator[Any]:
    """The parts that two arrays share, if one lacks these ascending places of the other."""
    start = 0
    for index in range(len(gaps) + 1):
        stop = int(load(gaps, index)) if index < len(gaps) else long.shape[axis]
        if (count := stop - start) > 0:
            yield narrow(long, axis, start, count), narrow(short, axis, start - index, count)
        start = stop + 1


@implements(np.insert)
def insert(arr: ArrayLike, obj: Any, values: ArrayLike, axis: Axis = None) -> Any:
    if axis is None:
        return insert(as_vector(arr), obj, values, 0)
    arr = asarray(arr)
    axis = one_axis(axis, arr.ndim)
    if not isinstance(obj, (int, np.integer)):
        return in_fortran_order_if(
            _inserted_at_several(arr, as_vector(as_key(obj)), values, axis), arr
        )
    if not -arr.shape[axis] <= obj <= arr.shape[axis]:
        raise IndexError(f"index {obj} is out of bounds for an axis of size {arr.shape[axis]}")
    given = moveaxis(with_rank(array(values, arr.dtype), arr.ndim), 0, axis)
    middle = stretched(given, with_item(arr.shape, axis, given.shape[axis]))
    pieces = sliced(arr, axis, None, obj), middle, sliced(arr, axis, obj, None)
    return in_fortran_order_if(concatenate(pieces, axis), arr)


def _inserted_at_several(a: Any, places: Any, values: Any, axis: int) -> Any:
    extent, before = a.shape[axis], (slice(None),) * axis
    places = np.flatnonzero(places) if places.dtype is BOOL else integer_indices(places)
    if np.any((places < -extent) | (places > extent)):
        raise IndexError(f"an index is out of bounds for an axis of size {extent}")
    if len(places) == 1:  # all the values go in there
        given = with_rank(asarray(values), a.ndim)
        places = np.repeat(places, given.shape[axis])
    places = select(places < 0, places + extent, places)
    order = np.argsort(places, stable=True)
    places[order] += np.arange(len(places))
    result = allocate_unset(with_item(a.shape, axis, extent + len(places)), a.dtype)
    result[(*before, places)] = values
    for long, short in _runs(result, a, axis, places[order]):
        fill(long, short)
    return result
