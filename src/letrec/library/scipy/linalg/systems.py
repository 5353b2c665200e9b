"""Dense linear systems, and the factorisations that solve them."""

import math
from typing import Any

import numpy as np
from numpy.linalg import LinAlgError
from scipy import linalg

from letrec.library.intrinsics import in_order, is_complex, known, refuse, select
from letrec.library.numpy.arguments import ArrayLike, implements
from letrec.library.numpy.creation import array, asarray
from letrec.library.numpy.linalg import factors, lapack
from letrec.library.numpy.linalg.stacks import (
    adjoint,
    depths,
    diagonal_of,
    doubled,
    hermitian,
    lower_part,
    precomputed,
    real_precision,
    upper_part,
)
from letrec.library.numpy.linalg.systems import solve_each, solve_triangle
from letrec.library.registry import compile_time, outlined
from letrec.library.scipy.linalg.conventions import checked, laid_out, single, square, transposition

_STRUCTURES = {
    None: "general", "gen": "general", "general": "general", "banded": "general",
    "sym": "symmetric", "symmetric": "symmetric", "her": "hermitian", "hermitian": "hermitian",
    "pos": "definite", "positive definite": "definite",
    "diagonal": (0, 0), "tridiagonal": (-1, 1),
    "upper triangular": (-math.inf, 0), "lower triangular": (0, math.inf),
}  # fmt: skip
"""What each value of `assume_a` means. A pair is the depths of the diagonals that are read."""


@compile_time
def _structure(assume_a: Any) -> Any:
    if assume_a not in _STRUCTURES:
        raise ValueError(f"{assume_a} is not a recognized matrix structure")
    return _STRUCTURES[assume_a]


def _by_cholesky(factor: Any, b: Any) -> Any:
    return solve_triangle(adjoint(factor), False, solve_triangle(factor, True, b))


@implements(linalg.solve)
def solve(
    a: ArrayLike,
    b: ArrayLike,
    lower: bool = False,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
    assume_a: Any = None,
    transposed: bool = False,
) -> Any:
    a, b, structure = square(a, check_finite), checked(b, check_finite), _structure(assume_a)
    if known(transposed) and is_complex(a):
        refuse("`transposed` of a complex matrix")
    if isinstance(structure, tuple):
        a = select((depths(a) >= structure[0]) & (depths(a) <= structure[1]), a, 0)
    elif structure == "symmetric":
        a = select((depths(a) > 0) == lower, a, a.mT)
    elif structure != "general":
        a = hermitian(a, lower)
    if structure == "definite":
        x = solve_each(lambda a, b: _by_cholesky(factors.cholesky_factor(a, False), b), a, b)
    else:
        x = np.linalg.solve(a.mT if transposed else a, b)
    return laid_out("solve", x)


@implements(linalg.inv)
def inv(a: ArrayLike, overwrite_a: bool = False, check_finite: bool = True) -> Any:
    return np.linalg.inv(square(a, check_finite))


@implements(linalg.det)
def det(a: ArrayLike, overwrite_a: bool = False, check_finite: bool = True) -> Any:
    return np.linalg.det(doubled(square(a, check_finite)))


