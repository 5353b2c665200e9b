"""Matrices that are put together from parts."""

from typing import Any

import numpy as np
from scipy import linalg

from letrec.library.intrinsics import primitive, refuse
from letrec.library.numpy.arguments import ArrayLike, implements
from letrec.library.numpy.complex_parts import conj
from letrec.library.numpy.creation import array
from letrec.library.numpy.shapes import at_least_1d, at_least_2d
from letrec.library.scipy.linalg.conventions import single
from letrec.primitives.array import RESTRIDE


def _vector(c: Any) -> Any:
    if np.ndim(c) > 1:
        refuse("a stack of vectors in this function of `scipy.linalg`")
    return at_least_1d(c)


@implements(linalg.block_diag)
def block_diag(*arrs: Any) -> Any:
    if len(arrs) == 0:
        return np.zeros((1, 0))
    rows, columns, sample = 0, 0, np.zeros(0, np.asarray(arrs[0]).dtype)
    for given in arrs:
        block = single(at_least_2d(np.asarray(given)))
        rows, columns = rows + block.shape[0], columns + block.shape[1]
        sample = np.zeros(0, np.result_type(sample, block))
    whole, row, column = np.zeros((rows, columns), sample.dtype), 0, 0
    for given in arrs:
        block = at_least_2d(np.asarray(given))
        whole[row : row + block.shape[0], column : column + block.shape[1]] = block
        row, column = row + block.shape[0], column + block.shape[1]
    return whole


@implements(linalg.toeplitz)
def toeplitz(c: ArrayLike, r: ArrayLike = None) -> Any:
    column = _vector(c)
    row = conj(column) if r is None else _vector(r)
    return _by_diagonals(column, row[1:], len(row))


@implements(linalg.circulant)
def circulant(c: ArrayLike) -> Any:
    column = _vector(c)
    return _by_diagonals(column, column[:0:-1], len(column))


def _by_diagonals(column: Any, above: Any, width: int) -> Any:
    values = np.concatenate((column[::-1], above))
    return array(primitive(RESTRIDE, ((0,), (0,)), values, len(column), width)[::-1])
