"""Making objects, and the methods that `dataclasses` and `namedtuple` generate for them."""

import dataclasses
import inspect
from types import FunctionType
from typing import Any

from letrec.frontend.bindings import MISSING, Binding
from letrec.infer.calls import Caller, rule
from letrec.infer.classes import class_of, methods_of
from letrec.infer.rules.attributes import get_attribute
from letrec.ir.builder import constant
from letrec.ir.nodes import Node
from letrec.reflection import (
    declared_fields,
    is_generated,
    is_named_tuple,
)


@rule(object.__init__)
def _do_nothing(e: Caller, receiver: Node, /) -> None:
    return None


def _generated_for(cls: type, method: Any) -> Any:
    """The class among the bases that a generated method was written for."""
    return next(base for base in cls.__mro__ if any(m is method for m in vars(base).values()))


def compared_fields(e: Caller, value: Node, method: Any) -> Node:
    """The tuple by which a dataclass's generated comparison or hash goes."""
    fields = dataclasses.fields(_generated_for(class_of(value.type), method))
    return e.pack(get_attribute(e, value, constant(f.name)) for f in fields if f.compare)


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


def _post_init(e: Caller, initialiser: Any, instance: Node) -> Node:
    cls = methods_of(instance.type)
    if e.class_member(_generated_for(cls, initialiser), "__post_init__") is MISSING:
        return constant(None)
    return e.call(e.class_member(cls, "__post_init__"), instance)


def initialise(
    e: Caller, initialiser: Any, instance: Node, args: list[Node], keywords: dict[str, Node]
) -> Node:
    """A generated `__init__` on an object that exists, as `super().__init__` calls it."""
    fields = _initial_fields(e, initialiser, class_of(instance.type), args, keywords)
    for name, value in fields.items():
        e.set_field(instance, name, value)
    return _post_init(e, initialiser, instance)


def construct(e: Caller, cls: type, args: list[Node], keywords: dict[str, Node]) -> Node:
    if is_named_tuple(cls) and is_generated(cls.__new__):
        return e.new_record(cls, _initial_fields(e, cls.__new__, cls, args, keywords))
    if isinstance(cls.__new__, FunctionType) or type(cls).__call__ is not type.__call__:
        e.unsupported(
            f"`{cls.__name__}` has its own `__new__` or metaclass, which is not supported"
        )
    if inspect.isabstract(cls):
        e.invalid(TypeError, f"cannot instantiate the abstract class {cls.__name__}")
    initialiser = e.class_member(cls, "__init__")
    preset = {"args": e.pack(args)} if issubclass(cls, BaseException) else {}
    if is_generated(initialiser):
        instance = e.new_record(cls, preset | _initial_fields(e, initialiser, cls, args, keywords))
        _post_init(e, initialiser, instance)
    else:
        instance = e.new_record(cls, preset, by_content=False)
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
    return construct(e, cls, [], {n: get_attribute(e, value, constant(n)) for n in kept} | changes)
