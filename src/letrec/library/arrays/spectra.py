"""Eigenvalues, singular values, least squares and norms, by Jacobi's rotations.

A derivative through the iteration itself would be as noisy as its last rotations. So the iteration
only finds a basis, which counts as a constant, and results are computed from the matrix in it.

Eigenvectors and singular vectors are not offered: their signs would not be LAPACK's.
"""

import math
from typing import Any

import numpy as np
from numpy.linalg import LinAlgError

from letrec.library.arrays.arguments import ArrayLike, implements
from letrec.library.arrays.creation import as_floats, asarray
from letrec.library.arrays.dtypes import FLOAT, float_limits
from letrec.library.arrays.linalg import matrices, precision, solve, square_matrices
from letrec.library.arrays.matrices import eye
from letrec.library.arrays.reductions import largest, smallest, total
from letrec.library.arrays.shapes import (
    expand_dims,
    move_axis,
    over_stacks,
    size_of,
    some_axes,
)
from letrec.library.arrays.sorting import sort
from letrec.library.intrinsics import (
    allocate,
    as_index,
    expand,
    fill,
    known,
    load,
    pick,
    refuse,
    select,
    store,
)
from letrec.library.registry import compile_time, outlined

_EPSILON = 2.0**-52
_DISTINCT = 2.0**-26
"""Values closer than this, relative to their size, count as equal in derivatives."""
_MAX_SWEEPS = 60
_SMOOTH_SWEEPS = 2
"""Each sweep over a diagonal matrix doubles the order to which its derivatives are right."""


@outlined
def _rotate(rows: Any, p: int, q: int, angle: Any) -> None:
    cosine, sine = np.cos(angle), np.sin(angle)
    for index in range(rows.shape[1]):
        x, y = load(rows, p, index), load(rows, q, index)
        store(rows, p, index, cosine * x - sine * y)
        store(rows, q, index, sine * x + cosine * y)


@outlined
def _sweep(a: Any, basis: Any, symmetric: bool, smooth: bool) -> bool:
    """Rotate each pair of rows, to make a symmetric `a` diagonal, or any other's rows orthogonal.

    A smooth sweep rotates even what needs no rotation, for the sake of its derivatives. Says
    whether anything moved.
    """
    moved = False
    for q in range(len(a)):
        for p in range(q):
            if symmetric:
                first, second, mixed = load(a, p, p), load(a, q, q), load(a, p, q)
                size = np.float64(1)
            else:
                x, y = pick(a, 0, p), pick(a, 0, q)
                first, second, mixed = total(x * x), total(y * y), total(x * y)
                size = first + second if smooth else np.sqrt(first * second)
            if abs(second - first) > _DISTINCT * size if smooth else abs(mixed) > _EPSILON * size:
                angle, moved = np.arctan(2 * mixed / (second - first)) / 2, True
                _rotate(a, p, q, angle)
                _rotate(basis, p, q, angle)
                if symmetric:
                    _rotate(a.T, p, q, angle)
    return moved


def _constant(a: Any) -> Any:
    """Numbers of at most unit size, without their derivatives."""
    return np.rint(a * 2.0**500) / 2.0**500


def _unit(a: Any) -> Any:
    """The power of two that brings a matrix to about unit size, so that squares stay in range."""
    size = np.max(abs(a), initial=0.0)
    return np.exp2(np.floor(np.log2(size))) if 0 < size < math.inf else np.float64(1)


@outlined
def _basis(a: Any, symmetric: bool) -> Any:
    work, basis = _constant(a), eye(len(a))
    for _ in range(_MAX_SWEEPS):
        if not _sweep(work, basis, symmetric, False):
            break
    return _constant(basis)


@outlined
def _spectrum(a: Any, symmetric: bool) -> Any:
    """The eigenvalues, or the singular values of a matrix that is not tall, in rising order."""
    unit = _unit(a)
    a = a / unit
    basis = _basis(a, symmetric)
    work = basis @ a @ basis.T if symmetric else basis @ a
    for _ in range(_SMOOTH_SWEEPS):
        _sweep(work, allocate((len(a), 0), FLOAT), symmetric, True)
    return unit * sort(np.diagonal(work) if symmetric else norm(work, axis=1))


