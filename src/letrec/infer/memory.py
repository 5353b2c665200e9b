"""Typed access to records, lists and the Python world outside, and constants on demand."""

from abc import ABC, abstractmethod
from collections.abc import Container, Hashable, Sequence
from enum import Enum, EnumType
from functools import partial
from typing import Any

import numpy as np

from letrec.host.bindings import Binding, ClassMember
from letrec.host.reflection import declared_fields, is_foreign
from letrec.host.standins import stand_in_for
from letrec.host.unbound import MISSING
from letrec.infer.classes import class_of
from letrec.infer.flow import UNKNOWN, ControlFlow
from letrec.infer.inputs import constant_type, has_constants, leaf_type
from letrec.infer.interface import Context
from letrec.infer.kinds import Template
from letrec.infer.lattice import heaps_in, is_plain_tuple, with_fields
from letrec.infer.program import Specializable
from letrec.ir.builder import constant, null
from letrec.ir.nodes import Apply, Constant, Node, Parameter
from letrec.ir.types import (
    ITEM,
    NEVER,
    NONE,
    OBJECT,
    STR,
    UNBOUND,
    Heap,
    List,
    Record,
    Scalar,
    Static,
    Tuple,
    Type,
    parts,
)
from letrec.primitives.aggregate import MAKE_TUPLE, TUPLE_GET
from letrec.primitives.failure import python_scalar
from letrec.primitives.heap import GET_FIELD, NEW_LIST, NEW_RECORD, SET_FIELD
from letrec.primitives.scalar import Elementwise
from letrec.primitives.tables import LOOK_UP

_MAX_LITERAL_PARTS = 100_000
"""Counted per occurrence, so it also stops at a tuple that shares its parts in countless ways."""


def is_literal(value: Any) -> bool:
    """Whether a Python value is small and immutable all the way down, and so can be a constant."""
    found = [value]
    for part in found:
        if type(part) is tuple:
            found += part
        if len(found) > _MAX_LITERAL_PARTS:
            return False
    return all(type(part) is tuple or _is_atom(part) for part in found)


def _is_atom(value: Any) -> bool:
    if type(value) is int:
        return -(2**63) <= value < 2**63
    type_ = leaf_type(value)
    return type_ is STR or isinstance(type_, Scalar | Static)


def _has_literal(type_: Type) -> bool:
    if not isinstance(type_, Tuple):
        return False
    inside = type_.kind is tuple and any(map(_has_literal, type_.items))
    return inside or type_.kind is list or isinstance(type_.kind, Template)


def _is_setting(binding: Binding, value: Any) -> bool:
    """Whether a variable holds None or a member of an enum, and so may get another."""
    is_variable = type(binding) is Binding and not isinstance(binding.holder, EnumType)
    return is_variable and (value is None or isinstance(value, Enum))


