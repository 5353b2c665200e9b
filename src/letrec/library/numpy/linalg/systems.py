"""Linear systems, and what follows from solving them."""

from typing import Any

import numpy as np
from numpy.linalg import LinAlgError

from letrec.host.custom import custom_jvp, custom_vjp
from letrec.library.intrinsics import as_index, expand, in_order, pick
from letrec.library.numpy.arguments import ArrayLike, implements
from letrec.library.numpy.creation import array, asarray
from letrec.library.numpy.linalg import lapack
from letrec.library.numpy.linalg.stacks import (
    adjoint,
    doubled,
    for_each_matrix,
    identity_like,
    precision,
    square_matrices,
)
from letrec.library.numpy.products import matmul
from letrec.library.numpy.shapes import broadcast_shapes, broadcast_to


def _substitute(factors: Any, flipped: bool, a: Any, b: Any) -> Any:
    """`inv(a) @ b`, given the factors of `a` or, if `flipped`, of its adjoint.

    They are those of `lapack.lu`, or a triangular matrix and whether it is the lower triangle.
    """
    if isinstance(factors[1], np.ndarray):
        return array(lapack.solve_by_lu(factors, b, flipped))
    return array(lapack.solve_by_triangle(factors[0], factors[1], b, flipped))


# The tangent is linear only through another solution, so reverse mode needs a rule of its own.
_reversible = custom_vjp(_substitute, nondiff_argnums=(0, 1))
solved = custom_jvp(_reversible, nondiff_argnums=(0, 1))


def _solved_tangent(factors: Any, flipped: bool, primals: Any, tangents: Any) -> Any:
    (a, b), (da, db) = primals, tangents
    x = solved(factors, flipped, a, b)
    return x, solved(factors, flipped, a, db - da @ x)


def _solved_forward(factors: Any, flipped: bool, a: Any, b: Any) -> Any:
    x = solved(factors, flipped, a, b)
    return x, (a, x)


def _solved_backward(factors: Any, flipped: bool, saved: Any, cotangent: Any) -> Any:
    a, x = saved
    by_b = solved(factors, not flipped, adjoint(a), cotangent)
    return -by_b @ adjoint(x), by_b


solved.defjvp(_solved_tangent)
_reversible.defvjp(_solved_forward, _solved_backward)


def solve_triangle(a: Any, lower: bool, b: Any) -> Any:
    """`inv(a) @ b`, where the rest of `a` is zero. A singular `a` gives infinity or NaN."""
    return solved((lapack.by_columns(a), lower), False, a, b)


def solve_unchecked(a: Any, b: Any) -> Any:
    """A singular `a` gives infinity or NaN."""
    return solved(lapack.lu(a)[0], False, a, b)


def _solve_one(a: Any, b: Any) -> Any:
    factors, is_regular = lapack.lu(a)
    if not is_regular:
        raise LinAlgError("Singular matrix")
    return solved(factors, False, a, b)


def solve_each(method: Any, a: Any, b: Any) -> Any:
    """`method(a, b)` on each pair of matrices of two stacks. `b` may also be one vector."""
    a, b = square_matrices(a), asarray(b)
    if b.ndim == 1:
        return pick(solve_each(method, a, expand(b, 1)), a.ndim - 1, 0)
    if b.ndim == 0 or b.shape[-2] != a.shape[-1]:
        raise ValueError(f"solve: shapes {a.shape} and {b.shape} are not aligned")
    result, stacks = (b.shape[-2:], precision(a, b)), broadcast_shapes(a.shape[:-2], b.shape[:-2])
    a, b = doubled(a, b), doubled(b, a)
    if stacks:
        a, b = broadcast_to(a, stacks + a.shape[-2:]), broadcast_to(b, stacks + b.shape[-2:])
    return for_each_matrix(lambda a, b: (method(a, b),), (result,), a, b)[0]


@implements(np.linalg.solve)
def solve(a: ArrayLike, b: ArrayLike) -> Any:
    return solve_each(_solve_one, a, b)


@implements(np.linalg.inv)
def inverse(a: ArrayLike) -> Any:
    a = square_matrices(a)
    return solve(a, identity_like(a))


@implements(np.linalg.matrix_power)
def matrix_power(a: ArrayLike, n: Any) -> Any:
    a, exponent = square_matrices(a), as_index(n)
    if exponent == 1:
        return a
    return _power(inverse(a), -exponent) if exponent < 0 else _power(a, exponent)


def _power(base: Any, exponent: int) -> Any:
    result, started = in_order(array(broadcast_to(identity_like(base), base.shape)), base), False
    while exponent:
        if exponent & 1:
            result, started = matmul(result, base) if started else base, True
        exponent >>= 1
        if exponent:
            base = matmul(base, base)
    return result
