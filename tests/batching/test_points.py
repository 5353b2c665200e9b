"""A recursion called at many points runs once for a strip of them, and nothing else changes."""

import math
from dataclasses import dataclass

import numpy as np
import pytest
from scripts import load
from support import agrees, assert_same

import letrec

BLOCKS = "  run in blocks of items"
XS = np.random.default_rng(0).uniform(-2, 2, 600)
WEIGHTS = np.array([0.3, -1.1, 0.7, 1.9])


@dataclass
class Term:
    name: str
    parts: list["Term"]
    index: int = 0
    factor: float = 1.0


def term(name, *parts, **fields):
    return Term(name, list(parts), **fields)


X = term("x")


def evaluate(t, weights, x):
    if t.name == "x":
        return x * t.factor
    if t.name == "weight":
        return weights[t.index]
    a = evaluate(t.parts[0], weights, x)
    if t.name == "sin":
        return math.sin(a)
    if t.name == "log":
        return math.log(a)
    if t.name == "if":
        return evaluate(t.parts[1] if a > 0 else t.parts[2], weights, x)
    if t.name == "sum":
        for index in range(1, len(t.parts)):
            a += evaluate(t.parts[index], weights, x)
        return a
    b = evaluate(t.parts[1], weights, x)
    if t.name == "times":
        return a * b
    if t.name == "max":
        return max(a, b)
    if t.name == "over":
        return 1.0 if abs(b) < 0.25 else a / b
    raise KeyError(f"no operator {t.name} at {x}")


ARITIES = {"sin": 1, "if": 3, "sum": 3, "times": 2, "max": 2, "over": 2}


def random_term(rng, depth):
    if not depth:
        name = "x" if rng.random() < 0.6 else "weight"
        return term(name, index=int(rng.integers(4)), factor=rng.uniform(0.5, 1.5))
    name = str(rng.choice(list(ARITIES)))
    return term(name, *(random_term(rng, depth - 1) for _ in range(ARITIES[name])))


WAVE = term("sin", term("times", X, term("weight", index=1)))
for _ in range(4):
    WAVE = term("if", X, term("sum", WAVE, X), term("times", WAVE, term("weight")))


def squares(weights, t, xs):
    total = 0.0
    for x, y in zip(xs, np.cos(xs), strict=True):
        total += (evaluate(t, weights, x) - y) ** 2
    return total


def filled(weights, t, xs):
    out = np.zeros(len(xs))
    for i in range(len(xs)):
        out[i] = evaluate(t, weights, xs[i] / 2)
    return out


def listed(weights, t, xs):
    return [evaluate(t, weights, 0.01 * i - 1) for i in range(len(xs))]


def until(weights, t, xs):
    x, trips = -2.0, 0
    while x < 2:
        trips += 1
        if evaluate(t, weights, x) > 2.5:
            break
        x += 0.007
    return trips


@pytest.mark.parametrize("loop", [squares, filled, listed, until])
def test_loops_of_several_kinds_walk_once_for_a_strip(loop, sines):
    compiled = agrees(loop, "interpret", (WEIGHTS, WAVE, XS))
    assert BLOCKS in compiled.explain(WEIGHTS, WAVE, XS)
    assert len(sines) < len(XS) / 10


def test_batch_false_turns_lanes_off(sines):
    letrec.jit(squares, target="interpret", batch=False)(WEIGHTS, WAVE, XS[:100])
    assert len(sines) == 100


@pytest.mark.slow
def test_random_terms_agree_with_cpython_and_with_unbatched_gradients():
    rng, compiled = np.random.default_rng(1), letrec.jit(squares)
    gradient = letrec.value_and_grad(squares, argnums=(0, 1, 2))
    across, alone = (letrec.jit(gradient, batch=batch) for batch in (True, False))
    for count in [0, 1, 16, 17, 31, 32, 33, 272, 273, 600] * 4:
        args = WEIGHTS, random_term(rng, int(rng.integers(5))), XS[:count]
        assert compiled(*args) == pytest.approx(squares(*args), rel=1e-11)
        (_, got), (_, want) = across(*args), alone(*args)
        for ours, theirs in zip(*map(letrec.ravel, (got, want)), strict=True):
            if isinstance(ours, np.ndarray):
                np.testing.assert_allclose(ours, theirs, rtol=1e-9, atol=1e-9)


def test_second_derivatives_are_those_of_finite_differences(sines):
    def loss(scale, t):
        return squares(WEIGHTS * scale, t, XS[:90])

    def curvatures(scale, t):
        slope = letrec.grad(lambda s: loss(s, t))
        return letrec.grad(slope)(scale), letrec.jvp(slope, (scale,), (1.0,))[1]

    want = np.diff([loss(1 + k * 1e-4, WAVE) for k in (-1, 0, 1)], 2)[0] / 1e-8
    np.testing.assert_allclose(letrec.jit(curvatures, target="interpret")(1.0, WAVE), want, 1e-5)
    assert any(shape for (shape,) in sines)


