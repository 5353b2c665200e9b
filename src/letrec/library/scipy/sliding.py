"""Sums over a sliding window, which the filters of `ndimage` and `signal` share."""

from typing import Any

import numpy as np

from letrec.library.intrinsics import allocate, narrow, promoted, unrolled
from letrec.library.registry import outlined


def _window(padded: Any, corner: Any, shape: Any) -> Any:
    for axis in unrolled(padded.ndim):
        padded = narrow(padded, axis, corner[axis], shape[axis])
    return padded


@outlined
def correlated(padded: Any, weights: Any) -> Any:
    """Wherever the weights lie wholly inside. It takes one pass for each weight."""
    shape: Any = ()
    for axis in unrolled(padded.ndim):
        shape += (max(padded.shape[axis] - weights.shape[axis] + 1, 0),)
    total = allocate(shape, promoted(padded, weights))
    for corner in np.ndindex(weights.shape):
        total += weights[corner] * _window(padded, corner, shape)
    return total
