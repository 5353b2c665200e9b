"""Work that a model skips once it has done it: caches written by hand, and their flags.

If the caller kept such a cache, the next derivative would be cut off from the weights behind it.
If it kept only the flag that says that the cache is valid, the next value would be wrong.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from letrec.analysis.influence import Influence, numbers_in
from letrec.analysis.moves import Slot, slots_within, type_of
from letrec.errors import ROUTINE
from letrec.host.standins import stand_in_for
from letrec.ir.components import reachable
from letrec.ir.control import BLOCK, EXIT, IF, LOOP, RAISE, callee
from letrec.ir.nodes import Apply, Graph, Node, Parameter, Result
from letrec.ir.primitive import Role
from letrec.ir.traversal import subtree
from letrec.ir.types import EXCEPTION, Heap, parts
from letrec.primitives import scalar as op
from letrec.primitives.heap import APPEND, GET_FIELD, GET_ITEM, SET_FIELD, SET_ITEM, field_of

Accesses = Sequence[tuple[Graph, Apply]]
_ORDERS = (op.LESS, op.LESS_EQUAL, op.GREATER, op.GREATER_EQUAL)


class _Test(NamedTuple):
    """One that leads to a change on one side only."""

    working: Graph
    skipping: Graph
    causes: list[Apply]

    @property
    def reads(self) -> list[Slot]:
        fields = (field_of(node) for node in self.causes if node.op in (GET_FIELD, GET_ITEM))
        return [Slot(*field) for field in dict.fromkeys(fields) if field]

    @property
    def is_exact(self) -> bool:
        """Whether it asks what is there, rather than weigh one number against another."""
        return not any(node.op in _ORDERS for node in self.causes)


class Skipping:
    """The tests of the user's code that decide whether a slot is changed at all."""

    def __init__(self, influence: Influence, changes: Callable[[Slot], Accesses]) -> None:
        self._influence, self._changes = influence, changes
        self._calls: defaultdict[Graph | None, list[tuple[Graph, Apply]]] = defaultdict(list)
        for graph, nodes in influence.nodes.items():
            for node in nodes:
                self._calls[_called(node)].append((graph, node))

    def flags(self, slot: Slot) -> Iterator[Slot]:
        """What the function changes and then tests, to know whether this is up to date."""
        for test in self._tests(self._changes(slot)):
            for flag in filter(_is_plain, test.reads):
                leads = self._leading_to(self._changes(flag))
                if test.is_exact or (leads(test.working) and not leads(test.skipping)):
                    yield flag

    def is_memo(self, slot: Slot, table: Heap | None) -> bool:
        """Whether it is filled where it is found empty or stale, and is otherwise read instead."""
        filling = (APPEND,) if table else (SET_FIELD, SET_ITEM)
        fills = [(graph, node) for graph, node in self._changes(slot) if node.op in filling]
        tests = list(self._tests(fills))
        if table:
            is_tested = any(node.type is table for test in tests for node in test.causes)
        else:
            is_tested = any(slot in test.reads for test in tests if test.is_exact)
        if slots_within([type_of(slot)]):
            return is_tested
        read = (flag for test in tests if test.is_exact for flag in filter(_is_plain, test.reads))
        is_flagged = any(self._changes(flag) and not self._counts(flag) for flag in read)
        return (is_tested or is_flagged) and self._stands_in(slot, fills)

    def _stands_in(self, slot: Slot, fills: Accesses) -> bool:
        """Whether a fresh value and a kept one meet in a variable."""
        flow, kept = self._influence, set(numbers_in([slot], "f"))
        stored = numbers_in((node.args[-1] for _, node in fills), "f")
        origins = reachable(stored, lambda at: (s for s in flow.back.get(at, ()) if s not in kept))
        fresh = reachable(origins, lambda at: (r for r in flow.onward.get(at, ()) if r not in kept))
        return not flow.destinations(kept).isdisjoint(fresh)

    def _counts(self, slot: Slot) -> bool:
        """Whether its new value is computed from its old one."""
        flow, own = self._influence, set(numbers_in([slot]))
        terms = (s for at in flow.sources(own) for s in flow.operands.get(at, ()))
        before = reachable(terms, lambda at: [*flow.back.get(at, ()), *flow.operands.get(at, ())])
        return not own.isdisjoint(before)

    def _with_callers(self, changes: Accesses) -> Accesses:
        return reachable(changes, lambda access: self._calls.get(access[0], ()))

    def _leading_to(self, changes: Accesses) -> Callable[[Graph], bool]:
        """Whether control can go from an arm to one of these, before its trip or call ends."""
        sites = {node for _, node in self._with_callers(changes)}
        return lambda arm: not sites.isdisjoint(reachable(_first(arm), _next_in_trip))

    def _tests(self, changes: Accesses) -> Iterator[_Test]:
        leads = self._leading_to(changes)
        for graph in dict.fromkeys(graph for graph, _ in self._with_callers(changes)):
            for node in (n for n in self._influence.nodes[graph] if n.op is IF and _is_users(n)):
                first, second = map(leads, node.regions)
                working, skipping = node.regions if first else node.regions[::-1]
                if first != second and not _raises(skipping):
                    causes = reachable([node.args[0]], self._causes)
                    yield _Test(working, skipping, [n for n in causes if isinstance(n, Apply)])

    def _causes(self, value: Node) -> Iterable[Node]:
        if isinstance(value, Result):
            return [value.source]
        if isinstance(value, Parameter) and value.graph and not isinstance(value.type, Heap):
            place = value.graph.parameters.index(value) + 1
            return [
                a for _, call in self._calls.get(value.graph, ()) for a in call.args[place:][:1]
            ]
        if not isinstance(value, Apply):
            return []
        if value.op.has(Role.INDEX):
            return value.args[:1]  # an index is compared with its bounds
        inside = filter(_is_users, called.walk()) if (called := _called(value)) else subtree(value)
        ends = (node for node in inside if node.op is IF or node.op.terminates)
        return [*value.args, *(arg for node in ends for arg in node.args)]


def _is_plain(slot: Slot) -> bool:
    """Whether it is no part of the workings of a container or a generator."""
    return not (stand_in_for(slot.owner.cls) or slots_within([type_of(slot)]))


def _called(node: Apply) -> Graph | None:
    return callee(node) if node.args else None


def _is_users(node: Apply) -> bool:
    return not node.position or node.position.function != ROUTINE


def _first(region: Graph) -> list[Apply]:
    return [region.body.first] if region.body.first else []


def _next_in_trip(node: Apply) -> Iterable[Apply]:
    if node.op in (IF, LOOP, BLOCK):
        return [first for region in node.regions for first in _first(region)]
    return filter(None, [node.attr.next if node.op is EXIT else node.next])


def _raises(arm: Graph) -> bool:
    """Whether it goes straight to an exception, which under `try` is a value."""
    path = reachable(_first(arm), lambda node: () if node.op is IF else _next_in_trip(node))
    passed = (node.type for node in path if len(node.type.members) == 1)
    return any(node.op is RAISE for node in path) or any(EXCEPTION in parts(t) for t in passed)
