"""Which of an object's cached properties are computed from its floats."""

import ast
from collections.abc import Iterator
from functools import cached_property
from typing import Any

from letrec.frontend.source import definition
from letrec.infer.classes import class_of
from letrec.infer.functions import is_users_function
from letrec.infer.interface import Caller
from letrec.ir.components import reachable
from letrec.ir.types import Record
from letrec.semantics.derivatives.leaves import holds_float

_ANYTHING = "*"


def is_cached_from_floats(e: Caller, record: Record, name: str) -> bool:
    """It goes by the source, since a property that is only read need not compile."""
    cls = class_of(record)
    if not isinstance(getattr(cls, name, None), cached_property):
        return False

    def used_by(name: str) -> Iterator[str]:
        member: Any = getattr(cls, name, None)
        function = getattr(member, "func", None) or getattr(member, "fget", member)
        if is_users_function(function):
            e.program.function(function)  # so that a change to it is noticed
            yield from _attributes_used(definition(function))
        elif callable(function):
            yield _ANYTHING

    used = reachable([name], used_by)
    fields = [n for n in e.field_names(record) if n in used or _ANYTHING in used]
    stored = (n for n in fields if not isinstance(getattr(cls, n, None), cached_property))
    return any(holds_float(e, e.field_type(record, field)) for field in stored)


def _attributes_used(method: ast.FunctionDef | ast.Lambda) -> Iterator[str]:
    receiver = [arg.arg for arg in (*method.args.posonlyargs, *method.args.args)][:1]
    for node in ast.walk(method):
        for child in ast.iter_child_nodes(node):
            if isinstance(child, ast.Name) and child.id in (*receiver, "super"):
                yield node.attr if isinstance(node, ast.Attribute) else _ANYTHING
