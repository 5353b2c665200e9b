"""`np.interp`."""

from typing import Any

import numpy as np

from letrec.library.intrinsics import allocate_unset, convert, from_parts, is_complex, load, store
from letrec.library.numpy.arguments import ArrayLike, implements
from letrec.library.numpy.creation import asarray
from letrec.library.numpy.dtypes import FLOAT, numpy_is_at_least
from letrec.library.numpy.joining import concatenate
from letrec.library.numpy.shapes import as_vector, reshaped
from letrec.library.numpy.sorting import insertion_points


@implements(np.interp)
def interp(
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
        return interp(
            asarray(x, FLOAT) % span, knots, concatenate((values[-1:], values, values[:1]))
        )
    if is_complex(fp):
        real = interp(x, xp, fp.real, _part(left, "real"), _part(right, "real"))
        return from_parts(real, interp(x, xp, fp.imag, _part(left, "imag"), _part(right, "imag")))
    knots, values = asarray(xp, FLOAT), asarray(fp, FLOAT)
    if knots.ndim != 1 or knots.shape != values.shape:
        raise ValueError("fp and xp must be vectors of the same length")
    if len(knots) == 0 and (np.size(x) > 0 or not numpy_is_at_least("2.5.0")):
        raise ValueError("array of sample points is empty")
    x = asarray(x, FLOAT)
    if x.ndim == 0:
        place = int(insertion_points(x, knots, True))
        return convert(_interpolated(load(x), place, knots, values, left, right), FLOAT)
    points, result = as_vector(x), allocate_unset((x.size,), FLOAT)
    places = insertion_points(points, knots, True)
    for index in range(len(points)):
        point, place = load(points, index), int(load(places, index))
        store(
            result, index, convert(_interpolated(point, place, knots, values, left, right), FLOAT)
        )
    return reshaped(result, *x.shape)


def _part(value: Any, name: str) -> Any:
    return None if value is None else getattr(value, name)


def _interpolated(x: Any, place: int, knots: Any, values: Any, left: Any, right: Any) -> Any:
    last = len(knots) - 1
    if x != x and last > 0:
        return x
    if x < load(knots, 0):
        return load(values, 0) if left is None else np.float64(left)
    if x > load(knots, last) and right is not None:
        return np.float64(right)
    at = max(place - 1, 0)
    if at == last:
        return load(values, last)
    x0, x1, y0, y1 = load(knots, at), load(knots, at + 1), load(values, at), load(values, at + 1)
    slope = (y1 - y0) / (x1 - x0)
    value = slope * (x - x0) + y0
    if value == value:
        return value
    # Next to an infinite value, the other end may still give a number.
    return y0 if x == x0 or y0 == y1 else slope * (x - x1) + y1
