"""The equations of Sylvester and Lyapunov, by the method of Bartels and Stewart."""

import math
from typing import Any

import numpy as np
from scipy import linalg

from letrec.library.numpy.arguments import ArrayLike, implements
from letrec.library.numpy.creation import array
from letrec.library.numpy.linalg import lapack
from letrec.library.numpy.linalg.operators import inverse_of
from letrec.library.numpy.linalg.stacks import adjoint, doubled, precision
from letrec.library.scipy.linalg.conventions import checked, single, square


def _solve(forms: Any, flipped: bool, c: Any) -> Any:
    x, is_unique = lapack.solve_by_forms(forms[0], forms[1], c, flipped)
    return array(x if is_unique else x * math.nan)


def _apply(forms: Any, flipped: bool, entries: Any, x: Any) -> Any:
    a, b = entries
    return adjoint(a) @ x + x @ adjoint(b) if flipped else a @ x + x @ b


def _pull_back(forms: Any, y: Any, x: Any) -> Any:
    return y @ adjoint(x), adjoint(x) @ y


def solve_reduced(forms: Any, a: Any, b: Any, c: Any) -> Any:
    """`x` in `a @ x + x @ b == c`, where `a` and `b` equal two Schur forms, or else NaN."""
    return inverse_of((_solve, _apply, _pull_back, forms), False, (a, b), c)


def _solve_full(found: Any, flipped: bool, c: Any) -> Any:
    (s, u), (t, v) = found
    return u @ lapack.solve_by_forms(s, t, adjoint(u) @ c @ v, flipped)[0] @ adjoint(v)


@implements(linalg.solve_sylvester)
def solve_sylvester(a: ArrayLike, b: ArrayLike, q: ArrayLike) -> Any:
    a, b, q = single(square(a, True)), single(square(b, True)), single(checked(q, False))
    if q.shape != (len(a), len(b)):
        raise ValueError("`q` needs the rows of `a` and the columns of `b`")
    dtype = precision(a, b, q)
    a, b, q = doubled(a, b, q), doubled(b, a, q), doubled(q, a, b)
    operator = _solve_full, _apply, _pull_back, (lapack.schur(a), lapack.schur(b))
    return np.asarray(inverse_of(operator, False, (a, b), q), dtype)


@implements(linalg.solve_continuous_lyapunov)
def solve_continuous_lyapunov(a: ArrayLike, q: ArrayLike) -> Any:
    return solve_sylvester(a, adjoint(single(square(a, True))), square(q, True))
