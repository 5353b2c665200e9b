"""The code that appends vertices and edges to the graph of a run."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from letrec.analysis.moves import all_leaves
from letrec.autodiff.flow import callees
from letrec.autodiff.journal import handing_down
from letrec.ir.builder import Builder, constant
from letrec.ir.components import reachable
from letrec.ir.nodes import Graph, Node
from letrec.ir.primitive import Effect, Primitive
from letrec.ir.traversal import definitions
from letrec.ir.types import INT, Array, Record, Scalar, Tuple, Type
from letrec.primitives.aggregate import MAKE_TUPLE
from letrec.primitives.array import EXTENT, SLICE, STORE, UNSET, ZEROS
from letrec.primitives.failure import CHECK, Failure
from letrec.primitives.heap import NEW_RECORD
from letrec.primitives.idioms import advance, assign, extents, get, items, store_array
from letrec.primitives.kernel import Fresh, emit_kernel
from letrec.primitives.scalar import ADD, CAST, GREATER, LESS_EQUAL, MULTIPLY

_NUMBER, _WEIGHT = Scalar(np.int32), Scalar(np.float64)
_COLUMNS = {"ends": Array(np.int32, 1), "tails": Array(np.int32, 1), "weights": Array(float, 1)}
"""Where the edges of each vertex end, and the tail and weight of each edge. All have one length."""
_MOST = 2**31 - 1

_STATE = Primitive("recorder", lambda node: node.type, effect=Effect.READ)
"""Stands for the recorder's state, until `Recorder.call` hands that down as a parameter."""


class Term(NamedTuple):
    """A vertex, and the partial derivative by it. None stands for one."""

    vertex: Node
    weight: Node | None = None

    @property
    def factor(self) -> Node:
        return self.weight or constant(1, self.vertex.type)


def cast(b: Builder, value: Node, type_: Type) -> Node:
    return value if value.type.key == type_.key else b.emit(CAST, value, type=type_)


def _first(b: Builder, vector: Node, count: Node) -> Node:
    return b.emit(SLICE, vector, constant(0), count, constant(1), attr=0)


def _require_at_most(b: Builder, count: Node, limit: int, reason: str = "") -> None:
    message = f"a sparse derivative can follow at most {limit:,} operations{reason}"
    b.emit(CHECK, b.apply(LESS_EQUAL, count, limit), attr=Failure(OverflowError, message))


class Recorder:
    """Writes the code that builds one graph. Its first vertices are the inputs, from 1 on."""

    def __init__(self) -> None:
        self._type = Record("recorder", {**_COLUMNS, "edges": INT, "vertices": INT})
        self._digits = 31
        """The bits that the narrowest tangent has for the number of a vertex."""

    def start(self, b: Builder, inputs: Node) -> Node:
        first = b.apply(ADD, inputs, 1)
        room = b.apply(MULTIPLY, first, 16)
        columns = [b.emit(ZEROS, room, attr=UNSET, type=type_) for type_ in _COLUMNS.values()]
        # The edges start as late as the vertices, so that room for them is room for both.
        b.emit(STORE, columns[0], inputs, cast(b, first, _NUMBER))
        return b.emit(NEW_RECORD, *columns, first, first, type=self._type)

    def call(self, b: Builder, state: Node, dual: Graph, args: Sequence[Node]) -> Node:
        graphs = reachable([dual], callees)
        for type_ in {value.type for graph in graphs for value in definitions(graph)}:
            for leaf in all_leaves(type_).values():
                if isinstance(leaf, Scalar | Array) and leaf.is_float and leaf.dtype != "f2":
                    self._digits = min(self._digits, np.finfo(leaf.dtype).nmant + 1)
        return b.call(handing_down(dual, _STATE, self._type), *args, state)

    def finish(self, b: Builder, state: Node, outputs: Node, like: Node) -> Node:
        """Gives the `GRAPH`."""
        count = get(b, state, "vertices")
        if self._digits < 31:
            _require_at_most(b, count, 2**self._digits, " of a function that uses float32")
        shape = extents(b, like)
        (numbers,) = emit_kernel(b, shape, [outputs], [Fresh()], lambda x: [cast(b, x, _NUMBER)])
        ends, *edges = (get(b, state, name) for name in _COLUMNS)
        return b.emit(MAKE_TUPLE, numbers, _first(b, ends, count), *edges)

    @cached_property
    def _grow(self) -> Graph:
        """`(*columns, used, needed)`. It takes no state, so that can stay in registers."""
        b = Builder(Graph("more_edges"))
        b.graph.result_type = Tuple(_COLUMNS.values())
        *columns, used, needed = map(b.graph.add_parameter, [*_COLUMNS.values(), INT, INT])
        _require_at_most(b, needed, _MOST // 2)
        room = b.emit(ADD, needed, needed)
        larger = [b.emit(ZEROS, room, attr=UNSET, type=column.type) for column in columns]
        for new, old in zip(larger, columns, strict=True):
            store_array(b, _first(b, new, used), _first(b, old, used))
        b.ret(b.emit(MAKE_TUPLE, *larger))
        return b.graph

    def vertex(self, b: Builder, type_: Type, terms: Sequence[Term]) -> Node:
        """The tangent of a sum of terms."""
        if not terms:
            return constant(0, type_)
        if len(terms) == 1 and not terms[0].weight:
            return cast(b, terms[0].vertex, type_)
        state = b.emit(_STATE, type=self._type)
        start = advance(b, state, len(terms), "edges")
        end = b.apply(ADD, start, len(terms))
        with b.when(b.emit(GREATER, end, b.emit(EXTENT, get(b, state, "tails"), attr=0))):
            larger = b.call(self._grow, *(get(b, state, name) for name in _COLUMNS), start, end)
            for name, column in zip(_COLUMNS, items(b, larger), strict=True):
                assign(b, state, column, name)
        ends, tails, weights = (get(b, state, name) for name in _COLUMNS)
        for offset, term in enumerate(terms):
            place = b.apply(ADD, start, offset)
            b.emit(STORE, tails, place, cast(b, term.vertex, _NUMBER))
            b.emit(STORE, weights, place, cast(b, term.factor, _WEIGHT))
        number = advance(b, state, 1, "vertices")
        b.emit(STORE, ends, number, cast(b, end, _NUMBER))
        return b.emit(CAST, number, type=type_)
