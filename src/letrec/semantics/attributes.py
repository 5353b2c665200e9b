"""Reading and assigning attributes."""

import dataclasses
from collections.abc import Callable
from enum import Enum, EnumType
from functools import cache, cached_property, partial, wraps
from logging import Logger
from operator import eq
from threading import Event
from types import (
    ClassMethodDescriptorType,
    FunctionType,
    GeneratorType,
    GetSetDescriptorType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
)
from typing import Any, NoReturn

import numpy as np

from letrec.errors import Unsupported
from letrec.frontend import ops
from letrec.frontend.ops import Function
from letrec.host import mapped
from letrec.host.bindings import Binding, OwnAttribute
from letrec.host.calendars import FIELDS as CALENDAR
from letrec.host.reflection import (
    assigned_attributes,
    is_foreign,
    is_generated,
    is_named_tuple,
    stands_for_module,
)
from letrec.host.standins import extension_for, stand_in_for
from letrec.host.unbound import MISSING
from letrec.infer.classes import class_of, methods_of, why_opaque
from letrec.infer.implementations import implementation_of
from letrec.infer.inputs import constant_type
from letrec.infer.interface import Context, rule
from letrec.infer.kinds import Column, thrown
from letrec.infer.memory import bound, is_literal, plain
from letrec.infer.starred import or_default
from letrec.infer.values import Generator, make_resumable
from letrec.ir.builder import constant, null
from letrec.ir.nodes import Node
from letrec.ir.types import BOOL, NONE, STR, UNBOUND, Array, Heap, Record, Scalar, Static, Tuple
from letrec.library.numpy.assignment import assign_attribute
from letrec.library.python import records
from letrec.library.python.iteration import by_subscripts
from letrec.library.registry import IMITATED, takes_unions
from letrec.locks import uninterrupted
from letrec.semantics import opaque
from letrec.semantics.exceptions import is_class_of_inexact, require_exact
from letrec.semantics.host import LOGGING, call_host
from letrec.semantics.numbers import negate

Cached: Any = type(cache(len))
"""The class of a function that `functools.cache` has wrapped."""
_LACKS = "the object has no attribute '{}'"
_UNKNOWN_NAME = "the attribute '{}' of a number or None needs a name that is known at compile time"
_OF_NAMED_TUPLES: dict[str, Any] = {"_replace": dataclasses.replace, "_asdict": records.entries_of}


def refuse_opaque(e: Context, value: Node) -> None:
    """Stop at a value that came from Python but has no compiled form."""
    if isinstance(value.type, Tuple) and isinstance(kind := value.type.kind, Column):
        e.unsupported(
            f"this use of a {kind.name} is not supported", "convert it with `.to_numpy()`"
        )
    if not isinstance(value.type, Static) or type(value.type.value) is object:  # a mere sentinel
        return
    if reason := why_opaque(value.type.value):
        e.unsupported(*reason)


def class_named(e: Context, value: Node) -> type:
    """A value that is a class, or else the class of the value."""
    return known if isinstance(known := e.known(value), type) else class_of(value.type)


def _from_holder(e: Context, holder: Any, name: str) -> Node:
    """An attribute of a module, a class or another object that is known at compile time."""
    module = getattr(holder, "__name__" if isinstance(holder, ModuleType) else "__module__", None)
    fixed = (is_foreign(module) and not isinstance(holder, Cached)) or isinstance(holder, np.dtype)
    if fixed and is_literal(value := getattr(holder, name, MISSING)):
        if isinstance(holder, ModuleType) and not (e.writing and e.writing.in_library):
            e.program.guards[Binding(holder, name)] = value
        elif not isinstance(holder, np.dtype) and not str(module).startswith("letrec."):
            e.program.assumed[Binding(holder, name)] = None
        return e.lift(value)
    if isinstance(holder, type) and not fixed and (value := _class_data(e, holder, name)):
        return value
    # A module's own functions reach the same variable through its dict.
    in_module = isinstance(holder, ModuleType) and name in vars(holder)
    return e.external(Binding(vars(holder) if in_module else holder, name), name)


