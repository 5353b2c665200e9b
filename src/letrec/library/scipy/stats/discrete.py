"""The laws of counts. For them `pdf` is the mass, and every function gets whole numbers."""

import math
from typing import Any

import numpy as np
from scipy import special
from scipy.special import _ufuncs

from letrec.host.custom import stop_gradient
from letrec.library.intrinsics import select
from letrec.library.scipy.stats.laws import Positive, with_slopes


class Count(Positive):
    is_discrete = True

    def isf(self, q: Any) -> Any:
        return self.ppf(1 - q)


def _by_boost(mass: Any, lower: Any, upper: Any) -> Any:
    """The methods `pdf`, `ppf` and `isf`, from routines of the point, `n` and `p`."""

    def pdf(self: Any, x: Any) -> Any:
        return with_slopes(mass(*stop_gradient((x, self.n, self.p))), np.exp(self.logpdf(x)))

    return pdf, lambda self, q: lower(q, self.n, self.p), lambda self, q: upper(q, self.n, self.p)


def _is_probability(p: Any) -> Any:
    return (p >= 0) & (p <= 1)


class Poisson(Count, name="poisson"):
    mu: Any

    def is_valid(self) -> Any:
        return self.mu >= 0

    def logpdf(self, x: Any) -> Any:
        return special.xlogy(x, self.mu) - special.gammaln(x + 1) - self.mu

    def cdf(self, x: Any) -> Any:
        return special.pdtr(x, self.mu)

    def sf(self, x: Any) -> Any:
        return special.pdtrc(x, self.mu)

    def ppf(self, q: Any) -> Any:
        above = np.ceil(special.pdtrik(q, self.mu))
        below = np.maximum(above - 1, 0)
        return select(self.cdf(below) >= q, below, above)

    def draw(self, rng: Any, size: Any) -> Any:
        return rng.poisson(self.mu, size)


class Binomial(Count, name="binom"):
    n: Any
    p: Any

    def is_valid(self) -> Any:
        return (self.n >= 0) & (self.n == np.floor(self.n)) & _is_probability(self.p)

    def support(self) -> Any:
        return 0.0, self.n

    def logpdf(self, x: Any) -> Any:
        n, log_gamma = self.n, special.gammaln
        ways = log_gamma(n + 1) - (log_gamma(x + 1) + log_gamma(n - x + 1))
        return ways + special.xlogy(x, self.p) + special.xlog1py(n - x, -self.p)

    def cdf(self, x: Any) -> Any:
        return special.betaincc(x + 1, self.n - x, self.p)

    def sf(self, x: Any) -> Any:
        return special.betainc(x + 1, self.n - x, self.p)

    pdf, ppf, isf = _by_boost(_ufuncs._binom_pmf, _ufuncs._binom_ppf, _ufuncs._binom_isf)

    def draw(self, rng: Any, size: Any) -> Any:
        return rng.binomial(np.int64(self.n), self.p, size)


class Bernoulli(Count, name="bernoulli"):
    p: Any
    ends = 0.0, 1.0

    def is_valid(self) -> Any:
        return _is_probability(self.p)

    def logpdf(self, x: Any) -> Any:
        return select(x == 1, np.log(self.p), np.log1p(-self.p))

    def pdf(self, x: Any) -> Any:
        return select(x == 1, self.p, 1 - self.p)

    def cdf(self, x: Any) -> Any:
        return 1 - self.p

    def sf(self, x: Any) -> Any:
        return self.p

    def ppf(self, q: Any) -> Any:
        return select(q <= 1 - self.p, 0.0, 1.0)

    def isf(self, q: Any) -> Any:
        return select(q >= self.p, 0.0, 1.0)

    def draw(self, rng: Any, size: Any) -> Any:
        return rng.binomial(1, self.p, size)


class NegativeBinomial(Count, name="nbinom"):
    n: Any
    p: Any

    def is_valid(self) -> Any:
        return (self.n > 0) & (self.p > 0) & (self.p <= 1)

    def logpdf(self, x: Any) -> Any:
        ways = special.gammaln(self.n + x) - special.gammaln(x + 1) - special.gammaln(self.n)
        return ways + self.n * np.log(self.p) + special.xlog1py(x, -self.p)

    def cdf(self, x: Any) -> Any:
        return special.betainc(self.n, x + 1, self.p)

    def sf(self, x: Any) -> Any:
        return special.betaincc(self.n, x + 1, self.p)

    pdf, ppf, isf = _by_boost(_ufuncs._nbinom_pmf, _ufuncs._nbinom_ppf, _ufuncs._nbinom_isf)

    def draw(self, rng: Any, size: Any) -> Any:
        return rng.negative_binomial(self.n, self.p, size)


class Geometric(Count, name="geom"):
    p: Any
    ends = 1.0, math.inf

    def is_valid(self) -> Any:
        return (self.p > 0) & (self.p <= 1)

    def logpdf(self, x: Any) -> Any:
        return special.xlog1py(x - 1, -self.p) + np.log(self.p)

    def logsf(self, x: Any) -> Any:
        return x * np.log1p(-self.p)

    def ppf(self, q: Any) -> Any:
        above = np.ceil(np.log1p(-q) / np.log1p(-self.p))
        return select((self.cdf(above - 1) >= q) & (above > 0), above - 1, above)

    def draw(self, rng: Any, size: Any) -> Any:
        return rng.geometric(self.p, size)
