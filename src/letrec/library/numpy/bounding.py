"""Choosing, bounding, rounding and comparing within a tolerance, element by element."""

import math
from typing import Any

import numpy as np

from letrec.library.intrinsics import (
    as_index,
    convert,
    from_parts,
    in_fortran_order_if,
    is_complex,
    known,
    promoted,
    refuse,
    select,
)
from letrec.library.numpy.arguments import ArrayLike, implements
from letrec.library.numpy.assignment import into, spread_into
from letrec.library.numpy.creation import array, as_operand, asarray, unwrapped, wrapped
from letrec.library.numpy.dtypes import BOOL, finfo, iinfo, numpy_is_at_least


@implements(np.where)
def where(condition: ArrayLike, x: ArrayLike = None, y: ArrayLike = None, /) -> Any:
    if x is None and y is None:
        return np.nonzero(condition)
    x, y = as_operand(x), as_operand(y)
    if not numpy_is_at_least("2.5.0"):
        x, y = wrapped(x, promoted(x, y)), wrapped(y, promoted(x, y))
    return asarray(select(as_operand(condition), x, y))


@implements(np.clip)
def clip(
    a: ArrayLike,
    a_min: ArrayLike = None,
    a_max: ArrayLike = None,
    out: Any = None,
    *,
    min: ArrayLike = None,
    max: ArrayLike = None,
) -> Any:
    if (a_min is not None or a_max is not None) and (min is not None or max is not None):
        raise ValueError("`min` and `max` cannot be given together with `a_min` or `a_max`")
    return clip_method(a, min if a_min is None else a_min, max if a_max is None else a_max, out)


@implements(np.ndarray.clip, np.generic.clip)
def clip_method(
    a: ArrayLike, /, min: ArrayLike = None, max: ArrayLike = None, out: Any = None
) -> Any:
    a = a if isinstance(a, (np.ndarray, np.generic)) else unwrapped(array(a))
    if a.dtype.kind in ("i", "u") and a.dtype.itemsize < 8:
        # A Python integer beyond the dtype's range is a bound that never applies.
        limits = iinfo(a.dtype)
        min = int(np.maximum(min, limits.min)) if type(min) is int else min
        max = int(np.minimum(max, limits.max)) if type(max) is int else max
    raised = convert(a, a.dtype) if min is None else np.maximum(a, min)
    return spread_into(out, raised if max is None else np.minimum(raised, max))


@implements(np.round, np.around, np.ndarray.round, np.generic.round)
def rounded(a: ArrayLike, /, decimals: Any = 0, out: Any = None) -> Any:
    if out is not None:
        return into(out, rounded(a, decimals))
    a, digits = asarray(a), as_index(decimals)
    if is_complex(a):
        return from_parts(rounded(a.real, digits), rounded(a.imag, digits))
    if a.dtype is BOOL:
        refuse("rounding booleans")
    if a.dtype.kind != "f" and digits >= 0:
        return convert(a, a.dtype)
    scale = float(np.power(10.0, abs(digits)))
    value = np.rint(a * scale) / scale if digits >= 0 else np.rint(a / scale) * scale
    result = convert(value, a.dtype)
    return result if a.ndim < 2 or digits == 0 else in_fortran_order_if(result, a)


@implements(np.nan_to_num)
def nan_to_num(
    x: ArrayLike, copy: bool = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None
) -> Any:
    if not known(copy) and isinstance(x, np.ndarray):
        return unwrapped(into(x, nan_to_num(x, True, nan, posinf, neginf)))
    x = asarray(x)
    if is_complex(x):
        real = nan_to_num(x.real, nan=nan, posinf=posinf, neginf=neginf)
        return from_parts(real, nan_to_num(x.imag, nan=nan, posinf=posinf, neginf=neginf))
    if x.dtype.kind != "f":
        return convert(x, x.dtype)
    limits = finfo(x.dtype)
    top = convert(limits.max if posinf is None else posinf, x.dtype)
    bottom = convert(limits.min if neginf is None else neginf, x.dtype)
    bounded = select(x == math.inf, top, select(x == -math.inf, bottom, x))
    return select(x != x, convert(nan, x.dtype), bounded)


@implements(np.isclose)
def isclose(
    a: ArrayLike, b: ArrayLike, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: Any = False
) -> Any:
    a, b = as_operand(a), as_operand(b) * 1.0
    near = np.less_equal(abs(a - b), atol + rtol * abs(b)) & np.isfinite(b) | np.equal(a, b)
    return near | np.isnan(a) & np.isnan(b) if equal_nan else near


@implements(np.allclose)
def allclose(
    a: ArrayLike, b: ArrayLike, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: Any = False
) -> bool:
    return bool(np.all(isclose(a, b, rtol, atol, equal_nan)))


@implements(np.array_equal)
def array_equal(a1: ArrayLike, a2: ArrayLike, equal_nan: Any = False) -> bool:
    a, b = asarray(a1), asarray(a2)
    if a.ndim != b.ndim or a.shape != b.shape:
        return False
    return bool(np.all((a == b) | (a != a) & (b != b) if equal_nan else a == b))


@implements(np.array_equiv)
def array_equiv(a1: ArrayLike, a2: ArrayLike) -> bool:
    try:
        return bool(np.all(np.equal(a1, a2)))
    except ValueError:
        return False
