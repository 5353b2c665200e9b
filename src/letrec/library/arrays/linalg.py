"""Triangular and orthogonal factorisations, and what they solve.

These follow LAPACK's unblocked algorithms, with its choices of pivots and signs, and work in double
precision as NumPy does. Each element of a factor is written once, so a derivative saves little.
"""

import math
from typing import Any

import numpy as np
from numpy.linalg import LinAlgError

from letrec.library.arrays.arguments import ArrayLike, implements
from letrec.library.arrays.creation import array, asarray
from letrec.library.arrays.dtypes import FLOAT
from letrec.library.arrays.matrices import eye, upper_triangle
from letrec.library.arrays.products import matmul
from letrec.library.arrays.reductions import total
from letrec.library.arrays.shapes import broadcast_shapes, broadcast_to, over_stacks
from letrec.library.arrays.sorting import result_class
from letrec.library.intrinsics import (
    allocate,
    as_index,
    convert,
    expand,
    fill,
    load,
    narrow,
    pick,
    primitive,
    promoted,
    store,
)
from letrec.library.registry import compile_time, outlined
from letrec.primitives.array import MATMUL


def matrices(a: Any) -> Any:
    a = asarray(a)
    if a.ndim < 2:
        raise LinAlgError("a matrix or a stack of matrices is needed here")
    return a


def square_matrices(a: Any) -> Any:
    a = matrices(a)
    if a.shape[-1] != a.shape[-2]:
        raise LinAlgError("Last 2 dimensions of the array must be square")
    return a


def precision(*arrays: Any) -> Any:
    """The dtype of the results: single only if every operand is."""
    for a in arrays:
        if a.dtype.kind != "f":
            return FLOAT
    return promoted(*arrays)


def _block(a: Any, top: int, bottom: int, left: int, right: int) -> Any:
    return narrow(narrow(a, 0, top, bottom - top), 1, left, right - left)


def _rows(a: Any, top: int, bottom: int) -> Any:
    return narrow(a, 0, top, bottom - top)


@outlined
def _subtract_product(target: Any, a: Any, b: Any, divisor: Any) -> None:
    fill(target, (target - primitive(MATMUL, None, a, b)) / divisor)


def _subtract(target: Any, a: Any, b: Any, divisor: Any = 1.0) -> None:
    """`target = (target - a @ b) / divisor`: the step that all of these algorithms are made of."""
    _subtract_product(target, a, b, np.float64(divisor))


@outlined
def _swap_rows(a: Any, i: int, j: int) -> None:
    for column in range(a.shape[1]):
        first, second = load(a, i, column), load(a, j, column)
        store(a, i, column, second)
        store(a, j, column, first)


@outlined
def _factor(lu: Any, b: Any) -> float:
    """Crout's factorisation in place, with the rows of `b` exchanged alike.

    Gives the sign of the exchanges. The first column without a pivot trades places with the last
    one, so that a singular matrix still gets the derivative of its determinant.
    """
    n, k, sign, traded = len(lu), 0, 1.0, False
    while k < n:
        column = _block(lu, k, n, k, k + 1)
        _subtract(column, _block(lu, k, n, 0, k), _block(lu, 0, k, k, k + 1))
        best = k
        for row in range(k + 1, n):
            best = row if abs(load(lu, row, k)) > abs(load(lu, best, k)) else best
        pivot = load(lu, best, k)
        if pivot == 0 and not traded and k < n - 1:
            # Undo the elimination, which is repeated when this column comes up again.
            _subtract(column, _block(lu, k, n, 0, k), -_block(lu, 0, k, k, k + 1))
            _swap_rows(lu.T, k, n - 1)
            sign, traded = -sign, True
            continue
        if best != k:
            _swap_rows(lu, k, best)
            _swap_rows(b, k, best)
            sign = -sign
        if pivot != 0:
            below = _block(lu, k + 1, n, k, k + 1)
            fill(below, below / pivot)
        right = _block(lu, k, k + 1, k + 1, n)
        _subtract(right, _block(lu, k, k + 1, 0, k), _block(lu, 0, k, k + 1, n))
        k += 1
    return sign


