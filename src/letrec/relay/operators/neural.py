"""The rules of the layers of neural networks."""

from collections.abc import Callable
from typing import Any

import numpy as np

from letrec.library.relay import neural as run
from letrec.library.relay.elementwise import mean
from letrec.relay.operators.checks import (
    Ints,
    as_ints,
    broadcast,
    one_axis,
    require,
    require_kind,
    same_extent,
)
from letrec.relay.operators.table import Dtype, Pairs, Plan, operator
from letrec.relay.types import Compound, Extent, Shape, Tensor


def _product_dtype(a: Tensor, b: Tensor, out_dtype: str | None) -> str:
    for operands in ([a], [b]) if out_dtype else ([a, b],):
        require_kind("if", *operands)
    require(out_dtype != "bool", "`out_dtype` cannot be bool")
    return out_dtype or a.dtype


@operator("nn.dense")
def _dense(
    x: Tensor, w: Tensor, *, units: int | None = None, out_dtype: Dtype | None = None
) -> Plan:
    require(x.rank >= 1 and w.rank == 2, "it needs data with an axis, and a matrix")
    same_extent(x.shape[-1], w.shape[1], "the inner extents")
    shape = (*x.shape[:-1], same_extent(w.shape[0], units, "the weights and `units`"))
    dtype = _product_dtype(x, w, out_dtype)
    return Tensor(shape, dtype), run.dense, np.dtype(dtype)


@operator("nn.batch_matmul")
def _batch_matmul(
    a: Tensor,
    b: Tensor,
    *,
    transpose_a: bool = False,
    transpose_b: bool = False,
    out_dtype: Dtype | None = None,
) -> Plan:
    require(a.rank == b.rank == 3, "both operands need three axes")
    orders = [(0, 2, 1) if flag else (0, 1, 2) for flag in (transpose_a, transpose_b)]
    left, right = ([x.shape[i] for i in order] for x, order in zip((a, b), orders, strict=True))
    same_extent(left[2], right[1], "the inner extents")
    shape = (*broadcast(a.shape[:1], b.shape[:1]), left[1], right[2])
    dtype = _product_dtype(a, b, out_dtype)
    return Tensor(shape, dtype), run.batch_matmul, *orders, np.dtype(dtype)


def _along(x: Tensor, axis: int, *vectors: Tensor) -> int:
    """An axis of `x`, along which each of the vectors lies."""
    axis = one_axis(axis, x.rank)
    for vector in vectors:
        require(vector.rank == 1, "the operands after the first must be vectors")
        same_extent(x.shape[axis], vector.shape[0], f"the extents on axis {axis}")
    return axis


@operator("nn.bias_add")
def _bias_add(x: Tensor, bias: Tensor, *, axis: int = 1) -> Plan:
    require_kind("if", x, bias)
    return x, run.bias_add, _along(x, axis, bias)


@operator("nn.softmax")
def _softmax(x: Tensor, *, axis: int = -1) -> Plan:
    require_kind("f", x)
    return x, run.softmax, one_axis(axis, x.rank)


@operator("nn.log_softmax")
def _log_softmax(x: Tensor, *, axis: int = -1) -> Plan:
    require_kind("f", x)
    return x, run.log_softmax, one_axis(axis, x.rank)


@operator("nn.batch_norm", is_large=True)
def _batch_norm(
    x: Tensor,
    gamma: Tensor,
    beta: Tensor,
    average: Tensor,
    variance: Tensor,
    *,
    axis: int = 1,
    epsilon: float = 1e-5,
    center: bool = True,
    scale: bool = True,
) -> Plan:
    require_kind("f", x, gamma, beta, average, variance)
    axis = _along(x, axis, gamma, beta, average, variance)
    return Compound("tuple", (x, average, variance)), run.batch_norm, axis, epsilon, center, scale


@operator("nn.layer_norm", is_large=True)
def _layer_norm(
    x: Tensor,
    gamma: Tensor,
    beta: Tensor,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    center: bool = True,
    scale: bool = True,
) -> Plan:
    require_kind("f", x, gamma, beta)
    return x, run.layer_norm, _along(x, axis, gamma, beta), epsilon, center, scale


@operator("nn.dropout")
def _dropout(x: Tensor, *, rate: float = 0.5) -> Plan:
    return Compound("tuple", (x, x)), run.dropout


# Images. They are computed as NCHW, and transposed from and to any other layout.


def _order(layout: str, standard: str) -> Ints:
    """The transposition from one layout to another."""
    require(sorted(layout) == sorted(standard), f"the layout {layout!r} is not supported")
    return tuple(map(layout.index, standard))


def _standard(x: Tensor, layout: str, standard: str = "NCHW") -> Shape:
    require(x.rank == 4, "it needs four axes")
    return tuple(x.shape[axis] for axis in _order(layout, standard))


def _image(shape: Shape, dtype: str, layout: str, out_layout: str) -> tuple[Tensor, Pairs]:
    """The type of a result, and the transpositions into NCHW and out of it."""
    require(out_layout in ("", layout), "an `out_layout` of its own is not supported")
    back = _order("NCHW", layout)
    return Tensor(tuple(shape[axis] for axis in back), dtype), (_order(layout, "NCHW"), back)


def _pair(value: Ints | int, name: str) -> Ints:
    found = as_ints(value)
    require(len(found) in (1, 2) and min(found) > 0, f"`{name}` must be two positive integers")
    return found[0], found[-1]


