"""Elementwise operators and reductions, where Relay's meaning is not one call of NumPy."""

import math
from typing import Any

import numpy as np

from letrec.library.intrinsics import unrolled


def as_tensor(value: Any) -> Any:
    """Relay's tensors without axes are NumPy scalars."""
    return value[()] if isinstance(value, np.ndarray) and value.ndim == 0 else value


def cast(x: Any, dtype: Any) -> Any:
    return x if x.dtype == dtype else x.astype(dtype)


def _require_divisor(b: Any) -> None:
    if b.dtype.kind != "f" and ((b == 0).any() if isinstance(b, np.ndarray) else b == 0):
        raise ZeroDivisionError("integer division by zero")


def floor_divide(a: Any, b: Any) -> Any:
    _require_divisor(b)
    return a // b


def floor_mod(a: Any, b: Any) -> Any:
    _require_divisor(b)
    return a % b


def divide(a: Any, b: Any) -> Any:
    """Integers round towards zero."""
    if a.dtype.kind == "f":
        return a / b
    return floor_divide(a, b) + ((a % b != 0) & ((a < 0) != (b < 0)))


def mod(a: Any, b: Any) -> Any:
    return np.fmod(a, b) if a.dtype.kind == "f" else a - divide(a, b) * b


def sigmoid(x: Any) -> Any:
    return 1 / (1 + np.exp(-x))


def erf(x: Any) -> Any:
    """NumPy has none, so compiled code has a rule in place of this."""
    return np.vectorize(math.erf, otypes=[x.dtype])(x)


def relu(x: Any) -> Any:
    return np.where(x <= 0, 0, x)


def leaky_relu(x: Any, alpha: float) -> Any:
    return np.where(x > 0, x, alpha * x)


def clip(x: Any, low: Any, high: Any) -> Any:
    return np.maximum(np.minimum(x, high), low)


def total(x: Any, axes: Any, keepdims: bool) -> Any:
    return x if len(axes) == 0 else np.sum(x, axes, x.dtype, keepdims=keepdims)


def largest(x: Any, axes: Any, keepdims: bool) -> Any:
    return x if len(axes) == 0 else np.max(x, axes, keepdims=keepdims)


def smallest(x: Any, axes: Any, keepdims: bool) -> Any:
    return x if len(axes) == 0 else np.min(x, axes, keepdims=keepdims)


def size_along(x: Any, axes: Any) -> Any:
    count = 1
    for axis in axes:
        count *= x.shape[axis]
    return count


def mean(x: Any, axes: Any, keepdims: bool) -> Any:
    count = np.int64(size_along(x, axes))
    if x.dtype.kind == "f":
        return total(x, axes, keepdims) / cast(count, x.dtype)
    # A narrow dtype may hold the sum and still not hold the count.
    wide = np.dtype("uint64" if x.dtype.kind == "u" else "int64")
    return cast(divide(cast(total(x, axes, keepdims), wide), cast(count, wide)), x.dtype)


def argmax(x: Any, axes: Any, keepdims: bool) -> Any:
    """Over several axes, the position counts through them in row order."""
    x = np.asarray(x)
    kept: Any = ()
    outer: Any = ()
    shape: Any = ()
    for axis in unrolled(x.ndim):
        if axis not in axes:
            kept, outer, shape = (*kept, axis), (*outer, x.shape[axis]), (*shape, x.shape[axis])
        elif keepdims:
            shape = (*shape, 1)
    rows = np.transpose(x, kept + axes).reshape((*outer, size_along(x, axes)))
    return np.reshape(np.argmax(rows, -1).astype(np.int32), shape)
