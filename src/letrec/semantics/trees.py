"""`tree_map` in compiled code: one specialization for each type that it meets."""

from collections import deque
from functools import partial
from operator import eq

import numpy as np

from letrec.dataclass import dataclass
from letrec.frontend.ops import Intrinsic
from letrec.host.standins import extension_for, stand_in_for
from letrec.host.trees import TOO_MUCH_SHARING, map_tree, tree_map
from letrec.infer.classes import class_of
from letrec.infer.interface import Caller, Wrapper, rule
from letrec.ir.builder import null
from letrec.ir.nodes import Node
from letrec.ir.types import UNBOUND, Array, Heap, List, Record, Scalar, Static, Tuple, Type
from letrec.library.python.deques import map_deque
from letrec.library.python.iteration import map_items
from letrec.library.python.mappings import map_table
from letrec.library.registry import takes_unions
from letrec.primitives.derivative import REQUIRE_TREE, Unfolding
from letrec.primitives.failure import Failure
from letrec.primitives.heap import NEW_LIST
from letrec.semantics.copies import counterpart, holds_recursive_type, rebuilt

map_numbers = Intrinsic("map_numbers")
"""`(f, value, *others)`: like `map_tree`, but every number and array is a leaf, unions included."""


def is_numeric(type_: Type) -> bool:
    """Whether it is a number or an array, whichever member it is."""
    return all(
        isinstance(m, Scalar | Array) or issubclass(class_of(m), complex | np.complexfloating)
        for m in type_.members
    )


def _number(e: Caller, value: Node) -> Node:
    message = "vmap needs values of one structure, but only one is a number or an array"
    e.check(e.has_type(value, is_numeric), ValueError, message)
    return e.narrow(value, filter(is_numeric, value.type.members))


@dataclass(frozen=True)
class _TreeMap(Wrapper):
    takes_all_numbers: bool
    name = "tree_map"

    def write(self, e: Caller, args: list[Node]) -> Node:
        f, value, *others = args
        if self.takes_all_numbers and is_numeric(value.type):
            return e.call(f, value, *(_number(e, other) for other in others))
        return e.split(value, lambda member: _map_member(e, self, f, member, others))


_UNFOLDING = Unfolding(
    Failure(ValueError, "tree_map met a cycle"),
    Failure(ValueError, TOO_MUCH_SHARING),
    enters_field=lambda heap, name: not (stand_in_for(heap.cls) and name == "_keys"),
    enters_tuple=lambda kind: kind is tuple,
)


@rule(tree_map)
@takes_unions
def _checked_tree_map(e: Caller, f: Node, value: Node, *others: Node) -> Node:
    if holds_recursive_type(e, (value := e.allocated(value)).type):
        e.emit(REQUIRE_TREE, value, attr=_UNFOLDING)
    return _tree_map(False, e, f, value, *others)


@rule(map_tree, all_numbers=False)
@rule(map_numbers, all_numbers=True)
@takes_unions
def _tree_map(all_numbers: bool, e: Caller, f: Node, value: Node, *others: Node) -> Node:
    return e.call_specialization(_TreeMap(all_numbers), [f, *map(e.allocated, (value, *others))])


def _map_member(e: Caller, how: _TreeMap, f: Node, value: Node, others: list[Node]) -> Node:
    type_ = value.type
    recur, name = (map_numbers, "vmap") if how.takes_all_numbers else (map_tree, "tree_map")
    is_float = getattr(type_, "is_float", False) or issubclass(class_of(type_), np.inexact)
    if how.takes_all_numbers and is_numeric(type_):
        return e.call(f, value, *(_number(e, other) for other in others))
    if is_float:
        return e.call(f, value, *others)
    is_atom = not isinstance(type_, Heap) and getattr(type_, "kind", None) not in (tuple, complex)
    stand_in = stand_in_for(getattr(type_, "cls", None))
    if extension_for(stand_in):
        e.unsupported(f"{name} over a subclass of `list` or `dict` is not supported")
    if is_container := stand_in and not stand_in.is_plain:
        is_atom = not issubclass(class_of(type_), dict | deque)
    if is_atom and not (how.takes_all_numbers and others):
        return value

    def alike(other: Node) -> Node:
        if class_of(type_) is dict and other.type.member(type_.key) is None:
            # Dicts whose keys are in another order, or of which only one is a table.
            dicts = [
                m for m in (type_, *other.type.members) if isinstance(m, Record) and m.cls is dict
            ]
            e.program.choices.open(tuple(record.fields) for record in dicts)
        if (member := other.type.member(type_.key)) is None:
            message = f"{name} needs values of one structure, not {type_} and {other.type}"
            e.invalid(ValueError, message, certain=True)
        message = (
            f"{name} needs values of one structure, but only one is a {class_of(type_).__name__}"
        )
        e.check(e.has_type(other, lambda candidate: candidate is member), ValueError, message)
        return e.narrow(other, [member])

    values = [value, *map(alike, others)]
    if is_atom:
        if not isinstance(type_, Static):
            e.invalid(TypeError, f"{name} cannot stack a {class_of(type_).__name__}", certain=True)
        return value
    if isinstance(type_, Tuple):
        items = [e.call(recur, f, *row) for row in zip(*map(e.unpack, values), strict=True)]
        return e.pack(items) if type_.kind is tuple else e.call(complex, *items)
    assert isinstance(type_, Heap)
    result = counterpart(e, type_)
    if isinstance(type_, List):
        for other in values[1:] if how.takes_all_numbers else ():
            is_as_long = e.call(eq, e.call(len, value), e.call(len, other))
            e.check(is_as_long, ValueError, "vmap cannot stack lists of different lengths")
        return e.call(map_items, e.call(partial, recur, f), e.emit(NEW_LIST, type=result), *values)
    assert isinstance(type_, Record)
    if is_container:
        e.path /= result
        return e.call(
            map_deque if class_of(type_) is deque else map_table, e.call(partial, recur, f), *values
        )

    def mapped(key: str) -> Node:
        row = [e.get_field(v, key) if key in v.type.fields else null(UNBOUND) for v in values]  # type: ignore[attr-defined]
        return _tree_map(how.takes_all_numbers, e, f, *row)

    return rebuilt(e, type_, result, mapped)
