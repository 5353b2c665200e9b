"""Keeping the order of tasks on an array that tasks write, such as a sum or a table of states.

A read waits for earlier writes, and a write for earlier reads too. A table is followed row by row,
so nodes of a graph that keep their states in one array are still independent.
"""

import numpy as np

from letrec.dataclass import dataclass
from letrec.ir.builder import Builder, constant
from letrec.ir.nodes import Node
from letrec.ir.types import Array
from letrec.primitives import idioms
from letrec.primitives.array import LOAD, STORE, ZEROS
from letrec.primitives.scalar import ADD, MAXIMUM

_WRITTEN, _TOUCHED = 0, 1


@dataclass(frozen=True)
class Levels:
    """For each of `count` rows from `first`, the levels of the last write and the last access."""

    table: Node
    first: Node
    count: Node

    @classmethod
    def new(cls, w: Builder, rows: Node) -> "Levels":
        return cls(w.emit(ZEROS, rows, constant(2), type=Array(np.int64, 2)), constant(0), rows)

    def row(self, index: Node) -> "Levels":
        return Levels(self.table, index, constant(1))

    def awaited(self, w: Builder, writes: bool) -> Node:
        """The level that a task must not come before."""
        latest = idioms.variable(w, constant(0))
        with idioms.each(w, self.count) as row:
            place = (
                self.table,
                w.emit(ADD, self.first, row),
                constant(_TOUCHED if writes else _WRITTEN),
            )
            idioms.assign(w, latest, w.emit(MAXIMUM, idioms.get(w, latest), w.emit(LOAD, *place)))
        return idioms.get(w, latest)

    def note(self, w: Builder, level: Node, writes: bool) -> None:
        with idioms.each(w, self.count) as row:
            for column in (_WRITTEN, _TOUCHED) if writes else (_TOUCHED,):
                place = self.table, w.emit(ADD, self.first, row), constant(column)
                w.emit(STORE, *place, w.emit(MAXIMUM, w.emit(LOAD, *place), level))
