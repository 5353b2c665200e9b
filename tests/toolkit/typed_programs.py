"""Random typed programs that finish, with control flow, calls, mutation, unions and kernels."""

import random

import numpy as np

from letrec.interpreter.machine import run
from letrec.ir import BOOL, FLOAT, INT, NONE, Array, Builder, Graph, List, Record, Scalar, Tuple
from letrec.ir.builder import constant
from letrec.ir.control import BLOCK, IF, RAISE, UNREACHABLE
from letrec.ir.types import union
from letrec.primitives import aggregate, array, heap, scalar
from letrec.primitives.failure import CHECK, NEW_EXCEPTION, Failure
from letrec.primitives.kernel import Fresh, Into, Reduce, emit_kernel
from letrec.primitives.values import HeapValue, Tagged

NP_INT = Scalar(np.int64)
VECTOR = Array(np.float64, 1)
PAIR = Tuple([INT, FLOAT])
CHOICE = union([INT, NP_INT, NONE])
CELL = Record("cell", {"fixed": INT, "count": INT})
INTS = List(INT)
TYPES = [INT, INT, BOOL, FLOAT, NP_INT, VECTOR, VECTOR, PAIR, CHOICE, CELL, INTS, NONE]
LENGTH = 3
FLOATS = [0.0, -0.0, 1.0, 2.5, -1.5, float("nan"), float("inf")]
COMPARISONS = [scalar.EQUAL, scalar.NOT_EQUAL, scalar.LESS, scalar.GREATER_EQUAL, scalar.GREATER]


