"""Least squares."""

import inspect
import warnings
from functools import partial
from typing import Any

import numpy as np
from scipy import optimize

from letrec.host.custom import stop_gradient
from letrec.library.intrinsics import frozen_call, one_of, refuse
from letrec.library.numpy.linalg import lapack
from letrec.library.registry import compile_time, implements, outlined
from letrec.library.scipy.implicit import by_product
from letrec.library.scipy.optimize.stationary import box_of, minimum
from letrec.library.scipy.optimize.trust_region import LOSSES, Search, cost, descend, differences
from letrec.library.scipy.problems import SolverResult, dense_matrix, given, number, real, vector

_MESSAGES = (
    "The maximum number of function evaluations is exceeded.",
    "`gtol` termination condition is satisfied.",
    "`ftol` termination condition is satisfied.",
    "`xtol` termination condition is satisfied.",
    "The residuals or their Jacobian are not finite.",
)


def _residuals(fun: Any, args: Any, kwargs: Any, x: Any) -> Any:
    value = np.asarray(_call(fun, args, kwargs, x))
    if value.ndim > 1:
        raise ValueError("`fun` must return at most 1-d array_like.")
    return vector(value)


def _call(fun: Any, args: Any, kwargs: Any, x: Any) -> Any:
    return fun(x.copy(), *args) if kwargs is None else fun(x.copy(), *args, **kwargs)


def _given_jacobian(jac: Any, args: Any, kwargs: Any, x: Any, _: Any) -> Any:
    return dense_matrix(_call(jac, args, kwargs, x), len(x))


def _cost(f: Any, loss: Any, x: Any) -> Any:
    return cost(loss, f(x))


@compile_time
def _place_of(loss: str) -> int:
    return LOSSES.index(loss)


@implements(optimize.least_squares)
def least_squares(
    fun: Any,
    x0: Any,
    jac: Any = "2-point",
    bounds: Any = (-np.inf, np.inf),
    method: str = "trf",
    ftol: Any = 1e-8,
    xtol: Any = 1e-8,
    gtol: Any = 1e-8,
    x_scale: Any = None,
    loss: Any = "linear",
    f_scale: Any = 1.0,
    *,
    max_nfev: Any = None,
    verbose: Any = 0,
    args: Any = (),
    kwargs: Any = None,
) -> Any:
    is_minpack, x = one_of("method", method, ("trf", "dogbox", "lm")) == "lm", vector(x0)
    if verbose or callable(loss):
        refuse("`verbose`, or a function as the `loss`,")
    f, box = partial(_residuals, fun, args, kwargs), box_of(bounds, len(x))
    kind = _place_of(one_of("loss", loss, LOSSES))
    robust = (kind, number(f_scale)) if kind else None
    if np.ndim(x0) > 1 or np.any((x < box[0]) | (x > box[1])):
        raise ValueError("Initial guess must be a vector that is not outside of provided bounds")
    if callable(jac):
        derivative = partial(_given_jacobian, jac, args, kwargs)
    else:
        one_of("jac", jac, ("2-point", "3-point", "cs"))
        derivative = partial(differences, f, box, 0.0 if is_minpack else 1.0)
    if isinstance(x_scale, str):
        one_of("x_scale", x_scale, ("jac",))
    if isinstance(x_scale, str) or (x_scale is None and is_minpack):
        scales = np.zeros(0)
    else:
        scales = np.zeros(len(x)) + given(x_scale, 1.0)
    tolerances = number(given(xtol, 0)), number(given(ftol, 0)), number(given(gtol, 0))
    most, reach = int(given(max_nfev, 100 * len(x))), np.float64(100 if is_minpack else 1)
    found = frozen_call(
        descend, f, derivative, robust, x, box, Search(False, *tolerances, most, scales, reach)
    )
    if found.calls == 1 and not np.isfinite(found.cost):
        raise ValueError("Residuals are not finite in the initial point.")
    x, least = minimum(found.x, found.cost, partial(_cost, f, robust), box, found.status > 0)
    sides = np.where(found.x == box[0], -1, np.where(found.x == box[1], 1, 0))
    gradient = by_product(stop_gradient(found.gradient), "`grad`", x)
    return SolverResult(
        message=_MESSAGES[found.status],
        success=found.status > 0,
        status=found.status,
        fun=f(x),
        x=x,
        cost=least,
        jac=by_product(stop_gradient(found.jacobian), "`jac`", x),
        grad=gradient,
        optimality=np.max(abs(np.where(sides * gradient < 0, 0.0, gradient))),
        active_mask=sides,
        nfev=found.calls,
        njev=found.jacobians,
    )


