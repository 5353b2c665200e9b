"""Checks and exceptions.

An exception is a `Failure`, known at compile time, and a few scalars or strings. The Python
object is only made if it reaches the caller.
"""

from typing import Any

from letrec.dataclass import dataclass
from letrec.errors import Position
from letrec.host.failures import Failure
from letrec.ir.nodes import Apply
from letrec.ir.primitive import Effect, Primitive, Role, Roles, require
from letrec.ir.types import (
    BOOL,
    EXCEPTION,
    NONE,
    OBJECT,
    STR,
    Origin,
    Scalar,
    Type,
    same_representation,
)

__all__ = ["CHECK", "NEW_EXCEPTION", "Failure", "Pending", "python_scalar"]


@dataclass(frozen=True)
class Pending:
    """The interpreter's value of type `EXCEPTION`."""

    failure: Failure
    payload: list[Any]
    position: Position | None

    def exception(self) -> BaseException:
        return self.failure.exception(self.payload, self.position)


def python_scalar(value: Any, type_: Type) -> Any:
    """A NumPy scalar as the class that its type stands for. Anything else is unchanged."""
    return value.item() if isinstance(type_, Scalar) and type_.origin is Origin.PYTHON else value


def _require_payload(node: Apply, skip: int) -> None:
    plain = all(
        isinstance(arg.type, Scalar) or arg.type in (STR, OBJECT) for arg in node.args[skip:]
    )
    require(plain and isinstance(node.attr, Failure), node, "a failure with scalars or strings")


def _check(node: Apply) -> Type:
    require(same_representation(node.args[0].type, BOOL), node, "a bool")
    _require_payload(node, 1)
    return NONE


def _new_exception(node: Apply) -> Type:
    _require_payload(node, 0)
    return EXCEPTION


def _pending(node: Apply, *payload: Any) -> Pending:
    types = [arg.type for arg in node.args[len(node.args) - len(payload) :]]
    return Pending(node.attr, list(map(python_scalar, payload, types)), node.position)


def _run_check(node: Apply, holds: Any, *payload: Any) -> None:
    if not holds:
        raise _pending(node, *payload).exception()


CHECK = Primitive("check", _check, _run_check, Effect.RAISE, roles=Roles(Role.VALUE, ...))
"""`check[failure](holds, *payload)` raises unless `holds`."""
NEW_EXCEPTION = Primitive("exception.new", _new_exception, _pending)
"""`exception.new[failure](*payload)`."""
