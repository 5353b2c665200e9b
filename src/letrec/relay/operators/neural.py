"""The rules of the layers of neural networks, other than those on images."""

import numpy as np

from letrec.library.relay import neural as run
from letrec.relay.operators.checks import (
    Ints,
    broadcast,
    one_axis,
    product_dtype,
    require,
    require_kind,
    same_extent,
    some_axes,
)
from letrec.relay.operators.table import Dtype, Plan, operator
from letrec.relay.types import Compound, Tensor


@operator("nn.dense")
def _dense(
    x: Tensor, w: Tensor, *, units: int | None = None, out_dtype: Dtype | None = None
) -> Plan:
    require(x.rank >= 1 and w.rank == 2, "it needs data with an axis, and a matrix")
    same_extent(x.shape[-1], w.shape[1], "the inner extents")
    shape = (*x.shape[:-1], same_extent(w.shape[0], units, "the weights and `units`"))
    dtype = product_dtype(x, w, out_dtype)
    return Tensor(shape, dtype), run.dense, np.dtype(dtype)


@operator("nn.matmul")
def _matmul(
    a: Tensor,
    b: Tensor,
    *,
    units: int | None = None,
    out_dtype: Dtype | None = None,
    transpose_a: bool = False,
    transpose_b: bool = False,
) -> Plan:
    require(a.rank >= 2 and b.rank >= 2, "both operands need two axes or more")
    orders = [
        (*range(x.rank - 2), *range(x.rank - 2, x.rank)[:: -1 if flag else 1])
        for x, flag in ((a, transpose_a), (b, transpose_b))
    ]
    left, right = ([x.shape[i] for i in order] for x, order in zip((a, b), orders, strict=True))
    same_extent(left[-1], right[-2], "the inner extents")
    columns = same_extent(right[-1], units, "the weights and `units`")
    shape = (*broadcast(a.shape[:-2], b.shape[:-2]), left[-2], columns)
    dtype = product_dtype(a, b, out_dtype)
    return Tensor(shape, dtype), run.matmul, *orders, np.dtype(dtype)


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
    return _matmul(a, b, out_dtype=out_dtype, transpose_a=transpose_a, transpose_b=transpose_b)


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


@operator("nn.prelu")
def _prelu(x: Tensor, alpha: Tensor, *, axis: int = 1) -> Plan:
    require_kind("f", x, alpha)
    return x, run.prelu, _along(x, axis, alpha)


@operator("nn.softmax")
@operator("nn.fast_softmax")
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


def _normalization(name: str, usual_axis: int, is_across: bool) -> None:
    """The moments are taken along the axis, or across it: over all others but the batch."""

    @operator(name, is_large=True)
    def rule(
        x: Tensor,
        gamma: Tensor,
        beta: Tensor,
        *,
        axis: int = usual_axis,
        epsilon: float = 1e-5,
        center: bool = True,
        scale: bool = True,
    ) -> Plan:
        require_kind("f", x, gamma, beta)
        axis = _along(x, axis, gamma, beta)
        over = tuple(other for other in range(1, x.rank) if other != axis) if is_across else (axis,)
        return x, run.normalize, axis, over, epsilon, center, scale


_normalization("nn.layer_norm", -1, is_across=False)
_normalization("nn.instance_norm", 1, is_across=True)


@operator("nn.group_norm", is_large=True)
def _group_norm(
    x: Tensor,
    gamma: Tensor,
    beta: Tensor,
    *,
    num_groups: int,
    axis: int = 1,
    epsilon: float = 1e-5,
    center: bool = True,
    scale: bool = True,
) -> Plan:
    require_kind("f", x, gamma, beta)
    axis = _along(x, axis, gamma, beta)
    divides = num_groups > 0 and (x.shape[axis] or 0) % num_groups == 0
    require(divides, f"the channels do not divide into {num_groups} groups")
    require(axis == 1, "an `axis` other than 1 is not supported")
    return x, run.group_norm, num_groups, epsilon, center, scale


@operator("nn.lrn", is_large=True)
def _lrn(
    x: Tensor,
    *,
    size: int = 5,
    axis: int = 1,
    bias: float = 2.0,
    alpha: float = 1e-4,
    beta: float = 0.75,
) -> Plan:
    require_kind("f", x)
    require(size > 0 and size % 2, "`size` must be odd and positive")
    return x, run.lrn, size, one_axis(axis, x.rank), bias, alpha, beta


@operator("nn.l2_normalize")
def _l2_normalize(x: Tensor, *, eps: float, axis: Ints | int | None = None) -> Plan:
    require_kind("f", x)
    axes = tuple(range(x.rank)) if axis in (None, ()) else some_axes(axis or 0, x.rank)
    return x, run.l2_normalize, eps, axes


@operator("nn.dropout")
def _dropout(x: Tensor, *, rate: float = 0.5) -> Plan:
    return Compound("tuple", (x, x)), run.dropout
