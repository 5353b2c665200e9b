"""Lowering functions: signatures, captured variables and groups of local functions."""

import ast
from collections.abc import Mapping
from functools import cache
from inspect import CO_GENERATOR, Parameter, Signature
from types import FunctionType, NoneType
from typing import Any

from letrec.errors import Position
from letrec.frontend import ops
from letrec.frontend.defaults import default_bindings
from letrec.frontend.emitter import Home, Place, SharedVariable
from letrec.frontend.liveness import find_live_slots
from letrec.frontend.mangling import written_name
from letrec.frontend.ops import Function, Local
from letrec.frontend.scopes import (
    Scope,
    defaults,
    generators_with_results,
    only_reads_keywords,
    parameters,
)
from letrec.frontend.source import Definition, definition
from letrec.frontend.statements import Statements
from letrec.host.bindings import Binding
from letrec.host.closures import PythonFunction, nested_code
from letrec.host.reflection import is_foreign
from letrec.ir.builder import constant, null
from letrec.ir.nodes import Node
from letrec.ir.types import UNBOUND
from letrec.transforms import passes


def lower(function: FunctionType, resumable: frozenset[Position] = frozenset()) -> Function:
    """The closed, untyped IR of a Python function.

    The generators defined at the positions in `resumable` become state machines.
    """
    return (_lower_once if is_library(function) else _lower)(function, resumable)


def lower_closure(kind: PythonFunction, resumable: frozenset[Position]) -> Function:
    """The IR of all functions of one kind. Its first parameters take captures and defaults."""
    node, graph, home = _prepare(kind.blank(), resumable)
    outer = {name: graph.add_parameter(name=name) for name in kind.code.co_freevars}
    given = {name: graph.add_parameter(name=name) for name in kind.defaults}
    _FunctionLowering(graph, Scope(node), home).run(node, outer, given)
    passes.run(passes.UNTYPED, graph)
    return graph


def is_library(function: FunctionType) -> bool:
    """Whether a function is one of letrec's own that are written in the compiled subset."""
    return str(function.__globals__.get("__package__")).startswith("letrec.library")


def _prepare(
    function: FunctionType, resumable: frozenset[Position]
) -> tuple[Definition, Function, Home]:
    in_library = is_library(function)
    code = function.__code__
    node = definition(function, in_library=in_library)
    home = Home(code.co_filename, function.__globals__, in_library)
    if not in_library and any(inner.co_flags & CO_GENERATOR for inner in nested_code(code)):
        # Code that is written out in its consumer has nowhere to leave a result.
        resumable |= set(map(home.position, generators_with_results(node)))
    if resumable:
        from letrec.frontend.resumable import make_resumable

        node = make_resumable(node, resumable, home.position)
    graph = Function(code.co_name, home.position(node), in_library=in_library)
    graph.is_foreign = not in_library and is_foreign(function.__globals__.get("__name__"))
    graph.outlined = hasattr(function, "outlined")
    return node, graph, home


def _lower(function: FunctionType, resumable: frozenset[Position]) -> Function:
    node, graph, home = _prepare(function, resumable)
    code = function.__code__
    cells = zip(code.co_freevars, function.__closure__ or (), strict=True)
    outer = {name: Binding(cell, "cell_contents") for name, cell in cells}
    given = {name: _default(binding) for name, binding in default_bindings(function).items()}
    _FunctionLowering(graph, Scope(node), home).run(node, outer, given)
    passes.run(passes.UNTYPED, graph)
    return graph


_lower_once = cache(_lower)


def _default(binding: Binding) -> Any:
    value = binding.get()
    is_int = type(value) is int and abs(value) < 2**63
    return constant(value) if is_int or type(value) in (bool, float, str, NoneType) else binding


