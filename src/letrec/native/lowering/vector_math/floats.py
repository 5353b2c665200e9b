"""What the vector functions share: the bits of a float, polynomials and sums of two floats."""

import struct
from collections.abc import Mapping, Sequence
from fractions import Fraction

from letrec.dataclass import dataclass
from letrec.native.assembly import F32, F64, I32, I64, Operand, Value
from letrec.native.jit import linker

LN2 = Fraction("0.693147180559945309417232121458176568075500134360255254")
LN10 = Fraction("2.302585092994045684017991454684364207601101488628772976")
PI = Fraction("3.141592653589793238462643383279502884197169399375105821")

Pair = tuple[Value, Value]
"""A number to twice the precision: its rounded value, and what that lacks."""


@dataclass(frozen=True)
class Format:
    integer: str
    mantissa_bits: int
    bias: int

    @property
    def tiny(self) -> float:
        """The smallest normal number."""
        return 2.0 ** (1 - self.bias)


_FORMATS = {F32: Format(I32, 23, 127), F64: Format(I64, 52, 1023)}


def format_of(x: Value) -> Format:
    return _FORMATS[x.element]


def pieces(number: Fraction, like: Value, count: int = 2) -> list[float]:
    """Floats of the type of `like` that add up to the number, the largest first."""
    code = "f" if like.element == F32 else "d"
    found: list[float] = []
    for _ in range(count):
        found += struct.unpack(code, struct.pack(code, float(number)))
        number -= Fraction(found[-1])
    return found


def bits_of(x: Value) -> Value:
    return x.convert("bitcast", format_of(x).integer)


def magnitude(x: Value) -> Value:
    return x.intrinsic("fabs")


def at_most(x: Value, limit: float) -> Value:
    """NaN passes through."""
    return (x > limit).select(x.like(limit), x)


def at_least(x: Value, limit: float) -> Value:
    return (x < limit).select(x.like(limit), x)


def muladd(a: Value, b: Operand, c: Operand) -> Value:
    """`a * b + c`, rounded once if the processor can. Left to LLVM, that would vary by the tier."""
    return fused(a, b, c) if linker.has_fma(a.code.module.target) else a * b + c


def fused(a: Value, b: Operand, c: Operand) -> Value:
    """`a * b + c`, always rounded once."""
    return a.intrinsic("fma", b, c)


def exact_product(a: Value, b: Operand) -> Pair:
    product = a * b
    return product, fused(a, b, -product)


def exact_sum(larger: Value, smaller: Value) -> Pair:
    total = larger + smaller
    return total, (larger - total) + smaller


def nearest_whole(x: Value, factor: float) -> tuple[Value, Value]:
    """The whole number nearest to `x * factor`, as a float and as an integer."""
    # Adding this rounds to a whole number, and leaves that in the low bits.
    shifter = x.like(1.5 * 2 ** format_of(x).mantissa_bits)
    shifted = muladd(x, factor, shifter)
    return shifted - shifter, bits_of(shifted) - bits_of(shifter)


def two_to(n: Value, like: Value) -> Value:
    """For an integer `n` that gives a normal number."""
    form = format_of(like)
    return ((n + form.bias) << form.mantissa_bits).convert("bitcast", like.element)


def _horner(x: Value, coefficients: Sequence[float]) -> Value:
    result = x.like(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        result = muladd(result, x, coefficient)
    return result


def even_and_odd(square: Value, table: Mapping[str, Sequence[float]]) -> tuple[Value, Value]:
    """E and O, where the polynomial is E(x²) + x O(x²). The two chains run side by side."""
    coefficients = table[square.element]
    return _horner(square, coefficients[::2]), _horner(square, coefficients[1::2])


def polynomial(x: Value, table: Mapping[str, Sequence[float]]) -> Value:
    even, odd = even_and_odd(x * x, table)
    return muladd(odd, x, even)


def odd_series(x: Value, square: Value, table: Mapping[str, Sequence[float]]) -> Value:
    """x + x³ P(x²)."""
    return muladd(x * square, polynomial(square, table), x)
