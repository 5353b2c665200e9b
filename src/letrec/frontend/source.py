"""Finding the syntax tree of a function object.

Files are edited, and notebooks and reloaders compile text that is in no file. So a place is only a
guess, and a definition is known by compiling to the function's own bytecode.
"""

import ast
import os
import re
import warnings
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from types import CodeType, FunctionType
from weakref import WeakKeyDictionary

from letrec.errors import CompileError, Position
from letrec.frontend.bytecode import Candidate, is_rewritten, matching, spans
from letrec.frontend.mangling import parse, written_name
from letrec.frontend.texts import RECEIVED, text_around, texts_elsewhere
from letrec.host.closures import nested_code

Definition = ast.FunctionDef | ast.Lambda

_LONG_GAP = re.compile(r"(?:if 1:)?\n(\n{2000,})")
_found: WeakKeyDictionary[CodeType, Definition] = WeakKeyDictionary()
"""A function may have to be compiled again after an edit has replaced its text."""


def definition(function: FunctionType, *, in_library: bool = False) -> Definition:
    """The `def` or `lambda` that made `function`."""
    if (node := _found.get(function.__code__)) is None:
        node = _found[function.__code__] = _find(function, in_library)
    return node


def lines_of(code: CodeType) -> set[int]:
    """Those that have code. A table of constants has none of its own."""
    return {line for inner in nested_code(code) for _, _, line in inner.co_lines() if line}


def _find(function: FunctionType, in_library: bool) -> Definition:
    code, name = function.__code__, function.__qualname__
    position = Position(code.co_filename, code.co_firstlineno)
    text = text_around(function)
    with warnings.catch_warnings(action="ignore"):  # the import has given them
        if in_library or is_rewritten(code):
            parts = [_paragraph(text, code.co_firstlineno)] if in_library else [text, *RECEIVED]
            nodes = (node for part in parts for node in _named(part, code))
            found = (node for node in nodes if _line(node) == code.co_firstlineno)
        else:
            found = (node for node, _ in _matches(function, text, max(lines_of(code), default=0)))
        node = next(found, None)
    if node is None and text and os.path.isfile(code.co_filename):
        raise CompileError(
            f"the file that defines `{name}` has changed since it was imported",
            position,
            "reload the module",
        )
    if node is None:
        raise CompileError(
            f"the source of `{name}` is not available",
            position,
            "define it in a file or a notebook cell",
        )
    if isinstance(node, ast.AsyncFunctionDef):
        raise CompileError(f"`{name}` is an async function, which is not supported", position)
    return node


def text_of(function: FunctionType) -> str:
    """A text in which `definition` finds a function, if there is one."""
    own = text_around(function)
    return next((text for _, text in _matches(function, own, 0)), own)


def _matches(function: FunctionType, text: str, last_line: int) -> Iterator[tuple[Candidate, str]]:
    code = function.__code__
    for texts in (_block(text, code.co_firstlineno, last_line), text), texts_elsewhere(function):
        for each in texts:
            nodes = (matching(node, function) for node in _named(each, code))
            yield from ((node, each) for node in nodes if node)


def _paragraph(text: str, line: int) -> str:
    """The top-level definition round a line, in its place. The formatter has set each apart."""
    lines_before = 0
    for paragraph in text.split("\n\n\n"):
        if line <= (end := lines_before + paragraph.count("\n") + 3):
            return "\n" * lines_before + paragraph
        lines_before = end
    return ""


def _block(text: str, first: int, last: int) -> str:
    """A guess at the lines of a definition, in their place. A whole module is slow to parse."""
    lines = _lines(text)
    if not 0 < first <= last <= len(lines):
        return ""
    indent = len(lines[first - 1]) - len(lines[first - 1].lstrip())
    if not lines[first - 1].startswith(("def ", "@"), indent):
        return ""
    while last < len(lines) and lines[last][: indent + 1].strip() in ("", ")", "]", "}"):
        last += 1
    before = ("if 1:" if indent and first > 1 else "") + "\n" * (first - 1)
    return before + "\n".join(lines[first - 1 : last])


@lru_cache(maxsize=4)
def _lines(text: str) -> list[str]:
    return text.split("\n")


def _line(node: Candidate) -> int:
    return min(part.lineno for part in (node, *getattr(node, "decorator_list", ())))


def _named(text: str, code: CodeType) -> list[Candidate]:
    """The definitions that have the name of some code, the likeliest first."""

    def has_name(node: Candidate) -> bool:
        name = written_name(node)
        return name == code.co_name or (name.startswith("_") and code.co_name.endswith(name))

    def distance(node: Candidate) -> tuple[int, bool, int]:
        return abs(_line(node) - code.co_firstlineno), not spans(node, code), -node.col_offset

    found = list(filter(has_name, _definitions(text, code.co_name == "<lambda>")))
    return sorted(found, key=distance) if len(found) > 1 else found


@lru_cache(maxsize=64)
def _definitions(text: str, with_lambdas: bool) -> list[Candidate]:
    with suppress(SyntaxError, ValueError):
        # In a long file, the empty lines ahead of each block would take longer than the blocks.
        gap = _LONG_GAP.match(text)
        tree = parse(text[: gap.start(1)] + text[gap.end() :] if gap else text)
        if gap:
            ast.increment_lineno(tree, len(gap[1]))
        nodes = (ast.walk if with_lambdas else _statements)(tree)
        return [node for node in nodes if isinstance(node, Candidate)]
    return []


def _statements(tree: ast.AST) -> list[ast.AST]:
    """Like `ast.walk`, but only over statements and clauses, which are little of a tree."""
    found = [tree]
    for node in found:
        for field in ("body", "handlers", "orelse", "finalbody", "cases"):
            found += getattr(node, field, ())
    return found
