"""Splines in the basis of B-splines, in one and two dimensions."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from scipy import interpolate, linalg

from letrec.errors import Unsupported
from letrec.library.intrinsics import abort, allocate, as_index, known, load, refuse, store
from letrec.library.numpy.arguments import ArrayLike, implements
from letrec.library.numpy.dtypes import FLOAT
from letrec.library.numpy.linalg.stacks import doubled
from letrec.library.registry import outlined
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


@outlined
def _basis(t: Any, k: int, x: Any, nu: int) -> Any:
    """The first B-spline that is not zero at `x`, and the values from it on (de Boor and Cox)."""
    at, values = interval(t, x, k, len(t) - k - 2), allocate((k + 1,), FLOAT)
    while at > k and load(t, at) == load(t, at + 1):
        at -= 1
    store(values, 0, np.float64(math.nan if x != x else nu <= k))
    for degree in range(1, k + 1):
        carried = np.float64(0)
        for j in range(degree):
            left, right = load(t, at + j + 1 - degree), load(t, at + j + 1)
            share = load(values, j) / (right - left) if right > left else np.float64(0)
            if degree > k - nu:
                store(values, j, carried - degree * share)
                carried = degree * share
            else:
                store(values, j, carried + (right - x) * share)
                carried = (x - left) * share
        store(values, degree, carried)
    return at - k, values


def _value(t: Any, c: Any, k: int, x: Any, nu: int) -> Any:
    first, weights = _basis(t, k, x, nu)
    value = c[first] * load(weights, 0)
    for j in range(1, k + 1):
        value = value + c[first + j] * load(weights, j)
    return value


def _require_knots(t: Any, k: int) -> None:
    if t.ndim != 1 or k < 0 or len(t) < 2 * k + 2:
        raise ValueError("a spline of degree k needs a vector of at least 2k + 2 knots")


@dataclass(frozen=True)
class Spline(Frozen):
    stands_for: ClassVar[type] = interpolate.BSpline

    t: Any
    c: Any
    k: int
    axis: int
    _way: int

    @classmethod
    def read(cls, source: Any) -> Self:
        way = extrapolation(source.extrapolate)
        return cls(source.t, source.c, int(source.k), int(source.axis), way)

    def write(self, target: Any) -> None:
        way = as_scipys(self._way)
        become(target, target.construct_fast(self.t, self.c, self.k, way, self.axis))

    def __call__(self, x: Any, nu: Any = 0, extrapolate: Any = None) -> Any:
        way = self._way if extrapolate is None else extrapolation(extrapolate)
        t, k, order = self.t, self.k, as_index(nu)
        _require_knots(t, k)
        if order < 0:
            raise NotImplementedError("Cannot do derivative order below zero")
        low, high = t[k], t[-k - 1]

        def at(x: Any) -> Any:
            x = wrapped(x, low, high) if way == PERIODICALLY else x
            is_known = way != NEVER or low <= x <= high
            return _value(t, self.c, k, x if is_known else np.float64(math.nan), order)

        return at_each(at, x, self.c, self.axis)


@implements(interpolate.BSpline)
def spline(t: ArrayLike, c: ArrayLike, k: Any, extrapolate: Any = True, axis: Any = 0) -> Any:
    t, k, c = real(t), as_index(k), np.moveaxis(doubled(np.asarray(c)), axis, 0)
    _require_knots(t, k)
    if np.any(t[1:] < t[:-1]) or not np.all(np.isfinite(t)) or t[k] == t[-k - 1]:
        raise ValueError("Knots must be finite and in order, and at least two must be internal.")
    if len(c) < len(t) - k - 1:
        raise ValueError("Knots, coefficients and degree are inconsistent.")
    return Spline(t, c, k, axis % c.ndim, extrapolation(extrapolate))


@implements(interpolate.make_interp_spline)
def make_interp_spline(x: ArrayLike, y: ArrayLike, k: Any = 3, *, axis: Any = 0) -> Any:
    x, y, k = real(x), data(y, axis), as_index(k)
    require_increasing(x, y)
    if k < 1:
        abort(Unsupported, "`make_interp_spline` of a degree below one is not supported")
    if len(x) <= k:
        raise ValueError("The number of derivatives at boundaries does not match")
    sites, skipped = x if k % 2 else (x[1:] + x[:-1]) / 2, (k + 1) // 2
    inner = sites[skipped : len(sites) - skipped]
    t = np.concatenate((np.full(k + 1, x[0]), inner, np.full(k + 1, x[-1])))
    band = np.zeros((2 * k + 1, len(x)))
    for row in range(len(x)):
        first, weights = _basis(t, k, x[row], 0)
        for j in range(k + 1):
            band[k + row - first - j, first + j] = weights[j]
    c = linalg.solve_banded((k, k), band, y.reshape(len(y), -1), check_finite=False)
    return Spline(t, c.reshape(y.shape), k, axis % y.ndim, extrapolation(True))


def _array(item: Any) -> Any:
    """An item of a `tck`, which as a list has one type for all of them."""
    if isinstance(item, (int, np.integer)):
        raise TypeError("an array of knots or coefficients is needed here")
    return real(item)


def _degree(item: Any) -> int:
    if not isinstance(item, (int, np.integer)):
        raise TypeError("the degree of a spline must be an integer")
    return as_index(item)


@implements(interpolate.splev)
def splev(x: ArrayLike, tck: Any, der: Any = 0, ext: Any = 0) -> Any:
    if isinstance(tck, interpolate.BSpline):
        if known(ext) != 0:
            refuse("`ext` of a `BSpline`")
        return tck(x, der, True)
    t, c, k, order = _array(tck[0]), _array(tck[1]), _degree(tck[2]), as_index(der)
    if c.ndim != 1:
        refuse("`splev` of a parametric curve")
    _require_knots(t, k)
    if not 0 <= order <= k or ext not in (0, 1, 2, 3):
        raise ValueError("`der` must be from 0 to the degree, and `ext` from 0 to 3")
    low, high = t[k], t[-k - 1]

    def at(x: Any) -> Any:
        if ext != 0 and (x < low or x > high):
            if ext == 2:
                raise ValueError("Found x value not in the domain")
            if ext == 1:
                return np.float64(0)
            x = x if order else low if x < low else high  # FITPACK's derivatives go on
        return _value(t, c, k, x, order)

    return at_each(at, x, c)


@dataclass(frozen=True)
class Surface(Frozen):
    """FITPACK moves a point that lies outside to the nearest edge."""

    stands_for: ClassVar[type] = interpolate.RectBivariateSpline

    tck: Any
    degrees: Any

    @classmethod
    def read(cls, source: Any) -> Self:
        return cls(tuple(source.tck), tuple(map(int, source.degrees)))

    def write(self, target: Any) -> None:
        target.tck, target.degrees = self.tck, self.degrees

    def _weights(self, axis: int, x: Any, nu: Any) -> Any:
        t, k = self.tck[axis], self.degrees[axis]
        _require_knots(t, k)
        if not 0 <= nu < max(k, 1):
            raise ValueError("the order of a derivative must be below the degree")
        return _basis(t, k, t[k] if x < t[k] else t[-k - 1] if x > t[-k - 1] else x, as_index(nu))

    def _blend(self, along_x: Any, along_y: Any) -> Any:
        (row, down), (column, across) = along_x, along_y
        width, value = len(self.tck[1]) - self.degrees[1] - 1, np.float64(0)
        for i in range(len(down)):
            for j in range(len(across)):
                value += self.tck[2][(row + i) * width + column + j] * down[i] * across[j]
        return value

    def ev(self, xi: Any, yi: Any, dx: Any = 0, dy: Any = 0) -> Any:
        x, y = np.broadcast_arrays(real(xi), real(yi))
        xs, ys, values = x.ravel(), y.ravel(), allocate((x.size,), FLOAT)
        for at in range(len(values)):
            values[at] = self._blend(self._weights(0, xs[at], dx), self._weights(1, ys[at], dy))
        return values.reshape(x.shape)

    def __call__(self, x: Any, y: Any, dx: Any = 0, dy: Any = 0, grid: bool = True) -> Any:
        if not known(grid):
            return self.ev(x, y, dx, dy)
        xs, ys = real(x).ravel(), real(y).ravel()
        if np.any(xs[1:] < xs[:-1]) or np.any(ys[1:] < ys[:-1]):
            raise ValueError("the points of a grid must be in increasing order")
        values, columns = allocate((len(xs), len(ys)), FLOAT), [self._weights(1, y, dy) for y in ys]
        for i in range(len(xs)):
            row = self._weights(0, xs[i], dx)
            for j in range(len(ys)):
                values[i, j] = self._blend(row, columns[j])
        return values


@implements(interpolate.bisplev)
def bisplev(x: ArrayLike, y: ArrayLike, tck: Any, dx: Any = 0, dy: Any = 0) -> Any:
    if np.ndim(x) > 1 or np.ndim(y) > 1:
        raise ValueError("First two entries should be rank-1 arrays.")
    arrays = _array(tck[0]), _array(tck[1]), _array(tck[2])
    values = Surface(arrays, (_degree(tck[3]), _degree(tck[4])))(x, y, dx, dy)
    if np.ndim(x) and len(values) > 1:
        return values
    return values[0] if np.ndim(y) and values.shape[1] > 1 else values[0, 0]
