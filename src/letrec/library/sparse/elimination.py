"""From a trace to a plan, by eliminating the vertices of its graph.

A vertex with several users gets a row of its own, which each of them adds in. Any other is
expanded where it is used, so a long sum costs no more than its terms (Griewank and Walther,
"Evaluating Derivatives"). Every number is a coefficient times a slot, and only what cannot be
written so takes a step of the plan.
"""

from typing import Any

import numpy as np

from letrec.library.intrinsics import primitive
from letrec.library.registry import outlined
from letrec.library.sparse.graphs import Graph
from letrec.primitives.scalar import GUARDED_MULTIPLY


def _times(a: float, b: float) -> float:
    return float(primitive(GUARDED_MULTIPLY, None, a, b))


@outlined
def _count_users(graph: Graph) -> Any:
    users, ends, edges = np.zeros(len(graph.ends), np.int32), graph.ends, graph.edges
    for vertex in graph.outputs:
        users[vertex] += 1
    for vertex in range(len(ends) - 1, graph.inputs, -1):
        if users[vertex]:
            for edge in range(ends[vertex - 1], ends[vertex]):
                users[edges[edge][0]] += 1
    return users


@outlined
def _packed(steps: Any) -> Any:
    places, coefficients = np.empty(3 * len(steps), np.int32), np.empty(len(steps))
    for at, step in enumerate(steps):
        places[3 * at], places[3 * at + 1], places[3 * at + 2], coefficients[at] = step
    return places, coefficients


def _add_step(steps: Any, place: int, coefficient: float, one: int, other: int) -> None:
    if coefficient:
        steps.append((np.int32(place), np.int32(one), np.int32(other), coefficient))


class _Elimination:
    def __init__(self, graph: Graph) -> None:
        self.graph, self.users, self.slots = graph, _count_users(graph), graph.slots
        self.inner: list[Any] = []
        self.outer: list[Any] = []
        """The two kinds of steps."""
        self._entries: list[tuple[Any, Any, float]] = []
        """Of the rows of shared vertices: the column, the slot and the coefficient."""
        self._rows = np.empty((len(graph.ends), 2), np.int32)
        self._pending: list[tuple[int, int, float]] = []
        # The row that is being summed: its columns, and for each of those what it has so far.
        self._columns, self._count = np.empty(graph.inputs, np.int32), 0
        self._sums, self._slots = np.empty(graph.inputs), np.empty(graph.inputs, np.int32)
        self._states = np.zeros(graph.inputs, np.int8)

    def _new_slot(self, coefficient: float, one: int, other: int) -> int:
        _add_step(self.inner, self.slots, coefficient, one, other)
        self.slots += 1
        return self.slots - 1

    def _add(self, column: int, coefficient: float, one: int, other: int, is_output: bool) -> None:
        """Adds the product of a coefficient and two slots to the row."""
        if self._states[column] == _ABSENT:
            self._columns[self._count], self._count = column, self._count + 1
            self._sums[column], self._slots[column], self._states[column] = 0.0, 0, _BORROWED
        slot, total = int(self._slots[column]), float(self._sums[column])
        if is_output:
            if one or other:
                _add_step(self.outer, column, coefficient, one, other)
            else:
                self._sums[column] = total + coefficient
        elif self._states[column] == _OWN:
            _add_step(self.inner, slot, coefficient, one, other)
        elif not (one and other) and (slot == one + other or total == 0):
            self._sums[column], self._slots[column] = total + coefficient, one + other
        else:
            slot = self._new_slot(total, slot, 0)
            _add_step(self.inner, slot, coefficient, one, other)
            self._sums[column], self._slots[column], self._states[column] = 1.0, slot, _OWN

    @outlined
    def _sum(self, vertex: int, is_output: bool) -> None:
        """Makes the row of a vertex."""
        inputs, ends, edges = self.graph.inputs, self.graph.ends, self.graph.edges
        self._count, pending = 0, self._pending
        # The first edge leads from the vertex itself.
        edge, end, outer_slot, factor = -1, 0, 0, 1.0
        while True:
            while edge == end:
                if not pending:
                    return
                head, outer_slot, factor = pending.pop()
                edge, end = int(ends[head - 1]), int(ends[head])
            tail, slot, coefficient = vertex, 0, 1.0
            if edge >= 0:
                tail, slot, coefficient = int(edges[edge][0]), int(edges[edge][1]), edges[edge][2]
            coefficient = _times(factor, coefficient)
            if tail <= inputs:
                self._add(tail - 1, coefficient, outer_slot, slot, is_output)
            else:
                is_product = slot and outer_slot
                slot = self._new_slot(1.0, outer_slot, slot) if is_product else slot + outer_slot
                if self.users[tail] == 1 or not (is_output or edge >= 0):
                    pending.append((tail, slot, coefficient))
                else:
                    for entry in range(self._rows[tail, 0], self._rows[tail, 1]):
                        column, other, value = self._entries[entry]
                        share = _times(coefficient, value)
                        self._add(int(column), share, slot, int(other), is_output)
            edge += 1

    def share(self, vertex: int) -> None:
        self._sum(vertex, False)
        self._rows[vertex, 0] = len(self._entries)
        for column in self._columns[: self._count]:
            self._entries.append((column, self._slots[column], float(self._sums[column])))
            self._states[column] = _ABSENT
        self._rows[vertex, 1] = len(self._entries)

    def output(self, vertex: int, data: Any, indices: Any) -> None:
        outer = self.outer
        first = len(outer)
        self._sum(vertex, True)
        columns = self._columns[: self._count]
        _sort(columns)
        for column in columns:
            self._slots[column], self._states[column] = len(data), _ABSENT
            data.append(self._sums[column])
            indices.append(column)
        for step in range(first, len(outer)):
            column, one, other, coefficient = outer[step]
            outer[step] = self._slots[column], one, other, coefficient


_ABSENT, _BORROWED, _OWN = range(3)
"""Whether the row has a column, and if so, whether steps may add to the slot that it has there."""
_SHORT = 40
"""A longer row is not sorted by insertion."""


def _sort(columns: Any) -> None:
    if len(columns) > _SHORT:
        columns.sort()
        return
    for end in range(1, len(columns)):
        place, column = end, columns[end]
        while place and columns[place - 1] > column:
            columns[place], place = columns[place - 1], place - 1
        columns[place] = column


def eliminate(trace: Any, forms: Any, weights: Any, most_steps: int) -> Any:
    """The last four parts of a plan, or None if it would be too long."""
    graph = Graph(trace, weights)
    graph.read(trace, forms)
    state, most_steps = _Elimination(graph), most_steps + 4 * len(graph.edges)
    for vertex in range(graph.inputs + 1, len(graph.ends)):
        if state.users[vertex] > 1:
            state.share(vertex)
            if len(state.inner) > most_steps:
                return None
    data: list[Any] = []
    indices: list[Any] = []
    indptr = np.zeros(len(graph.outputs) + 1, np.int32)
    for row, vertex in enumerate(graph.outputs):
        if vertex:
            state.output(int(vertex), data, indices)
            if len(state.inner) + len(state.outer) > most_steps + 2 * len(data):
                return None
        indptr[row + 1] = len(data)
    matrix = np.array(data, float), np.array(indices, np.int32), indptr, graph.inputs
    return state.slots - graph.slots, _packed(state.inner), _packed(state.outer), matrix
