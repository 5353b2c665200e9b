"""Calls: finding what is called, binding its arguments, and specializing or inlining it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial, reduce
from inspect import Parameter, Signature, isgeneratorfunction, signature
from operator import add, getitem
from types import FunctionType, MethodType
from typing import Any

import numpy as np

from letrec.errors import CompileError
from letrec.frontend.functions import is_library
from letrec.frontend.ops import Function
from letrec.host.bindings import Binding
from letrec.host.closures import Itself, PythonFunction
from letrec.host.standins import extension_for
from letrec.host.unbound import MISSING
from letrec.host.wrappers import Lowered
from letrec.infer.expansions import Expander
from letrec.infer.float_errors import WATCH, is_watched
from letrec.infer.flow import Label
from letrec.infer.functions import is_users_function
from letrec.infer.implementations import implementation_of
from letrec.infer.interface import CALL_OBJECT, ESCAPING, Wrapper
from letrec.infer.kinds import RAISED
from letrec.infer.lattice import tuple_depth
from letrec.infer.memory import plain
from letrec.infer.origins import told_apart
from letrec.infer.program import (
    MAX_TYPE_DEPTH,
    Literal,
    Problem,
    Program,
    Specializable,
    Specialization,
)
from letrec.infer.starred import (
    MORE,
    as_args,
    as_kwargs,
    fit,
    has_rest,
    or_default,
    pack_keywords,
    require_counted,
)
from letrec.infer.targets import (
    computes_on_values,
    describe,
    is_of_numpy,
    makes_view,
    reads_list_literals,
    takes_at_most,
)
from letrec.infer.values import Generator, generators_in
from letrec.infer.witnesses import Operation
from letrec.ir.builder import constant
from letrec.ir.control import CALL, RETURN
from letrec.ir.nodes import Apply, Node
from letrec.ir.nodes import Body as Nodes
from letrec.ir.types import BOOL, STR, Heap, Static, Tuple, Union, parts
from letrec.library.intrinsics import anew, object_of
from letrec.library.registry import Implementation
from letrec.transforms.overflow import check_overflow

_MAX_INLINE_DEPTH = 40
_LEFT_OUT = Static(vars(np)["_NoValue"])


def elaborate(program: Program, specialization: Specialization) -> None:
    """Write the graph of a specialization from what is known now."""
    graph = specialization.graph
    graph.parameters, graph.body = [], Nodes(graph)
    graph.position = getattr(specialization.body, "position", specialization.called_at)
    mentioned: set[Heap] = set()
    specialization.assumptions = [lambda: all(program.lattice.find(h) is h for h in mentioned)]
    specialization.callees, specialization.dead_ends, specialization.raises = {}, [], False
    specialization.mistakes, specialization.reviews = set(), []
    writer, outer, program.gate = Engine(program, specialization), program.gate, specialization.gate
    try:
        writer.write()
    except CompileError as error:
        # What the lattice or the front end refuses has no place of its own, or no callers.
        if error.callers:
            raise
        position = error.position or writer.builder.position
        raise specialization.error(Problem(error.message, position, error.hint, False)) from None
    program.gate = outer
    check_overflow(graph)
    values = (value for node in graph.walk() for value in (node, *node.args, *node.results))
    types = {graph.result_type, *(value.type for value in (*graph.parameters, *values))}
    mentioned.update(part for type_ in types for part in parts(type_) if isinstance(part, Heap))


class Engine(Expander):
    """The whole elaborator. Rules see it through `interface.py`."""

    _inlining: tuple[tuple[Any, ...], ...] = ()
    """The functions that are being written out in place, each with its argument types."""

    def write(self) -> None:
        specialization, graph = self._specialization, self._specialization.graph
        graph.add_parameter(self.program.globals, "globals")
        parameters = [graph.add_parameter(self.lattice.canonical(t)) for t in specialization.types]
        done = Label(Apply(RETURN), RETURN)

        def run() -> Node:
            args = [
                self.lift(literal.value) if literal else self.settle(parameter)
                for parameter, literal in zip(parameters, specialization.literals, strict=True)
            ]
            body = specialization.body
            if isinstance(body, Wrapper):
                return body.write(self, args)
            assert isinstance(body, Function)
            for parameter, source in zip(parameters, body.parameters, strict=True):
                parameter.name = source.name
            return self.run_function(body, args, done=done)

        def catch(handler: Label) -> None:
            self.handler = handler
            self.jump(done, run())

        catching = specialization.catching
        self.run_to(done, (lambda: self.pack([self.labelled(catch)], RAISED)) if catching else run)
        self.count_steps()
        edges = self.take_edges(done)
        types = [edge.value.type for edge in edges]
        for edge in edges:
            if tuple_depth(self.require_stored(edge.value).type) > MAX_TYPE_DEPTH:
                message = f"`{specialization.body.name}` returns ever deeper tuples"
                hint = "return a dataclass or a list"
                self.program.refuse(CompileError(message, edge.terminator.position, hint))
        graph.result_type = reduce(
            self.lattice.join, types, self.lattice.canonical(graph.result_type)
        )
        for edge in edges:
            edge.terminator.attr = None
            self.complete(edge, [edge.value], [graph.result_type])

    def call(self, function: Any, *args: Any, **keywords: Any) -> Node:
        function, *nodes = (
            value if isinstance(value, Node) else self.lift(value)
            for value in (function, *args, *keywords.values())
        )
        # Each call that a rule makes is a place of its own, with heap types of its own.
        step = [node.type.key for node in (function, *nodes) if not generators_in(node.type)]
        outer, self.path = self.path, self.path / tuple(step)
        result = self.apply(function, nodes, [*[None] * len(args), *keywords] if keywords else ())
        self.path = outer
        return result

    def apply(self, function: Node, args: Sequence[Node], labels: Sequence[str | None]) -> Node:
        if not labels and not isinstance(function.type, Union):
            return self._dispatch(function, list(args), {})
        starred = [i for i, label in enumerate(labels) if label in ("*", "**")]
        if starred:
            return self.spread(function, args, labels, starred[0])
        count = sum(label is None for label in labels) if labels else len(args)
        keywords = {
            str(label): arg for label, arg in zip(labels[count:], args[count:], strict=True)
        }
        if len(keywords) < len(args) - count:
            self.invalid(TypeError, "a keyword argument is given twice", certain=True)
        return self.split(
            function, lambda callee: self._dispatch(callee, list(args[:count]), keywords)
        )

    def _dispatch(self, callee: Node, args: list[Node], keywords: dict[str, Node]) -> Node:
        type_ = callee.type
        if isinstance(type_, Tuple) and isinstance(type_.kind, Function):
            return self._invoke(type_.kind, self.unpack(callee), args, keywords)
        if isinstance(type_, Tuple) and isinstance(type_.kind, PythonFunction):
            held = [callee if x.type is Static(Itself.FUNCTION) else x for x in self.unpack(callee)]
            with self.stopping():
                function = self.program.closure(type_.kind)
            return self._invoke(function, held[1:], args, keywords)
        if isinstance(type_, Tuple) and type_.kind is MethodType:
            method, receiver = self.unpack(callee)

            def call(one: Node) -> Node:
                return self._dispatch(
                    one, [self.receiver_for(callee, one, receiver), *args], keywords
                )

            return self.split(method, call)
        if isinstance(type_, Static):
            target = type_.value
            if isinstance(ufunc := getattr(target, "__self__", None), np.ufunc):
                # `np.add.at` is a new object each time that it is read.
                target, args = getattr(np.ufunc, target.__name__), [constant(ufunc), *args]
            extension = args and extension_for(getattr(args[0].type, "cls", None))
            if extension and getattr(target, "__objclass__", None) is extension.extends:
                name = "initialise" if target.__name__ == "__init__" else target.__name__
                if isinstance(own := getattr(extension, name, 0), FunctionType) and is_library(own):
                    target = own
                elif extension.extends is list:
                    self.unsupported(f"`{name}` of a subclass of `list` is not supported")
            if implementation := implementation_of(target):
                return self._run_implementation(implementation, args, keywords)
            if isinstance(target, FunctionType) and is_library(target):
                return self._run_implementation(Implementation(target, target), args, keywords)
            if isinstance(target, Lowered):
                require_counted(self, args, keywords, "a Relay function")
                return target.write_call(self, args, keywords)
            if is_users_function(target):
                return self.call_from_source(target, args, keywords)
        return self.call(CALL_OBJECT, callee, self.pack(args), pack_keywords(self, keywords))

    def call_from_source(
        self, target: FunctionType, args: list[Node], keywords: dict[str, Node]
    ) -> Node:
        if target in self.program.choices.given_up:
            self.refuse_call(target, self.program.choices.given_up[target])
        with self.stopping():
            function = self.program.function(target, self.builder.position)
        return self._invoke(function, [], args, keywords)

    def _run_implementation(
        self, implementation: Implementation, args: list[Node], keywords: dict[str, Node]
    ) -> Node:
        if self.writing and self.writing.is_foreign:
            # NumPy's own code passes this on for an argument that was left out.
            keywords = {name: x for name, x in keywords.items() if x.type is not _LEFT_OUT}
            if any(_LEFT_OUT in x.type.members for x in (*args, *keywords.values())):
                self.refuse_call(implementation.target)
        if not has_rest(args) and MORE not in keywords:
            try:
                implementation.check_arguments(len(args), tuple(keywords))
            except TypeError as error:
                name = describe(implementation.target)
                self.unsupported(f"this form of {name} is not supported: {error}")
            return self._run_checked(implementation, args, keywords)

        def run(args: list[Node], keywords: dict[str, Node]) -> Node:
            if implementation.is_rule and not hasattr(implementation.function, "takes_any_count"):
                require_counted(self, args, keywords, describe(implementation.target))
            try:
                implementation.check_arguments(len(args), tuple(keywords))
            except TypeError as error:
                self.invalid(TypeError, f"{describe(implementation.target)}: {error}")
            return self._run_checked(implementation, args, keywords)

        shape = _signature(implementation)
        parameters = shape.parameters.values()
        is_whole = takes_at_most(implementation.target, len(parameters))
        is_open = any(p.kind is p.VAR_KEYWORD for p in parameters)
        if not (is_whole or is_open) or any(p.default is not p.empty for p in parameters):
            require_counted(self, [], keywords, describe(implementation.target))
        return fit(self, shape, args, keywords, run, is_whole)

    def _run_checked(
        self, implementation: Implementation, args: list[Node], keywords: dict[str, Node]
    ) -> Node:
        function = implementation.function
        if not reads_list_literals(implementation.target):
            args = list(map(self.allocated, args))
            keywords = {key: self.allocated(value) for key, value in keywords.items()}

        def run(*values: Node) -> Node | None:
            if computes_on_values(implementation.target):
                values = tuple(map(partial(plain, self), values))
            given, named = (
                values[: len(args)],
                dict(zip(keywords, values[len(args) :], strict=True)),
            )
            if is_watched(self, implementation.target, given):
                return self.call(WATCH, implementation.target, *given, **named)
            outer, start = (self.operands, self.operations), (self.builder.graph, len(self._edges))
            self.operations += (Operation(implementation.target, given, named, *start),)
            try:
                if implementation.is_rule:
                    self.operands = values
                    return function(self, *given, **named)  # type: ignore[no-any-return]
                source = getattr(function, "func", function)
                given = (*map(self.lift, getattr(function, "args", ())), *given)
                if hasattr(source, "compile_time"):
                    return self._evaluate(source, given)
                assert isinstance(source, FunctionType)
                graph = self.program.function(source, self.builder.position)
                return self._enter(graph, [], list(given), named)
            finally:
                self.operands, self.operations = outer

        values = [*args, *keywords.values()]
        slices = implementation.target is getitem and getattr(values[-1].type, "kind", 0) is slice
        write: Callable[..., Node | None] = partial(self._by_origin, implementation.target, run)
        if is_of_numpy(implementation.target):
            write = partial(self.with_fixed_shapes, True, write)
        elif slices or implementation.target is add:
            write = partial(self.with_fixed_shapes, False, write)
        # A generator for each member of a union could not be inlined, so its body splits them.
        if hasattr(function, "takes_unions") or isgeneratorfunction(function):
            result = write(*values) or constant(None)
        else:
            result = self.split_all(values, write)
        called = self.program.called
        is_seen = makes_view(implementation.target) and self.is_among(called, object_of)
        return self.call(anew, result) if is_seen else result

    def _by_origin(self, target: Any, run: Callable[..., Node | None], *args: Node) -> Node | None:
        """Write a call for each origin of the mixed scalars that it can tell apart."""
        if not (told := told_apart(self, target, args)):
            return run(*args)
        before, after = args[: told[0]], args[told[0] + 1 :]
        return self.split_origin(
            args[told[0]], lambda arg: self._by_origin(target, run, *before, arg, *after)
        )

    def _evaluate(self, function: Callable[..., Any], args: Sequence[Node]) -> Node:
        names = function.__code__.co_varnames
        values = [self.literal(arg, f"`{name}`") for name, arg in zip(names, args, strict=False)]
        try:
            return self.lift(function(*values))
        except NotImplementedError as error:
            self.unsupported(*error.args)
        except (TypeError, ValueError, IndexError) as error:
            self.invalid(type(error), str(error))

    def _invoke(
        self,
        function: Function,
        environment: list[Node],
        args: list[Node],
        keywords: dict[str, Node],
    ) -> Node:
        enter = partial(self._enter, function, environment)
        return fit(self, function.signature, args, keywords, enter)

    def _enter(
        self,
        function: Function,
        environment: list[Node],
        args: list[Node],
        keywords: dict[str, Node],
    ) -> Node:
        if not function.in_library or function.outlined:
            args = list(map(self.allocated, args))
            keywords = {key: self.allocated(value) for key, value in keywords.items()}
        values = [*environment, *self.bind(function, args, keywords)]
        if function.is_generator:
            place = function.position
            origin = (place, self.builder.position) if function.in_library else place
            return constant(Generator(function, function, None, values, self.loop_depth, origin))
        activation = (function, *(value.type for value in values))
        takes_generator = any(generators_in(value.type) for value in values)
        inlined = takes_generator or (function.in_library and not function.outlined)
        if not inlined or activation in self._inlining or len(self._inlining) > _MAX_INLINE_DEPTH:
            return self.call_specialization(function, values)
        saved, self._inlining = self._inlining, (*self._inlining, activation)
        try:
            is_shared = function.in_library and not takes_generator
            return (self.expand if is_shared else self.run_function)(function, values)
        finally:
            self._inlining = saved

    def bind(self, function: Function, args: list[Node], keywords: dict[str, Node]) -> list[Node]:
        parameters = function.signature.parameters
        if function.takes_only_positions and not keywords and len(args) == len(parameters):
            return args
        try:
            given = function.signature.bind(*args, **keywords).arguments
        except TypeError as error:
            self.invalid(TypeError, f"{function.name}(): {error}", certain=not function.in_library)

        def default(parameter: Parameter) -> Node:
            if not isinstance(value := parameter.default, Binding):
                return value  # type: ignore[no-any-return]
            if function.in_library:
                return self.lift(value.get())
            return self.external(value, parameter.name)

        values = []
        for name, parameter in parameters.items():
            if parameter.kind is Parameter.VAR_POSITIONAL:
                values.append(as_args(self, given.get(name, ())))
            elif parameter.kind is Parameter.VAR_KEYWORD:
                values.append(as_kwargs(self, given.get(name, {})))
            elif parameter.default is Parameter.empty:
                values.append(given[name])
            else:
                values.append(or_default(self, given.get(name), partial(default, parameter)))
        return values

    def specialize(
        self, body: Specializable, args: Sequence[Node]
    ) -> tuple[Specialization, list[Node]]:
        """The specialization for these arguments, and the operands with which to call it."""
        literals: list[Literal | None] = []
        for index, arg in enumerate(args):
            self.require_stored(arg)
            wanted = self.is_among(self.program.wanted, (body, index))
            # A flag often chooses between results of different types, so a known one counts.
            value = self.known(arg) if wanted or arg.type in (BOOL, STR) else MISSING
            if type(value) is str and not (wanted or self.program.folds_text(body, index, value)):
                value = MISSING
            if wanted and value is MISSING:
                self.want(arg)
            literals.append(None if value is MISSING else Literal.of(value))
        self.count_steps()
        callee = self.program.specialize(
            body,
            [arg.type for arg in args],
            tuple(literals),
            self.handler is not None,
            self._specialization,
            self.path,
            self.builder.position,
        )
        self.note_callee(callee)
        self.particulars += not getattr(body, "in_library", False)
        if not callee.assumptions:
            elaborate(self.program, callee)
        result = callee.graph.result_type
        if callee.never_returns:
            self.dead_ends.append(callee)
        self._specialization.assumptions.append(lambda: callee.graph.result_type is result)
        types = map(self.lattice.canonical, callee.types)
        return callee, [callee.graph.constant(), self.globals, *map(self.coerce, args, types)]

    def call_specialization(self, body: Specializable, args: Sequence[Node]) -> Node:
        callee, operands = self.specialize(body, args)
        if not self.handler and self.is_among(self.program.called, (StopIteration, callee)):
            self.particulars += 1
            if self.generator_entered == (None,):
                return self._rethrowing(partial(self.call_specialization, body, args))
            self.program.called.add((StopIteration, self._specialization))
        result = self.emit(CALL, *operands, type=self.lattice.canonical(callee.graph.result_type))
        return self.unless_raised(result)

    def _rethrowing(self, write: Callable[[], Node]) -> Node:
        """Catch what a call raises and raise it here, where a generator has its say."""

        def attempt(done: Label, handler: Label) -> None:
            self.handler = handler
            self.jump(done, write())

        return self.labelled(lambda done: self.throw(self.labelled(partial(attempt, done))))

    def unless_raised(self, result: Node) -> Node:
        """What a function gave under `try`. If that is its exception, it is raised here."""
        raised = [m for m in result.type.members if isinstance(m, Tuple) and m.kind is RAISED]
        if not raised:
            return result
        failed = self.has_type(result, raised.__contains__)
        self.branch(failed, lambda: self.throw(self.unpack(self.narrow(result, raised))[0]))
        return self.narrow(result, (m for m in result.type.members if m not in raised))

    def escaping(self, exception: Node) -> Node:
        return self.call(ESCAPING, exception)


def _signature(implementation: Implementation) -> Signature:
    """The parameters that a starred call fills."""
    target = implementation.target
    few = target in (range, slice) or getattr(target, "__module__", None) == "math"
    if implementation.is_rule and few:
        return signature(lambda a=0, b=0, c=0, /: None)  # these rules count for themselves
    parameters = list(signature(implementation.function).parameters.values())
    return Signature(parameters[implementation.is_rule :])
