"""From Relay text to its syntax tree, with Lark's LALR parser."""

import re
from contextvars import ContextVar
from functools import cache
from typing import Any

import numpy as np
from lark import Lark, Token, Transformer, UnexpectedCharacters, UnexpectedToken, v_args

from letrec.errors import CompileError
from letrec.relay import syntax as s
from letrec.relay.source import QuotedPosition, SourceFile

Item = s.Definition | s.TypeDefinition

_VERSION = "0.0.5"
_NUMBER = re.compile(r"(-*)(inf|\d+(?:\.\d*)?(?:[eE][+-]?\d+)?)(.*)")
_SUFFIXES = {"i": "int32", "f": "float32"} | {
    f"{name[0]}{bits}": f"{name}{bits}" for name in ("int", "float") for bits in (16, 32, 64)
}
_INFIX = {
    "*": "multiply", "/": "divide", "+": "add", "-": "subtract", "<": "less", "<=": "less_equal",
    ">": "greater", ">=": "greater_equal", "==": "equal", "!=": "not_equal",
}  # fmt: skip
_DESCRIPTIONS = {
    "$END": "the end of the file", "LOCAL": "a %name", "GLOBAL": "an @name", "NAME": "a name",
    "NODE": "a %number", "NUMBER": "a number", "INDEX": "an index", "STRING": "a string",
}  # fmt: skip

_source: ContextVar[SourceFile] = ContextVar("source")


def parse(source: SourceFile) -> list[Item]:
    """The items of a module. A lone expression is `@main`, with its `free_var`s as parameters."""
    outer = _source.set(source)
    try:
        return _parser().parse(source.program)  # type: ignore[return-value]
    except UnexpectedCharacters as error:
        place = source.place(error.line, error.column - 1)
        raise CompileError(f"unexpected character {error.char!r}", place) from None
    except UnexpectedToken as error:
        raise _unexpected(source, error) from None
    finally:
        _source.reset(outer)


@cache
def _parser() -> Lark:
    return Lark.open("grammar.lark", rel_to=__file__, parser="lalr", transformer=_Builder())


def _unexpected(source: SourceFile, error: UnexpectedToken) -> CompileError:
    ended = error.token.type == "$END"
    found = "end of the file" if ended else f"`{error.token[:40]}`"
    place = source.place_at(len(source.program.rstrip())) if ended else _place(error.token)
    expected = set(error.expected) - {"PLUS", "MINUS", "STAR", "SLASH", "DOT"}
    expected -= {"EQ", "NE", "LT", "LE", "GT", "GE"}
    names = sorted(
        _DESCRIPTIONS.get(name) or f"`{_parser().get_terminal(name).pattern.value}`"
        for name in expected - {"<END-OF-FILE>"}
    )
    wanted = "an expression" if {"NUMBER", "GLOBAL"} <= expected else " or ".join(names)
    hint = "there is no prefix minus: use `negative`" if error.token == "-" else None
    return CompileError(f"unexpected {found}" + (wanted and f": expected {wanted}"), place, hint)


def _place(token: Token) -> QuotedPosition:
    assert token.line and token.column
    return _source.get().place(token.line, token.column - 1, token.column - 1 + len(token))


def _number(token: Token) -> tuple[np.generic, str]:
    """A literal's value, and its digits with their sign."""
    parts = _NUMBER.fullmatch(token)
    assert parts
    signs, digits, suffix = parts.groups()
    text, dtype = "-" * (len(signs) % 2) + digits, _SUFFIXES.get(suffix or "i")
    if dtype is None:
        hint = f"the suffixes are {', '.join(_SUFFIXES)}"
        raise CompileError(f"`{token[:40]}` is not a number", _place(token), hint)
    if dtype.startswith("float"):
        with np.errstate(over="ignore"):
            value = np.dtype(dtype).type(float(text))
        if np.isfinite(value) or digits == "inf":
            return value, text
    elif not digits.isdigit():
        raise CompileError("a float needs the suffix `f`", _place(token), f"write {text[:40]}f")
    elif len(digits) < 40:
        for dtype in [dtype] if suffix else ["int32", "int64"]:  # noqa: B020
            if np.iinfo(dtype).min <= int(text) <= np.iinfo(dtype).max:
                return np.dtype(dtype).type(int(text)), text
    raise CompileError(f"`{token[:40]}` is out of range for {dtype}", _place(token))


def _lone(body: s.Syntax) -> s.Definition:
    parameters = []
    if isinstance(body, s.Braces):
        free = {x: x.variable for x in body.statements if isinstance(x, s.Let) and not x.value}
        body.statements = [x for x in body.statements if x not in free]
        parameters = list(free.values())
    return s.Definition(body.place, "main", s.Lambda(body.place, [], parameters, None, body))


