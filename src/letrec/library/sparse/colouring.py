"""A Jacobian by forward mode on its graph, for one whose plan would be too long to keep.

Columns that meet in no row get one *colour*, and so share a direction (Curtis, Powell and Reid,
"On the estimation of sparse Jacobian matrices").
"""

from typing import Any

import numpy as np

from letrec.library.sparse.graphs import LinearGraph, count_users
from letrec.library.sparse.tables import at

_BLOCK = 128
"""The most colours in one sweep."""


def colours_of(indices: Any, indptr: Any, rows: Any, starts: Any) -> Any:
    """Each column takes the first colour that it can. The pattern comes by rows and by columns."""
    colours, barred = np.full(len(starts) - 1, -1, np.int32), np.full(len(starts) + 1, -1)
    for column in range(len(colours)):
        for row in rows[starts[column] : starts[column + 1]]:
            for entry in range(indptr[row], indptr[row + 1]):
                barred[at(colours, at(indices, entry)) + 1] = column
        colour = 0
        while barred[colour + 1] == column:
            colour += 1
        colours[column] = colour
    return colours


def homes_of(fields: Any) -> Any:
    """Which row of the work array has the tangents of each vertex. Rows are used again."""
    graph = LinearGraph(*fields)
    users, homes, rows = count_users(graph), np.full(len(graph.ends), -1, np.int32), 0
    free: list[int] = []
    for vertex in range(graph.inputs + 1, len(graph.ends)):
        if users[vertex]:
            homes[vertex], rows = (free.pop(), rows) if free else (rows, rows + 1)
            for tail in graph.edges[graph.ends[vertex - 1] : graph.ends[vertex], 0]:
                users[tail] -= 1
                if tail > graph.inputs and not users[tail]:
                    free.append(int(homes[tail]))
    return homes


def sweep(fields: Any, homes: Any, colours: Any, indices: Any, indptr: Any, weights: Any) -> Any:
    """The entries. An infinite weight may spoil some that it has no part in."""
    graph, count, data = LinearGraph(*fields), int(colours.max()) + 1, np.ones(len(indices))
    sweeps = -(-count // _BLOCK)
    width = -(-count // sweeps)
    work = np.empty((homes.max() + 1, width))
    for first in range(0, count, width):
        for vertex in range(graph.inputs + 1, len(homes)):
            if homes[vertex] < 0:
                continue
            total = work[homes[vertex]]
            total[:] = 0
            for edge in range(at(graph.ends, vertex - 1), at(graph.ends, vertex)):
                tail = at(graph.edges, edge, 0)
                weight = graph.coefficients[edge] * weights[at(graph.edges, edge, 1)]
                if tail > graph.inputs:
                    total += weight * work[homes[tail]]
                elif 0 <= (lane := colours[tail - 1] - first) < width:
                    total[lane] += weight
        for row, vertex in enumerate(graph.outputs):
            for entry in range(indptr[row], indptr[row + 1]) if vertex > graph.inputs else range(0):
                if 0 <= (lane := at(colours, at(indices, entry)) - first) < width:
                    data[entry] = work[homes[vertex], lane]
    return data