@compile_time
def _parameters_of(f: Any) -> int:
    kinds = [parameter.kind for parameter in inspect.signature(f).parameters.values()]
    if (count := sum(kind <= inspect.Parameter.POSITIONAL_OR_KEYWORD for kind in kinds)) < 2:
        raise ValueError("Unable to determine number of fit parameters.")
    return count - 1


def _first_guess(n: int, bounds: Any) -> Any:
    lower, upper = box_of(bounds, n)
    inside = np.where(upper < np.inf, (lower + upper) / 2, lower + 1)
    return np.where(lower > -np.inf, inside, np.where(upper < np.inf, upper - 1, 1.0))


def _whitened(sigma: Any, values: Any) -> Any:
    """`sigma` is None, the deviations, or the factor of a covariance."""
    if sigma is None:
        return values
    return np.linalg.solve(sigma, values) if sigma.ndim == 2 else (values.T / sigma).T


@outlined
def _covariance(jacobian: Any) -> Any:
    n = jacobian.shape[1]
    factors, is_regular = lapack.lu(jacobian.T @ jacobian)
    if not is_regular:
        return np.full((n, n), np.inf)
    return lapack.solve_by_lu(factors, np.eye(n), False).copy()


@implements(optimize.curve_fit)
def curve_fit(
    f: Any,
    xdata: Any,
    ydata: Any,
    p0: Any = None,
    sigma: Any = None,
    absolute_sigma: Any = False,
    check_finite: Any = True,
    bounds: Any = None,
    method: Any = None,
    jac: Any = None,
    *,
    maxfev: Any = None,
    **options: Any,
) -> Any:
    is_listed = isinstance(xdata, (list, tuple, np.ndarray))
    xs, ys = real(np.asarray(xdata)).astype(np.float64) if is_listed else xdata, vector(ydata)
    if given(check_finite, True) and not (
        np.all(np.isfinite(ys)) and (not is_listed or np.all(np.isfinite(xs)))
    ):
        raise ValueError("array must not contain infs or NaNs")
    limits = given(bounds, (-np.inf, np.inf))
    start = _first_guess(_parameters_of(f), limits) if p0 is None else vector(p0)
    if sigma is not None:
        sigma = np.linalg.cholesky(sigma) if np.ndim(sigma) == 2 else vector(sigma)

    def residuals(p: Any) -> Any:
        return _whitened(sigma, f(xs, *list(p)) - ys)

    def jacobian(p: Any) -> Any:
        return _whitened(sigma, np.asarray(jac(xs, *list(p))))

    derivative = jacobian if callable(jac) else given(jac, "2-point")
    name = given(method, "lm" if bounds is None else "trf")
    if maxfev is None:
        fit = least_squares(residuals, start, derivative, limits, name, **options)
    else:
        fit = least_squares(residuals, start, derivative, limits, name, max_nfev=maxfev, **options)
    if not fit.success:
        raise RuntimeError("Optimal parameters not found: " + fit.message)
    covariance, freedom = _covariance(stop_gradient(fit.jac)), len(ys) - len(start)
    if not absolute_sigma and freedom > 0:
        covariance = covariance * (2 * stop_gradient(fit.cost) / freedom)
    elif not absolute_sigma:
        covariance = np.full(covariance.shape, np.inf)
    if not np.all(np.isfinite(covariance)):
        message = "Covariance of the parameters could not be estimated"
        warnings.warn(message, optimize.OptimizeWarning, 1)
    return fit.x, by_product(covariance, "the covariance", fit.x)
