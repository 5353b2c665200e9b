"""Roots of functions of one variable."""

import warnings
from functools import partial
from typing import Any, ClassVar

import numpy as np
from scipy import optimize

from letrec.host.custom import stop_gradient
from letrec.library.intrinsics import frozen_call, one_of, refuse
from letrec.library.registry import compile_time, implements, outlined
from letrec.library.scipy.implicit import implicit
from letrec.library.scipy.problems import (
    EPSILON,
    SolverResult,
    as_arguments,
    first_of,
    given,
    number,
    real,
    second_of,
)

_XTOL, _RTOL, _STEP = 2e-12, 4 * EPSILON, 1.48e-8
_BRACKETING = "brentq", "brenth", "bisect", "ridder", "toms748"
_METHODS = *_BRACKETING, "newton", "secant", "halley"


class RootResults(SolverResult):
    stands_for: ClassVar[type] = optimize.RootResults


def _results(found: Any, method: str) -> Any:
    root, iterations, calls, converged = found
    return RootResults(
        root=root,
        iterations=iterations,
        function_calls=calls,
        converged=bool(converged),
        flag="converged" if converged else "convergence error",
        method=method,
    )


def _interpolated(a: Any, fa: Any, b: Any, fb: Any, c: Any, fc: Any) -> Any:
    """The step from `b` to where the line, or the parabola `x(f)`, through the points is zero."""
    slope = (fa - fb) / (a - b)
    if a == c:
        return -fb / slope
    other = (fc - fb) / (c - b)
    return -fb * (fc * other - fa * slope) / (other * slope * (fc - fa))


@outlined
def brent(f: Any, a: Any, b: Any, xtol: Any, rtol: Any, maxiter: int, halves: bool) -> Any:
    """The root, the iterations, the calls and whether it converged. A NaN ends the search.

    `b` is the best point so far, `a` the one before it, and the root lies between `b` and `c`.
    """
    fa, fb = f(a), f(b)
    if fa != fa or fb != fb:
        return a if fa != fa else b, -1, 2, False
    if fa == 0 or fb == 0:
        return a if fa == 0 else b, 0, 2, True
    if (fa < 0) == (fb < 0):
        raise ValueError("f(a) and f(b) must have different signs")
    c, fc, step, earlier = a, fa, b - a, b - a
    for count in range(maxiter):
        if (fa < 0) != (fb < 0):
            c, fc, step, earlier = a, fa, b - a, b - a
        if abs(fc) < abs(fb):
            a, fa, b, fb, c, fc = b, fb, c, fc, b, fb
        least, half = (xtol + rtol * abs(b)) / 2, (c - b) / 2
        if fb == 0 or abs(half) < least:
            return b, count + 1, count + 2, True
        is_promising = not halves and abs(earlier) > least and abs(fb) < abs(fa)
        trial = _interpolated(a, fa, b, fb, c, fc) if is_promising else np.inf
        if 2 * abs(trial) < min(abs(earlier), 3 * abs(half) - least):
            earlier, step = step, trial
        else:
            earlier = step = half
        a, fa = b, fb
        b += step if abs(step) > least else least if half > 0 else -least
        fb = f(b)
        if fb != fb:
            return b, -1, count + 3, False
    return b, maxiter, maxiter + 2, False


def _bracketed(method: str, f: Any, a: Any, b: Any, xtol: Any, rtol: Any, maxiter: Any) -> Any:
    if xtol <= 0 or rtol < _RTOL or maxiter < 0:
        raise ValueError("xtol must be positive, rtol at least 4 eps, and maxiter not negative")
    settings = number(a), number(b), number(xtol), number(rtol), int(maxiter)
    root, count, calls, converged = frozen_call(brent, f, *settings, method == "bisect")
    return float(implicit(root, f, "the root", converged, True)), count, calls, converged


@implements(optimize.brentq, method="brentq")
@implements(optimize.brenth, method="brenth")
@implements(optimize.bisect, method="bisect")
@implements(optimize.ridder, method="ridder")
def _in_bracket(
    method: str,
    f: Any,
    a: Any,
    b: Any,
    args: Any = (),
    xtol: Any = _XTOL,
    rtol: Any = _RTOL,
    maxiter: Any = 100,
    full_output: Any = False,
    disp: Any = True,
) -> Any:
    extra = as_arguments(args)
    found = _bracketed(method, lambda x: number(f(float(x), *extra)), a, b, xtol, rtol, maxiter)
    root, count, _, converged = found
    if count < 0:
        raise ValueError(f"The function value at x={root} is NaN; solver cannot continue.")
    if disp and not converged:
        raise RuntimeError(f"Failed to converge after {count} iterations.")
    return (root, _results(found, method)) if full_output else root


@implements(optimize.toms748)
def toms748(f: Any, a: Any, b: Any, args: Any = (), **options: Any) -> Any:
    return _in_bracket("toms748", f, a, b, args, **options)


