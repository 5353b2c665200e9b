"""Copies: those of the module `copy`, and the snapshots that Python is handed."""

import copy
from collections.abc import Callable
from functools import partial
from operator import getitem
from types import FunctionType

import numpy as np

from letrec.analysis.type_properties import TypeProperties
from letrec.dataclass import dataclass
from letrec.frontend.ops import CONTAINS, Function
from letrec.host.closures import PythonFunction
from letrec.host.reflection import is_foreign
from letrec.host.standins import extension_for
from letrec.host.unbound import MISSING
from letrec.infer.classes import class_of, methods_of
from letrec.infer.implementations import stand_in_of
from letrec.infer.interface import Caller, Context, Wrapper, rule
from letrec.infer.kinds import Template, thrown
from letrec.infer.lattice import blank_like
from letrec.infer.starred import or_default
from letrec.ir.builder import constant, null
from letrec.ir.nodes import Node
from letrec.ir.types import (
    NEVER,
    NONE,
    UNBOUND,
    Array,
    Handle,
    Heap,
    List,
    Record,
    Tuple,
    Type,
    parts,
)
from letrec.library.python.copies import Memo, copied_array, copy_with, snapshot_with
from letrec.library.python.iteration import map_items
from letrec.library.python.tables import new_table, put
from letrec.library.registry import takes_unions
from letrec.primitives.heap import ADDRESS, NEW_LIST, NEW_RECORD
from letrec.semantics.host import held_by

_Enter = Callable[[Node], Node]
"""Puts a copy in the memo before it is filled, since it may hold itself."""


@rule(copy.copy)
def _shallow_copy(e: Context, value: Node, /) -> Node:
    type_ = value.type
    if isinstance(type_, Array):
        return e.call(np.array, value)
    if extension_for(methods_of(type_)):
        e.unsupported(f"a shallow copy of a `{class_of(type_).__name__}` is not supported")
    if class_of(type_) is list or stand_in_of(class_of(type_)):
        return e.call(e.call(getattr, value, "copy"))
    if not isinstance(type_, Record):
        return value
    if e.class_member(class_of(type_), "__copy__") is not MISSING:
        return e.call(e.call(getattr, value, "__copy__"))
    return e.emit(NEW_RECORD, *(e.get_field(value, n) for n in e.field_names(type_)), type=type_)


def holds_recursive_type(e: Context, type_: Type) -> bool:
    """Whether a value may be of any depth, and so cyclic, or shared in exponentially many ways."""
    return TypeProperties(contents=partial(held_by, e)).unbounded(e.lattice.canonical(type_))


def snapshot(e: Context, value: Node) -> Node:
    """A copy that shares no object or array with the value, nor a type with its objects."""
    return _snapshot_with(e, constant(None), value)


@rule(snapshot_with)
@takes_unions
def _snapshot_with(e: Context, memo: Node, value: Node) -> Node:
    if not any(isinstance(part, Heap | Array) for part in parts(value.type)):
        return value
    return e.call_specialization(_Snapshot(), [memo, value])


@dataclass(frozen=True)
class _Snapshot(Wrapper):
    """Only recursive types get a memo, since it takes long to compile."""

    name = "snapshot"

    def write(self, e: Caller, args: list[Node]) -> Node:
        memo, value = args
        if memo.type is NONE and holds_recursive_type(e, value.type):
            return _snapshot_with(e, _new_memo(e), value)
        return e.split(value, partial(self._member, e, memo))

    def _member(self, e: Caller, memo: Node, value: Node) -> Node:
        type_ = value.type
        if isinstance(type_, Array):
            return e.call(np.array, value)
        if isinstance(type_, Tuple) and (
            type_.kind is tuple or isinstance(type_.kind, Template) or thrown(type_)
        ):
            return e.pack([_snapshot_with(e, memo, item) for item in e.unpack(value)], type_.kind)
        if not isinstance(type_, Heap):
            return value
        result = counterpart(e, type_)
        if memo.type is not NONE and holds_recursive_type(e, type_):
            return _once(e, memo, value, partial(self._object, e, memo, value, result))
        if isinstance(type_, List):
            return self._object(e, memo, value, result, lambda made: made)
        return rebuilt(e, type_, result, lambda n: _snapshot_with(e, memo, e.get_field(value, n)))

    def _object(self, e: Caller, memo: Node, value: Node, result: Heap, enter: _Enter) -> Node:
        if isinstance(result, List):
            made = enter(e.emit(NEW_LIST, type=result))
            return e.call(map_items, e.call(partial, snapshot_with, memo), made, value)
        assert isinstance(value.type, Record)
        names = e.field_names(value.type)
        for name in names:
            e.lattice.widen(result, name, NEVER)
        blanks = [null(e.field_type(result, name)) for name in e.field_names(result)]
        made = enter(e.emit(NEW_RECORD, *blanks, type=result))
        for name in e.field_names(result):
            field = e.get_field(value, name) if name in names else null(UNBOUND)
            e.set_field(made, name, _snapshot_with(e, memo, field))
        return made


