"""Determinants. Their derivatives are polynomials, and so exist at singular matrices too."""

from functools import partial
from typing import Any

import numpy as np

from letrec.custom import custom_jvp, stop_gradient
from letrec.library.arrays.arguments import ArrayLike, implements
from letrec.library.arrays.sorting import result_class
from letrec.library.intrinsics import allocate, convert, is_complex, load, select
from letrec.library.linalg import lapack
from letrec.library.linalg.stacks import (
    EPSILON,
    doubled,
    for_each_matrix,
    precision,
    real_precision,
    square_matrices,
)
from letrec.library.linalg.systems import identity_like, solved
from letrec.library.registry import outlined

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
def _log_determinant(factors: Any, a: Any) -> Any:
    return _sign_and_log(factors)


@_log_determinant.defjvp
def _log_determinant_tangent(factors: Any, primals: Any, tangents: Any) -> Any:
    (a,), (da,) = primals, tangents
    sign, log = _log_determinant(factors, a)
    change = np.sum(solved(factors, False, a, identity_like(a)).T * da)
    return (sign, log), (1j * sign * change.imag if is_complex(a) else np.float64(0), change.real)


@partial(custom_jvp, nondiff_argnums=(0,))
def _determinant(factors: Any, a: Any) -> Any:
    sign, log = _sign_and_log(factors)
    return sign * np.exp(log)


@_determinant.defjvp
def _determinant_tangent(factors: Any, primals: Any, tangents: Any) -> Any:
    (a,), (da,) = primals, tangents
    determinant, pivots = _determinant(factors, a), abs(np.diagonal(factors[0]))
    if np.all(pivots > _SAFE_PIVOTS * np.max(pivots, initial=0)) and 0 < abs(determinant) < np.inf:
        adjugate = determinant * solved(factors, False, a, identity_like(a))
    else:
        adjugate = _by_elimination(a, abs(stop_gradient(a)))[1]
    return determinant, np.sum(adjugate.T * da)


def _by_traces(a: Any) -> Any:
    """Faddeev and LeVerrier's determinant and adjugate, which divide by no element."""
    determinant, adjugate = convert(1, a.dtype), allocate(a.shape, a.dtype)
    for k in range(1, len(a) + 1):
        adjugate = determinant * identity_like(a) - a @ adjugate
        determinant = np.sum(a * adjugate.T) / k
    return determinant, adjugate


@outlined
def _by_elimination(a: Any, sizes: Any) -> Any:
    """The determinant and adjugate, by complete pivoting until nothing but zeros is left.

    `sizes` bounds the terms that each element is a sum of. An element that is lost in their
    rounding becomes zero and keeps its derivative, so that nothing is divided by noise.
    """
    n = len(a)
    a = a - stop_gradient(select(abs(a) <= 2 * EPSILON * sizes, a, 0))
    if n < 2 or not np.any(a != 0):
        return _by_traces(a)
    row, column = divmod(int(np.argmax(abs(a))), n)
    rows, columns = np.arange(n), np.arange(n)
    rows[0], rows[row], columns[0], columns[column] = row, 0, column, 0
    a, sizes = a[rows][:, columns], sizes[rows][:, columns]
    pivot, right, below = a[0, 0], a[0, 1:], a[1:, 0]
    taken = below[:, None] * (right / pivot)
    rest, inner = _by_elimination(a[1:, 1:] - taken, sizes[1:, 1:] + abs(stop_gradient(taken)))
    adjugate = allocate(a.shape, a.dtype)
    adjugate[0, 0], adjugate[0, 1:] = rest + right @ inner @ below / pivot, -right @ inner
    adjugate[1:, 0], adjugate[1:, 1:] = -inner @ below, pivot * inner
    sign = 1.0 if (row == 0) == (column == 0) else -1.0
    return sign * pivot * rest, sign * adjugate[columns][:, rows]


@implements(np.linalg.det)
def determinant(a: ArrayLike) -> Any:
    a = square_matrices(a)
    results = (((), precision(a)),)
    return for_each_matrix(lambda a: (_determinant(lapack.lu(a)[0], a),), results, doubled(a))[0]


@implements(np.linalg.slogdet)
def log_determinant(a: ArrayLike) -> Any:
    a = square_matrices(a)
    results = ((), precision(a)), ((), real_precision(a))
    pair = for_each_matrix(lambda a: _log_determinant(lapack.lu(a)[0], a), results, doubled(a))
    return result_class(np.linalg.slogdet)(*pair)
