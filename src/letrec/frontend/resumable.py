"""Generators as state machines, for those that cannot be inlined into the loop that takes them.

The body moves into a closure that runs from one `yield` to the next, so its variables become
cells. To go on after a `yield`, the closure walks down its own statements and skips all but those
that hold it. The marks of the yields are static values, so inference sees which can be reached.
"""

import ast
import copy
from collections.abc import Callable, Sequence
from typing import Any

from letrec.errors import CompileError, Position
from letrec.frontend import ops
from letrec.frontend.scopes import InlineDefinition, Scope, own_nodes, parameters, yields
from letrec.frontend.source import Definition

# No program can spell these names.
_PAUSED_AT, _SEEKING, _ITEM, _CAUGHT = ".paused_at", ".seeking", ".item", ".caught"
_RESULT = ".result"

_SOURCE = "_generator_source"  # a parameter, which must be an identifier

_SENT, _THROWN, _RECEIVED = "_generator_sent", "_generator_thrown", ".received"
_Locate = Callable[[Any], Position]


class _Mark:
    """A place at which a machine can go on."""

    def __repr__(self) -> str:
        return "mark"


def make_resumable(node: Definition, chosen: frozenset[Position], locate: _Locate) -> Definition:
    """A copy of a function in which the generators at the chosen positions are state machines."""
    rewritten = _Chooser(chosen, locate).visit(copy.deepcopy(node))
    return ast.fix_missing_locations(rewritten)  # type: ignore[no-any-return]


class _Chooser(ast.NodeTransformer):
    def __init__(self, chosen: frozenset[Position], locate: _Locate) -> None:
        self.chosen, self.locate = chosen, locate

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        self.generic_visit(node)
        if self.locate(node) in self.chosen:
            _Machine(self.locate).rewrite(node)
        return node

    def visit_GeneratorExp(self, node: ast.GeneratorExp) -> ast.AST:
        self.generic_visit(node)
        if self.locate(node) not in self.chosen:
            return node
        if any(isinstance(inner, ast.NamedExpr) for inner in ast.walk(node)):
            message = "`:=` in a generator expression that is not consumed at once is not supported"
            raise CompileError(message, self.locate(node), "make it a list")
        first, node.generators[0].iter = node.generators[0].iter, _name(_SOURCE)
        body: ast.stmt = ast.Expr(ast.Yield(node.elt))
        for clause in reversed(node.generators):
            for test in reversed(clause.ifs):
                body = ast.If(test, [body], [])
            body = ast.For(clause.target, clause.iter, [body], [])
        function = _function("<genexpr>", [_SOURCE], [body])
        _Machine(self.locate).rewrite(ast.fix_missing_locations(ast.copy_location(function, node)))
        return ast.copy_location(ast.Call(InlineDefinition(function), [first], []), node)


def _name(name: str) -> ast.expr:
    return ast.Name(name, ast.Load())


def _value(value: Any) -> ast.expr:
    return ast.Constant(value)


def _call(function: Any, *args: ast.expr) -> ast.expr:
    return ast.Call(_value(function), list(args), [])


def _set(name: str, value: ast.expr) -> ast.stmt:
    return ast.Assign([ast.Name(name, ast.Store())], value)


def _function(
    name: str, names: list[str], body: list[ast.stmt], optional: int = 0
) -> ast.FunctionDef:
    args = ast.arguments(
        [], [ast.arg(name) for name in names], None, [], [], None, [_value(None)] * optional
    )
    return ast.FunctionDef(name, args, body, [])


def _seeking(*marks: Any) -> ast.expr:
    """Whether the machine is on its way to one of these marks. `None` means that it has arrived."""
    return _call(ops.IS_ONE_OF, _name(_SEEKING), *map(_value, marks))


def _is_given(name: str) -> ast.expr:
    return ast.Compare(_name(name), [ast.IsNot()], [_value(None)])


