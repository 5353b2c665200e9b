"""What sparse arrays and matrices of all formats do, in terms of their entries.

The *entries* are the rows, the columns and the values, in any order and with any repeats.
"""

from typing import Any, ClassVar

import numpy as np
from scipy import sparse

from letrec.host.standins import StandIn
from letrec.library.intrinsics import known, refuse, varies
from letrec.library.registry import compile_time, imitates, outlined
from letrec.library.scipy.sparse.storage import (
    appended,
    as_indices,
    compressed,
    expanded,
    meetings,
    product,
    pruned,
)

CLASSES: dict[tuple[str, bool], type] = {}
"""By their format, and whether they are matrices."""


@compile_time
def class_for(format: str, is_matrix: bool) -> Any:
    if (format, is_matrix) not in CLASSES:
        raise NotImplementedError(f"the sparse format {format!r} is not supported")
    return CLASSES[format, is_matrix]


def build(format: str, is_matrix: bool, entries: Any, shape: Any) -> Any:
    return class_for(format, is_matrix)._from_entries(entries, shape)


@imitates(np.matrix)
class DenseMatrix:
    """A `np.matrix`, as far as it takes to make an array of it."""

    def __init__(self, array: Any) -> None:
        self.A, self.A1, self.shape = array, array.ravel(), array.shape

    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        return self.A


def nonzeros(array: Any) -> Any:
    """A zero that has a derivative counts too."""
    rows, columns = np.nonzero((array != 0) | varies(array))
    return as_indices(rows), as_indices(columns), array[rows, columns]


def summed(entries: Any, shape: Any) -> Any:
    """The entries by rows, each place once and without zeros."""
    data, indices, indptr = compressed(*entries, *shape)
    return pruned(expanded(indptr), indices, data)


def _is_number(value: Any) -> bool:
    return not (
        isinstance(value, (DenseMatrix, list, tuple)) or sparse.issparse(value) or np.ndim(value)
    )


def _conversion(format: str) -> Any:
    return lambda self, copy=False: self.asformat(format, copy)


