"""Solving an ODE with its outputs and events, and giving those their derivatives.

For a derivative the steps are chosen again, for the state together with a tangent in an arbitrary
direction. So they resolve the derivative even where the solution is at rest. The carrier then takes
those steps, with none of the choices.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from letrec.host.custom import stop_gradient
from letrec.library.intrinsics import (
    NUDGE,
    anchor,
    call_in,
    carrier_call,
    derivative_order,
    direction,
    fill,
    frozen_call,
    load,
    narrow,
    nudged,
    probe,
    store,
    surroundings,
    varies,
)
from letrec.library.registry import outlined
from letrec.library.scipy.implicit import FAILED, grafted, implicit
from letrec.library.scipy.integrate import tables
from letrec.library.scipy.integrate.control import started
from letrec.library.scipy.integrate.jumps import has_moving_jump
from letrec.library.scipy.integrate.steps import (
    DensePath,
    correction,
    explicit_stages,
    interpolant,
    interpolated,
    predicted,
    put,
    written_out,
)
from letrec.library.scipy.optimize.scalar_roots import brent
from letrec.library.scipy.problems import EPSILON

WHAT = "the solution of the ODE"
_JUMPS = (
    "its equations jump at a time that moves, so end the solve there, by `t_span` or an event, "
    "and start another with equations that do not jump"
)


class Events(NamedTuple):
    value: Any
    """`(index, t, y)`."""
    directions: Any
    limits: Any
    """The occurrence of each that ends the solve."""


class Wanted(NamedTuple):
    times: Any
    """None for the ends of all steps."""
    events: Any
    is_dense: Any
    most_steps: int
    """From one of the times to the next."""


class Trajectory(NamedTuple):
    times: Any
    states: Any
    event_times: Any
    event_states: Any
    kinds: Any
    path: Any
    status: int
    end: Any
    counts: Any


@outlined
def _values(events: Any, t: Any, y: Any) -> Any:
    return [events.value(i, t, y) for i in range(len(events.limits))]


@outlined
def _crossings(events: Any, before: Any, after: Any, solver: Any, curve: Any) -> Any:
    """The events in the latest step, the earliest first."""
    start, h, found = solver.earlier_t, solver.t - solver.earlier_t, []
    for i in range(len(before)):
        if _crosses(events.directions[i], before[i], after[i]):

            def value(t: Any, i: int = i, at_end: Any = after[i]) -> Any:
                state = interpolated(curve, (t - start) / h)
                return at_end if t == solver.t else events.value(i, t, state)

            least = np.float64(4 * EPSILON)
            found.append(
                (solver.sign * brent(value, start, solver.t, least, least, 200, False)[0], i)
            )
            at = len(found) - 1
            while at > 0 and found[at][0] < found[at - 1][0]:
                found[at], found[at - 1], at = found[at - 1], found[at], at - 1
    return found


def _crosses(direction: Any, before: Any, after: Any) -> bool:
    return bool(
        (direction >= 0 and before <= 0 <= after) or (direction <= 0 and before >= 0 >= after)
    )


@outlined
def _stacked(states: Any, n: int) -> Any:
    made = np.empty((len(states), n))
    for i in range(len(states)):
        made[i] = states[i]
    return made


@outlined
def _floats(items: Any) -> Any:
    return np.fromiter(items, float, len(items))


@outlined
def _solve(f: Any, settings: Any, start: Any, end: Any, y: Any, request: Any) -> Any:
    solver, (wanted, events, is_dense, most_steps) = started(f, settings, start, end, y, 1), request
    times, states, knots, curves, kinds, event_times, event_states = [], [], [start], [], [], [], []
    if wanted is None:
        times.append(start)
        states.append(y)
    before: Any = None if events is None else _values(events, start, y)
    status, t, idle, is_over = 0, start, 0, False
    while not is_over:
        if start != end and (idle >= most_steps or not solver.advance()):
            status = -1
            break
        t, state, h = solver.t, solver.y, solver.t - solver.earlier_t
        is_due = wanted is not None and len(times) < len(wanted)
        is_due = is_due and wanted is not None and solver.sign * (t - wanted[len(times)]) >= 0
        after: Any = None if events is None else _values(events, t, state)
        if events is not None:
            for i in range(len(after)):
                is_due = is_due or _crosses(events.directions[i], before[i], after[i])
        curve = solver.interpolant() if h and (is_due or is_dense) else state[None]
        if events is not None and is_due and h:
            for when, kind in _crossings(events, before, after, solver, curve):
                kinds.append(kind)
                event_times.append(solver.sign * when)
                event_states.append(interpolated(curve, (event_times[-1] - solver.earlier_t) / h))
                if events.limits[kind] > 0 and kinds.count(kind) >= events.limits[kind]:
                    status, t, state = 1, event_times[-1], event_states[-1]
                    break
        before, idle, is_over = after, idle + 1, status == 1 or bool(solver.t == end)
        if wanted is None:
            times.append(t)
            states.append(state)
        else:
            while len(times) < len(wanted) and solver.sign * (t - wanted[len(times)]) >= 0:
                times.append(wanted[len(times)])
                states.append(interpolated(curve, (times[-1] - solver.earlier_t) / h))
                idle = 0
        if is_dense:
            knots.append(solver.t)
            curves.append(curve)
    return Trajectory(
        _floats(times),
        _stacked(states, len(solver.y)),
        _floats(event_times),
        _stacked(event_states, len(y)),
        np.fromiter(kinds, np.int64, len(kinds)),
        DensePath(_floats(knots), curves),
        status,
        t,
        (solver.calls, solver.jacobians, solver.factorings),
    )


def _into(f: Any, t: Any, y: Any, out: Any) -> None:
    fill(out, f(t, y))


def _with_probe(f: Any, tangent: Any, n: int, t: Any, both: Any) -> Any:
    """It takes a plain state too, so that a long solver is compiled once for the two passes."""
    if len(both) == n:
        return f(t, both)
    slopes = np.zeros(len(both))
    probe(
        partial(_into, f), tangent, (t, both[:n], slopes[:n]), (np.float64(0), both[n:], slopes[n:])
    )
    for i in range(n, len(both)):
        store(slopes, i, load(slopes, i) if abs(load(slopes, i)) < 1e200 else np.float64(0))
    return slopes


@outlined
def _in_step(f: Any, solver: Any, nudge: Any, share: Any) -> Any:
    """The slope on the chord of the latest step, with the state moved along the probe."""
    n, old, new = solver.n, solver.earlier_y, solver.y
    state = np.empty(n)
    for i in range(n):
        probed = load(old, n + i) * (1 - share) + load(new, n + i) * share
        store(state, i, load(old, i) * (1 - share) + load(new, i) * share + nudge * probed)
    return f(solver.earlier_t * (1 - share) + solver.t * share, state)


@outlined
def _jump_moves(f: Any, other: Any, solver: Any, slope: Any) -> bool:
    y, atol, largest, change = solver.y, solver.settings.atol, np.float64(0), np.float64(0)
    n, scales = solver.n, np.empty(solver.n)
    for i in range(n):
        scales[i] = atol[i] + solver.settings.rtol[i] * abs(y[i])
        largest, change = max(largest, abs(y[i])), max(change, abs(y[n + i]))
    nudge = NUDGE * min(np.float64(1), 100 * largest / change)
    moved = partial(_in_step, partial(call_in, other), solver, nudge)
    g = partial(_in_step, f, solver, np.float64(0))
    return has_moving_jump(g, moved, slope, solver.slope, scales)


@outlined
def _steps(f: Any, other: Any, settings: Any, start: Any, end: Any, both: Any) -> Any:
    """Their ends, for Radau's the matrices and the counts of iterations, and any complaint."""
    solver = started(f, settings, start, end, both, 2)
    knots = [start]
    iterations: list[Any] = []
    slope = solver.slope.copy()
    while solver.t != end and solver.advance():
        if _jump_moves(f, other, solver, slope):
            return _floats(knots), iterations, _JUMPS
        put(slope, solver.slope)
        knots.append(solver.t)
        if solver.stiff is not None and solver.is_implicit:
            iterations.append((solver.stiff.newton, solver.stiff.iterations))
    complaint = "" if solver.t == end else "its derivative grows without bound"
    return _floats(knots), iterations, complaint