@outlined
def _substitute(lu: Any, x: Any) -> bool:
    """Solve in place, given the factors. Says whether there was a solution."""
    n = len(lu)
    for k in range(n):
        if load(lu, k, k) == 0:
            return False
        _subtract(_rows(x, k, k + 1), _block(lu, k, k + 1, 0, k), _rows(x, 0, k))
    for k in range(n - 1, -1, -1):
        row = _block(lu, k, k + 1, k + 1, n)
        _subtract(_rows(x, k, k + 1), row, _rows(x, k + 1, n), load(lu, k, k))
    return True


def _solve_in_place(lu: Any, x: Any) -> None:
    _factor(lu, x)
    if not _substitute(lu, x):
        raise LinAlgError("Singular matrix")


@implements(np.linalg.solve)
def solve(a: ArrayLike, b: ArrayLike) -> Any:
    a, b = square_matrices(a), asarray(b)
    if b.ndim == 1:
        return pick(solve(a, expand(b, 1)), a.ndim - 1, 0)
    if b.ndim == 0 or b.shape[-2] != a.shape[-1]:
        raise ValueError(f"solve: shapes {a.shape} and {b.shape} are not aligned")
    stacks = broadcast_shapes(a.shape[:-2], b.shape[:-2])
    lu, x = allocate((*stacks, *a.shape[-2:]), FLOAT), allocate((*stacks, *b.shape[-2:]), FLOAT)
    fill(lu, a)
    fill(x, b)
    over_stacks(2, _solve_in_place, lu, x)
    return asarray(x, precision(a, b))


@implements(np.linalg.inv)
def inverse(a: ArrayLike) -> Any:
    a = square_matrices(a)
    return solve(a, eye(a.shape[-1], dtype=a.dtype))


def _pivots_into(lu: Any, sign: Any, pivots: Any) -> None:
    fill(sign, _factor(lu, allocate((len(lu), 0), FLOAT)))
    for k in range(len(lu)):
        store(pivots, k, load(lu, k, k))


def _pivots(a: Any) -> Any:
    """The sign and the pivots whose product is the determinant."""
    sign, pivots = allocate(a.shape[:-2], FLOAT), allocate(a.shape[:-1], FLOAT)
    over_stacks(2, _pivots_into, array(a, FLOAT), sign, pivots)
    return sign, pivots


@implements(np.linalg.det)
def determinant(a: ArrayLike) -> Any:
    a = square_matrices(a)
    sign, pivots = _pivots(a)
    product = np.prod(pivots, -1)
    # By logarithms, as in NumPy, where a partial product has left the range of floats.
    rescued = np.prod(np.sign(pivots), -1) * np.exp(total(np.log(abs(pivots)), -1))
    in_range = np.isfinite(product) & ((product != 0) | (rescued == 0))
    return convert(sign * np.where(in_range, product, rescued), precision(a))


@implements(np.linalg.slogdet)
def log_determinant(a: ArrayLike) -> Any:
    a = square_matrices(a)
    sign, pivots = _pivots(a)
    size = total(np.log(abs(pivots)), -1)
    sign = np.where(size == -math.inf, 0.0, sign * np.prod(np.where(pivots < 0, -1.0, 1.0), -1))
    return result_class(np.linalg.slogdet)(convert(sign, precision(a)), convert(size, precision(a)))


@outlined
def _cholesky(a: Any) -> bool:
    """Replace a lower triangle by its factor. Says whether the matrix was positive definite."""
    n = len(a)
    for k in range(n):
        column = _block(a, k, n, k, k + 1)
        _subtract(column, _block(a, k, n, 0, k), _block(a, k, k + 1, 0, k).T)
        pivot = load(a, k, k)
        if pivot <= 0:
            return False
        fill(column, column / np.sqrt(pivot))
    return True


