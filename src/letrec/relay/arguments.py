"""Arguments from Python, held to a function's Relay signature.

Python's numbers and arrays without axes become NumPy scalars where a parameter or an item of a
tuple wants one. Nothing else is converted, and nothing is converted inside data or a reference.
There are two walks: over values for the interpreter, and over types for compiled code.
"""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from letrec.host.wrappers import Lowered
from letrec.infer.interface import Caller
from letrec.interpreter import Closure, Reference
from letrec.ir import types as ir
from letrec.ir.builder import constant
from letrec.ir.nodes import Node
from letrec.primitives.scalar import EQUAL
from letrec.relay.source import QuotedPosition
from letrec.relay.types import Compound, Tensor, Type, agree
from letrec.relay.values import DataValue
from letrec.relay.walking import Walk
from letrec.semantics.elements import extents, supported, to_element
from letrec.semantics.numbers import as_scalar

_PYTHON_KINDS = {bool: "b", int: "iuf", float: "f"}
"""The kinds of dtype that each of Python's numbers may stand for."""


def _converts(cls: type, wanted: Tensor) -> bool:
    kind = "i" if "int" in wanted.dtype else wanted.dtype[0]
    return not wanted.shape and kind in _PYTHON_KINDS.get(cls, "") and "x" not in wanted.dtype


def _fields(cls: Any, wanted: Compound) -> dict[str, Type] | None:
    """The types of the attributes of an object of this class, if it is of the wanted type."""
    if wanted.head == "ref":
        return {"value": wanted.parts[0]} if cls is Reference else None
    if (
        isinstance(cls, type)
        and issubclass(cls, DataValue)
        and cls._declaration.owner is wanted.head
    ):
        types = cls._declaration.field_types(wanted.parts)
        return dict(zip(cls.__match_args__, types, strict=True))
    return None


def _items(wanted: Type, count: int) -> tuple[Type, ...]:
    """The items of the wanted type, if it is a tuple of so many."""
    is_tuple = isinstance(wanted, Compound) and wanted.head == "tuple"
    return wanted.parts if is_tuple and len(wanted.parts) == count else ()  # type: ignore[union-attr]


def _refusal(what: str, wanted: Type, found: object) -> str:
    return f"{what} needs {wanted}, not {found}"


def admit(value: Any, wanted: Type, what: str, interpreted: Callable[[Any], Any]) -> Any:
    """A value for the interpreter. `interpreted` makes a Relay function callable there."""
    if isinstance(wanted, Tensor) and _converts(type(value), wanted):
        return np.dtype(wanted.dtype).type(value)
    if isinstance(wanted, Tensor) and type(value) is np.ndarray and value.ndim == 0:
        value = value[()]
    if type(value) is tuple and (items := _items(wanted, len(value))):
        pairs = zip(value, items, strict=True)
        return tuple([admit(item, type_, what, interpreted) for item, type_ in pairs])
    if isinstance(wanted, Compound) and wanted.head == "fn" and isinstance(value, Lowered):
        return interpreted(value)
    todo, seen = [(value, wanted)], set()
    while todo:
        part, type_ = todo.pop()
        if (id(part), type_) not in seen:
            seen.add((id(part), type_))
            todo += _value_parts(part, type_, what)
    return value


def _value_parts(value: Any, wanted: Type, what: str) -> list[tuple[Any, Type]]:
    found: object = f"a Python {type(value).__name__}"
    if isinstance(value, np.generic) or (type(value) is np.ndarray and value.ndim):
        found = Tensor(value.shape, value.dtype.name)
    if isinstance(wanted, Tensor):
        if isinstance(found, Tensor) and (found.dtype, found.rank) == (wanted.dtype, wanted.rank):
            if not agree(found.shape, wanted.shape):
                raise ValueError(_refusal(what, wanted, found))
            return []
    elif not isinstance(wanted, Compound) or (wanted.head == "fn" and isinstance(value, Closure)):
        return []
    elif wanted.head == "tuple" and type(value) is tuple and len(value) == len(wanted.parts):
        return list(zip(value, wanted.parts, strict=True))
    elif (fields := _fields(type(value), wanted)) is not None:
        return [(getattr(value, name), type_) for name, type_ in fields.items()]
    raise TypeError(_refusal(what, wanted, found))