@outlined
def _retraced(f: Any, settings: Any, times: Any, iterations: Any, y: Any, is_read: Any) -> Any:
    """The explicit steps come first. Only one that `is_read` needs its interpolant."""
    curves, tableau, explicit = [], settings.tableau, len(times) - 1 - len(iterations)
    if tableau is not None:
        unread = np.zeros((1, len(y)))
        slope: Any = f(times[0], y.copy()).copy() if len(settings.stages) else None
        for k in range(explicit):
            t, h, curve = times[k], times[k + 1] - times[k], unread
            if len(settings.stages):
                end, slopes = written_out(f, settings, t, y, slope, h, None)
                if is_read[k]:
                    curve = interpolant(y.copy(), h * (tableau.dense @ np.stack(slopes)))
                slope = slopes[-1]
            else:
                slopes = np.empty((len(tableau.c), len(y)))
                stages = range(len(slopes) if is_read[k] else tableau.last + 1)
                _, end = explicit_stages(f, tableau, t, y, h, slopes, stages)
                if is_read[k]:
                    curve = interpolant(y, h * (tableau.dense @ slopes))
            curves.append(curve)
            y = end
    if settings.jacobian is not None:
        curve = np.zeros((1, len(y)))
        for k, (newton, count) in enumerate(iterations, explicit):
            h = times[k + 1] - times[k]
            changes = predicted(curve, h / (times[k] - times[k - 1]))
            # Each order of derivatives converges one iteration after the one before.
            for _ in range(count + derivative_order() - 1):
                changes = changes + correction(f, newton, times[k], y, h, changes)
            curve, y = interpolant(y, tables.RADAU.dense @ changes), y + changes[2]
            curves.append(curve)
    if not curves:  # after a failure
        times = times[0] + np.arange(2)
        curves.append(y[None])
    return DensePath(times, curves)


