"""Subscripts of the sparse formats that have them."""

from typing import Any

import numpy as np
from scipy import sparse

from letrec.library.intrinsics import refuse
from letrec.library.registry import outlined
from letrec.library.scipy.sparse.matrices import DenseMatrix, SparseMatrix
from letrec.library.scipy.sparse.storage import as_indices, compressed, meetings


def _is_integer(index: Any) -> bool:
    return isinstance(index, (int, np.integer))


def _places(index: Any, n: int) -> Any:
    """An array of indices from zero, or one such."""
    if isinstance(index, slice):
        return np.arange(n)[index]
    index = index if _is_integer(index) else np.asarray(index)
    if not _is_integer(index) and index.dtype == bool:
        return np.arange(n)[index]
    if np.any((index < -n) | (index >= n)):
        raise IndexError("index out of range")
    return int(index) % n if _is_integer(index) else index.astype(np.int64) % n


def _cross(rows: Any, columns: Any) -> bool:
    """Whether they are a column and a row."""
    if np.ndim(rows) != 2 or np.ndim(columns) == 0:
        return False
    return bool(rows.shape[1] == 1 and columns.size == columns.shape[-1])


@outlined
def _selected(matrix: Any, rows: Any, columns: Any) -> Any:
    """The entries of these rows and columns of compressed rows."""
    new_rows, kept = meetings(rows, matrix.indptr)
    count, order = len(columns), np.arange(len(columns), dtype=np.int32)
    choice = as_indices(columns), order, np.zeros(count)
    _, places, starts = compressed(*choice, matrix.shape[1], count)
    left, right = meetings(matrix.indices[kept], starts)
    return as_indices(new_rows[left]), places[right], matrix.data[kept[left]]


class Subscripted(SparseMatrix):
    """A subclass has `_get(row, column)`, and `_put(rows, columns, values)` for vectors."""

    _get: Any
    _put: Any

    def _key(self, key: Any) -> Any:
        """The two indices, and whether they pick whole rows and columns."""
        first, second = key if isinstance(key, tuple) else (key, slice(None))
        rows, columns = _places(first, self.shape[0]), _places(second, self.shape[1])
        return rows, columns, isinstance(first, slice) or isinstance(second, slice)

    @outlined
    def _pick(self, rows: Any, columns: Any) -> Any:
        values = np.zeros(len(rows), self.dtype)
        for k in range(len(rows)):
            values[k] = self._get(int(rows[k]), int(columns[k]))
        return values

    def _set(self, row: int, column: int, value: Any) -> None:
        self._put(np.array([row]), np.array([column]), np.array([value]))

    def _block(self, rows: Any, columns: Any) -> Any:
        return _selected(self.tocsr(), rows, columns)

    def __getitem__(self, key: Any) -> Any:
        rows, columns, has_slice = self._key(key)
        if np.ndim(rows) == 0 and np.ndim(columns) == 0:
            return self._get(rows, columns)
        if np.ndim(rows) == 1 and np.ndim(columns) == 1 and not has_slice:
            values = self._pick(*np.broadcast_arrays(rows, columns))
            return DenseMatrix(values[None]) if self._is_matrix else values
        if not self._is_matrix and (np.ndim(rows) == 0 or np.ndim(columns) == 0):
            refuse("a sparse array of one axis, which `A[[i], :]` avoids,")
        if max(np.ndim(rows), np.ndim(columns)) > 1 and (has_slice or not _cross(rows, columns)):
            raise NotImplementedError("indices of two axes must be those of `np.ix_` here")
        rows, columns = np.ravel(rows), np.ravel(columns)
        return self._like(self.format, self._block(rows, columns), (len(rows), len(columns)))

    def __setitem__(self, key: Any, value: Any) -> None:
        rows, columns, has_slice = self._key(key)
        if np.ndim(rows) == 0 and np.ndim(columns) == 0 and np.isscalar(value):
            self._set(rows, columns, self.dtype.type(value))
            return
        values = value.toarray() if sparse.issparse(value) else np.asarray(value)
        if has_slice and np.ndim(rows) == 1 and np.ndim(columns) == 1:
            rows = rows[:, None]
        rows, columns = np.broadcast_arrays(rows, columns)
        if values.size != rows.size:
            flat = np.broadcast_to(values, np.atleast_2d(rows).shape).flatten()
        elif values.ndim == rows.ndim == 2 and values.shape != rows.shape and 1 not in rows.shape:
            raise ValueError("shape mismatch in assignment")
        else:
            flat = values.flatten()
        self._put(rows.flatten(), columns.flatten(), flat.astype(self.dtype))

    def setdiag(self, values: Any, k: Any = 0) -> None:
        count = min(self.shape[0] + min(k, 0), self.shape[1] - max(k, 0))
        values = np.asarray(values)[:count] if np.ndim(values) else np.full(count, values)
        places = np.arange(len(values))
        self._put(places - min(k, 0), places + max(k, 0), values.astype(self.dtype))
