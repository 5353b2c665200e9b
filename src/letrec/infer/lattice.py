"""Joining types.

Heap types start apart, one for each place that makes an object, and are unified when two of one
class meet. What they hold only ever grows. A recursive type is what results when an object meets
one that it contains.
"""

from collections.abc import Callable, Collection, Hashable, Iterable, Iterator

from letrec.errors import CompileError
from letrec.ir.types import (
    ITEM,
    NEVER,
    UNBOUND,
    Array,
    Heap,
    List,
    Origin,
    Record,
    Scalar,
    Tuple,
    Type,
    Union,
    parts,
    union,
)

SEQUENCE = List(cls=tuple).key
"""The tag of a tuple whose length is only known at run time."""

_MAX_TUPLE_DEPTH = 4
MAX_RANKS = 4


def is_plain_tuple(type_: Type) -> bool:
    return isinstance(type_, Tuple) and type_.kind is tuple


def heaps_in(types: Iterable[Type]) -> Iterator[Heap]:
    """Every heap type that values of these types can reach, once."""
    todo, seen = list(types), set()
    while todo:
        for part in parts(todo.pop()):
            if isinstance(part, Heap) and part not in seen:
                seen.add(part)
                todo += part.fields.values()
                yield part


def with_fields(types: Iterable[Type]) -> list[Type]:
    """These types, and those of all the fields that they lead to."""
    given = list(types)
    return given + [field for heap in heaps_in(given) for field in heap.fields.values()]


def tuple_depth(type_: Type) -> int:
    """How deeply tuples nest in a type, without looking into the heap."""
    depth, level = 0, {type_}
    while tuples := [m for t in level for m in t.members if isinstance(m, Tuple)]:
        depth, level = depth + 1, {item for member in tuples for item in member.items}
    return depth


def _looks_endless(type_: Type, beside: Collection[Hashable]) -> bool:
    """Whether a tuple is very deep, or an item repeats the choice that it is a member of."""
    assert isinstance(type_, Tuple)
    choices = ({member.key for member in item.members} for item in type_.items)
    repeats = len(beside) > 1 and any(choice.issuperset(beside) for choice in choices)
    return repeats or tuple_depth(type_) > _MAX_TUPLE_DEPTH


def blank_like(heap: Heap) -> Heap:
    """A new heap type of the same class, whose fields hold nothing yet."""
    if isinstance(heap, List):
        return List(cls=heap.cls)
    return Record(heap.cls, dict.fromkeys(heap.fields, NEVER))


