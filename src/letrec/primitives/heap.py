"""Records and lists: counted objects that alias as Python's do. Indices are already in range."""

from collections.abc import Callable
from typing import Any

import numpy as np

from letrec.ir.nodes import Apply
from letrec.ir.primitive import Effect, Primitive, Role, Roles, require, required
from letrec.ir.types import BOOL, INT, ITEM, NONE, Heap, List, Record, Type, same_representation
from letrec.primitives.values import HeapValue

_ACCESSED = Role.READ | Role.WRITTEN


def require_operands(node: Apply, *wanted: Type) -> None:
    found = [arg.type for arg in node.args]
    matches = len(found) == len(wanted) and all(map(same_representation, found, wanted))
    if not matches:
        require(False, node, f"operands of types {wanted}")


def field_of(node: Apply) -> tuple[Heap, str] | None:
    """The field, or `ITEM` of a list, that a node reads or writes."""
    owner = node.args[0].type if node.op.has(_ACCESSED) and node.args else None
    return (owner, node.attr or ITEM) if isinstance(owner, Heap) else None


def is_volatile(node: Apply) -> bool:
    """Whether a node reads or writes a field that Python code may assign during the call."""
    field = field_of(node)
    return field is not None and field[1] in field[0].volatile


def _new_record(node: Apply) -> Type:
    require_operands(node, *required(node.type, Record, node, "a record type").fields.values())
    return node.type


def _field(node: Apply) -> Type:
    record = required(node.args[0].type, Record, node, f"field {node.attr}")
    require(node.attr in record.fields, node, f"field {node.attr}")
    return record.fields[node.attr]


def _set_field(node: Apply) -> Type:
    require_operands(node, node.args[0].type, _field(node))
    return NONE


def _new_list(node: Apply) -> Type:
    require_operands(node, *[required(node.type, List, node, "a list type").item] * len(node.args))
    return node.type


def _on_list(signature: Callable[[Type], tuple[list[Type], Type]]) -> Callable[[Apply], Type]:
    """A type rule from the operands after the list, and the result, given the item's type."""

    def typing(node: Apply) -> Type:
        items = required(node.args[0].type, List, node, "a list")
        operands, result = signature(items.item)
        require_operands(node, items, *operands)
        return result

    return typing


def _same_object(node: Apply) -> Type:
    require(all(isinstance(arg.type, Heap) for arg in node.args), node, "two heap objects")
    return BOOL


def _expect_items(node: Apply) -> Type:
    require_operands(node, INT, INT)
    return NONE


def _run_expect_items(node: Apply, count: Any, times: Any) -> None:
    np.empty(min(max(int(count), 0) * max(int(times), 0), 1 << 50), np.intp)


def _run_new_record(node: Any, *values: Any) -> HeapValue:
    return HeapValue(node.type, dict(zip(node.type.fields, values, strict=True)))


NEW_RECORD = Primitive(
    "record.new", _new_record, _run_new_record, Effect.ALLOCATE, roles=Roles(Role.KEPT, ...)
)
"""`record.new(*fields)`, in the order of the type's fields."""
GET_FIELD = Primitive(
    "record.get",
    _field,
    lambda node, record: record.contents[node.attr],
    Effect.READ,
    roles=Roles(Role.READ),
)
"""`record.get[name](record)`."""
SET_FIELD = Primitive(
    "record.set",
    _set_field,
    lambda node, record, value: record.contents.__setitem__(node.attr, value),
    Effect.WRITE,
    roles=Roles(Role.WRITTEN, Role.KEPT),
)
"""`record.set[name](record, value)`."""

NEW_LIST = Primitive(
    "list.new",
    _new_list,
    lambda node, *items: HeapValue(node.type, list(items)),
    Effect.ALLOCATE,
    roles=Roles(Role.KEPT, ...),
)
LENGTH = Primitive(
    "list.length",
    _on_list(lambda item: ([], INT)),
    lambda node, items: np.int64(len(items.contents)),
    Effect.READ,
    roles=Roles(Role.READ),
)
GET_ITEM = Primitive(
    "list.get",
    _on_list(lambda item: ([INT], item)),
    lambda node, items, index: items.contents[index],
    Effect.READ,
    roles=Roles(Role.READ, Role.INDEX),
)
SET_ITEM = Primitive(
    "list.set",
    _on_list(lambda item: ([INT, item], NONE)),
    lambda node, items, index, value: items.contents.__setitem__(index, value),
    Effect.WRITE,
    roles=Roles(Role.WRITTEN, Role.INDEX, Role.KEPT),
)
APPEND = Primitive(
    "list.append",
    _on_list(lambda item: ([item], NONE)),
    lambda node, items, value: items.contents.append(value),
    Effect.WRITE,
    roles=Roles(Role.WRITTEN, Role.KEPT),
)
POP = Primitive(
    "list.pop",
    _on_list(lambda item: ([], item)),
    lambda node, items: items.contents.pop(),
    Effect.READ | Effect.WRITE,
    roles=Roles(_ACCESSED),
)
"""Removes and gives the last item of a list that has one."""


def _shortcut(name: str, *roles: Role) -> Primitive:
    """It may do the work of the loop that follows it, and says whether it has.

    So a pass that knows only that loop is still right, and the interpreter always declines.
    """

    def typing(node: Apply) -> Type:
        require(isinstance(node.args[0].type, List), node, "a list")
        return BOOL

    effect = Effect.READ | Effect.WRITE
    return Primitive(name, typing, lambda *_: np.False_, effect, roles=Roles(*roles))


TRY_MOVE = _shortcut("list.try_move", _ACCESSED, Role.INDEX, Role.INDEX)
"""`list.try_move(items, old, new)` takes an item to another place, and shifts those between."""
TRY_EXTEND = _shortcut("list.try_extend", _ACCESSED, Role.READ, *[Role.VALUE] * 3)
"""`list.try_extend(items, source, start, count, step)` appends a slice that is in range."""
EXPECT_ITEMS = Primitive(
    "list.expect", _expect_items, _run_expect_items, Effect.RAISE, roles=Roles(Role.VALUE, ...)
)
"""`list.expect(count, times)` raises `MemoryError` if no list could have the product's length.

A list that grew there item by item would take all the memory of the machine first.
"""
SAME_OBJECT = Primitive(
    "same_object", _same_object, lambda node, a, b: np.bool_(a is b), roles=Roles(Role.VALUE, ...)
)


OF_OBJECT = "object"
"""With this, `address` of an array tells apart the objects that are one view of one memory."""


def _run_address(node: Apply, value: Any) -> Any:
    is_memory = isinstance(value, np.ndarray) and node.attr is not OF_OBJECT
    return np.int64(value.ctypes.data if is_memory else id(value))


ADDRESS = Primitive("address", lambda node: INT, _run_address, roles=Roles(Role.LAYOUT))
"""A number that an object keeps while it lives, or where the elements of an array start."""
