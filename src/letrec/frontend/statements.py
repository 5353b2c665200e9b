"""Lowering statements."""

import ast
import builtins
import operator
from abc import abstractmethod
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from letrec.frontend import ops
from letrec.frontend.emitter import Home, SharedVariable
from letrec.frontend.expressions import BINARY, Expressions
from letrec.frontend.ops import Function, Local
from letrec.frontend.patterns import match_pattern
from letrec.frontend.scopes import Scope, is_only_added_to
from letrec.ir.builder import constant, null
from letrec.ir.control import RAISE
from letrec.ir.nodes import Apply, Node
from letrec.ir.types import UNBOUND

_UNSUPPORTED: dict[type[ast.AST], tuple[str, str | None]] = {
    ast.ClassDef: ("a class defined inside a compiled function", "define it outside"),
    ast.TryStar: ("`except*`", "use `except`"),
}

_FAILURES = (
    ArithmeticError,
    AssertionError,
    AttributeError,
    ImportError,
    LookupError,
    NameError,
    StopIteration,
    TypeError,
    ValueError,
)


def _is_for_failures(caught: ast.expr | None) -> bool:
    """Whether a clause only names what operations raise, and so need not see signals."""
    if isinstance(caught, ast.Tuple):
        return all(map(_is_for_failures, caught.elts))
    cls = getattr(builtins, caught.id, None) if isinstance(caught, ast.Name) else None
    return isinstance(cls, type) and issubclass(cls, _FAILURES)


