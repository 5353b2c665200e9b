"""`solve_ivp` and `odeint`. A complex state is its real parts, and then its imaginary ones."""

import warnings
from functools import partial
from typing import Any, ClassVar, NamedTuple

import numpy as np
from scipy import integrate
from scipy.integrate._ivp.ivp import OdeResult

from letrec.host.custom import stop_gradient
from letrec.library.intrinsics import is_complex, known, refuse
from letrec.library.registry import compile_time, imitates, implements
from letrec.library.scipy.implicit import grafted
from letrec.library.scipy.integrate import tables
from letrec.library.scipy.integrate.control import StepSettings, differences
from letrec.library.scipy.integrate.trajectories import WHAT, Events, Wanted, trajectory
from letrec.library.scipy.problems import EPSILON, SolverResult, given, number, real, vector

_METHODS = "RK45", "RK23", "DOP853", "Radau", "BDF", "LSODA"
_UNLIMITED = 2**62
_MESSAGES = (
    "The solver successfully reached the end of the integration interval.",
    "A termination event occurred.",
    "Required step size is less than spacing between numbers.",
)
_GAVE_UP = "Excess work done on this call, or the required step size is too small."


class Solution(SolverResult):
    stands_for: ClassVar[type] = OdeResult


def _as_floats(y: Any, model: Any) -> Any:
    y = np.asarray(y)
    y = y if y.ndim == 1 else y.ravel()
    if is_complex(model):
        return np.concatenate([y.real, y.imag]).astype(np.float64)
    return np.asarray(real(y), np.float64)


def _as_states(y: Any, model: Any) -> Any:
    if is_complex(model):
        return y[..., : len(model)] + 1j * y[..., len(model) :]
    return y


@imitates(integrate.OdeSolution)
class DenseOutput:
    def __init__(self, found: Any, carried: Any, model: Any) -> None:
        self._path, self._carried, self._model = found.path, carried, model
        self.ts = np.append(found.path.times[:-1], found.end)
        self.t_min, self.t_max = np.min(self.ts), np.max(self.ts)

    def __call__(self, t: Any) -> Any:
        if np.ndim(t) > 1:
            raise ValueError("`t` must be a float or a 1-D array.")
        times, carried = vector(t), self._carried
        states = self._path.at_each(times)
        if carried is not None:
            states = grafted(stop_gradient(states), WHAT, carried[1], carried[0].at_each(times))
        states = _as_states(states, self._model)
        return states.T if np.ndim(t) else states[0]


def _entries(matrix: Any) -> Any:
    if hasattr(matrix, "tocoo"):
        listed = matrix.tocoo()
        return listed.row.astype(np.int64), listed.col.astype(np.int64), vector(listed.data)
    matrix = np.asarray(matrix)
    rows, columns = np.nonzero(matrix)
    return rows, columns, vector(matrix[rows, columns])


def _given_jacobian(jac: Any, args: Any, t: Any, y: Any, _: Any) -> Any:
    matrix = jac(t, y, *args) if callable(jac) else jac
    if (matrix.shape if hasattr(matrix, "tocoo") else np.shape(matrix)) != (len(y), len(y)):
        raise ValueError(f"`jac` is expected to have shape {(len(y), len(y))}")
    return _entries(matrix)


def _band(n: int, lower: Any, upper: Any, pattern: Any) -> Any:
    if pattern is not None:
        rows, columns, _ = _entries(pattern)
        return int(np.max(rows - columns, initial=0)), int(np.max(columns - rows, initial=0))
    if lower is None and upper is None:
        return n, n
    return int(given(lower, 0)), int(given(upper, 0))


def _tolerance(name: str, value: Any, model: Any) -> Any:
    value = np.asarray(value, np.float64)
    if (value.ndim > 0 and value.shape != model.shape) or np.any(value < 0):
        raise ValueError(f"`{name}` must be positive, and one number or one for each state")
    value = stop_gradient(value + np.zeros(len(model)))
    return np.concatenate([value, value]) if is_complex(model) else value


@compile_time
def _method(method: Any) -> str:
    is_class = isinstance(method, type) and method.__module__.startswith("scipy.")
    name = method.__name__ if is_class else method
    if name not in _METHODS:
        raise ValueError(f"`method` must be one of {_METHODS}")
    return str(name)


