"""The parts of Python's objects: how each class is taken apart, and put together again.

Nothing here runs the user's code, but for `__hash__` and `__eq__` where a key goes into a table.
"""

import ctypes
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from letrec.errors import CompileError
from letrec.host.closures import (
    PythonFunction,
    PythonPartial,
    attributes_of_kind,
    kind_of_class,
    maker_of_kind,
)
from letrec.host.reflection import (
    DICTS,
    attribute_names,
    builtin_new,
    declared_fields,
    has_cached_properties,
    is_named_tuple,
    is_record_class,
    stored_attributes,
)
from letrec.host.standins import read, stand_in_for
from letrec.host.unbound import MISSING

ATOMS = frozenset({bool, int, float, str, type(None)})

Parts = Iterable[tuple[Any, Any]]
"""Each with its key, position or name. The members of a set are keys."""


@dataclass(frozen=True)
class Form:
    """That of the instances of some classes.

    `fill(target, parts)` gives the whole. Its target is a `blank`, so that a cycle can lead back to
    it. What cannot exist before its parts has no blank, and the original serves as a model.
    """

    parts: Callable[[Any], Parts]
    fill: Callable[[Any, Parts], Any]
    blank: Callable[[Any], Any] | None = None
    is_tree: bool = True
    """Whether its parts count among the leaves of a value, as those of a set do not."""
    hashes: bool = False
    """Whether its keys are objects of the user's, which must be complete before it is filled."""

    def rebuilt(self, model: Any, parts: Parts) -> Any:
        return self.fill(self.blank(model) if self.blank else model, parts)


def form_of(cls: type) -> Form | None:
    """None for a class whose instances have no parts, or none that can be reached."""
    if known := _FORMS.get(cls):
        return known
    if is_named_tuple(cls):
        return _FORMS[tuple]
    if kind_of_class(cls):
        return _BY_VALUE
    if not is_record_class(cls):
        return None
    has_slots = issubclass(cls, BaseException) or any("__slots__" in vars(b) for b in cls.__mro__)
    return _RECORD if has_slots or declared_fields(cls) else _PLAIN_RECORD


def children_of(value: Any) -> dict[Any, Any] | None:
    """The parts of a node of a tree."""
    form = form_of(type(value))
    return dict(form.parts(value)) if form and form.is_tree else None


def with_children(value: Any, children: dict[Any, Any]) -> Any:
    """A new container or object like `value`, with other parts."""
    form = form_of(type(value))
    assert form
    return form.rebuilt(value, children.items())


def blank_maker(cls: type, *args: Any) -> Callable[[], Any]:
    """Makes instances without parts, and runs no bytecode to do so."""
    return partial(builtin_new(cls), cls, *args)


def items_of(kind: Any, value: Any) -> Any:
    """The items of what compiled code holds by value, as a `Tuple` of this kind."""
    if isinstance(kind, PythonFunction | PythonPartial):
        return kind.items(value)
    return value if kind is tuple else [getattr(value, name) for name in attributes_of_kind(kind)]


def fields_of(cls: type, value: Any, names: Iterable[str]) -> dict[str, Any]:
    """What a record of the class `cls` holds for an object: `names`, and any others that it has.

    A field that it lacks is `MISSING`.
    """
    if cls is dict:
        return value  # type: ignore[no-any-return]
    if stand_in := stand_in_for(cls):
        try:
            value = read(stand_in, value)
        except BufferError:
            message = "an `array.array` whose memory another array shares is not supported"
            raise CompileError(message, hint="pass that array alone, or a copy") from None
    holder = stored_attributes(value) if has_cached_properties(cls) else value
    return {name: getattr(holder, name, MISSING) for name in (*names, *attribute_names(value))}


def _values(parts: Parts) -> list[Any]:
    return [part for _, part in parts]


def _extended(target: Any, parts: Parts) -> Any:
    target.extend(_values(parts))
    return target


def _updated(target: Any, parts: Parts) -> Any:
    for key, part in parts:  # `update` would add to a `Counter`
        target[key] = part
    return target


def _blank(model: Any) -> Any:
    cls = type(model)
    return defaultdict(model.default_factory) if cls is defaultdict else blank_maker(cls)()


# A frozenset exists before its keys do. It has a set's layout, so a set's `__init__` can fill it.
_INIT_SLOT = 60
_slot_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_int)
_initialise_set = ctypes.PYFUNCTYPE(ctypes.c_int, *[ctypes.py_object] * 2, ctypes.c_void_p)(
    _slot_of(("PyType_GetSlot", ctypes.pythonapi))(set, _INIT_SLOT)
)


def fill_set(target: Any, members: Iterable[Any]) -> Any:
    """Give a set, or a frozenset that nothing has hashed yet, just these members."""
    _initialise_set(target, (list(members),), None)
    return target


def _attributes(value: Any) -> Iterator[tuple[str, Any]]:
    return iter(vars(stored_attributes(value)).items())


def _assigned(target: Any, parts: Parts) -> Any:
    for name, part in parts:
        object.__setattr__(target, name, part)
    return target


def _named(*names: str) -> Callable[[Any], Parts]:
    return lambda value: [(name, getattr(value, name)) for name in names]


def _partial(_: Any, parts: Parts) -> Any:
    function, args, keywords = _values(parts)
    made = partial(function)
    made.__setstate__((function, args, keywords, None))  # type: ignore[attr-defined]
    return made


_RECORD = Form(_attributes, _assigned, _blank)
_PLAIN_RECORD = replace(_RECORD, parts=lambda value: vars(value).items())
_BY_VALUE = Form(
    lambda value: enumerate(items_of(kind_of_class(type(value)), value)),
    lambda model, parts: maker_of_kind(kind_of_class(type(model)))(*_values(parts)),
    is_tree=False,
)
_FORMS: dict[type, Form] = {
    list: Form(enumerate, _extended, _blank),
    deque: Form(enumerate, _extended, lambda model: deque(maxlen=model.maxlen)),
    tuple: Form(enumerate, lambda model, parts: tuple.__new__(type(model), _values(parts))),
    complex: Form(_named("real", "imag"), lambda _, parts: complex(**dict(parts))),
    **dict.fromkeys(DICTS, Form(lambda value: value.items(), _updated, _blank, hashes=True)),
    **dict.fromkeys(
        (set, frozenset),
        Form(
            lambda value: dict.fromkeys(value).items(),
            lambda target, parts: fill_set(target, (key for key, _ in parts)),
            _blank,
            is_tree=False,
            hashes=True,
        ),
    ),
    partial: Form(_named("func", "args", "keywords"), _partial, is_tree=False),
}
