"""Integrals of samples."""

from typing import Any

import numpy as np
from scipy import integrate

from letrec.library.numpy.arguments import ArrayLike, implements


def _along(y: Any, x: Any, dx: Any, axis: int) -> Any:
    """The samples and their spacings, with the axis last."""
    y = np.moveaxis(y, axis, -1)
    if x is None:
        return y, np.full(max(y.shape[-1] - 1, 0), dx)
    x = x if x.ndim == 1 else np.moveaxis(x, axis, -1)
    if x.shape[-1] != y.shape[-1]:
        raise ValueError("If given, length of x along axis must be the same as y.")
    return y, x[..., 1:] - x[..., :-1]


@implements(integrate.trapezoid)
def trapezoid(y: ArrayLike, x: ArrayLike = None, dx: Any = 1.0, axis: int = -1) -> Any:
    return np.trapezoid(y, x, dx, axis)


@implements(integrate.cumulative_trapezoid)
def cumulative_trapezoid(
    y: ArrayLike, x: ArrayLike = None, dx: Any = 1.0, axis: int = -1, initial: Any = None
) -> Any:
    y, h = _along(y, x, dx, axis)
    if y.shape[-1] == 0 or (initial is not None and initial != 0):
        raise ValueError("At least one point is required, and `initial` must be `None` or `0`.")
    sums = np.cumsum((dx if x is None else h) * (y[..., 1:] + y[..., :-1]) / 2.0, axis=-1)
    if initial is not None:
        sums = np.concatenate([np.zeros((*sums.shape[:-1], 1), sums.dtype), sums], axis=-1)
    return np.moveaxis(sums, -1, axis)


def _ratio(a: Any, b: Any) -> Any:
    return np.where(b != 0, a / b, 0.0)


@implements(integrate.simpson)
def simpson(y: ArrayLike, x: ArrayLike = None, *, dx: Any = 1.0, axis: int = -1) -> Any:
    y, h = _along(y, x, dx, axis)
    count = y.shape[-1]
    end = count - 1 - (count - 1) % 2
    a, b = h[..., 0:end:2], h[..., 1:end:2]
    weighted = (
        y[..., 0:end:2] * (2 - _ratio(b, a))
        + y[..., 1:end:2] * (a + b) * _ratio(a + b, a * b)
        + y[..., 2 : end + 1 : 2] * (2 - _ratio(a, b))
    )
    total = np.sum((a + b) / 6 * weighted, axis=-1)
    if count == 2:
        return total + h[..., 0] * (y[..., 0] + y[..., 1]) / 2
    if count % 2 == 0:
        # The last interval lies under the parabola through the last three points.
        a, b = h[..., -2], h[..., -1]
        last = y[..., -1] * _ratio(2 * b * b + 3 * a * b, a + b) + y[..., -2] * _ratio(
            b * b + 3 * a * b, a
        )
        return total + (last - y[..., -3] * _ratio(b**3, a * (a + b))) / 6
    return total
