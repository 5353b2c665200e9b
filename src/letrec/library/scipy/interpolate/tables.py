"""Interpolation in tables: `interp1d` and `RegularGridInterpolator`."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from scipy import interpolate

from letrec.errors import Unsupported
from letrec.library.intrinsics import abort, allocate, is_fixed, known, load, refuse, unrolled
from letrec.library.numpy.arguments import ArrayLike, implements
from letrec.library.numpy.creation import as_inexact
from letrec.library.numpy.dtypes import FLOAT, promote_types
from letrec.library.registry import compile_time
from letrec.library.scipy.interpolate.points import BY_THE_ENDS, at_each, data, interval, real
from letrec.library.scipy.interpolate.splines import Spline, make_interp_spline
from letrec.library.scipy.objects import Frozen

_OUTSIDE = "a point is outside the range of the interpolation"


def _cell(knots: Any, x: Any) -> Any:
    """The interval of a point, and how far along it the point is."""
    at = interval(knots, x, 0, len(knots) - 2)
    return at, (x - load(knots, at)) / (load(knots, at + 1) - load(knots, at))


@compile_time
def _degree(kind: Any) -> int:
    if kind not in (degrees := {"linear": 1, "slinear": 1, "quadratic": 2, "cubic": 3}):
        raise NotImplementedError(f"`interp1d` with `kind={kind!r}` is not supported")
    return degrees[kind]


@dataclass(frozen=True)
class Curve(Frozen):
    """Without `_fills` it extrapolates, and without the `tck` of a `_spline` it is linear."""

    stands_for: ClassVar[type] = interpolate.interp1d

    x: Any
    _y: Any
    axis: int
    bounds_error: bool
    _fills: Any
    _spline: Any

    @classmethod
    def read(cls, source: Any) -> Self:
        if source._kind not in ("linear", "spline"):
            raise Unsupported(f"`interp1d` with `kind={source._kind!r}` is not supported")
        y, fills, spline = np.moveaxis(source.y, source.axis, 0), None, None
        if not source._extrapolate:
            ends = source._fill_value_below, source._fill_value_above
            fills = tuple(np.resize(end, y.shape[1:]).astype(y.dtype) for end in ends)
        if source._kind == "spline":
            made = source._spline
            spline = made.t, made.c.reshape(y.shape), int(made.k)
        x = np.asarray(source.x, FLOAT)
        return cls(x, y, int(source.axis), bool(source.bounds_error), fills, spline)

    def write(self, target: Any) -> None:
        kind = "linear" if self._spline is None else int(self._spline[2])
        fills = "extrapolate" if self._fills is None else self._fills
        y = np.moveaxis(self._y, 0, self.axis)
        target.__init__(self.x, y, kind, self.axis, True, self.bounds_error, fills, True)

    def _at(self, x: Any) -> Any:
        if (fills := self._fills) is not None and (x < self.x[0] or x > self.x[-1]):
            if self.bounds_error:
                raise ValueError(_OUTSIDE)
            return (fills[0] if x < self.x[0] else fills[1])[()]
        if (spline := self._spline) is not None:
            return Spline(spline[0], spline[1], spline[2], 0, BY_THE_ENDS)(x)[()]
        at, share = _cell(self.x, x)
        return self._y[at] + share * (self._y[at + 1] - self._y[at])

    def __call__(self, x: Any) -> Any:
        if len(self.x) < 2:
            abort(Unsupported, "`interp1d` of one point is not supported")
        if self._y.dtype != promote_types(self._y.dtype, FLOAT):
            refuse("`interp1d` in single precision")
        return at_each(self._at, x, self._y, self.axis)


@implements(interpolate.interp1d)
def interp1d(
    x: ArrayLike,
    y: ArrayLike,
    kind: Any = "linear",
    axis: Any = -1,
    copy: bool = True,
    bounds_error: Any = None,
    fill_value: Any = math.nan,
    assume_sorted: bool = False,
) -> Any:
    if as_inexact(y).dtype != promote_types(as_inexact(y).dtype, FLOAT):
        refuse("`interp1d` in single precision")
    x, y = real(x), data(y, axis)
    if x.ndim != 1 or len(x) != len(y):
        raise ValueError("x and y arrays must be equal in length along interpolation axis.")
    order = np.arange(len(x)) if assume_sorted else np.argsort(x, stable=True)
    x, y = x[order], y[order]
    spline = None
    if _degree(kind) > 1:
        made = make_interp_spline(x, y, _degree(kind))
        spline = made.t, made.c, made.k
    if isinstance(fill_value, str):
        if bounds_error or fill_value != "extrapolate":
            raise ValueError("Cannot extrapolate and raise at the same time.")
        return Curve(x, y, axis % y.ndim, False, None, spline)
    below, above = fill_value if isinstance(fill_value, tuple) else (fill_value, fill_value)
    fills = np.full(y.shape[1:], below, y.dtype), np.full(y.shape[1:], above, y.dtype)
    return Curve(x, y, axis % y.ndim, bounds_error is None or bool(bounds_error), fills, spline)


def _blended(values: Any, cells: Any) -> Any:
    if len(cells) == 0:
        return values
    at, share = cells[0]
    return (1 - share) * _blended(values[at], cells[1:]) + share * _blended(
        values[at + 1], cells[1:]
    )


@dataclass(frozen=True)
class Grid(Frozen):
    stands_for: ClassVar[type] = interpolate.RegularGridInterpolator

    grid: Any
    values: Any
    bounds_error: bool
    fill_value: Any

    @classmethod
    def read(cls, source: Any) -> Self:
        if source.method != "linear":
            raise Unsupported(f"a grid with `method={source.method!r}` is not supported")
        return cls(tuple(source.grid), source.values, bool(source.bounds_error), source.fill_value)

    def write(self, target: Any) -> None:
        target.__init__(self.grid, self.values, "linear", self.bounds_error, self.fill_value)

    def __call__(self, xi: Any) -> Any:
        rank, fill = len(self.grid), self.fill_value
        given = np.stack(np.broadcast_arrays(*xi), -1) if isinstance(xi, tuple) else real(xi)
        given = real(given if given.ndim != 1 or isinstance(xi, tuple) else given.reshape(-1, rank))
        if given.shape[-1] != rank:
            raise ValueError("the points and the grid differ in dimension")
        points, trailing = given.reshape(-1, rank), self.values.shape[rank:]
        found = allocate((len(points), *trailing), promote_types(self.values.dtype, FLOAT))
        for knots in self.grid:
            if len(knots) < 2:
                abort(Unsupported, "a grid with one point along an axis is not supported")
        for index in range(len(points)):
            cells: Any = ()
            is_outside = is_nan = False
            for axis in unrolled(rank):
                knots, x = self.grid[axis], load(points, index, axis)
                cells += (_cell(knots, x),)
                is_outside, is_nan = is_outside or x < knots[0] or x > knots[-1], is_nan or x != x
            if self.bounds_error and (is_outside or is_nan):
                raise ValueError(_OUTSIDE)
            if fill is not None and is_outside and not is_nan:
                found[index] = fill
            else:
                found[index] = _blended(self.values, cells)
        return found.reshape(given.shape[:-1] + trailing)


@implements(interpolate.RegularGridInterpolator)
def grid(
    points: Any,
    values: ArrayLike,
    method: str = "linear",
    bounds_error: bool = True,
    fill_value: Any = math.nan,
) -> Any:
    if known(method) != "linear":
        refuse('a grid with a `method` other than "linear"')
    if not is_fixed(points):
        refuse("a grid whose `points` are not a tuple")
    values, axes = as_inexact(values), ()
    for axis in unrolled(len(points)):
        knots = real(points[axis])
        if knots.ndim != 1 or len(knots) != values.shape[axis]:
            raise ValueError("each axis of the grid needs a vector of points, one for each value")
        if not np.all(knots[1:] > knots[:-1]):
            if not np.all(knots[1:] < knots[:-1]):
                raise ValueError("the points must be strictly ascending or descending")
            knots, values = knots[::-1].copy(), np.flip(values, axis)
        axes += (knots,)  # type: ignore[assignment]
    return Grid(axes, values, bool(bounds_error), fill_value)
