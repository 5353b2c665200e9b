"""Graphs and their nodes.

A graph has parameters and an ordered body that ends in a terminator. It is either a function or a
region owned by a structured node (`if`, `loop`, `block`). A region reads the nodes around it
freely and never becomes a run-time value. A function that reads another graph's node is a closure.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import cache
from itertools import compress, count
from typing import Any, NoReturn

from letrec.errors import Position
from letrec.ir.primitive import Primitive, Role
from letrec.ir.types import ANY, CODE, Type

_serials = count()
_GAP = 1 << 24


class Node:
    """A value. `name` is the user's name for it, if any."""

    __slots__ = ("name", "type")

    graph: Graph | None
    """The graph that defines this value. Constants belong to none."""

    def __init__(self, type: Type, name: str | None = None) -> None:
        self.type = type
        self.name = name

    def is_call(self, op: Primitive) -> bool:
        return isinstance(self, Apply) and self.op is op


class Constant(Node):
    """A number, a string, the object of a `Static` type, a graph, or `NULL`."""

    __slots__ = ("value",)

    graph = None

    def __init__(self, value: Any, type: Type) -> None:
        self.value, self.type, self.name = value, type, None

    def __repr__(self) -> str:
        return f"<constant {self.value!r}>"


class _Null:
    def __repr__(self) -> str:
        return "null"


NULL = _Null()
"""A value of any type that holds nothing: its numbers are zero and its references absent.

It fills results on paths that do not use them, and is the shadow of what has no derivative.
"""


class Parameter(Node):
    """An input of a function, or a variable that a region binds."""

    __slots__ = ("graph",)

    graph: Graph

    def __init__(self, graph: Graph, type: Type, name: str | None = None) -> None:
        self.graph, self.type, self.name = graph, type, name

    def __repr__(self) -> str:
        return f"<parameter {self.name or '_'}: {self.type}>"


class Result(Node):
    """One of the values of a node that has several, such as a `loop`."""

    __slots__ = ("source",)

    def __init__(self, source: Apply, type: Type, name: str | None = None) -> None:
        super().__init__(type, name)
        self.source = source

    @property
    def graph(self) -> Graph | None:  # type: ignore[override]
        return self.source.graph

    def __repr__(self) -> str:
        return f"<result {self.name or '_'} of {self.source.op}: {self.type}>"


class _Nothing(list[Any]):
    """The regions or results of all nodes that have none, which spares each two lists."""

    def _refuse(self, *args: Any) -> NoReturn:
        raise TypeError("use `add_region` or `add_result`, or assign a new list")

    append = extend = insert = __setitem__ = _refuse

    def __iadd__(self, items: Iterable[Any]) -> Any:  # type: ignore[misc]
        return list(items)


_NOTHING = _Nothing()


class Apply(Node):
    """A primitive applied to operands. `attr` is its compile-time argument.

    Most are their own value. Those with `regions` or several values give theirs in `results`.
    `order` rises along a body, and `serial` with the time of creation.
    """

    __slots__ = (
        "args", "attr", "graph", "next", "op", "order", "position", "prev", "regions", "results",
        "serial",
    )  # fmt: skip

    def __init__(
        self,
        op: Primitive,
        args: Iterable[Node] = (),
        attr: Any = None,
        type: Type = ANY,
        position: Position | None = None,
    ) -> None:
        self.type, self.name = type, None
        self.op = op
        self.args = list(args)
        self.attr = attr
        self.position = position
        self.regions: list[Graph] = _NOTHING
        self.results: list[Result] = _NOTHING
        self.graph = None
        self.prev: Apply | None = None
        self.next: Apply | None = None
        self.order = 0
        self.serial = next(_serials)

    def operands(self, role: Role) -> list[Node]:
        """Those that have this role, or one of these."""
        roles = self.op.roles
        if roles is None or not roles.include(role):
            return []
        return list(compress(self.args, _have(roles.of(self), role)))

    def role(self, index: int) -> Role:
        """That of an operand. A primitive without roles may keep any."""
        return self.op.roles.of(self)[index] if self.op.roles else Role.KEPT

    def add_region(self, name: str = "") -> Graph:
        region = Graph(name, self.position)
        region.owner = self
        self.regions += [region]
        return region

    def add_result(self, type: Type, name: str | None = None) -> Result:
        self.results += [Result(self, type, name)]
        return self.results[-1]

    def __repr__(self) -> str:
        return f"<{self.op} {self.name or '_'}: {self.type}>"


