"""Making, raising and catching exceptions, and the f-strings that their messages are made of.

The class of an exception is part of its type, so `except` is a test of a tag. Its message is not
formatted unless something reads it.
"""

import builtins
from types import FunctionType
from typing import Any

from letrec.frontend import ops
from letrec.host.failures import (
    Construction,
    Formatted,
    Part,
    Placeholder,
    text_argument,
    with_arguments,
    with_cause,
)
from letrec.host.unbound import MISSING
from letrec.infer.classes import class_of, missing_in_python
from letrec.infer.interface import ESCAPING, Context, rule
from letrec.infer.kinds import Template, Thrown, thrown
from letrec.ir.builder import constant
from letrec.ir.control import RAISE
from letrec.ir.nodes import Node
from letrec.ir.types import (
    BOOL,
    EXCEPTION,
    NONE,
    OBJECT,
    STR,
    Record,
    Scalar,
    Static,
    Tuple,
    Type,
    Union,
)
from letrec.library import intrinsics
from letrec.library.registry import takes_unions
from letrec.primitives.failure import NEW_EXCEPTION, Failure
from letrec.semantics.host import call_host, from_python

_UNCATCHABLE = (MemoryError, RecursionError)
_TEXT = Static(Part.TEXT)


@rule(ops.FORMAT)
def _format(e: Context, template: Node, *values: Node) -> Node:
    return e.pack(values, Template(e.known(template)))


def _is_plain(type_: Type) -> bool:
    """Whether a value can travel in the payload of an exception."""
    if isinstance(type_, Tuple):
        listed = type_.kind is tuple or isinstance(type_.kind, Template)
        return listed and all(map(_is_plain, type_.items))
    if isinstance(type_, Union):
        return False
    return isinstance(type_, Scalar | Static) or type_ is STR


def _part(e: Context, value: Node, payload: list[Node]) -> Any:
    """What a `Construction` has for a value. What is only known at run time joins the payload."""
    type_ = value.type
    if isinstance(type_, Tuple) and isinstance(type_.kind, Template):
        items = e.unpack(value)
        if _is_plain(type_) or missing_in_python(item.type for item in items):
            return Formatted(type_.kind.text, tuple(_part(e, item, payload) for item in items))
        return _part(e, e.allocated(value), payload)
    if not _is_plain(type_):
        return Placeholder(f"<{type_}>")
    if isinstance(type_, Tuple):
        return tuple(_part(e, item, payload) for item in e.unpack(value))
    if (known := e.known(value)) is not MISSING:
        return known
    payload.append(value)
    return Part.PAYLOAD


def new_exception(
    e: Context, cls: type[BaseException], args: list[Node], keywords: dict[str, Node]
) -> Node:
    """An exception of a class whose `__init__` is not compiled."""

    def build(*values: Node) -> Node:
        payload: list[Node] = []
        make = Construction(cls, tuple(_part(e, v, payload) for v in values), tuple(keywords))
        exception = e.emit(NEW_EXCEPTION, *payload, attr=Failure(cls, make), type=EXCEPTION)
        kept = [_kept(e, value) for value in values[: len(args)] if _keeps_arguments(cls)]
        return e.pack([exception, *kept], Thrown(cls, len(kept)))

    return e.split_all([*args, *keywords.values()], build)


def _keeps_arguments(cls: type) -> bool:
    """Whether `args` is what the class was called with."""
    return not isinstance(cls.__init__, FunctionType) and not issubclass(cls, OSError)  # type: ignore[misc]


def _kept(e: Context, value: Node) -> Node:
    if class_of(value.type) in (str, Template):
        return constant(Part.TEXT)
    value = e.allocated(value)
    return constant(Part.TEXT) if missing_in_python([value.type]) else value


@rule(intrinsics.abort)
def _abort(e: Context, cls: Node, message: Node) -> None:
    e.abort(e.known(cls), "{}", e.allocated(message))


@rule(intrinsics.may_stop)
def _may_stop(e: Context) -> Node:
    return constant(e.is_among(e.program.called, StopIteration))


@rule(ESCAPING)
def _escaping(e: Context, exception: Node) -> Node:
    first, *items = e.unpack(exception)
    if all(_is_plain(member) for item in items for member in item.type.members):
        return first
    return from_python(e, call_host(e, with_arguments, OBJECT, [exception], raises=(), lends=True))


def _is_exception_class(value: Any) -> bool:
    return isinstance(value, type) and issubclass(value, BaseException)


