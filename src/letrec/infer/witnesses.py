"""Telling what Python refuses from what only letrec lacks, by trying the call on samples.

The library is written for the usual types, so its failing on others shows nothing about NumPy's.
"""

import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from letrec.dataclass import dataclass
from letrec.host.closures import maker_of_kind
from letrec.host.reflection import is_foreign
from letrec.infer.classes import class_of
from letrec.infer.kinds import Template
from letrec.infer.targets import is_harmless
from letrec.ir.nodes import Apply, Constant, Graph, Node
from letrec.ir.types import ITEM, STR, Array, Heap, List, Record, Scalar, Static, Tuple, Type
from letrec.primitives.aggregate import MAKE_TUPLE
from letrec.primitives.failure import python_scalar

_LARGEST_SIZE = 100
"""A constant may be an extent, and a trial must be quick."""
_DEEPEST = 6

FieldType = Callable[[Heap, str], Type]


class NoTrial(Exception):
    """The call cannot be tried: it has effects, would run the user's code, or has no samples."""


@dataclass(slots=True)
class Operation:
    """A call of a builtin or of the library that is being written."""

    target: Any
    args: Sequence[Node]
    keywords: Mapping[str, Node]
    graph: Graph
    jumps: int
    """Where it started: the graph, and how many jumps were pending."""

    def trial(self, field_type: FieldType) -> Exception | None:
        """What the real function raises for arguments of these types."""
        if not is_harmless(self.target):
            raise NoTrial
        args = [_of_node(arg, field_type) for arg in self.args]
        keywords = {name: _of_node(arg, field_type) for name, arg in self.keywords.items()}
        try:
            with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
                self.target(*args, **keywords)
        except Exception as error:
            return error
        return None


def _of_node(value: Node, field_type: FieldType) -> Any:
    if isinstance(value, Constant) and (isinstance(value.type, Scalar) or value.type is STR):
        known = python_scalar(value.value, value.type)
        if isinstance(known, int | np.integer) and known > _LARGEST_SIZE:
            raise NoTrial
        return known
    if isinstance(value, Apply) and value.op is MAKE_TUPLE and isinstance(value.type, Tuple):
        return _of_items(value.type.kind, [_of_node(item, field_type) for item in value.args])
    return _of_type(value.type, field_type, 0)


def _of_items(kind: Any, items: list[Any]) -> Any:
    if kind is tuple or kind is list:
        return kind(items)
    if isinstance(kind, Template):
        return _TEXT
    if isinstance(kind, type) and maker_of_kind(kind) is kind:
        return kind(complex(*items)) if issubclass(kind, np.generic) else kind(*items)
    raise NoTrial


_TEXT = "1"
"""It is also a number, so that where a string may do, this one does."""


def _of_type(type_: Type, field_type: FieldType, depth: int) -> Any:
    def inner(part: Type) -> Any:
        return _of_type(part, field_type, depth + 1)

    match type_:
        case _ if depth > _DEEPEST:
            pass
        case _ if type_ is STR:
            return _TEXT
        case Scalar():
            return class_of(type_)(1)
        case Array():
            # Its elements are valid indices, and as a matrix it is the identity.
            places = np.indices((2,) * type_.rank).sum(axis=0)
            return np.array(places % 2 == 0, type_.dtype)
        case Static(value=value) if _is_inert(value):
            return value
        case Tuple():
            return _of_items(type_.kind, list(map(inner, type_.items)))
        case List():
            return type_.cls(inner(item) for item in field_type(type_, ITEM).members * 2)
        case Record() if type_.cls is dict:
            return {name: inner(field_type(type_, name)) for name in type_.fields}
    raise NoTrial


def _is_inert(value: Any) -> bool:
    if isinstance(value, type):
        return is_foreign(value.__module__)
    return value is None or value is Ellipsis or isinstance(value, np.dtype | np.ufunc)
