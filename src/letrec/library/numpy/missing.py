"""Reductions that skip NaN."""

import math
from typing import Any

import numpy as np

from letrec.library.intrinsics import convert, select
from letrec.library.numpy.arguments import ArrayLike, Axis, implements
from letrec.library.numpy.complex_parts import squared_size
from letrec.library.numpy.creation import as_inexact, asarray
from letrec.library.numpy.reductions import (
    count_of,
    mean,
)
from letrec.library.numpy.statistics import flat_root
from letrec.library.numpy.ufunc_methods import reduce


def _replaced(a: Any, value: Any) -> Any:
    a = asarray(a)
    return select(a != a, value, a) if a.dtype.kind in ("f", "c") else a


@implements(np.nansum, reduction=np.sum, neutral=0)
@implements(np.nanprod, reduction=np.prod, neutral=1)
def nansum(
    reduction: Any,
    neutral: int,
    a: ArrayLike,
    axis: Axis = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
) -> Any:
    return reduction(_replaced(a, neutral), axis, dtype, out, keepdims)


@implements(np.nancumsum, scan=np.cumsum, neutral=0)
@implements(np.nancumprod, scan=np.cumprod, neutral=1)
def nancumsum(
    scan: Any, neutral: int, a: ArrayLike, axis: Axis = None, dtype: Any = None, out: Any = None
) -> Any:
    return scan(_replaced(a, neutral), axis, dtype, out)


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
        freedom > 0, np.sum(squared_size(gaps), axis, keepdims=keepdims) / freedom, math.nan
    )


@implements(np.nanstd)
def nanstd(a: ArrayLike, axis: Any = None, *, ddof: Any = 0, keepdims: bool = False) -> Any:
    return flat_root(nanvar(a, axis, ddof=ddof, keepdims=keepdims))


@implements(np.nanmax, ufunc=np.fmax)
@implements(np.nanmin, ufunc=np.fmin)
def nanmax(
    ufunc: Any,
    a: ArrayLike,
    axis: Axis = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
) -> Any:
    return reduce(ufunc, a, axis, None, out, keepdims=keepdims, initial=initial)


@implements(np.nanargmax, search=np.argmax, worst=-math.inf)
@implements(np.nanargmin, search=np.argmin, worst=math.inf)
def nanargmax(
    search: Any, worst: float, a: ArrayLike, axis: Axis = None, *, keepdims: bool = False
) -> Any:
    if np.size(a) > 0 and np.any(np.all(np.isnan(a), axis)):
        raise ValueError("All-NaN slice encountered")
    return search(_replaced(a, worst), axis, keepdims=keepdims)
