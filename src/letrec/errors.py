"""Source positions, and the error that points a user at one."""

import linecache
from dataclasses import field

from letrec.dataclass import dataclass

ROUTINE = "<routine>"
"""The `function` of code that has no lines of its own, and borrows those of its first call."""


@dataclass(frozen=True, slots=True)
class Position:
    """A span on one line of a source file. Columns count UTF-8 bytes, as in `ast`.

    In Python source, `function` is the name of the one that holds it, and `callers` are calls that
    are known to lead there, outermost first. The line's part in a reverse sweep `is_reverse`.
    """

    file: str
    line: int
    column: int = 0
    end_column: int | None = None
    function: str | None = field(default=None, compare=False, repr=False, kw_only=True)
    callers: tuple["Position", ...] = field(default=(), compare=False, repr=False, kw_only=True)
    is_reverse: bool = field(default=False, compare=False, repr=False, kw_only=True)
    is_outlined: bool = field(default=False, compare=False, repr=False, kw_only=True)
    """Whether it is that of a function into which a pass has moved a loop."""

    @property
    def frames(self) -> tuple["Position", ...]:
        """The lines that a traceback shows for this place."""
        return self.callers if self.function in (None, ROUTINE) else (*self.callers, self)

    def called_from(self, call: "Position | None") -> "Position":
        """This place in a function that has been written out at `call`."""
        if call is None or self.function is None:
            return self
        if self.function == ROUTINE:
            return call
        is_reverse = self.is_reverse or call.is_reverse
        span = self.file, self.line, self.column, self.end_column
        callers = (*call.frames, *self.callers)
        return Position(*span, function=self.function, callers=callers, is_reverse=is_reverse)

    def as_call_of(self, target: "Position | None") -> "Position":
        """An outlined loop has no frame, and its nodes have the callers that it had then."""
        if not (target and target.is_outlined) or target.function == ROUTINE:
            return self
        later = self.callers[: max(len(self.callers) - len(target.callers), 0)]
        return Position(self.file, self.line, self.column, self.end_column, callers=later)

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"

    def excerpt(self) -> str:
        """The place, its line of source, and carets under the span."""
        line = linecache.getline(self.file, self.line).rstrip().encode()
        indent = len(line) - len(line.lstrip())
        if not line:
            return f"  {self}"
        start = max(self.column, indent)
        before = line[indent:start].decode(errors="replace")
        span = line[start : self.end_column].decode(errors="replace")
        text = line[indent:].decode()
        return f"  {self}\n    {text}\n    {' ' * len(before)}{'^' * max(len(span), 1)}"


class CompileError(Exception):
    """A program that letrec cannot compile: the cause, the line and, where known, a repair."""

    def __init__(
        self,
        message: str,
        position: Position | None = None,
        hint: str | None = None,
        callers: tuple[str, ...] = (),
    ) -> None:
        super().__init__(message)
        self.message = message
        self.position = position
        self.hint = hint
        self.callers = callers

    def __str__(self) -> str:
        lines = [self.message]
        if self.position:
            lines.append(self.position.excerpt())
        lines += [f"  {caller}" for caller in self.callers]
        if self.hint:
            lines.append(f"hint: {self.hint}")
        return "\n".join(lines)


class Unsupported(CompileError, NotImplementedError):
    """What letrec lacks, on a path that only the run shows to be taken. It ends the call."""


class ComplexPower(Unsupported, ValueError):
    """A power of floats that Python makes complex. Compiled code has room only for a float."""
