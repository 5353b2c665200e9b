"""From native values to Python's objects.

A heap object remembers its Python counterpart, so sharing and identity survive. A new counterpart
starts as an empty shell that the queue fills in, without running `__init__`.
"""

from collections.abc import Sequence

from letrec.host.closures import class_of_kind, maker_of_kind
from letrec.host.parts import blank_maker
from letrec.host.reflection import builtin_new, is_named_tuple
from letrec.host.standins import layers_of, stand_in_for
from letrec.ir.types import (
    EXCEPTION,
    ITEM,
    UNBOUND,
    Array,
    Heap,
    List,
    Origin,
    Scalar,
    Static,
    Tuple,
    Type,
    Union,
)
from letrec.native import cpython
from letrec.native.assembly import I8, I64, PTR, UNOPTIMISED, VOID, Code, Routine, Value
from letrec.native.layout import Words, base_offset, is_python_object, load, reset_stamps
from letrec.native.lowering.exceptions import explainer
from letrec.native.lowering.unit import Unit
from letrec.native.python.inward import Inward
from letrec.native.python.routines import context as c
from letrec.native.python.routines import crossing, keeping, ndarrays, snapshots, turns
from letrec.native.python.routines.errors import fail
from letrec.native.python.standins import steps
from letrec.native.runtime import heap
from letrec.native.runtime import structures as s
from letrec.primitives.pullback import KEPT, READER


def _new_blank(f: Code, cls: type) -> Value:
    return cpython.call_with_one(f, f.module.object(f, builtin_new(cls)), f.module.object(f, cls))


def _set_items(python: Value, items: Sequence[Value]) -> None:
    for index, item in enumerate(items):
        cpython.incref(python.code, item)
        python[cpython.tuple_item(index)] = item


