"""Determinants. Their derivatives are polynomials, and so exist at singular matrices too."""

from functools import partial
from typing import Any

import numpy as np

from letrec.host.custom import custom_jvp, stop_gradient
from letrec.library.intrinsics import (
    allocate,
    convert,
    expand,
    fill,
    is_complex,
    load,
    select,
    store,
)
from letrec.library.numpy.arguments import ArrayLike, implements
from letrec.library.numpy.creation import array, result_class
from letrec.library.numpy.linalg import lapack
from letrec.library.numpy.linalg.stacks import (
    EPSILON,
    doubled,
    for_each_matrix,
    identity_like,
    precision,
    real_precision,
    square_matrices,
)
from letrec.library.numpy.linalg.systems import solved
from letrec.library.registry import outlined, total

_SAFE_PIVOTS = 2.0**-16
"""With a smaller ratio of pivots, derivatives of `det(a) * inv(a)` would lose too many digits."""


def _sign_and_log(factors: Any) -> Any:
    packed, exchanges = factors
    sign, log = convert(1, packed.dtype), np.float64(0)
    for k in range(len(packed)):
        pivot = load(packed, k, k)
        if pivot == 0:
            return convert(0, packed.dtype), np.float64(-np.inf)
        unit = pivot / abs(pivot) if is_complex(pivot) else -1.0 if pivot < 0 else 1.0
        sign *= unit if load(exchanges, k) == k + 1 else -unit
        log += np.log(abs(pivot))
    return sign, log


@partial(custom_jvp, nondiff_argnums=(0,))
@total
def _log_determinant(factors: Any, a: Any) -> Any:
    return _sign_and_log(factors)


@_log_determinant.defjvp
def _log_determinant_tangent(factors: Any, primals: Any, tangents: Any) -> Any:
    (a,), (da,) = primals, tangents
    sign, log = _log_determinant(factors, a)
    change = np.sum(solved(factors, a, identity_like(a)).T * da)
    return (sign, log), (1j * sign * change.imag if is_complex(a) else np.float64(0), change.real)


@partial(custom_jvp, nondiff_argnums=(0,))
@total
def _determinant(factors: Any, a: Any) -> Any:
    sign, log = _sign_and_log(factors)
    return sign * np.exp(log)


@_determinant.defjvp
def _determinant_tangent(factors: Any, primals: Any, tangents: Any) -> Any:
    (a,), (da,) = primals, tangents
    determinant = _determinant(factors, a)
    if 0 < abs(determinant) < np.inf and _has_safe_pivots(factors[0]):
        adjugate = determinant * solved(factors, a, identity_like(a))
    else:
        adjugate = _by_elimination(a, abs(stop_gradient(a)))[1]
    return determinant, np.sum(adjugate.T * da)


@outlined
def _has_safe_pivots(packed: Any) -> bool:
    least, greatest = np.inf, 0.0
    for k in range(len(packed)):
        size = float(abs(load(packed, k, k)))
        least, greatest = min(least, size), max(greatest, size)
    return least > _SAFE_PIVOTS * greatest


def _by_traces(a: Any) -> Any:
    """Faddeev and LeVerrier's determinant and adjugate, which divide by no element."""
    determinant, adjugate = convert(1, a.dtype), allocate(a.shape, a.dtype)
    for k in range(1, len(a) + 1):
        adjugate = determinant * identity_like(a) - a @ adjugate
        determinant = np.sum(a * adjugate.T) / k
    return determinant, adjugate


def _of_two(a: Any) -> Any:
    p, q, r, s = load(a, 0, 0), load(a, 0, 1), load(a, 1, 0), load(a, 1, 1)
    adjugate = allocate((2, 2), a.dtype)
    for row, column, value in ((0, 0, s), (0, 1, -q), (1, 0, -r), (1, 1, p)):
        store(adjugate, row, column, value)
    return p * s - q * r, adjugate


@outlined
def _to_corner(a: Any, row: int, column: int) -> None:
    """Exchanges a row and a column with the first ones."""
    for matrix, other in ((a, row), (a.T, column)):
        for index in range(len(a)):
            first, second = load(matrix, 0, index), load(matrix, other, index)
            store(matrix, 0, index, second)
            store(matrix, other, index, first)


@outlined
def _by_elimination(a: Any, sizes: Any) -> Any:
    """The determinant and adjugate, by complete pivoting until nothing but zeros is left.

    `sizes` bounds the terms that each element is a sum of. An element that is lost in their
    rounding becomes zero and keeps its derivative, so that nothing is divided by noise.
    """
    n, row, column = len(a), 0, 0
    if n == 2:  # which spares a division by the second smallest pivot
        return _of_two(a)
    a = a - stop_gradient(select(abs(a) <= 2 * EPSILON * sizes, a, 0))
    for i in range(n):
        for j in range(n):
            if abs(load(a, i, j)) > abs(load(a, row, column)):
                row, column = i, j
    if n < 2 or load(a, row, column) == 0:
        return _by_traces(a)
    sizes = array(sizes)
    _to_corner(a, row, column)
    _to_corner(sizes, row, column)
    pivot, right, below = load(a, 0, 0), a[0, 1:], a[1:, 0]
    taken = expand(below, 1) * (right / pivot)
    rest, inner = _by_elimination(a[1:, 1:] - taken, sizes[1:, 1:] + abs(stop_gradient(taken)))
    adjugate, side = allocate(a.shape, a.dtype), np.sum(inner * below, 1)
    store(adjugate, 0, 0, rest + np.sum(right * side) / pivot)
    fill(adjugate[0, 1:], -np.sum(inner.T * right, 1))
    fill(adjugate[1:, 0], -side)
    fill(adjugate[1:, 1:], pivot * inner)
    _to_corner(adjugate, column, row)
    sign = 1.0 if (row == 0) == (column == 0) else -1.0
    return sign * pivot * rest, sign * adjugate


@implements(np.linalg.det)
def det(a: ArrayLike) -> Any:
    a = square_matrices(a)
    results = (((), precision(a)),)
    return for_each_matrix(lambda a: (_determinant(lapack.lu(a)[0], a),), results, doubled(a))[0]


def _with_pole(a: Any) -> Any:
    """The rule hides that these are a sign and a logarithm of zero, which `corners` must see."""
    sign, log = _log_determinant(lapack.lu(a)[0], a)
    if log == -np.inf:
        zero = -1 / log
        return sign * np.sign(zero), log + np.log(zero)
    return sign, log


@implements(np.linalg.slogdet)
def slogdet(a: ArrayLike) -> Any:
    a = square_matrices(a)
    results = ((), precision(a)), ((), real_precision(a))
    pair = for_each_matrix(_with_pole, results, doubled(a))
    return result_class(np.linalg.slogdet)(*pair)
