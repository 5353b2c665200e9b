"""The syntax tree of Relay. The checker fills in the fields that have defaults."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, dataclass_transform

import numpy as np

from letrec.relay.source import QuotedPosition


@dataclass_transform(eq_default=False, field_specifiers=(field,))
class _Fields:
    """Makes each subclass a dataclass whose instances are known by their identity."""

    def __init_subclass__(cls) -> None:
        dataclass(eq=False, repr=False)(cls)


class Syntax(_Fields):
    place: QuotedPosition


# Types


class NamedType(Syntax):
    """A dtype, a type parameter, a data type, or `_`."""

    name: str
    args: list[Syntax]


class TensorType(Syntax):
    shape: list[Number | Meta | None]
    dtype: str


class CompoundType(Syntax):
    """`kind` is "tuple", "ref", or "fn" with the result last."""

    kind: str
    parts: list[Syntax]


# Patterns. A `Binder` is one too.


class Wildcard(Syntax):
    pass


class Destructure(Syntax):
    """A constructor pattern, or without a name a tuple pattern."""

    name: str | None
    parts: list[Syntax]
    constructor: Any = None


# Expressions


class Binder(Syntax):
    """Where a local name is bound."""

    name: str
    annotation: Syntax | None


class Number(Syntax):
    value: np.generic
    text: str


class Name(Syntax):
    """A name with its sigil: `%x`, `%12`, `@f`, or a bare constructor or operator."""

    text: str
    target: Any = None


class Meta(Syntax):
    key: str
    index: int
    value: Any = None


class Text(Syntax):
    """A string, which only an attribute can be."""

    value: str


class ListOf(Syntax):
    """A list in square brackets, which only an attribute can be."""

    items: list[Syntax]


class Attribute(Syntax):
    name: str
    value: Syntax


class TupleOf(Syntax):
    items: list[Syntax]


class Projection(Syntax):
    source: Syntax
    index: int


class Call(Syntax):
    callee: Syntax
    args: list[Syntax]
    attributes: list[Attribute]
    operation: Any = None


class RefOperation(Syntax):
    """`kind` is the keyword."""

    kind: str
    args: list[Syntax]


class If(Syntax):
    test: Syntax
    then: Syntax
    otherwise: Syntax


class Clause(Syntax):
    pattern: Syntax
    body: Syntax


class Match(Syntax):
    subject: Syntax
    clauses: list[Clause]
    complete: bool


class Lambda(Syntax):
    type_parameters: list[str]
    parameters: list[Binder]
    result: Syntax | None
    body: Syntax


class Let(Syntax):
    """Without a value, a `free_var`."""

    variable: Binder
    value: Syntax | None


class GraphBinding(Syntax):
    """A graph binding, `%12 = value`."""

    name: str
    value: Syntax


class Braces(Syntax):
    statements: list[Syntax]
    result: Syntax


# Items


class Definition(Syntax):
    name: str
    function: Lambda


class Variant(Syntax):
    name: str
    fields: list[Syntax]


class TypeDefinition(Syntax):
    name: str
    parameters: list[str]
    variants: list[Variant] = field(default_factory=list)
