"""Finding a jump that moves with what is being differentiated.

Its motion adds a term to the derivative of an integral, which the slopes on its two sides lack.
"""

from typing import Any

import numpy as np

from letrec.library.registry import outlined

_HALVINGS = 40


@outlined
def _component(first: Any, middle: Any, last: Any, scales: Any) -> int:
    """The one that changes most unevenly, if any does."""
    chosen, most = -1, np.float64(0)
    for i in range(len(scales)):
        bend = abs(first[i] - 2 * middle[i] + last[i])
        least = 0.2 * abs(last[i] - first[i]) + 1e-6 * abs(middle[i])
        if bend > least and bend / scales[i] > most:
            chosen, most = i, bend / scales[i]
    return chosen


def has_moving_jump(f: Any, nudged: Any, first: Any, last: Any, scales: Any) -> bool:
    """Whether a function from [0, 1] to vectors has a jump that `nudged` does not have there.

    `first` and `last` are its values at the ends.
    """
    low, high, i = np.float64(0), np.float64(1), -1
    left = right = size = np.float64(0)
    for count in range(_HALVINGS):
        value = f((low + high) / 2)
        if count == 0:
            if (i := _component(first, value, last, scales)) < 0:
                return False
            left, right = first[i], last[i]
            size = abs(left - 2 * value[i] + right)
        if abs(value[i] - left) > abs(right - value[i]):
            high, right = (low + high) / 2, value[i]
        else:
            low, left = (low + high) / 2, value[i]
        if not abs(right - left) > size / 4:
            return False
    return bool(abs(nudged(high)[i] - nudged(low)[i]) < abs(right - left) / 2)