def _settings(name: str, jacobian: Any, model: Any, tolerances: Any, steps: Any, stops: Any) -> Any:
    rtol, atol = _tolerance("rtol", tolerances[0], model), _tolerance("atol", tolerances[1], model)
    if np.any(rtol < 100 * EPSILON):
        warnings.warn("At least one element of `rtol` is too small.", UserWarning, 1)
    if name == "Radau" or name == "BDF":
        tableau = None
    elif name == "LSODA":
        tableau = tables.DOP853 if np.min(rtol) < 1e-6 else tables.RK45
    else:
        tableau = (
            tables.RK23 if name == "RK23" else tables.RK45 if name == "RK45" else tables.DOP853
        )
        jacobian = None
    first, least, most = number(steps[0]), number(steps[1]), number(steps[2])
    if first < 0 or least < 0 or not most > 0:
        raise ValueError("the sizes of steps must be positive")
    rtol = np.maximum(rtol, 100 * EPSILON)
    return StepSettings(tableau, _stages(name), jacobian, rtol, atol, first, least, most, stops)


@compile_time
def _stages(name: str) -> tuple[None, ...]:
    return (None,) * getattr(tables, name).last if name in ("RK23", "RK45") else ()


def _slope(fun: Any, args: Any, model: Any, t: Any, y: Any) -> Any:
    slope = _as_floats(fun(t, _as_states(y, model), *args), model)
    if len(slope) == 1:
        return np.full(len(y), slope[0])
    if len(slope) != len(y):
        raise ValueError(f"the function gave {len(slope)} slopes for {len(y)} states")
    return slope


def _on_a_column(fun: Any, t: Any, y: Any, *args: Any) -> Any:
    return fun(t, y[:, None], *args)


def _event(events: Any, args: Any, model: Any, index: int, t: Any, y: Any) -> Any:
    return number(events[index](t, _as_states(y.copy(), model), *args))


def _events(events: Any, args: Any, model: Any) -> Any:
    listed = [events] if callable(events) else list(events)
    directions, limits = np.zeros(len(listed)), np.zeros(len(listed))
    for i, event in enumerate(listed):
        directions[i] = getattr(event, "direction", 0)
        limits[i] = given(getattr(event, "terminal", None), 0)
    if np.any((limits < 0) | (limits != np.floor(limits))):
        raise ValueError(
            "The `terminal` attribute of each event must be a boolean or positive integer."
        )
    return Events(partial(_event, listed, args, model), directions, limits)


def _initial(y0: Any) -> Any:
    """As floats, and an array that has its length and says whether it is complex."""
    y0 = np.asarray(y0)
    if y0.ndim != 1:
        raise ValueError("`y0` must be 1-dimensional.")
    if len(y0) == 0 or not np.all(np.isfinite(y0)):
        raise ValueError("The initial state `y0` must have components, and all must be finite.")
    model = np.zeros(len(y0), np.complex128 if is_complex(y0) else np.float64)
    return _as_floats(y0, model).copy(), model


def _wanted(t_eval: Any, start: Any, end: Any) -> Any:
    if np.ndim(t_eval) != 1:
        raise ValueError("`t_eval` must be 1-dimensional.")
    times = vector(t_eval)
    if np.any((times < min(start, end)) | (times > max(start, end))):
        raise ValueError("Values in `t_eval` are not within `t_span`.")
    if start != end and np.any((times[1:] - times[:-1]) * (end - start) <= 0):
        raise ValueError("Values in `t_eval` are not properly sorted.")
    return times


