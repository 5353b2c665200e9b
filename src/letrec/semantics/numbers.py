"""Python's own numbers: the same arithmetic as NumPy's, with Python's checks around it."""

import math
import operator
import sys
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NoReturn

import numpy as np

from letrec.errors import ComplexPower
from letrec.host.unbound import MISSING
from letrec.infer.classes import class_of
from letrec.infer.interface import Context, rule
from letrec.infer.memory import plain
from letrec.ir.builder import constant
from letrec.ir.nodes import Constant, Node
from letrec.ir.types import BOOL, FLOAT, INT, STR, Array, Record, Scalar, is_mixed
from letrec.library import intrinsics
from letrec.library.python.numbers import integer_power, parse_number
from letrec.primitives import scalar as s
from letrec.primitives.integers import (
    COMPARISONS,
    EXACT,
    LONGEST_SHIFT,
    OPERATORS,
    TOO_BIG,
    fits,
    known_integer,
)
from letrec.primitives.origins import IS_NUMPY, MIX
from letrec.primitives.scalar import Elementwise, Term, kind_of
from letrec.semantics.parts import load

_GROWING = s.ADD, s.SUBTRACT, s.MULTIPLY, s.NEGATIVE, s.ABSOLUTE, s.FLOOR_DIVIDE, s.LEFT_SHIFT
_LONGEST_POWER = 1024


def formula(e: Context, build: Callable[..., Term], *operands: Node) -> Node:
    """The value of a formula over scalars. Its numbers take the type of the first operand."""

    def value(term: Any) -> Node:
        if not isinstance(term, Term):
            return constant(term, operands[0].type)
        return e.emit(term.op, *map(value, term.args)) if term.op else operands[term.args[0]]

    return value(build(*(Term(None, (index,)) for index in range(len(operands)))))


def negate(e: Context, test: Node) -> Node:
    return e.emit(s.INVERT, test)


def mixed_arithmetic(e: Context, op: Elementwise, *args: Node) -> Node:
    """An operator on Python's numbers and mixed ones, whose result has one dtype either way."""
    result = python_arithmetic(e, op, *args)
    return e.emit(MIX, result, *(arg for arg in args if is_mixed(arg.type)))


def _or_numpys(e: Context, holds: Node, operands: Sequence[Node]) -> Node:
    """One of Python's demands of these operands, which NumPy does not make."""
    if isinstance(holds, Constant) and holds.value:
        return holds
    for mixed in dict.fromkeys(x for x in operands if is_mixed(x.type)):
        holds = e.emit(s.OR, holds, e.emit(IS_NUMPY, mixed))
    return holds


def python_arithmetic(e: Context, op: Elementwise, *given: Node) -> Node:
    """An operator on Python's bools, ints and floats."""
    args = given
    kinds = {kind_of(arg) for arg in args}
    if "f" in kinds and "f" not in op.kinds:
        e.invalid(TypeError, f"`{op.name}` needs integers, not a float")
    if kinds == {"b"} and op in (s.AND, s.OR, s.XOR):
        return e.emit(op, *(e.cast(arg, BOOL) for arg in args))
    if kinds == {"i", "f"} and op in COMPARISONS:
        return _compare_exactly(e, op, *args)
    if "f" not in kinds and op is not s.DIVIDE:
        return _integer_arithmetic(e, op, *(e.cast(arg, INT) for arg in args))
    args = tuple(_as_float(e, arg) for arg in args)
    if op in (s.DIVIDE, s.FLOOR_DIVIDE, s.REMAINDER):
        nonzero = _or_numpys(e, formula(e, lambda b: s.NOT_EQUAL(b, 0), args[1]), given)
        e.check(nonzero, ZeroDivisionError, _by_zero(op, 1.0 if "f" in kinds else 1))
    return _float_power(e, given, *args) if op is s.POWER else e.emit(op, *args)


