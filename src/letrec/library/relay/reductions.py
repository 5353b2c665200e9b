"""Reductions and scans."""

from typing import Any

import numpy as np

from letrec.library.intrinsics import unrolled
from letrec.library.relay.elementwise import cast, divide
from letrec.library.relay.shapes import pad_axis, size_along


def total(x: Any, axes: Any, keepdims: bool) -> Any:
    return x if len(axes) == 0 else np.sum(x, axes, x.dtype, keepdims=keepdims)


def product(x: Any, axes: Any, keepdims: bool) -> Any:
    return x if len(axes) == 0 else np.prod(x, axes, x.dtype, keepdims=keepdims)


def every(x: Any, axes: Any, keepdims: bool) -> Any:
    return x if len(axes) == 0 else np.all(x, axes, keepdims=keepdims)


def some(x: Any, axes: Any, keepdims: bool) -> Any:
    return x if len(axes) == 0 else np.any(x, axes, keepdims=keepdims)


def largest(x: Any, axes: Any, keepdims: bool) -> Any:
    return x if len(axes) == 0 else np.max(x, axes, keepdims=keepdims)


def smallest(x: Any, axes: Any, keepdims: bool) -> Any:
    return x if len(axes) == 0 else np.min(x, axes, keepdims=keepdims)


def mean(x: Any, axes: Any, keepdims: bool) -> Any:
    count = np.int64(size_along(x, axes))
    if x.dtype.kind == "f":
        return total(x, axes, keepdims) / cast(count, x.dtype)
    # A narrow dtype may hold the sum and still not hold the count.
    wide = np.dtype("uint64" if x.dtype.kind == "u" else "int64")
    return cast(divide(cast(total(x, axes, keepdims), wide), cast(count, wide)), x.dtype)


def variance(x: Any, average: Any, axes: Any, keepdims: bool, lost: int) -> Any:
    centred = x - average
    return total(centred * centred, axes, keepdims) / (size_along(x, axes) - lost)


def position(x: Any, search: Any, axes: Any, keepdims: bool, last: bool) -> Any:
    """Over several axes, the position counts through them in row order."""
    x = np.asarray(x)
    kept: Any = ()
    outer: Any = ()
    shape: Any = ()
    for axis in unrolled(x.ndim):
        if axis not in axes:
            kept, outer, shape = (*kept, axis), (*outer, x.shape[axis]), (*shape, x.shape[axis])
        elif keepdims:
            shape = (*shape, 1)
    rows = np.transpose(x, kept + axes).reshape((*outer, size_along(x, axes)))
    found = rows.shape[-1] - 1 - search(rows[..., ::-1], -1) if last else search(rows, -1)
    return np.reshape(found.astype(np.int32), shape)


def scan(x: Any, running: Any, axis: Any, dtype: Any, first: Any) -> Any:
    """With a `first`, each result leaves out its own element."""
    if axis is None:
        return scan(np.ravel(x), running, 0, dtype, first)
    result = running(cast(x, dtype), axis, dtype)
    if first is None or x.shape[axis] == 0:
        return result
    return pad_axis(result, first, axis, 1, -1)


def collapse_sum_to(x: Any, shape: Any) -> Any:
    x = total(x, unrolled(np.ndim(x) - len(shape)), False)
    for axis in unrolled(len(shape)):
        if shape[axis] == 1:
            x = total(x, (axis,), True)
    if np.shape(x) != shape:
        raise ValueError(f"a tensor of {np.shape(x)} does not sum to {shape}")
    return x


def collapse_sum_like(x: Any, model: Any) -> Any:
    return collapse_sum_to(x, np.shape(model))