@v_args(inline=True)
class _Builder(Transformer[Token, Any]):
    """One method for each rule of the grammar."""

    def start(self, version: None, content: list[Item] | s.Syntax) -> list[Item]:
        return content if isinstance(content, list) else [_lone(content)]

    def version(self, text: Token) -> None:
        if text[1:-1] != _VERSION:
            raise CompileError(f'the version must be "{_VERSION}", not {text[:40]}', _place(text))

    def items(self, *items: Any) -> list[Any]:
        return list(items)

    types = patterns = items

    def names(self, *names: Token) -> list[str]:
        return list(map(str, names))

    def definition(self, name: Token, parts: tuple[Any, ...]) -> s.Syntax:
        return s.Definition(_place(name), name[1:], self.lambda_(name, parts))

    def type_definition(self, name: Token, parameters: Any, *variants: Any) -> s.Syntax:
        return s.TypeDefinition(
            _place(name), str(name), parameters or [], [*filter(None, variants)]
        )

    extern_type = type_definition

    def variant(self, name: Token, fields: list[s.Syntax] | None) -> s.Syntax:
        return s.Variant(_place(name), str(name), fields or [])

    def function(self, names: list[str] | None, *rest: Any) -> tuple[Any, ...]:
        return names or [], *rest

    def lambda_(self, start: Token, parts: tuple[Any, ...]) -> s.Lambda:
        return s.Lambda(_place(start), *parts)

    def parameters(self, *entries: s.Syntax) -> list[s.Binder]:
        """Attributes of a function are notes for another compiler's passes."""
        return [entry for entry in entries if isinstance(entry, s.Binder)]

    def variable(self, name: Token, *rest: Any) -> s.Syntax:
        return s.Binder(_place(name), name[1:], rest[-1])

    binder = variable

    def attribute(self, name: Token, value: s.Syntax) -> s.Syntax:
        return s.Attribute(_place(name), str(name), value)

    def block(self, *statements: s.Syntax) -> s.Syntax:
        *first, last = statements
        if isinstance(last, s.Let | s.GraphBinding):
            raise CompileError("a binding must be followed by `;` and an expression", last.place)
        return s.Braces(last.place, first, last) if first else last

    def let(self, keyword: Token, variable: s.Binder, value: s.Syntax | None = None) -> s.Syntax:
        return s.Let(variable.place, variable, value)

    def shared(self, name: Token, value: s.Syntax) -> s.Syntax:
        return s.GraphBinding(_place(name), str(name), value)

    def infix(self, left: s.Syntax, sign: Token, right: s.Syntax) -> s.Syntax:
        place = _place(sign)
        return s.Call(place, s.Name(place, _INFIX[sign]), [left, right], [])

    def call(self, callee: s.Syntax, *entries: s.Syntax) -> s.Syntax:
        attributes = [entry for entry in entries if isinstance(entry, s.Attribute)]
        args = list(entries[: len(entries) - len(attributes)])
        if any(isinstance(arg, s.Attribute) for arg in args):
            raise CompileError("attributes must follow the operands", attributes[0].place)
        return s.Call(callee.place, callee, args, attributes)

    def projection(self, source: s.Syntax, index: Token) -> s.Syntax:
        return s.Projection(_place(index), source, int(index))

    def name(self, token: Token) -> s.Syntax:
        return s.Name(_place(token), str(token))

    def text(self, token: Token) -> s.Syntax:
        return s.Text(_place(token), token[1:-1])

    def attribute_list(self, bracket: Token, *items: s.Syntax) -> s.Syntax:
        return s.ListOf(_place(bracket), list(items))

    def literal(self, token: Token) -> s.Syntax:
        if token.type == "NUMBER":
            return s.Number(_place(token), *_number(token))
        return s.Number(_place(token), np.bool_(token == "True"), str(token))

    def meta(self, keyword: Token, key: Token, index: Token) -> s.Syntax:
        return s.Meta(_place(keyword), str(key), int(index))

    def conditional(self, keyword: Token, *parts: s.Syntax) -> s.Syntax:
        return s.If(_place(keyword), *parts)

    def match(self, keyword: Token, partial: Any, subject: s.Syntax, *clauses: s.Clause) -> Any:
        return s.Match(_place(keyword), subject, list(clauses), complete=partial is None)

    def clause(self, pattern: s.Syntax, body: s.Syntax) -> s.Syntax:
        return s.Clause(pattern.place, pattern, body)

    def reference(self, keyword: Token, *args: s.Syntax) -> s.Syntax:
        return s.RefOperation(_place(keyword), str(keyword), list(args))

    def wildcard(self, token: Token) -> s.Syntax:
        return s.Wildcard(_place(token))

    def destructure(self, start: Token, parts: list[s.Syntax] | None) -> s.Syntax:
        return s.Destructure(_place(start), None if start == "(" else str(start), parts or [])

    def named_type(self, name: Token, args: list[s.Syntax] | None) -> s.Syntax:
        return s.NamedType(_place(name), str(name), args or [])

    def tensor_type(self, keyword: Token, *parts: Any) -> s.Syntax:
        shape = [None if isinstance(extent, Token) else extent for extent in parts[:-1]]
        return s.TensorType(_place(keyword), shape, str(parts[-1]))

    def compound_type(self, start: Token, parts: list[s.Syntax], *result: s.Syntax) -> s.Syntax:
        kind = "tuple" if start == "(" else str(start)
        return s.CompoundType(_place(start), kind, [*parts, *result])

    def tuple_of(self, bracket: Token, *items: s.Syntax) -> s.Syntax:
        return s.TupleOf(_place(bracket), list(items))

    def parenthesised(self, bracket: Token, inner: s.Syntax) -> s.Syntax:
        return inner
