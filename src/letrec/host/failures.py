"""How a failure in compiled code becomes a Python exception, with a traceback of the user's lines.

All here is plain data, since it is stored with the machine code.
"""

import ast
from collections.abc import Callable, Iterator
from enum import Enum
from types import CodeType, TracebackType
from typing import Any

from letrec.dataclass import dataclass
from letrec.errors import ROUTINE, Position, Unsupported


@dataclass(frozen=True, repr=False)
class Failure:
    """A kind of exception. `make` builds it from the payload, or is a message to format with it."""

    cls: type[BaseException]
    make: str | Callable[..., BaseException]

    def exception(self, payload: list[Any], position: Position | None) -> BaseException:
        """The Python exception, given the payload as Python objects."""
        if isinstance(self.make, str):
            error = self.cls(self.make.format(*payload))
        else:
            error = self.make(*payload)
        return error if error.__traceback__ else locate(error, position)

    def __repr__(self) -> str:
        return self.cls.__name__


@dataclass(frozen=True)
class Stop:
    """Stands in place of code that cannot be compiled, and makes the error of reaching it."""

    message: str
    position: Position | None
    hint: str | None

    def __call__(self) -> Unsupported:
        return Unsupported(self.message, self.position, self.hint)


def locate(error: BaseException, position: Position | None) -> BaseException:
    """Put the frames of a position ahead of those that an exception has."""
    if position is None:
        return error
    frames = position.frames
    if position.function is None:
        error.add_note(f"raised in compiled code at\n{position.excerpt()}")
    elif position.function == ROUTINE and not (frames and str(frames[-1]) == str(position)):
        error.add_note(f"raised by this call or by another like it:\n{position.excerpt()}")
    for frame in reversed(frames):
        error.__traceback__ = _entry(frame, error.__traceback__)
    return error


def _entry(position: Position, inner: TracebackType | None) -> TracebackType:
    """An entry of a traceback needs a frame, and only running code makes one."""
    tree, end = ast.parse("raise error"), position.end_column
    for node in ast.walk(tree.body[0]):
        vars(node).update(lineno=position.line, end_lineno=position.line)
        vars(node).update(col_offset=position.column if end else -1, end_col_offset=end or -1)
    name = position.function or ""
    code = compile(tree, position.file, "exec").replace(co_name=name, co_qualname=name)
    made = next(caller := _raised_in(code))
    made.tb_frame.f_globals["__caller__"] = caller  # so that it waits as long as the frame lives
    return TracebackType(inner, made.tb_frame, made.tb_lasti, made.tb_lineno)


def _raised_in(code: CodeType) -> Iterator[TracebackType]:
    """A frame keeps its callers, and ours hold the exception, which would make a cycle.

    A generator has no caller while it waits. This one must neither go on nor keep what it gives.
    """
    made = []
    try:
        exec(code, {"error": LookupError})
    except LookupError as error:
        assert error.__traceback__ and error.__traceback__.tb_next
        made.append(error.__traceback__.tb_next)
    yield made.pop()


class Part(Enum):
    """Stands for a value that is kept elsewhere."""

    PAYLOAD = "the next value of the payload"
    TEXT = "the argument that the exception has in this place"

    def __repr__(self) -> str:
        return self.name.lower()


@dataclass(frozen=True)
class Formatted:
    """An f-string that has yet to be formatted."""

    template: str
    parts: tuple[Any, ...]


class Placeholder(str):
    """The text shown for a value that Python has no object for."""

    def __format__(self, spec: str) -> str:
        return str(self)


@dataclass(frozen=True)
class Construction:
    """A call of an exception class. The last arguments are passed by the names in `keywords`."""

    cls: type[BaseException]
    parts: tuple[Any, ...]
    keywords: tuple[str, ...]

    def __call__(self, *payload: Any) -> BaseException:
        values = _assemble(self.parts, iter(payload))
        count = len(values) - len(self.keywords)
        return self.cls(*values[:count], **dict(zip(self.keywords, values[count:], strict=True)))


def _assemble(part: Any, payload: Iterator[Any]) -> Any:
    if isinstance(part, Formatted):
        return part.template.format(*_assemble(part.parts, payload))
    if type(part) is tuple:
        return tuple([_assemble(item, payload) for item in part])
    return next(payload) if part is Part.PAYLOAD else part


def with_arguments(error: BaseException, *args: Any) -> BaseException:
    """An exception with the arguments that compiled code kept beside it."""
    if any(arg is not Part.TEXT for arg in args):
        pairs = zip(args, error.args, strict=True)
        error.args = tuple(own if arg is Part.TEXT else arg for arg, own in pairs)
    return error


def with_history(marker: BaseException, error: BaseException) -> BaseException:
    """An exception that compiled code built as an object, with what `raise` noted in `marker`."""
    if marker.__suppress_context__:
        error.__cause__ = marker.__cause__
    return error.with_traceback(marker.__traceback__)


def with_cause(error: BaseException, cause: BaseException | None) -> BaseException:
    error.__cause__ = cause
    return error


def text_argument(error: BaseException, index: int) -> str:
    return str(error.args[index])


def class_of_error(error: BaseException) -> type[BaseException]:
    return type(error)
