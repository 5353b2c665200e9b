"""Differences along an axis, and the slopes and integrals of samples."""

import math
from typing import Any

import numpy as np

from letrec.library.intrinsics import (
    allocate,
    fill,
    in_order,
    known,
    promoted,
    select,
    unrolled,
)
from letrec.library.numpy.arguments import ArrayLike, Axis, implements
from letrec.library.numpy.creation import as_floats, as_inexact, as_operand, asarray, copy_as
from letrec.library.numpy.dtypes import BOOL
from letrec.library.numpy.joining import concatenate
from letrec.library.numpy.shapes import (
    as_vector,
    expand_dims,
    listed_axes,
    moveaxis,
    one_axis,
    other_axes,
    sliced,
    stretched,
)
from letrec.library.python.sequences import with_item


@implements(np.diff)
def diff(
    a: ArrayLike, n: Any = 1, axis: Axis = -1, prepend: ArrayLike = None, append: ArrayLike = None
) -> Any:
    if n < 0:
        raise ValueError(f"order must be non-negative but got {n}")
    a = asarray(a)
    if n == 0:
        return a
    axis = one_axis(axis, a.ndim)
    if prepend is not None or append is not None:
        a = concatenate((*_border(prepend, a, axis), a, *_border(append, a, axis)), axis)
    if n == 1:
        return _difference(a, axis)
    for _ in range(n):
        a = _difference(a, axis)
    return a


def _border(value: Any, a: Any, axis: int) -> Any:
    if value is None:
        return ()
    return (value if np.ndim(value) > 0 else stretched(value, with_item(a.shape, axis, 1)),)


def _difference(a: Any, axis: int) -> Any:
    later, earlier = sliced(a, axis, 1, None), sliced(a, axis, None, -1)
    return later != earlier if a.dtype is BOOL else later - earlier


@implements(np.gradient)
def gradient(f: ArrayLike, *varargs: ArrayLike, axis: Axis = None, edge_order: int = 1) -> Any:
    f = asarray(f)
    if f.dtype is BOOL:
        raise TypeError("the gradient of booleans is not defined")
    axes = listed_axes(axis, f.ndim)
    if len(varargs) not in (0, len(axes)) and (len(varargs) > 1 or np.ndim(varargs[0]) > 0):
        raise TypeError("invalid number of arguments")
    slopes: Any = ()
    for index in unrolled(len(axes)):
        spacing = as_operand(varargs[index % len(varargs)]) if varargs else 1.0
        slopes += (_slopes(as_inexact(f), spacing, axes[index], edge_order),)
    return slopes[0] if len(slopes) == 1 else slopes


def _slopes(f: Any, spacing: Any, axis: int, edge_order: int) -> Any:
    result = in_order(allocate(f.shape, f.dtype), f)
    y, slopes = moveaxis(f, axis, -1), moveaxis(result, axis, -1)
    if np.ndim(spacing) > 0 and spacing.shape != y.shape[-1:]:
        raise ValueError("distances must be scalars, or vectors as long as their axis")
    if edge_order > 2 or y.shape[-1] <= edge_order:
        raise ValueError("`edge_order` must be 1 or 2, and less than the length of each axis")
    if np.ndim(spacing) == 0:
        steps = spacing, spacing
        fill(slopes[..., 1:-1], (y[..., 2:] - y[..., :-2]) / (2.0 * spacing))
    else:
        steps = _difference(as_floats(spacing), 0)
        back, ahead = steps[:-1], steps[1:]
        before = -ahead / (back * (back + ahead)) * y[..., :-2]
        middle = (ahead - back) / (back * ahead) * y[..., 1:-1]
        fill(slopes[..., 1:-1], before + middle + back / (ahead * (back + ahead)) * y[..., 2:])
    fill(slopes[..., 0], _first_slope(y, steps, edge_order))
    fill(slopes[..., -1], -_first_slope(y[..., ::-1], steps[::-1], edge_order))
    return result


def _first_slope(y: Any, steps: Any, order: int) -> Any:
    """That of the line or parabola through the first points."""
    slope = (y[..., 1] - y[..., 0]) / steps[0]
    if known(order) == 1:
        return slope
    return slope + (slope - (y[..., 2] - y[..., 1]) / steps[1]) * (steps[0] / (steps[0] + steps[1]))


@implements(np.ediff1d)
def ediff1d(ary: ArrayLike, to_end: ArrayLike = None, to_begin: ArrayLike = None) -> Any:
    vector = as_vector(ary)
    pieces: Any = (vector[1:] - vector[:-1],)
    pieces = pieces if to_begin is None else (to_begin, *pieces)
    return concatenate(pieces if to_end is None else (*pieces, to_end), None, dtype=vector.dtype)


@implements(np.unwrap)
def unwrap(p: ArrayLike, discont: Any = None, axis: Axis = -1, *, period: Any = 2 * math.pi) -> Any:
    result = copy_as(asarray(p), promoted(p, period))
    along, half = one_axis(axis, result.ndim), period / 2
    steps = _difference(result, along)
    shortest = (steps + half) % period - half
    shortest = select((shortest == -half) & (steps > 0), half, shortest)
    corrections = select(abs(steps) < (half if discont is None else discont), 0, shortest - steps)
    later = sliced(result, along, 1, None)
    fill(later, later + np.cumsum(corrections, along))
    return result


@implements(np.trapezoid)
def trapezoid(y: ArrayLike, x: ArrayLike = None, dx: ArrayLike = 1.0, axis: Axis = -1) -> Any:
    y = asarray(y)
    along = one_axis(axis, y.ndim)
    if x is not None:
        if np.ndim(x) == 1:
            dx = expand_dims(diff(x), other_axes((along,), y.ndim))
        else:
            dx = diff(x, 1, axis)
    return np.sum(dx * (sliced(y, along, 1, None) + sliced(y, along, None, -1)) / 2.0, axis)
