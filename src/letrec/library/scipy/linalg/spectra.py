"""SciPy's forms of the decompositions and norms that NumPy has too."""

import math
from typing import Any

import numpy as np
from scipy import linalg

from letrec.host.custom import stop_gradient
from letrec.library.intrinsics import as_index, is_complex, known, one_of, primitive, refuse, select
from letrec.library.numpy.arguments import ArrayLike, implements
from letrec.library.numpy.complex_parts import conj
from letrec.library.numpy.creation import array, asarray
from letrec.library.numpy.dtypes import finfo, promote_types
from letrec.library.numpy.linalg import lapack
from letrec.library.numpy.linalg.factors import cholesky_factor
from letrec.library.numpy.linalg.least_squares import inverse_and_rank
from letrec.library.numpy.linalg.stacks import (
    adjoint,
    doubled,
    hermitian,
    precision,
)
from letrec.library.numpy.linalg.systems import solve_triangle
from letrec.library.registry import compile_time
from letrec.library.scipy.linalg.conventions import checked, laid_out, single, square
from letrec.primitives.array import CONTIGUOUS


@implements(linalg.norm)
def norm(
    a: ArrayLike,
    ord: Any = None,
    axis: Any = None,
    keepdims: bool = False,
    check_finite: bool = True,
) -> Any:
    given, a = asarray(a), checked(a, check_finite)
    if given.dtype.kind not in ("f", "c") or axis is not None or known(keepdims):
        return np.linalg.norm(given, ord, axis, keepdims)
    if a.ndim == 1 and known(ord) in (None, 2):
        # BLAS scales the squares, so that they neither overflow nor vanish.
        peak = stop_gradient(np.max(abs(doubled(a)), initial=0))
        scale = 2.0**-600 if peak > 2.0**400 else 2.0**600 if peak < 2.0**-400 else 1.0
        return float(np.linalg.norm(doubled(a) * scale) / scale)
    found = np.linalg.norm(a, ord)
    by_lapack = a.ndim == 2 and known(ord) in (1, math.inf)
    if by_lapack and primitive(CONTIGUOUS, None, given) != primitive(CONTIGUOUS, None, given.T):
        return float(found)
    return found


@implements(linalg.eigh)
def eigh(
    a: ArrayLike,
    b: ArrayLike = None,
    *,
    lower: bool = True,
    eigvals_only: bool = False,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
    subset_by_index: Any = None,
) -> Any:
    a, lower = single(square(a, check_finite)), known(lower)
    first, last = (0, len(a) - 1) if subset_by_index is None else subset_by_index
    first, count = as_index(first), as_index(last) + 1 - as_index(first)
    if subset_by_index is not None and not 0 <= first < first + count <= len(a):
        raise ValueError("Requested eigenvalue indices are not valid.")
    if b is None:
        dtype, reduced = a.dtype, doubled(a)
    else:
        b = single(square(b, check_finite))
        if b.shape != a.shape:
            raise ValueError(f"wrong b dimensions {b.shape}, should be {a.shape}")
        dtype = precision(a, b)
        factor = cholesky_factor(hermitian(doubled(b, a), lower), False)
        half = solve_triangle(factor, True, hermitian(doubled(a, b), lower))
        reduced = solve_triangle(factor, True, adjoint(half))
    real, chosen = finfo(dtype).dtype, slice(first, first + count)
    triangle: Any = "L" if lower else "U"
    if known(eigvals_only):
        return array(np.linalg.eigvalsh(reduced, triangle)[chosen], real)
    values, vectors = np.linalg.eigh(reduced, triangle)
    vectors = vectors[:, chosen]
    if b is None or count < len(a):  # where SciPy calls another routine than NumPy
        theirs = lapack.some_eigenvectors(reduced, lower, first, count)
        agreement = np.sum((conj(theirs) * stop_gradient(vectors)).real, 0)
        vectors = vectors * select(agreement < 0, -1.0, 1.0)
    if b is not None:
        vectors = solve_triangle(adjoint(factor), False, vectors)
    return laid_out("eigh", (array(values[chosen], real), asarray(vectors, dtype)))


