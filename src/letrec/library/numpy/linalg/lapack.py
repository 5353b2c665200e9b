"""The routines that NumPy calls, on one matrix of `float64` or `complex128`, without derivatives.

LAPACK counts in columns and overwrites what it is given, so it gets copies. The matrices that come
back are transposed views.
"""

from functools import cache
from typing import Any

import numpy as np
from numpy.linalg import LinAlgError

from letrec.host.custom import stop_gradient
from letrec.host.routines import Foreign
from letrec.library.intrinsics import (
    allocate,
    fill,
    in_order,
    is_complex,
    load,
    primitive,
    stored_as,
)
from letrec.library.numpy.dtypes import COMPLEX, FLOAT
from letrec.library.numpy.matrices import eye
from letrec.library.python.sequences import each
from letrec.library.registry import compile_time, outlined
from letrec.primitives.foreign import FOREIGN

_INT = np.dtype(np.int32)
_COMPLEX_NAMES = {"syevd": "heevd", "syevr": "heevr", "orgqr": "ungqr"}
_LEVELS = 32
"""More than divide and conquer can need, which sizes some workspaces."""


@cache
def _interned(name: str) -> Foreign:
    in_blas = name[1:] in ("trsm", "trsv")
    status = None if in_blas or name[1:] == "laswp" else _INT
    return Foreign("cython_blas" if in_blas else "cython_lapack", name, status)


@compile_time
def _routine(name: str, dtype: Any) -> Foreign:
    return _interned(f"d{name}" if dtype == FLOAT else f"z{_COMPLEX_NAMES.get(name, name)}")


@compile_time
def _letter(text: str) -> Any:
    return np.uint8(ord(text))


def _either(test: bool, then: str, otherwise: str) -> Any:
    return _letter(then) if test else _letter(otherwise)


def _operand(value: Any) -> Any:
    if isinstance(value, str):
        return _letter(value)
    return stored_as(value, _INT) if isinstance(value, int) else value


def _call(name: str, dtype: Any, *args: Any) -> Any:
    """Gives `info`."""
    return primitive(FOREIGN, _routine(name, dtype), *each(_operand, args))


def _call_with_workspace(name: str, dtype: Any, args: Any, *after: Any) -> Any:
    """Asks the routine how much room it wants, and then calls it with that."""
    wanted = allocate((1,), dtype)
    _call(name, dtype, *args, wanted, -1, *after)
    size = max(int(load(wanted, 0).real), 1)
    return _call(name, dtype, *args, allocate((size,), dtype), size, *after)


def _if_complex(a: Any, size: int) -> Any:
    """The real workspace that only the complex routines take."""
    return (allocate((size,), FLOAT),) if is_complex(a) else ()


def _room(rows: int, columns: int, dtype: Any) -> Any:
    return allocate((columns, rows), dtype).T


def by_columns(a: Any) -> Any:
    """A copy in LAPACK's order."""
    return in_order(stop_gradient(a.T)).T


def _matrix(a: Any) -> Any:
    """The two arguments that stand for a matrix: its elements, and the spacing of its columns."""
    return a, max(len(a), 1)


def require_finite(a: Any, complaint: str) -> None:
    """Some of LAPACK's iterations never end on infinity."""
    if not np.all(np.isfinite(a)):
        raise LinAlgError(complaint)


@outlined
def lu(a: Any) -> Any:
    """The packed factors with their exchanges of rows, and whether no pivot is zero."""
    packed, exchanges = by_columns(a), allocate((min(a.shape),), _INT)
    info = _call("getrf", a.dtype, *a.shape, *_matrix(packed), exchanges)
    return (packed, exchanges), info == 0


@outlined
def solve_by_lu(factors: Any, b: Any, adjoint: bool) -> Any:
    (packed, exchanges), x = factors, by_columns(b)
    if x.shape[1] == 1 and len(x) > 16 and not adjoint:  # `getrs` would first copy the factors
        _call("laswp", b.dtype, 1, *_matrix(x), 1, len(x), exchanges, 1)
        _call("trsv", b.dtype, "L", "N", "U", len(x), *_matrix(packed), x, 1)
        _call("trsv", b.dtype, "U", "N", "N", len(x), *_matrix(packed), x, 1)
        return x
    mode = _either(adjoint, "C", "N")
    _call("getrs", b.dtype, mode, *b.shape, *_matrix(packed), exchanges, *_matrix(x))
    return x


@outlined
def solve_by_triangle(a: Any, lower: bool, b: Any, adjoint: bool) -> Any:
    """`a` must come from `by_columns`."""
    modes = "L", _either(lower, "L", "U"), _either(adjoint, "C", "N"), "N"
    x, one = by_columns(b), np.ones(1, b.dtype)
    _call("trsm", b.dtype, *modes, *b.shape, one, *_matrix(a), *_matrix(x))
    return x


