"""The rules of operators that make, reshape, join and index tensors."""

from dataclasses import replace

import numpy as np

from letrec.library.relay import shapes as run
from letrec.relay.operators.checks import (
    Ints,
    as_ints,
    broadcast,
    one_axis,
    product,
    require,
    require_kind,
    same_extent,
    some_axes,
)
from letrec.relay.operators.table import Dtype, Pairs, Plan, Tensors, operator
from letrec.relay.types import MAX_PARTS, MAX_RANK, Compound, Extent, Shape, Tensor, agree

_Recipe = tuple[Ints, int, int]
"""An extent of a reshape: the product of some of the operand's, times one number, over another."""


def _with(x: Tensor, axis: int, *extents: Extent) -> Tensor:
    return replace(x, shape=(*x.shape[:axis], *extents, *x.shape[axis + 1 :]))


@operator("zeros")
def _zeros(*, shape: Ints | int, dtype: Dtype) -> Plan:
    return Tensor(as_ints(shape), dtype), np.zeros, as_ints(shape), np.dtype(dtype)


@operator("ones")
def _ones(*, shape: Ints | int, dtype: Dtype) -> Plan:
    return Tensor(as_ints(shape), dtype), np.ones, as_ints(shape), np.dtype(dtype)


@operator("full")
def _full(value: Tensor, *, shape: Ints | int, dtype: Dtype | None = None) -> Plan:
    require(value.rank == 0, "the value must be a scalar")
    result = Tensor(as_ints(shape), dtype or value.dtype)
    return result, run.spread, result.shape, np.dtype(result.dtype)


@operator("broadcast_to")
def _broadcast_to(x: Tensor, *, shape: Ints | int, dtype: Dtype | None = None) -> Plan:
    require(dtype in (None, x.dtype), "it does not change the dtype")
    result = Tensor(as_ints(shape), x.dtype)
    require(agree(broadcast(x.shape, result.shape), result.shape), f"it does not fit in {result}")
    return result, run.spread, result.shape, np.dtype(x.dtype)


@operator("shape_of")
def _shape_of(x: Tensor, *, dtype: Dtype | None = None) -> Plan:
    result = Tensor((x.rank,), dtype or "int32")
    return result, run.shape_of, np.dtype(result.dtype)


def _recipes(codes: Ints, rank: int) -> list[_Recipe]:
    recipes: list[_Recipe] = []
    axis, rest = 0, iter(codes)
    for code in rest:
        require(code >= -4, f"{code} has no meaning in `newshape`")
        used = max(rank - axis, 0) if code == -2 else 2 if code == -3 else 1
        axes = tuple(range(axis, axis := axis + used))
        require(code > 0 or code in (-1, -2) or axis <= rank, "`newshape` runs out of axes")
        if code == -2:
            recipes += [((source,), 1, 1) for source in axes]
        elif code == -4:
            a, b = next(rest, 0), next(rest, 0)
            valid = (a > 0 or a == -1) and (b > 0 or b == -1) and max(a, b) > 0
            require(valid, "-4 must be followed by two extents, of which one may be -1")
            recipes += [
                (axes, 1, other) if e == -1 else ((), e, 1) for e, other in ((a, b), (b, a))
            ]
        else:
            recipes.append((axes, 1, 1) if code in (0, -3) else ((), code, 1))
    return recipes


