"""The coefficients of the methods. Compiled code reads them as attributes of this module."""

from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial import legendre, polynomial
from scipy import integrate

_GAUSS, _WEIGHTS = legendre.leggauss(10)
_KRONROD = [
    0.9956571630258081, 0.9301574913557082, 0.7808177265864169, 0.5627571346686047,
    0.2943928627014602,
]  # fmt: skip
NODES = np.concatenate([[0.0], _GAUSS, _KRONROD, np.negative(_KRONROD)])
FINE = np.linalg.solve(legendre.legvander(NODES, 20).T, 2 * np.eye(21)[0])
COARSE = np.concatenate([[0.0], _WEIGHTS, np.zeros(10)])


class Tableau(NamedTuple):
    """Stage `last` is the slope at the step's end. Any after it only serve for interpolation."""

    a: Any
    c: Any
    last: int
    errors: Any
    order: int
    """That of the estimate of the error."""
    dense: Any
    """From the stages to the coefficients of the powers, from the first, of the step's fraction."""


def _tableau(method: Any, errors: Any, dense: Any, extra: Any = (), times: Any = ()) -> Tableau:
    rows = [*method.A, method.B, *extra]
    a = np.array([np.pad(row, (0, len(rows) - len(row))) for row in rows])
    c, order = np.array([*method.C, 1, *times]), method.error_estimator_order
    return Tableau(a, c, len(method.B), np.array(errors), order, np.ascontiguousarray(dense))


def _eighth_order() -> Tableau:
    """Its interpolant comes as a sum over x, x (1 - x), x² (1 - x), and so on."""
    method, stage = integrate.DOP853, np.eye(16)
    change = np.pad(method.B, (0, 4))
    terms = [change, stage[0] - change, 2 * change - stage[0] - stage[12], *method.D]
    roots = [[0] * (k // 2 + 1) + [1] * ((k + 1) // 2) for k in range(7)]
    basis = [np.pad(polynomial.polyfromroots(r), (0, 7 - len(r))) * (-1) ** sum(r) for r in roots]
    dense = np.transpose(basis)[1:] @ terms
    return _tableau(method, [method.E5, method.E3], dense, method.A_EXTRA, method.C_EXTRA)


RK23, RK45 = (_tableau(m, [m.E], m.P.T) for m in (integrate.RK23, integrate.RK45))
DOP853 = _eighth_order()


class Collocation(NamedTuple):
    """Radau IIA of order five, as in Hairer and Wanner's *Solving ODEs II*, section IV.8."""

    c: Any
    slopes: Any
    """The inverse of its matrix, which takes the changes at the stages to the slopes there."""
    real: float
    pair: Any
    """With `real`, the eigenvalues of that matrix: the two parts of a complex one."""
    to_basis: Any
    from_basis: Any
    errors: Any
    dense: Any


def _radau() -> Collocation:
    root, powers = 6**0.5, np.arange(1, 4)
    c = np.array([(4 - root) / 10, (4 + root) / 10, 1])
    dense = np.linalg.inv(c[:, None] ** powers)
    slopes = powers * c[:, None] ** (powers - 1) @ dense
    values, vectors = np.linalg.eig(slopes)
    real, pair = np.argmin(abs(values.imag)), np.argmax(values.imag)
    rows = np.linalg.inv(vectors)
    to_basis = np.array([rows[real].real, rows[pair].real, rows[pair].imag])
    errors = np.array([-13 - 7 * root, -13 + 7 * root, -1]) / 3
    eigenvalues = float(values[real].real), (float(values[pair].real), float(values[pair].imag))
    return Collocation(c, slopes, *eigenvalues, to_basis, np.linalg.inv(to_basis), errors, dense)


RADAU = _radau()
