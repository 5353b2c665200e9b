"""The classes that stand in for SciPy's sparse arrays and matrices. Indices have 32 bits."""

from dataclasses import dataclass
from functools import cache
from itertools import chain, pairwise
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse

from letrec.library.intrinsics import varies
from letrec.library.registry import outlined
from letrec.library.scipy.sparse.indexing import Subscripted
from letrec.library.scipy.sparse.matrices import SparseMatrix, class_for, summed
from letrec.library.scipy.sparse.storage import (
    appended,
    as_indices,
    compressed,
    expanded,
    product,
    pruned,
)


def _shape_of(source: Any) -> tuple[int, int]:
    if source.ndim != 2 or max(*source.shape, source.nnz) >= 2**31:
        raise ValueError("a sparse array must have two axes, and fewer than 2**31 rows and entries")
    return int(source.shape[0]), int(source.shape[1])


@dataclass(eq=False)
class Coordinates(SparseMatrix):
    data: Any
    coords: Any
    _shape: Any

    @classmethod
    def read(cls, source: Any) -> Self:
        shape = _shape_of(source)
        return cls(source.data, (as_indices(source.row), as_indices(source.col)), shape)

    def write(self, target: Any) -> None:
        target.__init__((self.data, self.coords), shape=self.shape)

    @classmethod
    def _from_entries(cls, entries: Any, shape: Any) -> Any:
        return cls(entries[2], entries[:2], shape)

    def _entries(self) -> Any:
        return *self.coords, self.data

    @property
    def row(self) -> Any:
        return self.coords[0]

    @property
    def col(self) -> Any:
        return self.coords[1]

    def sum_duplicates(self) -> None:
        self.data, columns, indptr = compressed(*self._entries(), *self.shape)
        self.coords = expanded(indptr), columns

    def eliminate_zeros(self) -> None:
        rows, columns, self.data = pruned(*self._entries())
        self.coords = rows, columns


@cache
def _blank(cls: type) -> dict[str, Any]:
    return vars(cls((1, 1)))


@dataclass(eq=False)
class Compressed(Subscripted):
    data: Any
    indices: Any
    indptr: Any
    _shape: Any

    @classmethod
    def read(cls, source: Any) -> Self:
        shape, count = _shape_of(source), source.nnz
        parts = source.data, as_indices(source.indices)
        data, indices = (part if len(part) == count else part[:count] for part in parts)
        return cls(data, indices, as_indices(source.indptr), shape)

    def write(self, target: Any) -> None:
        data, indices, indptr, fields = self.data, self.indices, self.indptr, vars(target)
        fields.clear()  # what it remembers about its order
        lines = self.shape[self.format == "csc"]
        is_sound = len(indptr) == lines + 1 and indptr[0] == 0 and indices.dtype == indptr.dtype
        # SciPy's constructor takes several microseconds to find that it has nothing to do.
        if is_sound and len(data) == len(indices) == indptr[-1]:
            fields.update(_blank(self.stands_for), _shape=self.shape, data=data)
            fields.update(indices=indices, indptr=indptr)
        else:
            target.__init__((data, indices, indptr), shape=self.shape)

    @classmethod
    def _from_entries(cls, entries: Any, shape: Any) -> Any:
        rows, columns, values = entries
        if cls.format == "csr":
            data, indices, indptr = compressed(rows, columns, values, *shape)
        else:
            data, indices, indptr = compressed(columns, rows, values, *shape[::-1])
        return cls(data, indices, indptr, shape)

    def _turned(self, first: Any, second: Any) -> Any:
        return (first, second) if self.format == "csr" else (second, first)

    def _entries(self) -> Any:
        return *self._turned(expanded(self.indptr), self.indices), self.data

    def _values(self) -> Any:
        return self.data

    def _with_values(self, values: Any) -> Any:
        cls = class_for(self.format, self._is_matrix)
        return cls(values, self.indices.copy(), self.indptr.copy(), self.shape)

    def _times(self, flipped: bool, x: Any) -> Any:
        size, flipped = self.shape[1 if flipped else 0], flipped != (self.format == "csc")
        return product((self.indptr, self.indices), flipped, size, self.data, x)

    def transpose(self) -> Any:
        cls = class_for("csc" if self.format == "csr" else "csr", self._is_matrix)
        return cls(self.data, self.indices, self.indptr, self.shape[::-1])

    def _become(self, entries: Any) -> None:
        made = self._like(self.format, entries, self.shape)
        self.data, self.indices, self.indptr = made.data, made.indices, made.indptr

    def sum_duplicates(self) -> None:
        self._become(self._entries())

    sort_indices = sum_duplicates

    def eliminate_zeros(self) -> None:
        self._become(pruned(*self._entries()))

    def _get(self, row: int, column: int) -> Any:
        (i, j), total = self._turned(row, column), self.data.dtype.type(0)
        for k in range(self.indptr[i], self.indptr[i + 1]):
            if self.indices[k] == j:
                total += self.data[k]
        return total

    @outlined
    def _put(self, rows: Any, columns: Any, values: Any) -> None:
        (major, minor), new = self._turned(rows, columns), {}
        for at in range(len(values)):
            is_there = False
            for k in range(self.indptr[major[at]], self.indptr[major[at] + 1]):
                if self.indices[k] == minor[at]:
                    self.data[k], is_there = values[at] * (not is_there), True
            if not is_there:
                new[int(rows[at]) * self.shape[1] + int(columns[at])] = at
        if new:
            kept, old = np.fromiter(new.values(), np.int64), self._entries()
            more = pruned(as_indices(rows[kept]), as_indices(columns[kept]), values[kept])
            self._become(appended(old, more))