class Statements(Expressions):
    def __init__(self, function: Function, scope: Scope, home: Home) -> None:
        super().__init__(function, scope, home)
        self._returned = self.temporary()
        self._ways_out: dict[type[ast.stmt], Callable[[], Any]] = {ast.Return: self._return}
        self._handling: Local | None = None
        self._clean_ups: list[Node] = []
        """For each `finally` and `with` around this place, whether it has anything to do."""
        self._texts: dict[str, Local | None] = {}
        """The variables that have been given a string, with the pieces that a loop gathers."""
        self._attempts = 0
        """How many handlers of this function an exception raised here would pass."""

    @abstractmethod
    def define(self, node: ast.FunctionDef) -> None:
        """Run a `def` statement."""

    def body(self, statements: list[ast.stmt]) -> None:
        for statement in statements:
            if self.builder.graph.terminator:
                return
            saved = self.move_to(statement)
            self._statement(statement)
            self.builder.position = saved

    def give(self, source: ast.expr | None) -> None:
        """`return source`. Each arm of a conditional returns by itself, to keep tail calls."""
        if isinstance(source, ast.IfExp):
            self.choose(
                source.test, lambda: self.give(source.body), lambda: self.give(source.orelse)
            )
            return
        value = self.value(source) if source else constant(None)
        if self._ways_out[ast.Return] == self._return:
            self.builder.ret(value)
        else:
            self.set(self._returned, value)
            self._ways_out[ast.Return]()

    def _return(self) -> None:
        """Give the value that has waited for a `finally` or a `with`."""
        self.builder.ret(self.get(self._returned))

    def _statement(self, node: ast.stmt) -> None:
        match node:
            case ast.Assign(targets, ast.Yield() as source):
                # Only a state machine can be sent anything.
                self._statement(ast.Expr(source))
                for target in targets:
                    self.assign(target, constant(None))
            case ast.Expr(ast.Yield(source)):
                self._yield(self.value(source) if source else constant(None))
            case ast.Expr(ast.YieldFrom(source)):
                with self.region(self.emit(ops.FOR, self.value(source))) as body:
                    self._yield(body.add_parameter())
            case ast.Expr(source):
                self.value(source)
            case ast.Assign([ast.Name(name) as target], ast.Lambda() as source) if (
                name in self.scope.given_attributes
            ):
                self.assign(target, self.apply(ops.WITH_ATTRIBUTES, self.value(source)))
            case ast.Assign(targets, source):
                value = self.value(source)
                for target in targets:
                    self.assign(target, value)
                if isinstance(source, ast.JoinedStr) or type(getattr(source, "value", 0)) is str:
                    self._texts |= {t.id: None for t in targets if isinstance(t, ast.Name)}
            case ast.AnnAssign(target, _, ast.expr() as source):
                self.assign(target, self.value(source))
            case ast.AugAssign():
                self._augment(node)
            case ast.Delete(targets):
                for target in targets:
                    self._delete(target)
            case ast.Return(source):
                self.give(source)
            case ast.Break() | ast.Continue():
                self._ways_out[type(node)]()
            case ast.If(test, then, otherwise):
                self.choose(test, lambda: self.body(then), lambda: self.body(otherwise))
            case ast.While():
                with self._gathering_text(node):
                    self._while(node)
            case ast.For():
                with self._gathering_text(node):
                    self._for(node)
            case ast.Match():
                self._match(node)
            case ast.Raise():
                self._raise(node)
            case ast.Assert(test, message):
                with self.block() as holds:
                    self.jump(test, True, holds)
                    details = [self.operand(message)] if message else []
                    self.emit(RAISE, self.apply(AssertionError, *details))
            case ast.Try():
                (self._finally if node.finalbody else self._try)(node)
            case ast.With(items, body):
                self._with(body, *items)
            case ast.Import() | ast.ImportFrom():
                self._import(node)
            case ast.FunctionDef():
                self.define(node)
            case ast.Pass() | ast.Global() | ast.Nonlocal() | ast.AnnAssign():
                pass
            case _:
                self.unsupported(*_UNSUPPORTED.get(type(node), ("this statement", None)))

    def _yield(self, item: Node) -> None:
        # A generator that is dropped half way would have to clean up as it is freed.
        for is_needed in self._clean_ups:
            with self.block() as harmless:
                self.exit_if(is_needed, False, harmless)
                self.unsupported("`yield` under `finally` or `with`", "collect the items in a list")
        self.emit(ops.YIELD, item)

    def _augment(self, node: ast.AugAssign) -> None:
        function = getattr(operator, f"i{BINARY[type(node.op)]}")
        match node.target:
            case ast.Name(name) if pieces := self._texts.get(name):
                operands = self.load(name), self.get(pieces), self.value(node.value)
                self.store(name, self.apply(ops.ADD_PIECE, *operands))
                return
            case ast.Name(name):
                self.store(name, self.apply(function, self.load(name), self.value(node.value)))
                return
            case ast.Attribute(base, name):
                access: tuple[Any, ...] = (getattr, setattr, self.value(base), name)
            case ast.Subscript(base, index):
                access = (operator.getitem, operator.setitem, self.value(base), self.value(index))
        read, write, *where = access
        self.apply(
            write, *where, self.apply(function, self.apply(read, *where), self.value(node.value))
        )

    def _delete(self, target: ast.expr) -> None:
        if isinstance(target, ast.Name) and isinstance(
            self.place(target.id), Local | SharedVariable
        ):
            self.load(target.id)
            self.store(target.id, null(UNBOUND))
        elif isinstance(target, ast.Subscript):
            self.apply(operator.delitem, self.value(target.value), self.value(target.slice))
        elif isinstance(target, ast.Attribute):
            self.apply(delattr, self.value(target.value), target.attr)
        elif isinstance(target, ast.Tuple | ast.List):
            for part in target.elts:
                self._delete(part)
        else:
            self.unsupported("`del` of a variable from outside", "assign None to it")

    @contextmanager
    def _redirect(self, ways_out: dict[type[ast.stmt], Callable[[], Any]]) -> Iterator[None]:
        saved, self._ways_out = self._ways_out, self._ways_out | ways_out
        yield
        self._ways_out = saved

    @contextmanager
    def _gathering_text(self, loop: ast.stmt) -> Iterator[None]:
        """A string that a loop only adds to is joined once at its end, and not in each trip."""
        gathered = {}
        for name in [] if self._attempts or self._clean_ups else self._texts:
            place = self.places.get(name)
            is_private = isinstance(place, Local) and not (place.pinned or self._texts[name])
            if is_private and is_only_added_to(name, loop):
                gathered[name] = self.temporary(self.apply(ops.BUILD_LIST))
        self._texts |= gathered
        yield
        self._texts |= dict.fromkeys(gathered)
        for name, pieces in () if self.builder.graph.terminator else gathered.items():
            text = self.emit(ops.PEEK, attr=self.places[name])
            self.store(name, self.apply(ops.JOIN_PIECES, text, self.get(pieces)))

    def _while(self, node: ast.While) -> None:
        exit_to = self.builder.exit
        with self.block() as broken:
            with self.builder.loop() as loop:
                self.jump(node.test, False, loop)
                with (
                    self.block() as done,
                    self._redirect(
                        {ast.Break: lambda: exit_to(broken), ast.Continue: lambda: exit_to(done)}
                    ),
                ):
                    self.body(node.body)
                self.builder.repeat(loop)
            self.body(node.orelse)

    def _for(self, node: ast.For) -> None:
        exit_to = self.builder.exit
        with self.block() as broken:
            with self.at(node.iter):
                loop = self.emit(ops.FOR, self.value(node.iter))
            with (
                self.region(loop) as body,
                self._redirect(
                    {ast.Break: lambda: exit_to(broken), ast.Continue: lambda: exit_to(loop)}
                ),
            ):
                self.assign(node.target, body.add_parameter())
                self.body(node.body)
            self.body(node.orelse)

    def _match(self, node: ast.Match) -> None:
        subject = self.temporary(self.value(node.subject))
        with self.block() as done:
            for case in node.cases:
                with self.block() as failed:
                    captures: dict[str, Local] = {}
                    match_pattern(self, case.pattern, subject, failed, captures)
                    for name, slot in captures.items():
                        self.store(name, self.get(slot))
                    if case.guard:
                        self.jump(case.guard, False, failed)
                    self.body(case.body)
                    if not self.builder.graph.terminator:
                        self.builder.exit(done)

    def _import(self, node: ast.Import | ast.ImportFrom) -> None:
        package = self.home.globals.get("__package__")
        for alias in node.names:
            if isinstance(node, ast.ImportFrom):
                path = "." * node.level + (node.module or "")
                module = self.apply(ops.IMPORT, path, package, alias.name)
                self.store(alias.asname or alias.name, self.apply(getattr, module, alias.name))
            else:
                module, top = self.apply(ops.IMPORT, alias.name, None), alias.name.partition(".")[0]
                self.store(
                    alias.asname or top,
                    module if alias.asname else self.apply(ops.IMPORT, top, None),
                )

    def _raise(self, node: ast.Raise) -> None:
        if node.exc:
            values = [self.value(part) for part in (node.exc, node.cause) if part]
            exception = self.apply(ops.AS_EXCEPTION, *values)
        elif self._handling:
            exception = self.get(self._handling)
        else:
            exception = self.unsupported("a bare `raise` outside `except`")
        self.emit(RAISE, exception)

    @contextmanager
    def _handler(self, attempt: Apply) -> Iterator[Local]:
        """The second region of a `try`. Unless it is left, the exception goes on its way."""
        with self.region(attempt) as handler:
            # In a slot, the exception is narrowed by the tests of its class.
            outer, self._handling = self._handling, self.temporary(handler.add_parameter())
            yield self._handling
            if not handler.terminator:
                self.emit(RAISE, self.get(self._handling))
            self._handling = outer

    def _clause(self, handler: ast.ExceptHandler, exception: Local) -> None:
        """The name in `except ... as name` lasts only as long as its clause."""
        if not (name := handler.name):
            self.body(handler.body)
            return

        def unbind(*_: object) -> None:
            self.store(name, null(UNBOUND))

        place = self.place(name)
        if not isinstance(place, Local | SharedVariable):
            self.unsupported("`except ... as` with a global name", "assign it in the clause")
        self.store(name, self.apply(ops.CAUGHT, self.get(exception)))
        # A slot ends with the call, so only a handler in this function could still read it.
        is_seen = self._attempts > 0 or isinstance(place, SharedVariable)
        self._protect(lambda: self.body(handler.body), unbind, unbind, constant(is_seen), False)

    @contextmanager
    def _attempt(self, attempt: Apply) -> Iterator[None]:
        """The first region of a `try`."""
        self._attempts += 1
        with self.region(attempt):
            yield
        self._attempts -= 1

    def _try(self, node: ast.Try) -> None:
        with self.block() as done:
            awaits = not all(_is_for_failures(handler.type) for handler in node.handlers)
            attempt = self.emit(ops.TRY, constant(True), attr=awaits or None)
            with self._attempt(attempt):
                self.body(node.body)
            with self._handler(attempt) as exception:
                for handler in node.handlers:
                    with self.block() as unmatched:
                        if handler.type:
                            self._require_class(exception, self.value(handler.type), unmatched)
                        self._clause(handler, exception)
                        if not self.builder.graph.terminator:
                            self.builder.exit(done)
            self.body(node.orelse)

    def _require_class(self, exception: Local, classes: Node, unmatched: Apply) -> None:
        """Those whose class only Python knows are set apart, so that tags narrow the others."""

        def test(*which: bool) -> Node:
            return self.apply(ops.CATCHES, self.get(exception), classes, *which)

        with self.block() as matched:
            with self.block() as known:
                self.exit_if(test(True), False, known)
                self.exit_if(test(), False, unmatched)
                self.builder.exit(matched)
            self.exit_if(test(), False, unmatched)

    def _finally(self, node: ast.Try) -> None:
        def clean_up(*_: object) -> None:
            self.body(node.finalbody)

        def run() -> None:
            with self._owing_clean_up(constant(True)):
                self._try(node) if node.handlers else self.body(node.body)

        self._protect(run, clean_up, clean_up, constant(True))

    def _with(self, body: list[ast.stmt], item: ast.withitem, *others: ast.withitem) -> None:
        with self.at(item.context_expr):
            manager = self.value(item.context_expr)
            watchful = self.apply(ops.IS_WATCHFUL, manager)
            enter, leave = (self.apply(getattr, manager, n) for n in ("__enter__", "__exit__"))
            entered = self.apply(enter)

        def run() -> None:
            if item.optional_vars:
                self.assign(item.optional_vars, entered)
            with self._owing_clean_up(watchful):
                self._with(body, *others) if others else self.body(body)

        def report(exception: Local, done: Apply) -> None:
            error = self.apply(ops.CAUGHT, self.get(exception))
            self.exit_if(self.apply(leave, self.apply(type, error), error, None), True, done)

        self._protect(run, lambda: self.apply(leave, None, None, None), report, watchful)

    @contextmanager
    def _owing_clean_up(self, is_needed: Node) -> Iterator[None]:
        self._clean_ups.append(is_needed)
        yield
        self._clean_ups.pop()

    def _protect(
        self,
        body: Callable[[], None],
        clean_up: Callable[[], object],
        on_exception: Callable[[Local, Apply], None],
        catches: Node,
        awaits: bool = True,
    ) -> None:
        """Each way out of `body` exits a block of its own, and the clean-up follows it.

        After an exception `on_exception` runs instead, and ends it by exiting the node it is given.
        If it `awaits` them, that holds for the exceptions of signal handlers too.
        """

        @contextmanager
        def intercept(kind: type[ast.stmt]) -> Iterator[Callable[[], None]]:
            with self.block() as leaving:
                yield lambda: self.builder.exit(leaving)
            # The clean-up may start a `return` of its own, and then abandon it.
            pending = self.emit(ops.PEEK, attr=self._returned)
            clean_up()
            if not self.builder.graph.terminator:
                self.set(self._returned, pending)
                self._ways_out[kind]()

        with self.block() as done, ExitStack() as blocks:
            ways_out = {kind: blocks.enter_context(intercept(kind)) for kind in self._ways_out}
            attempt = self.emit(ops.TRY, catches, attr=awaits or None)
            with self._attempt(attempt), self._redirect(ways_out):
                body()
            with self._handler(attempt) as exception:
                on_exception(exception, done)
            clean_up()
            if not self.builder.graph.terminator:
                self.builder.exit(done)
