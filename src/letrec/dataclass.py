"""Dataclasses that are cheap to define, for the compiler's own records.

A first call defines some two hundred, and `dataclasses` compiles up to six methods for each. These
share their methods, but for a constructor that is compiled when it is first called. `frozen` is
left to mypy to enforce, which also makes an instance three times as quick to build.

A class that users hold, or whose instances compiled code builds, is an ordinary dataclass.
"""

import dataclasses
from collections.abc import Callable
from operator import attrgetter
from reprlib import recursive_repr
from typing import TYPE_CHECKING, Any


def _dataclass(
    cls: Any = None,
    /,
    *,
    frozen: bool = False,
    eq: bool = True,
    repr: bool = True,
    slots: bool = False,
) -> Any:
    """Stands for `dataclasses.dataclass`, whose `field`, `fields` and `replace` still serve."""

    def define(cls: Any) -> Any:
        cls.__doc__ = cls.__doc__ or cls.__name__  # or one is made from the signature
        cls = dataclasses.dataclass(cls, init=False, repr=False, eq=False, slots=slots)
        methods = {"__init__": _deferred_constructor(cls), "_is_frozen": frozen}
        if repr:
            methods["__repr__"] = _repr
        if eq:
            methods["__eq__"], hashed = _comparisons(cls)
            methods["__hash__"] = hashed if frozen else None
        for name, method in methods.items():
            if vars(cls).get(name) is None:
                setattr(cls, name, method)
        return cls

    return define(cls) if cls else define


if TYPE_CHECKING:
    from dataclasses import dataclass as dataclass
else:
    dataclass = _dataclass


def is_frozen(cls: type) -> bool:
    """Whether the class itself was declared a frozen dataclass, of either kind."""
    own = vars(cls)
    return bool(own.get("_is_frozen") or getattr(own.get("__dataclass_params__"), "frozen", False))


def _deferred_constructor(cls: Any) -> Callable[..., None]:
    def construct(self: Any, /, *args: Any, **kwargs: Any) -> None:
        cls.__init__ = _constructor(cls)
        cls.__init__(self, *args, **kwargs)

    return construct


def _constructor(cls: type) -> Any:
    scope: dict[str, Any] = {"ABSENT": dataclasses.MISSING}
    positional, body = ["self"], []
    keywords: list[str] = []
    for field in dataclasses.fields(cls):
        name = parameter = value = field.name
        if field.default is not dataclasses.MISSING:
            scope[f"default_{name}"] = field.default
            parameter, value = f"{name}=default_{name}", name if field.init else f"default_{name}"
        elif field.default_factory is not dataclasses.MISSING:
            scope[f"new_{name}"] = field.default_factory
            parameter = f"{name}=ABSENT"
            value = f"{name} if {name} is not ABSENT else " * field.init + f"new_{name}()"
        elif not field.init:
            continue
        if field.init:
            (keywords if field.kw_only else positional).append(parameter)
        body.append(f"self.{name} = {value}")
    body.append("self.__post_init__()" if hasattr(cls, "__post_init__") else "pass")
    parameters = [*positional, "*", *keywords] if keywords else positional
    exec(f"def __init__({', '.join(parameters)}): {'; '.join(body)}", scope)
    scope["__init__"].__qualname__ = f"{cls.__qualname__}.__init__"
    return scope["__init__"]


def _comparisons(cls: type) -> tuple[Callable[[Any, Any], Any], Callable[[Any], int]]:
    names = [field.name for field in dataclasses.fields(cls) if field.compare]
    get: Any = attrgetter(*names) if names else lambda self: None
    key = get if len(names) > 1 else lambda self: (get(self),)

    def equal(self: Any, other: Any) -> Any:
        return key(self) == key(other) if type(other) is type(self) else NotImplemented

    return equal, lambda self: hash(key(self))


@recursive_repr()
def _repr(self: Any) -> str:
    shown = (field.name for field in dataclasses.fields(self) if field.repr)
    items = ", ".join(f"{name}={getattr(self, name)!r}" for name in shown)
    return f"{type(self).__qualname__}({items})"
