"""The manager's records: who uses what, kept edge by edge, and which functions are reachable."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from itertools import count, zip_longest
from operator import attrgetter
from typing import Generic, TypeVar
from weakref import WeakKeyDictionary

from letrec.ir.components import strongly_connected
from letrec.ir.control import EXIT, REPEAT
from letrec.ir.nodes import Apply, Constant, Graph, Node
from letrec.ir.primitive import IRError, Primitive
from letrec.ir.traversal import definitions, producer, subtree

K = TypeVar("K")
T = TypeVar("T")

Use = tuple[Apply, int]
"""A node, and the index of one of its operands."""

_SERIAL = attrgetter("serial")


class FunctionRecord:
    """What is known of one managed function, regions included. Dicts serve as ordered sets.

    A function that is no root has a mentioner of lower `rank`. That proves it reachable, so the
    loss of any other mention needs no search.
    """

    def __init__(self, graph: Graph, serial: int, rank: int) -> None:
        self.graph = graph
        self.serial = serial
        self.rank = rank
        self.mentions: dict[FunctionRecord, int] = {}
        self.mentioners: dict[FunctionRecord, int] = {}
        self.sites: dict[Use, None] = {}
        self.captures: dict[Node, dict[Use, None]] = {}
        self.primitives: dict[Primitive, int] = {}


class Summary(Generic[T]):
    """An answer for each function that depends only on the functions that it reaches.

    Answers are found on demand and stored a whole component at a time. A function has one only if
    all that it mentions have, so forgetting stops at the first mentioner that has none.
    """

    def __init__(
        self, solve: Callable[[list[FunctionRecord], dict[FunctionRecord, T]], None]
    ) -> None:
        self._solve = solve
        self._known: dict[FunctionRecord, T] = {}

    def __getitem__(self, record: FunctionRecord) -> T:
        known = self._known
        if record not in known:
            for component in strongly_connected([record], self._unknown):
                self._solve(component, known)
        return known[record]

    def _unknown(self, record: FunctionRecord) -> list[FunctionRecord]:
        return [other for other in record.mentions if other not in self._known]

    def forget(self, record: FunctionRecord) -> None:
        if record not in self._known:
            return
        todo = [record]
        while todo:
            record = todo.pop()
            if record in self._known:
                del self._known[record]
                todo += record.mentioners


def _count(counts: dict[K, int], key: K, change: int) -> bool:
    """Adjust a multiset, and say whether `key` has entered or left it."""
    total = counts[key] = counts.get(key, 0) + change
    if not total:
        del counts[key]
    return total in (0, change)


def _discard(table: dict[K, dict[T, None]], key: K, member: T) -> bool:
    """Take `member` out of the set at `key`, and say whether that emptied it."""
    members = table[key]
    del members[member]
    if not members:
        del table[key]
    return not members


def _in_order(uses: Iterable[Use]) -> list[Use]:
    found = list(uses)
    if len(found) > 1:
        found.sort(key=lambda use: (use[0].serial, use[1]))
    return found


class Index:
    """The functions that some roots reach, and every edge in them.

    Nodes are listed in the order of their creation and functions in the order in which they were
    first seen, so no answer depends on addresses or on the history of edits.
    """

    def __init__(self) -> None:
        self._roots: dict[Graph, None] = {}
        self._records: dict[Graph, FunctionRecord] = {}
        self._home: dict[Apply, FunctionRecord] = {}
        self._users: dict[Node, tuple[Use] | dict[Use, None]] = {}
        """Most values have one use, and a dict for each would be most of the manager's memory."""
        self._jumps: dict[Apply, dict[Apply, None]] = {}
        self._capture_count = 0
        # A function that a rollback brings back keeps its place in the order.
        self._serials: WeakKeyDictionary[Graph, int] = WeakKeyDictionary()
        self._next_serial = count()
        self._unread: list[FunctionRecord] = []
        self._suspects: list[FunctionRecord] = []
        self._touched: list[Apply] = []
        self._released: list[Node] = []
        self._new_sites: list[Use] = []

    @property
    def roots(self) -> list[Graph]:
        """The functions that are kept whether or not anything mentions them."""
        return list(self._roots)

    def is_root(self, graph: Graph) -> bool:
        return graph in self._roots

    @property
    def graphs(self) -> list[Graph]:
        """The roots and every function that they reach. Regions belong to their functions."""
        return self._graphs(self._records.values())

    def all_nodes(self) -> Iterator[Node]:
        """Every parameter, node and result of the managed functions, then every constant in use."""
        for graph in self.graphs:
            yield from definitions(graph)
        nodes = (node for graph in self.graphs for node in graph.walk())
        yield from {arg: None for node in nodes for arg in node.args if isinstance(arg, Constant)}

    def __contains__(self, item: object) -> bool:
        """Whether a function, or a node of a body, is managed."""
        return item in self._home or item in self._records

    def users(self, value: Node) -> list[Use]:
        """Each node that has `value` as an operand, with the operand's index."""
        return _in_order(self._users.get(value, ()))

    def use_count(self, value: Node) -> int:
        return len(self._users.get(value, ()))

    def jumps(self, label: Apply) -> list[Apply]:
        """The `exit` and `repeat` nodes that name a structured node."""
        return sorted(self._jumps.get(label, ()), key=_SERIAL)

    def holds(self, graph: Graph, *primitives: Primitive) -> bool:
        """Whether a function itself has a node of one of these primitives."""
        return not self._record(graph).primitives.keys().isdisjoint(primitives)

    def graph_users(self, graph: Graph) -> list[Use]:
        """Each operand that names a function."""
        return _in_order(self._record(graph).sites)

    def graph_use_count(self, graph: Graph) -> int:
        return len(self._record(graph).sites)

    def graphs_used(self, graph: Graph) -> dict[Graph, int]:
        """The functions that `graph` mentions, and how often."""
        return self._counted(self._record(graph).mentions)

    def graphs_using(self, graph: Graph) -> dict[Graph, int]:
        """The functions that mention `graph`, and how often."""
        return self._counted(self._record(graph).mentioners)

    def free_variables(self, graph: Graph) -> dict[Node, int]:
        """The values of other functions that `graph` itself reads, and how often."""
        captures = self._record(graph).captures
        firsts = _in_order(_in_order(uses)[0] for uses in captures.values())
        return {user.args[index]: len(captures[user.args[index]]) for user, index in firsts}

    def function_of(self, value: Node) -> Graph | None:
        """The function that defines a value, in its body or in a region."""
        graph = value.graph
        while graph and graph.owner:
            if record := self._home.get(graph.owner):
                return record.graph
            graph = graph.owner.graph
        return graph

    def _record(self, graph: Graph) -> FunctionRecord:
        if graph not in self._records:
            raise IRError(f"{graph!r} is not a function of this manager")
        return self._records[graph]

    def _record_around(self, graph: Graph) -> FunctionRecord | None:
        return self._home.get(graph.owner) if graph.owner else self._records.get(graph)

    @staticmethod
    def _graphs(records: Iterable[FunctionRecord]) -> list[Graph]:
        return [record.graph for record in sorted(records, key=_SERIAL)]

    def _counted(self, counts: dict[FunctionRecord, int]) -> dict[Graph, int]:
        return {graph: counts[self._records[graph]] for graph in self._graphs(counts)}

    # What the analyses are told. `members` is false when only a count has changed.

    def _mentions_changed(self, record: FunctionRecord, members: bool) -> None:
        raise NotImplementedError

    def _captures_changed(self, record: FunctionRecord, members: bool) -> None:
        raise NotImplementedError

    def _primitives_changed(self, record: FunctionRecord) -> None:
        raise NotImplementedError

    # Edges.

    def _link(self, record: FunctionRecord, use: Use, value: Node) -> None:
        uses = self._users.get(value)
        if uses is None:
            self._users[value] = (use,)
        elif isinstance(uses, dict):
            uses[use] = None
        else:
            self._users[value] = {uses[0]: None, use: None}
        if type(value) is Constant:
            if isinstance(value.value, Graph):
                target = self._acquire(value.value, record.rank + 1)
                target.sites[use] = None
                self._new_sites.append(use)
                _count(target.mentioners, record, 1)
                self._mentions_changed(record, _count(record.mentions, target, 1))
        elif value.graph is not use[0].graph and self._home.get(value) is not record:  # type: ignore[call-overload]
            self._note_capture(record, use, value)

    def _unlink(self, record: FunctionRecord, use: Use, value: Node) -> None:
        uses = self._users[value]
        if isinstance(uses, dict) and len(uses) > 1:
            del uses[use]
        else:
            del self._users[value]
        if type(value) is not Constant:
            self._released.append(value)
            if record.captures:
                self._forget_capture(record, use, value)
        elif isinstance(value.value, Graph):
            target = self._records[value.value]
            del target.sites[use]
            self._mentions_changed(record, _count(record.mentions, target, -1))
            if _count(target.mentioners, record, -1):
                self._suspects.append(target)

    def _note_capture(self, record: FunctionRecord, use: Use, value: Node) -> None:
        if self.function_of(value) not in (record.graph, None):
            self._captures_changed(record, value not in record.captures)
            record.captures.setdefault(value, {})[use] = None
            self._capture_count += 1

    def _forget_capture(self, record: FunctionRecord, use: Use, value: Node) -> None:
        if use in record.captures.get(value, ()):
            self._captures_changed(record, _discard(record.captures, value, use))
            self._capture_count -= 1

    def _rehome(self, values: Iterable[Node]) -> None:
        """Decide again which uses of `values` are captures, now that they have another owner."""
        for value in values:
            if value in self._users:
                uses = self._users[value]
                for use in uses:
                    self._forget_capture(self._home[use[0]], use, value)
                    self._touched.append(use[0])
                for use in uses:
                    self._note_capture(self._home[use[0]], use, value)

    # Nodes.

    def _enter(self, record: FunctionRecord, nodes: Iterable[Apply]) -> None:
        home, link, primitives = self._home, self._link, record.primitives
        for node in nodes:
            home[node] = record
            self._touched.append(node)
            for index, value in enumerate(node.args):
                link(record, (node, index), value)
            if (op := node.op) is EXIT or op is REPEAT:
                self._jumps.setdefault(node.attr, {})[node] = None
            if op in primitives:
                primitives[op] += 1
            else:
                primitives[op] = 1
                self._primitives_changed(record)

    def _leave(self, record: FunctionRecord, nodes: Iterable[Apply]) -> None:
        for node in nodes:
            del self._home[node]
            for index, value in enumerate(node.args):
                self._unlink(record, (node, index), value)
            if node.op is EXIT or node.op is REPEAT:
                _discard(self._jumps, node.attr, node)
                self._released.append(node.attr)
            if _count(record.primitives, node.op, -1):
                self._primitives_changed(record)

    # Edits. Each also works on a function that is not managed just now, as a rollback needs.

    def _place(self, node: Apply, graph: Graph | None, before: Apply | None) -> None:
        """Insert, move or (without a graph) remove a node."""
        old, new = self._home.get(node), self._record_around(graph) if graph else None
        nodes = [] if old is new else list(subtree(node)) if node.regions else [node]
        if old:
            self._leave(old, nodes)
        if node.graph:
            node.graph.body.remove(node)
        if graph:
            graph.body.insert(node, before)
        for moved in nodes:
            if moved in self._users or moved.results or moved.regions:
                self._rehome((moved, *moved.results))
                for region in moved.regions:
                    self._rehome(region.parameters)
        if new:
            self._enter(new, nodes)
            self._read_new_functions()

    def _set_operand(self, node: Apply, index: int, value: Node) -> None:
        old, node.args[index] = node.args[index], value
        if record := self._home.get(node):
            self._unlink(record, (node, index), old)
            self._link(record, (node, index), value)
            self._touched.append(node)
            self._read_new_functions()

    def _set_operands(self, node: Apply, values: list[Node]) -> None:
        before, node.args = node.args, values
        if record := self._home.get(node):
            for index, (old, new) in enumerate(zip_longest(before, values)):
                if old and old is not new:
                    self._unlink(record, (node, index), old)
                if new and new is not old:
                    self._link(record, (node, index), new)
            self._touched.append(node)
            self._read_new_functions()

    def _set_attribute(self, node: Apply, attr: object) -> None:
        if record := self._home.get(node):
            self._leave(record, [node])
        node.attr = attr
        if record:
            self._enter(record, [node])

    def _set_roots(self, roots: dict[Graph, None]) -> None:
        self._suspects += [self._records[graph] for graph in self._roots if graph not in roots]
        self._roots = roots
        for graph in roots:
            self._acquire(graph, 0)
        self._read_new_functions()

    def _set_root(self, graph: Graph, is_root: bool) -> None:
        if is_root:
            self._roots[graph] = None
            self._acquire(graph, 0)
            self._read_new_functions()
        else:
            del self._roots[graph]
            self._suspects.append(self._records[graph])

    # Functions.

    def _acquire(self, graph: Graph, rank: int) -> FunctionRecord:
        if graph not in self._records:
            serial = self._serials.setdefault(graph, next(self._next_serial))
            self._records[graph] = FunctionRecord(graph, serial, rank)
            self._unread.append(self._records[graph])
        return self._records[graph]

    def _read_new_functions(self) -> None:
        for record in self._unread:
            self._enter(record, record.graph.walk())
        self._unread.clear()

    def _drop_unreachable_functions(self) -> None:
        """Drop what the roots no longer reach, cycles included, looking only near lost mentions.

        This is the two-phase repair of Ramalingam and Reps: find all whose proof of being
        reachable is gone, then rank again those that a proven function mentions.
        """
        todo, self._suspects = self._suspects, []
        lost: dict[FunctionRecord, None] = {}
        while todo:
            record = todo.pop()
            if record in lost or record.graph in self._roots:
                continue
            if not any(m.rank < record.rank and m not in lost for m in record.mentioners):
                lost[record] = None
                todo += record.mentions
        found = [(m, record) for record in lost for m in record.mentioners if m not in lost]
        for mentioner, record in found:
            if record in lost:
                del lost[record]
                record.rank = mentioner.rank + 1
                found += [(record, other) for other in record.mentions if other in lost]
        for record in lost:
            self._mentions_changed(record, True)
            self._leave(record, record.graph.walk())
        for record in lost:
            del self._records[record.graph]
        self._suspects.clear()

    def _unused(self, value: Node) -> Apply | None:
        """The managed node that gives `value`, if none of its values is used."""
        node = producer(value)
        if node not in self._home or node in self._users:
            return None
        return node if self._users.keys().isdisjoint(node.results) else None
