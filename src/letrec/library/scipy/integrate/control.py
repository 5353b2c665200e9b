"""Choosing the steps of an ODE, without derivatives.

The state may be followed by a *probe*, a tangent of the same length, whose error then counts too.
"""

from typing import Any, NamedTuple

import numpy as np

from letrec.library.intrinsics import narrow
from letrec.library.registry import outlined
from letrec.library.scipy.integrate import tables
from letrec.library.scipy.integrate.steps import (
    Newton,
    combination,
    correction,
    explicit_stages,
    interpolant,
    predicted,
    put,
    weighted,
    written_out,
)
from letrec.library.scipy.problems import EPSILON
from letrec.library.scipy.sparse.factors import factored

_SAFETY, _MOST_SHRINKING, _MOST_GROWTH = 0.9, 0.2, 10.0
_ITERATIONS, _PROBED_ITERATIONS = 6, 12


class StepSettings(NamedTuple):
    """Without a `tableau` the method is Radau's. With a `jacobian` as well, it turns to that."""

    tableau: Any
    stages: Any
    """An item for each stage before the step's end, if they are few and known while compiling."""
    jacobian: Any
    rtol: Any
    atol: Any
    first_step: Any
    min_step: Any
    max_step: Any
    stops: Any
    """Times in order, which no step crosses."""


@outlined
def _scales(solver: Any, old: Any, new: Any, t: Any, h: Any) -> Any:
    """The errors that are allowed."""
    rtol, atol, n = solver.settings.rtol, solver.settings.atol, solver.n
    scales, largest = np.empty(len(old)), np.float64(0)
    for i in range(n):
        scales[i] = atol[i] + rtol[i] * max(abs(old[i]), abs(new[i]))
    for i in range(n, len(old)):
        largest = max(largest, abs(new[i]))
    # A kink in the equations is a jump in the probe's, which no step may be short enough for.
    floor = np.inf if abs(h) < 1e-11 * abs(t) else 100 * EPSILON * largest + 1e-300
    for i in range(len(old) - n):
        size = max(abs(old[n + i]), abs(new[n + i])) + 1e-4 * largest
        scales[n + i] = atol[i] + rtol[i] * size + floor
    return scales


@outlined
def _norms(error: Any, scales: Any, n: int) -> Any:
    """The root mean squares of the state's part and the probe's."""
    own = probed = np.float64(0)
    for i in range(n):
        own += (error[i] / scales[i]) ** 2
    for i in range(n, len(error)):
        probed += (error[i] / scales[i]) ** 2
    return np.sqrt(own / n), np.sqrt(probed / n)


@outlined
def _norm(error: Any, scales: Any, n: int) -> Any:
    own, probed = _norms(error, scales, n)
    return probed if probed > own else own