class SparseMatrix(StandIn):
    """A subclass has a `_shape`, and says how it turns into entries and back."""

    is_plain = True
    format: ClassVar[str]
    _is_matrix: ClassVar[bool]
    ndim = 2
    _shape: Any

    def __init_subclass__(cls) -> None:
        if "stands_for" in vars(cls):
            cls._is_matrix = issubclass(cls.stands_for, sparse.spmatrix)
            cls.format = cls.stands_for.__name__[:3]
            CLASSES[cls.format, cls._is_matrix] = cls
        super().__init_subclass__()

    def _entries(self) -> Any:
        raise NotImplementedError

    def _like(self, format: str, entries: Any, shape: Any) -> Any:
        return build(format, self._is_matrix, entries, shape)

    def _with_values(self, values: Any) -> Any:
        rows, columns, _ = self._entries()
        return self._like(self.format, (rows.copy(), columns.copy(), values), self.shape)

    def _values(self) -> Any:
        return self._entries()[2]

    @outlined
    def _outcome(self, entries: Any, shape: Any) -> Any:
        """That of arithmetic, which is compressed."""
        return self._like("csc" if self.format == "csc" else "csr", summed(entries, shape), shape)

    def _dense(self, array: Any) -> Any:
        return DenseMatrix(array) if self._is_matrix else array

    def _times(self, flipped: bool, x: Any) -> Any:
        rows, columns, values = self._entries()
        return product((rows, columns, None), flipped, self.shape[1 if flipped else 0], values, x)

    @property
    def shape(self) -> Any:
        return self._shape

    @property
    def dtype(self) -> Any:
        return self._values().dtype

    @property
    def nnz(self) -> int:
        return len(self._values())

    def asformat(self, format: Any, copy: bool = False) -> Any:
        if format is None or known(format) == self.format:
            return self.copy() if copy else self
        rows, columns, values = self._entries()
        return self._like(format, (rows.copy(), columns.copy(), values.copy()), self.shape)

    tocsr, tocsc, tocoo, tolil, todok = map(_conversion, ("csr", "csc", "coo", "lil", "dok"))

    @outlined
    def toarray(self) -> Any:
        rows, columns, values = self._entries()
        array = np.zeros(self.shape, values.dtype)
        for k in range(len(values)):
            array[rows[k], columns[k]] += values[k]
        return array

    def todense(self) -> Any:
        return self._dense(self.toarray())

    def copy(self) -> Any:
        return self._with_values(self._values().copy())

    def astype(self, dtype: Any) -> Any:
        return self._with_values(self._values().astype(dtype))

    def conj(self) -> Any:
        return self._with_values(np.conj(self._values()))

    conjugate = conj

    def transpose(self) -> Any:
        rows, columns, values = self._entries()
        return self._like(self.format, (columns, rows, values), self.shape[::-1])

    @property
    def T(self) -> Any:
        return self.transpose()

    def nonzero(self) -> Any:
        rows, columns, values = self._entries()
        return rows[values != 0], columns[values != 0]

    @outlined
    def diagonal(self, k: Any = 0) -> Any:
        rows, columns, values = self._entries()
        count = min(self.shape[0] + min(k, 0), self.shape[1] - max(k, 0))
        made = np.zeros(max(count, 0), values.dtype)
        for at in range(len(values)):
            if columns[at] - rows[at] == k:
                made[min(rows[at], columns[at])] += values[at]
        return made

    def trace(self, offset: Any = 0) -> Any:
        return self.diagonal(offset).sum()

    def sum(self, axis: Any = None) -> Any:
        if axis is None:
            return self._values().sum()
        if not -2 <= axis < 2:
            raise ValueError("axis out of range")
        down = axis % 2 == 0
        sums = self._times(down, np.ones(self.shape[axis], self._values()[:0].sum().dtype))
        return DenseMatrix(sums[None] if down else sums[:, None]) if self._is_matrix else sums

    def __neg__(self) -> Any:
        return self._with_values(-self._values())

    def __abs__(self) -> Any:
        rows, columns, values = summed(self._entries(), self.shape)
        return self._like(self.format, (rows, columns, abs(values)), self.shape)

    def power(self, n: Any) -> Any:
        if n == 0:
            raise NotImplementedError("zero power is not supported as it would densify the matrix")
        rows, columns, values = summed(self._entries(), self.shape)
        return self._like(self.format, (rows, columns, values**n), self.shape)

    def __pow__(self, n: Any) -> Any:
        if self._is_matrix:
            refuse("`**` on a sparse matrix, as opposed to an array,")
        return self.power(n)

    def __truediv__(self, other: Any) -> Any:
        return self.multiply(1 / (other if _is_number(other) else np.asarray(other)))

    @outlined
    def __add__(self, other: Any) -> Any:
        if _is_number(other):
            if other != 0:
                raise NotImplementedError(
                    "adding a nonzero scalar to a sparse array is not supported"
                )
            return self.copy()
        if not sparse.issparse(other):
            return self._dense(self.toarray() + np.broadcast_to(np.asarray(other), self.shape))
        if self.shape != other.shape:
            raise ValueError("inconsistent shapes")
        return self._outcome(appended(self._entries(), other._entries()), self.shape)

    def __radd__(self, other: Any) -> Any:
        return self + other

    def __sub__(self, other: Any) -> Any:
        return self + -(other if sparse.issparse(other) or _is_number(other) else np.asarray(other))

    def __rsub__(self, other: Any) -> Any:
        return -self + other

    def multiply(self, other: Any) -> Any:
        if _is_number(other):
            return self._with_values(self._values() * other)
        rows, columns, values = self._entries()
        if not sparse.issparse(other):
            factors = np.broadcast_to(np.asarray(other), self.shape)[rows, columns]
            return self._like("coo", (rows.copy(), columns.copy(), values * factors), self.shape)
        if self.shape != other.shape:
            raise NotImplementedError("sparse operands of `multiply` must have one shape here")
        return self._outcome(
            (rows, columns, values * other.tocsr()._pick(rows, columns)), self.shape
        )

    def __mul__(self, other: Any) -> Any:
        return self @ other if self._is_matrix and not _is_number(other) else self.multiply(other)

    def __rmul__(self, other: Any) -> Any:
        is_product = self._is_matrix and not _is_number(other)
        return self.__rmatmul__(other) if is_product else self.multiply(other)

    def __imul__(self, other: Any) -> Any:
        if not _is_number(other):
            return NotImplemented
        self._scale(other)
        return self

    def __itruediv__(self, other: Any) -> Any:
        return self.__imul__(1 / other) if _is_number(other) else NotImplemented

    def _scale(self, factor: Any) -> None:
        values = self._values()
        values *= factor

    def _applied(self, flipped: bool, other: Any) -> Any:
        if isinstance(other, DenseMatrix):
            refuse("the product of a sparse matrix and an `np.matrix`")
        x = np.asarray(other)
        x = x.T if flipped else x
        if not 0 < x.ndim <= 2 or len(x) != self.shape[0 if flipped else 1]:
            raise ValueError(f"matmul: dimension mismatch of {self.shape} and {np.shape(other)}")
        return self._times(flipped, x)

    @outlined
    def __matmul__(self, other: Any) -> Any:
        if not sparse.issparse(other):
            return self._applied(False, other)
        if self.shape[1] != other.shape[0]:
            raise ValueError(f"matmul: dimension mismatch of {self.shape} and {other.shape}")
        (rows, columns, values), other = self._entries(), other.tocsr()
        left, right = meetings(columns, other.indptr)
        entries = rows[left], other.indices[right], values[left] * other.data[right]
        return self._outcome(entries, (self.shape[0], other.shape[1]))

    def __rmatmul__(self, other: Any) -> Any:
        return self._applied(True, other).T

    def dot(self, other: Any) -> Any:
        return self * other if _is_number(other) else self @ other
