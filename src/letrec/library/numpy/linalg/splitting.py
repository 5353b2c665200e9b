"""The decompositions' side of `library/ties.py`: splitting spectra, and noting their gaps.

The vectors stay as they are, so a split spectrum is that of the matrix plus a constant one.
"""

import math
from typing import Any

import numpy as np

from letrec.host.custom import stop_gradient
from letrec.library.intrinsics import allocate, expand, load, select, store
from letrec.library.numpy.dtypes import FLOAT
from letrec.library.numpy.linalg import lapack
from letrec.library.numpy.linalg.stacks import depths
from letrec.library.registry import outlined
from letrec.library.ties import note_gap, split_step, variable

_NEAR = 2.0**-7
"""Gaps below this share of the spectrum are widened. It exceeds all that count as ties."""
_SMALL_GAP = 2.0**-30
"""A gap that asks for extrapolation, but for no error if that fails."""


def _may_be_noise(size: float) -> bool:
    """Such a spectrum may be what rounding left of zero, as the strain of a rotation is."""
    return 2.0**-60 < size < 2.0**-40


def _unit(size: float) -> float:
    """What steps are measured in."""
    return 1.0 if size == 0 or (_may_be_noise(size) and not variable("held")) else size


def _size(ascending: Any) -> float:
    last = len(ascending) - 1
    return float(max(-load(ascending, 0), load(ascending, last))) if last >= 0 else 0.0


@outlined
def _pushed_apart(ascending: Any, floor: float) -> Any:
    """Values only rise, and so keep their order and stay positive."""
    unit, count, places = _unit(_size(ascending)), 0.0, allocate(ascending.shape, FLOAT)
    for index in range(len(ascending)):
        value = float(load(ascending, index))
        count += value - floor < _NEAR * unit
        store(places, index, np.float64(0 if abs(value) < variable("held") * unit else count))
        floor = value
    return ascending + places * (variable("step") * unit / max(count, 1.0))


def split_eigenvalues(values: Any, order: float) -> Any:
    """As a replay wants them, if this many derivatives are taken."""
    return _pushed_apart(values, -math.inf) if split_step(order) > 0 else values


def split_singular_values(values: Any, order: float) -> Any:
    return _pushed_apart(values[::-1], 0.0)[::-1] if split_step(order) > 0 else values


def split_svd(found: Any, order: float) -> Any:
    return found[0], split_singular_values(found[1], order), found[2]


def has_tie(hermitian: Any) -> bool:
    values = lapack.eigh(hermitian, True, False)[0]
    return bool(np.any(values[1:] - values[:-1] <= 2.0**-26 * _size(values)))


@outlined
def _offsets(ascending: Any, floor: float) -> Any:
    size, least, offsets = _size(ascending), math.inf, allocate(ascending.shape, FLOAT)
    unit = _unit(size)
    for index in range(len(ascending)):
        value = float(load(ascending, index))
        least, floor = min(least, value - floor), value
        if abs(value) < variable("held") * unit and variable("step") > 0:
            store(offsets, index, np.float64(variable("step") * unit * (index + 1) / len(offsets)))
    gap = least / size if size else least
    note_gap(min(gap, _SMALL_GAP) if _may_be_noise(size) else gap)
    return offsets


def divisors(ascending: Any, floor: float = -math.inf) -> Any:
    """The values, for a rule that divides by their gaps, and by their heights above `floor`."""
    return ascending + _offsets(stop_gradient(ascending), floor)


@outlined
def _weights(count: int) -> Any:
    weights = allocate((count,), FLOAT)
    for index in range(count):
        store(weights, index, np.float64(1 + variable("probing") * (index * 0.618 % 1)))
    return weights


def unless_probing(matrix: Any) -> Any:
    """The same matrix, but a probe has its rows scaled unevenly, so that nothing cancels."""
    return expand(_weights(len(matrix)), 1) * matrix


def inverse_gaps(values: Any) -> Any:
    """`1 / (values[j] - values[i])` off the diagonal, and zero on it."""
    gaps = values - expand(values, 1)
    return unless_probing(select(depths(gaps) == 0, 0, 1 / gaps))


@outlined
def _coupling(a: Any) -> float:
    """A size of the spectrum that does not vanish with it, nor change with the axes' units."""
    return float(np.sqrt(np.max(abs(a * a.T), initial=0)))


@outlined
def _nearest(values: Any, value: Any, skipped: int) -> tuple[int, float]:
    place, least = 0, math.inf
    for index in range(len(values)):
        if index != skipped and (distance := float(abs(load(values, index) - value))) < least:
            place, least = index, distance
    return place, least


@outlined
def _moved_eig(a: Any, values: Any) -> Any:
    """A defective matrix lacks the vectors for a split spectrum, so this moves the matrix.

    Moving its diagonal suits any units, but leaves the vectors of a long Jordan block all but
    parallel. So the second attempt, which is the one that holds zeros, moves all of it.
    """
    n, unit, moved = len(a), _unit(_coupling(a)), a.copy()
    for i in range(n):
        for j in range(n):
            share = ((i + 1) / n) ** 1.5 if i == j else (variable("held") > 0) / (2 + i + j)
            store(moved, i, j, load(a, i, j) + variable("step") * unit * share)
    found, vectors = lapack.eig(moved, True)
    result = values.copy(), vectors.copy()
    for index in range(n):
        value = load(values, index)
        place = _nearest(found, value, -1)[0]
        if _nearest(values, value, index)[1] < _NEAR * unit:
            store(result[0], index, load(found, place))
        result[1][:, index] = vectors[:, place]
        found[place] = math.inf
    return result


def split_eig(a: Any, with_vectors: bool, order: float) -> Any:
    """`lapack.eig` as a replay wants it. Values keep their order, and lone ones their place."""
    found = lapack.eig(a, with_vectors)
    return _moved_eig(stop_gradient(a), found[0]) if split_step(order) > 0 else found


@outlined
def note_eig(a: Any, values: Any, factors: Any, with_vectors: bool) -> None:
    """Rounding splits a defective value widely, but leaves its vectors all but dependent.

    The product of the gap and the least pivot of the vectors is then as small as the rounding.
    """
    gap, pivot, size = math.inf, 1.0, _coupling(a)
    for index in range(len(values)):
        gap = min(gap, _nearest(values, load(values, index), index)[1])
        pivot = min(pivot, float(abs(load(factors, index, index))))
    gap = gap / size if size else gap
    note_gap(pivot * (gap if with_vectors else max(gap, pivot)))
