"""`exp`, `log`, `tanh`, `sin` and `cos` for any number of lanes.

LLVM would call the C library once per lane. A kernel uses these in its scalar loop too, so that an
element's result does not depend on where in the array it lies.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from letrec.ir.primitive import Primitive
from letrec.native.assembly import F32, F64, I1, I32, I64, Code, Value, local
from letrec.primitives.scalar import COS, EXP, LOG, SIN, TANH


@dataclass(frozen=True)
class _Format:
    integer: str
    mantissa_bits: int
    bias: int
    exp_degree: int
    log_terms: int
    sine_terms: int
    ln2_high: float
    """The leading bits of ln 2, few enough that a product with any exponent is exact."""
    ln2_low: float


_FORMATS = {
    F32: _Format(I32, 23, 127, 7, 4, 5, 0.693359375, -2.1219444005469057e-4),
    F64: _Format(I64, 52, 1023, 13, 10, 8, 0.6931471803691238, 1.9082149292705877e-10),
}
_QUARTER_TURN = 1.5707963267341256, 6.077100506303966e-11, 2.0222662487959506e-21
"""Three parts of pi/2. The first two have 33 bits, so their products with n are exact."""
_LARGEST_REDUCED = 2.0**20


def _horner(x: Value, coefficients: Sequence[float]) -> Value:
    result = x.like(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        result = result.intrinsic("fmuladd", x, coefficient)
    return result


def _polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    """The constant term comes first. Even and odd powers are two chains that run side by side."""
    square = x * x
    even, odd = _horner(square, coefficients[::2]), _horner(square, coefficients[1::2])
    return odd.intrinsic("fmuladd", x, even)


def _reduce(x: Value, form: _Format) -> tuple[Value, Value]:
    """An integer n and exp(r) - 1, where x = n ln 2 + r and |r| <= ln 2 / 2."""
    # Adding this rounds to a whole number, and leaves that in the low bits.
    shifter = x.like(1.5 * 2**form.mantissa_bits)
    shifted = x.intrinsic("fmuladd", 1 / math.log(2), shifter)
    n = shifted - shifter
    r = n.intrinsic("fmuladd", -form.ln2_low, n.intrinsic("fmuladd", -form.ln2_high, x))
    tail = _polynomial(r, [1 / math.factorial(k) for k in range(2, form.exp_degree + 1)])
    whole = shifted.convert("bitcast", form.integer) - shifter.convert("bitcast", form.integer)
    return whole, (r * r).intrinsic("fmuladd", tail, r)


def _two_to(n: Value, element: str) -> Value:
    form = _FORMATS[element]
    return ((n + form.bias) << form.mantissa_bits).convert("bitcast", element)


def _at_most(x: Value, limit: float) -> Value:
    """NaN passes through."""
    return (x > limit).select(x.like(limit), x)


def _exp(x: Value, form: _Format) -> Value:
    limit = (form.bias + form.mantissa_bits + 3) * math.log(2)
    n, fraction = _reduce(_at_most((x < -limit).select(x.like(-limit), x), limit), form)
    # Scaling in two steps reaches both the subnormals and infinity.
    exponents = n + 2 * form.bias
    half = exponents.binary("lshr", 1)
    first, second = (
        (part << form.mantissa_bits).convert("bitcast", x.element)
        for part in (half, exponents - half)
    )
    return fraction.intrinsic("fmuladd", first, first) * second


def _tanh(x: Value, form: _Format) -> Value:
    n, fraction = _reduce(_at_most(x.intrinsic("fabs"), 20) * 2, form)
    scale = _two_to(n, x.element)
    expm1 = fraction.intrinsic("fmuladd", scale, scale - 1)
    return (expm1 / (expm1 + 2)).intrinsic("copysign", x)


def _log(x: Value, form: _Format) -> Value:
    """With x = 2^k (1 + f) and s = f / (2 + f), log(1 + f) is the series of 2 artanh s."""
    is_subnormal = x < 2.0 ** (1 - form.bias)
    bits = is_subnormal.select(x * 2.0**form.mantissa_bits, x).convert("bitcast", form.integer)
    exponent = (
        bits - x.like(math.sqrt(0.5)).convert("bitcast", form.integer)
    ) >> form.mantissa_bits
    f = (bits - (exponent << form.mantissa_bits)).convert("bitcast", x.element) - 1
    k = exponent.convert("trunc", I32).convert("sitofp", x.element)
    k = is_subnormal.select(k - form.mantissa_bits, k)
    s, half_square = f / (f + 2), f * f * 0.5
    z = s * s
    series = z * _polynomial(z, [2 / (2 * i + 3) for i in range(form.log_terms)])
    small = s.intrinsic("fmuladd", half_square + series, k * form.ln2_low)
    result = k.intrinsic("fmuladd", form.ln2_high, f - (half_square - small))
    special = x.eq(0).select(x.like(-math.inf), (x < 0).select(x.like(math.nan), x))
    return ((x > 0) & (x < math.inf)).select(result, special)


def _sine(x: Value, form: _Format, quarter_turns: int) -> Value:
    """With x = n pi/2 + r, it is the sine or the cosine of r. Only huge angles go to `libm`."""
    f, wide = x.code, x.convert("fpext", F64)
    shifter = wide.like(1.5 * 2**52)
    shifted = wide.intrinsic("fmuladd", 2 / math.pi, shifter)
    n, r = shifted - shifter, wide
    for part in _QUARTER_TURN:
        r = n.intrinsic("fmuladd", -part, r)
    r = r.convert("fptrunc", x.element)
    z, terms = r * r, range(form.sine_terms)
    odd, even = (
        _polynomial(z, [(-1) ** (k + 1) / math.factorial(2 * k + first) for k in terms])
        for first in (3, 2)
    )
    sine = (r * z).intrinsic("fmuladd", odd, r).intrinsic("copysign", r)
    quadrant = shifted.convert("bitcast", I64).convert("trunc", form.integer) + quarter_turns
    chosen = (quadrant & 1).eq(0).select(sine, z.intrinsic("fmuladd", even, 1))
    result = f.variable(x.type, (quadrant & 2).eq(0).select(chosen, -chosen))
    is_huge = x.intrinsic("fabs") > _LARGEST_REDUCED
    any_is = f.call(I1, "@llvm.vector.reduce.or", [is_huge]) if x.lanes > 1 else is_huge
    with f.when(any_is):
        exact = wide.intrinsic("cos" if quarter_turns else "sin").convert("fptrunc", x.element)
        result.value = is_huge.select(exact, result.value)
    return result.value


FUNCTIONS: dict[Primitive, Callable[[Value, _Format], Value]] = {
    EXP: _exp,
    LOG: _log,
    TANH: _tanh,
    SIN: partial(_sine, quarter_turns=0),
    COS: partial(_sine, quarter_turns=1),
}


def apply(op: Primitive, x: Value) -> Value:
    name = f"{op.name}.{x.element}.{x.lanes}"

    @local(x.type, x.type, attributes="noinline", name=name)
    def routine(f: Code, x: Value) -> None:
        f.ret(FUNCTIONS[op](x, _FORMATS[x.element]))

    return routine(x.code, x)