def _require_numbers(a: Any) -> None:
    if not np.all(np.isfinite(a)):
        raise LinAlgError("the iteration cannot converge: the matrix holds infinity or NaN")


def _eigenvalues_into(a: Any, result: Any) -> None:
    fill(result, _spectrum(a, True))


def _singular_values_into(a: Any, result: Any) -> None:
    fill(result[::-1], _spectrum(_wide(a), False))


def _wide(a: Any) -> Any:
    return a.T if a.shape[0] > a.shape[1] else a


@compile_time
def _reads_lower(triangle: str) -> bool:
    if triangle.upper() not in ("L", "U"):
        raise ValueError("UPLO argument must be 'L' or 'U'")
    return triangle.upper() == "L"


@implements(np.linalg.eigvalsh)
def eigenvalues(a: ArrayLike, UPLO: str = "L") -> Any:
    a = square_matrices(a)
    read = asarray(a if _reads_lower(UPLO) else a.mT, FLOAT)
    symmetric = select(np.tri(a.shape[-1], dtype=bool), read, read.mT)
    _require_numbers(symmetric)
    result = allocate(a.shape[:-1], precision(a))
    over_stacks(2, _eigenvalues_into, symmetric, result)
    return result


@implements(np.linalg.svdvals)
def singular_values(x: ArrayLike, /) -> Any:
    a = matrices(x)
    _require_numbers(a)
    result = allocate((*a.shape[:-2], min(a.shape[-2:])), precision(a))
    over_stacks(2, _singular_values_into, asarray(a, FLOAT), result)
    return result


@implements(np.linalg.svd)
def svd(a: ArrayLike, full_matrices: bool = True, compute_uv: bool = True) -> Any:
    if known(compute_uv):
        refuse("`np.linalg.svd` without `compute_uv=False`")
    return singular_values(a)


@implements(np.linalg.matrix_rank)
def matrix_rank(A: ArrayLike, tol: ArrayLike = None) -> Any:
    a = asarray(A)
    if a.ndim < 2:
        return int(np.any(a))
    values = singular_values(a)
    if tol is None:
        share = max(a.shape[-2:]) * float_limits(values.dtype).eps
        return total(values > largest(values, -1, None, True, 0) * share, -1)
    return total(values > asarray(tol)[..., None], -1)


@outlined
def _pseudo_inverse(a: Any, cutoff: float) -> Any:
    """The pseudo-inverse of a matrix that is not tall, and its rank.

    It is `right @ inv(left.T @ a @ right) @ left.T` for any bases of the row and column spaces.
    Those used here follow `a`, so the derivatives hold wherever the rank stays the same.
    """
    unit = _unit(a)
    a = a / unit
    basis = _basis(a, False)
    rows = _constant(basis @ a)
    values = norm(rows, axis=1)
    kept = np.flatnonzero(values > cutoff * np.max(values, initial=0.0))
    left, sizes = basis[kept], expand(values[kept], 1)
    right = left @ a / sizes
    if len(kept) < len(a):
        left = rows[kept] / sizes @ a.T / sizes
    return right.T @ solve(left @ a @ right.T, left) / unit, len(kept)


def _pseudo_inverse_into(a: Any, result: Any, cutoff: Any) -> int:
    inverse, rank = _pseudo_inverse(_wide(a), float(cutoff))
    fill(result, inverse.T if a.shape[0] > a.shape[1] else inverse)
    return rank


@implements(np.linalg.pinv)
def pseudo_inverse(a: ArrayLike, rcond: ArrayLike = None) -> Any:
    a = matrices(a)
    _require_numbers(a)
    result = allocate(a.mT.shape, precision(a))
    cutoffs = np.broadcast_to(1e-15 if rcond is None else rcond, a.shape[:-2])
    over_stacks(2, _pseudo_inverse_into, asarray(a, FLOAT), result, cutoffs)
    return result