def _instance(e: Context, value: Node) -> Node:
    if _is_exception_class(e.known(value)):
        return e.call(value)
    if isinstance(e.known(value), BaseException):
        e.unsupported(
            "raising an exception that was made outside compiled code is not supported",
            "make it in the `raise` statement",
        )
    if not issubclass(class_of(value.type), BaseException):
        message = f"exceptions must derive from BaseException, and {value.type} does not"
        e.invalid(TypeError, message, certain=True)
    return value


@rule(ops.AS_EXCEPTION)
def _as_exception(e: Context, value: Node, cause: Node | None = None) -> Node:
    exception = _instance(e, value)
    if isinstance(exception.type, Record):
        marker = e.emit(NEW_EXCEPTION, attr=Failure(Exception, ""), type=EXCEPTION)
        exception = e.pack([marker, exception], Thrown(class_of(exception.type), 1, is_object=True))
    if cause is None:
        return exception
    first, *items = e.unpack(exception)
    cause = cause if cause.type is NONE else _instance(e, cause)
    linked = call_host(e, with_cause, OBJECT, [first, cause], raises=())
    return e.pack([from_python(e, linked), *items], thrown(exception.type))


@rule(ops.CAUGHT)
def _caught(e: Context, exception: Node) -> Node:
    kind = thrown(exception.type)
    return e.unpack(exception)[1] if kind and kind.is_object else exception


@rule(ops.CATCHES)
@takes_unions
def _catches(e: Context, exception: Node, classes: Node, is_unsure: Node | None = None) -> Node:
    """With `is_unsure`, it asks instead whether only Python can tell."""
    named = e.literal(classes, "the class in `except`")
    named = named if isinstance(named, tuple) else (named,)
    if not all(map(_is_exception_class, named)):
        e.invalid(
            TypeError, "only classes that derive from BaseException can be caught", certain=True
        )
    for cls in named:
        if cls in _UNCATCHABLE:
            e.unsupported(f"compiled code cannot catch {cls.__name__}", "catch it around the call")
    if is_unsure:
        return e.has_type(exception, lambda m: is_inexact(m) and not issubclass(class_of(m), named))
    catches, choices = e.call(isinstance, exception, named), e.program.choices
    if e.writing and not e.writing.in_library:
        choices.has_handlers = True
        if error := choices.endless_types:
            message = f"with this handler, {error.message}"
            e.branch(catches, lambda: e.unsupported(message, error.hint))
            return constant(False)
    return catches


def is_inexact(type_: Type) -> bool:
    return (kind := thrown(type_)) is not None and not kind.exact


def is_class_of_inexact(type_: Type) -> bool:
    return (kind := thrown(type_)) is not None and kind.is_class


def require_exact(e: Context, value: Node) -> None:
    if not is_inexact(value.type):
        return
    if class_of(value.type) is BaseException:
        # It takes a signal to get here, which is no reason to refuse the program.
        e.stop(RAISE, e.unpack(value)[0])
    e.unsupported(
        "the attributes of an exception from `callback` are not available",
        "use `isinstance`, `str` or `repr` on it",
    )


def ask_class(e: Context, exception: Node, classes: Any) -> Node:
    """`isinstance` of an exception whose class only Python knows."""
    return call_host(e, isinstance, BOOL, [exception, e.lift(classes)], raises=())


@rule(BaseException.args)
def _arguments(e: Context, exception: Node) -> Node:
    require_exact(e, exception)
    if not _keeps_arguments(cls := class_of(exception.type)):
        e.unsupported(f"the `args` of {cls.__name__} are not available", "use `str` on it")
    first, *items = e.unpack(exception)

    def argument(index: int, item: Node) -> Node:
        if item.type is not _TEXT:
            return item
        return call_host(e, text_argument, STR, [first, constant(index)], raises=())

    return e.pack(e.split(item, lambda x: argument(i, x)) for i, item in enumerate(items))  # noqa: B023


@rule(StopIteration.value)
def _value(e: Context, exception: Node) -> Node:
    return [*e.unpack(_arguments(e, exception)), constant(None)][0]


@rule(
    *(
        vars(c)["__init__"]
        for c in vars(builtins).values()
        if _is_exception_class(c) and "__init__" in vars(c)
    )
)
@takes_unions
def _initialise(e: Context, exception: Node, /, *args: Node) -> None:
    e.set_field(exception, "args", e.pack(args))
