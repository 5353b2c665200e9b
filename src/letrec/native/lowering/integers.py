"""Formulas on integers of more than 64 bits. LLVM has all but division, which needs a library."""

import numpy as np

from letrec.ir.nodes import Apply
from letrec.ir.primitive import Primitive
from letrec.native.assembly import I64, Code, Value, aggregate, local
from letrec.native.layout import Words
from letrec.native.lowering import scalars
from letrec.native.lowering.unit import Unit, lowers
from letrec.primitives import scalar as ops
from letrec.primitives.integers import WIDE

_DIVISIONS = ops.FLOOR_DIVIDE, ops.REMAINDER
_I128 = "i128"
_PURE = "willreturn memory(none)"


@lowers(WIDE)
def wide(f: Code, unit: Unit, node: Apply, *operands: Words) -> Words:
    words = [word for (word,) in operands]
    type_ = f"i{node.attr.bits + -node.attr.bits % 64}"
    values = [word.convert("sext", type_) for word in words]
    for step in node.attr.steps:
        if isinstance(step, int):
            values.append(f.value(type_, step))
        elif step[0] in _DIVISIONS:
            both = _divmod(values[step[1][0]], words[step[1][1]])
            values.append(both[step[0] is ops.REMAINDER].convert("sext", type_))
        else:
            values.append(_apply(step[0], *(values[place] for place in step[1])))
    low = values[-1].convert("trunc", I64)
    return [low, low.convert("sext", type_).eq(values[-1])]


def _apply(op: Primitive, *args: Value) -> Value:
    return scalars.apply(op, np.dtype(np.int64), *args).convert("zext", args[0].type)


def _divmod(a: Value, b: Value) -> tuple[Value, Value]:
    """The floor of a wide `a` over one word, and the remainder in one word."""
    f, low = a.code, a.convert("trunc", I64)
    if b.text.isdigit() and int(b.text).bit_count() == 1:
        return a >> int(b.text).bit_length() - 1, low & int(b.text) - 1
    done = f.label([a.type, I64])
    with f.when(low.convert("sext", a.type).eq(a) & b.ne(-1)):
        quotient, rest = (_apply(op, low, b) for op in _DIVISIONS)
        f.jump(done, [quotient.convert("sext", a.type), rest])
    f.jump(done, _long_division(a, b))
    quotient, rest = f.place(done)
    return quotient, rest


def _long_division(a: Value, b: Value) -> Words:
    types, bits = [a.type, I64], int(a.type[1:])

    @local(aggregate(types), *types, attributes=_PURE, name=f"divmod.{a.type}")
    def routine(f: Code, a: Value, b: Value) -> None:
        a, divisor = (b < 0).select(-a, a), (b < 0).select(-b, b).intrinsic("umax", 1)
        # The floor of a negative number is the complement of that of its complement.
        sign = a >> bits - 1
        words = [((a ^ sign) >> shift).convert("trunc", I64) for shift in range(0, bits, 64)]
        top = words.pop()
        digit, remainder = f.variable(I64), f.variable(I64, top)
        with f.when(top.compare("uge", divisor)):
            digit.value = top.binary("udiv", divisor)
            remainder.value = top.binary("urem", divisor)
        quotient, rest = digit.value.convert("zext", a.type), remainder.value
        for word in reversed(words):
            word, rest = _divide_two_words(f, rest, word, divisor).unpack([I64, I64])
            quotient = quotient << 64 | word.convert("zext", a.type)
        rest = (a < 0).select(divisor - 1 - rest, rest)
        f.ret(quotient ^ sign, (b < 0).select(-rest, rest))

    return routine(a.code, a, b).unpack(types)


@local(aggregate([I64, I64]), I64, I64, I64, attributes=_PURE)
def _divide_two_words(f: Code, high: Value, low: Value, divisor: Value) -> None:
    """Knuth's algorithm D on unsigned digits of 32 bits. `high` is less than the divisor."""
    shift = f.call(I64, "@llvm.ctlz", [divisor, f.value("i1", False)])
    divisor <<= shift
    rest, low = high.intrinsic("fshl", low, shift), low << shift
    quotient, whole = low.like(0), divisor.convert("zext", _I128)
    for digit in (low.binary("lshr", 32), low & 2**32 - 1):
        # With the top bit of the divisor set, this guess is too large by two at most.
        guess = rest.binary("udiv", divisor.binary("lshr", 32)).intrinsic("umin", 2**32 - 1)
        left = rest.convert("zext", _I128) << 32 | digit.convert("zext", _I128)
        left -= guess.convert("zext", _I128) * whole
        for _ in range(2):
            guess, left = (left < 0).select(guess - 1, guess), (left < 0).select(left + whole, left)
        quotient, rest = quotient << 32 | guess, left.convert("trunc", I64)
    f.ret(quotient, rest.binary("lshr", shift))
