"""Calls of what is not a function: classes, instances, partial applications and wrappers."""

import functools
import inspect
from _ctypes import CFuncPtr
from contextlib import contextmanager
from enum import EnumType
from functools import partial, singledispatch
from operator import add, attrgetter, itemgetter, methodcaller
from random import Random
from types import BuiltinMethodType, FunctionType
from typing import Any, get_origin, is_typeddict

import numpy as np

from letrec.frontend.ops import Function
from letrec.host.bindings import Binding, Entries, KeysOf
from letrec.host.closures import Partial, PythonPartial
from letrec.host.custom import Checkpointed, Custom
from letrec.host.reflection import is_foreign, is_generated, is_record_class
from letrec.host.standins import extension_for
from letrec.host.unbound import MISSING
from letrec.host.wrappers import Derivative, Request, Transparent
from letrec.infer.classes import class_of, is_internal, methods_of
from letrec.infer.implementations import implementation_of, stand_in_of
from letrec.infer.interface import CALL_OBJECT, Caller, rule
from letrec.infer.memory import is_literal
from letrec.infer.starred import (
    REST,
    apply_named,
    as_args,
    pack_keywords,
    require_counted,
    takes_any_count,
    unpack_keywords,
)
from letrec.ir.builder import constant
from letrec.ir.nodes import Node
from letrec.ir.types import Record, Static, Tuple
from letrec.library.registry import takes_unions
from letrec.locks import uninterrupted
from letrec.semantics import opaque
from letrec.semantics.attributes import Cached, refuse_opaque
from letrec.semantics.derivatives import call_derivative
from letrec.semantics.derivatives.invocations import CHECKPOINTED
from letrec.semantics.enums import member_by_value
from letrec.semantics.exceptions import new_exception
from letrec.semantics.objects import construct, initialise

_CONTEXT_FACTORY = contextmanager(iter).__code__
"""The code of every function that `contextmanager` has decorated."""
_DISPATCHER = singledispatch(len).__code__  # type: ignore[attr-defined]
_PLACEHOLDER = Static(getattr(functools, "Placeholder", object()))
_NUMPY_FUNCTION: Any = type(np.sum)


