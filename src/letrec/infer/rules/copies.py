"""Copies: those of the module `copy`, and the snapshots that Python is handed."""

import copy
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from letrec.frontend.bindings import MISSING
from letrec.frontend.ops import SNAPSHOT
from letrec.infer.calls import Caller, Wrapper, rule
from letrec.infer.classes import class_of
from letrec.infer.kinds import thrown
from letrec.infer.lattice import blank_like
from letrec.ir.builder import null
from letrec.ir.nodes import Node
from letrec.ir.types import UNBOUND, Array, Heap, List, Record, Tuple, parts
from letrec.library.iteration import map_items
from letrec.library.registry import takes_unions
from letrec.primitives.heap import NEW_LIST, NEW_RECORD
from letrec.standins import STAND_INS


@rule(copy.copy)
def _shallow_copy(e: Caller, value: Node, /) -> Node:
    type_ = value.type
    if isinstance(type_, Array) or class_of(type_) in (list, *STAND_INS):
        return e.call(e.call(getattr, value, "copy"))
    if not isinstance(type_, Record):
        return value
    if e.class_member(class_of(type_), "__copy__") is not MISSING:
        return e.call(e.call(getattr, value, "__copy__"))
    return e.emit(NEW_RECORD, *(e.get_field(value, n) for n in e.field_names(type_)), type=type_)


@rule(SNAPSHOT)
@takes_unions
def snapshot(e: Caller, value: Node) -> Node:
    """A copy that shares no object or array with the value, nor a type with its objects."""
    if not any(isinstance(part, Heap | Array) for part in parts(value.type)):
        return value
    return e.call_specialization(_Snapshot(), [value])


@dataclass(frozen=True)
class _Snapshot(Wrapper):
    name = "snapshot"

    def write(self, e: Caller, args: list[Node]) -> Node:
        return e.split(args[0], lambda member: _snapshot_member(e, member))


def _snapshot_member(e: Caller, value: Node) -> Node:
    type_ = value.type
    if isinstance(type_, Array):
        return e.call(np.array, value)
    if isinstance(type_, Tuple) and (type_.kind is tuple or thrown(type_)):
        return e.pack([snapshot(e, item) for item in e.unpack(value)], type_.kind)
    if not isinstance(type_, Heap):
        return value
    # One result type for each source type keeps a recursive type recursive, and others apart.
    result = e.heap_type(blank_like(type_), (e.specialization.path, e.lattice.find(type_)))
    if isinstance(type_, List):
        return e.call(map_items, SNAPSHOT, e.emit(NEW_LIST, type=result), value)
    return rebuilt(e, type_, result, lambda name: snapshot(e, e.get_field(value, name)))


def rebuilt(e: Caller, source: Heap, result: Heap, field: Callable[[str], Node]) -> Node:
    """A new record of the type `result`, with a value for each field of the type `source`."""
    fields = {}
    for name in e.field_names(source):
        fields[name] = field(name)
        e.lattice.widen(result, name, fields[name].type)
    stored = [e.storable(result, n, fields.get(n, null(UNBOUND))) for n in e.field_names(result)]
    return e.emit(NEW_RECORD, *stored, type=result)
