"""The rules of elementwise operators."""

from collections.abc import Callable
from typing import Any

import numpy as np

from letrec.library.relay import elementwise as run
from letrec.relay.operators.checks import broadcast, require_kind
from letrec.relay.operators.table import Dtype, Plan, operator
from letrec.relay.types import Tensor


def _unary(name: str, function: Callable[..., Any], kinds: str, gives: str | None = None) -> None:
    @operator(name)
    def rule(x: Tensor) -> Plan:
        dtype = require_kind(kinds, x)
        return Tensor(x.shape, gives or dtype), function


def _rounding(name: str, function: Callable[..., Any]) -> None:
    @operator(name)
    def rule(x: Tensor) -> Plan:
        return x, function if require_kind("if", x).startswith("float") else np.copy


def _binary(name: str, function: Callable[..., Any], kinds: str, gives: str | None = None) -> None:
    @operator(name)
    def rule(a: Tensor, b: Tensor) -> Plan:
        dtype = require_kind(kinds, a, b)
        return Tensor(broadcast(a.shape, b.shape), gives or dtype), function


for _name in ("exp", "log", "log2", "log10", "sqrt"):
    _unary(_name, getattr(np, _name), "f")
for _name in ("sin", "cos", "tan", "sinh", "cosh", "tanh"):
    _unary(_name, getattr(np, _name), "f")
    _unary(f"a{_name}", getattr(np, f"arc{_name}"), "f")
for _name in ("sigmoid", "erf", "rsqrt"):
    _unary(_name, getattr(run, _name), "f")
for _name, _function in {"exp": np.exp, "tanh": np.tanh, "erf": run.erf}.items():
    _unary(f"fast_{_name}", _function, "f")  # type: ignore[arg-type]
for _name in ("floor", "ceil", "trunc"):
    _rounding(_name, getattr(np, _name))
_rounding("round", run.round_away)
for _name in ("isnan", "isinf", "isfinite"):
    _unary(_name, getattr(np, _name), "if", "bool")
_unary("negative", np.negative, "if")
_unary("sign", np.sign, "if")
_unary("bitwise_not", np.invert, "bi")
_unary("abs", np.absolute, "if")
_unary("nn.relu", run.relu, "if")
_unary("logical_not", np.logical_not, "b")
for _name in ("copy", "zeros_like", "ones_like"):
    _unary(_name, getattr(np, _name), "bif")

for _name in ("add", "subtract", "multiply", "power"):
    _binary(_name, getattr(np, _name), "if")
for _name in ("divide", "mod", "floor_divide", "floor_mod", "trunc_divide"):
    _binary(_name, getattr(run, _name), "if")
_binary("trunc_mod", run.mod, "if")
for _name in ("bitwise_and", "bitwise_or", "bitwise_xor"):
    _binary(_name, getattr(np, _name), "bi")
for _name in ("left_shift", "right_shift"):
    _binary(_name, getattr(np, _name), "i")
for _name in ("maximum", "minimum"):
    _binary(_name, getattr(np, _name), "bif")
for _name in ("logical_and", "logical_or", "logical_xor"):
    _binary(_name, getattr(np, _name), "b")
for _name in ("equal", "not_equal", "less", "less_equal", "greater", "greater_equal"):
    _binary(_name, getattr(np, _name), "bif", "bool")


@operator("where")
def _where(condition: Tensor, a: Tensor, b: Tensor) -> Plan:
    return Tensor(broadcast(condition.shape, a.shape, b.shape), require_kind("bif", a, b)), np.where


@operator("cast")
def _cast(x: Tensor, *, dtype: Dtype) -> Plan:
    return Tensor(x.shape, dtype), run.cast, np.dtype(dtype)


@operator("cast_like")
def _cast_like(x: Tensor, model: Tensor) -> Plan:
    return Tensor(x.shape, model.dtype), run.cast_like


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
