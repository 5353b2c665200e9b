"""Differences, integrals, interpolation, polynomials and convolution."""

import math
from typing import Any

import numpy as np

from letrec.library.arrays.arguments import ArrayLike, Axis, implements
from letrec.library.arrays.complex_parts import conjugated
from letrec.library.arrays.creation import (
    array,
    as_floats,
    as_inexact,
    as_operand,
    asarray,
)
from letrec.library.arrays.dtypes import BOOL, FLOAT
from letrec.library.arrays.joining import concatenate
from letrec.library.arrays.reductions import total
from letrec.library.arrays.shapes import (
    as_vector,
    at_least_1d,
    expand_dims,
    move_axis,
    one_axis,
    other_axes,
    sliced,
    stretched,
)
from letrec.library.arrays.sorting import insertion_point, map_elements
from letrec.library.intrinsics import (
    allocate,
    fill,
    from_parts,
    is_complex,
    known,
    load,
    narrow,
    promoted,
    select,
    store,
    unrolled,
)
from letrec.library.registry import compile_time
from letrec.library.sequences import with_item


@implements(np.diff)
def differences(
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


@compile_time
def _listed_axes(axis: Any, rank: int) -> tuple[int, ...]:
    return np.lib.array_utils.normalize_axis_tuple(range(rank) if axis is None else axis, rank)


@implements(np.gradient)
def gradient(f: ArrayLike, *varargs: ArrayLike, axis: Axis = None, edge_order: int = 1) -> Any:
    f = asarray(f)
    if f.dtype is BOOL:
        raise TypeError("the gradient of booleans is not defined")
    axes = _listed_axes(axis, f.ndim)
    if len(varargs) not in (0, len(axes)) and (len(varargs) > 1 or np.ndim(varargs[0]) > 0):
        raise TypeError("invalid number of arguments")
    slopes: Any = ()
    for index in unrolled(len(axes)):
        spacing = as_operand(varargs[index % len(varargs)]) if varargs else 1.0
        slopes += (_slopes(as_inexact(f), spacing, axes[index], edge_order),)
    return slopes[0] if len(slopes) == 1 else slopes


def _slopes(f: Any, spacing: Any, axis: int, edge_order: int) -> Any:
    result = allocate(f.shape, f.dtype)
    y, slopes = move_axis(f, axis, -1), move_axis(result, axis, -1)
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
def flat_differences(ary: ArrayLike, to_end: ArrayLike = None, to_begin: ArrayLike = None) -> Any:
    vector = as_vector(ary)
    pieces: Any = (vector[1:] - vector[:-1],)
    pieces = pieces if to_begin is None else (to_begin, *pieces)
    return concatenate(pieces if to_end is None else (*pieces, to_end), None, dtype=vector.dtype)


@implements(np.unwrap)
def unwrap(p: ArrayLike, discont: Any = None, axis: Axis = -1, *, period: Any = 2 * math.pi) -> Any:
    result = array(p, promoted(p, period))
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
            dx = expand_dims(differences(x), other_axes((along,), y.ndim))
        else:
            dx = differences(x, 1, axis)
    return total(dx * (sliced(y, along, 1, None) + sliced(y, along, None, -1)) / 2.0, axis)


@implements(np.interp)
def interpolate(
    x: ArrayLike,
    xp: ArrayLike,
    fp: ArrayLike,
    left: Any = None,
    right: Any = None,
    period: Any = None,
) -> Any:
    if period is not None:
        if period == 0:
            raise ValueError("period must be a non-zero value")
        if xp.shape != fp.shape:
            raise ValueError("fp and xp must be vectors of the same length")
        knots, span = asarray(xp, FLOAT) % abs(period), abs(period)
        order = np.argsort(knots)
        knots, values = knots[order], fp[order]
        knots = concatenate((knots[-1:] - span, knots, knots[:1] + span))
        return interpolate(
            asarray(x, FLOAT) % span, knots, concatenate((values[-1:], values, values[:1]))
        )
    if is_complex(fp):
        real = interpolate(x, xp, fp.real, _part(left, "real"), _part(right, "real"))
        return from_parts(
            real, interpolate(x, xp, fp.imag, _part(left, "imag"), _part(right, "imag"))
        )
    knots, values = asarray(xp, FLOAT), asarray(fp, FLOAT)
    if knots.ndim != 1 or knots.shape != values.shape:
        raise ValueError("fp and xp must be vectors of the same length")
    if len(knots) == 0 and (np.size(x) > 0 or _always_needs_knots()):
        raise ValueError("array of sample points is empty")
    return map_elements(_interpolated, asarray(x, FLOAT), FLOAT, knots, values, left, right)


@compile_time
def _always_needs_knots() -> bool:
    """Later versions of NumPy need none where there is nothing to interpolate."""
    return np.lib.NumpyVersion(np.__version__) < "2.5.0"


def _part(value: Any, name: str) -> Any:
    return None if value is None else getattr(value, name)


def _interpolated(x: Any, knots: Any, values: Any, left: Any, right: Any) -> Any:
    last = len(knots) - 1
    if x != x and last > 0:
        return x
    if x < load(knots, 0):
        return load(values, 0) if left is None else np.float64(left)
    if x > load(knots, last) and right is not None:
        return np.float64(right)
    at = max(insertion_point(x, knots, True) - 1, 0)
    if at == last:
        return load(values, last)
    x0, x1, y0, y1 = load(knots, at), load(knots, at + 1), load(values, at), load(values, at + 1)
    slope = (y1 - y0) / (x1 - x0)
    value = slope * (x - x0) + y0
    if value == value:
        return value
    # Next to an infinite value, the other end may still give a number.
    return y0 if x == x0 or y0 == y1 else slope * (x - x1) + y1


@compile_time
def _convolution_mode(mode: str) -> str:
    if mode not in ("full", "same", "valid"):
        raise ValueError(f"mode must be one of 'valid', 'same', or 'full', not {mode!r}")
    return mode


def _correlated(a: Any, v: Any, mode: str, round_up: Any) -> Any:
    """The sums of `a[k + i] * v[i]`. `round_up` says where the middle of an even overhang is."""
    if a.ndim != 1 or v.ndim != 1 or len(a) == 0 or len(v) == 0:
        raise ValueError("convolution and correlation need two vectors that are not empty")
    overhang, longest = min(len(a), len(v)) - 1, max(len(a), len(v))
    if mode == "full":
        skipped, count = 0, longest + overhang
    elif mode == "same":
        skipped, count = (overhang + round_up) // 2, longest
    else:
        skipped, count = overhang, longest - overhang
    result = allocate((count,), promoted(a, v))
    for index in range(count):
        shift = index + skipped - (len(v) - 1)
        first = max(-shift, 0)
        size = min(len(v), len(a) - shift) - first
        products = narrow(a, 0, shift + first, size) * narrow(v, 0, first, size)
        store(result, index, total(products, dtype=result.dtype))
    return result


@implements(np.convolve)
def convolve(a: ArrayLike, v: ArrayLike, mode: str = "full") -> Any:
    return _correlated(at_least_1d(a), at_least_1d(v)[::-1], _convolution_mode(mode), False)


@implements(np.correlate)
def correlate(a: ArrayLike, v: ArrayLike, mode: str = "valid") -> Any:
    a, v = asarray(a), asarray(v)
    return _correlated(a, conjugated(v), _convolution_mode(mode), a.size < v.size)
