"""Seeded random programs that pass counted objects around in every way."""

import random
from functools import partial

import numpy as np
from native.support import declare

from letrec.ir.builder import constant
from letrec.ir.control import BLOCK
from letrec.ir.types import INT, NONE, Array, List, Record, Scalar, Tuple, union
from letrec.primitives import array, heap
from letrec.primitives.aggregate import HAS_TAG, MAKE_TUPLE, RETAG, TUPLE_GET
from letrec.primitives.scalar import ADD, AND, EQUAL, LESS, MULTIPLY, RIGHT_SHIFT, SUBTRACT

VECTOR = Array(np.int64, 1)
CELL = Record("cell", {"array": VECTOR})
BOX = Record("box", {"cell": CELL, "array": VECTOR})
CELLS = List(CELL)
PAIR = Tuple([BOX, VECTOR])
EITHER = union([CELL, VECTOR, INT])
TYPES = [INT, VECTOR, CELL, BOX, CELLS, PAIR, EITHER]
ZERO, ONE = constant(0), constant(1)


class RandomFunction:
    """Random control flow over aliased objects. Any array freed too early changes the checksum."""

    def __init__(self, rng, callees):
        self.rng, self.callees = rng, callees
        types = [INT, VECTOR, *rng.choices(TYPES, k=2)]
        self.graph, self.b, self.parameters = declare("random", types, rng.choice(TYPES))
        self.budget, self.state = self.parameters[:2]

    def write(self, peers):
        """`peers` may be called in tail position, with less of the budget."""
        self.peers = peers
        self.body(list(self.parameters), [], 0)

    def mix(self, number):
        b = self.b
        old = b.emit(MULTIPLY, b.emit(array.LOAD, self.state, ZERO), constant(6364136223846793005))
        new = b.emit(ADD, old, number)
        b.emit(array.STORE, self.state, ZERO, new)
        return new

    def coin(self):
        bit = self.b.emit(AND, self.b.emit(RIGHT_SHIFT, self.mix(ONE), constant(40)), ONE)
        return self.b.emit(EQUAL, bit, ZERO)

    def get(self, scope, type_):
        b, known = self.b, [x for x in scope if x.type is type_ and x is not self.state]
        if known and self.rng.random() < 0.8:
            return self.rng.choice(known)
        if isinstance(type_, Scalar):
            return self.mix(ONE)
        if type_ is VECTOR:
            made = b.emit(array.ZEROS, ONE, type=VECTOR)
            b.emit(array.STORE, made, ZERO, self.mix(ONE))
        elif type_ is EITHER:
            made = b.emit(RETAG, self.get(scope, self.rng.choice(EITHER.members)), type=EITHER)
        elif type_ is PAIR:
            made = b.emit(MAKE_TUPLE, *self.all(scope, PAIR.items))
        else:
            op = heap.NEW_LIST if type_ is CELLS else heap.NEW_RECORD
            made = b.emit(op, *self.all(scope, type_.fields.values()), type=type_)
        scope.append(made)
        return made

    def all(self, scope, types):
        return [self.get(scope, type_) for type_ in types]

    def take_apart(self, scope):
        b, x = self.b, self.get(scope, self.rng.choice(TYPES[1:]))
        if x.type is VECTOR:
            self.mix(b.emit(array.LOAD, x, ZERO))
            return [b.emit(array.SLICE, x, ZERO, ONE, ONE, attr=0)]
        if x.type is PAIR:
            return [b.emit(TUPLE_GET, x, attr=self.rng.randrange(2))]
        if x.type is CELLS:
            return [b.emit(heap.GET_ITEM, x, ZERO)]
        if x.type is EITHER:
            test = b.emit(HAS_TAG, x, attr=frozenset([CELL.key]))
            return b.branch(
                test, lambda: [b.emit(RETAG, x, type=CELL)], lambda: [self.get(scope[:], CELL)]
            )
        return [b.emit(heap.GET_FIELD, x, attr=self.rng.choice(list(x.type.fields)))]

    def mutate(self, scope):
        b, (cells, cell, vector) = self.b, self.all(scope, [CELLS, CELL, VECTOR])
        match self.rng.randrange(3):
            case 0:
                b.emit(heap.SET_FIELD, cell, vector, attr="array")
            case 1:
                b.emit(heap.SET_ITEM, cells, ZERO, cell)
            case 2:
                b.emit(heap.APPEND, cells, cell)
                return [b.emit(heap.POP, cells)]
        return []

    def call(self, scope, callee, budget):
        others = self.all(scope, [parameter.type for parameter in callee.parameters[2:]])
        return self.b.call(callee, budget, self.state, *others)

    def nest(self, scope, labels, depth):
        b, types = self.b, self.rng.choices(TYPES, k=2)
        if self.rng.random() < 0.5:
            with b.loop([ZERO, *self.all(scope, types)]) as node:
                index, *carried = b.graph.parameters
                b.branch(b.emit(LESS, index, constant(3)), tuple, lambda: b.exit(node, carried))
                self.body(scope + carried, [*labels, (node, index)], depth + 1)
        else:
            node = b.emit(BLOCK, type=NONE)
            with b.inside(node.add_region()):
                b.branch(self.coin(), lambda: b.exit(node, self.all(scope[:], types)))
                self.body(scope[:], [*labels, (node, None)], depth + 1)
        return list(node.results)

    def body(self, scope, labels, depth):
        b, rng = self.b, self.rng
        for _ in range(rng.randrange(2, 9 - depth)):
            choice = rng.random()
            if choice < 0.55:
                scope += self.take_apart(scope)
            elif choice < 0.7:
                scope += self.mutate(scope)
            elif choice < 0.77 and self.callees:
                scope.append(self.call(scope, rng.choice(self.callees), ONE))
            elif choice < 0.92 and depth < 2:
                scope += self.nest(scope, labels, depth)
            elif depth < 3:
                b.branch(self.coin(), partial(self.body, scope[:], labels, 3))
        self.leave(scope, labels)

    def leave(self, scope, labels):
        b, rng = self.b, self.rng
        if labels and rng.random() < 0.9:
            node, index = labels[-1] if rng.random() < 0.6 else rng.choice(labels)
            values = self.all(scope, [result.type for result in node.results])
            if index and rng.random() < 0.8:
                b.repeat(node, [b.emit(ADD, index, ONE), *values])
            else:
                b.exit(node, values)
            return
        less, peer = b.emit(SUBTRACT, self.budget, ONE), rng.choice(self.peers)
        b.branch(b.emit(LESS, ZERO, self.budget), lambda: b.ret(self.call(scope[:], peer, less)))
        b.ret(self.get(scope, self.graph.result_type))


def random_program(seed):
    rng, graphs = random.Random(seed), []
    for _ in range(2):
        group = [RandomFunction(rng, graphs[:]) for _ in range(2)]
        group[1].graph.result_type = group[0].graph.result_type
        for member in group:
            member.write([other.graph for other in group])
            graphs.append(member.graph)
    main = RandomFunction(rng, [])
    del main.graph.parameters[2:]
    main.graph.result_type = INT
    for graph in graphs:
        main.call([], graph, main.budget)
    main.b.ret(main.mix(ONE))
    return main.graph
