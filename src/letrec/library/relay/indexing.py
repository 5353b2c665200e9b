"""Operators that read, write or find elements by their indices."""

from typing import Any

import numpy as np

from letrec.library.intrinsics import unrolled
from letrec.library.relay.elementwise import cast
from letrec.library.relay.shapes import on_axis, with_axes


def take(x: Any, indices: Any, axis: int, batch: int, mode: str) -> Any:
    if batch > 0:
        if len(x) != len(indices):
            raise ValueError(f"take: batches of {len(x)} and {len(indices)} differ")
        shape = x.shape[:axis] + indices.shape[batch:] + x.shape[axis + 1 :]
        result = np.zeros(shape, x.dtype)
        for row in range(len(x)):
            result[row] = take(x[row], indices[row], axis - 1, batch - 1, mode)
        return result
    chosen, extent = cast(indices, np.dtype("int64")), x.shape[axis]
    if mode == "clip":
        chosen = np.maximum(np.minimum(chosen, extent - 1), 0)
    elif mode == "wrap":
        chosen = chosen % extent
    return np.take(x, chosen, axis)


def take_flat(x: Any, indices: Any, mode: str) -> Any:
    return take(np.ravel(x), indices, 0, 0, mode)


def _own_index(shape: Any, axis: int) -> Any:
    """Each element's index on one axis, shaped to broadcast."""
    return with_axes(np.arange(shape[axis]), unrolled(len(shape) - axis)[1:])


def _along(indices: Any, axis: int) -> Any:
    """The key that takes `indices` on one axis, and stays in place on the others."""
    key: Any = ()
    for other in unrolled(indices.ndim):
        key = (*key, indices if other == axis else _own_index(indices.shape, other))
    return key


def _coordinates(indices: Any, count: int, batch: int) -> Any:
    """The key that takes one row of `indices` on each axis past the batch."""
    if len(indices) != count:
        raise ValueError(f"there are {len(indices)} rows of indices, not {count}")
    key: Any = ()
    for axis in unrolled(batch):
        key = (*key, _own_index(indices.shape[1:], axis))
    for row in unrolled(count):
        key = (*key, indices[row])
    return key


def gather(x: Any, indices: Any, axis: int) -> Any:
    return x[_along(indices, axis)]


def gather_nd(x: Any, indices: Any, count: int, batch: int) -> Any:
    return x[_coordinates(indices, count, batch)]


def adv_index(operands: Any) -> Any:
    return operands[0][operands[1:]]


def _scattered(x: Any, key: Any, updates: Any, combine: Any) -> Any:
    result = x.copy()
    if combine is None:
        result[key] = updates
    else:
        combine.at(result, key, updates)
    return result


def scatter(x: Any, indices: Any, updates: Any, axis: int, combine: Any) -> Any:
    return _scattered(x, _along(indices, axis), updates, combine)


def scatter_nd(x: Any, indices: Any, updates: Any, count: int, combine: Any) -> Any:
    return _scattered(x, _coordinates(indices, count, 0), updates, combine)


def one_hot(indices: Any, on: Any, off: Any, depth: int, axis: int, dtype: Any) -> Any:
    classes = with_axes(np.arange(depth), unrolled(np.ndim(indices) + 1 - axis)[1:])
    return np.where(np.expand_dims(indices, axis) == classes, cast(on, dtype), cast(off, dtype))


def argwhere(x: Any) -> Any:
    return np.argwhere(x).astype(np.int32)


def top(x: Any, count: Any, axis: int, ascending: bool, wanted: str, dtype: Any) -> Any:
    """The first `count` in order, or all for None. Equal elements keep their order either way."""
    if count is not None and count > x.shape[axis]:
        raise ValueError(f"topk: there are only {x.shape[axis]} elements, not {count}")
    if ascending:
        order = np.argsort(x, axis, kind="stable")
    else:
        order = np.flip(x.shape[axis] - 1 - np.argsort(np.flip(x, axis), axis, kind="stable"), axis)
    order = order[on_axis(axis, slice(count))]
    if wanted == "indices":
        return order.astype(dtype)
    values = np.take_along_axis(x, order, axis)
    return values if wanted == "values" else (values, order.astype(dtype))
