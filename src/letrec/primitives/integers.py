"""Python's integers, where a part of a formula may pass 64 bits."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from letrec.dataclass import dataclass
from letrec.ir.nodes import Apply, Constant, Node
from letrec.ir.primitive import Primitive, require
from letrec.ir.types import BOOL, INT, Tuple, Type, same_representation
from letrec.primitives import scalar as s
from letrec.primitives.scalar import Elementwise

TOO_BIG = "the integer does not fit in 64 bits"

COMPARISONS: dict[Primitive, Callable[..., int]] = {
    s.EQUAL: operator.eq,
    s.NOT_EQUAL: operator.ne,
    s.LESS: operator.lt,
    s.LESS_EQUAL: operator.le,
    s.GREATER: operator.gt,
    s.GREATER_EQUAL: operator.ge,
}
OPERATORS: dict[Primitive, Callable[..., int]] = {
    **COMPARISONS,
    s.ADD: operator.add,
    s.SUBTRACT: operator.sub,
    s.MULTIPLY: operator.mul,
    s.NEGATIVE: operator.neg,
    s.ABSOLUTE: abs,
    s.AND: operator.and_,
    s.OR: operator.or_,
    s.XOR: operator.xor,
    s.INVERT: operator.invert,
    s.FLOOR_DIVIDE: lambda a, b: a // b if b else 0,
    s.REMAINDER: lambda a, b: a % b if b else 0,
    s.LEFT_SHIFT: lambda a, b: a << b if 0 <= b <= LONGEST_SHIFT else 0,
    s.RIGHT_SHIFT: lambda a, b: a >> max(b, 0),
}
"""What each operation is with no limit on size. Checks ahead of it exclude the odd cases."""
LONGEST_SHIFT = 4096


def fits(number: int) -> bool:
    return -(2**63) <= number < 2**63


EXACT = Elementwise("exact", lambda node: INT, kinds="i")
"""`exact[op](*ints)`: what `op` gives with no limit on size. `exact[number]()` is a large constant.

Inference writes these, and `transforms/overflow.py` replaces them.
"""


def known_integer(value: Node) -> int | None:
    """The value of a constant `int`, however large."""
    if isinstance(value, Apply) and value.op is EXACT and not value.args:
        return int(value.attr)
    return int(value.value) if isinstance(value, Constant) else None


@dataclass(frozen=True, repr=False)
class Steps:
    """A formula, none of whose values has more than so many `bits`.

    A step is a constant, or an operation and the places of its operands. Places count through the
    node's operands and then the steps. Divisors and counts of shifts are operands of the node.
    """

    steps: tuple[int | tuple[Primitive, tuple[int, ...]], ...]
    bits: int

    def __repr__(self) -> str:
        return " ".join(
            str(step) if isinstance(step, int) else f"{step[0]}{list(step[1])}"
            for step in self.steps
        )


def _wide(node: Apply) -> Type:
    require(all(same_representation(arg.type, INT) for arg in node.args), node, "integers")
    return Tuple([INT, BOOL])


def _run_wide(node: Apply, *operands: Any) -> tuple[np.int64, np.bool_]:
    values = list(map(int, operands))
    for step in node.attr.steps:
        is_constant = isinstance(step, int)
        values.append(step if is_constant else OPERATORS[step[0]](*(values[i] for i in step[1])))
    result = int(values[-1])
    return np.int64((result + 2**63) % 2**64 - 2**63), np.bool_(fits(result))


WIDE = Primitive("wide", _wide, _run_wide)
"""`wide[steps](*ints)`: the low 64 bits of the last step, and whether they are all of it."""
