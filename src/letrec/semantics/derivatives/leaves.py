"""A value as a fixed number of floats and float arrays, its *leaves*, and back.

Tuples are taken apart while compiling. Whatever else holds floats is ravelled into one vector, so
the IR's derivatives never have to match two structures, and all that is left is `tree_map`.
"""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import replace
from types import MethodType
from typing import Self, TypeVar

import numpy as np

from letrec.analysis import TypeProperties
from letrec.dataclass import dataclass
from letrec.infer.classes import class_of
from letrec.infer.interface import Caller
from letrec.infer.lattice import heaps_in, is_plain_tuple
from letrec.ir.control import UNREACHABLE
from letrec.ir.nodes import Node
from letrec.ir.types import NEVER, NONE, Array, Heap, Record, Scalar, Tuple, Type, parts
from letrec.library import derivatives as library
from letrec.primitives.derivative import FOR_DERIVATIVES, REQUIRE_TREE
from letrec.semantics.numbers import as_scalar

T = TypeVar("T")

VECTOR = Array(np.float64, 1)
CAUGHT = "caught"
"""The kind of the tuple in which an exception passes through a derivative, as any value does."""
BUNDLE = "bundle"
"""The kind of the tuples that wrappers return. Unlike plain ones, they never become sequences."""
_AS_TREE_MAP = replace(FOR_DERIVATIVES, enters_tuple=lambda kind: kind is tuple)


def bundle(e: Caller, *items: Node) -> Node:
    return e.pack(items, BUNDLE)


def contents(e: Caller, type_: Type) -> list[Type]:
    """A type, and those of all the fields that it leads to."""
    fields = (e.field_type(heap, name) for heap in heaps_in([type_]) for name in heap.fields)
    return [type_, *fields]


def holds_float(e: Caller, type_: Type) -> bool:
    return TypeProperties().differentiable(Tuple(contents(e, type_)))


def float_kinds(e: Caller, type_: Type) -> set[type]:
    """`float` if the type may hold a real float, and `complex` if a complex one."""
    found: set[type] = set()
    todo = contents(e, type_)
    while todo:
        for member in todo.pop().members:
            if isinstance(member, Scalar | Array) and member.is_float:
                found.add(complex if member.dtype.kind == "c" else float)
            elif isinstance(member, Tuple):
                if issubclass(class_of(member), complex | np.complexfloating):
                    found.add(complex)
                else:
                    todo += member.items
    return found


def require_complex(e: Caller, value: Node, what: str) -> None:
    if float_kinds(e, value.type) != {complex}:
        e.invalid(TypeError, f"with `holomorphic` {what} must be complex, not {value.type}")


def require_open(
    e: Caller, value: Node, what: str, hint: str | None = None, *, has_links: bool = False
) -> None:
    """Refuse floats where `tree_map` does not go, since their derivatives would be lost.

    Where the value `has_links`, those of a bound method are reached through its object.
    """
    todo = contents(e, value.type)
    held = {leaf for type_ in todo for leaf in _open_leaves(type_)}
    for closed in (leaf for type_ in todo for leaf in _open_leaves(type_) if _is_closed(leaf)):
        is_link = False
        if has_links and isinstance(closed, Tuple) and closed.kind is MethodType:
            is_link = held.issuperset(parts(closed.items[1]))
        if holds_float(e, closed) and not is_link:
            e.unsupported(
                f"{what} has floats inside a {class_of(closed).__name__}, which is not supported",
                hint or "keep them in a field, a list or a dict, and pass them to it",
            )


def _open_leaves(type_: Type) -> Iterator[Type]:
    for member in type_.members:
        if isinstance(member, Tuple) and is_plain_tuple(member):
            yield from (leaf for item in member.items for leaf in _open_leaves(item))
        else:
            yield member


def require_tree(e: Caller, value: Node) -> None:
    """`tree_map` visits every occurrence, so it must meet no cycle and no exponential sharing."""
    if any(heaps_in(contents(e, value.type)[1:])):
        e.emit(REQUIRE_TREE, value, attr=_AS_TREE_MAP)


def _is_closed(type_: Type) -> bool:
    if isinstance(type_, Tuple):
        return type_.kind is not CAUGHT and not issubclass(class_of(type_), complex | np.inexact)
    return isinstance(type_, Record) and class_of(type_) in (set, frozenset)


def _is_leaf(type_: Type) -> bool:
    if isinstance(type_, Array):
        return type_.is_float and (type_.rank > 0 or not type_.is_complex)
    return isinstance(type_, Scalar) and type_.is_float


