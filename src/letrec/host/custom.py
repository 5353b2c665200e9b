"""Ways to tell letrec how a function is to be differentiated. All of them also run in CPython."""

import copy
import inspect
import operator
from collections.abc import Callable, Iterable
from functools import update_wrapper
from types import MethodType
from typing import Any, Generic, ParamSpec, Self, TypeVar

from letrec.dataclass import dataclass
from letrec.host.trees import tree_map
from letrec.host.wrappers import Transparent

P = ParamSpec("P")
R = TypeVar("R")
F = TypeVar("F", bound=Callable[..., Any])


def stop_gradient(x: R) -> R:
    """A copy of `x` whose floats count as constants in every derivative."""
    return tree_map(copy.copy, x)


class Decorated(Transparent, Generic[P, R]):
    """A wrapper with its function's name and signature, which works as a method too."""

    meaning: tuple[str, ...] = ("function",)

    def __init__(self, function: Callable[P, R]) -> None:
        if not callable(function):
            raise TypeError(f"a function is needed here, not {type(function).__name__}")
        update_wrapper(self, function, updated=())
        self.function = function

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> R:
        return self.function(*args, **kwargs)  # type: ignore[no-any-return]

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)


@dataclass(frozen=True)
class RuleForm:
    """Which kind of rule a function has, and the positions of the arguments that it passes over."""

    is_jvp: bool
    fixed: tuple[int, ...]

    @classmethod
    def of(cls, is_jvp: bool, nondiff_argnums: Iterable[int]) -> Self:
        return cls(is_jvp, tuple(sorted({operator.index(index) for index in nondiff_argnums})))


def positions_of(names: Iterable[str], parameters: Iterable[Any]) -> list[int]:
    """Those of some positional parameters."""
    known = [p.name for p in parameters if p.kind <= inspect.Parameter.POSITIONAL_OR_KEYWORD]
    wanted = [names] if isinstance(names, str) else list(names)
    if unknown := [name for name in wanted if name not in known]:
        raise ValueError(f"nondiff_argnames has {unknown[0]!r}, which is no positional parameter")
    return list(map(known.index, wanted))


class Custom(Decorated[P, R]):
    """A function with a rule of its own."""

    meaning = ("function", "form", "rules", "partials")
    rules: tuple[Callable[..., Any], ...] | None = None
    partials: tuple[Callable[..., Any] | None, ...] | None = None

    def __init__(
        self,
        fun: Callable[P, R],
        nondiff_argnums: Iterable[int] = (),
        nondiff_argnames: Iterable[str] = (),
    ) -> None:
        super().__init__(fun)
        if nondiff_argnames:
            parameters = inspect.signature(fun).parameters.values()
            nondiff_argnums = (*nondiff_argnums, *positions_of(nondiff_argnames, parameters))
        self.form = RuleForm.of(isinstance(self, custom_jvp), nondiff_argnums)


class custom_jvp(Custom[P, R]):
    """Gives `fun` a forward-mode rule, which reverse mode transposes. Works as a decorator."""

    def defjvp(self, jvp: F) -> F:
        """`jvp(*nondiff, primals, tangents)` returns the result and its tangent."""
        self.rules, self.partials = (jvp,), None
        return jvp

    def defjvps(self, *jvps: Callable[..., Any] | None) -> None:
        """For each argument, `jvp(tangent, result, *primals)` or None. Their results are summed."""
        if self.form.fixed:
            raise TypeError("`defjvps` cannot be used with `nondiff_argnums`: use `defjvp`")
        self.rules, self.partials = None, jvps


class custom_vjp(Custom[P, R]):
    """Gives `fun` a reverse-mode rule, which forward mode transposes. Works as a decorator."""

    def defvjp(self, fwd: Callable[P, tuple[R, Any]], bwd: Callable[..., tuple[Any, ...]]) -> None:
        """`fwd(*args)` returns the result and residuals.

        `bwd(*nondiff, residuals, cotangent)` returns a tuple with a cotangent, or None for zero,
        for each argument that is not in `nondiff_argnums`.
        """
        self.rules = (fwd, bwd)


class Checkpointed(Decorated[P, R]):
    """What `checkpoint` returns."""


def checkpoint(
    fun: Callable[P, R],
    *,
    prevent_cse: bool = True,
    policy: None = None,
    static_argnums: int | tuple[int, ...] = (),
) -> Checkpointed[P, R]:
    """`fun`, but reverse mode runs it again rather than keep its intermediate values.

    The options are JAX's. None has any use here, and there are no policies.
    """
    if policy is not None:
        raise TypeError("`checkpoint` takes no `policy`: it saves nothing but the arguments")
    return Checkpointed(fun)
