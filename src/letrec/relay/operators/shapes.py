"""The rules of operators that make, reshape, join, slice and pad tensors."""

import math

import numpy as np

from letrec.library.relay import shapes as run
from letrec.relay.operators.checks import (
    Ints,
    as_ints,
    broadcast,
    common_shape,
    one_axis,
    product,
    require,
    require_choice,
    require_kind,
    same_extent,
    some_axes,
    with_extents,
)
from letrec.relay.operators.table import Dtype, Echo, Pairs, Plan, Tensors, operator
from letrec.relay.types import MAX_PARTS, MAX_RANK, Compound, Extent, Tensor, agree

Recipe = tuple[Ints, int, int]
"""An extent of a reshape: the product of some of the operand's, times one number, over another."""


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


@operator("full_like")
def _full_like(model: Tensor, value: Tensor) -> Plan:
    require(value.rank == 0, "the value must be a scalar")
    return model, run.full_like


@operator("broadcast_to_like")
def _broadcast_to_like(x: Tensor, model: Tensor) -> Plan:
    require(agree(broadcast(x.shape, model.shape), model.shape), "it does not fit in the second")
    return Tensor(model.shape, x.dtype), run.broadcast_to_like


@operator("arange")
def _arange(
    a: Tensor,
    b: Tensor,
    c: Tensor,
    *,
    start: Echo | None = None,
    stop: Echo | None = None,
    step: Echo | None = None,
    dtype: Dtype | None = None,
) -> Plan:
    given = require_kind("if", a, b, c)
    require(a.rank == b.rank == c.rank == 0, "the operands must be scalars")
    require(step is None or bool(step), "the step is 0")
    count = None
    if start is not None and stop is not None and step is not None:
        require(math.isfinite((stop - start) / step), "the range has no end")
        count = run.steps_between(start, stop, step)
    return Tensor((count,), dtype or given), run.arange, np.dtype(dtype or given)


@operator("meshgrid")
def _meshgrid(vectors: Tensors, *, indexing: str = "ij") -> Plan:
    require_choice("indexing", indexing, ("ij", "xy"))
    require(all(vector.rank <= 1 for vector in vectors), "it needs scalars or vectors")
    axes = tuple(range(len(vectors)))
    axes = axes[1::-1] + axes[2:] if indexing == "xy" else axes
    grid = Tensor(tuple(product(vectors[a].shape) for a in axes), require_kind("bif", *vectors))
    return Compound("tuple", (grid,) * len(axes)), run.meshgrid, axes


@operator("ndarray_size")
def _ndarray_size(x: Tensor, *, dtype: Dtype | None = None) -> Plan:
    return Tensor((), dtype or "int32"), run.size_of, np.dtype(dtype or "int32")


@operator("shape_of")
def _shape_of(x: Tensor, *, dtype: Dtype | None = None) -> Plan:
    result = Tensor((x.rank,), dtype or "int32")
    return result, run.shape_of, np.dtype(result.dtype)


def _recipes(codes: Ints, rank: int, allowzero: bool) -> list[Recipe]:
    recipes: list[Recipe] = []
    axis, rest = 0, iter(codes)
    for code in rest:
        require(code >= -4, f"{code} has no meaning in `newshape`")
        used = max(rank - axis, 0) if code == -2 else 2 if code == -3 else 1
        axes = tuple(range(axis, axis := axis + used))
        copies = code == -3 or (code == 0 and not allowzero)
        require(axis <= rank or not (copies or code == -4), "`newshape` runs out of axes")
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
            recipes.append((axes, 1, 1) if copies else ((), code, 1))
    return recipes


def reshaped(x: Tensor, recipes: tuple[Recipe, ...]) -> Tensor:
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
    return Tensor(tuple(shape), x.dtype)


@operator("reshape")
def _reshape(x: Tensor, *, newshape: Ints | int, allowzero: bool = False) -> Plan:
    recipes = tuple(_recipes(as_ints(newshape), x.rank, allowzero))
    return reshaped(x, recipes), run.reshape, recipes


@operator("reshape_like")
def _reshape_like(
    x: Tensor,
    model: Tensor,
    *,
    lhs_begin: int = 0,
    lhs_end: int | None = None,
    rhs_begin: int = 0,
    rhs_end: int | None = None,
) -> Plan:
    before, after, _ = slice(lhs_begin, lhs_end).indices(x.rank)
    start, stop, _ = slice(rhs_begin, rhs_end).indices(model.rank)
    shape = x.shape[:before] + model.shape[start:stop] + x.shape[after:]
    same_extent(product(x.shape), product(shape), "the numbers of elements")
    return Tensor(shape, x.dtype), run.reshape_like, before, after, start, stop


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


