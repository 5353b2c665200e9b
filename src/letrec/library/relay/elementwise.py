"""Elementwise operators, where Relay's meaning is not one call of NumPy."""

import math
from typing import Any

import numpy as np


def as_tensor(value: Any) -> Any:
    """Relay's tensors without axes are NumPy scalars."""
    return value[()] if isinstance(value, np.ndarray) and value.ndim == 0 else value


def cast(x: Any, dtype: Any) -> Any:
    return x if x.dtype == dtype else x.astype(dtype)


def cast_like(x: Any, model: Any) -> Any:
    return cast(x, model.dtype)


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


def trunc_divide(a: Any, b: Any) -> Any:
    return np.trunc(a / b) if a.dtype.kind == "f" else divide(a, b)


def mod(a: Any, b: Any) -> Any:
    return np.fmod(a, b) if a.dtype.kind == "f" else a - divide(a, b) * b


def round_away(x: Any) -> Any:
    """Halves round away from zero, as in C."""
    whole = np.trunc(x)
    return np.where(np.abs(x - whole) >= 0.5, whole + np.sign(x), whole)


def rsqrt(x: Any) -> Any:
    return 1 / np.sqrt(x)


def sigmoid(x: Any) -> Any:
    return 1 / (1 + np.exp(-x))


def erf(x: Any) -> Any:
    """NumPy has none, so compiled code has a rule in place of this."""
    return np.vectorize(math.erf, otypes=[x.dtype])(x)


def relu(x: Any) -> Any:
    return np.where(x <= 0, 0, x)


def leaky_relu(x: Any, alpha: Any) -> Any:
    return np.where(x > 0, x, alpha * x)


def clip(x: Any, low: Any, high: Any) -> Any:
    return np.maximum(np.minimum(x, high), low)
