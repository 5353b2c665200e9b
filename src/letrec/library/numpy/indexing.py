"""Indexing by arrays of integers or booleans."""

from typing import Any

import numpy as np

from letrec.library.intrinsics import (
    allocate,
    allocate_unset,
    as_index,
    broadcast_shape,
    convert,
    fill,
    from_parts,
    in_order,
    in_order_of_operands,
    is_complex,
    is_fixed,
    load,
    narrow,
    one_of,
    parts,
    pick,
    primitive,
    store,
    unrolled,
    view_of,
)
from letrec.library.numpy.arguments import ArrayLike, Axis, implements
from letrec.library.numpy.assignment import as_source, fitted, into, require_writable
from letrec.library.numpy.creation import array, as_shape, asarray, from_items, is_listed
from letrec.library.numpy.dtypes import BOOL, FLOAT, INT
from letrec.library.numpy.shapes import (
    as_vector,
    expand_dims,
    one_axis,
    other_axes,
    over_stacks,
    transpose,
)
from letrec.library.python.sequences import each
from letrec.library.registry import compile_time, outlined
from letrec.primitives.array import RESHAPE
from letrec.primitives.masks import COMPRESS, COUNT, DEPOSIT

_MANY_PICKS = 4096
_BLOCK, _UNROLLED = 64, 8


@implements(np.flatnonzero)
def flatnonzero(a: ArrayLike) -> Any:
    return _set_places(array(asarray(as_vector(a), BOOL), np.uint8))


@outlined
def _set_places(mask: Any) -> Any:
    """The mask is a copy, which no thread can change. Blocks with nothing set are skipped."""
    total, count = as_index(np.count_nonzero(mask)), np.int64(0)
    found, whole = allocate_unset((total + 1,), INT), len(mask) & -_BLOCK
    is_dense = total * _BLOCK > len(mask)
    for block in range(0, whole, _BLOCK):
        if is_dense or np.any(narrow(mask, 0, block, _BLOCK)):
            for start in range(block, block + _BLOCK, _UNROLLED):
                for offset in unrolled(_UNROLLED):
                    count = _note(found, count, mask, np.int64(start) + offset)
    for index in range(whole, len(mask)):
        count = _note(found, count, mask, np.int64(index))
    return narrow(found, 0, 0, total)


def _note(found: Any, count: Any, mask: Any, index: Any) -> Any:
    """A branch could not be predicted, so the next index overwrites one that does not count."""
    store(found, count, index)
    return count + np.int64(load(mask, index))


def unravelled(flat: Any, shape: Any) -> Any:
    indices: Any = ()
    for extent in shape[:0:-1]:
        indices, flat = (flat % extent, *indices), flat // extent
    return (flat, *indices)


@implements(np.nonzero, np.ndarray.nonzero)
def nonzero(a: ArrayLike, /) -> Any:
    a = asarray(a)
    if a.ndim == 0:
        raise ValueError("`nonzero` needs an array with at least one axis")
    return unravelled(flatnonzero(a), a.shape)


@implements(np.argwhere)
def argwhere(a: ArrayLike) -> Any:
    if np.ndim(a) == 0:
        return allocate((1 if a else 0, 0), INT)
    return np.stack(nonzero(a)).T


@implements(np.unravel_index)
def unravel_index(indices: Any, shape: Any) -> Any:
    flat, extents = integer_indices(indices), shape if isinstance(shape, tuple) else (*shape,)
    if np.any((flat < 0) | (flat >= np.prod(extents))):
        raise ValueError(f"an index is out of bounds for the shape {extents}")
    return unravelled(convert(flat, INT), extents)


@implements(np.ravel_multi_index)
def ravel_multi_index(multi_index: Any, dims: Any, mode: str = "raise") -> Any:
    extents, flat = as_shape(dims), np.int64(0)
    if len(multi_index) != len(extents):
        raise ValueError(f"there must be an index for each axis of the shape {extents}")
    for axis in unrolled(len(extents)):
        indices = in_range(integer_indices(multi_index[axis]), extents[axis], mode)
        if np.any((indices < 0) | (indices >= extents[axis])):
            raise ValueError("invalid entry in coordinates array")
        flat = flat * extents[axis] + indices
    return flat


