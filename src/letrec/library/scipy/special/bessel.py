"""The slopes of the Bessel and Airy functions."""

from collections.abc import Callable
from functools import partial
from typing import Any

from letrec.library.scipy.special.terms import (
    COMPLEX_SLOPES,
    SLOPES,
    Slopes,
    by_differences,
    horner,
    sp,
)
from letrec.primitives.scalar import (
    ABSOLUTE,
    GREATER,
    GUARDED_MULTIPLY,
    LESS,
    LOG,
    MAXIMUM,
    MINIMUM,
    SELECT,
    SIGN,
    Term,
)

_SIGNS = {"j": (1, -1), "y": (1, -1), "h": (1, -1), "i": (1, 1), "k": (-1, -1)}
"""With these signs the neighbouring orders add up to twice the slope, for each kind."""


def _from_neighbours(name: str, order: Any, x: Any) -> Any:
    function, (below, above) = getattr(sp, name), _SIGNS[name[0]]
    return function(order - 1, x) * (below / 2) + function(order + 1, x) * (above / 2)


def _by_order(name: str, order: Term, x: Term) -> Term:
    rate = 3 + MINIMUM(ABSOLUTE(LOG((ABSOLUTE(order) + 1) / ABSOLUTE(x))), 700)
    return by_differences(lambda order: getattr(sp, name)(order, x), order, 1 / rate)


def _first_over_x(y: Term, x: Term, sign: int) -> Term:
    """J₁(x) / x or I₁(x) / x, which spares a call of the slower routine for any order."""
    series = horner([1 / 2, 1 / 16, 1 / 384, 1 / 18432], sign * x * x)
    return SELECT(LESS(ABSOLUTE(x), 0.02), series, y / x)


def _scaled_slopes(y: Term, order: Any, x: Term, sign: int, *near: Any) -> tuple[Term, Term]:
    """Of I e⁻ˣ or K eˣ. Far out, where the `near` ones would cancel, by Hankel's series."""
    term: Any = 1
    total, turn, by_order, by_x = term, 0, 0, 0
    for k in range(1, 17):
        share = sign / (8 * k) / ABSOLUTE(x)
        factor = share * (4 * order * order - (2 * k - 1) ** 2)
        term, turn = term * factor, turn * factor + term * share * 8 * order
        total, by_order, by_x = total + term, by_order + turn, by_x + k * term
    is_far = GREATER(ABSOLUTE(x), 30 + order * order / 2)
    return (
        SELECT(is_far, y * by_order / total, near[0]),
        SELECT(is_far, -y / x * (0.5 + by_x / total), near[1] + sign * SIGN(x) * y),
    )


def _any_order(name: str, y: Term, order: Term, x: Term) -> tuple[Term, Term]:
    slopes = _by_order(name, order, x), _from_neighbours(name, order, x)
    sign = {"ive": -1, "kve": 1}.get(name)
    return _scaled_slopes(y, order, x, sign, *slopes) if sign else slopes


def _spherical_slope(name: str, n: Term, x: Term) -> Term:
    function, (below, above) = getattr(sp, name), _SIGNS[name.removeprefix("_spherical_")[0]]
    lower = GUARDED_MULTIPLY(n, function(MAXIMUM(n - 1, 0), x))
    return (below * lower + above * (n + 1) * function(n + 1, x)) / (2 * n + 1)


def _by_x(slope: Callable[..., Any], name: str, by_order: int | None) -> Slopes:
    return lambda y, order, x: (by_order, slope(name, order, x))


def _airy_slopes(y: list[Any], x: Any) -> list[Any]:
    return [(y[1], x * y[0], y[3], x * y[2])]


for _name in "jv", "yv", "iv", "kv", "jve", "yve", "ive", "kve":
    SLOPES[_name] = partial(_any_order, _name)
for _name in "jv", "yv", "iv", "kv", "hankel1", "hankel2":
    COMPLEX_SLOPES[_name] = _by_x(_from_neighbours, _name, None)
for _name in "yn", "kn":
    SLOPES[_name] = _by_x(_from_neighbours, _name, 0)
for _name in (f"_spherical_{kind}n{suffix}" for kind in "jyik" for suffix in ("", "_d")):
    SLOPES[_name] = _by_x(_spherical_slope, _name, 0)
SLOPES.update(
    j0=lambda y, x: [-sp.j1(x)],
    j1=lambda y, x: [sp.j0(x) - _first_over_x(y, x, -1)],
    y0=lambda y, x: [-sp.y1(x)],
    y1=lambda y, x: [sp.y0(x) - y / x],
    i0=lambda y, x: [sp.i1(x)],
    i1=lambda y, x: [sp.i0(x) - _first_over_x(y, x, 1)],
    k0=lambda y, x: [-sp.k1(x)],
    k1=lambda y, x: [-sp.k0(x) - y / x],
    i0e=lambda y, x: _scaled_slopes(y, 0, x, -1, 0, sp.i1e(x))[1:],
    i1e=lambda y, x: _scaled_slopes(y, 1, x, -1, 0, _from_neighbours("ive", 1, x))[1:],
    k0e=lambda y, x: _scaled_slopes(y, 0, x, 1, 0, -sp.k1e(x))[1:],
    k1e=lambda y, x: _scaled_slopes(y, 1, x, 1, 0, -sp.k0e(x) - y / x)[1:],
    airy=_airy_slopes,
)
COMPLEX_SLOPES.update(airy=_airy_slopes)
