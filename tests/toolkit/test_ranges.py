"""What the range analysis claims of random integer programs, held against every step of a run."""

import contextlib
import random

import numpy as np
import pytest

import letrec
from letrec.analysis.ranges import Ranges
from letrec.interpreter.machine import Machine
from letrec.ir import INT, Array, Builder, Constant, Graph, Scalar, constant, verify
from letrec.primitives import scalar as op
from letrec.primitives.array import EXTENT
from letrec.primitives.failure import CHECK, Failure

NUMBERS = [0, 0, 1, 1, 2, 3, 5, -1, -2, -7, 2**62, 2**63 - 1, 2**63 - 3, -(2**63), 2 - 2**63]
ARITHMETIC = [op.ADD, op.ADD, op.SUBTRACT, op.MULTIPLY, op.MAXIMUM, op.MINIMUM]
ARITHMETIC += [op.FLOOR_DIVIDE, op.REMAINDER, op.AND, op.RIGHT_SHIFT]
TESTS = [op.LESS, op.LESS, op.LESS_EQUAL, op.GREATER, op.GREATER_EQUAL, op.EQUAL, op.NOT_EQUAL]
TESTS += [op.ADD_OVERFLOWS, op.SUBTRACT_OVERFLOWS, op.MULTIPLY_OVERFLOWS]


class Integers:
    """Writes arithmetic, checks, branches and loops. The operands are mostly recent values."""

    def __init__(self, rng):
        self.rng, self.b = rng, Builder(Graph("integers"))
        self.function = self.b.graph
        self.known = [self.function.add_parameter(INT) for _ in range(2)]
        self.known.append(self.b.emit(EXTENT, self.function.add_parameter(Array(float, 1)), attr=0))
        self.statements(3)
        self.function.result_type = INT
        self.b.ret(self.known[-1])

    def number(self):
        if self.rng.random() < 0.3:
            return constant(self.rng.choice(NUMBERS[: self.rng.choice([10, 10, None])]))
        return self.rng.choice(self.known[-5:])

    def test(self):
        emit, kind = self.b.emit, self.rng.random()
        if kind < 0.15:
            pair = [emit(op.CAST, self.number(), type=Scalar(np.uint64)) for _ in range(2)]
            return emit(op.LESS, *pair)
        if kind < 0.3:
            return emit(op.INVERT, self.test())
        if kind < 0.4:
            return emit(self.rng.choice([op.AND, op.OR]), self.test(), self.test())
        return emit(self.rng.choice(TESTS), self.number(), self.number())

    def statements(self, depth):
        for _ in range(self.rng.randint(2, 5)):
            kind = self.rng.randrange(10 if depth else 7)
            if kind < 4:
                value = self.b.emit(self.rng.choice(ARITHMETIC), self.number(), self.number())
                self.known.append(value if kind else self.b.emit(op.NEGATIVE, value))
            elif kind == 4:
                self.known.append(self.b.emit(op.SELECT, self.test(), self.number(), self.number()))
            elif kind == 5:
                self.test()
            elif kind == 6:
                self.b.emit(CHECK, self.test(), attr=Failure(ValueError, "stop"))
            elif kind == 7:
                self.known += self.b.branch(self.test(), *[lambda: self.scope(depth)] * 2)
            else:
                self.loop(depth)

    def scope(self, depth, variables=()):
        outer = self.known
        self.known = [*outer, *variables]
        self.statements(depth - 1)
        result, self.known = self.known[-1], outer
        return [result]

    def loop(self, depth):
        b, limit = self.b, self.number()
        with b.loop([constant(0), self.number(), self.number()]) as loop:
            trip, counter, other = variables = b.graph.parameters
            for test in b.apply(op.LESS, trip, 4), b.emit(self.rng.choice(TESTS), counter, limit):
                b.branch(test, tuple, lambda: b.exit(loop, [counter]))
            (result,) = self.scope(depth, variables)
            step = b.apply(self.rng.choice([op.ADD, op.SUBTRACT]), counter, self.rng.randint(1, 3))
            other = self.rng.choice([result, b.apply(op.ADD, other, 1)])
            b.repeat(loop, [b.apply(op.ADD, trip, 1), step, other])
        self.known += loop.results


class Watch:
    """Tests each claim when its node runs."""

    def __init__(self, ranges):
        self.ranges, self.claims = ranges, 0

    def __call__(self, node, operands, depth):
        last = dict(zip(node.args, operands, strict=True))
        if node.op.meaning and node.op is not CHECK:
            value = node.op.meaning(node, *operands)
            if node in self.ranges.outcomes:
                self.claim(value == self.ranges.outcomes[node])
            if node in self.ranges.equals:
                self.claim(value == last[self.ranges.equals[node]])
        numbers = [arg for arg in node.args if arg.type is INT]
        for a in numbers:
            for b in numbers:
                gap = self.ranges.form(a) - self.ranges.form(b)
                if not isinstance(a, Constant) and a is not b and self.ranges.proves(gap, node):
                    self.claim(int(last[a]) >= int(last[b]))

    def claim(self, holds):
        assert holds
        self.claims += 1


@pytest.mark.parametrize(
    "seeds", [range(150), pytest.param(range(150, 700), marks=pytest.mark.slow)]
)
def test_every_claim_holds_in_every_run(seeds):
    claims = 0
    for seed in seeds:
        rng = random.Random(seed)
        function = Integers(rng).function
        verify(function)
        watch = Watch(Ranges(function))
        for _ in range(6):
            args = [*np.array(rng.choices(NUMBERS, k=2)), np.zeros(rng.randrange(4))]
            with contextlib.suppress(ValueError):
                Machine(watcher=watch).run(function, args)
        claims += watch.claims
    assert claims > 10 * len(seeds)


def stencil(a):
    n, m = a.shape
    for i in range(1, n - 1):
        for j in range(m - 2, 0, -1):
            a[i, j] = a[i - 1, j] + a[i, j + 1]


def triangle(a):
    total = 0.0
    for i in range(len(a)):
        for k in range(i):
            total += a[k, i % a.shape[1]] + a[i - k, (k + i) // 2 % a.shape[1]]
    return total


def neighbours(a):
    row, total, i = a[0] if len(a) else np.zeros(0), 0.0, 0
    while i + 1 < len(row):
        total += row[i] * row[i + 1]
        i += 2
    return total


@pytest.mark.parametrize("function", [stencil, triangle, neighbours])
def test_loops_that_stay_in_bounds_lose_their_checks(function):
    before, after = (letrec.jit(function).ir(np.eye(12), stage=s) for s in ("batch", "ranges"))
    assert "IndexError" in before
    assert [word for word in ("IndexError", "OverflowError", "select") if word in after] == []