@implements(linalg.eigvalsh)
def eigvalsh(a: ArrayLike, b: ArrayLike = None, **options: Any) -> Any:
    return linalg.eigh(a, b, eigvals_only=True, **options)


@implements(linalg.eig)
def eig(a: ArrayLike, *, overwrite_a: bool = False, check_finite: bool = True) -> Any:
    a = single(square(a, check_finite))
    values, vectors = np.linalg.eig(a)
    values = asarray(values, promote_types(a.dtype, np.complex64))
    is_real = not is_complex(a) and np.all(values.imag == 0)
    return laid_out("eig", (values, array(vectors.real) if is_real else vectors))


@implements(linalg.eigvals)
def eigvals(a: ArrayLike, *, overwrite_a: bool = False, check_finite: bool = True) -> Any:
    a = square(a, check_finite)
    return asarray(np.linalg.eigvals(a), promote_types(a.dtype, np.complex64))


@implements(linalg.svd)
def svd(
    a: ArrayLike,
    full_matrices: bool = True,
    compute_uv: bool = True,
    overwrite_a: bool = False,
    check_finite: bool = True,
) -> Any:
    if not known(compute_uv):
        return svdvals(a, False, check_finite)
    u, s, vh = np.linalg.svd(single(checked(a, check_finite)), full_matrices)
    return laid_out("svd", (u, s, vh))


@implements(linalg.svdvals)
def svdvals(a: ArrayLike, overwrite_a: bool = False, check_finite: bool = True) -> Any:
    return np.linalg.svdvals(checked(a, check_finite))


@implements(linalg.qr)
def qr(
    a: ArrayLike, overwrite_a: bool = False, *, mode: str = "full", check_finite: bool = True
) -> Any:
    a = single(checked(a, check_finite))
    if known(mode) == "raw":
        refuse('`mode="raw"`')
    if one_of("mode", mode, ("full", "economic", "r")) == "r":
        r: Any = np.linalg.qr(a, "r")
        return (np.concatenate((array(r), np.zeros((len(a) - len(r), a.shape[1]), a.dtype))),)
    q, r = np.linalg.qr(a, "complete" if mode == "full" else "reduced")
    return laid_out("qr", (q, r))


@implements(linalg.pinv)
def pinv(
    a: ArrayLike,
    *,
    atol: Any = None,
    rtol: Any = None,
    return_rank: bool = False,
    check_finite: bool = True,
) -> Any:
    a, floor = single(checked(a, check_finite)), 0.0 if atol is None else atol
    share = max(a.shape) * finfo(a.dtype).eps if rtol is None else rtol
    if floor < 0 or share < 0:
        raise ValueError("atol and rtol values must be positive.")
    inverse, rank = inverse_and_rank(doubled(a), share, floor)
    inverse = laid_out("pinv", asarray(inverse, a.dtype))
    return (inverse, np.int64(rank)) if known(return_rank) else inverse


@compile_time
def _keeps_residuals() -> bool:
    """Whether this version of SciPy gives NaN for them below full rank, rather than none."""
    return bool(linalg.lstsq(np.zeros((2, 1)), np.ones(2))[1].size)


@implements(linalg.lstsq)
def lstsq(
    a: ArrayLike,
    b: ArrayLike,
    cond: Any = None,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> Any:
    a, b = single(checked(a, check_finite)), checked(b, check_finite)
    if len(a) != len(b):
        raise ValueError("Shape mismatch: a and b should have the same number of rows.")
    x, sums, rank, s = np.linalg.lstsq(a, b, finfo(precision(a, b)).eps if cond is None else cond)
    x = x if len(a) > a.shape[1] else laid_out("lstsq", x)
    if not _keeps_residuals():
        return x, sums[0] if b.ndim == 1 and len(sums) else sums, int(rank), s
    if len(a) > a.shape[1]:
        sums = sums if len(sums) else np.full(b.size // len(b), np.nan, sums.dtype)
        return x, sums.reshape(b.shape[1:]), np.int64(rank), s
    return x, sums, np.int64(rank), s
