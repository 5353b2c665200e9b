"""Calling the C and Fortran routines that NumPy and SciPy ship: LAPACK and the distributions."""

import ctypes
from contextlib import ExitStack
from functools import cache
from typing import Any

import numpy as np

from letrec.host.routines import Foreign
from letrec.ir.nodes import Apply
from letrec.ir.primitive import Effect, Primitive, require
from letrec.ir.types import NONE, Array, Handle, Scalar, Type


def _typing(node: Apply) -> Type:
    passable = all(isinstance(arg.type, Scalar | Array | Handle) for arg in node.args)
    require(passable and isinstance(node.attr, Foreign), node, "scalars, arrays or a generator")
    return NONE if node.attr.result is None else Scalar(node.attr.result)


@cache
def _function(routine: Foreign) -> Any:
    dtype = None if routine.is_fortran else routine.result
    result = None if dtype is None else np.ctypeslib.as_ctypes_type(dtype)
    return ctypes.CFUNCTYPE(result)(routine.address())


def _run(node: Apply, *values: Any) -> Any:
    routine: Foreign = node.attr
    if routine.is_fortran:
        cells = [*map(np.asarray, values), np.zeros((), routine.result)]
        _function(routine)(*(ctypes.c_void_p(cell.ctypes.data) for cell in cells))
        return None if routine.result is None else cells[-1][()]
    with ExitStack() as locks:
        args: list[Any] = []
        for value, arg in zip(values, node.args, strict=True):
            if isinstance(arg.type, Handle):
                locks.enter_context(value.bit_generator.lock)
                args.append(value.bit_generator.ctypes.bit_generator)
            elif isinstance(arg.type, Array):
                args.append(ctypes.c_void_p(value.ctypes.data))
            else:
                args.append(np.ctypeslib.as_ctypes_type(value.dtype)(value.item()))
        result = _function(routine)(*args)
    return None if routine.result is None else routine.result.type(result)


FOREIGN = Primitive("foreign", _typing, _run, Effect.READ | Effect.WRITE)
"""`foreign[routine](*operands)`. It has no derivative.

An array is passed as the address of its first element, and may be written only if the caller has
just made it. A `np.random.Generator` is passed as its `bitgen_t *`, with its lock held.
"""


def draws(node: Apply) -> bool:
    """Whether the node advances a generator, an effect that Python sees."""
    return node.op is FOREIGN and any(isinstance(arg.type, Handle) for arg in node.args)
