"""How lanes hold a value that varies.

A number becomes a vector. Anything else becomes a pair: what all lanes share, and a vector. For a
row those are its matrix and its indices, so that no column is read before it is needed. A union,
such as the `int | float` of a `sum`, varies only in its float: its pair is itself, for the tag, and
the floats.
"""

from letrec.batching.writer import Writer
from letrec.ir.builder import constant, null
from letrec.ir.nodes import Node
from letrec.ir.types import INT, Array, Scalar, Tuple, Type, Union
from letrec.primitives.aggregate import HAS_TAG, MAKE_TUPLE, RETAG
from letrec.primitives.array import EXPAND, GATHER, INDEX, Rows


def float_in(type_: Type) -> Scalar | None:
    """The float that a value of this type can be, if there is just one."""
    found = [member for member in type_.members if isinstance(member, Scalar) and member.is_float]
    return found[0] if len(found) == 1 else None


def wide_type(type_: Type) -> Type:
    if isinstance(type_, Scalar):
        return Array(type_.dtype, 1)
    if isinstance(type_, Array):
        return Tuple([Array(type_.dtype, 2), wide_type(INT)])
    member = float_in(type_)
    assert member
    return Tuple([type_, wide_type(member)])


def spread(w: Writer, value: Node, count: Node) -> Node:
    """The same value in every lane."""
    if not isinstance(value.type, Union):
        return w.copy([count], value)
    member = float_in(value.type)
    assert member
    (number,) = w.branch(
        w.emit(HAS_TAG, value, attr=(member.key,)),
        lambda: [w.emit(RETAG, value, type=member)],
        lambda: [null(member)],
    )
    return w.emit(MAKE_TUPLE, value, spread(w, number, count))


def retagged(w: Writer, wide: Node, source: Type, target: Type) -> Node:
    """A value of the lanes at another type, at which it no longer varies if that has no float."""
    tagged, floats = w.items(wide) if isinstance(source, Union) else (null(source), wide)
    if not float_in(target):
        return w.emit(RETAG, tagged, type=target)
    if isinstance(target, Union):
        return w.emit(MAKE_TUPLE, w.emit(RETAG, tagged, type=target), floats)
    return floats


def taken(w: Writer, wide: Node, lanes: Node) -> Node:
    """The value in some of the lanes."""
    if not isinstance(wide.type, Array):
        shared, own = w.items(wide)
        return w.emit(MAKE_TUPLE, shared, taken(w, own, lanes))
    return w.emit(
        INDEX,
        w.emit(GATHER, w.emit(EXPAND, wide, attr=1), lanes, constant(1), attr=Rows(0)),
        constant(0),
        attr=1,
    )


def element(w: Writer, wide: Node, column: Node) -> Node:
    """One element of each lane's row."""
    matrix, indices = w.items(wide)
    return taken(w, w.emit(INDEX, matrix, column, attr=1), indices)


def floats_of(w: Writer, wide: Node) -> tuple[Node, Node]:
    """The numbers in the lanes, and whether they are the value: a union may be another member."""
    if isinstance(wide.type, Array):
        return wide, constant(True)
    tagged, floats = w.items(wide)
    member = float_in(tagged.type)
    assert member
    return floats, w.emit(HAS_TAG, tagged, attr=(member.key,))