def test_the_first_failure_comes_after_the_effects_of_earlier_trips(target):
    def noting(t, xs, seen):
        for x in xs:
            seen.append(evaluate(t, WEIGHTS, x))

    failing = term("if", X, term("unknown", X, X), term("log", term("sum", X, term("weight"))))
    calls = []
    for first, second in [(1.0, -1.0), (-1.0, 1.0), (-0.1, -0.1)]:
        xs = np.full(400, -0.1)
        xs[[300, 330]] = first, second
        calls.append((failing, xs, []))
    assert BLOCKS in agrees(noting, target, *calls).explain(*calls[0])


def test_points_that_the_loop_never_reaches_may_recur_for_ever(target):
    def first_large(t, xs):
        for x in xs:
            if evaluate(t, WEIGHTS, x) > -0.5:
                return x
        return 0.0

    endless = term("if", X, X, X)
    endless.parts[1] = endless
    compiled, xs = letrec.jit(first_large, target=target), np.linspace(-2, 2, 200)
    assert compiled(endless, xs) == first_large(endless, xs)
    assert BLOCKS in compiled.explain(endless, xs)


def test_points_that_the_loop_never_reaches_leave_no_nan_in_a_derivative(target):
    def root(x, depth):
        return np.log(root(x, depth - 1)) * x if depth else np.sqrt(x)

    def loss(scale, xs, depth):
        total = 0.0
        for x in xs:
            total += root(scale * x, depth)
            if x == 2:
                break
        return total

    xs = np.concatenate([np.linspace(3, 2, 40), [-1, 0, np.inf, np.nan] * 20])
    curvature = letrec.jit(letrec.grad(letrec.grad(loss)), target=target)
    want = np.diff([loss(1 + k * 1e-4, xs, 1) for k in (-1, 0, 1)], 2)[0] / 1e-8
    assert curvature(1.0, xs, 1) == pytest.approx(want, rel=1e-5)
    assert BLOCKS in curvature.explain(1.0, xs, 1)


@pytest.mark.parametrize("trips", [17, 33, 70, 300])
def test_a_loop_that_a_result_ends_wastes_at_most_as_many_points_as_it_takes(trips, sines):
    def search(t, limit):
        total = 0.0
        for i in range(10_000):
            total += 1 + evaluate(t, WEIGHTS, 0.01 * i) / 1e6
            if total > limit:
                break
        return total

    agrees(search, "interpret", (term("sin", X), trips - 0.5))
    assert trips <= sum(math.prod(shape) for (shape,) in sines) <= 2 * trips


@pytest.mark.slow
def test_trips_that_change_what_later_ones_read_run_as_written():
    def spreading(t, xs):
        for i in range(len(xs) - 1):
            xs[i + 1] = evaluate(t, WEIGHTS, xs[i])

    def learning(t, xs):
        weights = WEIGHTS.copy()
        for x in xs:
            weights[1] += 0.01 * evaluate(t, weights, x)
        return weights

    def editing(t, xs):
        for x in xs:
            t.parts[1].parts[1].factor = evaluate(t, WEIGHTS, x) / 8

    def iterating(t, xs):
        x = xs[0]
        for _ in xs:
            x = evaluate(t, WEIGHTS, x) / 8
        return x

    for loop in (spreading, learning, editing, iterating):
        args = WAVE, XS[:60].copy()
        reason = "cannot tell its next points" if loop is iterating else "may change what"
        assert reason in agrees(loop, "interpret", args).explain(*args)


@dataclass
class Feature:
    column: int

    def at(self, row):
        return row[self.column]


@dataclass
class Split:
    test: "Feature | Split"
    low: "Feature | Split"
    high: "Feature | Split"

    def at(self, row):
        if self.test.at(row) < 0:
            return np.sin(self.low.at(row))
        return np.exp(self.high.at(row)) * self.low.at(row)


@pytest.mark.slow
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_rows_of_a_matrix_through_methods(dtype, target):
    def mean(rows, tree):
        total = 0.0
        for row in rows:
            total += float(tree.at(row))
        return total / len(rows)

    rows, inner = XS.reshape(-1, 3).astype(dtype) / 4, Split(Feature(0), Feature(-1), Feature(1))
    tree = Split(inner, inner, Split(Feature(2), inner, inner))
    across, alone = (
        letrec.jit(letrec.value_and_grad(mean), target=target, batch=batch)
        for batch in (True, False)
    )
    (value, got), (_, want) = across(rows, tree), alone(rows, tree)
    assert value == pytest.approx(mean(rows, tree), rel=float(np.finfo(dtype).eps) * 100)
    assert_same(got, want)
    assert "not run" not in across.explain(rows, tree)
    with pytest.raises(IndexError):
        across(rows, Split(tree, Feature(0), Feature(3)))