def _class_data(e: Context, cls: type, name: str) -> Node | None:
    """An attribute that the program assigns to a class or to one of its bases, if it does."""
    bases = [base for base in cls.__mro__ if not is_foreign(base.__module__)]
    places = [OwnAttribute(base, name) for base in bases]
    if not any(e.is_among(e.program.assigned, place) for place in places):
        return None

    def search(places: list[OwnAttribute]) -> Node:
        if not places:
            return null(UNBOUND)
        return or_default(e, e.external(places[0], name), lambda: search(places[1:]))

    return search(places)


def _unsupported_descriptor(e: Context, owner: type, name: str) -> NoReturn:
    message = f"the descriptor `{owner.__name__}.{name}` is not supported"
    e.unsupported(message, "make it a `property`")


def _refuse_data_descriptor(e: Context, member: Any, owner: type, name: str) -> None:
    """One of the user's that has `__set__` comes before the attributes of an instance."""
    if hasattr(type(member), "__set__") and not is_foreign(type(member).__module__):
        _unsupported_descriptor(e, owner, name)


def _bind_member(e: Context, member: Any, receiver: Node, owner: type, name: str) -> Node:
    """What a class's member is when it is reached through an instance."""
    if isinstance(member, property):
        return e.call(member.fget, receiver)
    if isinstance(member, cached_property):
        e.set_field(receiver, name, value := e.call(member.func, receiver))
        return value
    if name == "__class__":
        return e.call(type, receiver)
    if isinstance(member, MemberDescriptorType) and isinstance(receiver.type, Record):
        return null(UNBOUND)
    if isinstance(member, GetSetDescriptorType | MemberDescriptorType):
        if not implementation_of(member):
            hint = (
                "copy it with `dict(...)`" if name == "__dict__" else "read it outside, and pass it"
            )
            e.unsupported(f"the attribute `{name}` of {receiver.type} is not supported", hint)
        return e.call(member, receiver)
    if isinstance(member, staticmethod):
        return e.lift(member.__func__)
    if isinstance(member, classmethod):
        cls = receiver if isinstance(e.known(receiver), type) else constant(class_of(receiver.type))
        return e.pack([e.lift(member.__func__), cls], MethodType)
    if not hasattr(member, "__get__"):
        return _from_holder(e, owner, name)
    if not callable(member):
        _unsupported_descriptor(e, owner, name)
    return e.pack([constant(member), receiver], MethodType)


def _static_attribute(e: Context, value: Node, name: str) -> Node | None:
    holder = e.known(value)
    if is_named_tuple(holder) and name == "_make":
        return e.call(partial, records.from_items, value)
    if isinstance(holder, type) and isinstance(member := e.class_member(holder, name), classmethod):
        return e.pack([e.lift(member.__func__), value], MethodType)
    if isinstance(holder, type) and isinstance(member, ClassMethodDescriptorType):
        return constant(member)
    if isinstance(holder, type | FunctionType) and name == "__name__":
        e.program.wanted.add(Binding(holder, name))  # programs build the names of methods from it
    if isinstance(holder, Cached) and name == "cache_clear":
        with uninterrupted():
            from letrec.library.python.caches import clear_cache
        return e.call(partial, clear_cache, value)
    if isinstance(holder, partial) and name == "keywords":
        # Calls of it would not see a write to that dict.
        e.unsupported("the `keywords` of a `partial` are not supported", "read them outside")
    if isinstance(holder, dataclasses.Field) and name == "name":
        return constant(holder.name)
    if isinstance(holder, Logger) and name in LOGGING:
        return e.pack([constant(getattr(Logger, name)), value], MethodType)
    if type(holder) is Event and name in ("set", "clear", "is_set"):
        return e.pack([constant(getattr(Event, name)), value], MethodType)
    if isinstance(holder, EnumType) and name == "__iter__":
        return e.call(partial, tuple, tuple(holder))
    if isinstance(holder, Enum) and name in ("name", "value", *vars(holder)):
        return _from_holder(e, holder, name)
    if isinstance(holder, ModuleType | type | np.dtype | FunctionType | np.ufunc | Cached):
        return _from_holder(e, holder, name)
    if stands_for_module(type(holder)):
        return e.external(Binding(holder, name), name)
    if isinstance(holder, Generator) and _is_imitated(e, GeneratorType, name):
        make_resumable(e.program, holder)
    is_opaque = why_opaque(holder) or callable(holder)
    if is_opaque and holder is not MISSING and (found := opaque.stored_attribute(e, holder, name)):
        return found
    refuse_opaque(e, value)
    is_scipys = str(type(holder).__module__).startswith("scipy.")
    if is_scipys and isinstance(getattr(type(holder), name, None), FunctionType):
        e.program.assumed[Binding(holder, name)] = None  # a distribution's method may be patched
    return None


