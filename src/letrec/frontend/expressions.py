"""Lowering expressions, and the targets that they are assigned to."""

import ast
import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import partial
from itertools import takewhile
from typing import Any

from letrec.frontend import ops
from letrec.frontend.emitter import Emitter
from letrec.frontend.ops import Local
from letrec.frontend.scopes import Comprehension, InlineDefinition, targets
from letrec.frontend.source import Definition
from letrec.host.bindings import Binding
from letrec.ir.builder import constant
from letrec.ir.nodes import Apply, Node

BINARY: dict[type[ast.operator], str] = {
    ast.Add: "add",
    ast.Sub: "sub",
    ast.Mult: "mul",
    ast.Div: "truediv",
    ast.FloorDiv: "floordiv",
    ast.Mod: "mod",
    ast.Pow: "pow",
    ast.MatMult: "matmul",
    ast.LShift: "lshift",
    ast.RShift: "rshift",
    ast.BitAnd: "and",
    ast.BitOr: "or",
    ast.BitXor: "xor",
}
_UNARY: dict[type[ast.unaryop], Any] = {
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Invert: operator.invert,
    ast.Not: operator.not_,
}
_COMPARISONS: dict[type[ast.cmpop], Any] = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Is: operator.is_,
    ast.IsNot: operator.is_not,
    ast.In: ops.CONTAINS,
    ast.NotIn: ops.CONTAINS,
}
_UNSUPPORTED: dict[type[ast.AST], str] = {
    ast.Await: "`await`",
    ast.Yield: "`yield` inside an expression",
    ast.YieldFrom: "using the value of `yield from`",
}


_FEWEST_ROWS = 48
"""Those of a display that is made from data by a loop, rather than by code for each."""


def _is_literal(node: ast.expr) -> bool:
    if isinstance(node, ast.Tuple):
        return all(map(_is_literal, node.elts))
    return isinstance(node.operand if isinstance(node, ast.UnaryOp) else node, ast.Constant)


def _is_number(node: ast.expr | None) -> bool:
    inner = node.operand if isinstance(node, ast.UnaryOp) else node
    return isinstance(inner, ast.Constant) and type(inner.value) in (int, float)


def _is_text(node: ast.expr | None) -> bool:
    return isinstance(node, ast.Constant) and type(node.value) is str


def _flattened_table(rows: list[ast.expr]) -> list[ast.expr] | None:
    """The items of many lists of one length, if they are numbers or such lists in turn."""
    lists = [row.elts for row in rows if isinstance(row, ast.List)]
    if len(lists) < max(len(rows), _FEWEST_ROWS) or len(set(map(len, lists))) > 1:
        return None
    items = [item for row in lists for item in row]
    return items if items and (all(map(_is_number, items)) or _flattened_table(items)) else None