@implements(np.linalg.lstsq)
def least_squares(a: ArrayLike, b: ArrayLike, rcond: ArrayLike = None) -> Any:
    a, b = asarray(a), asarray(b)
    if a.ndim != 2 or b.ndim not in (1, 2) or len(a) != len(b):
        raise LinAlgError(f"lstsq: shapes {a.shape} and {b.shape} are not aligned")
    (m, n), dtype, matrix = a.shape, precision(a, b), asarray(a, FLOAT)
    values = singular_values(matrix)
    cutoff = _EPSILON * max(m, n) if rcond is None else rcond if 0 < rcond < 1 else _EPSILON / 2
    inverse = allocate((n, m), FLOAT)
    rank = _pseudo_inverse_into(matrix, inverse, cutoff)
    x = inverse @ b
    x = x + inverse @ (b - matrix @ x)  # recovers what multiplying by an inverse loses
    residuals = np.atleast_1d(total(np.square(b - matrix @ x), 0))
    residuals = residuals if rank == n < m else residuals[:0]
    return asarray(x, dtype), asarray(residuals, dtype), np.int32(rank), asarray(values, dtype)


@implements(np.polyfit)
def polynomial_fit(x: ArrayLike, y: ArrayLike, deg: Any) -> Any:
    if deg < 0:
        raise ValueError("expected deg >= 0")
    if x.ndim != 1 or y.ndim not in (1, 2) or len(x) != len(y) or len(x) == 0:
        raise TypeError("`polyfit` needs a vector of points, and a value or a row for each")
    x = as_floats(x)
    powers = np.vander(x, as_index(deg) + 1)
    scale = _length(powers, 0, False)
    scaled = least_squares(powers / scale, y, len(x) * float_limits(x.dtype).eps)[0]
    return (scaled.T / scale).T


def _length(x: Any, axis: Any, keepdims: bool) -> Any:
    squares = total(x * x, axis, None, None, keepdims)
    # The choice gives the norm a slope of zero at the origin, as `abs` has.
    return select(squares == 0, 0, np.sqrt(squares))


def _peak(sizes: Any, order: Any, axis: Any, keepdims: bool) -> Any:
    """The largest size for a positive order, which is zero if there is none, else the smallest."""
    if order < 0:
        return smallest(sizes, axis, None, keepdims)
    if size_of(sizes, axis) == 0:
        return total(sizes, axis, None, None, keepdims)
    return largest(sizes, axis, None, keepdims)


@implements(np.linalg.vector_norm)
def vector_norm(x: ArrayLike, /, *, axis: Any = None, keepdims: bool = False, ord: Any = 2) -> Any:
    x = as_floats(x)
    if isinstance(ord, str):
        raise ValueError("Invalid norm order for vectors")
    if ord is None or ord == 2:
        return _length(x, axis, keepdims)
    if abs(ord) == math.inf:
        return _peak(abs(x), ord, axis, keepdims)
    if ord == 0 or ord == 1:
        return total(abs(x) if ord == 1 else asarray(x != 0, x.dtype), axis, None, None, keepdims)
    powers = total(abs(x) ** float(ord), axis, None, None, keepdims)
    return select(powers == 0, 0 if ord > 0 else math.inf, powers ** (1 / float(ord)))


@compile_time
def _matrix_order(order: Any) -> Any:
    if order not in (None, "fro", "f", "nuc", 1, -1, 2, -2, math.inf, -math.inf):
        raise ValueError("Invalid norm order for matrices.")
    return None if order in ("fro", "f") else order


@implements(np.linalg.matrix_norm)
def matrix_norm(x: ArrayLike, /, *, keepdims: bool = False, ord: Any = "fro") -> Any:
    return norm(x, _matrix_order(ord), (-2, -1), keepdims)


@implements(np.linalg.norm)
def norm(x: ArrayLike, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    x = as_floats(x)
    if ord is None and axis is None:
        return _length(x, None, keepdims)
    axes = some_axes(axis, x.ndim)
    if len(axes) == 1:
        return vector_norm(x, axis=axes, keepdims=keepdims, ord=ord)
    if len(axes) != 2:
        raise ValueError("Improper number of dimensions to norm.")
    order = _matrix_order(ord)
    if order is None:
        return _length(x, axes, keepdims)
    stack = x if axis is None else move_axis(x, axis, (-2, -1))
    if isinstance(order, str):
        value = total(singular_values(stack), -1)
    elif abs(order) == 2:
        value = _peak(singular_values(stack), order, -1, False)
    else:
        value = _peak(total(abs(stack), -2 if abs(order) == 1 else -1), order, -1, False)
    return expand_dims(value, axes) if known(keepdims) else value