class Memory(ControlFlow, ABC):
    @abstractmethod
    def call(self, function: Any, *args: Any, **keywords: Any) -> Node:
        """Write a call. What is not a node yet, the function too, is taken as a constant."""

    @abstractmethod
    def call_specialization(self, body: Specializable, args: Sequence[Node]) -> Node: ...

    @property
    def globals(self) -> Node:
        return self._specialization.graph.parameters[0]

    # Constants

    def lift(self, value: Any) -> Node:
        """A Python value for which `is_literal` holds."""
        if type(value) is tuple:
            return self.pack(map(self.lift, value))
        if isinstance(value, complex | np.complexfloating):
            kind: type = type(value)
            return self.pack(map(self.lift, (value.real, value.imag)), kind)
        if isinstance(value, np.dtype) and value.kind in "biufc":
            return constant(np.dtype(value.str))  # equal dtypes need not be one object
        return constant(value, leaf_type(value))

    def known(self, value: Node) -> Any:
        """The Python value of a node if it is known while compiling, and otherwise `MISSING`."""
        if isinstance(value, Constant):
            return python_scalar(value.value, value.type)
        if isinstance(value.type, Tuple) and value.type.kind in (tuple, list):
            items = tuple(map(self.known, self.unpack(value)))
            return MISSING if any(item is MISSING for item in items) else items
        return MISSING

    def is_among(self, growing: Container[Any], item: Hashable) -> bool:
        """Whether a set has an item. If it gains it later, this specialization is written again."""
        if item in growing:
            return True
        self._specialization.assumptions.append(lambda: item not in growing)
        return False

    def want(self, value: Node) -> None:
        """Ask callers for the constants that `value` is computed from, next time round."""
        todo, own = [value], self.specialization
        while todo:
            value = todo.pop()
            if isinstance(value, Parameter) and value.graph is own.graph:
                self.program.wanted.add((own.body, value.graph.parameters.index(value) - 1))
            elif (
                isinstance(value, Apply) and value.op is GET_FIELD and value.args[0] is self.globals
            ):
                bindings = {name: binding for binding, name in self.program.externals.items()}
                self.program.wanted.add(bindings[value.attr])
            elif value.is_call(LOOK_UP):
                self.program.wanted.add(LOOK_UP)  # loops over tables are then unrolled
            elif value in self.fields_read:
                self.program.wanted_fields.add(self.fields_read[value])
            elif isinstance(value, Apply) and (
                value.op in (MAKE_TUPLE, TUPLE_GET) or isinstance(value.op, Elementwise)
            ):
                todo += value.args

    def literal(self, value: Node, what: str) -> Any:
        """The Python value of a node that has to be known while compiling."""
        known = self.known(value)
        if known is MISSING:
            self.want(value)
            self.unsupported(
                f"{what} {UNKNOWN}",
                "write it as a constant, or pass a constant down to it through arguments",
            )
        return known

    # Heap objects

    def heap_type(self, blank: Heap, identity: Hashable = None) -> Heap:
        """The type of the objects made here, or of all those with this identity."""
        self.particulars += 1
        made = self.program.heaps.setdefault((identity or self.path, blank.key), blank)
        return self.lattice.find(made)

    def storable(self, heap: Heap, name: str, value: Node) -> Node:
        """`value` at the type of a field, which grows to hold it."""
        self.lattice.widen(heap, name, self.require_stored(value).type)
        return self.coerce(value, self.field_type(heap, name))

    def new_record(
        self, cls: type | str, fields: dict[str, Node], *, by_content: bool = True
    ) -> Node:
        """Objects that hold the same numbers and arrays share a type, wherever they are made."""
        fields = {name: self.as_field(cls, name, value) for name, value in fields.items()}
        types = tuple(value.type for value in fields.values())
        flat = by_content and next(heaps_in(types), None) is None
        identity = (tuple(fields), types) if flat else None
        record = self.heap_type(Record(cls, dict.fromkeys(fields, NEVER)), identity)
        for name, value in fields.items():
            self.lattice.widen(record, name, value.type)
        values = [
            self.storable(record, name, fields.get(name, null(UNBOUND)))
            for name in self.field_names(record)
        ]
        return self.emit(NEW_RECORD, *values, type=record)

    def get_field(self, record: Node, name: str) -> Node:
        assert isinstance(record.type, Record)
        return self.emit(GET_FIELD, record, attr=name, type=self.field_type(record.type, name))

    def fixed_items(self, value: Node) -> list[Node] | None:
        """The items of a tuple, list literal or named tuple, whose number is part of its type."""
        type_ = value.type
        if isinstance(type_, Tuple) and type_.kind in (tuple, list):
            return self.unpack(value)
        if isinstance(type_, Record) and issubclass(cls := class_of(type_), tuple):
            return [self.get_field(value, name) for name in cls._fields]  # type: ignore[attr-defined]
        return None

    def from_field(self, owner: Node, name: Any, field: Node) -> Node:
        """What was read from a field, as the user sees it. What is part of its type is constant."""

        def thawed(value: Node) -> Node:
            if is_plain_tuple(value.type):
                return self.pack(self.split(item, thawed) for item in self.unpack(value))
            return self.lift(value.type.value) if isinstance(value.type, Static) else value

        cls = owner.type.cls if isinstance(owner.type, Record) else None
        if not isinstance(cls, type) or (cls is not dict and is_foreign(cls.__module__)):
            return field
        if not has_constants(field.type):
            self.fields_read |= {field: (cls, name)} if name is not MISSING else {}
            return field
        value, members = self.split(field, thawed), field.type.members
        if value.type is STR and STR not in members:
            self.texts[value] = {member.value for member in members if isinstance(member, Static)}
        return value

    def may_equal(self, text: Node, other: Node) -> bool:
        """False if one string is a constant, and the other is from a field that never holds it."""
        if not isinstance(other, Constant):
            return not isinstance(text, Constant) or self.may_equal(other, text)
        if (field := self.fields_read.get(text)) and not issubclass(field[0], tuple | dict):
            self.program.compared_fields.add(field)
        return text not in self.texts or other.value in self.texts[text]

    def as_field(self, cls: Any, name: str, value: Node) -> Node:
        """A value as a field holds it: as a part of the type, if it is that kind of field."""

        def frozen(type_: Type) -> Node:
            return self.pack(map(frozen, type_.items)) if isinstance(type_, Tuple) else null(type_)

        is_needed = self.program.choices.constant_fields.get((cls, name))
        if is_needed is None or has_constants(value.type):
            return value
        if (known := self.known(value)) is MISSING and is_needed:
            self.want(value)
        type_ = None if _has_literal(value.type) else constant_type(cls, known)
        return frozen(type_) if type_ else value

    def set_field(self, record: Node, name: str, value: Node) -> None:
        assert isinstance(record.type, Record)
        value = self.as_field(record.type.cls, name, value)
        self.emit(SET_FIELD, record, self.storable(record.type, name, value), attr=name, type=NONE)

    def new_list(self, items: Sequence[Node], cls: type = list) -> Node:
        type_ = self.heap_type(List(cls=cls))
        for item in {item.type: item for item in items}.values():
            self.lattice.widen(type_, ITEM, self.require_stored(item).type)
        held = self.field_type(type_, ITEM) if items else NEVER
        return self.emit(NEW_LIST, *(self.coerce(item, held) for item in items), type=type_)

    def allocated(self, value: Node) -> Node:
        """A list literal as a real list, an f-string as a string, and anything else as it is."""
        if not isinstance(value.type, Tuple):
            return value
        if isinstance(value.type.kind, Template):
            return self.call(str.format, value.type.kind.text, *self.unpack(value))
        if not _has_literal(value.type):
            return value
        outer = self.path
        self.path /= value.type
        items = [self.allocated(item) for item in self.unpack(value)]
        made = self.pack(items) if is_plain_tuple(value.type) else self.new_list(items)
        self.path = outer
        return made

    # The world outside

    def external(self, binding: Binding, name: str) -> Node:
        """Data comes in afresh with each call. Functions and classes are compiled in, guarded."""
        with self.stopping():
            program, value = self.program, binding.get()
        is_static = isinstance(leaf_type(value), Static)
        is_flag = type(value) is bool and binding in program.choices.flags
        if is_flag or _is_setting(binding, value):
            is_static = program.choices.folds_data
            program.has_folded_data |= is_static
        fixed = is_static or self.is_among(program.wanted, binding)
        fixed = fixed and not program.inputs.takes_apart(value, is_argument=False)
        if fixed and not self.is_among(program.assigned, binding) and is_literal(value):
            program.guards[binding] = value
            return self.lift(value)
        with self.stopping():
            field = program.external(binding, name)
        return self.get_field(self.globals, field)

    def require_identity(self, type_: Type) -> None:
        """Start again if this holds a function that was typed by its definition."""
        if any(OBJECT in parts(holder) for holder in with_fields([type_])):
            self.program.choices.know_closures_by_identity()

    def set_external(self, binding: Binding, name: str, value: Node) -> None:
        self.program.assigned.add(binding)
        self.program.guards.pop(binding, None)
        with self.stopping():
            field = self.program.external(binding, name)
        self.set_field(self.globals, field, value)

    def class_member(self, cls: type, name: str) -> Any:
        """What a class defines under a name, or `MISSING`."""
        binding = ClassMember(cls, name)
        value = binding.get()
        inherited = value is MISSING or value is getattr(object, name, MISSING)
        if inherited and (stand_in := stand_in_for(cls)) and name not in declared_fields(cls):
            return self.class_member(stand_in.stands_for, name)
        # Data is read through a binding of its own, and may change without a new compilation.
        is_data = not isinstance(leaf_type(value), Static) and not hasattr(value, "__get__")
        if not is_foreign(cls.__module__) and not is_data:
            self.program.guards[binding] = value
        return value


def bound(e: Context, value: Node, cls: type[Exception], message: str) -> Node:
    """The value of a variable or attribute, raising if it has none."""
    if UNBOUND not in value.type.members:
        return value
    if value.type is UNBOUND:
        e.invalid(cls, message, certain=True)
    e.check(e.has_type(value, lambda member: member is not UNBOUND), cls, message)
    return e.without(value, UNBOUND)


def plain(e: Context, value: Node) -> Node:
    """A value with each member of an enum of numbers or strings replaced by its own value."""
    type_ = value.type
    mixed = (p.value for p in parts(type_) if isinstance(p, Static) and isinstance(p.value, Enum))
    if not any(isinstance(member, int | float | str) for member in mixed):
        return value
    if isinstance(type_, Tuple):
        return e.pack(map(partial(plain, e), e.unpack(value)), type_.kind)
    if isinstance(type_, Static):
        return e.lift(type_.value.value)
    return e.split(value, partial(plain, e))
