"""Making objects, and the methods that `dataclasses` and `namedtuple` generate for them."""

import dataclasses
import inspect
from collections.abc import Callable
from functools import partial
from inspect import Parameter
from types import FunctionType, SimpleNamespace
from typing import Any

from letrec.frontend.defaults import Default
from letrec.frontend.ops import ATTRIBUTES, BUILD_DICT
from letrec.host.bindings import Binding
from letrec.host.reflection import (
    declared_fields,
    has_loose_attributes,
    is_foreign,
    is_generated,
    is_named_tuple,
    is_record_class,
)
from letrec.host.standins import stand_in_for
from letrec.host.unbound import MISSING
from letrec.infer.classes import class_of, methods_of
from letrec.infer.interface import Context, rule
from letrec.infer.starred import (
    apply_named,
    as_args,
    fit,
    or_default,
    pack_keywords,
    takes_any_count,
)
from letrec.ir.builder import constant, null
from letrec.ir.nodes import Node
from letrec.ir.types import NONE, UNBOUND, Heap, Record
from letrec.library.python import records
from letrec.library.python.cursors import has_own_iterator
from letrec.library.registry import takes_unions
from letrec.locks import uninterrupted
from letrec.primitives.heap import ADDRESS
from letrec.semantics.attributes import class_named, get_attribute, hook_of, read_field


@rule(object.__init__)
def _do_nothing(e: Context, receiver: Node, /) -> None:
    return None


def _generated_for(cls: type, method: Any) -> Any:
    """The class among the bases that a generated method was written for."""
    return next(base for base in cls.__mro__ if any(m is method for m in vars(base).values()))


def compared_fields(e: Context, value: Node, method: Any) -> Node:
    """The tuple by which a dataclass's generated comparison or hash goes."""
    fields = dataclasses.fields(_generated_for(class_of(value.type), method))
    return e.pack(get_attribute(e, value, constant(f.name)) for f in fields if f.compare)


def _initial_fields(
    e: Context, initialiser: Any, cls: type, args: list[Node], keywords: dict[str, Node]
) -> dict[str, Node]:
    """The fields and `InitVar`s that the generated constructor of a class would have."""
    signature = inspect.signature(initialiser)
    try:
        given = signature.bind(None, *args, **keywords).arguments
    except TypeError as error:
        e.invalid(TypeError, f"{cls.__name__}(): {error}", certain=True)

    def default(name: str) -> Node:
        field = getattr(cls, "__dataclass_fields__", {}).get(name)
        if field is None:
            e.program.guards[Binding(initialiser, "__defaults__")] = initialiser.__defaults__
            return e.external(Default(initialiser, name), name)
        if field.default is not dataclasses.MISSING:
            if is_foreign(cls.__module__):  # one of the library's, whose defaults are constants
                return e.lift(field.default)
            return e.external(Binding(field, "default"), name)
        if field.default_factory is dataclasses.MISSING:
            return null(UNBOUND)
        outer, e.path = e.path, e.path / name
        made, e.path = e.call(field.default_factory), outer
        return made

    names = dict.fromkeys([*declared_fields(cls), *list(signature.parameters)[1:]])
    values = {name: or_default(e, given.get(name), partial(default, name)) for name in names}
    return {name: value for name, value in values.items() if value.type is not UNBOUND}


def _run_generated(
    e: Context,
    initialiser: Any,
    cls: type,
    args: list[Node],
    keywords: dict[str, Node],
    store: Callable[[dict[str, Node]], Node],
) -> Node:
    """What a generated constructor does. `store` takes the fields, and gives the instance."""

    def run(args: list[Node], keywords: dict[str, Node]) -> Node:
        values, fields = _initial_fields(e, initialiser, cls, args, keywords), declared_fields(cls)
        instance = store({name: value for name, value in values.items() if name in fields})
        owner = cls if is_named_tuple(cls) else _generated_for(cls, initialiser)
        if not is_named_tuple(cls) and e.class_member(owner, "__post_init__") is not MISSING:
            others = [value for name, value in values.items() if name not in fields]
            e.call(e.class_member(cls, "__post_init__"), instance, *others)
        return instance

    parameters = list(inspect.signature(initialiser).parameters.values())
    return fit(e, inspect.Signature(parameters[1:]), args, keywords, run)


def initialise(
    e: Context, initialiser: Any, instance: Node, args: list[Node], keywords: dict[str, Node]
) -> Node:
    """A generated `__init__` on an object that exists, as `super().__init__` calls it."""

    def store(fields: dict[str, Node]) -> Node:
        hook = hook_of(e, instance, "__setattr__")
        for name, value in fields.items():
            e.call(hook, instance, name, value) if hook else e.set_field(instance, name, value)
        return instance

    _run_generated(e, initialiser, class_of(instance.type), args, keywords, store)
    return constant(None)


def construct(e: Context, cls: type, args: list[Node], keywords: dict[str, Node]) -> Node:
    if is_named_tuple(cls) and is_generated(cls.__new__):
        return _run_generated(e, cls.__new__, cls, args, keywords, partial(e.new_record, cls))
    if type(cls).__call__ is not type.__call__:
        e.unsupported(
            f"`{cls.__name__}` is made by its metaclass, which is not supported",
            "make the object outside compiled code",
        )
    if isinstance(cls.__new__, FunctionType):
        return _through_new(e, cls, args, keywords)
    if inspect.isabstract(cls):
        e.invalid(TypeError, f"cannot instantiate the abstract class {cls.__name__}", certain=True)
    initialiser = e.class_member(cls, "__init__")
    preset = {"args": as_args(e, args)} if issubclass(cls, BaseException) else {}
    is_hooked = isinstance(cls.__setattr__, FunctionType) and not is_generated(cls.__setattr__)
    if is_generated(initialiser) and not is_hooked:
        return _run_generated(
            e, initialiser, cls, args, keywords, lambda fields: e.new_record(cls, preset | fields)
        )
    instance = e.new_record(cls, preset, by_content=False)
    apply_named(e, constant(initialiser), [instance, *args, *keywords.values()], keywords)
    return instance


