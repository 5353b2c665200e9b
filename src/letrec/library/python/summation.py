"""`sum` and `math.sumprod`, which round as the CPython that is running does.

From 3.12 on they carry what each addition of Python's floats rounds away. The result is then not
that of adding in order, but its derivative still is, so those errors are constants.
"""

import builtins
import math
import sys
from typing import Any

from letrec.library.intrinsics import fixed, pair, primitive
from letrec.library.registry import implements
from letrec.primitives.scalar import PRODUCT_ERROR, SELECT

_SINCE_3_14 = sys.version_info >= (3, 14)
"""Whether ints and complex numbers are compensated too."""
_INT, _FLOAT, _COMPLEX, _OTHER = range(4)
"""The stages of a sum. It only moves on to later ones, and the middle two are compensated."""


def plain_sum(iterable: Any, /, start: Any = 0) -> Any:
    for item in iterable:
        start = start + item
    return start


def _two_sum(a: float, b: float) -> tuple[float, float]:
    """The sum and its rounding error, by Knuth's method, which has no branch."""
    total = a + b
    part = total - a
    return total, (a - (total - part)) + (b - part)


def _error(a: Any, b: Any) -> float:
    return _two_sum(fixed(a), fixed(b))[1]


def _corrected(total: float, error: float) -> float:
    counts = (abs(error) > 0) & (abs(error) < math.inf)  # with no branch for lanes to part at
    return total + primitive(SELECT, None, counts, error, -0.0)


def _stage(total: Any) -> int:
    if type(total) is complex and _SINCE_3_14:
        return _COMPLEX
    return _INT if type(total) is int else _FLOAT if type(total) is float else _OTHER


def _settled(total: Any, real: float, imag: float) -> Any:
    if _stage(total) == _COMPLEX:
        return pair(_corrected(total.real, real), _corrected(total.imag, imag))
    return _corrected(total, real) if type(total) is float else total


def _stays(total: Any, item: Any) -> bool:
    """Whether adding an item leaves a sum in its stage."""
    if _stage(total) == _COMPLEX:
        return isinstance(item, (int, float)) or type(item) is complex
    if type(total) is float:
        return isinstance(item, int) or type(item) is float
    return type(total) is int and (type(item) is int or type(item) is bool)


def compensated_sum(iterable: Any, /, start: Any = 0) -> Any:
    real, imag, is_staged = 0.0, 0.0, True
    for item in iterable:
        if not _stays(start, item):
            stage, start = _stage(start), _settled(start, real, imag) + item
            real, imag, is_staged = 0.0, 0.0, is_staged and stage < _stage(start) < _OTHER
            continue
        if type(start) is not int and (_SINCE_3_14 or type(item) is float) and is_staged:
            real += _error(start.real, item.real)
            if type(item) is complex:
                imag += _error(start.imag, item.imag)
        start = start + item
    return _settled(start, real, imag)


implements(builtins.sum)(compensated_sum if sys.version_info >= (3, 12) else plain_sum)


def _plus_product(parts: Any, x: float, y: float) -> Any:
    """A sum in three floats, the largest first, with the exact product of two more."""
    high, low, tiny = parts
    product = x * y
    low, first = _two_sum(low, primitive(PRODUCT_ERROR, None, x, y))
    low, second = _two_sum(low, _error(high, product))
    return high + product, low, tiny + first + second


def _rounded(parts: Any) -> float:
    high, low, tiny = parts
    return tiny + _error(low, high) + (low + high)


def _is_real(x: Any) -> bool:
    return type(x) is float or type(x) is int or type(x) is bool


def sum_of_products(p: Any, q: Any, /) -> Any:
    """Products of ints come first, then those with a float, and then any others."""
    total: Any = 0
    parts, stage = (0.0, 0.0, 0.0), _INT
    for x, y in zip(p, q, strict=True):
        if stage == _INT and type(x) is int and type(y) is int:
            total += x * y
            continue
        has_float = type(x) is float or type(y) is float
        if has_float and _is_real(x) and _is_real(y) and stage != _OTHER:
            following = _plus_product(parts, float(x), float(y))
            if math.isfinite(following[0]):
                parts, stage = following, _FLOAT
                continue
        if stage == _FLOAT:
            total = total + _rounded(parts)
        total, stage = total + x * y, _OTHER
    return total + _rounded(parts) if stage == _FLOAT else total


if sys.version_info >= (3, 12):
    implements(math.sumprod)(sum_of_products)
