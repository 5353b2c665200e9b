"""Making sparse arrays and matrices."""

from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from letrec.frontend.ops import Intrinsic
from letrec.ir.types import Heap, List, parts
from letrec.library.intrinsics import refuse
from letrec.library.registry import implements, outlined
from letrec.library.scipy.problems import given
from letrec.library.scipy.sparse import formats  # noqa: F401  (defines the classes)
from letrec.library.scipy.sparse.matrices import CLASSES, build, class_for, nonzeros, summed
from letrec.library.scipy.sparse.storage import as_indices, pruned


@implements(sparse.issparse)
def issparse(x: Any) -> bool:
    return isinstance(x, (sparse.sparray, sparse.spmatrix))


def _shape(shape: Any) -> Any:
    if len(shape) != 2:
        raise NotImplementedError("a sparse array must have two axes here")
    if not (0 <= shape[0] < 2**31 and 0 <= shape[1] < 2**31):
        raise ValueError("the extents of a sparse array must lie between 0 and 2**31 - 1 here")
    return int(shape[0]), int(shape[1])


@outlined
def _checked(indices: Any, count: int, extent: int) -> Any:
    if len(indices) != count:
        raise ValueError("all index and data arrays must have the same length")
    if np.any((indices < 0) | (indices >= extent)):
        raise ValueError("an index is negative, or exceeds the matrix dimensions")
    return as_indices(indices)


def _vector(values: Any) -> Any:
    values = np.asarray(values)
    if values.ndim != 1:
        raise ValueError("the data and the indices of a sparse array must be vectors")
    return values


def entries_of(a: Any) -> Any:
    """With the shape, of a matrix that may be dense."""
    if issparse(a):
        return a._entries(), a.shape
    a = np.atleast_2d(np.asarray(a))
    return nonzeros(a), a.shape


def _from_pointers(format: str, is_matrix: bool, arrays: Any, shape: Any) -> Any:
    data, indices, indptr = _vector(arrays[0]), _vector(arrays[1]), as_indices(_vector(arrays[2]))
    if shape is None:
        shape = (len(indptr) - 1, np.max(indices) + 1)[:: 1 if format == "csr" else -1]
    major, minor = _shape(shape)[:: 1 if format == "csr" else -1]
    fits = len(indptr) == major + 1 and indptr[0] == 0 and indptr[-1] <= len(data)
    if not fits or np.any(np.diff(indptr) < 0):
        raise ValueError(
            "the index pointer must rise from zero, with one more item than there are rows"
        )
    indices, count = _checked(indices, len(data), minor), indptr[-1]
    return class_for(format, is_matrix)(data[:count], indices[:count], indptr, _shape(shape))


def _from_tuple(format: str, is_matrix: bool, given: Any, shape: Any, dtype: Any) -> Any:
    if len(given) == 3:
        if format != "csr" and format != "csc":
            raise TypeError("invalid input format")
        return _from_pointers(format, is_matrix, given, shape)
    if isinstance(given[0], (int, np.integer)):
        none = np.zeros(0, np.int32)
        return build(format, is_matrix, (none, none.copy(), np.zeros(0, dtype)), _shape(given))
    if format == "dia":
        return build(
            format, is_matrix, _by_columns(given[0], given[1], _shape(shape)), _shape(shape)
        )
    values, rows, columns = _vector(given[0]), _vector(given[1][0]), _vector(given[1][1])
    shape = _shape((np.max(rows) + 1, np.max(columns) + 1) if shape is None else shape)
    places = _checked(rows, len(values), shape[0]), _checked(columns, len(values), shape[1])
    return build(format, is_matrix, (*places, values), shape)


def _construct(
    format: str, is_matrix: bool, arg1: Any, shape: Any = None, dtype: Any = None, copy: Any = False
) -> Any:
    if isinstance(arg1, tuple):
        made = _from_tuple(format, is_matrix, arg1, shape, dtype)
    elif issparse(arg1) and arg1.format == format and (format == "csr" or format == "csc"):
        made = class_for(format, is_matrix)(arg1.data, arg1.indices, arg1.indptr, arg1.shape)
    else:
        if not (is_matrix or issparse(arg1) or np.asarray(arg1).ndim == 2):
            refuse("a sparse array that has not two axes")
        made = build(format, is_matrix, *entries_of(arg1))
    if shape is not None and made.shape != _shape(shape):
        raise ValueError("inconsistent shapes")
    if dtype is not None and made.dtype != np.dtype(dtype):
        return made.astype(dtype)
    return made.copy() if copy else made


