"""Masks stay masks: what is computed from `a[mask]` is computed on all of `a`, and chosen after.

Selections that share a count have one mask, and so line up. Kernels on them are redone over the
extents of the mask, if all that comes of them is reductions and stores through that mask. Scalar
operations raise nothing, so the other elements do no harm. What remains becomes loops.

A store without a branch writes the other elements back, which would undo what another thread, or
another index of the same place, has put there. So it is only for an array that nobody else knows.
"""

from collections.abc import Callable, Hashable, Sequence
from functools import partial

from letrec.analysis.buffers import Buffers, has_distinct_elements
from letrec.analysis.effects import Effects
from letrec.ir.builder import Builder, constant
from letrec.ir.manager import Manager
from letrec.ir.nodes import Apply, Graph, Node
from letrec.ir.primitive import Role
from letrec.ir.traversal import producer, visible
from letrec.ir.types import INT, Array
from letrec.primitives import idioms
from letrec.primitives import scalar as s
from letrec.primitives.array import EXTENT, INDEX, LOAD, SLICE, STORE, ZEROS
from letrec.primitives.kernel import (
    KERNEL,
    Fresh,
    Reduce,
    element_type,
    emit_kernel,
    inline_body,
    neutral,
)
from letrec.primitives.masks import COMPRESS, COUNT, DEPOSIT
from letrec.primitives.scalar import kind_of
from letrec.transforms.fusion.definitions import (
    arrays_read,
    copy,
    copy_into,
    defined_by,
    epochs,
    extents_of,
    has_one,
    inputs_of,
    is_kernel,
    uses,
)
from letrec.transforms.rewriter import Simplifier, identity


def resolve_masks(simplifier: Simplifier) -> None:
    """Replaces every primitive of `primitives/masks.py`."""
    manager = simplifier.manager
    effects = Effects(manager)
    for function in manager.graphs:
        with simplifier.step("share_counts", function):
            _share_counts(manager, function, effects)
        private = _private_deposits(function)
        with simplifier.step("predicate", function):
            for count in [node for node in function.walk() if node.op is COUNT]:
                _Predication(manager, count, private).run(function)
        with simplifier.step("expand_masks", function):
            for node in [node for node in function.walk() if node.op in (COUNT, COMPRESS, DEPOSIT)]:
                b = manager.builder(node)
                if node.op is DEPOSIT:
                    _deposit(b, node, node in private)
                else:
                    expand: Callable[..., Node] = _count if node.op is COUNT else _compress
                    simplifier.replace(node, expand(b, *node.args))
                manager.remove(node)


def _private_deposits(function: Graph) -> set[Apply]:
    """Those into an array that the function has allocated, and has not yet let go."""
    targets = {node: node.args[-1] for node in function.walk() if node.op is DEPOSIT}
    buffers = Buffers([function] if targets else [])
    return {n for n, x in targets.items() if has_distinct_elements(x) and buffers.is_initialized(x)}


def _share_counts(manager: Manager, function: Graph, effects: Effects) -> None:
    """Masks that hold the same get one count, even if the formula was written twice."""
    epoch = epochs(function, effects)

    def contents(value: Node, reader: Apply) -> Hashable:
        source = producer(value)
        if not isinstance(value.type, Array):
            return identity(value)
        is_result = source and source.op is KERNEL and source.attr.sinks == (Fresh(),)
        if not (
            source and is_result and all(u.role(i) is Role.READ for u, i in uses(manager, value))
        ):
            return value, epoch[reader]
        (body,) = source.regions
        places = {node: place for place, node in enumerate([*body.parameters, *body.body])}
        steps = [
            (step.op, step.attr, step.type, *(places.get(arg, identity(arg)) for arg in step.args))
            for step in body.body
        ]
        return *steps, *(contents(arg, source) for arg in source.args)

    known: dict[Hashable, Apply] = {}
    for count in [node for node in epoch if node.op is COUNT]:
        key = contents(count.args[0], count)
        if key in known and visible(known[key], count):
            manager.redirect(count, known[key])
        else:
            known[key] = count


