"""The object that `jit` and the derivatives return."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from functools import cached_property, reduce, update_wrapper
from types import FunctionType, MethodType
from typing import TYPE_CHECKING, Any, Concatenate, Generic, ParamSpec, Self, TypeVar, overload

from letrec.cache.recipes import Absent, find
from letrec.driver.dispatch import Dispatcher, compiler, load_compiler
from letrec.driver.specialization import Job
from letrec.host.wrappers import Derivative, Lowered, Request, Transparent
from letrec.native.python.forwarding import forwarding
from letrec.native.target import Target

if TYPE_CHECKING:
    from letrec.driver.reports import Profile

P = ParamSpec("P")
Q = ParamSpec("Q")
R = TypeVar("R")

_DOUBLE = "._double"


class _Text(str):
    """A notebook or the prompt shows it as it prints, and not in quotes."""

    __repr__ = str.__str__


@forwarding
class Compiled(Transparent, Generic[P, R]):
    """A function that is compiled for the types of its arguments when it is called."""

    if TYPE_CHECKING:

        def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> R: ...

        __name__: str
        __qualname__: str
    else:
        # As a slot, it can hold a builtin function, and then no Python frame is in a call's way.
        __slots__ = ("__call__",)

    meaning = ("function",)

    def __init__(
        self,
        function: Any,
        target: str | Target = "native",
        *,
        batch: bool = True,
        may_disable: bool = True,
    ) -> None:
        if target not in ("native", "interpret") and not isinstance(target, Target):
            raise ValueError(f'target must be "native", "interpret" or a Target, not {target!r}')
        source = function
        requests: tuple[Request, ...] = ()
        while type(source) in (Derivative, Compiled):
            requests = (source.request, *requests) if type(source) is Derivative else requests
            batch = batch and (type(source) is Derivative or source._dispatcher.task.batch)
            source = source.function
        if not callable(source):
            raise TypeError(f"a function is needed here, not {type(source).__name__}")
        update_wrapper(self, source, updated=())
        self.function = function
        self._target = target
        machine = Target() if target == "native" else target if isinstance(target, Target) else None
        in_python = may_disable and not requests and not isinstance(source, Lowered)
        task = Job(requests, machine, bool(batch))
        self._dispatcher = Dispatcher(self, source, task, runs_in_python=in_python)
        object.__setattr__(self, "__call__", self._dispatcher.call)

    @overload
    def __get__(self, instance: None, owner: type | None = None) -> Self: ...
    @overload
    def __get__(
        self: Compiled[Concatenate[Any, Q], R], instance: object, owner: type | None = None
    ) -> Callable[Q, R]: ...
    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __repr__(self) -> str:
        return f"<compiled {getattr(self, '__qualname__', self._dispatcher.source)}>"

    def __reduce__(self) -> str | tuple[Any, ...]:
        """By name where that finds this object, as for a function, and otherwise by its parts."""
        from letrec.frontend.travel import texts_for

        function = self.function
        if _named(self) is self:
            if self.__module__ != "__main__" or not hasattr(self._dispatcher.source, "__closure__"):
                return str(self.__qualname__)
            function = reduce(Derivative, self._dispatcher.task.requests, self._double)
        return _restore, (function, self._target, self._dispatcher.task.batch, texts_for(function))

    @cached_property
    def _double(self) -> FunctionType:
        """A copy of the source that has a name of its own, since this object has taken the other.

        `pickle` sends it by that name. cloudpickle, whose reader has another `__main__`, sends it
        by value.
        """
        f = self._dispatcher.source
        double = FunctionType(f.__code__, f.__globals__, f.__name__, f.__defaults__, f.__closure__)
        double.__kwdefaults__, double.__annotations__ = f.__kwdefaults__, f.__annotations__
        double.__module__, double.__doc__ = f.__module__, f.__doc__
        double.__qualname__ = f.__qualname__ + _DOUBLE
        return double

    @property
    def specializations(self) -> list[str]:
        """The argument types of each version that has served a call, newest first."""
        used = self._dispatcher.used
        return [
            version.signature
            for index, version in enumerate(used, 1)
            if not any(map(version.differs_only_in_sizes, used[index:]))
        ]

    def ir(self, *args: Any, stage: str = "optimize", **kwargs: Any) -> str:
        """The program for these arguments as text, after one of the stages.

        Among them are "parse", "infer", "simplify", "differentiate", "optimize" and "llvm".
        """
        load_compiler()
        from letrec.driver.compilation import stages, text

        if stage not in stages():
            raise ValueError(f"stage must be one of {stages()}, not {stage!r}")
        source, task = self._dispatcher.source, self._dispatcher.task
        with compiler(source):
            return _Text(text(task, (source, *args, *kwargs.values()), tuple(kwargs), stage))

    def explain(self, *args: Any, **kwargs: Any) -> str:
        """What is vectorised or batched for these arguments, what prevents it, and the stops."""
        load_compiler()
        from letrec.driver.compilation import explanation

        source, task = self._dispatcher.source, self._dispatcher.task
        with compiler(source):
            return _Text(explanation(task, (source, *args, *kwargs.values()), tuple(kwargs)))

    def profile(self, *args: Any, **kwargs: Any) -> Profile:
        """Call the function, and report its time and tape by the line, the slowest first.

        A quick call that changes nothing is repeated, to gather enough samples.
        """
        load_compiler()
        from letrec.driver.profiling import profile

        return profile(self._dispatcher, args, kwargs)


def _named(function: Any, suffix: str = "") -> Any:
    """What now goes by a function's name."""
    with suppress(Absent, AttributeError):
        return find(function.__module__, function.__qualname__.removesuffix(suffix))
    return None


def _restore(function: Any, target: str | Target, batch: bool, texts: tuple[str, ...]) -> Any:
    from letrec.frontend.travel import receive

    receive(texts)
    restored: Compiled[..., Any] = Compiled(function, target, batch=batch)
    source = restored._dispatcher.source
    if getattr(source, "__qualname__", "").endswith(_DOUBLE):
        original = _named(source, _DOUBLE)
        if isinstance(original, Compiled) and vars(original).get("_double") is source:
            return original
        restored.__qualname__ = source.__qualname__ = source.__qualname__.removesuffix(_DOUBLE)
    return restored
