"""Constant folding and the identities of numbers.

A float identity is here only if it holds for every input, NaN and signed zeros included.
"""

from typing import Any

import numpy as np

from letrec.analysis.loops import inductions
from letrec.ir.builder import constant, null
from letrec.ir.control import LOOP
from letrec.ir.manager import Manager
from letrec.ir.nodes import NULL, Apply, Constant, Node, Parameter
from letrec.ir.primitive import Primitive
from letrec.ir.rewrite import rule
from letrec.ir.types import Scalar, same_representation
from letrec.primitives import aggregate, array, heap
from letrec.primitives import scalar as op
from letrec.primitives.failure import CHECK
from letrec.primitives.scalar import kind_of
from letrec.primitives.text import STR_EQUAL
from letrec.transforms.rewriter import Simplifier, identity, ignores_origin

OVERFLOW_TESTS = tuple(op.OVERFLOW_TESTS.values())
_OPPOSITE = {
    op.EQUAL: op.NOT_EQUAL,
    op.NOT_EQUAL: op.EQUAL,
    op.LESS: op.GREATER_EQUAL,
    op.GREATER_EQUAL: op.LESS,
    op.GREATER: op.LESS_EQUAL,
    op.LESS_EQUAL: op.GREATER,
}
_TAKE_APART = (aggregate.TUPLE_GET, aggregate.HAS_TAG, aggregate.IS_NULL, array.EXTENT)


def is_overflow_check(node: Apply) -> bool:
    """That limit is not Python's, so it need not come ahead of a later trip's exception."""
    test = node.args[0] if node.op is CHECK else None
    if not (isinstance(test, Apply) and test.op is op.INVERT and isinstance(test.args[0], Apply)):
        return False
    return test.args[0].op in OVERFLOW_TESTS


def number(value: Node) -> Any:
    """The value of a scalar constant as a Python number, and None for any other node."""
    if isinstance(value, Constant) and isinstance(value.value, np.generic):
        return value.value.item()
    return None


@rule(*op.ELEMENTWISE.values(), STR_EQUAL, *_TAKE_APART, *array.VIEWS)
def fold_constants(node: Apply, simplifier: Simplifier) -> Node | None:
    """A pure node of constants is a constant. One whose meaning refuses them is left to run."""
    values = []
    for arg in node.args:
        if not isinstance(arg, Constant):
            return None
        values.append(arg.value)
    if not node.op.meaning:
        return None
    try:
        with np.errstate(all="ignore"):
            value = node.op.meaning(node, *values)
    except (ArithmeticError, ValueError):
        return None
    if value is NULL:
        return null(node.type)
    return constant(value, node.type) if isinstance(node.type, Scalar) else None


@rule(op.CAST)
def identity_cast(node: Apply, simplifier: Simplifier) -> Node | None:
    """A cast within one dtype changes only whose scalar it is, which few users care about."""
    (value,) = node.args
    if value.type is node.type:
        return value
    assert isinstance(value.type, Scalar) and isinstance(node.type, Scalar)
    if value.type.dtype == node.type.dtype:
        for user, index in simplifier.manager.users(node):
            if ignores_origin(user, index):
                simplifier.manager.set_edge(user, index, value)
    return None


_RIGHT_NEUTRAL: dict[Primitive, int] = {
    **dict.fromkeys((op.ADD, op.SUBTRACT, op.OR, op.XOR, op.LEFT_SHIFT, op.RIGHT_SHIFT), 0),
    **dict.fromkeys((op.MULTIPLY, op.FLOOR_DIVIDE, op.POWER), 1),
}


@rule(*_RIGHT_NEUTRAL, op.AND)
def integer_neutral(node: Apply, simplifier: Simplifier) -> Node | None:
    """x + 0, x * 1 and x & True are x; x * 0, x & False and x | True are that constant."""
    if kind_of(node) == "f":
        return None
    a, b = node.args
    commutes = node.op in (op.ADD, op.MULTIPLY, op.AND, op.OR, op.XOR)
    if commutes and isinstance(a, Constant):
        a, b = b, a
    if (value := number(b)) is None:
        return None
    if value == _RIGHT_NEUTRAL.get(node.op) or (node.op is op.AND and value is True):
        return a
    absorbs = value == 0 if node.op in (op.MULTIPLY, op.AND) else node.op is op.OR and value is True
    return b if absorbs else None


@rule(op.MULTIPLY, op.DIVIDE, op.GUARDED_MULTIPLY)
def float_factor(node: Apply, simplifier: Simplifier) -> Node | None:
    """x * 1 and x / 1 are x. A finite cotangent other than zero needs no guard."""
    a, b = node.args
    if number(b) == 1:
        return a
    if node.op is op.MULTIPLY and number(a) == 1:
        return b
    if node.op is op.GUARDED_MULTIPLY and number(a) and np.isfinite(number(a)):
        return simplifier.manager.builder(node).emit(op.MULTIPLY, a, b)
    return None


@rule(*OVERFLOW_TESTS)
def cannot_overflow(node: Apply, simplifier: Simplifier) -> Node | None:
    """Adding 0 or multiplying by 0 or 1 is safe, and so is the difference of two sizes."""
    a, b = node.args
    if node.op is op.SUBTRACT_OVERFLOWS:
        safe = number(b) == 0 or all(non_negative(simplifier.manager, x) for x in node.args)
    else:
        harmless = (0,) if node.op is op.ADD_OVERFLOWS else (0, 1)
        safe = number(a) in harmless or number(b) in harmless
    return constant(False) if safe else None


