"""Convolution and correlation of vectors."""

from typing import Any

import numpy as np

from letrec.library.intrinsics import allocate, fill, load, narrow, one_of, promoted, store
from letrec.library.numpy.arguments import ArrayLike, implements
from letrec.library.numpy.complex_parts import conj
from letrec.library.numpy.creation import asarray
from letrec.library.numpy.shapes import ascontiguousarray, at_least_1d

_FEW_WEIGHTS, _IN_CACHE = 64, 1024


def _mode(mode: str) -> str:
    return one_of("mode", mode, ("valid", "same", "full"))


def _correlated(a: Any, v: Any, mode: str, round_up: Any) -> Any:
    """The sums of `a[k + i] * v[i]`. `round_up` says where the middle of an even overhang is."""
    if a.ndim != 1 or v.ndim != 1 or len(a) == 0 or len(v) == 0:
        raise ValueError("convolution and correlation need two vectors that are not empty")
    overhang, longest = min(len(a), len(v)) - 1, max(len(a), len(v))
    if mode == "full":
        skipped, count = 0, longest + overhang
    elif mode == "same":
        skipped, count = (overhang + round_up) // 2, longest
    else:
        skipped, count = overhang, longest - overhang
    result = allocate((count,), promoted(a, v))
    if len(v) < min(count, _FEW_WEIGHTS):
        _add_shifted(result, a, v, skipped - (len(v) - 1))
        return result
    a, v = ascontiguousarray(a), ascontiguousarray(v)
    for index in range(count):
        shift = index + skipped - (len(v) - 1)
        first = max(-shift, 0)
        size = min(len(v), len(a) - shift) - first
        products = narrow(a, 0, shift + first, size) * narrow(v, 0, first, size)
        store(result, index, np.sum(products, dtype=result.dtype))
    return result


def _add_shifted(result: Any, a: Any, v: Any, shift: int) -> None:
    """A weight at a time, since sums this short would not fill the vectors."""
    for start in range(0, len(result), _IN_CACHE):
        stop = min(start + _IN_CACHE, len(result))
        for index in range(len(v)):
            first = max(start, -shift - index)
            if (size := min(stop, len(a) - shift - index) - first) > 0:
                part = narrow(result, 0, first, size)
                fill(part, part + narrow(a, 0, first + shift + index, size) * load(v, index))


@implements(np.convolve)
def convolve(a: ArrayLike, v: ArrayLike, mode: str = "full") -> Any:
    return _correlated(at_least_1d(a), at_least_1d(v)[::-1], _mode(mode), False)


@implements(np.correlate)
def correlate(a: ArrayLike, v: ArrayLike, mode: str = "valid") -> Any:
    a, v = asarray(a), asarray(v)
    return _correlated(a, conj(v), _mode(mode), a.size < v.size)
