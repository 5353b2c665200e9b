"""Reductions that skip NaN."""

import math
from typing import Any

import numpy as np

from letrec.library.intrinsics import convert, select
from letrec.library.numpy.arguments import ArrayLike, Axis, implements
from letrec.library.numpy.complex_parts import squared_size
from letrec.library.numpy.creation import as_inexact, asarray
from letrec.library.numpy.reductions import (
    argmax,
    argmin,
    count_of,
    cumprod,
    cumsum,
    mean,
    prod,
    total,
)
from letrec.library.numpy.statistics import flat_root
from letrec.library.numpy.ufunc_methods import reduce


def _replaced(a: Any, value: Any) -> Any:
    a = asarray(a)
    return select(a != a, value, a) if a.dtype.kind in ("f", "c") else a


@implements(np.nansum)
def nansum(
    a: ArrayLike, axis: Axis = None, dtype: Any = None, out: Any = None, keepdims: bool = False
) -> Any:
    return total(_replaced(a, 0), axis, dtype, out, keepdims)


@implements(np.nanprod)
def nanprod(
    a: ArrayLike, axis: Any = None, dtype: Any = None, out: Any = None, keepdims: bool = False
) -> Any:
    return prod(_replaced(a, 1), axis, dtype, out, keepdims)


@implements(np.nancumsum)
def nancumsum(a: ArrayLike, axis: Any = None, dtype: Any = None, out: Any = None) -> Any:
    return cumsum(_replaced(a, 0), axis, dtype, out)


@implements(np.nancumprod)
def nancumprod(a: ArrayLike, axis: Any = None, dtype: Any = None, out: Any = None) -> Any:
    return cumprod(_replaced(a, 1), axis, dtype, out)


@implements(np.nanmean)
def nanmean(
    a: ArrayLike, axis: Axis = None, dtype: Any = None, out: Any = None, keepdims: bool = False
) -> Any:
    a = asarray(a)
    return mean(a, axis, dtype, out, keepdims, where=a == a)


@implements(np.nanvar)
def nanvar(a: ArrayLike, axis: Any = None, *, ddof: Any = 0, keepdims: bool = False) -> Any:
    a = as_inexact(a)
    gaps = select(a != a, 0, a - nanmean(a, axis, keepdims=True))
    freedom = count_of(a, axis, keepdims, a == a) - convert(ddof, a.real.dtype)
    return select(
        freedom > 0, total(squared_size(gaps), axis, keepdims=keepdims) / freedom, math.nan
    )


@implements(np.nanstd)
def nanstd(a: ArrayLike, axis: Any = None, *, ddof: Any = 0, keepdims: bool = False) -> Any:
    return flat_root(nanvar(a, axis, ddof=ddof, keepdims=keepdims))


@implements(np.nanmax)
def nanmax(
    a: ArrayLike, axis: Axis = None, out: Any = None, keepdims: bool = False, initial: Any = None
) -> Any:
    return reduce(np.fmax, a, axis, None, out, keepdims=keepdims, initial=initial)


@implements(np.nanmin)
def nanmin(
    a: ArrayLike, axis: Axis = None, out: Any = None, keepdims: bool = False, initial: Any = None
) -> Any:
    return reduce(np.fmin, a, axis, None, out, keepdims=keepdims, initial=initial)


def _comparable(a: Any, axis: Any, worst: float) -> Any:
    if np.size(a) > 0 and np.any(np.all(np.isnan(a), axis)):
        raise ValueError("All-NaN slice encountered")
    return _replaced(a, worst)


@implements(np.nanargmax)
def nanargmax(a: ArrayLike, axis: Any = None, *, keepdims: bool = False) -> Any:
    return argmax(_comparable(a, axis, -math.inf), axis, keepdims=keepdims)


@implements(np.nanargmin)
def nanargmin(a: ArrayLike, axis: Any = None, *, keepdims: bool = False) -> Any:
    return argmin(_comparable(a, axis, math.inf), axis, keepdims=keepdims)
