"""Sorting the tasks into groups at run time, and judging whether running them so is worth it.

Levels run in order. In each, the batches come first, and then the serial tasks in program order.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from letrec.batching.ledger import DEEPEST, KINDS, LAST, QUEUE, SERIAL, Ledger
from letrec.batching.planning import MOST_ELEMENTS
from letrec.batching.rows import add_row, read_row
from letrec.ir.builder import Builder, constant
from letrec.ir.nodes import Node
from letrec.ir.types import INT, Array, List, Tuple
from letrec.primitives import idioms
from letrec.primitives import scalar as op
from letrec.primitives.array import LOAD, STORE, ZEROS
from letrec.primitives.heap import LENGTH, NEW_LIST

MOST_IN_A_BATCH = 256
"""A longer product is no quicker, and its rows fall out of the cache."""

# The cost model, in nanoseconds on a CPU with AVX2.
_SAVED_PER_TASK = 80
_WEIGHTS_PER_NANOSECOND = 16
_COST_OF_A_BATCH = 400
_COST_OF_A_SERIAL_TASK = 15

_INDICES = Array(np.int64, 1)


@dataclass(frozen=True)
class Schedule:
    order: Node
    """The index of each task among those of its segment, in the order of running."""
    groups: Node
    """A list of the stretches of `order` that are of one kind: that kind, the start, the count."""
    pays: Node


def schedule(w: Builder, ledger: Node, types: Ledger) -> Schedule:
    queue, kinds = idioms.get(w, ledger, QUEUE), idioms.get(w, ledger, KINDS)
    count, width = w.emit(LENGTH, queue), w.apply(op.ADD, w.emit(LENGTH, kinds), 1)
    last = w.apply(op.ADD, idioms.get(w, ledger, DEEPEST), 1)

    def bucket(index: Node) -> Node:
        level, kind, _ = read_row(w, queue, index)
        level = w.emit(op.SELECT, w.apply(op.EQUAL, level, LAST), last, level)
        is_serial = w.apply(op.EQUAL, read_row(w, kinds, kind)[2], SERIAL)
        turn = w.emit(op.SELECT, is_serial, w.apply(op.SUBTRACT, width, 1), kind)
        return w.emit(op.ADD, w.emit(op.MULTIPLY, level, width), turn)

    buckets = w.emit(op.MULTIPLY, w.apply(op.ADD, last, 1), width)
    order = _counting_sort(w, count, buckets, bucket)

    groups = w.emit(NEW_LIST, type=List(Tuple([INT] * 3)))
    start, gain = idioms.variable(w, constant(0)), idioms.variable(w, constant(0))
    with idioms.each(w, count) as position:
        level, kind, index = read_row(w, queue, w.emit(LOAD, order, position))
        end = w.apply(op.ADD, position, 1)
        following = w.emit(op.MINIMUM, end, w.apply(op.SUBTRACT, count, 1))
        next_level, next_kind, _ = read_row(w, queue, w.emit(LOAD, order, following))
        w.emit(STORE, order, position, index)
        size = w.emit(op.SUBTRACT, end, idioms.get(w, start))
        changes = w.emit(
            op.OR, w.emit(op.NOT_EQUAL, level, next_level), w.emit(op.NOT_EQUAL, kind, next_kind)
        )
        is_full = w.emit(
            op.OR, w.apply(op.EQUAL, size, MOST_IN_A_BATCH), w.emit(op.EQUAL, end, count)
        )
        with w.when(w.emit(op.OR, changes, is_full)):
            add_row(w, groups, [kind, idioms.advance(w, start, size), size])
            idioms.advance(w, gain, _gain(w, size, read_row(w, kinds, kind)[2]))

    pays = w.apply(op.GREATER, idioms.get(w, gain), 0)
    for name in types.arenas.values():
        pays = w.emit(
            op.AND, pays, w.apply(op.LESS_EQUAL, idioms.get(w, ledger, name), MOST_ELEMENTS)
        )
    return Schedule(order, groups, pays)


def _counting_sort(w: Builder, count: Node, buckets: Node, bucket: Callable[[Node], Node]) -> Node:
    """The numbers below `count` by their buckets, and otherwise in order."""
    starts, order = (w.emit(ZEROS, size, type=_INDICES) for size in (buckets, count))

    def take_turn(index: Node) -> Node:
        chosen = bucket(index)
        turn = w.emit(LOAD, starts, chosen)
        w.emit(STORE, starts, chosen, w.apply(op.ADD, turn, 1))
        return turn

    with idioms.each(w, count) as index:
        take_turn(index)
    total = idioms.variable(w, constant(0))
    with idioms.each(w, buckets) as each:
        w.emit(STORE, starts, each, idioms.advance(w, total, w.emit(LOAD, starts, each)))
    with idioms.each(w, count) as index:
        w.emit(STORE, order, take_turn(index), index)
    return order


def _gain(w: Builder, tasks: Node, weights: Node) -> Node:
    """A batch reads its weights about as often as two lone products do."""
    reading = w.apply(op.FLOOR_DIVIDE, weights, _WEIGHTS_PER_NANOSECOND)
    spared = w.emit(op.MAXIMUM, w.apply(op.SUBTRACT, tasks, 2), constant(0))
    saved = w.emit(
        op.ADD, w.emit(op.MULTIPLY, spared, reading), w.apply(op.MULTIPLY, tasks, _SAVED_PER_TASK)
    )
    return w.emit(
        op.SELECT,
        w.apply(op.EQUAL, weights, SERIAL),
        w.apply(op.MULTIPLY, tasks, -_COST_OF_A_SERIAL_TASK),
        w.apply(op.SUBTRACT, saved, _COST_OF_A_BATCH),
    )
