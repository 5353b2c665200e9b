"""Keeping the contents of an object in variables, if nothing else ever sees the object.

That holds for a record whose fields are only read and assigned, and for a short array whose
elements are. Each place becomes a value, and a result or variable of the constructs that assign it.
"""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import field
from typing import Any

import numpy as np

from letrec.dataclass import dataclass
from letrec.ir.builder import Builder, constant, null
from letrec.ir.control import EXIT, LOOP, REPEAT
from letrec.ir.manager import Manager
from letrec.ir.nodes import Apply, Constant, Graph, Node, Result
from letrec.ir.primitive import Role
from letrec.ir.traversal import walk_scopes
from letrec.ir.types import Array, Record, Type
from letrec.primitives import array, heap
from letrec.primitives.scalar import AND, EQUAL, SELECT
from letrec.transforms.rewriter import Simplifier
from letrec.transforms.scalar_rules import number

MOST_ELEMENTS = 9
"""The size of a short array: a 3 x 3 matrix. Longer code would gain little and compile slowly."""
MOST_CHOICES = 4
"""How many elements an index that is not constant may choose among, at a `select` each."""

_QUESTIONS = frozenset({array.EXTENT, array.CAN_RESHAPE, array.CONTIGUOUS, array.WRITABLE})

Place = tuple[Apply, int]
"""An allocation, and the number of one of its fields or elements."""


@dataclass
class _Object:
    """`accesses` has, for each read and write, the numbers of the places that it may mean."""

    allocation: Apply
    types: list[Type]
    accesses: dict[Apply, Any] = field(default_factory=dict)
    answers: dict[Apply, Any] = field(default_factory=dict)


def promote_objects(simplifier: Simplifier, function: Graph) -> None:
    manager = simplifier.manager
    if not manager.holds(function, heap.NEW_RECORD, array.ZEROS):
        return
    found = [
        _record(manager, node) if node.op is heap.NEW_RECORD else _short_array(manager, node)
        for node in function.walk()
        if node.op is heap.NEW_RECORD or node.op is array.ZEROS
    ]
    if objects := list(filter(None, found)):
        with simplifier.step("promote_objects", function):
            _Promotion(simplifier, objects).run(function)


def _record(manager: Manager, node: Apply) -> _Object | None:
    assert isinstance(node.type, Record)
    record, names = _Object(node, list(node.type.fields.values())), list(node.type.fields)
    for user, index in manager.users(node):
        if index or user.op not in (heap.GET_FIELD, heap.SET_FIELD):
            return None
        record.accesses[user] = np.array(names.index(user.attr))
    return record


def _short_array(manager: Manager, node: Apply) -> _Object | None:
    """Views and indices are worked out by applying them to an array of the places' numbers."""
    assert isinstance(node.type, Array)
    shape = list(map(number, node.args))
    if None in shape or not 0 < math.prod(shape) <= MOST_ELEMENTS or node.type.is_complex:
        return None
    found = _Object(node, [node.type.element] * math.prod(shape))
    views = [(node, np.arange(len(found.types)).reshape(shape))]
    for view, places in views:
        for user, index in manager.users(view):
            operands = [number(arg) for arg in user.args[1:]]
            try:
                if user.op is array.LOAD or user.op is array.STORE:
                    indices = [slice(None) if i is None else i for i in operands[: places.ndim]]
                    found.accesses[user] = chosen = places[(*indices, ...)]
                    if not 0 < chosen.size <= MOST_CHOICES:
                        return None
                elif index or None in operands or not user.op.meaning:
                    return None
                elif user.op in array.VIEWS:
                    views.append((user, user.op.meaning(user, places, *operands)))
                elif user.op in _QUESTIONS:
                    found.answers[user] = user.op.meaning(user, places, *operands)
                else:
                    return None
            except (IndexError, ValueError):  # behind a check that fails
                return None
    return found


class _Promotion:
    def __init__(self, simplifier: Simplifier, objects: list[_Object]) -> None:
        self.simplifier, self.manager = simplifier, simplifier.manager
        self.objects = {found.allocation: found for found in objects}
        self.accessed = {access: found for found in objects for access in found.accesses}
        self.values: dict[Place, Node] = {}
        self.assigned: defaultdict[Apply, dict[Place, Type]] = defaultdict(dict)
        """For each construct, the places of older objects that it may assign."""
        for access, found in self.accessed.items():
            graph = access.graph
            while access.op.has(Role.WRITTEN) and graph is not found.allocation.graph:
                assert graph and graph.owner
                for place in map(int, found.accesses[access].flat):
                    self.assigned[graph.owner][found.allocation, place] = found.types[place]
                graph = graph.owner.graph

    def run(self, function: Graph) -> None:
        for found in self.objects.values():
            for question, answer in found.answers.items():
                self.manager.redirect(question, constant(answer, question.type))
        walk_scopes(function, self._body)

    def _body(self, graph: Graph) -> Iterator[Graph]:
        """Rewrites one body, and yields each region at the point where it must be rewritten."""
        for node in graph.body:
            if found := self.objects.get(node):
                first = node.args if node.op is heap.NEW_RECORD else map(null, found.types)
                self.values.update(((node, place), value) for place, value in enumerate(first))
            elif node in self.accessed:
                self._access(node, self.accessed[node])
            elif node.op is EXIT or node.op is REPEAT:
                self._pass_on(node, self.assigned.get(node.attr, {}))
            elif node.regions:
                yield from self._construct(node, self.assigned.get(node, {}))

    def _pass_on(self, node: Apply, places: dict[Place, Type]) -> None:
        if places:
            self.manager.set_operands(node, [*node.args, *map(self.values.__getitem__, places)])

    def _construct(self, node: Apply, places: dict[Place, Type]) -> Iterator[Graph]:
        if node.op is LOOP:
            self._pass_on(node, places)
            for place, type_ in places.items():
                self.values[place] = self.manager.add_parameter(node.regions[0], type_)
        before = {place: self.values[place] for place in places}
        for region in node.regions:
            self.values.update(before)
            yield region
        if results := {place: Result(node, type_) for place, type_ in places.items()}:
            self.manager.set_results(node, [*node.results, *results.values()])
            self.values.update(results)

    def _access(self, node: Apply, found: _Object) -> None:
        builder, chosen = self.manager.builder(node), found.accesses[node]
        is_write = node.op.has(Role.WRITTEN)
        free = [i for i in node.args[1 : len(node.args) - is_write] if not isinstance(i, Constant)]
        value: Node | None = None
        for position, number_ in np.ndenumerate(chosen):
            place = found.allocation, int(number_)
            if is_write:
                self.values[place] = _choose(
                    builder, free, position, node.args[-1], self.values[place]
                )
            else:
                here = self.values[place]
                value = _choose(builder, free, position, here, value) if value else here
        if value:
            self.simplifier.replace(node, value)
        elif self.manager.use_count(node):
            self.manager.redirect(node, null(node.type))
        self.manager.remove(node)


def _choose(
    builder: Builder, indices: list[Node], position: tuple[int, ...], there: Node, other: Node
) -> Node:
    """`there` if the indices are at `position`, and otherwise `other`."""
    test: Node = constant(True)
    for index, wanted in zip(indices, position, strict=True):
        test = builder.emit(AND, test, builder.emit(EQUAL, index, constant(wanted)))
    return builder.emit(SELECT, test, there, other) if indices else there