def _is_imitated(e: Context, original: type | None, name: str) -> bool:
    """Whether the user asks for what an object has in Python. The library asks what it has here."""
    if not original or (e.writing and e.writing.in_library):
        return False
    return hasattr(original, name) or name in assigned_attributes(original)


def _is_users_part(e: Context, value: Node, name: str) -> bool:
    """Whether an attribute is that of a subclass of `list` or `dict`, and not of its stand-in."""
    if not (isinstance(value.type, Record) and extension_for(value.type.cls)):
        return False
    is_ours = name in value.type.fields or hasattr(value.type.cls, name)
    return not (is_ours and e.writing and e.writing.in_library)


def _of_extension(e: Context, value: Node, name: str) -> Node:
    """An attribute of an instance of a subclass of `list` or `dict`."""
    member = e.class_member(cls := class_of(value.type), name)
    _refuse_data_descriptor(e, member, cls, name)
    if isinstance(member, cached_property) or _class_data(e, cls, name):
        _unsupported_descriptor(e, cls, name)

    def from_class() -> Node:
        return null(UNBOUND) if member is MISSING else _bind_member(e, member, value, cls, name)

    if isinstance(member, property) or name.startswith("__"):
        return from_class()
    return or_default(e, _attribute(e, e.get_field(value, "_attributes"), name), from_class)