@implements(linalg.solve_triangular)
def solve_triangular(
    a: ArrayLike,
    b: ArrayLike,
    trans: Any = 0,
    lower: bool = False,
    unit_diagonal: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> Any:
    mode = transposition(trans)

    def substitute(a: Any, b: Any) -> Any:
        a = lower_part(a) if lower else upper_part(a)
        if unit_diagonal:
            a = select(depths(a) == 0, 1, a)
        if b.size > 0 and np.any(diagonal_of(a) == 0):
            raise LinAlgError("singular matrix")
        if mode == "N":
            return solve_triangle(a, bool(lower), b)
        return solve_triangle(a.T if mode == "T" else adjoint(a), not lower, b)

    x = solve_each(substitute, square(a, check_finite), checked(b, check_finite))
    return laid_out("solve_triangular", x)


@implements(linalg.cholesky)
def cholesky(
    a: ArrayLike, lower: bool = False, overwrite_a: bool = False, check_finite: bool = True
) -> Any:
    return laid_out("cholesky", factors.cholesky(square(a, check_finite), upper=not lower))


@compile_time
def _keeps_other_triangle() -> bool:
    """Whether this version of SciPy leaves it as it was, or clears it."""
    return bool(linalg.cho_factor(np.eye(2) + 1)[0][1, 0])


@compile_time
def _gives_side_as_array() -> bool:
    """Whether this version of SciPy returns `lower` as an array, with one item for each matrix."""
    return isinstance(linalg.cho_factor(np.eye(2))[1], np.ndarray)


@implements(linalg.cho_factor)
def cho_factor(
    a: ArrayLike, lower: bool = False, overwrite_a: bool = False, check_finite: bool = True
) -> Any:
    factor = cholesky(a, lower, False, check_finite)
    side = np.full(factor.shape[:-2], lower) if _gives_side_as_array() else lower
    if not _keeps_other_triangle():
        return factor, side
    below = np.tri(np.shape(a)[-1], dtype=bool)
    whole = select(below if lower else below.T, factor, asarray(a, factor.dtype))
    return in_order(whole, factor), side


@implements(linalg.cho_solve)
def cho_solve(
    c_and_lower: Any, b: ArrayLike, overwrite_b: bool = False, check_finite: bool = True
) -> Any:
    c, lower = c_and_lower

    def substitute(c: Any, b: Any) -> Any:
        return _by_cholesky(lower_part(c if lower else adjoint(c)), b)

    x = solve_each(substitute, square(c, check_finite), checked(b, check_finite))
    return laid_out("cho_solve", x)


def _padded(packed: Any, size: int) -> Any:
    """As a square, with ones on the part of the diagonal that it lacks."""
    whole, (m, n) = np.eye(size, dtype=packed.dtype), packed.shape
    whole[: min(m, size), : min(n, size)] = packed[:size, :size]
    return whole


@precomputed
def _packed(found: Any, primals: Any, tangents: Any) -> Any:
    packed, (da,) = _packed(found, *primals), tangents
    left = _unit_lower(_padded(packed, packed.shape[0]))
    right = upper_part(_padded(packed, packed.shape[1]))
    inside = solve_triangle(right.T, True, solve_triangle(left, True, da).T).T
    return packed, left @ select(depths(inside) > 0, inside, 0) + upper_part(inside) @ right


def _unit_lower(packed: Any) -> Any:
    return select(depths(packed) == 0, 1, lower_part(packed))


@outlined
def _rows(exchanges: Any, count: int) -> Any:
    """The order in which these exchanges leave the rows."""
    rows = np.arange(count)
    for at in range(len(exchanges)):
        rows[at], rows[exchanges[at]] = rows[exchanges[at]], rows[at]
    return rows


@implements(linalg.lu_factor)
def lu_factor(a: ArrayLike, overwrite_a: bool = False, check_finite: bool = True) -> Any:
    a = single(checked(a, check_finite))
    found, exchanges = lapack.lu(doubled(a))[0]
    packed = _packed(found, doubled(a)[_rows(exchanges - 1, len(a))])
    return laid_out("lu_factor", (asarray(packed, a.dtype), exchanges - 1))


@implements(linalg.lu)
def lu(
    a: ArrayLike,
    permute_l: bool = False,
    overwrite_a: bool = False,
    check_finite: bool = True,
    p_indices: bool = False,
) -> Any:
    packed, exchanges = lu_factor(a, False, check_finite)
    k, places = len(exchanges), np.argsort(_rows(exchanges, len(packed)))
    left, right = array(_unit_lower(packed[:, :k])), array(upper_part(packed[:k]))
    if known(permute_l):
        return left[places], right
    if known(p_indices):
        return places.astype(np.int32), left, right
    return np.eye(len(packed), dtype=real_precision(packed))[places], left, right


@implements(linalg.lu_solve)
def lu_solve(
    lu_and_piv: Any,
    b: ArrayLike,
    trans: Any = 0,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> Any:
    (packed, exchanges), mode = lu_and_piv, transposition(trans)
    rows = _rows(asarray(exchanges), len(packed))

    def substitute(packed: Any, b: Any) -> Any:
        left, right = _unit_lower(packed), upper_part(packed)
        if mode == "N":
            return solve_triangle(right, False, solve_triangle(left, True, b[rows]))
        left, right = (left.T, right.T) if mode == "T" else (adjoint(left), adjoint(right))
        return solve_triangle(left, False, solve_triangle(right, True, b))[np.argsort(rows)]

    x = solve_each(substitute, single(square(packed, False)), checked(b, check_finite))
    return laid_out("lu_solve", x)
