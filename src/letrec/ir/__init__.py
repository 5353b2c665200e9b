"""The graph IR, and the tools with which to build, inspect and rewrite it."""

from letrec.ir.builder import Builder, constant
from letrec.ir.cloning import clone, inline
from letrec.ir.control import BLOCK, CALL, EXIT, IF, LOOP, REPEAT, RETURN
from letrec.ir.drawing import Drawing, draw
from letrec.ir.manager import Manager
from letrec.ir.module import Module
from letrec.ir.nodes import Apply, Constant, Graph, Node, Parameter, Result
from letrec.ir.primitive import Effect, IRError, Primitive
from letrec.ir.printer import show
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
    union,
)
from letrec.ir.verifier import verify

__all__ = [
    "ANY", "BLOCK", "BOOL", "CALL", "EXIT", "FLOAT", "IF", "INT", "LOOP", "NONE", "REPEAT",
    "RETURN", "STR", "Apply", "Array", "Builder", "Constant", "Drawing", "Effect", "Firing",
    "Graph", "IRError", "List", "Manager", "Module", "Node", "Parameter", "Primitive", "Record",
    "Result", "Rewriter", "Rule", "Scalar", "Tuple", "Type", "Union", "clone", "constant", "draw",
    "inline", "rule", "show", "union", "verify",
]  # fmt: skip
