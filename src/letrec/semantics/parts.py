"""Complex numbers and arrays, taken apart into the floats that typed IR computes with.

A complex scalar is a tuple of two floats, whose kind is its class. A complex array is read and
written through the views of its parts. A real value is its own only part.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from letrec.infer.classes import class_of
from letrec.infer.interface import Context, rule
from letrec.ir.builder import constant
from letrec.ir.nodes import Node
from letrec.ir.types import Array, Scalar, Tuple, Type
from letrec.library import intrinsics
from letrec.primitives.array import LOAD, STORE, real_views

_COMPLEX_KINDS = (complex, np.complex64, np.complex128)


def is_number(type_: Type) -> bool:
    """Whether this is a scalar, real or complex."""
    return isinstance(type_, Scalar) or (isinstance(type_, Tuple) and type_.kind in _COMPLEX_KINDS)


def is_numeric(type_: Type) -> bool:
    return isinstance(type_, Array) or is_number(type_)


def dtype_of(type_: Any) -> np.dtype[Any]:
    """The dtype of a number or an array."""
    return np.dtype(class_of(type_)) if isinstance(type_, Tuple) else type_.dtype


def is_complex(type_: Type) -> bool:
    return is_numeric(type_) and dtype_of(type_).kind == "c"


def part_type(dtype: np.dtype[Any]) -> Scalar:
    return Scalar(np.finfo(dtype).dtype if dtype.kind == "c" else dtype)


def parts(e: Context, value: Node) -> list[Node]:
    return e.unpack(value) if isinstance(value.type, Tuple) else real_views(e.builder, value)


def joined(e: Context, scalars: Sequence[Node]) -> Node:
    """The NumPy scalar that has these parts."""
    if len(scalars) == 1:
        return scalars[0]
    kind: Any = np.promote_types(dtype_of(scalars[0].type), np.complex64).type
    return e.pack(scalars, kind)


@rule(intrinsics.load)
def load(e: Context, array: Node, *indices: Node) -> Node:
    return joined(e, [e.emit(LOAD, view, *indices) for view in parts(e, array)])


@rule(intrinsics.store)
def store(e: Context, array: Node, *indices_and_value: Node) -> None:
    *indices, value = indices_and_value
    for view, part in zip(parts(e, array), parts(e, value), strict=True):
        e.emit(STORE, view, *indices, part)


@rule(intrinsics.parts)
def _parts(e: Context, value: Node) -> Node:
    return e.pack(parts(e, value))


@rule(intrinsics.is_complex)
def _is_complex(e: Context, value: Node) -> Node:
    return constant(is_complex(value.type))
