"""The rules of convolution and pooling. Each is written once for one to three dimensions."""

from collections.abc import Callable
from typing import Any

import numpy as np

from letrec.library.relay import images as run
from letrec.library.relay.reductions import largest, mean
from letrec.relay.operators.checks import (
    Ints,
    as_ints,
    product,
    product_dtype,
    require,
    require_kind,
    same_extent,
    with_extents,
)
from letrec.relay.operators.layouts import extents_as, transposition
from letrec.relay.operators.table import Dtype, Pairs, Passed, Plan, operator
from letrec.relay.types import Extent, Shape, Tensor

SPACES = ("W", "HW", "DHW")
"""The letters of the axes of space, for each number of dimensions."""
_Sliding = tuple[Ints, Ints, Pairs]
"""For each axis of space: the stride, the dilation, and the padding before and after."""


def per_axis(value: Ints | int, space: str, name: str, least: int = 1) -> Ints:
    found = as_ints(value)
    valid = len(found) in (1, len(space)) and min(found) >= least
    require(valid, f"`{name}` must have an integer of at least {least} for each of {space}")
    return (found * len(space))[: len(space)]


def _sliding(
    space: str, strides: Ints | int, dilation: Ints | int, padding: Ints | int
) -> _Sliding:
    widths, rank = as_ints(padding), len(space)
    valid = len(widths) in (1, rank, 2 * rank) and min(widths) >= 0
    require(valid, f"`padding` must be one width, or one or two for each of {space}")
    widths *= 2 * rank
    pads = tuple((widths[axis], widths[rank + axis]) for axis in range(rank))
    return per_axis(strides, space, "strides"), per_axis(dilation, space, "dilation"), pads


