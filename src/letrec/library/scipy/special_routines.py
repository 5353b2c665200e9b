"""The functions of `scipy.special` that are no short formula: SciPy's own routines compute them.

Each has its slope here, in terms of others, so that they can be differentiated to any order.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy import special

from letrec.host.custom import custom_jvp
from letrec.host.routines import SpecialFunction
from letrec.library import registry
from letrec.library.intrinsics import (
    allocate,
    broadcast_shape,
    in_order_of_operands,
    load,
    primitive,
    select,
    store,
)
from letrec.library.numpy.arguments import ArrayLike, implements
from letrec.library.numpy.creation import as_operand, asarray, scalar_like, unwrapped
from letrec.library.numpy.dtypes import FLOAT
from letrec.library.numpy.shapes import as_vector, reshaped, stretched
from letrec.library.python.sequences import each
from letrec.library.registry import F, compile_time
from letrec.primitives.foreign import FOREIGN

_SLOPES: dict[np.ufunc, Callable[..., Any]] = {}


def slope_of(ufunc: np.ufunc) -> Callable[[F], F]:
    """Register a ufunc, given its derivative by its last operand from `(result, *operands)`."""

    def call(caller: Any, *operands: Any) -> Any:
        return caller.call(_apply, ufunc, *operands)

    def register(function: F) -> F:
        _SLOPES[ufunc] = function
        registry.implements(ufunc, is_rule=True)(call)
        return function

    return register


@compile_time
def _routine(ufunc: np.ufunc) -> SpecialFunction:
    return SpecialFunction("scipy.special.cython_special", ufunc.__name__, FLOAT)


@compile_time
def _slope(ufunc: np.ufunc) -> Any:
    return _SLOPES[ufunc]


@compile_time
def _result_dtype(ufunc: np.ufunc, operands: tuple[Any, ...]) -> Any:
    if len(operands) != ufunc.nin or any(map(np.iscomplexobj, operands)):
        raise NotImplementedError(
            f"`{ufunc.__name__}` of complex numbers, or with `out`, is not supported"
        )
    return ufunc(*operands).dtype


def _doubles(value: Any, shape: Any) -> Any:
    return as_vector(stretched(asarray(value, FLOAT), shape))


def _apply(ufunc: Any, *given: Any) -> Any:
    operands = each(as_operand, given)
    dtype = _result_dtype(ufunc, each(scalar_like, operands, 1))
    shape = broadcast_shape(*operands)
    vectors = each(_doubles, operands, shape)
    result = _evaluate(ufunc, vectors[:-1], vectors[-1])
    return unwrapped(in_order_of_operands(asarray(reshaped(result, *shape), dtype), operands))


@partial(custom_jvp, nondiff_argnums=(0, 1))
def _evaluate(ufunc: Any, parameters: Any, x: Any) -> Any:
    result = allocate(x.shape, FLOAT)
    for index in range(len(x)):
        operands = each(load, (*parameters, x), index)
        store(result, index, primitive(FOREIGN, _routine(ufunc), *operands, np.intc(0)))
    return result


@_evaluate.defjvp
def _tangent(ufunc: Any, parameters: Any, primals: Any, tangents: Any) -> Any:
    result = _evaluate(ufunc, parameters, primals[0])
    return result, _slope(ufunc)(result, *parameters, primals[0]) * tangents[0]


@slope_of(special.gamma)
def _gamma(y: Any, x: Any) -> Any:
    return y * special.digamma(x)


@implements(special.factorial)
def factorial(n: ArrayLike) -> Any:
    return select(n < 0, 0, special.gamma(asarray(n, FLOAT) + 1))


@implements(special.comb)
def combinations(N: ArrayLike, k: ArrayLike) -> Any:
    return select((k <= N) & (N >= 0) & (k >= 0), special.binom(N, k), 0)


@slope_of(special.binom)
def _binomial(y: Any, n: Any, k: Any) -> Any:
    return y * (special.digamma(n - k + 1) - special.digamma(k + 1))


@slope_of(special.gammainc)
def _lower_gamma(y: Any, a: Any, x: Any) -> Any:
    return np.exp(special.xlogy(a - 1, x) - x - special.gammaln(a))


@slope_of(special.gammaincc)
def _upper_gamma(y: Any, a: Any, x: Any) -> Any:
    return -_lower_gamma(y, a, x)


@slope_of(special.erfinv)
def _inverse_error(y: Any, x: Any) -> Any:
    return math.sqrt(math.pi) / 2 * np.exp(y * y)


@slope_of(special.ndtri)
def _normal_quantile(y: Any, p: Any) -> Any:
    return math.sqrt(2 * math.pi) * np.exp(y * y / 2)


@slope_of(special.log_ndtr)
def _log_normal_distribution(y: Any, x: Any) -> Any:
    return np.exp(-x * x / 2 - y) / math.sqrt(2 * math.pi)


@slope_of(special.exp1)
def _exponential_integral(y: Any, x: Any) -> Any:
    return -np.exp(-x) / x


@slope_of(special.jv)
def _bessel_j(y: Any, order: Any, x: Any) -> Any:
    return (special.jv(order - 1, x) - special.jv(order + 1, x)) / 2


@slope_of(special.j0)
def _bessel_j0(y: Any, x: Any) -> Any:
    return -special.j1(x)


@slope_of(special.j1)
def _bessel_j1(y: Any, x: Any) -> Any:
    return _bessel_j(y, 1.0, x)


@slope_of(special.iv)
def _bessel_i(y: Any, order: Any, x: Any) -> Any:
    return (special.iv(order - 1, x) + special.iv(order + 1, x)) / 2


@slope_of(special.i0)
def _bessel_i0(y: Any, x: Any) -> Any:
    return special.i1(x)


@slope_of(special.i1)
def _bessel_i1(y: Any, x: Any) -> Any:
    return _bessel_i(y, 1.0, x)


@slope_of(special.kv)
def _bessel_k(y: Any, order: Any, x: Any) -> Any:
    return -(special.kv(order - 1, x) + special.kv(order + 1, x)) / 2
