"""Distributions of vectors."""

from typing import Any

import numpy as np
from numpy.random import Generator

from letrec.frontend.ops import Intrinsic
from letrec.host.custom import stop_gradient
from letrec.library.intrinsics import fill, load, one_of, store
from letrec.library.numpy.creation import array, as_shape, asarray, zeros
from letrec.library.numpy.dtypes import FLOAT, INT
from letrec.library.numpy.linalg.splitting import has_tie
from letrec.library.numpy.random.discrete import binomial_setup
from letrec.library.numpy.random.draws import call, counts, inactive, require, standard
from letrec.library.numpy.shapes import broadcast_shapes, broadcast_to, over_stacks
from letrec.library.python.sequences import each
from letrec.library.registry import implements
from letrec.library.ties import split_step

warn = Intrinsic("warn")
"""`(message)`: issues a `RuntimeWarning`."""

_SMALL_CONCENTRATION = 0.1
_INDEFINITE = "covariance is not symmetric positive-semidefinite."


def _leading(size: Any) -> Any:
    return () if size is None else as_shape(size)


def _unturned(root: Any, vectors: Any, cov: Any) -> Any:
    """At a tie the vectors jump, so the root moves as the symmetric one does.

    Any root gives the same distribution, and so unbiased derivatives of expectations.
    """
    if split_step(1) > 0 and has_tie(cov):
        return root @ (vectors.T @ stop_gradient(vectors))
    return root


def _root(cov: Any, method: str, tol: Any) -> Any:
    """A matrix whose product with its transpose is `cov`, and whether there is one."""
    if method == "cholesky":
        return np.linalg.cholesky(cov), True
    if method == "eigh":
        values, vectors = np.linalg.eigh(cov)
        root = _unturned(vectors * np.sqrt(abs(values)), vectors, cov)
        return root, not np.any(values < -tol)
    u, s, vh = np.linalg.svd(cov)
    return _unturned(u * np.sqrt(s), u, cov), np.allclose((vh.T * s) @ vh, cov, tol, tol)


@implements(Generator.multivariate_normal)
def multivariate_normal(
    self: Any,
    mean: Any,
    cov: Any,
    size: Any = None,
    check_valid: str = "warn",
    tol: Any = 1e-8,
    *,
    method: str = "svd",
) -> Any:
    method = one_of("method", method, ("svd", "eigh", "cholesky"))
    reaction = one_of("check_valid", check_valid, ("warn", "raise", "ignore"))
    mean, cov = asarray(mean), asarray(cov, FLOAT)
    if mean.ndim != 1 or cov.ndim != 2 or cov.shape != (len(mean), len(mean)) or not len(mean):
        raise ValueError("mean must be a vector, and cov a square matrix of the same length")
    noise = standard("standard_normal", self, (*_leading(size), len(mean)))
    root, exists = _root(cov, method, tol)
    exists = bool(exists) or split_step(1) > 0  # the root of a split spectrum is not quite one
    if not exists and reaction == "raise":
        raise ValueError(_INDEFINITE)
    if not exists and reaction == "warn":
        warn(_INDEFINITE)
    return mean + noise @ root.T


def _by_gammas(rng: Any, alpha: Any, shares: Any) -> None:
    total = np.float64(0)
    for index in range(len(alpha)):
        share = call("standard_gamma", FLOAT, rng, inactive(load(alpha, index), "dirichlet"))
        store(shares, index, share)
        total += share
    fill(shares, shares * (1 / total))


def _by_breaking(rng: Any, alpha: Any, later: Any, shares: Any) -> None:
    """Breaks each share off what is left. Gamma draws of small shapes could all be zero."""
    left = np.float64(1)
    for index in range(len(alpha) - 1):
        shapes = load(alpha, index), load(later, index + 1)
        part = call("beta", FLOAT, rng, *each(inactive, shapes, "dirichlet"))
        store(shares, index, left * part)
        left *= 1 - part
        if load(later, index + 1) == 0:
            break
    store(shares, len(alpha) - 1, left)


@implements(Generator.dirichlet)
def dirichlet(self: Any, alpha: Any, size: Any = None) -> Any:
    alpha = asarray(alpha, FLOAT)
    if alpha.ndim != 1 or np.any(alpha < 0):
        raise ValueError("alpha must be a vector, and not negative")
    result = zeros((*_leading(size), len(alpha)), FLOAT)
    if len(alpha) == 0 or not np.max(alpha) < _SMALL_CONCENTRATION:
        over_stacks(1, lambda shares: _by_gammas(self, alpha, shares), result)
    elif np.any(alpha):
        later = np.cumsum(alpha[::-1])[::-1]
        over_stacks(1, lambda shares: _by_breaking(self, alpha, later, shares), result)
    return result


@implements(Generator.multinomial)
def multinomial(self: Any, n: Any, pvals: Any, size: Any = None) -> Any:
    n, p = asarray(counts(n)), asarray(pvals, FLOAT)
    if p.ndim == 0 or p.shape[-1] == 0:
        raise ValueError("pvals must have a last axis that is not empty")
    require((p >= 0) & (p <= 1), "pvals < 0, pvals > 1 or pvals contains NaNs")
    require(np.sum(p[..., :-1], -1) <= 1 + 1e-12, "sum(pvals[:-1]) > 1.0")
    require(n >= 0, "n < 0")
    leading = broadcast_shapes(n.shape, p.shape[:-1]) if size is None else as_shape(size)
    result, setup = zeros((*leading, p.shape[-1]), INT), binomial_setup()
    rows = array(broadcast_to(p, result.shape))

    def deal(tallies: Any, trials: Any, chances: Any) -> None:
        for index in range(len(chances)):
            store(chances, index, inactive(load(chances, index), "multinomial"))
        call("multinomial", None, self, load(trials), tallies, chances, len(chances), setup)

    over_stacks(1, deal, result, broadcast_to(n, leading), rows)
    return result
