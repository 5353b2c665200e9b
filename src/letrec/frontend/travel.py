"""Source text that goes with a function when it is pickled by value, since its file does not."""

from collections.abc import Iterable, Iterator
from functools import partial
from types import FunctionType, MethodType
from typing import Any

from letrec.frontend.source import text_of
from letrec.frontend.texts import RECEIVED
from letrec.host.bindings import Binding
from letrec.host.closures import nested_code
from letrec.host.wrappers import Derivative, Transparent


def texts_for(function: Any) -> tuple[str, ...]:
    """The files or cells that define a function and those it uses, if they go by value."""
    todo, seen, texts = [function], {}, dict[str, None]()
    while todo:
        if id(value := todo.pop()) in seen:
            continue
        seen[id(value)] = value
        if isinstance(value, Transparent | Derivative):
            todo += (getattr(value, name) for name in getattr(value, "meaning", ["function"]))
        elif type(value) is tuple:
            todo += value
        elif isinstance(value, partial):
            todo += value.func, *value.args, *value.keywords.values()
        elif isinstance(value, MethodType | staticmethod | classmethod):
            todo += value.__func__, getattr(value, "__self__", None)
        elif isinstance(value, property):
            todo += value.fget, value.fset
        elif not isinstance(value, FunctionType | type):
            todo += type(value), getattr(value, "__dict__", {}).get("__wrapped__")
        elif value.__module__ != "__main__" and "<" not in value.__qualname__:
            continue  # it goes by name
        elif isinstance(value, type):
            todo += *value.__bases__, *vars(value).values()
        else:
            texts |= {text: None for text in [text_of(value)] if text}
            todo += _used_by(value)
    return tuple(texts)


def _used_by(function: FunctionType) -> Iterator[Any]:
    for code in nested_code(function.__code__):
        yield from map(function.__globals__.get, code.co_names)
    yield from (Binding(cell, "cell_contents").get() for cell in function.__closure__ or ())
    yield from (*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values())


def receive(texts: Iterable[str]) -> None:
    RECEIVED.update(dict.fromkeys(texts))
