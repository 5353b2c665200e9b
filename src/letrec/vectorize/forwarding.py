"""Handing what a trip stores to the load of the next, in the loops that stay scalar.

A recurrence such as `y[i] = a * y[i - 1] + x[i]`, or a sum in `y[i]`, then waits for its arithmetic
alone. The store stays where it is, so a trip that raises finds memory as CPython has it.
"""

from collections.abc import Iterator
from itertools import product

from letrec.analysis.buffers import base, disjoint, has_distinct_elements
from letrec.analysis.dependence import Forms
from letrec.analysis.loops import inductions, repeats
from letrec.ir.builder import Builder, constant, null
from letrec.ir.control import LOOP, SELDOM
from letrec.ir.nodes import Apply, Node
from letrec.ir.primitive import Effect
from letrec.ir.traversal import definitions, visible
from letrec.ir.types import BOOL
from letrec.primitives import scalar as op
from letrec.primitives.array import EXTENT, LOAD, OVERLAPS, STORE, VIEWS, indices_of
from letrec.primitives.derivative import PUSH, TAKE
from letrec.primitives.heap import GET_FIELD, is_volatile
from letrec.primitives.host import turn_of
from letrec.primitives.idioms import combine
from letrec.vectorize.layouts import unless_negative

_MOST_ACCESSES = 32


class Rereads:
    """The loads of a loop that find what the trip before has stored."""

    def __init__(self, loop: Apply) -> None:
        self._loop, self._forms, (self._body,) = loop, Forms(), loop.regions
        self._nodes = list(self._body.walk())
        self._own = set(definitions(self._body))
        self._steps = {x: each.stride for x, each in inductions(loop, repeats(loop)).items()}
        self._is_fixed: dict[Node, bool] = {}

    def pairs(self) -> Iterator[tuple[Apply, Apply]]:
        """Each store with its load, whatever else may write the element."""
        accesses = [node for node in self._nodes if node.op in (LOAD, STORE)][:_MOST_ACCESSES]
        for store, load in product(accesses, repeat=2):
            is_pair = (store.op, load.op, store.args[0]) == (STORE, LOAD, load.args[0])
            if is_pair and self._step(load.args[0]) == 0:
                indices = zip(indices_of(store), indices_of(load), strict=True)
                if all(self._follows(*pair) for pair in indices):
                    yield store, load

    def _follows(self, stored: Node, loaded: Node) -> bool:
        """An index that both would count from the end must count from the same end."""
        (x, ours), (y, theirs) = unless_negative(stored), unless_negative(loaded)
        gap, step = self._forms.gap(x, y), self._forms.step(y, self._step)
        is_alike = not (ours and theirs) or (ours is theirs and self._step(ours) == 0)
        return is_alike and gap is not None and gap == step

    def _step(self, value: Node) -> int | None:
        if value not in self._own:
            return 0
        if value not in self._is_fixed and isinstance(value, Apply):
            is_pure = isinstance(value.op, op.Elementwise) or value.op in (EXTENT, *VIEWS)
            is_steady = is_pure or (value.op is GET_FIELD and not is_volatile(value))
            self._is_fixed[value] = is_steady and all(self._step(x) == 0 for x in value.args)
        return 0 if self._is_fixed.get(value) else self._steps.get(value)

    def forward(self) -> None:
        others = (node for node in self._nodes if node.op not in (STORE, PUSH, TAKE))
        if turn_of(self._loop) or any(x.op is LOOP or Effect.WRITE in x.op.effect for x in others):
            return
        found = {}
        for store, load in self.pairs():
            # Processors hand integers on by themselves, and have fewer registers to spare for them.
            if load.type.is_float and self._nodes.index(load) < self._nodes.index(store):  # type: ignore[attr-defined]
                rivals = self._rivals(store, load)
                if rivals is not None and any(visible(store, x) for x in repeats(self._loop)):
                    found[load] = store, rivals
        for load, (store, rivals) in found.items():
            self._hand_on(store, load, rivals)

    def _rivals(self, store: Apply, load: Apply) -> list[Node] | None:
        """The arrays that must not overlap theirs, or None if a store may come between them."""
        array, rivals, place = store.args[0], [], self._nodes.index
        for other in self._nodes:
            if other.op is not STORE or place(load) < place(other) <= place(store):
                continue
            if other.args[0] is array:
                near = store if place(other) > place(store) else load
                gaps = map(self._forms.gap, indices_of(other), indices_of(near))
                if not (any(gaps) and has_distinct_elements(array)):
                    return None
            elif not disjoint(array, other.args[0]):
                if not self._own.isdisjoint((base(array), base(other.args[0]))):
                    return None
                rivals.append(base(other.args[0]))
        return rivals

    def _hand_on(self, store: Apply, load: Apply, rivals: list[Node]) -> None:
        """The first trip still loads, after its checks. So does each, if arrays overlap."""
        loop, body = self._loop, self._body
        assert loop.graph and load.graph
        b = Builder.ahead_of(loop)
        meets = [b.emit(OVERLAPS, base(store.args[0]), rival) for rival in dict.fromkeys(rivals)]
        are_apart = combine(b, op.AND, True, [b.emit(op.INVERT, test) for test in meets])
        nothing = [constant(False), null(load.type)]
        loop.args += nothing
        is_held, held = body.add_parameter(BOOL), body.add_parameter(load.type)
        b = Builder.ahead_of(load)
        is_new = b.emit(op.INVERT, is_held)
        (value,) = b.branch(is_new, lambda: [b.emit(LOAD, *load.args)], lambda: [held])
        assert is_new.next
        is_new.next.attr = SELDOM
        load.graph.body.remove(load)
        for node in body.walk():
            node.args = [value if arg is load else arg for arg in node.args]
        for jump in repeats(loop):
            jump.args += [are_apart, store.args[-1]] if visible(store, jump) else nothing