@outlined
def cholesky(a: Any) -> Any:
    """Only the lower triangle is read, and only that of the result means anything."""
    factor = by_columns(a)
    if _call("potrf", a.dtype, "L", len(a), *_matrix(factor)) != 0:
        raise LinAlgError("Matrix is not positive definite")
    return factor


@outlined
def householder(a: Any) -> Any:
    """R with the reflections packed below it, and their scales."""
    packed, scales = by_columns(a), allocate((min(a.shape),), a.dtype)
    if a.size > 0:
        _call_with_workspace("geqrf", a.dtype, (*a.shape, *_matrix(packed), scales))
    return packed, scales


@outlined
def reflections(packed: Any, scales: Any, width: int) -> Any:
    """The first columns of Q."""
    q, count = _room(len(packed), width, packed.dtype), len(scales)
    fill(q.T[:count], packed.T[:count])
    _call_with_workspace("orgqr", q.dtype, (*q.shape, count, *_matrix(q), scales))
    return q


@outlined
def eigh(a: Any, lower: bool, with_vectors: bool) -> Any:
    n, vectors = len(a), by_columns(a)
    values, integers = allocate((n,), FLOAT), allocate((3 + 5 * n,), _INT)
    reals = 1 + 5 * n + (2 * n * n if with_vectors else 0)
    rest = (*_if_complex(a, reals), reals) if is_complex(a) else ()
    modes = _either(with_vectors, "V", "N"), _either(lower, "L", "U")
    args = *modes, n, *_matrix(vectors), values
    if _call_with_workspace("syevd", a.dtype, args, *rest, integers, len(integers)) != 0:
        raise LinAlgError("Eigenvalues did not converge")
    return values, vectors


@outlined
def some_eigenvectors(a: Any, lower: bool, first: int, count: int) -> Any:
    """By relatively robust representations, which give other signs than `eigh` does."""
    n, vectors = len(a), _room(len(a), count, a.dtype)
    modes = "V", _either(count == n, "A", "I"), _either(lower, "L", "U")
    chosen = np.float64(0), np.float64(1), first + 1, first + count, np.float64(0)
    found = allocate((1,), _INT), allocate((n,), FLOAT), *_matrix(vectors), allocate((2 * n,), _INT)
    rest = (*_if_complex(a, 24 * n), 24 * n) if is_complex(a) else ()
    args = *modes, n, *_matrix(by_columns(a)), *chosen, *found
    if n and _call_with_workspace("syevr", a.dtype, args, *rest, allocate((10 * n,), _INT), 10 * n):
        raise LinAlgError("Eigenvalues did not converge")
    return vectors


@outlined
def schur(a: Any) -> Any:
    """The form and the basis. For a real matrix, a complex pair is a block on the diagonal."""
    n, form, basis = len(a), by_columns(a), _room(len(a), len(a), a.dtype)
    if not np.all(np.isfinite(form)):
        return form * np.nan, basis
    unused, first = allocate((n + 1,), _INT), allocate((n,), a.dtype)
    values = (first,) if is_complex(a) else (first, allocate((n,), FLOAT))
    args = "V", "N", unused, n, *_matrix(form), unused, *values, *_matrix(basis)
    if _call_with_workspace("gees", a.dtype, args, *_if_complex(a, n), unused) != 0:
        raise LinAlgError("Schur form not found")
    return form, basis


@outlined
def solve_by_forms(a: Any, b: Any, c: Any, adjoint: bool) -> Any:
    """`x` in `a @ x + x @ b == c`, for forms from `schur`, and whether it is the only one."""
    x, scale, mode = by_columns(c), np.ones(1), _either(adjoint, "C", "N")
    info = _call(
        "trsyl", c.dtype, mode, mode, 1, *c.shape, *_matrix(a), *_matrix(b), *_matrix(x), scale
    )
    return x / load(scale, 0), info == 0


@outlined
def band_lu(band: Any, below: int, above: int) -> Any:
    """The factors with their exchanges of rows, and whether no pivot is zero."""
    n, band = band.shape[1], stop_gradient(band)
    exchanges = allocate((n,), _INT)
    if below == 1 and above == 1 and n > 2:
        packed = allocate((4, n), band.dtype)
        fill(packed[:3], band)
        info = _call("gttrf", band.dtype, n, *_diagonals(packed), exchanges)
    else:
        packed = _room(2 * below + above + 1, n, band.dtype)
        fill(packed[below:], band)
        info = _call("gbtrf", band.dtype, n, n, below, above, *_matrix(packed), exchanges)
    return (packed, exchanges), info == 0