def _signature(node: Definition, given: Mapping[str, Any]) -> Signature:
    kinds: dict[ast.arg | None, Any] = {
        **dict.fromkeys(node.args.posonlyargs, Parameter.POSITIONAL_ONLY),
        **dict.fromkeys(node.args.args, Parameter.POSITIONAL_OR_KEYWORD),
        **dict.fromkeys(node.args.kwonlyargs, Parameter.KEYWORD_ONLY),
        node.args.vararg: Parameter.VAR_POSITIONAL,
        node.args.kwarg: Parameter.VAR_KEYWORD,
    }
    return Signature(
        [
            Parameter(arg.arg, kinds[arg], default=given.get(arg.arg, Parameter.empty))
            for arg in parameters(node)
        ]
    )


class _FunctionLowering(Statements):
    def run(
        self, node: Definition, outer: Mapping[str, Place | Node], given: Mapping[str, Any]
    ) -> None:
        """`outer` has the free names and `given` the defaults, as the definer sees them."""
        function = self.function
        function.is_generator = self.scope.is_generator
        self.builder.position = self.home.position(node, function.name)
        # A default that the enclosing function computed is captured like any other value.
        computed = {n: v for n, v in given.items() if isinstance(v, Node) and v.graph}
        function.signature = _signature(node, {**given, **dict.fromkeys(computed, null(UNBOUND))})
        arguments: dict[str, Node] = {
            arg.arg: function.add_parameter(name=arg.arg) for arg in parameters(node)
        }
        for name, place in outer.items():
            if isinstance(place, Node):
                self.declare(name, cell=False)
                self.store(name, place)
            else:
                self.places[name] = place
        for name in self.scope.locals:
            self.declare(name, cell=name in self.scope.cells)
        if node.args.kwarg and not self.home.in_library and not only_reads_keywords(node):
            name = node.args.kwarg.arg
            arguments[name] = self.apply(ops.BUILD_DICT, arguments[name])
        for name, value in arguments.items():
            self.store(
                name,
                self.apply(ops.OR_DEFAULT, value, computed[name]) if name in computed else value,
            )
        if isinstance(node, ast.Lambda):
            self.give(node.body)
        else:
            self.body(node.body)
        if not function.terminator:
            self.builder.ret(constant(None))
        function.live = find_live_slots(function)

    def closure(self, node: Definition) -> Node:
        return self._group([node], linked=False)[0].constant()

    def define(self, node: ast.FunctionDef) -> None:
        run = self.scope.runs.get(node)
        if run is None:
            decorators = [self.value(decorator) for decorator in node.decorator_list]
            value = self.closure(node)
            for decorator in reversed(decorators):
                value = self.apply(decorator, value)
            if node.name in self.scope.given_attributes and not decorators:
                value = self.apply(ops.WITH_ATTRIBUTES, value)
            self.store(node.name, value)
        elif node is run[0]:
            for member, function in zip(run, self._group(list(run), linked=True), strict=True):
                self.store(member.name, function.constant())

    def _group(self, nodes: list[Definition], *, linked: bool) -> list[Function]:
        home = self.home
        functions = [
            Function(written_name(node), home.position(node), in_library=home.in_library)
            for node in nodes
        ]
        shared: dict[str, Place | Node] = {
            node.name: function
            for node, function in zip(nodes, functions, strict=True)
            if linked and isinstance(node, ast.FunctionDef)
        }
        for node, function in zip(nodes, functions, strict=True):
            function.is_foreign = self.function.is_foreign
            if function.name == ops.RESUME:
                function.name, function.resumes_generator = self.function.name, True
                function.generator_variables = frozenset(self.scope.locals)
            given = {name: self.value(value) for name, value in defaults(node).items()}
            scope = self.scope.children[node]
            for name in scope.free:
                if name not in shared:
                    shared[name] = self._capture(name)
            outer = {name: shared[name] for name in scope.free}
            _FunctionLowering(function, scope, home).run(node, outer, given)
        return functions

    def _capture(self, name: str) -> SharedVariable | Function | Binding | Node:
        place = self.place(name)
        if not isinstance(place, Local):
            return place
        value = self.emit(ops.PEEK, attr=place)
        value.name = name
        return value