@operator("reshape")
def _reshape(x: Tensor, *, newshape: Ints | int, allowzero: bool = False) -> Plan:
    require(not allowzero, "`allowzero` is not supported")
    recipes = _recipes(as_ints(newshape), x.rank)
    shape: list[Extent] = []
    for axes, times, over in recipes:
        extent = product((*(x.shape[axis] for axis in axes), times))
        shape.append(None if extent is None else extent // over)
    require(shape.count(-1) <= 1, "only one extent can be inferred")
    size, rest = product(x.shape), product(tuple(extent for extent in shape if extent != -1))
    if -1 in shape:
        require(rest != 0, "an extent cannot be inferred beside one of 0")
        shape[shape.index(-1)] = None if size is None or not rest else size // rest
    same_extent(size, product(tuple(shape)), "the numbers of elements")
    return Tensor(tuple(shape), x.dtype), run.reshape, tuple(recipes)


@operator("nn.batch_flatten")
def _batch_flatten(x: Tensor) -> Plan:
    require(x.rank >= 1, "it needs an axis")
    recipes = ((0,), 1, 1), (tuple(range(1, x.rank)), 1, 1)
    return Tensor((x.shape[0], product(x.shape[1:])), x.dtype), run.reshape, recipes


@operator("transpose")
def _transpose(x: Tensor, *, axes: Ints | None = None) -> Plan:
    order = some_axes(axes, x.rank) if axes else tuple(range(x.rank))[::-1]
    require(len(order) == x.rank, "`axes` must name every axis")
    return Tensor(tuple(x.shape[axis] for axis in order), x.dtype), np.transpose, order


@operator("expand_dims")
def _expand_dims(x: Tensor, *, axis: int, num_newaxis: int = 1) -> Plan:
    require(0 <= num_newaxis <= MAX_RANK, f"`num_newaxis` must be from 0 to {MAX_RANK}")
    axis = one_axis(axis, x.rank + 1)
    shape = (*x.shape[:axis], *[1] * num_newaxis, *x.shape[axis:])
    return Tensor(shape, x.dtype), run.with_axes, tuple(range(axis, axis + num_newaxis))


@operator("squeeze")
def _squeeze(x: Tensor, *, axis: Ints | int | None = None) -> Plan:
    if axis is None:
        require(None not in x.shape, "with an extent of `?`, it needs an `axis`")
        axis = tuple(index for index, extent in enumerate(x.shape) if extent == 1)
    axes = some_axes(axis, x.rank)
    require(all(x.shape[a] in (1, None) for a in axes), "only an extent of 1 can go")
    shape = tuple(extent for index, extent in enumerate(x.shape) if index not in axes)
    return Tensor(shape, x.dtype), np.squeeze, axes


def _common_shape(shapes: list[Shape]) -> Shape:
    common = shapes[0]
    for shape in shapes:
        require(len(shape) == len(common), "the ranks differ")
        common = tuple(
            same_extent(*pair, "the extents") for pair in zip(common, shape, strict=True)
        )
    return common


@operator("concatenate")
def _concatenate(parts: Tensors, *, axis: int = 0) -> Plan:
    dtype, axis = require_kind("bif", *parts), one_axis(axis, parts[0].rank)
    require(all(part.rank == parts[0].rank for part in parts), "the ranks differ")
    common = Tensor(_common_shape([_with(part, axis, 0).shape for part in parts]), dtype)
    extents = [part.shape[axis] for part in parts]
    total = None if None in extents else sum(extent or 0 for extent in extents)
    return _with(common, axis, total), np.concatenate, axis


@operator("stack")
def _stack(parts: Tensors, *, axis: int = 0) -> Plan:
    dtype, axis = require_kind("bif", *parts), one_axis(axis, parts[0].rank + 1)
    shape = _common_shape([part.shape for part in parts])
    return Tensor((*shape[:axis], len(parts), *shape[axis:]), dtype), np.stack, axis


def _sliced(x: Tensor, axis: int, *ends: int | None) -> Tensor:
    extent = x.shape[axis]
    return _with(x, axis, None if extent is None else len(range(extent)[slice(*ends)]))


@operator("split")
def _split(x: Tensor, *, indices_or_sections: Ints | int, axis: int = 0) -> Plan:
    axis, cuts = one_axis(axis, x.rank), indices_or_sections
    extent = x.shape[axis]
    if isinstance(cuts, int):
        require(0 < cuts < MAX_PARTS, f"there must be from 1 to {MAX_PARTS - 1:,} sections")
        require((extent or 0) % cuts == 0, f"{extent} does not divide into {cuts} sections")
        piece = _with(x, axis, None if extent is None else extent // cuts)
        return Compound("tuple", (piece,) * cuts), run.sections, axis, cuts
    ends = [0, *cuts, *([] if extent is None else [extent])]
    require(ends == sorted(ends), "the indices must rise, and lie within the axis")
    spans = tuple(zip((0, *cuts), (*cuts, None), strict=True))
    return Compound("tuple", tuple(_sliced(x, axis, *s) for s in spans)), run.pieces, axis, spans


@operator("strided_slice")
def _strided_slice(
    x: Tensor,
    *,
    begin: Ints,
    end: Ints,
    strides: Ints | None = None,
    axes: Ints | None = None,
    slice_mode: str = "end",
) -> Plan:
    require(slice_mode in ("end", "size"), '`slice_mode` must be "end" or "size"')
    chosen = tuple(range(x.rank)) if axes is None else some_axes(axes, x.rank)
    lists = [begin, end, strides or ()]
    require(max(map(len, lists)) <= len(chosen), "there are more indices than axes")
    slices = []
    for index, axis in enumerate(chosen):
        start, stop, step = (ends[index] if index < len(ends) else None for ends in lists)
        require(step != 0, "a stride is 0")
        steps = [(start, stop, step)]
        if slice_mode == "size":
            steps = [(start, None, None), (None, None if (stop or 0) < 0 else stop, None)]
        for ends in steps:
            x = _sliced(x, axis, *ends)
            slices.append((axis, *ends))
    return x, run.strided_slice, tuple(slices)


@operator("take")
def _take(
    x: Tensor, indices: Tensor, *, axis: int | None = None, batch_dims: int = 0, mode: str = "clip"
) -> Plan:
    require_kind("i", indices)
    require(mode in ("clip", "wrap", "fast"), '`mode` must be "clip", "wrap" or "fast"')
    batch = batch_dims + indices.rank if batch_dims < 0 else batch_dims
    if axis is None:
        require(batch == 0, "`batch_dims` needs an `axis`")
        return Tensor(indices.shape, x.dtype), run.take_flat, mode
    axis = one_axis(axis, x.rank)
    require(0 <= batch <= min(axis, indices.rank), "`batch_dims` is out of range")
    _common_shape([x.shape[:batch], indices.shape[:batch]])
    return _with(x, axis, *indices.shape[batch:]), run.take, axis, batch, mode


@operator("collapse_sum_like")
def _collapse_sum_like(x: Tensor, model: Tensor) -> Plan:
    require_kind("if", x)
    require(
        agree(broadcast(x.shape, model.shape), x.shape), "the second must broadcast to the first"
    )
    return Tensor(model.shape, x.dtype), run.collapse_sum_like


@operator("nn.pad")
def _pad(x: Tensor, value: Tensor, *, pad_width: Pairs, pad_mode: str = "constant") -> Plan:
    require(value.rank == 0, "the value must be a scalar")
    require([len(pair) for pair in pad_width] == [2] * x.rank, "each axis needs a pair of widths")
    require(pad_mode in ("constant", "edge", "reflect"), f"there is no mode {pad_mode!r}")
    shape = []
    for extent, pair in zip(x.shape, pad_width, strict=True):
        shape.append(None if extent is None else extent + sum(pair))
        if extent is not None:
            require(sum(min(width, 0) for width in pair) >= -extent, "it crops more than there is")
            require(pad_mode != "reflect" or max(pair) < extent, "it reflects more than there is")
    result = Tensor(tuple(shape), x.dtype)
    if pad_mode == "constant":
        return result, run.pad, pad_width
    return result, run.pad_from_inside, pad_width, pad_mode == "reflect"