def _constructor(format: str, is_matrix: bool, caller: Any, /, *args: Any, **named: Any) -> Any:
    return caller.call(_construct, format, is_matrix, *args, **named)


for _key, _class in CLASSES.items():
    implements(vars(_class)["stands_for"], is_rule=True)(partial(_constructor, *_key))


@outlined
def _places(offset: int, shape: Any) -> Any:
    """Those of a diagonal."""
    steps = np.arange(max(min(shape[0] + min(offset, 0), shape[1] - max(offset, 0)), 0))
    return as_indices(steps - min(offset, 0)), as_indices(steps + max(offset, 0))


def _joined(pieces: Any) -> Any:
    rows, columns = [piece[0] for piece in pieces], [piece[1] for piece in pieces]
    return np.concatenate(rows), np.concatenate(columns), np.concatenate([p[2] for p in pieces])


def _by_columns(data: Any, offsets: Any, shape: Any) -> Any:
    """The entries of diagonals that are lined up with the columns."""
    data, offsets, pieces = np.atleast_2d(np.asarray(data)), np.atleast_1d(offsets), []
    if len(data) != len(offsets):
        raise ValueError("number of diagonals does not match the number of offsets")
    for k in range(len(offsets)):
        rows, columns = _places(int(offsets[k]), (shape[0], min(shape[1], data.shape[1])))
        pieces.append((rows, columns, data[k][columns]))
    return pruned(*_joined(pieces))


@implements(sparse.spdiags)
def spdiags(data: Any, diags: Any, m: Any = None, n: Any = None, format: Any = None) -> Any:
    shape = (np.shape(data)[-1],) * 2 if m is None else m if n is None else (m, n)
    return build(given(format, "dia"), True, _by_columns(data, diags, _shape(shape)), _shape(shape))


def _diagonals(
    is_matrix: bool, diagonals: Any, offsets: Any, shape: Any, format: Any, dtype: Any
) -> Any:
    if np.ndim(offsets) == 0:
        diagonals = [
            np.atleast_1d(np.squeeze(diagonals, 0) if np.ndim(diagonals) == 2 else diagonals)
        ]
    offsets, pieces = np.atleast_1d(offsets), []
    if len(diagonals) != len(offsets):
        raise ValueError("Different number of diagonals and offsets.")
    shape = _shape((np.size(diagonals[0]) + abs(offsets[0]),) * 2 if shape is None else shape)
    for k, diagonal in enumerate(diagonals):
        (rows, columns), values = _places(int(offsets[k]), shape), np.atleast_1d(diagonal)
        values = values.astype(np.result_type(values, 1.0) if dtype is None else dtype)
        if len(values) < len(rows) and len(values) != 1:
            raise ValueError(f"the length of diagonal {k} does not agree with the shape {shape}")
        pieces.append((rows, columns, np.broadcast_to(values[: len(rows)], len(rows)).copy()))
    return build(given(format, "dia"), is_matrix, pruned(*_joined(pieces)), shape)


@implements(sparse.diags)
def diags(
    diagonals: Any, offsets: Any = 0, shape: Any = None, format: Any = None, dtype: Any = None
) -> Any:
    return _diagonals(True, diagonals, offsets, shape, format, dtype)


@implements(sparse.diags_array)
def diags_array(
    diagonals: Any, /, *, offsets: Any = 0, shape: Any = None, format: Any = None, dtype: Any = None
) -> Any:
    return _diagonals(False, diagonals, offsets, shape, format, dtype)


def _eye(is_matrix: bool, m: Any, n: Any, k: Any, dtype: Any, format: Any) -> Any:
    shape = _shape((m, given(n, m)))
    rows, columns = _places(int(k), shape)
    return build(given(format, "dia"), is_matrix, (rows, columns, np.ones(len(rows), dtype)), shape)


@implements(sparse.eye)
def eye(m: Any, n: Any = None, k: Any = 0, dtype: Any = float, format: Any = None) -> Any:
    return _eye(True, m, n, k, dtype, format)


@implements(sparse.eye_array)
def eye_array(m: Any, n: Any = None, *, k: Any = 0, dtype: Any = float, format: Any = None) -> Any:
    return _eye(False, m, n, k, dtype, format)


