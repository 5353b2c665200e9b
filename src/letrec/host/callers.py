"""Has a warning or a log record name the user's line, for which compiled code has no frame.

Filters go by that line and its module, and so does the rule that a warning is shown once.
"""

import inspect
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import islice
from traceback import walk_stack
from types import CodeType, FrameType, FunctionType
from typing import Any

from letrec.errors import Position

_Line = tuple[str, int, str, dict[str, Any]]
"""Its file and number, its function's name, and its globals."""

_RELAY = (lambda function, args, named: function(*args, **named)).__code__.replace(
    co_qualname="<relay>"
)


def is_ours(frame: FrameType) -> bool:
    is_relay = frame.f_code.co_qualname == _RELAY.co_qualname
    return is_relay or str(frame.f_globals.get("__name__")).startswith("letrec.")


def call_from(
    position: Position | None,
    function: Callable[..., Any],
    args: Sequence[Any],
    named: dict[str, Any],
) -> Any:
    """Call a function that takes a `stacklevel`, from a frame at the line which that leads to."""
    if function is warnings.warn and len(args) > 2:
        named |= zip(("stacklevel", "source"), args[2:], strict=False)
        args = args[:2]
    skipped = max(named.pop("stacklevel", 1), 1) - 1
    beyond = "<sys>", 1, "<module>", vars(sys)
    file, line, name, scope = next(islice(_lines(position), skipped, None), beyond)
    return FunctionType(_relay_at(file, line, name), scope)(function, args, named)


def _lines(position: Position | None) -> Iterator[_Line]:
    """The lines that lead to a position, innermost first."""
    for place in reversed(position.frames if position else ()):
        yield place.file, place.line, place.function or "", _globals_of(place.file)
    for frame, line in walk_stack(sys._getframe()):
        if not is_ours(frame):
            yield frame.f_code.co_filename, line, frame.f_code.co_name, frame.f_globals


@cache
def _relay_at(file: str, line: int, name: str) -> CodeType:
    return _RELAY.replace(co_filename=file, co_firstlineno=line, co_name=name)


@cache
def _globals_of(file: str) -> dict[str, Any]:
    """A notebook's cell is no module's file."""
    return vars(inspect.getmodule(None, file) or sys.modules["__main__"])
