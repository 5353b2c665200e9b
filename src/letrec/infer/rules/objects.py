"""Classes and their instances: attributes, construction, type tests and calls."""

import dataclasses
import inspect
import typing
from enum import Enum
from functools import cache, partial, reduce
from operator import or_
from types import (
    ClassMethodDescriptorType,
    FunctionType,
    GetSetDescriptorType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
    NoneType,
)
from typing import Any

import numpy as np

from letrec.frontend import ops
from letrec.frontend.bindings import MISSING, Binding
from letrec.infer.calls import CALL_OBJECT, Caller, describe, rule
from letrec.infer.classes import class_of, methods_of, why_opaque
from letrec.infer.kinds import Keywords
from letrec.infer.memory import is_literal
from letrec.infer.rules.derivatives import call_derivative
from letrec.infer.rules.exceptions import new_exception
from letrec.infer.values import Generator
from letrec.ir.builder import constant, null
from letrec.ir.nodes import Node
from letrec.ir.types import EXCEPTION, UNBOUND, Record, Static, Tuple, Type
from letrec.library.registry import takes_unions
from letrec.library.tables import call_cached
from letrec.reflection import (
    declared_fields,
    is_foreign,
    is_generated,
    is_named_tuple,
    is_record_class,
)
from letrec.wrappers import Derivative, Request, Transparent

_Cached: Any = type(cache(len))
_SELF_MATCHING = (bool, int, float, str, list, tuple, dict)


def refuse_opaque(e: Caller, value: Node) -> None:
    """Stop at a value that came from Python but has no compiled form."""
    opaque = isinstance(value.type, Static) and not isinstance(e.known(value), Generator)
    if opaque and (reason := why_opaque(e.known(value))):
        e.unsupported(*reason)


def _from_holder(e: Caller, holder: Any, name: str) -> Node:
    """An attribute of a module, a class or another object that is known at compile time."""
    module = (
        holder.__name__ if isinstance(holder, ModuleType) else getattr(holder, "__module__", None)
    )
    fixed = (is_foreign(module) and not isinstance(holder, _Cached)) or isinstance(holder, np.dtype)
    if fixed and is_literal(value := getattr(holder, name, MISSING)):
        return e.lift(value)
    # A module's own functions reach the same variable through its dict.
    in_module = isinstance(holder, ModuleType) and name in vars(holder)
    return e.external(Binding(vars(holder) if in_module else holder, name), name)


def _bind_member(e: Caller, member: Any, receiver: Node, owner: type, name: str) -> Node:
    """What a class's member is when it is reached through an instance."""
    if isinstance(member, property):
        return e.call(member.fget, receiver)
    if isinstance(member, GetSetDescriptorType | MemberDescriptorType):
        return null(UNBOUND) if isinstance(receiver.type, Record) else e.call(member, receiver)
    if isinstance(member, staticmethod):
        return e.lift(member.__func__)
    if isinstance(member, classmethod):
        return e.pack([e.lift(member.__func__), constant(class_of(receiver.type))], MethodType)
    if not hasattr(member, "__get__"):
        return _from_holder(e, owner, name)
    if not callable(member):
        e.unsupported(f"the descriptor `{owner.__name__}.{name}` is not supported")
    return e.pack([constant(member), receiver], MethodType)


def _static_attribute(e: Caller, value: Node, name: str) -> Node | None:
    holder = e.known(value)
    if isinstance(holder, type) and isinstance(member := e.class_member(holder, name), classmethod):
        return e.pack([e.lift(member.__func__), value], MethodType)
    if isinstance(holder, type) and isinstance(member, ClassMethodDescriptorType):
        return constant(member)
    if isinstance(holder, Enum) and name in ("name", "value", *vars(holder)):
        return _from_holder(e, holder, name)
    if isinstance(holder, ModuleType | type | np.dtype | FunctionType | np.ufunc | _Cached):
        return _from_holder(e, holder, name)
    refuse_opaque(e, value)
    return None


