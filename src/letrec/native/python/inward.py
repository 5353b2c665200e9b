"""From Python's objects to native values.

Whatever is held by value is converted in place. A heap object is allocated at once and filled in
from a queue, so neither depth nor cycles matter. An object goes through the memo, which makes one
native object of it however often it is met, only if its reference count says that it may be shared.
"""

import sys
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from letrec.host.closures import PythonFunction, PythonPartial, attributes_of_kind, class_of_kind
from letrec.host.entry import Mismatch
from letrec.host.reflection import has_cached_properties, has_loose_attributes, is_named_tuple
from letrec.host.standins import class_in_python, layers_of, stand_in_for
from letrec.ir.types import (
    ITEM,
    OBJECT,
    STR,
    UNBOUND,
    Array,
    Handle,
    Heap,
    List,
    Origin,
    Record,
    Scalar,
    Static,
    Tuple,
    Type,
)
from letrec.native import cpython, libc
from letrec.native.assembly import (
    I1,
    PTR,
    UNOPTIMISED,
    VOID,
    BasicBlock,
    Code,
    Field,
    Routine,
    Value,
    Variable,
)
from letrec.native.layout import Words, is_python_object, load, scalar_type, store, word_places
from letrec.native.lowering.unit import Unit
from letrec.native.python import functions, standins
from letrec.native.python.routines import attributes, crossing, ndarrays
from letrec.native.python.routines.errors import fail
from letrec.native.runtime import heap
from letrec.native.runtime import structures as s
from letrec.primitives.crossing import classes_of, takes_any_contents

_FEW_FIELDS = 128


