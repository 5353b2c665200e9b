"""`RandomState`, and so the functions of `np.random`, which are the methods of a global one.

Part of its state is private to NumPy, so each draw is a call of NumPy's own method. What is smooth
in its parameters is written out around a standard draw, as for a `Generator`.
"""

from typing import Any

import numpy as np
from numpy.random import RandomState

from letrec.frontend.ops import Intrinsic
from letrec.library.intrinsics import allocate, convert
from letrec.library.numpy.creation import asarray
from letrec.library.numpy.dtypes import FLOAT, INT, as_dtype
from letrec.library.numpy.random import continuous
from letrec.library.numpy.random.draws import (
    anywhere,
    finished,
    floats,
    parameter,
    shape_for,
)
from letrec.library.python.sequences import each
from letrec.library.registry import implements

in_numpy = Intrinsic("RandomState")
"""`(name, like, state, *args)`: what a method gives, which has the type of `like`."""

FLOATS = """beta chisquare f gamma gumbel laplace logistic noncentral_chisquare noncentral_f pareto
    power random random_sample rayleigh standard_cauchy standard_exponential standard_gamma
    standard_normal standard_t triangular vonmises wald weibull"""
INTEGERS = "binomial geometric hypergeometric logseries negative_binomial poisson zipf"


def _like(shape: Any, dtype: Any) -> Any:
    if shape is None:
        return 0.0 if dtype is FLOAT else 0
    return allocate((0,) * len(shape), dtype)


def drawn(name: str, dtype: Any, state: Any, size: Any, *given: Any) -> Any:
    parameters = each(parameter, given)
    shape = shape_for(size, *parameters)
    return in_numpy(name, _like(shape, dtype), state, *parameters, shape)


@implements(RandomState.rand, name="random_sample")
@implements(RandomState.randn, name="standard_normal")
def rand(name: str, self: Any, *extents: Any) -> Any:
    return drawn(name, FLOAT, self, extents if len(extents) > 0 else None)


@implements(RandomState.uniform)
def uniform(self: Any, low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Any:
    low = floats(low)
    width = floats(high) - low
    if anywhere(~np.isfinite(width)):
        raise OverflowError("Range exceeds valid bounds")
    shape = shape_for(size, width)
    return finished(low + width * drawn("random_sample", FLOAT, self, shape), shape)


def _noise(name: str, state: Any, shape: Any) -> Any:
    return drawn(name, FLOAT, state, shape)


for _function in continuous.normal, continuous.lognormal, continuous.exponential:
    implements(getattr(RandomState, _function.__name__), noise=_noise)(_function)


@implements(RandomState.randint)
def randint(self: Any, low: Any, high: Any = None, size: Any = None, dtype: Any = int) -> Any:
    shape = shape_for(size, parameter(low), parameter(low if high is None else high))
    if shape is None and dtype is not int and dtype is not bool:
        return in_numpy("randint", convert(0, as_dtype(dtype)), self, low, high, None, dtype)
    like = dtype(0) if shape is None else _like(shape, as_dtype(dtype))
    return in_numpy("randint", like, self, low, high, shape, dtype)


@implements(RandomState.permutation)
def permutation(self: Any, x: Any) -> Any:
    if isinstance(x, (int, np.integer)):
        return in_numpy("permutation", _like((0,), INT), self, int(x))
    members = asarray(x)
    return members[permutation(self, len(members))]


@implements(RandomState.shuffle)
def shuffle(self: Any, x: Any) -> None:
    order = permutation(self, len(x))
    x[:] = x[order] if isinstance(x, np.ndarray) else [x[index] for index in order]


@implements(RandomState.choice)
def choice(self: Any, a: Any, size: Any = None, replace: Any = True, p: Any = None) -> Any:
    members, shape = asarray(a), shape_for(size)
    if members.ndim > 1 or (members.ndim == 0 and members.dtype.kind == "f"):
        raise ValueError("a must be 1-dimensional or an integer")
    count = len(members) if members.ndim > 0 else int(members)
    chosen = in_numpy("choice", _like(shape, INT), self, count, shape, replace, p)
    return members[chosen] if members.ndim > 0 else chosen
