"""Factoring a square matrix that is given by its entries, without derivatives.

A matrix that is small, or whose entries lie near the diagonal, goes to LAPACK's routines for bands.
The rest go to SuperLU, which SciPy only offers through Python.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse import linalg

from letrec.library.intrinsics import allocate, call_python, is_complex
from letrec.library.numpy.linalg import lapack
from letrec.library.registry import outlined

_WORK_PER_ENTRY, _WORK_PER_CALL = 2500.0, 1e6
"""The products in a band that take about as long as SuperLU does."""


class BandFactor(NamedTuple):
    """Without `exchanges` it is the upper factor of Cholesky's."""

    packed: Any
    lower: int
    upper: int
    exchanges: Any

    @outlined
    def solve(self, b: Any, flipped: bool) -> Any:
        x, (n, height) = b.copy(), self.packed.shape
        count, matrix = len(b) // max(n, 1), (self.packed, height)
        if len(self.exchanges) == 0:
            lapack._call("pbtrs", b.dtype, "U", n, self.upper, count, *matrix, x, max(n, 1))
        else:
            mode, shape = lapack._either(flipped, "C", "N"), (n, self.lower, self.upper, count)
            lapack._call("gbtrs", b.dtype, mode, *shape, *matrix, self.exchanges, x, max(n, 1))
        return x


def _factor_in_python(n: int, rows: Any, columns: Any, values: Any) -> Any:
    try:
        return linalg.splu(sparse.csc_array((values, (rows, columns)), shape=(n, n)))
    except RuntimeError as error:
        if "singular" not in str(error):
            raise
        return None


def _solve_in_python(factors: Any, b: Any, flipped: bool) -> Any:
    if factors is None:
        return np.full_like(b, np.nan)
    return factors.solve(b.reshape(-1, factors.shape[0]).T, "NH"[flipped]).T.ravel()


class Supernodal(NamedTuple):
    factors: Any

    def solve(self, b: Any, flipped: bool) -> Any:
        return call_python(_solve_in_python, b, self.factors, b, flipped)


@outlined
def _packed(n: int, entries: Any, above: int, below: int) -> Any:
    """Each row of the result is a column of the band. Entries below it are left out."""
    rows, columns, values = entries
    packed = allocate((n, above + below + 1), values.dtype)
    for k in range(len(values)):
        if rows[k] - columns[k] <= below:
            packed[columns[k], above + rows[k] - columns[k]] += values[k]
    return packed


def _cholesky(n: int, entries: Any, width: int) -> Any:
    """None unless the matrix is symmetric, to rounding, and positive definite."""
    rows, columns, values = entries
    packed, mirrored = _packed(n, entries, width, 0), _packed(n, (columns, rows, values), width, 0)
    for k in range(len(values)):
        i, j = min(rows[k], columns[k]), max(rows[k], columns[k])
        gap = packed[j, width + i - j] - mirrored[j, width + i - j]
        if not gap * gap <= 1e-31 * packed[i, width] * packed[j, width]:
            return None
    factor = packed.copy()
    info = lapack._call("pbtrf", values.dtype, "U", n, width, factor, width + 1)
    return factor if info == 0 else None


@outlined
def factored(n: int, rows: Any, columns: Any, values: Any, may_be_definite: bool) -> Any:
    """The factors, and whether the matrix is regular. Entries in one place add up.

    Their `solve` takes any number of right sides, one after another in a vector.
    """
    lower = upper = 0
    for k in range(len(values)):
        offset = int(rows[k] - columns[k])
        lower, upper = max(lower, offset), max(upper, -offset)
    work = n * (lower + 1.0) * (lower + upper)
    budget = _WORK_PER_ENTRY * len(values) + _WORK_PER_CALL
    if may_be_definite and not is_complex(values) and 8 < lower == upper and work < 6 * budget:
        factor = _cholesky(n, (rows, columns, values), upper)
        if factor is not None:
            return BandFactor(factor, lower, upper, np.zeros(0, np.int32)), True
    if work > budget:
        factors = call_python(_factor_in_python, object, n, rows, columns, values)
        return Supernodal(factors), call_python(bool, True, factors)
    # As a new copy, it is known not to change, so no gradient saves it again for each solve.
    packed = _packed(n, (rows, columns, values), lower + upper, lower).copy()
    exchanges = np.zeros(n, np.int32)
    info = lapack._call(
        "gbtrf", values.dtype, n, n, lower, upper, packed, packed.shape[1], exchanges
    )
    return BandFactor(packed, lower, upper, exchanges), info == 0
