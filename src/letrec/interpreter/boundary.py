"""Calling the interpreter from Python: values in, values out, and writes back to the caller."""

from typing import Any

from letrec.host.entry import Entry
from letrec.interpreter.coherence import SharedObjects
from letrec.interpreter.machine import Machine, run
from letrec.interpreter.signals import Signals
from letrec.primitives.crossing import Crossing


def interpret(entry: Entry, *args: Any) -> Any:
    """Run `entry` on Python values. Raises `Mismatch` if they do not have its types."""
    function, sharing = entry.function, entry.sharing
    types = [parameter.type for parameter in function.parameters]
    if not (sharing.takes_turns or sharing.defers_signals):
        crossing = Crossing()
        return crossing.leave(run(function, crossing.enter(args, types)), function.result_type)
    signals = Signals(sharing.defers_signals)
    shared = SharedObjects(entry, signals)
    with signals.held_back():
        try:
            if sharing.written:
                shared.lock()
            result = Machine(None, shared.meanings, shared).run(function, shared.enter(args, types))
        finally:
            shared.end_epoch()
        return shared.leave(result, function.result_type)
