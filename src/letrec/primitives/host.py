"""Calling Python from compiled code: for `print`, the methods of `str`, and `callback`."""

from typing import Any

from letrec.host.callouts import Host
from letrec.host.entry import Mismatch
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
    crossing = Crossing()
    args = [crossing.leave(value, arg.type) for value, arg in zip(values, node.args, strict=True)]
    finish_writes()
    result = node.attr(*args)
    try:
        return Crossing().enter((result,), [node.type])[0]
    except Mismatch:
        raise TypeError(WRONG_RESULT) from None


CALL_HOST = Primitive("host", _typing, _run, ~Effect.NONE)
"""`host[function](*args)`."""


def may_write_arrays(node: Apply) -> bool:
    """Whether the node runs the user's code, which can reach the caller's arrays by other names."""
    return node.op is CALL_HOST and node.attr.is_callback
