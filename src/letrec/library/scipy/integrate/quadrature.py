"""Integrals of functions.

For a derivative the panels are chosen again, to resolve the integrand's derivative as well, and the
carrier sums over those. Only the panels near a limit move with it, so a jump elsewhere stays put.
"""

import warnings
from functools import partial
from typing import Any

import numpy as np
from numpy.polynomial.legendre import leggauss
from scipy import integrate

from letrec.host.custom import stop_gradient
from letrec.library.intrinsics import (
    anchor,
    call_in,
    carrier_call,
    direction,
    frozen_call,
    nudged,
    one_of,
    probe,
    surroundings,
    varies,
)
from letrec.library.registry import implements, outlined
from letrec.library.scipy.implicit import FAILED, grafted
from letrec.library.scipy.integrate.jumps import has_moving_jump
from letrec.library.scipy.integrate.panels import refined, rule, terms
from letrec.library.scipy.problems import EPSILON, as_arguments, number, real, vector

_TOLERANCE = 1.49e-8
_JUMPS = "the integrand has a jump that moves, so give its place in `points`"
_TROUBLE = (
    "The requested tolerance was not reached. The integral may diverge, or need a larger `limit`, "
    "or `points` at its jumps and singularities."
)


@outlined
def _ends(cuts: Any) -> Any:
    """Those of each piece. An infinite one has a variable that runs from zero to one."""
    ends = np.zeros((len(cuts) - 1, 2))
    for i in range(len(ends)):
        is_finite = -np.inf < cuts[i] and cuts[i + 1] < np.inf
        ends[i, 0], ends[i, 1] = (cuts[i], cuts[i + 1]) if is_finite else (0.0, 1.0)
    return ends


def _on_piece(f: Any, cuts: Any, piece: int, t: Any) -> Any:
    low, high, x, scale = cuts[piece], cuts[piece + 1], t, np.float64(1)
    if low == -np.inf or high == np.inf:
        x, scale = low + (1 - t) / t if high == np.inf else high - (1 - t) / t, 1 / (t * t)
    return f(x) * scale


def _with_derivative(f: Any, tangent: Any, x: Any) -> Any:
    value, change = probe(f, tangent, (x,), (np.float64(0),))
    return value + np.where(np.isfinite(change), change, 0.0)[()]


@outlined
def _between(f: Any, cuts: Any, piece: int, low: Any, high: Any, share: Any) -> Any:
    return np.ravel(_on_piece(f, cuts, piece, low * (1 - share) + high * share))


@outlined
def _jump_moves(f: Any, other: Any, cuts: Any, panels: Any) -> bool:
    ends = _ends(cuts)
    for panel in panels:
        # At the ends of a piece it may jump, or not be defined.
        inset = (panel.high - panel.low) / 400
        low = panel.low + inset * (panel.low == ends[panel.piece, 0])
        high = panel.high - inset * (panel.high == ends[panel.piece, 1])
        g = partial(_between, f, cuts, panel.piece, low, high)
        moved = partial(_between, partial(call_in, other), cuts, panel.piece, low, high)
        first, last = g(np.float64(0)), g(np.float64(1))
        if has_moving_jump(g, moved, first, last, np.ones(len(first))):
            return True
    return False


def _for_derivative(f: Any, changes: Any, cuts: Any, settings: Any, moves: Any, first: Any) -> Any:
    tangent, other = changes
    ends, (epsabs, epsrel, limit), (converged, panels) = _ends(cuts), settings, first
    if not converged:
        return terms(panels, ends), FAILED
    g = partial(_on_piece, partial(_with_derivative, f, tangent), cuts)
    _, _, converged, finer = refined(g, ends, epsabs, epsrel, 40 * limit, 6)
    if converged:
        return terms(finer, ends), _JUMPS if _jump_moves(f, other, cuts, finer) else ""
    # A singularity that moves with its limit has an integrable derivative only in the two together.
    is_moving = moves and any(len(panel.weights) for panel in panels)
    return terms(panels, ends), "" if is_moving else "the integral of the derivative diverges"


def _carried(value: Any, f: Any, cuts: Any, settings: Any, first: Any) -> Any:
    fixed, moves = stop_gradient(cuts), varies(cuts)
    changes = direction(surroundings(f)), nudged(surroundings(f))
    chosen, complaint = frozen_call(_for_derivative, f, changes, fixed, settings, moves, first)
    (found, reaches), total = chosen, value * 0

    def moved(piece: int, t: Any) -> Any:
        shift = np.float64(0)
        for side in range(2 if moves and np.isfinite(fixed[piece + 1] - fixed[piece]) else 0):
            end, reach = fixed[piece + side], reaches[piece, side]
            if abs(t - end) < reach:
                shift += (cuts[piece + side] - end) * (1 - abs(t - end) / reach)
        return t + shift

    for piece, low, high, weight in found:
        start, stop = moved(piece, low), moved(piece, high)
        if low == high:
            start, stop = cuts[piece], cuts[piece + 1]
        total = total + weight * rule(partial(_on_piece, f, fixed), piece, start, stop)
    return grafted(value, "the integral", complaint, total + anchor(surroundings(f)))


