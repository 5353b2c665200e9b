"""Convolution and pooling, on images of any number of dimensions.

`orders` holds the transpositions into the layout (batch, channel, space...) and out of it, and for
a convolution that of the kernel.
"""

import math
from typing import Any

import numpy as np

from letrec.library.intrinsics import unrolled
from letrec.library.relay.elementwise import cast, divide
from letrec.library.relay.reductions import total
from letrec.library.relay.shapes import on_axis, pad


def _padded(image: Any, value: Any, pads: Any) -> Any:
    return pad(image, value, ((0, 0), (0, 0), *pads))


def _under(tap: int, window: Any, strides: Any, dilation: Any, counts: Any) -> Any:
    """The key of what one element of the window sees, at each of `counts` positions."""
    key: Any = ()
    for axis in unrolled(len(window))[::-1]:
        first, tap = tap % window[axis] * dilation[axis], tap // window[axis]
        key = (slice(first, first + counts[axis] * strides[axis], strides[axis]), *key)
    return (slice(None), slice(None), *key)


def _windows(image: Any, window: Any, strides: Any, dilation: Any) -> Any:
    """Element (n, c, t, y, x) is what the window at (y, x) sees at its own element t."""
    counts: Any = ()
    for axis in unrolled(len(window)):
        room = image.shape[axis + 2] - (window[axis] - 1) * dilation[axis] - 1
        if room < 0:
            raise ValueError(f"a window of {window} does not fit in an image of {image.shape}")
        counts = (*counts, room // strides[axis] + 1)
    seen = np.zeros((*image.shape[:2], math.prod(window), *counts), image.dtype)
    for tap in range(math.prod(window)):
        seen[:, :, tap] = image[_under(tap, window, strides, dilation, counts)]
    return seen


def conv(
    x: Any, w: Any, sliding: Any, orders: Any, groups: int, by_multiplier: bool, dtype: Any
) -> Any:
    """One matrix product for each image and group, against the image's windows as columns."""
    image, kernel = np.transpose(cast(x, dtype), orders[0]), np.transpose(cast(w, dtype), orders[2])
    strides, dilation, pads = sliding
    if by_multiplier:
        kernel = kernel.reshape((-1, 1, *kernel.shape[2:]))
    if image.shape[1] != kernel.shape[1] * groups:
        raise ValueError(f"a kernel of {w.shape} does not fit an image of {x.shape}")
    seen = _windows(_padded(image, np.int64(0), pads), kernel.shape[2:], strides, dilation)
    taps, counts = math.prod(kernel.shape[1:]), seen.shape[3:]
    matrices = seen.reshape((len(image), groups, taps, math.prod(counts)))
    result = kernel.reshape((groups, len(kernel) // groups, taps)) @ matrices
    return np.transpose(result.reshape((len(image), len(kernel), *counts)), orders[1])


def conv_transpose(
    x: Any, w: Any, orders: Any, sliding: Any, groups: int, extra: Any, dtype: Any
) -> Any:
    """The steps of `conv` transposed: a product gives windows, which are added into place."""
    image, kernel = np.transpose(cast(x, dtype), orders[0]), np.transpose(cast(w, dtype), orders[2])
    strides, dilation, pads = sliding
    if image.shape[1] != len(kernel):
        raise ValueError(f"a kernel of {w.shape} does not fit an image of {x.shape}")
    inputs, window, counts = len(kernel) // groups, kernel.shape[2:], image.shape[2:]
    weights = kernel.reshape((groups, inputs, math.prod(kernel.shape[1:])))
    matrices = weights.mT @ image.reshape((len(image), groups, inputs, math.prod(counts)))
    shape: Any = (len(image), groups * kernel.shape[1])
    seen = matrices.reshape((*shape, math.prod(window), *counts))
    inside: Any = (slice(None), slice(None))
    for axis in unrolled(len(window)):
        reach = (counts[axis] - 1) * strides[axis] + (window[axis] - 1) * dilation[axis] + 1
        start, stop = pads[axis][0], reach + extra[axis] - pads[axis][1]
        if stop < start:
            raise ValueError(f"the padding {pads} is more than the result")
        shape, inside = (*shape, reach + extra[axis]), (*inside, slice(start, stop))
    result = np.zeros(shape, dtype)
    for tap in range(math.prod(window)):
        result[_under(tap, window, strides, dilation, counts)] += seen[:, :, tap]
    return np.transpose(result[inside], orders[1])


def max_pool(x: Any, orders: Any, window: Any, sliding: Any, lowest: Any) -> Any:
    strides, dilation, pads = sliding
    seen = _windows(_padded(np.transpose(x, orders[0]), lowest, pads), window, strides, dilation)
    return np.transpose(np.max(seen, 2), orders[1])


def avg_pool(x: Any, orders: Any, window: Any, sliding: Any, counted: Any, uncounted: Any) -> Any:
    """Of the padding, only the `counted` part adds to the divisor."""
    strides, dilation, pads = sliding
    image, zero = np.transpose(x, orders[0]), np.int64(0)
    mask = _padded(np.ones((1, 1, *image.shape[2:]), x.dtype), np.int64(1), counted)
    sums = total(_windows(_padded(image, zero, pads), window, strides, dilation), (2,), False)
    seen = _windows(_padded(mask, zero, uncounted), window, strides, dilation)
    return np.transpose(divide(sums, np.maximum(total(seen, (2,), False), 1)), orders[1])


def adaptive_pool(x: Any, sizes: Any, reduce: Any) -> Any:
    """`sizes` pairs each axis with its number of windows, which overlap unless they divide it."""
    for axis, size in sizes:
        extent = x.shape[axis]
        result = np.zeros((*x.shape[:axis], size, *x.shape[axis + 1 :]), x.dtype)
        for index in range(size):
            window = slice(index * extent // size, -(-(index + 1) * extent // size))
            result[on_axis(axis, index)] = reduce(x[on_axis(axis, window)], (axis,), False)
        x = result
    return x
