"""How a value of each type is laid out: a flat list of machine words.

Values are never boxed, and all-zero words are `NULL` at every type. A union is a tag and slots that
its members share by kind of word. Counted references have slots of their own, null when unused, so
counting a union needs no look at its tag.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Container, Hashable, Iterable, Sequence
from typing import Any

import numpy as np

from letrec.analysis.type_properties import is_counted
from letrec.dataclass import dataclass
from letrec.host.standins import stand_in_for
from letrec.ir.primitive import IRError
from letrec.ir.types import (
    INT,
    ITEM,
    OBJECT,
    STR,
    Array,
    Handle,
    Heap,
    Record,
    Scalar,
    Static,
    Tuple,
    Type,
    Union,
)
from letrec.native.assembly import (
    F32,
    F64,
    I1,
    I8,
    I16,
    I32,
    I64,
    PTR,
    Code,
    Field,
    Region,
    Value,
    vector,
)
from letrec.native.assembly.values import split_type
from letrec.native.runtime import heap
from letrec.native.runtime import structures as s

Words = list[Value]
REFERENCE = "reference"
"""The kind of a counted pointer. Every other kind of word is an LLVM type."""
_TAG = I32
_NARROW = {I1: 1, I8: 1, I16: 2, I32: 4, F32: 4}
"""The bytes of the words that have fewer than eight."""


def is_python_object(type_: Type) -> bool:
    """Such a value is the object and an owner. What lasts the whole call has a null owner."""
    return type_ in (STR, OBJECT) or isinstance(type_, Handle)


def scalar_type(dtype: np.dtype[Any]) -> str:
    """A float16 is held as its bits, since not every processor can convert one."""
    if dtype.kind == "f":
        return {2: I16, 4: F32, 8: F64}[dtype.itemsize]
    return I1 if dtype.kind == "b" else f"i{8 * dtype.itemsize}"


def _size(kind: str) -> int:
    element, lanes = split_type(kind)
    return _NARROW.get(element, 8) * lanes if element != I1 else -(-lanes // 8)


def _llvm_type(kind: str) -> str:
    return PTR if kind == REFERENCE else kind


@dataclass(frozen=True)
class Packing:
    """Words in memory: references first, where the runtime finds them, and the rest by size."""

    places: list[list[Field]]
    """For each of the values, the places of its words."""
    references: int
    end: int


@dataclass(frozen=True)
class Stamps:
    """What an object has for staying coherent with Python's. See `python/routines/turns.py`."""

    own: Field
    item: Field
    """In each item of a list."""
    known: Field
    """The length that Python's list had in this epoch."""
    kept: Field
    """How many of those items have not been popped since. In a lazy table, the searches left."""
    base: Field
    """What a stand-in last read or wrote."""
    assigned: dict[str, Field]
    """For each field that the program writes, whether it has done so in this epoch."""


@dataclass(frozen=True)
class Shape:
    """The layout of a heap type. The places of a list's `ITEM` are relative to that item."""

    places: dict[str, list[Field]]
    header: int
    size: int
    item_size: int
    python: Field | None
    """Where an object keeps its Python counterpart, if it can leave compiled code."""
    is_tracked: bool
    references: int
    stamps: Stamps | None


def word_places(types: Iterable[str]) -> list[Field]:
    """The places of words in a buffer that gives each eight bytes, and a vector its own."""
    places, end = [], 0
    for type_ in types:
        places.append(Field(end, type_))
        end += room_for([type_])
    return places


def room_for(types: Iterable[str]) -> int:
    return sum(max(_size(type_), 8) for type_ in types)


def load(address: Value, places: Iterable[Field]) -> Words:
    return [address[place] for place in places]


def store(address: Value, places: Iterable[Field], words: Iterable[Value]) -> None:
    for place, word in zip(places, words, strict=True):
        address[place] = word


