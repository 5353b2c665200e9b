"""What differs between versions of Python follows the one that is running."""

import copy
import functools
import itertools
import math
import operator
import random
import statistics
import subprocess
import sys
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pytest
from scripts import load
from support import agrees

import letrec


def since(minor):
    return pytest.mark.skipif(sys.version_info < (3, minor), reason=f"new in Python 3.{minor}")


def exactly(function, *args):
    """With the signs of zeros, and one spelling of NaN."""
    try:
        with np.errstate(all="ignore"):
            result = function(*args)
        return repr(complex(result) if isinstance(result, complex | float) else result)
    except ArithmeticError as error:
        return type(error)


def assert_exact(function, calls):
    compiled = letrec.jit(function)
    for args in calls:
        assert exactly(compiled, *args) == exactly(function, *args), args


def cancelling(kinds, count=60):
    """Lists whose sums depend on every rounding."""
    rng = random.Random(0)
    for _ in range(count):
        sizes = [rng.uniform(-1, 1) * 10 ** rng.choice([0, 1, 8, 16]) for _ in range(4)]
        items = [rng.choice(kinds)(x) for x in sizes for x in (x, -x, rng.random())]
        yield rng.sample(items, len(items))


def total(numbers, start):
    return sum(numbers, start)


def test_sum_rounds_as_cpython_does():
    edges = [[-0.0], [math.inf, 1.0], [1e308, 1e308, -1e308], [math.inf, -math.inf], [0.1] * 10]
    floats = [*edges, *cancelling([float])]
    assert_exact(total, [(xs, start) for start in (0, -0.0, True) for xs in floats])
    assert_exact(total, [(xs, 0) for xs in cancelling([float, int, bool])])
    assert_exact(total, [(xs, 0) for xs in cancelling([float] * 6 + [np.float64])])
    assert_exact(total, [(xs, 0) for xs in cancelling([float, int, lambda x: complex(x, -x)])])
    assert_exact(lambda x: sum((x, 1.0, -x)), [(1e16,)])


def test_a_compensated_sum_has_the_slope_of_a_plain_one(target):
    slope = letrec.jit(letrec.grad(lambda xs: sum(x * x for x in xs) / 3), target=target)
    xs = [1e8, 0.1, -3.0]
    assert slope(xs) == [2 * x * (1 / 3) for x in xs]


@since(12)
def test_sumprod():
    def dot(p, q):
        return math.sumprod(p, q)

    for kinds in [float], [float, int]:
        lists = list(cancelling(kinds, 30))
        assert_exact(dot, [(xs, [0.1] * len(xs)) for xs in lists])
        assert_exact(dot, [(xs, [3, 3] + [3.0, 3] * 5) for xs in lists])
    assert_exact(dot, [([1e308, 1.0], [10.0, 1.0]), ([2, 3], [4, 5]), ([], [])])
    agrees(dot, "interpret", ([0.1, 0.2], [3.0, -1.5]), ([1.0], [1.0, 2.0]), (np.ones(2), (1, 2)))
    assert letrec.grad(dot)([0.1, 0.2], [3.0, -1.5]) == [3.0, -1.5]


def arithmetic(a, b, which):
    return a + b if which == 0 else a - b if which == 1 else a * b if which == 2 else a / b


def test_complex_arithmetic_has_cpythons_zeros_and_infinities():
    reals = [0.0, -0.0, 1.5, -2.0, 1e300, math.inf, -math.inf, math.nan]
    numbers = list(itertools.starmap(complex, itertools.product(reals, reals)))
    for left, right in (numbers, numbers), (numbers, [*reals, 0, -3]), ([*reals, 0, -3], numbers):
        assert_exact(arithmetic, itertools.product(left, right, range(4)))


