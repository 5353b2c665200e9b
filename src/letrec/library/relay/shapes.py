"""Operators that make, reshape, slice and pad tensors."""

import math
from typing import Any

import numpy as np

from letrec.library.intrinsics import unrolled
from letrec.library.relay.elementwise import cast


def size_along(x: Any, axes: Any) -> Any:
    count = 1
    for axis in axes:
        count *= x.shape[axis]
    return count


def spread(x: Any, shape: Any, dtype: Any) -> Any:
    result = np.zeros(shape, dtype)
    result[...] = cast(x, dtype)
    return result


def full_like(model: Any, value: Any) -> Any:
    return spread(value, np.shape(model), model.dtype)


def broadcast_to_like(x: Any, model: Any) -> Any:
    return spread(x, np.shape(model), x.dtype)


def steps_between(start: Any, stop: Any, step: Any) -> int:
    if step == 0:
        raise ValueError("arange: the step is 0")
    if isinstance(start, int) and isinstance(stop, int) and isinstance(step, int):
        return max(-((start - stop) // step), 0)
    return max(math.ceil((stop - start) / step), 0)


def arange(start: Any, stop: Any, step: Any, dtype: Any) -> Any:
    count = steps_between(start.item(), stop.item(), step.item())
    return cast(start + step * cast(np.arange(count), step.dtype), dtype)


def meshgrid(vectors: Any, axes: Any) -> Any:
    shape: Any = ()
    grids: Any = ()
    for axis in axes:
        shape = (*shape, np.size(vectors[axis]))
    for index in unrolled(len(axes)):
        along = with_axes(np.ravel(vectors[index]), unrolled(len(axes) - axes[index])[1:])
        grids = (*grids, spread(along, shape, along.dtype))
    return grids


def size_of(x: Any, dtype: Any) -> Any:
    return cast(np.int64(np.size(x)), dtype)


def shape_of(x: Any, dtype: Any) -> Any:
    return np.array(np.shape(x), np.int64).astype(dtype)


def reshape(x: Any, recipes: Any) -> Any:
    shape: Any = ()
    for axes, times, over in recipes:
        shape = (*shape, size_along(x, axes) * times // over)
    return np.reshape(x, shape)


def reshape_like(x: Any, model: Any, before: int, after: int, start: int, stop: int) -> Any:
    return np.reshape(x, np.shape(x)[:before] + np.shape(model)[start:stop] + np.shape(x)[after:])


def rearrange(x: Any, steps: Any) -> Any:
    for recipes, order in steps:
        x = np.transpose(reshape(x, recipes), order)
    return x


def with_axes(x: Any, axes: Any) -> Any:
    for axis in axes:
        x = np.expand_dims(x, axis)
    return x


def on_axis(axis: int, part: Any) -> Any:
    return (*(slice(None),) * axis, part)


def strided_slice(x: Any, slices: Any) -> Any:
    for axis, start, stop, step in slices:
        x = x[on_axis(axis, slice(start, stop, step))]
    return x


def slice_like(x: Any, model: Any, axes: Any) -> Any:
    for axis in axes:
        if model.shape[axis] > x.shape[axis]:
            raise ValueError(f"slice_like: {model.shape} does not fit in {x.shape}")
        x = x[on_axis(axis, slice(model.shape[axis]))]
    return x


def trilu(x: Any, k: Any, upper: bool) -> Any:
    return np.triu(x, int(k)) if upper else np.tril(x, int(k))


def pieces(x: Any, axis: int, spans: Any) -> Any:
    found: Any = ()
    for start, stop in spans:
        found = (*found, x[on_axis(axis, slice(start, stop))])
    return found


def sections(x: Any, axis: int, count: int) -> Any:
    if x.shape[axis] % count:
        raise ValueError(f"split: {x.shape[axis]} does not divide into {count} sections")
    size = x.shape[axis] // count
    spans: Any = ()
    for index in unrolled(count):
        spans = (*spans, (index * size, (index + 1) * size))
    return pieces(x, axis, spans)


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


def pad_axis(x: Any, value: Any, axis: int, before: int, after: int) -> Any:
    return pad(x, value, ((0, 0),) * axis + ((before, after),) + ((0, 0),) * (x.ndim - axis - 1))


def mirror(x: Any, widths: Any, mode: str) -> Any:
    """Pad with the tensor's own elements, in one of `np.pad`'s modes."""
    for axis in unrolled(np.ndim(x)):
        (before, after), last = widths[axis], x.shape[axis] - 1
        places = np.arange(-before, last + 1 + after)
        if mode != "edge":
            edge = int(mode == "symmetric")
            if max(before, after) > last + edge:
                raise ValueError("the padding reflects more than there is")
            places = np.maximum(np.minimum(places, 2 * last + edge - places), -edge - places)
        x = np.take(x, np.maximum(np.minimum(places, last), 0), axis)
    return x


def pad_from_inside(x: Any, value: Any, widths: Any, mode: str) -> Any:
    return mirror(x, widths, mode)
