"""A tuple or a union as a flat list of *leaves*, each of which lanes can hold or must share."""

from collections.abc import Hashable, Iterator, Sequence

from letrec.ir.builder import Builder, constant, null
from letrec.ir.nodes import NULL, Constant, Node
from letrec.ir.types import BOOL, Scalar, Static, Tuple, Type, Union
from letrec.primitives.aggregate import HAS_TAG, MAKE_TUPLE, RETAG, TUPLE_GET
from letrec.primitives.scalar import CAST

Leaves = list[Node]
"""A value as its numbers and references. A union has a flag ahead of each member."""


def leaf_types(type_: Type) -> list[Type]:
    if isinstance(type_, Tuple):
        return [leaf for item in type_.items for leaf in leaf_types(item)]
    if isinstance(type_, Union):
        return [leaf for member in type_.members for leaf in (BOOL, *leaf_types(member))]
    return [] if isinstance(type_, Static) else [type_]


def split(leaves: Leaves, types: Sequence[Type], extra: int = 0) -> Iterator[Leaves]:
    for type_ in types:
        count = len(leaf_types(type_)) + extra
        yield leaves[:count]
        leaves = leaves[count:]


def members(type_: Type, leaves: Leaves) -> dict[Hashable, Leaves]:
    """For the key of each member, its flag and its leaves."""
    if not isinstance(type_, Union):
        return {type_.key: [constant(True), *leaves]}
    return dict(zip((m.key for m in type_.members), split(leaves, type_.members, 1), strict=True))


def are_numbers(type_: Type) -> bool:
    return not isinstance(type_, Static) and all(type(x) is Scalar for x in leaf_types(type_))


def take_apart(builder: Builder, value: Node) -> Leaves:
    type_ = value.type
    if isinstance(value, Constant) and value.value is NULL:
        return list(map(null, leaf_types(type_)))
    if isinstance(type_, Tuple):
        items = [builder.emit(TUPLE_GET, value, attr=i) for i in range(len(type_.items))]
        return [leaf for item in items for leaf in take_apart(builder, item)]
    if not isinstance(type_, Union):
        return [] if isinstance(type_, Static) else [value]

    def leaves_if(member: Type) -> Leaves:
        flag = builder.emit(HAS_TAG, value, attr=(member.key,))
        found = builder.branch(
            flag,
            lambda: take_apart(builder, builder.emit(RETAG, value, type=member)),
            lambda: list(map(null, leaf_types(member))),
        )
        return [flag, *found]

    return [leaf for member in type_.members for leaf in leaves_if(member)]


def put_together(builder: Builder, type_: Type, numbers: Leaves) -> Node:
    if isinstance(type_, Tuple):
        parts = zip(type_.items, split(numbers, type_.items), strict=True)
        return builder.emit(
            MAKE_TUPLE, *(put_together(builder, *x) for x in parts), attr=type_.kind
        )
    if not isinstance(type_, Union):
        if not isinstance(type_, Scalar):
            return numbers[0] if numbers else null(type_)
        return builder.emit(CAST, *numbers, type=type_)
    found = members(type_, numbers)

    def one_of(first: Type, *others: Type) -> Leaves:
        flag, *own = found[first.key]

        def tagged() -> Leaves:
            return [builder.emit(RETAG, put_together(builder, first, own), type=type_)]

        return builder.branch(flag, tagged, lambda: one_of(*others)) if others else tagged()

    return one_of(*type_.members)[0]
