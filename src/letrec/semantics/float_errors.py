"""`np.errstate` and `np.seterr`.

Compiled code computes each result itself. Where a quick test finds that NumPy might object to it,
NumPy repeats the operation on copies, and so it raises, calls or logs exactly as it would have.
"""

import operator
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from letrec.errors import Unsupported
from letrec.host.error_state import QUIET, StateOfCaller, report
from letrec.host.slopes import raise_for
from letrec.host.unbound import MISSING
from letrec.infer.float_errors import CASTS, IN_PLACE, OPERATORS, TREATMENTS, WATCH, may_be_loud
from letrec.infer.interface import Caller, rule
from letrec.ir.builder import constant
from letrec.ir.nodes import Node
from letrec.ir.types import NONE, Array, List, Origin, Scalar, Tuple, is_mixed
from letrec.library.derivatives import ravel, stopped
from letrec.library.numpy import float_errors as tests
from letrec.library.python.contexts import Inert
from letrec.library.registry import takes_unions
from letrec.primitives.scalar import OR
from letrec.semantics.copies import snapshot
from letrec.semantics.host import call_host
from letrec.semantics.numbers import negate
from letrec.semantics.parts import dtype_of, is_numeric

_WRAPPING = {"add", "sub", "mul", "neg", "abs"}
_DIVIDING = {"floordiv", "mod", "divmod", "floor_divide", "remainder", "fmod", "reciprocal"}
_NEVER_UNDERFLOW = {"add", "sub", "subtract", "floor", "ceil", "rint", "maximum", "minimum"}
_STORES = {"__setitem__": 2, "copyto": 1, "fill": 1}
"""The position of the value, which goes into the first argument."""


def _state(e: Caller) -> Node:
    return e.external(StateOfCaller(np, "errstate"), "errstate")


@rule(np.errstate)
@takes_unions
def _error_state(
    e: Caller,
    *,
    all: Node | None = None,
    divide: Node | None = None,
    over: Node | None = None,
    under: Node | None = None,
    invalid: Node | None = None,
) -> Node:
    changes = [each or constant(None) for each in (all, divide, over, under, invalid)]
    _note(e, changes)
    if not (may_be_loud(e) or e.is_among(e.program.called, np.seterr)):
        return e.call(Inert, None)
    e.program.called.add(np.seterr)
    return e.call(tests.ErrorBlock, _state(e), bool(e.specialization.order), e.pack(changes))


def _note(e: Caller, changes: Sequence[Node]) -> None:
    """`program.called` has `errstate` if the program may be loud, `seterr` if it keeps a state."""
    if not {e.known(each) for each in changes} <= {None, *QUIET}:
        e.program.called.add(np.errstate)


@rule(np.geterr)
def _get_errors(e: Caller) -> Node:
    e.program.called.add(np.seterr)
    return e.call(tests.by_kind, _state(e))


@rule(np.seterr)
@takes_unions
def _set_errors(
    e: Caller,
    all: Node | None = None,
    divide: Node | None = None,
    over: Node | None = None,
    under: Node | None = None,
    invalid: Node | None = None,
) -> Node:
    changes = [each or constant(None) for each in (all, divide, over, under, invalid)]
    # `np.seterr(**old)` names each kind, and nearly always restores what was there before.
    if all or any(e.known(each) is not MISSING for each in changes[1:]):
        _note(e, changes)
    before, state = _get_errors(e), _state(e)
    e.call(tests.update, state, bool(e.specialization.order), e.pack(changes))
    if not may_be_loud(e):
        message = "write the treatments for `np.seterr` as constants, or use `np.errstate`"
        e.require(negate(e, e.call(getattr, state, "is_loud")), Unsupported, message)
    # Within a block of `errstate` it lasts only as long as that.
    lasts = e.call(operator.eq, e.call(getattr, state, "depth"), 0)
    e.branch(lasts, lambda: call_host(e, _set_for_caller, NONE, [_treatments(e)]))
    return before