class Layouts:
    """The layouts of one program.

    Objects of the `outgoing` types may reach Python, and the cycle collector knows the `tracked`.
    The `written` fields are those that Python may see change.
    """

    def __init__(
        self,
        outgoing: Iterable[Heap],
        tracked: Iterable[Heap],
        written: Container[tuple[Heap, str]] = (),
    ) -> None:
        self._written = written
        self._outgoing, self.tracked = set(outgoing), set(tracked)
        self._kinds: dict[Type, tuple[str, ...]] = {}
        self._tags: dict[Hashable, int] = {}
        self._shapes: dict[Heap, Shape] = {}

    def tag(self, key: Hashable) -> int:
        """The same in every union, so a value keeps it from one to another. Zero is `NULL`."""
        return self._tags.setdefault(key, len(self._tags) + 1)

    def kinds(self, type_: Type) -> tuple[str, ...]:
        if type_ not in self._kinds:
            self._kinds[type_] = tuple(self._find_kinds(type_))
        return self._kinds[type_]

    def _find_kinds(self, type_: Type) -> list[str]:
        match type_:
            case Scalar():
                return [vector(scalar_type(type_.dtype), type_.lanes)]
            case Array():
                return [REFERENCE, PTR, *[I64] * (2 * type_.rank)]
            case Static():
                return []
            case Tuple():
                return [kind for item in type_.items for kind in self.kinds(item)]
            case Union():
                slots: Counter[str] = Counter()
                for member in type_.members:
                    slots |= Counter(self.kinds(member))
                return [_TAG, *sorted(slots.elements())] if type_.members else []
        if is_python_object(type_):
            return [PTR, REFERENCE]
        if is_counted(type_):
            return [REFERENCE]
        raise IRError(f"a value of type {type_} has no native form")

    def types(self, *types: Type) -> list[str]:
        """The LLVM types of the words of these values."""
        return [_llvm_type(kind) for type_ in types for kind in self.kinds(type_)]

    def null(self, f: Code, type_: Type) -> Words:
        return [f.value(word, 0) for word in self.types(type_)]

    def references(self, type_: Type, words: Words) -> Words:
        """The counted references among a value's words, but for those known to be null."""
        pairs = zip(self.kinds(type_), words, strict=True)
        return [word for kind, word in pairs if kind == REFERENCE and word.text != "null"]

    def retain(self, type_: Type, words: Words) -> None:
        for reference in self.references(type_, words):
            heap.retain(reference.code, reference)

    def release(self, type_: Type, words: Words) -> None:
        for reference in self.references(type_, words):
            heap.release(reference.code, reference)

    def split(self, types: Iterable[Type], words: Sequence[Value]) -> list[Words]:
        """The words of several values, value by value."""
        remaining = iter(words)
        return [[next(remaining) for _ in self.kinds(type_)] for type_ in types]

    def retag(self, f: Code, words: Words, source: Type, target: Type) -> Words:
        """A value at another type of which it is a member: the same words, padded or cut."""
        kinds, wanted = self.kinds(source), self.kinds(target)
        tag = f.value(_TAG, 0 if isinstance(source, Union) else self.tag(source.key))
        if isinstance(source, Union) and words:
            tag, words, kinds = words[0], words[1:], kinds[1:]
        result = [tag] if isinstance(target, Union) and wanted else []
        queues: dict[str, Words] = {}
        for kind, word in zip(reversed(kinds), reversed(words), strict=True):
            queues.setdefault(kind, []).append(word)
        for kind in wanted[len(result) :]:
            result.append(queues[kind].pop() if queues.get(kind) else f.value(_llvm_type(kind), 0))
        return result

    def pack(self, types: Sequence[Type], start: int, region: Region = Region.FIELD) -> Packing:
        kinds = [kind for type_ in types for kind in self.kinds(type_)]
        sizes = list(map(_size, kinds))
        places, end = {}, start
        for index in sorted(range(len(kinds)), key=lambda i: (kinds[i] != REFERENCE, -sizes[i])):
            places[index] = Field(end, _llvm_type(kinds[index]), region)
            end += sizes[index]
        in_order = (places[index] for index in range(len(kinds)))
        grouped = [[next(in_order) for _ in self.kinds(type_)] for type_ in types]
        return Packing(grouped, kinds.count(REFERENCE), end + -end % 8)

    def shape(self, type_: Heap) -> Shape:
        if type_ not in self._shapes:
            is_tracked = type_ in self.tracked
            if isinstance(type_, Record):
                # The collector's word is the first after the references.
                packing = self.pack([*[INT] * is_tracked, *type_.fields.values()], s.PAYLOAD)
                kind, size, item_size = s.Kind.RECORD, packing.end, 0
                places = dict(zip(type_.fields, packing.places[is_tracked:], strict=True))
            else:
                packing = self.pack([type_.fields[ITEM]], 0)
                kind, size, item_size = s.Kind.LIST, s.LIST_SIZE + 8 * is_tracked, packing.end
                places = {ITEM: packing.places[0]}
            python = Field(size, PTR, Region.FIELD) if type_ in self._outgoing else None
            header, size = s.header(kind, packing.references, is_tracked), size + 8 * bool(python)
            stamps = None
            written = [name for name in type_.fields if (type_, name) in self._written]
            if python and (written or type_.volatile):
                stamps, size = _place_stamps(type_, written, size, item_size)
                item_size += 8 * (kind is s.Kind.LIST)
            self._shapes[type_] = Shape(
                places, header, size, item_size, python, is_tracked, packing.references, stamps
            )
        return self._shapes[type_]

    def stamps(self, type_: Heap) -> Stamps:
        found = self.shape(type_).stamps
        assert found
        return found


def _place_stamps(type_: Heap, written: list[str], at: int, item_size: int) -> tuple[Stamps, int]:
    """They follow all else. A kind of object has room for only those that it uses."""
    own, known, kept = (Field(at + 8 * index, I64, Region.FIELD) for index in range(3))
    item, base = Field(item_size, I64, Region.FIELD), Field(at + 8, PTR, Region.FIELD)
    if not isinstance(type_, Record) or stand_in_for(type_.cls):
        return Stamps(own, item, known, kept, base, {}), at + 24
    flags = {name: Field(at + 8 + i, I8, Region.FIELD) for i, name in enumerate(written)}
    return Stamps(own, item, known, kept, base, flags), at + 8 + len(flags) + -len(flags) % 8


def reset_stamps(shape: Shape, type_: Heap, native: Value, stamp: Value) -> None:
    """Mark an object as having just crossed the boundary. A list's items have their own."""
    assert shape.stamps
    native[shape.stamps.own] = stamp
    for flag in shape.stamps.assigned.values():
        native[flag] = 0
    if stand_in_for(type_.cls):
        native[shape.stamps.base] = 0


def base_offset(shape: Shape, type_: Heap) -> int:
    """Where an object owns a Python object, or else zero."""
    return shape.stamps.base.offset if shape.stamps and stand_in_for(type_.cls) else 0