@outlined
def _newton(f: Any, slope: Any, bend: Any, x: Any, other: Any, settings: Any) -> Any:
    """Newton's or Halley's method, or without a `slope` the secant from `other`, by elements."""
    tol, rtol, maxiter = settings
    calls = int(slope is None)
    earlier = f(other) if slope is None else x
    if slope is None and np.ndim(x) == 0:
        calls, value = 2, f(x)
        if abs(value) < abs(earlier):
            x, other, earlier = other, x, value
    done = x != x
    for count in range(maxiter):
        value = f(x)
        calls += 1 + (slope is not None) + (bend is not None)
        rate = (value - earlier) / (x - other) if slope is None else slope(x)
        step = value / rate
        if bend is not None:
            share = step * bend(x) / rate / 2
            step = step / (1 - np.where(abs(share) < 1, share, 0.0)[()])
        is_stuck = (value != 0) & (rate == 0)
        other, earlier = x, value
        x = np.where(done | (value == 0) | is_stuck, x, x - step)[()]
        done = done | (~is_stuck & (abs(x - other) <= tol + rtol * abs(other)))
        if np.all(done | is_stuck):
            return x, count + 1, calls, done
    return x, maxiter, calls, done


def _from_guess(
    f: Any, slope: Any, bend: Any, x0: Any, x1: Any, tol: Any, rtol: Any, maxiter: Any
) -> Any:
    if tol <= 0 or maxiter < 1:
        raise ValueError("tol and maxiter must be positive")
    start = real(np.asarray(x0)).astype(np.float64)[()]
    other = start
    if slope is None:
        start = given(x1, other * 1.0001 + np.where(other >= 0, 1e-4, -1e-4)[()]) + 0 * other
        if np.any(start == other):
            raise ValueError("x1 and x0 must be different")
    settings = number(tol), number(rtol), int(maxiter)
    root, count, calls, done = frozen_call(_newton, f, slope, bend, start, other, settings)
    return implicit(root, f, "the root", np.all(done), True), count, calls, done


def _elementwise(f: Any, args: Any, x: Any) -> Any:
    if isinstance(x, np.ndarray):
        return real(np.asarray(f(x.copy(), *args))) + np.zeros(x.shape)
    return number(f(x, *args))


def _bound(f: Any, args: Any) -> Any:
    return None if f is None else partial(_elementwise, f, args)


@implements(optimize.newton)
def newton(
    func: Any,
    x0: Any,
    fprime: Any = None,
    args: Any = (),
    tol: Any = _STEP,
    maxiter: Any = 50,
    fprime2: Any = None,
    x1: Any = None,
    rtol: Any = 0.0,
    full_output: Any = False,
    disp: Any = True,
) -> Any:
    bend = None if fprime is None else _bound(fprime2, args)
    found = _from_guess(_bound(func, args), _bound(fprime, args), bend, x0, x1, tol, rtol, maxiter)
    root, count, _, done = found
    if np.ndim(root) > 0:
        if full_output:
            refuse("`full_output` of `newton` on an array")
        if not np.any(done) and (disp or root.size > 1):
            raise RuntimeError(f"all failed to converge after {count} iterations")
        if not np.all(done):
            warnings.warn(f"some failed to converge after {count} iterations", RuntimeWarning, 1)
        return root
    if disp and not done:
        value = stop_gradient(root)
        raise RuntimeError(f"Failed to converge after {count} iterations, value is {value}.")
    method = "secant" if fprime is None else "newton" if fprime2 is None else "halley"
    return (root, _results(found, method)) if full_output else root


@compile_time
def _chosen(method: Any, has_bracket: bool, has_x1: bool, derivatives: int) -> str:
    if method is not None:
        return str(method).lower()
    if has_bracket:
        return "brentq"
    return "halley" if derivatives == 2 else "secant" if has_x1 and not derivatives else "newton"


@compile_time
def _brackets(method: str) -> bool:
    return method in _BRACKETING


def _third_of(f: Any, *args: Any) -> Any:
    return f(*args)[2]


def _difference(f: Any, x: Any) -> Any:
    step = 1.49e-8 * max(abs(x), 1.0)
    return (f(x + step) - f(x)) / step


@implements(optimize.root_scalar)
def root_scalar(
    f: Any,
    args: Any = (),
    method: Any = None,
    bracket: Any = None,
    fprime: Any = None,
    fprime2: Any = None,
    x0: Any = None,
    x1: Any = None,
    xtol: Any = None,
    rtol: Any = None,
    maxiter: Any = None,
) -> Any:
    extra, value, slope, bend = as_arguments(args), f, fprime, fprime2
    # `True` says that `f` gives the derivative too.
    if isinstance(fprime2, bool):
        bend = partial(_third_of, f) if fprime2 else None
    if fprime is True or fprime2 is True:
        value, slope = partial(first_of, f), partial(second_of, f)
    elif isinstance(fprime, bool):
        slope = None
    count = 0 if slope is None else 1 if bend is None else 2
    name = one_of("method", _chosen(method, bracket is not None, x1 is not None, count), _METHODS)
    function = _bound(value, extra)
    if _brackets(name):
        if bracket is None:
            raise ValueError(f"Bracket needed for {name}")
        settings = given(xtol, _XTOL), given(rtol, _RTOL), given(maxiter, 100)
        return _results(_bracketed(name, function, bracket[0], bracket[1], *settings), name)
    if x0 is None or (name == "halley" and count < 2):
        raise ValueError(f"{name} lacks x0, or a derivative")
    slope = (
        None if name == "secant" else given(_bound(slope, extra), partial(_difference, function))
    )
    bend = _bound(bend, extra) if name == "halley" else None
    settings = given(xtol, _STEP), given(rtol, 0.0), given(maxiter, 50)
    return _results(_from_guess(function, slope, bend, number(x0), x1, *settings), name)
