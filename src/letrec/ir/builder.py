"""Writing IR, node by node."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from letrec.errors import Position
from letrec.ir.control import BLOCK, CALL, EXIT, IF, LOOP, REPEAT, RETURN
from letrec.ir.nodes import NULL, Apply, Constant, Graph, Node
from letrec.ir.primitive import Primitive
from letrec.ir.types import ANY, BOOL, FLOAT, INT, NONE, STR, Scalar, Static, Type

_LITERALS: dict[Any, Type] = {bool: BOOL, int: INT, float: FLOAT, str: STR}


def constant(value: Any, type: Type | None = None) -> Constant:
    """A constant. Numbers are kept as NumPy scalars of the type's dtype."""
    if type is None:
        type = NONE if value is None else _LITERALS.get(value.__class__) or Static(value)
    return Constant(type.dtype.type(value) if isinstance(type, Scalar) else value, type)


def null(type: Type) -> Constant:
    """The empty value of a type: zero for a number, and `NULL` for what is not static."""
    if isinstance(type, Scalar):
        return constant(0, type)
    return Constant(type.value if isinstance(type, Static) else NULL, type)


def _operand(value: object) -> Node:
    if isinstance(value, Node):
        return value
    return value.constant() if isinstance(value, Graph) else constant(value)


class Builder:
    """Adds nodes to `graph`, at its end or ahead of the node `before`."""

    def __init__(
        self, graph: Graph, before: Apply | None = None, position: Position | None = None
    ) -> None:
        self.graph = graph
        self.before = before
        self.position = position

    @staticmethod
    def ahead_of(node: Apply) -> Builder:
        """One that writes just before a node that no manager holds, and at its position."""
        assert node.graph
        return Builder(node.graph, node, node.position)

    def emit(self, op: Primitive, *args: Node, attr: Any = None, type: Type | None = None) -> Apply:
        """Add a node. Without `type`, the primitive's type rule gives it."""
        node = Apply(op, args, attr, type or ANY, self.position)
        if type is None:
            node.type = op.typing(node)
        self.insert(node)
        return node

    def insert(self, node: Apply) -> None:
        """Add a node that was made elsewhere."""
        self.graph.body.insert(node, self.before)

    @contextmanager
    def inside(self, graph: Graph, before: Apply | None = None) -> Iterator[None]:
        """Build in another graph for the length of a `with` block."""
        saved = self.graph, self.before
        self.graph, self.before = graph, before
        try:
            yield
        finally:
            self.graph, self.before = saved

    def call(self, function: Graph, *args: Node) -> Apply:
        return self.emit(CALL, function.constant(), *args)

    def apply(self, op: Primitive, *args: Node | Graph | bool | int | float | str) -> Apply:
        """`emit` for IR written by hand: functions and Python literals become constants."""
        return self.emit(op, *map(_operand, args))

    def ret(self, value: Node) -> None:
        self.emit(RETURN, value)

    def exit(self, target: Apply, values: Sequence[Node] = ()) -> None:
        """Leave `target`. The first exit that has values fixes the types of its results."""
        if not target.results:
            for value in values:
                target.add_result(value.type)
        self.emit(EXIT, *values, attr=target)

    def repeat(self, loop: Apply, values: Sequence[Node] = ()) -> None:
        self.emit(REPEAT, *values, attr=loop)

    def branch(
        self,
        test: Node,
        then: Callable[[], Sequence[Node] | None],
        otherwise: Callable[[], Sequence[Node] | None] = tuple,
    ) -> list[Node]:
        """An `if`. Each function builds an arm and gives its values, or ends the arm itself."""
        node = self.emit(IF, test, type=NONE)
        for arm in (then, otherwise):
            with self.inside(node.add_region()):
                values = arm()
                if not self.graph.terminator:
                    self.exit(node, values or ())
        return list(node.results)

    @contextmanager
    def when(self, test: Node) -> Iterator[None]:
        """An `if` with one arm, which the `with` block builds."""
        node = self.emit(IF, test, type=NONE)
        with self.inside(node.add_region()):
            yield
            if not self.graph.terminator:
                self.exit(node)
        with self.inside(node.add_region()):
            self.exit(node)

    def exit_if(self, test: Node, target: Apply, values: Sequence[Node] = ()) -> None:
        with self.when(test):
            self.exit(target, values)

    @contextmanager
    def block(self) -> Iterator[Apply]:
        """A `block`, whose body the `with` block builds. Exits from it give it its `results`."""
        node = self.emit(BLOCK, type=NONE)
        with self.inside(node.add_region()):
            yield node

    @contextmanager
    def loop(self, initial: Iterable[Node] = ()) -> Iterator[Apply]:
        """A `loop`, whose body the `with` block builds. Its variables are `graph.parameters`."""
        node = self.emit(LOOP, *initial, type=NONE)
        body = node.add_region()
        for value in node.args:
            body.add_parameter(value.type)
        with self.inside(body):
            yield node
