"""Cells: numbered places with no memory, which are the tangents of a sparse derivative."""

from typing import Any

import numpy as np

from letrec.ir.nodes import NULL, Apply
from letrec.ir.primitive import Effect, Primitive, Role, Roles, require
from letrec.ir.types import INT, Array, Type
from letrec.primitives.array import require_ints


class _Cells(np.ndarray):
    """In the interpreter they do have memory, whose owner knows the first number."""

    first: int


def _new(node: Apply) -> Type:
    require(isinstance(node.type, Array) and node.type.is_float, node, "the type of a float array")
    assert isinstance(node.type, Array)
    require_ints(node, node.args, node.type.rank + 1)
    return node.type


def _run_new(node: Apply, first: Any, *shape: Any) -> Any:
    assert isinstance(node.type, Array)
    owner = _Cells(shape, node.type.dtype)
    owner.first = int(first)
    return np.asarray(owner)


def _number(node: Apply) -> Type:
    array = node.args[0].type
    require(isinstance(array, Array) and not array.is_complex, node, "a real array")
    assert isinstance(array, Array)
    require_ints(node, node.args[1:], array.rank)
    return INT


def _run_number(node: Apply, array: Any, *indices: Any) -> np.int64:
    if array is NULL:
        return np.int64(0)
    owner = array
    while not isinstance(owner, _Cells):
        owner = owner.base
    axes = zip(indices, array.shape, array.strides, strict=True)
    offset = sum(index * stride for index, extent, stride in axes if extent != 1)
    return np.int64(
        owner.first + (array.ctypes.data + offset - owner.ctypes.data) // array.itemsize
    )


NEW_CELLS = Primitive(
    "cells.new",
    _new,
    _run_new,
    Effect.ALLOCATE,
    roles=Roles(Role.VALUE, Role.EXTENT, ...),
    extent=lambda node, value, axis: node.args[axis + 1],
)
"""`cells.new(first, *extents)`: an array that may be viewed, but never read or written.

Its floats are numbered from `first` in C order, so a complex element takes two numbers.
"""
CELL = Primitive("cells.number", _number, _run_number, roles=Roles(Role.LAYOUT, Role.INDEX, ...))
"""`cells.number(cells, *indices)`, which is zero for `NULL`. An axis of extent one broadcasts."""
