"""The formulas for one step of an ODE, which both the solve and its carrier use.

A step's interpolant is a matrix whose row `k` goes with the `k`th power of the step's fraction.
"""

from typing import Any, NamedTuple

import numpy as np

from letrec.host.custom import stop_gradient
from letrec.library.intrinsics import allocate_unset, fill, from_parts, load, pick, store, unrolled
from letrec.library.numpy.dtypes import FLOAT
from letrec.library.registry import outlined
from letrec.library.scipy.implicit import solved
from letrec.library.scipy.integrate import tables

_FEW = 12
"""Up to so many states, the call of a product costs more than its arithmetic."""


def combination(start: Any, h: Any, weights: Any, slopes: Any, count: int) -> Any:
    """`start`, and `h` times a weighted sum of the first slopes."""
    if len(start) > _FEW:
        return start + h * (weights[:count] @ slopes[:count])
    made = allocate_unset(start.shape, FLOAT)
    for m in range(len(start)):
        total = np.float64(0)
        for j in range(count):
            total += load(weights, j) * load(slopes, j, m)
        store(made, m, load(start, m) + h * total)
    return made


def put(target: Any, source: Any) -> None:
    """Of one length, and apart."""
    if len(target) > _FEW:
        fill(target, source)
    else:
        for m in range(len(target)):
            store(target, m, load(source, m))


def explicit_stages(f: Any, tableau: Any, t: Any, y: Any, h: Any, slopes: Any, span: Any) -> Any:
    """Fills in a range of the slopes, and gives the states at the step's last two stages."""
    a, c, before, end = tableau.a, tableau.c, y, y
    for i in span:
        state = combination(y, h, a[i], slopes, i)
        put(pick(slopes, 0, i), f(t + c[i] * h, state))
        if i <= tableau.last:
            before, end = end, state
    return before, end


def written_out(f: Any, settings: Any, t: Any, y: Any, slope: Any, h: Any, rows: Any) -> Any:
    """The state at the step's end and all the slopes, for a method of few stages.

    The slopes also go into `rows`, if it is given. They are values of their own, so short ones stay
    in registers and leave little on a tape.
    """
    a, c, state = settings.tableau.a, settings.tableau.c, y
    slopes: Any = (_kept(slope, rows, 0),)
    for i in unrolled(len(settings.stages) + 1)[1:]:
        state = y + h * weighted(pick(a, 0, i), slopes)
        slopes += (_kept(f(t + load(c, i) * h, state), rows, i),)
    return state, slopes


def _kept(slope: Any, rows: Any, index: int) -> Any:
    """The function may change what it has given."""
    if rows is None:
        return slope.copy()
    fill(row := pick(rows, 0, index), slope)
    return row if len(slope) > _FEW else slope.copy()


def weighted(weights: Any, slopes: Any) -> Any:
    total = load(weights, 0) * slopes[0]
    for j in unrolled(len(slopes))[1:]:
        total = total + load(weights, j) * slopes[j]
    return total


@outlined
def interpolant(y: Any, powers: Any) -> Any:
    made = np.empty((len(powers) + 1, len(y)))
    made[0], made[1:] = y, powers
    return made


@outlined
def interpolated(coefficients: Any, fraction: Any) -> Any:
    value = coefficients[-1].copy()
    for k in range(len(coefficients) - 2, -1, -1):
        value = value * fraction + coefficients[k]
    return value


class Newton(NamedTuple):
    """The matrix of Radau's equations, which in the basis of its eigenvectors has two blocks."""

    real: Any
    pair: Any

    @outlined
    def solve(self, b: Any, flipped: bool) -> Any:
        """Each of the three rows may hold several vectors."""
        x = np.empty(b.shape)
        x[0] = self.real.solve(b[0], flipped)
        both = self.pair.solve(from_parts(b[1], b[2]), flipped)
        x[1], x[2] = both.real, both.imag
        return x


@outlined
def predicted(earlier: Any, ratio: Any) -> Any:
    """The changes at Radau's stages, by the interpolant of a step `1 / ratio` times as long."""
    weights = np.zeros((3, len(earlier)))
    for i in range(3):
        power = np.float64(1)
        for k in range(1, len(earlier)):
            power *= 1 + stop_gradient(ratio) * tables.RADAU.c[i]
            weights[i, k] = power - 1
    return weights @ earlier


def correction(f: Any, newton: Any, t: Any, y: Any, h: Any, changes: Any) -> Any:
    """What one iteration adds to the changes at Radau's stages."""
    radau, slopes = tables.RADAU, np.empty(changes.shape)
    for i in range(3):
        slopes[i] = f(t + radau.c[i] * h, y + changes[i])
    residual = radau.to_basis @ (slopes - radau.slopes @ changes / h)
    return radau.from_basis @ solved(newton, False, residual)


class DensePath(NamedTuple):
    """A solution at any time: the ends of its steps, and their interpolants."""

    times: Any
    interpolants: Any

    @outlined
    def at(self, t: Any) -> Any:
        times, low, high = self.times, 0, len(self.interpolants) - 1
        is_forward = times[-1] >= times[0]
        while low < high:
            middle = (low + high) // 2
            if times[middle + 1] < t if is_forward else times[middle + 1] > t:
                low = middle + 1
            else:
                high = middle
        width = times[low + 1] - times[low]
        return interpolated(self.interpolants[low], (t - times[low]) / width if width else width)

    def at_each(self, times: Any) -> Any:
        states = np.empty((len(times), self.interpolants[0].shape[1]))
        for i in range(len(times)):
            states[i] = self.at(times[i])
        return states
