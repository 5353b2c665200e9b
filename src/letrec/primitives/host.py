"""Calling Python from compiled code: for `print`, the methods of `str`, and `callback`."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from letrec.host.callouts import Host
from letrec.host.entry import Mismatch
from letrec.host.error_state import as_for_caller
from letrec.host.sharing import Turn
from letrec.host.standins import finish_writes
from letrec.ir.nodes import Apply
from letrec.ir.primitive import Effect, Primitive, require
from letrec.ir.types import Type
from letrec.primitives.crossing import Crossing

WRONG_RESULT = "a function called from compiled code returned a value of an unexpected type"


def _typing(node: Apply) -> Type:
    require(isinstance(node.attr, Host), node, "a Python callable")
    return node.type


def _run(node: Apply, *values: Any) -> Any:
    return call_out(node, arguments(node, values, Crossing()))


def arguments(node: Apply, values: Sequence[Any], crossing: Crossing) -> list[Any]:
    args = [crossing.leave(value, arg.type) for value, arg in zip(values, node.args, strict=True)]
    finish_writes()
    return args


def call_out(
    node: Apply, args: Sequence[Any], around: AbstractContextManager[None] | None = None
) -> Any:
    try:
        with around or nullcontext(), as_for_caller():
            result = node.attr(*args)
    except BaseException as error:
        if (result := node.attr.failed(error)) is error:
            del result  # its traceback holds this frame
            raise
    try:
        return Crossing().enter((result,), [node.type])[0]
    except Mismatch:
        raise TypeError(WRONG_RESULT) from None


CALL_HOST = Primitive("host", _typing, _run, ~Effect.NONE)
"""`host[function](*args)`."""


def may_write_arrays(node: Apply) -> bool:
    """Whether the node runs the user's code, which can reach the caller's arrays by other names."""
    return node.op is CALL_HOST and node.attr.is_callback


def is_optional(node: Apply) -> bool:
    """Whether it is a turn that other code can do without."""
    turn = turn_of(node)
    return turn is not None and not (node.op is CALL_HOST or turn.waits or turn.catches)


def turn_of(node: Apply) -> Turn | None:
    """How other code gets to run at a node, if it does."""
    if node.op is CALL_HOST:
        return node.attr.turn  # type: ignore[no-any-return]
    return node.attr if type(node.attr) is Turn else None