def _halves(operands: Sequence[Node]) -> tuple[Sequence[Node], Sequence[Node]]:
    return operands[: len(operands) // 2], operands[len(operands) // 2 :]


def _needs_its_selection(step: Apply) -> bool:
    """An integer has no negative powers, and SciPy's routines cost as much in an idle lane."""
    return step.op is s.SPECIAL or (step.op is s.POWER and kind_of(step) != "f")


def _takes(user: Apply, index: int, selections: Sequence[Node]) -> bool:
    return user.args[index] in selections and user.role(index) is Role.READ


class _Predication:
    """Moves the work on the selections of one count to the extents of its mask."""

    def __init__(self, manager: Manager, count: Apply, private: set[Apply]) -> None:
        self.manager, self.count, self.private = manager, count, private
        self.spread: dict[Node, Node] = {}
        """For each selection, an array that holds its elements where the mask is set."""

    def _taken_and_made(self, node: Apply) -> tuple[Sequence[Node], Sequence[Node]] | None:
        """The selections that a node reads and those that it makes, if it can be predicated."""
        if node.op is COMPRESS:
            return [], [node]
        if node.op is DEPOSIT:
            return [x for x in _halves(node.args[2:])[0] if isinstance(x.type, Array)], []
        if not (is_kernel(node) and extents_of(node) == [self.count]):
            return None
        if any(map(_needs_its_selection, node.regions[0].body)):
            return None
        made = defined_by(node)
        if not (made or all(isinstance(sink, Reduce) for sink in node.attr.sinks)):
            return None
        return [array for array in arrays_read(node) if not has_one(array, 0)], made

    def _chosen(self) -> dict[Apply, Sequence[Node]]:
        """The most nodes that exchange selections only among themselves, and what they make."""
        users = {user: self._taken_and_made(user) for user, _ in self.manager.users(self.count)}
        nodes = {user: found for user, found in users.items() if found}
        while True:
            made = {array for _, arrays in nodes.values() for array in arrays}
            kept = {
                node: (taken, arrays)
                for node, (taken, arrays) in nodes.items()
                if made.issuperset(taken)
                if all(
                    user is node or (user in nodes and _takes(user, index, nodes[user][0]))
                    for array in arrays
                    for user, index in uses(self.manager, array)
                )
            }
            if len(kept) == len(nodes):
                return {node: arrays for node, (_, arrays) in nodes.items()}
            nodes = kept

    def run(self, function: Graph) -> None:
        chosen = self._chosen()
        for node in [node for node in function.walk() if node in chosen]:
            b = self.manager.builder(node)
            extents = idioms.extents(b, self.count.args[0])
            if node.op is COMPRESS:
                self.spread[node] = copy(b, extents, node.args[2])
            elif node.op is DEPOSIT:
                self._store(b, extents, node)
            elif chosen[node]:
                self.spread.update(zip(chosen[node], self._map(b, extents, node), strict=True))
            else:
                self._reduce(b, extents, node)
            self.manager.remove(node)

    def _map(self, b: Builder, extents: list[Node], kernel: Apply) -> list[Node]:
        inputs = [self.spread.get(value, value) for value in inputs_of(kernel)]
        sinks = [Fresh()] * len(kernel.attr.sinks)
        return emit_kernel(b, extents, inputs, sinks, lambda *x: inline_body(b, kernel, x))

    def _choose(
        self, b: Builder, extents: list[Node], mask: Node, *pairs: tuple[Node, Node]
    ) -> list[Node]:
        """The first of each pair where the mask is set, and the second elsewhere."""

        def body(test: Node, *x: Node) -> list[Node]:
            return [b.emit(s.SELECT, test, *pair) for pair in zip(x[::2], x[1::2], strict=True)]

        inputs = [mask, *(value for pair in pairs for value in pair)]
        return emit_kernel(b, extents, inputs, [Fresh()] * len(pairs), body)

    def _store(self, b: Builder, extents: list[Node], deposit: Apply) -> None:
        values, targets = _halves(deposit.args[2:])
        pairs = list(zip(map(self.spread.get, values, values), targets, strict=True))
        if deposit in self.private:
            copy_into(b, extents, self._choose(b, extents, deposit.args[1], *pairs), targets)
            return

        def store(point: Sequence[Node]) -> None:
            for value, target in pairs:
                new = b.emit(LOAD, value, *point) if isinstance(value.type, Array) else value
                b.emit(STORE, target, *point, new)

        mask = idioms.copy_array(b, deposit.args[1])  # the targets may overlap it
        _scan(b, mask, constant(0), lambda point, is_set, _: b.branch(is_set, lambda: store(point)))

    def _reduce(self, b: Builder, extents: list[Node], kernel: Apply) -> None:
        mask = idioms.copy_array(self.manager.builder(self.count), self.count.args[0])
        axes = tuple(range(len(extents)))
        sinks = [Reduce(sink.op, sink.axes and axes) for sink in kernel.attr.sinks]
        pairs = [
            (values, constant(neutral(sink.op, element.dtype), element))
            for sink, values in zip(sinks, self._map(b, extents, kernel), strict=True)
            for element in [element_type(values.type)]
        ]
        terms = self._choose(b, extents, mask, *pairs)
        results = emit_kernel(b, extents, terms, sinks, lambda *x: x)
        for old, new in zip(kernel.results, results, strict=True):
            while isinstance(new.type, Array) and new.type.rank > 1:
                new = b.emit(INDEX, new, constant(0), attr=0)
            self.manager.redirect(old, new)


def _count(b: Builder, mask: Node) -> Node:
    cast = partial(b.emit, s.CAST, type=INT)
    return emit_kernel(b, idioms.extents(b, mask), [mask], [Reduce(s.ADD)], lambda x: [cast(x)])[0]


def _scan(b: Builder, mask: Node, last: Node, visit: Callable[..., object]) -> None:
    """Calls `visit(point, is_set, place)` all over a mask, with no branch on it.

    The place is how many set points came before. Another thread cannot take it past `last`.
    """

    def nest(before: Node, extents: Sequence[Node], point: Sequence[Node]) -> Node:
        if not extents:
            is_set = b.emit(LOAD, mask, *point)
            visit(point, is_set, b.emit(s.MINIMUM, before, last))
            return b.emit(s.ADD, before, b.emit(s.CAST, is_set, type=INT))
        with b.loop([constant(0), before]) as loop:
            index, so_far = b.graph.parameters
            b.branch(b.emit(s.LESS, index, extents[0]), tuple, lambda: b.exit(loop, [so_far]))
            after = nest(so_far, extents[1:], [*point, index])
            b.repeat(loop, [b.apply(s.ADD, index, 1), after])
        return loop.results[0]

    nest(constant(0), idioms.extents(b, mask), [])


def _compress(b: Builder, count: Node, mask: Node, array: Node) -> Node:
    """Each element is stored, and the next overwrites it unless it was chosen."""
    room = b.emit(ZEROS, b.apply(s.ADD, count, 1), type=Array(element_type(array.type).dtype, 1))
    _scan(b, mask, count, lambda point, _, at: b.emit(STORE, room, at, b.emit(LOAD, array, *point)))
    return b.emit(SLICE, room, constant(0), count, constant(1), attr=0)


def _deposit(b: Builder, deposit: Apply, is_private: bool) -> None:
    values, targets = _halves(deposit.args[2:])
    # The targets may overlap them.
    mask, *values = (idioms.copy_array(b, x) for x in (deposit.args[1], *values))
    last = b.apply(s.SUBTRACT, b.emit(EXTENT, values[0], attr=0), 1)

    def store(point: Sequence[Node], is_set: Node, place: Node) -> None:
        for value, target in zip(values, targets, strict=True):
            new = b.emit(LOAD, value, place)
            if is_private:
                new = b.emit(s.SELECT, is_set, new, b.emit(LOAD, target, *point))
            b.emit(STORE, target, *point, new)

    def store_if_set(point: Sequence[Node], is_set: Node, place: Node) -> None:
        b.branch(is_set, lambda: store(point, is_set, place))

    visit = store if is_private else store_if_set
    b.branch(b.apply(s.GREATER_EQUAL, last, 0), lambda: _scan(b, mask, last, visit))
