"""Operators that make, reshape and index tensors."""

from typing import Any

import numpy as np

from letrec.library.intrinsics import unrolled
from letrec.library.relay.elementwise import cast, size_along, total


def spread(x: Any, shape: Any, dtype: Any) -> Any:
    result = np.zeros(shape, dtype)
    result[...] = cast(x, dtype)
    return result


def shape_of(x: Any, dtype: Any) -> Any:
    return np.array(np.shape(x), np.int64).astype(dtype)


def reshape(x: Any, recipes: Any) -> Any:
    shape: Any = ()
    for axes, times, over in recipes:
        shape = (*shape, size_along(x, axes) * times // over)
    return np.reshape(x, shape)


def with_axes(x: Any, axes: Any) -> Any:
    for axis in axes:
        x = np.expand_dims(x, axis)
    return x


def _key(axis: int, part: Any) -> Any:
    return (*(slice(None),) * axis, part)


def strided_slice(x: Any, slices: Any) -> Any:
    for axis, start, stop, step in slices:
        x = x[_key(axis, slice(start, stop, step))]
    return x


def pieces(x: Any, axis: int, spans: Any) -> Any:
    found: Any = ()
    for start, stop in spans:
        found = (*found, x[_key(axis, slice(start, stop))])
    return found


def sections(x: Any, axis: int, count: int) -> Any:
    if x.shape[axis] % count:
        raise ValueError(f"split: {x.shape[axis]} does not divide into {count} sections")
    size = x.shape[axis] // count
    spans: Any = ()
    for index in unrolled(count):
        spans = (*spans, (index * size, (index + 1) * size))
    return pieces(x, axis, spans)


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


def collapse_sum_like(x: Any, model: Any) -> Any:
    x = total(x, unrolled(np.ndim(x) - np.ndim(model)), False)
    for axis in unrolled(np.ndim(model)):
        if model.shape[axis] == 1:
            x = total(x, (axis,), True)
    if np.shape(x) != np.shape(model):
        raise ValueError(f"collapse_sum_like: {np.shape(x)} does not sum to {np.shape(model)}")
    return x


def pad(x: Any, value: Any, widths: Any) -> Any:
    """A negative width crops."""
    shape: Any = ()
    source: Any = ()
    inside: Any = ()
    for axis in unrolled(np.ndim(x)):
        (before, after), extent = widths[axis], x.shape[axis]
        shape = (*shape, before + extent + after)
        source = (*source, slice(max(-before, 0), extent + min(after, 0)))
        inside = (*inside, slice(max(before, 0), before + extent + min(after, 0)))
    result = spread(value, shape, x.dtype)
    result[inside] = np.asarray(x)[source]
    return result


def pad_from_inside(x: Any, value: Any, widths: Any, reflect: bool) -> Any:
    for axis in unrolled(np.ndim(x)):
        (before, after), last = widths[axis], x.shape[axis] - 1
        places = np.arange(-before, last + 1 + after)
        if reflect:
            if max(before, after) > last:
                raise ValueError("nn.pad: it reflects more than there is")
            places = last - np.abs(last - np.abs(places))
        x = take(x, places, axis, 0, "clip")
    return x
