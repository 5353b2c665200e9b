"""Solves with one matrix are one solve, which has the right-hand sides of all items as columns."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from letrec.ir.builder import constant
from letrec.ir.nodes import Apply, Node
from letrec.ir.types import Array, Scalar
from letrec.primitives import array as a
from letrec.primitives import scalar as op
from letrec.primitives.foreign import FOREIGN
from letrec.primitives.idioms import extents
from letrec.vectorize.axis.stacks import Axis, is_stack

_SIDES = {"getrs": (2, 6), "laswp": (0, 1), "trsm": (5, 9), "trsv": (None, 6)}
"""Which operands count the columns and hold them. `trsm` is only ever called from the left."""
_INT = Scalar(np.int32)


def right_hand_side(node: Apply, varies: Callable[[Node], bool]) -> Node | None:
    """The operand that a routine solves for in place, if no other differs between items."""
    if not (node.attr.is_fortran and node.attr.name[1:] in _SIDES):
        return None
    side = node.args[_SIDES[node.attr.name[1:]][1]]
    return None if any(varies(arg) for arg in node.args if arg is not side) else side


def foreign(axis: Axis, node: Apply, args: Sequence[Node]) -> list[Node]:
    """The status of a solve only tells of bad operands, so it is no stack."""
    given = dict(zip(node.args, args, strict=True))
    side = right_hand_side(node, lambda arg: is_stack(given[arg], arg))
    if side is None:
        return axis.by_items(node, args)
    b, stack, name = axis.b, given[side], node.attr.name

    def together() -> list[Node]:
        operands, routine = list(args), node.attr
        count, _ = _SIDES[name[1:]]
        if count is None:
            assert isinstance(stack.type, Array)
            one = b.emit(a.ZEROS, constant(1), type=Array(stack.type.dtype, 1))
            real = a.real_views(b, one)[0]
            b.emit(a.STORE, real, constant(0), constant(1, real.type.element))  # type: ignore[attr-defined]
            *modes, rows = args[:4]
            left = constant(ord("L"), Scalar(np.uint8))
            operands = [left, *modes, rows, constant(1, _INT), one, *args[4:7], rows]
            routine, count = replace(routine, name=name[0] + "trsm"), 5
        operands[count] = b.emit(
            op.MULTIPLY, operands[count], b.emit(op.CAST, axis.count, type=_INT)
        )
        status = b.emit(FOREIGN, *operands, attr=routine)
        return [status] if node.attr.result else []

    def apart() -> list[Node]:
        return [b.emit(a.LOAD, status, constant(0)) for status in axis.by_items(node, args)]

    # The library gives each item a matrix of its own in Fortran's order, with no gaps.
    is_dense = b.emit(a.CONTIGUOUS, b.emit(a.TRANSPOSE, stack, attr=(0, 2, 1)))
    columns = b.emit(op.MULTIPLY, axis.count, extents(b, stack)[2])
    return b.branch(b.emit(op.AND, is_dense, b.apply(op.LESS, columns, 2**31)), together, apart)
