"""The continuous laws. Each draws from a generator as SciPy's does, and so has the same stream."""

import math
from typing import Any

import numpy as np
from scipy import special

from letrec.host.custom import stop_gradient
from letrec.library.intrinsics import select
from letrec.library.scipy.stats.laws import Law, Positive, Symmetric, routines

_LOG_ROOT_TAU = math.log(math.tau) / 2


class Normal(Symmetric, name="norm"):
    def logpdf(self, x: Any) -> Any:
        return -x * x / 2 - _LOG_ROOT_TAU

    cdf, logcdf, ppf = routines(special.ndtr, special.log_ndtr, special.ndtri)

    def draw(self, rng: Any, size: Any) -> Any:
        return rng.standard_normal(size)


class LogNormal(Positive, name="lognorm"):
    s: Any
    is_open = True

    def logpdf(self, x: Any) -> Any:
        log = np.log(x)
        return Normal().logpdf(log / self.s) - log - np.log(self.s)

    def cdf(self, x: Any) -> Any:
        return special.ndtr(np.log(x) / self.s)

    def sf(self, x: Any) -> Any:
        return special.ndtr(-np.log(x) / self.s)

    def logcdf(self, x: Any) -> Any:
        return special.log_ndtr(np.log(x) / self.s)

    def logsf(self, x: Any) -> Any:
        return special.log_ndtr(-np.log(x) / self.s)

    def ppf(self, q: Any) -> Any:
        return np.exp(self.s * special.ndtri(q))

    def isf(self, q: Any) -> Any:
        return np.exp(-self.s * special.ndtri(q))

    def draw(self, rng: Any, size: Any) -> Any:
        return np.exp(self.s * rng.standard_normal(size))


class HalfNormal(Positive, name="halfnorm"):
    def logpdf(self, x: Any) -> Any:
        return Normal().logpdf(x) + math.log(2)

    def cdf(self, x: Any) -> Any:
        return special.erf(x / math.sqrt(2))

    def sf(self, x: Any) -> Any:
        return special.erfc(x / math.sqrt(2))

    def ppf(self, q: Any) -> Any:
        return math.sqrt(2) * special.erfinv(q)

    def isf(self, q: Any) -> Any:
        return -special.ndtri(q / 2)

    def draw(self, rng: Any, size: Any) -> Any:
        return abs(rng.standard_normal(size))


def _log_normal_mass(a: Any, b: Any) -> Any:
    """Between two points, which are mirrored into the left tail, where `log_ndtr` has digits."""
    is_right = a > -b
    near, far = special.log_ndtr(select(is_right, -a, b)), special.log_ndtr(select(is_right, -b, a))
    share = np.exp(far - near)
    return near + select(share < 0.5, np.log1p(-share), np.log(-np.expm1(far - near)))


def _truncated_quantile(a: Any, b: Any, log_below: Any, log_above: Any) -> Any:
    mass = _log_normal_mass(a, b)
    left = np.logaddexp(special.log_ndtr(a), log_below + mass)
    right = np.logaddexp(special.log_ndtr(-b), log_above + mass)
    return select(left < right, 1, -1) * special.ndtri_exp(select(left < right, left, right))


class TruncatedNormal(Law, name="truncnorm"):
    a: Any
    b: Any

    def is_valid(self) -> Any:
        return self.a < self.b

    def support(self) -> Any:
        return self.a, self.b

    def logpdf(self, x: Any) -> Any:
        return Normal().logpdf(x) - _log_normal_mass(self.a, self.b)

    def _log_shares(self, x: Any) -> Any:
        whole = _log_normal_mass(self.a, self.b)
        return _log_normal_mass(self.a, x) - whole, _log_normal_mass(x, self.b) - whole

    def cdf(self, x: Any) -> Any:
        return np.exp(self._log_shares(x)[0])

    def sf(self, x: Any) -> Any:
        return np.exp(self._log_shares(x)[1])

    def logcdf(self, x: Any) -> Any:
        below, above = self._log_shares(x)
        return select(below < above, below, np.log1p(-np.exp(above)))

    def logsf(self, x: Any) -> Any:
        return TruncatedNormal(-self.b, -self.a).logcdf(-x)

    def ppf(self, q: Any) -> Any:
        return _truncated_quantile(self.a, self.b, np.log(q), np.log1p(-q))

    def isf(self, q: Any) -> Any:
        return _truncated_quantile(self.a, self.b, np.log1p(-q), np.log(q))


class Student(Symmetric, name="t"):
    df: Any

    def logpdf(self, x: Any) -> Any:
        df = np.minimum(self.df, 1e100)
        peak = np.log(special.poch(df / 2, 0.5) / np.sqrt(df * math.pi))
        return peak - (df + 1) / 2 * np.log1p(x * x / df)

    cdf, ppf = routines(special.stdtr, special.stdtrit)

    def draw(self, rng: Any, size: Any) -> Any:
        return self.at_fixed_quantile(rng.standard_t(stop_gradient(self.df), size))


def _log1p_square(x: Any) -> Any:
    return select(abs(x) < 1e100, np.log1p(x * x), 2 * np.log(abs(x)))


class Cauchy(Symmetric, name="cauchy"):
    def logpdf(self, x: Any) -> Any:
        return -math.log(math.pi) - _log1p_square(x)

    def cdf(self, x: Any) -> Any:
        return np.arctan2(1, -x) / math.pi

    def ppf(self, q: Any) -> Any:
        tail = select(q < 0.5, -1, 1) / np.tan(math.pi * select(q < 0.5, q, 1 - q))
        return select(abs(q - 0.5) < 0.25, np.tan(math.pi * (q - 0.5)), tail)


