"""The graph IR, and the tools with which to build, inspect and rewrite it."""

import importlib as _importlib
import typing as _typing

from letrec.ir.builder import Builder, constant
from letrec.ir.cloning import clone, inline
from letrec.ir.control import BLOCK, CALL, EXIT, IF, LOOP, REPEAT, RETURN
from letrec.ir.manager import Manager
from letrec.ir.module import Module
from letrec.ir.nodes import Apply, Constant, Graph, Node, Parameter, Result
from letrec.ir.primitive import Effect, IRError, Primitive, Role, Roles
from letrec.ir.rewrite import Firing, Rewriter, Rule, rule
from letrec.ir.types import (
    ANY,
    BOOL,
    FLOAT,
    INT,
    NONE,
    STR,
    Array,
    List,
    Record,
    Scalar,
    Tuple,
    Type,
    Union,
    Vector,
    union,
)

__all__ = [
    "ANY", "BLOCK", "BOOL", "CALL", "EXIT", "FLOAT", "IF", "INT", "LOOP", "NONE", "REPEAT",
    "RETURN", "STR", "Apply", "Array", "Builder", "Constant", "Drawing", "Effect", "Firing",
    "Graph", "IRError", "List", "Manager", "Module", "Node", "Parameter", "Primitive", "Record",
    "Result", "Rewriter", "Role", "Roles", "Rule", "Scalar", "Tuple", "Type", "Union", "Vector",
    "clone", "constant", "draw", "inline", "rule", "show", "union", "verify",
]  # fmt: skip

if _typing.TYPE_CHECKING:
    from letrec.ir.drawing import Drawing, draw
    from letrec.ir.printer import show
    from letrec.ir.verifier import verify
else:
    _FOR_PEOPLE = {"Drawing": "drawing", "draw": "drawing", "show": "printer", "verify": "verifier"}

    def __getattr__(name):
        """A compilation needs none of these."""
        if name not in _FOR_PEOPLE:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(_importlib.import_module(f"{__name__}.{_FOR_PEOPLE[name]}"), name)

    def __dir__():
        return sorted({*globals(), *_FOR_PEOPLE})
