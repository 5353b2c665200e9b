"""Elementwise functions that are formulas in others. Fusion makes each of them one loop."""

import math
from typing import Any

import numpy as np

from letrec.library.creation import as_dtype, as_operand
from letrec.library.intrinsics import convert, select
from letrec.library.registry import implements


def _truth(x: Any) -> Any:
    return convert(as_operand(x), as_dtype(bool))


@implements(np.square)
def square(x: Any, /) -> Any:
    return np.multiply(x, x)


@implements(np.isnan)
def is_nan(x: Any, /) -> Any:
    return np.not_equal(x, x)


@implements(np.isinf)
def is_infinite(x: Any, /) -> Any:
    return np.equal(np.abs(x), math.inf)


@implements(np.isfinite)
def is_finite(x: Any, /) -> Any:
    return np.less(np.abs(x), math.inf)


@implements(np.logical_not)
def logical_not(x: Any, /) -> Any:
    return ~_truth(x)


@implements(np.logical_and)
def logical_and(a: Any, b: Any, /) -> Any:
    return _truth(a) & _truth(b)


@implements(np.logical_or)
def logical_or(a: Any, b: Any, /) -> Any:
    return _truth(a) | _truth(b)


@implements(np.logical_xor)
def logical_xor(a: Any, b: Any, /) -> Any:
    return _truth(a) ^ _truth(b)


@implements(np.radians, np.deg2rad)
def radians(x: Any, /) -> Any:
    return np.multiply(x, math.pi / 180)


@implements(np.degrees, np.rad2deg)
def degrees(x: Any, /) -> Any:
    return np.multiply(x, 180 / math.pi)


@implements(np.logaddexp)
def log_add_exp(a: Any, b: Any, /) -> Any:
    a, b = as_operand(a), as_operand(b)
    first = np.greater(a, b)
    top, bottom = select(first, a, b), select(first, b, a)
    # Equal infinities would otherwise give NaN.
    gap = select(np.isinf(top) & (top == bottom), 0, bottom - top)
    return top + np.log1p(np.exp(gap))


@implements(np.where)
def where(condition: Any, x: Any = None, y: Any = None, /) -> Any:
    if x is None and y is None:
        return np.nonzero(condition)
    return np.asarray(select(as_operand(condition), as_operand(x), as_operand(y)))


@implements(np.clip, np.ndarray.clip)
def clip(a: Any, a_min: Any = None, a_max: Any = None) -> Any:
    raised = np.positive(a) if a_min is None else np.maximum(a, a_min)
    return raised if a_max is None else np.minimum(raised, a_max)
