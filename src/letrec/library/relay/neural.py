"""The layers of neural networks, other than those on images."""

from typing import Any

import numpy as np

from letrec.library.intrinsics import unrolled
from letrec.library.relay.elementwise import cast, leaky_relu
from letrec.library.relay.reductions import mean, total
from letrec.library.relay.shapes import on_axis, pad_axis, with_axes


def dense(x: Any, w: Any, dtype: Any) -> Any:
    return cast(x, dtype) @ cast(w, dtype).T


def matmul(a: Any, b: Any, order_a: Any, order_b: Any, dtype: Any) -> Any:
    return np.transpose(cast(a, dtype), order_a) @ np.transpose(cast(b, dtype), order_b)


def _along(vector: Any, x: Any, axis: int) -> Any:
    """`vector`, shaped to lie along one axis of `x`."""
    if len(vector) != x.shape[axis]:
        raise ValueError(f"a vector of {len(vector)} does not fit axis {axis} of {x.shape}")
    return with_axes(vector, unrolled(x.ndim - axis)[1:])


def bias_add(x: Any, bias: Any, axis: int) -> Any:
    return x + _along(bias, x, axis)


def prelu(x: Any, alpha: Any, axis: int) -> Any:
    return leaky_relu(x, _along(alpha, x, axis))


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


def _standardized(x: Any, over: Any, epsilon: float) -> Any:
    centred = x - mean(x, over, True)
    return centred / np.sqrt(mean(centred * centred, over, True) + epsilon)


def normalize(
    x: Any, gamma: Any, beta: Any, axis: int, over: Any, epsilon: float, center: bool, scale: bool
) -> Any:
    return _affine(_standardized(x, over, epsilon), gamma, beta, axis, center, scale)


def group_norm(
    x: Any, gamma: Any, beta: Any, groups: int, epsilon: float, center: bool, scale: bool
) -> Any:
    grouped = x.reshape((len(x), groups, x.shape[1] // groups, *x.shape[2:]))
    normal = _standardized(grouped, unrolled(grouped.ndim)[2:], epsilon)
    return _affine(normal.reshape(x.shape), gamma, beta, 1, center, scale)


def lrn(x: Any, size: int, axis: int, bias: float, alpha: float, beta: float) -> Any:
    squares, sums = pad_axis(x * x, np.int64(0), axis, size // 2, size // 2), np.zeros_like(x)
    for first in range(size):
        sums += squares[on_axis(axis, slice(first, first + x.shape[axis]))]
    return x / (bias + alpha / size * sums) ** beta


def l2_normalize(x: Any, floor: float, axes: Any) -> Any:
    return x / np.sqrt(np.maximum(total(x * x, axes, True), floor))


def dropout(x: Any) -> Any:
    """At inference it drops nothing, so the mask is all ones."""
    return x, np.ones_like(x)[()]
