"""Assignment to views, and indexing by arrays of integers or booleans."""

from typing import Any

import numpy as np

from letrec.library.creation import array, as_operand, asarray
from letrec.library.intrinsics import (
    allocate,
    as_index,
    broadcast_shape,
    fill,
    pick,
    primitive,
    unrolled,
    view_of,
)
from letrec.library.registry import compile_time, implements
from letrec.library.sequences import each
from letrec.library.shapes import one_axis, ravel, transpose
from letrec.primitives.array import LOAD, OVERLAPS, RESHAPE, STORE, WRITABLE


def require_writable(a: Any) -> None:
    if not primitive(WRITABLE, None, a):
        raise ValueError("assignment destination is read-only")


def assign(target: Any, value: Any) -> None:
    """`target[...] = value`."""
    require_writable(target)
    _assign(target, as_operand(value))


def _assign(target: Any, source: Any) -> None:
    if isinstance(source, np.ndarray):
        source = _fitted(source, target.shape)
        # NumPy acts as if the source were read before anything is written.
        if primitive(OVERLAPS, None, target, source):
            source = array(source)
    fill(target, source)


def _fitted(source: Any, shape: Any) -> Any:
    """`source` without leading axes that `shape` lacks. It must broadcast to that shape."""
    given, fits = source.shape, True
    for axis in unrolled(source.ndim):
        back = source.ndim - axis
        fits = fits and (given[axis] == 1 or (back <= len(shape) and given[axis] == shape[-back]))
    if not fits:
        raise ValueError(f"could not broadcast input array from shape {given} into shape {shape}")
    for _ in unrolled(source.ndim - len(shape)):
        source = pick(source, 0, 0)
    return source


@compile_time
def _require_castable(source: Any, target: Any) -> None:
    if not np.can_cast(source, target, "same_kind"):
        raise TypeError(f"cannot cast a result of dtype {source} into an array of dtype {target}")


def update(target: Any, result: Any) -> Any:
    """Finish `target += ...` or its like, given the result of the operation."""
    _require_castable(result.dtype, target.dtype)
    require_writable(target)
    if result.shape != target.shape:
        raise ValueError(f"a result of shape {result.shape} does not fit into {target.shape}")
    fill(target, result)
    return target


@implements(np.nonzero, np.ndarray.nonzero)
def nonzero(a: Any) -> Any:
    a = asarray(a)
    found = array([index for index, value in enumerate(ravel(a)) if value], int)
    indices: Any = ()
    for extent in a.shape[::-1]:
        indices = (found % extent, *indices)
        found = found // extent
    return indices


def _as_key(key: Any) -> Any:
    if not isinstance(key, (list, tuple, range)):
        return key
    return array(key, int) if len(key) == 0 else array(key)


def _role(key: Any) -> Any:
    """What a key does, and how many axes of the array it takes."""
    if key is None or key is Ellipsis:
        return ("new", 0) if key is None else ("rest", 0)
    if isinstance(key, slice):
        return "slice", 1
    if not isinstance(key, np.ndarray):
        return "pick", 1
    if key.dtype.kind == "f":
        raise IndexError("arrays used as indices must be of integer (or boolean) type")
    return "pick", key.ndim if key.dtype.kind == "b" else 1


@compile_time
def _layout(roles: Any, rank: int) -> Any:
    """Each key's first axis in the view that slices make, that view's axes with the picked ones
    first, and how many unpicked axes come before the picked block in the result."""
    rest, starts, picked, axis = rank - sum(width for _, width in roles), [], [], 0
    if rest < 0:
        raise IndexError("too many indices for array")
    for role, width in roles:
        starts.append(axis)
        picked += range(axis, axis + width) if role == "pick" else []
        axis += rest if role == "rest" else max(width, 1)
    places = [index for index, (role, _) in enumerate(roles) if role == "pick"]
    adjacent = places == list(range(places[0], places[-1] + 1))
    view_rank = rank + sum(role == "new" for role, _ in roles)
    order = (*picked, *(axis for axis in range(view_rank) if axis not in picked))
    return tuple(starts), order, picked[0] if adjacent else 0


def _selection(a: Any, keys: Any) -> Any:
    """A view with the picked axes first, a flat index array for each, their shape, and its place."""
    roles = each(_role, keys)
    starts, order, place = _layout(roles, a.ndim)
    basic: Any = ()
    for key, (role, width) in zip(keys, roles, strict=False):
        basic += (slice(None),) * width if role == "pick" else (key,)
    view = view_of(a, *basic)
    indices: Any = ()
    for key, (role, width), start in zip(keys, roles, starts, strict=False):
        if isinstance(key, np.ndarray) and key.dtype.kind == "b":
            if key.shape != view.shape[start : start + width]:
                raise IndexError(f"a mask of shape {key.shape} does not match the array {a.shape}")
            indices += nonzero(key)
        elif role == "pick":
            indices += (key if isinstance(key, np.ndarray) else as_index(key),)
    try:
        shape = broadcast_shape(*indices)
    except ValueError:
        raise IndexError("the index arrays could not be broadcast together") from None
    return transpose(view, order), each(_flat, indices, shape), shape, place


def _flat(indices: Any, shape: Any) -> Any:
    spread = allocate(shape, np.dtype(int))
    fill(spread, indices)
    return primitive(RESHAPE, None, spread, spread.size)


def _at(indices: Any, position: int) -> Any:
    return each(_load, indices, position)


def _load(vector: Any, position: int) -> Any:
    return primitive(LOAD, None, vector, position)


@compile_time
def _result_order(picked: int, place: int, rank: int) -> tuple[int, ...]:
    return (*range(picked, picked + place), *range(picked), *range(picked + place, rank))


def gather(a: Any, *keys: Any) -> Any:
    return _gather(a, *each(_as_key, keys))


def _gather(a: Any, *keys: Any) -> Any:
    view, indices, shape, place = _selection(a, keys)
    rest = view.shape[len(indices) :]
    rows = allocate((len(indices[0]), *rest), a.dtype)
    for position in range(len(rows)):
        if len(rest) == 0:
            primitive(STORE, None, rows, position, view[_at(indices, position)])
        else:
            fill(pick(rows, 0, position), view[_at(indices, position)])
    result = primitive(RESHAPE, None, rows, *shape, *rest)
    return (
        result if place == 0 else transpose(result, _result_order(len(shape), place, result.ndim))
    )


def scatter(a: Any, value: Any, *keys: Any) -> None:
    _scatter(a, value, *each(_as_key, keys))


def _scatter(a: Any, value: Any, *keys: Any) -> None:
    require_writable(a)
    view, indices, shape, place = _selection(a, keys)
    rest = view.shape[len(indices) :]
    values = allocate((*shape, *rest), a.dtype)
    _assign(transpose(values, _result_order(len(shape), place, values.ndim)), as_operand(value))
    rows = primitive(RESHAPE, None, values, len(indices[0]), *rest)
    # NumPy checks every index before it writes anything.
    for position in range(len(rows)):
        view_of(view, *_at(indices, position))
    for position in range(len(rows)):
        fill(view_of(view, *_at(indices, position)), rows[position])


@implements(np.take, np.ndarray.take)
def take(a: Any, indices: Any, axis: Any = None) -> Any:
    a = asarray(a)
    chosen = asarray(indices, int) if not isinstance(indices, (int, np.integer)) else indices
    taken = (
        ravel(a)[chosen] if axis is None else a[(*(slice(None),) * one_axis(axis, a.ndim), chosen)]
    )
    return array(taken) if isinstance(taken, np.ndarray) else taken
