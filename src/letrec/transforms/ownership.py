"""Placing reference counts, after Ullrich and de Moura, "Counting Immutable Beans" (2019).

A value that can hold references is either *owned*, and is then consumed or released exactly once
on each path, or *borrowed* from owned roots, whose lives its uses extend. A borrowed parameter has
no roots: the caller keeps it alive. One backward walk finds where each root dies.

Paths that raise release nothing, because a failed call drops its whole heap.
"""

from collections.abc import Iterable

from letrec.analysis.call_graph import call_groups, is_recursive
from letrec.analysis.effects import assigned_fields
from letrec.analysis.type_properties import is_counted
from letrec.ir.control import BLOCK, CALL, EXIT, IF, LOOP, RAISE, REPEAT, UNREACHABLE, is_tail_call
from letrec.ir.nodes import Apply, Graph, Node, Parameter
from letrec.ir.primitive import Effect, Primitive, Role
from letrec.ir.traversal import functions, named_graph
from letrec.ir.types import NONE
from letrec.primitives.array import ANEW, READ_ONLY
from letrec.primitives.heap import GET_FIELD, GET_ITEM, field_of

RETAIN = Primitive("retain", lambda node: NONE, lambda node, value: None, Effect.WRITE)
"""`retain(value)` adds one to the count of each reference in the value."""
RELEASE = Primitive("release", lambda node: NONE, lambda node, value: None, Effect.WRITE)

Roots = dict[Node, None]
"""A set that keeps its order, so that the same program always gets the same code."""


def place_counts(function: Graph) -> set[Parameter]:
    """Add `retain` and `release` nodes to a function and all that it calls.

    Gives the parameters that their functions consume. The others are borrowed.
    """
    program = _Program(function)
    for component in call_groups(function):
        program.choose_owned_parameters(component)
        for member in component:
            _Placement(program, member).run()
    return program.owned_parameters


def _callee(node: Apply) -> Graph:
    graph = named_graph(node.args[0])
    assert graph, "native code calls only known functions"
    return graph


class _Program:
    """What is decided across functions: which reads may borrow, and which parameters."""

    def __init__(self, entry: Graph) -> None:
        self.owned_parameters: set[Parameter] = set()
        self.overwritten = assigned_fields(functions(entry), appended=False)

    def counted(self, values: Iterable[Node]) -> list[Node]:
        """Those of the values that may need counting. Constants never do."""
        return [value for value in values if value.graph and is_counted(value.type)]

    def borrows(self, node: Apply) -> bool:
        """Whether a node's value lives as long as its operands do."""
        if node.op in (GET_FIELD, GET_ITEM):
            return field_of(node) not in self.overwritten
        # These two views have an owner of their own.
        return node.op.has(Role.VIEWED) and node.op not in (READ_ONLY, ANEW)

    def roots(self, function: Graph) -> dict[Node, Roots]:
        """The roots of each counted value. An owned value is its own."""
        roots: dict[Node, Roots] = {
            parameter: {parameter: None} if parameter in self.owned_parameters else {}
            for parameter in self.counted(function.parameters)
        }
        for node in function.walk():
            bound = [parameter for region in node.regions for parameter in region.parameters]
            for value in self.counted([node, *node.results, *bound]):
                if self.borrows(node):
                    roots[value] = {root: None for arg in node.args for root in roots.get(arg, ())}
                else:
                    roots[value] = {value: None}
        return roots

    def choose_owned_parameters(self, component: list[Graph]) -> None:
        """A jump leaves no caller to release its arguments, so the parameters must take them."""
        if not is_recursive(component):
            return
        members = set(component)
        jumps = {
            function: [n for n in function.walk() if is_tail_call(n) and _callee(n) in members]
            for function in component
        }
        todo = [function for function in component if jumps[function]]
        while todo:
            function = todo.pop()
            roots = self.roots(function)
            for call in jumps[function]:
                callee = _callee(call)
                for arg, parameter in zip(call.args[1:], callee.parameters, strict=True):
                    if roots.get(arg) and parameter not in self.owned_parameters:
                        self.owned_parameters.add(parameter)
                        todo.append(callee)

    def operands(self, node: Apply) -> tuple[list[Node], list[Node]]:
        """The counted operands that a node consumes, and those that it only looks at."""
        if node.op is CALL:
            pairs = list(zip(node.args[1:], _callee(node).parameters, strict=True))
            consumed = [arg for arg, parameter in pairs if parameter in self.owned_parameters]
            lent = [arg for arg, parameter in pairs if parameter not in self.owned_parameters]
        else:
            consumed = node.operands(Role.KEPT)
            lent = node.operands(~Role.KEPT) if consumed else node.args
        return self.counted(consumed), self.counted(lent)


