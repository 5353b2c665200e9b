"""Running the schedule: each batch gathers rows from the arenas, computes, and scatters rows."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from letrec.batching.ledger import KINDS, Ledger, Place, Task, dtype_of
from letrec.batching.rows import broadcast, copy_into, read_row, window
from letrec.batching.segments import Segment
from letrec.batching.stacking import Batch, OneTask
from letrec.ir.builder import Builder, constant
from letrec.ir.nodes import Apply, Node
from letrec.ir.types import Array
from letrec.primitives import idioms
from letrec.primitives.array import (
    EXPAND,
    EXTENT,
    GATHER,
    INDEX,
    LOAD,
    RESHAPE,
    RESTRIDE,
    SCATTER,
    STORE,
    VIEWS,
    ZEROS,
    Rows,
)
from letrec.primitives.heap import LENGTH
from letrec.primitives.scalar import ADD, EQUAL, SUBTRACT
from letrec.vectorize.axis.stacks import rank_of


class Executor:
    def __init__(
        self, w: Builder, types: Ledger, records: list[Node], order: Node, groups: Node
    ) -> None:
        self.w, self.types, self.order, self.groups = w, types, order, groups
        self.ledger, self.operands = records
        self.arenas: dict[np.dtype[Any], Node] = {
            dtype: w.emit(ZEROS, idioms.get(w, self.ledger, name), type=Array(dtype, 1))
            for dtype, name in types.arenas.items()
        }

    def run(self) -> None:
        w, groups = self.w, self.groups
        for name in self.types.uploads.values():
            uploads = idioms.get(w, self.operands, name)
            with idioms.each(w, w.emit(LENGTH, uploads)) as index:
                value, offset = read_row(w, uploads, index)
                shape = idioms.extents(w, value) if rank_of(value) else []
                self._write(Place(offset, shape), value)
        with idioms.each(w, w.emit(LENGTH, groups)) as index:
            kind, start, count = read_row(w, groups, index)
            chosen, variant, _ = read_row(w, idioms.get(w, self.ledger, KINDS), kind)
            for number, segment in enumerate(self.types.segments):
                with w.when(w.apply(EQUAL, chosen, number)):
                    _, *key = read_row(
                        w, idioms.get(w, self.operands, self.types.kinds(segment)), variant
                    )
                    shared = dict(zip(segment.shared, key, strict=False))
                    run = self._batch if segment.is_batched else self._one_by_one
                    run(segment, shared, start, count)

    def _task(self, segment: Segment, start: Node, row: Node | int) -> Task:
        w = self.w
        index = w.emit(LOAD, self.order, w.apply(ADD, start, row))
        return Task.of(
            segment, read_row(w, idioms.get(w, self.ledger, self.types.tasks(segment)), index)
        )

    def _read(self, place: Place, like: Node) -> Node:
        arena = self.arenas[dtype_of(like)]
        if place.shape:
            return window(self.w, arena, place.offset, place.shape)
        return self.w.emit(LOAD, arena, place.offset)

    def _write(self, place: Place, value: Node) -> None:
        if place.shape:
            copy_into(self.w, self._read(place, value), place.shape, value)
        else:
            self.w.emit(STORE, self.arenas[dtype_of(value)], place.offset, value)

    def _one_by_one(
        self, segment: Segment, shared: dict[Node, Node], start: Node, count: Node
    ) -> None:
        with idioms.each(self.w, count) as row:
            task = self._task(segment, start, row)
            values = shared | dict(zip(segment.numbers, task.numbers, strict=True))
            for value, place in zip(segment.inputs, task.inputs, strict=True):
                values[value] = self._read(place, value)
            evaluation = OneTask(self.w, values)
            _evaluate(evaluation, segment)
            for value, place in zip(segment.outputs, task.outputs, strict=True):
                self._write(place, evaluation.value(value))

    def _batch(self, segment: Segment, shared: dict[Node, Node], start: Node, count: Node) -> None:
        w, first = self.w, self._task(segment, start, 0)
        places = Array(np.int64, 2)
        table = w.emit(ZEROS, constant(len(first.inputs + first.outputs)), count, type=places)
        rows: dict[Node, Node] = {
            number: w.emit(ZEROS, count, type=Array(dtype_of(number), 1))
            for number in segment.numbers
        }
        with idioms.each(w, count) as row:
            task = self._task(segment, start, row)
            for index, place in enumerate(task.inputs + task.outputs):
                w.emit(STORE, table, constant(index), row, place.offset)
            for value, number in zip(segment.numbers, task.numbers, strict=True):
                w.emit(STORE, rows[value], row, number)

        offsets = (w.emit(INDEX, table, constant(index), attr=0) for index in itertools.count())
        for value, model in zip(segment.inputs, first.inputs, strict=True):
            # By the name that the segment has for it, an extent is seen to be that of a kernel.
            for name in shared:
                if isinstance(name, Apply) and name.op is EXTENT and name.args[0] is value:
                    model.shape[name.attr] = shared[name]
            windows, width = self._windows(value, model.shape)
            flat = w.emit(GATHER, windows, next(offsets), width, attr=_promise(segment, value))
            rows[value] = _unflattened(w, flat, [count, *model.shape])
        evaluation = Batch(w, shared, rows, count)
        _evaluate(evaluation, segment)
        for value, model in zip(segment.outputs, first.outputs, strict=True):
            result, (windows, width) = evaluation.value(value), self._windows(value, model.shape)
            if len(model.shape) > 1:
                result = w.emit(RESHAPE, broadcast(w, [count, *model.shape], result), count, width)
            elif not model.shape:
                result = w.emit(EXPAND, result, attr=1)
            w.emit(
                SCATTER, windows, next(offsets), result, attr=Rows.FIRST | _promise(segment, value)
            )

    def _windows(self, like: Node, shape: Sequence[Node]) -> tuple[Node, Node]:
        """The matrix whose row at each offset is a value that lies there, and its width."""
        w, arena = self.w, self.arenas[dtype_of(like)]
        width = idioms.product(w, shape)
        count = w.emit(SUBTRACT, w.apply(ADD, w.emit(EXTENT, arena, attr=0), 1), width)
        return w.emit(RESTRIDE, arena, count, width, attr=((0,), (0,))), width


def _promise(segment: Segment, value: Node) -> Rows:
    return Rows.SETTLED if value in segment.settled else Rows(0)


def _unflattened(w: Builder, rows: Node, shape: Sequence[Node]) -> Node:
    if len(shape) == 1:
        return w.emit(INDEX, rows, constant(0), attr=1)
    return rows if len(shape) == 2 else w.emit(RESHAPE, rows, *shape)


def _evaluate(evaluation: OneTask, segment: Segment) -> None:
    for node in segment.members:
        if node.op not in VIEWS:
            evaluation.run(node)
