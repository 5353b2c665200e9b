"""Lowering the patterns of `match` to tests that exit when they fail."""

import ast
import operator
from collections import deque

from letrec.frontend import ops
from letrec.frontend.expressions import Expressions
from letrec.frontend.ops import Local
from letrec.ir.nodes import Apply, Node


def match_pattern(
    out: Expressions,
    pattern: ast.pattern,
    subject: Local,
    failed: Apply,
    captures: dict[str, Local],
) -> None:
    """Exit `failed` unless the pattern matches. The subject is a slot so that tests narrow it.

    What the pattern names goes into `captures`, since a pattern that fails binds nothing.
    """

    def require(function: object, *args: object) -> None:
        out.exit_if(out.apply(function, *args), False, failed)

    def descend(inner: ast.pattern, value: Node) -> None:
        match_pattern(out, inner, out.temporary(value), failed, captures)

    with out.at(pattern):
        match pattern:
            case ast.MatchValue(value):
                require(operator.eq, out.get(subject), out.value(value))
            case ast.MatchSingleton(singleton):
                require(operator.is_, out.get(subject), singleton)
            case ast.MatchAs(inner, name):
                if inner:
                    match_pattern(out, inner, subject, failed, captures)
                if name:
                    out.set(captures.setdefault(name, out.temporary()), out.get(subject))
            case ast.MatchStar(name):
                if name:
                    out.set(captures.setdefault(name, out.temporary()), out.get(subject))
            case ast.MatchOr([*first, last]):
                with out.block() as matched:
                    for choice in first:
                        with out.block() as next_choice:
                            match_pattern(out, choice, subject, next_choice, captures)
                            out.builder.exit(matched)
                    match_pattern(out, last, subject, failed, captures)
            case ast.MatchClass(source, positional, names, by_name):
                require(isinstance, out.get(subject), cls := out.value(source))
                for index, inner in enumerate(positional):
                    descend(inner, out.apply(ops.MATCH_ARGUMENT, out.get(subject), cls, index))
                for name, inner in zip(names, by_name, strict=True):
                    require(hasattr, out.get(subject), name)
                    descend(inner, out.apply(getattr, out.get(subject), name))
            case ast.MatchSequence(parts):
                starred = [i for i, part in enumerate(parts) if isinstance(part, ast.MatchStar)]
                require(
                    isinstance,
                    out.get(subject),
                    out.apply(ops.BUILD_TUPLE, list, tuple, range, deque),
                )
                length = out.apply(len, out.get(subject))
                require(operator.ge if starred else operator.eq, length, len(parts) - len(starred))
                items = out.apply(ops.UNPACK, out.get(subject), len(parts), *starred)
                for index, inner in enumerate(parts):
                    descend(inner, out.apply(operator.getitem, items, index))
            case ast.MatchMapping(sources, parts, rest):
                require(isinstance, out.get(subject), dict)
                keys = [out.value(source) for source in sources]
                for key in keys:
                    require(ops.CONTAINS, key, out.get(subject))
                for key, inner in zip(keys, parts, strict=True):
                    descend(inner, out.apply(operator.getitem, out.get(subject), key))
                if rest:
                    others = out.apply(ops.WITHOUT_KEYS, out.get(subject), *keys)
                    out.set(captures.setdefault(rest, out.temporary()), others)