def _positions(image: Shape, window: Shape, sliding: _Sliding) -> Shape:
    counts: list[Extent] = []
    for extent, size, stride, gap, pad in zip(image, window, *sliding, strict=True):
        if extent is None or size is None:
            counts.append(None)
            continue
        room = extent + sum(pad) - (size - 1) * gap - 1
        require(room >= 0 and size > 0, "the window does not fit in the padded image")
        counts.append(room // stride + 1)
    return tuple(counts)


def _image(shape: Shape, dtype: str, layout: str, out_layout: str) -> tuple[Tensor, Pairs]:
    """The type of a result, and the transpositions into the standard layout and out of it."""
    standard = f"NC{SPACES[len(shape) - 3]}"
    transposition(out_layout or layout, standard)
    back = transposition(standard, out_layout or layout)
    result = Tensor(tuple(shape[axis] for axis in back), dtype)
    return result, (transposition(layout, standard), back)


def _require_window(kernel: Shape, space: str, kernel_size: Ints | int | None) -> None:
    if kernel_size is not None:
        sizes = per_axis(kernel_size, space, "kernel_size")
        for extent, size in zip(kernel[2:], sizes, strict=True):
            same_extent(extent, size, "the kernel and `kernel_size`")


def _convolutions(space: str) -> None:
    @operator(f"nn.conv{len(space)}d", is_large=True)
    def forward(
        x: Tensor,
        w: Tensor,
        *,
        strides: Ints | int = 1,
        padding: Ints | int = 0,
        dilation: Ints | int = 1,
        groups: int = 1,
        channels: int | None = None,
        kernel_size: Ints | int | None = None,
        data_layout: str = f"NC{space}",
        kernel_layout: str = f"OI{space}",
        out_layout: str = "",
        out_dtype: Dtype | None = None,
    ) -> Plan:
        image = extents_as(x, data_layout, f"NC{space}")
        kernel = extents_as(w, kernel_layout, f"OI{space}")
        require(groups > 0, "`groups` must be positive")
        outputs, inputs = kernel[:2]
        # A depthwise kernel may also come as (channels, multiplier, space...).
        by_multiplier = groups > 1 and groups == image[1] == outputs and (inputs or 1) > 1
        if by_multiplier:
            outputs, inputs = groups * (inputs or 1), 1
        same_extent(image[1], product((inputs, groups)), "the channels of the image and the kernel")
        outputs = same_extent(outputs, channels, "the kernel and `channels`")
        divides = (outputs or 0) % groups == 0
        require(divides, f"{outputs} channels do not divide into {groups} groups")
        _require_window(kernel, space, kernel_size)
        sliding = _sliding(space, strides, dilation, padding)
        shape = (image[0], outputs, *_positions(image[2:], kernel[2:], sliding))
        result, orders = _image(shape, product_dtype(x, w, out_dtype), data_layout, out_layout)
        orders += (transposition(kernel_layout, f"OI{space}"),)
        dtype = np.dtype(result.dtype)
        return result, run.conv, Passed(sliding), orders, groups, by_multiplier, dtype

    @operator(f"nn.conv{len(space)}d_transpose", is_large=True)
    def transposed(
        x: Tensor,
        w: Tensor,
        *,
        strides: Ints | int = 1,
        padding: Ints | int = 0,
        output_padding: Ints | int = 0,
        dilation: Ints | int = 1,
        groups: int = 1,
        channels: int | None = None,
        kernel_size: Ints | int | None = None,
        data_layout: str = f"NC{space}",
        kernel_layout: str = f"IO{space}",
        out_layout: str = "",
        out_dtype: Dtype | None = None,
    ) -> Plan:
        image = extents_as(x, data_layout, f"NC{space}")
        kernel = extents_as(w, kernel_layout, f"IO{space}")
        inputs = same_extent(image[1], kernel[0], "the channels of the image and the kernel")
        divides = groups > 0 and (inputs or 0) % groups == 0
        require(divides, f"{inputs} channels do not divide into {groups} groups")
        outputs = same_extent(product((kernel[1], groups)), channels, "the kernel and `channels`")
        _require_window(kernel, space, kernel_size)
        sliding = _sliding(space, strides, dilation, padding)
        extra = per_axis(output_padding, space, "output_padding", least=0)
        shape = [image[0], outputs]
        for n, size, more, step, gap, pad in zip(
            image[2:], kernel[2:], extra, *sliding, strict=True
        ):
            unknown = n is None or size is None
            reach = ((n or 0) - 1) * step + ((size or 0) - 1) * gap + 1
            shape.append(None if unknown else reach + more - sum(pad))
        dtype = product_dtype(x, w, out_dtype)
        result, orders = _image(tuple(shape), dtype, data_layout, out_layout)
        orders += (transposition(kernel_layout, f"IO{space}"),)
        return result, run.conv_transpose, orders, sliding, groups, extra, np.dtype(dtype)


def _pools(space: str) -> None:
    @operator(f"nn.max_pool{len(space)}d", is_large=True)
    def maximum(
        x: Tensor,
        *,
        pool_size: Ints | int,
        strides: Ints | int = 1,
        dilation: Ints | int = 1,
        padding: Ints | int = 0,
        layout: str = f"NC{space}",
        out_layout: str = "",
        ceil_mode: bool = False,
    ) -> Plan:
        dtype = np.dtype(require_kind("if", x))
        lowest = dtype.type(-np.inf if dtype.kind == "f" else np.iinfo(dtype).min)
        image, window = extents_as(x, layout, f"NC{space}"), per_axis(pool_size, space, "pool_size")
        steps, gaps, pads = _sliding(space, strides, dilation, padding)
        # Rounding up is padding that stops just short of one more step.
        room = tuple((a, b + ceil_mode * (n - 1)) for (a, b), n in zip(pads, steps, strict=True))
        shape = (*image[:2], *_positions(image[2:], window, (steps, gaps, room)))
        result, orders = _image(shape, x.dtype, layout, out_layout)
        return result, run.max_pool, orders, window, (steps, gaps, room), lowest

    @operator(f"nn.avg_pool{len(space)}d", is_large=True)
    def average(
        x: Tensor,
        *,
        pool_size: Ints | int,
        strides: Ints | int = 1,
        dilation: Ints | int = 1,
        padding: Ints | int = 0,
        layout: str = f"NC{space}",
        out_layout: str = "",
        ceil_mode: bool = False,
        count_include_pad: bool = False,
    ) -> Plan:
        result, _, orders, window, sliding, _ = maximum(
            x, pool_size=pool_size, strides=strides, dilation=dilation, padding=padding,
            layout=layout, out_layout=out_layout, ceil_mode=ceil_mode,
        )  # fmt: skip
        counted = _sliding(space, 1, 1, padding if count_include_pad else 0)[2]
        rest = tuple((a - c, b - d) for (a, b), (c, d) in zip(sliding[2], counted, strict=True))
        return result, run.avg_pool, orders, window, sliding, counted, rest


def _adaptive(kind: str, space: str, reduce: Callable[..., Any]) -> None:
    @operator(f"nn.adaptive_{kind}_pool{len(space)}d")
    def rule(
        x: Tensor,
        *,
        output_size: Ints | int | None = None,
        layout: str = f"NC{space}",
        out_layout: str = "",
    ) -> Plan:
        require_kind("if", x)
        require(0 not in extents_as(x, layout, f"NC{space}")[2:], "the image is empty")
        require(out_layout in ("", layout), "an `out_layout` of its own is not supported")
        if output_size is None or output_size == ():
            return x, np.copy
        axes, sizes = tuple(map(layout.index, space)), per_axis(output_size, space, "output_size")
        for axis, size in zip(axes, sizes, strict=True):
            x = with_extents(x, axis, size)
        if max(sizes) == 1:
            return x, reduce, tuple(sorted(axes)), True
        # A mean of means would round integers more than once.
        require_kind("f" if reduce is mean else "if", x)
        return x, run.adaptive_pool, tuple(zip(axes, sizes, strict=True)), reduce

    if len(space) == 2:

        @operator(f"nn.global_{kind}_pool2d")
        def whole(x: Tensor, *, layout: str = "NCHW", out_layout: str = "") -> Plan:
            return rule(x, output_size=1, layout=layout, out_layout=out_layout)


for _space in SPACES:
    _convolutions(_space)
    _pools(_space)
    _adaptive("max", _space, largest)
    _adaptive("avg", _space, mean)
