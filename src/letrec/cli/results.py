"""Results as JSON."""

import json
from typing import Any

import numpy as np

from letrec.cli.programs import Mistake
from letrec.host.reflection import declared_fields, is_foreign, is_record_class
from letrec.interpreter import ConstructorValue, Reference
from letrec.relay.walking import Walk, finish


def to_json(value: Any) -> str:
    out: list[str] = []
    finish(_write_json(value, out, set()))
    return "".join(out)


def _write_json(value: Any, out: list[str], open_objects: set[int]) -> Walk[None]:
    """`json.dumps` would recurse on the length of a linked list."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    elif isinstance(value, list | tuple | dict | Reference | ConstructorValue) or _is_object(value):
        if id(value) in open_objects:
            raise Mistake("the result contains itself, which JSON cannot show")
        open_objects.add(id(value))
        parts = _parts(value)
        is_list = isinstance(parts, list | tuple)
        out.append("[" if is_list else "{")
        for index, (key, part) in enumerate(enumerate(parts) if is_list else parts.items()):
            out.append(", " * (index > 0) + ("" if is_list else f"{json.dumps(str(key))}: "))
            yield _write_json(part, out, open_objects)
        out.append("]" if is_list else "}")
        open_objects.remove(id(value))
        return
    elif not isinstance(value, int | float | str | None):
        raise Mistake(f"the result holds {value!r}, which JSON cannot show")
    out.append(json.dumps(value))


def _is_object(value: Any) -> bool:
    return not is_foreign(type(value).__module__) and is_record_class(type(value))


def _parts(value: Any) -> Any:
    if isinstance(value, ConstructorValue):
        return {value.tag: list(value.fields)}
    if isinstance(value, Reference):
        return {"ref": value.value}
    if isinstance(value, list | tuple | dict):
        return value
    return {name: getattr(value, name) for name in declared_fields(type(value)) or vars(value)}
