"""The rules of elementwise operators and reductions."""

from collections.abc import Callable
from typing import Any

import numpy as np

from letrec.library.relay import elementwise as run
from letrec.relay.operators.checks import Ints, broadcast, product, require, require_kind, some_axes
from letrec.relay.operators.table import Dtype, Plan, operator
from letrec.relay.types import Tensor


def _unary(name: str, function: Callable[..., Any], kinds: str) -> None:
    @operator(name)
    def rule(x: Tensor) -> Plan:
        require_kind(kinds, x)
        return x, function


def _binary(name: str, function: Callable[..., Any], kinds: str, gives: str | None = None) -> None:
    @operator(name)
    def rule(a: Tensor, b: Tensor) -> Plan:
        dtype = require_kind(kinds, a, b)
        return Tensor(broadcast(a.shape, b.shape), gives or dtype), function


for _name in ("exp", "log", "sqrt", "tanh"):
    _unary(_name, getattr(np, _name), "f")
_unary("sigmoid", run.sigmoid, "f")
_unary("erf", run.erf, "f")
_unary("negative", np.negative, "if")
_unary("abs", np.absolute, "if")
_unary("nn.relu", run.relu, "if")
_unary("logical_not", np.logical_not, "b")
for _name in ("copy", "zeros_like", "ones_like"):
    _unary(_name, getattr(np, _name), "bif")

for _name in ("add", "subtract", "multiply", "power"):
    _binary(_name, getattr(np, _name), "if")
for _name in ("divide", "mod", "floor_divide", "floor_mod"):
    _binary(_name, getattr(run, _name), "if")
for _name in ("maximum", "minimum"):
    _binary(_name, getattr(np, _name), "bif")
for _name in ("logical_and", "logical_or"):
    _binary(_name, getattr(np, _name), "b")
for _name in ("equal", "not_equal", "less", "less_equal", "greater", "greater_equal"):
    _binary(_name, getattr(np, _name), "bif", "bool")


@operator("where")
def _where(condition: Tensor, a: Tensor, b: Tensor) -> Plan:
    return Tensor(broadcast(condition.shape, a.shape, b.shape), require_kind("bif", a, b)), np.where


@operator("cast")
def _cast(x: Tensor, *, dtype: Dtype) -> Plan:
    return Tensor(x.shape, dtype), run.cast, np.dtype(dtype)


@operator("clip")
def _clip(x: Tensor, *, a_min: float, a_max: float) -> Plan:
    dtype = np.dtype(require_kind("if", x))
    if dtype.kind == "f":
        with np.errstate(over="ignore"):
            return x, run.clip, dtype.type(a_min), dtype.type(a_max)
    limits = np.iinfo(dtype)
    ends = [dtype.type(int(min(max(end, limits.min), limits.max))) for end in (a_min, a_max)]
    return x, run.clip, *ends


@operator("nn.leaky_relu")
def _leaky_relu(x: Tensor, *, alpha: float = 0.25) -> Plan:
    require_kind("f", x)
    return x, run.leaky_relu, alpha


def _reduction(name: str, function: Callable[..., Any], kinds: str) -> None:
    @operator(name)
    def rule(
        x: Tensor, *, axis: Ints | int | None = None, keepdims: bool = False, exclude: bool = False
    ) -> Plan:
        require_kind(kinds, x)
        named = some_axes(() if axis is None else axis, x.rank)
        axes = tuple(a for a in range(x.rank) if axis is None or (a in named) != exclude)
        is_empty = product(tuple(x.shape[a] for a in axes)) == 0
        require(name in ("sum", "mean") or not is_empty, "there are no elements to choose from")
        shape = [1 if a in axes else x.shape[a] for a in range(x.rank) if keepdims or a not in axes]
        dtype = "int32" if name == "argmax" else x.dtype
        return Tensor(tuple(shape), dtype), function, axes, keepdims


_reduction("sum", run.total, "if")
_reduction("mean", run.mean, "if")
_reduction("max", run.largest, "bif")
_reduction("min", run.smallest, "bif")
_reduction("argmax", run.argmax, "bif")