class Lattice:
    """The heap types of one program, and which of them have been unified."""

    def __init__(self, on_too_many_ranks: Callable[[CompileError], None] | None = None) -> None:
        self.absorbed: list[Heap] = []
        """The types that have stopped being leaders, in that order."""
        self._on_too_many_ranks = on_too_many_ranks
        self._leader: dict[Heap, Heap] = {}
        self._followers: dict[Heap, list[Heap]] = {}
        self._sequences: dict[Hashable, List] = {}
        self._lengths: dict[Heap, set[int]] = {}
        self._pending: list[tuple[Heap, str, Type]] = []
        self._widening = False

    def find(self, heap: Heap) -> Heap:
        return self._leader.get(heap, heap)

    def canonical(self, type_: Type) -> Type:
        """The type with every unified heap type replaced by its leader."""
        if not self.absorbed:
            return type_
        if isinstance(type_, Heap):
            return self.find(type_)
        if isinstance(type_, Tuple):
            return Tuple(map(self.canonical, type_.items), type_.kind)
        return union(map(self.canonical, type_.members)) if isinstance(type_, Union) else type_

    def join(self, a: Type, b: Type, site: Hashable = None) -> Type:
        """The least type that holds both. `site` makes a sequence that it creates repeatable."""
        if a is b or b is NEVER:
            return self.canonical(a)
        members = {member.key: member for member in a.members}
        for member in b.members:
            other = members.setdefault(member.key, member)
            members[member.key] = self._join_alike(other, member, site)
        ranks = {member.rank for member in members.values() if isinstance(member, Array)}
        if len(ranks) > MAX_RANKS:
            error = CompileError(
                f"one value is an array of any of {len(ranks)} numbers of axes",
                hint="keep the number of axes of each variable fixed",
            )
            if self._on_too_many_ranks:
                self._on_too_many_ranks(error)
            raise error
        tuples = [member for member in members.values() if is_plain_tuple(member)]
        deep = tuples and a is not NEVER and _looks_endless(tuples[0], members)
        if len(tuples) + (SEQUENCE in members) > 1 or (deep and tuples[0] not in a.members):
            sequence = members.setdefault(SEQUENCE, self._sequence(site))
            assert isinstance(sequence, List)
            for member in tuples:
                assert isinstance(member, Tuple)
                del members[member.key]
                self._lengths.setdefault(sequence, set()).add(len(member.items))
                for item in member.items:
                    self.widen(sequence, ITEM, item)
        return union(map(self.canonical, members.values()))

    def lengths(self, sequence: Heap) -> list[int]:
        """Those of the fixed tuples that have been joined into it. It may have others too."""
        kin = [leader := self.find(sequence), *self._followers.get(leader, ())]
        return sorted({length for heap in kin for length in self._lengths.get(heap, ())})

    def _sequence(self, site: Hashable) -> List:
        made = List(cls=tuple)
        return made if site is None else self._sequences.setdefault(site, made)

    def _join_alike(self, a: Type, b: Type, site: Hashable) -> Type:
        if a is b:
            return a
        if isinstance(a, Heap) and isinstance(b, Heap):
            return self.unify(a, b)
        if isinstance(a, Tuple) and isinstance(b, Tuple):
            pairs = enumerate(zip(a.items, b.items, strict=True))
            return Tuple((self.join(x, y, site and (site, i)) for i, (x, y) in pairs), a.kind)
        assert isinstance(a, Scalar)  # Python's floats and bools share their keys with NumPy's
        return Scalar(a.dtype, Origin.EITHER)

    def unify(self, a: Heap, b: Heap) -> Heap:
        a, b = self.find(a), self.find(b)
        if a is not b:
            self.absorbed.append(b)
            absorbed = b.fields
            for follower in [b, *self._followers.pop(b, ())]:
                self._followers.setdefault(a, []).append(follower)
                # Sharing the dict keeps nodes that still have the old type readable.
                self._leader[follower], follower.fields = a, a.fields
            for name in [*a.fields, *absorbed]:
                self.widen(a, name, absorbed.get(name, UNBOUND))
        return self.find(a)

    def widen(self, heap: Heap, name: str, type_: Type) -> None:
        """Let a field hold this type too. A field that is new was unbound until now."""
        self._pending.append((heap, name, type_))
        if self._widening:
            return
        self._widening = True
        while self._pending:
            heap, name, type_ = self._pending.pop()
            leader = self.find(heap)
            joined = self.join(leader.fields.setdefault(name, UNBOUND), type_, (leader, name))
            if self.find(heap) is leader:
                leader.fields[name] = joined
            else:
                self._pending.append((heap, name, joined))
        self._widening = False

    def finish(self, heaps: Iterable[Heap]) -> None:
        """Make the fields of these heap types mention leaders only."""
        for heap in [*heaps, *self._sequences.values()]:
            heap.fields.update({name: self.canonical(t) for name, t in heap.fields.items()})

    def covers(self, wide: Type, narrow: Type) -> bool:
        """Whether every member of `narrow` is one of `wide`."""
        return set(self.canonical(narrow).members) <= set(self.canonical(wide).members)


class Transfer:
    """Copies types from one lattice into another, which may then widen them freely."""

    def __init__(self, source: Lattice, target: Lattice) -> None:
        self._source, self._target = source, target
        self.copies: dict[Heap, Heap] = {}

    def __call__(self, type_: Type) -> Type:
        """The copy of a type. Earlier copies catch up with what their originals have become."""
        originals = list(heaps_in([type_, *self.copies]))
        for heap in originals:
            for alias in (heap, self._source.find(heap)):
                self.copies.setdefault(alias, blank_like(alias))
            self._target.unify(self.copies[heap], self.copies[self._source.find(heap)])
        for heap in originals:
            for name, field in list(heap.fields.items()):
                self._target.widen(self.copies[heap], name, self._copy(field))
        return self._target.canonical(self._copy(type_))

    def _copy(self, type_: Type) -> Type:
        if isinstance(type_, Heap):
            return self.copies[type_]
        if isinstance(type_, Tuple):
            return Tuple(map(self._copy, type_.items), type_.kind)
        return union(map(self._copy, type_.members)) if isinstance(type_, Union) else type_
