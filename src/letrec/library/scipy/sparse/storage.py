"""Loops over the arrays of a sparse matrix.

A *pattern* is `(indptr, indices)` for compressed rows, or `(rows, columns, None)` for coordinates.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from letrec.host.custom import custom_jvp, custom_vjp
from letrec.library.intrinsics import varies
from letrec.library.numpy.complex_parts import conj
from letrec.library.registry import outlined


def as_indices(values: Any) -> Any:
    return np.asarray(values, np.int32)


@outlined
def expanded(indptr: Any) -> Any:
    """The row of each entry."""
    rows = np.zeros(indptr[-1], np.int32)
    for i in range(len(indptr) - 1):
        for k in range(indptr[i], indptr[i + 1]):
            rows[k] = i
    return rows


@outlined
def _sorted_by(keys: Any, count: int, order: Any) -> Any:
    starts, result = np.zeros(count + 1, np.int32), np.zeros(len(order), np.int32)
    for key in keys:
        starts[key + 1] += 1
    for i in range(count):
        starts[i + 1] += starts[i]
    for k in order:
        result[starts[keys[k]]] = k
        starts[keys[k]] += 1
    return result


@outlined
def _slots(rows: Any, columns: Any, height: int, width: int) -> Any:
    """Where each entry goes in sorted compressed rows, and their pattern."""
    order = _sorted_by(
        rows, height, _sorted_by(columns, width, np.arange(len(rows), dtype=np.int32))
    )
    slots = np.zeros_like(order)
    indices = np.zeros_like(order)
    indptr = np.zeros(height + 1, np.int32)
    count, row, column = 0, -1, -1
    for k in order:
        if rows[k] != row or columns[k] != column:
            row, column = int(rows[k]), int(columns[k])
            indices[count] = column
            indptr[row + 1] += 1
            count += 1
        slots[k] = count - 1
    for i in range(height):
        indptr[i + 1] += indptr[i]
    return slots, indices[:count].copy(), indptr


@outlined
def compressed(rows: Any, columns: Any, values: Any, height: int, width: int) -> Any:
    """`(data, indices, indptr)`, with the entries in one place added up."""
    slots, indices, indptr = _slots(rows, columns, height, width)
    data = np.zeros(len(indices), values.dtype)
    np.add.at(data, slots, values)
    return data, indices, indptr


@outlined
def _without_zeros(rows: Any, columns: Any, values: Any) -> Any:
    kept = np.flatnonzero(values != 0)
    return rows[kept], columns[kept], values[kept]


def pruned(rows: Any, columns: Any, values: Any) -> Any:
    """Without the zeros, unless they have derivatives."""
    if varies(values) or np.all(values != 0):
        return rows, columns, values
    return _without_zeros(rows, columns, values)


def appended(a: Any, b: Any) -> Any:
    """The entries of both."""
    return np.append(a[0], b[0]), np.append(a[1], b[1]), np.append(a[2], b[2])


@outlined
def meetings(columns: Any, indptr: Any) -> Any:
    """For a product: the pairs of a left entry, and a right one in the row that is its column."""
    count = 0
    for j in columns:
        count += int(indptr[j + 1] - indptr[j])
    left, right, count = np.zeros(count, np.int64), np.zeros(count, np.int64), 0
    for k in range(len(columns)):
        for other in range(indptr[columns[k]], indptr[columns[k] + 1]):
            left[count], right[count] = k, other
            count += 1
    return left, right


def _each(pattern: Any) -> Iterator[Any]:
    if len(pattern) == 3:
        for k in range(len(pattern[0])):
            yield k, pattern[0][k], pattern[1][k]
    else:
        for i in range(len(pattern[0]) - 1):
            for k in range(pattern[0][i], pattern[0][i + 1]):
                yield k, i, pattern[1][k]


@outlined
def _product(pattern: Any, flipped: Any, size: int, by_data: Any, data: Any, x: Any) -> Any:
    y = np.zeros((size, *x.shape[1:]), x.dtype)
    if flipped:
        for k, i, j in _each(pattern):
            y[j] += data[k] * x[i]
    elif len(pattern) == 2 and x.ndim == 1:
        indptr, indices = pattern
        for i in range(size):
            total = y[i]
            for k in range(indptr[i], indptr[i + 1]):
                total += data[k] * x[indices[k]]
            y[i] = total
    else:
        for k, i, j in _each(pattern):
            y[i] += data[k] * x[j]
    return y


# With rules, a gradient keeps one vector for each product, and nothing for each entry.
_reversible = custom_vjp(_product, nondiff_argnums=(0, 1, 2, 3))
_linear = custom_jvp(_reversible, nondiff_argnums=(0, 1, 2, 3))


def product(pattern: Any, flipped: Any, size: int, data: Any, x: Any) -> Any:
    """The matrix, or if `flipped` its transpose, times a dense one. The result has `size` rows."""
    dtype = np.result_type(data, x)
    data, x = np.asarray(data, dtype), np.asarray(x, dtype)
    return _linear(pattern, flipped, size, varies(data), data, x)


def _tangent(
    pattern: Any, flipped: Any, size: int, by_data: Any, primals: Any, tangents: Any
) -> Any:
    data, x = primals
    change = product(pattern, flipped, size, data, tangents[1])
    if by_data:
        change = change + product(pattern, flipped, size, tangents[0], x)
    return _linear(pattern, flipped, size, by_data, data, x), change


def _forward(pattern: Any, flipped: Any, size: int, by_data: Any, data: Any, x: Any) -> Any:
    return _linear(pattern, flipped, size, by_data, data, x), (data, x)


def _backward(pattern: Any, flipped: Any, size: int, by_data: Any, saved: Any, g: Any) -> Any:
    (data, x), shares = saved, None
    if by_data:
        shares, other = np.zeros_like(data), conj(x)
        left, right = (other, g) if flipped else (g, other)
        for k, i, j in _each(pattern):
            shares[k] = np.sum(left[i] * right[j])
    return shares, product(pattern, not flipped, len(x), conj(data), g)


_linear.defjvp(_tangent)
_reversible.defvjp(_forward, _backward)
