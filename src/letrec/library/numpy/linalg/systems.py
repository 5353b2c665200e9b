"""Linear systems, and what follows from solving them."""

from typing import Any

import numpy as np
from numpy.linalg import LinAlgError

from letrec.library.intrinsics import as_index, expand, in_order, pick
from letrec.library.numpy.arguments import ArrayLike, implements
from letrec.library.numpy.creation import array, asarray
from letrec.library.numpy.linalg import lapack
from letrec.library.numpy.linalg.operators import inverse_of_matrix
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


def _substitute(factors: Any, flipped: bool, b: Any) -> Any:
    """They are those of `lapack.lu`, or a triangular matrix and whether it is the lower one."""
    if isinstance(factors[1], np.ndarray):
        return array(lapack.solve_by_lu(factors, b, flipped))
    return array(lapack.solve_by_triangle(factors[0], factors[1], b, flipped))


def _product(factors: Any, flipped: bool, a: Any, x: Any) -> Any:
    return (adjoint(a) if flipped else a) @ x


def _outer(factors: Any, y: Any, x: Any) -> Any:
    return y @ adjoint(x)


def solved(factors: Any, a: Any, b: Any) -> Any:
    """`inv(a) @ b`, given the factors of `a`."""
    return inverse_of_matrix((_substitute, _product, _outer, factors), False, a, b)


def solve_triangle(a: Any, lower: bool, b: Any) -> Any:
    """`inv(a) @ b`, where the rest of `a` is zero. A singular `a` gives infinity or NaN."""
    return solved((lapack.by_columns(a), lower), a, b)


def solve_unchecked(a: Any, b: Any) -> Any:
    """A singular `a` gives infinity or NaN."""
    return solved(lapack.lu(a)[0], a, b)


def _solve_one(a: Any, b: Any) -> Any:
    factors, is_regular = lapack.lu(a)
    if not is_regular:
        raise LinAlgError("Singular matrix")
    return solved(factors, a, b)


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
def inv(a: ArrayLike) -> Any:
    a = square_matrices(a)
    return solve(a, identity_like(a))


@implements(np.linalg.matrix_power)
def matrix_power(a: ArrayLike, n: Any) -> Any:
    a, exponent = square_matrices(a), as_index(n)
    if exponent == 1:
        return a
    return _power(inv(a), -exponent) if exponent < 0 else _power(a, exponent)


def _power(base: Any, exponent: int) -> Any:
    result, started = in_order(array(broadcast_to(identity_like(base), base.shape)), base), False
    while exponent:
        if exponent & 1:
            result, started = matmul(result, base) if started else base, True
        exponent >>= 1
        if exponent:
            base = matmul(base, base)
    return result
