"""The slopes of the hypergeometric functions and the orthogonal polynomials."""

import math
from collections.abc import Callable
from typing import Any

from letrec.library.scipy.special.terms import SLOPES, Slopes, sp
from letrec.primitives.scalar import GREATER, LESS, MAXIMUM, SELECT, Term


def _polynomial(slope: Callable[..., Term]) -> Slopes:
    """`slope` takes the degree less one, and gives the slope by the last operand."""

    def slopes(y: Term, n: Term, *rest: Term) -> list[Any]:
        flat = SELECT(LESS(n, 0), math.nan, 0)
        by_x = SELECT(GREATER(n, 0), slope(MAXIMUM(n - 1, 0), *rest), flat)
        return [0, *[None] * (len(rest) - 1), by_x]

    return slopes


SLOPES.update(
    hyp0f1=lambda y, b, x: (None, sp.hyp0f1(b + 1, x) / b),
    hyp1f1=lambda y, a, b, x: (None, None, a / b * sp.hyp1f1(a + 1, b + 1, x)),
    hyp2f1=lambda y, a, b, c, x: (*[None] * 3, a * b / c * sp.hyp2f1(a + 1, b + 1, c + 1, x)),
    hyperu=lambda y, a, b, x: (None, None, -a * sp.hyperu(a + 1, b + 1, x)),
    eval_legendre=_polynomial(lambda n, x: sp.eval_gegenbauer(n, 1.5, x)),
    eval_chebyt=_polynomial(lambda n, x: (n + 1) * sp.eval_chebyu(n, x)),
    eval_chebyu=_polynomial(lambda n, x: 2 * sp.eval_gegenbauer(n, 2, x)),
    eval_gegenbauer=_polynomial(lambda n, a, x: 2 * a * sp.eval_gegenbauer(n, a + 1, x)),
    eval_hermite=_polynomial(lambda n, x: 2 * (n + 1) * sp.eval_hermite(n, x)),
    eval_hermitenorm=_polynomial(lambda n, x: (n + 1) * sp.eval_hermitenorm(n, x)),
    eval_laguerre=_polynomial(lambda n, x: -sp.eval_genlaguerre(n, 1, x)),
    eval_genlaguerre=_polynomial(lambda n, a, x: -sp.eval_genlaguerre(n, a + 1, x)),
    eval_jacobi=_polynomial(
        lambda n, a, b, x: (n + a + b + 2) / 2 * sp.eval_jacobi(n, a + 1, b + 1, x)
    ),
)
