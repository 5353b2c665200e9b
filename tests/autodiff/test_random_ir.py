"""Random IR, with jumps through several levels and aliased memory, against central differences.

Branches depend on an integer generator alone, so every program is smooth in its input.
"""

import random

import numpy as np
import pytest

from letrec.autodiff import differentiate
from letrec.autodiff.single_exit import single_exit
from letrec.entry import Entry
from letrec.interpreter.machine import run
from letrec.ir.builder import Builder, constant
from letrec.ir.control import BLOCK, CALL, EXIT, IF, LOOP, RAISE, REPEAT
from letrec.ir.nodes import Graph
from letrec.ir.printer import show
from letrec.ir.types import FLOAT, INT, NONE, Array, List, Record, Tuple, union
from letrec.ir.verifier import verify
from letrec.native import compile_entry
from letrec.pipeline import run_passes
from letrec.primitives import scalar
from letrec.primitives.aggregate import HAS_TAG, MAKE_TUPLE, RETAG, TUPLE_GET
from letrec.primitives.array import (
    EXPAND,
    INDEX,
    LOAD,
    MATMUL,
    SLICE,
    STORE,
    ZEROS,
)
from letrec.primitives.derivative import GRADIENT, JVP
from letrec.primitives.failure import NEW_EXCEPTION, Failure
from letrec.primitives.heap import (
    APPEND,
    GET_FIELD,
    GET_ITEM,
    LENGTH,
    NEW_LIST,
    NEW_RECORD,
    POP,
    SET_FIELD,
    SET_ITEM,
)
from letrec.primitives.kernel import Fresh, Into, Reduce, emit_kernel
from letrec.primitives.replay import CHECKPOINT

SIZE = 3
VECTOR = Array(np.float64, 1)
PAIR = Tuple([FLOAT, VECTOR])
CHOICE = union([FLOAT, PAIR, NONE])
WEIGHTS = np.array([0.7, -0.4, 0.5])


