"""What `custom_jvp` and `custom_vjp` give when compiled code applies them."""

from typing import Any

from letrec.frontend.ops import Intrinsic
from letrec.host.trees import tree_map

call_custom = Intrinsic("call")
"""`(function, args, keywords)`, for a function that has been given its rules in compiled code."""


def _add(a: Any, b: Any) -> Any:
    return a + b


def _add_terms(total: Any, partials: Any, tangents: Any, value: Any, primals: Any) -> Any:
    if len(partials) == 0:
        return total
    if partials[0] is not None:
        term = partials[0](tangents[0], value, *primals)
        total = term if total is None else tree_map(_add, total, term)
    return _add_terms(total, partials[1:], tangents[1:], value, primals)


def sum_of_partials(function: Any, partials: Any) -> Any:
    """The rule that `defjvps` stands for."""

    def jvp(primals: Any, tangents: Any) -> Any:
        if len(partials) != len(primals):
            raise TypeError(f"`defjvps` got {len(partials)} rules for {len(primals)} arguments")
        value = function(*primals)
        return value, _add_terms(None, partials, tangents, value, primals)

    return jvp


class _WithRules:
    def __init__(self, function: Any, form: Any) -> None:
        self.function, self.form = function, form
        self.rules: Any = None

    def __call__(self, *args: Any, **keywords: Any) -> Any:
        return call_custom(self, args, keywords)


class WithJvp(_WithRules):
    def defjvp(self, jvp: Any) -> Any:
        self.rules = (jvp,)
        return jvp

    def defjvps(self, *jvps: Any) -> None:
        self.rules = (sum_of_partials(self, jvps),)


class WithVjp(_WithRules):
    def defvjp(self, fwd: Any, bwd: Any) -> None:
        self.rules = (fwd, bwd)
