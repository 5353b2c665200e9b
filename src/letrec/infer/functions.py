"""Which of Python's functions are typed by their definition and what they capture."""

import dis
from functools import lru_cache, partial
from types import CodeType, FunctionType, MethodType
from typing import Any

from letrec.host.closures import captured_by, defaults_of, nested_code
from letrec.host.reflection import POOL, is_foreign, is_generated
from letrec.ir.components import reachable

_MAX_HELD_CLOSURES = 8


def is_users_function(target: Any) -> bool:
    if not isinstance(target, FunctionType) or is_generated(target):
        return False
    return not is_foreign(target.__globals__.get("__name__"))


def is_plain_closure(value: Any) -> bool:
    """Whether a function or `partial` may be made afresh, and is no more than what it holds."""
    if not _is_local(value):
        return False
    inner = reachable(_held(value), _held)
    return value not in inner and len(inner) <= _MAX_HELD_CLOSURES


def _is_local(value: Any) -> bool:
    if type(value) is partial:
        return not vars(value).keys() - {POOL} and all(type(name) is str for name in value.keywords)
    if not is_users_function(value) or vars(value).keys() - {POOL}:
        return False
    return "<" in value.__code__.co_qualname and not _assigns_captured(value.__code__)


def _held(function: Any) -> list[Any]:
    """The other such functions that one holds by value, which its type has to spell out."""
    if type(function) is partial:
        todo = [function.func, *function.args, *function.keywords.values()]
    else:
        todo = [x for x in captured_by(function) if x is not function]
        todo += defaults_of(function).values()
    found = []
    while todo:
        if type(value := todo.pop()) is tuple:
            todo += value
        elif type(value) is MethodType:
            todo.append(value.__func__)
        elif _is_local(value):
            found.append(value)
    return found


@lru_cache(maxsize=1024)
def _assigns_captured(code: CodeType) -> bool:
    return any(
        step.opname in ("STORE_DEREF", "DELETE_DEREF") and step.argval in code.co_freevars
        for inner in nested_code(code)
        for step in dis.get_instructions(inner)
    )
