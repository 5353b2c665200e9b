"""The layers of neural networks."""

from typing import Any

import numpy as np

from letrec.library.intrinsics import unrolled
from letrec.library.relay.elementwise import cast, divide, mean, total
from letrec.library.relay.shapes import pad, with_axes


def dense(x: Any, w: Any, dtype: Any) -> Any:
    return cast(x, dtype) @ cast(w, dtype).T


def batch_matmul(a: Any, b: Any, order_a: Any, order_b: Any, dtype: Any) -> Any:
    return np.transpose(cast(a, dtype), order_a) @ np.transpose(cast(b, dtype), order_b)


def _along(vector: Any, x: Any, axis: int) -> Any:
    """`vector`, shaped to lie along one axis of `x`."""
    if len(vector) != x.shape[axis]:
        raise ValueError(f"a vector of {len(vector)} does not fit axis {axis} of {x.shape}")
    return with_axes(vector, unrolled(x.ndim - axis)[1:])


def bias_add(x: Any, bias: Any, axis: int) -> Any:
    return x + _along(bias, x, axis)


def softmax(x: Any, axis: int) -> Any:
    powers = np.exp(x - np.max(x, axis, keepdims=True))
    return powers / np.sum(powers, axis, keepdims=True)


def log_softmax(x: Any, axis: int) -> Any:
    shifted = x - np.max(x, axis, keepdims=True)
    return shifted - np.log(np.sum(np.exp(shifted), axis, keepdims=True))


def _affine(x: Any, gamma: Any, beta: Any, axis: int, center: bool, scale: bool) -> Any:
    scaled = x * _along(gamma, x, axis) if scale else x
    return bias_add(scaled, beta, axis) if center else scaled


def batch_norm(
    x: Any,
    gamma: Any,
    beta: Any,
    average: Any,
    variance: Any,
    axis: int,
    epsilon: float,
    center: bool,
    scale: bool,
) -> Any:
    factor = _along(1 / np.sqrt(variance + epsilon), x, axis)
    normal = (x - _along(average, x, axis)) * factor
    return _affine(normal, gamma, beta, axis, center, scale), average, variance


def layer_norm(
    x: Any, gamma: Any, beta: Any, axis: int, epsilon: float, center: bool, scale: bool
) -> Any:
    centred = x - mean(x, (axis,), True)
    normal = centred / np.sqrt(mean(centred * centred, (axis,), True) + epsilon)
    return _affine(normal, gamma, beta, axis, center, scale)


def dropout(x: Any) -> Any:
    """At inference it drops nothing, so the mask is all ones."""
    return x, np.ones_like(x)[()]


def _padded(image: Any, value: Any, pads: Any) -> Any:
    return pad(image, value, ((0, 0), (0, 0), *pads))


def _windows(image: Any, window: Any, strides: Any, dilation: Any) -> Any:
    """Element (n, c, i, j, y, x) is what the window at (y, x) sees at its own (i, j)."""
    batch, channels, height, width = image.shape
    rows = (height - (window[0] - 1) * dilation[0] - 1) // strides[0] + 1
    columns = (width - (window[1] - 1) * dilation[1] - 1) // strides[1] + 1
    if rows < 1 or columns < 1:
        raise ValueError(f"a window of {window} does not fit in an image of {image.shape}")
    seen = np.zeros((batch, channels, window[0], window[1], rows, columns), image.dtype)
    for tap in range(window[0] * window[1]):
        i, j = tap // window[1], tap % window[1]
        moved = image[:, :, i * dilation[0] :: strides[0], j * dilation[1] :: strides[1]]
        seen[:, :, i, j] = moved[:, :, :rows, :columns]
    return seen


def conv2d(
    x: Any,
    w: Any,
    orders: Any,
    strides: Any,
    dilation: Any,
    pads: Any,
    groups: int,
    by_multiplier: bool,
    dtype: Any,
) -> Any:
    """One matrix product for each image and group, against the image's windows as columns."""
    image, kernel = np.transpose(cast(x, dtype), orders[0]), np.transpose(cast(w, dtype), orders[2])
    if by_multiplier:
        kernel = kernel.reshape((-1, 1, *kernel.shape[2:]))
    outputs, inputs, height, width = kernel.shape
    if image.shape[1] != inputs * groups:
        raise ValueError(f"nn.conv2d: a kernel of {w.shape} does not fit an image of {x.shape}")
    seen = _windows(_padded(image, np.int64(0), pads), (height, width), strides, dilation)
    batch, _, _, _, rows, columns = seen.shape
    taps = inputs * height * width
    matrices = seen.reshape((batch, groups, taps, rows * columns))
    result = kernel.reshape((groups, outputs // groups, taps)) @ matrices
    return np.transpose(result.reshape((batch, outputs, rows, columns)), orders[1])


def max_pool2d(
    x: Any, orders: Any, window: Any, strides: Any, dilation: Any, pads: Any, lowest: Any
) -> Any:
    seen = _windows(_padded(np.transpose(x, orders[0]), lowest, pads), window, strides, dilation)
    return np.transpose(np.max(seen, (2, 3)), orders[1])


def avg_pool2d(
    x: Any, orders: Any, window: Any, strides: Any, dilation: Any, pads: Any, counted: Any
) -> Any:
    """`counted` is the part of the padding that counts towards the divisor."""
    image, zero = np.transpose(x, orders[0]), np.int64(0)
    mask = _padded(np.ones((1, 1, *image.shape[2:]), x.dtype), np.int64(1), counted)
    uncounted = (
        (pads[0][0] - counted[0][0], pads[0][1] - counted[0][1]),
        (pads[1][0] - counted[1][0], pads[1][1] - counted[1][1]),
    )
    sums = total(_windows(_padded(image, zero, pads), window, strides, dilation), (2, 3), False)
    seen = _windows(_padded(mask, zero, uncounted), window, strides, dilation)
    return np.transpose(divide(sums, np.maximum(total(seen, (2, 3), False), 1)), orders[1])
