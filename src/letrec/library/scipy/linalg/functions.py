"""Functions of a matrix. None goes through eigenvectors, so repeated values do no harm."""

import math
from functools import partial
from typing import Any

import numpy as np
from scipy import linalg

from letrec.host.custom import custom_jvp, stop_gradient
from letrec.library.intrinsics import is_complex, load, one_of, select, store
from letrec.library.numpy.arguments import ArrayLike, implements
from letrec.library.numpy.creation import array, asarray
from letrec.library.numpy.dtypes import COMPLEX, promote_types
from letrec.library.numpy.linalg import lapack
from letrec.library.numpy.linalg.stacks import (
    adjoint,
    diagonal_of,
    doubled,
    for_each_matrix,
    identity_like,
    precision,
    precomputed,
    square_matrices,
)
from letrec.library.numpy.linalg.systems import solve_triangle, solve_unchecked
from letrec.library.registry import outlined
from letrec.library.scipy.linalg.conventions import checked, single, square
from letrec.library.scipy.linalg.sylvester import solve_reduced

_PADE = tuple(math.comb(9, k) / math.perm(18, k) for k in range(10))
_PADE_RANGE = 1.25
"""Up to this norm the approximant and its derivative are exact to rounding (Al-Mohy and Higham),
and its denominator needs no pivoting, which would mix slow rates with fast ones."""
_NODES = tuple(
    ((1 + x) / 2, w / 2) for x, w in np.transpose(np.polynomial.legendre.leggauss(8)).tolist()
)
_LOG_RANGE = 0.25
"""Within this distance of the identity, Gauss's rule on those nodes gives the logarithm."""


@outlined
def _exponential(a: Any) -> Any:
    """Padé's approximant of degree 9 on a matrix that is halved, and then squared as often.

    A one on the diagonal is kept apart from the rest for as long as it is the larger part, since
    adding it would round a slow rate away.
    """
    norm = np.max(np.sum(abs(a), 0), initial=0)
    halvings = math.ceil(math.log2(norm / _PADE_RANGE)) if _PADE_RANGE < norm < math.inf else 0
    a, identity = a * 0.5**halvings, identity_like(a)
    second = a @ a
    fourth = second @ second
    sixth, eighth = fourth @ second, fourth @ fourth

    def in_squares(c: Any) -> Any:
        return c[4] * eighth + c[3] * sixth + c[2] * fourth + c[1] * second + c[0] * identity

    odd = a @ in_squares(_PADE[1::2])
    rest, ones = solve_unchecked(in_squares(_PADE[::2]) - odd, 2 * odd), np.ones(len(a))
    for _ in range(halvings):
        kept = select(stop_gradient(diagonal_of(rest).real) + ones > 0.5, 1.0, 0.0)
        rest, ones = rest + (ones - kept) * identity, kept
        rest = rest @ rest + (ones[:, None] + ones) * rest
    return rest + ones * identity


@implements(linalg.expm)
def expm(A: ArrayLike) -> Any:
    a = square_matrices(A)
    results = ((a.shape[-2:], precision(a)),)
    return for_each_matrix(lambda a: (_exponential(a),), results, doubled(a))[0]


@outlined
def _triangular_form(a: Any) -> Any:
    """Schur's, in complex numbers. It is found from the real one, so real values stay real."""
    blocks, vectors = lapack.schur(a)
    t, z = blocks.astype(COMPLEX), vectors.astype(COMPLEX)
    for k in range(0 if is_complex(a) else len(a) - 1):
        if (below := t[k + 1, k].real) != 0:
            shift = 1j * math.sqrt(abs(below)) * math.sqrt(abs(t[k, k + 1].real))
            size = math.hypot(shift.imag, below)
            turn = np.array([[-shift, below + 0j], [-below + 0j, shift]]) / size
            t[k : k + 2] = turn @ t[k : k + 2]
            t[:, k : k + 2] = t[:, k : k + 2] @ adjoint(turn)
            z[:, k : k + 2] = z[:, k : k + 2] @ adjoint(turn)
            t[k + 1, k] = 0
    return t, z


