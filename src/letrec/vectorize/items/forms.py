"""The types that values have in code for many items: each leaf that varies becomes a stack.

Objects, tuples and the tags of unions are the same for all items. In a union, a stack is wrapped in
a tuple that names the member which it stands for, since it may have the type of another. The code
of an outer `vmap` has such tuples already, and they are plain tuples to an inner one.
"""

from collections.abc import Callable, Hashable, Iterable
from typing import NamedTuple

from letrec.analysis.moves import Holder, Path, Slot, slots_within, type_of
from letrec.ir.builder import Builder, null
from letrec.ir.nodes import Node
from letrec.ir.types import Array, Heap, Scalar, Tuple, Type, Union, same_representation, union
from letrec.primitives.aggregate import HAS_TAG, MAKE_TUPLE, RETAG, TUPLE_GET
from letrec.primitives.idioms import items
from letrec.vectorize.axis.stacks import Axis, stack_type
from letrec.vectorize.items.variation import Variation


class _Member(NamedTuple):
    key: Hashable


def _is_wrapped(type_: Type) -> bool:
    return isinstance(type_, Tuple) and isinstance(type_.kind, _Member)


def original_key(member: Type) -> Hashable:
    return member.kind.key if _is_wrapped(member) else member.key  # type: ignore[attr-defined]


class WideForms:
    def __init__(self, variation: Variation) -> None:
        self._variation = variation
        self._heaps: dict[Heap, Heap] = {}

    def of(self, holder: Holder, as_member: bool = False) -> Type:
        return self._at(holder, (), type_of(holder), as_member)

    def _at(self, holder: Holder, path: Path, type_: Type, as_member: bool = False) -> Type:
        if isinstance(type_, Union):
            return union(self._at(holder, path, member, True) for member in type_.members)
        path = (*path, type_.key)
        if isinstance(type_, Tuple):
            found = (self._at(holder, (*path, i), item) for i, item in enumerate(type_.items))
            return Tuple(found, type_.kind)
        if isinstance(type_, Heap):
            return self._heap(type_)
        if not (isinstance(type_, Array | Scalar) and self._variation.varies_at((holder, path))):
            return type_
        return Tuple([stack_type(type_)], _Member(type_.key)) if as_member else stack_type(type_)

    def _heap(self, heap: Heap) -> Heap:
        if heap not in self._heaps:
            self._heaps[heap] = heap
            if any(map(self._variation.varies, slots_within([heap]))):
                self._heaps[heap] = made = object.__new__(type(heap))
                made.cls, made.key, made.fields = heap.cls, heap.key, {}
                made.fields.update((name, self.of(Slot(heap, name))) for name in heap.fields)
        return self._heaps[heap]

    def retagged(self, axis: Axis, value: Node, source: Node, target: Node) -> Node:
        """What `retag` makes of the value that stands for `source`."""
        b, member = axis.b, self.of(source, as_member=True)
        if _is_wrapped(member) and not _is_wrapped(source.type):
            value = b.emit(MAKE_TUPLE, value, attr=member.kind)  # type: ignore[attr-defined]
        value = converted(axis, value, self.of(target, as_member=True))
        is_ours = _is_wrapped(value.type) and not _is_wrapped(target.type)
        return b.emit(TUPLE_GET, value, attr=0) if is_ours else value


def converted(axis: Axis, value: Node, type_: Type) -> Node:
    """The value with a stack in each place where the type has one."""
    b, source = axis.b, value.type
    if same_representation(source, type_):
        return value
    if isinstance(source, Union):
        return _converted_union(axis, value, type_)
    if isinstance(type_, Union):
        member = next(m for m in type_.members if original_key(m) == original_key(source))
        return b.emit(RETAG, converted(axis, value, member), type=type_)
    if isinstance(type_, Tuple):
        parts = items(b, value) if isinstance(source, Tuple) else [value]
        made = (converted(axis, *pair) for pair in zip(parts, type_.items, strict=True))
        return b.emit(MAKE_TUPLE, *made, attr=type_.kind)
    return null(type_) if isinstance(type_, Heap) else axis.spread(value)


def _converted_union(axis: Axis, value: Node, type_: Type) -> Node:
    b, wanted = axis.b, {original_key(member): member for member in type_.members}
    members = [member for member in value.type.members if original_key(member) in wanted]
    if all(same_representation(member, wanted[original_key(member)]) for member in members):
        return b.emit(RETAG, value, type=type_)
    return by_member(b, value, members, lambda member: converted(axis, member, type_), type_)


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