@implements(vars(np.generic)["__getitem__"])
def index_scalar(a: Any, key: Any, /) -> Any:
    return array(a)[key]


def integer_indices(indices: Any) -> Any:
    """An array of indices, for a function that does not read booleans as a mask."""
    return _integers(asarray(as_key(indices)))


def _integers(given: Any) -> Any:
    if given.dtype.kind in ("f", "c"):
        raise TypeError("indices must be integers")
    return asarray(given, INT)


def as_key(key: Any) -> Any:
    if not is_listed(key):
        return key
    items = (*key,) if is_fixed(key) else key
    return allocate((0,), INT) if len(items) == 0 else from_items(items, None)


def _role(key: Any) -> Any:
    """What a key does, and how many axes of the array it takes."""
    if key is None or key is Ellipsis:
        return ("new", 0) if key is None else ("rest", 0)
    if isinstance(key, slice):
        return "slice", 1
    kind = np.result_type(key).kind
    if kind in ("f", "c"):
        raise IndexError("arrays used as indices must be of integer (or boolean) type")
    if kind == "b" and np.ndim(key) == 0:
        return "flag", 0  # a mask over a new axis of extent one
    return "pick", key.ndim if kind == "b" else 1


@compile_time
def _layout(roles: Any, rank: int) -> Any:
    """Each key's first axis in the view that slices make, that view's axes with the picked ones
    first, and how many unpicked axes come before the picked block in the result."""
    rest, axis = rank - sum(width for _, width in roles), 0
    starts: list[int] = []
    picked: list[int] = []
    if rest < 0:
        raise IndexError("too many indices for array")
    for role, width in roles:
        starts.append(axis)
        picked += range(axis, axis + max(width, 1)) if role in ("pick", "flag") else []
        axis += rest if role == "rest" else max(width, 1)
    places = [index for index, (role, _) in enumerate(roles) if role in ("pick", "flag")]
    adjacent = places == list(range(places[0], places[-1] + 1))
    view_rank = rank + sum(role in ("new", "flag") for role, _ in roles)
    return tuple(starts), (*picked, *other_axes(picked, view_rank)), picked[0] if adjacent else 0


def _selection(a: Any, keys: Any) -> Any:
    """A view with the picked axes first, a vector of indices for each, their shape, and where
    that shape goes among the other axes."""
    roles = each(_role, keys)
    starts, order, place = _layout(roles, a.ndim)
    basic: Any = ()
    for at in unrolled(len(keys)):
        if roles[at][0] == "flag":
            basic += (None,)
        else:
            basic += (slice(None),) * roles[at][1] if roles[at][0] == "pick" else (keys[at],)
    view = view_of(a, *basic)
    indices: Any = ()
    for at in unrolled(len(keys)):
        key, start = keys[at], starts[at]
        if roles[at][0] == "flag":
            indices += (allocate((int(key),), INT),)
        elif isinstance(key, np.ndarray) and key.dtype is BOOL:
            _require_mask(key, view.shape[start : start + key.ndim])
            indices += nonzero(key)
        elif roles[at][0] == "pick":
            if np.ndim(key) == 0:
                view_of(view, *(slice(None),) * start, key)  # checked even if nothing is picked
            indices += (key,)
    if len(indices) == 1 and np.ndim(indices[0]) > 0:
        return transpose(view, order), (as_vector(indices[0]),), indices[0].shape, place
    try:
        shape = broadcast_shape(*indices)
    except ValueError:
        raise IndexError("the index arrays could not be broadcast together") from None
    return transpose(view, order), each(_flat, indices, shape), shape, place