def _promoted_type(type_: Type) -> Type:
    if isinstance(type_, Tuple) and is_plain_tuple(type_):
        return Tuple(map(_promoted_type, type_.items))
    floats = list(filter(_is_leaf, type_.members))
    are_numbers = all(isinstance(member, Scalar) for member in type_.members)
    return floats[0] if are_numbers and len(floats) == 1 else type_


def promoted(e: Caller, value: Node) -> Node:
    """An int where a float may be, as in `max(0, x)`, counts as one, so that it has a tangent."""
    wanted = _promoted_type(value.type)
    if wanted is value.type:
        return value
    if isinstance(wanted, Scalar):
        return e.split(value, lambda member: e.cast(member, wanted))
    return e.pack([promoted(e, item) for item in e.unpack(value)])


def leaf_types(e: Caller, type_: Type) -> tuple[Type, ...]:
    if isinstance(type_, Tuple) and is_plain_tuple(type_):
        return tuple(leaf for item in type_.items for leaf in leaf_types(e, item))
    if isinstance(type_, Scalar | Array) and _is_leaf(type_):
        return (type_ if getattr(type_, "rank", 0) else Scalar(type_.dtype),)
    return (VECTOR,) if holds_float(e, type_) else ()


def leaves_of(e: Caller, value: Node) -> list[Node]:
    if is_plain_tuple(value.type):
        return [leaf for item in e.unpack(value) for leaf in leaves_of(e, item)]
    if not _is_leaf(value.type):
        return [e.call(library.ravel, value)] if holds_float(e, value.type) else []
    leaf = as_scalar(e, value)
    return [e.cast(leaf, Scalar(leaf.type.dtype)) if isinstance(leaf.type, Scalar) else leaf]


def leaves_like(e: Caller, like: Node, given: Node, what: str) -> list[Node]:
    """The leaves of a tangent or cotangent, checked against its value. None stands for zero."""
    if not holds_float(e, like.type):
        return []

    def of_member(given: Node) -> Node:
        if isinstance(like.type, Tuple) and is_plain_tuple(like.type):
            count = len(like.type.items)
            items = [given] * count if given.type is NONE else e.fixed_items(given)
            if items is None or len(items) != count:
                e.invalid(TypeError, f"{what} must be a tuple of {count} here, not {given.type}")
            pairs = zip(e.unpack(like), items, strict=True)
            return e.pack(leaf for pair in pairs for leaf in leaves_like(e, *pair, what))
        fitted = e.call(library.conform, like, given, what, np.asarray)
        return e.pack(
            leaves_of(e, fitted) if _is_leaf(like.type) else [e.call(library.ravel, fitted)]
        )

    return e.unpack(e.split(given, of_member))


def with_leaves(e: Caller, like: Node, leaves: Sequence[Node]) -> Node:
    """A new value with the structure of `like`, and these leaves."""

    def rebuild(like: Node, leaves: Iterator[Node]) -> Node:
        if is_plain_tuple(like.type):
            return e.pack([rebuild(item, leaves) for item in e.unpack(like)])
        if not _is_leaf(like.type):
            return (
                e.call(library.unravel, like, next(leaves)) if holds_float(e, like.type) else like
            )
        if isinstance(like.type, Scalar):
            return e.cast(next(leaves), like.type)
        return e.call(np.asarray, next(leaves))

    return rebuild(like, iter(leaves))


@dataclass(frozen=True)
class Layout:
    """The type that some functions return, as far as it is known, and the types of its leaves.

    A type only ever grows, but its leaves do not: a float that becomes a union turns into a vector.
    So a wrapper that returns leaves has a layout in its identity, and is dropped when that changes.
    """

    cell: Heap
    type: Type
    leaves: tuple[Type, ...]

    @classmethod
    def of(cls, e: Caller, cell: Heap) -> Self:
        type_ = _promoted_type(e.field_type(cell, "value"))
        return cls(cell, type_, leaf_types(e, type_))

    @property
    def output(self) -> Type:
        """The type of a value that is followed by its leaves."""
        return Tuple([self.type, *self.leaves], BUNDLE)

    def fit(self, e: Caller, value: Node) -> Node:
        """A result at the type that all of them have."""
        value = e.storable(self.cell, "value", value)
        if Layout.of(e, self.cell) != self:
            e.stop(UNREACHABLE)
        return promoted(e, value)


def with_layout(e: Caller, identity: Hashable, specialize: Callable[[Layout], T]) -> T:
    """Calls `specialize` until what it specializes keeps to the layout."""
    cell = e.heap_type(Record("result", {"value": NEVER}), identity)
    while True:
        made = specialize(layout := Layout.of(e, cell))
        if Layout.of(e, cell) == layout:
            return made
