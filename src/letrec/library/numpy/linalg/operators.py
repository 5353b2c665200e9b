"""The inverse of a linear operator that has been factorised, with its derivatives in both modes.

An *operator* is `(solve, apply, pull_back, factors)`. It is linear in its entries `a` too, and its
functions take the factors first:

- `solve(factors, flipped, b)` applies its inverse or, if `flipped`, that of its adjoint;
- `apply(factors, flipped, a, x)` applies the operator with other entries, or its adjoint;
- `pull_back(factors, y, x)` is the gradient by the entries of the product of `y` with `a` on `x`.
"""

from typing import Any

import numpy as np

from letrec.host.custom import custom_jvp, custom_vjp
from letrec.library.intrinsics import select
from letrec.library.registry import by_columns


def _solve(operator: Any, flipped: bool, a: Any, b: Any) -> Any:
    return operator[0](operator[3], flipped, b)


# The tangent is linear only through another solution, so reverse mode needs a rule of its own.
_reversible = custom_vjp(_solve, nondiff_argnums=(0, 1))
inverse_of = custom_jvp(_reversible, nondiff_argnums=(0, 1))


def _tangent(operator: Any, flipped: bool, primals: Any, tangents: Any) -> Any:
    (a, b), (da, db) = primals, tangents
    x = inverse_of(operator, flipped, a, b)
    return x, inverse_of(operator, flipped, a, db - operator[1](operator[3], flipped, da, x))


def _forward(operator: Any, flipped: bool, a: Any, b: Any) -> Any:
    x = inverse_of(operator, flipped, a, b)
    return x, (a, x)


def if_it_counts(x: Any, counts: Any) -> Any:
    """What does not reach the result has the slope zero, even if it is infinite or NaN.

    Finite values stay, since a cotangent that happens to be zero still has derivatives.
    """
    return select(counts | np.isfinite(x), x, 0)


def _backward(operator: Any, flipped: bool, saved: Any, cotangent: Any) -> Any:
    a, x = saved
    by_b = if_it_counts(inverse_of(operator, not flipped, a, cotangent), np.any(cotangent != 0))
    x = if_it_counts(x, by_b != 0)
    return operator[2](operator[3], *((x, -by_b) if flipped else (-by_b, x))), by_b


inverse_of.defjvp(_tangent)
_reversible.defvjp(_forward, _backward)


@by_columns
def _solve_columns(operator: Any, flipped: bool, a: Any, b: Any) -> Any:
    return _solve(operator, flipped, a, b)


_reversible_columns = custom_vjp(_solve_columns, nondiff_argnums=(0, 1))
_reversible_columns.defvjp(_forward, _backward)
inverse_of_matrix = custom_jvp(_reversible_columns, nondiff_argnums=(0, 1))
"""For an operator that acts on each column of `b` alone."""
inverse_of_matrix.defjvp(_tangent)