class Inward:
    """Writes the conversions for what a call out to Python returns: copies, not written back."""

    def __init__(self, unit: Unit, refusal: tuple[type[Exception], str]) -> None:
        self.refusal = refusal
        self.unit, self.layouts = unit, unit.layouts
        self._fillers: dict[tuple[Heap, int], Routine] = {}

    def read(self, type_: Type, python: Value, is_shared: Value) -> Words:
        """An owned value of this type, or else the call ends in the `refusal`."""
        f, members = python.code, type_.members
        done = f.label(self.layouts.types(type_))
        # A tuple of the right length but the wrong items may still suit a tuple of any length.
        thorough = any(isinstance(member, List) and member.cls is tuple for member in members)
        for member in sorted(members, key=takes_any_contents):
            with f.when(self._accepts(member, python, thorough)):
                words = self._take(member, python, is_shared)
                f.jump(done, self.layouts.retag(f, words, member, type_))
        self._read_other(type_, python, done)
        fail(f, *self.refusal)
        return f.place(done)

    def _read_other(self, type_: Type, python: Value, done: BasicBlock) -> None:
        """A last chance to jump to `done` with a value for an object that is no member."""

    def _connect(self, type_: Heap, python: Value, native: Value, base: Value | None) -> None:
        """Connect a new native object to the one that it is made from, a stand-in by a `base`."""
        self._set_apart(type_, native)

    def _put_off(self, type_: Heap, python: Value, native: Value) -> None:
        """A chance to return from filling an object, and leave that for when it is used."""

    def _is_needed(self, type_: Heap, name: str) -> bool:
        return True

    def _set_apart(self, type_: Heap, native: Value) -> None:
        shape = self.layouts.shape(type_)
        if shape.python:
            native[shape.python] = 0
        if shape.stamps:
            native[shape.stamps.own] = s.LOCAL

    def _is_passing(self, f: Code) -> Value:
        """Whether what is being read is held for less than the whole call."""
        return f.value(I1, True)

    def _is_memoised(self, type_: Heap, is_shared: Value) -> Value:
        return is_shared.like(False)

    def _may_be_on_unknown_cycle(self, type_: Heap) -> bool:
        return False

    def _borrowed(self, python: Value, within_shared: Value) -> tuple[Value, Value]:
        """An object that another holds, and whether it may be met again."""
        return python, within_shared | _has_others(python, 1)

    def _accepts(self, type_: Type, python: Value, thorough: bool) -> Value:
        """Whether an object looks like this member. If `thorough`, so must a tuple's items."""
        f = python.code

        def is_a(cls: Any) -> Value:
            return python[cpython.CLASS].eq(f.module.object(f, cls))

        match type_:
            case Static():
                return python.eq(f.module.object(f, type_.value))
            case Scalar() | Tuple(kind=Scalar()):
                return ~f.all([~is_a(cls) for cls in classes_of(type_)])
            case Array(dtype=dtype):
                return ndarrays.is_array(f, python, ord(dtype.kind), dtype.itemsize, type_.rank)
            case Handle():
                return is_a(type_.cls)
            case Tuple() if type_.kind is tuple:
                return self._accepts_tuple(is_a(tuple), type_, python, thorough)
            case Tuple(kind=PythonFunction() as kind):
                return functions.is_of_kind(python, kind)
            case Tuple(kind=PythonPartial() as preset):
                return functions.is_partial(python, preset)
            case Tuple() if class_of_kind(type_.kind):
                return is_a(class_of_kind(type_.kind))
            case Record() if type_.cls is dict:
                return crossing.is_dict_of(f, python, f.module.object(f, tuple(type_.fields)))
            case Heap() if isinstance(type_.cls, type):
                return is_a(class_in_python(type_.cls))
        return is_a(str) if type_ is STR else f.value(I1, type_ is OBJECT)

    def _accepts_tuple(self, is_tuple: Value, type_: Tuple, python: Value, thorough: bool) -> Value:
        f = python.code
        accepted, fits = f.variable(I1, False), []
        with f.when(is_tuple), f.when(python[cpython.SIZE].eq(len(type_.items))):
            for index, item in enumerate(type_.items if thorough else ()):
                part = python[cpython.tuple_item(index)]
                fits.append(~f.all([~self._accepts(m, part, True) for m in item.members]))
            accepted.value = f.all(fits)
        return accepted.value

    def _take(self, type_: Type, python: Value, is_shared: Value) -> Words:
        f = python.code
        match type_:
            case Scalar():
                return [self._number(type_, python)]
            case Tuple(kind=Scalar() as mixed):
                is_numpy = python[cpython.CLASS].ne(f.module.object(f, classes_of(mixed)[0]))
                return [self._number(mixed, python), is_numpy]
            case Array():
                kinds = self.layouts.types(type_)
                words = f.reserve(f"[{len(kinds)} x i64]")
                ndarrays.read_array(f, python, words, self._is_passing(f))
                return load(words, word_places(kinds))
            case Tuple(kind=PythonFunction() | PythonPartial() as kind):
                # Two closures may share a cell, so what it holds may be met again.
                items = zip(type_.items, functions.items(python, kind), strict=True)
                return [word for item in items for word in self.read(*item, f.value(I1, True))]
            case Tuple() if class_of_kind(type_.kind):
                items = zip(type_.items, self._items(type_, python), strict=True)
                # Each copy of a shared tuple meets the same items again.
                return [
                    word
                    for item_type, item in items
                    for word in self.read(item_type, item, is_shared | _has_others(item, 1))
                ]
            case Record() if type_.cls is dict and not type_.fields and not self._leaves(type_):
                return self.layouts.null(f, type_)  # the globals of a program that reads none
            case Heap() if isinstance(type_.cls, type):
                is_shared = self._is_memoised(type_, is_shared)
                if type_.cls is tuple:  # the empty tuple is one object, at any number of types
                    is_shared &= python[cpython.SIZE].ne(0)
                return [self._adopt(type_, python, is_shared)]
        if not is_python_object(type_):
            return self.layouts.null(f, type_)
        if type_ is STR:
            python = crossing.read_string(f, python)
        else:
            crossing.keep(f, python)
        size = python[cpython.SIZE] if type_ is STR else 0
        owner = f.variable(PTR)
        with f.when(self._is_passing(f)):
            owner.value = crossing.new_owner(f, python, size)
        return [python, owner.value]

    def _adopt(self, type_: Heap, python: Value, is_shared: Value, layers: int = 0) -> Value:
        f, shape = python.code, self.layouts.shape(type_)
        fill, recurs = self.filler(type_, layers).pointer(f), self._may_be_on_unknown_cycle(type_)
        return crossing.adopt(f, python, is_shared, fill, shape.size, shape.header, recurs)

    def _read_part(self, type_: Type, python: Value, is_shared: Value, layers: int) -> Words:
        if layers and isinstance(type_, List):
            return [self._adopt(type_, python, is_shared.like(False), layers)]
        return self.read(type_, python, is_shared)

    def _leaves(self, type_: Heap) -> bool:
        return bool(self.layouts.shape(type_).python)

    def _items(self, type_: Tuple, python: Value) -> list[Value]:
        f = python.code
        if type_.kind is tuple:
            return [python[cpython.tuple_item(index)] for index in range(len(type_.items))]
        names = attributes_of_kind(type_.kind)
        return [crossing.attribute(f, python, f.module.object(f, name)) for name in names]

    def _number(self, type_: Scalar, python: Value) -> Value:
        f, kind = python.code, type_.dtype.kind
        if kind == "b":
            return python.eq(f.module.object(f, True)) | python.eq(f.module.object(f, np.True_))
        if type_.origin is Origin.PYTHON and kind == "i":
            return crossing.read_int(f, python)
        return python[Field(cpython.NUMBER_OFFSET, scalar_type(type_.dtype))]

    def filler(self, type_: Heap, layers: int = 0) -> Routine:
        """With `layers`, it is for a stand-in's own list, which has no counterpart."""

        def fill(f: Code, python: Value, native: Value) -> None:
            base = None
            self._put_off(type_, python, native)
            if stand_in := stand_in_for(type_.cls):
                base = standins.run(f, stand_in, "read", python)
            if layers:
                self._set_apart(type_, native)
            else:
                self._connect(type_, python, native, base)
            # A tuple may also be met as a value, with no memo of its own. The call holds it too.
            is_tuple = issubclass(type_.cls, tuple)
            is_shared = _has_others(python, 2) if is_tuple else f.value(I1, False)
            if isinstance(type_, List):
                self._fill_list(type_, python, native, is_shared, max(layers - 1, 0))
                return
            self.fill_fields(type_, python if base is None else base, native, is_shared)

        if (type_, layers) not in self._fillers:
            name = self.unit.module.unique(f"read_{type_}")
            self._fillers[type_, layers] = Routine(name, VOID, (PTR, PTR), UNOPTIMISED, fill)
        return self._fillers[type_, layers]

    def fill_fields(self, type_: Heap, python: Value, native: Value, is_shared: Value) -> None:
        fields = self._fields(type_, python, is_shared)
        found = {name: _set_aside(type_, words) for name, words in fields}
        if len(found) < len(type_.fields):
            self._blank(type_, native)
        for name, words in found.items():
            store(native, self.layouts.shape(type_).places[name], words())

    def _blank(self, type_: Heap, native: Value) -> None:
        """Unset references would be released."""
        size = 8 * self.layouts.shape(type_).references
        libc.memset(native.code, native + s.PAYLOAD, 0, size)

    def _fill_list(
        self, type_: List, python: Value, native: Value, is_shared: Value, layers: int
    ) -> None:
        f, shape = python.code, self.layouts.shape(type_)
        length = python[cpython.SIZE]
        crossing.size_list(f, native, shape.item_size, length)
        if stamps := shape.stamps:
            native[stamps.known] = native[stamps.kept] = length
        with f.range(0, length) as index:
            if type_.cls is list:
                item = crossing.list_item(f, python, index)
            else:
                item = (python + index * 8)[cpython.tuple_item(0)]
            words = self._read_part(type_.item, *self._borrowed(item, is_shared), layers)
            address = heap.item_address(native, index, shape.item_size)
            store(address, shape.places[ITEM], words)
            if stamps:
                address[stamps.item] = native[stamps.own]

    def _fields(self, type_: Heap, python: Value, is_shared: Value) -> Iterator[tuple[str, Words]]:
        f, cls = python.code, type_.cls
        needed = tuple(sys.intern(name) for name in type_.fields if self._is_needed(type_, name))
        if is_named_tuple(cls):
            with f.when(python[cpython.SIZE].ne(len(cls._fields))):
                fail(f, Mismatch, f"a {type_} has the wrong length")
            items = [python[cpython.tuple_item(cls._fields.index(name))] for name in needed]
        elif cls is dict:
            items = [crossing.dict_item(f, python, f.module.name(f, name)) for name in needed]
        elif has_cached_properties(cls) and not stand_in_for(cls):
            if has_loose_attributes(cls):
                attributes.require_no_others(f, python, f.module.object(f, (*type_.fields,)))
            stored = [attributes.read_field(cls, python, name) for name in needed]
            items = [x.eq(0).select(f.module.object(f, UNBOUND.value), x) for x in stored]
        else:
            is_loose = has_loose_attributes(cls) and not stand_in_for(cls)
            names = tuple(map(sys.intern, type_.fields)) if is_loose else needed
            plan, found = attributes.new_plan(f, len(names)), f.reserve(f"[{len(names)} x ptr]")
            wanted, missing = f.module.object(f, names), f.module.object(f, UNBOUND.value)
            attributes.read_fields(f, python, plan, wanted, missing, is_loose, found)
            items = load(found, [Field(8 * names.index(name), PTR) for name in needed])
        borrowed = [_set_aside(type_, [*self._borrowed(item, is_shared)]) for item in items]
        for name, item in zip(needed, borrowed, strict=True):
            value, is_met_again = item()
            yield name, self._read_part(type_.fields[name], value, is_met_again, layers_of(type_))


def _set_aside(type_: Heap, words: Words) -> Callable[[], Words]:
    """Keeps those of a wide record in memory: LLVM's time goes by live values times blocks."""
    if len(type_.fields) <= _FEW_FIELDS:
        return lambda: words
    variables = list(map(Variable, words))
    return lambda: [variable.value for variable in variables]


def _has_others(python: Value, known: int) -> Value:
    """Whether an object has references besides the `known` ones."""
    return python[cpython.REFERENCES] > known