@rule(*_OPPOSITE, op.SUBTRACT, op.XOR, op.AND, op.OR, op.MAXIMUM, op.MINIMUM)
def same_operands(node: Apply, simplifier: Simplifier) -> Node | None:
    """x == x, x - x, x & x and the like. Not for floats, where x may be NaN."""
    a, b = node.args
    if a is not b or kind_of(a) == "f":
        return None
    if node.op in _OPPOSITE:
        return constant(node.op in (op.EQUAL, op.LESS_EQUAL, op.GREATER_EQUAL))
    return constant(0, node.type) if node.op in (op.SUBTRACT, op.XOR) else a


def _is_counter(manager: Manager, value: Node) -> bool:
    """Whether it rises by one from a constant too small for any loop to count up to overflow."""
    loop = value.graph.owner if isinstance(value, Parameter) else None
    found = inductions(loop, manager.jumps(loop)).get(value) if loop and loop.op is LOOP else None
    return found is not None and found.stride == 1 and _small(found.start)


def _small(value: Node) -> bool:
    return isinstance(value, Constant) and 0 <= number(value) < 2**31


def _offset(value: Node) -> tuple[Node, Any]:
    """An integer as a node plus a constant."""
    if isinstance(value, Apply) and value.op is op.ADD and kind_of(value) != "f":
        a, b = value.args[::-1] if isinstance(value.args[0], Constant) else value.args
        if isinstance(b, Constant):
            return a, number(b)
    return value, 0


def non_negative(manager: Manager, value: Node, depth: int = 3) -> bool:
    """Whether an integer is known to be zero or more, as sizes and counters are."""
    if kind_of(value) != "i":
        return False
    if isinstance(value, Constant):
        return bool(number(value) >= 0)
    if not isinstance(value, Apply):
        return _is_counter(manager, value)
    if value.op is op.ADD:
        return any(map(_small, value.args)) and _is_counter(manager, _offset(value)[0])
    if value.op in (op.SELECT, op.MINIMUM, op.FLOOR_DIVIDE, op.MAXIMUM) and depth:
        signs = (non_negative(manager, arg, depth - 1) for arg in value.args[-2:])
        return any(signs) if value.op is op.MAXIMUM else all(signs)
    return value.op is array.EXTENT or value.op is heap.LENGTH


@rule(op.SUBTRACT)
def undone_offset(node: Apply, simplifier: Simplifier) -> Node | None:
    """(x + 1) - 1 is x, and 0 - x is -x. Integers wrap, so this is exact."""
    a, b = node.args
    if kind_of(node) == "f":
        return None
    if number(a) == 0:
        return simplifier.manager.builder(node).emit(op.NEGATIVE, b)
    base, added = _offset(a)
    return base if added == number(b) else None


@rule(*_OPPOSITE, op.MAXIMUM)
def size_is_not_negative(node: Apply, simplifier: Simplifier) -> Node | None:
    """size < 0 is False, size == -1 is False, and max(size, 0) is size."""
    size, bound = node.args[::-1] if isinstance(node.args[0], Constant) else node.args
    limit = number(bound)
    if limit is None or limit > 0 or not non_negative(simplifier.manager, size):
        return None
    if node.op is op.MAXIMUM:
        return size
    assert node.op.meaning
    # All positive sizes compare alike with such a bound, so two samples decide.
    samples = [[n if arg is size else limit for arg in node.args] for n in (0, 1)]
    at_zero, above = (bool(node.op.meaning(node, *sample)) for sample in samples)
    return constant(above) if at_zero == above else None


@rule(op.INVERT, op.NEGATIVE)
def double_negation(node: Apply, simplifier: Simplifier) -> Node | None:
    """--x is x, and the negation of a comparison of integers is its opposite."""
    (inner,) = node.args
    if not isinstance(inner, Apply):
        return None
    if inner.op is node.op:
        return inner.args[0]
    if isinstance(inner.op, op.Elementwise) and inner.op in _OPPOSITE:
        exact = kind_of(inner.args[0]) != "f"
        builder = simplifier.manager.builder(node)
        return builder.emit(_OPPOSITE[inner.op], *inner.args) if exact else None
    return None


@rule(op.SELECT)
def known_choice(node: Apply, simplifier: Simplifier) -> Node | None:
    """A select whose test is constant, or that gives the same value either way."""
    test, a, b = node.args
    if isinstance(test, Constant):
        return a if test.value else b
    if identity(a) == identity(b):
        return a
    if isinstance(test, Apply) and test.op is op.EQUAL and kind_of(a) != "f":
        # select(a == b, a, b) is b, as when an extent is broadcast against 1.
        same = set(map(identity, test.args)) == {identity(a), identity(b)}
        return b if same else None
    return None


@rule(op.SELECT)
def choice_of_bools(node: Apply, simplifier: Simplifier) -> Node | None:
    """select(c, x, False) and select(c, x, c) are c & x, and select(c, True, x) is c | x."""
    test, a, b = node.args
    a, b = constant(True) if a is test else a, constant(False) if b is test else b
    if not same_representation(node.type, test.type) or Constant not in (type(a), type(b)):
        return None
    emit = simplifier.manager.builder(node).emit
    if isinstance(b, Constant):
        return emit(op.OR, emit(op.INVERT, test), a) if b.value else emit(op.AND, test, a)
    return emit(op.OR, test, b) if number(a) else emit(op.AND, emit(op.INVERT, test), b)


RULES = (
    fold_constants,
    identity_cast,
    integer_neutral,
    float_factor,
    cannot_overflow,
    same_operands,
    undone_offset,
    size_is_not_negative,
    double_negation,
    known_choice,
    choice_of_bools,
)
