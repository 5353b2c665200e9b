"""`scipy.fft`: the transforms that it shares with `np.fft`.

Unlike NumPy's, they do not keep the order of their input. `overwrite_x` and `workers` only allow
something, and change no result.
"""

from typing import Any

import numpy as np
from scipy import fft

from letrec.library.intrinsics import in_order
from letrec.library.numpy import fourier  # noqa: F401
from letrec.library.numpy.arguments import ArrayLike, Axis, implements
from letrec.library.registry import IMPLEMENTATIONS, compile_time
from letrec.library.registry import implements as register


def _listed(value: Any) -> Any:
    return (value,) if isinstance(value, (int, np.integer)) else value


def _along_one_axis(name: str) -> None:
    same = getattr(np.fft, name)

    @implements(getattr(fft, name))
    def transform(
        x: ArrayLike,
        n: Any = None,
        axis: Axis = -1,
        norm: Any = None,
        overwrite_x: bool = False,
        workers: Any = None,
    ) -> Any:
        return in_order(same(x, n, axis, norm))


def _along_axes(name: str, usual: Any) -> None:
    same = getattr(np.fft, name)

    @implements(getattr(fft, name))
    def transform(
        x: ArrayLike,
        s: Any = None,
        axes: Any = usual,
        norm: Any = None,
        overwrite_x: bool = False,
        workers: Any = None,
    ) -> Any:
        return in_order(same(x, _listed(s), _distinct(axes, np.ndim(x)), norm))


@compile_time
def _distinct(axes: Any, rank: int) -> tuple[int, ...] | None:
    if axes is None:
        return None
    chosen = tuple(np.atleast_1d(axes).tolist())
    if not all(-rank <= axis < rank for axis in chosen):
        raise ValueError("axes exceeds dimensionality of input")
    if len({axis % rank for axis in chosen}) < len(chosen):
        raise ValueError("all axes must be unique")
    return chosen


for _name in np.fft.__all__:
    if _name.endswith(("freq", "shift")):
        _same = IMPLEMENTATIONS[id(getattr(np.fft, _name))]
        register(getattr(fft, _name), is_rule=_same.is_rule)(_same.function)
    elif _name.endswith("fft"):
        _along_one_axis(_name)
    else:
        _along_axes(_name, (-2, -1) if _name.endswith("2") else None)
