"""Where values go unchanged: through jumps, calls, tuples, unions and the fields of objects.

A path names one leaf of a value. It gives the key of the member at every level, whether or not
that level is a union, so a leaf keeps its path when its value is retagged. All objects of one heap
type share their slots, and all calls of a function its parameters.
"""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from letrec.analysis.type_properties import contents
from letrec.ir.components import reachable
from letrec.ir.control import BLOCK, CALL, EXIT, LOOP, REPEAT, RETURN, callee
from letrec.ir.nodes import Apply, Graph, Node
from letrec.ir.types import (
    ITEM,
    Heap,
    Origin,
    Record,
    Scalar,
    Static,
    Tuple,
    Type,
    Union,
    kept_on_type,
    union,
)
from letrec.primitives import heap
from letrec.primitives.aggregate import MAKE_TUPLE, RETAG, TUPLE_GET

Path = tuple[Hashable, ...]


class Slot(NamedTuple):
    """A field of every object of one type."""

    owner: Heap
    name: str

    @property
    def type(self) -> Type:
        return self.owner.fields[self.name]


Holder = Node | Graph | Slot
"""A function stands for its result."""
Location = tuple[Holder, Path]


def type_of(holder: Holder) -> Type:
    return holder.result_type if isinstance(holder, Graph) else holder.type


def set_type(holder: Holder, type_: Type) -> None:
    if isinstance(holder, Slot):
        holder.owner.fields[holder.name] = type_
    elif isinstance(holder, Graph):
        holder.result_type = type_
    else:
        holder.type = type_


@kept_on_type
def all_leaves(type_: Type) -> Mapping[Path, Type]:
    """What a value of this type may hold, however deep in tuples and unions."""
    found: dict[Path, Type] = {}
    for member in type_.members:
        if isinstance(member, Tuple):
            for index, item in enumerate(member.items):
                for path, leaf in all_leaves(item).items():
                    found[member.key, index, *path] = leaf
        elif not isinstance(member, Static):
            found[(member.key,)] = member
    return found


def leaves_in(holders: Iterable[Holder]) -> Iterator[tuple[Location, Type]]:
    """Each location of these holders, with the type of the leaf there."""
    for holder in holders:
        for path, leaf in all_leaves(type_of(holder)).items():
            yield (holder, path), leaf


def leaf_at(location: Location) -> Type:
    return all_leaves(type_of(location[0]))[location[1]]


def replace_leaves(type_: Type, change: Callable[[Path, Type], Type], path: Path = ()) -> Type:
    """The type with the same tuples and unions, and `change` applied to all else in them."""
    if isinstance(type_, Union):
        return union(replace_leaves(member, change, path) for member in type_.members)
    path = (*path, type_.key)
    if isinstance(type_, Tuple):
        items = (replace_leaves(item, change, (*path, i)) for i, item in enumerate(type_.items))
        return Tuple(items, type_.kind)
    return change(path, type_)


def whole(node: Node) -> Location:
    """The location of a node that is itself a leaf."""
    return node, (node.type.key,)


def slots_within(types: Iterable[Type]) -> list[Slot]:
    """The slots of all the objects that values of these types can lead to."""
    heaps = [type_ for type_ in reachable(types, contents) if isinstance(type_, Heap)]
    return [slot for owner in heaps for slot in slots(owner)]


def with_slots(holders: Iterable[Holder]) -> list[Holder]:
    """These holders, and the slots of all the objects that they can lead to."""
    holders = list(holders)
    return [*holders, *slots_within(map(type_of, holders))]


class Move(NamedTuple):
    """The part of `source` below one path becomes the part of `receiver` below another."""

    source: Holder
    receiver: Holder
    taken: Path = ()
    put: Path = ()

    def paths(self) -> Iterator[tuple[Path, Path, Type]]:
        """For each leaf that moves, its path on either side, and its type."""
        kept, depth = all_leaves(type_of(self.receiver)), len(self.taken)
        for path, leaf in all_leaves(type_of(self.source)).items():
            if path[:depth] != self.taken:
                continue
            new = self.put + path[depth:]
            # An `int` may stand for an `np.int64`, though their keys differ.
            if new not in kept and isinstance(leaf, Scalar):
                other = Origin.NUMPY if leaf.origin is Origin.PYTHON else Origin.PYTHON
                new = (*new[:-1], Scalar(leaf.dtype, other).key)
            if new in kept:
                yield path, new, leaf


def receivers(jump: Apply) -> Sequence[Node]:
    """What the operands of an `exit` or `repeat`, or of the loop or block itself, are bound to."""
    if jump.op is EXIT:
        return list(jump.attr.results)
    return (jump.attr if jump.op is REPEAT else jump).regions[0].parameters


def moves(node: Apply, function: Graph) -> list[Move] | None:
    """What a node of `function` passes on, or None if it is not one that only passes values on."""
    op, args = node.op, node.args
    if op is EXIT or op is REPEAT or op is LOOP or op is BLOCK:
        return _each(args, receivers(node))
    if op is RETURN:
        return [Move(args[0], function)]
    if op is CALL and (target := callee(node)):
        return call_moves(node, target)
    if op is MAKE_TUPLE:
        return [Move(arg, node, put=(node.type.key, index)) for index, arg in enumerate(args)]
    if op is TUPLE_GET:
        return [Move(args[0], node, taken=(args[0].type.key, node.attr))]
    if op is RETAG:
        return [Move(args[0], node)]
    if op is heap.NEW_RECORD or op is heap.NEW_LIST:
        return _each(args, filled_slots(node))
    if op is heap.GET_FIELD or op is heap.GET_ITEM or op is heap.POP:
        return [Move(accessed_slot(node), node)]
    if op is heap.SET_FIELD or op is heap.SET_ITEM or op is heap.APPEND:
        return [Move(args[-1], accessed_slot(node))]
    return None


def _each(sources: Iterable[Holder], targets: Iterable[Holder]) -> list[Move]:
    return [Move(*pair) for pair in zip(sources, targets, strict=True)]


def call_moves(call: Apply, target: Graph) -> list[Move]:
    return [*_each(call.args[1:], target.parameters), Move(target, call)]


def slots(owner: Heap) -> list[Slot]:
    return [Slot(owner, name) for name in owner.fields]


def filled_slots(node: Apply) -> list[Slot]:
    """The slot that each operand of a new record or list goes into."""
    assert isinstance(node.type, Heap)
    return slots(node.type) * (1 if node.op is heap.NEW_RECORD else len(node.args))


def accessed_slot(access: Apply) -> Slot:
    """The slot that an operation on a record or list reads or writes."""
    owner = access.args[0].type
    assert isinstance(owner, Heap)
    return Slot(owner, access.attr if isinstance(owner, Record) else ITEM)
