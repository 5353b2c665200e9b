"""What lowering statements, expressions and patterns share: variables and structured control."""

import ast
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from letrec.dataclass import dataclass
from letrec.errors import Position
from letrec.frontend import ops
from letrec.frontend.ops import Function, Local
from letrec.frontend.scopes import Scope
from letrec.host.bindings import Binding
from letrec.ir.builder import Builder, constant
from letrec.ir.control import BLOCK, IF
from letrec.ir.nodes import Apply, Graph, Node
from letrec.ir.primitive import Primitive
from letrec.ir.types import ANY, NONE


@dataclass(frozen=True)
class SharedVariable:
    """A variable that closures share: `node` is the cell."""

    node: Node


Place = Local | SharedVariable | Function | Binding
"""Where a name lives. A `Function` is a local function that its group refers to directly."""


@dataclass(frozen=True)
class Home:
    """Where a top-level function and the functions inside it come from."""

    file: str
    globals: dict[str, Any]
    in_library: bool

    def position(
        self, node: ast.expr | ast.stmt | ast.pattern, function: str | None = None
    ) -> Position:
        end = node.end_col_offset if node.end_lineno == node.lineno else None
        return Position(self.file, node.lineno, node.col_offset, end, function=function)


class Emitter:
    """Writes the body of one function."""

    def __init__(self, function: Function, scope: Scope, home: Home) -> None:
        self.function = function
        self.scope = scope
        self.home = home
        self.builder = Builder(function, position=function.position)
        self.places: dict[str, Place] = {}
        self.slot_scope: Graph = function

    def emit(self, op: Primitive, *args: Node, attr: Any = None) -> Apply:
        builder = self.builder
        builder.graph.body.insert(node := Apply(op, args, attr, ANY, builder.position))
        return node

    def apply(self, function: Any, *args: Any, labels: Sequence[str | None] = ()) -> Node:
        """A call. What is not a node yet, the function too, becomes a constant."""
        operands = [arg if isinstance(arg, Node) else constant(arg) for arg in (function, *args)]
        return self.emit(ops.APPLY, *operands, attr=tuple(labels) if any(labels) else None)

    def unsupported(self, what: str, hint: str | None = None) -> Node:
        return self.emit(ops.UNSUPPORTED, attr=(f"{what} is not supported", hint))

    @contextmanager
    def at(self, node: ast.expr | ast.stmt | ast.pattern) -> Iterator[None]:
        saved = self.move_to(node)
        yield
        self.builder.position = saved

    def move_to(self, node: ast.expr | ast.stmt | ast.pattern) -> Position | None:
        """Write at the place of a node from now on, and give the one before.

        No message shows a line of the library, but a generator is known by its place.
        """
        saved = self.builder.position
        if not self.home.in_library or type(node) is ast.GeneratorExp:
            self.builder.position = self.home.position(node, self.function.name)
        return saved

    def place(self, name: str) -> Place:
        place = self.places.get(name) or Binding(self.home.globals, name)
        if isinstance(place, Local) and place.scope is not self.slot_scope:
            place.pinned = True
        return place

    def declare(self, name: str, *, cell: bool) -> None:
        if cell:
            self.places[name] = SharedVariable(self.emit(ops.NEW_CELL, attr=name))
        else:
            self.places[name] = Local(name, self.slot_scope)

    def load(self, name: str) -> Node:
        match self.place(name):
            case Local() as slot:
                return self.get(slot)
            case SharedVariable(node):
                return self.emit(ops.GET_CELL, node, attr=name)
            case Function() as function:
                return function.constant()
            case binding:
                return self.emit(ops.GET_EXTERNAL, attr=(binding, name))

    def store(self, name: str, value: Node) -> None:
        match self.place(name):
            case Local() as slot:
                self.set(slot, value)
            case SharedVariable(node):
                self.emit(ops.SET_CELL, node, value, attr=name)
            case binding:
                self.emit(ops.SET_EXTERNAL, value, attr=(binding, name))

    def temporary(self, value: Node | None = None) -> Local:
        slot = Local(None, self.slot_scope)
        if value:
            self.set(slot, value)
        return slot

    def get(self, slot: Local) -> Node:
        return self.emit(ops.GET, attr=slot)

    def set(self, slot: Local, value: Node) -> None:
        self.emit(ops.SET, value, attr=slot)

    @contextmanager
    def region(self, owner: Apply) -> Iterator[Graph]:
        """A new region of `owner`, which exits it unless the `with` block ends it otherwise."""
        builder = self.builder
        outer, builder.graph = builder.graph, owner.add_region()
        yield builder.graph
        if not builder.graph.terminator:
            builder.exit(owner)
        builder.graph = outer

    @contextmanager
    def block(self) -> Iterator[Apply]:
        node = self.builder.emit(BLOCK, type=NONE)
        with self.region(node):
            yield node

    def fork(self, value: Node) -> Apply:
        """An `if` on the truth of `value`, still without its two regions."""
        return self.builder.emit(IF, self.apply(bool, value), type=NONE)

    def exit_if(self, value: Node, truth: bool, target: Apply) -> None:
        node = self.fork(value)
        for arm in (True, False):
            with self.region(node):
                if arm is truth:
                    self.builder.exit(target)
