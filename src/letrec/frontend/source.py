"""Finding the syntax tree of a function object."""

import ast
import dis
import linecache
import warnings
from bisect import bisect_left
from functools import lru_cache, partial
from types import CodeType, FunctionType
from typing import Any

from letrec.errors import CompileError, Position
from letrec.frontend.mangling import parse, written_name
from letrec.frontend.travel import RECEIVED, text_around
from letrec.host.closures import nested_code

Definition = ast.FunctionDef | ast.Lambda

MAX_LINES = 20_000

_Place = tuple[str, int]

# How a call is set up depends on what else the module holds, which a notebook cell does not show.
_INCIDENTAL = {"PUSH_NULL", "EXTENDED_ARG", "NOP"}


def definition(function: FunctionType, *, in_library: bool = False) -> Definition:
    """The `def` or `lambda` that made `function`, refusing source that no longer matches it."""
    code = function.__code__
    name, place = function.__qualname__, (code.co_name, code.co_firstlineno)
    position = Position(code.co_filename, code.co_firstlineno)
    if _is_too_long(code):
        raise CompileError(
            f"`{name}` is too large to compile: it has more than {MAX_LINES:,} lines of code",
            position,
            "write what repeats as a loop, and keep data in arrays",
        )
    linecache.checkcache(code.co_filename)
    text = text_around(function) or _received(code)
    if not text:
        raise CompileError(
            f"the source of `{name}` is not available",
            position,
            "define it in a file or a notebook cell",
        )
    try:
        part = _paragraph(text, code.co_firstlineno) if in_library else text
        candidates = _definitions(part).get(place, [])
        if not in_library and not _matches(code, _compiled(text).get(place, [])):
            candidates = []
    except SyntaxError:
        candidates = []
    if len(candidates) > 1:
        candidates = [node for node in candidates if _spans(node, code)]
    if not candidates:
        raise CompileError(
            f"the file that defines `{name}` has changed since it was imported",
            position,
            "reload the module",
        )
    node = max(candidates, key=lambda node: node.col_offset)
    if isinstance(node, ast.AsyncFunctionDef):
        raise CompileError(f"`{name}` is an async function, which is not supported", position)
    return node


def _paragraph(text: str, line: int) -> str:
    """The top-level definition round a line, in its place. The formatter has set each apart."""
    lines_before = 0
    for paragraph in text.split("\n\n\n"):
        if line <= (end := lines_before + paragraph.count("\n") + 3):
            return "\n" * lines_before + paragraph
        lines_before = end
    return ""


def _received(code: CodeType) -> str:
    place = code.co_name, code.co_firstlineno
    return next((text for text in RECEIVED if _matches(code, _compiled(text).get(place, []))), "")


def _is_too_long(code: CodeType) -> bool:
    lines = {line for inner in nested_code(code) for _, _, line in inner.co_lines() if line}
    return len(lines) > MAX_LINES


@lru_cache(maxsize=64)
def _definitions(text: str) -> dict[_Place, list[Definition | ast.AsyncFunctionDef]]:
    found: dict[_Place, list[Definition | ast.AsyncFunctionDef]] = {}
    for node in (ast.walk if "lambda" in text else _statements)(parse(text)):
        if isinstance(node, ast.Lambda):
            found.setdefault(("<lambda>", node.lineno), []).append(node)
        elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            line = min([node.lineno, *(decorator.lineno for decorator in node.decorator_list)])
            found.setdefault((written_name(node), line), []).append(node)
    return found


def _statements(tree: ast.AST) -> list[ast.AST]:
    """Like `ast.walk`, but without the expressions, which are most of a tree."""
    found = [tree]
    for node in found:
        found += (part for part in ast.iter_child_nodes(node) if not isinstance(part, ast.expr))
    return found


@lru_cache(maxsize=64)
def _compiled(text: str) -> dict[_Place, list[CodeType]]:
    flags = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
    found: dict[_Place, list[CodeType]] = {}
    with warnings.catch_warnings(action="ignore"):  # the import has given them
        module = compile(text, "<source>", "exec", flags, dont_inherit=True)
    for code in nested_code(module):
        found.setdefault((code.co_name, code.co_firstlineno), []).append(code)
    return found


def _matches(code: CodeType, recompiled: list[CodeType]) -> bool:
    # Names that no source can spell come from an import hook that rewrote the code.
    if any(not name.isidentifier() for inner in nested_code(code) for name in inner.co_names):
        return bool(recompiled)
    return _fingerprint(code) in map(_fingerprint, recompiled)


def _fingerprint(code: CodeType) -> list[Any]:
    """What code does, without what depends on the rest of its module or on the process."""
    found: list[Any] = []
    for inner in nested_code(code):
        bytecode = dis.Bytecode(inner)
        steps = [step for step in bytecode if step.opname not in _INCIDENTAL]
        index_of = partial(bisect_left, [step.offset for step in steps])
        handlers = bytecode.exception_entries  # type: ignore[attr-defined]
        found += [inner.co_varnames, [list(map(index_of, entry[:3])) for entry in handlers]]
        for step in steps:
            operand = index_of(step.argval) if step.opcode in dis.hasjrel else _text(step.argval)
            found.append((step.opname.replace("LOAD_METHOD", "LOAD_ATTR"), operand))
    return found


def _text(operand: object) -> object:
    if isinstance(operand, frozenset):
        return sorted(map(repr, operand))
    return None if isinstance(operand, CodeType) else repr(operand)


def _spans(node: Definition | ast.AsyncFunctionDef, code: CodeType) -> bool:
    """Whether the body of a lambda holds all the instructions of `code`."""
    if not isinstance(node, ast.Lambda):
        return True
    body = node.body
    first, last = (body.lineno, body.col_offset), (body.end_lineno or 0, body.end_col_offset or 0)
    spans = [step.positions for step in dis.get_instructions(code) if step.opname != "RETURN_VALUE"]
    return all(
        first <= (span.lineno or 0, span.col_offset or 0)
        and (span.end_lineno or 0, span.end_col_offset) <= last
        for span in spans
        if span and span.end_col_offset
    )
