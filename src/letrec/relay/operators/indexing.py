"""The rules of operators that read, write or find elements by their indices."""

import numpy as np

from letrec.library.relay import indexing as run
from letrec.relay.operators.checks import (
    broadcast,
    common_shape,
    one_axis,
    require,
    require_choice,
    require_kind,
    same_extent,
    with_extents,
)
from letrec.relay.operators.table import Dtype, Plan, Tensors, operator
from letrec.relay.types import Compound, Tensor

_COMBINE = {"update": None, "add": np.add, "mul": np.multiply, "min": np.minimum, "max": np.maximum}


@operator("take")
def _take(
    x: Tensor, indices: Tensor, *, axis: int | None = None, batch_dims: int = 0, mode: str = "clip"
) -> Plan:
    require_kind("i", indices)
    require_choice("mode", mode, ("clip", "wrap", "fast"))
    batch = batch_dims + indices.rank if batch_dims < 0 else batch_dims
    if axis is None:
        require(batch == 0, "`batch_dims` needs an `axis`")
        return Tensor(indices.shape, x.dtype), run.take_flat, mode
    axis = one_axis(axis, x.rank)
    require(0 <= batch <= min(axis, indices.rank), "`batch_dims` is out of range")
    common_shape([x.shape[:batch], indices.shape[:batch]])
    return with_extents(x, axis, *indices.shape[batch:]), run.take, axis, batch, mode


@operator("gather")
def _gather(x: Tensor, indices: Tensor, *, axis: int) -> Plan:
    require_kind("i", indices)
    require(x.rank == indices.rank, "the data and the indices must have one rank")
    axis = one_axis(axis, x.rank)
    for other, (extent, limit) in enumerate(zip(indices.shape, x.shape, strict=True)):
        fits = other == axis or limit is None or (extent or 0) <= limit
        require(fits, f"the indices are longer than the data on axis {other}")
    return Tensor(indices.shape, x.dtype), run.gather, axis


@operator("gather_nd")
def _gather_nd(
    x: Tensor, indices: Tensor, *, batch_dims: int = 0, index_rank: int | None = None
) -> Plan:
    require_kind("i", indices)
    require(0 <= batch_dims < indices.rank, "the indices need an axis besides the batch")
    count = same_extent(indices.shape[0], index_rank, "the indices and `index_rank`") or 0
    require(0 < count <= x.rank - batch_dims, "the first extent of the indices must count axes")
    common_shape([x.shape[:batch_dims], indices.shape[1 : batch_dims + 1]])
    shape = indices.shape[1:] + x.shape[batch_dims + count :]
    return Tensor(shape, x.dtype), run.gather_nd, count, batch_dims


@operator("adv_index")
def _adv_index(operands: Tensors) -> Plan:
    x, *indices = operands
    require(0 < len(indices) <= x.rank, "it needs data, and indices for some of its axes")
    for index in indices:
        require_kind("i", index)
    shape = broadcast(*(index.shape for index in indices)) + x.shape[len(indices) :]
    return Tensor(shape, x.dtype), run.adv_index


@operator("scatter_elements")
def _scatter_elements(
    x: Tensor, indices: Tensor, updates: Tensor, *, axis: int = 0, reduction: str = "update"
) -> Plan:
    require_kind("bif", x, updates)
    require_choice("reduction", reduction, _COMBINE)
    part, _, along = _gather(x, indices, axis=axis)
    common_shape([part.shape, updates.shape])
    return x, run.scatter, along, _COMBINE[reduction]


@operator("scatter")
def _scatter(x: Tensor, indices: Tensor, updates: Tensor, *, axis: int = 0) -> Plan:
    return _scatter_elements(x, indices, updates, axis=axis)


@operator("scatter_add")
def _scatter_add(x: Tensor, indices: Tensor, updates: Tensor, *, axis: int = 0) -> Plan:
    return _scatter_elements(x, indices, updates, axis=axis, reduction="add")


@operator("scatter_nd")
def _scatter_nd(x: Tensor, indices: Tensor, updates: Tensor, *, mode: str = "update") -> Plan:
    require_kind("bif", x, updates)
    require_choice("mode", mode, _COMBINE)
    part, _, count, _ = _gather_nd(x, indices)
    common_shape([part.shape, updates.shape])
    return x, run.scatter_nd, count, _COMBINE[mode]


@operator("one_hot")
def _one_hot(
    indices: Tensor,
    on: Tensor,
    off: Tensor,
    *,
    depth: int = 1,
    axis: int = -1,
    dtype: Dtype | None = None,
) -> Plan:
    require(on.rank == off.rank == 0, "the two values must be scalars")
    axis = one_axis(axis, indices.rank + 1)
    result = Tensor((*indices.shape[:axis], depth, *indices.shape[axis:]), dtype or on.dtype)
    return result, run.one_hot, depth, axis, np.dtype(result.dtype)


@operator("argwhere")
def _argwhere(x: Tensor) -> Plan:
    require(x.rank >= 1, "it needs an axis")
    return Tensor((None, x.rank), "int32"), run.argwhere


@operator("topk")
def _topk(
    x: Tensor,
    *,
    k: int = 1,
    axis: int = -1,
    ret_type: str = "both",
    is_ascend: bool = False,
    dtype: Dtype | None = None,
) -> Plan:
    require_kind("if", x)
    require_choice("ret_type", ret_type, ("both", "values", "indices"))
    axis, count = one_axis(axis, x.rank), k if k > 0 else None
    extent = x.shape[axis]
    require(extent is None or k <= extent, f"`k` is more than the {extent} elements")
    values = with_extents(x, axis, count or extent)
    indices = Tensor(values.shape, dtype or "int32")
    results = {"both": Compound("tuple", (values, indices)), "values": values, "indices": indices}
    return results[ret_type], run.top, count, axis, is_ascend, ret_type, np.dtype(indices.dtype)


@operator("sort")
def _sort(x: Tensor, *, axis: int = -1, is_ascend: bool = True, dtype: Dtype | None = None) -> Plan:
    return _topk(x, k=0, axis=axis, ret_type="values", is_ascend=is_ascend)


@operator("argsort")
def _argsort(
    x: Tensor, *, axis: int = -1, is_ascend: bool = True, dtype: Dtype | None = None
) -> Plan:
    return _topk(x, k=0, axis=axis, ret_type="indices", is_ascend=is_ascend, dtype=dtype)
