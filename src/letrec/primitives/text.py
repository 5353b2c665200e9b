"""What compiled code reads from a string without calling Python. Indices are already in range."""

from collections.abc import Callable
from typing import Any

import numpy as np

from letrec.ir.nodes import Apply
from letrec.ir.primitive import Effect, Primitive
from letrec.ir.types import BOOL, INT, STR, Type
from letrec.primitives.heap import require_operands


def _primitive(name: str, operands: list[Type], result: Type, run: Callable[..., Any]) -> Primitive:
    def typing(node: Apply) -> Type:
        require_operands(node, *operands)
        return result

    convert = np.int64 if result is INT else str
    # As reads, they stay behind the tests that make them safe.
    return Primitive(name, typing, lambda node, *values: convert(run(*values)), Effect.READ)


STR_LENGTH = _primitive("str.length", [STR], INT, len)
STR_HASH = _primitive("str.hash", [STR], INT, hash)
"""Python's own hash, which differs from one process to the next."""
STR_CODE = _primitive("str.code", [STR, INT], INT, lambda text, index: ord(text[index]))
"""`str.code(text, index)`: the code point."""
CHARACTER = _primitive("str.character", [INT], STR, chr)
"""The string of one code point below 256."""


def _equal(node: Apply) -> Type:
    require_operands(node, STR, STR)
    return BOOL


STR_EQUAL = Primitive("str.equal", _equal, lambda node, a, b: np.bool_(a == b))
