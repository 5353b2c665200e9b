"""The singular value decomposition, the rank and the condition number."""

import math
from typing import Any

import numpy as np
from numpy.linalg import LinAlgError

from letrec.host.custom import stop_gradient
from letrec.library.intrinsics import is_complex, known, select
from letrec.library.numpy.arguments import ArrayLike, implements
from letrec.library.numpy.complex_parts import conj
from letrec.library.numpy.creation import array, asarray, result_class
from letrec.library.numpy.dtypes import finfo
from letrec.library.numpy.linalg import lapack, stacks
from letrec.library.numpy.linalg.norms import norm
from letrec.library.numpy.linalg.splitting import (
    divisors,
    inverse_gaps,
    split_singular_values,
    split_svd,
)
from letrec.library.numpy.linalg.stacks import (
    adjoint,
    depths,
    diagonal_of,
    doubled,
    for_each_matrix,
    identity_like,
    matrices,
    precision,
    precomputed,
    real_precision,
    square_matrices,
)
from letrec.library.numpy.linalg.systems import solve_each, solve_unchecked
from letrec.library.registry import outlined


@outlined
def _turn(basis: Any, other: Any, s: Any, da: Any, inside: Any, phases: Any) -> Any:
    """The tangent of the left vectors. Those beyond the thin ones do not turn among themselves."""
    k = len(s)
    thin, scaled = basis[:, :k], inside * s
    sums = select(depths(inside) == 0, 1, s + s[:, None])
    turn = thin @ ((scaled + adjoint(scaled)) * (inverse_gaps(s) / sums))
    if is_complex(basis):
        turn = turn + 1j * thin * phases
    if len(basis) == k:
        return turn
    outward = da @ other[:, :k]
    further = -thin @ adjoint(adjoint(basis[:, k:]) @ outward / s)
    return np.concatenate([turn + (outward - thin @ inside) / s, further], 1)


def _tangents(u: Any, s: Any, vh: Any, da: Any) -> Any:
    v, k = adjoint(vh), len(s)
    # A value of zero ties with the further vectors, or leaves a phase open.
    s = divisors(s[::-1], 0.0 if is_complex(u) or len(u) != len(v) else -math.inf)[::-1]
    inside = adjoint(u[:, :k]) @ da @ v[:, :k]
    changes = diagonal_of(inside)
    phases = changes.imag / (2 * s) if is_complex(u) else 0.0
    du = _turn(u, v, s, da, inside, phases)
    dv = _turn(v, u, s, adjoint(da), adjoint(inside), -phases)
    return du, array(changes.real), array(adjoint(dv))


@precomputed
def triple(found: Any, primals: Any, tangents: Any) -> Any:
    u, s, vh = triple(found, *primals)
    return (u, s, vh), _tangents(u, s, vh, *tangents)


@precomputed
def values_of(found: Any, primals: Any, tangents: Any) -> Any:
    (a,), (da,) = primals, tangents
    u, _, vh = lapack.svd(a, True, False)
    u, _, vh = triple((u, found, vh), a)
    return values_of(found, a), np.sum((conj(u) * (da @ adjoint(vh))).real, 0)


@implements(np.linalg.svdvals)
def svdvals(x: ArrayLike, /) -> Any:
    def decompose(a: Any) -> Any:
        return (values_of(split_singular_values(lapack.svd(a, False, False)[1], 2), a),)

    a = matrices(x)
    return for_each_matrix(decompose, (((min(a.shape[-2:]),), real_precision(a)),), doubled(a))[0]


@implements(np.linalg.svd)
def svd(a: ArrayLike, full_matrices: bool = True, compute_uv: bool = True) -> Any:
    if not known(compute_uv):
        return svdvals(a)
    a, full = matrices(a), bool(full_matrices)
    m, n = a.shape[-2:]
    k = min(m, n)
    u, vh = ((m, m if full else k), precision(a)), ((n if full else k, n), precision(a))
    results = u, ((k,), real_precision(a)), vh

    def decompose(a: Any) -> Any:
        return triple(split_svd(lapack.svd(a, True, full), 1), a)

    return result_class(np.linalg.svd)(*for_each_matrix(decompose, results, doubled(a)))


@implements(np.linalg.matrix_rank)
def matrix_rank(
    A: ArrayLike, tol: ArrayLike = None, hermitian: bool = False, *, rtol: ArrayLike = None
) -> Any:
    if tol is not None and rtol is not None:
        raise ValueError("`tol` and `rtol` can't be both set.")
    a = stop_gradient(asarray(A))
    if a.ndim < 2:
        return int(np.any(a))
    s = svdvals(stacks.hermitian(stacks.square_matrices(a)) if hermitian else a)
    if tol is None:
        share = max(a.shape[-2:]) * finfo(s.dtype).eps if rtol is None else rtol
        tol = np.max(s, -1, initial=0) * share
    return np.sum(s > asarray(tol)[..., None], -1)


@implements(np.linalg.cond)
def cond(x: ArrayLike, p: Any = None) -> Any:
    a = matrices(x)
    if a.shape[-1] == 0 or a.shape[-2] == 0:
        raise LinAlgError("cond is not defined on empty arrays")
    if known(p) in (None, 2, -2):
        s = svdvals(a)
        ratio = s[..., -1] / s[..., 0] if p == -2 else s[..., 0] / s[..., -1]
    else:
        inverse = solve_each(solve_unchecked, square_matrices(a), identity_like(a))
        ratio = norm(a, p, (-2, -1)) * norm(inverse, p, (-2, -1))
    return select(np.isnan(ratio) & ~np.any(np.isnan(a), (-2, -1)), math.inf, ratio)
