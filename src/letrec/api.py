"""`jit`, `grad` and `value_and_grad`: from a Python call to the specialization that serves it."""

from __future__ import annotations

import gc
import inspect
import operator
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial, update_wrapper
from types import MethodType
from typing import Any, Generic, ParamSpec, TypeVar, overload

import numpy as np

from letrec import native
from letrec.closures import Closure
from letrec.entry import Mismatch
from letrec.errors import CompileError, Position
from letrec.frontend.bindings import MISSING
from letrec.frontend.functions import lower
from letrec.infer.calls import rule
from letrec.infer.inputs import Inputs, type_hints
from letrec.infer.rules.derivatives import make_derivative
from letrec.infer.solve import Inferred, infer
from letrec.interpreter.boundary import interpret
from letrec.ir.printer import show
from letrec.library.registry import takes_unions
from letrec.native import Target
from letrec.pipeline import PASSES, run_passes
from letrec.standins import finish_writes
from letrec.wrappers import Derivative, Lowered, Request, Transparent

P = ParamSpec("P")
R = TypeVar("R")

_KEPT_SPECIALIZATIONS = 64
_COMPILER_FRAMES = 40_000
_compiling = threading.RLock()


@contextmanager
def _compiler(position: Position | None) -> Iterator[None]:
    """One compilation at a time, with room for passes that recurse on the nesting of the source."""
    with _compiling:
        limit = sys.getrecursionlimit()
        sys.setrecursionlimit(limit + _COMPILER_FRAMES)
        # The passes make many objects and few cycles, and a collection walks all the user's too.
        collecting = gc.isenabled()
        gc.disable()
        try:
            yield
        except CompileError as error:
            # A new exception, so that its traceback holds none of the compiler's frames.
            where = error.position or position
            raise CompileError(error.message, where, error.hint, error.callers) from None
        except RecursionError:
            raise CompileError("this program is nested too deeply to compile", position) from None
        except Exception as error:
            # As itself, it would look like an exception of the user's program.
            raise CompileError(f"internal error in letrec: {error!r}", position) from error
        finally:
            sys.setrecursionlimit(limit)
            if collecting:
                gc.enable()


def _same(a: Any, b: Any) -> bool:
    """Whether a compiled-in constant still stands: 1 is not 1.0, and NaN is itself."""
    if a is b or type(a) is not type(b):
        return a is b
    if type(a) is tuple:
        return len(a) == len(b) and all(map(_same, a, b))
    return isinstance(a, int | float | str | np.generic) and repr(a) == repr(b)


@dataclass(eq=False)
class _Specialization:
    """Compiled code, and what must hold of a call for it to be the right code."""

    keywords: tuple[str, ...]
    inferred: Inferred
    code: Callable[..., Any]

    def is_current(self, args: Sequence[Any], keywords: tuple[str, ...]) -> bool:
        if keywords != self.keywords or len(args) != self.inferred.inputs.count:
            return False
        for binding, value in self.inferred.guards.items():
            if (now := binding.get()) is not value and not _same(now, value):
                return False
        return all(_same(args[i], value) for i, value in self.inferred.literals.items())

    def __call__(self, args: Sequence[Any]) -> Any:
        outside = {name: binding.get() for name, binding in self.inferred.externals.items()}
        before = dict(outside)
        try:
            return self.code(outside, *args)
        finally:
            finish_writes()
            for name, binding in self.inferred.assigned.items():
                if outside[name] is not before[name] and outside[name] is not MISSING:
                    binding.set(outside[name])


