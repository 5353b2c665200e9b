"""`scipy.ndimage`: linear filters, and sampling between the pixels."""

import math
from typing import Any

import numpy as np
from scipy import ndimage

from letrec.library.intrinsics import allocate, as_index, known, load, refuse, unrolled
from letrec.library.numpy.arguments import ArrayLike, implements
from letrec.library.numpy.creation import array, asarray
from letrec.library.numpy.dtypes import FLOAT
from letrec.library.registry import compile_time, outlined
from letrec.library.scipy.sliding import correlated

_PADDING = {
    "reflect": "symmetric", "grid-mirror": "symmetric", "mirror": "reflect", "nearest": "edge",
    "wrap": "wrap", "grid-wrap": "wrap", "constant": "constant", "grid-constant": "constant",
}  # fmt: skip
_MARGIN = 12
"""The pixels by which SciPy extends an image before it fits a spline with the mode "nearest"."""


@compile_time
def _padding(mode: Any) -> Any:
    if mode not in _PADDING:
        raise NotImplementedError(f"`mode={mode!r}` is not supported")
    return _PADDING[mode]


def _image(input: Any, output: Any) -> Any:
    if output is not None:
        refuse("`output`")
    if asarray(input).dtype.kind != "f":
        refuse("`scipy.ndimage` of an array that does not hold real floats")
    return asarray(input)


def _extended(image: Any, axis: int, widths: Any, padding: Any) -> Any:
    """`np.pad` along one axis, which gathers the margins alone."""
    sources = np.pad(np.arange(image.shape[axis]), widths, padding)
    before, after = sources[: widths[0]], sources[len(sources) - widths[1] :]
    return np.concatenate((np.take(image, before, axis), image, np.take(image, after, axis)), axis)


def _filtered(image: Any, weights: Any, mode: str, cval: Any, is_convolution: bool = False) -> Any:
    weights = asarray(weights, FLOAT)
    widths: Any = ()
    if weights.ndim != image.ndim or weights.size == 0:
        raise RuntimeError("filter weights array has incorrect shape.")
    if image.size == 0:
        return array(image)
    for size in weights.shape:
        before = (size - is_convolution) // 2
        widths += ((before, size - 1 - before),)
    if _padding(mode) == "constant":
        padded = np.pad(asarray(image, FLOAT), widths, constant_values=cval)
    else:
        padded = asarray(image, FLOAT)
        for axis in unrolled(image.ndim):
            if weights.shape[axis] > 1:
                padded = _extended(padded, axis, widths[axis], _padding(mode))
    return asarray(correlated(padded, np.flip(weights) if is_convolution else weights), image.dtype)


@implements(ndimage.correlate, flips=False)
@implements(ndimage.convolve, flips=True)
def correlate(
    flips: bool,
    input: ArrayLike,
    weights: ArrayLike,
    output: Any = None,
    mode: str = "reflect",
    cval: Any = 0.0,
) -> Any:
    return _filtered(_image(input, output), weights, mode, cval, flips)


def _gaussian(sigma: Any, order: int, truncate: Any, radius: Any) -> Any:
    """The weights for a convolution. A derivative of the bell is Hermite's polynomial times it."""
    radius = int(truncate * float(sigma) + 0.5) if radius is None else as_index(radius)
    if radius < 0 or order < 0:
        raise ValueError("`radius` and `order` must not be negative")
    x = np.arange(-radius, radius + 1) * (1 / float(sigma))
    bell = np.exp(-x * x / 2)
    weights, lower = bell / np.sum(bell), np.zeros_like(x)
    for n in range(order):
        weights, lower = -(x * weights + n / sigma * lower) / sigma, weights
    return weights


@implements(ndimage.gaussian_filter1d)
def gaussian_filter1d(
    input: ArrayLike,
    sigma: Any,
    axis: Any = -1,
    order: Any = 0,
    output: Any = None,
    mode: str = "reflect",
    cval: Any = 0.0,
    truncate: Any = 4.0,
    *,
    radius: Any = None,
) -> Any:
    image, weights = _image(input, output), _gaussian(sigma, as_index(order), truncate, radius)
    if not -image.ndim <= axis < image.ndim:
        raise np.exceptions.AxisError(f"axis {axis} is out of bounds")
    shape: Any = ()
    for at in unrolled(image.ndim):
        shape += (len(weights) if at == axis % image.ndim else 1,)
    return _filtered(image, weights.reshape(shape), mode, cval, True)


def _for_axis(value: Any, axis: int, rank: int) -> Any:
    if value is None or np.ndim(value) == 0:
        return value
    if len(value) != rank:
        raise RuntimeError("sequence argument must have length equal to input rank")
    return np.asarray(value)[axis]


