"""How lanes hold a value that varies.

A number or a row gains a first axis. A union, such as the `int | float` of a `sum`, varies only in
its float: it becomes a pair of itself, which has the tag that all lanes share, and their floats.
"""

from letrec.batching.writer import Writer
from letrec.ir.builder import constant, null
from letrec.ir.nodes import Node
from letrec.ir.types import Array, Scalar, Tuple, Type, Union
from letrec.primitives.aggregate import HAS_TAG, MAKE_TUPLE, RETAG
from letrec.primitives.array import EXPAND, INDEX


def float_in(type_: Type) -> Scalar | None:
    """The float that a value of this type can be, if there is just one."""
    found = [member for member in type_.members if isinstance(member, Scalar) and member.is_float]
    return found[0] if len(found) == 1 else None


def wide_type(type_: Type) -> Type:
    if isinstance(type_, Scalar | Array):
        return Array(type_.dtype, 1 + isinstance(type_, Array))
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
        tagged, floats = w.items(wide)
        return w.emit(MAKE_TUPLE, tagged, taken(w, floats, lanes))
    if wide.type.rank == 2:
        return w.gather(wide, lanes)
    return w.emit(INDEX, w.gather(w.emit(EXPAND, wide, attr=1), lanes), constant(0), attr=1)


def floats_of(w: Writer, wide: Node) -> tuple[Node, Node]:
    """The numbers in the lanes, and whether they are the value: a union may be another member."""
    if isinstance(wide.type, Array):
        return wide, constant(True)
    tagged, floats = w.items(wide)
    member = float_in(tagged.type)
    assert member
    return floats, w.emit(HAS_TAG, tagged, attr=(member.key,))
