"""Reading a trace into the linearised graph of its run.

A trace starts with 1 and the numbers of inputs, cells and outputs. The inputs are the cells from 1
on, and the outputs the last ones. Each statement that follows has one of three shapes.

    form, cell, *cells                      that cell is now a weighted sum of the others
    -rank, form, *extents, view, *strands   the same at each point of a kernel
    0, words, weights                       so many of each are those of the kernels that follow

A *form* is a place in the vector of forms, which has the number of terms and their coefficients.
A coefficient of zero stands for a weight: the next one, or the one that a strand gives.
A *view* is a first cell and a stride for each axis. A *strand* is a view, the slot of its first
weight, the step to the next, and the place of its mask in the trace or else zero.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from letrec.library.intrinsics import load
from letrec.library.registry import outlined
from letrec.library.sparse.tables import RowTable, at, put, require_small, table


def _length(trace: Any, forms: Any, start: int) -> Any:
    """The words of a statement, its terms, and the points at which it applies."""
    form = at(trace, start)
    if form > 0:
        terms = int(load(forms, form))
        return 2 + terms, terms, 1
    if form == 0:
        return 3 + at(trace, start + 1), 0, 0
    rank, terms, points = -form, int(forms[trace[start + 1]]), 1
    for axis in range(rank):
        points *= at(trace, start + 2 + axis)
    return 3 + 2 * rank + terms * (rank + 4), terms, points


@dataclass(eq=False)
class LinearGraph:
    """Vertex 0 is none, and the inputs come next.

    The weight of an edge is a coefficient times the content of a slot, of which the first holds 1.
    """

    inputs: int
    slots: int
    outputs: Any
    ends: Any
    """Where the edges of each vertex end. The first edge is spare."""
    edges: Any
    """The tail and the slot of each."""
    coefficients: Any


@dataclass(eq=False)
class _Reader:
    vertices: int
    slots: int
    edges: RowTable
    ends: Any
    held: Any
    """The vertex that each cell stands for now."""
    weights: Any
    """Unless there are none, they become coefficients."""

    def _add(self, cell: int, coefficient: float, slot: int) -> None:
        if tail := int(self.held[cell]):
            if coefficient:
                slot = 0
            elif len(self.weights):
                coefficient, slot = float(self.weights[slot]), 0
            else:
                coefficient = 1.0
            self.edges.set(self.edges.count, coefficient, tail, slot)
            self.edges.count += 1

    def _assign(self, cell: int, start: int) -> None:
        """Gives a cell the sum of the edges from `start` on."""
        edges, vertex = self.edges, 0
        if edges.count == start + 1 and not at(edges.ints, start, 1) and edges.number(start) == 1:
            vertex, edges.count = at(edges.ints, start, 0), start
        elif edges.count > start:
            vertex, self.vertices = self.vertices, self.vertices + 1
            put(self.ends, vertex, edges.count)
        self.held[cell] = vertex if cell else 0

    @outlined
    def _read_kernel(self, trace: Any, forms: Any, start: int, terms: int, points: int) -> None:
        rank, form = -at(trace, start), at(trace, start + 1)
        target, width = start + 2 + rank, at(trace, start + 1 + rank)
        # The cell at the start of a line, for each strand and then for the target.
        firsts = np.empty(terms + 1, np.int32)
        for line in range(points // width if points else 0):
            for term in range(terms + 1):
                view = target + (0 if term == terms else rank + 1 + term * (rank + 4))
                cell, rest = at(trace, view), line
                for axis in range(rank - 1, 0, -1):
                    rest, index = divmod(rest, at(trace, start + 1 + axis))
                    cell += index * at(trace, view + axis)
                put(firsts, term, cell)
            for index in range(width):
                first, point, step = self.edges.count, line * width + index, target + 2 * rank + 1
                for term in range(terms):
                    mask = at(trace, step + 3)
                    if not mask or at(trace, mask + point):
                        slot = at(trace, step + 1) + at(trace, step + 2) * point
                        cell = at(firsts, term) + index * at(trace, step)
                        self._add(cell, float(load(forms, form + 1 + term)), slot)
                    step += rank + 4
                self._assign(at(firsts, terms) + index * at(trace, target + rank), first)

    @outlined
    def read(self, trace: Any, forms: Any) -> None:
        start = 4
        while start < len(trace):
            form, (words, terms, points) = at(trace, start), _length(trace, forms, start)
            if form < 0:
                self._read_kernel(trace, forms, start, terms, points)
            elif form == 0:
                self.slots += at(trace, start + 2)
            else:
                first = self.edges.count
                for term in range(terms):
                    coefficient = float(load(forms, form + 1 + term))
                    self._add(at(trace, start + 2 + term), coefficient, self.slots)
                    self.slots += int(coefficient == 0)
                self._assign(at(trace, start + 1), first)
            start += words


def graph_of(trace: Any, forms: Any, weights: Any) -> Any:
    """The fields of the `LinearGraph`."""
    inputs = int(trace[1])
    start, vertices, edges = 4, inputs + 1, 1
    while start < len(trace):
        words, terms, points = _length(trace, forms, start)
        start, vertices, edges = start + words, vertices + points, edges + terms * points
    require_small(vertices)
    ends, held = np.empty(vertices, np.int32), np.zeros(int(trace[2]), np.int32)
    ends[inputs], held[: inputs + 1] = 1, np.arange(inputs + 1)
    reader = _Reader(inputs + 1, 1, made := table(2, edges), ends, held, weights)
    made.append(1.0, 0, 0)
    reader.read(trace, forms)
    outputs, ends = held[len(held) - int(trace[3]) :], ends[: reader.vertices]
    return inputs, reader.slots, outputs, ends, made.ints, made.numbers


def count_users(graph: LinearGraph) -> Any:
    """How many edges and outputs need each vertex."""
    users, ends, edges = np.zeros(len(graph.ends), np.int32), graph.ends, graph.edges
    for vertex in graph.outputs:
        users[vertex] += 1
    for vertex in range(len(graph.ends) - 1, graph.inputs, -1):
        if at(users, vertex):
            for edge in range(at(ends, vertex - 1), at(ends, vertex)):
                tail = at(edges, edge, 0)
                put(users, tail, at(users, tail) + 1)
    return users
