"""Analyses of how functions reach and enclose one another.

Nesting is never declared. A function lies inside those whose values it reads, itself or through
the functions that it mentions. Each analysis runs when first asked for, and an edit forgets only
the answers of the functions that reach the one edited.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, TypeVar
from weakref import proxy

from letrec.ir.components import fixed_point, reachable
from letrec.ir.index import FunctionRecord, Index, Summary
from letrec.ir.nodes import Graph, Node
from letrec.ir.primitive import IRError, Primitive

T = TypeVar("T")


def _bits(mask: int) -> Iterator[int]:
    """The positions of the set bits, highest first."""
    while mask:
        position = mask.bit_length() - 1
        yield position
        mask ^= 1 << position


class Nesting(Index):
    """The analyses of a `Manager`."""

    def __init__(self) -> None:
        super().__init__()
        # Without a cycle the index is freed with its pass, since the collector is off meanwhile.
        weak = proxy(self)
        self._groups: Summary[tuple[Graph, ...]] = Summary(partial(Nesting._solve_groups, weak))
        self._primitives = Summary(self._solve_primitives)
        self._captured = Summary(partial(Nesting._solve_captured, weak))
        # Sets of functions as bit masks over serials: 1,000 levels cost a few words each.
        self._enclosing: Summary[int] = Summary(partial(Nesting._solve_enclosing, weak))
        self._owners: dict[int, Graph] = {}
        self._answers: Summary[dict[str, Any]] = Summary(
            lambda component, known: known.update({record: {} for record in component})
        )
        self._known_well_nested = False

    def _mentions_changed(self, record: FunctionRecord, members: bool) -> None:
        self._captures_changed(record, members)
        if members:
            self._groups.forget(record)
            self._primitives.forget(record)

    def _captures_changed(self, record: FunctionRecord, members: bool) -> None:
        self._answers.forget(record)
        if members:
            self._captured.forget(record)
            self._enclosing.forget(record)

    def _primitives_changed(self, record: FunctionRecord) -> None:
        self._primitives.forget(record)

    def _cached(self, graph: Graph, question: str, answer: Callable[[FunctionRecord], T]) -> T:
        record = self._record(graph)
        answers = self._answers[record]
        if question not in answers:
            answers[question] = answer(record)
        return answers[question]  # type: ignore[no-any-return]

    # Reaching.

    def graphs_used_total(self, graph: Graph) -> list[Graph]:
        """The functions one or more mentions away: `graph` itself only if it is recursive."""

        def search(record: FunctionRecord) -> list[Graph]:
            return self._graphs(reachable(record.mentions, lambda other: other.mentions))

        return list(self._cached(graph, "used", search))

    def recursive_group(self, graph: Graph) -> tuple[Graph, ...]:
        """The functions on a cycle with `graph`, itself included; empty if it is on none."""
        return self._groups[self._record(graph)]

    def recursive(self, graph: Graph) -> bool:
        """Whether `graph` reaches itself, directly or through others."""
        return bool(self.recursive_group(graph))

    def primitives_total(self, graph: Graph) -> frozenset[Primitive]:
        """The primitives that occur in `graph` or in a function that it reaches."""
        return self._primitives[self._record(graph)]

    def _solve_groups(
        self, component: list[FunctionRecord], known: dict[FunctionRecord, tuple[Graph, ...]]
    ) -> None:
        cyclic = len(component) > 1 or component[0] in component[0].mentions
        known.update(dict.fromkeys(component, tuple(self._graphs(component)) if cyclic else ()))

    @staticmethod
    def _solve_primitives(
        component: list[FunctionRecord], known: dict[FunctionRecord, frozenset[Primitive]]
    ) -> None:
        found: set[Primitive] = set()
        for record in component:
            found.update(record.primitives, *(known.get(other, ()) for other in record.mentions))
        known.update(dict.fromkeys(component, frozenset(found)))

    # Enclosing.

    def parents_total(self, graph: Graph) -> list[Graph]:
        """The other functions whose values `graph` reads, itself or through what it mentions."""
        mask = self._mask(self._record(graph))
        return [self._owners[bit] for bit in _bits(mask)][::-1]

    def parent(self, graph: Graph) -> Graph | None:
        """The innermost of `parents_total`. A function that captures nothing has no parent."""
        mask = self._mask(self._record(graph))
        # The innermost is inside all the others. It was nearly always seen last, so is tried first.
        for bit in _bits(mask):
            candidate, others = self._owners[bit], mask ^ (1 << bit)
            if not others or self._enclosing[self._records[candidate]] & others == others:
                return candidate
        if mask:
            names = " and ".join(owner.name for owner in self.parents_total(graph))
            raise IRError(f"ill-nested IR: {graph.name} reads values of {names}, which do not nest")
        return None

    def children(self, graph: Graph) -> list[Graph]:
        """The functions whose parent is `graph`."""

        def search(record: FunctionRecord) -> list[Graph]:
            bit = 1 << record.serial
            inner = reachable([record], lambda r: (m for m in r.mentions if self._mask(m) & bit))
            return [other for other in self._graphs(inner) if self.parent(other) is graph]

        return list(self._cached(graph, "children", search))

    def scope(self, graph: Graph) -> list[Graph]:
        """`graph` and all its descendants."""
        return list(self._cached(graph, "scope", self._scope))

    def _scope(self, record: FunctionRecord) -> list[Graph]:
        inside = 0

        def nested(outer: FunctionRecord) -> list[FunctionRecord]:
            nonlocal inside
            inside |= 1 << outer.serial
            return [other for other in outer.mentions if self._mask(other) & inside]

        return self._graphs(reachable([record], nested)) if self._capture_count else [record.graph]

    def free_variables_total(self, graph: Graph) -> dict[Node | Graph, int]:
        """The values and closures from outside the scope of `graph` that it uses, and how often."""

        def search(record: FunctionRecord) -> Counter[Node | Graph]:
            scope = self.scope(graph)
            inside = {None, *scope}
            found: Counter[Node | Graph] = Counter()
            for member in scope:
                for value, uses in self.free_variables(member).items():
                    if self.function_of(value) not in inside:
                        found[value] += uses
                for used, uses in self.graphs_used(member).items():
                    if self.parent(used) not in inside:
                        found[used] += uses
            return found

        return dict(self._cached(graph, "free", search))

    def captured(self, graph: Graph) -> list[Node]:
        """The values that a closure of `graph` must hold, for what it mentions too."""
        return list(self._captured[self._record(graph)]) if self._capture_count else []

    def _mask(self, record: FunctionRecord) -> int:
        if not self._capture_count:
            return 0
        if not self._known_well_nested:
            self._require_well_nested()
        return self._enclosing[record]

    def _require_well_nested(self) -> None:
        """If no root has a free value, every way to a function leads through all its parents."""
        for record in self._records.values():
            for value in record.captures:
                if self.function_of(value) not in self._records:
                    raise self._ill_nested(record.graph, value)
        for root in self._roots:
            if self._enclosing[self._records[root]]:
                raise self._ill_nested(root, self.captured(root)[0])
        self._known_well_nested = True

    def _ill_nested(self, graph: Graph, value: Node) -> IRError:
        owner = self.function_of(value)
        return IRError(
            f"ill-nested IR: {graph.name} needs {value!r} of {owner.name if owner else 'nothing'}, "
            "which does not enclose it"
        )

    def _solve_enclosing(
        self, component: list[FunctionRecord], known: dict[FunctionRecord, int]
    ) -> None:
        masks = dict.fromkeys(component, 0)
        for record in component:
            for value in record.captures:
                owner = self.function_of(value)
                if owner is None or owner not in self._records:
                    raise self._ill_nested(record.graph, value)
                self._owners[self._serials[owner]] = owner
                masks[record] |= 1 << self._serials[owner]
        known.update(masks)

        def update(record: FunctionRecord) -> bool:
            mask = before = known[record]
            for other in record.mentions:
                mask |= known[other]
            known[record] = mask ^ (1 << record.serial) if mask >> record.serial & 1 else mask
            return known[record] != before

        fixed_point(reversed(component), update, self._mentioners_if_cyclic(component))

    def _solve_captured(
        self, component: list[FunctionRecord], known: dict[FunctionRecord, dict[Node, None]]
    ) -> None:
        for record in component:
            known[record] = dict.fromkeys(self.free_variables(record.graph))

        def update(record: FunctionRecord) -> bool:
            values, size = known[record], len(known[record])
            for other in self.graphs_used(record.graph):
                needed = known[self._records[other]]
                values.update({v: None for v in needed if self.function_of(v) is not record.graph})
            return len(values) != size

        fixed_point(reversed(component), update, self._mentioners_if_cyclic(component))

    @staticmethod
    def _mentioners_if_cyclic(component: list[FunctionRecord]) -> Callable[[FunctionRecord], Any]:
        return lambda record: record.mentioners if len(component) > 1 else ()