def _attribute(e: Context, value: Node, name: str) -> Node:
    """`value.name`, which is unbound if there is none."""
    type_, cls = value.type, methods_of(value.type)
    if cls in CALENDAR or (cls is type and e.known(value) in CALENDAR):
        with uninterrupted():
            from letrec.semantics import calendars
        if found := calendars.attribute(e, value, name):
            return found
    if isinstance(type_, Static) and (found := _static_attribute(e, value, name)):
        return found
    if isinstance(type_, Tuple) and isinstance(type_.kind, Column):
        if found := opaque.elements(e, type_.kind.source, name):
            return found
        refuse_opaque(e, value)
    if isinstance(type_, Array) and name in mapped.ATTRIBUTES:
        return opaque.mapped_attribute(e, value, name)
    if _is_users_part(e, value, name):
        return _of_extension(e, value, name)
    is_private = name.startswith("_") and not name.endswith("__")
    if is_private and stand_in_for(cls) and e.writing and not e.writing.in_library:
        e.unsupported(f"the attribute `{name}` of {class_of(type_).__name__} is not supported")
    if is_class_of_inexact(type_) and name in ("__name__", "__qualname__"):
        return call_host(e, getattr, STR, [value, constant(name)], raises=())
    require_exact(e, value)
    if cls in (FunctionType, partial):
        e.require_identity(type_)
        is_local = isinstance(type_, Tuple) and isinstance(type_.kind, Function)
        if is_local and name == "__name__" and not e.is_among(e.program.called, wraps):
            return constant(type_.kind.name)  # type: ignore[attr-defined]
    if isinstance(type_, Tuple) and type_.kind is super:
        start, value = e.unpack(value)
        order = class_named(e, value).__mro__
        cls = next((c for c in order[order.index(e.known(start)) + 1 :] if name in vars(c)), object)
    if name in _OF_NAMED_TUPLES and is_named_tuple(cls):
        return e.pack([constant(_OF_NAMED_TUPLES[name]), value], MethodType)
    member, assigned = e.class_member(cls, name), _class_data(e, cls, name)
    _refuse_data_descriptor(e, member, cls, name)
    is_unset = member is MISSING or isinstance(member, MemberDescriptorType)
    is_lacking = is_unset and _is_imitated(e, IMITATED.get(cls), name)
    if is_lacking and not (isinstance(type_, Record) and name in e.field_names(type_)):
        e.unsupported(f"the attribute `{name}` of {IMITATED[cls].__name__} is not supported")

    def from_class() -> Node:
        return assigned or (
            null(UNBOUND) if member is MISSING else _bind_member(e, member, value, cls, name)
        )

    if not isinstance(type_, Record) or cls is dict or isinstance(member, property):
        return from_class()
    if name not in e.field_names(type_):
        elsewhere = assigned or (member is not MISSING and not isinstance(member, cached_property))
        if elsewhere or is_named_tuple(cls) or is_foreign(cls.__module__):
            return from_class()
        # As a field that is never there, it makes an instance that does have it recompile.
        e.lattice.widen(type_, name, UNBOUND)
    field = e.get_field(value, name)
    absent = e.has_type(field, lambda member: member is UNBOUND)
    if member is MISSING and not assigned:
        return field
    if (cls, name) in e.program.choices.constant_fields and constant_type(cls, member):
        e.program.wanted.add(Binding(cls, name))
    return e.branch(
        absent, lambda: e.as_field(cls, name, from_class()), lambda: e.without(field, UNBOUND)
    )


def _by_name(
    e: Context,
    value: Node,
    name: Node,
    each: Callable[[str], Node | None],
    other: Callable[[], Node],
) -> Node:
    """Write `each` for a name that is known, and otherwise for all that an object's class has."""
    name = plain(e, e.allocated(name))
    is_atom = value.type is NONE or isinstance(value.type, Scalar)
    if is_atom and name.type is STR and e.known(name) is MISSING:
        # Such a value is usually a member of a union that never gets here.
        e.want(name)
        has_it = call_host(e, hasattr, BOOL, [constant(class_of(value.type)), name], raises=())
        e.require(negate(e, has_it), Unsupported, _UNKNOWN_NAME, name)
        return other()
    is_listed = isinstance(value.type, Record) and methods_of(value.type) not in IMITATED
    if e.known(name) is not MISSING or name.type is not STR or not is_listed:
        return each(e.literal(name, "the name of an attribute")) or constant(None)
    assert isinstance(value.type, Record)
    e.want(name)
    bases = [base for base in class_of(value.type).__mro__ if not is_foreign(base.__module__)]
    members = [
        n for base in bases for n in vars(base) if not n.startswith(("__", "_abc", "_field"))
    ]
    # As members of a union, the names for which the operation is invalid raise only if they occur.
    cases = [
        (e.call(eq, name, text), partial(e.pack, [], text))
        for text in dict.fromkeys([*e.field_names(value.type), *members])
    ]
    chosen = e.first_case(cases, lambda: constant(None))
    return e.split(
        chosen, lambda case: each(str(case.type.kind)) if isinstance(case.type, Tuple) else other()
    )


def hook_of(e: Context, value: Node, name: str, attribute: Node | None = None) -> Any:
    """The `__getattr__`, `__setattr__` or `__delattr__` that the user has written, if any."""
    if not isinstance(value.type, Record):
        return None
    is_extended = _is_users_part(e, value, str(attribute and e.known(attribute)))
    if not hasattr(cls := (class_of if is_extended else methods_of)(value.type), name):
        return None
    hook = getattr(cls, name)
    is_written = isinstance(hook, FunctionType) and not is_generated(hook)
    is_written |= is_extended and hook is not getattr(dict, name, None)  # such as `dict.get`
    return e.class_member(cls, name) if is_written else None


