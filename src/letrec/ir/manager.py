"""Editing IR while its edges and analyses stay up to date.

An edit takes effect at once and logs its inverse. When the outermost transaction ends, what the
edits left unreachable is dropped and the rest is validated; on any error the log runs backwards.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, wraps
from types import TracebackType
from typing import Any, Concatenate, ParamSpec, TypeVar

from letrec.ir.builder import Builder
from letrec.ir.components import reachable
from letrec.ir.nesting import Nesting
from letrec.ir.nodes import Apply, Graph, Node, Parameter, Result
from letrec.ir.primitive import IRError, Primitive
from letrec.ir.traversal import ancestor_in, named_graph, producer, visible
from letrec.ir.types import ANY, Type

P = ParamSpec("P")
T = TypeVar("T")


@cache
def _silent(op: Primitive) -> bool:
    return not (op.terminates or op.effect.observable)


def removable(node: Apply) -> bool:
    """Whether a node only gives values. Control flow is not: it may jump, or never finish."""
    return _silent(node.op) and (not node.regions or node.op.meaning is not None)


def _edit(
    method: Callable[Concatenate[Manager, P], T],
) -> Callable[Concatenate[Manager, P], T]:
    """Makes a method a transaction of its own, unless one is open."""

    @wraps(method)
    def edit(manager: Manager, /, *args: P.args, **kwargs: P.kwargs) -> T:
        if manager._depth:
            return method(manager, *args, **kwargs)
        with manager.transaction():
            return method(manager, *args, **kwargs)

    return edit


class Manager(Nesting):
    """Holds the functions that its roots reach, answers questions about them and edits them.

    While a manager is in use, every edit of its functions must go through it.
    """

    def __init__(self, *roots: Graph) -> None:
        super().__init__()
        self._depth = 0
        self._undo: list[tuple[Any, ...]] = []
        self._replaced: dict[Node, Node] = {}
        self._moved: list[Apply] = []
        self._bodies: list[Graph] = []
        self._new_roots: list[Graph] = []
        with self.transaction(validate=False):
            self.keep_roots(roots)

    def transaction(self, *, validate: bool = True) -> Transaction:
        """A `with` block whose edits all happen or none does.

        One inside another is a savepoint, and the outermost decides on validation.
        """
        return Transaction(self, validate)

    @contextmanager
    def building(self, before: Apply) -> Iterator[Builder]:
        """A transaction, with a `Builder` that adds managed nodes ahead of `before`."""
        with self.transaction():
            yield self.builder(before)

    def builder(self, before: Apply) -> Builder:
        """A `Builder` that adds managed nodes ahead of `before`, for use inside a transaction."""
        return _ManagedBuilder(self, self._body_of(before), before)

    # Roots.

    @_edit
    def add_graph(self, graph: Graph) -> None:
        """Make a function a root."""
        if graph.owner:
            raise IRError("a region cannot be a root")
        if graph not in self._roots:
            self._undo.append((self._set_root, graph, False))
            self._set_root(graph, True)
            self._new_roots.append(graph)
            self._bodies.append(graph)

    @_edit
    def keep_roots(self, roots: Iterable[Graph]) -> None:
        """Make these the only roots, and drop all that they do not reach."""
        kept = dict.fromkeys(roots)
        for graph in kept:
            self.add_graph(graph)
        self._undo.append((self._set_roots, self._roots))
        self._set_roots(kept)

    @_edit
    def remove_roots(self, roots: Iterable[Graph]) -> None:
        """Let functions stop being roots. They stay only if another root reaches them."""
        removed = set(roots)
        if strangers := sorted(graph.name for graph in removed if graph not in self._roots):
            raise IRError(f"not a root: {', '.join(strangers)}")
        self.keep_roots(graph for graph in self._roots if graph not in removed)

    # Edges.

    @_edit
    def set_edge(self, user: Apply, index: int, value: Node) -> None:
        """Make `value` the operand of `user` at `index`."""
        self._body_of(user)
        if not 0 <= index < len(user.args):
            raise IRError(f"{user!r} has no operand {index}")
        self._undo.append((self._set_operand, user, index, user.args[index]))
        self._set_operand(user, index, _operand(value))

    @_edit
    def add_edge(self, user: Apply, value: Node) -> None:
        """Give `user` one more operand."""
        self.set_operands(user, [*user.args, value])

    @_edit
    def set_operands(self, user: Apply, values: Iterable[Node]) -> None:
        self._body_of(user)
        self._undo.append((self._set_operands, user, user.args))
        self._set_operands(user, [_operand(value) for value in values])

    @_edit
    def set_attribute(self, node: Apply, attr: object) -> None:
        self._body_of(node)
        self._undo.append((self._set_attribute, node, node.attr))
        self._set_attribute(node, attr)

    @_edit
    def replace(self, old: Node, new: Node) -> None:
        """Make the users of `old` use `new`, except those from which `new` is computed.

        Within a transaction replacements compose, in whichever order they are made.
        """
        if isinstance(old, Apply) and old.op.terminates:
            raise IRError(f"{old!r} is a terminator, which has no value to replace")
        while new in self._replaced:
            new = self._replaced[new]
        if new is old:
            return
        needed = self._computing(_operand(new), old)
        for user, index in self.users(old):
            if user not in needed:
                self.set_edge(user, index, new)
        if old not in self._replaced:
            self._undo.append((self._replaced.pop, old))
            self._replaced[old] = new

    @_edit
    def redirect(self, old: Node, new: Node) -> None:
        """Make every user of `old` use `new`: `replace` for a value not computed from `old`."""
        _operand(new)
        for user, index in self.users(old):
            self._undo.append((self._set_operand, user, index, old))
            self._set_operand(user, index, new)

    def _computing(self, value: Node, old: Node) -> set[Apply]:
        """The nodes that `value` is computed by, leaving out those that run before `old`."""
        start = producer(old) or (old.graph.body.first if old.graph else None)

        def later(values: Iterable[Node]) -> list[Apply]:
            sources = filter(None, map(producer, values))
            return [source for source in sources if not (start and visible(source, start))]

        def inputs(node: Apply) -> list[Apply]:
            inner = [step for region in node.regions for step in region.body]
            for closure in filter(None, map(named_graph, node.args)):
                if closure in self and self.captured(closure):
                    inner += closure.body
            return later(node.args) + inner

        return set(reachable(later([value]), inputs))

    # Parameters and results.

    @_edit
    def set_parameters(self, graph: Graph, parameters: Iterable[Parameter]) -> None:
        """Reorder, add or remove the parameters of a function or region."""
        record = self._record_around(graph) or self._record(graph)
        old, new = graph.parameters, list(parameters)
        if any(parameter.graph is not graph for parameter in new) or len(set(new)) < len(new):
            raise IRError(f"the parameters of {graph!r} must be its own, each listed once")
        self._assign(graph, "parameters", new)
        if graph.owner:
            self._touched += [graph.owner, *self._jumps.get(graph.owner, ())]
        else:
            self._touched += [user for user, _ in record.sites]
        self._touch_users(set(old).difference(new), old)

    @_edit
    def add_parameter(self, graph: Graph, type: Type = ANY, name: str | None = None) -> Parameter:
        """Give a function or region a last parameter."""
        parameter = Parameter(graph, type, name)
        self.set_parameters(graph, [*graph.parameters, parameter])
        return parameter

    @_edit
    def set_results(self, node: Apply, results: Iterable[Result]) -> None:
        """Reorder, add or remove the results of a node that has several."""
        self._body_of(node)
        old, new = node.results, list(results)
        if any(result.source is not node for result in new) or len(set(new)) < len(new):
            raise IRError(f"the results of {node!r} must be its own, each listed once")
        self._assign(node, "results", new)
        self._touched += [node, *self._jumps.get(node, ())]
        self._touch_users(set(old).difference(new), old)

    def _assign(self, target: object, field: str, value: object) -> None:
        self._undo.append((setattr, target, field, getattr(target, field)))
        setattr(target, field, value)

    def _touch_users(self, gone: set[Any], values: Sequence[Node]) -> None:
        self._touched += [user for v in values if v in gone for user, _ in self._users.get(v, ())]

    # Nodes.

    @_edit
    def insert(self, node: Apply, graph: Graph, before: Apply | None = None) -> None:
        """Put a new node, with its regions, in `graph`: ahead of `before`, or at the end."""
        if node.graph:
            raise IRError(f"{node!r} is already in a body")
        if not self._record_around(graph) or (before and before.graph is not graph):
            raise IRError(f"no such place in a managed function: {graph!r}, before {before!r}")
        for value in node.args:
            _operand(value)
        self._relocate(node, graph, before)

    @_edit
    def remove(self, node: Apply) -> None:
        """Take a node out, whatever its effects. Its values must end up unused."""
        self._bodies.append(self._body_of(node))
        self._relocate(node, None, None)

    @_edit
    def move(self, node: Apply, before: Apply) -> None:
        """Put a managed node ahead of another, in any graph."""
        graph = self._body_of(before)
        self._bodies.append(self._body_of(node))
        if node is before or (node.regions and _holds(node, before)):
            raise IRError(f"{node!r} cannot move into itself")
        self._moved.append(node)
        self._touched.append(node)
        self._relocate(node, graph, before)

    @_edit
    def move_nodes(self, source: Graph, before: Apply) -> None:
        """Move the body of `source`, but for its terminator, ahead of a node of another graph."""
        if before.graph is source:
            raise IRError(f"{source!r} cannot move into itself")
        for node in source.body:
            if not node.op.terminates:
                self.move(node, before)

    @_edit
    def remove_unused_nodes(self) -> None:
        """Drop also the removable nodes that never had a user, which edits alone leave in place."""
        self._released += self._home

    def _relocate(self, node: Apply, graph: Graph | None, before: Apply | None) -> None:
        self._undo.append((self._place, node, node.graph, node.next))
        self._place(node, graph, before)

    def _body_of(self, node: Apply) -> Graph:
        if node not in self._home or not node.graph:
            raise IRError(f"{node!r} is not a node of this manager")
        return node.graph

    # The end of a transaction.

    def _commit(self, validate: bool) -> None:
        done = 0
        while self._suspects or done < len(self._released):
            if self._suspects:
                self._drop_unreachable_functions()
            values, done = self._released[done:], len(self._released)
            for value in values:
                if value not in self._users and (node := self._unused(value)) and removable(node):
                    self._relocate(node, None, None)
        if validate:
            from letrec.ir.validation import Validation

            Validation(self, self._moved).run(self._bodies, self._new_roots)
        else:
            self._known_well_nested = False

    def _roll_back(self, mark: int) -> None:
        while len(self._undo) > mark:
            inverse, *args = self._undo.pop()
            inverse(*args)

    def _close(self) -> None:
        if self._suspects:  # functions that only a failed transaction mentioned
            self._drop_unreachable_functions()
        self._undo, self._touched, self._released, self._new_sites = [], [], [], []
        self._replaced, self._moved, self._bodies, self._new_roots = {}, [], [], []


class Transaction:
    """The context manager of `Manager.transaction`. Afterwards it tells what its edits affected.

    `touched` are the nodes that are new, moved or changed, and `released` the values and labels
    that lost a use. Either may hold duplicates, and nodes that have since gone.
    """

    def __init__(self, manager: Manager, validate: bool) -> None:
        self._manager = manager
        self._validate = validate
        self.touched: list[Apply] = []
        self.released: list[Node] = []

    @property
    def edited(self) -> bool:
        """Whether anything has changed since the open transaction began."""
        return len(self._manager._undo) > self._marks[0]

    def __enter__(self) -> Transaction:
        manager = self._manager
        self._marks = len(manager._undo), len(manager._touched), len(manager._released)
        manager._depth += 1
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        manager = self._manager
        undo, touched, released = self._marks
        manager._depth -= 1
        succeeded = False
        try:
            if kind is None:
                if not manager._depth:
                    manager._commit(self._validate)
                self.touched = manager._touched[touched:]
                self.released = manager._released[released:]
                succeeded = True
        finally:
            if not succeeded:
                manager._roll_back(undo)
                del manager._released[released:]
            if not manager._depth:
                manager._close()


class _ManagedBuilder(Builder):
    def __init__(self, manager: Manager, graph: Graph, before: Apply) -> None:
        super().__init__(graph, before, before.position)
        self._manager = manager

    def insert(self, node: Apply) -> None:
        self._manager.insert(node, self.graph, self.before)

    def exit(self, target: Apply, values: Sequence[Node] = ()) -> None:
        if values and not target.results:
            self._manager.set_results(target, [Result(target, value.type) for value in values])
        super().exit(target, values)


def _operand(value: Node) -> Node:
    if not isinstance(value, Node):
        raise IRError(f"an operand must be a node, not {value!r}")
    return value


def _holds(node: Apply, inner: Apply) -> bool:
    return ancestor_in(node.graph, inner) is node