class Writer:
    """Writes one function. Its first parameter is fuel, which bounds recursion."""

    def __init__(self, rng, graph, callees):
        self.rng, self.graph, self.callees = rng, graph, callees
        self.builder = Builder(graph)
        self.emit = self.builder.emit
        self.scope = list(graph.parameters)
        self.labels = []

    def pick(self, type_, depth=2):
        known = [value for value in self.scope if value.type is type_]
        if known and (depth <= 0 or self.rng.random() < 0.6):
            return self.rng.choice(known[-4:] if self.rng.random() < 0.7 else known)
        value = self.literal(type_) if depth <= 0 else self.compute(type_, depth - 1)
        self.scope.append(value)
        return value

    def literal(self, type_):
        rng = self.rng
        if type_ in (INT, NP_INT):
            return constant(rng.choice([0, 0, 1, 1, 2, -1]), type_)
        if type_ in (BOOL, FLOAT, NONE):
            return constant(rng.choice({BOOL: [True, False], FLOAT: FLOATS, NONE: [None]}[type_]))
        if type_ is VECTOR:
            return self.emit(array.ZEROS, constant(LENGTH), type=VECTOR)
        if isinstance(type_, Tuple):
            return self.emit(aggregate.MAKE_TUPLE, *(self.pick(item, 1) for item in type_.items))
        if type_ is CHOICE:
            return self.emit(aggregate.RETAG, self.pick(rng.choice(CHOICE.members), 1), type=CHOICE)
        op = heap.NEW_RECORD if type_ is CELL else heap.NEW_LIST
        return self.emit(op, self.pick(INT, 0), self.pick(INT, 0), type=type_)

    def compute(self, type_, depth):
        choice, emit = self.rng.choice, self.emit

        def pick(wanted):
            return self.pick(wanted, depth)

        def binary(ops, operand=type_):
            return lambda: emit(choice(ops), pick(operand), pick(operand))

        def index():
            return constant(choice([0, 1]))

        ways = [lambda: self.literal(type_)]
        if isinstance(type_, Scalar):
            ways.append(lambda: emit(scalar.SELECT, pick(BOOL), pick(type_), pick(type_)))
        if type_ in (INT, NP_INT):
            ops = [scalar.ADD, scalar.SUBTRACT, scalar.MULTIPLY, scalar.AND, scalar.OR, scalar.XOR]
            ways.append(binary([*ops, scalar.MAXIMUM, scalar.MINIMUM, scalar.FLOOR_DIVIDE]))
            ways.append(lambda: emit(scalar.CAST, pick(choice([INT, NP_INT, BOOL])), type=type_))
        if type_ is INT:
            ways += [
                lambda: emit(heap.GET_FIELD, pick(CELL), attr=choice(["fixed", "count", "count"])),
                lambda: emit(heap.GET_ITEM, pick(INTS), index()),
                lambda: emit(heap.LENGTH, pick(INTS)),
                lambda: emit(array.EXTENT, pick(VECTOR), attr=0),
                lambda: emit(aggregate.TUPLE_GET, pick(PAIR), attr=0),
            ]
        elif type_ is BOOL:
            ways += [
                binary(COMPARISONS, INT),
                binary([*COMPARISONS, scalar.SUBTRACT_OVERFLOWS, scalar.ADD_OVERFLOWS], INT),
                binary(COMPARISONS, FLOAT),
                binary([scalar.AND, scalar.OR, scalar.XOR, scalar.EQUAL]),
                lambda: emit(scalar.INVERT, pick(BOOL)),
                lambda: emit(array.OVERLAPS, pick(VECTOR), pick(VECTOR)),
                lambda: emit(array.CONTIGUOUS, pick(VECTOR)),
                lambda: emit(aggregate.HAS_TAG, pick(CHOICE), attr=(choice(CHOICE.members).key,)),
            ]
        elif type_ is FLOAT:
            ops = [scalar.ADD, scalar.SUBTRACT, scalar.MULTIPLY, scalar.DIVIDE]
            ways += [
                binary([*ops, scalar.GUARDED_MULTIPLY]),
                lambda: emit(scalar.NEGATIVE, pick(FLOAT)),
                lambda: emit(aggregate.TUPLE_GET, pick(PAIR), attr=1),
                lambda: emit(scalar.CAST, emit(array.LOAD, pick(VECTOR), index()), type=FLOAT),
                lambda: emit(scalar.CAST, self.kernel(Reduce(scalar.ADD), depth), type=FLOAT),
            ]
        elif type_ is VECTOR:
            backwards = map(constant, (LENGTH - 1, LENGTH, -1))
            ways += [lambda: self.kernel(Fresh(), depth + self.rng.randrange(2))] * 4
            ways.append(lambda: emit(array.SLICE, pick(VECTOR), *backwards, attr=0))
        return choice(ways)()

    def kernel(self, sink, depth):
        inputs = [self.pick(VECTOR, depth), self.pick(self.rng.choice([VECTOR, FLOAT]), depth)]
        op = self.rng.choice([scalar.ADD, scalar.SUBTRACT, scalar.MULTIPLY])
        extent = self.emit(array.EXTENT, inputs[0], attr=0)
        return emit_kernel(self.builder, [extent], inputs, [sink], lambda *x: [self.emit(op, *x)])[
            0
        ]

    def effect(self):
        pick, emit, index = self.pick, self.emit, constant(self.rng.choice([0, 1]))
        match self.rng.randrange(7):
            case 0 | 1:
                emit(heap.SET_FIELD, pick(CELL), pick(INT), attr="count")
            case 2:
                emit(heap.SET_ITEM, pick(INTS), index, pick(INT))
            case 3:
                emit(heap.APPEND, pick(INTS), pick(INT))
            case 4:
                emit(array.STORE, pick(VECTOR), index, pick(FLOAT))
            case 5:
                extents, inputs, targets = [constant(LENGTH)], [pick(FLOAT)], [pick(VECTOR)]
                emit_kernel(self.builder, extents, inputs, [Into(True)], lambda x: [x], targets)
            case 6:
                holds = emit(scalar.OR, pick(BOOL), emit(scalar.OR, pick(BOOL), pick(BOOL)))
                emit(CHECK, holds, pick(self.rng.choice([INT, NP_INT])), attr=self.failure())

    def failure(self):
        return Failure(ValueError, f"{self.rng.randrange(1000)}: {{!r}}")

    def call(self):
        function = self.rng.choice(self.callees)
        fuel = self.emit(scalar.SUBTRACT, self.graph.parameters[0], constant(1))
        args = [self.pick(parameter.type, 1) for parameter in function.parameters[1:]]
        return self.builder.call(function, fuel, *args)

    def statements(self, depth):
        for _ in range(self.rng.choice([0, 1, 2, 4])):
            roll = self.rng.random()
            if roll < 0.3:
                self.effect()
            elif roll < 0.45 and self.callees:
                self.scope.append(self.call())
            elif roll < 0.75 and depth:
                self.scope += self.structured(depth - 1)
            else:
                self.scope.append(self.compute(self.rng.choice(TYPES), 1))

    def region(self, label, depth, finish=None):
        """A region, which leaves by its own label or an outer one, returns or raises."""
        mark = len(self.scope)
        self.labels.append(label)
        self.statements(depth)
        roll = self.rng.random()
        if finish:
            finish()
        elif roll < 0.1:
            self.builder.ret(self.pick(self.graph.result_type, 1))
        elif roll < 0.12:
            self.emit(RAISE, self.emit(NEW_EXCEPTION, self.pick(INT, 0), attr=self.failure()))
        else:
            target = self.rng.choice(self.labels) if roll < 0.35 else label
            self.builder.exit(target, [self.pick(result.type, 1) for result in target.results])
        self.labels.pop()
        del self.scope[mark:]

    def structured(self, depth):
        builder, roll = self.builder, self.rng.random()
        types = self.rng.sample(TYPES, self.rng.randrange(3))
        if roll < 0.2:
            with builder.loop([constant(0), *(self.pick(t, 1) for t in types)]) as node:
                self.loop_body(node, types, depth)
            return node.results
        if roll < 0.4:
            node, arms = self.emit(BLOCK, type=NONE), 1
        else:
            node, arms = self.emit(IF, self.pick(BOOL), type=NONE), 2
        for type_ in types:
            node.add_result(type_)
        for _ in range(arms):
            with builder.inside(node.add_region()):
                self.region(node, depth)
        return node.results

    def loop_body(self, loop, types, depth):
        builder, mark = self.builder, len(self.scope)
        counter, *variables = builder.graph.parameters
        self.scope += [counter, *variables]
        for type_ in types:
            loop.add_result(type_)

        def again():
            values = [v if self.rng.random() < 0.3 else self.pick(v.type, 1) for v in variables]
            builder.repeat(loop, [self.emit(scalar.ADD, counter, constant(1)), *values])

        # A bound that the simplifier cannot see keeps the loop from being unrolled.
        bound = self.rng.choice([constant(2), self.graph.parameters[0]])
        builder.branch(
            self.emit(scalar.LESS, counter, bound),
            lambda: self.region(loop, depth, again if self.rng.random() < 0.9 else None),
            lambda: builder.exit(loop, variables),
        )
        self.emit(UNREACHABLE)
        del self.scope[mark:]

    def write(self, recursive):
        builder, result_type = self.builder, self.graph.result_type
        if recursive:
            mark = len(self.scope)
            spent = self.emit(scalar.LESS_EQUAL, self.graph.parameters[0], constant(0))
            builder.branch(spent, lambda: builder.ret(self.pick(result_type, 1)))
            del self.scope[mark:]
        self.statements(3)
        self.statements(2)
        builder.ret(self.pick(result_type))


