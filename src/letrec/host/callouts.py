"""A call from compiled code out to Python. It is plain data, stored with the machine code."""

from collections.abc import Callable
from types import FrameType
from typing import Any

from letrec.dataclass import dataclass
from letrec.errors import Position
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

    def __call__(self, *args: Any) -> Any:
        if names := self.keywords:
            named = dict(zip(names, args[-len(names) :], strict=True))
            result = self.function(*args[: -len(names)], **named)
        else:
            result = self.function(*args)
        return (result,) if self.catches else result

    def failed(self, error: BaseException) -> Any:
        """The outcome of a call that raised, or else its exception again, with the user's lines.

        The caller catches it, because a signal handler can raise ahead of any `try` in Python.
        """
        while error.__traceback__ and _is_ours(error.__traceback__.tb_frame):
            error.__traceback__ = error.__traceback__.tb_next
        locate(error, self.position)
        return next(((cls, error) for cls in self.catches if isinstance(error, cls)), error)

    def __repr__(self) -> str:
        return self.name


def _is_ours(frame: FrameType) -> bool:
    return str(frame.f_globals.get("__name__")).startswith("letrec.")


def spread(function: Callable[..., Any], /, *args: Any, **named: Any) -> Any:
    """A call whose last positional argument is starred."""
    return function(*args[:-1], *args[-1], **named)