@cache
def _have(roles: tuple[Role, ...], wanted: Role) -> tuple[bool, ...]:
    return tuple(bool(own & wanted) for own in roles)


class Body:
    """The nodes of a graph in order: a linked list, so that an edit costs O(1).

    Iteration survives removal of the node that it is at.
    """

    __slots__ = ("first", "graph", "last")

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.first: Apply | None = None
        self.last: Apply | None = None

    def insert(self, node: Apply, before: Apply | None = None) -> None:
        """Put `node` ahead of `before`, or at the end."""
        after = before.prev if before else self.last
        node.graph, node.prev, node.next = self.graph, after, before
        if after:
            after.next = node
        else:
            self.first = node
        if before:
            before.prev = node
        else:
            self.last = node
        if after and before:
            self._number(after)
        elif after:
            node.order = after.order + _GAP
        else:
            node.order = before.order - _GAP if before else 0

    @staticmethod
    def _number(start: Apply) -> None:
        """Give the node after `start` its order, spreading out those that crowd it.

        This is Dietz and Sleator's order maintenance: amortised O(log n).
        """
        assert start.next
        run, end = [start.next], start.next.next
        while end and end.order - start.order <= (len(run) + 1) ** 2:
            run.append(end)
            end = end.next
        step = (end.order - start.order) // (len(run) + 1) if end else _GAP
        for index, node in enumerate(run, 1):
            node.order = start.order + index * step

    def remove(self, node: Apply) -> None:
        if node.prev:
            node.prev.next = node.next
        else:
            self.first = node.next
        if node.next:
            node.next.prev = node.prev
        else:
            self.last = node.prev
        node.graph = node.prev = node.next = None

    def __iter__(self) -> Iterator[Apply]:
        node = self.first
        while node is not None:
            following = node.next
            yield node
            node = following

    def __reversed__(self) -> Iterator[Apply]:
        node = self.last
        while node:
            preceding = node.prev
            yield node
            node = preceding


class Graph:
    """A function, or a region of the structured node `owner`."""

    def __init__(self, name: str = "", position: Position | None = None) -> None:
        self.name = name
        self.position = position
        self.parameters: list[Parameter] = []
        self.body = Body(self)
        self.result_type: Type = ANY
        self.owner: Apply | None = None

    def add_parameter(self, type: Type = ANY, name: str | None = None) -> Parameter:
        self.parameters.append(Parameter(self, type, name))
        return self.parameters[-1]

    def constant(self) -> Constant:
        """An operand that names this function."""
        return Constant(self, CODE)

    @property
    def terminator(self) -> Apply | None:
        """The node that ends the body, or None while the graph is being built."""
        last = self.body.last
        return last if last and last.op.terminates else None

    def walk(self) -> Iterator[Apply]:
        """Every node of the body and of its regions, in source order."""
        # Every pass spends its time here, so the lists are followed without `Body.__iter__`.
        todo: list[Graph | Apply | None] = [self]
        while todo:
            start = todo.pop()
            node = start.body.first if isinstance(start, Graph) else start
            while node is not None:
                following = node.next
                yield node
                if node.regions:
                    todo.append(following)
                    todo += node.regions[::-1]
                    break
                node = following

    def __repr__(self) -> str:
        return f"<graph {self.name}>"

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        from letrec.ir.drawing import draw  # a notebook's hook; drawing builds on this module

        return draw(self)._repr_mimebundle_()
