"""What the distributions of one variable share.

A *law* is a distribution in its standard form, without location and scale. Its fields are the
shapes, as floats or arrays of them. Its functions need only be right inside the support.
"""

import math
from dataclasses import dataclass, fields
from typing import Any, ClassVar, dataclass_transform

import numpy as np

from letrec.host.custom import stop_gradient
from letrec.host.wrappers import Data
from letrec.library.intrinsics import call_formula, select, with_slope
from letrec.library.registry import compile_time

LAWS: dict[str, type["Law"]] = {}
"""By the name that each has in `scipy.stats`."""


def with_slopes(value: Any, like: Any) -> Any:
    """`with_slope`, element by element."""
    return call_formula(np.add, with_slope, value, like)


@compile_time
def shape_names(law: Any) -> tuple[str, ...]:
    return tuple(field.name for field in fields(law))


def routines(*ufuncs: Any) -> list[Any]:
    """For each ufunc, the method that calls it with the shapes and then the point."""

    def method(ufunc: Any) -> Any:
        return lambda self, x: ufunc(*self.shapes(), x)

    return list(map(method, ufuncs))


@dataclass_transform(frozen_default=True)
class Law(Data):
    is_discrete: ClassVar[bool] = False
    ends: ClassVar[tuple[float, float]] = -math.inf, math.inf
    """The support, unless it depends on the shapes."""
    is_open: ClassVar[bool] = False
    """Whether the ends of the support count as outside it."""

    def __init_subclass__(cls, name: str | None = None) -> None:
        if name:
            LAWS[name] = dataclass(frozen=True)(cls)

    def shapes(self) -> Any:
        found: Any = ()
        for name in shape_names(type(self)):
            found += (getattr(self, name),)
        return found

    def is_valid(self) -> Any:
        valid = np.True_
        for shape in self.shapes():
            valid = valid & (shape > 0)
        return valid

    def support(self) -> Any:
        return self.ends

    def logpdf(self, x: Any) -> Any:
        raise NotImplementedError

    def pdf(self, x: Any) -> Any:
        return np.exp(self.logpdf(x))

    def cdf(self, x: Any) -> Any:
        return -np.expm1(self.logsf(x))

    def sf(self, x: Any) -> Any:
        return np.exp(self.logsf(x))

    def logcdf(self, x: Any) -> Any:
        below = self.cdf(x)
        return select(below < 0.5, np.log(below), np.log1p(-self.sf(x)))

    def logsf(self, x: Any) -> Any:
        above = self.sf(x)
        return select(above < 0.5, np.log(above), np.log1p(-self.cdf(x)))

    def ppf(self, q: Any) -> Any:
        return self.inverse_hazard(-np.log1p(-q))

    def isf(self, q: Any) -> Any:
        return self.inverse_hazard(-np.log(q))

    def inverse_hazard(self, total: Any) -> Any:
        """The point at which `-logsf` is this."""
        raise NotImplementedError

    def draw(self, rng: Any, size: Any) -> Any:
        return self.ppf(rng.uniform(size=size))

    def at_fixed_quantile(self, x: Any) -> Any:
        """A draw by rejection, which moves with the shapes as its quantile does."""
        return with_slopes(x, self.ppf(stop_gradient(self.cdf(x))))


class Positive(Law):
    ends = 0.0, math.inf


class Symmetric(Law):
    def sf(self, x: Any) -> Any:
        return self.cdf(-x)

    def logsf(self, x: Any) -> Any:
        return self.logcdf(-x)

    def isf(self, q: Any) -> Any:
        return 0 - self.ppf(q)