@operator("tile")
def _tile(x: Tensor, *, reps: Ints) -> Plan:
    require(reps and min(reps) >= 0, "`reps` must be counts")
    rank = max(x.rank, len(reps))
    pairs = zip(((1,) * rank + x.shape)[-rank:], ((1,) * rank + reps)[-rank:], strict=True)
    return Tensor(tuple(map(product, pairs)), x.dtype), np.tile, reps


@operator("repeat")
def _repeat(x: Tensor, *, repeats: int, axis: int) -> Plan:
    require(repeats > 0, "`repeats` must be positive")
    axis = one_axis(axis, x.rank)
    return with_extents(x, axis, product((x.shape[axis], repeats))), np.repeat, repeats, axis


@operator("reverse")
def _reverse(x: Tensor, *, axis: int) -> Plan:
    return x, np.flip, one_axis(axis, x.rank)


@operator("trilu")
def _trilu(x: Tensor, k: Tensor, *, upper: bool = True) -> Plan:
    require_kind("i", k)
    require(x.rank >= 2 and k.rank == 0, "it needs matrices and a scalar")
    return x, run.trilu, upper


@operator("concatenate")
def _concatenate(parts: Tensors, *, axis: int = 0) -> Plan:
    dtype, axis = require_kind("bif", *parts), one_axis(axis, parts[0].rank)
    require(all(part.rank == parts[0].rank for part in parts), "the ranks differ")
    common = Tensor(common_shape([with_extents(part, axis, 0).shape for part in parts]), dtype)
    extents = [part.shape[axis] for part in parts]
    total = None if None in extents else sum(extent or 0 for extent in extents)
    return with_extents(common, axis, total), np.concatenate, axis


@operator("stack")
def _stack(parts: Tensors, *, axis: int = 0) -> Plan:
    dtype, axis = require_kind("bif", *parts), one_axis(axis, parts[0].rank + 1)
    shape = common_shape([part.shape for part in parts])
    return Tensor((*shape[:axis], len(parts), *shape[axis:]), dtype), np.stack, axis


def _sliced(x: Tensor, axis: int, *ends: int | None) -> Tensor:
    extent = x.shape[axis]
    return with_extents(x, axis, None if extent is None else len(range(extent)[slice(*ends)]))


@operator("split")
def _split(x: Tensor, *, indices_or_sections: Ints | int, axis: int = 0) -> Plan:
    axis, cuts = one_axis(axis, x.rank), indices_or_sections
    extent = x.shape[axis]
    if isinstance(cuts, int):
        require(0 < cuts < MAX_PARTS, f"there must be from 1 to {MAX_PARTS - 1:,} sections")
        require((extent or 0) % cuts == 0, f"{extent} does not divide into {cuts} sections")
        piece = with_extents(x, axis, None if extent is None else extent // cuts)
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
    require_choice("slice_mode", slice_mode, ("end", "size"))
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


@operator("slice_like")
def _slice_like(x: Tensor, model: Tensor, *, axes: Ints | None = None) -> Plan:
    chosen = some_axes(axes, x.rank) if axes else tuple(range(min(x.rank, model.rank)))
    for axis in chosen:
        extent, limit = model.shape[one_axis(axis, model.rank)], x.shape[axis]
        require(limit is None or (extent or 0) <= limit, f"the second is longer on axis {axis}")
        x = with_extents(x, axis, extent)
    return x, run.slice_like, chosen


def _padded(x: Tensor, widths: Pairs, mode: str) -> Tensor:
    require([len(pair) for pair in widths] == [2] * x.rank, "each axis needs a pair of widths")
    shape = []
    for extent, pair in zip(x.shape, widths, strict=True):
        shape.append(None if extent is None else extent + sum(pair))
        if extent is not None:
            require(sum(min(width, 0) for width in pair) >= -extent, "it crops more than there is")
            most = {"reflect": extent - 1, "symmetric": extent}.get(mode, math.inf)
            require(max(pair) <= most, "it reflects more than there is")
    return Tensor(tuple(shape), x.dtype)


@operator("nn.pad")
def _pad(x: Tensor, value: Tensor, *, pad_width: Pairs, pad_mode: str = "constant") -> Plan:
    require(value.rank == 0, "the value must be a scalar")
    require_choice("pad_mode", pad_mode, ("constant", "edge", "reflect"))
    result = _padded(x, pad_width, pad_mode)
    if pad_mode == "constant":
        return result, run.pad, pad_width
    return result, run.pad_from_inside, pad_width, pad_mode


@operator("nn.mirror_pad")
def _mirror_pad(x: Tensor, *, pad_width: Pairs, mode: str = "SYMMETRIC") -> Plan:
    require_choice("mode", mode, ("SYMMETRIC", "REFLECT"))
    return _padded(x, pad_width, mode.lower()), run.mirror, pad_width, mode.lower()
