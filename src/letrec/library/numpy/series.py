"""`np.polynomial`: series with the lowest degree first, and Gauss's quadrature rules."""

import math
from typing import Any

import numpy as np
from numpy.polynomial import chebyshev, hermite, hermite_e, laguerre, legendre, polynomial

from letrec.library.intrinsics import as_index, refuse
from letrec.library.numpy.arguments import ArrayLike, implements
from letrec.library.numpy.creation import as_inexact


@implements(polynomial.polyval, following=lambda n, x, p, q: x * p)
@implements(chebyshev.chebval, following=lambda n, x, p, q: (2 if n else 1) * x * p - q)
@implements(legendre.legval, following=lambda n, x, p, q: ((2 * n + 1) * x * p - n * q) / (n + 1))
@implements(hermite.hermval, following=lambda n, x, p, q: 2 * (x * p - n * q))
def _series(following: Any, x: ArrayLike, c: ArrayLike) -> Any:
    """The sum of a family's members. `following` gives each from those of degree n and n - 1."""
    c = as_inexact(np.atleast_1d(c))
    if c.ndim > 1:
        refuse("a series with several axes of coefficients")
    member = x * 0 + c.dtype.type(1)
    before, total = member * 0, c[0] * member
    for degree in range(len(c) - 1):
        before, member = member, following(degree, x, member, before)
        total = total + c[degree + 1] * member
    return total


def _degrees(count: Any) -> Any:
    if as_index(count) <= 0:
        raise ValueError("deg must be a positive integer")
    return np.arange(1.0, count + 1)


def _gauss_rule(diagonal: Any, beside: Any, mass: float) -> Any:
    """From the recurrence of the orthonormal polynomials, as in Golub and Welsch (1969).

    The weights are Christoffel's, which unlike those from eigenvectors are accurate when tiny.
    """
    nodes = np.linalg.eigvalsh(np.diag(diagonal) + np.diag(beside[:-1], -1))
    before, member, squares = np.zeros_like(nodes), np.ones_like(nodes), np.zeros_like(nodes)
    for n in range(len(nodes)):
        squares += member * member
        following = ((nodes - diagonal[n]) * member - beside[n - 1] * before) / beside[n]
        before, member = member, following
    return nodes, mass / squares


def _symmetric_rule(beside: Any, mass: float) -> Any:
    nodes, weights = _gauss_rule(np.zeros_like(beside), beside, mass)
    return (nodes - nodes[::-1]) / 2, (weights + weights[::-1]) / 2


@implements(legendre.leggauss)
def leggauss(deg: Any) -> Any:
    n = _degrees(deg)
    return _symmetric_rule(n / np.sqrt(4 * n * n - 1), 2.0)


@implements(hermite.hermgauss)
def hermgauss(deg: Any) -> Any:
    return _symmetric_rule(np.sqrt(_degrees(deg) / 2), math.sqrt(math.pi))


@implements(hermite_e.hermegauss)
def hermegauss(deg: Any) -> Any:
    return _symmetric_rule(np.sqrt(_degrees(deg)), math.sqrt(2 * math.pi))


@implements(laguerre.laggauss)
def laggauss(deg: Any) -> Any:
    n = _degrees(deg)
    return _gauss_rule(2 * n - 1, n, 1.0)
