"""Where graph bindings run.

`%0 = e` names a node of a graph. The node runs once, in the innermost scope that holds all its
uses, just before the first of them. A scope is the body of a function, a branch or a clause.
"""

from __future__ import annotations

import heapq
from collections.abc import Mapping
from dataclasses import dataclass

from letrec.errors import CompileError
from letrec.relay import syntax as s
from letrec.relay.source import MAX_NESTING


@dataclass(frozen=True, eq=False)
class BindingScope:
    parent: BindingScope | None
    depth: int

    def common(self, other: BindingScope) -> BindingScope:
        a, b = self, other
        while a is not b:
            a, b = (a, b) if a.depth >= b.depth else (b, a)
            assert a.parent
            a = a.parent
        return a


class Placement:
    """The scopes of one global function by their bodies, and the `home` of each node in use."""

    def __init__(self, function: s.Lambda, numbers: Mapping[s.GraphBinding, int]) -> None:
        self.scopes: dict[s.Syntax, BindingScope] = {}
        self.home: dict[s.GraphBinding, BindingScope] = {}
        self._numbers = numbers
        # Latest first, so that every use of a node is placed before the node is.
        self._waiting: list[tuple[int, s.GraphBinding]] = []
        self._visit(function, BindingScope(None, 0))
        while self._waiting:
            node = heapq.heappop(self._waiting)[1]
            self._visit(node.value, self.home[node])

    def _visit(self, root: s.Syntax, scope: BindingScope) -> None:
        todo = [(root, scope)]
        while todo:
            node, scope = todo.pop()
            if isinstance(node, s.Name) and isinstance(used := node.target, s.GraphBinding):
                if used not in self.home:
                    heapq.heappush(self._waiting, (-self._numbers[used], used))
                self.home[used] = scope.common(self.home.get(used, scope))
            operands, bodies = _parts(node)
            todo += [(operand, scope) for operand in operands]
            for body in bodies:
                if scope.depth >= MAX_NESTING:
                    message = f"branches and functions nest deeper than the limit of {MAX_NESTING}"
                    raise CompileError(message, body.place)
                self.scopes[body] = BindingScope(scope, scope.depth + 1)
                todo.append((body, self.scopes[body]))


def _parts(node: s.Syntax) -> tuple[list[s.Syntax], list[s.Syntax]]:
    """What runs whenever `node` does, and the bodies that are scopes of their own."""
    match node:
        case s.Call():
            return [node.callee, *node.args], []
        case s.TupleOf(items=items) | s.RefOperation(args=items):
            return items, []
        case s.Name(target=s.Lambda() as function):
            return [function], []
        case s.Projection(source=inner) | s.Let(value=s.Syntax() as inner):
            return [inner], []
        case s.Braces():
            return [*node.statements, node.result], []
        case s.If():
            return [node.test], [node.then, node.otherwise]
        case s.Match():
            return [node.subject], [clause.body for clause in node.clauses]
        case s.Lambda():
            return [], [node.body]
    return [], []
