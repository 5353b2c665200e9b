"""The Cholesky and QR factorisations."""

from functools import partial
from typing import Any

import numpy as np

from letrec.host.custom import custom_jvp, custom_vjp
from letrec.library.intrinsics import in_order_of_operands, is_complex, select
from letrec.library.numpy.arguments import ArrayLike, implements
from letrec.library.numpy.creation import array, result_class
from letrec.library.numpy.linalg import lapack
from letrec.library.numpy.linalg.operators import if_it_counts
from letrec.library.numpy.linalg.stacks import (
    adjoint,
    depths,
    doubled,
    for_each_matrix,
    hermitian,
    identity_like,
    lower_part,
    matrices,
    precision,
    square_matrices,
    upper_part,
)
from letrec.library.numpy.linalg.systems import solve_triangle, solve_unchecked
from letrec.library.registry import compile_time, total


@total
def _factor(found: Any, a: Any) -> Any:
    return lower_part(found)


# The transpose of the tangent would solve twice as many systems as the backward rule does.
_reversible = custom_vjp(_factor, nondiff_argnums=(0,))
_cholesky = custom_jvp(_reversible, nondiff_argnums=(0,))


def _lower_half(a: Any) -> Any:
    return select(depths(a) == 0, a / 2, lower_part(a))


def _between_inverses(triangle: Any, lower: bool, a: Any) -> Any:
    """`inv(triangle) @ adjoint(a) @ adjoint(inv(triangle))`."""
    return solve_triangle(triangle, lower, adjoint(solve_triangle(triangle, lower, a)))


def _cholesky_tangent(found: Any, primals: Any, tangents: Any) -> Any:
    (a,), (da,) = primals, tangents
    factor = _cholesky(found, a)
    return factor, factor @ _lower_half(_between_inverses(factor, True, hermitian(da)))


def _cholesky_forward(found: Any, a: Any) -> Any:
    factor = _cholesky(found, a)
    return factor, factor


def _cholesky_backward(found: Any, factor: Any, cotangent: Any) -> Any:
    inside = _lower_half(adjoint(factor) @ lower_part(cotangent))
    share = _between_inverses(adjoint(factor), False, inside)
    return (if_it_counts(_lower_half(share + adjoint(share)), np.any(cotangent != 0)),)


_cholesky.defjvp(_cholesky_tangent)
_reversible.defvjp(_cholesky_forward, _cholesky_backward)


def cholesky_factor(a: Any, upper: bool) -> Any:
    read = adjoint(a) if upper else a
    factor = _cholesky(lapack.cholesky(read), read)
    return array(adjoint(factor)) if upper else factor


@implements(np.linalg.cholesky)
def cholesky(a: ArrayLike, /, *, upper: bool = False) -> Any:
    a = square_matrices(a)
    results = ((a.shape[-2:], precision(a)),)
    return for_each_matrix(lambda a: (cholesky_factor(a, bool(upper)),), results, doubled(a))[0]


def _turn(q: Any, r: Any, da: Any) -> Any:
    """The tangents of the reduced factors. The first columns of the matrix decide `q`."""
    k = len(r)
    scaled = adjoint(solve_triangle(adjoint(r[:, :k]), True, adjoint(da[:, :k])))
    inside = adjoint(q) @ scaled
    below = select(depths(inside) > 0, inside, 0)
    spin = below - adjoint(below)
    if is_complex(q):  # the diagonal of `r` stays real
        spin = spin + 1j * select(depths(inside) == 0, inside.imag, 0)
    return scaled - q @ (inside - spin), upper_part(adjoint(q) @ da - spin @ r)


@partial(custom_jvp, nondiff_argnums=(0, 1))
def _qr(reflections: Any, packed: Any, a: Any) -> Any:
    return array(reflections), upper_part(packed[: reflections.shape[1]])


@_qr.defjvp
def _qr_tangent(reflections: Any, packed: Any, primals: Any, tangents: Any) -> Any:
    (a,), (da,) = primals, tangents
    (q, r), k = _qr(reflections, packed, a), min(a.shape)
    dq, dr = _turn(q[:, :k], r[:k], da)
    if len(r) > k:
        # A product of k reflections differs from the identity by a matrix of rank k, so the
        # further columns of that difference are a combination of the first.
        moved = q - identity_like(q)
        mix = solve_unchecked(adjoint(moved[:k, :k]), adjoint(moved[k:, :k]))
        dmix = solve_unchecked(adjoint(moved[:k, :k]), adjoint(dq[k:]) - adjoint(dq[:k]) @ mix)
        dq = np.concatenate([dq, dq @ mix + moved[:, :k] @ dmix], 1)
        dr = np.concatenate([dr, np.zeros_like(r[k:])])
    return (q, r), (dq, dr)


@partial(custom_jvp, nondiff_argnums=(0,))
def _triangle(found: Any, a: Any) -> Any:
    return upper_part(found[0][: min(a.shape)])


@_triangle.defjvp
def _triangle_tangent(found: Any, primals: Any, tangents: Any) -> Any:
    (a,), (da,) = primals, tangents
    q, r = _qr(lapack.reflections(found[0], found[1], min(a.shape)), found[0], a)
    return r, _turn(q, r, da)[1]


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
    q, r = ((m, width), precision(a)), ((width, n), precision(a))
    if mode == "r":
        found = for_each_matrix(lambda a: (_triangle(lapack.householder(a), a),), (r,), doubled(a))
        return in_order_of_operands(found[0], a, depths(a))  # as `np.triu` leaves it

    def factorise(a: Any) -> Any:
        packed, scales = lapack.householder(a)
        return _qr(lapack.reflections(packed, scales, width), packed, a)

    return result_class(np.linalg.qr)(*for_each_matrix(factorise, (q, r), doubled(a)))