def test_complex_powers_and_moduli_overflow():
    numbers = [1e200j, 1e200 + 1e200j, 1e-200j, 2 - 1j, complex(math.inf, 1)]
    assert_exact(lambda z, n: z**n, itertools.product(numbers, [-1, 0, 1, 2, 3]))
    assert_exact(lambda z: abs(z), [(1.7e308 + 1.7e308j,), (complex(math.inf, 1),), (3 + 4j,)])


def look_ahead(items):
    first, second = itertools.tee(items)
    seen = [next(first)]
    third, fourth = itertools.tee(first)
    return seen, next(third), list(fourth), list(first), list(second)


def tally():
    count = 0
    try:
        while True:
            yield
            count += 1
    except GeneratorExit:
        return count


def closed(n):
    counter = tally()
    for _ in range(n):
        next(counter)
    return counter.close(), counter.close()


def test_tee_of_a_tee_and_the_value_of_close(target):
    agrees(look_ahead, target, ([1, 2, 3, 4],), ([1],))
    agrees(closed, target, (0,), (3,))


@dataclass(frozen=True)
class Point:
    x: float
    y: float = 1.0


class Pair(NamedTuple):
    x: float


class Doubling:
    def __replace__(self, x):
        return 2 * x


def moved(values):
    return [copy.replace(value, x=2.5) for value in values], [x.is_integer() for x in (1, 1.5)]


@since(13)
def test_replace_and_is_integer():
    agrees(moved, "interpret", ((Point(0.0), Pair(0.0), Doubling()),), ((3,),))


def in_batches(xs, n):
    return [sum(batch) for batch in itertools.batched(xs, n, strict=True)]


def keywords(xs, ys):
    present = list(filter(operator.is_not_none, xs))
    gaps = sum(map(operator.is_none, xs))
    return functools.reduce(operator.add, map(max, present, ys, strict=True), initial=gaps)


@since(14)
def test_new_keywords_and_operators():
    agrees(in_batches, "interpret", ([1, 2, 3, 4], 2), ([1, 2, 3], 2), ([1], 0))
    agrees(keywords, "interpret", ([1, None, 5], [2, 3]), ([1, None, 5], [2]))


UNPACKING = """
lazy import cmath
lazy import no_such_module

def flatten(rows, tables):
    items = [*row for row in rows if row]
    return items, {*row for row in rows}, sum((*row for row in rows)), {**t for t in tables}

def root(x):
    return cmath.sqrt(x)

def broken(x):
    return no_such_module.f(x)
"""


@since(15)
def test_unpacking_in_comprehensions_and_lazy_imports(tmp_path):
    (path := tmp_path / "newest.py").write_text(UNPACKING)
    module = load(path)
    agrees(module.flatten, "interpret", ([[1, 2], [], [2]], [{1: 2}, {1: 3, 4: 5}]))
    assert letrec.jit(module.root)(-4.0) == 2j
    with pytest.raises(letrec.CompileError, match="No module named 'no_such_module'"):
        letrec.jit(module.broken)(1.0)


@since(15)
def test_all_imports_may_be_lazy(tmp_path):
    (path := tmp_path / "lazy.py").write_text(
        "import letrec, numpy as np\nprint(letrec.grad(lambda x: np.sort(x)[0])(np.eye(2)[0]))"
    )
    command = [sys.executable, "-X", "lazy_imports=all", path]
    assert subprocess.check_output(command, text=True) == "[0. 1.]\n"


@since(13)
def test_a_function_typed_at_the_prompt():
    typed = "import letrec\ndef cube(x):\n    return x**3\n\nletrec.grad(cube)(2.0)\n"
    done = subprocess.run([sys.executable, "-i"], input=typed, capture_output=True, text=True)
    assert done.stdout == "12.0\n", done.stderr


def test_statistics_of_zeros_and_of_one_value():
    samples = [0.0, 2.0], [0.0, -1.0], [0.0, math.inf], [2.0], [2.0, 8.0]
    agrees(lambda data: statistics.geometric_mean(data), "interpret", *zip(samples))
    agrees(lambda data: statistics.quantiles(data), "interpret", *zip(samples[-2:]))
