"""The default values of a Python function's parameters, as names outside the program."""

from types import FunctionType
from typing import Any

from letrec.dataclass import dataclass
from letrec.host.bindings import Binding
from letrec.host.unbound import MISSING


@dataclass(frozen=True, eq=False)
class Default(Binding):
    """The default of a positional parameter. The guard on `__defaults__` covers one on this."""

    def get(self) -> Any:
        return _positional(self.holder).get(self.name, MISSING)


def _positional(function: FunctionType) -> dict[str, Any]:
    code = function.__code__
    names = reversed(code.co_varnames[: code.co_argcount])
    return dict(zip(names, reversed(function.__defaults__ or ()), strict=False))


def default_bindings(function: FunctionType) -> dict[str, Binding]:
    keywords = function.__kwdefaults__ or {}
    positional = {name: Default(function, name) for name in _positional(function)}
    return positional | {name: Binding(keywords, name) for name in keywords}
