"""The leaves that matter to a derivative, and code that reads or changes one by its path."""

from collections.abc import Callable, Collection, Hashable, Mapping, Sequence

from letrec.analysis.moves import Path, all_leaves
from letrec.ir.builder import Builder, null
from letrec.ir.nodes import NULL, Constant, Node
from letrec.ir.types import Array, Handle, Heap, Scalar, Tuple, Type, Union, kept_on_type
from letrec.primitives.aggregate import HAS_TAG, MAKE_TUPLE, RETAG, TUPLE_GET
from letrec.primitives.derivative import TAPE


@kept_on_type
def leaves(type_: Type) -> Mapping[Path, Type]:
    """The float scalars, arrays, objects and tapes that a value of this type may hold."""
    return {
        path: leaf
        for path, leaf in all_leaves(type_).items()
        if is_float(leaf) or isinstance(leaf, Array | Handle | Heap) or leaf is TAPE
    }


def is_float(type_: Type) -> bool:
    """Whether the type is a float scalar."""
    return isinstance(type_, Scalar) and type_.is_float


def is_null(node: Node) -> bool:
    return isinstance(node, Constant) and node.value is NULL


def _item(builder: Builder, value: Node, index: int) -> Node:
    assert isinstance(value.type, Tuple)
    if is_null(value):
        return null(value.type.items[index])
    return builder.emit(TUPLE_GET, value, attr=index)


def _narrow(builder: Builder, value: Node, key: Hashable) -> Node:
    member = value.type.member(key)
    assert member
    return null(member) if is_null(value) else builder.emit(RETAG, value, type=member)


def _has_tag(builder: Builder, value: Node, key: Hashable) -> Node:
    return builder.emit(HAS_TAG, value, attr=frozenset({key}))


def read_leaf(builder: Builder, value: Node, path: Path) -> Node:
    """The float at `path`, or zero where a union holds another member."""
    if isinstance(value.type, Union):
        (leaf,) = builder.branch(
            _has_tag(builder, value, path[0]),
            lambda: [read_leaf(builder, _narrow(builder, value, path[0]), path)],
            lambda: [null(leaves(value.type)[path])],
        )
        return leaf
    if isinstance(value.type, Tuple):
        assert isinstance(path[1], int)
        return read_leaf(builder, _item(builder, value, path[1]), path[2:])
    return value


def map_leaves(
    builder: Builder,
    value: Node,
    paths: Collection[Path],
    change: Callable[[Path, Node], Node],
    rest: Node | None = None,
) -> Node:
    """`value` with `change` applied to the leaves at `paths`.

    Everything else is taken from `rest`, which has the same tags or is `NULL`, if that is given.
    """

    def visit(value: Node, rest: Node, paths: Sequence[Path], depth: int) -> Node:
        if not paths:
            return rest
        if isinstance(value.type, Union):
            return choose(value, rest, paths, depth)
        if not isinstance(value.type, Tuple):
            return change(paths[0], value)
        items = []
        for index in range(len(value.type.items)):
            below = [path for path in paths if path[depth + 1] == index]
            other = _item(builder, rest, index)
            item = _item(builder, value, index) if below and rest is not value else other
            items.append(visit(item, other, below, depth + 2))
        return builder.emit(MAKE_TUPLE, *items, attr=value.type.kind)

    def choose(value: Node, rest: Node, paths: Sequence[Path], depth: int) -> Node:
        key = paths[0][depth]

        def changed() -> list[Node]:
            other = _narrow(builder, rest, key)
            member = other if rest is value else _narrow(builder, value, key)
            member = visit(member, other, [path for path in paths if path[depth] == key], depth)
            return [builder.emit(RETAG, member, type=value.type)]

        others = [path for path in paths if path[depth] != key]
        test = _has_tag(builder, value, key)
        return builder.branch(test, changed, lambda: [visit(value, rest, others, depth)])[0]

    return visit(value, rest or value, list(paths), 0)