def _hooks_for(e: Context, value: Node, name: Node) -> Any:
    """The library's way to an attribute through `__getattr__`, if it may be needed."""
    # Where the library asks for a special method, Python would ask the class.
    is_special = e.writing and e.writing.in_library and str(e.known(name)).startswith("__")
    if is_special or not hook_of(e, value, "__getattr__", name):
        return None
    with uninterrupted():
        from letrec.library.python import hooks
    return hooks


@rule(getattr)
def get_attribute(e: Context, value: Node, name: Node, default: Node | None = None, /) -> Node:
    if not (hooks := _hooks_for(e, value, name)):
        return _own_attribute(e, value, name, default)
    if default:
        return e.call(hooks.attribute_or, value, name, default)
    return e.call(hooks.attribute, value, name)


@rule(object.__getattribute__)
def _own_attribute(e: Context, value: Node, name: Node, default: Node | None = None, /) -> Node:
    return e.from_field(value, e.known(name), _look_up(e, value, name, default))


def _unless_endless(e: Context, found: Node) -> Node:
    """An unknown name may be that of any list or object, and the types may then never settle."""
    objects, choices = [m for m in found.type.members if isinstance(m, Heap)], e.program.choices
    choices.has_unknown_names |= bool(objects)
    if not (objects and choices.names_give_no_objects):
        return found
    message = "here a name that is only known at run time cannot be that of a list or an object"
    hint = "write the name as a constant, or keep such values in a dict"
    e.branch(e.has_type(found, objects.__contains__), lambda: e.unsupported(message, hint))
    return e.narrow(found, (m for m in found.type.members if m not in objects))


def _look_up(e: Context, value: Node, name: Node, default: Node | None) -> Node:
    found = _by_name(e, value, name, partial(_attribute, e, value), lambda: null(UNBOUND))
    if e.known(name) is MISSING:
        found = _unless_endless(e, found)
    if default:
        return e.call(ops.OR_DEFAULT, found, default)
    if (text := e.known(name)) is MISSING:
        e.check(e.has_type(found, lambda m: m is not UNBOUND), AttributeError, _LACKS, name)
        return e.without(found, UNBOUND)
    if found.type is UNBOUND and text == "__iter__":
        if isinstance(value.type, Record) and hasattr(class_of(value.type), "__getitem__"):
            return e.call(partial, by_subscripts, value)
        e.invalid(TypeError, f"{value.type} is not iterable", certain=True)
    if found.type is UNBOUND and text == "__next__":
        e.invalid(TypeError, f"{value.type} is not an iterator", certain=True)
    message = f"{value.type} has no attribute '{text}'"
    is_users = len(e.operations) == 1 and not (e.writing and e.writing.in_library)
    if found.type is UNBOUND and text.startswith("__") and not is_users:
        e.invalid(TypeError, message)  # a builtin has other ways than this one special method
    return bound(e, found, AttributeError, message)


@rule(hasattr)
def _has_attribute(e: Context, value: Node, name: Node, /) -> Node:
    if hooks := _hooks_for(e, value, name):
        return e.call(hooks.has_attribute, value, name)
    found = _by_name(e, value, name, partial(_attribute, e, value), lambda: null(UNBOUND))
    return e.has_type(found, lambda member: member is not UNBOUND)


@rule(setattr)
@takes_unions
def _set_attribute(e: Context, target: Node, name: Node, value: Node, /) -> Node:
    def assign(target: Node) -> None:
        parameters = getattr(class_of(target.type), "__dataclass_params__", None)
        if parameters and parameters.frozen:
            message = f"cannot assign to field '{e.known(name)}' of the frozen {target.type}"
            hint = "use `dataclasses.replace`"
            e.invalid(dataclasses.FrozenInstanceError, message, hint, certain=True)
        if hook := hook_of(e, target, "__setattr__", name):
            e.call(hook, target, name, value)
        else:
            _store_attribute(e, target, name, value)

    return e.split(target, assign)