def counterpart(e: Caller, source: Heap) -> Heap:
    """One result type for each source type keeps a recursive type recursive, and others apart."""
    return e.heap_type(blank_like(source), (e.specialization.path, e.lattice.find(source)))


def rebuilt(e: Context, source: Heap, result: Heap, field: Callable[[str], Node]) -> Node:
    """A new record of the type `result`, with a value for each field of the type `source`."""
    fields = {}
    for name in e.field_names(source):
        fields[name] = field(name)
        e.lattice.widen(result, name, fields[name].type)
    stored = [e.storable(result, n, fields.get(n, null(UNBOUND))) for n in e.field_names(result)]
    return e.emit(NEW_RECORD, *stored, type=result)


@rule(copy.deepcopy)
@takes_unions
def _deep_copy(e: Context, x: Node) -> Node:
    return _copied(e, _new_memo(e), x)


@rule(copy_with)
@takes_unions
def _copied(e: Context, memo: Node, value: Node) -> Node:
    if not any(isinstance(part, Heap | Array | Handle) for part in parts(value.type)):
        return value
    return e.call_specialization(_DeepCopy(), [memo, value])


@dataclass(frozen=True)
class _DeepCopy(Wrapper):
    name = "deepcopy"

    def write(self, e: Caller, args: list[Node]) -> Node:
        return e.split(args[1], partial(self._member, e, args[0]))

    def _member(self, e: Caller, memo: Node, value: Node) -> Node:
        type_ = value.type
        if class_of(type_) is partial:
            e.require_identity(type_)
        if isinstance(type_, Tuple) and not isinstance(type_.kind, Function | PythonFunction):
            return e.pack([_copied(e, memo, item) for item in e.unpack(value)], type_.kind)
        if isinstance(type_, Handle):
            e.unsupported(f"a deep copy of a {type_} is not supported", "copy it outside")
        if not isinstance(type_, Heap | Array):
            return value
        for hook in ("__deepcopy__", "__getstate__", "__setstate__", "__reduce__"):
            if isinstance(e.class_member(methods_of(type_), hook), FunctionType) and not is_foreign(
                class_of(type_).__module__
            ):
                e.unsupported(f"a deep copy of a class with `{hook}` is not supported", "call it")
        if isinstance(type_, Array):
            return e.call(copied_array, _table_for(e, memo, type_), value)
        return _once(e, memo, value, partial(self._object, e, memo, value))

    def _object(self, e: Caller, memo: Node, value: Node, enter: _Enter) -> Node:
        type_ = value.type
        if isinstance(type_, List):
            made = enter(e.emit(NEW_LIST, type=type_))
            return e.call(map_items, e.call(partial, copy_with, memo), made, value)
        assert isinstance(type_, Record)
        fields = {name: e.get_field(value, name) for name in e.field_names(type_)}
        made = enter(e.emit(NEW_RECORD, *fields.values(), type=type_))
        for name, field in fields.items():
            if (copied := _copied(e, memo, field)) is not field:
                e.set_field(made, name, copied)
        if hasattr(type_.cls, "forget_hashes"):
            e.call(type_.cls.forget_hashes, made)
        return made


def _new_memo(e: Context) -> Node:
    return e.new_record(Memo, {}, by_content=False)


def _once(e: Caller, memo: Node, value: Node, make: Callable[[_Enter], Node]) -> Node:
    """The copy of an object that the memo has, or else the one that `make` gives."""
    table, address = _table_for(e, memo, value.type), e.emit(ADDRESS, value)

    def enter(made: Node) -> Node:
        e.call(put, table, address, made)
        return made

    is_known = e.call(CONTAINS, address, table)
    return e.branch(is_known, lambda: e.call(getitem, table, address), lambda: make(enter))


def _table_for(e: Caller, memo: Node, type_: Type) -> Node:
    """The memo has a table for each type, so that copying lets no two types meet."""
    name = str(e.program.copied.setdefault(type_, len(e.program.copied)))
    assert isinstance(memo.type, Record)
    if name not in e.field_names(memo.type):
        e.lattice.widen(memo.type, name, UNBOUND)
    outer, e.path = e.path, e.path / name
    table = or_default(e, e.get_field(memo, name), lambda: _new_table(e, memo, name))
    e.path = outer
    return table


def _new_table(e: Context, memo: Node, name: str) -> Node:
    e.set_field(memo, name, table := e.call(new_table, ()))
    return table
