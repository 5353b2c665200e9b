"""Distributions of floats.

Where NumPy computes a draw as a smooth function of the parameters and of noise that does not depend
on them, that function is written out here, which makes the draw differentiable.
"""

from typing import Any

import numpy as np
from numpy.random import Generator

from letrec.library.intrinsics import convert, known, primitive, select
from letrec.library.numpy.assignment import update
from letrec.library.numpy.creation import as_shape, asarray
from letrec.library.numpy.dtypes import FLOAT, as_dtype
from letrec.library.numpy.random.draws import (
    anywhere,
    draw,
    finished,
    floats,
    is_many,
    named,
    non_negative,
    positive,
    sampled,
    shape_for,
    standard,
)
from letrec.library.registry import implements
from letrec.primitives.array import CONTIGUOUS, WRITABLE


def _size_with(size: Any, dtype: Any, out: Any, by_columns: bool = False) -> Any:
    """The size of the draws, which is that of `out` if there is one."""
    if out is None:
        return size
    is_packed = primitive(CONTIGUOUS, None, out) or (
        by_columns and primitive(CONTIGUOUS, None, out.T)
    )
    if not (is_packed and primitive(WRITABLE, None, out)):
        raise ValueError("Supplied output array must be contiguous and writable")
    if out.dtype is not dtype:
        raise TypeError("Supplied output array has the wrong type")
    if size is not None and as_shape(size) != out.shape:
        raise ValueError("size must match out.shape when used together")
    return out.shape


def _in_memory_order(out: Any, draws: Any) -> Any:
    if primitive(CONTIGUOUS, None, out):
        return update(out, draws)
    update(out.T, draws.reshape(out.T.shape))
    return out


@implements(Generator.random, name="standard_uniform")
@implements(Generator.standard_normal, name="standard_normal")
def random(name: str, self: Any, size: Any = None, dtype: Any = FLOAT, out: Any = None) -> Any:
    shape = shape_for(_size_with(size, as_dtype(dtype), out, by_columns=True))
    result = finished(standard(name, self, shape, as_dtype(dtype)), shape)
    return result if out is None else _in_memory_order(out, result)


@implements(Generator.standard_exponential)
def standard_exponential(
    self: Any, size: Any = None, dtype: Any = FLOAT, method: str = "zig", out: Any = None
) -> Any:
    if known(method) == "zig":
        return random("standard_exponential", self, size, dtype, out)
    if size is None and out is None:  # NumPy has this method only for arrays
        return float(random("standard_exponential_inv", self, (), dtype, out))
    return random("standard_exponential_inv", self, size, dtype, out)


@implements(Generator.standard_gamma)
def standard_gamma(
    self: Any, shape: Any, size: Any = None, dtype: Any = FLOAT, out: Any = None
) -> Any:
    k, dtype = non_negative("shape", shape), as_dtype(dtype)
    k = asarray(k, dtype) if is_many(k) else convert(k, dtype)
    extents = shape_for(_size_with(size, dtype, out), k)
    result = finished(draw(named("standard_gamma", "", dtype), dtype, self, extents, k), extents)
    return result if out is None else update(out, result)


# Differentiable in their parameters. Those that take their `noise` serve `RandomState` too.


