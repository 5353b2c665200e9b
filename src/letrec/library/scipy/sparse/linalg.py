"""Sparse systems. The derivatives solve again, with the same factors or by the same iteration."""

import warnings
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse import linalg

from letrec.host.custom import stop_gradient
from letrec.library.intrinsics import frozen_call, is_complex, one_of, refuse, varies
from letrec.library.registry import imitates, implements, outlined
from letrec.library.scipy.implicit import FAILED, following, grafted, solved
from letrec.library.scipy.problems import given, number, real, vector
from letrec.library.scipy.sparse.construction import entries_of
from letrec.library.scipy.sparse.factors import factored
from letrec.library.scipy.sparse.storage import compressed, product

_WHAT = "the solution of the sparse system"


def _square(a: Any) -> Any:
    entries, shape = entries_of(a)
    if shape[0] != shape[1]:
        raise ValueError(f"matrix must be square (has shape {shape})")
    return entries, shape[0]


def _inverse(factors: Any, flipped: Any, b: Any) -> Any:
    return solved(factors, flipped, b.T.ravel()).reshape(b.shape[::-1]).T


def _residual(entries: Any, flipped: Any, b: Any, x: Any) -> Any:
    rows, columns, values = entries
    values = np.conj(values) if is_complex(values) and flipped else values
    return product((rows, columns, None), flipped, len(b), values, x) - b


def _solution(factors: Any, entries: Any, flipped: Any, b: Any) -> Any:
    x = _inverse(factors, flipped, b)
    if varies(entries[2]):
        residual = partial(_residual, entries, flipped, b)
        return following(stop_gradient(x), residual, partial(_inverse, factors, flipped))
    return x


@imitates(linalg.SuperLU)
class Factors:
    def __init__(self, entries: Any, n: int, dtype: Any) -> None:
        rows, columns, values = entries
        doubles = values.astype(np.result_type(dtype, np.float64))
        self._entries = rows.copy(), columns.copy(), doubles
        self.shape, self._model = (n, n), np.zeros(0, dtype)
        self._factors, self._is_regular = frozen_call(factored, n, *self._entries, True)

    def solve(self, rhs: Any, trans: str = "N") -> Any:
        b = np.asarray(rhs)
        if not 0 < b.ndim <= 2 or len(b) != self.shape[0]:
            raise ValueError(f"the right side, of shape {b.shape}, is of incompatible size")
        if is_complex(b) and not is_complex(self._model):
            raise TypeError("cannot solve for a complex right side with real factors")
        b = b.astype(self._entries[2].dtype)
        flipped = one_of("trans", trans, ("N", "T", "H")) != "N"
        conjugates = trans == "T" and is_complex(b)
        x = _solution(self._factors, self._entries, flipped, np.conj(b) if conjugates else b)
        return np.asarray(np.conj(x) if conjugates else x, self._model.dtype)


@implements(linalg.splu)
def splu(A: Any) -> Any:
    entries, n = _square(A)
    factors = Factors(entries, n, np.result_type(entries[2], np.float32))
    if not factors._is_regular:
        raise RuntimeError("Factor is exactly singular")
    return factors


@implements(linalg.factorized)
def factorized(A: Any) -> Any:
    return splu(A).solve


@implements(linalg.spsolve)
def spsolve(A: Any, b: Any) -> Any:
    if sparse.issparse(b):
        refuse("a sparse right side, which `toarray` makes dense,")
    (entries, n), b = _square(A), np.asarray(b)
    factors = Factors(entries, n, np.result_type(entries[2], b, np.float32))
    x = factors.solve(b)
    if not factors._is_regular:
        warnings.warn("Matrix is exactly singular", linalg.MatrixRankWarning, 1)
        x = grafted(np.full(x.shape, np.nan, x.dtype), _WHAT, "its matrix is singular", x)
    return x[:, 0] if x.ndim == 2 and x.shape[1] == 1 else x


def _constant(entries: Any, n: int) -> Any:
    data, indices, indptr = compressed(
        entries[0], entries[1], stop_gradient(vector(entries[2])), n, n
    )
    return stop_gradient(data), indices, indptr


def _apply(matrix: Any, flipped: Any, x: Any) -> Any:
    if matrix is None:
        return x
    data, indices, indptr = matrix
    return product((indptr, indices), flipped, len(x), data, x)


@outlined
def _conjugate_gradients(problem: Any, flipped: Any, b: Any, x: Any, goal: Any) -> Any:
    """The solution, and zero or else the iterations that have not sufficed."""
    r, p, earlier = b - _apply(problem.matrix, False, x), np.zeros(len(b)), np.float64(1)
    for _ in range(problem.maxiter):
        if np.sqrt(r @ r) <= goal:
            return x, 0
        z = _apply(problem.preconditioner, False, r)
        rho = r @ z
        p[:] = z + rho / earlier * p
        q, earlier = _apply(problem.matrix, False, p), rho
        step = rho / (p @ q)
        x += step * p
        r -= step * q
    return x, problem.maxiter


