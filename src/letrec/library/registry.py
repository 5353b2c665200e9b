"""What stands in for a Python callable in compiled code.

The key is the object itself (`np.sum`, `list.append`, the descriptor `np.ndarray.shape`), so it
does not matter how a program came by it.
"""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from inspect import signature
from typing import Any, TypeVar

from letrec.locks import uninterrupted

F = TypeVar("F", bound=Callable[..., Any])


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
    signature(function).bind(*range(count), **dict.fromkeys(keywords))


IMPLEMENTATIONS: dict[int, Implementation] = {}

DEFERRED: dict[str, str] = {}
"""For a module that is slow to import, the library module that covers it and so imports it."""


_waiting: list[Callable[[], None]] = []


def when_compiling(register: Callable[[], None]) -> None:
    """Put off a function that registers rules, and so imports the compiler, until it is needed."""
    _waiting.append(register)


def implementation_of(target: Any) -> Implementation | None:
    """What stands in for `target`. A program that has one has already imported its module."""
    for module in DEFERRED.keys() & sys.modules.keys():
        with uninterrupted():
            import_module(DEFERRED.pop(module))
    while _waiting:
        with uninterrupted():
            _waiting.pop()()
    return IMPLEMENTATIONS.get(id(target))


def implements(*targets: Any, is_rule: bool = False) -> Callable[[F], F]:
    """Register the decorated function as the meaning of each target."""

    def register(function: F) -> F:
        for target in targets:
            IMPLEMENTATIONS[id(target)] = Implementation(target, function, is_rule)
        return function

    return register


def takes_unions(function: F) -> F:
    """Pass unions to this function whole. By default it is compiled once for each member."""
    vars(function)["takes_unions"] = True
    return function


def compile_time(function: F) -> F:
    """Run this function in the compiler. Its arguments must be known there."""
    vars(function)["compile_time"] = True
    return function


def outlined(function: F) -> F:
    """Call this function instead of inlining it, because it is long and needs no constants."""
    vars(function)["outlined"] = True
    return function
