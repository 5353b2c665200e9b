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

from typing import Any

import numpy as np

from letrec.library.intrinsics import load, store
from letrec.library.registry import outlined


class Graph:
    """Vertex 0 is none, and the inputs come next. The weight of an edge is a coefficient times
    the content of a slot, of which the first holds 1. With `weights`, there are only coefficients.
    """

    def __init__(self, trace: Any, weights: Any) -> None:
        self.inputs, self.slots, self._weights = int(trace[1]), 1, weights
        self._held = np.zeros(int(trace[2]), np.int32)
        """The vertex that each cell stands for now."""
        self._held[: self.inputs + 1] = np.arange(self.inputs + 1)
        self.outputs = self._held[len(self._held) - int(trace[3]) :]
        self.ends = [np.int32(0)] * (self.inputs + 1)
        """Where the edges of each vertex end."""
        self.edges: list[tuple[Any, Any, float]] = []
        """The tail, the slot and the coefficient."""

    def _add(self, cell: int, coefficient: float, slot: int) -> None:
        if tail := self._held[cell]:
            if coefficient:
                slot = 0
            elif len(self._weights):
                coefficient, slot = self._weights[slot], 0
            else:
                coefficient = 1.0
            self.edges.append((tail, np.int32(slot), float(coefficient)))

    def _assign(self, cell: int, start: int) -> None:
        """Gives a cell the sum of the edges from `start` on."""
        edges, vertex = self.edges, np.int32(0)
        if len(edges) == start + 1 and edges[start][1] == 0 and edges[start][2] == 1:
            vertex = edges.pop()[0]
        elif len(edges) > start:
            vertex = np.int32(len(self.ends))
            self.ends.append(np.int32(len(edges)))
        self._held[cell] = vertex if cell else np.int32(0)

    @outlined
    def _read_kernel(self, trace: Any, forms: Any, at: int) -> int:
        rank, form = -int(trace[at]), int(trace[at + 1])
        count, shape = int(forms[form]), trace[at + 2 : at + 2 + rank].astype(np.int64)
        at += 2 + rank
        # The last row is the target's.
        strands, end = np.zeros((count + 1, rank + 4), np.int64), at + (count + 1) * (rank + 4) - 3
        for column in range(rank + 1):
            strands[count, column] = trace[at + column]
        for word in range(count * (rank + 4)):
            strands[word // (rank + 4), word % (rank + 4)] = trace[at + rank + 1 + word]
        indices = np.zeros(rank, np.int64)
        for point in range(shape.prod()):
            start = len(self.edges)
            for term in range(count):
                mask = load(strands, term, rank + 3)
                if not mask or trace[mask + point]:
                    slot = load(strands, term, rank + 1) + load(strands, term, rank + 2) * point
                    self._add(int(load(strands, term, 0)), forms[form + 1 + term], int(slot))
            self._assign(int(load(strands, count, 0)), start)
            for axis in range(rank - 1, -1, -1):
                index = load(indices, axis)
                move = 1 if index + 1 < load(shape, axis) else -int(index)
                store(indices, axis, index + move)
                for row in range(count + 1):
                    store(
                        strands, row, 0, load(strands, row, 0) + move * load(strands, row, axis + 1)
                    )
                if move > 0:
                    break
        return end

    @outlined
    def read(self, trace: Any, forms: Any) -> None:
        at = 4
        while at < len(trace):
            form = int(trace[at])
            if form < 0:
                at = self._read_kernel(trace, forms, at)
            elif form == 0:
                self.slots += int(trace[at + 2])
                at += 3 + int(trace[at + 1])
            else:
                start, count = len(self.edges), int(forms[form])
                for term in range(count):
                    coefficient = forms[form + 1 + term]
                    self._add(int(trace[at + 2 + term]), coefficient, self.slots)
                    self.slots += int(coefficient == 0)
                self._assign(int(trace[at + 1]), start)
                at += 2 + count
