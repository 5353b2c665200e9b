"""Resizing an image, one axis at a time."""

from typing import Any

import numpy as np

from letrec.library.intrinsics import unrolled
from letrec.library.relay.elementwise import cast, round_away
from letrec.library.relay.indexing import take
from letrec.library.relay.shapes import with_axes


def _sources(extent: int, size: int, mode: str, dtype: Any) -> Any:
    """Where each pixel of the result lies in the operand."""
    at = cast(np.arange(size), dtype)
    if mode == "align_corners":
        return at * ((extent - 1) / max(size - 1, 1))
    if mode == "asymmetric" or (mode == "pytorch_half_pixel" and size == 1):
        return at * (extent / size)
    return (at + 0.5) * (extent / size) - (0.0 if mode == "tf_half_pixel_for_nn" else 0.5)


def _rounded(at: Any, rounding: str) -> Any:
    if rounding == "round":
        return round_away(at)
    if rounding == "round_prefer_floor":
        return np.ceil(at - 0.5)
    if rounding == "round_prefer_ceil":
        return np.floor(at + 0.5)
    return np.floor(at + 1e-5) if rounding == "floor" else np.ceil(at - 1e-5)


def _extent(x: Any, axis: int, size: Any) -> int:
    """A float is a factor."""
    return int(x.shape[axis] * size + 0.5) if isinstance(size, float) else size


def nearest(x: Any, sizes: Any, mode: str, rounding: str, dtype: Any) -> Any:
    for axis, wanted in sizes:
        extent, size = x.shape[axis], _extent(x, axis, wanted)
        # Which pixel is nearest can hang on the last bit, so this is float32 as in TVM.
        at = _rounded(_sources(extent, size, mode, np.dtype("float32")), rounding).astype(np.int64)
        x = take(x, at, axis, 0, "clip")
    return cast(x, dtype)


def _cubic(distance: Any, alpha: float) -> Any:
    """The weight in Keys' cubic convolution, up to a distance of 2."""
    near = ((alpha + 2) * distance - (alpha + 3)) * distance * distance + 1
    return np.where(distance <= 1, near, alpha * (distance - 1) * (distance - 2) * (distance - 2))


def interpolate(
    x: Any, sizes: Any, mode: str, alpha: Any, exclude: bool, working: Any, dtype: Any
) -> Any:
    """Cubic with an `alpha`, or else linear. `exclude` gives no weight to pixels past the edge."""
    x = cast(x, working)
    for axis, wanted in sizes:
        extent = x.shape[axis]
        at = _sources(extent, _extent(x, axis, wanted), mode, working)
        offsets = np.arange(0, 2) if alpha is None else np.arange(-1, 3)
        taps = np.floor(at).astype(np.int64) + offsets[:, None]
        distance = np.abs(cast(taps, working) - at)
        weights = 1 - distance if alpha is None else _cubic(distance, alpha)
        if exclude:
            weights = weights * ((taps >= 0) & (taps < extent))
            weights = weights / weights.sum(0)
        weights = with_axes(weights, unrolled(x.ndim - axis + 1)[2:])
        result = take(x, taps[0], axis, 0, "clip") * weights[0]
        for tap in range(1, len(taps)):
            result += take(x, taps[tap], axis, 0, "clip") * weights[tap]
        x = result
    return cast(x, dtype)
