"""Merges variables that always hold the same value, by optimistic value numbering.

The variables of a loop, the results of a branch, and the parameters and results of a function are
first taken to be equal, and are told apart as the values that they receive are. So two that only
stay equal because each was before are found too. Derivatives that are nested along one direction
are full of those: of the 2 ** n variables that stand for one, only n + 1 differ.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import NamedTuple

from letrec.analysis import CallGraph, TypeProperties
from letrec.analysis.effects import Effects
from letrec.analysis.moves import receivers
from letrec.ir.control import BLOCK, CALL, EXIT, IF, LOOP, REPEAT, RETURN, callee
from letrec.ir.manager import Manager
from letrec.ir.nodes import Apply, Constant, Graph, Node
from letrec.ir.types import Tuple, Type
from letrec.primitives.aggregate import MAKE_TUPLE, TUPLE_GET
from letrec.primitives.array import SAME_VIEW
from letrec.primitives.host import CALL_HOST
from letrec.primitives.kernel import KERNEL, PRODUCE
from letrec.transforms.rewriter import identity
from letrec.transforms.value_numbering import is_pure

_Path = tuple[int, ...]
"""The way to an item through nested tuples."""


class _Leaf(NamedTuple):
    value: Node
    path: _Path


def merge_congruent(root: Graph) -> None:
    manager = Manager(root)
    numbering = _Numbering(manager)
    while numbering.refine():
        pass
    with manager.transaction(validate=False):
        for value, (source, path) in list(numbering.repeats()):
            for index in path:
                assert isinstance(value, Apply)
                source = manager.builder(value).emit(TUPLE_GET, source, attr=index)
            manager.redirect(value, source)


def _arrays_are_values(manager: Manager) -> bool:
    """Whether nothing can tell two arrays with equal elements apart."""
    (root,) = manager.roots
    used = manager.primitives_total(root)
    is_shown = TypeProperties().holds_array(root.result_type) or CALL_HOST in used
    return not (is_shown or SAME_VIEW in used or Effects(manager).written)


def _paths(type_: Type) -> Iterator[tuple[_Path, Type]]:
    if not isinstance(type_, Tuple):
        yield (), type_
    for index, item in enumerate(type_.items) if isinstance(type_, Tuple) else ():
        yield from (((index, *path), leaf) for path, leaf in _paths(item))


def _leaves(values: Iterable[Node]) -> list[_Leaf]:
    return [_Leaf(value, path) for value in values for path, _ in _paths(value.type)]


class _Numbering:
    """A *join* is a list of values that are assigned together, and is named by what holds them."""

    def __init__(self, manager: Manager) -> None:
        calls = CallGraph(manager)
        self.functions = list(manager.graphs)
        self.private = set(filter(calls.only_called, self.functions))
        self.kernels = KERNEL if _arrays_are_values(manager) else None
        self.classes: dict[Hashable, list[int]] = {}
        """For each leaf of a join, the index of the first that is taken to equal it."""
        self.numbers: dict[_Leaf, Hashable] = {}

    def refine(self) -> bool:
        """Numbers all values under the present classes, and says whether that has split any."""
        self.numbers.clear()
        self.terms: dict[Hashable, int] = {}
        self.received: defaultdict[Hashable, list[list[Hashable]]] = defaultdict(list)
        self.joins: list[list[_Leaf]] = []
        for function in self.functions:
            if function in self.private:
                self._join(function, function.parameters)
            for node in function.walk():
                self._visit(node, function)
        has_split = False
        for join, classes in self.classes.items():
            finer = _firsts(zip(classes, *self.received[join], strict=True))
            has_split |= finer != classes
            self.classes[join] = finer
        return has_split

    def repeats(self) -> Iterator[tuple[Node, _Leaf]]:
        """Each value that equals an earlier leaf of its join, with that leaf."""
        firsts: dict[_Leaf, _Leaf] = {}
        for leaves in self.joins:
            indices = _firsts(map(self._number, leaves))
            firsts |= {a: leaves[i] for a, i in zip(leaves, indices, strict=True) if a != leaves[i]}
        for (value, path), first in firsts.items():
            # An item is only fetched in place of another.
            if not path and not first.path:
                yield value, first
        for function in self.functions:
            for node in (node for node in function.walk() if node.op is TUPLE_GET):
                if (leaf := _origin(node)) in firsts:
                    yield node, firsts[leaf]

    def _number(self, leaf: _Leaf) -> Hashable:
        if isinstance(leaf.value, Constant):
            return identity(leaf.value), leaf.path
        return self.numbers.get(leaf, leaf)

    def _all(self, values: Iterable[Node]) -> list[Hashable]:
        return list(map(self._number, _leaves(values)))

    def _term(self, value: Node, *key: Hashable) -> None:
        self.numbers[_Leaf(value, ())] = self.terms.setdefault((value.type, *key), len(self.terms))

    def _join(self, join: Hashable, values: Sequence[Node]) -> None:
        self.joins.append(leaves := _leaves(values))
        if join not in self.classes:
            self.classes[join] = _firsts(t for value in values for _, t in _paths(value.type))
        self.numbers.update(zip(leaves, map(leaves.__getitem__, self.classes[join]), strict=True))

    def _send(self, join: Hashable, values: Sequence[Node], types: Iterable[Type]) -> None:
        for_each = [
            # A value that never comes, or one of a narrower type, has other leaves.
            self._all([value]) if _fits(value.type, type_) else [object() for _ in _paths(type_)]
            for value, type_ in zip(values, types, strict=True)
        ]
        self.received[join].append([number for numbers in for_each for number in numbers])

    def _visit(self, node: Apply, function: Graph) -> None:
        op, args = node.op, node.args
        if op in (IF, BLOCK, LOOP):
            self._join(node, node.results)
        if op in (BLOCK, LOOP):
            self._join(node.regions[0], node.regions[0].parameters)
        if op in (BLOCK, LOOP, REPEAT, EXIT):
            label = node.attr if op.terminates else node
            join = label if op is EXIT else label.regions[0]
            self._send(join, args, (value.type for value in receivers(node)))
        elif op is RETURN:
            self._send((function, RETURN), args, [function.result_type])
        elif op is CALL and (target := callee(node)):
            self._send(target, args[1:], (value.type for value in target.parameters))
            if _fits(node.type, target.result_type):
                self._join((target, RETURN), [node])
        elif op is MAKE_TUPLE:
            self.numbers.update(zip(_leaves([node]), self._all(args), strict=True))
        elif op is TUPLE_GET:
            if isinstance(args[0].type, Tuple):
                for leaf in _leaves([node]):
                    self.numbers[leaf] = self._number(_Leaf(args[0], (node.attr, *leaf.path)))
        elif op is self.kernels:
            shape, inputs, _ = node.attr.split(args)
            for element, source in zip(node.regions[0].parameters, inputs, strict=True):
                self._term(element, KERNEL, *self._all([source, *shape]))
        elif node.graph and op is PRODUCE and (kernel := node.graph.owner):
            if kernel.op is self.kernels:
                self._produce(kernel, args)
        elif is_pure(node) and not isinstance(node.type, Tuple):
            self._term(node, op, node.attr, *self._all(args))

    def _produce(self, kernel: Apply, values: Sequence[Node]) -> None:
        shape = self._all(kernel.attr.split(kernel.args)[0])
        for result, sink, value in zip(kernel.results, kernel.attr.sinks, values, strict=True):
            self._term(result, sink, *self._all([value]), *shape)
        self.joins.append(_leaves(kernel.results))


def _fits(given: Type, wanted: Type) -> bool:
    return [(p, t.key) for p, t in _paths(given)] == [(p, t.key) for p, t in _paths(wanted)]


def _firsts(keys: Iterable[Hashable]) -> list[int]:
    found: dict[Hashable, int] = {}
    return [found.setdefault(key, index) for index, key in enumerate(keys)]


def _origin(item: Node) -> _Leaf:
    path: _Path = ()
    while isinstance(item, Apply) and item.op is TUPLE_GET:
        path, item = (item.attr, *path), item.args[0]
    return _Leaf(item, path)
