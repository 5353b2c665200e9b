"""From Python's objects to the interpreter's values, and back."""

from contextlib import suppress
from functools import partial
from itertools import chain
from types import FunctionType
from typing import Any

import numpy as np

from letrec.host import standins
from letrec.host.closures import PythonFunction, PythonPartial, class_of_kind, maker_of_kind
from letrec.host.entry import Mismatch
from letrec.host.parts import blank_maker, fields_of, items_of
from letrec.host.reflection import ARRAYS
from letrec.host.snapshots import Snapshot, contents
from letrec.host.standins import class_in_python, layers_of, stand_in_for, write_later
from letrec.host.unbound import MISSING
from letrec.ir.types import (
    EXCEPTION,
    ITEM,
    OBJECT,
    STR,
    UNBOUND,
    Array,
    Handle,
    Heap,
    List,
    Origin,
    Scalar,
    Static,
    Tuple,
    Type,
    Union,
    kept_on_type,
)
from letrec.primitives.failure import python_scalar
from letrec.primitives.pullback import KEPT, READER
from letrec.primitives.values import HeapValue, Tagged


def takes_any_contents(member: Type) -> bool:
    return isinstance(member, List) or (isinstance(member, Heap) and bool(stand_in_for(member.cls)))


@kept_on_type
def classes_of(type_: Type) -> list[type]:
    """Those of the objects that a scalar, which may be `flagged`, stands for. Python's is first."""
    scalar = type_.kind if isinstance(type_, Tuple) else type_
    assert isinstance(scalar, Scalar)
    dtype, origin = scalar.dtype, scalar.origin
    python = [type(dtype.type(0).item())] if origin is not Origin.NUMPY else []
    aliases = {np.dtype(code).type for code in np.typecodes["All"] if np.dtype(code) == dtype}
    return python + (sorted(aliases, key=repr) if origin is not Origin.PYTHON else [])


def _is_a(value: Any, type_: Type) -> bool:
    cls: Any = type(value)
    match type_:
        case Scalar() | Tuple(kind=Scalar()):
            return cls in classes_of(type_)
        case Array():
            return cls in ARRAYS and (value.dtype, value.ndim) == (type_.dtype, type_.rank)
        case Static():
            return value is type_.value
        case Handle():
            return cls is type_.cls
        case Tuple(kind=PythonFunction() as kind):
            return cls is FunctionType and kind.items(value) is not None
        case Tuple(kind=PythonPartial() as preset):
            return cls is partial and PythonPartial.of(value) == preset
        case Tuple():
            return cls is class_of_kind(type_.kind) and (
                cls is not tuple or len(value) == len(type_.items)
            )
        case Heap():
            has_keys = type_.cls is not dict or (cls is dict and list(value) == list(type_.fields))
            return cls is class_in_python(type_.cls) and has_keys
    return type_ is OBJECT or (type_ is STR and cls is str)


