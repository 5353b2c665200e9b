"""Passing short arrays as tuples of their elements, through jumps, calls, tuples and unions.

A copy can stand for an array if nobody writes the array once it has been passed on, and nobody can
ask who it is: it goes neither into an object nor back to Python. Where a tuple's elements are
read, it is first made an array again, which promotion then removes.
"""

import math
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from letrec.analysis.aliases import Aliases, arrays_in
from letrec.analysis.extents import Extents
from letrec.analysis.moves import (
    Holder,
    Location,
    Path,
    Slot,
    leaf_at,
    moves,
    replace_leaves,
    set_type,
    type_of,
    whole,
)
from letrec.ir.builder import Builder, constant
from letrec.ir.components import reachable
from letrec.ir.nodes import Apply, Constant, Graph, Node
from letrec.ir.primitive import Role
from letrec.ir.traversal import definitions, nodes_in, producer
from letrec.ir.types import Array, Tuple, Type
from letrec.primitives import array
from letrec.primitives.aggregate import HAS_TAG, MAKE_TUPLE, TUPLE_GET
from letrec.transforms.scalar_replacement import MOST_CHOICES, MOST_ELEMENTS
from letrec.transforms.short_vectors.expansion import array_of


def pass_by_value(entry: Graph, extents: Extents) -> None:
    aliases = Aliases(entry)
    if shapes := _choose(aliases, extents):
        _Rewriting(shapes).run(aliases.functions)


def _is_bare(holder: Holder) -> bool:
    """Whether it is an operand that is itself an array, and so can be packed where it is used."""
    return isinstance(holder, Node) and isinstance(holder.type, Array)


def _choose(aliases: Aliases, extents: Extents) -> dict[Location, tuple[int, ...]]:
    """The locations that will hold tuples, with the shapes of their arrays."""
    nodes = nodes_in(aliases.functions)
    in_memory = [*aliases.exposed, *(at for n in nodes for at in _demands(n, aliases, extents))]
    new = aliases.destinations(whole(a) for a, base in aliases.buffers.base.items() if a is base)
    shapes: dict[Location, tuple[int, ...]] = {}
    bound: defaultdict[Location, list[Location]] = defaultdict(list)
    for source, receiver in aliases.moved:
        for location in (source, receiver):
            if _makes_its_array(location[0]):
                continue
            shape = _short_shape(location, extents)
            if shape is not None and location in new and location not in aliases.unstable:
                shapes[location] = shape
            else:
                in_memory.append(location)
        if extents.at(source) != extents.at(receiver):
            in_memory.append(source)
        if not _is_bare(source[0]):
            bound[source].append(receiver)
    excluded = set(reachable(in_memory, lambda at: [*aliases.back[at], *bound[at]]))
    return {location: shape for location, shape in shapes.items() if location not in excluded}


def _demands(node: Apply, aliases: Aliases, extents: Extents) -> Iterator[Location]:
    """The operands that a node needs as real arrays."""
    op, args = node.op, node.args
    if op is array.OVERLAPS:
        # An array that is not written overlaps none that is, and nor does its copy.
        for one, other in (args, args[::-1]):
            if not (
                whole(other) in aliases.written or aliases.buffers.is_written_after(other, node)
            ):
                yield whole(one)
    elif op is array.LOAD:
        axes = zip(extents.shape(args[0]), args[1:], strict=True)
        choices = [extent or 0 for extent, index in axes if extents.number(index) is None]
        if not 0 < math.prod(choices) <= MOST_CHOICES:
            yield whole(args[0])
    elif op in array.VIEWS or op is array.CAN_RESHAPE:
        if None in map(extents.number, args[1:]):
            yield whole(args[0])
    elif array.works_on_elements(node) or op.has(Role.LAYOUT):
        yield from arrays_in(args)


def _short_shape(location: Location, extents: Extents) -> tuple[int, ...] | None:
    leaf, shape = leaf_at(location), extents.at(location)
    assert isinstance(leaf, Array)
    if isinstance(location[0], Slot | Constant) or leaf.is_complex or not shape:
        return None
    known = tuple(max(extent or 0, 0) for extent in shape)
    return known if 0 < math.prod(known) <= MOST_ELEMENTS else None


def _makes_its_array(holder: Holder) -> bool:
    source = producer(holder) if isinstance(holder, Node) else None
    return source is not None and source.op.extent is not None


class _Rewriting:
    def __init__(self, shapes: dict[Location, tuple[int, ...]]) -> None:
        self.shapes = shapes
        self.holders = dict.fromkeys(holder for holder, _ in shapes)
        self.unpacked: dict[Node, Node] = {}

    def run(self, graphs: list[Graph]) -> None:
        types = {holder: self._type(holder, type_of(holder)) for holder in self.holders}
        for function in graphs:
            nodes = list(function.walk())
            for value in list(definitions(function)):
                if value in self.holders and _is_bare(value):
                    self._unpack(value)
            for node in nodes:
                self._operands(node, function)
        for holder, type_ in types.items():
            set_type(holder, type_)

    def _type(self, holder: Holder, type_: Type) -> Type:
        def change(path: Path, leaf: Type) -> Type:
            shape = self.shapes.get((holder, path))
            return leaf if shape is None else _packed(leaf, shape)

        return replace_leaves(type_, change)

    def _unpack(self, value: Node) -> None:
        assert value.graph and isinstance(value.type, Array)
        source, shape = producer(value), self.shapes[whole(value)]
        before = source.next if source else value.graph.body.first
        builder = Builder(value.graph, before, before.position if before else None)
        elements = [
            builder.emit(TUPLE_GET, value, attr=index, type=value.type.element)
            for index in range(math.prod(shape))
        ]
        self.unpacked[value] = array_of(builder, value.type, shape, elements)

    def _operands(self, node: Apply, function: Graph) -> None:
        passed = moves(node, function)
        if node.op is HAS_TAG and node.args[0] in self.holders:
            (value,) = node.args
            keys = {m.key: self._type(value, m).key for m in value.type.members}
            node.attr = type(node.attr)(keys.get(key, key) for key in node.attr)
        elif passed is None:
            node.args = [self.unpacked.get(arg, arg) for arg in node.args]
        else:
            # What a node passes on are its last operands.
            given = [move for move in passed if isinstance(move.source, Node)]
            for index, move in enumerate(given, len(node.args) - len(given)):
                value = node.args[index]
                if _is_bare(value) and value not in self.holders:
                    shape = self.shapes.get((move.receiver, (*move.put, value.type.key)))
                    node.args[index] = value if shape is None else _pack(node, value, shape)


def _packed(type_: Type, shape: tuple[int, ...]) -> Type:
    assert isinstance(type_, Array)
    return Tuple([type_.element] * math.prod(shape), type_)


def _pack(user: Apply, value: Node, shape: tuple[int, ...]) -> Node:
    builder = Builder.ahead_of(user)
    elements = [builder.emit(array.LOAD, value, *map(constant, at)) for at in np.ndindex(shape)]
    return builder.emit(MAKE_TUPLE, *elements, attr=value.type)
