"""Enums. Each member is a type of its own, so what is done to it is done while compiling."""

from collections.abc import Callable
from enum import Enum, EnumType, Flag
from functools import partial, reduce
from itertools import combinations
from operator import and_, eq, or_, xor
from types import FunctionType
from typing import Any

from letrec.host.reflection import is_foreign
from letrec.infer.classes import class_of
from letrec.infer.interface import Context, rule
from letrec.infer.memory import is_literal, plain
from letrec.ir.builder import constant
from letrec.ir.nodes import Node
from letrec.ir.types import Static

_MOST_FLAGS = 6
_NO_OPERATORS = ("__init__", "__new_member__", "__str__", "__repr__", "__format__", "__call__")


def _evaluated(function: Callable[..., Any], e: Context, *args: Node) -> Node:
    values = [e.literal(arg, "an operand of an enum") for arg in args]
    try:
        result = function(*values)
    except (TypeError, ValueError, KeyError, ArithmeticError) as error:
        e.invalid(type(error), str(error), certain=True)
    if not is_literal(result):
        e.unsupported(f"this operation on {args[0].type} is not supported")
    return e.lift(result)


def _defines_operators(cls: type) -> bool:
    methods = (item for base in cls.__mro__ for item in vars(base).items())
    return any(
        name.startswith("__") and name not in _NO_OPERATORS and not is_foreign(method.__module__)
        for name, method in methods
        if isinstance(method, FunctionType)
    )


def on_members(e: Context, function: Callable[..., Any], *args: Node) -> Node | None:
    """An operator on members and constants, unless a class of the user's has a say in it."""
    classes = [class_of(arg.type) for arg in args]
    if not any(issubclass(cls, Enum) for cls in classes):
        return None
    if any(map(_defines_operators, classes)):
        return None
    if all(isinstance(arg.type, Static) for arg in args):
        return _evaluated(function, e, *args)
    if function in (or_, and_, xor) and any(issubclass(cls, Flag) for cls in classes):
        return _evaluated(function, e, *args)
    values = [plain(e, arg) for arg in args]
    return e.call(function, *values) if values != list(args) else None


def _chosen(e: Context, key: Node, members: dict[Any, Enum], absent: type[Exception]) -> Node:
    cases = [
        (e.call(eq, key, value), partial(constant, member)) for value, member in members.items()
    ]
    return e.first_case(cases, lambda: e.throw(e.call(absent, key)))


def member_by_value(e: Context, cls: Any, value: Node) -> Node:
    members = list(cls.__members__.values())
    if class_of(value.type) is cls:
        return value
    if issubclass(cls, Flag) and len(cls) <= _MOST_FLAGS:
        choices = (flags for count in range(len(cls) + 1) for flags in combinations(cls, count))
        members += [reduce(or_, flags, cls(0)) for flags in choices]
    lenient = issubclass(cls, int) if issubclass(cls, Flag) else "_missing_" in vars(cls)
    too_many = issubclass(cls, Flag) and len(cls) > _MOST_FLAGS
    if lenient or too_many or not all(is_literal(member.value) for member in members):
        if not is_foreign(cls._missing_.__module__):
            e.program.unrepeatable = f"compiling it ran `{cls.__name__}._missing_`"
        return _evaluated(cls, e, value)
    return _chosen(e, value, {member.value: member for member in members}, ValueError)


@rule(EnumType.__getitem__)
def _member_by_name(e: Context, cls: Node, name: Node) -> Node:
    return _chosen(e, name, dict(e.known(cls).__members__), KeyError)


for _method in (EnumType.__len__, EnumType.__contains__, Flag.__contains__, Flag.__len__):
    rule(_method)(partial(_evaluated, _method))
rule(EnumType.__bool__)(partial(_evaluated, bool))
rule(Flag.__iter__)(partial(_evaluated, tuple))
