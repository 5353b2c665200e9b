"""No result is timed before it has agreed with an independent one."""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np

import letrec

_STEP = 1e-7


def leaves(value: Any) -> list[Any]:
    """The floats and float arrays, depth first."""
    found: list[Any] = []
    letrec.tree_map(found.append, value)
    return found


def require_close(who: str, got: Any, wanted: Any) -> None:
    """Integers must be equal, and the rest close for the precision of `wanted`."""
    got, wanted = np.asarray(got), np.asarray(wanted)
    tolerance = {"int64": 0, "float32": 1e-3, "float64": 1e-7}[wanted.dtype.name]
    gap = np.linalg.norm(got.reshape(wanted.shape) - wanted)
    if not gap <= tolerance * np.linalg.norm(wanted):
        sys.exit(f"{who} is off by {gap:.2g} in {np.linalg.norm(wanted):.2g}")


def require_slope(who: str, gradient: Any, loss: Callable[..., Any], *args: Any) -> None:
    """Against a central difference of CPython's, in float64 and in one random direction."""
    rng, (params, *data) = np.random.default_rng(0), args
    direction = letrec.tree_map(lambda x: rng.standard_normal(np.shape(x) or None), params)
    above, below = (
        loss(letrec.tree_map(lambda x, d, h=h: x + h * d, params, direction), *data)
        for h in (_STEP, -_STEP)
    )
    slope = (above - below) / (2 * _STEP)
    claimed = sum(map(np.vdot, leaves(gradient), leaves(direction)))
    length = np.linalg.norm([np.linalg.norm(leaf) for leaf in leaves(gradient)])
    if not abs(claimed - slope) <= 1e-3 * length:
        sys.exit(f"{who} gives the slope {claimed:.6g}, and finite differences {slope:.6g}")