def _enters(marks: list[_Mark], test: ast.expr) -> ast.expr:
    return ast.BoolOp(ast.Or(), [_seeking(*marks), ast.BoolOp(ast.And(), [_seeking(None), test])])


class _Returns(ast.NodeTransformer):
    """A step that returns gives `EXHAUSTED`, and leaves the value in a variable."""

    has_result = False

    def visit_Return(self, node: ast.Return) -> list[ast.stmt]:
        self.has_result |= node.value is not None
        kept = [ast.copy_location(_set(_RESULT, node.value), node)] if node.value else []
        return [*kept, ast.copy_location(ast.Return(_value(ops.EXHAUSTED)), node)]

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        return node


class _Machine:
    def __init__(self, locate: _Locate) -> None:
        self.locate = locate
        self.marks: list[_Mark] = []
        self.hidden: list[str] = []
        """The variables that the machine adds to the function's own."""
        self.receives = self.relays = False
        self.manages_context = False
        """Whether it is always run to its end, so that its `finally` is sure to be reached."""
        self.unbinding: set[ast.Try] = set()
        """Those whose `finally` only ends a name, which a dropped generator need not do."""

    def rewrite(self, function: ast.FunctionDef) -> None:
        variables, given = Scope(function).locals, [arg.arg for arg in parameters(function)]
        for statement in function.body:
            for node in own_nodes(statement):
                match node:
                    case ast.Call(ast.Name("super"), []) if given:
                        node.args = [_name("__class__"), _name(given[0])]
        (returns := _Returns()).generic_visit(function)
        decorators = [ast.unparse(decorator) for decorator in function.decorator_list]
        self.manages_context = any(name.endswith("contextmanager") for name in decorators)
        body, _ = self._block(function.body)
        variables += self.hidden
        if self.receives:
            # In a cell, it has one type for both `next` and `send`.
            variables.append(_RECEIVED)
            body.insert(0, _set(_RECEIVED, _name(_SENT)))
        if self.receives or self.relays:
            unstarted = ast.BoolOp(ast.And(), [_seeking(None), _is_given(_SENT)])
            early = _call(TypeError, _value("a value is sent to a generator that has not started"))
            body.insert(0, ast.If(unstarted, [ast.Raise(early)], []))
        closed = ast.BoolOp(ast.And(), [_is_given(_THROWN), _seeking(None)])
        body.insert(0, ast.If(closed, [ast.Raise(_name(_THROWN))], []))
        result: list[ast.expr] = []
        if returns.has_result:
            variables.append(_RESULT)
            body.insert(0, _set(_RESULT, _value(None)))
            result.append(InlineDefinition(_function(_RESULT, [], [ast.Return(_name(_RESULT))])))
        resume = [
            ast.Nonlocal([_PAUSED_AT, *variables]),
            _set(_SEEKING, _name(_PAUSED_AT)),
            # A mark that no statement holds: after an exception or the end, all is skipped.
            _set(_PAUSED_AT, _value(_Mark())),
            *body,
            ast.Return(_value(ops.EXHAUSTED)),
        ]
        function.body = [
            *(
                ast.AnnAssign(ast.Name(name, ast.Store()), _value(None), None, 1)
                for name in variables
                if name not in given
            ),
            _set(_PAUSED_AT, _value(None)),
            _function(ops.RESUME, [_SENT, _THROWN], resume, optional=2),
            ast.Return(_call(ops.NEW_ITERATOR, _name(ops.RESUME), *result)),
        ]

    def _block(self, statements: list[ast.stmt]) -> tuple[list[ast.stmt], list[_Mark]]:
        """The guarded statements, and the marks among them."""
        guarded: list[ast.stmt] = []
        first, plain = len(self.marks), None
        for statement in statements:
            if yields(statement):
                start, plain = len(self.marks), None
                body = self._statement(statement)
                guard = ast.If(_seeking(None, *self.marks[start:]), body, [])
                guarded.append(ast.copy_location(guard, statement))
            elif plain:
                plain.body.append(statement)
            else:
                guarded.append(plain := ast.If(_seeking(None), [statement], []))
        return guarded, self.marks[first:]

    def _mark(self) -> _Mark:
        self.marks.append(_Mark())
        return self.marks[-1]

    def _hoisted(self, arms: Sequence[ast.match_case | ast.ExceptHandler]) -> list[ast.stmt]:
        """The bodies of arms that cannot be entered again. Each is left to say it was chosen."""
        chain: list[ast.stmt] = []
        for arm in reversed(arms):
            body, marks = self._block(arm.body)
            arm.body = [_set(_SEEKING, _value(chosen := _Mark()))]
            begin = ast.If(_seeking(chosen), [_set(_SEEKING, _value(None))], [])
            chain = [ast.If(_seeking(chosen, *marks), [begin, *body], chain)]
        return chain

    def _keep_exception(self, handler: ast.ExceptHandler) -> list[ast.stmt]:
        """Prepares a clause to run outside its `try`, and gives what must still be done inside."""
        names = [handler.name] if handler.name else []
        todo: list[ast.AST] = [*handler.body]
        while todo:
            if isinstance(node := todo.pop(), ast.Raise) and not node.exc:
                names.append(f".error{len(self.hidden)}")
                self.hidden.append(names[-1])
                node.exc = _name(names[-1])
            elif not isinstance(node, Definition | ast.ExceptHandler):
                todo += ast.iter_child_nodes(node)
        if name := handler.name:
            unbind = [_set(name, _value(None)), ast.Delete([ast.Name(name, ast.Del())])]
            handler.body = [clause := ast.Try(handler.body, [], [], unbind)]
            self.unbinding.add(ast.copy_location(clause, handler))
        handler.name = _CAUGHT if names else None
        return [_set(name, _name(_CAUGHT)) for name in names]

    def _relay(self, source: ast.expr) -> tuple[list[ast.stmt], ast.expr]:
        """The statements of `yield from`, and its value."""
        self.relays = True
        self.hidden.append(cursor := f".cursor{len(self.hidden)}")

        def step(sent: ast.expr, thrown: ast.expr) -> ast.stmt:
            return _set(_ITEM, _call(ops.RELAY, _name(cursor), sent, thrown))

        begin = [
            _set(cursor, _call(ops.CURSOR, source, _value(True))),
            step(_value(None), _value(None)),
        ]
        go_on = [_set(_SEEKING, _value(None)), step(_name(_SENT), _name(_THROWN))]
        more = ast.Compare(_name(_ITEM), [ast.IsNot()], [_value(ops.EXHAUSTED)])
        pause = [
            _set(_PAUSED_AT, _value(self._mark())),
            ast.Return(_call(ops.PRESENT, _name(_ITEM))),
        ]
        statements: list[ast.stmt] = [ast.If(_seeking(None), begin, go_on), ast.If(more, pause, [])]
        return statements, _call(ops.RESULT, _name(cursor))

    def _with(self, item: ast.withitem, body: Sequence[ast.stmt]) -> list[ast.stmt]:
        """The `try` that a `with` stands for."""
        manager, is_open = f".manager{len(self.hidden)}", f".open{len(self.hidden)}"
        self.hidden += [manager, is_open]

        def call(method: str, *args: ast.expr) -> ast.expr:
            return ast.Call(ast.Attribute(_name(manager), method, ast.Load()), list(args), [])

        entered, error = call("__enter__"), _name(_CAUGHT)
        swallows = call("__exit__", _call(type, error), error, _value(None))
        report = [_set(is_open, _value(False)), ast.If(swallows, [ast.Pass()], [ast.Raise()])]
        handler = ast.ExceptHandler(_value(BaseException), _CAUGHT, report)
        leave = ast.If(_name(is_open), [ast.Expr(call("__exit__", *[_value(None)] * 3))], [])
        return [
            _set(manager, item.context_expr),
            ast.Assign([item.optional_vars], entered) if item.optional_vars else ast.Expr(entered),
            _set(is_open, _value(True)),
            ast.Try([*body], [handler], [], [leave]),
        ]

    def _statement(self, node: ast.stmt) -> list[ast.stmt]:
        arrive = _set(_SEEKING, _value(None))
        match node:
            case ast.Expr(ast.Yield(item)) if not (item and yields(item)):
                pause = [_set(_ITEM, item or _value(None)), _set(_PAUSED_AT, _value(self._mark()))]
                fail = ast.If(_is_given(_THROWN), [ast.Raise(_name(_THROWN))], [])
                return [ast.If(_seeking(None), [*pause, ast.Return(_name(_ITEM))], [arrive, fail])]
            case (
                ast.Assign(value=ast.Yield() as source) | ast.AnnAssign(value=ast.Yield() as source)
            ):
                self.receives, node.value = True, _name(_RECEIVED)
                return [*self._statement(ast.copy_location(ast.Expr(source), node)), node]
            case ast.Expr(ast.YieldFrom(source)) if not yields(source):
                return self._relay(source)[0]
            case (
                ast.Assign(value=ast.YieldFrom(source)) | ast.AnnAssign(value=ast.YieldFrom(source))
            ) if not yields(source):
                relay, node.value = self._relay(source)
                return [*relay, node]
            case ast.If(test, then, otherwise) | ast.While(test, then, otherwise) if not yields(
                test
            ):
                body, marks = self._block(then)
                return [type(node)(_enters(marks, test), body, self._block(otherwise)[0])]
            case ast.For(target, source, then, otherwise) if not yields(source):
                self.hidden.append(cursor := f".cursor{len(self.hidden)}")
                step = ast.Call(ast.Attribute(_name(cursor), "step", ast.Load()), [], [])
                taken = ast.NamedExpr(ast.Name(_ITEM, ast.Store()), step)
                more = ast.Compare(taken, [ast.IsNot()], [_value(ops.EXHAUSTED)])
                bind = ast.Assign([target], _call(ops.PRESENT, _name(_ITEM)))
                start = ast.If(_seeking(None), [_set(cursor, _call(ops.CURSOR, source))], [])
                return [start, *self._statement(ast.While(more, [bind, *then], otherwise))]
            case ast.Try(then, handlers, otherwise, []):
                attempt = ast.Try(self._block(then)[0], handlers, self._block(otherwise)[0], [])
                pausing = [handler for handler in handlers if yields(handler)]
                kept = list(map(self._keep_exception, pausing))
                clauses = self._hoisted(pausing)
                for handler, assignments in zip(pausing, kept, strict=True):
                    handler.body += assignments
                return [attempt, *clauses]
            case ast.Try(then, handlers, otherwise, final) if node in self.unbinding or (
                self.manages_context and not yields(*final)
            ):
                inner = ast.copy_location(ast.Try(then, handlers, otherwise, []), node)
                body, marks = self._block([inner] if handlers else then)
                paused = _call(ops.IS_ONE_OF, _name(_PAUSED_AT), *map(_value, marks))
                return [ast.Try(body, [], [], [ast.If(paused, [ast.Pass()], final)])]
            case ast.With([item, *others], then) if self.manages_context:
                inner_body = [ast.copy_location(ast.With(others, then), node)] if others else then
                steps = [ast.copy_location(step, node) for step in self._with(item, inner_body)]
                return self._block(list(map(ast.fix_missing_locations, steps)))[0]
            case ast.Match(subject, cases) if not yields(subject):
                return [ast.If(_seeking(None), [node], []), *self._hoisted(cases)]
        raise CompileError(
            "a `yield` in this place is not supported",
            self.locate(node),
            "make it a statement of its own, outside `finally` and `with`",
        )
