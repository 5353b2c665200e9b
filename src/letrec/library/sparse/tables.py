"""Arrays of 32-bit integers that are read without checks, and tables that grow."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from letrec.library.intrinsics import convert, load, store
from letrec.library.registry import outlined


def require_small(count: int) -> None:
    if count >= 2**31:
        raise OverflowError("a sparse derivative can follow at most 1,073,741,823 terms")


def at(array: Any, *indices: int) -> int:
    return int(load(array, *indices))


def put(array: Any, *indices_and_value: int) -> None:
    store(array, *indices_and_value[:-1], convert(np.int64(indices_and_value[-1]), array.dtype))


@dataclass(eq=False)
class RowTable:
    """Each row has a float and some integers."""

    numbers: Any
    ints: Any
    count: int

    @outlined
    def reserve(self, room: int) -> None:
        require_small(room)
        if room > len(self.numbers):
            numbers, ints = np.empty(room), np.empty((room, self.ints.shape[1]), np.int32)
            numbers[: self.count] = self.numbers[: self.count]
            ints[: self.count] = self.ints[: self.count]
            self.numbers, self.ints = numbers, ints

    def number(self, row: int) -> float:
        return float(load(self.numbers, row))

    def set(self, row: int, number: float, *ints: int) -> None:
        store(self.numbers, row, np.float64(number))
        for column, value in enumerate(ints):
            put(self.ints, row, column, value)

    def append(self, number: float, *ints: int) -> None:
        if self.count == len(self.numbers):
            self.reserve(2 * self.count + 64)
        self.set(self.count, number, *ints)
        self.count += 1

    def filled(self) -> Any:
        """The integers, as one vector, and the floats. They are copied if that frees much room."""
        ints, numbers = self.ints[: self.count].reshape(-1), self.numbers[: self.count]
        is_full = 2 * self.count >= len(self.numbers)
        return (ints, numbers) if is_full else (ints.copy(), numbers.copy())


def table(width: int, room: int = 0) -> RowTable:
    require_small(room)
    return RowTable(np.empty(room), np.empty((room, width), np.int32), 0)
