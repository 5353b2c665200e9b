"""The laws of lifetimes and extremes, which are simplest in the logarithm of one tail."""

import math
from typing import Any

import numpy as np
from scipy import special

from letrec.library.intrinsics import select
from letrec.library.scipy.stats.laws import Law, Positive


class Exponential(Positive, name="expon"):
    def logpdf(self, x: Any) -> Any:
        return -x

    def logsf(self, x: Any) -> Any:
        return -x

    def inverse_hazard(self, total: Any) -> Any:
        return total

    def draw(self, rng: Any, size: Any) -> Any:
        return rng.standard_exponential(size)


class Weibull(Positive, name="weibull_min"):
    c: Any

    def logpdf(self, x: Any) -> Any:
        return np.log(self.c) + special.xlogy(self.c - 1, x) - x**self.c

    def logsf(self, x: Any) -> Any:
        return -(x**self.c)

    def inverse_hazard(self, total: Any) -> Any:
        return total ** (1 / self.c)


class Rayleigh(Positive, name="rayleigh"):
    is_open = True

    def logpdf(self, x: Any) -> Any:
        return np.log(x) - x * x / 2

    def logsf(self, x: Any) -> Any:
        return -x * x / 2

    def inverse_hazard(self, total: Any) -> Any:
        return np.sqrt(2 * total)

    def draw(self, rng: Any, size: Any) -> Any:
        return np.sqrt(rng.chisquare(2, size))


class Pareto(Law, name="pareto"):
    b: Any
    ends = 1.0, math.inf

    def logpdf(self, x: Any) -> Any:
        return np.log(self.b) - (self.b + 1) * np.log(x)

    def logsf(self, x: Any) -> Any:
        return -self.b * np.log(x)

    def inverse_hazard(self, total: Any) -> Any:
        return np.exp(total / self.b)


class GeneralisedPareto(Law, name="genpareto"):
    """The transforms of Box and Cox keep it smooth through a shape of zero."""

    c: Any

    def is_valid(self) -> Any:
        return np.isfinite(self.c)

    def support(self) -> Any:
        return 0.0, select(self.c < 0, -1 / self.c, math.inf)

    def logpdf(self, x: Any) -> Any:
        log = self.logsf(x)
        return select((self.c == -1) & np.isinf(log), 0, (1 + self.c) * log)

    def logsf(self, x: Any) -> Any:
        t = select((self.c == 0) & np.isinf(x), 0, self.c * x)
        series = 1 - t * (1 / 2 - t * (1 / 3 - t * (1 / 4 - t * (1 / 5 - t * (1 / 6 - t / 7)))))
        return select(abs(t) < 3e-3, -x * series, -np.log1p(t) / self.c)

    def inverse_hazard(self, total: Any) -> Any:
        return total * special.exprel(self.c * total)


class Maximum(Law):
    """One whose `logcdf` is `-exp(reduced(x))`."""

    def reduced(self, x: Any) -> Any:
        return -x

    def restored(self, reduced: Any) -> Any:
        return -reduced

    def logcdf(self, x: Any) -> Any:
        return -np.exp(self.reduced(x))

    def cdf(self, x: Any) -> Any:
        return np.exp(self.logcdf(x))

    def sf(self, x: Any) -> Any:
        return -np.expm1(self.logcdf(x))

    def ppf(self, q: Any) -> Any:
        return self.restored(np.log(-np.log(q)))

    def isf(self, q: Any) -> Any:
        return self.restored(np.log(-np.log1p(-q)))


class Gumbel(Maximum, name="gumbel_r"):
    def logpdf(self, x: Any) -> Any:
        return -x - np.exp(-x)


class GeneralisedExtreme(Maximum, name="genextreme"):
    c: Any

    def is_valid(self) -> Any:
        return np.isfinite(self.c)

    def support(self) -> Any:
        end = 1 / self.c
        return select(self.c < 0, end, -math.inf), select(self.c > 0, end, math.inf)

    def reduced(self, x: Any) -> Any:
        return GeneralisedPareto(-self.c).logsf(x)

    def restored(self, reduced: Any) -> Any:
        return GeneralisedPareto(-self.c).inverse_hazard(-reduced)

    def logpdf(self, x: Any) -> Any:
        log = self.reduced(x)
        at_end = select((self.c == 1) & (x == 1), 0, -math.inf)
        return select(np.isinf(log), at_end, (1 - self.c) * log - np.exp(log))
