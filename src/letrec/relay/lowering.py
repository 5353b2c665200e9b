"""From the checked syntax tree to untyped IR, with nested graphs as closures."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from letrec.errors import CompileError
from letrec.frontend.ops import Function
from letrec.ir.builder import Builder, constant
from letrec.ir.control import BLOCK, CALL, IF, UNREACHABLE
from letrec.ir.nodes import Apply, Graph, Node
from letrec.ir.primitive import Primitive
from letrec.ir.types import ANY, NONE, Scalar
from letrec.relay import primitives as p
from letrec.relay import syntax as s
from letrec.relay.checker import Checked
from letrec.relay.declarations import at
from letrec.relay.sharing import BindingScope, Placement
from letrec.relay.source import QuotedPosition
from letrec.relay.types import Compound, Constructor, Hole, Tensor, TypeParameter, resolved, walk
from letrec.relay.values import DataValue
from letrec.relay.walking import Walk, each, finish


@dataclass(frozen=True)
class CheckedModule:
    """A checked module."""

    definitions: Sequence[s.Definition]
    checked: Checked
    classes: Mapping[Constructor, type[DataValue]]

    @cached_property
    def unchecked(self) -> set[Tensor]:
        """The types with known extents that a caller may have put inside data or a reference.

        Compiled code checks those where an operator meets them, which saves a walk in each call.
        """
        holders = [field for constructor in self.classes for field in constructor.fields]
        for definition in self.definitions:
            with at(definition.place):
                signature = resolved(self.checked.signatures[definition.function].type)
            compounds = (part for part in walk(signature) if isinstance(part, Compound))
            holders += (part for part in compounds if part.head not in ("fn", "tuple"))
        tensors = (part for holder in holders for part in walk(holder) if isinstance(part, Tensor))
        return {tensor for tensor in tensors if any(size is not None for size in tensor.shape)}


def lower(program: CheckedModule) -> dict[str, Function]:
    """New graphs for the module's functions."""
    graphs = {d.name: Function(d.name, d.place, in_library=False) for d in program.definitions}
    arrays: dict[int, p.TensorConstant] = {}
    for definition in program.definitions:
        lowering = _Lowering(program, graphs, arrays, definition.function)
        finish(lowering.function(definition.function, graphs[definition.name]))
    return graphs


