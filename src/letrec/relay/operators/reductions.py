"""The rules of reductions and scans."""

from collections.abc import Callable
from typing import Any

import numpy as np

from letrec.library.relay import reductions as run
from letrec.relay.operators.checks import (
    Ints,
    as_ints,
    broadcast,
    one_axis,
    product,
    require,
    require_kind,
    some_axes,
)
from letrec.relay.operators.table import Dtype, Plan, operator
from letrec.relay.types import Tensor, agree

_Axes = Ints | int | None


def _reduced(
    x: Tensor, axis: _Axes, keepdims: bool, exclude: bool, chooses: bool = False
) -> tuple[Tensor, Ints]:
    """The result's type, and the axes that are reduced."""
    named = some_axes(() if axis is None else axis, x.rank)
    axes = tuple(a for a in range(x.rank) if axis is None or (a in named) != exclude)
    is_empty = product(tuple(x.shape[a] for a in axes)) == 0
    require(not (chooses and is_empty), "there are no elements to choose from")
    shape = [1 if a in axes else x.shape[a] for a in range(x.rank) if keepdims or a not in axes]
    return Tensor(tuple(shape), x.dtype), axes


def _reduction(name: str, function: Callable[..., Any], kinds: str) -> None:
    @operator(name)
    def rule(
        x: Tensor, *, axis: _Axes = None, keepdims: bool = False, exclude: bool = False
    ) -> Plan:
        require_kind(kinds, x)
        result, axes = _reduced(x, axis, keepdims, exclude, name in ("max", "min"))
        return result, function, axes, keepdims


def _search(name: str, function: Callable[..., Any]) -> None:
    @operator(name)
    def rule(
        x: Tensor,
        *,
        axis: _Axes = None,
        keepdims: bool = False,
        exclude: bool = False,
        select_last_index: bool = False,
    ) -> Plan:
        result, axes = _reduced(x, axis, keepdims, exclude, chooses=True)
        position = Tensor(result.shape, "int32")
        return position, run.position, function, axes, keepdims, select_last_index


def _scan(name: str, function: Callable[..., Any], start: int) -> None:
    @operator(name)
    def rule(
        x: Tensor,
        *,
        axis: int | None = None,
        dtype: Dtype | None = None,
        exclusive: bool | None = None,
    ) -> Plan:
        result = Tensor((product(x.shape),) if axis is None else x.shape, dtype or x.dtype)
        require_kind("if", result)
        along = None if axis is None else one_axis(axis, x.rank)
        first = np.int64(start) if exclusive else None
        return result, run.scan, function, along, np.dtype(result.dtype), first


_reduction("sum", run.total, "if")
_reduction("prod", run.product, "if")
_reduction("mean", run.mean, "if")
_reduction("max", run.largest, "bif")
_reduction("min", run.smallest, "bif")
_reduction("all", run.every, "b")
_reduction("any", run.some, "b")
_search("argmax", np.argmax)
_search("argmin", np.argmin)
_scan("cumsum", np.cumsum, 0)
_scan("cumprod", np.cumprod, 1)


@operator("variance")
def _variance(
    x: Tensor,
    mean: Tensor,
    *,
    axis: _Axes = None,
    keepdims: bool = False,
    exclude: bool = False,
    unbiased: bool = False,
) -> Plan:
    require_kind("f", x, mean)
    require(agree(broadcast(x.shape, mean.shape), x.shape), "the mean must broadcast to the data")
    result, axes = _reduced(x, axis, keepdims, exclude)
    return result, run.variance, axes, keepdims, int(unbiased)


@operator("collapse_sum_like")
def _collapse_sum_like(x: Tensor, model: Tensor) -> Plan:
    require_kind("if", x)
    fits = agree(broadcast(x.shape, model.shape), x.shape)
    require(fits, "the result must broadcast to the operand")
    return Tensor(model.shape, x.dtype), run.collapse_sum_like


@operator("collapse_sum_to")
def _collapse_sum_to(x: Tensor, *, shape: Ints | int, dtype: Dtype | None = None) -> Plan:
    require(dtype in (None, x.dtype), "it does not change the dtype")
    result = _collapse_sum_like(x, Tensor(as_ints(shape), x.dtype))[0]
    return result, run.collapse_sum_to, result.shape
