"""A call whose arguments hold another library's arrays, as a function of those arrays alone."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any, SupportsIndex

import numpy as np

from letrec.api.derivatives import borrowing_vjp
from letrec.cache.recipes import Absent, find
from letrec.driver.compiled import Compiled
from letrec.host.custom import Decorated
from letrec.interop.places import Occurrences
from letrec.interop.watching import watching


class Exported(Decorated[..., Any]):
    """A function for another library to call. Compiled code sees through it, so it may recurse."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._compiled = function if isinstance(function, Compiled) else Compiled(function)
        self._recorders: dict[tuple[int, ...], Compiled[..., Any]] = {}

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        """By name if it has taken its function's, unless the reader may have another `__main__`."""
        with suppress(Absent, AttributeError):
            name: str = vars(self).get("__qualname__", "")
            if self.__module__ != "__main__" and find(self.__module__, name) is self:
                return name
        return super().__reduce_ex__(protocol)

    def _recorder(self, argnums: tuple[int, ...]) -> Compiled[..., Any]:
        if argnums not in self._recorders:
            self._recorders[argnums] = borrowing_vjp(self._compiled, argnums)
        return self._recorders[argnums]


class LeafPullback:
    """From the cotangent of a result to those of the `varied` leaves of a call, by their indices.

    `ways` has the places of the leaves in each differentiated argument, and the index of the first.
    """

    def __init__(
        self, pullback: Any, ways: Sequence[tuple[Occurrences, int]], varied: Sequence[int]
    ) -> None:
        self._pullback, self._ways, self._varied = pullback, ways, varied
        self._require_unchanged = watching(pullback)

    def __call__(self, cotangent: Any) -> dict[int, Any]:
        self._require_unchanged()
        return self._leaves(self._pullback(cotangent))

    def as_function(
        self, export: Callable[[Any], Any], leaves: Sequence[Any], cotangent: Any
    ) -> dict[int, Any]:
        """The same of the other library's arrays, so that it can differentiate this in turn."""
        from letrec.library.derivatives import pull_back_at, saved_primals

        self._require_unchanged()
        olds: Any = Compiled(saved_primals)(self._pullback)
        primals = []
        for (places, first), old in zip(self._ways, olds, strict=True):
            primals.append(places.fill(old, leaves[first : first + len(places.take(old))]))
        return self._leaves(export(pull_back_at)(self._pullback, tuple(primals), cotangent))

    def _leaves(self, gradients: Sequence[Any]) -> dict[int, Any]:
        found: dict[int, Any] = {}
        for (places, first), gradient in zip(self._ways, gradients, strict=True):
            found.update(enumerate(places.take(gradient), first))
        return {index: found[index] for index in self._varied}


class SplitCall:
    """The arguments of one call, of which the instances of `cls` are the `leaves`."""

    def __init__(
        self, function: Exported, args: Sequence[Any], keywords: dict[str, Any], cls: type
    ) -> None:
        self._function, self._keywords = function, tuple(keywords)
        self._places: list[Occurrences] = []
        self._templates: list[Any] = []
        self._owners: list[int] = []
        """For each leaf, the position of its argument."""
        self.leaves: list[Any] = []
        for position, value in enumerate([*args, *keywords.values()]):
            self._places.append(places := Occurrences(value, (cls,)))
            self.leaves += (leaves := places.take(value))
            self._owners += [position] * len(leaves)
            # Under JAX a call outlives its leaves, which may be tracers.
            self._templates.append(places.fill(value, [None] * len(leaves)))

    def run(self, arrays: Sequence[Any]) -> Any:
        """The result, with these NumPy arrays in place of the leaves."""
        return self._apply(self._function._compiled, arrays)

    def record(self, arrays: Sequence[Any], varied: Sequence[int]) -> tuple[Any, "LeafPullback"]:
        argnums = tuple(sorted({self._owners[index] for index in varied}))
        result, pullback = self._apply(self._function._recorder(argnums), arrays)
        ways = [(self._places[position], self._owners.index(position)) for position in argnums]
        return result, LeafPullback(pullback, ways, varied)

    def _apply(self, function: Callable[..., Any], arrays: Sequence[Any]) -> Any:
        leaves = map(borrowed, arrays)
        values = [
            places.fill(template, islice(leaves, self._owners.count(position)))
            for position, (places, template) in enumerate(
                zip(self._places, self._templates, strict=True)
            )
        ]
        count = len(values) - len(self._keywords)
        checks = list(map(Occurrences.guard, self._places, values))
        result = function(*values[:count], **dict(zip(self._keywords, values[count:], strict=True)))
        for check in checks:
            check()
        return result


def borrowed(array: Any) -> Any:
    """A read-only view, since its owner would not see a write. A scalar if it has no axes."""
    view = np.asarray(array).view()
    view.flags.writeable = False
    return view if view.ndim else view[()]