class _Lowering:
    """Writes one global function and the functions inside it."""

    def __init__(
        self,
        program: CheckedModule,
        graphs: Mapping[str, Function],
        arrays: dict[int, p.TensorConstant],
        root: s.Lambda,
    ) -> None:
        self.program, self.graphs, self.arrays = program, graphs, arrays
        self.placement = Placement(root, program.checked.shared)
        self.scope = BindingScope(None, 0)
        self.builders: dict[BindingScope, Builder] = {}
        """Where each open scope goes on. An outer one stands ahead of the branch being written."""
        self.values: dict[s.Syntax, tuple[Node, BindingScope]] = {}

    @property
    def builder(self) -> Builder:
        return self.builders[self.scope]

    def emit(self, place: QuotedPosition, op: Primitive, *args: Node, attr: Any = None) -> Apply:
        self.builder.position = place
        structured = op is IF or op is BLOCK or op.terminates
        return self.builder.emit(op, *args, attr=attr, type=NONE if structured else ANY)

    def bind(self, variable: s.Binder, value: Node) -> None:
        if isinstance(value, Apply):
            value.name = value.name or variable.name
        self.values[variable] = value, self.scope

    # Scopes

    def enter(self, body: s.Syntax, graph: Graph) -> BindingScope:
        """Start writing `body` into `graph`, and give the scope to go back to."""
        outer, self.scope = self.scope, self.placement.scopes[body]
        self.builders[self.scope] = Builder(graph, position=body.place)
        return outer

    def function(self, function: s.Lambda, graph: Graph) -> Walk[None]:
        outer = self.enter(function.body, graph)
        for variable in function.parameters:
            self.bind(variable, graph.add_parameter(name=variable.name))
        yield self.conclude(function.body, None)
        self.scope = outer

    def conclude(self, node: s.Syntax, label: Apply | None) -> Walk[None]:
        """Write `node` as the result of `label`, or else of the function."""
        value = yield self.value(node)
        if label:
            self.builder.exit(label, [value])
        else:
            self.builder.ret(value)

    def open(self, place: QuotedPosition, op: Primitive, *args: Node) -> Apply:
        """A structured node with one result."""
        node = self.emit(place, op, *args)
        node.add_result(ANY)
        return node

    def branches(self, node: s.If) -> Walk[Node]:
        fork = self.open(node.place, IF, (yield self.value(node.test)))
        builder, before = self.builder, self.builder.before
        builder.before = fork
        for body in (node.then, node.otherwise):
            outer = self.enter(body, fork.add_region())
            yield self.conclude(body, fork)
            self.scope = outer
        builder.before = before
        return fork.results[0]

    def match(self, node: s.Match) -> Walk[Node]:
        subject = yield self.value(node.subject)
        whole = self.open(node.place, BLOCK)
        clauses = Builder(whole.add_region(), position=node.place)
        builder, before = self.builder, self.builder.before
        builder.before = whole
        for clause in node.clauses:
            attempt = clauses.emit(BLOCK, type=NONE)
            outer = self.enter(clause.body, attempt.add_region())
            self.pattern(clause.pattern, subject, attempt)
            yield self.conclude(clause.body, whole)
            self.scope = outer
        builder.before = before
        clauses.emit(p.NO_MATCH, type=ANY)
        clauses.emit(UNREACHABLE, type=NONE)
        return whole.results[0]

    def pattern(self, whole: s.Syntax, subject: Node, failed: Apply) -> None:
        """Bind the pattern's variables, or exit `failed`."""
        todo = [(whole, subject)]
        while todo:
            pattern, subject = todo.pop()
            if isinstance(pattern, s.Binder):
                self.bind(pattern, subject)
            if not isinstance(pattern, s.Destructure):
                continue
            cls = self.program.classes.get(pattern.constructor)
            if cls:
                test = self.emit(pattern.place, p.MADE_BY, subject, attr=cls)
                self.builder.branch(test, tuple, lambda: self.builder.exit(failed))
            for index, part in enumerate(pattern.parts):
                if not isinstance(part, s.Wildcard):
                    op, attr = (p.FIELD, (cls, f"_{index}")) if cls else (p.ITEM, index)
                    todo.append((part, self.emit(part.place, op, subject, attr=attr)))

    # Expressions

    def value(self, node: s.Syntax) -> Walk[Node]:
        place = node.place
        found: Node
        match node:
            case s.Name(target=s.Lambda() as function):
                found = yield self.value(function)
            case s.Name():
                found = yield self.name(node)
            case s.Number(value=value) | s.Meta(value=value) if value.ndim == 0:
                found = constant(value.item(), Scalar(value.dtype))
            case s.Meta():
                array = p.TensorConstant(f"{node.key}[{node.index}]", node.value)
                found = self.emit(
                    place, p.ARRAY, attr=self.arrays.setdefault(id(node.value), array)
                )
            case s.Call():
                found = yield self.call(node)
            case s.TupleOf():
                found = self.emit(place, p.TUPLE, *(yield each(self.value, node.items)))
            case s.Projection():
                found = self.emit(place, p.ITEM, (yield self.value(node.source)), attr=node.index)
            case s.RefOperation():
                found = self.emit(
                    place, p.REFERENCES[node.kind], *(yield each(self.value, node.args))
                )
            case s.Braces():
                for statement in node.statements:
                    if not isinstance(statement, s.GraphBinding):
                        yield self.value(statement)
                found = yield self.value(node.result)
            case s.Let(value=s.Lambda() as function):
                graph = Function(node.variable.name, place, in_library=False)
                self.bind(node.variable, found := graph.constant())
                yield self.function(function, graph)
            case s.Let(value=s.Syntax() as bound):
                self.bind(node.variable, found := (yield self.value(bound)))
            case s.Lambda():
                found = (graph := Function("fn", place, in_library=False)).constant()
                yield self.function(node, graph)
            case s.If():
                found = yield self.branches(node)
            case _:
                assert isinstance(node, s.Match)
                found = yield self.match(node)
        return found

    def name(self, name: s.Name) -> Walk[Node]:
        target = name.target
        if isinstance(target, s.Definition):
            return self.graphs[target.name].constant()
        if isinstance(target, Constructor):
            return self.constructor(name) if target.fields else self.construct(name, [])
        if isinstance(target, s.GraphBinding) and target not in self.values:
            here, self.scope = self.scope, self.placement.home[target]
            self.values[target] = (yield self.value(target.value)), self.scope
            self.scope = here
        value, scope = self.values.get(target, (None, self.scope))
        if value is None or scope.common(self.scope) is not scope:
            message = f"a graph binding that reads `{name.text}` is used outside its scope"
            raise CompileError(message, name.place)
        return value

    def call(self, call: s.Call) -> Walk[Node]:
        callee = call.callee
        if call.operation:
            args = list((yield each(self.value, call.args)))
            for index, type_ in enumerate(self.program.checked.operands[call]):
                if not self.program.unchecked.isdisjoint(walk(type_)):
                    args[index] = self.emit(call.place, p.ADMIT, args[index], attr=type_)
            return self.emit(call.place, p.OPERATOR, *args, attr=p.Computing(call.operation))
        if isinstance(callee, s.Name) and isinstance(callee.target, Constructor):
            return self.construct(callee, (yield each(self.value, call.args)))
        return self.emit(call.place, CALL, *(yield each(self.value, [callee, *call.args])))

    def making(self, name: s.Name) -> p.Making:
        with at(name.place):
            type_ = resolved(self.program.checked.constructed[name])
        is_open = any(isinstance(part, Hole | TypeParameter) for part in walk(type_))
        return p.Making(self.program.classes[name.target], None if is_open else type_)

    def construct(self, name: s.Name, fields: list[Node]) -> Node:
        return self.emit(name.place, p.CONSTRUCT, *fields, attr=self.making(name))

    def constructor(self, name: s.Name) -> Node:
        """A constructor as a function."""
        builder = Builder(Function(name.text, name.place, in_library=False), position=name.place)
        fields = [builder.graph.add_parameter() for _ in name.target.fields]
        builder.ret(builder.emit(p.CONSTRUCT, *fields, attr=self.making(name), type=ANY))
        return builder.graph.constant()