@implements(Generator.uniform)
def uniform(self: Any, low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Any:
    low = floats(low)
    width = floats(high) - low
    if anywhere(~np.isfinite(width)):
        raise OverflowError("high - low range exceeds valid bounds")
    shape = shape_for(size, non_negative("high - low", width))
    return finished(low + width * standard("standard_uniform", self, shape), shape)


@implements(Generator.normal, noise=standard)
def normal(noise: Any, self: Any, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
    loc, scale = floats(loc), non_negative("scale", scale)
    shape = shape_for(size, loc, scale)
    return finished(loc + scale * noise("standard_normal", self, shape), shape)


@implements(Generator.lognormal, noise=standard)
def lognormal(noise: Any, self: Any, mean: Any = 0.0, sigma: Any = 1.0, size: Any = None) -> Any:
    mean, sigma = floats(mean), non_negative("sigma", sigma)
    shape = shape_for(size, mean, sigma)
    return finished(np.exp(mean + sigma * noise("standard_normal", self, shape)), shape)


@implements(Generator.exponential, noise=standard)
def exponential(noise: Any, self: Any, scale: Any = 1.0, size: Any = None) -> Any:
    scale = non_negative("scale", scale)
    shape = shape_for(size, scale)
    return finished(scale * noise("standard_exponential", self, shape), shape)


@implements(Generator.rayleigh)
def rayleigh(self: Any, scale: Any = 1.0, size: Any = None) -> Any:
    scale = non_negative("scale", scale)
    shape = shape_for(size, scale)
    return finished(scale * np.sqrt(2 * standard("standard_exponential", self, shape)), shape)


@implements(Generator.pareto)
def pareto(self: Any, a: Any, size: Any = None) -> Any:
    a = positive("a", a)
    shape = shape_for(size, a)
    return finished(np.expm1(standard("standard_exponential", self, shape) / a), shape)


@implements(Generator.power)
def power(self: Any, a: Any, size: Any = None) -> Any:
    a = positive("a", a)
    shape = shape_for(size, a)
    return finished((-np.expm1(-standard("standard_exponential", self, shape))) ** (1 / a), shape)


@implements(Generator.weibull)
def weibull(self: Any, a: Any, size: Any = None) -> Any:
    a = non_negative("a", a)
    shape = shape_for(size, a)
    # Where `a` is zero NumPy draws nothing and gives zero.
    return finished(draw("weibull", FLOAT, self, shape, floats(a != 0)) ** (1 / a), shape)


@implements(Generator.laplace, name="laplace")
@implements(Generator.gumbel, name="gumbel")
@implements(Generator.logistic, name="logistic")
def _shifted(name: str, self: Any, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
    loc, scale = floats(loc), non_negative("scale", scale)
    shape = shape_for(size, loc, scale)
    return finished(loc + scale * draw(name, FLOAT, self, shape, rest=(0.0, 1.0)), shape)


@implements(Generator.triangular)
def triangular(self: Any, left: Any, mode: Any, right: Any, size: Any = None) -> Any:
    left, mode, right = floats(left), floats(mode), floats(right)
    if anywhere((left > mode) | (mode > right) | (left == right)):
        raise ValueError("left <= mode <= right and left < right must hold")
    shape = shape_for(size, left, mode, right)
    u, base = standard("standard_uniform", self, shape), right - left
    rising = left + np.sqrt(u * ((mode - left) * base))
    falling = right - np.sqrt((1 - u) * ((right - mode) * base))
    return finished(select(u <= (mode - left) / base, rising, falling), shape)


@implements(Generator.gamma)
def gamma(self: Any, shape: Any, scale: Any = 1.0, size: Any = None) -> Any:
    """Differentiable in `scale` only."""
    k, scale = non_negative("shape", shape), non_negative("scale", scale)
    extents = shape_for(size, k, scale)
    return finished(scale * draw("gamma", FLOAT, self, extents, k, rest=(1.0,)), extents)


# Drawn by rejection, and so not differentiable


@implements(Generator.beta)
def beta(self: Any, a: Any, b: Any, size: Any = None) -> Any:
    return sampled("beta", FLOAT, self, size, positive("a", a), positive("b", b))


@implements(Generator.chisquare, name="chisquare")
@implements(Generator.standard_t, name="standard_t")
def _by_freedom(name: str, self: Any, df: Any, size: Any = None) -> Any:
    return sampled(name, FLOAT, self, size, positive("df", df))


@implements(Generator.noncentral_chisquare)
def noncentral_chisquare(self: Any, df: Any, nonc: Any, size: Any = None) -> Any:
    parameters = positive("df", df), non_negative("nonc", nonc)
    return sampled("noncentral_chisquare", FLOAT, self, size, *parameters)


@implements(Generator.f)
def f(self: Any, dfnum: Any, dfden: Any, size: Any = None) -> Any:
    return sampled("f", FLOAT, self, size, positive("dfnum", dfnum), positive("dfden", dfden))


@implements(Generator.noncentral_f)
def noncentral_f(self: Any, dfnum: Any, dfden: Any, nonc: Any, size: Any = None) -> Any:
    parameters = positive("dfnum", dfnum), positive("dfden", dfden), non_negative("nonc", nonc)
    return sampled("noncentral_f", FLOAT, self, size, *parameters)


@implements(Generator.standard_cauchy)
def standard_cauchy(self: Any, size: Any = None) -> Any:
    return sampled("standard_cauchy", FLOAT, self, size)


@implements(Generator.vonmises)
def vonmises(self: Any, mu: Any, kappa: Any, size: Any = None) -> Any:
    return sampled("vonmises", FLOAT, self, size, floats(mu), non_negative("kappa", kappa))


@implements(Generator.wald)
def wald(self: Any, mean: Any, scale: Any, size: Any = None) -> Any:
    return sampled("wald", FLOAT, self, size, positive("mean", mean), positive("scale", scale))