def by_columns(t, row):
    if t.name == "x":
        return row[t.index]
    a = by_columns(t.parts[0], row)
    if t.name == "if":
        return by_columns(t.parts[1] if a > 0 else t.parts[2], row)
    return math.sin(a) * by_columns(t.parts[1], row)


def test_each_side_of_a_branch_takes_its_own_rows(sines):
    def total(rows, t):
        return sum(by_columns(t, row) for row in rows)

    t = term("if", X, term("x", index=2), term("x", index=-2))
    for _ in range(9):
        t = term("wave", t, X)
    t, rows = term("if", term("x", index=1), t, X), np.tile(XS, 3).reshape(-1, 3)
    agrees(total, "interpret", (rows, t))
    assert len(sines) < len(rows) / 10 and all(shape for (shape,) in sines)
    across, alone = (
        letrec.jit(letrec.grad(total), target="interpret", batch=b) for b in (True, False)
    )
    assert_same(across(rows, t), alone(rows, t))


def test_points_may_come_from_a_list_of_objects_or_a_vmap(sines):
    def total(t, points):
        return sum(evaluate(t, WEIGHTS, x) * y for x, y in points)

    agrees(total, "interpret", (WAVE, [(x, 2.0) for x in XS.tolist()]))
    mapped = letrec.jit(letrec.vmap(evaluate, (None, None, 0)), target="interpret")
    np.testing.assert_allclose(mapped(WAVE, WEIGHTS, XS), [evaluate(WAVE, WEIGHTS, x) for x in XS])
    assert len(sines) < len(XS) / 10


def test_only_the_columns_that_are_read_are_touched(target):
    def total(rows, tree):
        return sum(by_columns(tree, row) for row in rows)

    # A strip of whole rows would not fit in memory.
    rows = np.broadcast_to(XS[:, None], (len(XS), 1 << 40))
    tree = term("if", term("x", index=1 << 39), term("x", index=-1), X)
    compiled = letrec.jit(total, target=target)
    assert compiled(rows, tree) == pytest.approx(total(rows, tree), rel=1e-12)
    assert BLOCKS in compiled.explain(rows, tree)


@pytest.mark.slow
def test_integers_among_the_results_stay_integers(target):
    def value(t, x):
        if t.name == "x":
            return x * t.factor
        if t.name == "weight":
            return t.index
        if t.name == "if":
            return value(t.parts[1] if value(t.parts[0], x) > 0 else t.parts[2], x)
        if t.name == "times":
            return math.prod(value(part, x) for part in t.parts)
        return sum(value(part, x) for part in t.parts)

    def values(xs, t):
        return [value(t, x) for x in xs]

    def total(xs, t):
        return sum(values(xs, t)) * 1.0

    rng, xs = np.random.default_rng(2), XS[:100].tolist()
    terms = [term("sum"), term("if", X, X, term("weight", index=3))]
    terms += [random_term(rng, 3) for _ in range(12)]
    assert BLOCKS in agrees(values, target, *((xs, t) for t in terms)).explain(xs, X)
    across, alone = (letrec.jit(letrec.grad(total), target=target, batch=b) for b in (True, False))
    for t in terms:
        assert_same(across(xs, t), alone(xs, t))


IN_A_ROW = "    if x < {0} / 50:\n        return x * {0}.5"
SIDE_BY_SIDE = "    if kind == {0}:\n        return x * {0}.5 if x < 0.5 else math.sin(x)"


@pytest.mark.parametrize(
    "piece, count, fits",
    [
        (IN_A_ROW, 12, True),
        (IN_A_ROW, 13, False),
        (SIDE_BY_SIDE, 14, True),
        (SIDE_BY_SIDE, 49, False),
    ],
)
def test_the_code_for_dividing_is_bounded(piece, count, fits, tmp_path):
    lines = ["import math", "def pieces(x, kind, depth):", "    if depth:"]
    lines += ["        return x * pieces(x / 2, kind, depth - 1)", *map(piece.format, range(count))]
    path = tmp_path / f"pieces_{count}.py"
    path.write_text("\n".join([*lines, "    return x"]))
    pieces = load(path).pieces

    def values(xs, kind, depth):
        return [pieces(x, kind, depth) for x in xs]

    args = XS[:60], 2, 1
    verdict = BLOCKS if fits else "the items can part ways too often"
    assert verdict in agrees(values, "interpret", args).explain(*args)


def test_lanes_that_keep_parting_are_given_up(sines):
    def folded(x, depth):
        if not depth:
            return math.sin(x)
        return folded(2 * x, depth - 1) if x < 0.5 else -folded(2 - 2 * x, depth - 1)

    def values(xs):
        return [folded(x, len(xs) // 50) for x in xs]

    agrees(values, "interpret", (np.abs(XS) / 2,))
    assert sum(shape == () for (shape,) in sines) == len(XS)
