"""Piecewise polynomials in powers, among them the cubic interpolants."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from scipy import interpolate, linalg

from letrec.errors import Unsupported
from letrec.library.intrinsics import (
    abort,
    as_index,
    is_complex,
    known,
    load,
    one_of,
    refuse,
    select,
)
from letrec.library.numpy.arguments import ArrayLike, implements
from letrec.library.scipy.interpolate.points import (
    NEVER,
    PERIODICALLY,
    as_scipys,
    at_each,
    data,
    extrapolation,
    interval,
    real,
    require_increasing,
    wrapped,
)
from letrec.library.scipy.objects import Frozen, become


def _falling(n: int, count: int) -> float:
    product = 1.0
    for step in range(count):
        product *= n - step
    return product


@dataclass(frozen=True)
class Piecewise(Frozen):
    stands_for: ClassVar[type] = interpolate.PPoly

    c: Any
    x: Any
    axis: int
    _way: int

    @classmethod
    def read(cls, source: Any) -> Self:
        return cls(source.c, source.x, int(source.axis), extrapolation(source.extrapolate))

    def write(self, target: Any) -> None:
        become(target, target.construct_fast(self.c, self.x, as_scipys(self._way), self.axis))

    def _at(self, x: Any, nu: int, way: int) -> Any:
        c, knots, last = self.c, self.x, len(self.x) - 1
        low, high = load(knots, 0), load(knots, last)
        x = wrapped(x, low, high) if way == PERIODICALLY else x
        at, degree = interval(knots, x, 0, last - 1), len(c) - 1
        offset, is_known = x - load(knots, at), x == x and (way != NEVER or low <= x <= high)
        value = c[0, at] * (_falling(degree, nu) if is_known else math.nan)
        for j in range(1, degree + 1 - nu):
            value = value * offset + c[j, at] * _falling(degree - j, nu)
        return value

    def __call__(self, x: Any, nu: Any = 0, extrapolate: Any = None) -> Any:
        way = self._way if extrapolate is None else extrapolation(extrapolate)
        if (order := as_index(nu)) < 0:
            raise ValueError("Order of derivative cannot be negative")
        if self.x[0] > self.x[-1]:
            abort(Unsupported, "a piecewise polynomial whose breakpoints fall is not supported")
        return at_each(lambda x: self._at(x, order, way), x, self.c[0], self.axis)

    def derivative(self, nu: Any = 1) -> Any:
        if (order := as_index(nu)) < 0:
            abort(Unsupported, "`derivative` of a negative order is not supported")
        c = self.c[: max(len(self.c) - order, 1)].copy()
        for j in range(len(c)):
            c[j] *= _falling(len(self.c) - 1 - j, order)
        return Piecewise(c, self.x, self.axis, self._way)


class Hermite(Piecewise):
    stands_for: ClassVar[type] = interpolate.CubicHermiteSpline


class Cubic(Piecewise):
    stands_for: ClassVar[type] = interpolate.CubicSpline


class Monotone(Piecewise):
    stands_for: ClassVar[type] = interpolate.PchipInterpolator


def _prepared(x: Any, y: Any, axis: Any) -> Any:
    """The points, the values as columns, and the width and the slope of each interval."""
    x, y = real(x).copy(), data(y, axis)
    require_increasing(x, y)
    columns, widths = y.reshape(len(y), -1), (x[1:] - x[:-1])[:, None]
    return x, y, widths, (columns[1:] - columns[:-1]) / widths


def _from_tangents(cls: Any, prepared: Any, tangents: Any, axis: Any, extrapolate: Any) -> Any:
    x, y, widths, slopes = prepared
    bend = (tangents[:-1] + tangents[1:] - 2 * slopes) / widths
    second, values = (slopes - tangents[:-1]) / widths - bend, y.reshape(len(y), -1)
    c = np.stack((bend / widths, second, tangents[:-1], values[:-1]))
    way = extrapolation(True if extrapolate is None else extrapolate)
    return cls(c.reshape((4, len(x) - 1, *y.shape[1:])), x, axis % y.ndim, way)


@implements(interpolate.CubicHermiteSpline)
def hermite(
    x: ArrayLike, y: ArrayLike, dydx: ArrayLike, axis: Any = 0, extrapolate: Any = None
) -> Any:
    if np.shape(y) != np.shape(dydx) or not np.all(np.isfinite(dydx)):
        raise ValueError("`dydx` must have the shape of `y`, and only finite values.")
    tangents = data(dydx, axis).reshape(np.size(x), -1)
    return _from_tangents(Hermite, _prepared(x, y, axis), tangents, axis, extrapolate)


def _end_row(condition: Any, widths: Any, slopes: Any, sign: int, is_parabola: bool) -> Any:
    """The equation of one end, from the intervals in order from there: two entries and its side."""
    width = widths[0, 0]
    if isinstance(condition, str):
        if known(condition) == "periodic":
            refuse('`bc_type="periodic"` in a spline that is made inside the function')
        if one_of("bc_type", condition, ("not-a-knot", "natural", "clamped")) != "not-a-knot":
            return _end_row((2 if condition == "natural" else 1, 0.0), widths, slopes, sign, False)
        if len(widths) == 1:
            return 1.0, 0.0, slopes[0] * 1
        if is_parabola:
            return 1.0, 1.0, 2 * slopes[0]
        both = width + (inner := widths[1, 0])
        return inner, both, ((width + 2 * both) * inner * slopes[0] + width**2 * slopes[1]) / both
    order, value = condition[0], np.ravel(condition[1])
    if order not in (1, 2):
        raise ValueError("The specified derivative order must be 1 or 2.")
    if order == 1:
        return 1.0, 0.0, value + np.zeros_like(slopes[0])
    return 2.0, 1.0, 3 * slopes[0] - sign * value * width / 2


def _is_free(condition: Any) -> bool:
    return isinstance(condition, str) and condition == "not-a-knot"


@implements(interpolate.CubicSpline)
def cubic(
    x: ArrayLike, y: ArrayLike, axis: Any = 0, bc_type: Any = "not-a-knot", extrapolate: Any = None
) -> Any:
    _, _, widths, slopes = prepared = _prepared(x, y, axis)
    left, right = (bc_type, bc_type) if isinstance(bc_type, str) else bc_type
    n, h = len(widths) + 1, widths[:, 0]
    is_parabola = n == 3 and _is_free(left) and _is_free(right)
    band, sides = np.zeros((3, n)), np.zeros((n, slopes.shape[1]), slopes.dtype)
    band[0, 2:], band[1, 1:-1], band[2, :-2] = h[:-1], 2 * (h[:-1] + h[1:]), h[1:]
    sides[1:-1] = 3 * (widths[1:] * slopes[:-1] + widths[:-1] * slopes[1:])
    band[1, 0], band[0, 1], sides[0] = _end_row(left, widths, slopes, 1, is_parabola)
    band[1, -1], band[2, -2], sides[-1] = _end_row(
        right, widths[::-1], slopes[::-1], -1, is_parabola
    )
    tangents = linalg.solve_banded((1, 1), band, sides, check_finite=False)
    return _from_tangents(Cubic, prepared, tangents, axis, extrapolate)


def _monotone_end(h: Any, m: Any) -> Any:
    """From three points, and limited so that the piece keeps its direction."""
    tangent = ((2 * h[0] + h[1]) * m[0] - h[0] * m[1]) / (h[0] + h[1])
    overshoots = (np.sign(m[0]) != np.sign(m[1])) & (abs(tangent) > 3 * abs(m[0]))
    return select(np.sign(tangent) != np.sign(m[0]), 0, select(overshoots, 3 * m[0], tangent))


@implements(interpolate.PchipInterpolator)
def monotone(x: ArrayLike, y: ArrayLike, axis: Any = 0, extrapolate: Any = None) -> Any:
    _, _, h, m = prepared = _prepared(x, y, axis)
    if is_complex(m):
        refuse("`PchipInterpolator` of complex values")
    tangents = np.zeros((len(m) + 1, m.shape[1])) + m[0]
    if len(m) > 1:
        before, after = 2 * h[1:] + h[:-1], h[1:] + 2 * h[:-1]
        mean = (before + after) / (before / m[:-1] + after / m[1:])
        tangents[1:-1] = select(np.sign(m[1:]) * np.sign(m[:-1]) > 0, mean, 0)
        tangents[0], tangents[-1] = _monotone_end(h, m), _monotone_end(h[::-1], m[::-1])
    return _from_tangents(Monotone, prepared, tangents, axis, extrapolate)
