"""The code that appends to the trace of a run. `library/sparse/graphs.py` gives its format."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from letrec.autodiff.journal import handing_down
from letrec.autodiff.sparse.terms import Contribution, cast
from letrec.host.callouts import Host
from letrec.ir.builder import Builder, constant
from letrec.ir.nodes import Constant, Graph, Node
from letrec.ir.primitive import Effect, Primitive
from letrec.ir.types import INT, Array, Record, Scalar, Tuple, Type
from letrec.primitives.aggregate import MAKE_TUPLE
from letrec.primitives.array import EXTENT, RESHAPE, SLICE, STORE, STRIDE, UNSET, ZEROS
from letrec.primitives.cells import CELL, NEW_CELLS
from letrec.primitives.failure import CHECK, Failure
from letrec.primitives.heap import NEW_RECORD
from letrec.primitives.host import CALL_HOST
from letrec.primitives.idioms import (
    advance,
    assign,
    copy_array,
    extents,
    get,
    items,
    product,
    store_array,
)
from letrec.primitives.kernel import Fresh, emit_kernel
from letrec.primitives.scalar import (
    ADD,
    AND,
    CAST,
    GREATER,
    LESS_EQUAL,
    MAXIMUM,
    MULTIPLY,
    OR,
    RIGHT_SHIFT,
    SELECT,
)

WORD, WEIGHT = Scalar(np.int32), Scalar(np.float64)
_STREAMS = {"trace": Array(np.int32, 1), "weights": Array(np.float64, 1)}
_USED = "words", "slots"
"""How much of each stream is filled."""
_FLAGS = Array(bool, 1)
_HEADER, _FEW = 4, 32
_MOST = 2**31 - 1

_STATE = Primitive("recorder", lambda node: node.type, effect=Effect.READ)
"""Stands for the recorder's state, until `Recorder.call` hands that down as a parameter."""

ZERO, ONE = constant(0), constant(1)


class Strand(NamedTuple):
    """A term at every point of a kernel. Its `cells` are an array of them, or one number."""

    cells: Node
    coefficient: float = 1.0
    """Zero if it has weights instead, which start at `slot` and are `step` apart."""
    slot: Node = ZERO
    step: Node = ZERO
    mask: Node = ZERO
    """Where the trace says at which points the term is present, unless it always is."""


def coefficient(weight: Node | None) -> float:
    """The value of a weight that need not be recorded, and else zero."""
    if isinstance(weight, Constant) and np.isfinite(weight.value):
        return float(weight.value)
    return float(weight is None)


def part(b: Builder, vector: Node, start: Node, count: Node) -> Node:
    return b.emit(SLICE, vector, start, count, ONE, attr=0)


def _require_at_most(b: Builder, count: Node, limit: int, reason: str = "") -> None:
    message = f"a sparse derivative can follow at most {limit:,} numbers{reason}"
    b.emit(CHECK, b.apply(LESS_EQUAL, count, limit), attr=Failure(OverflowError, message))


def require_exact(b: Builder, cell: Node) -> None:
    _require_at_most(b, cell, 2**24, " of a function that has float32 scalars or arguments")


def _put(b: Builder, stream: Node, start: Node, values: Sequence[Node]) -> None:
    assert isinstance(stream.type, Array)
    for offset, value in enumerate(values):
        b.emit(STORE, stream, b.apply(ADD, start, offset), cast(b, value, stream.type.element))


def _view(b: Builder, cells: Node, rank: int) -> list[Node]:
    """The first of some cells, and their stride on each axis of a kernel."""
    if not isinstance(cells.type, Array):
        return [cells, *[ZERO] * rank]
    own, shift = cells.type.rank, cells.type.dtype.itemsize.bit_length() - 1
    strides = [b.apply(RIGHT_SHIFT, b.emit(STRIDE, cells, attr=i), shift) for i in range(own)]
    return [b.emit(CELL, cells, *[ZERO] * own), *[ZERO] * (rank - own), *strides]


