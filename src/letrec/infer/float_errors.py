"""Which calls `np.errstate` bears on. They are watched only in a program where it may be loud."""

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from letrec.frontend.ops import Function, Intrinsic
from letrec.host.error_state import CallerIsLoud
from letrec.infer.classes import class_of
from letrec.infer.interface import Context
from letrec.infer.targets import is_numerical, per_target
from letrec.infer.witnesses import Operation
from letrec.ir.nodes import Node
from letrec.ir.types import Union, is_mixed

WATCH = Intrinsic("watch")
"""`(function, *args, **keywords)`: the call, and then NumPy's report if it may have erred."""
TREATMENTS = Intrinsic("treatments")
"""`()`: those that are in force."""

_ARITHMETIC = "add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "matmul"
IN_PLACE = {getattr(operator, f"i{name}") for name in _ARITHMETIC}
OPERATORS = {getattr(operator, name) for name in (*_ARITHMETIC, "neg", "abs")}
OPERATORS |= {*IN_PLACE, abs, divmod, pow, round}
_OPERATOR_IDS = set(map(id, OPERATORS))

_CASTS = """__setitem__ array asanyarray asarray ascontiguousarray astype complex64 copyto fill
    float16 float32 full full_like int8 int16 int32 int64 uint8 uint16 uint32 uint64"""
_OTHERS = """accumulate around at average chebval corrcoef cov cross cumprod cumsum cumulative_prod
    cumulative_sum det diff dot ediff1d einsum fft fft2 fftn geomspace gradient hermval i0 ifft
    ifft2 ifftn inner irfft kron legval linspace log_softmax logspace logsumexp matrix_norm
    matrix_power mean median multi_dot nancumprod nancumsum nanmean nanprod nanstd nansum nanvar
    norm outer percentile polyadd polymul polysub polyval prod ptp quantile reduce reduceat rfft
    round sinc slogdet softmax std sum tensordot trace trapezoid unwrap vander var vdot
    vector_norm"""
CASTS = frozenset(_CASTS.split())
_COMPUTING = CASTS.union(_OTHERS.split())
"""The functions and methods, other than ufuncs, whose arithmetic NumPy reports on."""


def may_be_loud(e: Context) -> bool:
    """Whether the caller, or the program itself, may ask for more than a warning."""
    if e.is_among(e.program.called, np.errstate):
        return True
    binding = CallerIsLoud(np, "errstate")
    return e.program.guards.setdefault(binding, binding.get())  # type: ignore[no-any-return]


def _is_of_numpy(value: Node) -> bool:
    if isinstance(value.type, Union):
        return False
    return is_mixed(value.type) or issubclass(class_of(value.type), np.ndarray | np.generic)


def _may_err(target: Any, args: Sequence[Node]) -> bool:
    if id(target) in _OPERATOR_IDS:
        return any(map(_is_of_numpy, args))
    name = getattr(target, "__name__", None)
    return isinstance(target, np.ufunc) or (name in _COMPUTING and is_numerical(target))


def is_a_step_of_another(writing: Function | None, operations: Sequence[Operation]) -> bool:
    """Whether the library is at work on a numerical function, which answers for all its steps."""
    if writing and writing.is_numerical:
        return True
    return any(_answers_for_its_steps(operation.target) for operation in operations)


@per_target
def _answers_for_its_steps(target: Any) -> bool:
    module = getattr(target, "__module__", None)
    is_pythons = module in ("math", "cmath", "random", "statistics")
    return target is WATCH or is_pythons or is_numerical(target)


def is_watched(e: Context, target: Any, args: Sequence[Node]) -> bool:
    is_own = not is_a_step_of_another(e.writing, e.operations)
    return is_own and _may_err(target, args) and may_be_loud(e)
