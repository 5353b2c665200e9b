"""The table of operators, and the checking of a call against an operator's rule.

A rule is a function from the operands' types to a `Plan`. Its keyword-only parameters are the
operator's attributes, and their annotations say what each may be.
"""

import difflib
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NewType, TypeVar, get_args

from letrec.errors import CompileError
from letrec.relay import syntax as s
from letrec.relay.metadata import Metadata
from letrec.relay.operators.checks import Ints, require
from letrec.relay.types import Breach, Compound, Tensor, Type, in_full, is_dtype

Rule = TypeVar("Rule", bound=Callable[..., Any])

Pairs = tuple[Ints, ...]
Reals = tuple[float, ...]
Dtype = NewType("Dtype", str)
Echo = NewType("Echo", float)
"""An attribute that repeats an operand. The rule gets that operand's value, if it is a literal."""
Tensors = tuple[Tensor, ...]
"""An operand that is a tuple of tensors."""
Plan = tuple[Any, ...]
"""The result's type, the function that computes it, and what that takes after the operands."""


@dataclass(frozen=True)
class Passed:
    """In a plan, ahead of the other constants: one in which uses that share code may differ."""

    value: Any


@dataclass(frozen=True)
class OperatorUse:
    """One use of an operator. If it `is_large`, equal uses share their compiled code."""

    name: str
    function: Callable[..., Any]
    constants: tuple[Any, ...]
    is_large: bool
    passed: int = 0
    """How many of the first constants are arguments of that code, and need not be equal."""


class Operator:
    def __init__(self, name: str, rule: Callable[..., Plan], is_large: bool) -> None:
        self.name, self._rule, self._is_large = name, rule, is_large
        parameters = inspect.signature(rule).parameters.values()
        self.operands = [p.annotation for p in parameters if p.kind is not p.KEYWORD_ONLY]
        self.attributes = {p.name: p for p in parameters if p.kind is p.KEYWORD_ONLY}

    def apply(self, types: list[Type], attributes: dict[str, Any]) -> tuple[Type, OperatorUse]:
        try:
            operands = map(_operand, types, self.operands)
            result, function, *constants = self._rule(*operands, **attributes)
        except Breach as error:
            raise Breach(f"{self.name}({', '.join(map(str, types))}): {error}") from None
        values = tuple(each.value if isinstance(each, Passed) else each for each in constants)
        passed = sum(isinstance(each, Passed) for each in constants)
        return result, OperatorUse(self.name, function, values, self._is_large, passed)


OPERATORS: dict[str, Operator] = {}


def operator(name: str, *, is_large: bool = False) -> Callable[[Rule], Rule]:
    def register(rule: Rule) -> Rule:
        OPERATORS[name] = Operator(name, rule, is_large)
        return rule

    return register


def unknown_operator(name: s.Name) -> CompileError:
    close = difflib.get_close_matches(name.text[:80], OPERATORS, n=1, cutoff=0.75)
    hint = f"did you mean `{close[0]}`?" if close else None
    return CompileError(f"unknown operator or constructor `{name.text}`", name.place, hint)


def _operand(type_: Type, kind: Any) -> Any:
    if kind is Tensor:
        require(isinstance(type_, Tensor), "the operands must be tensors")
        assert isinstance(type_, Tensor)
        require("x" not in type_.dtype, "dtypes with lanes are not supported")
        return type_
    is_tuple = isinstance(type_, Compound) and type_.head == "tuple" and type_.parts
    require(is_tuple, "the operand must be a tuple of at least one tensor")
    assert isinstance(type_, Compound)
    return tuple(_operand(part, Tensor) for part in type_.parts)


# Attributes


def _is_int(value: Any) -> bool:
    return type(value) is int and abs(value) < 2**63


def _is_real(value: Any) -> bool:
    return _is_int(value) or type(value) is float


def _are_ints(value: Any) -> bool:
    return isinstance(value, tuple) and all(map(_is_int, value))


_KINDS: dict[Any, tuple[str, Callable[[Any], bool]]] = {
    type(None): ("None", lambda value: value is None),
    bool: ("True or False", lambda value: type(value) in (bool, int) and value in (0, 1)),
    int: ("an integer", _is_int),
    float: ("a number", _is_real),
    str: ("a string", lambda value: isinstance(value, str)),
    Dtype: ("a dtype", lambda name: isinstance(name, str) and is_dtype(name) and "x" not in name),
    Ints: ("a list of integers", _are_ints),
    Reals: ("a list of numbers", lambda row: isinstance(row, tuple) and all(map(_is_real, row))),
    Pairs: ("a list of pairs", lambda rows: isinstance(rows, tuple) and all(map(_are_ints, rows))),
}  # fmt: skip


def attribute_values(call: s.Call, operator: Operator, metadata: Metadata) -> dict[str, Any]:
    """The checked attributes of a call. An operand that stands for them all is taken off it."""
    name, given = operator.name, []
    last = call.args[-1] if call.args else None
    if isinstance(last, s.Meta) and last.key != "relay.Constant":
        call.args.pop()
        given = [(key, value, last.place) for key, value in metadata.attributes(last).items()]
    echoes = [key for key, p in operator.attributes.items() if Echo in get_args(p.annotation)]
    written = [a for a in call.attributes if a.name not in echoes]
    given += [(a.name, _written(a.value, metadata), a.place) for a in written]
    if len(call.args) != len(operator.operands):
        message = f"`{name}` takes {len(operator.operands)} operands, not {len(call.args)}"
        raise CompileError(message, call.place)
    found: dict[str, Any] = {
        key: operand.value.item()
        for key, operand in zip(echoes, call.args, strict=False)
        if isinstance(operand, s.Number)
    }
    for key, value, place in given:
        if key not in operator.attributes:
            hint = f"it takes {', '.join(operator.attributes) or 'none'}"
            raise CompileError(f"`{name}` has no attribute `{key}`", place, hint)
        if key in found:
            raise CompileError(f"the attribute `{key}` is given twice", place)
        kind = operator.attributes[key].annotation
        kinds = [kind] if kind in _KINDS else get_args(kind)
        if Dtype in kinds:
            value = None if value in ("", "void") else in_full(value)
        if not any(_KINDS[kind][1](value) for kind in kinds):
            wanted = " or ".join(_KINDS[kind][0] for kind in kinds)
            raise CompileError(f"`{key}` of `{name}` must be {wanted}", place)
        found[key] = kind(value) if kind in (bool, float) else value
    for key, parameter in operator.attributes.items():
        if key not in found and parameter.default is parameter.empty:
            raise CompileError(f"`{name}` needs the attribute `{key}`", call.place)
    return found


def _written(node: s.Syntax, metadata: Metadata) -> Any:
    match node:
        case s.Number():
            # From the digits, so that `1e-5f` is as exact in a float64 network as it can be.
            return float(node.text) if node.value.dtype.kind == "f" else node.value.item()
        case s.Text():
            return node.value
        case s.ListOf() | s.TupleOf():
            return tuple([_written(item, metadata) for item in node.items])
        case s.Meta():
            return metadata.attribute(node)
        case s.Name(text="None" | "nullptr"):
            return None
    raise CompileError("an attribute must be a number, a string, None or a list", node.place)