class Generator:
    """Writes functions of a state record, a float and two vectors."""

    def __init__(self, seed, checkpoints=False):
        self.checkpoints = checkpoints
        self.random = random.Random(seed)
        self.items = List(CHOICE)
        self.state = Record(
            "state",
            {"clock": INT, "x": FLOAT, "v": VECTOR, "choice": CHOICE, "items": self.items},
        )
        self.functions = []

    def main(self):
        """`(vector, fixed vector) -> (value, None)`."""
        for _ in range(self.random.randint(1, 3)):
            self.function()
        graph = Graph("main")
        graph.result_type = Tuple([FLOAT, NONE])
        self.b = b = Builder(graph)
        varied, fixed = graph.add_parameter(VECTOR), graph.add_parameter(VECTOR)
        x = b.emit(LOAD, varied, constant(0))
        choice = b.emit(RETAG, x, type=CHOICE)
        items = b.emit(NEW_LIST, choice, type=self.items)
        state = b.emit(NEW_RECORD, constant(0), x, varied, choice, items, type=self.state)
        op = CHECKPOINT if self.checkpoints else CALL
        result = b.emit(op, self.functions[-1].constant(), state, x, varied, fixed)
        vectors = [b.emit(TUPLE_GET, result, attr=1), b.emit(GET_FIELD, state, attr="v"), fixed]
        total = b.emit(TUPLE_GET, result, attr=0)
        for term in [b.emit(GET_FIELD, state, attr="x"), *map(self.total, vectors)]:
            total = b.emit(scalar.ADD, total, term)
        b.ret(b.emit(MAKE_TUPLE, total, constant(None)))
        return graph

    def function(self):
        graph = Graph(f"f{len(self.functions)}")
        graph.result_type = PAIR
        self.b = Builder(graph)
        self.record, *pool = map(graph.add_parameter, [self.state, FLOAT, VECTOR, VECTOR])
        self.functions.append(graph)
        self.region(pool, [], depth=3)

    def pick(self, pool, type_):
        return self.random.choice([value for value in pool if value.type.key == type_.key][-4:])

    def tick(self):
        clock = self.b.emit(GET_FIELD, self.record, attr="clock")
        later = self.b.emit(scalar.ADD, clock, constant(1))
        self.b.emit(SET_FIELD, self.record, later, attr="clock")
        return clock

    def coin(self):
        square = self.b.emit(scalar.MULTIPLY, self.tick(), constant(self.random.randint(1, 6)))
        return self.b.emit(
            scalar.LESS, self.b.emit(scalar.REMAINDER, square, constant(7)), constant(4)
        )

    def has_time(self):
        return self.b.emit(scalar.LESS, self.tick(), constant(25))

    def mix(self, x, y):
        """Bounded and gentle, so that long runs do not become chaotic."""
        product = self.b.emit(scalar.MULTIPLY, *(self.b.emit(scalar.TANH, v) for v in (x, y)))
        return self.b.emit(scalar.SUBTRACT, constant(0.9), product)

    def kernel(self, inputs, sink, targets=()):
        def body(*elements):
            return [self.mix(elements[0], elements[-1])]

        return emit_kernel(self.b, [constant(SIZE)], inputs, [sink], body, targets)

    def total(self, vector):
        return self.kernel([vector], Reduce(scalar.ADD))[0]

    def region(self, pool, labels, depth):
        pool = list(pool)
        for _ in range(self.random.randint(1, 4)):
            if depth and self.random.random() < 0.4:
                pool += self.construct(pool, labels, depth - 1)
            else:
                pool += self.statement(pool) or []
        self.jump(pool, labels)

    def jump(self, pool, labels):
        b, values = self.b, [self.pick(pool, FLOAT), self.pick(pool, VECTOR)]
        label = self.random.choice([None, *labels, *labels[-1:] * 4])
        if label is None:
            b.ret(b.emit(MAKE_TUPLE, *values))
        elif label.op is LOOP and self.random.random() < 0.8:
            branch = b.emit(IF, self.has_time(), type=NONE)
            for op in (REPEAT, EXIT):
                with b.inside(branch.add_region()):
                    b.emit(op, *values, attr=label)
            b.exit(label, values)  # never reached
        else:
            b.exit(label, values)

    def construct(self, pool, labels, depth):
        op = self.random.choice([IF, IF, LOOP, LOOP, BLOCK])
        initial = [self.pick(pool, FLOAT), self.pick(pool, VECTOR)] if op is LOOP else []
        node = self.b.emit(op, *([self.coin()] if op is IF else initial), type=NONE)
        results = [node.add_result(FLOAT), node.add_result(VECTOR)]
        for _ in range(2 if op is IF else 1):
            region = node.add_region()
            variables = [region.add_parameter(value.type) for value in initial]
            with self.b.inside(region):
                self.region(pool + variables, [*labels, node], depth)
        return results

    def wrap(self, x, v):
        value = self.random.choice([x, self.b.emit(MAKE_TUPLE, x, v), constant(None)])
        return self.b.emit(RETAG, value, type=CHOICE)

    def unwrap(self, choice, x, v):
        b = self.b

        def holds(member):
            return b.emit(HAS_TAG, choice, attr=frozenset({member.key}))

        def pair():
            return [b.emit(TUPLE_GET, b.emit(RETAG, choice, type=PAIR), attr=i) for i in (0, 1)]

        return b.branch(
            holds(FLOAT),
            lambda: [b.emit(RETAG, choice, type=FLOAT), v],
            lambda: b.branch(holds(PAIR), pair, lambda: [x, v]),
        )

    def statement(self, pool):
        b, record = self.b, self.record
        x, y = self.pick(pool, FLOAT), self.pick(pool, FLOAT)
        v, w = self.pick(pool, VECTOR), self.pick(pool, VECTOR)
        index = constant(self.random.randrange(SIZE))
        match self.random.randrange(20):
            case 0 | 1:
                return [self.mix(x, y)]
            case 2:
                return [b.emit(LOAD, v, index)]
            case 3:
                b.emit(STORE, v, index, self.random.choice([x, x, constant(0.3)]))
            case 4:
                return self.kernel([v, self.random.choice([w, x])], Fresh())
            case 5:
                return self.kernel([v, w], Reduce(self.random.choice([scalar.ADD, scalar.MAXIMUM])))
            case 6:
                (source,) = self.kernel([w, x], Fresh())
                self.kernel([source, v], Into(add=self.random.random() < 0.5), [v])
            case 7:
                return [b.emit(SLICE, v, constant(SIZE - 1), constant(SIZE), constant(-1), attr=0)]
            case 8:
                outer = b.emit(MATMUL, b.emit(EXPAND, v, attr=1), b.emit(EXPAND, w, attr=0))
                return self.kernel([b.emit(INDEX, outer, index, attr=0)], Fresh())
            case 9:
                fresh = b.emit(ZEROS, constant(SIZE), type=VECTOR)
                self.kernel([v], Into(), [fresh])
                early = self.total(fresh)
                b.emit(STORE, fresh, index, x)
                return [fresh, early]
            case 10:
                return [b.emit(GET_FIELD, record, attr=name) for name in ("x", "v")]
            case 11:
                name, value = self.random.choice([("x", x), ("v", v), ("choice", self.wrap(x, v))])
                b.emit(SET_FIELD, record, value, attr=name)
            case 12:
                return self.unwrap(b.emit(GET_FIELD, record, attr="choice"), x, v)
            case 13 | 14 | 15 | 16:
                return self.list_statement(x, v)
            case 17:
                never = b.emit(scalar.LESS, self.tick(), constant(0))
                error = b.emit(NEW_EXCEPTION, attr=Failure(ValueError, "never"))
                b.branch(never, lambda: b.emit(RAISE, error))
            case _:
                function = self.random.choice(self.functions)

                def call():
                    op = CHECKPOINT if self.checkpoints else CALL
                    result = b.emit(op, function.constant(), record, x, v, w)
                    return [b.emit(TUPLE_GET, result, attr=i) for i in (0, 1)]

                return b.branch(self.has_time(), call, lambda: [x, v])
        return None

    def list_statement(self, x, v):
        b = self.b
        items = b.emit(GET_FIELD, self.record, attr="items")
        last = b.emit(scalar.SUBTRACT, b.emit(LENGTH, items), constant(1))
        match self.random.randrange(5):
            case 0 | 1:
                b.emit(APPEND, items, self.wrap(x, v))
            case 2:
                b.emit(SET_ITEM, items, last, self.wrap(x, v))
            case 3:
                return self.unwrap(b.emit(GET_ITEM, items, last), x, v)
            case 4:
                return b.branch(
                    b.emit(scalar.GREATER, last, constant(0)),
                    lambda: self.unwrap(b.emit(POP, items), x, v),
                    lambda: [x, v],
                )
        return None


