"""A call from compiled code out to Python. It is plain data, stored with the machine code."""

from collections.abc import Callable
from typing import Any

from letrec.dataclass import dataclass
from letrec.errors import Position
from letrec.host.callers import call_from, is_ours
from letrec.host.failures import locate
from letrec.host.sharing import Turn


@dataclass(frozen=True, eq=False)
class Host:
    """A Python callable, whose result has the node's type.

    The last arguments are passed by the names in `keywords`. If it `catches` some classes, it gives
    its result alone in a tuple, or else the first of those that fits and the exception.
    """

    name: str
    function: Callable[..., Any]
    keywords: tuple[str, ...] = ()
    catches: tuple[type[BaseException], ...] = ()
    position: Position | None = None
    is_callback: bool = False
    lends: bool = False
    """Whether its arguments are the program's own objects, and not copies."""
    may_block: bool = False
    is_lookup: bool = False
    """Whether it reads a table from outside, and so gives what is as much an argument as that."""
    turn: Turn | None = None
    is_repeated: bool = False
    """Whether a replay calls it again, rather than take its answer from the journal."""
    is_starred: bool = False
    """Whether its last positional argument is."""
    names_caller: bool = False
    """Whether it reports the line that calls it, by a `stacklevel`."""

    @property
    def is_direct(self) -> bool:
        """Whether the function can be called with the node's arguments as they are."""
        return not (self.keywords or self.is_starred or self.names_caller)

    def __call__(self, *values: Any) -> Any:
        count = len(values) - len(self.keywords)
        args, named = values[:count], dict(zip(self.keywords, values[count:], strict=True))
        if self.is_starred:
            args = (*args[:-1], *args[-1])
        if self.names_caller:
            result = call_from(self.position, self.function, args, named)
        else:
            result = self.function(*args, **named)
        return (result,) if self.catches else result

    def failed(self, error: BaseException) -> Any:
        """The outcome of a call that raised, or else its exception again, with the user's lines.

        The caller catches it, because a signal handler can raise ahead of any `try` in Python.
        """
        while error.__traceback__ and is_ours(error.__traceback__.tb_frame):
            error.__traceback__ = error.__traceback__.tb_next
        locate(error, self.position)
        return next(((cls, error) for cls in self.catches if isinstance(error, cls)), error)

    def __repr__(self) -> str:
        return self.name