@implements(sparse.identity)
def identity(n: Any, dtype: Any = float, format: Any = None) -> Any:
    return _eye(True, n, n, 0, dtype, format)


_all_matrices = Intrinsic("all matrices")
"""`(value)`: whether no sparse array can be anywhere in some lists and tuples."""


@implements(_all_matrices, is_rule=True)
def _lacks_arrays(caller: Any, value: Any) -> Any:
    todo = [caller.allocated(value).type]
    while todo:
        for part in parts(todo.pop()):
            if isinstance(part, List):
                todo += [caller.field_type(part, name) for name in part.fields]
            elif isinstance(part, Heap) and not getattr(part.cls, "_is_matrix", True):
                return caller.lift(False)
    return caller.lift(True)


@implements(sparse.kron)
def kron(A: Any, B: Any, format: Any = None) -> Any:
    ((i, j, a), outer), ((k, m, b), inner) = entries_of(A), entries_of(B)
    shape = _shape((outer[0] * inner[0], outer[1] * inner[1]))
    rows, columns = (i[:, None] * inner[0] + k).ravel(), (j[:, None] * inner[1] + m).ravel()
    return build(
        given(format, "coo"), _all_matrices((A, B)), (rows, columns, np.outer(a, b).ravel()), shape
    )


@implements(sparse.kronsum)
def kronsum(A: Any, B: Any, format: Any = None) -> Any:
    dtype = np.result_type(entries_of(A)[0][2], entries_of(B)[0][2])
    first, second = (_eye(_all_matrices((A, B)), x.shape[0], None, 0, dtype, "coo") for x in (A, B))
    return (kron(second, A) + kron(B, first)).asformat(format)


def _assembled(
    placed: Any, heights: Any, widths: Any, is_matrix: bool, format: Any, dtype: Any
) -> Any:
    tops, lefts, pieces = np.cumsum(heights) - heights, np.cumsum(widths) - widths, []
    for i, j, (rows, columns, values), shape in placed:
        if shape != (heights[i], widths[j]):
            raise ValueError(f"the block at {i}, {j} has incompatible dimensions")
        typed = values if dtype is None else values.astype(dtype)
        pieces.append((rows + int(tops[i]), columns + int(lefts[j]), typed))
    return build(
        given(format, "coo"), is_matrix, _joined(pieces), _shape((heights.sum(), widths.sum()))
    )


def _grid(blocks: Any, is_matrix: bool, format: Any, dtype: Any) -> Any:
    heights = np.zeros(len(blocks), np.int64)
    widths = np.zeros(len(blocks[0]), np.int64)
    placed = []
    for i, row in enumerate(blocks):
        if len(row) != len(widths):
            raise ValueError("blocks must be 2-D")
        for j, block in enumerate(row):
            if block is not None:
                entries, shape = entries_of(block)
                heights[i], widths[j] = shape
                placed.append((i, j, entries, shape))
    return _assembled(placed, heights, widths, is_matrix, format, dtype)


@implements(sparse.bmat)
def bmat(blocks: Any, format: Any = None, dtype: Any = None) -> Any:
    return _grid(blocks, _all_matrices(blocks), format, dtype)


@implements(sparse.block_array)
def block_array(blocks: Any, *, format: Any = None, dtype: Any = None) -> Any:
    return _grid(blocks, False, format, dtype)


@implements(sparse.hstack)
def hstack(blocks: Any, format: Any = None, dtype: Any = None) -> Any:
    return _grid([blocks], _all_matrices(blocks), given(format, "csr"), dtype)


@implements(sparse.vstack)
def vstack(blocks: Any, format: Any = None, dtype: Any = None) -> Any:
    return _grid([[block] for block in blocks], _all_matrices(blocks), given(format, "csr"), dtype)


@implements(sparse.block_diag)
def block_diag(mats: Any, format: Any = None, dtype: Any = None) -> Any:
    placed: Any = [(k, k, *entries_of(block)) for k, block in enumerate(mats)]
    heights, widths = np.array([p[3][0] for p in placed]), np.array([p[3][1] for p in placed])
    return _assembled(placed, heights, widths, _all_matrices(mats), format, dtype)


@implements(sparse.find)
def find(A: Any) -> Any:
    rows, columns, values = summed(*entries_of(A))
    return rows[values != 0], columns[values != 0], values[values != 0]
