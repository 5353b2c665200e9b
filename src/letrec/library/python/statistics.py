"""The module `statistics`, in floating point where it works in fractions."""

import math
import statistics
import sys
from collections import Counter
from dataclasses import dataclass
from statistics import StatisticsError
from typing import Any, ClassVar, Self

from letrec.host.atomic import do
from letrec.host.standins import StandIn
from letrec.library.registry import implements, outlined

_SINCE_3_13 = sys.version_info >= (3, 13)
_Line = type(statistics.linear_regression([0, 1], [0, 1]))


def _at_least(count: int, data: Any) -> Any:
    items = list(data)
    if len(items) < count:
        raise StatisticsError(f"this needs at least {count} data points")
    return items


def _like(items: Any, value: float) -> Any:
    """A result has the class of the data, but for ints only if it is whole."""
    like = sum(items)
    if isinstance(like, int):
        return int(value) if value.is_integer() else value
    return type(like)(value)


def _centre(items: Any) -> float:
    """The mean. A second pass finds exactly what the first has rounded away."""
    first = math.fsum(items) / len(items)
    if not math.isfinite(first):
        return first
    return first + math.fsum(term for x in items for term in (float(x), -first)) / len(items)


@implements(statistics.fmean)
def fmean(data: Any, weights: Any = None) -> float:
    items = _at_least(1, data)
    if weights is None:
        return math.fsum(items) / len(items)
    factors = _paired(items, weights)
    if (total := math.fsum(factors)) == 0:
        raise StatisticsError("sum of weights must be non-zero")
    return math.fsum(x * w for x, w in zip(items, factors, strict=True)) / total


def _paired(items: Any, data: Any) -> Any:
    others = list(data)
    if len(others) != len(items):
        raise StatisticsError("both inputs must have the same number of data points")
    return others


@implements(statistics.mean)
def mean(data: Any) -> Any:
    items = _at_least(1, data)
    return _like(items, _centre(items))


@implements(statistics.geometric_mean)
def geometric_mean(data: Any) -> float:
    items = _at_least(1, data)
    if any(x < 0 or (x == 0 and not _SINCE_3_13) for x in items):
        raise StatisticsError("geometric mean requires positive numbers")
    if any(x == 0 for x in items):
        return 0.0 if all(math.isfinite(x) for x in items) else math.nan
    return math.exp(fmean(math.log(x) for x in items))


@implements(statistics.harmonic_mean)
def harmonic_mean(data: Any) -> Any:
    items = _at_least(1, data)
    if min(items) < 0:
        raise StatisticsError("harmonic mean does not support negative values")
    if len(items) == 1:
        return items[0]
    return 0 if min(items) == 0 else len(items) / math.fsum(1 / x for x in items)


@implements(statistics.median)
def median(data: Any) -> Any:
    items = sorted(_at_least(1, data))
    middle = len(items) // 2
    return items[middle] if len(items) % 2 else (items[middle - 1] + items[middle]) / 2