def _attribute(e: Caller, value: Node, name: str) -> Node:
    """`value.name`, which is unbound if there is none."""
    type_, cls = value.type, methods_of(value.type)
    if isinstance(type_, Static) and (found := _static_attribute(e, value, name)):
        return found
    if type_ is EXCEPTION:
        e.unsupported("reading an attribute of an exception is not supported")
    if isinstance(type_, Tuple) and type_.kind is super:
        start, value = e.unpack(value)
        order = class_of(value.type).__mro__
        cls = next((c for c in order[order.index(e.known(start)) + 1 :] if name in vars(c)), object)
    if name == "_replace" and is_named_tuple(cls):
        return e.pack([constant(dataclasses.replace), value], MethodType)
    member = e.class_member(cls, name)

    def from_class() -> Node:
        return null(UNBOUND) if member is MISSING else _bind_member(e, member, value, cls, name)

    if not isinstance(type_, Record) or cls is dict or isinstance(member, property):
        return from_class()
    if name not in e.field_names(type_):
        if member is not MISSING or is_named_tuple(cls) or is_foreign(cls.__module__):
            return from_class()
        # As a field that is never there, it makes an instance that does have it recompile.
        e.lattice.widen(type_, name, UNBOUND)
    field = e.get_field(value, name)
    present = [member for member in field.type.members if member is not UNBOUND]
    absent = e.has_type(field, lambda member: member is UNBOUND)
    return (
        field
        if member is MISSING
        else e.branch(absent, from_class, lambda: e.narrow(field, present))
    )


@rule(getattr)
def _get_attribute(e: Caller, value: Node, name: Node, default: Node | None = None, /) -> Node:
    text = e.literal(name, "the name of an attribute")
    found = _attribute(e, value, text)
    if default:
        return e.call(ops.OR_DEFAULT, found, default)
    if found.type is UNBOUND and text in ("__iter__", "__next__"):
        e.invalid(
            TypeError, f"{value.type} is not {'iterable' if text == '__iter__' else 'an iterator'}"
        )
    return e.bound(found, AttributeError, f"{value.type} has no attribute '{text}'")


@rule(hasattr)
def _has_attribute(e: Caller, value: Node, name: Node, /) -> Node:
    found = _attribute(e, value, e.literal(name, "the name of an attribute"))
    return e.has_type(found, lambda member: member is not UNBOUND)


@rule(setattr)
@takes_unions
def _set_attribute(e: Caller, target: Node, name: Node, value: Node, /) -> Node:
    def assign(target: Node) -> None:
        parameters = getattr(class_of(target.type), "__dataclass_params__", None)
        if parameters and parameters.frozen:
            message = f"cannot assign to field '{e.known(name)}' of the frozen {target.type}"
            e.invalid(dataclasses.FrozenInstanceError, message, "use `dataclasses.replace`")
        _store_attribute(e, target, name, value)

    return e.split(target, assign)


@rule(object.__setattr__)
@takes_unions
def _store_attribute(e: Caller, target: Node, name: Node, value: Node, /) -> None:
    text, cls = e.literal(name, "the name of an attribute"), methods_of(target.type)
    if isinstance(holder := e.known(target), ModuleType):
        e.set_external(Binding(vars(holder), text), text, value)
        return
    if isinstance(target.type, Static) and holder is not None:
        e.unsupported(
            f"assigning to an attribute of `{target.type}` is not supported",
            "keep the value in a global or in an instance",
        )
    refuse_opaque(e, target)
    member = e.class_member(cls, text)
    has_room = cls.__dictoffset__ or isinstance(member, MemberDescriptorType)
    if isinstance(member, property) and member.fset:
        e.call(member.fset, target, value)
    elif isinstance(target.type, Record) and has_room and not isinstance(member, property):
        e.set_field(target, text, value)
    elif member is not MISSING and cls is np.ndarray:
        e.unsupported(f"assigning to `{text}` of an array is not supported")
    else:
        e.invalid(AttributeError, f"cannot assign to the attribute '{text}' of {target.type}")


@rule(super)
def _super(e: Caller, cls: Node, receiver: Node, /) -> Node:
    return e.pack([cls, receiver], super)


@rule(object.__init__)
def _do_nothing(e: Caller, receiver: Node, /) -> None:
    return None


@rule(type)
def _type(e: Caller, value: Node, /) -> Node:
    if value.type is EXCEPTION:
        e.unsupported("`type` of a caught exception is not supported", "use `isinstance`")
    return constant(class_of(value.type))


