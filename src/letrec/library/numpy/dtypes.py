"""Dtypes. They are part of an array's type, so all of this is settled while compiling."""

from functools import cache
from typing import Any

import numpy as np

from letrec.library.intrinsics import promoted
from letrec.library.registry import compile_time, implements

BOOL, INT, FLOAT, COMPLEX = map(np.dtype, (bool, int, float, complex))


@implements(np.dtype)
@compile_time
def as_dtype(dtype: Any, /) -> Any:
    return np.dtype(dtype)


@implements(np.promote_types)
@compile_time
def promote_types(a: Any, b: Any, /) -> Any:
    return np.promote_types(a, b)


@compile_time
def accumulator(given: Any, dtype: Any) -> Any:
    """The dtype in which NumPy sums and multiplies, unless one is given."""
    return np.sum(np.zeros(1, dtype), dtype=given).dtype


def widest_dtype(items: Any) -> Any:
    """The dtype of an array made of these scalars or arrays."""
    dtype = promoted(items[0])
    for item in items:
        dtype = promote_types(dtype, promoted(item))
    return dtype


@compile_time
def require_castable(source: Any, target: Any) -> None:
    if not np.can_cast(source, target, "same_kind"):
        raise TypeError(f"cannot cast a result of dtype {source} into an array of dtype {target}")


@compile_time
def _zero(dtype: Any) -> Any:
    return np.dtype(dtype).type(0)


@implements(np.result_type)
def result_type(*arrays_and_dtypes: Any) -> Any:
    values: Any = ()
    for item in arrays_and_dtypes:
        is_value = isinstance(item, (np.ndarray, np.generic, int, float, complex))
        values += (item if is_value else _zero(item),)
    return promoted(*values)


@compile_time
def _can_cast(source: Any, target: Any, casting: Any) -> bool:
    return np.can_cast(source, target, casting)


@implements(np.can_cast)
def can_cast(from_: Any, to: Any, casting: str = "safe") -> bool:
    source = from_.dtype if isinstance(from_, (np.ndarray, np.generic)) else from_
    return _can_cast(source, to, casting)


@implements(np.issubdtype, test=np.issubdtype)
@implements(np.isdtype, test=np.isdtype)
@compile_time
def _is_of_kind(test: Any, dtype: Any, kind: Any, /) -> bool:
    return test(dtype, kind)


@implements(np.isscalar)
def isscalar(element: Any) -> bool:
    return isinstance(element, (np.generic, int, float, complex, str))


@cache
def _as_class(limits: Any, dtype: Any) -> type:
    """`limits(dtype)` as a class of NumPy's, whose attributes compiled code reads as constants."""
    source = limits(dtype)
    names = [name for name in dir(source) if not name.startswith("_")]
    attributes = {name: getattr(source, name) for name in names}
    return type(limits.__name__, (), {"__module__": "letrec.limits", **attributes})


@implements(np.finfo)
@compile_time
def finfo(dtype: Any, /) -> Any:
    return _as_class(np.finfo, np.dtype(dtype))


@implements(np.iinfo)
@compile_time
def iinfo(dtype: Any, /) -> Any:
    return _as_class(np.iinfo, np.dtype(dtype))


@compile_time
def _item_size(dtype: Any) -> int:
    return dtype.itemsize


@implements(np.ndarray.itemsize, np.generic.itemsize)
def itemsize(a: Any) -> int:
    return _item_size(a.dtype)


@implements(np.ndarray.nbytes)
def nbytes(a: Any) -> int:
    return a.size * itemsize(a)


@implements(np.iterable)
def iterable(y: Any) -> bool:
    return y.ndim > 0 if isinstance(y, np.ndarray) else hasattr(y, "__iter__")


@compile_time
def numpy_is_at_least(version: str) -> bool:
    return np.lib.NumpyVersion(np.__version__) >= version