@precomputed
def _in_basis(t: Any, z: Any, primals: Any, tangents: Any) -> Any:
    """A triangular value whose tangents are full, since the basis stays as it is."""
    return _in_basis(t, z, *primals), adjoint(z) @ tangents[0] @ z


@outlined
def _root_of_triangle(t: Any) -> Any:
    """By the recurrence of Björck and Hammarling, a column at a time."""
    columns = array(t.T)
    for j in range(len(t)):
        column = columns[j]
        store(column, j, np.sqrt(load(column, j) + 0.0j))
        for i in range(j - 1, -1, -1):
            if (rest := load(column, i)) != 0:
                store(column, i, found := rest / (load(columns, i, i) + load(column, j)))
                column[:i] -= found * columns[i, :i]
    return columns.T


@custom_jvp
def _root(t: Any) -> Any:
    return _root_of_triangle(stop_gradient(t))


@_root.defjvp
def _root_tangent(primals: Any, tangents: Any) -> Any:
    root = _root(*primals)
    fixed = lapack.by_columns(root)
    return root, solve_reduced((fixed, fixed), root, root, tangents[0])


def _has_negative_value(t: Any) -> Any:
    return np.any((diagonal_of(t).imag == 0) & (diagonal_of(t).real < 0))


@implements(linalg.sqrtm)
def sqrtm(A: ArrayLike) -> Any:
    a = asarray(A)
    a = single(square(asarray(a, precision(a)), False))
    t, z = _triangular_form(stop_gradient(doubled(a)))
    root = z @ _root(_in_basis(t, z, doubled(a))) @ adjoint(z)
    if is_complex(a) or _has_negative_value(t):
        return asarray(root, promote_types(a.dtype, np.complex64))
    return array(root.real, a.dtype)


@outlined
def _logarithm(t: Any) -> Any:
    """Roots bring it near the identity, where the logarithm is an integral of resolvents."""
    identity, scale = identity_like(t), 1.0
    while _LOG_RANGE < np.max(np.sum(abs(stop_gradient(t) - identity), 0), initial=0) < math.inf:
        t, scale = _root(t), 2 * scale
    total, excess = np.zeros_like(t), t - identity
    for node, weight in np.array(_NODES):
        total += scale * weight * solve_triangle(identity + node * excess, False, excess)
    return total


@implements(linalg.logm)
def logm(A: ArrayLike) -> Any:
    a = doubled(single(square(A, True)))
    t, z = _triangular_form(stop_gradient(a))
    t += select(diagonal_of(t) == 0, 1e-20, 0.0) * identity_like(t)  # as in SciPy
    log = z @ _logarithm(_in_basis(t, z, a)) @ adjoint(z)
    return log if is_complex(a) or _has_negative_value(t) else array(log.real)


@partial(custom_jvp, nondiff_argnums=(0,))
def _unitary(found: Any, a: Any) -> Any:
    """The polar factor of a matrix that is not wide."""
    return found[0] @ found[2]


@_unitary.defjvp
def _unitary_tangent(found: Any, primals: Any, tangents: Any) -> Any:
    (a,), (da,), (_, s, vh) = primals, tangents, found
    u, fixed = _unitary(found, a), lapack.by_columns(s * identity_like(vh))
    basis, moved = u @ adjoint(vh), da @ adjoint(vh)
    stretch, inside = adjoint(basis) @ a @ adjoint(vh), adjoint(basis) @ moved
    change = basis @ solve_reduced((fixed, fixed), stretch, stretch, inside - adjoint(inside))
    if len(a) > len(s):
        change = change + solve_unchecked(stretch.T, (moved - basis @ inside).T).T
    return u, change @ vh


@implements(linalg.polar)
def polar(a: ArrayLike, side: str = "right") -> Any:
    side, given = one_of("side", side, ("right", "left")), single(checked(a, True))
    a = doubled(given)
    tall = a if len(a) >= a.shape[1] else adjoint(a)
    u = _unitary(lapack.svd(tall, True, False), tall)
    u = u if len(a) >= a.shape[1] else array(adjoint(u))
    p = adjoint(u) @ a if side == "right" else a @ adjoint(u)
    return asarray(u, given.dtype), array((p + adjoint(p)) / 2, given.dtype)
