"""The functions of `math` that CPython computes itself, with the same bits."""

import math
from typing import Any

import numpy as np

from letrec.library.intrinsics import fixed, primitive, select, with_slope
from letrec.library.registry import implements, outlined
from letrec.primitives.scalar import PRODUCT_ERROR


def _with_slope(value: float, nearby: float) -> float:
    """An exact value, with the derivatives of a smooth formula for it."""
    return float(with_slope(value, nearby))


def _two_sum(a: float, b: float) -> tuple[float, float]:
    """A sum, and what it loses in rounding."""
    total = a + b
    share = total - a
    return total, fixed((a - (total - share)) + (b - share))


@implements(math.fsum)
def fsum(iterable: Any, /) -> float:
    """Two floats hold most sums exactly. What they cannot goes into Shewchuk's partials."""
    total = lost = special = infinite = 0.0
    partials: list[float] = []
    for number in iterable:
        x = float(number)
        if math.isfinite(x):
            total, error = _two_sum(total, x)
            lost, error = _two_sum(lost, error)
            if error != 0:
                if not math.isfinite(total):
                    raise OverflowError("intermediate overflow in fsum")
                _add_partial(partials, error)
        else:
            special, infinite = special + x, infinite + (x if x == x else 0.0)
    if infinite != infinite:
        raise ValueError("-inf + inf in fsum")
    if special != 0:
        return special
    if not partials:
        return total + lost
    _add_partial(partials, lost)
    _add_partial(partials, fixed(total))
    return _with_slope(_rounded_sum(partials), total)


@outlined
def _add_partial(partials: list[float], x: float) -> None:
    """The partials rise in size, and no two have a bit in the same place."""
    count = 0
    for index in range(len(partials)):
        x, error = _two_sum(x, partials[index])
        if error != 0:
            partials[count] = error
            count += 1
    while len(partials) > count:
        partials.pop()
    if x != 0:
        partials.append(x)


@outlined
def _rounded_sum(partials: list[float]) -> float:
    total = error = 0.0
    while partials and error == 0:
        total, error = _two_sum(total, partials.pop())
    # A tie was rounded to even, though smaller parts lie on its other side.
    if partials and (error < 0) == (partials[-1] < 0) and (total + 2 * error) - total == 2 * error:
        return total + 2 * error
    return total


def _length(coordinates: Any) -> float:
    """The root of a sum of squares in twice the precision. Each call gives the coordinates anew."""
    largest = total = lost = 0.0
    for x in coordinates():
        largest = max(largest, abs(x))
    scale = 2.0**-600 if largest > 2.0**400 else 2.0**600 if 0 < largest < 2.0**-400 else 1.0
    for x in coordinates():
        scaled = x * scale
        total, error = _two_sum(total, scaled * scaled)
        lost += error + float(primitive(PRODUCT_ERROR, None, scaled, scaled))
    root, length = float(np.sqrt(total)), largest
    if total != 0 and largest != math.inf:
        lost += (total - root * root) - float(primitive(PRODUCT_ERROR, None, root, root))
        length = float(np.divide(root + np.divide(lost, 2 * root), scale))
    return _with_slope(length, float(np.divide(select(total == 0, 0, root), scale)))


@implements(math.hypot)
def hypot(*coordinates: Any) -> float:
    return _length(lambda: (float(x) for x in coordinates))


@implements(math.dist)
def dist(p: Any, q: Any, /) -> float:
    start = p if hasattr(p, "__len__") else list(p)
    end = q if hasattr(q, "__len__") else list(q)
    return _length(lambda: (float(a) - float(b) for a, b in zip(start, end, strict=True)))


# Lanczos's approximation with 13 terms, as a ratio of polynomials from the constant term up.
_G = 6.024680040776729583740234375
_LANCZOS = (
    (23531376880.41076, 0.0),
    (42919803642.6491, 39916800.0),
    (35711959237.35567, 120543840.0),
    (17921034426.03721, 150917976.0),
    (6039542586.352028, 105258076.0),
    (1439720407.3117216, 45995730.0),
    (248874557.86205417, 13339535.0),
    (31426415.585400194, 2637558.0),
    (2876370.6289353725, 357423.0),
    (186056.26539522348, 32670.0),
    (8071.672002365816, 1925.0),
    (210.82427775157936, 66.0),
    (2.5066282746310002, 1.0),
)
_REVERSED = _LANCZOS[::-1]
_TINY = 1e-20
"""Below this, gamma is the reciprocal."""
_LAST_EXACT = 23


@outlined
def _lanczos_sum(x: float) -> float:
    above = below = 0.0
    if x < 5:
        for a, b in _REVERSED:
            above, below = above * x + a, below * x + b
    else:
        for a, b in _LANCZOS:
            above, below = above / x + a, below / x + b
    return above / below


@outlined
def _sin_pi(size: float) -> float:
    turn = math.fmod(size, 2.0)
    quarter = int(2 * turn + 0.5)
    angle = math.pi * (turn - quarter / 2)
    value = math.cos(angle) if quarter % 2 else math.sin(angle)
    return -value if 2 <= quarter <= 3 else value


def _require_no_pole(x: float) -> None:
    if x <= 0 and x == np.floor(x):
        raise ValueError("math domain error")


def _in_range(result: float) -> float:
    if math.isinf(result):
        raise OverflowError("math range error")
    return result


@outlined
def _log_gamma(x: float) -> float:
    size = abs(x)
    if not math.isfinite(x):
        return size
    _require_no_pole(x)
    if size < _TINY:
        return -math.log(size)
    result = math.log(_lanczos_sum(size)) - _G + (size - 0.5) * (math.log(size + _G - 0.5) - 1)
    if x < 0:
        result = math.log(math.pi) - math.log(abs(_sin_pi(size))) - math.log(size) - result
    return _with_slope(0.0, result) if x == 1 or x == 2 else _in_range(result)


@outlined
def _gamma(x: float) -> float:
    _require_no_pole(x)
    size, offset = abs(x), _G - 0.5
    if not math.isfinite(x):
        return x
    if size < _TINY:
        return _in_range(1 / x)
    if size > 200:
        return _in_range(math.inf if x > 0 else -0.0 / _sin_pi(size))
    base = size + offset
    drift = fixed((base - size) - offset if size > offset else (base - offset) - size)
    # The power comes in two halves where the whole of it would overflow.
    first = base ** (size - 0.5 if size < 140 else size / 2 - 0.25)
    second = 1.0 if size < 140 else first
    if x < 0:
        result = -math.pi / _sin_pi(size) / size * math.exp(base) / _lanczos_sum(size)
        return _in_range((result - drift * _G / base * result) / first / second)
    result = _lanczos_sum(size) / math.exp(base)
    result = (result + drift * _G / base * result) * first * second
    if x <= _LAST_EXACT and x == np.floor(x):
        return _with_slope(float(math.prod(float(k) for k in range(2, int(x)))), result)
    return _in_range(result)


@implements(math.gamma, function=_gamma)
@implements(math.lgamma, function=_log_gamma)
def gamma(function: Any, number: Any, /) -> float:
    return function(float(number))