class HalfCauchy(Positive, name="halfcauchy"):
    def logpdf(self, x: Any) -> Any:
        return math.log(2 / math.pi) - _log1p_square(x)

    def cdf(self, x: Any) -> Any:
        return 2 / math.pi * np.arctan(x)

    def sf(self, x: Any) -> Any:
        return 2 / math.pi * np.arctan2(1, x)

    def ppf(self, q: Any) -> Any:
        return np.tan(math.pi / 2 * q)

    def isf(self, q: Any) -> Any:
        return 1 / np.tan(math.pi / 2 * q)


class Laplace(Symmetric, name="laplace"):
    def logpdf(self, x: Any) -> Any:
        return -abs(x) - math.log(2)

    def cdf(self, x: Any) -> Any:
        tail = np.exp(select(x > 0, -x, x)) / 2
        return select(x > 0, 1 - tail, tail)

    def ppf(self, q: Any) -> Any:
        return select(q > 0.5, -np.log(2 * (1 - q)), np.log(2 * q))

    def draw(self, rng: Any, size: Any) -> Any:
        return rng.laplace(0, 1, size)


class Logistic(Symmetric, name="logistic"):
    def logpdf(self, x: Any) -> Any:
        left = select(x < 0, x, -x)
        return left - 2 * np.log1p(np.exp(left))

    cdf, logcdf, ppf = routines(special.expit, special.log_expit, special.logit)

    def draw(self, rng: Any, size: Any) -> Any:
        return rng.logistic(size=size)


class Gamma(Positive, name="gamma"):
    a: Any

    def logpdf(self, x: Any) -> Any:
        return special.xlogy(self.a - 1, x) - x - special.gammaln(self.a)

    cdf, sf = routines(special.gammainc, special.gammaincc)
    ppf, isf = routines(special.gammaincinv, special.gammainccinv)

    def draw(self, rng: Any, size: Any) -> Any:
        return self.at_fixed_quantile(rng.standard_gamma(stop_gradient(self.a), size))


class InverseGamma(Positive, name="invgamma"):
    a: Any
    is_open = True

    def logpdf(self, x: Any) -> Any:
        return -(self.a + 1) * np.log(x) - special.gammaln(self.a) - 1 / x

    def cdf(self, x: Any) -> Any:
        return special.gammaincc(self.a, 1 / x)

    def sf(self, x: Any) -> Any:
        return special.gammainc(self.a, 1 / x)

    def ppf(self, q: Any) -> Any:
        return 1 / special.gammainccinv(self.a, q)

    def isf(self, q: Any) -> Any:
        return 1 / special.gammaincinv(self.a, q)


class ChiSquared(Positive, name="chi2"):
    df: Any

    def logpdf(self, x: Any) -> Any:
        return Gamma(self.df / 2).logpdf(x / 2) - math.log(2)

    cdf, sf, isf = routines(special.chdtr, special.chdtrc, special.chdtri)

    def ppf(self, q: Any) -> Any:
        return 2 * special.gammaincinv(self.df / 2, q)

    def draw(self, rng: Any, size: Any) -> Any:
        return 2 * Gamma(self.df / 2).draw(rng, size)


class Beta(Law, name="beta"):
    a: Any
    b: Any
    ends = 0.0, 1.0

    def logpdf(self, x: Any) -> Any:
        powers = special.xlog1py(self.b - 1, -x) + special.xlogy(self.a - 1, x)
        return powers - special.betaln(self.a, self.b)

    cdf, sf = routines(special.betainc, special.betaincc)
    ppf, isf = routines(special.betaincinv, special.betainccinv)

    def draw(self, rng: Any, size: Any) -> Any:
        return self.at_fixed_quantile(rng.beta(stop_gradient(self.a), stop_gradient(self.b), size))


class Fisher(Positive, name="f"):
    dfn: Any
    dfd: Any

    def logpdf(self, x: Any) -> Any:
        m, n, ratio = self.dfn / 2, self.dfd / 2, self.dfn / self.dfd
        powers = special.xlogy(m - 1, x) - (m + n) * np.log1p(ratio * x)
        return m * np.log(ratio) + powers - special.betaln(m, n)

    cdf, sf, ppf = routines(special.fdtr, special.fdtrc, special.fdtri)

    def isf(self, q: Any) -> Any:
        return 1 / special.fdtri(self.dfd, self.dfn, q)

    def draw(self, rng: Any, size: Any) -> Any:
        return self.at_fixed_quantile(rng.f(stop_gradient(self.dfn), stop_gradient(self.dfd), size))


class Uniform(Law, name="uniform"):
    ends = 0.0, 1.0

    def logpdf(self, x: Any) -> Any:
        return 0.0

    def cdf(self, x: Any) -> Any:
        return x

    def sf(self, x: Any) -> Any:
        return 1 - x

    def ppf(self, q: Any) -> Any:
        return q

    def isf(self, q: Any) -> Any:
        return 1 - q


class LogUniform(Law, name="loguniform"):
    a: Any
    b: Any

    def is_valid(self) -> Any:
        return (self.a > 0) & (self.b > self.a)

    def support(self) -> Any:
        return self.a, self.b

    def _width(self) -> Any:
        return np.log(self.b) - np.log(self.a)

    def logpdf(self, x: Any) -> Any:
        return -np.log(x) - np.log(self._width())

    def cdf(self, x: Any) -> Any:
        return (np.log(x) - np.log(self.a)) / self._width()

    def sf(self, x: Any) -> Any:
        return (np.log(self.b) - np.log(x)) / self._width()

    def ppf(self, q: Any) -> Any:
        return np.exp(np.log(self.a) + q * self._width())

    def isf(self, q: Any) -> Any:
        return np.exp(np.log(self.b) - q * self._width())