@rule(callable)
@takes_unions
def _callable(e: Caller, value: Node, /) -> Node:
    def can_call(member: Type) -> bool:
        return class_of(member) in (Request, Derivative) or "__call__" in dir(class_of(member))

    return e.has_type(value, can_call)


@rule(isinstance)
@takes_unions
def _is_instance(e: Caller, value: Node, classes: Node, /) -> Node:
    wanted = e.literal(classes, "the class in `isinstance`")
    if EXCEPTION in value.type.members:
        if value.type is EXCEPTION:
            return e.call(ops.CATCHES, value, _exception_classes(wanted))
        return e.split(value, lambda member: _is_instance(e, member, classes))
    try:
        return e.has_type(value, lambda member: issubclass(class_of(member), wanted))
    except TypeError as error:
        e.invalid(TypeError, str(error))


def _exception_classes(classes: Any) -> tuple[type, ...]:
    """Those of the classes given to `isinstance` that an exception can be an instance of."""
    several = classes if isinstance(classes, tuple) else typing.get_args(classes)
    if several or classes == ():
        return tuple(cls for choice in several for cls in _exception_classes(choice))
    return (
        (BaseException,) if classes is object else (classes,) * issubclass(classes, BaseException)
    )


def class_union(e: Caller, a: Node, b: Node) -> Node | None:
    """`A | B` on classes, which is only ever given to `isinstance`."""
    values = [e.known(a), e.known(b)]
    if not all(isinstance(value, type | NoneType | type(int | str)) for value in values):
        return None
    made = reduce(or_, (NoneType if value is None else value for value in values))
    return constant(e.program.class_unions.setdefault(made, made))


@rule(ops.MATCH_ARGUMENT)
def _match_argument(e: Caller, subject: Node, cls: Node, index: Node) -> Node:
    pattern, position = e.known(cls), e.known(index)
    names = getattr(pattern, "__match_args__", ())
    if position < len(names):
        return _get_attribute(e, subject, constant(names[position]))
    if position > 0 or not issubclass(pattern, _SELF_MATCHING):
        e.invalid(TypeError, f"{pattern.__name__}() accepts {len(names)} positional sub-patterns")
    return subject


def compared_fields(e: Caller, value: Node) -> Node:
    """The tuple by which a dataclass's generated comparisons go."""
    fields = dataclasses.fields(class_of(value.type))
    return e.pack(_get_attribute(e, value, constant(f.name)) for f in fields if f.compare)


@rule(CALL_OBJECT)
@takes_unions
def _call_object(e: Caller, callee: Node, packed: Node, packed_keywords: Node) -> Node:
    assert isinstance(packed_keywords.type, Tuple) and isinstance(
        packed_keywords.type.kind, Keywords
    )
    type_, target = callee.type, e.known(callee)
    raises = isinstance(target, type) and issubclass(target, BaseException)
    args = e.unpack(packed) if raises else list(map(e.allocated, e.unpack(packed)))
    names = packed_keywords.type.kind.names
    keywords = dict(zip(names, map(e.allocated, e.unpack(packed_keywords)), strict=True))

    def part(name: str) -> Node:
        return e.external(Binding(target, name), name)

    def forward(function: Node, *first: Node, **preset: Node) -> Node:
        named = preset | keywords
        labels = [*[None] * (len(first) + len(args)), *named]
        return e.apply(function, [*first, *args, *named.values()], labels)

    if isinstance(type_, Tuple) and isinstance(type_.kind, Request):
        return call_derivative(e, type_.kind, e.unpack(callee)[0], args, keywords)
    if isinstance(type_, Tuple) and type_.kind is partial:
        function, first, preset = e.unpack(callee)
        assert isinstance(preset.type, Tuple) and isinstance(preset.type.kind, Keywords)
        return forward(
            function,
            *e.unpack(first),
            **dict(zip(preset.type.kind.names, e.unpack(preset), strict=True)),
        )
    match target:
        case Derivative():
            return call_derivative(e, target.request, part("function"), args, keywords)
        case Transparent():
            return forward(part("function"))
        case _ if isinstance(target, _Cached):
            return forward(constant(call_cached), callee)
        case partial():
            preset_values = {
                name: e.external(Binding(target.keywords, name), name) for name in target.keywords
            }
            return forward(part("func"), *e.fixed_items(part("args")) or (), **preset_values)
        case type() if issubclass(target, BaseException):
            return new_exception(e, target, args, keywords)
        case type() if is_record_class(target):
            return _construct(e, target, args, keywords)
        case _ if is_generated(target) and target.__name__ == "__init__":
            for name, value in _initial_fields(
                e, target, class_of(args[0].type), args[1:], keywords
            ).items():
                e.set_field(args[0], name, value)
            return _post_init(e, args[0])
    if (
        isinstance(type_, Record)
        and (method := e.class_member(class_of(type_), "__call__")) is not MISSING
    ):
        return forward(constant(method), callee)
    if isinstance(target, type) and not is_foreign(target.__module__):
        e.unsupported(
            f"the class `{target.__name__}` is not supported in compiled code",
            "a class must not extend a builtin, or define `__getattr__`, `__setattr__` or `__del__`",
        )
    if isinstance(type_, Static) and callable(target):
        e.unsupported(
            f"{describe(target)} is not supported in compiled code",
            "call it outside the compiled function",
        )
    e.invalid(TypeError, f"{type_} is not callable")