@outlined
def _cuts(a: Any, b: Any, points: Any) -> Any:
    """An infinite piece starts away from a finite limit, which may move or be singular."""
    cuts = [a, b]
    if points is not None:
        for point in np.sort(vector(points)):
            if cuts[-2] < point < b:
                cuts.insert(-1, point)
    if a == -np.inf and b == np.inf and len(cuts) == 2:
        cuts.insert(1, np.float64(0))
    elif a == -np.inf:
        cuts.insert(1, stop_gradient(cuts[1]) - 1)
    if b == np.inf and (a > -np.inf or points is not None):
        cuts.insert(-1, stop_gradient(cuts[-2]) + 1)
    return np.array(cuts)


def _frozen(f: Any, cuts: Any, settings: Any) -> Any:
    epsabs, epsrel, limit = settings
    return refined(partial(_on_piece, f, cuts), _ends(cuts), epsabs, epsrel, limit, 3)


@outlined
def _integral(f: Any, a: Any, b: Any, points: Any, settings: Any) -> Any:
    """With its error, and whether that is within the tolerance."""
    cuts = _cuts(b, a, points) if b < a else _cuts(a, b, points)
    value, error, converged, panels = frozen_call(_frozen, f, cuts, settings)
    if varies(surroundings(f), cuts):
        value = carrier_call(_carried, value, f, cuts, settings, (converged, panels))
    return -value if b < a else value, float(error), converged


def _settings(epsabs: Any, epsrel: Any, limit: Any) -> Any:
    if limit < 1 or (epsabs <= 0 and epsrel < 50 * EPSILON):
        raise ValueError("limit must be positive, and so must epsabs if epsrel is below 50 eps")
    return number(epsabs), number(epsrel), int(limit)


def _is_empty(a: Any, b: Any) -> bool:
    """The integrand need not be defined there, unless the limits may come apart."""
    return bool(a == b and (np.isinf(a) or not varies(a, b)))


def _scalar_integral(f: Any, a: Any, b: Any, points: Any, settings: Any) -> Any:
    if _is_empty(a, b):
        return 0.0, 0.0
    value, error, converged = _integral(f, a, b, points, settings)
    if not converged:
        warnings.warn(_TROUBLE, integrate.IntegrationWarning, 1)
    return float(value), error


@implements(integrate.quad)
def quad(
    func: Any,
    a: Any,
    b: Any,
    args: Any = (),
    *,
    epsabs: Any = _TOLERANCE,
    epsrel: Any = _TOLERANCE,
    limit: Any = 50,
    points: Any = None,
    complex_func: bool = False,
) -> Any:
    extra = as_arguments(args)
    rest = number(a), number(b), points, _settings(epsabs, epsrel, limit)
    if points is not None and (np.isinf(a) or np.isinf(b)):
        raise ValueError("Infinity inputs cannot be used with break points.")
    if not complex_func:
        return _scalar_integral(partial(_at, func, extra), *rest)
    re, re_error = _scalar_integral(lambda x: number(func(float(x), *extra).real), *rest)
    im, im_error = _scalar_integral(lambda x: number(func(float(x), *extra).imag), *rest)
    return complex(re, im), complex(re_error, im_error)


@implements(integrate.quad_vec)
def quad_vec(
    f: Any,
    a: Any,
    b: Any,
    epsabs: Any = 1e-200,
    epsrel: Any = 1e-8,
    norm: str = "2",
    *,
    limit: Any = 10000,
    points: Any = None,
    args: Any = (),
) -> Any:
    one_of("norm", norm, ("2",))
    extra, settings = as_arguments(args), _settings(epsabs, epsrel, limit)

    def integrand(x: Any) -> Any:
        return real(np.asarray(f(float(x), *extra))).astype(np.float64)[()]

    return _integral(integrand, number(a), number(b), points, settings)[:2]


def _limit(limit: Any, *outer: Any) -> Any:
    return limit(*outer) if callable(limit) else limit


def _at(func: Any, args: Any, x: Any) -> Any:
    return number(func(float(x), *args))


@outlined
def _across(func: Any, args: Any, lower: Any, upper: Any, settings: Any, x: Any) -> Any:
    low, high = number(_limit(lower, float(x))), number(_limit(upper, float(x)))
    return number(
        _scalar_integral(partial(_at, func, (float(x), *args)), low, high, None, settings)[0]
    )


@implements(integrate.dblquad)
def dblquad(
    func: Any,
    a: Any,
    b: Any,
    gfun: Any,
    hfun: Any,
    args: Any = (),
    epsabs: Any = _TOLERANCE,
    epsrel: Any = _TOLERANCE,
) -> Any:
    extra, settings = tuple(args), _settings(epsabs, epsrel, 50)

    across = partial(_across, func, extra, gfun, hfun, settings)
    return _scalar_integral(across, number(a), number(b), None, settings)


@implements(integrate.fixed_quad)
def fixed_quad(func: Any, a: Any, b: Any, args: Any = (), n: Any = 5) -> Any:
    if np.isinf(a) or np.isinf(b):
        raise ValueError("Gaussian quadrature is only available for finite limits.")
    nodes, weights = leggauss(n)
    values = func((b - a) * (nodes + 1) / 2 + a, *args)
    return (b - a) / 2 * np.sum(weights * values, axis=-1), None
