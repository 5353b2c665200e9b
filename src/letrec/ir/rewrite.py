"""Named rewrite rules, and the one engine that applies them until none does.

The engine keeps a worklist. After a rule fires it looks again only at the nodes near the edits.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from operator import itemgetter
from typing import Any

from letrec.dataclass import dataclass
from letrec.errors import Position
from letrec.ir.control import EXIT, REPEAT
from letrec.ir.manager import Manager, Transaction
from letrec.ir.nodes import Apply, Graph, Node
from letrec.ir.primitive import IRError, Primitive
from letrec.ir.traversal import producer

Attempt = Callable[[Apply, Any], Node | None]

_FIRINGS_PER_NODE = 50
_USER = itemgetter(0)


@dataclass(frozen=True)
class Rule:
    """A rewrite of the nodes of some primitives. Make one with `rule`."""

    name: str
    primitives: tuple[Primitive, ...]
    attempt: Attempt


def rule(*primitives: Primitive) -> Callable[[Attempt], Rule]:
    """Makes a rule of a function `(node, rewriter)`, under that function's name.

    The function may give a value to stand for the node, effects and all, and may edit through
    `rewriter.manager`. If it does neither, the rule does not apply.
    """
    return lambda attempt: Rule(attempt.__name__, primitives, attempt)


@dataclass(frozen=True)
class Firing:
    """An entry of the trace: which rule changed which function, at which place in the source."""

    rule: str
    function: Graph
    position: Position | None

    def __str__(self) -> str:
        place = f" at {self.position}" if self.position else ""
        return f"{self.rule} in {self.function.name}{place}"


class Rewriter:
    """Applies rules to a manager's functions. Each firing is a transaction, noted in `trace`."""

    def __init__(self, manager: Manager, rules: Iterable[Rule], *, validate: bool = True) -> None:
        self.manager = manager
        self.trace: list[Firing] = []
        self._validate = validate
        self._rules: dict[Primitive, list[Rule]] = {}
        self._queue: deque[Apply] = deque()
        self._queued: set[Apply] = set()
        for each in rules:
            for primitive in each.primitives:
                self._rules.setdefault(primitive, []).append(each)

    def run(self, *functions: Graph) -> list[Firing]:
        """Rewrite the given functions, or all, until no rule applies. Gives the new firings."""
        start = len(self.trace)
        for function in functions or self.manager.graphs:
            self._push(function.walk())
        self._drain()
        return self.trace[start:]

    def replace(self, old: Node, new: Node) -> None:
        """How a rule's answer takes the place of the node."""
        self.manager.replace(old, new)

    @contextmanager
    def step(self, name: str, function: Graph) -> Iterator[None]:
        """A transaction for a pass that is no rule. It is traced, and the rules then follow it."""
        with self.manager.transaction(validate=self._validate) as changes:
            yield
            edited = changes.edited
        if edited:
            self._fired(Firing(name, function, function.position), changes)
            self._drain()

    def _push(self, nodes: Iterable[Apply | None]) -> None:
        rules, queued = self._rules, self._queued
        for node in nodes:
            if node and node.op in rules and node not in queued:
                queued.add(node)
                self._queue.append(node)

    def _fired(self, firing: Firing, changes: Transaction) -> None:
        manager = self.manager
        self.trace.append(firing)
        touched = list(filter(manager._home.__contains__, dict.fromkeys(changes.touched)))
        near: list[Apply | None] = [*touched]
        for node in touched:
            # Patterns also span a node and its user or neighbour, and a region and its end.
            near += map(_USER, manager.users(node))
            near.append(node.prev)
            if node.op.terminates and node.graph:
                near += node.graph.owner, node.attr if node.op in (EXIT, REPEAT) else None
        for value in dict.fromkeys(changes.released):
            near.append(producer(value) or (value.graph.owner if value.graph else None))
        self._push(near)

    def _drain(self) -> None:
        limit = len(self.trace) + _FIRINGS_PER_NODE * (len(self.manager._home) + 20)
        while self._queue:
            firing = None
            try:
                with self.manager.transaction(validate=self._validate) as changes:
                    firing = self._fire_one()
            except IRError as error:
                if firing:
                    error.add_note(f"after {firing}")
                raise
            if firing:
                self._fired(firing, changes)
            if len(self.trace) > limit:
                names = ", ".join(dict.fromkeys(each.rule for each in self.trace[-20:]))
                raise IRError(f"rewriting does not end; the last rules to fire were {names}")

    def _fire_one(self) -> Firing | None:
        manager = self.manager
        edits, before = manager._undo, len(manager._undo)
        while self._queue:
            node = self._queue.popleft()
            self._queued.remove(node)
            if not (home := manager._home.get(node)):
                continue
            for each in self._rules[node.op]:
                value = each.attempt(node, self)
                if value is not None and value is not node:
                    self.replace(node, value)
                    if node in manager and not manager.use_count(node) and not node.results:
                        manager.remove(node)
                if len(edits) > before:
                    self._push([node])
                    return Firing(each.name, home.graph, node.position)
        return None
