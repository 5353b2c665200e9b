"""Making and catching exceptions, and the f-strings that their messages are made of."""

from collections.abc import Callable, Iterator
from typing import Any

from letrec.frontend import ops
from letrec.frontend.bindings import MISSING
from letrec.infer.calls import Caller, rule
from letrec.infer.classes import missing_in_python
from letrec.infer.kinds import Template
from letrec.ir.nodes import Node
from letrec.ir.types import EXCEPTION, STR, Scalar, Static, Tuple, Union
from letrec.primitives.failure import MATCHES, NEW_EXCEPTION, Failure

_Recipe = Callable[[Iterator[Any]], Any]
"""Rebuilds a Python value, taking what was only known at run time from the payload."""

_UNCATCHABLE = (MemoryError, RecursionError, KeyboardInterrupt)


class _Placeholder(str):
    """The text of a value that is not itself carried out with the exception."""

    def __format__(self, spec: str) -> str:
        return str(self)


@rule(ops.FORMAT)
def _format(e: Caller, template: Node, *values: Node) -> Node:
    return e.pack(values, Template(e.known(template)))


def _recipe(e: Caller, value: Node, payload: list[Node]) -> _Recipe:
    type_ = value.type
    if (known := e.known(value)) is not MISSING or isinstance(type_, Static):
        return lambda values: known
    if isinstance(type_, Scalar) or type_ is STR:
        payload.append(value)
        return next
    if isinstance(type_, Tuple) and (type_.kind is tuple or isinstance(type_.kind, Template)):
        kind, items = type_.kind, [_recipe(e, item, payload) for item in e.unpack(value)]
        if isinstance(kind, Template):
            return lambda values: kind.text.format(*[item(values) for item in items])
        return lambda values: tuple([item(values) for item in items])
    if missing_in_python([type_]) or isinstance(type_, Union):
        return lambda values: _Placeholder(f"<{type_}>")
    payload.append(e.call(str, value))
    return lambda values: _Placeholder(next(values))


def new_exception(
    e: Caller, cls: type[BaseException], args: list[Node], keywords: dict[str, Node]
) -> Node:
    def build(*values: Node) -> Node:
        payload: list[Node] = []
        recipes = [_recipe(e, value, payload) for value in values]
        count, names = len(args), list(keywords)

        def make(*given: Any) -> BaseException:
            source = iter(given)
            made = [recipe(source) for recipe in recipes]
            return cls(*made[:count], **dict(zip(names, made[count:], strict=True)))

        return e.emit(NEW_EXCEPTION, *payload, attr=Failure(cls, make), type=EXCEPTION)

    return e.split_all([*args, *keywords.values()], build)


def _is_exception_class(value: Any) -> bool:
    return isinstance(value, type) and issubclass(value, BaseException)


@rule(ops.AS_EXCEPTION)
def _as_exception(e: Caller, value: Node) -> Node:
    if _is_exception_class(e.known(value)):
        return e.call(value)
    if isinstance(e.known(value), BaseException):
        e.unsupported("raising an exception that was made outside compiled code is not supported")
    if value.type is not EXCEPTION:
        e.invalid(
            TypeError, f"exceptions must derive from BaseException, and {value.type} does not"
        )
    return value


@rule(ops.CATCHES)
def _catches(e: Caller, exception: Node, classes: Node) -> Node:
    named = e.literal(classes, "the class in `except`")
    named = named if isinstance(named, tuple) else (named,)
    if not all(map(_is_exception_class, named)):
        e.invalid(TypeError, "only classes that derive from BaseException can be caught")
    for cls in named:
        if cls in _UNCATCHABLE:
            e.unsupported(f"compiled code cannot catch {cls.__name__}", "catch it around the call")
    return e.emit(MATCHES, exception, attr=named)
