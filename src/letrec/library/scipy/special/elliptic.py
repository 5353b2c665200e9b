"""The slopes of the elliptic integrals and functions.

They go through Carlson's R_D, since Legendre's formulas cancel for a small parameter or amplitude.
"""

import math
from typing import Any

from letrec.library.scipy.special.terms import SLOPES, by_differences, like, sp
from letrec.primitives.scalar import (
    ABSOLUTE,
    COS,
    GUARDED_MULTIPLY,
    LESS,
    RINT,
    SELECT,
    SIN,
    SQRT,
    Term,
)


def _carlson_slopes(value: Term, x: Term, y: Term, z: Term) -> tuple[Term, ...]:
    def by_first(x: Term, y: Term) -> Term:
        """The equation of Euler and Poisson gives it, except where that is 0 / 0."""
        near = by_differences(lambda x: sp.elliprd(x, y, z), x, x)
        return SELECT(
            LESS(ABSOLUTE(x - z), z / 64), near, (sp.elliprd(y, z, x) - value) / (2 * (x - z))
        )

    by_x, by_y = by_first(x, y), by_first(y, x)
    # R_D is homogeneous, of degree -3/2.
    return by_x, by_y, -(1.5 * value + GUARDED_MULTIPLY(x, by_x) + GUARDED_MULTIPLY(y, by_y)) / z


def _degenerate(x: Term, y: Term) -> Term:
    """R_C, which is a principal value for a negative `y`."""
    principal = SQRT(x / (x - y)) * sp.elliprf(x - y, -y, -y)
    return SELECT(LESS(y, 0), principal, sp.elliprf(x, y, y))


def _by_parameter(kind: int, cosine: Any, delta: Term) -> Term:
    """Of the first or second kind, but for a factor sin³φ, given cos²φ and 1 - m sin²φ."""
    value: Term = sp.elliprd(cosine, 1, delta) if kind == 1 else -sp.elliprd(cosine, delta, 1)
    return value / 6


def _incomplete_slopes(kind: int, phi: Term, m: Term) -> tuple[Term, Term]:
    turns = RINT(phi / math.pi)
    sine, cosine = SIN(phi - turns * math.pi), COS(phi) * COS(phi)
    delta = cosine + (1 - m) * sine * sine
    whole = GUARDED_MULTIPLY(2 * turns, _by_parameter(kind, 0, 1 - m))
    by_m = whole + sine * sine * sine * _by_parameter(kind, cosine, delta)
    return 1 / SQRT(delta) if kind == 1 else SQRT(delta), by_m


def _jacobi_slopes(y: list[Term], u: Term, m: Term) -> tuple[Any, Any]:
    sn, cn, dn, amplitude = y
    turn = -dn * _incomplete_slopes(1, amplitude, m)[1]
    by_m = cn * turn, -sn * turn, -sn * (sn / 2 + m * cn * turn) / dn, turn
    return (cn * dn, -sn * dn, -m * sn * cn, dn), by_m


SLOPES.update(
    elliprf=lambda _, x, y, z: [-sp.elliprd(*xs) / 6 for xs in ((y, z, x), (z, x, y), (x, y, z))],
    elliprd=_carlson_slopes,
    elliprc=like(_degenerate),
    ellipk=lambda y, m: [_by_parameter(1, 0, 1 - m)],
    ellipkm1=lambda y, p: [-_by_parameter(1, 0, p)],
    ellipe=lambda y, m: [_by_parameter(2, 0, 1 - m)],
    ellipkinc=lambda y, phi, m: _incomplete_slopes(1, phi, m),
    ellipeinc=lambda y, phi, m: _incomplete_slopes(2, phi, m),
    ellipj=_jacobi_slopes,
)
