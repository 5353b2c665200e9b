"""The primitives that Relay lowers to, besides calls and control flow.

Each has a meaning, so that the interpreter runs Relay's IR as it is, and beside it a rule with
which inference writes the same thing in typed IR. A rule gets the node's attribute first.
"""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from letrec.api import jit
from letrec.host.bindings import Binding
from letrec.infer.interface import Caller, Wrapper, rule
from letrec.interpreter.kernels import NativePrimitive
from letrec.interpreter.values import Reference
from letrec.ir import types as ir
from letrec.ir.control import UNREACHABLE
from letrec.ir.nodes import Apply, Node
from letrec.ir.primitive import Effect, Primitive
from letrec.library.registry import takes_unions
from letrec.library.relay.elementwise import as_tensor, erf
from letrec.native import Target
from letrec.primitives.heap import NEW_RECORD
from letrec.primitives.scalar import ERF
from letrec.relay.arguments import admit, write_admission
from letrec.relay.operators import OperatorUse
from letrec.relay.values import DataValue, MatchError
from letrec.semantics.elements import elementwise

_NO_MATCH = "no clause of this `match?` fits the value"
_OPERAND = "an operator on a tensor from data or a reference"


def _define(
    name: str,
    meaning: Callable[..., Any],
    write: Callable[..., Node],
    effect: Effect = Effect.NONE,
    cls: type[Primitive] = Primitive,
) -> Primitive:
    """Both functions take the node's attribute ahead of its operands."""

    def run(node: Apply, *values: Any) -> Any:
        try:
            return meaning(node.attr, *values)
        except (ArithmeticError, ValueError, IndexError) as error:
            if node.position:
                error.add_note(f"raised at\n{node.position.excerpt()}")
            raise

    made = cls(name, lambda node: ir.ANY, run, effect)
    rule(made)(takes_unions(lambda e, attr, *args: write(e, e.known(attr), *args)))
    return made


@dataclass(frozen=True, eq=False)
class TensorConstant:
    """A constant with axes. Compiled code reads it as outside data."""

    name: str
    value: Any

    def __repr__(self) -> str:
        return self.name


@dataclass(frozen=True)
class Making:
    """A constructor, and the Relay type that it makes here if that has no parameters.

    All the values of such a type share one record type, however many places make them.
    """

    cls: type[DataValue]
    type: Hashable

    def __repr__(self) -> str:
        return self.cls.__name__


@dataclass(frozen=True)
class Computing(Wrapper):
    """An operator with its attributes, as something to run or to compile."""

    operation: OperatorUse

    @cached_property
    def name(self) -> str:  # type: ignore[override]
        return self.operation.name

    def run(self, *operands: Any) -> Any:
        return as_tensor(self.operation.function(*operands, *self.operation.constants))

    def write(self, e: Caller, args: list[Node]) -> Node:
        return e.call(as_tensor, e.call(self.operation.function, *args, *self.operation.constants))

    def compiled(self, target: Target) -> Callable[..., Any]:
        return jit(partial(Computing.run, self), target=target)

    def __repr__(self) -> str:
        return ", ".join([self.name, *map(str, self.operation.constants)])


def _write_operator(e: Caller, computing: Computing, *args: Node) -> Node:
    if (use := computing.operation).is_large:
        shared = Computing(replace(use, constants=use.constants[use.passed :], passed=0))
        return e.call_specialization(shared, [*args, *map(e.lift, use.constants[: use.passed])])
    return computing.write(e, list(args))


rule(Computing.run)(lambda e, computing, *args: e.known(computing).write(e, list(args)))


@rule(erf)
def _write_erf(e: Caller, x: Node) -> Node:
    assert isinstance(x.type, ir.Scalar | ir.Array)
    return elementwise(e, [x], [ir.Scalar(x.type.dtype)], partial(e.emit, ERF))


def _write_construct(e: Caller, making: Making, *args: Node) -> Node:
    fields = dict(zip(making.cls.__match_args__, args, strict=True))
    if not (making.type and fields):
        return e.new_record(making.cls, fields)
    record = e.heap_type(ir.Record(making.cls, dict.fromkeys(fields, ir.NEVER)), making)
    for name, value in fields.items():
        e.lattice.widen(record, name, value.type)
    stored = [e.storable(record, name, value) for name, value in fields.items()]
    return e.emit(NEW_RECORD, *stored, type=record)


def _write_field(e: Caller, attr: tuple[type[DataValue], str], value: Node) -> Node:
    cls, name = attr
    record = value.type.member(ir.Record(cls).key)
    if record is None:
        e.stop(UNREACHABLE)
    return e.get_field(e.narrow(value, [record]), name)


def _no_match(attr: None) -> None:
    raise MatchError(_NO_MATCH)


def _store(attr: None, cell: Reference, value: Any) -> tuple[()]:
    cell.value = value
    return ()


def _write_store(e: Caller, attr: None, cell: Node, value: Node) -> Node:
    e.set_field(cell, "value", value)
    return e.pack([])


def _write_item(e: Caller, index: int, items: Node) -> Node:
    return e.call(tuple.__getitem__, items, index)


ARRAY = _define(
    "array",
    lambda array: array.value,
    lambda e, array: e.external(Binding(array, "value"), array.name),
)
OPERATOR = _define(
    "operator", Computing.run, _write_operator, Effect.ALLOCATE | Effect.RAISE, NativePrimitive
)
ADMIT = _define(
    "admit",
    lambda wanted, value: admit(value, wanted, _OPERAND, callable),
    lambda e, wanted, value: write_admission(e, value, wanted, _OPERAND),
    Effect.RAISE,
)
"""`admit[type](value)`: the value, held to the extents of the type."""
TUPLE = _define("tuple", lambda _, *items: items, lambda e, _, *items: e.pack(items))
ITEM = _define("item", lambda index, items: items[index], _write_item)
CONSTRUCT = _define(
    "construct", lambda making, *fields: making.cls(*fields), _write_construct, Effect.ALLOCATE
)
MADE_BY = _define(
    "made_by",
    lambda cls, value: np.bool_(type(value) is cls),
    lambda e, cls, value: e.has_type(value, lambda member: member.key == ir.Record(cls).key),
)
FIELD = _define("field", lambda attr, value: getattr(value, attr[1]), _write_field, Effect.READ)
"""`field[constructor, name](value)`, behind the test that it was `made_by` that constructor."""
NO_MATCH = _define("no_match", _no_match, lambda e, _: e.fail(MatchError, _NO_MATCH), Effect.RAISE)
REFERENCES = {
    "ref": _define(
        "ref",
        lambda _, value: Reference(value),
        lambda e, _, value: e.new_record(Reference, {"value": value}, by_content=False),
        Effect.ALLOCATE,
    ),
    "ref_read": _define(
        "ref_read",
        lambda _, cell: cell.value,
        lambda e, _, cell: e.get_field(cell, "value"),
        Effect.READ,
    ),
    "ref_write": _define("ref_write", _store, _write_store, Effect.WRITE),
}