@rule(CALL_OBJECT)
@takes_unions
def _call_object(e: Caller, callee: Node, packed: Node, packed_keywords: Node) -> Node:
    type_, target = callee.type, e.known(callee)
    raises = isinstance(target, type) and issubclass(target, BaseException)
    raises = raises and not is_record_class(target)
    args = e.unpack(packed) if raises else list(map(e.allocated, e.unpack(packed)))
    keywords = {name: e.allocated(v) for name, v in unpack_keywords(e, packed_keywords).items()}

    def part(name: str) -> Node:
        return e.external(Binding(target, name), name)

    def forward(function: Node, /, *first: Node, **preset: Node) -> Node:
        if not any(x.type is _PLACEHOLDER for x in first):
            return call_with(function, [*first, *args], preset)
        require_counted(e, args, {}, "a `partial` that has placeholders")
        if sum(x.type is _PLACEHOLDER for x in first) > len(args):
            e.invalid(TypeError, "a placeholder of this `partial` gets no argument", certain=True)
        given = iter(args)
        filled = [next(given) if x.type is _PLACEHOLDER else x for x in first]
        return call_with(function, [*filled, *given], preset)

    def call_with(function: Node, positional: list[Node], preset: dict[str, Node]) -> Node:
        if preset:
            require_counted(e, [], keywords, "a `partial` that has keywords")
        named = preset | keywords
        return apply_named(e, function, [*positional, *named.values()], named)

    def with_presets(function: Node, first: Node, preset: Node) -> Node:
        if (items := e.fixed_items(first)) is not None:
            return forward(function, *items, **unpack_keywords(e, preset))
        # Partials with different numbers of arguments have met, so these are a sequence.
        whole = e.pack([e.call(add, first, as_args(e, args))], REST)
        return call_with(function, [whole], unpack_keywords(e, preset))

    if raises or isinstance(target, Derivative) or isinstance(getattr(type_, "kind", 0), Request):
        require_counted(e, args, keywords, "an exception class" if raises else "a derivative")
    if isinstance(type_, Tuple) and isinstance(type_.kind, Request):
        return call_derivative(e, type_.kind, e.unpack(callee)[0], args, keywords)
    if isinstance(type_, Tuple) and isinstance(type_.kind, Partial):
        function, first, preset = e.unpack(callee)
        return e.split_all([first, preset], partial(with_presets, function))
    if isinstance(type_, Tuple) and isinstance(kind := type_.kind, PythonPartial):
        _, function, *held = e.unpack(callee)
        named = dict(zip(kind.keywords, held[kind.count :], strict=True))
        return forward(function, *held[: kind.count], **named)
    match target:
        case Derivative():
            return call_derivative(e, target.request, part("function"), args, keywords)
        case Custom():
            with uninterrupted():
                from letrec.semantics.derivatives.custom import call_decorated
            return call_decorated(e, callee, args, keywords)
        case Checkpointed():
            return forward(e.pack([part("function")], CHECKPOINTED))
        case Transparent():
            return forward(part("function"))
        case _ if isinstance(target, Cached):
            with uninterrupted():
                from letrec.library.python.caches import call_cached
            return forward(constant(call_cached), callee)
        case FunctionType() if target.__code__ is _CONTEXT_FACTORY:
            with uninterrupted():
                from letrec.library.python.contexts import generator_context
            return forward(constant(generator_context), part("__wrapped__"))
        case FunctionType() if target.__code__ is _DISPATCHER and args:
            return e.split(args.pop(0), lambda first: forward(_handler(e, target, first), first))
        case np.vectorize():
            with uninterrupted():
                from letrec.library.numpy.mapping import call_vectorized
            settings = map(part, ("pyfunc", "otypes", "signature", "excluded"))
            return forward(constant(call_vectorized), *settings)
        case BuiltinMethodType(__self__=Random()):
            return forward(e.call(getattr, part("__self__"), target.__name__))
        case _ if isinstance(origin := get_origin(target), type):
            return forward(constant(origin))
        case type() if is_typeddict(target):
            return forward(constant(dict))
        case EnumType() if len(args) == 1:
            return e.split(args[0], partial(member_by_value, e, target))
        case partial():
            e.program.guards[KeysOf(target, "keywords")] = tuple(target.keywords)
            preset_values = {
                name: e.external(Binding(target.keywords, name), name) for name in target.keywords
            }
            return forward(part("func"), *e.fixed_items(part("args")) or (), **preset_values)
        case type() if raises:
            return new_exception(e, target, args, keywords)
        case type() if extension := extension_for(stand_in_of(target)):
            made = construct(e, extension, [], {})
            forward(constant(e.class_member(target, "__init__")), made)
            return made
        case type() if is_record_class(target):
            return construct(e, target, args, keywords)
        case _ if is_generated(target) and target.__name__ == "__init__":
            return initialise(e, target, args[0], args[1:], keywords)
        case itemgetter() | attrgetter() | methodcaller() if parts := _made_from(target):
            maker, given, named = parts
            return forward(e.call(maker, *given, **named))
        case CFuncPtr() if not keywords:
            return opaque.call_c(e, callee, args)
        case FunctionType() if not (
            is_generated(target) or target.__globals__["__name__"].startswith("letrec.")
        ):
            return e.call_from_source(target, args, keywords)
        case _ if type(target) is _NUMPY_FUNCTION and not any(map(_overrides_numpy, args)):
            return forward(constant(target.__wrapped__))
        case _ if isinstance(type_, Static) and inspect.isfunction(_kept_source(target)):
            return forward(part("py_func"))
    if (
        isinstance(type_, Record)
        and (method := e.class_member(methods_of(type_), "__call__")) is not MISSING
    ):
        return forward(constant(method), callee)
    if isinstance(target, type) and not is_foreign(target.__module__):
        e.unsupported(
            f"the class `{target.__name__}` is not supported in compiled code",
            "it must not replace a builtin's methods, or define `__getattribute__` or `__del__`",
        )
    if isinstance(type_, Static) and callable(target):
        if implementation_of(method := type(target).__call__):
            return forward(constant(method), callee)
        e.refuse_call(target)
    if isinstance(type_, Static) and target is not None:
        refuse_opaque(e, callee)
    e.invalid(TypeError, f"{type_} is not callable", certain=not is_internal(type_))


def _made_from(getter: Any) -> tuple[Any, tuple[Any, ...], dict[str, Any]] | None:
    """The call that made one of `operator`'s getters, if its arguments are constants."""
    maker, given = getter.__reduce__()
    given, named = (*getattr(maker, "args", ()), *given), getattr(maker, "keywords", {})
    return (type(getter), given, named) if is_literal((given, *named.values())) else None


def _overrides_numpy(value: Node) -> bool:
    classes = map(class_of, value.type.members)
    return any(cls is not np.ndarray and hasattr(cls, "__array_function__") for cls in classes)


def _kept_source(target: Any) -> Any:
    """The function that another compiler, such as Numba, has wrapped."""
    return getattr(target, "__dict__", {}).get("py_func")


def _handler(e: Caller, dispatcher: Any, first: Node) -> Node:
    """The function that `singledispatch` chooses."""
    registry = Entries(dispatcher, "registry")
    e.program.guards[registry] = registry.get()
    return constant(dispatcher.dispatch(class_of(first.type)))


@rule(partial)
@takes_any_count
@takes_unions
def _partial(e: Caller, function: Node, /, *args: Node, **keywords: Node) -> Node:
    require_counted(e, [], keywords, "`partial`")
    # A kind that held another would grow for ever in a loop that wraps one partial in the next.
    type_ = function.type
    is_plain = isinstance(type_, Static) or isinstance(getattr(type_, "kind", None), Function)
    kind = Partial(type_.key if is_plain else None)
    return e.pack([function, as_args(e, args), pack_keywords(e, keywords)], kind)