def _by_zero(op: Elementwise, one: float) -> str:
    """What this version of CPython says."""
    divide = {s.DIVIDE: operator.truediv, s.FLOOR_DIVIDE: operator.floordiv}.get(op, operator.mod)
    try:
        return str(divide(one, 0))
    except ZeroDivisionError as error:
        return str(error)


def _compare_exactly(e: Context, op: Elementwise, *args: Node) -> Node:
    """Compare an int with a float. Rounding the int can only turn an inequality into a tie."""
    rounded = [_as_float(e, arg) for arg in args]
    nearly = e.emit(op, *rounded)
    if any(isinstance(arg, Constant) and abs(float(arg.value)) < 2**53 for arg in args):
        return nearly
    if any(
        kind_of(x) == "i" and known_integer(x) == e.known(y)
        for x, y in zip(args, rounded, strict=True)
    ):
        return nearly
    (real,) = (arg for arg in args if kind_of(arg) == "f")
    as_ints = e.emit(op, *(e.cast(arg, INT) for arg in args))
    beyond_ints = e.emit(op, *(constant(int(arg is real)) for arg in args))
    exactly = e.emit(s.SELECT, formula(e, lambda x: s.LESS(x, 2.0**63), real), as_ints, beyond_ints)
    is_settled = _or_numpys(e, e.emit(s.NOT_EQUAL, *rounded), args)
    return e.emit(s.SELECT, is_settled, nearly, exactly)


def _integer(e: Context, number: int) -> Node:
    return constant(number) if fits(number) else e.builder.emit(EXACT, attr=number)


def _as_float(e: Context, x: Node) -> Node:
    number = known_integer(x) if x.type is INT else None
    is_known = number is not None and abs(number) < sys.float_info.max
    return constant(float(number or 0)) if is_known else e.cast(x, FLOAT)


def _integer_arithmetic(e: Context, op: Elementwise, *args: Node) -> Node:
    """What may pass 64 bits is left `exact`, since what it goes into may not need it to fit."""
    numbers = [known_integer(arg) for arg in args]
    if op is s.POWER:
        return _integer_power(e, *args)
    if op in (s.LEFT_SHIFT, s.RIGHT_SHIFT):
        is_count = _integer_arithmetic(e, s.GREATER_EQUAL, args[1], constant(0))
        e.check(is_count, ValueError, "negative shift count")
    elif op in (s.FLOOR_DIVIDE, s.REMAINDER):
        nonzero = _integer_arithmetic(e, s.NOT_EQUAL, args[1], constant(0))
        e.check(nonzero, ZeroDivisionError, _by_zero(op, 1))
        if (size := numbers[1] or 0) >= 2**63 and size.bit_count() == 1:
            op, by = (
                (s.AND, size - 1) if op is s.REMAINDER else (s.RIGHT_SHIFT, size.bit_length() - 1)
            )
            return _integer_arithmetic(e, op, args[0], _integer(e, by))
    if None not in numbers and (op is not s.LEFT_SHIFT or (numbers[1] or 0) <= LONGEST_SHIFT):
        number = OPERATORS[op](*numbers)
        return constant(number) if op in COMPARISONS else _integer(e, number)
    return e.builder.emit(EXACT, *args, attr=op) if op in _GROWING else e.emit(op, *args)


def _integer_power(e: Context, base: Node, exponent: Node) -> Node:
    """A small constant exponent is written out, so that the power can be part of a formula."""
    count = known_integer(exponent)
    if count is None or not 0 <= count <= _LONGEST_POWER:
        return e.call(integer_power, base, exponent)
    result = base if count else constant(1)
    for bit in f"{count:b}"[1:]:
        result = _integer_arithmetic(e, s.MULTIPLY, result, result)
        result = _integer_arithmetic(e, s.MULTIPLY, result, base) if bit == "1" else result
    return result


def power(e: Context, base: Node, exponent: Node) -> Node:
    """`base ** exponent` on scalars of one dtype. A square is a product, as it is in NumPy."""
    if isinstance(exponent, Constant) and exponent.value == 2:
        return e.emit(s.MULTIPLY, base, base)
    return e.emit(s.POWER, base, exponent)