def _cholesky_in_place(a: Any) -> None:
    if not _cholesky(a):
        raise LinAlgError("Matrix is not positive definite")


@implements(np.linalg.cholesky)
def cholesky(a: ArrayLike, /, *, upper: bool = False) -> Any:
    a = square_matrices(a)
    factor = asarray(np.tril(a.mT if upper else a), FLOAT)
    over_stacks(2, _cholesky_in_place, factor)
    return asarray(factor.mT if upper else factor, precision(a))


@outlined
def _householder(r: Any, q: Any) -> None:
    """Make `r` triangular, and `q` the first columns of the product of the reflections."""
    (m, n), width = r.shape, q.shape[1]
    count = min(m - 1, n)
    vectors, scales = allocate((m, n), FLOAT), allocate((n,), FLOAT)
    for k in range(count):
        head, tail = load(r, k, k), _block(r, k + 1, m, k, k + 1)
        largest = np.max(abs(tail))
        scale = np.maximum(largest, abs(head))  # keeps the squares in range
        if scale != 0:
            length = scale * np.sqrt(total(np.square(_block(r, k, m, k, k + 1) / scale)))
            # LAPACK leaves a finished column as it is. Reflecting it onto itself would divide by
            # zero, so it is reflected like the others and its sign is put back afterwards.
            beta = -np.copysign(length, head)
            vector = _block(vectors, k, m, k, k + 1)
            fill(_rows(vector, 1, m - k), tail / (head - beta))
            store(vectors, k, k, 1.0)
            store(scales, k, (beta - head) / beta * (-1.0 if largest == 0 else 1.0))
            _reflect(_block(r, k, m, k, n), vector, abs(load(scales, k)))
            if largest == 0:
                fill(_rows(r, k, k + 1), -_rows(r, k, k + 1))
    for k in range(count - 1, -1, -1):
        if load(scales, k) < 0:
            fill(_rows(q, k, k + 1), -_rows(q, k, k + 1))
        _reflect(_block(q, k, m, k, width), _block(vectors, k, m, k, k + 1), abs(load(scales, k)))


def _reflect(target: Any, vector: Any, scale: Any) -> None:
    _subtract(target, vector, scale * primitive(MATMUL, None, vector.T, target))


def _householder_in_place(r: Any, q: Any) -> None:
    _householder(r, q)


@compile_time
def _qr_mode(mode: str) -> str:
    if mode not in ("reduced", "complete", "r"):
        raise NotImplementedError(f"`np.linalg.qr` with mode {mode!r} is not supported")
    return mode


@implements(np.linalg.qr)
def qr(a: ArrayLike, mode: str = "reduced") -> Any:
    a, mode = matrices(a), _qr_mode(mode)
    m, n = a.shape[-2:]
    width = m if mode == "complete" else min(m, n)
    r, q = array(a, FLOAT), array(broadcast_to(eye(m, width), (*a.shape[:-2], m, width)))
    over_stacks(2, _householder_in_place, r, q)
    r = asarray(upper_triangle(r[..., :width, :]), precision(a))
    return r if mode == "r" else result_class(np.linalg.qr)(asarray(q, precision(a)), r)


@implements(np.linalg.matrix_power)
def matrix_power(a: ArrayLike, n: Any) -> Any:
    a, exponent = square_matrices(a), as_index(n)
    if exponent == 1:
        return a
    return _power(inverse(a), -exponent) if exponent < 0 else _power(a, exponent)


def _power(base: Any, exponent: int) -> Any:
    result, started = array(broadcast_to(eye(base.shape[-1], dtype=base.dtype), base.shape)), False
    while exponent:
        if exponent & 1:
            result, started = matmul(result, base) if started else base, True
        exponent >>= 1
        if exponent:
            base = matmul(base, base)
    return result
