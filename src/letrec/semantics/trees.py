"""`tree_map` in compiled code: one specialization for each type that it meets."""

from collections import deque
from dataclasses import dataclass
from functools import partial

import numpy as np

from letrec.host.standins import stand_in_for
from letrec.host.trees import TOO_MUCH_SHARING, map_tree, tree_map
from letrec.infer.calls import Caller, Wrapper, rule
from letrec.infer.classes import class_of
from letrec.ir.builder import null
from letrec.ir.nodes import Node
from letrec.ir.types import UNBOUND, Array, Heap, List, Record, Tuple
from letrec.library.python.deques import map_deque
from letrec.library.python.iteration import map_items
from letrec.library.python.mappings import map_table
from letrec.library.registry import takes_unions
from letrec.primitives.derivative import REQUIRE_TREE, Unfolding
from letrec.primitives.failure import Failure
from letrec.primitives.heap import NEW_LIST
from letrec.semantics.copies import counterpart, holds_recursive_type, rebuilt


@dataclass(frozen=True)
class _TreeMap(Wrapper):
    name = "tree_map"

    def write(self, e: Caller, args: list[Node]) -> Node:
        f, value, *others = args
        return e.split(value, lambda member: _map_member(e, f, member, others))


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
    return _tree_map(e, f, value, *others)


@rule(map_tree)
@takes_unions
def _tree_map(e: Caller, f: Node, value: Node, *others: Node) -> Node:
    return e.call_specialization(_TreeMap(), [f, *map(e.allocated, (value, *others))])


def _map_member(e: Caller, f: Node, value: Node, others: list[Node]) -> Node:
    type_ = value.type
    if (isinstance(type_, Array) and type_.is_float) or issubclass(
        class_of(type_), float | np.inexact
    ):
        return e.call(f, value, *others)
    if stand_in_for(getattr(type_, "cls", None)) and not issubclass(class_of(type_), dict | deque):
        return value
    if not isinstance(type_, Heap) and not (
        isinstance(type_, Tuple) and type_.kind in (tuple, complex)
    ):
        return value

    def alike(other: Node) -> Node:
        if class_of(type_) is dict and other.type.member(type_.key) is None:
            # Dicts whose keys are in another order, or of which only one is a table.
            dicts = [
                m for m in (type_, *other.type.members) if isinstance(m, Record) and m.cls is dict
            ]
            e.program.choices.open(tuple(record.fields) for record in dicts)
        if (member := other.type.member(type_.key)) is None:
            message = f"tree_map needs values of one structure, not {type_} and {other.type}"
            e.invalid(ValueError, message, certain=True)
        message = (
            f"tree_map needs values of one structure, but only one is a {class_of(type_).__name__}"
        )
        e.check(e.has_type(other, lambda candidate: candidate is member), ValueError, message)
        return e.narrow(other, [member])

    values = [value, *map(alike, others)]
    if isinstance(type_, Tuple):
        items = [_tree_map(e, f, *row) for row in zip(*map(e.unpack, values), strict=True)]
        return e.pack(items) if type_.kind is tuple else e.call(complex, *items)
    result = counterpart(e, type_)
    if isinstance(type_, List):
        return e.call(
            map_items, e.call(partial, map_tree, f), e.emit(NEW_LIST, type=result), *values
        )
    assert isinstance(type_, Record)
    if stand_in_for(type_.cls):
        e.path /= result
        return e.call(
            map_deque if class_of(type_) is deque else map_table,
            e.call(partial, map_tree, f),
            *values,
        )

    def mapped(name: str) -> Node:
        row = [e.get_field(v, name) if name in v.type.fields else null(UNBOUND) for v in values]  # type: ignore[attr-defined]
        return _tree_map(e, f, *row)

    return rebuilt(e, type_, result, mapped)
