"""Ints in a differentiated argument get their slope, stay as structure, or are refused."""

import math
from collections import deque
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pytest

import letrec
from letrec import CompileError, grad, hessian, jacfwd, jacrev, jvp, value_and_grad, vjp


def option(spot, strike, years):
    return max(spot - strike, 0) * spot**2 / years


def test_an_int_that_argnums_names_gets_its_slope(compiled):
    slopes = compiled(grad(option, argnums=(0, 1, 2)))(10, 8.0, np.int32(2))
    assert slopes == (70.0, -50.0, -50.0)
    assert compiled(grad(lambda x: np.sum(x**3)))(np.arange(3)).tolist() == [0, 3, 12]


def test_every_derivative_takes_an_int_for_a_float(interpreted):
    f = interpreted(lambda a, b: a * b**3)
    assert [d(f, 1)(2.0, 5) for d in (jacfwd, jacrev, hessian)] == [150, 150, 60]
    assert jvp(f, (2.0, 5), (0.0, 1.0)) == (250, 150)
    assert jvp(f, (2, 5), (0, 1)) == (250, 150)
    assert vjp(f, 2.0, 5)[1](1.0) == (125, 150)


def test_an_int_tangent_for_an_int_is_ambiguous_unless_it_is_zero(interpreted):
    f = interpreted(lambda a, b: a * b)
    assert jvp(f, (2.0, 5), (1.0, 0)) == jvp(f, (2.0, 5), (1.0, None)) == (10, 5)
    with pytest.raises(TypeError, match="`b` and its tangent are ints"):
        jvp(f, (2.0, 5), (1.0, 5))


def test_inside_compiled_code(interpreted):
    def slopes(x):
        square = grad(lambda v: (v - 2.0) ** 2)
        return square(max(0, x)), square(3), grad(lambda p: p[0] * p[1], allow_int=True)((x, 4))

    assert interpreted(slopes)(-1.0) == (-4, 2, (4, 4))


def structured(p):
    def descend(depth):
        return 1.0 if depth >= p["depth"] else p["w"] * descend(depth + 1)

    total, left = descend(0) / p["depth"], p["left"]
    for _ in range(p["steps"]):
        total += p["w"] * p["table"][p["index"]] * p["index"] / p["steps"]
    while left > 0:
        total, left = total + p["w"] * left, left - 1
    seed = (p["seed"] * 75 + 74) % 65537
    total += p["w"] * seed / 65537 + np.sum(p["table"][p["rows"]] * p["rows"])
    return 2 * total if p["kind"] == 2 else total


def test_ints_that_index_count_or_label_stay(interpreted):
    ints = {"depth": 2, "left": 2, "steps": 3, "index": 1, "seed": 9, "kind": 2, "unused": 7}
    p = {"w": 1.5, "table": np.array([1.0, 2.0]), "rows": np.array([1, 1]), **ints}
    gradient = interpreted(grad(structured))(p)
    assert {key: gradient[key] for key in ints} == ints
    assert gradient["rows"].tolist() == [1, 1]
    slope = (structured(p | {"w": 1.501}) - structured(p | {"w": 1.499})) / 0.002
    assert gradient["w"] == pytest.approx(slope)


def mixed(x, n, limit, bits):
    total, t = x * int(x), 0
    while t < limit:
        total, t = total + limit, t + 1
    try:
        return total + sum(x * k for k in range(n)) / n + x * (bits & 1)
    except TypeError:
        return 0.0


def test_a_named_int_stays_only_where_no_float_would_do(interpreted):
    assert interpreted(grad(mixed, (0, 1, 2, 3)))(2, 5, 3, 7) == (2 + 2 + 1, 5, 3, 7)
    picked = interpreted(grad(lambda w, rows: w[rows] @ rows, (0, 1)))(np.ones(2), np.array([1, 1]))
    assert [part.tolist() for part in picked] == [[0, 2], [1, 1]]
    assert [type(d) for d in vjp(interpreted(mixed), 2, 5, 3, 7)[1](1.0)] == [float, int, int, int]


def test_each_function_on_a_line_has_its_own_verdict(interpreted):
    def slopes():
        return [grad(f, (0, 1))(1.5, 4) for f in (lambda a, n: a * n, lambda a, n: a * (n >> 1))]

    assert interpreted(slopes)() == [(4, 1.5), (2, 4)]


def iterated(p):
    x = p["x"]
    for _ in range(3):
        x = 2 * x + 1
    return p["a"] * x


def utility(p):
    return math.log(p["c"]) if p["risk"] == 1 else p["c"] ** (1 - p["risk"]) / (1 - p["risk"])


class Gas:
    def __init__(self, n, temperature):
        self.n, self.temperature = n, temperature


def guarded(p):
    if p["T"] <= 0 or p["T"] == 0:
        return 0.0
    return p["a"] * math.exp(-1 / p["T"])


