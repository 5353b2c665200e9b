"""How SciPy checks its arguments and lays out its results."""

from typing import Any

import numpy as np
from scipy import linalg

from letrec.library.intrinsics import in_order, refuse, unrolled
from letrec.library.numpy.creation import asarray
from letrec.library.numpy.dtypes import promote_types
from letrec.library.registry import compile_time


def checked(a: Any, check_finite: bool) -> Any:
    a = asarray(a)
    if check_finite and not np.all(np.isfinite(a)):
        raise ValueError("array must not contain infs or NaNs")
    # SciPy takes the least precision that holds an integer dtype.
    return asarray(a, promote_types(a.dtype, np.float32))


def square(a: Any, check_finite: bool) -> Any:
    a = checked(a, check_finite)
    if a.ndim < 2 or a.shape[-1] != a.shape[-2]:
        raise ValueError("expected a square matrix")
    return a


def single(a: Any) -> Any:
    if a.ndim > 2:
        refuse("a stack of matrices in this function of `scipy.linalg`")
    if a.ndim < 2:
        raise ValueError("expected a matrix")
    return a


@compile_time
def transposition(trans: Any) -> str:
    if trans not in (0, 1, 2, "N", "T", "C"):
        raise ValueError("trans must be 0, 1, 2, 'N', 'T' or 'C'")
    return trans if isinstance(trans, str) else "NTC"[trans]


@compile_time
def _by_columns(name: str, options: tuple[Any, ...]) -> tuple[bool, ...]:
    """Which of its results this version of SciPy leaves in LAPACK's order."""
    a = np.eye(3) + 0.25
    args = {
        "cho_solve": ((a, True), a),
        "lu_solve": ((a, np.arange(3)), a),
        "solve_banded": ((1, 1), a, a),
        "solveh_banded": (a + np.array([[0], [0], [4]]), a),
        "solve_triangular": (a, a),
        "solve": (a, a),
        "lstsq": (a, a),
    }
    found = getattr(linalg, name)(*args.get(name, (a,)), **dict(options))
    return tuple(
        np.ndim(x) > 1 and np.isfortran(x) for x in (found if isinstance(found, tuple) else [found])
    )


def laid_out(name: str, result: Any, *options: Any) -> Any:
    """New arrays, or a tuple that has some, in the order that SciPy's function gives them."""
    flags = _by_columns(name, options)
    if not isinstance(result, tuple):
        return in_order(result.mT).mT if result.ndim > 1 and flags[0] else in_order(result)
    items: Any = ()
    for at in unrolled(len(result)):
        item = result[at]
        items += (in_order(item.mT).mT if flags[at] and item.ndim > 1 else item,)
    return items