def _require_mask(mask: Any, shape: Any) -> None:
    for axis in unrolled(mask.ndim):
        if (mask.shape[axis] != shape[axis]) & (mask.shape[axis] != 0):
            raise IndexError(f"a mask of shape {mask.shape} does not match axes of shape {shape}")


def _flat(indices: Any, shape: Any) -> Any:
    spread = allocate_unset(shape, INT)
    fill(spread, indices)
    return primitive(RESHAPE, None, spread, spread.size)


@compile_time
def _result_order(picked: int, place: int, rank: int) -> tuple[int, ...]:
    return (*range(picked, picked + place), *range(picked), *range(picked + place, rank))


def gather(a: Any, *keys: Any) -> Any:
    """`a[keys]`, where at least one key is an array or a list."""
    return _gather(a, *each(as_key, keys))


def _is_whole_mask(a: Any, keys: Any) -> bool:
    if len(keys) != 1 or not isinstance(keys[0], np.ndarray):
        return False
    return keys[0].ndim == a.ndim > 0 and keys[0].dtype is BOOL


def _compressed(a: Any, mask: Any) -> Any:
    count = primitive(COUNT, None, mask)
    if is_complex(a):
        real = primitive(COMPRESS, None, count, mask, parts(a)[0])
        return from_parts(real, primitive(COMPRESS, None, count, mask, parts(a)[1]))
    return primitive(COMPRESS, None, count, mask, a)


def _gather(a: Any, *keys: Any) -> Any:
    if _is_whole_mask(a, keys):
        _require_mask(keys[0], a.shape)
        return _compressed(a, keys[0])
    view, indices, shape, place = _selection(a, keys)
    rest = view.shape[len(indices) :]
    rows = allocate_unset((len(indices[0]), *rest), a.dtype)
    _pick(rows, view, indices)
    result = rows if len(shape) == 1 else primitive(RESHAPE, None, rows, *shape, *rest)
    if len(rest) > 1:
        result = in_order(result, _unpicked(view, len(indices)))
    elif len(rest) == 0 and len(shape) > 1:
        result = in_order_of_operands(result, keys)
    return (
        result if place == 0 else transpose(result, _result_order(len(shape), place, result.ndim))
    )


def _pick(rows: Any, table: Any, indices: Any) -> None:
    # The gradient of a table is summed in the table's precision, one pick after another.
    if table.dtype == np.float32 and len(rows) > _MANY_PICKS and rows.size > 8 * table.size:
        _pick_rows(rows, convert(table, FLOAT), indices)
    else:
        _pick_rows(rows, table, indices)


def _pick_rows(rows: Any, table: Any, indices: Any) -> None:
    for position in range(len(rows)):
        row = table[each(load, indices, position)]
        if rows.ndim == 1:
            store(rows, position, convert(row, rows.dtype))
        else:
            fill(pick(rows, 0, position), row)


def _unpicked(view: Any, picked: int) -> Any:
    """A model in which only the axes that are not picked have a say on the order."""
    for axis in unrolled(picked):
        view = narrow(view, axis, 0, min(view.shape[axis], 1))
    return view


def scatter(a: Any, value: Any, *keys: Any) -> None:
    """`a[keys] = value`, where at least one key is an array or a list."""
    require_writable(a)
    _scatter(a, as_source(value, a.dtype), *each(as_key, keys))


def _scatter(a: Any, value: Any, *keys: Any) -> None:
    if not _is_whole_mask(a, keys):
        combine_at(None, a, asarray(value, a.dtype), *keys)
        return
    mask = keys[0]
    if value.ndim > 1:
        raise TypeError("assignment through a mask needs a value with at most one axis")
    _require_mask(mask, a.shape)
    count = primitive(COUNT, None, mask)
    if value.ndim == 0:
        value = convert(value, a.dtype)
    elif (len(value) != count) & (len(value) != 1):
        raise ValueError(f"cannot assign {len(value)} values where a mask selects {count}")
    else:
        value = asarray(value, a.dtype)
    primitive(DEPOSIT, None, count, mask, *parts(value), *parts(a))


