"""Seeded random IR, with jumps through several levels and aliased memory.

Branches depend on an integer generator alone, so every program is smooth in its input.
"""

import random

import numpy as np

from letrec.ir.builder import Builder, constant
from letrec.ir.control import BLOCK, CALL, EXIT, IF, LOOP, RAISE, REPEAT
from letrec.ir.nodes import Graph
from letrec.ir.types import FLOAT, INT, NONE, Array, List, Record, Tuple, union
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