def program(seed):
    """The same program for the same seed."""
    rng = random.Random(seed)
    functions = []
    for number in range(rng.randrange(4)):
        function = Graph(f"f{number}")
        function.result_type = rng.choice(TYPES)
        for type_ in [INT, *rng.sample(TYPES, rng.randrange(4))]:
            function.add_parameter(type_)
        functions.append(function)
    for number, function in enumerate(functions):
        recursive = rng.random() < 0.3
        Writer(rng, function, functions if recursive else functions[:number]).write(recursive)
    main = Graph("main")
    main.result_type = Tuple(TYPES)
    for type_ in (INT, INT, BOOL, FLOAT, VECTOR, VECTOR, CELL, CELL, INTS, CHOICE):
        main.add_parameter(type_)
    Writer(rng, main, functions).write(False)
    return main


def outcome(function, seed):
    """The result or error of a call, and the arguments afterwards, in a form to compare exactly."""
    rng = random.Random(seed)
    vector = np.array([rng.choice(FLOATS[:5]) for _ in range(LENGTH)])
    cell = HeapValue(CELL, {"fixed": np.int64(5), "count": np.int64(0)})
    args = [
        np.int64(2),
        np.int64(rng.randrange(-1, 3)),
        np.bool_(rng.random() < 0.5),
        np.float64(rng.choice(FLOATS)),
        vector,
        rng.choice([vector[::-1], np.arange(float(LENGTH))]),
        cell,
        rng.choice([cell, HeapValue(CELL, dict(cell.contents))]),
        HeapValue(INTS, [np.int64(1), np.int64(2)]),
        rng.choice([Tagged(INT.key, np.int64(1)), Tagged(NONE.key, None)]),
    ]
    try:
        result = run(function, args)
    except ValueError as error:
        result = error
    return repr((result, args))