@outlined
def _least_residuals(problem: Any, flipped: Any, b: Any, x: Any, goal: Any) -> Any:
    """GMRES with restarts. It preconditions on the right, so that it watches the true residual."""
    size = problem.restart
    basis = np.zeros((size + 1, len(b)))
    triangle = np.zeros((size, size + 1))
    turns = np.zeros((size, 2))
    for cycle in range(problem.maxiter + 1):
        r, target, count = b - _apply(problem.matrix, flipped, x), np.zeros(size + 1), 0
        target[0] = np.sqrt(r @ r)
        if not target[0] > goal or cycle == problem.maxiter:
            return x, 0 if target[0] <= goal else problem.maxiter
        basis[0] = r / target[0]
        while count < size and abs(target[count]) > goal:
            w = _apply(
                problem.matrix, flipped, _apply(problem.preconditioner, flipped, basis[count])
            )
            h = triangle[count]
            for i in range(count + 1):
                h[i] = basis[i] @ w
                w -= h[i] * basis[i]
            rest = np.sqrt(w @ w)
            basis[count + 1] = w / (rest or 1.0)
            for i in range(count):
                cos, sin = turns[i, 0], turns[i, 1]
                h[i], h[i + 1] = cos * h[i] + sin * h[i + 1], cos * h[i + 1] - sin * h[i]
            length = np.hypot(h[count], rest)
            turns[count, 0], turns[count, 1], h[count] = h[count] / length, rest / length, length
            target[count + 1] = -turns[count, 1] * target[count]
            target[count] *= turns[count, 0]
            count += 1
        for i in range(count - 1, -1, -1):
            target[i] /= triangle[i, i]
            target[:i] -= target[i] * triangle[i, :i]
        x += _apply(problem.preconditioner, flipped, target[:count] @ basis[:count])
    return x, problem.maxiter


class _Iteration(NamedTuple):
    method: Any
    matrix: Any
    preconditioner: Any
    rtol: Any
    maxiter: int
    restart: int

    def solve(self, b: Any, flipped: Any) -> Any:
        x, info = self.method(self, flipped, b, np.zeros(len(b)), self.rtol * np.sqrt(b @ b))
        if info:
            raise RuntimeError(f"cannot differentiate {_WHAT}: the derivative's own solve failed")
        return x


def _iterate(
    method: Any, A: Any, b: Any, x0: Any, tolerances: Any, maxiter: Any, M: Any, restart: Any
) -> Any:
    (entries, n), b, (rtol, atol) = _square(A), vector(b), tolerances
    start = np.zeros(n) if x0 is None else stop_gradient(vector(x0))
    if len(b) != n or len(start) != n or (M is not None and M.shape != (n, n)) or atol < 0:
        raise ValueError("the shapes of A, b, x0 and M are incompatible, or atol is negative")
    size, other = stop_gradient(np.sqrt(b @ b)), None if M is None else _constant(*_square(M))
    goal = max(number(atol), rtol * size)
    limits = int(given(maxiter, 10 * n)), min(int(restart), n)
    share = stop_gradient(number(rtol if rtol > 0 else min(goal / size, 1e-5)))
    problem = _Iteration(method, _constant(entries, n), other, share, *limits)
    x, info = frozen_call(method, problem, False, b, start * (size > 0), goal)
    if not varies(entries[2], b):
        return x, info
    inverse = partial(_inverse, problem, False)
    carrier = following(
        x, partial(_residual, (entries[0], entries[1], real(entries[2])), False, b), inverse
    )
    return grafted(x, _WHAT, FAILED if info else "", carrier), info


@implements(linalg.cg)
def cg(
    A: Any,
    b: Any,
    x0: Any = None,
    *,
    rtol: Any = 1e-5,
    atol: Any = 0.0,
    maxiter: Any = None,
    M: Any = None,
) -> Any:
    return _iterate(_conjugate_gradients, A, b, x0, (rtol, atol), maxiter, M, 0)


@implements(linalg.gmres)
def gmres(
    A: Any,
    b: Any,
    x0: Any = None,
    *,
    rtol: Any = 1e-5,
    atol: Any = 0.0,
    restart: Any = None,
    maxiter: Any = None,
    M: Any = None,
) -> Any:
    return _iterate(_least_residuals, A, b, x0, (rtol, atol), maxiter, M, given(restart, 20))