def _set_for_caller(treatments: Sequence[Any]) -> None:
    np.seterr(None, *treatments)


@rule(TREATMENTS)
def _treatments(e: Caller) -> Node:
    return e.call(getattr, _state(e), "treatments")


@rule(WATCH)
def _watch(e: Caller, target: Node, /, *args: Node, **named: Node) -> Node:
    function = e.known(target)
    name = function.__name__.removeprefix("i") if function in IN_PLACE else function.__name__
    count = function.nin if isinstance(function, np.ufunc) else len(args)
    writes = function in IN_PLACE or "out" in named or len(args) > count or name == "at"
    before = [snapshot(e, arg) for arg in args] if writes else list(args)
    result, state = e.call(function, *args, **named), _state(e)

    def check(value: Node) -> None:
        if isinstance(value.type, Tuple) and not is_numeric(value.type):
            found = [_erred(e, function, name, x, before[:count]) for x in e.unpack(value)]
        else:
            found = [_erred(e, function, name, value, before[:count])]
        erred: Node = constant(False)
        for each in filter(None, found):
            erred = e.emit(OR, erred, each)
        given, raises = [_treatments(e), *before], (FloatingPointError,)
        e.branch(erred, lambda: call_host(e, partial(report, function), NONE, given, named, raises))

    written = args[1] if name == "at" else args[0] if name in _STORES else result
    e.branch(e.call(getattr, state, "is_loud"), lambda: e.split(written, check))
    return result


def watch_slopes(e: Caller, derivative: Node) -> None:
    def check() -> None:
        floats = e.call(stopped, e.call(ravel, derivative))
        faulty = negate(e, e.call(np.all, e.call(np.isfinite, floats)))
        e.branch(
            faulty, lambda: call_host(e, raise_for, NONE, [floats], raises=(FloatingPointError,))
        )

    heeds = e.call(getattr, _state(e), "heeds_slopes")
    if not e.specialization.order and e.is_among(e.program.called, np.seterr):
        e.call(tests.end_derivative, _state(e))
    e.branch(heeds, check)


def _erred(e: Caller, function: Any, name: str, result: Node, args: Sequence[Node]) -> Node | None:
    """The test for one result of a call, if it needs one."""
    operands = [x for x in args if is_numeric(x.type) or isinstance(x.type, List | Tuple)]
    is_pythons = isinstance(result.type, Scalar) and result.type.origin is Origin.PYTHON
    if is_pythons or not is_numeric(result.type):
        return None
    state, dtype = _state(e), dtype_of(result.type)
    if is_mixed(result.type):
        result = e.cast(result, Scalar(dtype))
    if name in CASTS:
        source = args[_STORES.get(name, name.startswith("full"))]
        is_exact = is_numeric(source.type) and np.can_cast(dtype_of(source.type), dtype)
        if is_exact or dtype in (np.float64, np.complex128) or source not in operands:
            return None
        return e.call(tests.cast_erred, state, source, dtype)
    is_operator = function in OPERATORS and name not in ("matmul", "round")
    is_elementwise = is_operator or (isinstance(function, np.ufunc) and not function.signature)
    if is_elementwise and len(operands) < len(args):
        return None  # an object of the user's has had its say
    if dtype.kind == "f" and is_elementwise:
        return e.call(tests.elements_erred, state, name not in _NEVER_UNDERFLOW, result, *operands)
    if dtype.kind in "fc":
        arrays = [x for x in operands if isinstance(x.type, Array) and x.type.is_float]
        return e.call(tests.steps_erred, state, result, *arrays)
    if dtype.kind in "iu" and name in _DIVIDING:
        return e.call(tests.division_erred, result, operands[-1])
    if dtype.kind in "iu" and is_operator and name in _WRAPPING and isinstance(result.type, Scalar):
        rough = e.call(function, *(e.call(float, operand) for operand in operands))
        return e.call(tests.scalar_wrapped, result, rough)
    return None
