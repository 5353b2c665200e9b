"""The types of a copy of a program in which some numbers and arrays take another *form*."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable

from letrec.analysis.moves import Holder, Location, Path, Slot, type_of
from letrec.dataclass import dataclass
from letrec.ir.builder import Builder, null
from letrec.ir.nodes import Node
from letrec.ir.types import Heap, Tuple, Type, Union, same_representation, union
from letrec.primitives.aggregate import HAS_TAG, MAKE_TUPLE, RETAG
from letrec.primitives.idioms import items


@dataclass(frozen=True)
class Substitute:
    """The kind of a tuple that stands for a leaf whose type has this key, even in a union."""

    name: str
    key: Hashable


class LeafForms(ABC):
    """Objects, tuples and unions keep their structure. `name` is that of the stand-ins."""

    name = ""

    def __init__(self) -> None:
        self._twins: dict[Heap, Heap] = {}

    @abstractmethod
    def leaf(self, location: Location, type_: Type, is_member: bool) -> Type: ...

    def changes(self, heap: Heap) -> bool:
        """Whether it can lead to a leaf that does. It then gets a twin."""
        return True

    def of(self, holder: Holder, is_member: bool = False) -> Type:
        return self._at(holder, (), type_of(holder), is_member)

    def _at(self, holder: Holder, path: Path, type_: Type, is_member: bool = False) -> Type:
        if isinstance(type_, Union):
            return union(self._at(holder, path, member, True) for member in type_.members)
        path = (*path, type_.key)
        if isinstance(type_, Tuple):
            found = (self._at(holder, (*path, i), item) for i, item in enumerate(type_.items))
            return Tuple(found, type_.kind)
        if not isinstance(type_, Heap):
            return self.leaf((holder, path), type_, is_member)
        if type_ not in self._twins:
            self._twins[type_] = twin = type_.twin() if self.changes(type_) else type_
            if twin is not type_:
                twin.fields = {name: self.of(Slot(type_, name)) for name in type_.fields}
        return self._twins[type_]

    def stands_in(self, type_: Type) -> bool:
        kind = type_.kind if isinstance(type_, Tuple) else None
        return isinstance(kind, Substitute) and kind.name == self.name

    def original_key(self, member: Type) -> Hashable:
        return member.kind.key if self.stands_in(member) else member.key  # type: ignore[attr-defined]

    def converted(
        self, b: Builder, value: Node, type_: Type, leaf: Callable[[Node, Type], Node]
    ) -> Node:
        """A value at the type of the place where it goes. `leaf` converts those that differ."""
        source, wanted = value.type, {self.original_key(x): x for x in type_.members}
        if same_representation(source, type_):
            return value
        if isinstance(source, Union):
            members = [x for x in source.members if self.original_key(x) in wanted]
            if all(same_representation(x, wanted[self.original_key(x)]) for x in members):
                return b.emit(RETAG, value, type=type_)
            return by_member(b, value, members, lambda x: self.converted(b, x, type_, leaf), type_)
        if isinstance(type_, Union):
            member = self.converted(b, value, wanted[self.original_key(source)], leaf)
            return b.emit(RETAG, member, type=type_)
        if not (isinstance(source, Tuple) and isinstance(type_, Tuple)):
            return leaf(value, type_)
        pairs = zip(items(b, value), type_.items, strict=True)
        made = (self.converted(b, item, to, leaf) for item, to in pairs)
        return b.emit(MAKE_TUPLE, *made, attr=type_.kind)


def by_member(
    b: Builder, value: Node, members: Iterable[Type], change: Callable[[Node], Node], type_: Type
) -> Node:
    """What `change` makes of a union's member, if it is one of these, and else `NULL`."""
    with b.block() as done:
        result = done.add_result(type_)
        for member in members:
            with b.when(b.emit(HAS_TAG, value, attr=(member.key,))):
                b.exit(done, [change(b.emit(RETAG, value, type=member))])
        b.exit(done, [null(type_)])
    return result