class Expressions(Emitter, ABC):
    @abstractmethod
    def closure(self, node: Definition) -> Node:
        """The value of a `def` or `lambda`."""

    def value(self, node: ast.expr) -> Node:
        saved = self.move_to(node)
        value = self.load(node.id) if type(node) is ast.Name else self._value(node)
        self.builder.position = saved
        return value

    def _value(self, node: ast.expr) -> Node:
        match node:
            case ast.Call():
                return self._invocation(node)
            case ast.Constant(value):
                return self._constant(value)
            case ast.UnaryOp(ast.USub(), ast.Constant(int() | float() as number)):
                return self._constant(-number)
            case ast.Attribute(base, "items" | "keys" | "values" | "get" | "copy" as name):
                return self.apply(getattr, self._mapping(base), name)
            case ast.Attribute(base, name):
                return self.apply(getattr, self.value(base), name)
            case ast.Subscript(base, index):
                return self.apply(operator.getitem, self._mapping(base), self.operand(index))
            case ast.Slice(lower, upper, step):
                return self.apply(
                    slice, *(part and self.value(part) for part in (lower, upper, step))
                )
            case ast.BinOp(left, op, right):
                function = getattr(operator, f"__{BINARY[type(op)]}__")
                return self.apply(function, self.value(left), self.value(right))
            case ast.UnaryOp(op, operand):
                return self.apply(_UNARY[type(op)], self.value(operand))
            case ast.Compare():
                return self._compare(node)
            case ast.BoolOp():
                return self._short_circuit(node)
            case ast.IfExp(test, then, otherwise):
                result = self.temporary()
                self.choose(
                    test,
                    lambda: self.set(result, self.value(then)),
                    lambda: self.set(result, self.value(otherwise)),
                )
                return self.get(result)
            case ast.NamedExpr(target, source):
                self.assign(target, assigned := self.value(source))
                return assigned
            case ast.Tuple(items):
                return self._call(ops.BUILD_TUPLE, items, lower=self.value)
            case ast.List(items):
                return self._list(items)
            case ast.Set(items):
                keys = self._call(ops.BUILD_TUPLE, items, lower=self.value)
                # These are the steps by which CPython makes a constant, and they fix its order.
                folded = len(items) > 2 and all(map(_is_literal, items))
                for cls in (frozenset, tuple, frozenset) if folded else ():
                    keys = self.apply(cls, keys)
                return self.apply(set, keys)
            case ast.Dict():
                return self._dict(node)
            case ast.ListComp() | ast.SetComp() | ast.DictComp():
                return self._collect(node)
            case InlineDefinition():
                return self.closure(node.definition)
            case ast.GeneratorExp():
                return self._generator(node)
            case ast.Lambda():
                return self.closure(node)
            case ast.JoinedStr():
                return self.apply(str, self.operand(node))
        return self.unsupported(_UNSUPPORTED.get(type(node), "this expression"))

    def _invocation(self, node: ast.Call) -> Node:
        function, args, keywords = node.func, node.args, node.keywords
        if isinstance(function, ast.Attribute):
            if function.attr == "update" and self._owner(function.value):
                update = self.apply(partial, ops.SET_ATTRIBUTES, self._owner_value(function.value))
                return self._call(update, args, keywords)
        elif isinstance(function, ast.Name):
            if function.id == "dict" and len(args) == 1 and self._owner(args[0]):
                copy = self.apply(partial, self.value(function), self._mapping(args[0]))
                return self._call(copy, [], keywords)
            if function.id == "super" and not (args or keywords) and "__class__" in self.places:
                receiver = self.load(next(iter(self.function.signature.parameters)))
                return self.apply(self.load("super"), self.load("__class__"), receiver)
        return self._call(self.value(function), args, keywords)

    def operand(self, node: ast.expr) -> Node:
        """A value that is used once, by a call or as an index."""
        if isinstance(node, ast.Tuple) and any(isinstance(e, ast.List) for e in node.elts):
            with self.at(node):
                return self._call(ops.BUILD_TUPLE, node.elts)
        if isinstance(node, ast.JoinedStr):
            with self.at(node):
                return self._formatted(node)
        if isinstance(node, ast.List) and not (
            any(isinstance(e, ast.Starred) for e in node.elts) or _flattened_table(node.elts)
        ):
            with self.at(node):
                return self._call(ops.LIST_LITERAL, node.elts)
        return self.value(node)

    def _owner(self, node: ast.expr) -> ast.expr | None:
        """The `o` of `vars(o)` or `o.__dict__`."""
        match node:
            case ast.Attribute(owner, "__dict__"):
                return owner
            case ast.Call(ast.Name("vars"), [owner], []):
                place = self.place("vars")
                return owner if isinstance(place, Binding) and place.get() is vars else None
        return None

    def _owner_value(self, node: ast.expr) -> Node:
        return self.value(self._owner(node) or node)

    def _mapping(self, node: ast.expr, lower: Callable[[ast.expr], Node] | None = None) -> Node:
        """A value that is only read, and at once, so that a copy will do for `vars(o)`."""
        if self._owner(node):
            return self.apply(ops.ATTRIBUTES, self._owner_value(node))
        return (lower or self.value)(node)

    def _constant(self, value: Any) -> Node:
        if isinstance(value, complex):
            return self.apply(complex, value.real, value.imag)
        if isinstance(value, bytes):
            return self.unsupported("the type `bytes`")
        if isinstance(value, int) and not -(2**63) <= value < 2**63:
            # No constant holds it, but a formula may still bring it back into range.
            high = self.apply(operator.lshift, self._constant(value >> 62), 62)
            return self.apply(operator.or_, high, value % 2**62)
        return constant(value)

    def _call(
        self,
        function: Any,
        args: Sequence[ast.expr],
        keywords: Sequence[ast.keyword] = (),
        lower: Callable[[ast.expr], Node] | None = None,
    ) -> Node:
        lower = lower or self.operand
        if not keywords and ast.Starred not in map(type, args):
            return self.apply(function, *[lower(arg) for arg in args])
        labels = ["*" if isinstance(arg, ast.Starred) else None for arg in args]
        labels += [keyword.arg or "**" for keyword in keywords]
        sources = [arg.value if isinstance(arg, ast.Starred) else arg for arg in args]
        sources += [keyword.value for keyword in keywords]
        pairs = zip(labels, sources, strict=True)
        values = [self._mapping(x, lower) if label == "**" else lower(x) for label, x in pairs]
        return self.apply(function, *values, labels=labels)

    def _formatted(self, node: ast.JoinedStr) -> Node:
        text, values = "", list[Node]()
        for piece in node.values:
            if values and any(isinstance(part, ast.Call) for part in ast.walk(piece)):
                # The call may change what has already been shown.
                shown = self.apply(ops.FORMAT, text, *values)
                text, values = "{}", [self.apply(ops.SNAPSHOT, shown)]
            text += self._template(piece, values)
        return self.apply(ops.FORMAT, text, *values)

    def _template(self, node: ast.expr, values: list[Node]) -> str:
        """An f-string as a `str.format` template. What it shows is added to `values`."""
        match node:
            case ast.JoinedStr(pieces):
                return "".join(self._template(piece, values) for piece in pieces)
            case ast.FormattedValue(source, conversion, spec):
                values.append(self.value(source))
                converted = f"!{chr(conversion)}" if conversion >= 0 else ""
                return f"{{{converted}:{self._template(spec, values) if spec else ''}}}"
        assert isinstance(node, ast.Constant)
        return str(node.value).replace("{", "{{").replace("}", "}}")

    def _relate(self, op: ast.cmpop, left: Node, right: Node) -> Node:
        result = self.apply(_COMPARISONS[type(op)], left, right)
        return self.apply(operator.not_, result) if isinstance(op, ast.NotIn) else result

    def _compare(self, node: ast.Compare) -> Node:
        left = self.value(node.left)
        match node.ops, node.comparators:
            case [ast.In() | ast.NotIn()], [ast.Set(items)] if all(map(_is_literal, items)):
                return self._relate(node.ops[0], left, self._call(ops.BUILD_TUPLE, items))
        if len(node.ops) == 1:
            return self._relate(node.ops[0], left, self._mapping(node.comparators[0]))
        result = self.temporary()
        with self.block() as done:
            for op, source in zip(node.ops, node.comparators, strict=True):
                self.set(result, self._relate(op, left, right := self.value(source)))
                if source is not node.comparators[-1]:
                    self.exit_if(self.get(result), False, done)
                left = right
        return self.get(result)

    def _short_circuit(self, node: ast.BoolOp) -> Node:
        result = self.temporary()
        with self.block() as done:
            for source in node.values:
                self.set(result, self.value(source))
                if source is not node.values[-1]:
                    self.exit_if(self.get(result), isinstance(node.op, ast.Or), done)
        return self.get(result)

    def jump(self, test: ast.expr, truth: bool, target: Apply) -> None:
        """Exit `target` if `test` has this truth. Going by control flow keeps its narrowing."""
        match test:
            case ast.UnaryOp(ast.Not(), operand):
                self.jump(operand, not truth, target)
            case ast.BoolOp(op, values) if isinstance(op, ast.Or) is truth:
                for value in values:
                    self.jump(value, truth, target)
            case ast.BoolOp(_, [*first, last]):
                with self.block() as decided:
                    for value in first:
                        self.jump(value, not truth, decided)
                    self.jump(last, truth, target)
            case _:
                with self.at(test):
                    self.exit_if(self.value(test), truth, target)

    def choose(
        self, test: ast.expr, then: Callable[[], None], otherwise: Callable[[], None]
    ) -> None:
        if not isinstance(test, ast.BoolOp):
            with self.at(test):
                node = self.fork(self.value(test))
            for arm in (then, otherwise):
                with self.region(node):
                    arm()
            return
        with self.block() as done:
            with self.block() as failed:
                self.jump(test, False, failed)
                then()
                if not self.builder.graph.terminator:
                    self.builder.exit(done)
            otherwise()

    def assign(self, target: ast.expr, value: Node) -> None:
        with self.at(target):
            match target:
                case ast.Name(name):
                    self.store(name, value)
                case ast.Attribute(ast.Name(name), "shape") if type(self.place(name)) is Local:
                    self.store(name, self.apply(ops.SET_SHAPE, self.load(name), value))
                case ast.Attribute(base, name):
                    self.apply(setattr, self.value(base), name, value)
                case ast.Subscript(base, index) if self._owner(base):
                    self.apply(
                        object.__setattr__, self._owner_value(base), self.value(index), value
                    )
                case ast.Subscript(base, index):
                    self.apply(operator.setitem, self.value(base), self.operand(index), value)
                case ast.Tuple(parts) | ast.List(parts):
                    starred = [i for i, part in enumerate(parts) if isinstance(part, ast.Starred)]
                    items = self.apply(ops.UNPACK, value, len(parts), *starred)
                    for at, part in enumerate(parts):
                        part = part.value if isinstance(part, ast.Starred) else part
                        self.assign(part, self.apply(operator.getitem, items, at))

    def _list(self, items: list[ast.expr]) -> Node:
        if flat := _flattened_table(items):
            return self.apply(ops.ROWS, self._list(flat), len(flat) // len(items))
        plain = list(takewhile(lambda item: not isinstance(item, ast.Starred), items))
        made = self._call(ops.BUILD_LIST, plain, lower=self.value)
        for item in items[len(plain) :]:
            if isinstance(item, ast.Starred):
                self.apply(list.extend, made, self.value(item.value))
            else:
                self.apply(list.append, made, self.value(item))
        return made

    def _add_entry(self, entries: Local, key: Node, value: Node) -> None:
        self.set(entries, self.apply(ops.ADD_ENTRY, self.get(entries), key, value))

    def _dict(self, node: ast.Dict) -> Node:
        entries = self.temporary(self.apply(ops.BUILD_TUPLE))
        pairs = list(zip(node.keys, node.values, strict=True))
        if len(pairs) >= _FEWEST_ROWS and all(map(_is_number, [*node.keys, *node.values])):
            rows = (self._call(ops.BUILD_TUPLE, [key, item]) for key, item in pairs if key)
            self._add_pairs(entries, self.apply(ops.BUILD_LIST, *rows))
        elif len(pairs) >= _FEWEST_ROWS and all(map(_is_text, node.keys)):
            parts = [self.value(part) for pair in pairs for part in pair if part]
            self.set(entries, self.apply(ops.NAMED_ENTRIES, *parts))
        else:
            for key, item in pairs:
                self._add_entries(entries, key, item)
        return self.apply(ops.BUILD_DICT, self.get(entries))

    def _add_entries(self, entries: Local, key: ast.expr | None, item: ast.expr) -> None:
        """`key: item`, or without a key, `**item`."""
        if key:
            self._add_entry(entries, self.value(key), self.value(item))
            return
        self._add_pairs(entries, self.apply(self.apply(getattr, self._mapping(item), "items")))

    def _add_pairs(self, entries: Local, pairs: Node) -> None:
        with self.region(self.emit(ops.FOR, pairs)) as body:
            pair = body.add_parameter()
            self._add_entry(entries, *(self.apply(operator.getitem, pair, i) for i in (0, 1)))

    def _produce(self, element: ast.expr, take: Callable[[Node], Any]) -> None:
        """The item of a comprehension, which from 3.15 on may be `*items`."""
        if not isinstance(element, ast.Starred):
            take(self.value(element))
            return
        with self.region(self.emit(ops.FOR, self.value(element.value))) as body:
            take(body.add_parameter())

    def _collect(self, node: ast.ListComp | ast.SetComp | ast.DictComp) -> Node:
        iterable = self.value(node.generators[0].iter)
        if isinstance(node, ast.DictComp):
            entries = self.temporary(self.apply(ops.BUILD_TUPLE))
            key, value = (node.key, node.value) if node.value else (None, node.key)
            self._comprehend(node, iterable, lambda: self._add_entries(entries, key, value))
            return self.apply(ops.BUILD_DICT, self.get(entries))
        items, item = self.apply(ops.BUILD_LIST), node.elt
        append = partial(self.apply, list.append, items)
        self._comprehend(node, iterable, lambda: self._produce(item, append))
        return items if isinstance(node, ast.ListComp) else self.apply(set, items)

    def _generator(self, node: ast.GeneratorExp) -> Node:
        first, *others = node.generators
        generator = self.emit(ops.GENERATOR, self.apply(ops.START, self.value(first.iter)))
        generator.attr = not (others or first.ifs or isinstance(node.elt, ast.Starred))
        with self.region(generator) as body:
            outer, self.slot_scope = self.slot_scope, body
            iterable, give = body.add_parameter(), partial(self.emit, ops.YIELD)
            self._comprehend(node, iterable, lambda: self._produce(node.elt, give))
            self.slot_scope = outer
        return generator

    def _comprehend(self, node: Comprehension, iterable: Node, produce: Callable[[], Any]) -> None:
        def nest(iterable: Node, clause: ast.comprehension, *inner: ast.comprehension) -> None:
            loop = self.emit(ops.FOR, iterable)
            with self.region(loop) as body:
                self.assign(clause.target, body.add_parameter())
                for test in clause.ifs:
                    self.jump(test, False, loop)
                if inner:
                    nest(self.value(inner[0].iter), *inner)
                else:
                    produce()

        outer, self.places = self.places, dict(self.places)
        for name in targets(node):
            self.declare(name, cell=(node, name) in self.scope.captured_targets)
        nest(iterable, *node.generators)
        self.places = outer
