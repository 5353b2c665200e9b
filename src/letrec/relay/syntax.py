"""The syntax tree of Relay. The checker fills in the fields that have defaults."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from letrec.relay.source import QuotedPosition


@dataclass(eq=False, repr=False)
class Syntax:
    place: QuotedPosition


# Types


@dataclass(eq=False, repr=False)
class NamedType(Syntax):
    """A dtype, a type parameter, a data type, or `_`."""

    name: str
    args: list[Syntax]


@dataclass(eq=False, repr=False)
class TensorType(Syntax):
    shape: list[Literal | Meta | None]
    dtype: str


@dataclass(eq=False, repr=False)
class CompoundType(Syntax):
    """`kind` is "tuple", "ref", or "fn" with the result last."""

    kind: str
    parts: list[Syntax]


# Patterns. A `Variable` is one too.


@dataclass(eq=False, repr=False)
class Wildcard(Syntax):
    pass


@dataclass(eq=False, repr=False)
class Destructure(Syntax):
    """A constructor pattern, or without a name a tuple pattern."""

    name: str | None
    parts: list[Syntax]
    constructor: Any = None


# Expressions


@dataclass(eq=False, repr=False)
class Variable(Syntax):
    """Where a local name is bound."""

    name: str
    annotation: Syntax | None


@dataclass(eq=False, repr=False)
class Literal(Syntax):
    value: np.generic
    text: str


@dataclass(eq=False, repr=False)
class Name(Syntax):
    """A name with its sigil: `%x`, `%12`, `@f`, or a bare constructor or operator."""

    text: str
    target: Any = None


@dataclass(eq=False, repr=False)
class Meta(Syntax):
    key: str
    index: int
    value: Any = None


@dataclass(eq=False, repr=False)
class Text(Syntax):
    """A string, which only an attribute can be."""

    value: str


@dataclass(eq=False, repr=False)
class Items(Syntax):
    """A list in square brackets, which only an attribute can be."""

    items: list[Syntax]


@dataclass(eq=False, repr=False)
class Attribute(Syntax):
    name: str
    value: Syntax


@dataclass(eq=False, repr=False)
class TupleOf(Syntax):
    items: list[Syntax]


@dataclass(eq=False, repr=False)
class Projection(Syntax):
    source: Syntax
    index: int


@dataclass(eq=False, repr=False)
class Call(Syntax):
    callee: Syntax
    args: list[Syntax]
    attributes: list[Attribute]
    operation: Any = None


@dataclass(eq=False, repr=False)
class RefOperation(Syntax):
    """`kind` is the keyword."""

    kind: str
    args: list[Syntax]


@dataclass(eq=False, repr=False)
class If(Syntax):
    test: Syntax
    then: Syntax
    otherwise: Syntax


@dataclass(eq=False, repr=False)
class Clause(Syntax):
    pattern: Syntax
    body: Syntax


@dataclass(eq=False, repr=False)
class Match(Syntax):
    subject: Syntax
    clauses: list[Clause]
    complete: bool


@dataclass(eq=False, repr=False)
class Lambda(Syntax):
    type_parameters: list[str]
    parameters: list[Variable]
    result: Syntax | None
    body: Syntax


@dataclass(eq=False, repr=False)
class Let(Syntax):
    """Without a value, a `free_var`."""

    variable: Variable
    value: Syntax | None


@dataclass(eq=False, repr=False)
class Shared(Syntax):
    """A graph binding, `%12 = value`."""

    name: str
    value: Syntax


@dataclass(eq=False, repr=False)
class Block(Syntax):
    statements: list[Syntax]
    result: Syntax


# Items


@dataclass(eq=False, repr=False)
class Definition(Syntax):
    name: str
    function: Lambda


@dataclass(eq=False, repr=False)
class Variant(Syntax):
    name: str
    fields: list[Syntax]


@dataclass(eq=False, repr=False)
class TypeDefinition(Syntax):
    name: str
    parameters: list[str]
    variants: list[Variant] = field(default_factory=list)