@dataclass(eq=False)
class Diagonals(SparseMatrix):
    """It holds compressed rows, and so has no `data` or `offsets`."""

    _rows: Any
    _shape: Any

    @classmethod
    def read(cls, source: Any) -> Self:
        shape, rows = _shape_of(source), source.tocsr()
        return cls((rows.data, as_indices(rows.indices), as_indices(rows.indptr)), shape)

    def write(self, target: Any) -> None:
        target.__init__(sparse.csr_array(self._rows, shape=self.shape))

    @classmethod
    def _from_entries(cls, entries: Any, shape: Any) -> Any:
        return cls(compressed(*entries, *shape), shape)

    def _entries(self) -> Any:
        data, indices, indptr = self._rows
        return expanded(indptr), indices, data

    def _with_values(self, values: Any) -> Any:
        return class_for("dia", self._is_matrix)((values, *self._rows[1:]), self.shape)

    def _scale(self, factor: Any) -> None:
        self._rows = self._rows[0] * factor, *self._rows[1:]

    def _times(self, flipped: bool, x: Any) -> Any:
        data, indices, indptr = self._rows
        return product((indptr, indices), flipped, self.shape[1 if flipped else 0], data, x)


@dataclass(eq=False)
class ByRows(Subscripted):
    """For lists of lists and dictionaries of keys: each row's columns and values, in any order."""

    layers: ClassVar[int] = 2

    _columns: Any
    _numbers: Any
    _none: Any
    """An empty array of the dtype."""
    _shape: Any

    @classmethod
    def read(cls, source: Any) -> Self:
        shape, rows = _shape_of(source), source.tocsr()
        spans = [slice(*ends) for ends in pairwise(rows.indptr)]
        columns = [rows.indices[span].tolist() for span in spans]
        return cls(columns, [list(rows.data[span]) for span in spans], rows.data[:0], shape)

    def write(self, target: Any) -> None:
        values = np.fromiter(chain(*self._numbers), self._none.dtype)
        pattern = np.fromiter(chain(*self._columns), int), np.cumsum([0, *map(len, self._columns)])
        rows = sparse.csr_array((values, *pattern), shape=self.shape)
        rows.eliminate_zeros()
        target.__init__(rows)

    @classmethod
    def _from_entries(cls, entries: Any, shape: Any) -> Any:
        lists: Any = [[] for _ in range(shape[0])], [[] for _ in range(shape[0])]
        made = cls(lists[0], lists[1], np.zeros(0, entries[2].dtype), shape)
        made._put(*summed(entries, shape))
        return made

    @outlined
    def _entries(self) -> Any:
        count, at = sum(len(row) for row in self._columns), 0
        rows, columns = np.zeros(count, np.int32), np.zeros(count, np.int32)
        values = np.zeros(count, self.dtype)
        for i, row in enumerate(self._columns):
            for k, column in enumerate(row):
                rows[at], columns[at], values[at] = i, column, self._numbers[i][k]
                at += 1
        return pruned(rows, columns, values)

    @property
    def dtype(self) -> Any:
        return self._none.dtype

    def _scale(self, factor: Any) -> None:
        rows, columns, values = self._entries()
        self._put(rows, columns, (values * factor).astype(self.dtype))

    def _find(self, row: int, column: int) -> int:
        for k, other in enumerate(self._columns[row]):
            if other == column:
                return k
        return -1

    def _get(self, row: int, column: int) -> Any:
        k = self._find(row, column)
        return self._numbers[row][k] if k >= 0 else self.dtype.type(0)

    def _set(self, row: int, column: int, value: Any) -> None:
        self._shape = self._shape  # tells the boundary that it has changed
        if (k := self._find(row, column)) >= 0:
            self._numbers[row][k] = value
        elif value != 0 or varies(value):
            self._columns[row].append(column)
            self._numbers[row].append(value)

    @outlined
    def _put(self, rows: Any, columns: Any, values: Any) -> None:
        for k in range(len(values)):
            self._set(int(rows[k]), int(columns[k]), values[k])

    def _block(self, rows: Any, columns: Any) -> Any:
        """Assembly reads small blocks, which must not cost a pass over the matrix."""
        if len(rows) * len(columns) > 1000 + self.shape[0]:
            return Subscripted._block(self, rows, columns)
        i, j = np.divmod(np.arange(len(rows) * len(columns)), len(columns))
        return as_indices(i), as_indices(j), self._pick(rows[i], columns[j])


_BASES = {
    "csr": Compressed,
    "csc": Compressed,
    "coo": Coordinates,
    "dia": Diagonals,
    "lil": ByRows,
    "dok": ByRows,
}
for _format, _base in _BASES.items():
    for _name in f"{_format}_array", f"{_format}_matrix":
        globals()[_name] = type(
            _name, (_base,), {"stands_for": getattr(sparse, _name), "__module__": __name__}
        )
