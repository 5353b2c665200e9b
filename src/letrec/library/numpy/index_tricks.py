"""The objects that build arrays from subscripts: `np.r_`, `np.c_`, `np.mgrid` and their like."""

from typing import Any

import numpy as np

from letrec.library.intrinsics import expand, is_complex, promoted, refuse
from letrec.library.numpy.creation import array, as_operand, asarray, with_rank
from letrec.library.numpy.grids import arange, linspace, meshgrid
from letrec.library.numpy.joining import concatenate
from letrec.library.python.sequences import each
from letrec.library.registry import implements


def _values(item: Any) -> Any:
    """A slice stands for a range, or with an imaginary step for that many even steps."""
    if isinstance(item, str):
        refuse("a string among the subscripts of `np.r_` or `np.c_`")
    if not isinstance(item, slice):
        return as_operand(item)
    start = 0 if item.start is None else item.start
    if is_complex(item.step):
        return linspace(start, item.stop, int(abs(item.step)))
    return arange(start, item.stop, item.step)


def _as_block(value: Any, dtype: Any, by_columns: bool) -> Any:
    block = with_rank(asarray(value, dtype), 1)
    return expand(block, 1) if by_columns and block.ndim == 1 else block


@implements(type(np.r_).__getitem__)
def joined(trick: Any, key: Any) -> Any:
    return _joined(trick is np.c_, *each(_values, key if isinstance(key, tuple) else (key,)))


def _joined(by_columns: bool, *values: Any) -> Any:
    blocks = each(_as_block, values, promoted(*values), by_columns)
    return concatenate(blocks, -1 if by_columns else 0)


@implements(type(np.mgrid).__getitem__)
def grid(trick: Any, key: Any) -> Any:
    if isinstance(key, slice):
        return _values(key)
    lines = each(_values, key)
    grids = meshgrid(
        *each(asarray, lines, promoted(*lines)), sparse=trick is np.ogrid, indexing="ij"
    )
    return grids if trick is np.ogrid else array(grids)


@implements(type(np.s_).__getitem__)
def subscript(trick: Any, item: Any) -> Any:
    return (item,) if trick is np.index_exp and not isinstance(item, tuple) else item