@implements(statistics.median_low, is_low=True)
@implements(statistics.median_high, is_low=False)
def median_low(is_low: bool, data: Any) -> Any:
    items = sorted(_at_least(1, data))
    return items[(len(items) - is_low) // 2]


@implements(statistics.multimode)
def multimode(data: Any) -> Any:
    counts = Counter(iter(data))
    most = max(counts.values(), default=0)
    return [value for value, count in counts.items() if count == most]


@implements(statistics.mode)
def mode(data: Any) -> Any:
    return multimode(_at_least(1, data))[0]


@implements(statistics.quantiles)
def quantiles(data: Any, *, n: int = 4, method: str = "exclusive") -> Any:
    items, cuts = sorted(_at_least(1 if _SINCE_3_13 else 2, data)), []
    if n < 1:
        raise StatisticsError("n must be at least 1")
    if _SINCE_3_13 and len(items) == 1:
        return items * (n - 1)
    if method not in ("inclusive", "exclusive"):
        raise ValueError(f"Unknown method: {method!r}")
    for i in range(1, n):
        place = i * (len(items) - 1) + n if method == "inclusive" else i * (len(items) + 1)
        above = min(max(place // n, 1), len(items) - 1)
        share = place - above * n
        cuts.append((items[above - 1] * (n - share) + items[above] * share) / n)
    return cuts


def _squares(items: Any, centre: Any) -> float:
    """The sum of squared deviations. For ints, scaling first keeps it exact."""
    if centre is None and isinstance(total := sum(items), int):
        count = len(items)
        return math.fsum(float(count * x - total) ** 2 for x in items) / count**2
    middle = _centre(items) if centre is None else centre
    return math.fsum((x - middle) * (x - middle) for x in items)


@implements(statistics.variance, takes_root=False)
@implements(statistics.stdev, takes_root=True)
def variance(takes_root: bool, data: Any, xbar: Any = None) -> Any:
    items = _at_least(2, data)
    spread = _squares(items, xbar) / (len(items) - 1)
    return math.sqrt(spread) if takes_root else _like(items, spread)


@implements(statistics.pvariance, takes_root=False)
@implements(statistics.pstdev, takes_root=True)
def pvariance(takes_root: bool, data: Any, mu: Any = None) -> Any:
    items = _at_least(1, data)
    spread = _squares(items, mu) / len(items)
    return math.sqrt(spread) if takes_root else _like(items, spread)


def _products(xs: Any, ys: Any) -> float:
    a, b = fmean(xs), fmean(_paired(xs, ys))
    return math.fsum((x - a) * (y - b) for x, y in zip(xs, ys, strict=True))


def _divided(above: float, below: float) -> float:
    if below == 0:
        raise StatisticsError("an input is constant")
    return above / below


@implements(statistics.covariance)
def covariance(x: Any, y: Any, /) -> float:
    return _products(_at_least(2, x), y) / (len(x) - 1)


@implements(statistics.correlation)
def correlation(x: Any, y: Any, /) -> float:
    return _divided(_products(_at_least(2, x), y), math.sqrt(_products(x, x) * _products(y, y)))


@implements(statistics.linear_regression)
def linear_regression(x: Any, y: Any, /) -> Any:
    slope = _divided(_products(_at_least(2, x), y), _products(x, x))
    return _Line(slope, fmean(y) - slope * fmean(x))


@dataclass(frozen=True)
class NormalLaw(StandIn):
    stands_for: ClassVar[type] = statistics.NormalDist
    is_immutable: ClassVar[bool] = True

    mean: float = 0.0
    stdev: float = 1.0

    @classmethod
    def read(cls, source: Any) -> Self:
        return cls(source.mean, source.stdev)

    def write(self, target: Any) -> None:
        do(statistics.NormalDist.__init__, target, self.mean, self.stdev)

    @property
    def variance(self) -> float:
        return self.stdev * self.stdev

    def zscore(self, x: Any) -> Any:
        return _divided(x - self.mean, self.stdev)

    def pdf(self, x: Any) -> float:
        return math.exp(-(self.zscore(x) ** 2) / 2) / (self.stdev * math.sqrt(math.tau))

    def cdf(self, x: Any) -> float:
        return math.erfc(-self.zscore(x) / math.sqrt(2)) / 2

    def inv_cdf(self, p: Any) -> float:
        if not 0 < p < 1:
            raise StatisticsError("p must be in the range 0.0 < p < 1.0")
        z = _lower_quantile(float(p)) if p <= 0.5 else -_lower_quantile(float(1 - p))
        return self.mean + self.stdev * z


@outlined
def _lower_quantile(p: float) -> float:
    """Newton's method on the logarithm of the tail, which is concave, from a point below."""
    z = -math.sqrt(-2 * math.log(p))
    for _ in range(8):
        tail = math.erfc(-z / math.sqrt(2)) / 2
        z -= math.log(tail / p) * tail * math.sqrt(math.tau) / math.exp(-z * z / 2)
    return z


@implements(statistics.NormalDist)
def normal(mu: Any = 0.0, sigma: Any = 1.0) -> Any:
    if sigma < 0:
        raise StatisticsError("sigma must be non-negative")
    return NormalLaw(float(mu), float(sigma))