class Compiled(Transparent, Generic[P, R]):
    """A function that is compiled for the types of its arguments when it is called."""

    def __init__(self, function: Any, target: str | Target = "native") -> None:
        if target not in ("native", "interpret") and not isinstance(target, Target):
            raise ValueError(f'target must be "native", "interpret" or a Target, not {target!r}')
        source = function
        while isinstance(source, Derivative | Transparent):
            source = source.function
        if not callable(source):
            raise TypeError(f"a function is needed here, not {type(source).__name__}")
        update_wrapper(self, source, updated=())
        self.function = function
        self._source = source
        self._target = target
        self._specializations: list[_Specialization] = []

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> R:
        values, keywords = (*args, *kwargs.values()), tuple(kwargs)
        for specialization in self._specializations:
            if specialization.is_current(values, keywords):
                try:
                    return specialization(values)  # type: ignore[no-any-return]
                except Mismatch:
                    pass
        try:
            return self._specialize(values, keywords)(values)  # type: ignore[no-any-return]
        except Mismatch:
            raise CompileError(
                "the arguments changed while they were being read, or are not the data they seem",
                self._position,
            ) from None

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __repr__(self) -> str:
        return f"<compiled {getattr(self, '__qualname__', self._source)}>"

    @property
    def specializations(self) -> list[str]:
        """The argument types of each version that has been compiled, newest first."""
        return [f"({', '.join(map(repr, s.inferred.inputs.args))})" for s in self._specializations]

    def ir(self, *args: Any, stage: str = "optimize", **kwargs: Any) -> str:
        """The program for these arguments as text, after one of the stages.

        They are "parse", "infer", "simplify", "differentiate", "optimize" and "llvm".
        """
        stages = ["parse", *PASSES, "llvm"]
        if stage not in stages:
            raise ValueError(f"stage must be one of {stages}, not {stage!r}")
        values = (*args, *kwargs.values())
        with _compiler(self._position):
            if stage == "parse" and isinstance(self._source, Lowered):
                return show(self._source.graph)
            if stage == "parse":
                return show(lower(getattr(self._source, "__func__", self._source)))
            entry = self._infer(values, tuple(kwargs)).entry
            run_passes(entry.function, until=stage)
            return (
                native.compile_entry(entry, self._machine).llvm
                if stage == "llvm"
                else show(entry.function)
            )

    @property
    def _machine(self) -> Target:
        return self._target if isinstance(self._target, Target) else Target()

    @property
    def _position(self) -> Position | None:
        code = getattr(self._source, "__code__", None)
        return Position(code.co_filename, code.co_firstlineno) if code else None

    def _infer(
        self, args: Sequence[Any], keywords: tuple[str, ...], earlier: Sequence[Inputs] = ()
    ) -> Inferred:
        hints: list[Any] = []
        if inspect.isfunction(self._source):
            known, code = type_hints(self._source), self._source.__code__
            names = code.co_varnames[: min(code.co_argcount, len(args) - len(keywords))]
            hints = [known.get(name) for name in names]
        describe = partial(Inputs, args, hints + [None] * len(args), earlier)
        return infer(self.function, args, keywords, describe, self._position)

    def _specialize(self, args: Sequence[Any], keywords: tuple[str, ...]) -> _Specialization:
        with _compiler(self._position):
            current = [s for s in self._specializations if s.is_current(args, keywords)]
            inferred = self._infer(args, keywords, [s.inferred.inputs for s in current])
            run_passes(inferred.entry.function)
            if self._target == "interpret":
                code: Callable[..., Any] = partial(interpret, inferred.entry)
            else:
                code = native.compile_entry(inferred.entry, self._machine).call
            made = _Specialization(keywords, inferred, code)
            inferred.inputs.forget_values()
            self._specializations = [made, *self._specializations][:_KEPT_SPECIALIZATIONS]
            return made


@overload
def jit(f: Callable[P, R], *, target: str | Target = ...) -> Compiled[P, R]: ...
@overload
def jit(*, target: str | Target = ...) -> Callable[[Callable[P, R]], Compiled[P, R]]: ...
def jit(f: Any = None, *, target: str | Target = "native") -> Any:
    """Compile `f`, and whatever it calls, on its first call with each combination of types.

    `target` is "native" for this machine, a `Target` for a named CPU, or "interpret" for the
    reference interpreter. Works as a decorator, with or without arguments.
    """
    return partial(Compiled, target=target) if f is None else Compiled(f, target)


def grad(
    f: Callable[P, Any], argnums: int | Sequence[int] = 0, has_aux: bool = False
) -> Compiled[P, Any]:
    """A compiled function that gives the gradient of the scalar that `f` returns.

    The gradient has the structure and classes of the argument at `argnums`, or is a tuple of
    gradients if that is a tuple. With `has_aux`, `f` returns `(scalar, aux)` and the result is
    `(gradient, aux)`.
    """
    return _derivative(f, argnums, has_aux, with_value=False)


def value_and_grad(
    f: Callable[P, Any], argnums: int | Sequence[int] = 0, has_aux: bool = False
) -> Compiled[P, tuple[Any, Any]]:
    """Like `grad`, but the result is `(value, gradient)`, or `((value, aux), gradient)`."""
    return _derivative(f, argnums, has_aux, with_value=True)


def _derivative(
    f: Callable[P, Any], argnums: Any, has_aux: bool, *, with_value: bool
) -> Compiled[P, Any]:
    request = Request(
        tuple(argnums) if isinstance(argnums, list) else argnums, bool(has_aux), with_value
    )
    return Compiled(Derivative(f, request), f._target if isinstance(f, Compiled) else "native")


Closure.call = Compiled(operator.call)
rule(jit)(takes_unions(lambda e, f, *, target=None: f))
rule(grad)(partial(make_derivative, False))
rule(value_and_grad)(partial(make_derivative, True))