def _float_power(e: Context, given: Sequence[Node], base: Node, exponent: Node) -> Node:
    def explain() -> NoReturn:
        nonzero = formula(e, lambda x: s.NOT_EQUAL(x, 0), base)
        e.check(nonzero, ZeroDivisionError, "0.0 cannot be raised to a negative power")
        message = "a negative number to a fractional power is complex: use `complex(x) ** y`"
        e.require(e.emit(s.EQUAL, result, result), ComplexPower, message)
        e.fail(OverflowError, "numerical result out of range")

    result = power(e, base, exponent)
    if isinstance(exponent, Constant) and exponent.value >= 1 and exponent.value.is_integer():
        fits = _or_numpys(e, _is_in_range(e, result, base), given)
        e.check(fits, OverflowError, "numerical result out of range")
    else:
        is_sound = _or_numpys(e, _stays_finite(e, result, base, exponent), given)
        e.branch(is_sound, lambda: None, explain)
    return result


def _is_in_range(e: Context, result: Node, x: Node) -> Node:
    """An infinite or NaN argument makes the excess NaN or negative, so one test does for both."""
    excess = formula(e, lambda y, x: s.ABSOLUTE(y) - s.ABSOLUTE(x), result, x)
    return negate(e, formula(e, lambda d: s.GREATER(d, sys.float_info.max), excess))


def _finite(e: Context, x: Node) -> Node:
    return formula(e, lambda x: s.LESS(s.ABSOLUTE(x), math.inf), x)


def _stays_finite(e: Context, result: Node, *args: Node) -> Node:
    """Whether a result is finite, or one of its arguments was not."""
    broken = negate(e, _finite(e, result))
    for arg in args:
        broken = e.emit(s.AND, broken, _finite(e, arg))
    return negate(e, broken)


def _math_function(op: Elementwise, overflows: bool, e: Context, *args: Node) -> Node:
    if len(args) != op.arity:
        e.invalid(TypeError, f"`math.{op.libm or op.name}` takes {op.arity} arguments")
    values = [real_number(e, arg) for arg in args]
    result = e.emit(op, *values)
    if overflows:
        e.check(_is_in_range(e, result, *values), OverflowError, "math range error")
    elif op in _OUTSIDE_DOMAIN:
        outside = formula(e, _OUTSIDE_DOMAIN[op], *values)
        e.check(negate(e, outside), ValueError, "math domain error")
    return result


_OUTSIDE_DOMAIN: dict[Elementwise, Callable[..., Term]] = {
    s.SQRT: lambda x: s.LESS(x, 0),
    **dict.fromkeys((s.LOG, s.LOG2, s.LOG10), lambda x: s.LESS_EQUAL(x, 0)),
    s.LOG1P: lambda x: s.LESS_EQUAL(x, -1),
    **dict.fromkeys((s.SIN, s.COS, s.TAN), lambda x: s.EQUAL(s.ABSOLUTE(x), math.inf)),
    **dict.fromkeys((s.ARCSIN, s.ARCCOS), lambda x: s.GREATER(s.ABSOLUTE(x), 1)),
    s.ARCCOSH: lambda x: s.LESS(x, 1),
    s.ARCTANH: lambda x: s.GREATER_EQUAL(s.ABSOLUTE(x), 1),
    s.FMOD: lambda a, b: s.OR(
        s.AND(s.EQUAL(b, 0), s.EQUAL(a, a)), s.AND(s.EQUAL(s.ABSOLUTE(a), math.inf), s.EQUAL(b, b))
    ),
}
_OVERFLOWING = (s.EXP, s.EXP2, s.EXPM1, s.SINH, s.COSH)
_TOTAL = (s.CBRT, s.ARCTAN, s.ARCTAN2, s.TANH, s.ARCSINH, s.ERF, s.ERFC)
for _op in (*_OUTSIDE_DOMAIN, *_OVERFLOWING, *_TOTAL):
    rule(getattr(math, _op.libm or _op.name))(partial(_math_function, _op, _op in _OVERFLOWING))