@implements(integrate.solve_ivp)
def solve_ivp(
    fun: Any,
    t_span: Any,
    y0: Any,
    method: Any = "RK45",
    t_eval: Any = None,
    dense_output: Any = False,
    events: Any = None,
    vectorized: Any = False,
    args: Any = None,
    *,
    rtol: Any = 1e-3,
    atol: Any = 1e-6,
    first_step: Any = None,
    max_step: Any = np.inf,
    min_step: Any = None,
    jac: Any = None,
    jac_sparsity: Any = None,
    lband: Any = None,
    uband: Any = None,
) -> Any:
    name, extra, (y, model), (start, end) = _method(method), given(args, ()), _initial(y0), t_span
    start, end = number(start), number(end)
    is_within = first_step is None or 0 < first_step <= abs(end - start)
    if start != start or end != end or not is_within:
        raise ValueError("`t_span` must hold two numbers, and `first_step` must lie within it")
    is_banded = lband is not None or uband is not None
    if name != "LSODA" and (is_banded or min_step is not None):
        refuse("`min_step`, `lband` or `uband` with a method other than LSODA")
    has_jacobian = jac is not None or jac_sparsity is not None
    if (is_complex(model) and (is_banded or has_jacobian)) or (is_banded and jac is not None):
        refuse("`jac` in the packed form of a band, or any Jacobian of a complex state,")
    if name != "Radau" and name != "BDF" and name != "LSODA" and has_jacobian:
        warnings.warn("`jac` and `jac_sparsity` have no effect for this method.", UserWarning, 1)
    f = partial(_slope, partial(_on_a_column, fun) if vectorized else fun, extra, model)
    if jac is None:
        jacobian = partial(differences, f, _band(len(y), lband, uband, jac_sparsity))
    else:
        jacobian = partial(_given_jacobian, jac, extra)
    steps = given(first_step, 0.0), given(min_step, 0.0), max_step
    settings = _settings(name, jacobian, model, (rtol, atol), steps, np.zeros(0))
    wanted = None if t_eval is None else _wanted(t_eval, start, end)
    watched = None if events is None else _events(events, extra, model)
    request = Wanted(wanted, watched, bool(dense_output), _UNLIMITED)
    found, outputs, carried = trajectory(f, settings, start, end, y, request)
    times, states, event_times, event_states = outputs
    t_events = y_events = None
    if watched is not None:
        kinds, event_states = range(len(watched.limits)), _as_states(event_states, model)
        t_events = [event_times[found.kinds == kind] for kind in kinds]
        y_events = [event_states[found.kinds == kind] for kind in kinds]
    return Solution(
        t=times,
        y=_as_states(states, model).T,
        sol=DenseOutput(found, carried, model) if dense_output else None,
        t_events=t_events,
        y_events=y_events,
        nfev=found.counts[0],
        njev=found.counts[1],
        nlu=found.counts[2],
        status=found.status,
        message=_MESSAGES[found.status],
        success=found.status >= 0,
    )


def _time_first(func: Any, t: Any, y: Any, *args: Any) -> Any:
    return func(y, float(t), *args)


def _transposed(func: Any, *args: Any) -> Any:
    return np.asarray(func(*args)).T


class _Information(NamedTuple):
    message: str

    def __getitem__(self, key: Any) -> Any:
        if known(key) != "message":
            refuse("any information from `odeint` but its 'message'")
        return self.message


@implements(integrate.odeint)
def odeint(
    func: Any,
    y0: Any,
    t: Any,
    args: Any = (),
    Dfun: Any = None,
    col_deriv: Any = 0,
    full_output: Any = 0,
    ml: Any = None,
    mu: Any = None,
    rtol: Any = None,
    atol: Any = None,
    tcrit: Any = None,
    h0: Any = 0.0,
    hmax: Any = 0.0,
    hmin: Any = 0.0,
    *,
    mxstep: Any = 0,
    tfirst: Any = False,
) -> Any:
    if not isinstance(args, tuple):
        raise TypeError("Extra arguments must be in a tuple.")
    (y, model), times = _initial(np.atleast_1d(real(np.asarray(y0)))), vector(t)
    gaps, sign = times[1:] - times[:-1], -1 if times[-1] < times[0] else 1
    if not np.all(sign * gaps >= 0):
        raise ValueError("The values in t must be monotonically increasing or decreasing.")
    f = partial(_slope, func if tfirst else partial(_time_first, func), args, model)
    if Dfun is None:
        jacobian = partial(differences, f, _band(len(y), ml, mu, None))
    else:
        if ml is not None or mu is not None:
            refuse("`Dfun` in the packed form of a band")
        jac = Dfun if tfirst else partial(_time_first, Dfun)
        jacobian = partial(_given_jacobian, partial(_transposed, jac) if col_deriv else jac, args)
    stops = np.zeros(0) if tcrit is None else sign * np.sort(sign * vector(tcrit))
    tolerances = given(rtol, 1.49012e-8), given(atol, 1.49012e-8)
    steps = abs(h0), hmin, hmax or np.inf
    settings = _settings("LSODA", jacobian, model, tolerances, steps, stops)
    request = Wanted(times, None, False, int(mxstep) or _UNLIMITED)
    found, (_, reached, _, _), _ = trajectory(f, settings, times[0], times[-1], y, request)
    states = np.full((len(times), len(y)), np.nan)
    states[0], states[: len(reached)] = y, reached
    if found.status < 0:
        warnings.warn(_GAVE_UP, integrate.ODEintWarning, 1)
        states = grafted(stop_gradient(states), WHAT, "it failed", states + np.sum(reached))
    message = _GAVE_UP if found.status < 0 else "Integration successful."
    return (states, _Information(message)) if full_output else states
