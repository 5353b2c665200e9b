"""Finding the syntax tree of a function object."""

import ast
import dis
import linecache
from collections.abc import Iterator
from functools import lru_cache
from types import CodeType, FunctionType
from typing import Any

from letrec.errors import CompileError, Position

Definition = ast.FunctionDef | ast.Lambda

_Place = tuple[str, int]

# How a call is set up depends on what else the module holds, which a notebook cell does not show.
_INCIDENTAL = {"PUSH_NULL", "EXTENDED_ARG", "NOP"}


def definition(function: FunctionType, *, verify: bool = True) -> Definition:
    """The `def` or `lambda` that made `function`, refusing source that no longer matches it."""
    code = function.__code__
    name, place = function.__qualname__, (code.co_name, code.co_firstlineno)
    position = Position(code.co_filename, code.co_firstlineno)
    linecache.checkcache(code.co_filename)
    text = "".join(linecache.getlines(code.co_filename, function.__globals__))
    if not text:
        raise CompileError(
            f"the source of `{name}` is not available",
            position,
            "define it in a file or a notebook cell",
        )
    try:
        candidates = _definitions(text).get(place, [])
        if verify and not _matches(code, _compiled(text).get(place, [])):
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


@lru_cache(maxsize=64)
def _definitions(text: str) -> dict[_Place, list[Definition | ast.AsyncFunctionDef]]:
    found: dict[_Place, list[Definition | ast.AsyncFunctionDef]] = {}
    for node in ast.walk(ast.parse(text)):
        if isinstance(node, ast.Lambda):
            found.setdefault(("<lambda>", node.lineno), []).append(node)
        elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            line = min([node.lineno, *(decorator.lineno for decorator in node.decorator_list)])
            found.setdefault((node.name, line), []).append(node)
    return found


@lru_cache(maxsize=64)
def _compiled(text: str) -> dict[_Place, list[CodeType]]:
    flags = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
    found: dict[_Place, list[CodeType]] = {}
    for code in _nested(compile(text, "<source>", "exec", flags, dont_inherit=True)):
        found.setdefault((code.co_name, code.co_firstlineno), []).append(code)
    return found


def _nested(code: CodeType) -> Iterator[CodeType]:
    todo = [code]
    while todo:
        yield (code := todo.pop())
        todo += [value for value in code.co_consts if isinstance(value, CodeType)]


def _matches(code: CodeType, recompiled: list[CodeType]) -> bool:
    # Names that no source can spell come from an import hook that rewrote the code.
    if any(not name.isidentifier() for inner in _nested(code) for name in inner.co_names):
        return bool(recompiled)
    return _fingerprint(code) in map(_fingerprint, recompiled)


def _fingerprint(code: CodeType) -> list[Any]:
    steps: list[Any] = []
    for inner in _nested(code):
        steps.append(inner.co_varnames)
        for step in dis.get_instructions(inner):
            if step.opname not in _INCIDENTAL:
                located = step.opcode in dis.hasjrel or isinstance(step.argval, CodeType)
                operand = None if located else (type(step.argval), str(step.argval))
                steps.append((step.opname.replace("LOAD_METHOD", "LOAD_ATTR"), operand))
    return steps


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