class Solver:
    def __init__(self, f: Any, settings: Any, start: Any, end: Any, y: Any, parts: int) -> None:
        """`y` has two `parts` if it has a probe."""
        self.f, self.settings, self.end = f, settings, end
        self.t = self.earlier_t = start
        self.sign = np.float64(-1 if end < start else 1)
        self.slope = f(start, y.copy()).copy()
        # The length of a slope is more often known while compiling than that of `y0`.
        self.y = self.earlier_y = y = narrow(y, 0, 0, len(self.slope))
        self.n, self.zeros = len(y) // parts, np.zeros(len(y))
        self.calls, self.jacobians, self.factorings, self.stop = 1, 0, 0, 0
        self.is_implicit, self.signs_of_stiffness = settings.tableau is None, 0
        self.slopes = np.empty((0 if settings.tableau is None else len(settings.tableau.c), len(y)))
        self.stiff: Any = None if settings.jacobian is None else _Stiff(len(y))
        self.h = settings.first_step

    @outlined
    def first_step(self) -> Any:
        """By Hairer, Nørsett and Wanner's *Solving ODEs I*, section II.4."""
        settings, y, room = self.settings, self.y, abs(self.end - self.t)
        if room == 0:
            return room
        n, scales = self.n, _scales(self, y, y, self.t, room)
        size, speed = _norms(y, scales, n)[0], _norms(self.slope, scales, n)[0]
        trial = min(0.01 * size / speed if min(size, speed) >= 1e-5 else np.float64(1e-6), room)
        there = self.f(self.t + self.sign * trial, y + self.sign * trial * self.slope)
        self.calls += 1
        most = max(speed, _norms(there - self.slope, scales, n)[0] / trial)
        order = 3 if settings.tableau is None else settings.tableau.order
        step = max(1e-6, trial * 1e-3) if most <= 1e-15 else (0.01 / most) ** (1 / (order + 1))
        return min(100 * trial, step, room)

    def _bound(self) -> Any:
        stops = self.settings.stops
        while self.stop < len(stops) and self.sign * (stops[self.stop] - self.t) <= 0:
            self.stop += 1
        is_next = self.stop < len(stops) and self.sign * (self.end - stops[self.stop]) > 0
        return stops[self.stop] if is_next else self.end

    @outlined
    def advance(self) -> bool:
        """Takes one step, unless it would have to be too short."""
        settings, t, bound, is_retry = self.settings, self.t, self._bound(), False
        least = max(10 * abs(np.nextafter(t, self.sign * np.inf) - t), settings.min_step)
        self.h = min(max(self.h, least), settings.max_step)
        if settings.jacobian is not None and self.signs_of_stiffness >= 15:
            self.is_implicit |= bool(abs(self.end - t) > (100 + 5 * self.n) * self.h)
        while self.h >= least:
            reached = bound if self.h >= abs(bound - t) else t + self.sign * self.h
            # Derivatives by the time come from the last interpolant, which must not be a sliver.
            if len(self.y) > self.n and 0 < abs(bound - reached) < 0.1 * self.h:
                reached = (t + bound) / 2
            state = None
            if settings.jacobian is not None and self.is_implicit:
                state = self.stiff.attempt(self, reached - t, is_retry)
            elif settings.tableau is not None:
                state = self._attempt(reached - t, is_retry)
            if state is not None:
                self.earlier_t, self.earlier_y, self.t, self.y = t, self.y, reached, state
                return True
            is_retry = True
        return False

    @outlined
    def _attempt(self, h: Any, is_retry: bool) -> Any:
        tableau, slopes, n = self.settings.tableau, self.slopes, self.n
        last = tableau.last
        if len(self.settings.stages):
            y, found = written_out(self.f, self.settings, self.t, self.y, self.slope, h, slopes)
            scales = _scales(self, self.y, y, self.t, h)
            before, error = y, _norm(weighted(tableau.errors[0], found), scales, n)
        else:
            put(slopes[0], self.slope)
            before, y = explicit_stages(
                self.f, tableau, self.t, self.y, h, slopes, range(1, last + 1)
            )
            scales = _scales(self, self.y, y, self.t, h)
            error = self._estimate(0, scales)
            if len(tableau.errors) > 1 and error > 0:
                error *= error / np.hypot(error, 0.1 * self._estimate(1, scales))
        self.calls += last
        error *= abs(h)
        factor = _SAFETY * error ** (-1 / (tableau.order + 1))
        if not error < 1:
            self.h = abs(h) * max(_MOST_SHRINKING, factor)
            return None
        self.h = abs(h) * min(1.0 if is_retry else _MOST_GROWTH, factor)
        put(self.slope, slopes[last])
        if self.settings.jacobian is not None:
            # The two last stages are at one time, so they show the largest eigenvalue.
            rate = _norm(slopes[last] - slopes[last - 1], scales, n) / _norm(y - before, scales, n)
            is_stiff = abs(h) * rate > last / 4
            self.signs_of_stiffness = max(self.signs_of_stiffness + (1 if is_stiff else -1), 0)
        return y

    @outlined
    def _estimate(self, which: int, scales: Any) -> Any:
        weights = self.settings.tableau.errors[which]
        error = combination(self.zeros, 1.0, weights, self.slopes, len(weights))
        return _norm(error, scales, self.n)

    @outlined
    def interpolant(self) -> Any:
        """That of the step just taken."""
        tableau, h = self.settings.tableau, self.t - self.earlier_t
        if tableau is None or (self.stiff is not None and self.is_implicit):
            return self.stiff.interpolant
        if not len(self.settings.stages):
            extra = range(tableau.last + 1, len(tableau.c))
            explicit_stages(self.f, tableau, self.earlier_t, self.earlier_y, h, self.slopes, extra)
            self.calls += len(extra)
        return interpolant(self.earlier_y, h * (tableau.dense @ self.slopes))


@outlined
def started(f: Any, settings: Any, start: Any, end: Any, y: Any, parts: int) -> Any:
    """Solvers that are made in one place have one type, and share their code."""
    solver = Solver(f, settings, start, end, y, parts)
    if solver.h == 0:
        solver.h = solver.first_step()
    return solver


@outlined
def _newton_matrix(entries: Any, n: int, h: Any) -> Any:
    rows, columns, values = entries
    rows, columns = np.concatenate([rows, np.arange(n)]), np.concatenate([columns, np.arange(n)])
    real = np.concatenate([-values, np.full(n, tables.RADAU.real / h)])
    pair = real.astype(np.complex128)
    pair[len(values) :] = complex(*tables.RADAU.pair) / h
    return Newton(
        factored(n, rows, columns, real, False)[0], factored(n, rows, columns, pair, False)[0]
    )