def write_admission(e: Caller, value: Node, wanted: Type, what: str) -> Node:
    """`admit` in compiled code. Extents inside data are left to the operators that meet them."""
    if isinstance(wanted, Tensor):
        return e.split(value, lambda member: _write_tensor(e, member, wanted, what))
    found = value.type
    is_tuple = isinstance(found, ir.Tuple) and found.kind is tuple
    if is_tuple and (items := _items(wanted, len(parts := e.unpack(value)))):
        pairs = zip(parts, items, strict=True)
        return e.pack([write_admission(e, item, type_, what) for item, type_ in pairs])
    todo: list[tuple[ir.Type, Type]] = [(found, wanted)]
    seen = set()
    while todo:
        if (pair := todo.pop()) not in seen:
            seen.add(pair)
            for member in pair[0].members:
                todo += _type_parts(e, member, pair[1], what)
    return value


def _write_tensor(e: Caller, value: Node, wanted: Tensor, what: str) -> Node:
    value = as_scalar(e, value)
    if isinstance(found := value.type, ir.Scalar):
        is_python = found.origin is ir.Origin.PYTHON
        if _converts(type(found.dtype.type(0).item()), wanted) and (
            is_python or found.dtype.name == wanted.dtype
        ):
            return to_element(e, value, supported(e, np.dtype(wanted.dtype)))
    _type_parts(e, found, wanted, what)
    for axis, (extent, size) in enumerate(zip(extents(e, value), wanted.shape, strict=True)):
        if size is not None:
            message = _refusal(what, wanted, f"an extent of {{}} on axis {axis}")
            e.check(e.emit(EQUAL, extent, constant(size)), ValueError, message, extent)
    return value


def _type_parts(e: Caller, found: ir.Type, wanted: Type, what: str) -> list[tuple[ir.Type, Type]]:
    if isinstance(wanted, Tensor):
        is_numpy = isinstance(found, ir.Scalar) and found.origin is not ir.Origin.PYTHON
        rank = found.rank if isinstance(found, ir.Array) and found.rank else 0 if is_numpy else None
        dtype = found.dtype.name if isinstance(found, ir.Scalar | ir.Array) else None
        if (dtype, rank) == (wanted.dtype, wanted.rank):
            return []
    elif not isinstance(wanted, Compound):
        return []
    elif wanted.head == "fn":
        if isinstance(found, ir.Static) and isinstance(found.value, Lowered):
            return []
        if isinstance(found, ir.Tuple) and isinstance(
            getattr(found.kind, "position", 0), QuotedPosition
        ):
            return []
    elif wanted.head == "tuple":
        if isinstance(found, ir.Tuple) and found.key == ("tuple", tuple, len(wanted.parts)):
            return list(zip(found.items, wanted.parts, strict=True))
    elif isinstance(found, ir.Record) and (fields := _fields(found.cls, wanted)) is not None:
        return [(e.field_type(found, name), type_) for name, type_ in fields.items()]
    e.invalid(TypeError, _refusal(what, wanted, found), certain=True)


def from_json(data: Any, wanted: Type, classes: Mapping[str, type[DataValue]]) -> Walk[Any]:
    """JSON data as a value: lists for tensors and tuples, `{"Cons": [...]}` and `{"ref": ...}`."""
    refusal = TypeError(f"its type must be {wanted}")
    if isinstance(wanted, Tensor):
        items = np.array(data, object)
        if not all(_converts(type(item), Tensor((), wanted.dtype)) for item in items.flat):
            raise refusal
        return np.array(data, wanted.dtype)[()]
    if not isinstance(wanted, Compound) or wanted.head == "fn":
        raise TypeError(f"a value of type {wanted} cannot be given as JSON")
    make: Callable[..., Any] = lambda *items: items  # noqa: E731
    types = wanted.parts
    if wanted.head != "tuple":
        tag = next(iter(data)) if isinstance(data, dict) and len(data) == 1 else ""
        cls = Reference if tag == "ref" else classes.get(tag)
        if cls is None or (fields := _fields(cls, wanted)) is None:
            raise refusal
        make, types, data = cls, tuple(fields.values()), [data[tag]] if tag == "ref" else data[tag]
    if not isinstance(data, list) or len(data) != len(types):
        raise refusal
    parts = []
    for item, type_ in zip(data, types, strict=True):
        parts.append((yield from_json(item, type_, classes)))
    return make(*parts)
