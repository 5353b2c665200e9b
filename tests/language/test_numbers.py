"""Python's numbers: values, classes and exceptions."""

import cmath
import itertools
import math
import sys

import numpy as np
import pytest
from support import agrees

import letrec

INTS = [-7, -1, 0, 2, 3]
FLOATS = [-2.5, -0.0, 0.5, 3.0, 1e308, math.inf, math.nan]


def arithmetic(which, a, b):
    match which:
        case 0:
            return a + b, a - b, a * b, -a, +a, abs(a), bool(a), min(a, b), max(a, b)
        case 1:
            return a / b, a // b, a % b, divmod(a, b)
        case 2:
            return a < b, a <= b, a == b, a != b, a > b, a >= b
        case 3:
            return a**2, a**3, abs(a) ** b
        case 4:
            return int(a % 1000), round(a % 1000), math.floor(b % 9), math.ceil(b % 9), float(a)


@pytest.mark.parametrize(
    ("left", "right"),
    [
        (INTS, INTS),
        (FLOATS, FLOATS),
        (INTS, FLOATS),
        ([True, False], [True, False]),
        (list(map(np.float32, FLOATS[:4])), INTS),
        (list(map(np.int64, INTS)), FLOATS),
    ],
)
def test_arithmetic(left, right, target):
    agrees(arithmetic, target, *itertools.product(range(5), left, right))


def test_bits(target):
    def bits(a, b):
        return a & b, a | b, a ^ b, ~a, a >> b, a << b

    agrees(bits, target, *itertools.product(INTS, INTS))


def test_math_raises_where_cpython_does(target):
    functions = (math.sqrt, math.exp, math.log, math.log1p, math.sin, math.acos, math.cosh)
    pairs = (math.pow, math.fmod, math.atan2, math.hypot, math.log)

    def unary(which, x):
        return functions[which](x)

    def binary(which, x, y):
        return pairs[which](x, y)

    agrees(unary, target, *itertools.product(range(len(functions)), [*FLOATS, -1.0]))
    agrees(binary, target, *itertools.product(range(len(pairs)), FLOATS, FLOATS))


def test_only_a_finite_argument_overflows(target):
    functions = (math.exp, math.expm1, math.sinh, math.cosh)

    def unary(which, x):
        return functions[which](x)

    sizes = (709.78, 709.79, 710.47, 710.48, sys.float_info.max, math.inf, math.nan)
    agrees(unary, target, *((which, x * s) for which in range(4) for x in sizes for s in (1, -1)))


@pytest.mark.parametrize("which", range(8))
def test_int_raises_rather_than_wraps(which, target):
    def outgrow(which, big):
        least = -big - 1
        match which:
            case 0:
                return big + 1
            case 1:
                return least - 1
            case 2:
                return big * 2
            case 3:
                return -least
            case 4:
                return least // -1
            case 5:
                return 3 ** (big % 100 + 40)
            case 6:
                return big << 1
        return int(big * 2.0)

    assert not -(2**63) <= outgrow(which, 2**63 - 1) < 2**63
    with pytest.raises(OverflowError):
        letrec.jit(outgrow, target=target)(which, 2**63 - 1)


def test_large_ints_meet_floats_exactly(target):
    def meet(a, b):
        return a == b, a < b, b <= a, a > b, a != b

    big = 2**53
    calls = itertools.product(
        [big, big + 1, -big - 1, 2**63 - 1], [float(big), -float(big), 2.0**63]
    )
    agrees(meet, target, *calls)


def test_complex_power_is_refused_rather_than_nan(target):
    with pytest.raises(ValueError, match="complex"):
        letrec.jit(lambda x: x**0.5, target=target)(-4.0)


def test_integer_functions(target):
    def exact(n, k):
        return math.gcd(n, k), math.lcm(n, k), n.bit_length(), math.comb(n, k), math.isqrt(n**9)

    agrees(exact, target, *itertools.product([-1, 0, 12, 62], [0, 5, 31]))
    agrees(lambda n, k: math.perm(n, k), target, (5, 2), (2, 5), (4, None))


def test_real_functions(target):
    def real(x):
        checks = math.isclose(x, 0.5), x.is_integer(), math.copysign(2, x)
        return checks, math.fsum([1e100, x, -1e100]), math.lgamma(x), math.gamma(x)

    agrees(real, target, *[(x,) for x in (-2.5, -2.0, -0.0, 1e-3, 0.5, 3.0, 40.5)])


def test_complex_numbers(target):
    def mix(z, w):
        parts = z + w, w - z, z * w, -z, abs(z), z.conjugate(), z == w, complex(z.imag, z.real)
        waves = cmath.exp(z), cmath.sqrt(z), cmath.sin(z), cmath.cos(z), cmath.polar(z)
        return parts, waves, z**3, z**w, w / z, z / w

    agrees(mix, target, *itertools.product([1 - 2j, -3 + 0.5j, 0j], [2, -0.5, 1j, 0]))


@pytest.mark.parametrize("x", [-2.0, -0.0, 2.0, -2.5, -math.inf])
def test_zeros_have_the_signs_of_cpython(x):
    def f(x):
        return math.modf(x), cmath.sin(1), cmath.cos(1)

    assert repr(letrec.jit(f, target="interpret")(x)) == repr(f(x))


class Coarse:
    def __int__(self):
        return 1

    def __trunc__(self):
        return 2

    def __float__(self):
        return -3.5


def test_rounding_asks_an_object_for_its_own_method(target):
    def rounded(x):
        return math.trunc(x), math.floor(x), math.ceil(x)

    for value in Coarse(), -2.5, 7, True:
        assert letrec.jit(rounded, target=target)(value) == rounded(value)
    with pytest.raises((TypeError, letrec.CompileError)):
        letrec.jit(lambda text: math.trunc(text), target=target)("3")
