"""`minimize` and `minimize_scalar`."""

from functools import partial
from typing import Any

import numpy as np
from scipy import optimize

from letrec.host.custom import stop_gradient
from letrec.library.intrinsics import frozen_call, one_of, refuse, value_and_gradient
from letrec.library.registry import compile_time, implements
from letrec.library.scipy.implicit import by_product
from letrec.library.scipy.optimize import descent
from letrec.library.scipy.optimize.stationary import box_of, minimum
from letrec.library.scipy.problems import (
    SolverResult,
    as_arguments,
    dense_matrix,
    first_of,
    given,
    number,
    vector,
    vector_of,
)

_WITH_BOUNDS = "l-bfgs-b", "tnc", "slsqp", "trust-constr", "nelder-mead"
_WITHOUT = "bfgs", "cg", "newton-cg", "dogleg", "trust-ncg", "trust-krylov", "trust-exact"
_UNLIMITED = 2**62
_MESSAGES = (
    "Optimization terminated successfully.",
    "Maximum number of iterations or of function evaluations has been exceeded.",
    "Desired error not necessarily achieved due to precision loss.",
    "NaN result encountered.",
)


@compile_time
def _method(method: Any, has_bounds: bool) -> str:
    name = str(method or ("l-bfgs-b" if has_bounds else "bfgs")).lower()
    if name not in _WITH_BOUNDS + (() if has_bounds else _WITHOUT):
        raise NotImplementedError(
            f"the method {method!r}{' with bounds' * has_bounds} is not supported"
        )
    return name


def _box(bounds: Any, n: int) -> Any:
    if bounds is None or isinstance(bounds, optimize.Bounds):
        return box_of(given(bounds, (-np.inf, np.inf)), n)
    lower = [number(given(pair[0], -np.inf)) for pair in bounds]
    upper = [number(given(pair[1], np.inf)) for pair in bounds]
    return box_of((np.array(lower), np.array(upper)), n)


def _objective(fun: Any, args: Any, x: Any) -> Any:
    return number(fun(x.copy(), *args))


def _with_gradient(objective: Any, jac: Any, x: Any) -> Any:
    return value_and_gradient(objective, x) if jac is None else (objective(x), jac(x))


def _both(fun: Any, args: Any, x: Any) -> Any:
    value, gradient = fun(x.copy(), *args)
    return number(value), vector(gradient)


def _hessian(hess: Any, args: Any, x: Any) -> Any:
    return dense_matrix(hess(x.copy(), *args), len(x))


def _quietly(disp: Any) -> None:
    if disp:
        refuse("the option `disp`")


def _gradient_options(
    name: str,
    tol: Any,
    n: int,
    /,
    gtol: Any = None,
    ftol: Any = None,
    maxiter: Any = None,
    maxfun: Any = _UNLIMITED,
    maxcor: Any = None,
    disp: Any = False,
) -> Any:
    _quietly(disp)
    ftol = given(ftol, given(tol, 2.2e-9) if name == "l-bfgs-b" else 0.0)
    gtol = given(gtol, given(tol, 1e-5 if name in ("bfgs", "l-bfgs-b", "cg") else 1e-6))
    maxiter = given(maxiter, max(200 * n, 15000))
    maxcor = given(maxcor, 100 if name == "bfgs" else 15)
    return number(gtol), number(ftol), int(maxiter), int(maxfun), int(maxcor)


def _simplex_options(
    tol: Any,
    n: int,
    /,
    xatol: Any = None,
    fatol: Any = None,
    maxiter: Any = None,
    maxfev: Any = None,
    adaptive: Any = False,
    disp: Any = False,
) -> Any:
    _quietly(disp)
    tol, most = given(tol, 1e-4), 200 * n if maxiter is None and maxfev is None else _UNLIMITED
    limits = int(given(maxiter, most)), int(given(maxfev, most))
    return number(given(xatol, tol)), number(given(fatol, tol)), *limits, bool(adaptive)


def _inverse_hessian(history: Any, n: int) -> Any:
    matrix = np.eye(n)
    for i in range(n):
        matrix[i] = descent.times_inverse(history, np.ones(n), matrix[i])
    return matrix


