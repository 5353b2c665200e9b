"""A call from compiled code out to Python. It is plain data, stored with the machine code."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from letrec.errors import Position
from letrec.host.failures import locate


@dataclass(frozen=True, eq=False)
class Host:
    """A Python callable. Its arguments are fresh copies, and its result has the node's type.

    The last arguments are passed by the names in `keywords`. If it `catches` some classes, it gives
    its result alone in a tuple, or else the first of those that fits and the exception.
    """

    name: str
    function: Callable[..., Any]
    keywords: tuple[str, ...] = ()
    catches: tuple[type[BaseException], ...] = ()
    position: Position | None = None
    is_callback: bool = False

    def __call__(self, *args: Any) -> Any:
        try:
            if names := self.keywords:
                named = dict(zip(names, args[-len(names) :], strict=True))
                result = self.function(*args[: -len(names)], **named)
            else:
                result = self.function(*args)
        except Exception as error:
            error.__traceback__ = error.__traceback__ and error.__traceback__.tb_next
            locate(error, self.position)
            for cls in self.catches:
                if isinstance(error, cls):
                    return cls, error
            raise
        return (result,) if self.catches else result

    def __repr__(self) -> str:
        return self.name


def spread(function: Callable[..., Any], /, *args: Any, **named: Any) -> Any:
    """A call whose last positional argument is starred."""
    return function(*args[:-1], *args[-1], **named)
