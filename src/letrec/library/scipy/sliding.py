"""Sums over a sliding window, which the filters of `ndimage` and `signal` share."""

from typing import Any

import numpy as np

from letrec.library.intrinsics import allocate, narrow, pick, promoted, unrolled
from letrec.library.registry import outlined


def _row(padded: Any, corner: Any, at: Any, length: int) -> Any:
    for axis in unrolled(len(at)):
        padded = pick(padded, 0, corner[axis] + at[axis])
    return narrow(padded, 0, corner[-1], length)


@outlined
def correlated(padded: Any, weights: Any) -> Any:
    """Wherever the weights lie wholly inside. Each row takes them all while it is cached."""
    shape: Any = ()
    for axis in unrolled(padded.ndim):
        shape += (max(padded.shape[axis] - weights.shape[axis] + 1, 0),)
    total = allocate(shape, promoted(padded, weights))
    for at in np.ndindex(shape[:-1]):
        row = total[at]
        for corner in np.ndindex(weights.shape):
            row += weights[corner] * _row(padded, corner, at, shape[-1])
    return total
