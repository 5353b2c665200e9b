"""What stands in for a Python callable in compiled code.

The key is the object itself (`np.sum`, `list.append`, the descriptor `np.ndarray.shape`), so it
does not matter how a program came by it. A module registers as it is imported, so import one under
`uninterrupted`: half of it would stay registered.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from inspect import signature
from types import FunctionType
from typing import Any, TypeVar

from letrec.locks import uninterrupted

C = TypeVar("C")
F = TypeVar("F", bound=Callable[..., Any])

_OTHER_SIGNATURE = {"__signature__", "__wrapped__"}


@dataclass(frozen=True)
class Implementation:
    """A function in the compiled subset or, if `is_rule`, one that inference runs to write IR."""

    target: Any
    function: Callable[..., Any]
    is_rule: bool = False

    def check_arguments(self, count: int, keywords: tuple[str, ...]) -> None:
        """Raise `TypeError` unless the function takes such arguments."""
        _bind(self.function, count + self.is_rule, keywords)


@cache
def _bind(function: Callable[..., Any], count: int, keywords: tuple[str, ...]) -> None:
    # A signature is slow to make, and most calls plainly fit.
    is_plain = type(function) is FunctionType and not vars(function).keys() & _OTHER_SIGNATURE
    code = function.__code__ if is_plain else None
    if keywords or not code or code.co_kwonlyargcount or not _takes(function, count):
        signature(function).bind(*range(count), **dict.fromkeys(keywords))


def _takes(function: Callable[..., Any], count: int) -> bool:
    return 0 <= function.__code__.co_argcount - count <= len(function.__defaults__ or ())


IMPLEMENTATIONS: dict[int, Implementation] = {}
IMITATED: dict[type, type] = {}


_waiting: list[Callable[[], None]] = []


def when_compiling(register: Callable[[], None]) -> None:
    """Put off a function that registers rules, and so imports the compiler, until it is needed."""
    _waiting.append(register)


def run_waiting() -> None:
    while _waiting:
        with uninterrupted():
            _waiting.pop()()


def implements(*targets: Any, is_rule: bool = False, **presets: Any) -> Callable[[F], F]:
    """Register the decorated function as the meaning of each target.

    The `presets` are constants for its first parameters, so that it can serve a family of targets.
    """

    def register(function: F) -> F:
        for target in targets:
            IMPLEMENTATIONS[id(target)] = Implementation(target, preset(function, presets), is_rule)
        return function

    return register


def preset(function: Callable[..., Any], presets: dict[str, Any]) -> Callable[..., Any]:
    if not presets:
        return function
    bound = partial(function, *(presets[n] for n in function.__code__.co_varnames[: len(presets)]))
    vars(bound).update(vars(function))  # the marks of `takes_unions` and its like
    return bound


def imitates(original: type) -> Callable[[type[C]], type[C]]:
    """Say that a class has only a part of what one of Python's has, so that the rest is refused."""

    def register(cls: type[C]) -> type[C]:
        IMITATED[cls] = original
        return cls

    return register


def takes_unions(function: F) -> F:
    """Pass unions to this function whole. By default it is compiled once for each member."""
    vars(function)["takes_unions"] = True
    return function


def compile_time(function: F) -> F:
    """Run this function in the compiler. Its arguments must be known there."""
    vars(function)["compile_time"] = True
    return function


def total(function: F) -> F:
    """This function with rules of its own only computes, and neither it nor they ever fail."""
    vars(function)["is_total"] = True
    return function


def by_columns(function: F) -> F:
    """It is `total`, and each column of its result comes of one column of its last argument."""
    vars(function)["is_by_columns"] = True
    return total(function)


def outlined(function: F) -> F:
    """Call this function instead of inlining it, because it is long and needs no constants."""
    vars(function)["outlined"] = True
    return function
