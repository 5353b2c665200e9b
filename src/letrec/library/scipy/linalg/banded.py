"""Banded systems. Row `above + i - j` of a band holds the entry `(i, j)` in column `j`."""

from typing import Any

import numpy as np
from numpy.linalg import LinAlgError
from scipy import linalg

from letrec.library.intrinsics import as_index, expand, refuse
from letrec.library.numpy.arguments import ArrayLike, implements
from letrec.library.numpy.complex_parts import conj
from letrec.library.numpy.creation import array, asarray
from letrec.library.numpy.linalg import lapack
from letrec.library.numpy.linalg.operators import inverse_of
from letrec.library.numpy.linalg.stacks import doubled, precision
from letrec.library.scipy.linalg.conventions import checked, laid_out, single


def _diagonals(system: Any, n: int) -> Any:
    """For each row of the band, the rows and the columns of the matrix that it lies in."""
    _, below, above = system
    for depth in range(max(-above, 1 - n), min(below, n - 1) + 1):
        first, last = max(-depth, 0), min(n - depth, n)
        yield above + depth, slice(first + depth, last + depth), slice(first, last)


def _apply(system: Any, flipped: bool, band: Any, x: Any) -> Any:
    product = np.zeros_like(x)
    for at, rows, columns in _diagonals(system, len(x)):
        entries = expand(band[at, columns], 1)
        if flipped:
            product[columns] += conj(entries) * x[rows]
        else:
            product[rows] += entries * x[columns]
    return product


def _pull_back(system: Any, y: Any, x: Any) -> Any:
    band = np.zeros((system[1] + system[2] + 1, len(x)), x.dtype)
    for at, rows, columns in _diagonals(system, len(x)):
        for k in range(x.shape[1]):
            band[at, columns] += y[rows, k] * conj(x[columns, k])
    return band


def _by_lu(system: Any, flipped: bool, b: Any) -> Any:
    return array(lapack.solve_by_band(system[0], system[1], system[2], b, flipped))


def _by_cholesky(system: Any, flipped: bool, b: Any) -> Any:
    return array(lapack.solve_by_band_cholesky(system[0], b))


def _operands(ab: Any, b: Any, check_finite: bool) -> Any:
    ab, b = single(checked(ab, check_finite)), checked(b, check_finite)
    if b.ndim > 2:
        refuse("a stack of right sides for a banded matrix")
    if ab.shape[1] != len(b):
        raise ValueError("shapes of ab and b are not compatible.")
    return doubled(ab, b), doubled(b, ab), precision(ab, b)


def _solution(name: str, solve: Any, system: Any, band: Any, b: Any, dtype: Any) -> Any:
    x = inverse_of(
        (solve, _apply, _pull_back, system), False, band, b if b.ndim == 2 else expand(b, 1)
    )
    return laid_out(name, asarray(x, dtype)) if b.ndim == 2 else asarray(x[:, 0], dtype)


@implements(linalg.solve_banded)
def solve_banded(
    l_and_u: Any,
    ab: ArrayLike,
    b: ArrayLike,
    overwrite_ab: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> Any:
    (band, b, dtype), (below, above) = _operands(ab, b, check_finite), l_and_u
    below, above = as_index(below), as_index(above)
    if below < 0 or above < 0 or below + above + 1 != len(band):
        raise ValueError("the numbers of lower and upper diagonals do not fit ab.shape[0]")
    factors, is_regular = lapack.band_lu(band, below, above)
    if not is_regular and len(b) > 1:  # SciPy divides by a single entry, whatever it is
        raise LinAlgError("singular matrix")
    return _solution("solve_banded", _by_lu, (factors, below, above), band, b, dtype)


@implements(linalg.solveh_banded)
def solveh_banded(
    ab: ArrayLike,
    b: ArrayLike,
    overwrite_ab: bool = False,
    overwrite_b: bool = False,
    lower: bool = False,
    check_finite: bool = True,
) -> Any:
    half, b, dtype = _operands(ab, b, check_finite)
    width, n = len(half) - 1, len(b)
    band = np.zeros((2 * width + 1, n), half.dtype)
    band[width] = half[0 if lower else width].real
    for depth in range(1, min(width + 1, n)):
        below = half[depth, : n - depth] if lower else conj(half[width - depth, depth:])
        band[width + depth, : n - depth] = below
        band[width - depth, depth:] = conj(below)
    system = lapack.band_cholesky(band[width:]), width, width
    return _solution("solveh_banded", _by_cholesky, system, band, b, dtype)