@implements(optimize.minimize)
def minimize(
    fun: Any,
    x0: Any,
    args: Any = (),
    method: Any = None,
    jac: Any = None,
    hess: Any = None,
    *,
    bounds: Any = None,
    tol: Any = None,
    options: Any = None,
) -> Any:
    name, extra, x = _method(method, bounds is not None), as_arguments(args), vector(x0)
    if np.ndim(x0) > 1:
        raise ValueError("'x0' must only have one dimension.")
    box, options = _box(bounds, len(x)), given(options, {"disp": False})
    x, has_gradient = np.minimum(np.maximum(x, box[0]), box[1]), isinstance(jac, bool) and jac
    objective = partial(_objective, partial(first_of, fun) if has_gradient else fun, extra)
    if name == "nelder-mead":
        if callable(jac) or hess is not None:
            refuse("`jac` or `hess` with Nelder-Mead")
        found = frozen_call(
            descent.simplex, objective, x, box, _simplex_options(tol, len(x), **options)
        )
    else:
        if has_gradient:
            both = partial(_both, fun, extra)
        else:
            both = partial(
                _with_gradient, objective, partial(vector_of, jac, extra) if callable(jac) else None
            )
        hessian = None if hess is None else partial(_hessian, hess, extra)
        settings = _gradient_options(name, tol, len(x), **options)
        found = frozen_call(descent.quasi_newton, both, hessian, x, box, settings)
    status = found[2]
    x, value = minimum(found[0], found[1], objective, box, status == 0)
    result: Any = SolverResult(
        message=_MESSAGES[min(status, 1) if name == "nelder-mead" else status],
        success=status == 0,
        status=status,
        fun=value,
        x=x,
        nit=found[3],
        nfev=found[4],
    )
    if name != "nelder-mead":
        result.jac, result.njev = by_product(stop_gradient(found[5]), "`jac`", x), found[4]
    if name == "bfgs":
        result.hess_inv = by_product(
            frozen_call(_inverse_hessian, found[6], len(x)), "`hess_inv`", x
        )
    return result


def _bounded(
    f: Any, box: Any, tol: Any, /, xatol: Any = None, maxiter: Any = 500, disp: Any = 0
) -> Any:
    _quietly(disp)
    low = box[0][0]
    high = box[1][0]
    tolerances = 1.48e-8, number(given(xatol, given(tol, 1e-5))) / 3
    if not np.isfinite(high - low):
        raise ValueError("Optimization bounds must be finite scalars.")
    start = low + (3 - 5**0.5) / 2 * (high - low)
    found = frozen_call(descent.in_interval, f, low, start, high, tolerances, int(maxiter))
    return found, 2.5 * (tolerances[0] * abs(found[0]) + tolerances[1])


def _unbounded(
    f: Any, bracket: Any, tol: Any, /, xtol: Any = None, maxiter: Any = 500, disp: Any = 0
) -> Any:
    _quietly(disp)
    points = vector(given(bracket, (0, 1)))
    tolerances = number(given(xtol, given(tol, 1.48e-8))), 1e-11
    if len(points) == 2:
        a, b, c, _ = frozen_call(descent.downhill, f, points[0], points[1])
    else:
        a, b, c = points
        if (b - a) * (c - b) <= 0 or not f(b) < min(f(a), f(c)):
            raise ValueError("The middle of three bracketing values must be the lowest.")
    return frozen_call(
        descent.in_interval, f, min(a, c), b, max(a, c), tolerances, int(maxiter)
    ), 0.0


@compile_time
def _scalar_method(method: Any, has_bounds: bool) -> str:
    return str(method or ("bounded" if has_bounds else "brent")).lower()


@implements(optimize.minimize_scalar)
def minimize_scalar(
    fun: Any,
    bracket: Any = None,
    bounds: Any = None,
    args: Any = (),
    method: Any = None,
    tol: Any = None,
    options: Any = None,
) -> Any:
    name = one_of(
        "method", _scalar_method(method, bounds is not None), ("brent", "golden", "bounded")
    )
    if (name == "bounded") != (bounds is not None):
        raise ValueError("`bounds` goes with the method 'bounded', and with no other")
    extra, box = as_arguments(args), box_of(given(bounds, (-np.inf, np.inf)), 1)

    def f(x: Any) -> Any:
        return number(fun(x, *extra))

    options = given(options, {"disp": False})
    if name == "bounded":
        found, slack = _bounded(f, box, tol, **options)
    else:
        found, slack = _unbounded(f, bracket, tol, **options)
    best, value, status, count, calls = found
    x, value = minimum(np.array([best]), value, lambda x: f(x[0]), box, status == 0, slack)
    message = _MESSAGES[3 if status == 2 else status]
    return SolverResult(
        message=message,
        success=status == 0,
        status=status,
        fun=value,
        x=x[0],
        nit=count,
        nfev=calls,
    )
