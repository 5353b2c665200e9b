"""Compiled code, and what must hold of a call for it to be the right code."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from letrec.dataclass import dataclass
from letrec.host.bindings import Binding
from letrec.host.reflection import spelling
from letrec.host.standins import finish_writes
from letrec.host.wrappers import Request
from letrec.native.target import Target

if TYPE_CHECKING:
    from letrec.driver.tiers import Quick
    from letrec.infer.inputs import Inputs
    from letrec.native.python.call_table import Row


@dataclass(frozen=True)
class Job:
    """What is to be made of a function: its derivatives, innermost first, and where they run."""

    requests: tuple[Request, ...]
    target: Target | None
    """None for the interpreter."""
    batch: bool = True


def same(a: Any, b: Any) -> bool:
    """Whether a compiled-in constant still stands: 1 is not 1.0, and NaN is itself."""
    if a is b or type(a) is not type(b):
        return a is b
    if type(a) is tuple:
        return len(a) == len(b) and all(map(same, a, b))
    return isinstance(a, int | float | str | np.generic) and spelling(a) == spelling(b)


def _same_items(a: dict[Any, Any], b: dict[Any, Any]) -> bool:
    return a.keys() == b.keys() and all(same(a[key], b[key]) for key in a)


@dataclass(eq=False)
class CompiledCase:
    """Code for one kind of call.

    The values of a call are the function itself, its positional arguments, and those that are
    passed by `keywords`. `code` takes a dict with the present value of each of `externals`, and
    then those. It checks their types itself, and raises `Mismatch` before it has done anything.
    """

    signature: str
    count: int
    keywords: tuple[str, ...]
    literals: dict[int, Any]
    guards: dict[Binding, Any]
    assumed: dict[Binding, Any]
    """What the library names, and members of Python's classes. Only a first call checks them."""
    externals: dict[str, Binding]
    code: Callable[..., Any]
    inputs: Inputs | None = None
    """The types, for a later compilation to widen. Code from the cache comes without."""
    quick: Quick | None = None
    """Until `code` has been optimised."""
    row: Row | None = None
    """Its conditions as native code checks them, once optimised code has served a call."""

    def objection(self, values: Sequence[Any], keywords: tuple[str, ...]) -> str | None:
        """Why this is not the code for a call, whatever its types."""
        if keywords != self.keywords or len(values) != self.count:
            return "other arguments are given"
        for binding, value in self.guards.items():
            if (now := binding.get()) is not value and not same(now, value):
                return f"`{binding.name}` has changed"
        if not all(same(values[index], value) for index, value in self.literals.items()):
            return "an argument that is compiled in has changed"
        return None

    def was_patched(self) -> bool:
        """Whether an assumed name has changed. A method is a new object whenever it is read."""
        return not all(
            same(now := binding.get(), value) or (callable(now) and now == value)
            for binding, value in self.assumed.items()
        )

    def differs_only_in_sizes(self, other: CompiledCase) -> bool:
        """Whether the two were compiled for the same types and constants."""
        return (
            (self.signature, self.keywords) == (other.signature, other.keywords)
            and _same_items(self.literals, other.literals)
            and _same_items(self.guards, other.guards)
        )

    def __call__(self, *values: Any) -> Any:
        outside = {name: binding.get() for name, binding in self.externals.items()}
        try:
            return self.code(outside, *values)
        finally:
            finish_writes()
