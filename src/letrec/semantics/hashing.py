"""`hash`, for every type."""

import sys
from enum import Enum

import numpy as np

from letrec.host.reflection import is_generated
from letrec.infer.classes import class_of, methods_of
from letrec.infer.interface import Context, rule
from letrec.ir.builder import constant
from letrec.ir.nodes import Node
from letrec.ir.types import NONE, STR, Heap, Scalar, Static
from letrec.library.python import hashing
from letrec.primitives.heap import ADDRESS
from letrec.primitives.text import STR_HASH
from letrec.semantics.attributes import refuse_opaque
from letrec.semantics.objects import compared_fields


@rule(hash, hashing.hash_of)
def _hash(e: Context, key: Node, /) -> Node:
    """What Python hashes by its address gets some other number that it keeps."""
    type_, cls = key.type, methods_of(key.type)
    refuse_opaque(e, key)
    if isinstance(type_, Scalar):
        return e.call(hashing.hash_number, key)
    if type_ is STR:
        return e.emit(STR_HASH, key)
    if isinstance(type_, Static):
        if isinstance(member := type_.value, Enum):
            mixed = isinstance(member, int | float | str)
            return _hash(e, e.lift(member.value if mixed else member.name or ""))
        return constant(hash(None) if type_ is NONE and sys.version_info >= (3, 12) else 0)
    if issubclass(cls, complex | np.complexfloating):
        return e.call(hashing.hash_complex, key)
    method = e.class_member(cls, "__hash__")
    if method is None:
        e.invalid(TypeError, f"unhashable type: '{class_of(type_).__name__}'", certain=True)
    if isinstance(type_, Heap) and method is object.__hash__:
        return e.call(hashing.right, e.emit(ADDRESS, key), 4)
    if method is tuple.__hash__:
        return e.call(hashing.hash_items, key)
    if is_generated(method):
        return e.call(hashing.hash_items, compared_fields(e, key, method))
    return e.call(method, key)
