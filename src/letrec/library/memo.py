"""A hash table from addresses to numbers, with a row for each pair. Probing is linear."""

from typing import Any

import numpy as np

from letrec.library.intrinsics import allocate, load, primitive, store
from letrec.primitives.scalar import ADD, MULTIPLY

GOLDEN = -0x61C8864680B583EB
"""2 ** 64 over the golden ratio, whose multiples spread nearby addresses."""


def _probe(rows: Any, address: int) -> int:
    """The row that has an address, or else the empty one where it belongs."""
    mask = primitive(ADD, None, len(rows), -1)  # the primitives wrap, and so need no check
    row = primitive(MULTIPLY, None, address, GOLDEN) >> 32 & mask
    while (found := load(rows, row, 0)) != address and found != 0:
        row = primitive(ADD, None, row, 1) & mask
    return row


def look_up(rows: Any, address: int) -> int:
    return int(load(rows, _probe(rows, address), 1))


def _place(rows: Any, address: int, number: int) -> None:
    row = _probe(rows, address)
    store(rows, row, 0, np.int64(address))
    store(rows, row, 1, np.int64(number))


def enter(rows: Any, count: int, address: int, number: int) -> Any:
    """The rows of a hash table of `count` entries, with one more. They stay at most half full."""
    _place(rows, address, number)
    if count <= len(rows) >> 1:
        return rows
    larger = allocate((primitive(MULTIPLY, None, len(rows), 4), 2), rows.dtype)
    for row in range(len(rows)):
        _place(larger, int(load(rows, row, 0)), int(load(rows, row, 1)))
    return larger
