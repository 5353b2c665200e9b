"""Passing short arrays as tuples of their elements, through jumps, calls, tuples and unions.

A copy can stand for an array if nobody writes the array once it has been passed on, and nobody can
ask who it is: it goes neither into an object nor back to Python. Where a tuple's elements are
read, it is first made an array again, which promotion then removes.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator

import numpy as np

from letrec.analysis.buffers import Buffers, written_arrays
from letrec.analysis.extents import Extents
from letrec.analysis.moves import (
    Holder,
    Location,
    Path,
    Slot,
    all_leaves,
    moves,
    slots_within,
    type_of,
    whole,
)
from letrec.ir.builder import Builder, constant
from letrec.ir.components import reachable
from letrec.ir.control import IF
from letrec.ir.nodes import Apply, Constant, Graph, Node
from letrec.ir.traversal import definitions, functions, named_graph, producer
from letrec.ir.types import Array, Tuple, Type, Union, union
from letrec.primitives import array
from letrec.primitives.aggregate import HAS_TAG, MAKE_TUPLE, TUPLE_GET
from letrec.primitives.derivative import GRADIENT
from letrec.primitives.heap import LENGTH, SAME_OBJECT
from letrec.primitives.kernel import KERNEL, UPDATE
from letrec.transforms.promotion import MOST_CHOICES, MOST_ELEMENTS
from letrec.transforms.short_vectors.expansion import array_of

_OUTSIDE: Location = Graph("outside"), ()
"""Stands for the memory of the caller, and whatever else the program did not allocate."""
_BLIND = frozenset({IF, HAS_TAG, LENGTH, SAME_OBJECT, array.EXTENT})
_ON_MEMORY = frozenset(
    {KERNEL, UPDATE, array.MATMUL, array.MATMUL_ADD, array.STORE, array.ZEROS, array.LOAD}
    | {array.CONTIGUOUS, array.WRITABLE, array.CAN_RESHAPE, array.OVERLAPS}
)


def pass_by_value(entry: Graph, extents: Extents) -> None:
    graphs = functions(entry)
    if shapes := _Flow(entry, graphs, extents).by_value():
        _Rewriting(shapes).run(graphs)


def _arrays(holders: Iterable[Holder]) -> Iterator[Location]:
    for holder in holders:
        for path, leaf in all_leaves(type_of(holder)).items():
            if isinstance(leaf, Array):
                yield holder, path


def _is_bare(holder: Holder) -> bool:
    """Whether it is an operand that is itself an array, and so can be packed where it is used."""
    return isinstance(holder, Node) and isinstance(holder.type, Array)


class _Flow:
    """Where each array, or a view of it, can go."""

    def __init__(self, entry: Graph, graphs: list[Graph], extents: Extents) -> None:
        self.extents, self.buffers = extents, Buffers(graphs)
        self.onward: defaultdict[Location, list[Location]] = defaultdict(list)
        self.back: defaultdict[Location, list[Location]] = defaultdict(list)
        self.moved: list[tuple[Location, Location]] = []
        self.written: list[Location] = []
        self.in_memory: list[Location] = []
        self.overlap_tests: list[Apply] = []
        self._come_in(entry.parameters)
        self.in_memory += _arrays([entry])
        for function in graphs:
            for node in function.walk():
                self._add(node, function)

    def _link(self, source: Location, receiver: Location) -> None:
        self.onward[source].append(receiver)
        self.back[receiver].append(source)

    def _come_in(self, holders: Iterable[Holder]) -> None:
        holders = list(holders)
        for location in _arrays([*holders, *slots_within(map(type_of, holders))]):
            self._link(_OUTSIDE, location)
            self.in_memory.append(location)

    def _add(self, node: Apply, function: Graph) -> None:
        op, args = node.op, node.args
        if (passed := moves(node, function)) is not None:
            for move in passed:
                for taken, put, leaf in move.paths():
                    if isinstance(leaf, Array):
                        self._link((move.source, taken), (move.receiver, put))
                        self.moved.append(((move.source, taken), (move.receiver, put)))
        elif op in array.VIEWS:
            self._link(whole(args[0]), whole(node))
            if None in map(self.extents.number, args[1:]):
                self.in_memory.append(whole(args[0]))
        elif op in _ON_MEMORY:
            self._add_access(node)
        elif op is GRADIENT:
            self._add_gradient(node)
        elif op not in _BLIND and (arrays := self._all_arrays(node)):
            # Nothing is known of what it does: it may keep, write or give back any of them.
            for location in arrays:
                self._link(_OUTSIDE, location)
            self.written += arrays
            self.in_memory += arrays

    def _all_arrays(self, node: Apply) -> list[Location]:
        holders: list[Holder] = [node, *node.results, *node.args]
        for function in filter(None, map(named_graph, node.args)):
            holders += [function, *function.parameters]
        return list(_arrays([*holders, *slots_within(map(type_of, holders))]))

    def _add_access(self, node: Apply) -> None:
        op, args = node.op, node.args
        self.written += [
            whole(target)
            for target in written_arrays(node)
            if not self.buffers.is_initialized(target)
        ]
        if op is array.OVERLAPS:
            self.overlap_tests.append(node)
        elif op is array.LOAD or op is array.CAN_RESHAPE:
            axes = zip(self.extents.shape(args[0]), args[1:], strict=False)
            choices = [n for n, index in axes if self.extents.number(index) is None]
            if None in choices or math.prod(choices) > MOST_CHOICES:  # type: ignore[arg-type]
                self.in_memory.append(whole(args[0]))
        else:
            self.in_memory += _arrays(args)

    def _add_gradient(self, node: Apply) -> None:
        """It is a call that keeps its signature. The gradients are arrays from outside."""
        function = named_graph(node.args[0])
        assert function
        for arg, parameter in zip(node.args[1:], function.parameters, strict=True):
            for _, path in _arrays([arg]):
                self._link((arg, path), (parameter, path))
        for _, path in _arrays([function]):
            self._link((function, path), (node, (node.type.key, 0, *path)))
        for index in node.attr:  # it may share with its argument what holds no floats
            for _, path in _arrays([node.args[1 + index]]):
                self._link((node.args[1 + index], path), _OUTSIDE)
        self.in_memory += _arrays([function, *function.parameters, *node.args[1:]])
        self._come_in([node])

    def by_value(self) -> dict[Location, tuple[int, ...]]:
        """The locations that will hold tuples, with the shapes of their arrays."""
        written = set(reachable(self.written, self.back.__getitem__))
        unstable = set(reachable(written, self.onward.__getitem__))
        allocations = [whole(value) for value, base in self.buffers.base.items() if value is base]
        new = set(reachable(allocations, self.onward.__getitem__))
        for test in self.overlap_tests:
            for one, other in (test.args, test.args[::-1]):
                # An array that is not written overlaps none that is, and nor does its copy.
                if not (whole(other) in written or self.buffers.is_written_after(other, test)):
                    self.in_memory.append(whole(one))

        shapes: dict[Location, tuple[int, ...]] = {}
        bound: defaultdict[Location, list[Location]] = defaultdict(list)
        for source, receiver in self.moved:
            for location in (source, receiver):
                if _makes_its_array(location[0]):
                    continue
                shape = self._short_shape(location)
                if shape is not None and location in new and location not in unstable:
                    shapes[location] = shape
                else:
                    self.in_memory.append(location)
            if self.extents.at(source) != self.extents.at(receiver):
                self.in_memory.append(source)
            if not _is_bare(source[0]):
                bound[source].append(receiver)
        in_memory = set(reachable(self.in_memory, lambda at: [*self.back[at], *bound[at]]))
        return {location: shape for location, shape in shapes.items() if location not in in_memory}

    def _short_shape(self, location: Location) -> tuple[int, ...] | None:
        holder, path = location
        leaf, shape = all_leaves(type_of(holder))[path], self.extents.at(location)
        assert isinstance(leaf, Array)
        if isinstance(holder, Slot | Constant) or leaf.is_complex or not shape:
            return None
        known = tuple(max(extent or 0, 0) for extent in shape)
        return known if 0 < math.prod(known) <= MOST_ELEMENTS else None


def _makes_its_array(holder: Holder) -> bool:
    source = producer(holder) if isinstance(holder, Node) else None
    return source is not None and (source.op in array.VIEWS or source.op in _ON_MEMORY)


class _Rewriting:
    def __init__(self, shapes: dict[Location, tuple[int, ...]]) -> None:
        self.shapes = shapes
        self.holders = dict.fromkeys(holder for holder, _ in shapes)
        self.unpacked: dict[Node, Node] = {}

    def run(self, graphs: list[Graph]) -> None:
        types = {holder: self._type(holder, type_of(holder), ()) for holder in self.holders}
        for function in graphs:
            nodes = list(function.walk())
            for value in list(definitions(function)):
                if value in self.holders and _is_bare(value):
                    self._unpack(value)
            for node in nodes:
                self._operands(node, function, types)
        for holder, type_ in types.items():
            if isinstance(holder, Graph):
                holder.result_type = type_
            elif isinstance(holder, Node):
                holder.type = type_

    def _type(self, holder: Holder, type_: Type, path: Path) -> Type:
        if isinstance(type_, Union):
            return union(self._type(holder, member, path) for member in type_.members)
        path = (*path, type_.key)
        if isinstance(type_, Tuple):
            items = enumerate(type_.items)
            return Tuple((self._type(holder, item, (*path, i)) for i, item in items), type_.kind)
        shape = self.shapes.get((holder, path))
        return type_ if shape is None else _packed(type_, shape)

    def _unpack(self, value: Node) -> None:
        assert value.graph and isinstance(value.type, Array)
        source, shape = producer(value), self.shapes[whole(value)]
        before = source.next if source else value.graph.body.first
        builder = Builder(value.graph, before, before and before.position)
        elements = [
            builder.emit(TUPLE_GET, value, attr=index, type=value.type.element)
            for index in range(math.prod(shape))
        ]
        self.unpacked[value] = array_of(builder, value.type, shape, elements)

    def _operands(self, node: Apply, function: Graph, types: dict[Holder, Type]) -> None:
        passed = moves(node, function)
        if node.op is HAS_TAG and node.args[0] in self.holders:
            (value,) = node.args
            keys = {m.key: self._type(value, m, ()).key for m in value.type.members}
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
    assert user.graph
    builder = Builder(user.graph, user, user.position)
    elements = [builder.emit(array.LOAD, value, *map(constant, at)) for at in np.ndindex(shape)]
    return builder.emit(MAKE_TUPLE, *elements, attr=value.type)