class _Placement:
    """The backward walk over one function. `live` is the set of roots that are still needed."""

    def __init__(self, program: _Program, function: Graph) -> None:
        self.program = program
        self.function = function
        self.roots = program.roots(function)
        self.live_after: dict[Apply, Roots] = {}
        self.live_at_head: dict[Apply, Roots] = {}
        self.live_into: dict[Graph, Roots] = {}

    def run(self) -> None:
        live: Roots = {}
        # In reverse source order, a structured node comes after its regions and what follows it.
        for node in reversed(list(self.function.walk())):
            graph, previous = node.graph, node.prev
            assert graph
            if node.op.terminates:
                live = dict(self._live_at_target(node))
            elif node.op in (IF, LOOP, BLOCK):
                live = self._enter_regions(node)
            elif node.regions:
                live = dict(self.live_after[node])
            else:
                self._define(node, live)
            self._use(node, live)
            if previous is None:
                self.live_into[graph] = live
            elif previous.regions:
                self._define(previous, live)
                self.live_after[previous] = live
                if previous.op is LOOP:
                    self.live_at_head[previous] = self._needed_by_loop(previous)
        parameters = self._roots_of(self.function.parameters)
        self._release_on_entry(self.function, parameters)

    def _roots_of(self, values: Iterable[Node]) -> Roots:
        return {root: None for value in values for root in self.roots.get(value, ())}

    def _live_at_target(self, terminator: Apply) -> Roots:
        if terminator.op is EXIT:
            return self.live_after[terminator.attr]
        return self.live_at_head[terminator.attr] if terminator.op is REPEAT else {}

    def _needed_by_loop(self, loop: Apply) -> Roots:
        """The roots from outside that the body uses, or that are live where it leaves to."""
        (body,) = loop.regions
        inside, needed = {body}, self._roots_of(())
        for node in body.walk():
            inside.update(node.regions)
            needed |= self._roots_of(node.args)
            leaves = node.op is EXIT or (node.op is REPEAT and node.attr is not loop)
            if leaves and node.attr.graph not in inside:
                needed |= self._live_at_target(node)
        return {root: None for root in needed if root.graph not in inside}

    def _enter_regions(self, node: Apply) -> Roots:
        live = dict(self.live_at_head.get(node, ()))
        for region in node.regions:
            live |= {root: None for root in self.live_into[region] if root.graph is not region}
        for region in node.regions:
            self._release_on_entry(region, live | self._roots_of(region.parameters))
        return live

    def _release_on_entry(self, graph: Graph, available: Roots) -> None:
        last = graph.body.last
        assert last
        if last.op in (RAISE, UNREACHABLE) and not any(node.regions for node in graph.body):
            return
        unneeded = [root for root in available if root not in self.live_into[graph]]
        _insert(graph, graph.body.first, RELEASE, unneeded)

    def _define(self, node: Apply, live: Roots) -> None:
        """Account for the owned values that a node gives."""
        assert node.graph
        if node not in self.roots and not node.results:
            return
        owned = [value for value in (node, *node.results) if value in self.roots.get(value, ())]
        _insert(node.graph, node.next, RELEASE, [value for value in owned if value not in live])
        for value in owned:
            live.pop(value, None)

    def _use(self, node: Apply, live: Roots) -> None:
        """Count the operands of a node, and make `live` what is needed ahead of it."""
        assert node.graph
        if self.roots.keys().isdisjoint(node.args):
            return
        consumed, lent = self.program.operands(node)
        held = self._roots_of(lent)
        if not node.op.terminates:
            # Each insertion goes right after the node, so they run in the opposite order.
            _insert(node.graph, node.next, RELEASE, [root for root in held if root not in live])
            if node.op in (GET_FIELD, GET_ITEM) and node in self.roots.get(node, ()):
                _insert(node.graph, node.next, RETAIN, [node])
        live |= held
        dying = {root: None for root in self._roots_of(consumed) if root not in live}
        live |= dying
        for value in consumed:
            if value in dying:
                del dying[value]  # its last use: the reference moves
            else:
                _insert(node.graph, node, RETAIN, [value])
        _insert(node.graph, node, RELEASE, dying)


def _insert(graph: Graph, before: Apply | None, op: Primitive, values: Iterable[Node]) -> None:
    for value in values:
        graph.body.insert(Apply(op, [value], type=NONE), before)
