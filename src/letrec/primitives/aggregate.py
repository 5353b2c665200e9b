"""Tuples and unions: values made of other values, with no identity.

Taking `NULL` apart gives `NULL`, so an absent shadow needs no test until it is written to.
"""

from typing import Any

import numpy as np

from letrec.ir.nodes import NULL, Apply
from letrec.ir.primitive import Primitive, Role, Roles, require
from letrec.ir.types import BOOL, Array, Heap, Opaque, Tuple, Type, Union, same_representation
from letrec.primitives.values import Tagged, empty


def _make_tuple(node: Apply) -> Type:
    return Tuple((arg.type for arg in node.args), tuple if node.attr is None else node.attr)


def _tuple_get(node: Apply) -> Type:
    source = node.args[0].type
    require(isinstance(source, Tuple) and 0 <= node.attr < len(source.items), node, "that item")
    assert isinstance(source, Tuple)
    return source.items[int(node.attr)]


def _retag(node: Apply) -> Type:
    pairs = [(member, node.type.member(member.key)) for member in node.args[0].type.members]
    alike = all(same_representation(member, other) for member, other in pairs if other)
    require(alike, node, "members with one key to have one representation")
    return node.type


def _run_retag(node: Apply, value: Any) -> Any:
    source = node.args[0].type
    if not isinstance(source, Union):
        return Tagged(source.key, value) if isinstance(node.type, Union) else value
    if value is NULL:
        return empty(node.type)
    if node.type.member(value.key) is None:
        raise AssertionError(f"{value} is no {node.type}")
    return value if isinstance(node.type, Union) else value.value


def _has_tag(node: Apply) -> Type:
    require(isinstance(node.args[0].type, Union), node, "a union")
    return BOOL


def _is_null(node: Apply) -> Type:
    require(isinstance(node.args[0].type, Array | Heap | Opaque), node, "a reference")
    return BOOL


_SHOWN, _ASKED = Roles(Role.VIEWED, ...), Roles(Role.VALUE)

MAKE_TUPLE = Primitive("tuple", _make_tuple, lambda node, *items: items, roles=_SHOWN)
"""`tuple[kind](*items)`. Without a kind it is a plain tuple."""
TUPLE_GET = Primitive(
    "tuple.get",
    _tuple_get,
    lambda node, items: empty(node.type) if items is NULL else items[node.attr],
    roles=_SHOWN,
)
"""`tuple.get[index](tuple)`."""
RETAG = Primitive("retag", _retag, _run_retag, roles=_SHOWN)
"""The same value at the node's type: into a union, out of one, or between two.

The value must be a member of that type, so narrowing stays behind the test that justifies it.
"""
HAS_TAG = Primitive(
    "has_tag",
    _has_tag,
    lambda node, value: np.bool_(value is not NULL and value.key in node.attr),
    roles=_ASKED,
)
"""`has_tag[keys](union)`: whether the value is one of the members with these keys."""
IS_NULL = Primitive("is_null", _is_null, lambda node, value: np.bool_(value is NULL), roles=_ASKED)
