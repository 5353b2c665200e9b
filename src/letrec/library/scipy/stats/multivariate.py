"""The multivariate normal and Dirichlet distributions."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from numpy.linalg import LinAlgError
from scipy import special, stats
from scipy.stats._multivariate import multivariate_normal_frozen

from letrec.errors import Unsupported
from letrec.host.custom import stop_gradient
from letrec.library.intrinsics import abort, is_constant, known, refuse
from letrec.library.numpy.creation import asarray
from letrec.library.numpy.dtypes import FLOAT
from letrec.library.numpy.linalg import lapack
from letrec.library.numpy.linalg.factors import cholesky_factor
from letrec.library.numpy.linalg.stacks import EPSILON, diagonal_of, identity_like
from letrec.library.numpy.linalg.systems import solve_triangle
from letrec.library.registry import implements
from letrec.library.scipy.objects import Frozen
from letrec.library.scipy.stats.univariate import generator

_NORMAL, _DIRICHLET = type(stats.multivariate_normal), type(stats.dirichlet)
_SQUEEZED = "SciPy would drop an axis of length one from this result of `multivariate_normal`"
_MANY_POINTS = "pass several points of a `multivariate_normal` of one dimension as `x[:, None]`"


def _squeezed(result: Any) -> Any:
    """SciPy drops every axis of length one, so that the rank depends on the lengths."""
    if result.ndim == 1:
        return result[0] if len(result) == 1 else result
    if result.ndim > 1 and 1 in result.shape:
        abort(Unsupported, _SQUEEZED)
    return result


@dataclass(frozen=True)
class Gaussian(Frozen):
    stands_for: ClassVar[type] = multivariate_normal_frozen

    mean: Any
    cov: Any
    _whitener: Any
    _log_determinant: Any

    @classmethod
    def read(cls, source: Any) -> Self:
        spread = source.cov_object
        if spread.rank < source.dim:
            raise Unsupported("a singular `multivariate_normal` is not supported")
        whitener = spread.whiten(np.eye(source.dim))
        return cls(source.mean, source.cov, whitener, np.float64(spread.log_pdet))

    def write(self, target: Any) -> None:
        target.__init__(self.mean, self.cov)

    def _log_density(self, x: Any) -> Any:
        if x.shape[-1] != len(self.mean) and x.shape[-1] != 1:
            raise ValueError("the points and the mean differ in length")
        distance = np.sum(np.square((x - self.mean) @ self._whitener), -1)
        return -(len(self.mean) * math.log(math.tau) + self._log_determinant + distance) / 2

    def logpdf(self, x: Any) -> Any:
        x = asarray(x, FLOAT)
        if x.ndim == 1 and len(self.mean) == 1 and len(x) != 1:
            abort(Unsupported, _MANY_POINTS)
        return _squeezed(self._log_density(x if x.ndim else x[None]))

    def pdf(self, x: Any) -> Any:
        return np.exp(self.logpdf(x))

    def entropy(self) -> Any:
        return (len(self.mean) * (math.log(math.tau) + 1) + self._log_determinant) / 2

    def rvs(self, size: Any = 1, random_state: Any = None) -> Any:
        return _draw(self.mean, self.cov, size, random_state)


def _draw(mean: Any, cov: Any, size: Any, random_state: Any) -> Any:
    is_one = size is None or (is_constant(size) and known(size) == 1)
    found = generator(random_state).multivariate_normal(mean, cov, None if is_one else size)
    if 1 in found.shape:
        abort(Unsupported, _SQUEEZED)
    return found


def _mean_and_covariance(mean: Any, cov: Any) -> Any:
    cov = asarray(1.0 if cov is None else cov, FLOAT)
    mean = np.zeros(len(cov) if cov.ndim else 1) if mean is None else asarray(mean, FLOAT)
    mean = mean if mean.ndim else mean[None]
    if mean.ndim != 1 or cov.ndim > 2:
        raise ValueError("`mean` must be a vector, and `cov` at most a matrix")
    cov = cov if cov.ndim == 2 else np.diag(cov) if cov.ndim else cov * np.eye(len(mean))
    if cov.shape != (len(mean), len(mean)):
        raise ValueError("`cov` must be square, with a row for each item of `mean`")
    if not np.all(np.isfinite(cov)):
        raise ValueError("array must not contain infs or NaNs")
    return mean, cov


def _is_singular(cov: Any) -> Any:
    """By SciPy's threshold."""
    values = lapack.eigh(stop_gradient(cov), True, False)[0]
    least = 1e6 * EPSILON * np.max(abs(values))
    if values[0] < -least:
        raise ValueError("The input matrix must be symmetric positive semidefinite.")
    return values[0] <= least


@implements(_NORMAL.__call__)
def gaussian(self: Any, mean: Any = None, cov: Any = 1, allow_singular: bool = False) -> Any:
    mean, cov = _mean_and_covariance(mean, cov)
    if _is_singular(cov):
        if allow_singular:
            abort(Unsupported, "a singular `multivariate_normal` is not supported")
        raise LinAlgError("The input matrix must be symmetric positive definite.")
    factor = cholesky_factor(cov, False)
    whitener = solve_triangle(factor, True, identity_like(cov)).T
    return Gaussian(mean, cov, whitener, 2 * np.sum(np.log(diagonal_of(factor))))


@implements(_NORMAL.logpdf)
def log_density(
    self: Any, x: Any, mean: Any = None, cov: Any = 1, allow_singular: bool = False
) -> Any:
    is_scalar = (mean is None or np.ndim(mean) == 0) and (cov is None or np.ndim(cov) == 0)
    x = asarray(x)
    return gaussian(self, mean, cov, allow_singular).logpdf(
        x[:, None] if is_scalar and x.ndim == 1 else x
    )


@implements(_NORMAL.pdf)
def density(self: Any, x: Any, mean: Any = None, cov: Any = 1, allow_singular: bool = False) -> Any:
    return np.exp(log_density(self, x, mean, cov, allow_singular))


@implements(_NORMAL.rvs)
def draw(self: Any, mean: Any = None, cov: Any = 1, size: Any = 1, random_state: Any = None) -> Any:
    mean, cov = _mean_and_covariance(mean, cov)
    _is_singular(cov)
    return _draw(mean, cov, size, random_state)


@implements(_DIRICHLET.logpdf)
def dirichlet_log_density(self: Any, x: Any, alpha: Any) -> Any:
    x, alpha = asarray(x, FLOAT), asarray(alpha, FLOAT)
    if x.ndim != 1:
        refuse("`dirichlet` at several points")
    if alpha.ndim != 1 or np.min(alpha) <= 0 or not 0 <= len(alpha) - len(x) <= 1:
        raise ValueError("`alpha` must be a positive vector, as long as `x` or one longer")
    x = x if len(x) == len(alpha) else np.append(x, 1 - np.sum(x))
    if np.any((x < 0) | (x > 1) | (x == 0) & (alpha < 1)) or abs(np.sum(x) - 1) > 1e-9:
        raise ValueError("`x` must lie within the simplex")
    norm = np.sum(special.gammaln(alpha)) - special.gammaln(np.sum(alpha))
    return np.sum(special.xlogy(alpha - 1, x)) - norm


@implements(_DIRICHLET.pdf)
def dirichlet_density(self: Any, x: Any, alpha: Any) -> Any:
    return np.exp(dirichlet_log_density(self, x, alpha))