def _through_new(e: Context, cls: type, args: list[Node], keywords: dict[str, Node]) -> Node:
    def call(function: Any, first: Node) -> Node:
        return apply_named(e, constant(function), [first, *args, *keywords.values()], keywords)

    def finish(made: Node) -> Node:
        initialiser = e.class_member(class_of(made.type), "__init__")
        if issubclass(class_of(made.type), cls) and initialiser is not object.__init__:
            call(initialiser, made)
        return made

    return e.split(call(e.class_member(cls, "__new__").__func__, constant(cls)), finish)


@rule(object.__new__)
def _new_object(e: Context, cls: Node, /) -> Node:
    known = e.known(cls)
    if not is_record_class(known) or issubclass(known, tuple | BaseException):
        e.unsupported(f"`object.__new__` of {cls.type} is not supported")
    if inspect.isabstract(known):
        e.invalid(TypeError, f"cannot instantiate the abstract class {cls.type}", certain=True)
    return e.new_record(known, {}, by_content=False)


@rule(dataclasses.replace)
@takes_any_count
def _replace(e: Context, value: Node, /, **changes: Node) -> Node:
    cls = class_of(value.type)
    if dataclasses.is_dataclass(cls):
        names = [field.name for field in dataclasses.fields(cls) if field.init]
    elif not (names := declared_fields(cls)):
        e.invalid(
            TypeError, f"replace() needs a dataclass instance, not {value.type}", certain=True
        )
    signature = inspect.Signature([Parameter(n, Parameter.KEYWORD_ONLY, default=0) for n in names])

    def build(args: list[Node], changes: dict[str, Node]) -> Node:
        fields = {
            name: or_default(e, changes.get(name), partial(get_attribute, e, value, constant(name)))
            for name in names
        }
        return construct(e, cls, [], changes | fields)

    return fit(e, signature, [], changes, build)


@rule(has_own_iterator)
def _has_own_iterator(e: Context, value: Node) -> Node:
    method = e.class_member(cls := methods_of(value.type), "__iter__")
    own = isinstance(method, FunctionType) and not is_foreign(cls.__module__)
    return constant(
        own and not inspect.isgeneratorfunction(method) and not hasattr(cls, "__next__")
    )


@rule(records.field_names)
def _field_names(e: Context, value: Node) -> Node:
    return e.lift(tuple(declared_fields(class_of(value.type))))


@rule(dataclasses.is_dataclass)
def _is_dataclass(e: Context, obj: Node) -> Node:
    return constant(dataclasses.is_dataclass(class_named(e, obj)))


@rule(dataclasses.fields)
def _fields(e: Context, class_or_instance: Node) -> Node:
    try:
        return e.lift(dataclasses.fields(class_named(e, class_or_instance)))
    except TypeError as error:
        e.invalid(TypeError, str(error), certain=True)


@rule(SimpleNamespace)
@takes_unions
def _namespace(e: Context, /, **attributes: Node) -> Node:
    return e.new_record(SimpleNamespace, attributes)


@rule(ATTRIBUTES)
def _attributes(e: Context, owner: Node) -> Node:
    cls = methods_of(owner.type)
    if not isinstance(owner.type, Record) or not has_loose_attributes(cls) or stand_in_for(cls):
        e.unsupported(f"`vars` of a {owner.type} is not supported")
    fields = {name: read_field(e, owner, name) for name in e.field_names(owner.type)}
    if all(UNBOUND not in value.type.members for value in fields.values()):
        return e.call(BUILD_DICT, pack_keywords(e, fields))
    with uninterrupted():
        from letrec.library.python.tables import new_table, put
    table = e.call(new_table, ())
    for name, value in fields.items():
        present = e.has_type(value, lambda member: member is not UNBOUND)
        e.branch(present, lambda: e.call(put, table, name, e.without(value, UNBOUND)))  # noqa: B023
    return table


@rule(vars)
def _vars(e: Context, *args: Node) -> Node:
    e.unsupported("keeping the dict of `vars` is not supported", "copy it with `dict(vars(...))`")


@rule(delattr)
def _delete(e: Context, owner: Node, name: Node, /) -> None:
    e.call(hook_of(e, owner, "__delattr__", name) or object.__delattr__, owner, name)


@rule(object.__delattr__)
def _delete_attribute(e: Context, owner: Node, name: Node, /) -> None:
    text = e.literal(name, "the name of an attribute")
    if not isinstance(owner.type, Record) or hasattr(methods_of(owner.type), text):
        e.unsupported(
            f"deleting `{text}` from a {owner.type} is not supported", "assign None to it"
        )
    e.call(object.__getattribute__, owner, name)
    is_hooked = hook_of(e, owner, "__setattr__")
    e.call(object.__setattr__ if is_hooked else setattr, owner, name, null(UNBOUND))


@rule(id)
def _identity(e: Context, value: Node, /) -> Node:
    if value.type is NONE:
        return constant(0)  # no object is at this address
    if not isinstance(value.type, Heap):
        e.unsupported(f"the identity of {value.type} values is not available", "compare with `==`")
    return e.emit(ADDRESS, value)
