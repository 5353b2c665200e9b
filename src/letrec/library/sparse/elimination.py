"""From a graph to a plan, by eliminating its vertices.

A vertex with several users gets a row of its own, which each of them adds in. Any other is
expanded where it is used, so a long sum costs no more than its terms (Griewank and Walther,
"Evaluating Derivatives"). Every number is a coefficient times a slot, and only what cannot be
written so takes a step of the plan.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from letrec.library.intrinsics import guarded_product, load, store
from letrec.library.registry import outlined
from letrec.library.sparse.graphs import LinearGraph, count_users
from letrec.library.sparse.tables import RowTable, at, put, require_small, table

_ABSENT, _BORROWED, _OWN = range(3)
"""Whether the row has a column, and if so, whether steps may add to the slot that it has there."""
_SHORT = 40
"""A longer row is not sorted by insertion."""


def _times(a: float, b: Any) -> float:
    return float(guarded_product(a, float(b)))


def _sort(columns: Any, count: int) -> None:
    if count > _SHORT:
        columns[:count].sort()
        return
    for end in range(1, count):
        place, column = end, at(columns, end)
        while place and at(columns, place - 1) > column:
            put(columns, place, at(columns, place - 1))
            place -= 1
        put(columns, place, column)


@dataclass(eq=False)
class _Row:
    """The one that is being summed: its columns, and what it has so far in each."""

    columns: Any
    count: int
    states: Any
    slots: Any
    sums: Any


@dataclass(eq=False)
class _Elimination:
    graph: LinearGraph
    users: Any
    slots: int
    row: _Row
    inner: RowTable
    outer: RowTable
    """The two kinds of steps."""
    entries: RowTable
    """Of the result: the column, and the constant part of the value."""
    shared: RowTable
    """Those of the rows of shared vertices: the column, the slot and the coefficient."""
    kept: list[int]
    """The vertices that have such rows."""
    spans: Any
    """Where each row starts and ends, and how many users have yet to add it in."""
    pending: RowTable
    """The vertices that are still to be expanded, with their factors."""

    def _new_slot(self, coefficient: float, one: int, other: int) -> int:
        if coefficient:
            self.inner.append(coefficient, self.slots, one, other)
        self.slots += 1
        return self.slots - 1

    def _add(self, column: int, coefficient: float, one: int, other: int, is_output: bool) -> None:
        """Adds the product of a coefficient and two slots to the row."""
        state, slot, total = at(self.row.states, column), 0, 0.0
        if state == _ABSENT:
            put(self.row.columns, self.row.count, column)
            put(self.row.states, column, _BORROWED)
            self.row.count += 1
        else:
            slot, total = at(self.row.slots, column), float(load(self.row.sums, column))
        if not (one | other | slot):
            total += coefficient
        elif not coefficient:
            pass
        elif is_output:
            self.outer.append(coefficient, column, one, other)
        elif state != _OWN and not (one and other) and (slot == one | other or total == 0):
            slot, total = one | other, total + coefficient
        else:
            if state != _OWN:
                slot, total = self._new_slot(total, slot, 0), 1.0
                put(self.row.states, column, _OWN)
            self.inner.append(coefficient, slot, one, other)
        put(self.row.slots, column, slot)
        store(self.row.sums, column, np.float64(total))

    def _sum(self, vertex: int, is_output: bool) -> None:
        """Makes the row of a vertex."""
        inputs, ends, edges = self.graph.inputs, self.graph.ends, self.graph.edges
        self.row.count, pending, shared = 0, self.pending, self.shared
        # An output has an edge of its own, which is the graph's first.
        put(edges, 0, 0, vertex)
        edge, end = (0, 1) if is_output else (at(ends, vertex - 1), at(ends, vertex))
        outer_slot, factor = 0, 1.0
        while edge < end or pending.count:
            if edge == end:
                pending.count = last = pending.count - 1
                head, outer_slot = at(pending.ints, last, 0), at(pending.ints, last, 1)
                edge, end, factor = at(ends, head - 1), at(ends, head), pending.number(last)
            tail, slot = at(edges, edge, 0), at(edges, edge, 1)
            coefficient, edge = _times(factor, load(self.graph.coefficients, edge)), edge + 1
            if tail <= inputs:
                self._add(tail - 1, coefficient, outer_slot, slot, is_output)
                continue
            slot = (
                self._new_slot(1.0, outer_slot, slot) if slot and outer_slot else slot | outer_slot
            )
            if at(self.users, tail) == 1:
                pending.append(coefficient, tail, slot)
                continue
            put(self.spans, tail, 2, at(self.spans, tail, 2) - 1)
            for entry in range(at(self.spans, tail, 0), at(self.spans, tail, 1)):
                column, other = at(shared.ints, entry, 0), at(shared.ints, entry, 1)
                self._add(column, _times(coefficient, shared.number(entry)), slot, other, is_output)

    @outlined
    def _drop_used_rows(self) -> None:
        """So the steps of a simulation need memory for the rows of two of them, and not of all."""
        shared, rows, end = self.shared, self.spans, 0
        self.kept = [vertex for vertex in self.kept if at(rows, vertex, 2)]
        for vertex in self.kept:
            start, stop = at(rows, vertex, 0), at(rows, vertex, 1)
            put(rows, vertex, 0, end)
            for entry in range(start, stop):
                shared.set(
                    end, shared.number(entry), at(shared.ints, entry, 0), at(shared.ints, entry, 1)
                )
                end += 1
            put(rows, vertex, 1, end)
        shared.count = end
        shared.reserve(2 * end + self.row.count)

    def _share(self, vertex: int) -> None:
        self._sum(vertex, False)
        shared = self.shared
        if shared.count + self.row.count > len(shared.numbers):
            self._drop_used_rows()
        self.kept.append(vertex)
        put(self.spans, vertex, 0, shared.count)
        for index in range(self.row.count):
            column = at(self.row.columns, index)
            shared.append(load(self.row.sums, column), column, at(self.row.slots, column))
            put(self.row.states, column, _ABSENT)
        put(self.spans, vertex, 1, shared.count)
        put(self.spans, vertex, 2, at(self.users, vertex))

    def _output(self, vertex: int) -> None:
        outer, entries = self.outer, self.entries
        first = outer.count
        self._sum(vertex, True)
        _sort(self.row.columns, self.row.count)
        for index in range(self.row.count):
            column = at(self.row.columns, index)
            put(self.row.slots, column, entries.count)
            put(self.row.states, column, _ABSENT)
            entries.append(load(self.row.sums, column), column)
        for step in range(first, outer.count):
            put(outer.ints, step, 0, at(self.row.slots, at(outer.ints, step, 0)))

    @outlined
    def sum_shared(self, most_steps: int) -> bool:
        for vertex in range(self.graph.inputs + 1, len(self.graph.ends)):
            if at(self.users, vertex) > 1:
                self._share(vertex)
                if self.inner.count > most_steps:
                    return False
        return True

    @outlined
    def sum_outputs(self, outputs: Any, indptr: Any, most_steps: int) -> bool:
        for row, vertex in enumerate(outputs):
            if vertex:
                self._output(int(vertex))
                if self.inner.count + self.outer.count > most_steps + 2 * self.entries.count:
                    return False
            put(indptr, row + 1, self.entries.count)
        return True


def eliminate(fields: Any, most_steps: int) -> Any:
    """The last four parts of a plan, or None if it would be too long."""
    graph = LinearGraph(*fields)
    inputs, edges, outputs = graph.inputs, int(graph.ends[-1]), graph.outputs
    columns, states, slots = np.zeros((3, inputs), np.int32)
    state = _Elimination(
        graph,
        count_users(graph),
        graph.slots,
        _Row(columns, 0, states, slots, np.empty(inputs)),
        inner=table(3),
        outer=table(3, edges),
        entries=table(1, edges),
        shared=table(2, inputs),
        kept=[],
        spans=np.empty((len(graph.ends), 3), np.int32),
        pending=table(2),
    )
    indptr, most_steps = np.zeros(len(outputs) + 1, np.int32), most_steps + 4 * edges
    if not (state.sum_shared(most_steps) and state.sum_outputs(outputs, indptr, most_steps)):
        return None
    require_small(state.slots)
    indices, constants = state.entries.filled()
    matrix = constants, indices, indptr, graph.inputs
    return state.slots - graph.slots, state.inner.filled(), state.outer.filled(), matrix