def _padding(value: Ints | int) -> Pairs:
    """The widths before and after, for the height and then the width."""
    found = as_ints(value)
    require(len(found) in (1, 2, 4) and min(found) >= 0, "`padding` must be 1, 2 or 4 widths")
    top, left, bottom, right = (found * 4)[:4]
    return (top, bottom), (left, right)


def _positions(image: Shape, window: Shape, strides: Ints, dilation: Ints, pads: Pairs) -> Shape:
    counts: list[Extent] = []
    for extent, size, stride, gap, pad in zip(image, window, strides, dilation, pads, strict=True):
        if extent is None or size is None:
            counts.append(None)
            continue
        room = extent + sum(pad) - (size - 1) * gap - 1
        require(room >= 0 and size > 0, "the window does not fit in the padded image")
        counts.append(room // stride + 1)
    return tuple(counts)


@operator("nn.conv2d", is_large=True)
def _conv2d(
    x: Tensor,
    w: Tensor,
    *,
    strides: Ints | int = 1,
    padding: Ints | int = 0,
    dilation: Ints | int = 1,
    groups: int = 1,
    channels: int | None = None,
    kernel_size: Ints | int | None = None,
    data_layout: str = "NCHW",
    kernel_layout: str = "OIHW",
    out_layout: str = "",
    out_dtype: Dtype | None = None,
) -> Plan:
    image, kernel = _standard(x, data_layout), _standard(w, kernel_layout, "OIHW")
    require(groups > 0, "`groups` must be positive")
    outputs, inputs = kernel[:2]
    # A depthwise kernel may also come as (channels, multiplier, height, width).
    by_multiplier = groups > 1 and groups == image[1] == outputs and (inputs or 1) > 1
    if by_multiplier:
        outputs, inputs = groups * (inputs or 1), 1
    same_extent(image[1], inputs and inputs * groups, "the channels of the image and the kernel")
    outputs = same_extent(outputs, channels, "the kernel and `channels`")
    require((outputs or 0) % groups == 0, f"{outputs} channels do not divide into {groups} groups")
    if kernel_size is not None:
        for extent, size in zip(kernel[2:], _pair(kernel_size, "kernel_size"), strict=True):
            same_extent(extent, size, "the kernel and `kernel_size`")
    sliding = _pair(strides, "strides"), _pair(dilation, "dilation"), _padding(padding)
    shape = (image[0], outputs, *_positions(image[2:], kernel[2:], *sliding))
    result, orders = _image(shape, _product_dtype(x, w, out_dtype), data_layout, out_layout)
    orders += (_order(kernel_layout, "OIHW"),)
    return result, run.conv2d, orders, *sliding, groups, by_multiplier, np.dtype(result.dtype)


def _pool(
    function: Callable[..., Any],
    x: Tensor,
    pool_size: Ints | int,
    strides: Ints | int,
    dilation: Ints | int,
    padding: Ints | int,
    layouts: tuple[str, str],
    ceil_mode: bool,
) -> Plan:
    image, window = _standard(x, layouts[0]), _pair(pool_size, "pool_size")
    steps, pads = _pair(strides, "strides"), _padding(padding)
    # Rounding up is padding that stops just short of one more step.
    room = tuple((a, b + ceil_mode * (step - 1)) for (a, b), step in zip(pads, steps, strict=True))
    sliding = steps, _pair(dilation, "dilation"), room
    result, orders = _image(
        (*image[:2], *_positions(image[2:], window, *sliding)), x.dtype, *layouts
    )
    return result, function, orders, window, *sliding


@operator("nn.max_pool2d", is_large=True)
def _max_pool2d(
    x: Tensor,
    *,
    pool_size: Ints | int,
    strides: Ints | int = 1,
    dilation: Ints | int = 1,
    padding: Ints | int = 0,
    layout: str = "NCHW",
    out_layout: str = "",
    ceil_mode: bool = False,
) -> Plan:
    dtype = np.dtype(require_kind("if", x))
    lowest = dtype.type(-np.inf if dtype.kind == "f" else np.iinfo(dtype).min)
    layouts = layout, out_layout
    plan = _pool(run.max_pool2d, x, pool_size, strides, dilation, padding, layouts, ceil_mode)
    return *plan, lowest


@operator("nn.avg_pool2d", is_large=True)
def _avg_pool2d(
    x: Tensor,
    *,
    pool_size: Ints | int,
    strides: Ints | int = 1,
    dilation: Ints | int = 1,
    padding: Ints | int = 0,
    layout: str = "NCHW",
    out_layout: str = "",
    ceil_mode: bool = False,
    count_include_pad: bool = False,
) -> Plan:
    require_kind("if", x)
    layouts = layout, out_layout
    plan = _pool(run.avg_pool2d, x, pool_size, strides, dilation, padding, layouts, ceil_mode)
    return *plan, _padding(padding if count_include_pad else 0)


@operator("nn.global_avg_pool2d")
def _global_avg_pool2d(x: Tensor, *, layout: str = "NCHW", out_layout: str = "") -> Plan:
    shape = (*_standard(x, layout)[:2], 1, 1)
    result, (order, _) = _image(shape, require_kind("if", x), layout, out_layout)
    return result, mean, tuple(sorted(order[2:])), True
