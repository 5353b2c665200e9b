"""The pseudo-inverse and least squares. They are differentiated at constant rank."""

from functools import partial
from typing import Any

import numpy as np
from numpy.linalg import LinAlgError

from letrec.host.custom import custom_jvp
from letrec.library.intrinsics import as_index, expand, pick
from letrec.library.numpy.arguments import ArrayLike, implements
from letrec.library.numpy.complex_parts import squared_size
from letrec.library.numpy.creation import as_floats, asarray
from letrec.library.numpy.dtypes import finfo
from letrec.library.numpy.linalg import lapack, stacks
from letrec.library.numpy.linalg.norms import length
from letrec.library.numpy.linalg.singular_values import triple, values_of
from letrec.library.numpy.linalg.splitting import split_singular_values, split_svd
from letrec.library.numpy.linalg.stacks import (
    EPSILON,
    adjoint,
    doubled,
    for_each_matrix,
    matrices,
    precision,
    precomputed,
)
from letrec.library.registry import outlined

_NEGLIGIBLE = 2.0**-30
"""A value that is cut off and is less than this share of those kept counts as zero."""


@partial(custom_jvp, nondiff_argnums=(0, 1))
def _inverse(found: Any, rank: int, a: Any) -> Any:
    u, s, vh = found
    return adjoint(vh[:rank]) / s[:rank] @ adjoint(u[:, :rank])


def _leak(found: Any, rank: int, da: Any) -> Any:
    """What the values that are cut off add to the tangent of the matrix without them."""
    u, s, vh = found
    kept, cut = expand(s[:rank], 1), s[rank:]
    above = _chain(adjoint(u[:, :rank]), da, adjoint(vh[rank:]))
    below = _chain(vh[:rank], adjoint(da), u[:, rank:])
    share = cut / (kept * kept - cut * cut)
    leak = _chain(u[:, :rank], share * (cut * above + kept * below), vh[rank:])
    return leak + _chain(u[:, rank:], adjoint(share * (cut * below + kept * above)), vh[:rank])


def _with_tangent(found: Any, rank: int, a: Any, da: Any) -> Any:
    p, sizes = _inverse(found, rank, a), found[1]
    if rank == 0:
        return p, np.zeros_like(p)
    if rank < len(sizes) and sizes[rank] > _NEGLIGIBLE * sizes[rank - 1]:
        da = da + _leak(triple(split_svd(found, 1), a), rank, da)
    # Golub and Pereyra's formula, which holds where singular values coincide too.
    change = -_chain(p, da, p)
    if rank < a.shape[0]:
        leaving = _chain(p, adjoint(p), adjoint(da))
        change = change + leaving - _chain(leaving, a, p)
    if rank < a.shape[1]:
        entering = _chain(adjoint(da), adjoint(p), p)
        change = change + entering - _chain(p, a, entering)
    return p, change


@outlined
def _chain(x: Any, y: Any, z: Any) -> Any:
    """A product of three in the order that makes the smaller square."""
    return x @ y @ z if len(x) <= z.shape[1] else x @ (y @ z)


@_inverse.defjvp
def _inverse_tangent(found: Any, rank: int, primals: Any, tangents: Any) -> Any:
    return _with_tangent(found, rank, *primals, *tangents)


def inverse_and_rank(a: Any, cutoff: Any, floor: Any = 0.0) -> Any:
    found = lapack.svd(a, True, False)
    rank = int(np.sum(found[1] > floor + cutoff * np.max(found[1], initial=0)))
    return _inverse(found, rank, a), rank


@implements(np.linalg.pinv)
def pinv(
    a: ArrayLike, rcond: ArrayLike = None, hermitian: bool = False, *, rtol: ArrayLike = ...
) -> Any:
    a = stacks.hermitian(stacks.square_matrices(a)) if hermitian else matrices(a)
    if rcond is None:
        automatic = max(a.shape[-2:]) * finfo(precision(a)).eps
        rcond = 1e-15 if rtol is ... else automatic if rtol is None else rtol
    elif rtol is not ...:
        raise ValueError("`rtol` and `rcond` can't be both set.")
    results, cutoffs = ((a.mT.shape[-2:], precision(a)),), np.broadcast_to(rcond, a.shape[:-2])
    return for_each_matrix(inverse_and_rank, results, doubled(a), cutoffs)[0]


@precomputed
def _solution(found: Any, rank: int, primals: Any, tangents: Any) -> Any:
    (a, b), (da, db) = primals, tangents
    p, dp = _with_tangent(lapack.svd(a, True, False), rank, a, da)
    return _solution(found, rank, a, b), dp @ b + p @ db


@implements(np.linalg.lstsq)
def lstsq(a: ArrayLike, b: ArrayLike, rcond: ArrayLike = None) -> Any:
    a, b = asarray(a), asarray(b)
    if a.ndim != 2 or b.ndim not in (1, 2) or len(a) != len(b):
        raise LinAlgError(f"lstsq: shapes {a.shape} and {b.shape} are not aligned")
    (m, n), dtype = a.shape, precision(a, b)
    matrix, targets = doubled(a, b), doubled(b if b.ndim == 2 else expand(b, 1), a)
    cutoff = np.float64(EPSILON * max(m, n) if rcond is None else rcond)
    found, rank, s = lapack.least_squares(matrix, targets, cutoff)
    x, real = _solution(found, int(rank), matrix, targets), finfo(dtype).dtype
    residuals = np.sum(squared_size(targets - matrix @ x), 0) if rank == n < m else np.zeros(0)
    x = asarray(x if b.ndim == 2 else pick(x, 1, 0), dtype)
    s = values_of(split_singular_values(s, 2), matrix)
    return x, asarray(residuals, real), rank, asarray(s, real)


@implements(np.polyfit)
def polyfit(x: ArrayLike, y: ArrayLike, deg: Any) -> Any:
    if deg < 0:
        raise ValueError("expected deg >= 0")
    if x.ndim != 1 or y.ndim not in (1, 2) or len(x) != len(y) or len(x) == 0:
        raise TypeError("`polyfit` needs a vector of points, and a value or a row for each")
    x = as_floats(x)
    powers = np.vander(x, as_index(deg) + 1)
    scale = length(powers, 0, False)
    scaled = lstsq(powers / scale, y, len(x) * finfo(x.dtype).eps)[0]
    return (scaled.T / scale).T