class _Stiff:
    """Radau's method, which keeps its Jacobian and its factors while they serve."""

    def __init__(self, size: int) -> None:
        self.entries = np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros(0)
        self.wants_jacobian, self.is_current = True, False
        self.newton = _newton_matrix(self.entries, 0, np.float64(1))
        self.factored_for = self.earlier_error = np.float64(0)
        self.interpolant, self.iterations = np.zeros((1, size)), 0

    @outlined
    def _prepare(self, solver: Any, h: Any, scales: Any) -> Any:
        n = solver.n
        if self.wants_jacobian:
            least = 1000 * EPSILON * n * abs(h) * _norms(solver.slope, scales, n)[0]
            steps = (max(least, 1e-5) if least > 0 else 1.0) * scales[:n]
            self.entries = solver.settings.jacobian(solver.t, solver.y[:n].copy(), steps)
            self.wants_jacobian, self.is_current, self.factored_for = False, True, np.float64(0)
            solver.jacobians += 1
        if abs(h / self.factored_for - 1) > 1e-6:
            self.newton, self.factored_for = _newton_matrix(self.entries, n, h), h
            solver.factorings += 2
        return self.newton

    @outlined
    def _iterate(self, solver: Any, newton: Any, h: Any, scales: Any) -> Any:
        """The changes at the stages, and the rate of convergence, which is infinite if it fails."""
        rtol = np.min(solver.settings.rtol)
        goal = max(10 * EPSILON / rtol, min(0.03, np.sqrt(rtol)))
        changes = predicted(self.interpolant, h / (solver.t - solver.earlier_t))
        earlier, rate, has_converged = np.float64(np.inf), np.float64(0), False
        for count in range(1, _PROBED_ITERATIONS + 1):
            step = correction(solver.f, newton, solver.t, solver.y, h, changes)
            changes, solver.calls, self.iterations = changes + step, solver.calls + 3, count
            size = probed = np.float64(0)
            for row in step:
                norms = _norms(row, scales, solver.n)
                size, probed = size + norms[0] ** 2 / 3, probed + norms[1] ** 2 / 3
            size = np.sqrt(size)
            if not has_converged:
                rate = size / earlier
                has_converged = size <= 0.01 * goal or (
                    count > 1 and rate * size < goal * (1 - rate)
                )
                left = _ITERATIONS - count + 1
                if not (has_converged or (left > 1 and rate**left * size < goal * (1 - rate))):
                    break
            if has_converged and not probed > 0.01:
                return changes, rate
            earlier = size
        return changes, np.float64(np.inf)

    @outlined
    def attempt(self, solver: Any, h: Any, is_retry: bool) -> Any:
        t, y, radau = solver.t, solver.y, tables.RADAU
        scales = _scales(solver, y, y, t, h)
        newton = self._prepare(solver, h, scales)
        changes, rate = self._iterate(solver, newton, h, scales)
        if rate == np.inf:
            self.wants_jacobian = not self.is_current
            solver.h = abs(h) / 2 if self.is_current else abs(h)
            return None
        end, base = y + changes[2], radau.errors @ changes / h
        scales, slope, error = _scales(solver, y, end, t, h), solver.slope, np.float64(0)
        for is_first in range(1, -1, -1):
            estimate = newton.real.solve(slope + base, False)
            error = _norm(estimate, scales, solver.n)
            if not (is_first and is_retry and error > 1):
                break
            slope, solver.calls = solver.f(t, y + estimate), solver.calls + 1
        factor = error**-0.25
        if self.earlier_error > 0 and error > 0:  # Gustafsson's prediction
            factor *= min(1.0, h / (t - solver.earlier_t) * (self.earlier_error / error) ** 0.25)
        factor *= _SAFETY * (2 * _ITERATIONS + 1) / (2 * _ITERATIONS + self.iterations)
        if not error <= 1:
            solver.h = abs(h) * max(_MOST_SHRINKING, factor)
            return None
        self.wants_jacobian, self.is_current = self.iterations > 2 and bool(rate > 1e-3), False
        keeps_factors = not self.wants_jacobian and factor < 1.2
        solver.h = abs(h) * (1.0 if keeps_factors else min(_MOST_GROWTH, factor))
        solver.slope[:], solver.calls = solver.f(t + h, end.copy()), solver.calls + 1
        self.earlier_error, self.interpolant = error, interpolant(y, radau.dense @ changes)
        return end


@outlined
def differences(f: Any, band: Any, t: Any, y: Any, least: Any) -> Any:
    """The entries of a Jacobian. Columns that lie a whole `band` apart share one evaluation."""
    (lower, upper), n = band, len(y)
    base, width = f(t, y.copy()).copy(), min(lower + upper + 1, n)
    steps = (y + np.maximum(1.49e-8 * abs(y), least)) - y
    rows, columns, values = [], [], []
    for first in range(width):
        moved = y.copy()
        moved[first::width] += steps[first::width]
        change = f(t, moved) - base
        for j in range(first, n, width):
            for i in range(max(j - upper, 0), min(j + lower + 1, n)):
                if change[i] != 0:
                    rows.append(i)
                    columns.append(j)
                    values.append(change[i] / steps[j])
    count = len(rows)
    return (
        np.fromiter(rows, np.int64, count),
        np.fromiter(columns, np.int64, count),
        np.fromiter(values, float, count),
    )
