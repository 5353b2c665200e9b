"""`scipy.fft`: the transforms that it shares with `np.fft`."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import numpy as np
from scipy import fft

from letrec.library.intrinsics import in_order
from letrec.library.numpy import fourier  # noqa: F401
from letrec.library.registry import IMPLEMENTATIONS, implements


def _in_c_order(rule: Callable[..., Any]) -> Callable[..., Any]:
    """Unlike NumPy's, SciPy's transforms do not keep the order of their input."""

    @wraps(rule)
    def ordered(caller: Any, /, *args: Any, **keywords: Any) -> Any:
        return caller.call(in_order, rule(caller, *args, **keywords))

    return ordered


for _name in np.fft.__all__:
    _same = IMPLEMENTATIONS[id(getattr(np.fft, _name))]
    _function = _same.function if _name.endswith(("freq", "shift")) else _in_c_order(_same.function)
    implements(getattr(fft, _name), is_rule=_same.is_rule)(_function)