class Crossing:
    """The objects of one call on both sides. Work lists stand in for recursion on their depth."""

    def __init__(self) -> None:
        self._inside: dict[int, HeapValue] = {}
        self._outside: dict[HeapValue, Any] = {}
        self._todo: list[tuple[HeapValue, Any]] = []
        self.of_snapshots: set[HeapValue] = set()

    def enter(self, args: tuple[Any, ...], types: list[Type]) -> list[Any]:
        if len(args) != len(types):
            raise Mismatch
        values = list(map(self._enter, args, types))
        while self._todo:
            made, source = self._todo.pop()
            if isinstance(made.type, List):
                enter = partial(self._enter, in_snapshot=made in self.of_snapshots)
                made.contents = [enter(item, made.type.item) for item in source]
                base = None
            else:
                stand_in = stand_in_for(made.type.cls)
                base = standins.read(stand_in, source) if stand_in else None
                self.read_fields(made, source if base is None else base)
            if made not in self.of_snapshots:
                self.connect(made, source, base)
        return values

    def connect(self, made: HeapValue, python: Any, base: Any) -> None:
        """Take note of a complete object that is on both sides. A stand-in was read as `base`."""
        self._inside[id(python)], self._outside[made] = made, python

    def read_fields(self, made: HeapValue, source: Any) -> None:
        fields, in_snapshot = made.type.fields, made in self.of_snapshots

        def enter(value: Any, type_: Type, layers: int) -> Any:
            if layers and isinstance(type_, List):
                return HeapValue(type_, [enter(item, type_.item, layers - 1) for item in value])
            return self._enter(value, type_, in_snapshot)

        layers = layers_of(made.type)
        held = vars(source) if layers else fields_of(made.type.cls, source, fields)
        # A copy of the object would lack what its type does not know.
        if any(held[name] is not MISSING for name in held.keys() - fields.keys()):
            raise Mismatch
        made.contents = {name: enter(held[name], t, layers) for name, t in fields.items()}

    def _enter(self, value: Any, type_: Type, in_snapshot: bool = False) -> Any:
        if type(value) is Snapshot:
            value, in_snapshot = contents(value), True
        # What is typed item by item comes before a sequence or table that would take it too.
        members = sorted(type_.members, key=takes_any_contents)
        member = next((member for member in members if _is_a(value, member)), None)
        if member is None:
            raise Mismatch
        if isinstance(member, Scalar):
            value = member.dtype.type(value)
        elif isinstance(member, Tuple) and isinstance(member.kind, Scalar):
            value = member.kind.dtype.type(value), np.bool_(isinstance(value, np.generic))
        elif isinstance(member, Tuple):
            enter = partial(self._enter, in_snapshot=in_snapshot)
            value = tuple(map(enter, items_of(member.kind, value), member.items))
        elif isinstance(member, Heap):
            if id(value) not in self._inside:
                self._inside[id(value)] = made = HeapValue(member, None)
                if in_snapshot:  # whose parts only go out as copies
                    self.of_snapshots.add(made)
                self._todo.append((made, value))
            value = self._inside[id(value)]
            if value.type is not member:
                raise Mismatch
        return Tagged(member.key, value) if isinstance(type_, Union) else value

    def leave(self, value: Any, type_: Type) -> Any:
        self._make_objects([(value, type_)])
        return self._python(value, type_)

    def stand_in(self, value: HeapValue) -> Any:
        """A new stand-in in Python with the present contents of one."""
        self._make_objects(_contents(value))
        return self._with_fields(object.__new__(value.type.cls), value)

    def _make_objects(self, todo: list[tuple[Any, Type]]) -> None:
        """Give a Python object to each heap value in reach that has none."""
        mutable: list[HeapValue] = []
        tuples: dict[HeapValue, None] = {}
        while todo:
            value, type_ = todo.pop()
            if isinstance(type_, Union):
                todo += [(value.value, m) for m in type_.members if m.key == value.key]
            elif isinstance(type_, Tuple):
                todo += zip(value, type_.items, strict=True)
            elif isinstance(type_, Heap) and value not in self._outside and value not in tuples:
                cls = type_.cls
                if isinstance(cls, str):
                    raise TypeError(f"a {type_} cannot be handed to Python")
                if issubclass(cls, tuple):
                    tuples[value] = None
                else:
                    args = stand_in.blank_args if (stand_in := stand_in_for(cls)) else ()
                    self._outside[value] = blank_maker(class_in_python(cls), *args)()
                    mutable.append(value)
                todo += _contents(value)
        # A tuple needs its items first, and those may be tuples that were met before it.
        pending = list(tuples)
        while pending:
            try:
                value = pending[-1]
                if value not in self._outside:
                    items = [self._python(*item) for item in _contents(value)]
                    self._outside[value] = tuple.__new__(value.type.cls, items)
                pending.pop()
            except KeyError as needed:
                pending.append(needed.args[0])
        for value in mutable:
            self._fill(value, self._outside[value])
        for value in (*mutable, *tuples):
            if value not in self.of_snapshots:
                self.connect(value, self._outside[value], None)

    def _fill(self, value: HeapValue, target: Any) -> None:
        if isinstance(value.type, List):
            target[:] = [self._python(*item) for item in _contents(value)]
        else:
            stand_in = stand_in_for(value.type.cls)
            self._with_fields(write_later(stand_in, target) if stand_in else target, value)

    def _with_fields(self, target: Any, record: HeapValue) -> Any:
        def python(value: Any, type_: Type, layers: int) -> Any:
            if layers and isinstance(type_, List):
                return [python(item, type_.item, layers - 1) for item in value.contents]
            return self._python(value, type_)

        for name, type_ in record.type.fields.items():
            assign(target, name, python(record.contents[name], type_, layers_of(record.type)))
        return target

    def _python(self, value: Any, type_: Type) -> Any:
        if isinstance(type_, Union):
            member = type_.member(value.key)
            assert member
            return self._python(value.value, member)
        if isinstance(type_, Tuple) and isinstance(type_.kind, Scalar):
            number, is_numpy = value
            return number if is_numpy else number.item()
        if isinstance(type_, Tuple):
            items = tuple(map(self._python, value, type_.items))
            if not (cls := maker_of_kind(type_.kind)):
                raise TypeError(f"a {type_} cannot be handed to Python")
            return items if cls is tuple else cls(*items)
        if type_ in (KEPT, READER):
            return None
        if type_ is EXCEPTION:
            return value.exception()
        return self._outside[value] if isinstance(type_, Heap) else python_scalar(value, type_)


def _contents(value: HeapValue) -> list[tuple[Any, Type]]:
    fields = value.type.fields
    if isinstance(value.type, List):
        return [(item, fields[ITEM]) for item in value.contents]
    found = [(value.contents[name], type_) for name, type_ in fields.items()]
    for _ in range(layers_of(value.type)):
        inner = (_contents(held) if isinstance(t, List) else [(held, t)] for held, t in found)
        found = list(chain.from_iterable(inner))
    return found


def assign(target: Any, name: str, item: Any) -> None:
    """Set an item of a dict or an attribute of anything else, or unset it."""
    if type(target) is dict:
        target[name] = item
    elif item is not UNBOUND.value:
        object.__setattr__(target, name, item)
    else:
        with suppress(AttributeError):
            object.__delattr__(target, name)