def directional_derivative(function):
    """`function`'s signature again, giving its gradient's product with `WEIGHTS`."""
    graph = Graph(f"d_{function.name}")
    graph.result_type = function.result_type
    b = Builder(graph)
    args = [graph.add_parameter(VECTOR), graph.add_parameter(VECTOR)]
    both = b.emit(GRADIENT, function.constant(), *args, attr=(0,))
    gradient = b.emit(TUPLE_GET, b.emit(TUPLE_GET, both, attr=1), attr=0)
    total = constant(0.0)
    for index, weight in enumerate(WEIGHTS.tolist()):
        term = b.emit(scalar.MULTIPLY, constant(weight), b.emit(LOAD, gradient, constant(index)))
        total = b.emit(scalar.ADD, total, term)
    b.ret(b.emit(MAKE_TUPLE, total, constant(None)))
    return graph


def forward_derivative(function):
    """The same as `directional_derivative`, by forward mode."""
    leaves, graph = Graph("leaves"), Graph(f"t_{function.name}")
    leaves.result_type, graph.result_type = Tuple([Tuple([FLOAT]), NONE]), function.result_type
    b = Builder(leaves)
    result = b.call(function, leaves.add_parameter(VECTOR), leaves.add_parameter(VECTOR))
    b.ret(b.emit(MAKE_TUPLE, b.emit(MAKE_TUPLE, b.emit(TUPLE_GET, result, attr=0)), constant(None)))
    b = Builder(graph)
    args = [graph.add_parameter(VECTOR), graph.add_parameter(VECTOR)]
    tangent = b.emit(ZEROS, constant(SIZE), type=VECTOR)
    for index, weight in enumerate(WEIGHTS.tolist()):
        b.apply(STORE, tangent, index, weight)
    both = b.emit(JVP, leaves.constant(), *args, tangent, attr=(0,))
    slope = b.emit(TUPLE_GET, b.emit(TUPLE_GET, both, attr=1), attr=0)
    b.ret(b.emit(MAKE_TUPLE, slope, constant(None)))
    return graph


