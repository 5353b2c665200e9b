"""How lanes hold a value that varies.

A number becomes a vector, and a tuple of numbers a tuple of vectors. Anything else becomes a pair:
what all lanes share, and what they do not. For a row those are its matrix and its indices, so that
no column is read before it is needed. A union, such as the `int | float` of a `sum`, varies only in
its float: its pair is itself, for the tag, and the floats.
"""

from collections.abc import Sequence

from letrec.batching.rows import broadcast
from letrec.ir.builder import Builder, constant, null
from letrec.ir.nodes import Node
from letrec.ir.types import INT, Array, Scalar, Tuple, Type, Union
from letrec.primitives import idioms
from letrec.primitives.aggregate import HAS_TAG, MAKE_TUPLE, RETAG
from letrec.primitives.array import EXPAND, GATHER, INDEX, ZEROS, Rows

_COLUMNS = "columns"
"""The kind of a tuple of vectors."""


def _scalars(type_: Type) -> list[Scalar]:
    """The parts of a number or of a tuple of numbers, and none for any other type."""
    items = type_.items if isinstance(type_, Tuple) else (type_,)
    found = [item for item in items if isinstance(item, Scalar)]
    return found if len(found) == len(items) else []


def floats_in(type_: Type) -> list[Type]:
    """The members that are a float, or a tuple of numbers with one among them."""
    return [member for member in type_.members if any(s.is_float for s in _scalars(member))]


def float_in(type_: Type) -> Type | None:
    """The float that a value of this type can be, if there is just one."""
    found = floats_in(type_)
    return found[0] if len(found) == 1 else None


def columns(w: Builder, value: Node) -> list[Node]:
    """The parts of a number or of a tuple of them, whether in one lane or in all."""
    return idioms.items(w, value) if isinstance(value.type, Tuple) else [value]


def assembled(w: Builder, type_: Type, parts: Sequence[Node]) -> Node:
    """The inverse of `columns`, for a value that has this type in one lane."""
    if not isinstance(type_, Tuple):
        return parts[0]
    kind = _COLUMNS if isinstance(parts[0].type, Array) else type_.kind
    return w.emit(MAKE_TUPLE, *parts, attr=kind)


def blank(w: Builder, type_: Type, count: Node) -> Node:
    """Zeros in every lane."""
    return assembled(w, type_, [w.emit(ZEROS, count, type=wide_type(s)) for s in _scalars(type_)])


def wide_type(type_: Type) -> Type:
    if isinstance(type_, Scalar):
        return Array(type_.dtype, 1)
    if isinstance(type_, Array):
        return Tuple([Array(type_.dtype, 2), wide_type(INT)])
    if isinstance(type_, Tuple):
        return Tuple(map(wide_type, type_.items), _COLUMNS)
    member = float_in(type_)
    assert member
    return Tuple([type_, wide_type(member)])


def spread(w: Builder, value: Node, count: Node) -> Node:
    """The same value in every lane."""
    if not isinstance(value.type, Union):
        return assembled(w, value.type, [broadcast(w, [count], part) for part in columns(w, value)])
    member = float_in(value.type)
    assert member
    (number,) = w.branch(
        w.emit(HAS_TAG, value, attr=(member.key,)),
        lambda: [w.emit(RETAG, value, type=member)],
        lambda: [null(member)],
    )
    return w.emit(MAKE_TUPLE, value, spread(w, number, count))


def retagged(w: Builder, wide: Node, source: Type, target: Type) -> Node:
    """A value of the lanes at another type, at which it no longer varies if that has no float."""
    tagged, floats = idioms.items(w, wide) if isinstance(source, Union) else (null(source), wide)
    if not float_in(target):
        return w.emit(RETAG, tagged, type=target)
    if isinstance(target, Union):
        return w.emit(MAKE_TUPLE, w.emit(RETAG, tagged, type=target), floats)
    return floats


def taken(w: Builder, wide: Node, lanes: Node) -> Node:
    """The value in some of the lanes."""
    if isinstance(wide.type, Tuple) and wide.type.kind == _COLUMNS:
        return assembled(
            w, wide.type, [taken(w, column, lanes) for column in idioms.items(w, wide)]
        )
    if not isinstance(wide.type, Array):
        shared, own = idioms.items(w, wide)
        return w.emit(MAKE_TUPLE, shared, taken(w, own, lanes))
    return w.emit(
        INDEX,
        w.emit(GATHER, w.emit(EXPAND, wide, attr=1), lanes, constant(1), attr=Rows(0)),
        constant(0),
        attr=1,
    )


def element(w: Builder, wide: Node, column: Node) -> Node:
    """One element of each lane's row."""
    matrix, indices = idioms.items(w, wide)
    return taken(w, w.emit(INDEX, matrix, column, attr=1), indices)


def floats_of(w: Builder, wide: Node) -> tuple[Node, Node]:
    """The numbers in the lanes, and whether they are the value: a union may be another member."""
    if not (isinstance(wide.type, Tuple) and wide.type.kind is tuple):
        return wide, constant(True)
    tagged, floats = idioms.items(w, wide)
    member = float_in(tagged.type)
    assert member
    return floats, w.emit(HAS_TAG, tagged, attr=(member.key,))
