"""Asking what class a value has, directly or in a pattern."""

from dataclasses import replace
from functools import reduce
from operator import or_
from types import NoneType, UnionType
from typing import Any

import numpy as np

from letrec.frontend import ops
from letrec.host.wrappers import Derivative
from letrec.infer.classes import class_of
from letrec.infer.interface import Context, rule
from letrec.infer.kinds import thrown
from letrec.ir.builder import constant
from letrec.ir.nodes import Node
from letrec.ir.types import BOOL, Array, Type
from letrec.library.registry import takes_unions
from letrec.semantics.attributes import get_attribute
from letrec.semantics.exceptions import ask_class, is_class_of_inexact, is_inexact
from letrec.semantics.host import call_host
from letrec.semantics.opaque import require_unmapped

_SELF_MATCHING = (bool, int, float, str, list, tuple, dict)


@rule(type)
def _type(e: Context, value: Node, /) -> Node:
    if (kind := thrown(value.type)) and not kind.exact:
        return e.pack(e.unpack(value), replace(kind, is_class=True))
    return constant(class_of(value.type))


@rule(issubclass)
def _is_subclass(e: Context, cls: Node, classes: Node, /) -> Node:
    if is_class_of_inexact(cls.type):
        return call_host(e, issubclass, BOOL, [cls, classes], raises=())
    try:
        return constant(
            issubclass(*(e.literal(x, "a class in `issubclass`") for x in (cls, classes)))
        )
    except TypeError as error:
        e.invalid(TypeError, str(error), certain=True)


@rule(callable)
@takes_unions
def _callable(e: Context, value: Node, /) -> Node:
    def can_call(member: Type) -> bool:
        return class_of(member) is Derivative or "__call__" in dir(class_of(member))

    return e.has_type(value, can_call)


@rule(isinstance)
@takes_unions
def _is_instance(e: Context, value: Node, classes: Node, /) -> Node:
    wanted = e.literal(classes, "the class in `isinstance`")
    unsure = [m for m in value.type.members if is_inexact(m) and not _is_sure(m, wanted)]
    if value.type in unsure:
        return ask_class(e, value, wanted)
    if unsure:
        return e.split(value, lambda member: _is_instance(e, member, classes))

    def seen(member: Type) -> type:
        """The library takes a list for one that it can look into."""
        cls, in_library = class_of(member), e.writing and e.writing.in_library
        return object if in_library and cls is not list and issubclass(cls, list) else cls

    def refuse_mapped(member: Node) -> None:
        if isinstance(member.type, Array):
            require_unmapped(e, member, "the class")

    try:
        if issubclass(np.memmap, wanted) and not issubclass(np.ndarray, wanted):
            e.split(value, refuse_mapped)
        return e.has_type(value, lambda member: issubclass(seen(member), wanted))
    except TypeError as error:
        e.invalid(TypeError, str(error), certain=True)


def _is_sure(inexact: Type, wanted: Any) -> bool:
    return not is_class_of_inexact(inexact) and issubclass(class_of(inexact), wanted)


def class_union(e: Context, a: Node, b: Node) -> Node | None:
    """`A | B` on classes, which is only ever given to `isinstance`."""
    values = [e.known(a), e.known(b)]
    if not all(isinstance(value, type | NoneType | UnionType) for value in values):
        return None
    made = reduce(or_, (NoneType if value is None else value for value in values))
    return constant(e.program.class_unions.setdefault(made, made))


@rule(ops.MATCH_ARGUMENT)
def _match_argument(e: Context, subject: Node, cls: Node, index: Node) -> Node:
    pattern, position = e.known(cls), e.known(index)
    names = getattr(pattern, "__match_args__", ())
    if position < len(names):
        return get_attribute(e, subject, constant(names[position]))
    if position > 0 or not issubclass(pattern, _SELF_MATCHING):
        message = f"{pattern.__name__}() accepts {len(names)} positional sub-patterns"
        e.invalid(TypeError, message, certain=True)
    return subject