MODES = pytest.mark.parametrize("mode", [directional_derivative, forward_derivative])


def evaluate(function, point):
    """The value, and what is left in the argument that is not differentiated."""
    fixed = np.array([0.23, -0.61, 0.87])
    return run(function, [point, fixed])[0], fixed


def check_derivative(mode, function, with_checkpoints=None):
    derivative = mode(with_checkpoints or function)
    before = show(function)
    differentiate(derivative)
    verify(derivative)
    assert show(function) == before

    start, step = np.array([0.31, 0.77, -0.52]), 1e-6
    point = start.copy()
    found, fixed = evaluate(derivative, point)
    above, below = (evaluate(function, start + h * WEIGHTS)[0] for h in (step, -step))
    assert found == pytest.approx((above - below) / (2 * step), rel=1e-5, abs=1e-7)
    np.testing.assert_array_equal(point, start)
    np.testing.assert_array_equal(fixed, evaluate(function, start.copy())[1])
    return derivative


@MODES
@pytest.mark.parametrize("seed", range(50))
def test_first_derivative(mode, seed):
    check_derivative(mode, Generator(seed).main())


@pytest.mark.parametrize("seed", range(60, 100))
def test_second_derivative(seed):
    modes = [directional_derivative, forward_derivative]
    check_derivative(
        modes[seed % 2], check_derivative(modes[seed // 2 % 2], Generator(seed).main())
    )


@pytest.mark.parametrize("seed", range(262, 282))
def test_checkpoints(seed):
    programs = (Generator(seed, checkpoints).main() for checkpoints in (False, True))
    derivative = check_derivative(directional_derivative, *programs)
    if seed in (264, 265, 280):
        check_derivative(forward_derivative if seed % 2 else directional_derivative, derivative)


@MODES
@pytest.mark.parametrize("seed", range(80, 86))
def test_optimised_native_code_agrees(mode, seed):
    plain, optimised = (mode(Generator(seed).main()) for _ in range(2))
    differentiate(plain)
    run_passes(optimised)
    point, fixed = np.array([0.31, 0.77, -0.52]), np.array([0.23, -0.61, 0.87])
    expected, expected_fixed = evaluate(plain, point)
    assert compile_entry(Entry(optimised))(point, fixed)[0] == pytest.approx(expected)
    np.testing.assert_allclose(fixed, expected_fixed)


def test_single_exit_form_doubles_no_code():
    for seed in range(40):
        function = Generator(seed)
        function.main()
        for original in function.functions:
            copy = single_exit(original)
            verify(copy)
            assert not any(node.op is BLOCK for node in copy.walk())
            sizes = [sum(n.op is scalar.TANH for n in graph.walk()) for graph in (copy, original)]
            assert sizes[0] <= sizes[1]
