"""Names and types, by unification.

What needs a type that is not yet known, such as an operator on a parameter without an annotation,
waits on that hole and runs when it is filled. So definitions may come in any order.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from letrec.errors import CompileError
from letrec.relay import syntax as s
from letrec.relay.coverage import missing_case
from letrec.relay.declarations import Declarations, at, require_distinct, type_parameters
from letrec.relay.operators import OPERATORS, attribute_values, unknown_operator
from letrec.relay.source import QuotedPosition
from letrec.relay.types import (
    BOOL,
    UNIT,
    Compound,
    Constructor,
    Hole,
    Scheme,
    Tensor,
    Type,
    TypeParameter,
    head,
    holes_in,
    require_small,
    resolved,
    unify,
    widest,
)
from letrec.relay.walking import Walk, each, finish


@dataclass(eq=False)
class Checked:
    """What checking found, besides the names and operations that it wrote into the tree."""

    signatures: dict[s.Lambda, Scheme] = field(default_factory=dict)
    constructed: dict[s.Name, Type] = field(default_factory=dict)
    """The type of the value that each mention of a constructor makes."""
    operands: dict[s.Call, list[Type]] = field(default_factory=dict)
    """The types that each use of an operator was checked for."""
    shared: dict[s.GraphBinding, int] = field(default_factory=dict)
    """The graph bindings, numbered so that each comes after those that it uses."""


def check(definitions: Sequence[s.Definition], declarations: Declarations) -> Checked:
    checker = _Checker(declarations)
    for definition in definitions:
        checker.declare(definition)
    for definition in definitions:
        finish(checker.function(definition.function))
    for place, what in checker.pending.values():
        raise CompileError(f"cannot infer {what}", place, "annotate the parameters and results")
    return checker.found


class _Checker:
    def __init__(self, declarations: Declarations) -> None:
        self.declarations = declarations
        self.found = Checked()
        self.pending: dict[object, tuple[QuotedPosition, str]] = {}
        self._names: dict[str, list[Any]] = {}
        """What each name with a sigil is bound to, innermost last."""
        self._schemes: dict[s.Syntax, Scheme] = {}
        self._type_scope: dict[str, TypeParameter] = {}
        self._inside: set[s.Lambda] = set()
        self._functions: dict[s.Syntax, s.Lambda] = {}
        self._woken: list[Callable[[], None]] = []
        self._waking = False

    # Constraints

    def expect(self, found: Type, wanted: Type, place: QuotedPosition, what: str) -> None:
        with at(place):
            if not unify(found, wanted, self._woken):
                found, wanted = resolved(found), resolved(wanted)
                raise CompileError(f"{what} has type {found}, where {wanted} is needed", place)
        if not self._waking:
            self._waking = True
            while self._woken:
                self._woken.pop()()
            self._waking = False

    def once_known(
        self,
        holes: Callable[[], list[Hole]],
        result: Callable[[], Type],
        place: QuotedPosition,
        what: str,
    ) -> Type:
        """The type that `result` gives, which it is asked for once there are no `holes`."""
        with at(place):
            if not holes():
                return result()
        promised = Hole()

        def retry() -> None:
            with at(place):
                if waiting := holes():
                    waiting[0].waiting.append(retry)
                else:
                    del self.pending[promised]
                    self.expect(result(), promised, place, "this")

        self.pending[promised] = place, what
        retry()
        return promised

    def _joined(self, types: list[tuple[Type, QuotedPosition]], what: str) -> Type:
        joined: Type = Hole()
        for type_, place in types:
            self.expect(type_, joined, place, what)
            with at(place):
                joined = widest(resolved(joined), type_)
        return joined

    # Bindings

    def declare(self, definition: s.Definition) -> None:
        if f"@{definition.name}" in self._names:
            raise CompileError(f"`@{definition.name}` is defined twice", definition.place)
        self._names[f"@{definition.name}"] = [definition]
        self._schemes[definition] = self._signature(definition.function)
        self._functions[definition] = definition.function

    def _bind(self, variable: s.Binder, scheme: Scheme) -> None:
        self._names.setdefault(f"%{variable.name}", []).append(variable)
        self._schemes[variable] = scheme

    def _unbind(self, variables: Sequence[s.Binder]) -> None:
        for variable in variables:
            self._names[f"%{variable.name}"].pop()

    def _annotated(self, variable: s.Binder, type_: Type, place: QuotedPosition) -> Type:
        if not variable.annotation:
            return type_
        declared = self.declarations.type(variable.annotation, self._type_scope)
        self.expect(type_, declared, place, f"the value of `%{variable.name}`")
        return declared

    def _signature(self, function: s.Lambda) -> Scheme:
        own = type_parameters(function.type_parameters, function.place)
        annotations = [*(p.annotation for p in function.parameters), function.result]
        parts = [self.declarations.type(a, self._type_scope | own) for a in annotations]
        scheme = Scheme(tuple(own.values()), Compound("fn", tuple(parts)))
        self.found.signatures[function] = scheme
        return scheme

    def function(self, function: s.Lambda) -> Walk[None]:
        scheme, outer = self.found.signatures[function], self._type_scope
        assert isinstance(scheme.type, Compound)
        *parameters, result = scheme.type.parts
        require_distinct([f"%{p.name}" for p in function.parameters], "parameter", function.place)
        self._type_scope = outer | {parameter.name: parameter for parameter in scheme.parameters}
        self._inside.add(function)
        for variable, type_ in zip(function.parameters, parameters, strict=True):
            self._bind(variable, Scheme((), type_))
        self.expect((yield self.type(function.body)), result, function.body.place, "the result")
        self._unbind(function.parameters)
        self._inside.remove(function)
        self._type_scope = outer

    def _instance(self, scheme: Scheme, function: s.Lambda | None, place: QuotedPosition) -> Type:
        with at(place):
            # A function whose type is still being inferred calls itself at that very type.
            if not scheme.parameters or (function in self._inside and holes_in(scheme.type)):
                return scheme.type
        what = "the type of this polymorphic function"
        return self.once_known(partial(holes_in, scheme.type), scheme.instance, place, what)

    def _let(self, let: s.Let) -> Walk[None]:
        variable, value = let.variable, let.value
        if value is None:
            raise CompileError("`free_var` is only for the top of a lone expression", let.place)
        if isinstance(value, s.Lambda):
            scheme = self._signature(value)
            type_ = self._annotated(variable, scheme.type, value.place)
            self._bind(variable, Scheme(scheme.parameters, type_))
            self._functions[variable] = value
            yield self.function(value)
        else:
            # The name is bound in its own right side, where only a function may use it.
            self._names.setdefault(f"%{variable.name}", []).append(variable)
            type_ = self._annotated(variable, (yield self.type(value)), value.place)
            self._schemes[variable] = Scheme((), type_)

    def _block(self, block: s.Braces) -> Walk[Type]:
        for statement in block.statements:
            if isinstance(statement, s.Let):
                yield self._let(statement)
            elif isinstance(statement, s.GraphBinding):
                self._schemes[statement] = Scheme((), (yield self.type(statement.value)))
                self._names[statement.name] = [statement]
                self.found.shared[statement] = len(self.found.shared)
            else:
                yield self.type(statement)
        result: Type = yield self.type(block.result)
        self._unbind([let.variable for let in block.statements if isinstance(let, s.Let)])
        return result

    def _is_operator(self, name: s.Name) -> bool:
        return name.text in OPERATORS and name.text not in self.declarations.constructors

    def _name(self, name: s.Name) -> Type:
        text = name.text
        if constructor := self.declarations.constructors.get(text):
            name.target = constructor
            made, fields = _fresh(constructor)
            self.found.constructed[name] = made
            return Compound("fn", (*fields, made)) if fields else made
        if text[0] not in "%@":
            raise unknown_operator(name)
        if not self._names.get(text):
            raise CompileError(f"`{text}` is not defined here", name.place)
        name.target = target = self._names[text][-1]
        if target not in self._schemes:
            message = f"`{text}` is used in its own definition, which only a `fn` may do"
            raise CompileError(message, name.place, "give the new value another name")
        return self._instance(self._schemes[target], self._functions.get(target), name.place)

    # Expressions

    def type(self, node: s.Syntax) -> Walk[Type]:
        found: Type
        match node:
            case s.Name() if self._is_operator(node):
                node.target = _as_function(node)
                found = yield self.type(node.target)
            case s.Name():
                return self._name(node)
            case s.Number():
                return Tensor((), node.value.dtype.name)
            case s.Meta():
                node.value = self.declarations.metadata.tensor(node)
                with at(node.place):
                    return Tensor(node.value.shape, node.value.dtype.name)
            case s.Braces():
                found = yield self._block(node)
            case s.Call(callee=s.Name() as callee) if self._is_operator(callee):
                found = yield self._operator(node, callee.text)
            case s.Call():
                found = yield self._call(node)
            case s.TupleOf():
                found = Compound("tuple", tuple((yield each(self.type, node.items))))
                with at(node.place):
                    require_small(found)
            case s.Projection():
                found = self._projection(node, (yield self.type(node.source)))
            case s.RefOperation():
                found = self._reference(node, (yield each(self.type, node.args)))
            case s.Lambda():
                scheme = self._signature(node)
                yield self.function(node)
                found = self._instance(scheme, node, node.place)
            case s.If():
                test, then, otherwise = yield each(
                    self.type, [node.test, node.then, node.otherwise]
                )
                self.expect(test, BOOL, node.test.place, "the condition")
                arms = [(then, node.then.place), (otherwise, node.otherwise.place)]
                found = self._joined(arms, "this branch")
            case s.Match():
                found = yield self._match(node)
            case _:
                raise CompileError("a string or a list can only be an attribute", node.place)
        return found

    def _call(self, call: s.Call) -> Walk[Type]:
        callee = head((yield self.type(call.callee)))
        if call.attributes:
            raise CompileError("only an operator takes attributes", call.attributes[0].place)
        name = f"`{call.callee.text}`" if isinstance(call.callee, s.Name) else "the function"
        args = yield each(self.type, call.args)
        target = getattr(call.callee, "target", None)
        if isinstance(target, Constructor) and not target.fields and not args:
            return callee
        if not (isinstance(callee, Compound) and callee.head == "fn"):
            result = Hole()
            self.expect(callee, Compound("fn", (*args, result)), call.place, name)
            return result
        if len(args) != len(callee.parts) - 1:
            message = f"{name} takes {len(callee.parts) - 1} arguments, not {len(args)}"
            raise CompileError(message, call.place)
        for index, (arg, node) in enumerate(zip(args, call.args, strict=True)):
            self.expect(arg, callee.parts[index], node.place, f"argument {index + 1} of {name}")
        return callee.parts[-1]

    def _operator(self, call: s.Call, name: str) -> Walk[Type]:
        operator = OPERATORS[name]
        attributes = attribute_values(call, operator, self.declarations.metadata)
        operands = yield each(self.type, call.args)

        def result() -> Type:
            self.found.operands[call] = known = list(map(resolved, operands))
            type_, call.operation = operator.apply(known, attributes)
            require_small(type_)
            return type_

        def holes() -> list[Hole]:
            return [hole for operand in operands for hole in holes_in(operand)]

        return self.once_known(holes, result, call.place, f"the types of the operands of `{name}`")

    def _projection(self, node: s.Projection, source: Type) -> Type:
        def item() -> Type:
            found = head(source)
            items = found.parts if isinstance(found, Compound) and found.head == "tuple" else ()
            if node.index < len(items):
                return items[node.index]
            raise CompileError(f"a {resolved(found)} has no item {node.index}", node.place)

        def holes() -> list[Hole]:
            return [found] if isinstance(found := head(source), Hole) else []

        return self.once_known(holes, item, node.place, "the type of this tuple")

    def _reference(self, node: s.RefOperation, args: list[Type]) -> Type:
        if node.kind == "ref":
            return Compound("ref", (args[0],))
        held = Hole()
        self.expect(args[0], Compound("ref", (held,)), node.args[0].place, "this")
        if node.kind == "ref_write":
            self.expect(args[1], held, node.args[1].place, "the value written")
        return UNIT if node.kind == "ref_write" else held

    # Patterns

    def _match(self, match: s.Match) -> Walk[Type]:
        subject, arms = (yield self.type(match.subject)), []
        for clause in match.clauses:
            variables: list[s.Binder] = []
            yield self._pattern(clause.pattern, subject, variables)
            require_distinct([f"%{v.name}" for v in variables], "variable", clause.place)
            arms.append(((yield self.type(clause.body)), clause.body.place))
            self._unbind(variables)
        with at(match.place):
            missing = match.complete and missing_case([clause.pattern for clause in match.clauses])
        if missing:
            hint = "add a clause for it, or write `match?` to fail only if it arrives"
            raise CompileError(f"this match does not cover `{missing}`", match.place, hint)
        return self._joined(arms, "this clause")

    def _pattern(self, pattern: s.Syntax, subject: Type, bound: list[s.Binder]) -> Walk[None]:
        if isinstance(pattern, s.Binder):
            self._bind(pattern, Scheme((), self._annotated(pattern, subject, pattern.place)))
            bound.append(pattern)
        if not isinstance(pattern, s.Destructure):
            return
        fields: list[Type] = [Hole() for _ in pattern.parts]
        whole: Type = Compound("tuple", tuple(fields))
        if pattern.name:
            pattern.constructor = self.declarations.constructors.get(pattern.name)
            if not pattern.constructor:
                raise CompileError(f"unknown constructor `{pattern.name}`", pattern.place)
            whole, fields = _fresh(pattern.constructor)
            if len(fields) != len(pattern.parts):
                message = f"`{pattern.name}` has {len(fields)} fields, not {len(pattern.parts)}"
                raise CompileError(message, pattern.place)
        self.expect(whole, subject, pattern.place, "this pattern")
        for part, type_ in zip(pattern.parts, fields, strict=True):
            yield self._pattern(part, type_, bound)


def _as_function(operator: s.Name) -> s.Lambda:
    """An operator as a value: `add` is `fn (%a, %b) { add(%a, %b) }`."""
    place, count = operator.place, len(OPERATORS[operator.text].operands)
    parameters = [s.Binder(place, f"operand{index}", None) for index in range(count)]
    args: list[s.Syntax] = [s.Name(place, f"%{parameter.name}") for parameter in parameters]
    body = s.Call(place, s.Name(place, operator.text), args, [])
    return s.Lambda(place, [], parameters, None, body)


def _fresh(constructor: Constructor) -> tuple[Type, list[Type]]:
    """The type that a constructor makes and those of its fields, at unknown type arguments."""
    args = tuple(Hole() for _ in constructor.owner.parameters)
    return Compound(constructor.owner, args), constructor.field_types(args)