@pytest.mark.parametrize(
    ("f", "p", "path"),
    [
        (guarded, {"a": 2.0, "T": 300}, 'p["T"]'),
        (iterated, {"a": 2.0, "x": 1}, 'p["x"]'),
        (utility, {"c": 2.0, "risk": 2}, 'p["risk"]'),
        (lambda p: p[0] * 10 ** p[1], (2.0, 3), "p[1]"),
        (lambda p: p[0] * p[2], [2.0, 1.0, 5], "p[2]"),
        (lambda p: np.sum(p["w"] * p["y"]), {"w": np.ones(2), "y": np.arange(2)}, 'p["y"]'),
        (lambda p: p[1].n * p[1].temperature, [Gas(1.0, 2.0), Gas(1.0, 3)], "p[1].temperature"),
        (lambda p: p[3] * p[4], {3: 1.0, 4: 2}, "p[4]"),
        (lambda p: p[0] * p[1], deque([1.0, 2]), "p[1]"),
    ],
)
def test_an_int_that_is_only_computed_with_is_refused_by_its_path(interpreted, f, p, path):
    with pytest.raises((CompileError, TypeError)) as caught:
        interpreted(grad(f))(p)
    assert all(text in str(caught.value) for text in (f"`{path}`", "300.0", "allow_int=True"))


@pytest.mark.slow
def test_every_derivative_refuses_it_and_takes_allow_int(interpreted):
    f, p = interpreted(lambda p: p["a"] * p["T"]), {"a": 2.0, "T": 300}
    for call in (
        lambda **options: value_and_grad(f, **options)(p)[1]["a"],
        lambda **options: jacfwd(f, **options)(p)["a"],
        lambda **options: jacrev(f, **options)(p)["a"],
        lambda **options: hessian(f, **options)(p)["a"]["a"] + 300,
        lambda **options: jvp(f, (p,), ({"a": 1.0, "T": 1.0},), **options)[1],
        lambda **options: vjp(f, p, **options)[1](1.0)[0]["a"],
    ):
        with pytest.raises(CompileError, match=r'p\["T"\]'):
            call()
        assert call(allow_int=True) == 300


def test_a_count_in_a_list_excuses_no_other_int(compiled):
    def fixed(p):
        return sum(p[0] * p[-1] / p[1] for _ in range(p[1])) if p[2] == 7 else 0.0

    def running(p):
        return sum(p[k] ** 2 for k in range(p[-1]))

    slope = compiled(grad(fixed))
    assert slope([300.0, 2, 7, 0.5]) == [0.5, 2, 7, 300]
    for p, path in (([300, 2, 7, 0.5], 0), ([300.0, 2, 7, 5], 3)):
        with pytest.raises(TypeError, match=rf"`p\[{path}\]` is an int"):
            slope(p)
    slope = compiled(grad(running))
    assert slope([3.0, 4.0, 2]) == [6, 8, 2]
    with pytest.raises(TypeError, match=r"`p\[1\]` is an int"):
        slope([3.0, 4, 2])


def test_only_an_int_that_is_there_is_refused(compiled):
    def slope(x):
        return grad(lambda p: p[0] * p[1])((x, max(0, x)))

    assert compiled(slope)(3.0) == (3, 3)
    with pytest.raises(TypeError, match=r"`p\[1\]` is an int"):
        compiled(slope)(-3.0)


class Rates(NamedTuple):
    up: float
    order: int


@dataclass
class Reactor:
    temperature: float
    rates: Rates
    spare: float | None = 4
    levels: dict[int, float] = field(default_factory=lambda: {1: 2, 2: 0.5})
    calls: int = 0
    history: list[float] = field(default_factory=lambda: [0])


def output(reactor):
    reactor.calls += 1
    value = reactor.temperature * reactor.rates.up**reactor.rates.order * reactor.levels[1]
    reactor.history.append(value)
    return value


@pytest.mark.slow
def test_annotations_decide(interpreted):
    reactor = Reactor(300, Rates(3, 2))
    gradient = interpreted(grad(output))(reactor)
    assert (gradient.temperature, gradient.rates, gradient.spare) == (18, (3600, 2), 0)
    assert gradient.levels == {1: 2700, 2: 0}
    assert reactor == Reactor(300, Rates(3, 2), calls=1, history=[0, 5400])
    assert type(reactor.temperature) is type(reactor.levels[1]) is int


def test_annotations_of_parameters(interpreted):
    def f(xs: list[float], p: tuple[float, int]):
        return xs[0] * xs[1] * p[0] * p[1]

    assert interpreted(grad(f, (0, 1)))([2, 3], (5, 7)) == ([105, 70], (42, 7))
    assert letrec.jvp(interpreted(f), ([2, 3], (5, 7)), ([1.0, 0.0], (1.0, 1)))[1] == 147


def test_an_element_that_is_only_computed_with_is_refused_beside_one_that_counts():
    def f(p, index):
        return sum(p["w"] * p["n"][index] for _ in range(p["n"][0]))

    given = {"w": 1.0, "n": np.array([2, 300])}
    with pytest.raises(letrec.CompileError, match=r'p\["n"\]` is an int'):
        grad(lambda p: sum(p["w"] * p["n"][1] for _ in range(p["n"][0])))(given)
    assert grad(lambda p: f(p, 0))(given)["w"] == 4