def _diagonals(packed: Any) -> Any:
    return packed[2], packed[1], packed[0, 1:], packed[3]


@outlined
def solve_by_band(factors: Any, below: int, above: int, b: Any, adjoint: bool) -> Any:
    (packed, exchanges), x, (n, count) = factors, by_columns(b), b.shape
    mode = _either(adjoint, "C", "N")
    if below == 1 and above == 1 and n > 2:
        _call("gttrs", b.dtype, mode, n, count, *_diagonals(packed), exchanges, *_matrix(x))
    else:
        _call(
            "gbtrs", b.dtype, mode, n, below, above, count, *_matrix(packed), exchanges, *_matrix(x)
        )
    return x


@outlined
def band_cholesky(band: Any) -> Any:
    """Of the diagonals on and below the main one."""
    factor = by_columns(band)
    if _call("pbtrf", band.dtype, "L", band.shape[1], len(band) - 1, *_matrix(factor)) != 0:
        raise LinAlgError("Matrix is not positive definite")
    return factor


@outlined
def solve_by_band_cholesky(factor: Any, b: Any) -> Any:
    x = by_columns(b)
    _call("pbtrs", b.dtype, "L", len(b), len(factor) - 1, b.shape[1], *_matrix(factor), *_matrix(x))
    return x


@outlined
def eig(a: Any, with_vectors: bool) -> Any:
    """The values and the right vectors, as complex numbers."""
    require_finite(a, "Array must not contain infs or NaNs")
    n, vectors = len(a), _room(len(a), len(a) if with_vectors else 1, a.dtype)
    first, second = allocate((n,), a.dtype), allocate((n,), a.dtype)
    values = (first,) if is_complex(a) else (first, second)
    modes = "N", _either(with_vectors, "V", "N")
    args = *modes, n, *_matrix(by_columns(a)), *values, *_matrix(vectors), *_matrix(vectors)
    if _call_with_workspace("geev", a.dtype, args, *_if_complex(a, 2 * n)) != 0:
        raise LinAlgError("Eigenvalues did not converge")
    if is_complex(a):
        return first, vectors
    # A conjugate pair of vectors comes as the real and the imaginary part of the first.
    paired = vectors.astype(COMPLEX)
    for j in range(n if with_vectors else 0):
        if load(second, j) > 0:
            fill(paired.imag[:, j], vectors[:, j + 1])
        elif load(second, j) < 0:
            fill(paired.real[:, j], vectors[:, j - 1])
            fill(paired.imag[:, j], -vectors[:, j])
    return first + 1j * second, paired


@outlined
def svd(a: Any, with_vectors: bool, full: bool) -> Any:
    require_finite(a, "SVD did not converge")
    (m, n), k = a.shape, min(a.shape)
    kept = k if with_vectors else 0
    width, height = (m, n) if full else (kept, kept)
    if k == 0:
        return eye(m, width, 0, a.dtype), allocate((0,), FLOAT), eye(height, n, 0, a.dtype)
    u, s, vh = _room(m, width, a.dtype), allocate((k,), FLOAT), _room(height, n, a.dtype)
    job = _either(full, "A", "S") if with_vectors else _letter("N")
    args = job, m, n, *_matrix(by_columns(a)), s, *_matrix(u), *_matrix(vh)
    reals = _if_complex(a, 7 * k + kept * (5 * k + 2 * max(m, n)))
    if _call_with_workspace("gesdd", a.dtype, args, *reals, allocate((8 * k,), _INT)) != 0:
        raise LinAlgError("SVD did not converge")
    return u, s, vh


@outlined
def least_squares(a: Any, b: Any, cutoff: Any) -> Any:
    """The shortest of the best solutions, the rank, and the singular values."""
    require_finite(a, "SVD did not converge in Linear Least Squares")
    (m, n), k, count = a.shape, min(a.shape), max(b.shape[1], 1)
    x, s, rank = _room(max(m, n), count, a.dtype), allocate((k,), FLOAT), allocate((1,), _INT)
    if k > 0:
        fill(x[:m, : b.shape[1]].T, stop_gradient(b).T)
        args = m, n, count, *_matrix(by_columns(a)), *_matrix(x), s, stop_gradient(cutoff), rank
        reals = _if_complex(a, (60 + 8 * _LEVELS) * k + (77 + n) * count + n + 26**2)
        integers = allocate(((11 + 3 * _LEVELS) * k,), _INT)
        if _call_with_workspace("gelsd", a.dtype, args, *reals, integers) != 0:
            raise LinAlgError("SVD did not converge in Linear Least Squares")
    return x[:n, : b.shape[1]], load(rank, 0), s