@implements(ndimage.gaussian_filter)
def gaussian_filter(
    input: ArrayLike,
    sigma: Any,
    order: Any = 0,
    output: Any = None,
    mode: str = "reflect",
    cval: Any = 0.0,
    truncate: Any = 4.0,
    *,
    radius: Any = None,
) -> Any:
    image = array(_image(input, output))
    for axis in range(image.ndim):
        if (width := _for_axis(sigma, axis, image.ndim)) > 1e-15:
            n, reach = _for_axis(order, axis, image.ndim), _for_axis(radius, axis, image.ndim)
            image = gaussian_filter1d(
                image, width, axis, n, None, mode, cval, truncate, radius=reach
            )
    return image


@outlined
def _prefilter(c: Any, z: float, mirrors: bool) -> None:
    """Turns rows of samples into a spline's coefficients, by a recursion each way (Unser, 1993)."""
    n = len(c)
    c *= (1 - z) * (1 - 1 / z)
    first, far, power = c[0].copy(), z ** (n - mirrors), z
    c[0] += far * c[n - 1]
    for i in range(1, min(n - mirrors, 40)):  # the powers are then below rounding
        c[0] += power * (c[i] + far * c[n - 1 - i])
        power *= z
    c[0] = c[0] / (1 - far * far) if mirrors else first + c[0] * z / (1 - far * far)
    for i in range(1, n):
        c[i] += z * c[i - 1]
    c[n - 1] = (z * c[n - 2] + c[n - 1]) * z / (z * z - 1) if mirrors else c[n - 1] * z / (z - 1)
    for i in range(n - 2, -1, -1):
        c[i] = z * (c[i + 1] - c[i])


def _coefficients(image: Any, order: int, mirrors: bool) -> Any:
    pole = math.sqrt(8) - 3 if order == 2 else math.sqrt(3) - 2
    for _ in range(image.ndim):
        image = array(np.moveaxis(image, -1, 0), FLOAT)
        if len(image) > 1:
            _prefilter(image.reshape(len(image), -1), pole, mirrors)
    return image


def _folded(index: int, length: int, mode: str) -> int:
    if 0 <= index < length:
        return index
    if mode == "nearest" or length == 1:
        return 0 if index < 0 else length - 1
    period = 2 * length - (0 if mode == "reflect" else 2)
    index %= period
    return index if index < length else period - index - (mode == "reflect")


def _taps(x: Any, length: int, order: int, mode: str) -> Any:
    """The indices and the weights of the B-splines that are not zero at `x`."""
    floor = np.floor(x if order % 2 else x + 0.5)
    t, weights = x - floor, (np.float64(1),)
    if order == 1:
        weights = 1 - t, t  # type: ignore[assignment]
    elif order == 2:
        weights = (0.5 - t) ** 2 / 2, 0.75 - t * t, (0.5 + t) ** 2 / 2  # type: ignore[assignment]
    elif order == 3:
        s = 1 - t
        inner = (t * t * (t - 2) * 3 + 4) / 6, (s * s * (s - 2) * 3 + 4) / 6
        weights = s * s * s / 6, *inner, t * t * t / 6  # type: ignore[assignment]
    start, taps = int(floor) - order // 2, ()
    for at in unrolled(order + 1):
        taps += ((_folded(start + at, length, mode), weights[at]),)  # type: ignore[assignment]
    return taps


def _sample(values: Any, taps: Any, *index: int) -> Any:
    if len(taps) == 0:
        return load(values, *index)
    total = np.float64(0)
    for at, weight in taps[0]:
        total += weight * _sample(values, taps[1:], *index, at)
    return total


@implements(ndimage.map_coordinates)
def map_coordinates(
    input: ArrayLike,
    coordinates: ArrayLike,
    output: Any = None,
    order: int = 3,
    mode: str = "constant",
    cval: Any = 0.0,
    prefilter: bool = True,
) -> Any:
    image, given = _image(input, output), asarray(coordinates, FLOAT)
    if known(order) not in (0, 1, 2, 3):
        refuse("`map_coordinates` with an `order` above 3")
    if known(mode) not in ("constant", "nearest", "mirror", "reflect"):
        refuse('`map_coordinates` with a `mode` but "constant", "nearest", "mirror" or "reflect"')
    if given.ndim < 2 or len(given) != image.ndim or image.size == 0:
        raise RuntimeError("invalid shape for coordinate array")
    values, points = asarray(image, FLOAT), given.reshape(image.ndim, -1)
    if order > 1 and prefilter:
        if mode == "nearest":
            values, points = np.pad(values, _MARGIN, "edge"), points + _MARGIN
        values = _coefficients(values, order, mode in ("constant", "mirror"))
    found = allocate((points.shape[1],), image.dtype)
    for index in range(len(found)):
        is_inside, taps = True, ()
        for axis in unrolled(image.ndim):
            x, length = load(points, axis, index), values.shape[axis]
            if mode == "constant" and not 0 <= x <= length - 1:
                x, is_inside = np.float64(0), False
            taps += (_taps(x, length, order, mode),)  # type: ignore[assignment]
        found[index] = _sample(values, taps) if is_inside else np.float64(cval)
    return found.reshape(given.shape[1:])
