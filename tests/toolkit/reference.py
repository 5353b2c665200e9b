"""The reference of the primitives, from their definitions. As a script, it rewrites the page."""

import ast
import importlib
import inspect
import pkgutil
from itertools import pairwise
from pathlib import Path

from letrec import primitives
from letrec.ir import Effect, Primitive, control
from letrec.primitives.scalar import Elementwise

PAGE = Path(__file__).parents[2] / "docs" / "primitives.md"
INTRODUCTION = """\
# The primitives

These are the operations of typed IR, as `f.ir(*args)` prints them. Square brackets hold a node's
attribute, which is fixed while compiling. [The toolkit](toolkit.md#primitives) explains the effects
and the roles of operands. None of them checks its operands: a `check` node does that beforehand.

`python tests/toolkit/reference.py` writes this page from the definitions.
"""


def defined_in(module):
    """Each primitive that the module assigns, with the string that follows it."""
    for statement, following in pairwise([*ast.parse(inspect.getsource(module)).body, None]):
        if not isinstance(statement, ast.Assign | ast.AnnAssign):
            continue
        match following:
            case ast.Expr(ast.Constant(str(text))):
                meaning = " ".join(text.split())
            case _:
                meaning = ""
        for node in ast.walk(statement):
            match node:
                case ast.Name(name, ast.Store()) if isinstance(vars(module).get(name), Primitive):
                    yield vars(module)[name], meaning


def words(flags):
    return "+".join(flag.name.lower().replace("_", " ") for flag in flags)


def row(op, text):
    effect = "any" if op.effect == ~Effect.NONE else words(op.effect)
    roles = ", ".join("…" if r is ... else words(r) for r in op.roles.pattern) if op.roles else ""
    text = text.replace("|", "\\|")
    return f"| `{op.name}` | {text} | {'ends its region' if op.terminates else effect} | {roles} |"


def section(module):
    found = dict(defined_in(module))
    rows = [row(op, text) for op, text in found.items() if not isinstance(op, Elementwise)]
    elementwise = [f"`{op.name}`" for op in found if isinstance(op, Elementwise)]
    lines = [f"\n## `{module.__name__}`\n", " ".join(module.__doc__.split("\n\n")[0].split())]
    if elementwise:
        lines += [f"\nPure functions of numbers: {', '.join(elementwise)}."]
    if rows:
        lines += ["\n| Name | Form and meaning | Effects | Roles |", "| --- " * 4 + "|", *rows]
    return "\n".join([*lines, ""]) if found else ""


def page():
    found = pkgutil.iter_modules(primitives.__path__, "letrec.primitives.")
    modules = [control, *(importlib.import_module(module.name) for module in found)]
    return INTRODUCTION + "".join(map(section, modules))


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
