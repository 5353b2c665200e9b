"""The inverse of a linear operator that has been factorised, with its derivatives in both modes.

An *operator* is `(solve, apply, pull_back, factors)`. It is linear in its entries `a` too, and its
functions take the factors first:

- `solve(factors, flipped, b)` applies its inverse or, if `flipped`, that of its adjoint;
- `apply(factors, flipped, a, x)` applies the operator with other entries, or its adjoint;
- `pull_back(factors, y, x)` is the gradient by the entries of the product of `y` with `a` on `x`.
"""

from typing import Any

from letrec.host.custom import custom_jvp, custom_vjp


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


def _backward(operator: Any, flipped: bool, saved: Any, cotangent: Any) -> Any:
    a, x = saved
    by_b = inverse_of(operator, not flipped, a, cotangent)
    return operator[2](operator[3], *((x, -by_b) if flipped else (-by_b, x))), by_b


inverse_of.defjvp(_tangent)
_reversible.defvjp(_forward, _backward)