@rule(object.__setattr__)
@takes_unions
def _store_attribute(e: Context, target: Node, name: Node, value: Node, /) -> None:
    message = "compiled code cannot add the attribute '{}', whose name it did not know"
    unknown = partial(e.abort, Unsupported, message, name)
    if not (isinstance(target.type, Record) and class_of(target.type).__dictoffset__):
        unknown = partial(e.fail, AttributeError, _LACKS, name)
    _by_name(e, target, name, lambda text: _store(e, target, text, value), unknown)


def _store(e: Context, target: Node, text: str, value: Node) -> None:
    cls = methods_of(target.type)
    if cls in (FunctionType, partial):
        e.require_identity(target.type)
    if isinstance(holder := e.known(target), ModuleType):
        e.set_external(Binding(vars(holder), text), text, value)
        return
    if isinstance(holder, type | FunctionType) and not is_foreign(holder.__module__):
        _assign_to_holder(e, holder, text, value)
        return
    if isinstance(target.type, Static) and holder is not None:
        e.unsupported(
            f"assigning to an attribute of `{target.type}` is not supported",
            "keep the value in a global or in an instance",
        )
    refuse_opaque(e, target)
    if _is_users_part(e, target, text):
        if text.startswith("__"):
            e.unsupported(f"assigning to `{text}` is not supported")
        if not isinstance(e.class_member(cls := class_of(target.type), text), property):
            _refuse_data_descriptor(e, e.class_member(cls, text), cls, text)
            e.set_field(e.get_field(target, "_attributes"), text, value)
            return
    member = e.class_member(cls, text)
    _refuse_data_descriptor(e, member, cls, text)
    has_room = cls.__dictoffset__ or isinstance(member, MemberDescriptorType)
    if isinstance(member, property) and member.fset:
        e.call(member.fset, target, value)
    elif isinstance(target.type, Record) and has_room and not isinstance(member, property):
        e.set_field(target, text, value)
    elif cls is FunctionType:
        e.unsupported(
            "assigning to an attribute of a local function is not supported",
            "keep the value in a variable, and assign it with `nonlocal`",
        )
    elif thrown(target.type):
        e.unsupported(
            f"assigning to an attribute of this {cls.__name__} is not supported",
            "use a class of exception that has its own `__init__`",
        )
    elif cls is np.ndarray and text in ("real", "imag", "flat"):
        e.call(assign_attribute, target, text, value)
    elif cls is np.ndarray and text == "shape":
        message = "assigning to `shape` is only supported for a new array that one variable holds"
        e.unsupported(message, "use `a = a.reshape(shape)`")
    elif member is not MISSING and cls is np.ndarray:
        e.unsupported(f"assigning to `{text}` of an array is not supported")
    else:
        message = f"cannot assign to the attribute '{text}' of {target.type}"
        e.invalid(AttributeError, message, certain=isinstance(target.type, Record) or not has_room)


def _assign_to_holder(e: Context, holder: Any, name: str, value: Node) -> None:
    if not isinstance(holder, type):
        e.set_external(Binding(holder, name), name, value)
        return
    is_code = any(hasattr(class_of(member), "__get__") for member in value.type.members)
    if is_code or isinstance(holder, EnumType) or hasattr(e.class_member(holder, name), "__get__"):
        e.unsupported(
            "replacing a method, or a member of an enum, is not supported",
            "keep the function in a global or in an instance",
        )
    e.set_external(OwnAttribute(holder, name), name, value)


@rule(super)
def _super(e: Context, cls: Node, receiver: Node, /) -> Node:
    return e.pack([cls, receiver], super)


def read_field(e: Context, record: Node, name: str) -> Node:
    return e.from_field(record, name, e.get_field(record, name))
