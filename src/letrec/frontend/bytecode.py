"""Whether a syntax tree is the source of a code object."""

import __future__

import ast
import dis
from bisect import bisect_left
from copy import copy, deepcopy
from functools import partial
from inspect import CO_COROUTINE, CO_GENERATOR, CO_OPTIMIZED, CO_VARARGS, CO_VARKEYWORDS
from operator import attrgetter
from types import CodeType, FunctionType, ModuleType
from typing import Any

from letrec.host.closures import nested_code

Candidate = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda

# How a call is set up depends on what else the module holds, which a notebook cell does not show.
_INCIDENTAL = {"PUSH_NULL", "EXTENDED_ARG", "NOP"}
_MEANINGFUL_FLAGS = CO_VARARGS | CO_VARKEYWORDS | CO_GENERATOR | CO_COROUTINE
_BYTES_AND_NAMES = attrgetter(
    *("co_code", "co_exceptiontable", "co_names", "co_varnames", "co_cellvars", "co_freevars"),
    *("co_posonlyargcount", "co_argcount", "co_kwonlyargcount"),
)


def is_rewritten(code: CodeType) -> bool:
    """Whether it has names that no source can spell, which come from an import hook."""
    return any(name.startswith("@") for inner in nested_code(code) for name in inner.co_names)


def matching(node: Candidate, function: FunctionType) -> Candidate | None:
    """The definition, with the names that the code has, if that is what it compiles to."""
    code, made = function.__code__, _recompiled(node, function)
    if made and _is_identical(made, code):  # as it mostly is, and `dis` is slow
        return node
    wanted = _fingerprint(code)
    if made and wanted == _fingerprint(made):
        return node
    node = _with_prefixes(node, code)
    # Jumps are optimised by line, and a reloader may have laid the text out afresh.
    laid_out = ast.parse(ast.unparse(node)).body[0]
    forms: list[Any] = [node, getattr(laid_out, "value", laid_out)]
    others = filter(None, (_recompiled(form, function) for form in forms))
    return node if wanted in map(_fingerprint, others) else None


def _with_prefixes(node: Candidate, code: CodeType) -> Candidate:
    """A notebook may make a global such as `_x` private to its cell, by putting a prefix on it."""
    names = {name for inner in nested_code(code) for name in inner.co_names}
    spelled = {part.id for part in ast.walk(node) if isinstance(part, ast.Name)}
    renamed = {
        short: min(longer, key=len)
        for short in spelled - names - {*code.co_varnames, *code.co_cellvars, *code.co_freevars}
        if short.startswith("_") and (longer := [n for n in names - spelled if n.endswith(short)])
    }
    for part in ast.walk(node := deepcopy(node) if renamed else node):
        if isinstance(part, ast.Name) and renamed:
            part.id = renamed.get(part.id, part.id)
    return node


def _recompiled(node: Candidate, like: FunctionType) -> CodeType | None:
    """The code of a definition, among the free variables and the modules of a function."""
    code = like.__code__
    names = {name for inner in nested_code(code) for name in inner.co_names}
    modules = [n for n in names if type(like.__globals__.get(n)) is ModuleType and n.isidentifier()]
    bare: Any = copy(node)
    bare.name, bare.decorator_list, bare.args = "<lambda>", [], copy(node.args)
    bare.args.defaults, bare.args.kw_defaults = [], [None] * len(node.args.kwonlyargs)
    imports = "".join(f"\nimport {name}" for name in modules)
    module: Any = ast.parse(f"def outer({', '.join(code.co_freevars)}): pass{imports}")
    is_lambda = isinstance(node, ast.Lambda)
    module.body[0].body = [ast.copy_location(ast.Expr(bare), node) if is_lambda else bare]
    flags = code.co_flags & __future__.annotations.compiler_flag
    try:
        made = compile(module, "<source>", "exec", flags, dont_inherit=True)
    except SyntaxError:
        return None
    return next(inner for inner in nested_code(made) if inner.co_name == "<lambda>")


def _is_identical(ours: CodeType, theirs: CodeType) -> bool:
    def contents(code: CodeType) -> list[Any]:
        return [
            (_BYTES_AND_NAMES(x), x.co_flags & _MEANINGFUL_FLAGS, list(map(_text, x.co_consts)))
            for x in nested_code(code)
        ]

    return contents(ours) == contents(theirs)


def _fingerprint(code: CodeType) -> list[Any]:
    """What code does, without what depends on the rest of its module or on the process."""
    found: list[Any] = []
    # The body of a class holds its own place, and is never compiled.
    for inner in (inner for inner in nested_code(code) if inner.co_flags & CO_OPTIMIZED):
        bytecode = dis.Bytecode(inner)
        steps = [step for step in bytecode if step.opname not in _INCIDENTAL]
        index_of = partial(bisect_left, [step.offset for step in steps])
        handlers = bytecode.exception_entries  # type: ignore[attr-defined]
        found += [inner.co_varnames, [list(map(index_of, entry[:3])) for entry in handlers]]
        found += inner.co_posonlyargcount, inner.co_argcount, inner.co_kwonlyargcount
        found.append(inner.co_flags & _MEANINGFUL_FLAGS)
        for step in steps:
            value = inner.co_consts[step.arg or 0] if step.opcode in dis.hasconst else step.argval
            operand = index_of(value) if step.opcode in dis.hasjrel else _text(value)
            found.append((step.opname.replace("LOAD_METHOD", "LOAD_ATTR"), operand))
    return found


def _text(operand: object) -> object:
    if isinstance(operand, frozenset):
        return sorted(map(repr, operand))
    return None if isinstance(operand, CodeType) else repr(operand)


def spans(node: Candidate, code: CodeType) -> bool:
    """Whether the body of a lambda holds all the instructions of `code`."""
    if not isinstance(node, ast.Lambda):
        return True
    body = node.body
    first, last = (body.lineno, body.col_offset), (body.end_lineno or 0, body.end_col_offset or 0)
    places = (s.positions for s in dis.get_instructions(code) if s.opname != "RETURN_VALUE")
    return all(
        first <= (span.lineno or 0, span.col_offset or 0)
        and (span.end_lineno or 0, span.end_col_offset) <= last
        for span in places
        if span and span.end_col_offset
    )
