"""Calling the interpreter from Python: values in, values out, and writes back to the caller."""

from typing import Any

from letrec.host.entry import Entry
from letrec.interpreter.machine import run
from letrec.primitives.crossing import Crossing


def interpret(entry: Entry, *args: Any) -> Any:
    """Run `entry` on Python values. Raises `Mismatch` if they do not have its types."""
    crossing, function = Crossing(), entry.function
    values = crossing.enter(args, [parameter.type for parameter in function.parameters])
    try:
        return crossing.leave(run(function, values), function.result_type)
    finally:
        crossing.write_back(entry.written)
