"""From the graph that `autodiff/sparse` records to the rows of a Jacobian.

A vertex with several users gets a row of its own, which each of them adds in. Any other is
expanded where it is used, so a long sum costs no more than its terms.
"""

from typing import Any

import numpy as np

from letrec.library.derivatives import count_floats, unravel
from letrec.library.intrinsics import load, primitive, store
from letrec.library.registry import outlined, takes_unions
from letrec.library.scipy.sparse import formats  # noqa: F401  (it registers the classes)
from letrec.library.scipy.sparse.matrices import class_for
from letrec.primitives.scalar import GUARDED_MULTIPLY

_SHORT = 40
"""A longer row is not sorted by insertion."""


@takes_unions
def numbered(like: Any) -> Any:
    """The vertices of the inputs."""
    return unravel(like, np.arange(1.0, count_floats(like) + 1))


def _at(array: Any, index: int) -> int:
    return int(load(array, index))


@outlined
def _count_users(inputs: int, outputs: Any, ends: Any, tails: Any) -> Any:
    """An output counts as several."""
    users = np.zeros(len(ends), np.int32)
    for vertex in outputs:
        users[vertex] = 2
    for vertex in range(len(ends) - 1, inputs, -1):
        if _at(users, vertex):
            for edge in range(_at(ends, vertex - 1), _at(ends, vertex)):
                tail = _at(tails, edge)
                store(users, tail, load(users, tail) + np.int32(1))
    return users


@outlined
def _with_room(array: Any, used: int, room: int) -> Any:
    larger = np.empty(room, array.dtype)
    larger[:used] = array[:used]
    return larger


@outlined
def _rows(inputs: int, users: Any, ends: Any, tails: Any, weights: Any) -> Any:
    """Where the row of each vertex ends, and the columns and values of all of them."""
    stops, places = np.empty(len(ends), np.int64), np.full(inputs, -1)
    room = len(tails) + 2 * inputs
    columns, values = np.empty(room, np.int32), np.empty(room)
    pending, factors = np.empty(len(ends), np.int32), np.empty(len(ends))
    stops[: inputs + 1], columns[:inputs], values[:inputs] = (
        np.arange(inputs + 1),
        np.arange(inputs),
        1,
    )
    count = inputs
    for vertex in range(inputs + 1, len(ends)):
        if _at(users, vertex) > 1:
            if count + inputs > len(values):
                room = 2 * (count + inputs)
                columns, values = _with_room(columns, count, room), _with_room(values, count, room)
            start, depth, head, factor = count, 0, vertex, np.float64(1.0)
            while True:
                for edge in range(_at(ends, head - 1), _at(ends, head)):
                    tail = _at(tails, edge)
                    weight = primitive(GUARDED_MULTIPLY, None, factor, load(weights, edge))
                    if tail > inputs and _at(users, tail) == 1:
                        store(pending, depth, np.int32(tail))
                        store(factors, depth, weight)
                        depth += 1
                    elif tail > 0:
                        for entry in range(_at(stops, tail - 1), _at(stops, tail)):
                            column = _at(columns, entry)
                            value = primitive(GUARDED_MULTIPLY, None, weight, load(values, entry))
                            if (place := _at(places, column)) >= start:
                                store(values, place, load(values, place) + value)
                            else:
                                store(places, column, np.int64(count))
                                store(columns, count, load(columns, entry))
                                store(values, count, value)
                                count += 1
                if depth == 0:
                    break
                depth -= 1
                head, factor = _at(pending, depth), load(factors, depth)
        store(stops, vertex, np.int64(count))
    return stops, columns, values


@outlined
def _compressed(outputs: Any, stops: Any, columns: Any, values: Any) -> Any:
    """`(data, indices, indptr)`, with each row sorted."""
    indptr, count = np.zeros(len(outputs) + 1, np.int32), 0
    for row, vertex in enumerate(outputs):
        count += int(stops[vertex] - stops[max(vertex - 1, 0)])
        indptr[row + 1] = count
    data, indices = np.empty(count), np.empty(count, np.int32)
    for row, vertex in enumerate(outputs):
        start, stop = _at(indptr, row), _at(indptr, row + 1)
        offset = _at(stops, int(vertex)) - stop
        if stop - start > _SHORT:
            order = np.argsort(columns[offset + start : offset + stop]) + (offset + start)
            indices[start:stop], data[start:stop] = columns[order], values[order]
            continue
        for entry in range(start, stop):
            place, column = entry, load(columns, offset + entry)
            while place > start and load(indices, place - 1) > column:
                store(indices, place, load(indices, place - 1))
                store(data, place, load(data, place - 1))
                place -= 1
            store(indices, place, column)
            store(data, place, load(values, offset + entry))
    return data, indices, indptr


def jacobian(inputs: int, outputs: Any, ends: Any, tails: Any, weights: Any) -> Any:
    users = _count_users(inputs, outputs, ends, tails)
    arrays = _compressed(outputs, *_rows(inputs, users, ends, tails, weights))
    return class_for("csr", False)(*arrays, (len(outputs), inputs))
