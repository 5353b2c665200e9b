"""Running the schedule: each batch gathers rows from the arenas, computes, and scatters rows."""

from typing import Any

import numpy as np

from letrec.batching.ledger import KINDS, Ledger, Place, Task, dtype_of, rank_of
from letrec.batching.scheduling import Schedule
from letrec.batching.segments import Segment
from letrec.batching.vectorising import Batch, OneTask
from letrec.batching.writer import Writer
from letrec.ir.nodes import Node
from letrec.ir.types import Array
from letrec.primitives.array import EXTENT, INDEX, LOAD, STORE, VIEWS, ZEROS
from letrec.primitives.heap import LENGTH
from letrec.primitives.scalar import ADD, EQUAL


class Executor:
    def __init__(self, w: Writer, types: Ledger, records: list[Node], schedule: Schedule) -> None:
        self.w, self.types, self.schedule = w, types, schedule
        self.ledger, self.operands = records
        self.arenas: dict[np.dtype[Any], Node] = {
            dtype: w.emit(ZEROS, w.get(self.ledger, name), type=Array(dtype, 1))
            for dtype, name in types.arenas.items()
        }

    def run(self) -> None:
        w, groups = self.w, self.schedule.groups
        for name in self.types.uploads.values():
            uploads = w.get(self.operands, name)
            with w.each(w.emit(LENGTH, uploads)) as index:
                value, offset = w.row(uploads, index)
                shape = [w.emit(EXTENT, value, attr=axis) for axis in range(rank_of(value))]
                self._write(Place(offset, shape), value)
        with w.each(w.emit(LENGTH, groups)) as index:
            kind, start, count = w.row(groups, index)
            chosen, variant, _ = w.row(w.get(self.ledger, KINDS), kind)
            for number, segment in enumerate(self.types.segments):
                with w.when(w.apply(EQUAL, chosen, number)):
                    _, *key = w.row(w.get(self.operands, self.types.kinds(segment)), variant)
                    shared = dict(zip(segment.shared, key, strict=False))
                    run = self._batch if segment.is_batched else self._one_by_one
                    run(segment, shared, start, count)

    def _task(self, segment: Segment, start: Node, row: Node | int) -> Task:
        w = self.w
        index = w.emit(LOAD, self.schedule.order, w.apply(ADD, start, row))
        return Task.of(segment, w.row(w.get(self.ledger, self.types.tasks(segment)), index))

    def _read(self, place: Place, like: Node) -> Node:
        arena = self.arenas[dtype_of(like)]
        if place.shape:
            return self.w.window(arena, place.offset, place.shape)
        return self.w.emit(LOAD, arena, place.offset)

    def _write(self, place: Place, value: Node) -> None:
        if place.shape:
            self.w.copy_into(self._read(place, value), place.shape, value)
        else:
            self.w.emit(STORE, self.arenas[dtype_of(value)], place.offset, value)

    def _one_by_one(
        self, segment: Segment, shared: dict[Node, Node], start: Node, count: Node
    ) -> None:
        with self.w.each(count) as row:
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
        shapes = {v: place.shape for v, place in zip(segment.inputs, first.inputs, strict=True)}
        shapes |= {number: [] for number in segment.numbers}
        rows = {
            value: w.emit(ZEROS, count, *shape, type=Array(dtype_of(value), 1 + len(shape)))
            for value, shape in shapes.items()
        }
        with w.each(count) as row:
            task = self._task(segment, start, row)
            for value, place in zip(segment.inputs, task.inputs, strict=True):
                found = self._read(Place(place.offset, shapes[value]), value)
                if place.shape:
                    w.copy_into(w.emit(INDEX, rows[value], row, attr=0), shapes[value], found)
                else:
                    w.emit(STORE, rows[value], row, found)
            for value, number in zip(segment.numbers, task.numbers, strict=True):
                w.emit(STORE, rows[value], row, number)

        evaluation = Batch(w, shared, dict[Node, Node](rows), count)
        _evaluate(evaluation, segment)
        results = list(map(evaluation.value, segment.outputs))
        with w.each(count) as row:
            places = self._task(segment, start, row).outputs
            for result, place, model in zip(results, places, first.outputs, strict=True):
                part = (
                    w.emit(INDEX, result, row, attr=0) if model.shape else w.emit(LOAD, result, row)
                )
                self._write(Place(place.offset, model.shape), part)


def _evaluate(evaluation: OneTask, segment: Segment) -> None:
    for node in segment.members:
        if node.op not in VIEWS:
            evaluation.run(node)
