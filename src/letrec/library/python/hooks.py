"""Attributes of objects whose class defines `__getattr__`."""

from typing import Any

from letrec.library.registry import takes_unions


def attribute(value: Any, name: str) -> Any:
    try:
        return object.__getattribute__(value, name)
    except AttributeError:
        pass
    return type(value).__getattr__(value, name)


@takes_unions
def attribute_or(value: Any, name: str, default: Any) -> Any:
    try:
        return attribute(value, name)
    except AttributeError:
        return default


def has_attribute(value: Any, name: str) -> bool:
    try:
        attribute(value, name)
    except AttributeError:
        return False
    return True
