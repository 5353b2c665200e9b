"""The parts of `scipy.linalg` that go with NumPy's. Nothing is ever overwritten."""

import math
from typing import Any

import numpy as np
from numpy.linalg import LinAlgError
from scipy import linalg

from letrec.host.custom import stop_gradient
from letrec.library.intrinsics import in_order, select
from letrec.library.numpy.arguments import ArrayLike, implements
from letrec.library.numpy.creation import asarray
from letrec.library.numpy.linalg import factors
from letrec.library.numpy.linalg.determinants import determinant
from letrec.library.numpy.linalg.stacks import (
    adjoint,
    depths,
    diagonal_of,
    doubled,
    for_each_matrix,
    identity_like,
    lower_part,
    precision,
    upper_part,
)
from letrec.library.numpy.linalg.systems import (
    inverse,
    solve,
    solve_each,
    solve_triangle,
    solve_unchecked,
)
from letrec.library.registry import compile_time, outlined

_PADE = tuple(math.comb(9, k) / math.perm(18, k) for k in range(10))
_PADE_RANGE = 1.25
"""Up to this norm the approximant and its derivative are exact to rounding (Al-Mohy and Higham),
and its denominator needs no pivoting, which would mix slow rates with fast ones."""


def _checked(a: Any, check_finite: bool) -> Any:
    a = asarray(a)
    if check_finite and not np.all(np.isfinite(a)):
        raise ValueError("array must not contain infs or NaNs")
    return a


def _square(a: Any, check_finite: bool) -> Any:
    a = _checked(a, check_finite)
    if a.ndim < 2 or a.shape[-1] != a.shape[-2]:
        raise ValueError("expected a square matrix")
    return a


@implements(linalg.solve)
def solve_finite(a: ArrayLike, b: ArrayLike, *, check_finite: bool = True) -> Any:
    return solve(_square(a, check_finite), _checked(b, check_finite))


@implements(linalg.inv)
def invert_finite(a: ArrayLike, overwrite_a: bool = False, check_finite: bool = True) -> Any:
    return inverse(_square(a, check_finite))


@implements(linalg.det)
def finite_determinant(a: ArrayLike, overwrite_a: bool = False, check_finite: bool = True) -> Any:
    return determinant(doubled(_square(a, check_finite)))


@compile_time
def _gives_columns(name: str) -> bool:
    """Whether this version of SciPy returns the function's matrices in LAPACK's order."""
    a = np.eye(2)
    args = {"cholesky": (a,), "cho_solve": ((a, True), a), "solve_triangular": (a, a)}[name]
    return bool(getattr(linalg, name)(*args).flags.f_contiguous)


def _in_order_of(name: str, result: Any) -> Any:
    return in_order(result.mT).mT if result.ndim > 1 and _gives_columns(name) else result


@compile_time
def _transposition(trans: Any) -> str:
    if trans not in (0, 1, 2, "N", "T", "C"):
        raise ValueError("trans must be 0, 1, 2, 'N', 'T' or 'C'")
    return trans if isinstance(trans, str) else "NTC"[trans]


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
    mode = _transposition(trans)

    def substitute(a: Any, b: Any) -> Any:
        a = lower_part(a) if lower else upper_part(a)
        if unit_diagonal:
            a = select(depths(a) == 0, 1, a)
        if b.size > 0 and np.any(diagonal_of(a) == 0):
            raise LinAlgError("singular matrix")
        if mode == "N":
            return solve_triangle(a, bool(lower), b)
        return solve_triangle(a.T if mode == "T" else adjoint(a), not lower, b)

    x = solve_each(substitute, _square(a, check_finite), _checked(b, check_finite))
    return _in_order_of("solve_triangular", x)


@implements(linalg.cholesky)
def cholesky(
    a: ArrayLike, lower: bool = False, overwrite_a: bool = False, check_finite: bool = True
) -> Any:
    return _in_order_of("cholesky", factors.cholesky(_square(a, check_finite), upper=not lower))


@compile_time
def _keeps_other_triangle() -> bool:
    """Whether this version of SciPy leaves it as it was, or clears it."""
    return bool(linalg.cho_factor(np.eye(2) + 1)[0][1, 0])


@compile_time
def _gives_side_as_array() -> bool:
    """Whether this version of SciPy returns `lower` as an array, with one item for each matrix."""
    return isinstance(linalg.cho_factor(np.eye(2))[1], np.ndarray)


@implements(linalg.cho_factor)
def cholesky_pair(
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
def solve_by_cholesky(
    c_and_lower: Any, b: ArrayLike, overwrite_b: bool = False, check_finite: bool = True
) -> Any:
    c, lower = c_and_lower

    def substitute(c: Any, b: Any) -> Any:
        factor = lower_part(c if lower else adjoint(c))
        return solve_triangle(adjoint(factor), False, solve_triangle(factor, True, b))

    x = solve_each(substitute, _square(c, check_finite), _checked(b, check_finite))
    return _in_order_of("cho_solve", x)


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
def exponential(A: ArrayLike) -> Any:
    a = asarray(A)
    if a.ndim < 2 or a.shape[-1] != a.shape[-2]:
        raise LinAlgError("Last 2 dimensions of the array must be square")
    results = ((a.shape[-2:], precision(a)),)
    return for_each_matrix(lambda a: (_exponential(a),), results, doubled(a))[0]