@outlined
def _steps_that_hold(knots: Any, times: Any) -> Any:
    """Whether each step has one of the times, which are in its order, within it or at an end."""
    found, sign, i = np.zeros(len(knots), bool), np.sign(knots[-1] - knots[0]), 0
    for k in range(len(knots) - 1):
        while i < len(times) and sign * (times[i] - knots[k]) < 0:
            i += 1
        found[k] = i < len(times) and (k == len(knots) - 2 or sign * (times[i] - knots[k + 1]) <= 0)
    return found


def _carried(functions: Any, settings: Any, span: Any, y: Any, request: Any, found: Any) -> Any:
    (f, probed), (start, end) = functions, span
    fixed, last, state = stop_gradient(start), found.end, stop_gradient(y)
    if last == fixed:
        last = fixed + (1e-4 if end >= start else -1e-4) * max(abs(fixed), 1.0)
    size = np.where(state == 0, np.max(abs(state)) or 1.0, abs(state))
    seed = size * (1 + np.sin(2.4 * np.arange(len(y))) / 2) * varies(y, start)
    both = np.concatenate([state, seed])
    other, stop = nudged(surroundings(f)), fixed if found.status < 0 else last
    knots, iterations, complaint = frozen_call(_steps, probed, other, settings, fixed, stop, both)
    complaint, knots = FAILED if found.status < 0 else complaint, knots.copy()
    events, is_read = request.events, np.ones(len(knots), bool)
    if events is None and request.times is not None and not request.is_dense:
        is_read = _steps_that_hold(knots, stop_gradient(request.times))
    knots[0] = start
    path = _retraced(f, settings, knots, iterations, y, is_read)

    event_times = found.event_times.copy()
    if events is not None:
        for i, kind in enumerate(found.kinds):

            def value(t: Any, kind: Any = kind) -> Any:
                return events.value(int(kind), t, path.at(t))

            when = found.event_times[i]
            event_times[i] = implicit(when, value, "the time of an event", not complaint, True)
    if request.times is None:
        times = found.times.copy()
        times[0] = start
        if found.status >= 0:
            times[-1] = event_times[-1] if found.status == 1 else end
    else:
        times = request.times[: len(found.times)]
    states = path.at_each(np.concatenate([times, event_times])) + anchor(surroundings(f))
    states = grafted(np.concatenate([found.states, found.event_states]), WHAT, complaint, states)
    return (times, states[: len(times)], event_times, states[len(times) :]), (path, complaint)


def trajectory(f: Any, settings: Any, start: Any, end: Any, y: Any, request: Any) -> Any:
    """It, its first four fields with their derivatives, and the carrier of its path or None."""
    probing: Any = None
    if derivative_order():
        probing = partial(_with_probe, f, direction(surroundings(partial(_into, f))))
    plain = f if probing is None or len(settings.stages) else partial(probing, len(y))
    found = frozen_call(_solve, plain, settings, start, end, stop_gradient(y), request)
    if varies(surroundings(f), start, end, y, request):
        y = narrow(y, 0, 0, found.states.shape[1])
        functions = f, partial(probing, len(y))
        return found, *carrier_call(_carried, functions, settings, (start, end), y, request, found)
    return found, (found.times, found.states, found.event_times, found.event_states), None