class Outward:
    """Writes the conversions of one program."""

    def __init__(self, unit: Unit, inward: Inward) -> None:
        self.unit, self.layouts, self._inward = unit, unit.layouts, inward
        self._fillers: dict[tuple[Heap, int], Routine] = {}

    def write(self, f: Code, type_: Type, words: Words, may_be_unbound: bool = False) -> Value:
        """The object for a value, held by the call. It is complete once the queue is drained.

        If `may_be_unbound`, that member gives null.
        """
        done = f.label([PTR])
        for member in type_.members:
            is_union = isinstance(type_, Union)
            with f.when(words[0].eq(self.layouts.tag(member.key)) if is_union else f.all([])):
                if member is UNBOUND and may_be_unbound:
                    f.jump(done, [f.value(PTR, 0)])
                elif found := self._convert(f, member, self.layouts.retag(f, words, type_, member)):
                    f.jump(done, found)
                else:
                    fail(f, TypeError, f"a value of type {member} cannot leave compiled code")
        fail(f, TypeError, f"an absent {type_} cannot leave compiled code")
        return f.place(done)[0]

    def _convert(self, f: Code, type_: Type, words: Words) -> Words:
        """The object, alone in a list, or nothing if Python has no such values."""
        match type_:
            case Static() if type_ is not UNBOUND:
                return [f.module.object(f, type_.value)]
            case Scalar():
                return [crossing.hold(f, self._number(f, type_, words[0]))]
            case Tuple(kind=Scalar(dtype=dtype)):
                number, is_numpy = words
                made = f.variable(PTR)
                with f.either(is_numpy) as otherwise:
                    made.value = self._number(f, Scalar(dtype), number)
                    otherwise()
                    made.value = self._number(f, Scalar(dtype, Origin.PYTHON), number)
                return [crossing.hold(f, made.value)]
            case Array():
                described = f.module.object(f, type_.dtype)
                return [ndarrays.write_array(f, f.spill(words), described, type_.rank)]
            case Tuple() if class_of_kind(type_.kind):
                values = zip(type_.items, self.layouts.split(type_.items, words), strict=True)
                items = [self.write(f, *value) for value in values]
                python = crossing.hold(f, cpython.new_tuple(f, len(items)))
                _set_items(python, items)
                if type_.kind is tuple:
                    return [python]
                cls = f.module.object(f, maker_of_kind(type_.kind))
                return [crossing.hold(f, cpython.call_object(f, cls, python))]
            case Heap() if isinstance(type_.cls, type):
                return [self._counterpart(type_, _present(type_, words[0]))]
        if type_ is KEPT:
            return [f.module.object(f, None)]
        if type_ is READER:
            return [keeping.write_reader(f, words[0])]
        if type_ is EXCEPTION:
            site = (_present(type_, words[0]) + s.SITE.offset).convert("ptrtoint", I64)
            address = crossing.hold(f, cpython.new_int(f, site))
            explain = f.module.object(f, explainer(self.unit.sites))
            return [crossing.hold(f, cpython.call_with_one(f, explain, address))]
        return [_present(type_, words[0])] if is_python_object(type_) else []

    def _number(self, f: Code, type_: Scalar, number: Value) -> Value:
        kind = type_.dtype.kind
        if type_.origin is not Origin.PYTHON:
            content = f.spill([number.convert("zext", I8) if kind == "b" else number])
            return cpython.new_numpy_scalar(f, content, f.module.object(f, type_.dtype), 0)
        if kind == "b":
            return cpython.new_bool(f, number.convert("zext", I64))
        return cpython.new_int(f, number) if kind == "i" else cpython.new_float(f, number)

    def _counterpart(self, type_: Heap, native: Value) -> Value:
        f, place = native.code, self.layouts.shape(type_).python
        assert place
        address = native + place.offset
        if self.unit.takes_snapshots:
            address = snapshots.counterpart_place(f, native, address)
        with f.when(address[s.POINTER].eq(0)):
            address[s.POINTER] = shell = self._shell(type_, native)
            crossing.enqueue(f, shell, native, self._filler(type_).pointer(f))
            if type_ in self.unit.lent:
                with f.when(~f.context[c.IS_ENDING]):
                    self._lend(type_, shell, native)
        return address[s.POINTER]

    def _lend(self, type_: Heap, python: Value, native: Value) -> None:
        """From here on Python shares the object, unless it has got a copy of a snapshot's."""
        f, shape = native.code, self.layouts.shape(type_)
        assert shape.python
        with f.either(native[shape.python].eq(python)) as otherwise:
            if stamps := shape.stamps:
                reset_stamps(shape, type_, native, f.context[c.EPOCH])
                if isinstance(type_, List):
                    native[stamps.known] = native[stamps.kept] = native[s.LENGTH]
            fill = self._inward.filler(type_).pointer(f) if type_ in self.unit.returning else 0
            if type_.cls is tuple and isinstance(fill, Value):
                fill = native[s.LENGTH].ne(0).select(fill, 0)
            turns.link(f, python, native, fill, base_offset(shape, type_))
            otherwise()
            turns.link(f, python, 0, 0, 0)

    def _shell(self, type_: Heap, native: Value) -> Value:
        f, cls = native.code, type_.cls
        if isinstance(type_, List):
            new = (cpython.new_list if cls is list else cpython.new_tuple)(f, native[s.LENGTH])
        elif cls is dict:
            new = cpython.new_dict(f)
        elif stand_in := stand_in_for(cls):
            blank = blank_maker(stand_in.stands_for, *stand_in.blank_args)
            new = cpython.call_object(f, f.module.object(f, blank), 0)
        elif is_named_tuple(cls):
            new = cpython.new_instance(f, f.module.object(f, cls), len(cls._fields))
            if cpython.TUPLE_HASH:
                with f.when(new.ne(0)):
                    new[cpython.TUPLE_HASH] = -1
        else:
            new = _new_blank(f, cls)
        return crossing.hold(f, new)

    def _part(self, f: Code, type_: Type, words: Words, layers: int, is_field: bool) -> Value:
        """A stand-in's own lists are made anew each time, and never known to Python's objects."""
        if not (layers and isinstance(type_, List)):
            return self.write(f, type_, words, is_field)
        shell = self._shell(type_, words[0])
        crossing.enqueue(f, shell, words[0], self._filler(type_, layers).pointer(f))
        return shell

    def field(self, type_: Heap, name: str, native: Value) -> Value:
        words = load(native, self.layouts.shape(type_).places[name])
        is_field = not is_named_tuple(type_.cls)
        return self._part(native.code, type_.fields[name], words, layers_of(type_), is_field)

    def item(self, type_: Heap, native: Value, index: Value, layers: int = 0) -> Value:
        shape = self.layouts.shape(type_)
        words = load(heap.item_address(native, index, shape.item_size), shape.places[ITEM])
        return self._part(native.code, type_.fields[ITEM], words, layers, False)

    def stand_in(self, type_: Heap, native: Value) -> Value:
        """A new stand-in in Python with the present contents of one."""
        made = crossing.hold(native.code, _new_blank(native.code, type_.cls))
        self._fill_fields(type_, made, native)
        return made

    def _filler(self, type_: Heap, layers: int = 0) -> Routine:
        def fill(f: Code, python: Value, native: Value) -> None:
            if isinstance(type_, List):
                self.fill_items(type_, python, native, f.value(I64, 0), layers)
            elif is_named_tuple(type_.cls):
                _set_items(python, [self.field(type_, name, native) for name in type_.cls._fields])
            elif stand_in_for(type_.cls):
                how = 0 if type_.cls.stands_for is frozenset else steps(f, type_.cls, "write")
                crossing.write_later(f, self.stand_in(type_, native), python, how)
            else:
                self._fill_fields(type_, python, native)

        if (type_, layers) not in self._fillers:
            name = self.unit.module.unique(f"write_{type_}")
            self._fillers[type_, layers] = Routine(name, VOID, (PTR, PTR), UNOPTIMISED, fill)
        return self._fillers[type_, layers]

    def _fill_fields(self, type_: Heap, python: Value, native: Value) -> None:
        f = python.code
        for name in type_.fields:
            value = self.field(type_, name, native)
            with f.when(value.ne(0)):
                crossing.assign(f, python, f.module.name(f, name), value)

    def fill_items(
        self, type_: Heap, python: Value, native: Value, start: Value, layers: int = 0
    ) -> None:
        """Fill a blank list or tuple with the items from `start` on."""
        f, shape = python.code, self.layouts.shape(type_)
        items = (
            python[cpython.LIST_ITEMS]
            if type_.cls is list
            else python + cpython.tuple_item(0).offset
        )
        with f.range(start, native[s.LENGTH]) as index:
            item = self.item(type_, native, index, max(layers - 1, 0))
            cpython.incref(f, item)
            (items + (index - start) * 8)[s.POINTER] = item
            if shape.stamps and not layers:
                address = heap.item_address(native, index, shape.item_size)
                with f.when(native[shape.stamps.own].ne(s.LOCAL)):
                    address[shape.stamps.item] = f.context[c.EPOCH]


def _present(type_: Type, pointer: Value) -> Value:
    with pointer.code.when(pointer.eq(0)):
        fail(pointer.code, TypeError, f"an absent {type_} cannot leave compiled code")
    return pointer
