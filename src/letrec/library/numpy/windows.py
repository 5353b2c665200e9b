"""Window functions."""

import math
from typing import Any

import numpy as np

from letrec.library.intrinsics import convert, in_order
from letrec.library.numpy.arguments import ArrayLike, implements
from letrec.library.numpy.creation import as_floats
from letrec.library.numpy.dtypes import FLOAT
from letrec.library.numpy.mapping import map_elements


def _ramp(count: Any) -> Any:
    """Even steps from -1 to 1, or a single zero."""
    return np.arange(1.0 - count, count, 2) / max(count - 1.0, 1.0)


@implements(np.hanning, level=0.5, swing=0.5)
@implements(np.hamming, level=0.54, swing=0.46)
def _raised_cosine(level: float, swing: float, M: Any) -> Any:
    return level + swing * np.cos(math.pi * _ramp(M))


@implements(np.blackman)
def blackman(M: Any) -> Any:
    return 0.42 + 0.5 * np.cos(math.pi * _ramp(M)) + 0.08 * np.cos(2 * math.pi * _ramp(M))


@implements(np.bartlett)
def bartlett(M: Any) -> Any:
    return 1 - abs(_ramp(M))


@implements(np.kaiser)
def kaiser(M: Any, beta: Any) -> Any:
    beta = convert(beta, FLOAT)
    return i0(beta * np.sqrt(1 - _ramp(M) ** 2)) / i0(beta)


def _bessel_series(x: Any) -> Any:
    """All terms are positive, so the series is accurate wherever it does not overflow."""
    quarter, count = convert(x, FLOAT) ** 2 / 4, 0
    term = total = np.float64(1)
    while count < 4 or term > 1e-17 * total:  # the first terms carry the derivatives at zero
        count += 1
        term *= quarter / (count * count)
        total += term
    return total


@implements(np.i0)
def i0(x: ArrayLike) -> Any:
    x = as_floats(x)
    return np.asarray(in_order(map_elements(_bessel_series, x, x.dtype), x))
