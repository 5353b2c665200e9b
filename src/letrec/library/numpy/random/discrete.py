"""Distributions of integers."""

from typing import Any

import numpy as np
from numpy.random import Generator

from letrec.library.intrinsics import allocate, convert, store
from letrec.library.numpy.creation import asarray, zeros
from letrec.library.numpy.dtypes import INT, as_dtype
from letrec.library.numpy.random.draws import (
    anywhere,
    at,
    call,
    counts,
    flat,
    floats,
    is_many,
    parameter,
    require,
    sampled,
    shape_for,
    spread,
)
from letrec.library.registry import compile_time, implements

_UINT32, _UINT64 = np.dtype(np.uint32), np.dtype(np.uint64)
_LARGEST_RATE = 2.0**63 - 10 * 2.0**31.5
_LARGEST_URN = 10**9


def binomial_setup() -> Any:
    """Room for a `binomial_t`, in which the routine keeps what it has worked out of `n` and `p`."""
    return allocate((24,), INT)


@implements(Generator.binomial)
def binomial(self: Any, n: Any, p: Any, size: Any = None) -> Any:
    n, p = counts(n), floats(p)
    require((p >= 0) & (p <= 1), "p < 0, p > 1 or p is NaN")
    require(n >= 0, "n < 0")
    return sampled("binomial", INT, self, size, p, n, rest=(binomial_setup(),))


@implements(Generator.negative_binomial)
def negative_binomial(self: Any, n: Any, p: Any, size: Any = None) -> Any:
    n, p = floats(n), floats(p)
    require(n > 0, "n <= 0 or n is NaN")
    require((p > 0) & (p <= 1), "p <= 0, p > 1 or p is NaN")
    if anywhere((1 - p) / p * (n + 10 * np.sqrt(n)) > _LARGEST_RATE):
        raise ValueError("n too large or p too small")
    return sampled("negative_binomial", INT, self, size, n, p)


@implements(Generator.poisson)
def poisson(self: Any, lam: Any = 1.0, size: Any = None) -> Any:
    lam = floats(lam)
    require(lam >= 0, "lam < 0 or lam is NaN")
    require(lam <= _LARGEST_RATE, "lam value too large")
    return sampled("poisson", INT, self, size, lam)


@implements(Generator.geometric)
def geometric(self: Any, p: Any, size: Any = None) -> Any:
    p = floats(p)
    require((p > 0) & (p <= 1), "p <= 0, p > 1 or p is NaN")
    return sampled("geometric", INT, self, size, p)


@implements(Generator.logseries)
def logseries(self: Any, p: Any, size: Any = None) -> Any:
    p = floats(p)
    require((p >= 0) & (p < 1), "p < 0, p >= 1 or p is NaN")
    return sampled("logseries", INT, self, size, p)


@implements(Generator.zipf)
def zipf(self: Any, a: Any, size: Any = None) -> Any:
    a = floats(a)
    require(a > 1, "a <= 1 or a is NaN")
    return sampled("zipf", INT, self, size, a)


@implements(Generator.hypergeometric)
def hypergeometric(self: Any, ngood: Any, nbad: Any, nsample: Any, size: Any = None) -> Any:
    good, bad, taken = counts(ngood), counts(nbad), counts(nsample)
    require((good < _LARGEST_URN) & (bad < _LARGEST_URN), "ngood and nbad must be below 10**9")
    require((good >= 0) & (bad >= 0) & (taken >= 0), "ngood, nbad or nsample < 0")
    require(good + bad >= taken, "ngood + nbad < nsample")
    return sampled("hypergeometric", INT, self, size, good, bad, taken)


def up_to(rng: Any, top: int) -> int:
    """An integer from zero to `top` inclusive, by the method of `integers`."""
    return int(call("bounded_uint64", INT, rng, 0, top, 0, np.uint32(0)))


@compile_time
def _limits(dtype: Any) -> tuple[Any, Any]:
    if dtype.kind not in "biu":
        raise TypeError(f"Unsupported dtype {dtype!r} for integers")
    limits = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return np.int64(limits[0]), (np.uint64 if dtype == np.uint64 else np.int64)(limits[1])


@compile_time
def _bounded(pattern: str, dtype: Any) -> str:
    return pattern.format("bool" if dtype.kind == "b" else f"uint{8 * dtype.itemsize}")


@compile_time
def _unsigned(dtype: Any) -> Any:
    return np.dtype(f"u{dtype.itemsize}")


def _bound(value: Any) -> Any:
    value = parameter(value)
    if value.dtype is _UINT64:
        return value
    return asarray(value, INT) if is_many(value) else np.int64(int(value))


def _passed(value: Any, dtype: Any) -> Any:
    """C takes a narrow unsigned integer with its other bits clear."""
    bits = convert(value, _unsigned(dtype))
    return bits if bits.dtype is _UINT64 else convert(bits, _UINT32)


def _between(rng: Any, low: Any, span: Any, shape: Any, dtype: Any) -> Any:
    """Integers from `low` to `low + span` inclusive."""
    result, unmasked = zeros(shape, dtype), np.uint32(0)
    if not is_many(span):
        name = _bounded("bounded_{}_fill", dtype)
        bounds = _passed(low, dtype), _passed(span, dtype)
        call(name, None, rng, *bounds, result.size, unmasked, result)
        return result
    # Narrow draws share 32 random bits, and these hold what is left of them.
    left, bits = allocate((1,), _UINT32), allocate((1,), _UINT32)
    vector, low, span = flat(result), spread(low, shape), spread(span, shape)
    for index in range(len(vector)):
        args = _passed(at(low, index), dtype), _passed(at(span, index), dtype), _passed(0, dtype)
        if _unsigned(dtype) is _UINT64:
            value = call("bounded_uint64", INT, rng, *args, unmasked)
        else:
            name = _bounded("buffered_bounded_{}", dtype)
            value = call(name, _unsigned(dtype), rng, *args, unmasked, left, bits)
        store(vector, index, convert(value, dtype))
    return result


@implements(Generator.integers)
def integers(
    self: Any, low: Any, high: Any = None, size: Any = None, dtype: Any = INT, endpoint: Any = False
) -> Any:
    if high is None:
        return integers(self, 0, low, size, dtype, endpoint)
    low, high, element = _bound(low), _bound(high), as_dtype(dtype)
    least, greatest = _limits(element)
    if size is not None and 0 in shape_for(size):
        return zeros(size, element)
    require(low <= high if endpoint else low < high, "low > high" if endpoint else "low >= high")
    top = high - (0 if endpoint else 1)
    require((low >= least) & (top <= greatest), "low or high is out of bounds for the dtype")
    span = convert(top, INT) - convert(low, INT)
    shape = shape_for(size, span)
    if shape is not None:
        return _between(self, low, span, shape, element)
    if _unsigned(element) is _UINT64:
        value = convert(convert(low, INT) + up_to(self, span), element)
    else:
        value = _between(self, low, span, (), element)[()]
    return dtype(value) if dtype is int or dtype is bool else value
