"""From native values to Python's objects, and the write-back of arguments.

A heap object remembers its Python counterpart, so sharing and identity survive. A new counterpart
starts as an empty shell that the queue fills in, without running `__init__`.
"""

from collections.abc import Sequence

from letrec.host.closures import class_of_kind
from letrec.host.reflection import builtin_new, is_named_tuple
from letrec.host.standins import stand_in_for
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
from letrec.native.layout import Words, is_python_object, load
from letrec.native.lowering.exceptions import explainer
from letrec.native.lowering.unit import Unit
from letrec.native.runtime import crossing, heap, ndarrays, snapshots
from letrec.native.runtime import structures as s
from letrec.native.runtime.failure import fail, propagate_if


def _new_blank(f: Code, cls: type) -> Value:
    return cpython.call_with_one(f, f.module.object(f, builtin_new(cls)), f.module.object(f, cls))


def _set_items(python: Value, items: Sequence[Value]) -> None:
    for index, item in enumerate(items):
        cpython.incref(python.code, item)
        python[cpython.tuple_item(index)] = item


class Outward:
    """Writes the conversions of one program."""

    def __init__(self, unit: Unit) -> None:
        self.unit, self.layouts = unit, unit.layouts
        self._fillers: dict[Heap, Routine] = {}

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
                cls = f.module.object(f, class_of_kind(type_.kind))
                return [crossing.hold(f, cpython.call_object(f, cls, python))]
            case Heap() if isinstance(type_.cls, type):
                return [self._counterpart(type_, _present(type_, words[0]))]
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
        return address[s.POINTER]

    def _shell(self, type_: Heap, native: Value) -> Value:
        f, cls = native.code, type_.cls
        if isinstance(type_, List):
            new = (cpython.new_list if cls is list else cpython.new_tuple)(f, native[s.LENGTH])
        elif cls is dict:
            new = cpython.new_dict(f)
        elif stand_in := stand_in_for(cls):
            new = cpython.call_object(f, f.module.object(f, stand_in.stands_for), 0)
        elif is_named_tuple(cls):
            new = cpython.new_instance(f, f.module.object(f, cls), len(cls._fields))
            if cpython.TUPLE_HASH:
                with f.when(new.ne(0)):
                    new[cpython.TUPLE_HASH] = -1
        else:
            new = _new_blank(f, cls)
        return crossing.hold(f, new)

    def _field(self, type_: Heap, name: str, native: Value) -> Value:
        words = load(native, self.layouts.shape(type_).places[name])
        return self.write(native.code, type_.fields[name], words, not is_named_tuple(type_.cls))

    def _filler(self, type_: Heap) -> Routine:
        def fill(f: Code, python: Value, native: Value) -> None:
            if isinstance(type_, List):
                self._fill_list(type_, python, native)
            elif is_named_tuple(type_.cls):
                _set_items(python, [self._field(type_, name, native) for name in type_.cls._fields])
            else:
                if stand_in_for(type_.cls):
                    target, python = python, crossing.hold(f, _new_blank(f, type_.cls))
                    crossing.write_later(f, python, target)
                for name in type_.fields:
                    value = self._field(type_, name, native)
                    with f.when(value.ne(0)):
                        crossing.assign(f, python, f.module.name(f, name), value)

        if type_ not in self._fillers:
            name = self.unit.module.unique(f"write_{type_}")
            self._fillers[type_] = Routine(name, VOID, (PTR, PTR), UNOPTIMISED, fill)
        return self._fillers[type_]

    def _fill_list(self, type_: List, python: Value, native: Value) -> None:
        f, shape = python.code, self.layouts.shape(type_)
        items = (
            python[cpython.LIST_ITEMS]
            if type_.cls is list
            else python + cpython.tuple_item(0).offset
        )
        with f.range(0, native[s.LENGTH]) as index:
            words = load(heap.item_address(native, index, shape.item_size), shape.places[ITEM])
            item = self.write(f, type_.item, words)
            cpython.incref(f, item)
            (items + index * 8)[s.POINTER] = item

    def updater(self, type_: Heap) -> Routine | None:
        """The routine that copies assigned fields to a Python object, if this type has any.

        It drains the queue before each assignment, so the caller never sees an unfinished shell.
        """
        flags = {name: self.unit.written_flag(type_, name) for name in type_.fields}
        if not any(flags.values()) or issubclass(type_.cls, tuple):
            return None

        def update(f: Code, python: Value, native: Value) -> None:
            if isinstance(type_, List):
                contents = self._shell(type_, native)
                crossing.enqueue(f, contents, native, self._filler(type_).pointer(f))
                crossing.drain(f)
                status = cpython.set_list_slice(f, python, 0, python[cpython.SIZE], contents)
                propagate_if(f, status.ne(0))
                return
            if stand_in_for(type_.cls):
                crossing.enqueue(f, python, native, self._filler(type_).pointer(f))
                crossing.drain(f)
                return
            for name in filter(flags.get, flags):
                with f.when((native[s.FLAGS] & flags[name]).ne(0)):
                    value = self._field(type_, name, native)
                    crossing.drain(f)
                    crossing.assign(f, python, f.module.name(f, name), value)

        return Routine(
            self.unit.module.unique(f"update_{type_}"), VOID, (PTR, PTR), UNOPTIMISED, update
        )


def _present(type_: Type, pointer: Value) -> Value:
    with pointer.code.when(pointer.eq(0)):
        fail(pointer.code, TypeError, f"an absent {type_} cannot leave compiled code")
    return pointer
