"""What annotations say of the numbers in a value."""

import sys
import typing
from collections.abc import Hashable, Iterable, Mapping
from types import SimpleNamespace, UnionType
from typing import Any

import numpy as np

from letrec.dataclass import dataclass
from letrec.host.bindings import Binding


def resolved(hint: Any, namespace: dict[str, Any]) -> Any:
    """An annotation, which may be text. It is None if it names what is out of reach."""
    try:
        return typing.get_type_hints(SimpleNamespace(__annotations__={"": hint}), namespace)[""]
    except (NameError, TypeError, AttributeError, SyntaxError):
        return None


def attribute_hint(cls: type, name: str) -> Any:
    """That of the attribute, or else that of the parameter of `__init__` with its name."""
    for owner in (*cls.__mro__, *(vars(base).get("__init__") for base in cls.__mro__)):
        if name in (hints := getattr(owner, "__annotations__", {})):
            module = sys.modules.get(getattr(owner, "__module__", ""))
            return resolved(hints[name], getattr(module, "__dict__", {}))
    return None


@dataclass(frozen=True, eq=False)
class Annotation(Binding):
    """The text of an `attribute_hint`."""

    def get(self) -> Any:
        return repr(attribute_hint(self.holder, self.name))


@dataclass(frozen=True, eq=False)
class Hint(Binding):
    """What an annotation's text, which is the `name`, means among some globals."""

    @property
    def value(self) -> Any:
        return resolved(self.name, self.holder)

    def get(self) -> Any:
        return repr(self.value)


def _choices(hint: Any) -> tuple[Any, ...]:
    is_union = typing.get_origin(hint) in (UnionType, typing.Union)
    return typing.get_args(hint) if is_union else (hint,)


def item_hint(hint: Any, key: Hashable = None) -> Any:
    """That of the items of a container, or of the one at a key or position."""
    for choice in _choices(hint):
        origin, args = typing.get_origin(choice), typing.get_args(choice)
        if typing.is_typeddict(choice):
            return attribute_hint(choice, str(key))
        if origin is tuple and isinstance(key, int) and ... not in args:
            return args[key] if key < len(args) else None
        if args and isinstance(origin, type) and issubclass(origin, Iterable):
            return args[-1 if issubclass(origin, Mapping) else 0]
    return None


def promises(hint: Any, *classes: type) -> bool:
    """Whether it admits numbers of one of these classes, or is that of an array of them."""
    for choice in _choices(hint):
        if typing.get_origin(choice) in (np.ndarray, np.dtype):
            if promises(typing.get_args(choice)[-1], *classes):
                return True
        elif isinstance(choice, type) and issubclass(choice, classes):
            return True
    return False