@rule(partial)
@takes_unions
def _partial(e: Caller, function: Node, /, *args: Node, **keywords: Node) -> Node:
    return e.pack([function, e.pack(args), e.pack_keywords(keywords)], partial)


def _initial_fields(
    e: Caller, initialiser: Any, cls: type, args: list[Node], keywords: dict[str, Node]
) -> dict[str, Node]:
    """The fields that the generated constructor of a dataclass or named tuple would set."""
    signature = inspect.signature(initialiser)
    try:
        given = signature.bind(None, *args, **keywords).arguments
    except TypeError as error:
        e.invalid(TypeError, f"{cls.__name__}(): {error}")
    if not set(list(signature.parameters)[1:]) <= set(declared_fields(cls)):
        e.unsupported("a dataclass with `InitVar` is not supported")
    fields = {}
    for name in declared_fields(cls):
        field = getattr(cls, "__dataclass_fields__", {}).get(name)
        if name in given:
            fields[name] = given[name]
        elif field is None:
            fields[name] = e.external(Binding(cls._field_defaults, name), name)  # type: ignore[attr-defined]
        elif field.default is not dataclasses.MISSING:
            fields[name] = e.external(Binding(field, "default"), name)
        elif field.default_factory is not dataclasses.MISSING:
            outer, e.path = e.path, e.path / name
            fields[name], e.path = e.call(field.default_factory), outer
    return fields


def _post_init(e: Caller, instance: Node) -> Node:
    method = e.class_member(class_of(instance.type), "__post_init__")
    return constant(None) if method is MISSING else e.call(method, instance)


def _construct(e: Caller, cls: type, args: list[Node], keywords: dict[str, Node]) -> Node:
    if is_named_tuple(cls) and is_generated(cls.__new__):
        return e.new_record(cls, _initial_fields(e, cls.__new__, cls, args, keywords))
    if cls.__new__ is not object.__new__ or type(cls).__call__ is not type.__call__:  # type: ignore[comparison-overlap]
        e.unsupported(
            f"`{cls.__name__}` has its own `__new__` or metaclass, which is not supported"
        )
    if inspect.isabstract(cls):
        e.invalid(TypeError, f"cannot instantiate the abstract class {cls.__name__}")
    initialiser = e.class_member(cls, "__init__")
    if is_generated(initialiser):
        instance = e.new_record(cls, _initial_fields(e, initialiser, cls, args, keywords))
        _post_init(e, instance)
    else:
        instance = e.new_record(cls, {}, by_content=False)
        labels = [*[None] * (1 + len(args)), *keywords]
        e.apply(constant(initialiser), [instance, *args, *keywords.values()], labels)
    return instance


@rule(dataclasses.replace)
def _replace(e: Caller, value: Node, /, **changes: Node) -> Node:
    cls = class_of(value.type)
    if dataclasses.is_dataclass(cls):
        names = [field.name for field in dataclasses.fields(cls) if field.init]
    elif not (names := declared_fields(cls)):
        e.invalid(TypeError, f"replace() needs a dataclass instance, not {value.type}")
    kept = [name for name in names if name not in changes]
    return _construct(
        e, cls, [], {n: _get_attribute(e, value, constant(n)) for n in kept} | changes
    )
