"""`math` gives CPython's bits on both targets, in lanes and in vectorised loops."""

import math
import random

import numpy as np
import pytest
from support import outcome

import letrec

UNARY = (
    math.exp, math.expm1, math.exp2, math.log, math.log1p, math.log2, math.log10, math.sin,
    math.cos, math.tan, math.asin, math.acos, math.atan, math.sinh, math.cosh, math.tanh,
    math.asinh, math.acosh, math.atanh, math.cbrt, math.erf, math.gamma, math.lgamma,
)  # fmt: skip
SPECIAL = [0.0, -0.0, 1.0, 2.0, 5.0, 23.0, 27.0, -3.0, 1e-30, 171.5, -180.5, 1e308, -math.inf]


def assert_same_bits(function, target, calls):
    compiled = letrec.jit(function, target=target)
    for args in calls:
        assert repr(outcome(compiled, args)[1]) == repr(outcome(function, args)[1]), args


def draws(count):
    draw = random.Random(0)
    return [draw.uniform(-1, 1) * draw.choice([1, 1, 10, 150]) for _ in range(count)]


def test_functions_of_one_number(target):
    numbers = [*SPECIAL, math.inf, math.nan, *draws(400 if target == "native" else 30)]
    calls = [(which, x) for which in range(len(UNARY)) for x in numbers]
    assert_same_bits(lambda which, x: UNARY[which](x), target, calls)


def test_functions_of_several_numbers(target):
    def several(x, y, z):
        lengths = math.hypot(x, y), math.hypot(x, y, z), math.dist((x, y), [z, 1])
        return lengths, math.atan2(x, y), abs(complex(x, y))

    numbers = draws(3000 if target == "native" else 90)
    triples = [tuple(numbers[i : i + 3]) for i in range(0, len(numbers), 3)]
    triples += [tuple(x * 10.0**k for x in triples[0]) for k in (-300, -160, 160, 300)]
    triples += [(0.0, 0.0, 0.0), (3.0, 4.0, 12.0), (math.nan, math.inf, 0.0), (0.0, math.nan, 0.0)]
    assert_same_bits(several, target, triples)


def test_fsum_is_exact(target):
    draw = random.Random(0)
    sums = [[1e100, 1.0, -1e100, 1e-100, 1e50, -1.0, -1e50], [1e16, 1.0, 1e-16], [1e308, 1e308]]
    sums += [[math.inf, -math.inf], [math.inf, 1.0], [math.nan, math.inf], [-0.0]]
    for _ in range(200 if target == "native" else 20):
        terms = [
            draw.choice([1, -1, draw.random()]) * 2.0 ** draw.randint(-120, 120) for _ in "abcdef"
        ]
        sums.append(terms + [-x for x in terms[:2]])
    assert_same_bits(lambda terms: math.fsum(terms), target, [(terms,) for terms in sums])


def test_exact_values_keep_their_slopes():
    def exact(x):
        return (
            math.fsum([1e100, x, -1e100, 1e-90, x]),
            math.gamma(x),
            math.lgamma(x - 1),
            math.hypot(x, 4),
        )

    digamma = 1.5 - np.euler_gamma
    slopes = [2, 2 * digamma, digamma - 0.5, 0.6]
    assert letrec.jit(letrec.jacrev(exact), target="interpret")(3.0) == pytest.approx(slopes, 1e-12)


def model(depth, x):
    return math.exp(x) if depth == 0 else model(depth - 1, x) + math.sin(model(0, x))


def listed(xs):
    return [model(3, x) for x in xs]


def counted(xs, wanted):
    total = 0.0
    for x, y in zip(xs, wanted, strict=True):
        total += abs(model(3, x) - y)
    return total == 0


def test_one_argument_has_one_value_across_lanes(target):
    xs = [i / 100 for i in range(600)]
    for function, args in ((listed, (xs,)), (counted, (xs, listed(xs)))):
        compiled = letrec.jit(function, target=target)
        assert compiled(*args) == function(*args)
        assert "run in blocks of items" in compiled.explain(*args)


def test_lanes_that_only_add_up_take_the_quick_sine():
    def summed(xs):
        return sum(model(3, x) for x in xs)

    xs = np.linspace(0, 1, 600)
    assert "sin['scalar']" not in letrec.jit(summed).ir(xs, stage="batch")
    assert "sin['scalar']" in letrec.jit(listed).ir(xs, stage="batch")


def test_a_vectorised_loop_keeps_the_bits_that_the_program_looks_at(target):
    def filled(xs):
        out = np.zeros(len(xs))
        for i in range(len(xs)):
            out[i] = math.tanh(xs[i]) + math.atan(xs[i])
        return out

    def as_ints(xs):
        return (filled(xs) * 2.0**60).astype(np.int64)

    xs = np.linspace(-2, 2, 500)
    assert letrec.jit(as_ints, target=target)(xs).tolist() == as_ints(xs).tolist()
    np.testing.assert_array_max_ulp(letrec.jit(filled, target=target)(xs), filled(xs), 4)


def test_whole_powers():
    def powers(x):
        return x**3, x**4.0, x**7, x**16

    # Cubes of these lie at or beside a tie between two floats.
    near_ties = map(float, range(208_000, 210_000))
    numbers = [*SPECIAL, math.nan, 2.0**-32, 2.0**32, *near_ties, *draws(20_000)]
    assert_same_bits(powers, "native", [(x,) for x in numbers])