class Recorder:
    """Writes the code that makes one trace. Its first cells are the inputs, from 1 on."""

    def __init__(self, asks: Host) -> None:
        counts = dict.fromkeys((*_USED, "cells"), INT)
        self._type = Record("recorder", {**_STREAMS, "forms": _STREAMS["weights"], **counts})
        self._asks = asks
        self._forms: list[float] = [0.0]
        self._places: dict[tuple[float, ...], int] = {}
        self._has_narrow_numbers = False

    def call(
        self, b: Builder, run: Graph, args: Sequence[Node], inputs: Node, *room: Node
    ) -> list[Node]:
        """The result of a function that records, and its `RECORDING`."""
        sizes = zip(room, _STREAMS.values(), strict=True)
        streams = [b.emit(ZEROS, b.apply(ADD, n, _HEADER), attr=UNSET, type=t) for n, t in sizes]
        forms = b.emit(ZEROS, constant(len(self._forms)), attr=UNSET, type=streams[1].type)
        _put(b, forms, ZERO, list(map(constant, self._forms)))
        _put(b, streams[0], ZERO, [ONE, inputs])
        _put(b, streams[1], ZERO, [ONE])
        counts = constant(_HEADER), ONE, b.apply(ADD, inputs, 1)
        state = b.emit(NEW_RECORD, *streams, forms, *counts, type=self._type)
        result, outputs = items(b, b.call(handing_down(run, _STATE, self._type), *args, state))
        if self._has_narrow_numbers:
            require_exact(b, get(b, state, "cells"))
        return [result, b.emit(MAKE_TUPLE, *self._recording(b, state, outputs))]

    def _recording(self, b: Builder, state: Node, outputs: Node) -> list[Node]:
        """That of the run so far, whose outputs are its last cells."""
        cells = get(b, state, "cells")
        _require_at_most(b, cells, _MOST)
        trace, weights = (
            part(b, get(b, state, name), ZERO, get(b, state, used))
            for name, used in zip(_STREAMS, _USED, strict=True)
        )
        _put(b, trace, constant(2), [cells, outputs])
        return [trace, get(b, state, "forms"), weights]

    def varying(self, b: Builder, cells: Node, shape: Sequence[Node]) -> Node:
        """For each of an array of cells, false if it surely depends on no input.

        Finding that out takes as long as all the run so far, so it is only done for a large one.
        """
        state, size = b.emit(_STATE, type=self._type), product(b, shape)
        type_ = Array(bool, len(shape))

        def ask() -> list[Node]:
            self.assign_each(b, shape, self.new_array(b, cells.type, shape), [Strand(cells)])
            trace, forms, _ = self._recording(b, state, size)
            # Python may keep what it is given, and the trace has yet to be written.
            found = b.emit(CALL_HOST, copy_array(b, trace), forms, attr=self._asks, type=_FLAGS)
            return [b.emit(RESHAPE, found, *shape)]

        def assume() -> list[Node]:
            return emit_kernel(b, shape, [], [Fresh()], lambda: [constant(True, type_.element)])

        is_large = b.emit(GREATER, b.emit(MULTIPLY, size, size), get(b, state, "cells"))
        return b.branch(b.emit(AND, is_large, b.apply(GREATER, size, _FEW)), ask, assume)[0]

    @cached_property
    def _grow(self) -> Graph:
        """`(*streams, *used, *needed)`. It takes no state, so that can stay in registers."""
        b = Builder(Graph("longer_trace"))
        b.graph.result_type = Tuple(_STREAMS.values())
        given = list(map(b.graph.add_parameter, [*_STREAMS.values(), *[INT] * 4]))

        def grown(old: Node, used: Node, needed: Node) -> Node:
            def longer() -> list[Node]:
                _require_at_most(b, needed, _MOST // 2)
                room = b.emit(MAXIMUM, needed, b.apply(MULTIPLY, used, 2))
                new = b.emit(ZEROS, b.apply(ADD, room, 1024), attr=UNSET, type=old.type)
                store_array(b, part(b, new, ZERO, used), part(b, old, ZERO, used))
                return [new]

            is_short = b.emit(GREATER, needed, b.emit(EXTENT, old, attr=0))
            return b.branch(is_short, longer, lambda: [old])[0]

        b.ret(b.emit(MAKE_TUPLE, grown(*given[::2]), grown(*given[1::2])))
        return b.graph

    def _reserve(self, b: Builder, *counts: Node) -> list[Node]:
        """Makes room for some words and weights. Gives the two streams, and where it starts."""
        state = b.emit(_STATE, type=self._type)
        starts = [advance(b, state, *pair) for pair in zip(counts, _USED, strict=True)]
        ends = [b.emit(ADD, *pair) for pair in zip(starts, counts, strict=True)]
        streams = [get(b, state, name) for name in _STREAMS]
        tests = [
            b.emit(GREATER, end, b.emit(EXTENT, stream, attr=0))
            for end, stream, count in zip(ends, streams, counts, strict=True)
            if count is not ZERO
        ]
        with b.when(b.emit(OR, *tests) if len(tests) > 1 else tests[0]):
            longer = items(b, b.call(self._grow, *streams, *starts, *ends))
            for name, stream in zip(_STREAMS, longer, strict=True):
                assign(b, state, stream, name)
        return [*(get(b, state, name) for name in _STREAMS), *starts]

    def _append(self, b: Builder, words: Sequence[Node], weights: Sequence[Node] = ()) -> None:
        slots = constant(len(weights)) if weights else ZERO
        trace, stream, word, slot = self._reserve(b, constant(len(words)), slots)
        _put(b, trace, word, words)
        _put(b, stream, slot, weights)

    def _form(self, coefficients: Sequence[float]) -> Node:
        if (key := tuple(coefficients)) not in self._places:
            self._places[key] = len(self._forms)
            self._forms += [float(len(key)), *key]
        return constant(self._places[key])

    def new(self, b: Builder, count: Node = ONE) -> Node:
        """The first of so many new cells, which stand for zero until they are assigned."""
        return advance(b, b.emit(_STATE, type=self._type), count, "cells")

    def new_array(self, b: Builder, type_: Type, shape: Sequence[Node]) -> Node:
        assert isinstance(type_, Array)
        first = self.new(b, product(b, [*shape, constant(1 + type_.is_complex)]))
        return b.emit(NEW_CELLS, first, *shape, type=type_)

    def like(self, b: Builder, array: Node) -> Node:
        return self.new_array(b, array.type, extents(b, array))

    def as_tangent(self, b: Builder, cell: Node, type_: Type) -> Node:
        """The number of a cell, as a float that can go wherever its value does."""
        assert isinstance(type_, Scalar)
        self._has_narrow_numbers |= type_.dtype != np.float64
        return b.emit(CAST, cell, type=type_)

    def assign(self, b: Builder, cell: Node, terms: Sequence[Contribution]) -> None:
        """Makes a cell the sum of some terms."""
        cells = [b.emit(SELECT, t.present, t.cell, ZERO) if t.present else t.cell for t in terms]
        known = [coefficient(term.weight) for term in terms]
        weights = [t.weight for t, each in zip(terms, known, strict=True) if t.weight and not each]
        self._append(b, [self._form(known), cell, *cells], weights)

    def add_to(self, b: Builder, total: Node, cell: Node, weight: Node) -> None:
        self.assign(b, total, [Contribution(total), Contribution(cell, weight)])

    def assign_each(
        self, b: Builder, shape: Sequence[Node], cells: Node, strands: Sequence[Strand]
    ) -> None:
        """The same at every point, in C order."""
        _require_at_most(b, product(b, shape), _MOST)
        rank = len(shape)
        words = [constant(-rank), self._form([each.coefficient for each in strands]), *shape]
        words += _view(b, cells, rank)
        for each in strands:
            words += [*_view(b, each.cells, rank), each.slot, each.step, each.mask]
        self._append(b, words)

    def set_aside(self, b: Builder, words: Node, slots: Node) -> list[Node]:
        """Room for the masks and weights of a kernel: the two streams, and where it starts."""
        trace, weights, word, slot = self._reserve(b, b.apply(ADD, words, 3), slots)
        _put(b, trace, word, [ZERO, words, slots])
        return [trace, weights, b.apply(ADD, word, 3), slot]