@rule(math.log)
def _logarithm(e: Context, x: Node, base: Node | None = None, /) -> Node:
    logs = [_math_function(s.LOG, False, e, arg) for arg in (x, base) if arg]
    return python_arithmetic(e, s.DIVIDE, *logs) if base else logs[0]


@rule(math.pow)
def _math_power(e: Context, x: Node, y: Node, /) -> Node:
    def explain() -> NoReturn:
        defined = formula(e, lambda r, x: s.AND(s.EQUAL(r, r), s.NOT_EQUAL(x, 0)), result, x)
        e.check(defined, ValueError, "math domain error")
        e.fail(OverflowError, "math range error")

    x, y = real_number(e, x), real_number(e, y)
    result = power(e, x, y)
    e.branch(_stays_finite(e, result, x, y), lambda: None, explain)
    return result


def as_scalar(e: Context, value: Node) -> Node:
    """The element of an array without axes, or the number that an `IntEnum` has."""
    if isinstance(value.type, Array) and value.type.rank == 0:
        return load(e, value)
    return plain(e, value)


def _converted(e: Context, x: Node, *names: str) -> Node:
    """What an object gives through the first of these special methods that it has."""
    for name in names:
        if e.class_member(class_of(x.type), name) is not MISSING:
            return e.call(e.call(getattr, x, name))
    is_number = any(hasattr(class_of(x.type), name) for name in ("__float__", "__trunc__"))
    e.invalid(TypeError, f"{x.type} has no `{names[0]}`", certain=not is_number)


def real_number(e: Context, x: Node) -> Node:
    if isinstance(x.type, Record):
        return e.call(float, _converted(e, x, "__float__", "__index__"))
    if not kind_of(x := as_scalar(e, x)):
        e.invalid(TypeError, f"a real number is needed here, not {x.type}")
    return _as_float(e, x)


@rule(float)
def _to_float(e: Context, x: Node | None = None, /) -> Node:
    if x and x.type is STR:
        return e.call(parse_number, float, x)
    return real_number(e, x or constant(0))


@rule(int)
def _to_int(e: Context, x: Node | None = None, /, base: Node | None = None) -> Node:
    if x and base:
        return e.call(parse_number, int, x, base)
    x = as_scalar(e, x or constant(0))
    if x.type is STR:
        return e.call(parse_number, int, x)
    if isinstance(x.type, Record):
        return _converted(e, x, "__int__", "__index__")
    if kind_of(x) == "b":
        return e.cast(x, INT)
    if kind_of(x) != "f":
        return as_index(e, x)
    x = e.cast(x, FLOAT)
    e.check(e.emit(s.EQUAL, x, x), ValueError, "cannot convert float NaN to integer")
    if e.handler:  # which may catch CPython's error for an infinity
        e.check(_finite(e, x), OverflowError, "cannot convert float infinity to integer")
    inside = formula(e, lambda x: s.AND(s.GREATER_EQUAL(x, -(2.0**63)), s.LESS(x, 2.0**63)), x)
    e.require(inside, OverflowError, TOO_BIG)
    return e.cast(x, INT)


@rule(intrinsics.as_index, operator.index)
def as_index(e: Context, x: Node, /) -> Node:
    x = as_scalar(e, x)
    if isinstance(x.type, Record):
        return e.call(operator.index, _converted(e, x, "__index__"))
    if kind_of(x) == "b" and is_mixed(x.type):
        e.branch(e.emit(IS_NUMPY, x), lambda: as_index(e, e.cast(x, Scalar(np.bool_))))
        return e.cast(x, INT)
    if kind_of(x) not in ("i", "u") and x.type is not BOOL:
        e.invalid(TypeError, f"an integer is needed here, not {x.type}")
    index = e.cast(x, INT)
    if x.type is Scalar(np.uint64):
        e.require(formula(e, lambda i: s.GREATER_EQUAL(i, 0), index), OverflowError, TOO_BIG)
    return index