def combine_at(ufunc: Any, a: Any, value: Any, *keys: Any) -> None:
    """At each place that the keys name in turn, store the value or combine it by `ufunc`."""
    view, indices, shape, place = _selection(a, keys)
    rest = view.shape[len(indices) :]
    # Copies, since writing to `a` may change the values or the indices.
    values, indices = allocate_unset((*shape, *rest), value.dtype), each(array, indices)
    ordered = transpose(values, _result_order(len(shape), place, values.ndim))
    fill(ordered, fitted(value, ordered.shape))
    rows = primitive(RESHAPE, None, values, len(indices[0]), *rest)
    # NumPy checks every index before it writes anything.
    for position in range(len(rows)):
        view_of(view, *each(load, indices, position))
    for position in range(len(rows)):
        target = view_of(view, *each(load, indices, position))
        row = load(rows, position) if len(rest) == 0 else pick(rows, 0, position)
        fill(target, row if ufunc is None else ufunc(target, row))


@implements(np.take, np.ndarray.take)
def take(
    a: ArrayLike, /, indices: Any, axis: Axis = None, out: Any = None, mode: str = "raise"
) -> Any:
    if axis is None:
        return into(out, _take(as_vector(a), integer_indices(indices), 0, mode))
    return into(out, _take(asarray(a), integer_indices(indices), axis, mode))


def in_range(indices: Any, extent: int, mode: str) -> Any:
    """Indices after wrapping or clipping. In the mode "raise", using them does the check."""
    if one_of("mode", mode, ("clip", "raise", "wrap")) == "raise":
        return indices
    return asarray(indices % extent if mode == "wrap" else np.clip(indices, 0, extent - 1))


def _take(a: Any, chosen: Any, axis: int, mode: str) -> Any:
    axis = one_axis(axis, a.ndim)
    chosen = in_range(chosen, a.shape[axis], mode)
    if chosen.ndim == 0:
        taken = a[(*(slice(None),) * axis, chosen)]
        return array(taken) if a.ndim > 1 else taken
    before, after = a.shape[:axis], a.shape[axis + 1 :]
    result = allocate_unset((*before, chosen.size, *after), a.dtype)
    over_stacks(a.ndim - axis, _pick, result, a, indices=(as_vector(chosen),))
    if chosen.ndim == 1:
        return result
    return primitive(RESHAPE, None, result, *before, *chosen.shape, *after)


def _along_axis(a: Any, indices: Any, axis: int) -> Any:
    """The keys that pick `indices` along one axis and every position along the others."""
    if indices.dtype.kind != "i" and indices.dtype.kind != "u":
        raise IndexError("`indices` must be an integer array")
    if indices.ndim != a.ndim:
        raise ValueError("`indices` and `arr` must have the same number of dimensions")
    keys: Any = ()
    for other in unrolled(a.ndim):
        if other == one_axis(axis, a.ndim):
            keys += (indices,)
        else:
            keys += (expand_dims(np.arange(a.shape[other]), other_axes((other,), a.ndim)),)
    return keys


@implements(np.take_along_axis)
def take_along_axis(arr: Any, indices: Any, axis: Axis = -1) -> Any:
    if axis is None:
        return take_along_axis(as_vector(arr), indices, 0)
    return arr[_along_axis(arr, indices, axis)]


@implements(np.put_along_axis)
def put_along_axis(arr: Any, indices: Any, values: Any, axis: int) -> None:
    arr[_along_axis(arr, indices, axis)] = values


@implements(np.ix_)
def ix_(*args: Any) -> Any:
    keys: Any = ()
    for axis in unrolled(len(args)):
        keys += (_mesh_key(as_key(args[axis]), other_axes((axis,), len(args))),)
    return keys


def _mesh_key(key: Any, others: Any) -> Any:
    if key.ndim != 1:
        raise ValueError("Cross index must be 1 dimensional")
    return expand_dims(flatnonzero(key) if key.dtype is BOOL else key, others)
